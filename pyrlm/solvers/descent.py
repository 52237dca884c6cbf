"""The objective of the S and τ estimators, and descent from a start to a local minimum."""

import math
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import (
    jit_on_block,
    sum_losses,
    update_residuals,
    update_weights_and_factor,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee, jit_kernel
from pyrlm.linalg.triangular import bound_distance_roundoff, compute_distance
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import STEP
from pyrlm.solvers import scale as scales
from pyrlm.solvers.irls import IrlsOptions, compute_tau_loss, run_irls
from pyrlm.solvers.roundoff import TINY, bound_roundoff

_BASIN_RADIUS = 0.3  # in standard errors, approximately
_MAX_GAIN = 200.0  # a step of relative size d gains about 5·d², and all later ones less than this


class LocalMinimum(NamedTuple):
    """The end of a descent. Its objective is infinite if it was approaching a known minimum."""

    objective: float
    scale: float
    coefficients: FloatArray
    start: FloatArray
    conv: FloatArray
    scale_path: FloatArray
    converged: bool


class Shortlist(NamedTuple):
    """The best k candidates, sorted by objective. An empty slot has an infinite objective."""

    objectives: FloatArray
    scales: FloatArray
    fits: FloatArray
    """Shape (k, p)."""


@jit_callee
def compute_objective(backend: AnyBackend, options: IrlsOptions, scale: float) -> float:
    """Return s for S, and s·√(mean ρ₂(r/s)) for τ. Both increase with `scale`."""
    if not options.is_tau:
        return scale
    loss_sum, _ = sum_losses(backend, options.loss.family, options.loss.c * scale)
    return scale * math.sqrt(loss_sum / backend.weight_sum)


@jit_callee
def _evaluate_fit(
    backend: AnyBackend, options: IrlsOptions, max_roundoff: float, fit: FloatArray, guess: float
) -> tuple[float, float]:
    """Return the objective and the M-scale of `fit`, whose residuals `backend` holds.

    The objective of an exact fit is minus its fraction of zero residuals. Huge coefficients also
    hide the residuals in roundoff, so a fit is exact only if that is at most `max_roundoff`.
    """
    scale = scales.solve_m_scale(backend, options.equation, fit, guess)
    if not scale <= bound_roundoff(backend, fit, scale):
        return compute_objective(backend, options, scale), scale
    tolerance = scales.compute_zero_tolerance(backend, fit, options.equation.target_mean_loss)
    quantile = scales.compute_residual_quantile(backend, options.equation.target_mean_loss)
    if quantile > tolerance or tolerance > max(max_roundoff, TINY):
        return max(quantile, tolerance), max(quantile, tolerance)
    outlier_count, _ = sum_losses(backend, np.int64(STEP), tolerance)
    return outlier_count / backend.weight_sum - 1.0, 0.0


@jit_on_block
def update_shortlist(
    backend: AnyBackend,
    options: IrlsOptions,
    max_roundoff: float,
    starts: FloatArray,
    scale_guess: float,
    best: Shortlist,
) -> None:
    """Run `options.maxit` iterations from each of `starts`, and insert the result into `best`.

    `scale_guess` serves all starts; 0 computes a guess for each.
    """
    last, equation = len(best.objectives) - 1, options.equation
    for index in range(len(starts)):
        start, guess = starts[index], scale_guess
        if scale_guess == 0.0:
            update_residuals(backend, start)
            quantile = scales.compute_residual_quantile(backend, equation.target_mean_loss)
            guess = max(quantile, TINY) / scales.NORMAL_QUARTILE
        result = run_irls(backend, options, start, guess, start)
        worst_objective, worst_scale = best.objectives[last], best.scales[last]
        # The objective increases with the scale. If the M-scale exceeds `worst_scale`, and the
        # objective at `worst_scale` is at least `worst_objective`, skip solving the scale equation.
        is_larger = (
            worst_scale > 0.0 and scales.compute_loss_ratio(backend, equation, worst_scale) > 1
        )
        if is_larger and compute_objective(backend, options, worst_scale) >= worst_objective:
            continue
        fit = result.coefficients
        objective, scale = _evaluate_fit(backend, options, max_roundoff, fit, result.scale)
        if not objective < worst_objective:
            continue
        i = last
        while i > 0 and objective < best.objectives[i - 1]:
            best.objectives[i], best.scales[i] = best.objectives[i - 1], best.scales[i - 1]
            for j in range(backend.p):
                best.fits[i, j] = best.fits[i - 1, j]
            i -= 1
        best.objectives[i], best.scales[i] = objective, scale
        for j in range(backend.p):
            best.fits[i, j] = fit[j]


@jit_kernel
def _extrapolate(
    factor: FloatArray,
    old: FloatArray,
    old_next: FloatArray,
    beta: FloatArray,
    beta_next: FloatArray,
) -> FloatArray:
    """Return a quasi-Newton step from `beta`, given the IRLS updates of `old` and of `beta`.

    An IRLS step g is the negative gradient of the objective in the metric RᵀR. With s = beta − old
    and y the decrease in g, L-BFGS with one pair gives the step γ·g − γ·a·y + b·s.

    References
    ----------
    Nocedal (1980), Updating quasi-Newton matrices with limited storage. Mathematics of
    Computation 35(151).
    """
    p = len(factor)
    sy = yy = sg = yg = 0.0
    for j in range(p):
        s = y = g = 0.0
        for k in range(j, p):
            s += factor[j, k] * (beta[k] - old[k])
            y += factor[j, k] * (old_next[k] - old[k])
            g += factor[j, k] * (beta_next[k] - beta[k])
        y -= g
        sy, yy, sg, yg = sy + s * y, yy + y * y, sg + s * g, yg + y * g
    gamma, a, b = 2.0, 0.0, 0.0  # under negative curvature, double the step
    if sy > 0.0:
        gamma, a = sy / yy, sg / sy
        b = 2.0 * a - yg / yy
    extrapolated = np.empty(p)
    for k in range(p):
        g = beta_next[k] - beta[k]
        y = old_next[k] - old[k] - g
        extrapolated[k] = beta[k] + (gamma * (g - a * y) + b * (beta[k] - old[k]))
    return extrapolated


@jit_on_block
def find_local_minimum(
    backend: AnyBackend,
    options: IrlsOptions,
    max_roundoff: float,
    start: FloatArray,
    known_minima: FloatArray,
    objective_bound: float,
) -> LocalMinimum:
    """Run IRLS from `start`, with a quasi-Newton step wherever that lowers the objective.

    A plain iteration removes only about a fifth of the error. The descent stops early if it cannot
    get below `objective_bound`, or approaches a row of `known_minima`, of shape (k, p).
    """
    conv, scale_path = np.empty(options.maxit), np.empty(options.maxit)
    beta = old = old_next = start
    objective, scale, count, converged, is_extrapolated = math.inf, 0.0, 0, False, False
    while True:
        update_residuals(backend, beta)
        new_objective, new_scale = _evaluate_fit(backend, options, max_roundoff, beta, scale)
        if is_extrapolated and not new_objective <= objective * (1.0 + 1e-12):
            beta, is_extrapolated = old_next, False
            continue
        objective, scale = new_objective, new_scale
        if scale == 0.0 or count == options.maxit:
            converged = scale == 0.0
            break
        loss = compute_tau_loss(backend, options, scale) if options.is_tau else options.loss
        factor, _ = update_weights_and_factor(backend, loss, scale)
        beta_next, _is_aliased = solve_factor(factor)
        step, unit = (
            compute_distance(factor, beta, beta_next),
            scale * math.sqrt(backend.weight_sum),
        )
        converged = step <= max(options.acc * unit, bound_distance_roundoff(factor, beta))
        basin_radius, change = _BASIN_RADIUS * unit / math.sqrt(backend.n), step / unit
        for index in range(len(known_minima)):
            if compute_distance(factor, beta_next, known_minima[index]) < basin_radius:
                objective = math.inf
        lower_bound = objective * (1 - _MAX_GAIN * change**2)
        if converged or not objective < math.inf or lower_bound > objective_bound:
            break
        conv[count], scale_path[count], is_extrapolated = change, scale, count > 0
        trial = _extrapolate(factor, old, old_next, beta, beta_next) if count else beta_next
        old, old_next, beta = beta, beta_next, trial
        count += 1
    return LocalMinimum(
        objective=objective,
        scale=scale,
        coefficients=beta,
        start=start,
        conv=conv[:count],
        scale_path=scale_path[:count],
        converged=converged,
    )
