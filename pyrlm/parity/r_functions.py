"""For each R function that a case can hold: its options, and how its result is reproduced."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyrlm.errors import RDifferenceWarning
from pyrlm.observers import IS_SUSPENDED
from pyrlm.parity.capture import PYTHON_FUNCTION
from pyrlm.parity.case import Case, Result
lazy from pyrlm import api, lmrob_api
lazy from pyrlm.results.fit import Fit
lazy from pyrlm.results.lmrob_fit import LmrobFit
lazy from pyrlm.results.lqs_fit import LqsFit

# Warnings that pyrlm emits where R emits none.
_PYTHON_ONLY_WARNINGS = ("has no effect", "lost all its weight")
_CHOICES = {"wt_method": ("inv.var", "case"), "scale_est": ("MAD", "Huber", "proposal 2")}


class RFunction(NamedTuple):
    """One R function. Its name in `R_FUNCTIONS` is also that of its port."""

    get_port: Callable[[], Callable[..., Any]]
    """Imports the port on first use."""
    get_fit_class: Callable[[], type]
    normalize_option: Callable[[str, Any], Any]
    """Given an option's name and value, returns the value as a case spells it."""
    options: Mapping[str, Any]
    """The arguments that both languages have, by Python name, with R's defaults or None."""
    array_fields: tuple[str, ...]
    """The result fields that are array attributes of the fit, under the same name."""
    read_other_fields: Callable[[Case, Any], Result]


def _read_rlm_fields(case: Case, fit: Any) -> Result:
    result = {field: getattr(fit, field) for field in ("s", "converged", "rank", "r_differences")}
    # R has none for a psi without a derivative.
    if "std_errors" in case.result:
        with warnings.catch_warnings(action="ignore", category=RDifferenceWarning):
            result["std_errors"] = np.asarray(fit.std_errors)
    if fit.start is not None:
        result["start_coefficients"] = np.asarray(fit.start.coefficients)
        result |= _read_search_fields(fit.start)
    elif fit.s > 0 and "s_coefficients" in (details := fit.to_fitted_model().result.details):
        result["s_coefficients"] = details["s_coefficients"]
    return result


def _read_lqs_fields(case: Case, fit: Any) -> Result:
    if case.options.get("method") != "S":
        return _read_search_fields(fit)
    return _read_search_fields(fit) | {"refined_coefficients": fit.refined_coefficients}


def _read_lmrob_fields(case: Case, fit: Any) -> Result:
    result = {field: getattr(fit, field) for field in ("s", "converged", "rank", "r_differences")}
    model, start = fit.to_fitted_model(), fit.init_s
    data = model.data
    if fit.iter is not None:
        result["iter"] = fit.iter
    is_corrected = "false exact fit" in fit.r_differences and fit.s > 0 and fit.converged
    if "r_squared" in case.result or is_corrected:  # of the response less any offset, as in a case
        result["r_squared"] = model.compute_r_squared(data.y)
    if start is None:
        return result
    # A chain that ends with S keeps only its final residuals.
    residuals = data.y - data.x @ np.nan_to_num(start.slot_coefficients[-1])
    residuals = model.residuals if fit.iter is None else residuals
    if data.weights is not None:
        residuals = (residuals * np.sqrt(data.weights))[data.weights > 0]
    result |= {"start_coefficients": np.asarray(start.coefficients), "start_scale": start.scale}
    return result | {"start_residuals": residuals, "k_iter": start.k_iter}


def _read_search_fields(fit: Any) -> Result:
    return {"crit": fit.crit, "bestone": (fit.bestone + 1).tolist(), "sing": fit.sing}


def _normalize_mass_option(name: str, value: Any) -> Any:
    if name == "psi":
        is_known = getattr(value, "__module__", "pyrlm").startswith("pyrlm")
        text = getattr(value, "__name__", value) if is_known else None
        if not isinstance(text, str) or text == PYTHON_FUNCTION:
            return PYTHON_FUNCTION
        return "psi." + text.removeprefix("psi.").removeprefix("psi_")
    if name in _CHOICES:
        value = next((word for word in _CHOICES[name] if word.startswith(str(value))), value)
        return "Huber" if value == "proposal 2" else value
    if isinstance(value, Mapping):
        return {key: item for key, item in sorted(value.items()) if item is not None}
    if np.isscalar(value) or value is None:
        return value
    return np.asarray(getattr(value, "coefficients", value), dtype=float)


def _normalize_lmrob_option(name: str, value: Any) -> Any:
    if name == "method":
        return "SM" if value == "MM" else "S" + value.removeprefix("S")
    if name == "init" and not isinstance(value, str):
        fields = value if isinstance(value, Mapping) else value._asdict()
        coefficients = tuple(np.asarray(fields["coefficients"], dtype=float).tolist())
        return {"coefficients": coefficients, "scale": float(fields["scale"])}
    return value if np.isscalar(value) else np.asarray(value, dtype=float)


