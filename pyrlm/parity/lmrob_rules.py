"""The conditions under which R's `lmrob` disagrees with itself, and the departures from it.

As in `exclusions`, each rule tests its condition, and adds independent checks of what it drops.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.observers import IS_SUSPENDED
from pyrlm.parity.case import Case, Result
from pyrlm.parity.checks import require_conditions
from pyrlm.parity.equations import EPSILON
from pyrlm.parity.lmrob_checks import (
    CONVERGENCE_CONDITIONS,
    OLD_ZERO_TOLERANCE,
    check_old_result,
    check_result,
    check_s_search,
    find_old_zeros,
)
from pyrlm.parity.lmrob_equations import LmrobProblem
from pyrlm.parity.tolerances import TOLERANCE, ResultPair
lazy from pyrlm.lmrob_api import lmrob

REFERENCE_VERSION = "0.99-7"
DEPARTURES = {
    "false exact fit": "R reports an exact fit where the residuals are not 0",
    "exact fit weights": "R's weights of the rows on an exact fit depend on rounding",
    "S residuals": "R takes the S residuals from another local minimum than its S estimate",
    "false convergence": "R reports convergence while its coefficients are still changing",
    "zero scale": "R reports standard errors of 0 although some residuals are not 0",
}
_START_FIELDS = ("start_coefficients", "start_scale")
_SLOT_FIELDS = ("start_residuals", "k_iter")
_ROW_FIELDS = ("residuals", "fitted_values", "w", "r_squared")
_SEARCH_WARNINGS = ("S refinements did not", "find_scale")
_COVARIANCE_WARNINGS = ("X'WX is almost singular", "negative diag")
_MAX_PERTURBED_SEARCHES = 24
_MIN_MINIMA_DISTANCE = 1e-3  # in scales; fitted values at the same minimum agree to about 1e-6
_NEW_WARNING = "initial estim. 'init' not converged"


def _drop_warnings(pair: ResultPair, parts: Sequence[str]) -> ResultPair:
    return pair.update(*(
        {"warnings": [text for text in result["warnings"] if not any(p in text for p in parts)]}
        for result in pair.results
    ))  # fmt: skip


def _check_both(pair: ResultPair) -> ResultPair:
    checked = pair.add_checks(check_result(pair.case, pair.actual))
    return checked.add_checks(check_result(pair.case, pair.expected), "R")


def _has_positive_scales(pair: ResultPair) -> bool:
    return all(result.get("s", 0) > 0 for result in pair.results)


def is_before_0_99(case: Case) -> bool:
    return [*map(int, re.findall(r"\d+", case.versions.get("robustbase", "1")))] < [0, 99]


def describe_version(case: Case) -> tuple[str, ...]:
    """Return a note for a report that is not "agrees", if the case is from another version."""
    version = case.versions.get("robustbase", REFERENCE_VERSION)
    note = f"this case is from robustbase {version}, and pyrlm follows {REFERENCE_VERSION}"
    change = ". Version 0.99-0 changed the test for an exact fit, and added a warning"
    return (note + change * is_before_0_99(case),) * (version != REFERENCE_VERSION)


def exclude_older_version(pair: ResultPair, refit: Callable[..., Result]) -> ResultPair | None:
    """Before 0.99-0 one warning was missing, and an exact fit had another test."""
    if not is_before_0_99(pair.case) or any("error" in result for result in pair.results):
        return None
    if _has_positive_scales(pair):
        is_affected = any(_NEW_WARNING in text for text in pair.actual["warnings"])
        return _drop_warnings(pair, [_NEW_WARNING]) if is_affected else None
    r_problem, problem = (LmrobProblem(case=pair.case, result=each) for each in pair.results)
    checks = [*check_result(pair.case, pair.actual), *check_s_search(problem)]
    r_checks = check_old_result(pair.case, pair.expected)
    if _has_false_convergence(problem, refit):
        checks = [check.drop(*CONVERGENCE_CONDITIONS) for check in checks]
    old_tolerance = OLD_ZERO_TOLERANCE / (np.abs(problem.y).mean() or 1)
    if _has_false_convergence(r_problem, refit, zero_tol=old_tolerance):
        r_checks = [check.drop(*CONVERGENCE_CONDITIONS) for check in r_checks]
    checked = pair.add_checks(checks).add_checks(r_checks, "R")
    if not (_is_exact_in_both_versions(r_problem) and _is_exact_in_both_versions(problem)):
        return checked.select("rank")
    return checked._replace(bounds=_bound_roundoff(problem)).select("rank", "s", "coefficients")


def _has_false_convergence(
    problem: LmrobProblem, refit: Callable[..., Result], **options: Any
) -> bool:
    """Whether the result is R's under `options`, where the default corrects the stopping rule."""
    if problem.result["s"] == 0:
        return False
    if "false convergence" not in refit(strict_r=False, **options).get("r_differences", ()):
        return False
    strict, bounds = refit(strict_r=True, **options), _bound_roundoff(problem)
    pair = ResultPair(case=problem.case, expected=problem.result, actual=strict, bounds=bounds)
    return pair.select("coefficients", "s").compare().ok


