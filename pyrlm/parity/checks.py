"""Checks of one result against the data, for fields that cannot be compared with R's.

Each function returns pairs of the values that the equations require and those of the result.
"""

import dataclasses
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import Case, Result, get_design_matrix
from pyrlm.parity.equations import EPSILON, Model
from pyrlm.parity.tolerances import NUMERIC_FIELDS, TOLERANCE, ResultPair, get_scale

# The equations are evaluated in another order than in either solver, and over many iterations.
CHECK_TOLERANCE = 1e-6
# Drift in the first iterations indicates ill conditioning, not amplification.
_MIN_STABLE_ITERATIONS = 5
# One perturbation is one sample of the drift, so bounds from it leave this margin.
_DRIFT_MARGIN = 1000
_NOT_CONVERGED = "failed to converge"


def get_final_coefficients(result: Result) -> Any:
    """Return the coefficients that the residuals belong to."""
    return result.get("refined_coefficients", result["coefficients"])


def get_start_field(model: Model) -> str:
    return "coefficients" if model.case.function == "lqs" else "start_coefficients"


def compute_zero_level(model: Model, result: Result) -> float:
    """Return the size under which a residual or scale has fewer than eight correct digits."""
    return 0.04 * model.compute_roundoff(get_final_coefficients(result)) / TOLERANCE


def compute_roundoff_bounds(model: Model, result: Result) -> dict[str, Any]:
    """Return the absolute error that roundoff in the residuals can cause in each field."""
    coefficients, n = np.nan_to_num(get_final_coefficients(result)), len(model.y)
    w = np.clip(result["w"][model.rows], 0, 1) if "w" in result else np.zeros(n)
    # A large response adds to the roundoff of the solve in proportion to its weight.
    weighted_size = np.hypot.reduce(np.sqrt(np.nan_to_num(w)) * model.y) / np.sqrt(n)
    roundoff = max(model.compute_roundoff(coefficients), 100 * EPSILON * weighted_size)
    if get_scale(result) <= (level := compute_zero_level(model, result)):
        # The first scale of a nearly exact fit is the roundoff of the unweighted solve.
        roundoff = max(roundoff, min(level, EPSILON * np.hypot.reduce(model.y)))
    inverse, q = model.invert_factor(np.ones(n))
    unscaled_errors = np.nan_to_num(np.hypot.reduce(inverse, axis=1, initial=0))
    # The error of a fitted value grows with its leverage, and with the size of its own terms.
    terms = np.abs(model.x) @ np.abs(coefficients) + np.abs(model.y)
    row_bounds = roundoff * np.sqrt(1 + n * np.sum(q**2, axis=1)) + 100 * EPSILON * terms
    residuals, scale = model.compute_residuals(coefficients), np.float64(get_scale(result))
    bounds: dict[str, Any] = dict.fromkeys(
        ("coefficients", "start_coefficients", "refined_coefficients"),
        4 * roundoff * np.sqrt(n) * unscaled_errors,
    )
    unweighted_bounds = np.fmax(model.scatter_rows(row_bounds), roundoff) / np.where(
        model.row_scales > 0, model.row_scales, 1
    )
    weight_bounds = np.fmin(1, 2 * row_bounds / np.fmax(np.abs(residuals), scale))
    is_squared = "crit" in result and model.search["method"] != "S"
    if model.case.options.get("test_vec", "resid") is None:
        # This criterion is relative to the weighted residuals, which can be far under the scale.
        scale = min(scale, np.hypot.reduce(np.nan_to_num(w) ** 0.25 * residuals) / np.sqrt(n))
    root_bound = roundoff * np.sqrt(n)
    return bounds | {
        "s": roundoff,
        "scale": 4 * roundoff,
        "crit": root_bound * (2 * np.sqrt(result["crit"]) + root_bound) if is_squared else roundoff,
        "std_errors": 4 * roundoff * unscaled_errors,
        # R divides the residuals of its weighted solve by the roots of the weights.
        "wresid": model.scatter_rows(row_bounds / np.sqrt(np.where(w > 0, w, 1))),
        "residuals": unweighted_bounds,
        "fitted_values": unweighted_bounds,
        "w": model.scatter_rows(model.case_weights * weight_bounds),
        "conv": np.fmin(1, roundoff / scale),
    }


