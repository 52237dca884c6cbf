"""The loss functions, each defined once.

They run on NumPy arrays in Python, and on SIMD vectors in kernels. So they select a piece with
`where`, `minimum` and `maximum`, never with ``if`` on a value.

References
----------
Maronna, Martin, Yohai and Salibián-Barrera (2019), Robust Statistics, 2nd ed., chapters 2 and 5.
Koller and Stahel (2011), Sharpening Wald-type inference in robust regression for small samples.
Computational Statistics and Data Analysis 55(8).
"""

from typing import NamedTuple

from pyrlm.elementwise import Vector, exp, maximum, minimum, where

HUBER, HAMPEL, BISQUARE, OPTIMAL = range(4)
CAPPED_SQUARE = 4
"""ρ = min(1, (u/c)²), for Huber's proposal 2 and least trimmed squares."""
STEP = 5
"""ρ = 1 for |u| ≥ c, else 0. Its sum counts outliers, and its weight rejects them."""
SQUARE = 6
"""Least squares: every weight is 1."""
STORED = 7
"""Weights that Python has computed, and stored in the work array."""
LQQ = 8
"""ψ is linear over a length c, then quadratic over b, then quadratic over a down to 0."""
WELSH = 9
"""The weight is exp(−(u/c)²/2)."""
CALLBACK = 10
"""As `STORED`, once the `jit.Callback` at the address c has been called with the scale."""

FAMILIES = {
    "huber": HUBER, "hampel": HAMPEL, "bisquare": BISQUARE, "optimal": OPTIMAL, "lqq": LQQ,
    "welsh": WELSH,
}  # fmt: skip
K0 = 1.548
"""The bisquare constant of MASS's S estimate, for a breakdown point of 0.5."""


class Loss(NamedTuple):
    """A loss family with its tuning constants.

    `c` is the main constant (Huber's k); `a` and `b` are Hampel's and lqq's. The ψ of the τ
    estimator is the weighted mean of two: one with the constant `c` and weight 1, and one with the
    constant `blend_c` and weight `blend`.
    """

    family: int
    c: float
    a: float = 0.0
    b: float = 0.0
    blend: float = 0.0
    blend_c: float = 1.0


LEAST_SQUARES = Loss(family=SQUARE, c=1.0)
STORED_WEIGHTS = Loss(family=STORED, c=1.0)
HARD_REJECTION = Loss(family=STEP, c=1.0)
"""Weight 1 for |r| below the scale, and 0 otherwise."""


def compute_redescending_weight(family: int, t2: Vector) -> Vector:
    """Return the weight at t2 = (u/c)².

    Bisquare: (1 − t2)² up to t2 = 1.
    Optimal: 1 up to t2 = 4, then (9 − t2)²(t2 − 1.5)/62.5 up to 9.
    """
    if family == BISQUARE:
        complement = 1.0 - minimum(t2, 1.0)
        return complement * complement
    t2 = maximum(minimum(t2, 9.0), 4.0)
    return (9.0 - t2) * (9.0 - t2) * (t2 - 1.5) / 62.5


def compute_lqq_curvatures(loss: Loss) -> tuple[float, float]:
    """Return |ψ″|/2 on lqq's two quadratic pieces, which makes ψ and ψ′ continuous."""
    steepest_descent = (loss.b + 2.0 * loss.c) / (loss.a + loss.b)
    return (1.0 + steepest_descent) / (2.0 * loss.b), steepest_descent / (2.0 * loss.a)


def compute_weight(loss: Loss, u: Vector) -> Vector:
    """Return ψ(u)/u, which is 1 at u = 0. Huber's is min(1, c/|u|)."""
    abs_u = abs(u)
    if loss.family == HUBER:
        return minimum(loss.c / abs_u, 1.0)
    if loss.family == HAMPEL:
        descent = maximum((loss.c - abs_u) / (loss.c - loss.b), 0.0)
        return minimum(loss.a / abs_u, 1.0) * where(abs_u <= loss.b, 1.0, descent)
    if loss.family == STEP:
        return where(abs_u < loss.c, 1.0, 0.0)
    if loss.family == LQQ:
        middle, last = compute_lqq_curvatures(loss)
        excess, remainder = abs_u - loss.c, maximum(loss.a + loss.b + loss.c - abs_u, 0.0)
        psi = where(
            excess <= loss.b, abs_u - middle * excess * excess, last * remainder * remainder
        )
        return where(excess <= 0.0, 1.0, psi / abs_u)
    t = u * (1.0 / loss.c)
    if loss.family == WELSH:
        return exp(-0.5 * t * t)
    weight = compute_redescending_weight(loss.family, t * t)
    if loss.blend == 0.0:
        return weight
    t = u * (1.0 / loss.blend_c)
    weight += loss.blend * compute_redescending_weight(loss.family, t * t)
    return weight / (1.0 + loss.blend)


