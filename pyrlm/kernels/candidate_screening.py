"""Early rejection of fast S candidates, with one candidate in each SIMD lane.

Most candidates do not enter the shortlist. Their reweighting steps run here by the normal
equations, where eight of them share each load of X and no sum crosses lanes. Screening only
rejects, with a margin for its roundoff: a candidate that passes is then refined by QR.
"""

import math
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import Vector, maximum, minimum, where
from pyrlm.jit.decorators import jit_callee, jit_inline
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_max, sqrt, store
from pyrlm.kernels.residuals import compute_bounded_rho, compute_weight
from pyrlm.losses import Loss
from pyrlm.workspace import Block, X, allocate_aligned, get_columns

_MAX_PRODUCT_CELLS = 2**23
_MAX_MEDIAN_PASSES = 16
_MIN_MARGIN = 1e-7
_ROUNDOFF = 1e3 * 2.0**-52


class Screen(NamedTuple):
    """The constants of one search. Without `products`, nothing is rejected."""

    products: FloatArray
    """A row xⱼ·xₖ for each j ≤ k for which that is not all 0, as it is for two dummies."""
    positions: IntArray
    """The index of each of those rows in the order of ``np.triu_indices``."""
    loss: Loss
    step_count: int
    target_loss: float
    mad_factor: float
    zero_tolerance: float


def compute_column_products(block: Block) -> tuple[FloatArray, IntArray]:
    """Return `Screen.products` and `positions`; no rows if they would take too much memory."""
    x, p = get_columns(block), block.p
    if block.n * p * (p + 1) // 2 > _MAX_PRODUCT_CELLS:
        return np.empty((0, block.n)), np.arange(0)
    products = np.concatenate([x[j] * x[j:p] for j in range(p)])
    positions = np.arange(len(products))[products.any(axis=1)]
    return products if len(positions) == len(products) else products[positions], positions


@jit_inline
def allocate_lanes(count: int) -> FloatArray:
    """Return `count` rows of one value for each lane, with spare rows for the unrolled loops."""
    return allocate_aligned(count + 4, SIMD_WIDTH)


@jit_callee
def _store_residuals(block: Block, fits: FloatArray, residuals: FloatArray) -> None:
    array, p = block.array, block.p
    for i in range(0, block.n, 4):
        y = array[X + p]
        a, b, c, d = broadcast(y[i]), broadcast(y[i + 1]), broadcast(y[i + 2]), broadcast(y[i + 3])
        for j in range(p):
            x, beta = array[X + j], load(fits, j, 0)
            a, b, c, d = (
                a - beta * x[i],
                b - beta * x[i + 1],
                c - beta * x[i + 2],
                d - beta * x[i + 3],
            )
        store(residuals, i, 0, a)
        store(residuals, i + 1, 0, b)
        store(residuals, i + 2, 0, c)
        store(residuals, i + 3, 0, d)