def perturb_response(y: FloatArray) -> Any:
    """Return `y` with two in three entries changed by one ulp."""
    return y * (1 + np.resize([EPSILON, -EPSILON, 0], len(y)))


def compute_drift_bounds(drift: ResultPair) -> dict[str, Any] | None:
    """Return error bounds from two runs whose responses differ by one ulp.

    None unless the iteration amplifies that change: the runs agree at first, and then diverge.
    """
    first, second = drift.results
    changes = [abs(a - b) for a, b in zip(first["conv"], second["conv"], strict=False)]
    conv_drift = np.maximum.accumulate(changes)
    relative_drift = conv_drift / drift.compute_denominator("conv")
    stable_count = np.count_nonzero(relative_drift < TOLERANCE / _DRIFT_MARGIN)
    if stable_count < _MIN_STABLE_ITERATIONS or not relative_drift[-1] > TOLERANCE / 10:
        return None
    bounds = {"conv": _DRIFT_MARGIN * conv_drift}
    for field in (first.keys() & NUMERIC_FIELDS) - {"conv"}:
        size = drift.compute_denominator(field)
        fraction = np.nan_to_num(np.abs(first[field] - second[field]) / size).max()
        bounds[field] = size * min(1, _DRIFT_MARGIN * fraction)
    return bounds


def build_check(model: Model, result: Result, required: Result, **bounds: Any) -> ResultPair:
    """Pair the `required` values with the same fields of `result`.

    `bounds` are absolute errors that are allowed in addition to roundoff.
    """
    roundoff_bounds = compute_roundoff_bounds(model, result)
    return ResultPair(
        case=model.case,
        expected=required,
        actual={field: result[field] for field in required if field in result},
        scale=get_scale(result),
        tolerance=CHECK_TOLERANCE,
        bounds=roundoff_bounds | {k: v + roundoff_bounds.get(k, 0) for k, v in bounds.items()},
        labels=("the equations", "pyrlm"),
    )


def require_conditions(case: Case, conditions: dict[str, Any]) -> ResultPair:
    """Return a check that fails, and names the key, for each of the `conditions` that is false."""
    return ResultPair(
        case=case,
        expected=dict.fromkeys(conditions, True),
        actual={name: bool(value) for name, value in conditions.items()},
        tolerance=CHECK_TOLERANCE,
        labels=("the equations", "pyrlm"),
    )


def check_derived_fields(model: Model, result: Result) -> ResultPair:
    """Check every field that is a function of the coefficients and the scale."""
    coefficients = get_final_coefficients(result)
    fitted_values = get_design_matrix(model.case) @ np.nan_to_num(coefficients)
    required: Result = {"fitted_values": fitted_values, "residuals": model.case.y - fitted_values}
    if "wresid" not in result:
        return build_check(model, result, required)
    is_aliased = np.isnan(coefficients)
    required["wresid"] = model.scatter_rows(model.compute_residuals(coefficients))
    if "rank" in result:
        required["rank"] = int(np.count_nonzero(~is_aliased))
    if "std_errors" in result and result["s"] == 0:
        # They are 0 if every residual is, and otherwise undefined.
        required["std_errors"] = np.where(np.isnan(result["std_errors"]), np.nan, 0.0)
    elif "std_errors" in result:
        residuals = result["wresid"][model.rows]
        required["std_errors"] = model.compute_std_errors(residuals, result["s"], is_aliased)
    required["converged"] = not any(_NOT_CONVERGED in text for text in result["warnings"])
    return build_check(model, result, required)


