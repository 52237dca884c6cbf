"""The criteria of the subset search, as `CriterionEvaluator`s: trimmed squares, and the S scale."""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import (
    create_screen,
    find_next_candidate,
    jit_on_block,
    select_order_statistic,
    sum_losses,
    update_residuals,
)
from pyrlm.backends.memory import unwrap_single_block
from pyrlm.backends.protocol import AnyBackend, Screen
from pyrlm.jit.decorators import jit_callee
from pyrlm.kernels.screening import RejectionBound
from pyrlm.losses import CAPPED_SQUARE, STEP
from pyrlm.solvers.exact_fit_selection import make_exact_candidate, select_max_inlier_fit
from pyrlm.solvers.roundoff import threshold_scale
from pyrlm.solvers.scale import NORMAL_QUARTILE, MScale, compute_loss_ratio, compute_target_loss
from pyrlm.solvers.subset_search import TIE_TOLERANCE, Candidate, make_open_bound
from pyrlm.workspace import Block

MAX_SCALE_ITERATIONS = 30


@jit_callee
def _compute_trimmed_criterion(
    backend: AnyBackend, fit: FloatArray, h: int, is_lts: bool, guess: float
) -> tuple[float, float]:
    """Return the h-th smallest r², or for LTS the sum of the h smallest; and the h-th |r|."""
    update_residuals(backend, fit)
    quantile, _ = select_order_statistic(backend, float(h), guess)
    thresholded = threshold_scale(backend, fit, quantile)
    if thresholded != quantile or quantile == 0.0 or not is_lts:
        return (h if is_lts else 1) * thresholded * thresholded, thresholded
    capped_sum, _ = sum_losses(backend, np.int64(CAPPED_SQUARE), quantile)
    return (capped_sum - (backend.n - h)) * quantile * quantile, quantile


@jit_on_block
def _minimize_trimmed(
    backend: AnyBackend,
    screen: Block | Screen,
    fits: FloatArray,
    h: int,
    is_lts: bool,
    best: Candidate,
) -> tuple[int, Candidate]:
    n, best_index = backend.n, -1
    index = find_next_candidate(screen, fits, np.int64(0), best.bound)
    while index < len(fits):
        guess = best.bound.cutoff if best.crit < math.inf else 0.0
        crit, t = _compute_trimmed_criterion(backend, fits[index], h, is_lts, guess)
        if crit < best.crit * (1 - TIE_TOLERANCE):
            family, cutoff, max_loss = STEP, t * (1 - TIE_TOLERANCE), float(n - h)
            if is_lts and crit > 0:
                # For any t, the h smallest r² sum to at least Σ min(r², t²) − (n − h)·t².
                family, cutoff, max_loss = CAPPED_SQUARE, t, n - h + crit / t / t
            bound = RejectionBound(family=family, cutoff=cutoff, max_loss=max_loss, n=n)
            best_index, best = index, Candidate(coefficients=fits[index], crit=crit, bound=bound)
        if not best.bound.cutoff > 0:
            break
        index = find_next_candidate(screen, fits, index + 1, best.bound)
    return best_index, best


def evaluate_trimmed(
    backend: AnyBackend,
    h: int,
    is_lts: bool,
    sample: Block,
    fits: FloatArray,
    best: Candidate | None,
) -> tuple[int, Candidate | None]:
    incumbent = best or Candidate(
        coefficients=fits[0], crit=math.inf, bound=make_open_bound(backend.n)
    )
    screen = create_screen(backend, sample)
    index, candidate = _minimize_trimmed(backend, screen, fits, h, is_lts, incumbent)
    return index, best if index < 0 else candidate


@jit_callee
def _make_scale_bound(backend: AnyBackend, equation: MScale, scale: float) -> RejectionBound:
    cutoff, max_loss = equation.c * scale, compute_target_loss(backend, equation)
    return RejectionBound(family=equation.family, cutoff=cutoff, max_loss=max_loss, n=backend.n)


@jit_on_block
def _minimize_scale(
    backend: AnyBackend,
    screen: Block | Screen,
    fits: FloatArray,
    index: int,
    equation: MScale,
    best_scale: float,
    is_first: bool,
) -> tuple[int, float, bool]:
    """Return the last of ``fits[index:]`` to lower the scale, its scale, and whether it converged.

    Each scale iterates from `best_scale`, which is only a guess if the fit `is_first` in the whole
    search. The loop ends early at an improvement whose scale has not converged.
    """
    best_index, converged = -1, True
    while converged and index < len(fits):
        update_residuals(backend, fits[index])
        scale, ratio = best_scale, compute_loss_ratio(backend, equation, best_scale)
        if is_first or ratio <= 1:
            for iteration in range(MAX_SCALE_ITERATIONS):
                ratio = compute_loss_ratio(backend, equation, scale) if iteration else ratio
                scale *= math.sqrt(ratio)
                if abs(ratio - 1) < 1e-4:
                    break
            thresholded = threshold_scale(backend, fits[index], scale)
            if thresholded > scale:
                scale, ratio = thresholded, 1.0
            if is_first or scale < best_scale * (1 - TIE_TOLERANCE):
                best_index, best_scale, is_first = index, scale, False
                converged = abs(ratio - 1) < 1e-4
        bound = _make_scale_bound(backend, equation, best_scale)
        index = find_next_candidate(screen, fits, index + 1, bound)
    return best_index, best_scale, converged


def _compute_initial_scale(backend: AnyBackend, fit: FloatArray) -> float:
    """Return the MAD, but from the upper of two middle values, as R does here."""
    update_residuals(backend, fit)
    _, upper_median = select_order_statistic(backend, backend.n / 2, 0.0)
    return threshold_scale(backend, fit, upper_median / NORMAL_QUARTILE)


def _has_zero_scale(backend: AnyBackend, equation: MScale, fit: FloatArray) -> bool:
    """Return whether there are fewer nonzero residuals than the right side of `equation`."""
    target = backend.n - math.ceil(compute_target_loss(backend, equation)) + 1.0
    quantile, _ = select_order_statistic(backend, target, 0.0)
    return threshold_scale(backend, fit, quantile) == 0


def evaluate_scale(
    backend: AnyBackend, equation: MScale, sample: Block, fits: FloatArray, best: Candidate | None
) -> tuple[int, Candidate | None]:
    best_index, index, screen = -1, -1, create_screen(backend, sample)
    while best is None or best.crit > 0:
        bound = best.bound if best else make_open_bound(backend.n)
        if (index := find_next_candidate(screen, fits, index + 1, bound)) == len(fits):
            break
        scale, converged = best.crit if best else _compute_initial_scale(backend, fits[index]), True
        if scale == math.inf:  # the residuals overflow
            continue
        if scale > 0:
            index, scale, converged = _minimize_scale(
                unwrap_single_block(backend), screen, fits, index, equation, scale, not best
            )
        if scale == 0 or (not converged and _has_zero_scale(backend, equation, fits[index])):
            best_index, best = index, make_exact_candidate(backend, sample, fits[index])
        elif index >= 0:
            bound = _make_scale_bound(backend, equation, scale)
            best_index, best = index, Candidate(coefficients=fits[index], crit=scale, bound=bound)
        if converged:
            break
    if best and best.crit == 0:
        return select_max_inlier_fit(backend, sample, fits, best_index, best)
    return best_index, best
