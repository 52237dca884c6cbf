"""Exact fits to p linearly independent rows, drawn in the order of robustbase's random stream.

References
----------
Koller and Stahel (2017), Nonsingular subsampling for regression S estimators with categorical
predictors. Computational Statistics 32(2).
"""

from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, load, store
from pyrlm.kernels.twister import TwisterState, draw_position, skip_draws
from pyrlm.workspace import Block, get_columns, pad_length

_MIN_SCALING_RATIO = 0.1  # LAPACK's dlaqge leaves rows or columns of more similar sizes unscaled


class Sampler(NamedTuple):
    """The equilibrated rows of one search, and the work arrays of `fit_random_subset`."""

    rows: FloatArray
    """Shape (n, padded p + 1): [X | y]."""
    column_multipliers: FloatArray
    tolerance: float
    """A row whose pivot is smaller depends on the accepted rows."""
    max_restarts: int
    """The number of dependent rows at which simple subsampling fails; 0 to skip such rows."""
    reduced: FloatArray
    """Shape (p, padded p + 1): the accepted rows after elimination, each over its pivot."""
    pivots: IntArray
    pool: IntArray
    """range(n), which a draw permutes and then restores."""
    positions: IntArray


def create_sampler(block: Block, tolerance: float, max_restarts: int) -> tuple[Sampler, int | None]:
    """Equilibrate `block` as LAPACK's dgeequ and dlaqge do.

    Also returns the index of the first row of X that is all zero, if any; nothing is scaled then.
    A column of zeros gets an infinite multiplier.
    """
    n, p, columns = block.n, block.p, get_columns(block)
    magnitudes = np.abs(columns[:p])
    row_maxima = magnitudes.max(axis=0)
    smallest = int(row_maxima.argmin())
    multipliers, zero_row = np.ones(p + 1), None if row_maxima[smallest] else smallest
    if zero_row is None:
        magnitudes /= row_maxima
        column_maxima = magnitudes.max(axis=1)
        if column_maxima.min() < _MIN_SCALING_RATIO:  # the largest is 1
            multipliers[:p] /= column_maxima
            columns = columns * multipliers[:, None]
        if row_maxima[smallest] < _MIN_SCALING_RATIO * row_maxima.max():
            columns = columns / row_maxima
    rows = np.zeros((n, pad_length(p + 1)))
    rows[:, : p + 1] = columns.T
    sampler = Sampler(
        rows=rows,
        column_multipliers=multipliers,
        tolerance=tolerance,
        max_restarts=max_restarts,
        reduced=np.empty((p, rows.shape[1])),
        pivots=np.empty(p, dtype=np.int64),
        pool=np.arange(n),
        positions=np.empty(n, dtype=np.int64),
    )
    return sampler, zero_row


@jit_inline
def _accept_row(sampler: Sampler, row: int, rank: int) -> bool:
    """Eliminate the first `rank` pivots from a row, and append it unless it is dependent."""
    reduced, p = sampler.reduced, len(sampler.pivots)
    for j in range(0, p + 1, SIMD_WIDTH):
        store(reduced, rank, j, load(sampler.rows, row, j))
    for k in range(rank):
        multiplier = reduced[rank, sampler.pivots[k]]
        for j in range(0, p + 1, SIMD_WIDTH):
            store(reduced, rank, j, load(reduced, rank, j) - multiplier * load(reduced, k, j))
    pivot = 0
    for j in range(1, p):
        pivot = j if abs(reduced[rank, j]) > abs(reduced[rank, pivot]) else pivot
    value = reduced[rank, pivot]
    if not abs(value) >= sampler.tolerance:
        return False
    for j in range(0, p + 1, SIMD_WIDTH):
        store(reduced, rank, j, load(reduced, rank, j) / value)
    sampler.pivots[rank] = pivot
    return True


@jit_inline
def _scan_permutation(sampler: Sampler, state: TwisterState) -> bool:
    """Return whether p rows of a random permutation were accepted. It consumes n uniforms."""
    pool, n, rank, count = sampler.pool, len(sampler.pool), 0, 0
    while rank < len(sampler.pivots) and count < n:
        position = sampler.positions[count] = draw_position(state, n - count)
        count += 1
        row, pool[position] = pool[position], pool[n - count]
        if _accept_row(sampler, row, rank):
            rank += 1
        elif sampler.max_restarts:
            break
    for i in range(count):
        pool[sampler.positions[i]] = sampler.positions[i]
    skip_draws(state, n - count)
    return rank == len(sampler.pivots)


@jit_callee
def fit_random_subset(sampler: Sampler, state: TwisterState, coefficients: FloatArray) -> bool:
    """Store the exact fit to the next subset in `coefficients`; return False if there is none."""
    failure_count, p = 0, len(coefficients)
    while not _scan_permutation(sampler, state):
        failure_count += 1
        if failure_count >= sampler.max_restarts:
            return False
    for k in range(p - 1, -1, -1):
        value = sampler.reduced[k, p]
        for later in range(k + 1, p):
            value -= sampler.reduced[k, sampler.pivots[later]] * coefficients[sampler.pivots[later]]
        coefficients[sampler.pivots[k]] = value
    for j in range(p):
        coefficients[j] *= sampler.column_multipliers[j]
    return True


@jit_kernel
def draw_rows(state: TwisterState, n: int, count: int) -> IntArray:
    """Return `count` distinct indices below `n`, for one uniform each."""
    pool, rows = np.arange(n), np.empty(count, dtype=np.int64)
    for i in range(count):
        position = draw_position(state, n - i)
        rows[i], pool[position] = pool[position], pool[n - 1 - i]
    return rows