def check_search(model: Model, result: Result) -> ResultPair:
    """Check that the start is the fit of the subset `bestone`, and has the criterion `crit`."""
    field, search, crit = get_start_field(model), model.search, result["crit"]
    is_chosen = np.isin(model.rows, np.array(result["bestone"]) - 1).astype(np.float64)
    solution = model.solve_weighted(is_chosen)
    if search["adjust"]:
        residuals = model.compute_residuals(result[field])
        inliers = residuals[np.argsort(np.abs(residuals))[: search["quantile"]]]
        # The LTS criterion is flat at the best intercept, so it would pass a wrong one.
        solution[0] = result[field][0] + (inliers.mean() if search["method"] == "lts" else 0)
    required = {field: solution, "crit": crit}
    # The roundoff of a few rows is amplified by their own condition number.
    subset_errors = np.nan_to_num(model.compute_unscaled_errors(is_chosen))
    bounds = {field: model.compute_roundoff(solution) * subset_errors}
    if search["method"] != "S":
        required["crit"] = model.compute_trimmed_criterion(result[field])
    elif crit > compute_zero_level(model, result):
        # R's iteration for the root can end unconverged, far above it if the root is near 0.
        required["crit"] = crit * max(1, np.sqrt(model.sum_s_loss(result[field], crit)))
        bounds["crit"] = 0.1 * crit
    return build_check(model, result, required, **bounds)._replace(tolerance=TOLERANCE)


def check_iterations(model: Model, result: Result) -> ResultPair:
    """Repeat what follows the start: the IRLS iterations, or the last stage of `lqs`."""
    if "conv" in result:
        check = build_check(model, result, model.repeat_iterations(result))
        if check.compare().ok:
            return check
        case = dataclasses.replace(model.case, y=perturb_response(model.case.y))
        perturbed = dataclasses.replace(model, case=case).repeat_iterations(result)
        bounds = compute_drift_bounds(check._replace(actual=perturbed)) or {}
        return build_check(model, result, check.expected, **bounds)
    if model.search["method"] != "S":
        scales = model.compute_trimmed_scales(result["residuals"], result["crit"])
        return build_check(model, result, {"scale": scales})
    refined, scale = model.refine_s_fit(result["coefficients"], result["crit"])
    return build_check(model, result, {"refined_coefficients": refined, "scale": np.array([scale])})


def check_s_scale(model: Model, result: Result) -> ResultPair:
    """Check that the scale of a nearly exact S or MM fit is the refinement of its criterion."""
    scale = model.refine_s_fit(result[get_start_field(model)], result["crit"])[1]
    required = {"s": scale} if "s" in result else {"scale": np.array([scale])}
    bounds = dict.fromkeys(required, compute_zero_level(model, result))
    return build_check(model, result, required, **bounds)


def check_stopping_rule(model: Model, result: Result) -> ResultPair:
    """Check that the iteration stopped at the first change under `acc`, or else at `maxit`."""
    options, conv = model.case.options, result["conv"]
    passed = np.flatnonzero(conv <= options.get("acc", 1e-4))
    count = int(passed[0] + 1 if passed.size else options.get("maxit", 20))
    required = {"converged": bool(passed.size), "iterations": count}
    return build_check(model, result | {"iterations": len(conv)}, required)


def check_last_solve(model: Model, result: Result) -> ResultPair:
    """Check that the coefficients are the weighted least-squares solution for the weights `w`."""
    weights = np.abs(np.nan_to_num(result["w"][model.rows]))
    return build_check(model, result, {"coefficients": model.solve_weighted(weights)})


