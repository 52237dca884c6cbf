"""Iteratively reweighted least squares: the one loop of the M, MM, S and τ estimators.

References
----------
Holland and Welsch (1977), Robust regression using iteratively reweighted least-squares.
Communications in Statistics, Theory and Methods 6(9).
"""

import math
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.dispatch import (
    jit_on_block,
    sum_losses,
    update_residuals,
    update_weights_and_factor,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee, jit_inline
from pyrlm.kernels.residuals import Change
from pyrlm.linalg.triangular import EPSILON, compute_max_effect
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import BISQUARE, LEAST_SQUARES, Loss
from pyrlm.solvers import convergence
from pyrlm.solvers.convergence import FITTED_CHANGE, MAX_SCORE, SCALE_CHANGE, Norms
from pyrlm.solvers.roundoff import (
    bound_roundoff,
    check_scale_underflow,
    median_term_reaches,
    threshold_scale,
)
from pyrlm.solvers.scale import MAD_FACTOR, NORMAL_QUARTILE, MScale, compute_loss_ratio, compute_mad

# How an iteration updates the scale: not at all, by the MAD, or by one step of its equation.
FIXED_SCALE, MAD_SCALE, ONE_STEP_SCALE = range(3)


class IrlsOptions(NamedTuple):
    """Options of `run_irls`: loss function, stopping criterion, `maxit`, `acc` and scale update."""

    loss: Loss
    criterion: int
    maxit: int
    acc: float
    strict_r: bool = False
    scale_update: int = FIXED_SCALE
    equation: MScale = MScale(family=BISQUARE, c=1.0, target_mean_loss=1.0, subtracts_p=False)
    """The scale equation; the default is a placeholder for options that use none."""
    is_tau: bool = False
    """Whether to add the ψ of `equation` to that of `loss`, as the τ estimate requires."""
    can_exceed_maxit: bool = False
    """Whether `maxit` is only R's default, so that `iteration_limit` may continue past it."""
    false_convergence_iteration: int = 0
    """That of the result which this run continues."""


class IrlsResult(NamedTuple):
    """The final state and the history of IRLS. The backend holds its residuals and weights."""

    coefficients: FloatArray
    previous_coefficients: FloatArray
    """The coefficients whose residuals gave the last weights."""
    is_aliased: BoolArray
    """The columns that the last solve dropped. Their coefficient is 0."""
    scale: float
    loss: Loss = LEAST_SQUARES
    conv: FloatArray = np.empty(0)
    scale_path: FloatArray = np.empty(0)
    converged: bool = True
    false_convergence_iteration: int = 0
    """The iteration at which R's criterion passed falsely, or 0."""
    has_tiny_units: bool = False
    factor: FloatArray = np.empty((0, 1))
    """[R | Qᵀy] of the last solve."""
    has_exceeded_maxit: bool = False
    has_restarted: bool = False
    """Whether `conv` is that of a second path, which R does not take."""
    r_coefficients: FloatArray = np.empty(0)
    """With `r_scale`, the last iterate that R's stopping criterion and `maxit` allow."""
    r_scale: float = 0.0


@jit_callee
def compute_next_scale(
    backend: AnyBackend, options: IrlsOptions, coefficients: FloatArray, scale: float
) -> float:
    """Return the scale after `scale`, or the first if that is 0. An exact fit gives 0."""
    if options.scale_update == MAD_SCALE:
        scale = compute_mad(backend, scale)
    elif options.scale_update == ONE_STEP_SCALE:
        if scale == 0.0:
            scale = compute_mad(backend, scale)
            scale *= 1.0 if backend.has_case_weights else MAD_FACTOR * NORMAL_QUARTILE
        if scale > bound_roundoff(backend, coefficients, scale):
            ratio = compute_loss_ratio(backend, options.equation, scale)
            # Under a far too large scale the squares underflow, as if the fit were exact.
            scale = scale * math.sqrt(ratio) if ratio > 1e-250 else compute_mad(backend, 0.0)
    return threshold_scale(backend, coefficients, scale)


@jit_callee
def compute_tau_loss(backend: AnyBackend, options: IrlsOptions, scale: float) -> Loss:
    """Return the loss of ψ* = W·ψ₀ + ψ₂, where W = Σ[2ρ₂(u) − ψ₂(u)·u] / Σ ψ₀(u)·u."""
    family, c0, c2 = options.loss.family, options.equation.c, options.loss.c
    loss_2, slope_2 = sum_losses(backend, family, c2 * scale)
    _, slope_0 = sum_losses(backend, family, c0 * scale)
    w = max(2 * loss_2 - slope_2, 0.0) / slope_0 if slope_0 else 0.0
    return Loss(family=family, c=c2, a=0.0, b=0.0, blend=w * (c2 / c0) * (c2 / c0), blend_c=c0)


@jit_inline
def _measure_test_vector(
    backend: AnyBackend, criterion: int, old: FloatArray, new: FloatArray, w: Change, r: Change
) -> Norms:
    """Measure R's `test.vec`: the coefficients `old` and `new`, the weights, or the residuals."""
    if criterion == convergence.COEFFICIENT_CHANGE:
        return convergence.measure_coefficient_change(backend, old, new)
    is_weight = criterion == convergence.WEIGHT_CHANGE
    squared_change, squared_norm = w if is_weight else r
    unit = 1.0 if is_weight else backend.column_scales[backend.p]
    return math.sqrt(squared_change) * unit, math.sqrt(squared_norm) * unit, unit * (not is_weight)


@jit_on_block
def run_irls(
    backend: AnyBackend, options: IrlsOptions, start: FloatArray, scale: float, old: FloatArray
) -> IrlsResult:
    """Iterate from the coefficients `start`, and from `scale` (0 if there is none yet).

    An iteration updates the scale, weights each row by ψ(u)/u, and solves. So the final scale and
    weights are one iteration older than the residuals, as in R. The first change in the
    coefficients is measured from `old`, which differs from `start` only in R's MM.
    """
    update_residuals(backend, start)
    beta, previous, loss, is_aliased = start, start, options.loss, np.zeros(backend.p, np.bool_)
    conv, scale_path = np.empty(options.maxit), np.empty(options.maxit)
    count, converged, has_tiny_units = 0, False, False
    false_iteration, r_coefficients, r_scale = options.false_convergence_iteration, start, scale
    factor = np.empty((0, 1))
    while count < options.maxit and not converged:
        scale = compute_next_scale(backend, options, beta, scale)
        if scale == 0.0:
            converged = True
            break
        loss = compute_tau_loss(backend, options, scale) if options.is_tau else loss
        factor, w_change = update_weights_and_factor(backend, loss, scale)
        previous = beta
        beta, is_aliased = solve_factor(factor)
        r_change = update_residuals(backend, beta)

        shift = convergence.compute_fitted_change(backend, factor, previous, beta, r_change) / scale
        if options.criterion == FITTED_CHANGE:
            change = shift
        elif options.criterion == MAX_SCORE:
            change = convergence.compute_max_score(backend)
        elif options.criterion == SCALE_CHANGE:
            ratio = math.sqrt(compute_loss_ratio(backend, options.equation, scale))
            change = abs(ratio - 1.0)
            scale *= ratio if change > options.acc else 1.0  # R stops with the older scale
        else:
            norms = _measure_test_vector(backend, options.criterion, old, beta, w_change, r_change)
            change, is_tiny = convergence.compute_relative_change(norms, scale, options.strict_r)
            has_tiny_units |= is_tiny
        conv[count], scale_path[count], old = change, scale, beta
        count += 1

        converged = (shift if false_iteration else change) <= options.acc
        # A one-step scale lags behind the fit, whose changes look small until the scale has fallen.
        is_lagging = options.scale_update == ONE_STEP_SCALE
        is_suspect = is_lagging or convergence.may_be_false_convergence(
            backend.n, shift, options.acc
        )
        if not false_iteration:
            r_coefficients, r_scale = beta, scale
        if converged and is_suspect and not options.strict_r:
            next_scale = compute_next_scale(backend, options, beta, scale)
            last = convergence.Iteration(
                loss=loss, scale=scale, next_scale=next_scale, previous_coefficients=previous,
                coefficients=beta, fitted_change=shift, is_first=count == 1,
            )  # fmt: skip
            if false_iteration or options.criterion == FITTED_CHANGE:
                converged = abs(next_scale - scale) <= options.acc * scale
            elif convergence.is_false_convergence(backend, last, options.acc):
                converged, false_iteration = False, count
    return IrlsResult(
        coefficients=beta,
        previous_coefficients=previous,
        is_aliased=is_aliased,
        scale=scale,
        loss=loss,
        conv=conv[:count],
        scale_path=scale_path[:count],
        converged=converged,
        false_convergence_iteration=false_iteration,
        has_tiny_units=has_tiny_units,
        factor=factor,
        has_exceeded_maxit=False,
        has_restarted=False,
        r_coefficients=r_coefficients,
        r_scale=r_scale,
    )


def restart_irls(
    backend: AnyBackend, options: IrlsOptions, result: IrlsResult, start: FloatArray
) -> IrlsResult:
    """Rerun IRLS from `start`, stopping on the fitted values, which no outlier dominates."""
    restarted = run_irls(backend, options._replace(criterion=FITTED_CHANGE), start, 0.0, start)
    return mark_as_restart(restarted, result)


def mark_as_restart(restarted: IrlsResult, result: IrlsResult) -> IrlsResult:
    """Return `restarted` with the departures of the `result` that it replaces."""
    return restarted._replace(
        false_convergence_iteration=result.false_convergence_iteration,
        has_tiny_units=result.has_tiny_units,
        has_exceeded_maxit=result.has_exceeded_maxit,
        has_restarted=True,
        r_coefficients=result.r_coefficients,
        r_scale=result.r_scale,
    )


@jit_callee
def has_large_roundoff(result: IrlsResult) -> bool:
    """Return whether the roundoff of the last solve exceeds 10% of a positive scale."""
    return 0.0 < 0.1 * result.scale < EPSILON * compute_max_effect(result.factor)


def check_precision_loss(backend: AnyBackend, result: IrlsResult) -> None:
    """Raise ValueError if the roundoff of a few huge rows hides the residuals of the others."""
    if result.converged:
        check_scale_underflow(result.scale)
    if has_large_roundoff(result):
        max_effect = compute_max_effect(result.factor)
        root_mean_square = max_effect / math.sqrt(backend.weight_sum)
        if not median_term_reaches(backend, np.zeros(backend.p), 1e-4 * root_mean_square):
            unit = backend.column_scales[-1]
            raise ValueError(
                "loss of precision: the rounding error of the fitted values "
                f"({EPSILON * max_effect * unit:.3g}) exceeds 10% of the residual scale "
                f"({result.scale * unit:.3g}). Check 'x', 'y' and 'weights' for sentinel values "
                "such as 1e20"
            )
