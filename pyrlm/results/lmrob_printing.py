"""The printed fit of `lmrob`, and the weights and controls in its summary."""

import math
from typing import Any

import numpy as np

from pyrlm import r_format
from pyrlm.array_types import FloatArray
from pyrlm.results import printing
from pyrlm.results.lmrob_model import LmrobModel

DIGITS = 4
_MAX_LISTED_WEIGHTS = 10
_LINE_WIDTH = 80
_SUMMARY_NAMES = ("Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.")
_NUMERIC_CONTROLS = (
    *("n_resample", "tuning_chi", "bb", "tuning_psi", "max_it", "groups", "n_group", "best_r_s"),
    *("k_fast_s", "k_max", "maxit_scale", "refine_tol", "rel_tol", "scale_tol", "solve_tol"),
    *("zero_tol", "trace_lev", "mts", "compute_rd", "numpoints", "fast_s_large_n", "eps_outlier"),
    *("eps_x", "warn_limit_reject", "warn_limit_meanrw"),
)
_S_CONTROLS = {
    *("n_resample", "tuning_chi", "bb", "groups", "n_group", "best_r_s", "k_fast_s", "k_max"),
    *("refine_tol", "mts", "subsampling"),
}


def format_call(model: LmrobModel) -> str:
    extra = ["init=start"] * (model.estimator.init is not None)
    return printing.format_call("lmrob", model.data, model.options.printed_arguments, *extra)


def format_method(model: LmrobModel) -> str:
    return f' \\--> method = "{model.method}"'


def format_heading(model: LmrobModel) -> list[str]:
    """Return the lines above the coefficients."""
    if model.result.converged:
        return ["Coefficients:"]
    if model.result.s == 0:
        return ["Exact fit detected", "", "Coefficients:"]
    name = "*initial* S" if model.stages == "S" else model.method
    return ["Algorithm did not converge", "", f"Coefficients of the {name}-estimator:"]


def format_fit(model: LmrobModel) -> str:
    texts = r_format.format_numbers(model.coefficients, DIGITS, missing="NA")
    method = "" if "method" in model.options.printed_arguments else format_method(model)
    coefficients = r_format.format_named_vector(model.data.names, texts, gap=2)
    return "\n".join(
        ["", "Call:", format_call(model), method, *format_heading(model), *coefficients, ""]
    )


def format_fit_html(model: LmrobModel) -> str:
    column = ["Estimate", *r_format.format_numbers(model.coefficients, DIGITS, missing="NA")]
    table = printing.format_html_table(model.data.names, [column])
    footer = [f"Method: {model.method}", *format_heading(model)[:-2]]
    return printing.format_html_page(format_call(model), [table], footer)


def format_vector(values: FloatArray, labels: Any) -> list[str]:
    texts = r_format.format_numbers(values, DIGITS, missing="NA")
    if labels is None:
        return r_format.format_plain_vector(texts)
    return r_format.format_named_vector(list(map(str, labels)), texts)


def format_weights(model: LmrobModel) -> list[str]:
    """Describe the outliers and the weights near 1, then list or summarize the others."""
    used = slice(None) if model.result.is_used is None else model.result.is_used
    weights, labels = model.result.w[used], model.data.labels
    labels, lines = None if labels is None else labels[used], ["Robustness weights: "]
    positions = np.arange(1, len(model.result.w) + 1)[used]
    if model.estimator.irls.strict_r and model.result.is_used is not None:
        labels = positions = np.arange(1, len(weights) + 1)  # R renumbers the remaining rows
    if len(weights) <= _MAX_LISTED_WEIGHTS:
        return lines + format_vector(weights, labels)
    threshold = model.outlier_statistics.eps_outlier
    is_outlier, is_one = weights < threshold, np.abs(weights - 1) < 1e-3
    if is_outlier.any():
        lines.append(
            _describe_outliers(positions[is_outlier], weights[is_outlier].max(), threshold)
        )
    is_other = ~(is_outlier | is_one)
    others, one_count, sentence = weights[is_other], int(is_one.sum()), ""
    if one_count:
        subject = "All " * (one_count == len(weights)) + f"{one_count} weights are"
        sentence = f" {'one weight is' if one_count == 1 else subject} ~= 1."
    if not len(others):
        return lines + [sentence] * bool(sentence)
    is_listed = len(others) <= _MAX_LISTED_WEIGHTS
    if len(others) < len(weights):
        subject = "one" if len(others) == 1 else f"{len(others)} ones"
        lines.append(f"{sentence} The remaining {subject} are{' summarized as' * (not is_listed)}")
    if is_listed:
        return lines + format_vector(others, None if labels is None else labels[is_other])
    summary = np.insert(np.quantile(others, np.arange(5) / 4), 3, others.mean())
    rounded = np.array([float(f"{value:.{DIGITS}g}") for value in summary])
    return lines + format_vector(rounded, _SUMMARY_NAMES)


def _describe_outliers(positions: Any, largest: float, threshold: float) -> str:
    bound = f"with |weight| {f'<= {largest:.2g}' if largest else '= 0'} ( < {threshold:.2g});"
    if len(positions) == 1:
        return f" observation {positions[0]} is an outlier {bound} "
    subject = f"{len(positions)} observations c({','.join(map(str, positions.tolist()))})"
    separator = "\n\t" * (len(f"{subject} are outliers{bound}") > _LINE_WIDTH)
    return f" {subject}{separator} are outliers {bound} "


def format_controls(model: LmrobModel) -> list[str]:
    """List the controls that the stages used: fractional, then integer, then text."""
    control, statistics = model.estimator.control, model.outlier_statistics
    values = control._asdict() | {"trace_lev": 0, "compute_rd": 0}
    values |= {"eps_outlier": statistics.eps_outlier, "eps_x": statistics.eps_x}
    hidden = set() if model.stages[0] == "S" else set(_S_CONTROLS)
    if model.df_residual + model.rank <= control.fast_s_large_n:
        hidden |= {"groups", "n_group"}
    if control.fast_s_large_n == math.inf:
        hidden.add("fast_s_large_n")
    if "D" not in model.stages:
        hidden.add("numpoints")
    fractional, integers = dict[str, float](), dict[str, float]()
    for name in (name for name in _NUMERIC_CONTROLS if name not in hidden):
        numbers = np.atleast_1d(values[name]).tolist()
        is_integer = len(numbers) == 1 and numbers[0] % 1 == 0
        label = "nResample" if name == "n_resample" else name.replace("_", ".")
        for index, number in enumerate(numbers, start=1):
            (integers if is_integer else fractional)[label + str(index) * (len(numbers) > 1)] = (
                number
            )
    names = [name for name in ("setting", "psi", "subsampling", "cov") if name not in hidden]
    texts = {name: values[name] for name in names if values[name]}
    texts["compute.outlier.stats"] = control.method
    return [
        "Algorithmic parameters: ",
        *format_vector(np.array([*fractional.values()]), fractional),
        *r_format.format_named_vector([*integers], r_format.format_numbers(integers.values())),
        *r_format.format_named_vector([*texts], [f'"{text}"' for text in texts.values()]),
        "seed : int(0) ",
    ]
