"""Conditions under which R's value of a field is roundoff or missing.

Each rule tests its condition on the data, and returns None if it does not hold. Otherwise it
returns the pair with the bounds that the condition justifies. Where it drops a field, it adds
independent checks of that field.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrlm.parity import checks
from pyrlm.parity.case import Result
from pyrlm.parity.equations import Model
from pyrlm.parity.r_functions import replay_case
from pyrlm.parity.tolerances import (
    SEARCH_FIELDS,
    TOLERANCE,
    ResultPair,
    compute_column_norms,
    get_scale,
    is_base_r_error,
)

type Refit = Callable[..., Result]
"""Refits the case; keyword arguments override the case's options."""

# R treats a column as aliased if its orthogonal component is under 1e-7 of its norm. In a subset
# of rows that component can be far smaller than in the full data.
_NEAR_RANK_TOLERANCE = 1e-4


def exclude_singular_count(pair: ResultPair, refit: Refit) -> ResultPair | None:
    """A column is so nearly aliased that roundoff decides which subsets count as singular."""
    if len({result["sing"] for result in pair.results if "sing" in result}) < 2:
        return None
    x = Model(case=pair.case).x / compute_column_norms(pair.case)
    r_factor: Any = np.linalg.qr(x, mode="r")
    if not np.abs(r_factor.diagonal()).min() < _NEAR_RANK_TOLERANCE:
        return None
    return pair.drop("sing")


def exclude_tied_subsets(pair: ResultPair, refit: Refit) -> ResultPair | None:
    """Two subsets give one fit, or fits with the same criterion, so roundoff selects one."""
    model, (expected, actual) = Model(case=pair.case), pair.results
    start = checks.get_start_field(model)
    if not all({start, "crit", "bestone"} <= result.keys() for result in pair.results):
        return None
    searches = [checks.check_search(model, result) for result in pair.results]
    if not all(search.compare().ok for search in searches):
        return None
    roundoff = checks.compute_roundoff_bounds(model, expected)
    tied = pair.add_checks(searches[:1], "R").add_checks(searches[1:])
    tied = tied._replace(bounds={field: roundoff[field] for field in (start, "crit")})
    if tied.select(start).compare().ok:
        return tied.drop("bestone") if expected["bestone"] != actual["bestone"] else None
    if model.search["method"] == "S":
        if actual["crit"] == 0:  # an exact fit, which has its own rule
            return None
        losses = [model.sum_s_loss(result[start], expected["crit"]) for result in pair.results]
        max_error = max(TOLERANCE, roundoff["crit"] / expected["crit"])
        if not abs(losses[0] - losses[1]) <= max_error * losses[0]:
            return None
    if not tied.select("crit").compare().ok:
        return None
    tied = tied.add_checks(checks.check_result(model, actual))
    if "conv" not in expected or model.is_mm:
        # No option starts the S refinement from R's subset, so R's result is checked by itself.
        tied = tied.add_checks(_check_r_result(model, expected), "R")
        tied = tied.update(*map(_select_search_warnings, pair.results))
        return tied.select("crit", "sing", "next_uniform", "warnings")
    # From R's start, all iterations can still be compared.
    init = expected[start]
    if model.search["method"] == "S":
        init = model.refine_s_fit(init, expected["crit"])[0]
    restarted = refit(init=init)
    restarted["warnings"] += _select_search_warnings(actual)["warnings"]
    restarted |= {field: actual[field] for field in SEARCH_FIELDS if field in actual}
    restarted |= {field: expected[field] for field in (start, "bestone")}
    return tied._replace(actual=restarted).drop(start, "bestone")


def exclude_aliased_column(pair: ResultPair, refit: Refit) -> ResultPair | None:
    """A column is aliased under the robustness weights. R then has NA fitted values, or stops."""
    model, (expected, actual) = Model(case=pair.case), pair.results
    if "conv" not in actual:
        return None
    if is_base_r_error(expected) and pair.case.options.get("test_vec") == "coef":
        # R stops at the first such iteration, even if a later one would have full rank.
        fits = (refit(maxit=index + 1) for index in range(len(actual["conv"])))
        if not any(np.isnan(fit["coefficients"]).any() for fit in fits):
            return None
        return pair.select().add_checks(checks.check_result(model, actual))
    if not np.isnan(expected.get("coefficients", 0)).any():
        return None
    # R's standard errors then belong to the wrong columns.
    reduced = pair.drop("fitted_values", "residuals", "std_errors")
    reduced = reduced.add_checks([checks.check_derived_fields(model, actual)])
    return reduced.add_checks([_check_r_derived_fields(model, expected)], "R")


