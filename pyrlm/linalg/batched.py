"""Least-squares fits to many small subsets of rows."""

import math

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import Vector, where
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, gather, load, reduce_add, store
from pyrlm.linalg.lu import SINGULAR, UNDECIDED, solve_by_lu
from pyrlm.linalg.qr import allocate_zeros, append_rows
from pyrlm.linalg.wls import RANK_TOLERANCE, solve_factor
from pyrlm.workspace import Block, X, allocate_aligned, pad_length

_MAX_SIMD_COLUMNS = 60  # above this, eight subsets do not fit in the cache together
_MAX_SQUARE_SIMD_COLUMNS = 36  # above this, LU on one subset at a time is faster
_LCG_MULTIPLIER, _LCG_INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's, mod 2⁶⁴
_CANCELLATION_TOLERANCE = 1e-10


@jit_inline
def _dot_columns(columns: FloatArray, j: int, k: int, width: int) -> Vector:
    product = broadcast(0.0)
    for i in range(0, width, SIMD_WIDTH):
        product += load(columns, j, i) * load(columns, k, i)
    return product


@jit_callee
def _solve_by_gram_schmidt(columns: FloatArray, width: int, upper: FloatArray) -> None:
    """Solve one least-squares problem in each SIMD lane, by modified Gram-Schmidt.

    ``columns[j, :width]`` interleaves column j of the eight problems. `upper` receives their unit
    upper triangular factors, with the coefficients in column p: NaN where R's rank rule finds an
    aliased column. Its diagonal holds the squared norms of the columns.
    """
    p = len(upper)
    for j in range(p):
        store(upper, j, j * SIMD_WIDTH, _dot_columns(columns, j, j, width))
    for j in range(p):
        squared_norm = _dot_columns(columns, j, j, width)
        is_independent = squared_norm > RANK_TOLERANCE**2 * load(upper, j, j * SIMD_WIDTH)
        inverse = where(is_independent, 1.0 / squared_norm, math.nan)
        for k in range(j + 1, p + 1):
            multiplier = _dot_columns(columns, j, k, width) * inverse
            store(upper, j, k * SIMD_WIDTH, multiplier)
            for i in range(0, width, SIMD_WIDTH):
                store(columns, k, i, load(columns, k, i) - multiplier * load(columns, j, i))
    for j in range(p - 1, -1, -1):
        coefficient = load(upper, j, p * SIMD_WIDTH)
        for k in range(j + 1, p):
            coefficient -= load(upper, j, k * SIMD_WIDTH) * load(upper, k, p * SIMD_WIDTH)
        store(upper, j, p * SIMD_WIDTH, coefficient)


@jit_kernel
def _fit_wide_subsets(block: Block, subsets: IntArray) -> FloatArray:
    (count, size), p = subsets.shape, block.p
    fits, columns, norms = np.empty((count, p)), allocate_aligned(p + 1, size), np.empty(p)
    for subset in range(count):
        status, indices = UNDECIDED, subsets[subset]
        for j in range(p + 1):
            store(columns, j, pad_length(size) - SIMD_WIDTH, broadcast(0.0))
            for i in range(size):
                columns[j, np.uint64(i)] = block.array[X + j, np.uint64(indices[np.uint64(i)])]
            if j < p:
                norms[j] = math.sqrt(reduce_add(_dot_columns(columns, j, j, size)))
                if norms[j] == 0.0:  # as for a factor level that the subset lacks
                    status = SINGULAR
                    break
        if status == UNDECIDED and size == p:
            status = solve_by_lu(columns, norms, fits[subset])
        if status == UNDECIDED:
            factor, rows = allocate_zeros(p, p + 1), np.empty((size, p + 1))
            for j in range(p + 1):
                for i in range(size):
                    rows[i, j] = block.array[X + j, indices[i]]
            append_rows(factor, rows)
            coefficients, is_aliased = solve_factor(factor)
            for j in range(p):
                fits[subset, j], status = coefficients[j], SINGULAR if is_aliased[j] else status
        if status == SINGULAR:
            for j in range(p):
                fits[subset, j] = math.nan
    return fits


