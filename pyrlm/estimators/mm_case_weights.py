"""The departure "case weights": R's start and scale of MM count every row once."""

from collections.abc import Callable

import numpy as np

from pyrlm.backends.dispatch import (
    drop_case_weights,
    restore_iteration,
    take_rows,
    update_residuals,
)
from pyrlm.estimators.base import EstimatorResult, Problem
from pyrlm.estimators.mm_starts import (
    DEFAULT_S,
    Start,
    count_cases,
    descend_start_scale,
    find_s_start,
    is_trivial_exact_fit,
    solve_start_scale,
)
from pyrlm.limits import MAX_REPEATED_CELLS
from pyrlm.losses import LEAST_SQUARES
from pyrlm.rng import RRandom
from pyrlm.solvers.scale import solve_m_scale
from pyrlm.workspace import get_case_weights

_MAX_SCALE_RATIO = 1.5
_MIN_EXACT_CASES = 10  # for each coefficient
_SCREENING_RATIO, _SCREENING_ITERATIONS = 1.15, 8


def _exceeds_ratio(max_ratio: float, *scales: float) -> bool:
    return max(scales) > max_ratio * min(scales)


def find_weighted_start(problem: Problem, start: Start) -> Start | None:
    """Return the weighted S start if it differs materially from R's `start`, and else None.

    That is so if its scale differs from R's, or from the weighted scale at R's coefficients: two
    distant fits can have the same scale.
    """
    backend = problem.backend
    if count_cases(backend) <= 2 * backend.p:
        return None
    if is_trivial_exact_fit(backend, start):  # too few rows for R's search, but enough cases
        return find_s_start(backend, DEFAULT_S, RRandom(1))
    fit, equation = start.coefficients, DEFAULT_S.irls.equation
    rescaled = start._replace(scale=solve_start_scale(backend, equation, fit, start.scale))
    scales = start.scale, rescaled.scale
    # The S search costs several MM fits, so first see whether a short descent changes the scale.
    descent = descend_start_scale(backend, equation, rescaled, _SCREENING_ITERATIONS, 1e-2)
    if not _exceeds_ratio(_SCREENING_RATIO, *scales, descent.scale):
        return None
    weighted = find_s_start(backend, DEFAULT_S, RRandom(1))  # the caller's stream stays R's
    if not _differs_materially(weighted.scale, *scales):
        return None
    if weighted.scale == 0:  # among few cases, any p rows of large weight are a majority
        return weighted if count_cases(backend) >= _MIN_EXACT_CASES * backend.p else None
    # S interpolates the rows of the largest weights, which lowers its scale on clean data too.
    rescaled_pair = (_solve_effective_scale(problem, each) for each in (weighted, rescaled))
    return weighted if _differs_materially(*rescaled_pair, start.scale) else None


def _differs_materially(scale: float, *others: float) -> bool:
    return any(_exceeds_ratio(_MAX_SCALE_RATIO, scale, other) for other in others)


def _solve_effective_scale(problem: Problem, start: Start) -> float:
    """Return the scale at `start` with Kish's effective sample size, (Σv)²/Σv², as n in n − p."""
    backend, equation = problem.backend, DEFAULT_S.irls.equation
    effective_count = 1 / float(((problem.prior_weights / backend.weight_sum) ** 2).sum())
    fraction = max(1 - backend.p / effective_count, 0.5)
    equation = equation._replace(target_mean_loss=equation.target_mean_loss * fraction)
    update_residuals(backend, start.coefficients)
    return float(solve_m_scale(backend, equation, start.coefficients, start.scale))


def fit_repeated_rows(
    problem: Problem, estimate: Callable[[Problem], EstimatorResult], weighted: Start
) -> EstimatorResult | None:
    """Run `estimate` with each row repeated by its weight, so that R can reproduce the result.

    Returns None if the weights are not integers of a moderate sum, or if R's search on those rows
    misses the scale of the `weighted` S start.
    """
    backend = problem.backend
    if count_cases(backend) * (backend.p + 1) > MAX_REPEATED_CELLS:
        return None
    rows = take_rows(backend, np.arange(backend.n))
    if ((counts := get_case_weights(rows)) % 1).any():
        return None
    indices = np.repeat(np.arange(backend.n), counts.astype(np.int64))
    result = estimate(
        problem._replace(
            backend=drop_case_weights(take_rows(rows, indices)),
            initial_weights=LEAST_SQUARES,
            prior_weights=None,
            emit_warning=lambda message: None,  # the first search has emitted them
        )
    )
    irls, search = result.irls, result.subset_search
    if search is None or _exceeds_ratio(_MAX_SCALE_RATIO, irls.scale, weighted.scale):
        return None
    if irls.scale > 0:
        fits = irls.previous_coefficients, irls.coefficients
        restore_iteration(backend, irls.loss, irls.scale, *fits)
    return result._replace(subset_search=search._replace(bestone=indices[search.bestone]))


def add_departure(result: EstimatorResult, problem: Problem, r_start: Start) -> EstimatorResult:
    """Record the departure in `result`, which has a subset search if it repeated the rows."""
    unit = problem.backend.column_scales[-1]
    message = (
        f"R's start of MM ignores the case weights, and has s = {r_start.scale * unit:.4g}. "
        f"This fit's S start counts them, and has s = {result.irls.scale * unit:.4g}"
    )
    if result.subset_search is not None and "small level" not in result.departures:
        message += ". In R: the same call with each row repeated by its weight"
    return result._replace(departures={"case weights": message, **result.departures})
