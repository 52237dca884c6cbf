"""Scales of the residuals that a backend holds: the MAD, Huber's proposal 2, and M-scales.

References
----------
Huber (1964), Robust estimation of a location parameter. Annals of Mathematical Statistics 35(1).
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import select_order_statistic, sum_losses
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee
from pyrlm.losses import CAPPED_SQUARE
from pyrlm.solvers.roundoff import TINY, ZERO_RESIDUAL_MULTIPLE, bound_roundoff

NORMAL_QUARTILE = 0.6745
MAD_FACTOR = 1.4826  # R starts proposal 2 with this literal, which is not quite 1/0.6745


class MScale(NamedTuple):
    """The equation Σ v·ρ(r/(c·s)) = target_mean_loss·N in s, for case weights v of sum N."""

    family: int
    c: float
    target_mean_loss: float
    subtracts_p: bool
    """Whether N − p replaces N, as in R."""


def make_proposal_2(k2: float) -> MScale:
    """Return Huber's equation Σ v·min(u², k2²) = (N − p)·γ, where γ = E min(Z², k2²)."""
    tail = math.erfc(k2 / math.sqrt(2))
    gamma = 1 - tail + k2 * k2 * tail - 2 * k2 * NormalDist().pdf(k2)
    return MScale(family=CAPPED_SQUARE, c=k2, target_mean_loss=gamma / (k2 * k2), subtracts_p=True)


@jit_callee
def compute_mad(backend: AnyBackend, guess: float) -> float:
    """Return median |r| / 0.6745: about zero, not about the median. `guess` may be 0."""
    low, high = select_order_statistic(backend, backend.weight_sum / 2, guess * NORMAL_QUARTILE)
    return (low + high) / 2 / NORMAL_QUARTILE


@jit_callee
def compute_target_loss(backend: AnyBackend, equation: MScale) -> float:
    """Return the right side of the scale equation."""
    return equation.target_mean_loss * (backend.weight_sum - equation.subtracts_p * backend.p)


@jit_callee
def compute_loss_ratio(backend: AnyBackend, equation: MScale, scale: float) -> float:
    """Return the scale equation's left side over its right: above 1 if `scale` is too small."""
    loss_sum, _ = sum_losses(backend, equation.family, equation.c * scale)
    return loss_sum / compute_target_loss(backend, equation)


@jit_callee
def compute_residual_quantile(backend: AnyBackend, tail_fraction: float) -> float:
    """Return the (1 − `tail_fraction`) quantile of |r|."""
    quantile, _ = select_order_statistic(backend, backend.weight_sum * (1.0 - tail_fraction), 0.0)
    return quantile


@jit_callee
def compute_zero_tolerance(backend: AnyBackend, fit: FloatArray, outlier_fraction: float) -> float:
    """Return the largest residual that counts as zero, in an exact `fit` of the other rows."""
    quantile = compute_residual_quantile(backend, outlier_fraction)
    return max(ZERO_RESIDUAL_MULTIPLE * bound_roundoff(backend, fit, quantile), TINY)


@jit_callee
def solve_m_scale(backend: AnyBackend, equation: MScale, fit: FloatArray, guess: float) -> float:
    """Solve the scale equation by safeguarded Newton steps in log s; 0 for an exact `fit`."""
    target, scale = compute_target_loss(backend, equation), guess
    low, high, is_flat = 0.0, math.inf, False
    for iteration in range(200):
        if iteration == 8 or scale == 0.0 or is_flat:
            # Slow progress suggests an exact fit or a poor guess. Restart from the residual that
            # has a weight of `target` above it.
            scale, _ = select_order_statistic(backend, backend.weight_sum - target, 0.0)
            if scale <= bound_roundoff(backend, fit, scale):
                return 0.0
            scale /= equation.c
        loss, slope = sum_losses(backend, equation.family, equation.c * scale)
        if loss > target:
            low = max(low, scale)
        else:
            high = min(high, scale)
        step = (loss - target) / max(slope, abs(loss - target), 1e-300)
        scale *= math.exp(step)
        # If the nonzero residuals have exactly that weight, every small scale is a solution.
        is_flat = iteration < 8 and slope < 1e-6 * target and abs(step) < 1e-7
        if abs(step) < 1e-7 and not is_flat:  # the remaining error is about the square of the step
            break
        if not low < scale < high and low > 0.0 and high < math.inf:
            scale = math.sqrt(low) * math.sqrt(high)
    return scale