def _is_exact_in_both_versions(problem: LmrobProblem) -> bool:
    is_zero = find_old_zeros(problem) & (np.abs(problem.residuals) <= problem.roundoff)
    return bool(problem.result["s"] == 0 and 2 * is_zero.sum() > sum(problem.x.shape))


def _bound_roundoff(problem: LmrobProblem) -> dict[str, Any]:
    """Return the absolute error that roundoff in the residuals can cause in each field."""
    roundoff = problem.roundoff * np.sqrt(len(problem.y))
    bounds = dict.fromkeys(("residuals", "fitted_values", "start_residuals"), roundoff)
    bounds |= dict.fromkeys(
        ("coefficients", "start_coefficients", "std_errors"),
        problem.expand_columns(roundoff * problem.unscaled_errors),
    )
    return bounds | dict.fromkeys(("s", "start_scale"), problem.roundoff)


def exclude_exact_fit(pair: ResultPair, refit: Callable[..., Result]) -> ResultPair | None:
    """At a scale of 0 the weights depend on rounding, as does every field at a scale near it."""
    if any("error" in result for result in pair.results):
        return None
    problem = LmrobProblem(case=pair.case, result=pair.actual)
    if problem.roundoff < TOLERANCE * pair.actual["s"]:
        return None
    bounds = _bound_roundoff(problem)
    bounded = _drop_warnings(pair._replace(bounds=bounds), ["local breakdown"])
    if pair.actual["s"] > 0:
        noise = problem.roundoff / pair.actual["s"]
        return bounded._replace(bounds=bounds | {"w": noise, "r_squared": noise})
    # On large data R goes on to the M and D stages with the rows whose residual is exactly 0.
    bounded = bounded.add_checks(check_result(pair.case, pair.actual)).drop("w", "r_squared")
    if pair.expected["s"] == 0:
        return bounded.add_checks(check_result(pair.case, pair.expected), "R")
    return bounded.drop("iter")


def _repeat_searches(case: Case) -> Iterator[Any]:
    """Yield the S stage of pyrlm at the case's seed: at y, then at responses within one ulp of y.

    A repeated subset ties with a slot, so roundoff decides whether it replaces that.
    """
    rng = np.random.default_rng(0)
    for attempt in range(_MAX_PERTURBED_SEARCHES):
        y, fit = case.y * (1 + EPSILON * rng.integers(-1, 2, len(case.y)) * (attempt > 0)), None
        with IS_SUSPENDED.set(True), warnings.catch_warnings(action="ignore"), suppress(ValueError):
            fit = lmrob(case.x, y, case.weights, seed=case.rng(), strict_r=True, **case.options)
        if fit is not None:
            yield fit.init_s


def _are_reachable_slots(problem: LmrobProblem, results: Sequence[Result]) -> bool:
    """Whether the S residuals and `k_iter` of each result occur in a slot of a repeated search."""
    slot_residuals, iteration_counts = list[FloatArray](), set[int]()
    bound = TOLERANCE * np.abs(problem.result["start_residuals"]).max() + problem.roundoff
    for stage in _repeat_searches(problem.case):
        slot_residuals += map(problem.compute_residuals, stage.slot_coefficients)
        iteration_counts.add(stage.k_iter)
        if all(
            result["k_iter"] in iteration_counts
            and np.abs(slot_residuals - result["start_residuals"]).max(axis=1).min() <= bound
            for result in results
        ):
            return True
    return False


def exclude_slot_order(pair: ResultPair, refit: Callable[..., Result]) -> ResultPair | None:
    """Candidates that tie to rounding reach the same S estimate, but another one is last."""
    if not _has_positive_scales(pair) or "start_scale" not in pair.actual:
        return None
    # A shift far below the largest residual can still move a weight or an error by the tolerance.
    slots = pair.select(*_SLOT_FIELDS)._replace(tolerance=TOLERANCE / 100)
    if not pair.select(*_START_FIELDS).compare().ok or slots.compare().ok:
        return None
    problem = LmrobProblem(case=pair.case, result=pair.actual)
    # With fewer subsets than slots, R's empty slots differ from one run to the next.
    has_empty_slots = problem.estimator.control.n_resample < problem.estimator.control.best_r_s
    if not (has_empty_slots or _are_reachable_slots(problem, pair.results)):
        return None
    dropped = [*_SLOT_FIELDS] + ["std_errors"] * (problem.uses_avar1 or "iter" not in pair.actual)
    dropped += _ROW_FIELDS * ("iter" not in pair.actual)
    checked = _drop_warnings(_check_both(pair), _SEARCH_WARNINGS + _COVARIANCE_WARNINGS)
    return checked.drop(*dropped)


