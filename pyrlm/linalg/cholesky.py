"""The normal equations in correction form, by a Gram matrix and its Cholesky factor.

With r the residuals of some coefficients β, the solution is β + (XᵀWX)⁻¹XᵀWr. Its rounding error
is proportional to that step, not to β.

A `gram` has the upper triangle of [X | r]ᵀW[X | r] in its first p + 1 rows and columns.

References
----------
Björck (1996), Numerical Methods for Least Squares Problems, sections 2.2 and 2.9.
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, prefetch, reduce_add, sqrt, store
from pyrlm.linalg.qr import allocate_zeros
from pyrlm.workspace import WEIGHT, Block, X, allocate_aligned, load_case_weights, pad_length

_TILE_ROWS = 256
MIN_SUM_OF_SQUARES = 1e-250  # smaller ones may have lost digits to underflow


@jit_callee
def _add_tile_products(gram: FloatArray, tile: FloatArray, p: int, height: int) -> None:
    """Add the dot products of ``tile[:p, :height]``. Blocks of 3 × 2 sums fill the registers."""
    for j in range(0, p, 3):
        for k in range(j, p, 2):
            a0 = a1 = a2 = b0 = b1 = b2 = broadcast(0.0)
            for i in range(0, height, SIMD_WIDTH):
                c0, c1, c2 = load(tile, j, i), load(tile, j + 1, i), load(tile, j + 2, i)
                a = load(tile, k, i)
                a0, a1, a2 = a0 + c0 * a, a1 + c1 * a, a2 + c2 * a
                b = load(tile, k + 1, i)
                b0, b1, b2 = b0 + c0 * b, b1 + c1 * b, b2 + c2 * b
            gram[j, k] += reduce_add(a0)
            gram[j + 1, k] += reduce_add(a1)
            gram[j + 2, k] += reduce_add(a2)
            gram[j, k + 1] += reduce_add(b0)
            gram[j + 1, k + 1] += reduce_add(b1)
            gram[j + 2, k + 1] += reduce_add(b2)


@jit_inline
def _dot_rows(array: FloatArray, row: int, start: int, work: FloatArray, height: int) -> float:
    """Return ``array[row, start:start + height] @ work[0, :height]``, in two independent sums."""
    even = odd = broadcast(0.0)
    next_tile = min(start + _TILE_ROWS, array.shape[1] - height)
    for i in range(0, height - SIMD_WIDTH, 2 * SIMD_WIDTH):
        prefetch(array, row, next_tile + i)
        prefetch(array, row, next_tile + i + SIMD_WIDTH)
        even += load(array, row, start + i) * load(work, 0, i)
        odd += load(array, row, start + i + SIMD_WIDTH) * load(work, 0, i + SIMD_WIDTH)
    if height % (2 * SIMD_WIDTH):
        even += load(array, row, start + height - SIMD_WIDTH) * load(work, 0, height - SIMD_WIDTH)
    return reduce_add(even + odd)  # type: ignore[no-any-return]


@jit_kernel
def accumulate_gram(block: Block, response: int, is_downdate: bool) -> FloatArray:
    """Return the gram of `block` under its stored weights w, with the variable `response` as r.

    If `is_downdate`, the XᵀWX part is instead Σ(v − w)·xxᵀ for the case weights v. That needs only
    the rows with w < v, which for Huber's weights are about a quarter.
    """
    array, p, stop = block.array, block.p, block.start + pad_length(block.n)
    gram, tile = allocate_zeros(p + 2, p + 1), allocate_aligned(p + 2, 2 * _TILE_ROWS + SIMD_WIDTH)
    for i in range(0, tile.shape[1], SIMD_WIDTH):
        store(tile, p, i, broadcast(0.0))
        store(tile, p + 1, i, broadcast(0.0))
    work, indices = allocate_aligned(2, _TILE_ROWS), np.empty(_TILE_ROWS, dtype=np.uint64)
    filled = 0
    for start in range(block.start, stop, _TILE_ROWS):
        height = min(_TILE_ROWS, stop - start)
        for i in range(0, height, SIMD_WIDTH):
            w = load(array, WEIGHT, start + i)
            store(work, 0, i, w * load(array, response, start + i))
            store(work, 1, i, abs(load_case_weights(block, start + i) - w) if is_downdate else w)
        gram[p, p] += _dot_rows(array, response, start, work, height)
        count = height
        if is_downdate:
            count = 0
            for i in range(height):
                weight = work[1, np.uint64(i)]
                indices[np.uint64(count)], work[1, np.uint64(count)] = start + i, weight
                count += weight != 0.0
        for i in range(0, count, SIMD_WIDTH):
            store(work, 1, i, sqrt(load(work, 1, i)))
        for j in range(p):
            gram[j, p] += _dot_rows(array, X + j, start, work, height)
            if is_downdate:
                for i in range(count):
                    value = array[X + j, indices[np.uint64(i)]] * work[1, np.uint64(i)]
                    tile[j, np.uint64(filled + i)] = value
                store(tile, j, filled + count, broadcast(0.0))
            else:
                for i in range(0, height, SIMD_WIDTH):
                    store(tile, j, i, load(array, X + j, start + i) * load(work, 1, i))
        filled += count
        if filled >= _TILE_ROWS or start + height == stop:
            _add_tile_products(gram, tile, p, filled)
            filled = 0
    return gram


@jit_kernel
def factor_gram(
    gram: FloatArray, total: FloatArray, is_downdate: bool, coefficients: FloatArray
) -> tuple[FloatArray, float, float]:
    """Return [R | Qᵀy] from the `gram` at `coefficients`, a condition bound, and ‖R·step‖.

    XᵀWX is that of the gram `total`, minus that of `gram` if `is_downdate`. The bound is
    Σ totalⱼⱼ·(XᵀWX)⁻¹ⱼⱼ, so cancellation in a downdate counts. Times ε it bounds the relative error
    of the step. It is NaN if XᵀWX is singular.
    """
    p = len(coefficients)
    # Row j holds R[j, :] and (R⁻ᵀXᵀWr)[j] in its first p + 1 columns, and R⁻ᵀ[j, :] after them.
    work, factor = allocate_aligned(p, 2 * p + 1 + 3 * SIMD_WIDTH), allocate_zeros(p, p + 1)
    condition, squared_step, diagonal = 0.0, 0.0, np.empty(p)
    for j in range(p):
        start = j // SIMD_WIDTH * SIMD_WIDTH
        for k in range(start, work.shape[1], SIMD_WIDTH):
            store(work, j, k, broadcast(0.0))
        for k in range(j, p):
            work[j, np.uint64(k)] = total[j, np.uint64(k)] - is_downdate * gram[j, np.uint64(k)]
        work[j, p], work[j, p + 1 + j], diagonal[j] = gram[j, p], 1.0, total[j, j]
        for k in range(start, p + 2 + j, 2 * SIMD_WIDTH):
            left, right = load(work, j, k), load(work, j, k + SIMD_WIDTH)
            for i in range(max(k - p - 1, 0), j):
                multiplier = work[np.uint64(i), np.uint64(j)]
                left -= multiplier * load(work, i, k)
                right -= multiplier * load(work, i, k + SIMD_WIDTH)
            store(work, j, k, left)
            store(work, j, k + SIMD_WIDTH, right)
        inverse_root = 1.0 / math.sqrt(work[j, j]) if work[j, j] > MIN_SUM_OF_SQUARES else math.nan
        for k in range(start, p + 2 + j, SIMD_WIDTH):
            store(work, j, k, load(work, j, k) * inverse_root)
        for k in range(j + 1):
            condition += work[j, np.uint64(p + 1 + k)] ** 2 * diagonal[np.uint64(k)]
        fitted = 0.0
        for k in range(j, p):
            factor[j, k] = work[j, k]
            fitted += work[j, k] * coefficients[k]
        factor[j, p] = fitted + work[j, p]
        squared_step += work[j, p] * work[j, p]
    return factor, condition, math.sqrt(squared_step)