@jit_kernel
def _fit_subsets_by_simd(block: Block, subsets: IntArray) -> FloatArray:
    (count, size), p = subsets.shape, block.p
    width = size * SIMD_WIDTH
    fits, indices = np.empty((pad_length(count), p)), np.empty(SIMD_WIDTH, dtype=np.int64)
    columns, upper = allocate_aligned(p + 1, width), allocate_aligned(p, (p + 1) * SIMD_WIDTH)
    for start in range(0, count, SIMD_WIDTH):
        for i in range(size):
            for lane in range(SIMD_WIDTH):
                indices[lane] = subsets[min(start + lane, count - 1), i]
            for j in range(p + 1):
                store(columns, j, i * SIMD_WIDTH, gather(block.array, X + j, indices))
        _solve_by_gram_schmidt(columns, width, upper)
        for j in range(p):
            for lane in range(SIMD_WIDTH):
                fits[start + lane, j] = upper[j, p * SIMD_WIDTH + lane]
    return fits[:count]


def fit_subsets(block: Block, subsets: IntArray) -> FloatArray:
    """Return the (count, p) coefficients of `subsets`, which has a row of indices for each.

    The first coefficient is NaN for a subset that is singular by R's rank rule.
    """
    # Selected in Python, so that a first fit compiles only the kernel that it needs.
    is_square = subsets.shape[1] == block.p
    is_wide = block.p > (_MAX_SQUARE_SIMD_COLUMNS if is_square else _MAX_SIMD_COLUMNS)
    return (_fit_wide_subsets if is_wide else _fit_subsets_by_simd)(block, subsets)


@jit_inline
def _flush_cancellation(value: Vector, magnitude: Vector) -> Vector:
    """Return 0 for a sum that is only the roundoff of terms of this `magnitude`."""
    return where(abs(value) > _CANCELLATION_TOLERANCE * magnitude, value, 0.0)


@jit_kernel
def fit_nonsingular_subsets(block: Block, pool: IntArray, count: int, seed: int) -> FloatArray:
    """Return the (count, p) exact fits to p random, linearly independent rows each.

    Rows are drawn from the indices in `pool`, which is shuffled in place. The columns of
    `null_basis` span the null space of the accepted rows of [X | y]. A row that is orthogonal to
    it is skipped. If the pool is exhausted, the undetermined coefficients are 0.

    References
    ----------
    Koller and Stahel (2017), Nonsingular subsampling for regression S estimators with categorical
    predictors. Computational Statistics 32(2).
    """
    p, state = block.p, seed
    fits, null_basis = np.empty((count, p)), allocate_aligned(p + 2, p + 1)
    projections = p + 1
    for fit in range(count):
        for k in range(p + 1):
            for j in range(null_basis.shape[1]):
                null_basis[k, j] = 1.0 if j == k else 0.0
        rank, remaining = 0, len(pool)
        while rank < p and remaining > 0:
            state = state * _LCG_MULTIPLIER + _LCG_INCREMENT
            position = ((state >> 32) & 0xFFFFFFFF) * remaining >> 32
            remaining -= 1
            row = pool[position]
            pool[position], pool[remaining] = pool[remaining], row

            start = rank // SIMD_WIDTH * SIMD_WIDTH  # the first `rank` columns are zero
            for j in range(start, p + 1, SIMD_WIDTH):
                projection = magnitude = broadcast(0.0)
                for k in range(p + 1):
                    term = block.array[X + k, row] * load(null_basis, k, j)
                    projection += term
                    magnitude += abs(term)
                store(null_basis, projections, j, _flush_cancellation(projection, magnitude))
            pivot = rank
            for j in range(rank + 1, p):
                if abs(null_basis[projections, j]) > abs(null_basis[projections, pivot]):
                    pivot = j
            if null_basis[projections, pivot] == 0.0:
                continue
            for k in range(p):
                multiplier = null_basis[k, pivot] / null_basis[projections, pivot]
                for j in range(start, p + 1, SIMD_WIDTH):
                    old = load(null_basis, k, j)
                    new = old - multiplier * load(null_basis, projections, j)
                    store(null_basis, k, j, _flush_cancellation(new, abs(old)))
                null_basis[k, pivot] = null_basis[k, rank]
                null_basis[k, rank] = 0.0
            rank += 1
        for k in range(p):
            fits[fit, k] = -null_basis[k, p]
    return fits
