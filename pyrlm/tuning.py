"""Tuning constants, and the breakdown point and efficiency that they give at the normal.

Each function takes ``psi``, the name of a loss. The breakdown point and τ need a bounded one:
``"bisquare"`` or ``"optimal"``. For ``"huber"`` the constant is k, and for ``"hampel"`` it is
c, with a and b kept at a quarter and a half of it. For ``"lqq"`` it is c, with a = 5.5c and
b = 1.5c.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import brentq

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.limits import MAX_EVALUATED_CONSTANT, TUNING_CONSTANT_RANGE
from pyrlm.losses import FAMILIES, Loss
from pyrlm.validation.scalars import validate_choice, validate_number

__all__ = [
    "breakdown",
    "c2_for_efficiency",
    "c_for_breakdown",
    "c_for_efficiency",
    "efficiency",
    "tau_efficiency",
    "tau_weight",
]

_BOUNDED_LOSSES = ("bisquare", "optimal")
_MIN_CONSTANT, _MAX_SOLUTION = TUNING_CONSTANT_RANGE
_INTEGRATION_LIMIT = 10.0  # P(|Z| > 10) < 1e-22
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(40)
# The knots of each piecewise loss, as multiples of its constant.
_KNOTS = {
    losses.HUBER: (1.0,),
    losses.HAMPEL: (0.25, 0.5, 1.0),
    losses.BISQUARE: (1.0,),
    losses.OPTIMAL: (2.0, 3.0),
    losses.LQQ: (1.0, 2.5, 8.0),
    losses.WELSH: (3.0, 10.0),  # it has none; these keep the nodes where its weight is positive
}
_CONSTANT_RATIOS = {losses.HAMPEL: (0.25, 0.5), losses.LQQ: (5.5, 1.5)}  # a/c and b/c


def breakdown(c: float, psi: str = "bisquare") -> float:
    """E ρ_c(Z): the right side b of the S scale's equation, and its breakdown point up to 0.5.

    Parameters
    ----------
    c
        The constant of the scale, `rlm`'s ``c0``.
    psi
        ``"bisquare"`` or ``"optimal"``.

    Examples
    --------
    >>> round(breakdown(1.547), 3)
    0.5
    """
    return _compute_mean_loss(_get_bounded_family(psi), _validate_constant("c", c))


def efficiency(c: float, psi: str = "bisquare") -> float:
    """(E ψ′)² / E ψ²: the efficiency at the normal of an M, MM or S estimate.

    Parameters
    ----------
    c
        The constant of the loss.
    psi
        ``"bisquare"``, ``"optimal"``, ``"huber"``, ``"hampel"``, ``"lqq"`` or ``"welsh"``.

    Examples
    --------
    >>> round(efficiency(4.685), 3), round(efficiency(1.345, psi="huber"), 3)
    (0.95, 0.95)
    """
    return _compute_efficiency(_create_loss(_get_family(psi), _validate_constant("c", c)))


def tau_weight(c0: float, c2: float, psi: str = "bisquare") -> float:
    """W = E[2ρ₂(Z) − ψ₂(Z)·Z] / E[ψ₀(Z)·Z]. The τ estimate is an M estimate for W·ψ₀ + ψ₂.

    Parameters
    ----------
    c0, c2
        The constants of the scale's loss ρ₀ and of the efficient loss ρ₂.
    psi
        ``"bisquare"`` or ``"optimal"``.

    Examples
    --------
    >>> round(tau_weight(1.547, 6.081), 3)
    0.031
    """
    c0, c2 = _validate_constant("c0", c0), _validate_constant("c2", c2)
    return _compute_tau_weight(_get_bounded_family(psi), c0, c2)


def tau_efficiency(c0: float, c2: float, psi: str = "bisquare") -> float:
    """The efficiency at the normal of a τ estimate.

    Parameters
    ----------
    c0, c2
        The constants of the scale's loss and of the efficient loss.
    psi
        ``"bisquare"`` or ``"optimal"``.

    Examples
    --------
    >>> round(tau_efficiency(1.547, 6.081), 3)
    0.951
    """
    c0, c2 = _validate_constant("c0", c0), _validate_constant("c2", c2)
    return _compute_tau_efficiency(_get_bounded_family(psi), c0, c2)


def c_for_breakdown(b: float, psi: str = "bisquare") -> float:
    """The inverse of `breakdown`.

    Parameters
    ----------
    b
        The breakdown point.
    psi
        ``"bisquare"`` or ``"optimal"``.

    Examples
    --------
    >>> round(c_for_breakdown(0.25), 3)
    2.937
    """
    b, family = validate_number("breakdown", b), _get_bounded_family(psi)
    return _solve_for_constant("breakdown", b, _MIN_CONSTANT, _compute_mean_loss, family)


def c_for_efficiency(e: float, psi: str = "bisquare") -> float:
    """The inverse of `efficiency`.

    Parameters
    ----------
    e
        The efficiency, below 1. Huber's is never less than the median's 0.637.
    psi
        ``"bisquare"``, ``"optimal"``, ``"huber"``, ``"hampel"``, ``"lqq"`` or ``"welsh"``.

    Examples
    --------
    >>> round(c_for_efficiency(0.95), 3)
    4.685
    """
    e, family = validate_number("efficiency", e), _get_family(psi)
    return _solve_for_constant("efficiency", e, _MIN_CONSTANT, _compute_m_efficiency, family)


def c2_for_efficiency(e: float, c0: float, psi: str = "bisquare") -> float:
    """The inverse of `tau_efficiency` in c2.

    Parameters
    ----------
    e
        The efficiency: below 1, and above that of the S estimate for `c0`.
    c0
        The constant of the scale.
    psi
        ``"bisquare"`` or ``"optimal"``.

    Examples
    --------
    >>> round(c2_for_efficiency(0.9, 1.547), 3)
    4.967
    """
    c0, e = _validate_constant("c0", c0), validate_number("efficiency", e)
    family = _get_bounded_family(psi)
    return _solve_for_constant("efficiency", e, c0, _compute_tau_efficiency, family, c0)


def loss_with_efficiency(efficiency: float, name: str) -> Loss:
    return _create_loss(_get_family(name), c_for_efficiency(efficiency, name))


def _get_family(psi: str) -> int:
    return FAMILIES[validate_choice("psi", psi, FAMILIES)]


def _get_bounded_family(psi: str) -> int:
    return FAMILIES[validate_choice("psi", psi, _BOUNDED_LOSSES)]


def _validate_constant(name: str, value: float) -> float:
    if not _MIN_CONSTANT <= validate_number(name, value) <= MAX_EVALUATED_CONSTANT:
        bounds = f"{_MIN_CONSTANT:g} and {MAX_EVALUATED_CONSTANT:g}"
        raise ValueError(f"'{name}' must lie between {bounds}, not {value!r}")
    return float(value)


def _create_loss(family: int, c: float) -> Loss:
    a_ratio, b_ratio = _CONSTANT_RATIOS.get(family, (0.0, 0.0))
    return Loss(family=family, c=c, a=a_ratio * c, b=b_ratio * c)


def _build_quadrature(family: int, *constants: float) -> tuple[FloatArray, FloatArray]:
    """Return Gauss-Legendre nodes and probabilities for |Z|, on each interval between knots."""
    knots = {min(c * knot, _INTEGRATION_LIMIT) for c in constants for knot in _KNOTS[family]}
    edges = np.array(sorted({0.0, _INTEGRATION_LIMIT, *knots}))[:, None]
    half_widths = (edges[1:] - edges[:-1]) / 2
    z = edges[:-1] + half_widths * (1 + _NODES)
    probabilities = half_widths * _NODE_WEIGHTS * np.exp(-z * z / 2) * math.sqrt(2 / math.pi)
    return z.ravel(), probabilities.ravel()


@functools.lru_cache
def _compute_mean_loss(family: int, c: float) -> float:
    z, probabilities = _build_quadrature(family, c)
    return float(probabilities @ losses.rho(family, (z / c) ** 2))


def _compute_efficiency(loss: Loss) -> float:
    z, probabilities = _build_quadrature(loss.family, loss.c, loss.blend_c)
    psi = z * losses.compute_weight(loss, z)
    # E ψ′(Z) = E ψ(Z)·Z, whose terms are all positive and so never cancel.
    return float((probabilities @ (psi * z)) ** 2 / (probabilities @ (psi * psi)))


def _compute_m_efficiency(family: int, c: float) -> float:
    return _compute_efficiency(_create_loss(family, c))


def _compute_tau_weight(family: int, c0: float, c2: float) -> float:
    z, probabilities = _build_quadrature(family, c0, c2)
    slope_0, slope_2 = (
        probabilities @ losses.compute_rho_slope(family, (z / c) ** 2) for c in (c0, c2)
    )
    return max(float((2 * _compute_mean_loss(family, c2) - slope_2) / slope_0), 0.0)


def _compute_tau_efficiency(family: int, c0: float, c2: float) -> float:
    blend = _compute_tau_weight(family, c0, c2) * (c2 / c0) ** 2
    return _compute_efficiency(Loss(family=family, c=c2, blend=blend, blend_c=c0))


@functools.lru_cache
def _solve_for_constant(
    name: str, target: float, min_c: float, function: Callable[..., float], *args: float
) -> float:
    """Solve ``function(*args, c) == target`` for c ≥ `min_c`; `name` labels `target` in errors."""

    def evaluate(log_c: float) -> float:
        return function(*args, math.exp(log_c))

    log_bounds = math.log(min_c), math.log(_MAX_SOLUTION)
    low, high = sorted(map(evaluate, log_bounds))
    if not low < target < min(high, 1.0):
        bounds = f"{round(low, 3):g} and {round(high, 3):g}"
        raise ValueError(f"'{name}' must lie between {bounds} for this loss, not {target:g}")
    return math.exp(brentq(lambda log_c: evaluate(log_c) - target, *log_bounds, xtol=1e-14))
