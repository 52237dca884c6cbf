"""The end of IRLS once the scale is 0.

The rows with zero residuals need not determine the fit: beside three constant factor levels, the
fourth is still free. R then continues with a scale of rounding errors, and so does this module.
"""

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.dispatch import (
    count_outliers,
    drop_case_weights,
    reweight_and_factor,
    select_order_statistic,
    update_residuals,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import HARD_REJECTION, HUBER, Loss
from pyrlm.solvers.convergence import FITTED_CHANGE
from pyrlm.solvers.exact_fit_selection import bound_fitted_distances, refit_inliers
from pyrlm.solvers.irls import FIXED_SCALE, IrlsOptions, IrlsResult, restart_irls, run_irls
from pyrlm.solvers.roundoff import (
    MAX_RELATIVE_ROUNDOFF,
    TINY,
    ZERO_RESIDUAL_MULTIPLE,
    bound_roundoff,
    threshold_scale,
)
from pyrlm.solvers.scale import compute_mad

_MARGIN = 100.0  # the zero tolerance, over the tiny scale that replaces 0
_MAX_L1_ROUNDS = 60  # each gains at least four digits


def has_huber_loss(options: IrlsOptions) -> bool:
    return isinstance(options.loss, Loss) and options.loss.family == HUBER


def drop_prior_aliased_columns(
    result: IrlsResult, prior_factor: FloatArray
) -> tuple[IrlsResult, BoolArray]:
    """Return the same fit without the columns that are aliased under the prior weights, and those.

    Any iteration would drop them, but an exact fit may have run none.
    """
    factor = prior_factor.copy()
    factor[:, -1] = prior_factor[:, :-1] @ result.coefficients
    coefficients, is_aliased = solve_factor(factor)
    if is_aliased.any():
        result = result._replace(
            coefficients=coefficients, is_aliased=result.is_aliased | is_aliased
        )
    return result, is_aliased


def finalize_exact_fit(
    backend: AnyBackend, options: IrlsOptions, result: IrlsResult, prior_factor: FloatArray
) -> IrlsResult:
    """Refine an exact fit, and store its limiting weights: 1 for a zero residual, else 0."""
    result, is_prior_aliased = drop_prior_aliased_columns(result, prior_factor)
    result = _resolve_free_coefficients(backend, options, result, is_prior_aliased)
    if _has_positive_scale(backend, result.coefficients):  # an outlier's roundoff had hidden it
        result = restart_irls(backend, options, result, result.coefficients)
        if result.scale > 0:
            return result
        resolved = _resolve_free_coefficients(backend, options, result, is_prior_aliased)
        result = result if _has_positive_scale(backend, resolved.coefficients) else resolved
    reweight_and_factor(backend, HARD_REJECTION, _update_tolerance(backend, result.coefficients))
    return result


def _resolve_free_coefficients(
    backend: AnyBackend, options: IrlsOptions, result: IrlsResult, is_prior_aliased: BoolArray
) -> IrlsResult:
    """Iterate on the coefficients that the rows with zero residuals leave free."""
    tolerance = _update_tolerance(backend, result.coefficients)
    refit, is_free = refit_inliers(backend, result.coefficients, tolerance)
    has_free = (is_free & ~is_prior_aliased).any()
    if not (result.is_aliased & ~is_prior_aliased).any():
        result = result._replace(coefficients=refit)
    seeks_l1_limit = has_huber_loss(options) and not options.strict_r
    has_departed = seeks_l1_limit and result.false_convergence_iteration > 0
    if has_free and not has_departed:
        result = _continue_at_fixed_scale(backend, options, result, tolerance / _MARGIN)
    has_aliased = (result.is_aliased & ~is_prior_aliased).any()
    if not (seeks_l1_limit and result.converged and (has_free or has_aliased or has_departed)):
        return result
    limit = _compute_l1_limit(backend, options, result.coefficients, is_prior_aliased)
    distance = bound_fitted_distances(backend, limit, result.coefficients)
    if not has_departed and (has_aliased or distance > tolerance):
        result = result._replace(false_convergence_iteration=len(result.conv))
    return result._replace(coefficients=limit, is_aliased=is_prior_aliased)


def _continue_at_fixed_scale(
    backend: AnyBackend, options: IrlsOptions, result: IrlsResult, scale: float
) -> IrlsResult:
    """Run IRLS for the rest of `options.maxit`, with `scale` fixed and R's stopping criterion."""
    if (remaining_count := options.maxit - len(result.conv)) <= 0:
        return result
    options = options._replace(scale_update=FIXED_SCALE, maxit=remaining_count, strict_r=True)
    continued = run_irls(backend, options, result.coefficients, scale, result.coefficients)
    return result._replace(
        coefficients=continued.coefficients,
        is_aliased=continued.is_aliased,
        conv=np.concatenate([result.conv, continued.conv]),
        scale_path=np.concatenate([result.scale_path, np.zeros(len(continued.conv))]),
        converged=continued.converged,
    )


def _compute_l1_limit(
    backend: AnyBackend, options: IrlsOptions, fit: FloatArray, is_prior_aliased: BoolArray
) -> FloatArray:
    """Return the limit of Huber's estimate as s → 0, which minimizes Σ|r|.

    Under too small a scale, the nonzero residuals get weights so small that their column is
    aliased. So each round uses a scale a few orders of magnitude below those residuals.
    """
    options = options._replace(
        scale_update=FIXED_SCALE, criterion=FITTED_CHANGE, maxit=200, acc=1e-5
    )
    min_tolerance = 0.0
    for _ in range(_MAX_L1_ROUNDS):
        tolerance = max(_update_tolerance(backend, fit), min_tolerance)
        cutoff = max(MAX_RELATIVE_ROUNDOFF * _find_smallest_outlier(backend, tolerance), tolerance)
        result = run_irls(backend, options, fit, cutoff / _MARGIN / max(options.loss.c, 1.0), fit)
        if (result.is_aliased & ~is_prior_aliased).any():  # that column's residuals are larger
            min_tolerance = cutoff / MAX_RELATIVE_ROUNDOFF * _MARGIN
            continue
        previous, (fit, _is_free) = fit, refit_inliers(backend, result.coefficients, cutoff)
        has_converged = bound_fitted_distances(backend, previous, fit) <= tolerance
        if has_converged or _has_positive_scale(backend, fit):
            break
    return fit


def _update_tolerance(backend: AnyBackend, fit: FloatArray) -> float:
    """Store the residuals of `fit`, and return the largest that counts as zero."""
    update_residuals(backend, fit)
    mad = min_mad = compute_mad(backend, 0.0)
    if backend.has_case_weights:
        min_mad = min(mad, compute_mad(drop_case_weights(backend), 0.0))
    return ZERO_RESIDUAL_MULTIPLE * max(bound_roundoff(backend, fit, mad), min_mad, TINY)


def _find_smallest_outlier(backend: AnyBackend, tolerance: float) -> float:
    """Return the smallest |r| that is at least `tolerance`."""
    backend = drop_case_weights(backend)
    inlier_count = backend.n - count_outliers(backend, tolerance)
    smallest, _ = select_order_statistic(backend, min(inlier_count + 1.0, float(backend.n)), 0.0)
    return float(smallest)


def _has_positive_scale(backend: AnyBackend, fit: FloatArray) -> bool:
    update_residuals(backend, fit)
    scale = compute_mad(backend, 0.0) / ZERO_RESIDUAL_MULTIPLE
    return bool(threshold_scale(backend, fit, scale) > 0)
