"""The checks that only one departure from R needs. Each takes the default and the strict result."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import Case, Result
from pyrlm.parity.checks import CHECK_TOLERANCE, build_check, require_conditions
from pyrlm.parity.equations import Model
from pyrlm.parity.tolerances import ROW_FIELDS, ResultPair

_S_START_CONSTANT = 1.547


def check_iteration_limit(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that R did not converge, and that the default went on."""
    if "error" in strict:
        return []
    has_moved = not np.array_equal(default["coefficients"], strict["coefficients"])
    return [require_conditions(model.case, {"continues past R's result": has_moved})]


def check_lower_loss(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that Σρ is over 0.25 below that of R's fit, if both have the same scale."""
    if "error" in strict or default["s"] != strict["s"]:
        return []

    loss, r_loss = (_sum_loss(model, each["coefficients"], each["s"]) for each in (default, strict))
    return [require_conditions(model.case, {"lower loss": loss < r_loss - 0.25})]


def _sum_loss(model: Model, coefficients: FloatArray, scale: float) -> float:
    weights = model.evaluate_psi(model.compute_residuals(coefficients) / scale)
    return float(model.case_weights @ (1 - weights**1.5))  # the bisquare's ρ


def check_s_start(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that `s` is the S scale at `s_coefficients`, a minimum from which MM descended."""
    if (scale := default["s"]) == 0:
        return []
    if (start := default.get("s_coefficients")) is None:
        return [require_conditions(model.case, {"has an S start": False})]
    v = model.case_weights
    target = 0.5 * v.sum() * (1 - model.x.shape[1] / max(v.sum(), len(v)))

    def compute_weights(coefficients: FloatArray) -> Any:
        u = model.compute_residuals(coefficients) / (_S_START_CONSTANT * scale)
        return (1 - np.fmin(1, u**2)) ** 2

    # At a minimum the scale is stationary, so it solves its equation after one more iteration too.
    next_scales = [
        scale * np.sqrt(v @ (1 - compute_weights(coefficients) ** 1.5) / target)
        for coefficients in (start, model.solve_weighted(v * compute_weights(start)))
    ]
    slack = v.sum() * (CHECK_TOLERANCE + model.compute_roundoff(start) / scale)
    increase = _sum_loss(model, default["coefficients"], scale) - _sum_loss(model, start, scale)
    return [
        *(build_check(model, default, {"s": next_scale}) for next_scale in next_scales),
        require_conditions(model.case, {"no higher loss than the S start": increase <= slack}),
    ]


def check_singular_search(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that the default has the warnings of R's failed search, and the scale of an S start."""
    warnings = [text for text in default["warnings"] if "converge" not in text]
    pair = ResultPair(case=model.case, expected=model.case.result, actual={"warnings": warnings})
    return [pair.select("warnings"), *check_s_start(model, default, strict)]


def repeat_rows(case: Case, default: Result) -> tuple[Case, Callable[[Result], Result]] | None:
    """Return the case with rows repeated by their weights, and a converter of results to its rows.

    None if the `default` has no subset search, and so started from S.
    """
    if "crit" not in default or case.weights is None or (case.weights % 1).any():
        return None
    counts = case.weights.astype(int)
    rows, first_copies = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts

    def number_copies(subset: list[int]) -> list[int]:
        """Copies are interchangeable, so use each row's first ones. Rows count from 1."""
        multiplicities = sorted(Counter(subset).items())
        return [int(first_copies[row - 1]) + 1 + k for row, m in multiplicities for k in range(m)]

    def convert(result: Result) -> Result:
        repeated = result | {field: result[field][rows] for field in ROW_FIELDS if field in result}
        if "w" in result:
            repeated["w"] = repeated["w"] / counts[rows]
        return repeated | (
            {"bestone": number_copies(result["bestone"])} if "crit" in result else {}
        )

    reference = case.references.get("case weights", {})
    if "bestone" in reference:
        subset = rows[np.array(reference["bestone"]) - 1] + 1
        reference = reference | {"bestone": number_copies(subset.tolist())}
    options = {
        name: value for name, value in case.options.items() if name not in ("w", "wt_method")
    }
    repeated = dataclasses.replace(case, x=case.x[rows], y=case.y[rows], weights=None)
    return dataclasses.replace(repeated, options=options, result=reference, references={}), convert
