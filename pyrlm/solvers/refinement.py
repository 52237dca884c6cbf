"""The reweighting loop of `lmrob`'s S and M stages, with robustbase's stopping criteria.

It differs from `run_irls` in all that decides the path: there is no rank test, no threshold on the
scale, and the criterion is a norm of the new or old coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import (
    jit_on_block,
    sum_bounded_rho,
    update_residuals,
    update_weights_and_factor,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_inline
from pyrlm.linalg.triangular import bound_distance_roundoff, compute_distance
from pyrlm.linalg.wls import back_substitute
from pyrlm.losses import Loss

NO_COLUMN = -1
_MAX_FINAL_SHIFT = 1e-3  # in scales, per step; ordinary fits stop near 1e-6


class RefinementOptions(NamedTuple):
    loss: Loss
    max_steps: int
    tolerance: float
    """0 takes all `max_steps`."""
    target_mean_loss: float
    """b of the scale equation Σρ = (n − p)·b in the S stage; 0 keeps the scale, as M does."""
    strict_r: bool


class Refinement(NamedTuple):
    """The backend holds the residuals of `coefficients`."""

    coefficients: FloatArray
    previous_coefficients: FloatArray
    scale: float
    changes: FloatArray
    """The relative change in the coefficients in each step, if there is a `tolerance`."""
    step_count: int
    converged: bool
    aliased_column: int = NO_COLUMN
    """The first column without any weight, at which the loop failed."""
    false_convergence_step: int = 0
    """The step at which R's criterion passed falsely, or 0."""


@jit_inline
def compute_loss_ratio(backend: AnyBackend, options: RefinementOptions, scale: float) -> float:
    """Return the scale equation's left side over its right: below 1 if `scale` is too large."""
    target = (backend.n - backend.p) * options.target_mean_loss
    return sum_bounded_rho(backend, options.loss, scale) / target


@jit_inline
def _compute_relative_change(
    backend: AnyBackend, options: RefinementOptions, old: FloatArray, new: FloatArray
) -> float:
    """S compares 2-norms with the `old` coefficients, and M 1-norms with the `new` ones."""
    change = norm = 0.0
    for j in range(backend.p):
        unit = backend.column_scales[backend.p] / backend.column_scales[j]
        step = unit * abs(new[j] - old[j])
        if options.target_mean_loss:
            change, norm = math.hypot(change, step), math.hypot(norm, unit * old[j])
        else:
            change, norm = change + step, norm + unit * abs(new[j])
    return change / max(options.tolerance, norm)


@jit_on_block
def refine_fit(
    backend: AnyBackend, options: RefinementOptions, start: FloatArray, scale: float
) -> Refinement:
    """Iterate from `start`, whose residuals the backend holds, and from a positive `scale`.

    A step updates the scale (for S), weights the rows, and solves. So the final scale is one step
    older than the coefficients.
    """
    beta, previous, changes = start, start, np.empty(options.max_steps)
    count, converged, aliased_column, false_step = 0, False, NO_COLUMN, 0
    while count < options.max_steps and not converged and aliased_column == NO_COLUMN:
        if options.target_mean_loss:
            scale *= math.sqrt(compute_loss_ratio(backend, options, scale))
        factor, _ = update_weights_and_factor(backend, options.loss, scale)
        for j in range(backend.p - 1, -1, -1):
            aliased_column = aliased_column if factor[j, j] > 0.0 else j
        previous, beta = beta, back_substitute(factor)
        update_residuals(backend, beta)
        if options.tolerance:
            changes[count] = _compute_relative_change(backend, options, previous, beta)
            converged = changes[count] <= options.tolerance
        count += 1
        if false_step or (converged and not options.strict_r):
            # One large coefficient dominates R's norm, and tiny ones fall below its floor.
            distance = compute_distance(factor, previous, beta)
            distance -= 4.0 * bound_distance_roundoff(factor, beta)
            shift = distance / (scale * math.sqrt(backend.n))
            if not false_step and shift > max(_MAX_FINAL_SHIFT, 1e4 * options.tolerance):
                false_step = count
            converged = not false_step or shift <= 10.0 * options.tolerance
    return Refinement(
        coefficients=beta,
        previous_coefficients=previous,
        scale=scale,
        changes=changes,
        step_count=count,
        converged=converged,
        aliased_column=aliased_column,
        false_convergence_step=false_step,
    )
