"""The stopping criteria of IRLS, and the departures from R's that `strict_r` skips."""

import math
from typing import NamedTuple

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import (
    restore_iteration,
    sum_scores,
    update_residuals,
    update_weights_and_factor,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee, jit_inline
from pyrlm.kernels.residuals import Change
from pyrlm.linalg.triangular import compute_distance
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import Loss

# R's four values of `test.vec`; the change in the fitted values, in units of the scale; and the
# relative change that one step of the scale equation makes.
RESIDUAL_CHANGE, COEFFICIENT_CHANGE, WEIGHT_CHANGE, MAX_SCORE, FITTED_CHANGE, SCALE_CHANGE = range(
    6
)

R_NORM_FLOOR = 1e-10
"""R divides a change by at least this, whatever the units of the data."""

type Norms = tuple[float, float, float]
"""‖old − new‖ and ‖old‖ in the units of the data, and the size of one equilibrated unit of y."""


class Iteration(NamedTuple):
    """One iteration of IRLS, and the scale that the next would use."""

    loss: Loss
    scale: float
    next_scale: float
    previous_coefficients: FloatArray
    coefficients: FloatArray
    fitted_change: float
    """In units of `scale`."""
    is_first: bool


@jit_callee
def measure_coefficient_change(backend: AnyBackend, old: FloatArray, new: FloatArray) -> Norms:
    change_norm = old_norm = unit = 0.0
    for j in range(backend.p):
        to_data_units = backend.column_scales[backend.p] / backend.column_scales[j]
        change_norm = math.hypot(change_norm, (old[j] - new[j]) * to_data_units)
        old_norm = math.hypot(old_norm, old[j] * to_data_units)
        unit = max(unit, to_data_units / backend.column_max_abs[j])
    return change_norm, old_norm, unit


@jit_callee
def compute_max_score(backend: AnyBackend) -> float:
    """Return R's criterion for ``test.vec = NULL``: the largest normalized estimating equation."""
    sums, max_score = sum_scores(backend), 0.0
    for j in range(backend.p):
        if sums[1, j] > 0.0:
            max_score = max(max_score, abs(sums[0, j]) / math.sqrt(sums[1, j]))
    # Without a nonzero weighted residual the fit is exact, which the next scale will show.
    return max_score / math.sqrt(sums[1, backend.p]) if sums[1, backend.p] else math.inf


@jit_inline
def compute_fitted_change(
    backend: AnyBackend, factor: FloatArray, old: FloatArray, new: FloatArray, change: Change
) -> float:
    """Return the root mean square change in the fitted values, given the residuals' `change`.

    At a rejected leverage point it can be arbitrarily large, so the weighted change caps it.
    """
    weighted_change = compute_distance(factor, old, new) / math.sqrt(backend.weight_sum)
    squared_change, _ = change
    return min(math.sqrt(squared_change / backend.n), 2.0 * weighted_change)


@jit_inline
def compute_relative_change(norms: Norms, scale: float, strict_r: bool) -> tuple[float, bool]:
    """Return R's ‖old − new‖ / max(‖old‖, floor), and whether tiny units lowered the floor."""
    change_norm, old_norm, unit = norms
    floor = 1e-5 * scale * unit
    has_tiny_units = not strict_r and old_norm < R_NORM_FLOOR and 0.0 < floor < R_NORM_FLOOR
    return change_norm / max(old_norm, floor if has_tiny_units else R_NORM_FLOOR), has_tiny_units


@jit_inline
def _get_step_tolerance(acc: float) -> float:
    """Return the largest step, relative to the scale, that may follow convergence."""
    return max(0.01, 100.0 * acc)


@jit_inline
def _get_fitted_tolerance(n: int, acc: float) -> float:
    """A change of δ·s in the fitted values is up to δ·√n standard errors, and 0.5 are material."""
    return _get_step_tolerance(acc) * min(1.0, 50.0 / math.sqrt(n))


@jit_inline
def may_be_false_convergence(n: int, fitted_change: float, acc: float) -> bool:
    """Return False if the last step was too small for the next to exceed the tolerances."""
    return fitted_change > min(0.1 * _get_step_tolerance(acc), _get_fitted_tolerance(n, acc))


@jit_callee
def is_false_convergence(backend: AnyBackend, last: Iteration, acc: float) -> bool:
    """Return whether the iteration after `last` would still change the scale or the fitted values.

    One gross residual dominates R's criterion, which then passes too early.
    """
    tolerance, scale = _get_step_tolerance(acc), last.scale
    if last.fitted_change < 1e-8 and (last.is_first or last.next_scale > scale):
        # The fit is a solution, as when every weight is 1. Only a far smaller scale changes that.
        return scale - last.next_scale > 10.0 * tolerance * scale
    if abs(last.next_scale - scale) > tolerance * scale:
        return True
    fitted_tolerance = _get_fitted_tolerance(backend.n, acc)
    if last.next_scale == 0.0 or last.fitted_change <= min(0.5 * tolerance, fitted_tolerance):
        return False  # the steps contract
    factor, _ = update_weights_and_factor(backend, last.loss, last.next_scale)
    following, _is_aliased = solve_factor(factor)
    change = update_residuals(backend, following)
    restore_iteration(backend, last.loss, scale, last.previous_coefficients, last.coefficients)
    fitted_change = compute_fitted_change(backend, factor, last.coefficients, following, change)
    return fitted_change > fitted_tolerance * scale