def exclude_equal_minima(pair: ResultPair, refit: Callable[..., Result]) -> ResultPair | None:
    """Two S estimates have the same scale, as when a level has two rows. Each is then checked."""
    if not _has_positive_scales(pair) or "start_scale" not in pair.actual:
        return None
    if pair.select(*_START_FIELDS).compare().ok:
        return None
    problem, scale = LmrobProblem(case=pair.case, result=pair.actual), pair.expected["start_scale"]
    residuals = [problem.compute_residuals(result["start_coefficients"]) for result in pair.results]
    first, second = (problem.compute_mean_loss(each, scale) for each in residuals)
    if not abs(first - second) <= TOLERANCE + problem.roundoff / scale:
        return None
    # Slots at one minimum can tie too. Another seed also stops near it, but with other slots.
    is_distinct = np.abs(residuals[0] - residuals[1]).max() > _MIN_MINIMA_DISTANCE * scale
    if not (is_distinct or _are_reachable_slots(problem, pair.results)):
        return None
    # Each reported scale is an iterate that stops with the coefficients, short of its root.
    tied = pair._replace(bounds=pair.bounds | {"start_scale": 1e-4 * scale})
    return _check_both(tied).select("start_scale", "rank", "next_uniform")


def exclude_singular_covariance(
    pair: ResultPair, refit: Callable[..., Result]
) -> ResultPair | None:
    """``.vcov.avar1`` squares the condition number, and a variance near 0 is its roundoff."""
    if not _has_positive_scales(pair) or not pair.actual["converged"]:
        return None
    problem = LmrobProblem(case=pair.case, result=pair.actual)
    if not problem.uses_avar1 or pair.select("std_errors", "warnings").compare().ok:
        return None
    bounds, errors = problem.bound_std_errors(), pair.actual["std_errors"]
    if not (bounds > TOLERANCE * errors).any():
        return None
    bounded = pair._replace(bounds=pair.bounds | {"std_errors": bounds})
    # The sign of such a variance is roundoff too.
    return (
        _drop_warnings(bounded, _COVARIANCE_WARNINGS) if (bounds > 1e-3 * errors).any() else bounded
    )


EXCLUSIONS = {
    "older robustbase": exclude_older_version,
    "exact fit": exclude_exact_fit,
    "slot order": exclude_slot_order,
    "equal minima": exclude_equal_minima,
    "ill-conditioned covariance": exclude_singular_covariance,
}


def check_default(
    case: Case, names: Sequence[str], default: Result, strict: Result, *_: object
) -> list[ResultPair]:
    """Check the `default` result, which has the departures `names`, against the equations."""
    problem, corrected = LmrobProblem(case=case, result=default), default | {"is_default": True}
    if "S residuals" in names:
        corrected["start_residuals"] = problem.compute_residuals(default["start_coefficients"])
    pairs = check_result(case, corrected)
    if default["s"] == 0:
        is_zero = np.abs(problem.residuals) <= problem.roundoff
        has_weight = default["w"][problem.rows][is_zero].all()
        pairs.append(require_conditions(case, {"each zero residual has weight 1": has_weight}))
        is_exact = 2 * np.count_nonzero(default["w"]) >= sum(problem.x.shape)
        pairs.append(require_conditions(case, {"the fit is exact beyond its own subset": is_exact}))
    if "error" in strict or {"false exact fit", "false convergence"} & {*names}:
        pairs += check_s_search(problem)  # the S estimate is not compared with R's
    if "false exact fit" in names or "error" in strict:
        return pairs
    fields = {"next_uniform", "rank"}
    if "false convergence" not in names:
        fields |= strict.keys() - {"std_errors", "warnings"}
        fields -= (
            {*_ROW_FIELDS, "start_residuals"}
            if default["s"] == 0 or "iter" not in default
            else set()
        )
    labels = ("strict_r=True", "the default")
    return [
        *pairs,
        ResultPair(case=case, expected=strict, actual=default, labels=labels).select(*fields),
    ]