def rho(family: int, t2: Vector) -> Vector:
    """Return a bounded loss at t2 = (u/c)², scaled to a maximum of 1."""
    if family == BISQUARE:
        t2 = minimum(t2, 1.0)
        return t2 * (3.0 - t2 * (3.0 - t2))
    if family == CAPPED_SQUARE:
        return minimum(t2, 1.0)
    if family == STEP:
        return where(t2 < 1.0, 0.0, 1.0)
    # The optimal loss is a quartic in t2. Expanded about t2 = 9, it ends at exactly 1.
    d = 9.0 - minimum(t2, 9.0)
    return where(t2 <= 4.0, t2 * (1 / 6.5), 1.0 - d * d * d * (10.0 - d) * (1 / 1625))


def compute_rho_supremum(loss: Loss) -> float:
    """Return ∫ψ from 0 to ∞, for a redescending `loss`."""
    a, b, c = loss.a, loss.b, loss.c
    if loss.family == HAMPEL:
        return 0.5 * a * (b + c - a)
    if loss.family == LQQ:
        middle, last = compute_lqq_curvatures(loss)
        return 0.5 * (b + c) * (b + c) + (last * a * a * a - middle * b * b * b) / 3.0
    return c * c * (1.0 if loss.family == WELSH else 3.25 if loss.family == OPTIMAL else 1 / 6)


def compute_bounded_rho(loss: Loss, u: Vector) -> Vector:
    """Return ∫ψ from 0 to u over `compute_rho_supremum`, for any redescending `loss`."""
    a, b, c, abs_u = loss.a, loss.b, loss.c, abs(u)
    if loss.family == HAMPEL:
        unit, remainder = 1.0 / compute_rho_supremum(loss), maximum(c - abs_u, 0.0)
        linear_part = minimum(abs_u, a)
        head = unit * linear_part * (abs_u - 0.5 * linear_part)
        curvature = 0.5 * unit * a / (c - b) if c > b else 0.0
        return where(abs_u <= b, head, 1.0 - curvature * remainder * remainder)
    if loss.family == LQQ:
        unit, (middle, last) = 1.0 / compute_rho_supremum(loss), compute_lqq_curvatures(loss)
        excess, remainder = maximum(abs_u - c, 0.0), maximum(a + b + c - abs_u, 0.0)
        head = (0.5 * unit) * u * u - (unit * middle / 3.0) * excess * excess * excess
        tail = 1.0 - (unit * last / 3.0) * remainder * remainder * remainder
        return where(excess <= b, head, tail)
    t = u * (1.0 / c)
    return 1.0 - exp(-0.5 * t * t) if loss.family == WELSH else rho(loss.family, t * t)


def compute_rho_slope(family: int, t2: Vector) -> Vector:
    """Return u·ρ′(u) of the bisquare or the optimal loss, at t2 = (u/c)²."""
    multiplier = 6.0 if family == BISQUARE else 1 / 3.25
    return multiplier * minimum(t2, 9.0) * compute_redescending_weight(family, t2)


def compute_psi_derivative(loss: Loss, u: Vector) -> Vector:
    """Return ψ′(u). A breakpoint belongs to the piece below it, as in R."""
    abs_u = abs(u)
    if loss.family == HUBER:
        return where(abs_u <= loss.c, 1.0, 0.0)
    if loss.family == HAMPEL:
        slope = -loss.a / (loss.c - loss.b) if loss.c > loss.b else 0.0
        descent = where(abs_u <= loss.c, slope, 0.0)
        return where(abs_u <= loss.b, where(abs_u <= loss.a, 1.0, 0.0), descent)
    if loss.family == LQQ:
        middle, last = compute_lqq_curvatures(loss)
        excess = maximum(abs_u - loss.c, 0.0)
        tail = 2.0 * last * minimum(excess - loss.b - loss.a, 0.0)
        return where(excess <= loss.b, 1.0 - 2.0 * middle * excess, tail)
    if loss.family == WELSH:
        t = minimum(abs_u / loss.c, 40.0)  # the exponential is 0 from there on
        return (1.0 - t * t) * exp(-0.5 * t * t)
    derivative = compute_redescending_derivative(loss.family, abs_u / loss.c)
    if loss.blend == 0.0:
        return derivative
    blended = compute_redescending_derivative(loss.family, abs_u / loss.blend_c)
    return (derivative + loss.blend * blended) / (1.0 + loss.blend)


def compute_redescending_derivative(family: int, t: Vector) -> Vector:
    if family == BISQUARE:
        t2 = minimum(t * t, 1.0)
        return (1.0 - t2) * (1.0 - 5.0 * t2)
    t2 = minimum(t * t, 9.0)
    return where(t <= 2.0, 1.0, (t2 - 9.0) * (7.0 * t2 * t2 - 34.5 * t2 + 13.5) / 62.5)