def exclude_exact_fit(pair: ResultPair, refit: Refit) -> ResultPair | None:
    """The scale has under eight correct digits, as have the fields that are computed from it."""
    case, (expected, actual) = pair.case, pair.results
    if "coefficients" not in actual or len(case.y) != len(case.x):
        return None
    model = Model(case=case)
    level = checks.compute_zero_level(model, actual)
    is_inlier = np.abs(model.compute_residuals(checks.get_final_coefficients(actual))) <= level
    # A redescending psi can reach an exact fit in the last iteration, after the scale update.
    w = expected.get("w", np.empty(0))
    became_exact = w.shape == case.y.shape and w.any() and is_inlier[w > 0].all()
    roundoff = model.compute_roundoff(checks.get_final_coefficients(actual))
    if not (get_scale(actual) * TOLERANCE <= roundoff or became_exact):
        return None
    bounds = checks.compute_roundoff_bounds(model, actual)
    if "coefficients" not in expected:
        if not is_base_r_error(expected) or get_scale(actual) != 0:
            return None
        return pair.select().add_checks(checks.check_result(model, actual))
    # Roundoff then decides whether a fit stops there, or goes on to update its scale.
    is_scale_stale = became_exact and (get_scale(actual) == 0 or _differ_in_steps(pair))
    is_scale_stale &= get_scale(expected) > level
    if get_scale(actual) != 0 and not is_scale_stale:
        return _bound_by_roundoff(model, pair._replace(bounds=bounds))

    uses_s_search = case.options.get("method") in ("MM", "S")
    # With so few nonzero residuals the S scale is 0, and R's is an unconverged iterate.
    n, p = model.x.shape
    is_unconverged = uses_s_search and 2 * np.count_nonzero(~is_inlier) < n - p
    if not (get_scale(expected) <= level or is_unconverged or is_scale_stale):
        return None
    r_checks = [_check_r_derived_fields(model, expected)]
    if "crit" in expected:
        r_checks.append(checks.check_search(model, expected))
    if is_scale_stale and not uses_s_search:
        r_checks.append(checks.check_iterations(model, expected))
    elif uses_s_search and "crit" in expected:
        r_checks.append(checks.check_s_scale(model, expected))
    checked = pair.add_checks(checks.check_result(model, actual)).add_checks(r_checks, "R")
    fields = ["sing", "next_uniform", "warnings"]
    if get_scale(expected) <= level:
        fields += ["s", "scale"]
        bounds |= {"s": level, "scale": level}
    for field in expected.keys() & {"coefficients", "refined_coefficients"}:
        if not (uses_s_search and _is_other_exact_fit(model, expected[field], is_inlier, level)):
            fields.append(field)
    compared = checked.select(*fields)._replace(bounds=bounds)
    return compared.update(*map(_select_search_warnings, pair.results))


def exclude_chaotic_iterations(pair: ResultPair, refit: Refit) -> ResultPair | None:
    """The iteration amplifies roundoff: a change of one ulp in y changes the result."""
    case = pair.case
    if "converged" in pair.dropped or not all("conv" in result for result in pair.results):
        return None
    responses = case.y, checks.perturb_response(case.y)
    first, second = (replay_case(case, y=y, strict_r=True) for y in responses)
    if "error" in first | second:
        return None
    bounds = checks.compute_drift_bounds(ResultPair(case=case, expected=first, actual=second))
    if bounds is None:
        return None
    count = min(len(result["conv"]) for result in (bounds, *pair.results))
    bounds["conv"] = bounds["conv"][:count]
    model = Model(case=case)
    bounded = _compare_common_iterations(model, pair, count)._replace(bounds=bounds)
    for source, result in zip(("R", "pyrlm"), pair.results, strict=True):
        own = [checks.check_derived_fields(model, result), checks.check_last_solve(model, result)]
        bounded = bounded.add_checks(own, source)
    return bounded


# In the order of the stages of a fit, since one case can meet several.
EXCLUSIONS = {
    "singular count": exclude_singular_count,
    "tied subsets": exclude_tied_subsets,
    "lost column": exclude_aliased_column,
    "exact fit": exclude_exact_fit,
    "chaotic path": exclude_chaotic_iterations,
}


