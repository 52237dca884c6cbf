"""Expectations at the normal, and roots of them, by robustbase's own approximations.

Its quadrature is crude and its root tolerance is ε^¼. Accurate values would not match its fits.

References
----------
Brent (1973), Algorithms for Minimization without Derivatives, chapter 4.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
lazy from scipy.integrate import quad

from pyrlm.array_types import FloatArray
from pyrlm.linalg.triangular import EPSILON
from pyrlm.losses import LQQ, Loss, compute_bounded_rho
from pyrlm.psi import Psi

_TOLERANCE = EPSILON**0.25
_SQRT_TAU = math.sqrt(math.tau)
_LQQ_BRACKET = (0.1, 4.0)


@functools.lru_cache
def build_hermite_rule(count: int) -> tuple[FloatArray, FloatArray]:
    """Return nodes z and probabilities. The nodes are those for exp(−z²), without a factor √2."""
    z, weights = np.polynomial.hermite.hermgauss(count)
    return z, weights * np.exp(z * z / 2) / _SQRT_TAU


@functools.lru_cache
def compute_kappa(loss: Loss, node_count: int) -> float:
    """Return E zψ(z) / E W(z), for the weight W."""
    z, probabilities = build_hermite_rule(node_count)
    weights = probabilities * Psi(loss=loss)(z)
    return float(weights @ (z * z) / weights.sum())


def _integrate_normal(function: Callable[[float], float]) -> float:
    def integrand(z: float) -> float:
        return float(function(z)) * math.exp(-z * z / 2) / _SQRT_TAU

    return quad(integrand, -math.inf, math.inf, epsabs=_TOLERANCE, epsrel=_TOLERANCE, limit=100)[0]


@functools.lru_cache
def compute_psi_moments(loss: Loss) -> tuple[float, float]:
    """Return E ψ² and E ψ′."""
    psi = Psi(loss=loss)
    return _integrate_normal(lambda z: (z * psi(z)) ** 2), _integrate_normal(lambda z: psi(z, 1))


def make_lqq_loss(b: float, c: float, min_slope: float) -> Loss:
    """Return the lqq loss whose ψ′ falls from 1 to `min_slope` between c and b + c."""
    return Loss(family=LQQ, a=(2 * c + b * (1 + min_slope)) / -min_slope, b=b, c=c)


@functools.lru_cache
def solve_lqq_loss(min_slope: float, ratio: float, target: float, is_efficiency: bool) -> Loss:
    """Return the loss with b/c = `ratio` whose efficiency, or else breakdown point, is `target`."""

    def compute_excess(constants: FloatArray) -> FloatArray:
        loss = make_lqq_loss(ratio * constants.item(), constants.item(), min_slope)
        if not is_efficiency:
            return np.array([_integrate_normal(lambda z: compute_bounded_rho(loss, z)) - target])
        mean_square, mean_slope = compute_psi_moments(loss)
        return np.array([mean_slope**2 / mean_square - target])

    low, high = np.array(_LQQ_BRACKET)[:, None]
    c = find_roots(compute_excess, low, high, "lqq's constant c").item()
    return make_lqq_loss(ratio * c, c, min_slope)


@np.errstate(all="ignore")
def find_roots(
    function: Callable[[FloatArray], FloatArray], a: FloatArray, b: FloatArray, name: str
) -> FloatArray:
    """Run Brent's zeroin on each element of the brackets `a` and `b`. `name` is for the error.

    b is the best point, a the one before it, and the root lies between b and c. SciPy's variant
    stops at other points within the tolerance.
    """
    fa, fb = function(a), function(b)
    if not (fa * fb <= 0).all():
        raise ValueError(f"no value of {name} between {a.min():g} and {b.max():g} fits this tuning")
    c, fc = a, fa
    while True:
        previous_step, is_swapped = b - a, abs(fc) < abs(fb)
        a, b, c, fa, fb, fc = np.where(is_swapped, [b, c, b, fb, fc, fb], [a, b, c, fa, fb, fc])
        min_step, bisection = 2 * EPSILON * abs(b) + _TOLERANCE / 2, (c - b) / 2
        if (is_done := (abs(bisection) <= min_step) | (fb == 0)).all():
            return np.asarray(b)
        # The secant step, or inverse quadratic interpolation, is p/q.
        s, t, r = fb / fa, fa / fc, fb / fc
        p = np.where(a == c, (c - b) * s, s * ((c - b) * t * (t - r) - (b - a) * (r - 1)))
        q = np.where(a == c, 1 - s, (t - 1) * (r - 1) * (s - 1))
        p, q = abs(p), np.where(p > 0, -q, q)
        is_accepted = (abs(previous_step) >= min_step) & (abs(fa) > abs(fb))
        is_accepted &= p < 1.5 * bisection * q - abs(min_step * q) / 2
        is_accepted &= p < abs(previous_step * q / 2)
        step = np.where(is_accepted, p / q, bisection)
        step = np.where(abs(step) < min_step, np.where(step > 0, min_step, -min_step), step)
        a, fa, b = b, fb, np.where(is_done, b, b + step)
        fb = function(b)
        c, fc = np.where(~is_done & (fb * fc > 0), [a, fa], [c, fc])