R_FUNCTIONS = {
    "rlm": RFunction(
        get_port=lambda: api.rlm,
        get_fit_class=lambda: Fit,
        normalize_option=_normalize_mass_option,
        options={
            "method": "M",
            "psi": "psi.huber",
            "k": 1.345,
            "a": 2,
            "b": 4,
            "c": None,
            "scale_est": "MAD",
            "k2": 1.345,
            "wt_method": "inv.var",
            "w": None,
            "init": "ls",
            "maxit": 20,
            "acc": 1e-4,
            "test_vec": "resid",
            "lqs_control": None,
        },
        array_fields=("coefficients", "residuals", "wresid", "fitted_values", "w", "conv"),
        read_other_fields=_read_rlm_fields,
    ),
    "lqs": RFunction(
        get_port=lambda: api.lqs,
        get_fit_class=lambda: LqsFit,
        normalize_option=_normalize_mass_option,
        options={
            "intercept": True,
            "method": "lts",
            "quantile": None,
            "psamp": None,
            "nsamp": "best",
            "adjust": True,
            "k0": 1.548,
        },
        array_fields=("coefficients", "residuals", "fitted_values", "scale"),
        read_other_fields=_read_lqs_fields,
    ),
    "lmrob": RFunction(
        get_port=lambda: lmrob_api.lmrob,
        get_fit_class=lambda: LmrobFit,
        normalize_option=_normalize_lmrob_option,
        # Most defaults depend on the setting and the method.
        options=dict.fromkeys(
            (
                *("setting", "method", "psi", "cov", "init", "tuning_chi", "bb", "tuning_psi"),
                *("n_resample", "k_fast_s", "best_r_s", "k_max", "max_it", "maxit_scale", "mts"),
                *("refine_tol", "rel_tol", "scale_tol", "solve_tol", "zero_tol", "subsampling"),
                *("fast_s_large_n", "groups", "n_group", "numpoints", "eps_outlier", "eps_x"),
                *("warn_limit_reject", "warn_limit_meanrw", "singular_ok"),
            )
        ),
        array_fields=("coefficients", "std_errors", "residuals", "fitted_values", "w"),
        read_other_fields=_read_lmrob_fields,
    ),
}


def find_function(fit: Any) -> str | None:
    """Return the name of the function that returns the class of `fit`, or its nearest base."""
    names = {function.get_fit_class(): name for name, function in R_FUNCTIONS.items()}
    return next((names[base] for base in type(fit).__mro__ if base in names), None)


def find_obstacle(case: Case) -> str | None:
    unknown = sorted(case.options.keys() - R_FUNCTIONS[case.function].options.keys())
    if unknown:
        return f"pyrlm.{case.function} has no argument {unknown[0]!r}"
    return case.obstacle


def read_result(case: Case, fit: Any) -> Result:
    """Return the attributes of `fit` as the fields that R's result has."""
    function = R_FUNCTIONS[case.function]
    result: Result = {name: np.atleast_1d(getattr(fit, name)) for name in function.array_fields}
    return result | function.read_other_fields(case, fit)


def replay_case(case: Case, **overrides: Any) -> Result:
    """Fit the case with pyrlm, and return the fields that R's result has."""
    rng = case.rng()
    arguments = {"x": case.x, "y": case.y, "seed": rng} | case.options
    if case.weights is not None:
        arguments["weights"] = case.weights
    with IS_SUSPENDED.set(True), warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit = R_FUNCTIONS[case.function].get_port()(**arguments | overrides)
        except (ValueError, TypeError) as error:
            return {"error": str(error), "warnings": []}
        result = read_result(case, fit)
    if case.seed is not None and "error" not in case.result:
        result["next_uniform"] = float(rng.runif(1)[0])
    messages = [str(each.message) for each in caught if each.category is not RDifferenceWarning]
    result["warnings"] = [
        message
        for message in messages
        if any(part in message for part in case.result.get("warnings", ()))
        or not any(part in message for part in _PYTHON_ONLY_WARNINGS)
    ]
    return result


def format_python_call(case: Case, strict_r: bool, formula_arguments: Sequence[str] = ()) -> str:
    """Return source code that repeats the call, on R's matrix unless given a formula's data."""
    matrix_arguments = ["case.x", "case.y"] + ["case.weights"] * (case.weights is not None)
    arguments, defaults = (
        list(formula_arguments or matrix_arguments),
        R_FUNCTIONS[case.function].options,
    )
    for name, value in case.options.items():
        # A formula method passes these on even if the user did not give them.
        is_implied = name == "intercept" or (
            name in ("method", "wt_method") and value == defaults[name]
        )
        if formula_arguments and is_implied:
            continue
        is_literal = not isinstance(value, np.ndarray) and value not in (np.inf, -np.inf)
        arguments.append(f"{name}={value!r}" if is_literal else f"{name}=case.options[{name!r}]")
    arguments += ["seed=case.rng()"] * (case.seed is not None) + ["strict_r=True"] * strict_r
    return (
        f"import pyrlm.parity; case = pyrlm.parity.load({case.name!r}); "
        f"fit = pyrlm.{case.function}({', '.join(arguments)})"
    )