@jit_inline
def _find_medians(residuals: FloatArray, n: int) -> Vector:
    """Return median |r| by interpolation search, or NaN in a lane that needs too many passes."""
    half, pivot = n / 2, broadcast(0.0)
    for i in range(min(n, 8)):
        pivot += sqrt(abs(load(residuals, (i * n) // min(n, 8), 0)))
    pivot, median = pivot * pivot / float(min(n, 8) ** 2), broadcast(math.nan)
    low, high, low_count, high_count = broadcast(0.0), broadcast(math.inf), broadcast(0.0), pivot
    for _ in range(_MAX_MEDIAN_PASSES):
        count, below, above = broadcast(0.0), broadcast(0.0), broadcast(math.inf)
        for i in range(n):
            size = abs(load(residuals, i, 0))
            is_below = size <= pivot
            count += is_below
            below = maximum(where(is_below, size, 0.0), below)
            above = minimum(where(is_below, math.inf, size), above)
        is_high = count > half
        low, low_count = where(is_high, low, above), where(is_high, low_count, count)
        high, high_count = where(is_high, below, high), where(is_high, count, high_count)
        middle = where(is_high, below, where(count < half, above, 0.5 * (below + above)))
        found = where(abs(count - half) < 1.0, middle, where(high <= low, low, median))
        median = where(median <= math.inf, median, found)
        if reduce_max(where(median <= math.inf, 0.0, 1.0)) == 0.0:
            break
        interpolated = low + (high - low) * (half - low_count - 0.5) / (
            high_count - low_count - 1.0
        )
        extrapolated = low * minimum(half / low_count, 4.0)
        pivot = where(high < math.inf, minimum(interpolated, high * (1 - 2e-16)), extrapolated)
    return median


@jit_callee
def _compute_loss_ratios(screen: Screen, residuals: FloatArray, n: int, scale: Vector) -> Vector:
    loss_sum, inverse = broadcast(0.0), 1.0 / scale
    for i in range(n):
        loss_sum += compute_bounded_rho(screen.loss, load(residuals, i, 0) * inverse)
    return loss_sum / screen.target_loss


@jit_callee
def _multiply_rows(table: FloatArray, lanes: FloatArray, n: int, out: FloatArray) -> None:
    """Set ``out = table[:, :n] @ lanes[:n]``, five rows at a time."""
    last = len(table) - 1
    for k in range(0, last + 1, 5):
        t0, t1, t2 = table[k], table[min(k + 1, last)], table[min(k + 2, last)]
        t3, t4 = table[min(k + 3, last)], table[min(k + 4, last)]
        a = b = c = d = e = broadcast(0.0)
        for i in range(n):
            v = load(lanes, i, 0)
            a, b, c, d, e = (
                a + v * t0[i],
                b + v * t1[i],
                c + v * t2[i],
                d + v * t3[i],
                e + v * t4[i],
            )
        store(out, k, 0, a)
        store(out, k + 1, 0, b)
        store(out, k + 2, 0, c)
        store(out, k + 3, 0, d)
        store(out, k + 4, 0, e)


@jit_inline
def _expand_rows(lanes: FloatArray, positions: IntArray, count: int) -> None:
    """Move row k to ``positions[k]``, and set the others of the first `count` rows to 0."""
    source = len(positions) - 1
    for target in range(count - 1, -1, -1):
        is_present = source >= 0 and positions[source] == target
        store(lanes, target, 0, load(lanes, source, 0) if is_present else broadcast(0.0))
        source -= is_present


@jit_inline
def _solve_normal_equations(gram: FloatArray, step: FloatArray, p: int) -> Vector:
    """Overwrite the right side `step` with the solution, by elimination on the packed `gram`.

    Returns the product of the two largest ratios of a diagonal entry to its pivot, which estimates
    the condition number.
    """
    diagonal, start = allocate_lanes(p), 0
    for j in range(p):
        store(diagonal, j, 0, load(gram, start, 0))
        start += p - j
    largest, second, start = broadcast(1.0), broadcast(1.0), 0
    for j in range(p):
        inverse, row = 1.0 / load(gram, start, 0), start + p - j
        ratio = abs(load(diagonal, j, 0) * inverse)
        largest, second = maximum(ratio, largest), maximum(minimum(ratio, largest), second)
        for k in range(j + 1, p):
            multiplier = load(gram, start + k - j, 0) * inverse
            store(step, k, 0, load(step, k, 0) - multiplier * load(step, j, 0))
            for column in range(start + k - j, start + p - j):
                store(gram, row, 0, load(gram, row, 0) - multiplier * load(gram, column, 0))
                row += 1
        start += p - j
    for j in range(p - 1, -1, -1):
        start -= p - j
        value = load(step, j, 0)
        for k in range(j + 1, p):
            value -= load(gram, start + k - j, 0) * load(step, k, 0)
        store(step, j, 0, value / load(gram, start, 0))
    return largest * second


@jit_callee
def screen_candidates(block: Block, screen: Screen, fits: FloatArray, worst_scale: float) -> Vector:
    """Return 1 in each lane whose refined fit certainly has an S scale above `worst_scale`.

    `fits` is from ``allocate_lanes(p)``, and is overwritten.
    """
    n, p = block.n, block.p
    residuals, weights = allocate_lanes(n), allocate_lanes(n)
    gram, step = allocate_lanes(p * (p + 1) // 2), allocate_lanes(p)
    magnitude = broadcast(block.column_max_abs[p])
    for j in range(p):
        magnitude += abs(load(fits, j, 0)) * block.column_max_abs[j]
    _store_residuals(block, fits, residuals)
    median, error = _find_medians(residuals, n), _ROUNDOFF * magnitude
    is_inexact, scale = median > screen.zero_tolerance + error, screen.mad_factor * median
    for _ in range(screen.step_count):
        scale *= sqrt(_compute_loss_ratios(screen, residuals, n, scale))
        inverse = 1.0 / scale
        for i in range(n):
            weight = compute_weight(screen.loss, load(residuals, i, 0) * inverse)
            store(weights, i, 0, weight)
            store(residuals, i, 0, weight * load(residuals, i, 0))
        _multiply_rows(screen.products, weights, n, gram)
        _expand_rows(gram, screen.positions, p * (p + 1) // 2)
        _multiply_rows(block.array[X : X + p], residuals, n, step)
        error += _ROUNDOFF * _solve_normal_equations(gram, step, p) * scale
        for j in range(p):
            store(fits, j, 0, load(fits, j, 0) + load(step, j, 0))
            error += 0.0 * load(step, j, 0)  # NaN if the step failed, as ρ(NaN) would be 1
        _store_residuals(block, fits, residuals)
    ratio = _compute_loss_ratios(screen, residuals, n, broadcast(worst_scale))
    return is_inexact * (ratio > 1.0 + _MIN_MARGIN + error / worst_scale)