def _bound_by_roundoff(model: Model, pair: ResultPair) -> ResultPair:
    """Compare every field of two fits with a positive scale, within the roundoff `pair.bounds`."""
    bounds, actual, scale = pair.bounds, pair.actual, get_scale(pair.actual)
    if "crit" in actual and model.search["method"] == "S":
        # Roundoff can decide when the S refinement stops. Add the move of the steps in doubt.
        start, doubt = actual[checks.get_start_field(model)], bounds["s"] / scale
        early, late = (model.refine_s_fit(start, actual["crit"], 1e-5 + d) for d in (doubt, -doubt))
        move = np.abs(model.x @ np.nan_to_num(early[0] - late[0])).max()
        factor = 1 + min(max(move, abs(early[1] - late[1])) / bounds["s"], 1000)
        bounds = {field: factor * bound for field, bound in bounds.items()}
    bounded = pair.add_checks([checks.check_derived_fields(model, actual)])
    bounded = bounded.add_checks([_check_r_derived_fields(model, pair.expected)], "R")
    if "conv" not in actual:
        return bounded._replace(bounds=bounds)
    counts, residuals = [len(result["conv"]) for result in pair.results], actual["wresid"]
    if _differ_in_steps(pair):
        # Roundoff in `conv` decided the stopping rule. Add the moves of the extra iterations.
        extra_move = sum(np.sum(result["conv"][min(counts) :]) for result in pair.results)
        max_move = (model.case.options.get("acc", 1e-4) + bounds["conv"]) * max(counts)
        factor = 1 + min(extra_move, max_move) * np.hypot.reduce(residuals) / bounds["s"]
        bounds = {field: factor * bounds[field] for field in bounds} | {"conv": bounds["conv"]}
    if "std_errors" in actual:
        # Each residual that is within its bound of a jump in ψ′ changes them by about 1/n.
        lower, upper = (
            model.evaluate_psi(np.fmax(np.abs(residuals) + sign * bounds["wresid"], 0) / scale, 1)
            for sign in (-1, 1)
        )
        jump = np.average(np.abs(upper - lower), weights=model.case_weights)
        bounds = bounds | {"std_errors": bounds["std_errors"] + jump * actual["std_errors"]}
    return _compare_common_iterations(model, bounded, min(counts))._replace(bounds=bounds)


def _compare_common_iterations(model: Model, pair: ResultPair, count: int) -> ResultPair:
    """Compare the first `count` entries of ``conv``, and check where each side stopped."""
    for source, result in zip(("R", "pyrlm"), pair.results, strict=True):
        pair = pair.add_checks([checks.check_stopping_rule(model, result)], source)
    common = (_select_search_warnings(r) | {"conv": r["conv"][:count]} for r in pair.results)
    return pair.update(*common).drop("converged")


def _differ_in_steps(pair: ResultPair) -> bool:
    return len(pair.expected["conv"]) != len(pair.actual["conv"])


def _is_other_exact_fit(model: Model, coefficients: Any, is_inlier: Any, level: float) -> bool:
    """Whether R has an aliased column, or another exact fit with no more inliers than pyrlm's."""
    if np.isnan(coefficients).any():
        return True
    is_r_inlier = np.abs(model.compute_residuals(coefficients)) <= level
    return bool(
        (is_r_inlier & ~is_inlier).any()
        and is_r_inlier.sum() <= is_inlier.sum()
        # A wrong coefficient can leave many zero residuals, but not a set of full rank.
        and np.linalg.matrix_rank(model.x[is_r_inlier]) == model.x.shape[1]
    )


def _check_r_result(model: Model, result: Result) -> list[ResultPair]:
    return [_check_r_derived_fields(model, result), *checks.check_result(model, result)[1:]]


def _check_r_derived_fields(model: Model, result: Result) -> ResultPair:
    """With an aliased column, R has NA residuals, and standard errors of the wrong columns."""
    check = checks.check_derived_fields(model, result)
    if "w" in result:
        valid_weights = np.clip(result["w"], 0, np.fmax(model.case_weights, result["s"] == 0))
        check = check.update({"w": valid_weights}, {"w": result["w"]})
    if "wresid" in result and not result["wresid"].size:
        check = check.drop("wresid")  # R made no weighted solve
    if "conv" not in result or not np.isnan(result["coefficients"]).any():
        return check
    missing = dict.fromkeys(("fitted_values", "residuals"), np.full(len(model.y), np.nan))
    return check.update(missing, {}).drop("std_errors")


def _select_search_warnings(result: Result) -> Result:
    return {"warnings": [text for text in result["warnings"] if "converge" not in text]}
