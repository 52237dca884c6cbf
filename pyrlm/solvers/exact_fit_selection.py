"""Selection among exact fits, whose scales are all 0: the one with most zero residuals is best.

Otherwise a fit through an outlier could be selected, if that is one row of a small factor level.
"""

import math

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.dispatch import count_outliers, reweight_and_factor, update_residuals
from pyrlm.backends.protocol import AnyBackend
from pyrlm.kernels.screening import RejectionBound, find_next_candidate
from pyrlm.linalg.wls import drop_aliased_columns, solve_factor
from pyrlm.losses import HARD_REJECTION, STEP
from pyrlm.solvers.roundoff import MAX_RELATIVE_ROUNDOFF, TINY, threshold_scale
from pyrlm.solvers.scale import compute_zero_tolerance
from pyrlm.solvers.subset_search import Candidate
from pyrlm.solvers.tie_breaking import find_single_row_directions, move_to_median
from pyrlm.workspace import Block, get_columns


def compute_median_magnitude(values: FloatArray) -> float:
    """Return the upper median of the nonzero absolute values, or 0 if there are none."""
    magnitudes = np.abs(values)
    magnitudes = magnitudes[magnitudes > 0] if magnitudes.any() else magnitudes
    return float(np.partition(magnitudes, len(magnitudes) // 2)[len(magnitudes) // 2])


def compute_max_roundoff(sample: Block) -> float:
    """Return the largest roundoff that an exact fit can have."""
    return MAX_RELATIVE_ROUNDOFF * compute_median_magnitude(get_columns(sample)[-1])


def make_exact_candidate(backend: AnyBackend, sample: Block, fit: FloatArray) -> Candidate:
    """Wrap an exact `fit`, whose residuals `backend` holds. A better one has fewer outliers."""
    # A fit through a sentinel value has a tolerance above every other residual.
    tolerance = min(compute_zero_tolerance(backend, fit, 0.5), compute_max_roundoff(sample))
    tolerance = float(max(tolerance, TINY))
    outlier_count = count_outliers(backend, tolerance)
    cutoff = tolerance if outlier_count else 0.0
    bound = RejectionBound(family=STEP, cutoff=cutoff, max_loss=outlier_count - 0.5, n=backend.n)
    return Candidate(coefficients=fit, crit=0.0, bound=bound)


def interpolates_all_rows(backend: AnyBackend, fit: FloatArray) -> bool:
    update_residuals(backend, fit)
    return count_outliers(backend, compute_zero_tolerance(backend, fit, 0.5)) == 0


def select_max_inlier_fit(
    backend: AnyBackend, sample: Block, fits: FloatArray, best_index: int, best: Candidate
) -> tuple[int, Candidate]:
    """Search ``fits[best_index + 1:]`` for an exact fit with fewer outliers than `best`."""
    index, distinct_fits = best_index, _mask_duplicates(backend, fits, best)
    while best.bound.cutoff:
        if (index := find_next_candidate(sample, distinct_fits, index + 1, best.bound)) == len(
            fits
        ):
            break
        update_residuals(backend, fits[index])
        candidate = make_exact_candidate(backend, sample, fits[index])
        has_fewer_outliers = candidate.bound.max_loss < best.bound.max_loss
        if has_fewer_outliers and not threshold_scale(backend, fits[index], 0.0):
            best_index, best = index, candidate
        distinct_fits = _mask_duplicates(backend, distinct_fits, candidate)
    return best_index, best


def break_exact_ties(block: Block, fit: FloatArray) -> FloatArray:
    """Return the exact `fit`, with each level that one row determines moved to its median."""
    update_residuals(block, fit)
    bound = make_exact_candidate(block, block, fit).bound
    if not bound.cutoff:
        return fit
    factor = reweight_and_factor(block, HARD_REJECTION, bound.cutoff)
    drop_aliased_columns(factor)
    directions = find_single_row_directions(block, factor)
    fit, _ = refit_inliers(block, fit, bound.cutoff)
    for direction in directions:
        moved = move_to_median(block, fit, direction)
        update_residuals(block, moved)
        moved, _ = refit_inliers(block, moved, bound.cutoff)  # removes an outlier's roundoff
        if count_outliers(block, bound.cutoff) < bound.max_loss + 1:
            fit = moved
    return fit


def refit_inliers(
    backend: AnyBackend, fit: FloatArray, tolerance: float
) -> tuple[FloatArray, BoolArray]:
    """Return least squares on the rows with |r| < `tolerance`, and the mask of free coefficients.

    Free coefficients keep their value. `backend` holds the residuals of `fit` before the call, and
    those of the result after it.
    """
    outlier_count = count_outliers(backend, tolerance)
    factor = reweight_and_factor(backend, HARD_REJECTION, tolerance)
    is_free = drop_aliased_columns(factor.copy())
    factor[:, -1] -= factor[:, :-1] @ (fit * is_free)
    solution, _ = solve_factor(factor)
    refit = np.where(is_free, fit, solution)
    update_residuals(backend, refit)
    if count_outliers(backend, tolerance) > (outlier_count + backend.weight_sum) / 2:
        # The roundoff of one huge inlier has made most other residuals nonzero.
        update_residuals(backend, fit)
        return fit, is_free
    return refit, is_free


def bound_fitted_distances(backend: AnyBackend, fits: FloatArray, other: FloatArray) -> FloatArray:
    """Bound the largest difference in fitted values between each of `fits` and the `other`."""
    return np.asarray(np.abs(fits - other) @ backend.column_max_abs[:-1])


def _mask_duplicates(backend: AnyBackend, fits: FloatArray, exact: Candidate) -> FloatArray:
    """Replace the `fits` that equal `exact` with NaN, since screening could not reject them."""
    is_duplicate = bound_fitted_distances(backend, fits, exact.coefficients) <= exact.bound.cutoff
    return np.where(is_duplicate[:, None], math.nan, fits)
