"""Householder QR, applied to one cache-sized tile of rows at a time.

The augmented factor of [X | y] is the p × (p + 1) matrix [R | Qᵀy], with a non-negative diagonal.
Each tile updates the factor of the rows before it. The same update merges the factors of threads
or Dask workers.

References
----------
Demmel, Grigori, Hoemmen and Langou (2012), Communication-optimal parallel and sequential QR and
LU factorizations (TSQR). SIAM Journal on Scientific Computing 34(1).
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, prefetch, reduce_add, sqrt, store
from pyrlm.workspace import WEIGHT, Block, X, allocate_aligned, pad_length

_TILE_ROWS = 384  # amortizes the scalar work between passes, and fits in the cache
_UNDERFLOW = 1e-305

type _Reflector = tuple[float, float, float]
"""For a diagonal entry that changes from d to e: d/e, 1/e and 1/(d + e)."""


@jit_inline
def _update_diagonal(factor: FloatArray, j: int, sum_of_squares: float) -> _Reflector:
    """Reflect a tile column with this `sum_of_squares` into ``factor[j, j]``."""
    old = factor[j, j]
    if old * old + sum_of_squares < _UNDERFLOW:  # nothing to reflect
        return 1.0, 0.0, 0.0
    new = factor[j, j] = math.sqrt(old * old + sum_of_squares)
    return old / new, 1.0 / new, 1.0 / (old + new)


@jit_inline
def _update_entry(factor: FloatArray, j: int, k: int, dot: float, reflector: _Reflector) -> float:
    """Update ``factor[j, k]``, given the `dot` product of tile columns j and k.

    Returns the multiple of tile column j to subtract from tile column k.
    """
    diagonal_ratio, inverse_diagonal, inverse_sum = reflector
    old: float = factor[j, k]
    factor[j, k] = new = diagonal_ratio * old + dot * inverse_diagonal
    return (old + new) * inverse_sum


@jit_callee
def _reflect_column_pair(factor: FloatArray, tile: FloatArray, height: int, j: int) -> None:
    """Eliminate columns j and j + 1 of a tile. Calls for each even j in order eliminate the tile.

    ``tile[k, :height]`` is column k of [X | y]. A spare column follows y, so that columns form
    pairs, and then two rows of multipliers. One pass applies the previous two reflections and
    accumulates the dot products of these two, which halves the loads and stores.
    """
    p = len(factor)
    pending, previous = p + 2, j - 2 if j else 0
    reflector1 = reflector2 = (1.0, 0.0, 0.0)
    reflector_dot = 0.0
    for k in range(j, p + 1, 2):
        a1, a2 = (tile[pending, k], tile[pending + 1, k]) if j else (0.0, 0.0)
        b1, b2 = (tile[pending, k + 1], tile[pending + 1, k + 1]) if j and k < p else (0.0, 0.0)
        a_dot1 = a_dot2 = b_dot1 = b_dot2 = broadcast(0.0)
        for i in range(0, height, SIMD_WIDTH):
            v1, v2 = load(tile, previous, i), load(tile, previous + 1, i)
            a = load(tile, k, i) - a1 * v1 - a2 * v2
            b = load(tile, k + 1, i) - b1 * v1 - b2 * v2
            store(tile, k, i, a)
            store(tile, k + 1, i, b)
            v1, v2 = load(tile, j, i), load(tile, j + 1, i)
            a_dot1, a_dot2 = a_dot1 + v1 * a, a_dot2 + v2 * a
            b_dot1, b_dot2 = b_dot1 + v1 * b, b_dot2 + v2 * b

        if k == j:  # these two columns become the Householder vectors
            reflector1 = _update_diagonal(factor, j, reduce_add(a_dot1))
            multiplier = _update_entry(factor, j, j + 1, reduce_add(b_dot1), reflector1)
            if j + 1 == p:
                return
            squares = products = broadcast(0.0)
            for i in range(0, height, SIMD_WIDTH):
                v2 = load(tile, j + 1, i) - multiplier * load(tile, j, i)
                store(tile, j + 1, i, v2)
                squares, products = squares + v2 * v2, products + v2 * load(tile, j, i)
            reflector2 = _update_diagonal(factor, j + 1, reduce_add(squares))
            reflector_dot = reduce_add(products)
            continue
        for column in range(k, min(k + 2, p + 1)):
            dot1 = reduce_add(a_dot1 if column == k else b_dot1)
            dot2 = reduce_add(a_dot2 if column == k else b_dot2)
            multiplier = tile[pending, column] = _update_entry(factor, j, column, dot1, reflector1)
            dot2 -= multiplier * reflector_dot
            tile[pending + 1, column] = _update_entry(factor, j + 1, column, dot2, reflector2)


@jit_inline
def _allocate_tile(p: int, height: int) -> FloatArray:
    return allocate_aligned(p + 4, height if height > p + 2 else p + 2)


@jit_inline
def allocate_zeros(height: int, width: int) -> FloatArray:
    """Equals ``np.zeros``, and compiles faster."""
    matrix = np.empty((height, width))
    for j in range(height):
        for k in range(width):
            matrix[j, k] = 0.0
    return matrix


@jit_callee
def factor_by_qr(block: Block) -> FloatArray:
    """Return the augmented factor of the block's rows, each times the square root of its weight."""
    p, stop = block.p, block.start + pad_length(block.n)
    tile_height = min(_TILE_ROWS, pad_length(block.n))
    factor, tile = allocate_zeros(p, p + 1), _allocate_tile(p, tile_height)
    sqrt_weights = p + 1
    for start in range(block.start, stop, max(tile_height, SIMD_WIDTH)):
        height = min(tile_height, stop - start)
        for i in range(0, height, SIMD_WIDTH):
            store(tile, sqrt_weights, i, sqrt(load(block.array, WEIGHT, start + i)))
        for k in range(p + 1):
            for i in range(0, height, SIMD_WIDTH):
                store(tile, k, i, load(block.array, X + k, start + i) * load(tile, sqrt_weights, i))
        for j in range(0, p, 2):
            _reflect_column_pair(factor, tile, height, j)
            for i in range(start + height, min(start + 2 * height, stop), SIMD_WIDTH):
                prefetch(block.array, X + j, i)
                prefetch(block.array, X + j + 1, i)
    return factor


@jit_kernel
def append_rows(factor: FloatArray, rows: FloatArray) -> None:
    """Update `factor` in place with `rows` of [X | y], of shape (m, p + 1), or another factor."""
    p, height = len(factor), pad_length(len(rows))
    tile = _allocate_tile(p, height)
    for k in range(p + 2):
        for i in range(height):
            tile[k, i] = rows[i, k] if i < len(rows) and k <= p else 0.0
    for j in range(0, p, 2):
        _reflect_column_pair(factor, tile, height, j)