def check_estimating_equations(model: Model, result: Result, max_step: float) -> ResultPair:
    """Check that one more iteration moves the fitted values by under `max_step` times the scale.

    The move is a root mean square, under the robustness weights. The scale may change by 2%.
    """
    scale, v = result["s"], model.case_weights
    residuals = model.compute_residuals(result["coefficients"])
    next_scale = model.update_scale(residuals, scale)
    if model.is_mm and "crit" in result:
        next_scale = model.refine_s_fit(result["start_coefficients"], result["crit"])[1]
    weights = v * model.evaluate_psi(residuals / scale)
    # By the Cauchy-Schwarz inequality, such a move limits each coefficient and fitted value.
    inverse = np.nan_to_num(model.invert_factor(weights)[0]) * max_step * np.sqrt(v.sum())
    row_moves = max_step + np.hypot.reduce(model.x @ inverse, axis=1)
    required = {"coefficients": model.solve_weighted(weights), "s": next_scale}
    return build_check(
        model,
        result,
        required | {"w": model.scatter_rows(weights)},
        coefficients=scale * np.hypot.reduce(inverse, axis=1),
        s=0 if model.is_mm else max(2 * max_step, 0.02) * scale,
        w=model.scatter_rows(v * np.fmin(1, 2 * row_moves)),
    )


def check_exact_fit(model: Model, result: Result) -> ResultPair:
    """Check that half the residuals are 0, and that the coefficients follow from those rows."""
    coefficients = get_final_coefficients(result)
    residuals = model.compute_residuals(coefficients)
    is_inlier = np.abs(residuals) <= compute_zero_level(model, result)
    is_unweighted = model.is_mm and not model.has_weighted_start
    counts = np.ones(len(residuals)) if is_unweighted else model.case_weights
    is_half_exact = counts @ is_inlier >= (0.5 - 1e-13) * counts.sum()
    norms = np.hypot.reduce(model.x, axis=0)
    x = (model.x / np.where(norms > 0, norms, 1))[:, ~np.isnan(coefficients)]
    correction = np.linalg.lstsq(x[is_inlier], residuals[is_inlier])[0]
    corrected = coefficients.copy()
    corrected[~np.isnan(coefficients)] += correction / norms[~np.isnan(coefficients)]
    required: Result = {
        "coefficients": corrected,
        "half the residuals are 0": True,
        "free coefficients fit": True,
    }
    observed = {
        "coefficients": coefficients,
        "half the residuals are 0": bool(is_half_exact),
        "free coefficients fit": _are_free_coefficients_fitted(x, residuals, is_inlier),
    }
    if "crit" in result and (model.is_mm or "w" not in result):
        required["crit"] = 0.0
    if "w" not in result:
        return build_check(model, result | observed, required)
    required["w"] = model.scatter_rows(model.case_weights * is_inlier)
    is_borderline = is_inlier & (np.abs(residuals) > model.compute_roundoff(coefficients))
    check = build_check(model, result | observed, required)
    w_bounds = model.scatter_rows(model.case_weights * is_borderline)
    return check._replace(bounds=check.bounds | {"w": w_bounds})


def check_result(model: Model, result: Result) -> list[ResultPair]:
    """Check every field of a result that follows R's algorithm from its own start."""
    checks = [check_derived_fields(model, result)]
    if "crit" in result:
        checks.append(check_search(model, result))
    if "conv" not in result and model.search["method"] != "S":
        return [*checks, check_iterations(model, result)]
    if get_scale(result) == 0:
        return [*checks, check_exact_fit(model, result)]
    checks.append(check_iterations(model, result))
    if "conv" in result:
        checks += [check_stopping_rule(model, result), check_last_solve(model, result)]
    return checks


def _are_free_coefficients_fitted(x: FloatArray, residuals: FloatArray, is_inlier: Any) -> bool:
    """Whether the coefficients that the inliers leave free are near the other rows' median.

    Their sum of absolute residuals must be under twice that of least squares.
    """
    rank = np.linalg.matrix_rank(x[is_inlier]) if is_inlier.any() else 0
    free = x @ np.linalg.eigh(x[is_inlier].T @ x[is_inlier])[1][:, : x.shape[1] - rank]
    is_affected = np.abs(free).max(axis=1, initial=0) > np.sqrt(EPSILON)
    free, residuals = free[is_affected], residuals[is_affected]
    least_squares = residuals - free @ np.linalg.lstsq(free, residuals)[0]
    return bool(np.abs(residuals).sum() <= 2 * np.abs(least_squares).sum())
