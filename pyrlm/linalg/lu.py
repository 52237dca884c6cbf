"""Blocked LU factorization with partial pivoting, for a square subset of many columns.

It takes a third of the operations of QR. Its pivots decide R's rank rule in all but rare cases.
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.jit.decorators import jit_callee
from pyrlm.jit.simd import SIMD_WIDTH, load, store
from pyrlm.linalg.wls import RANK_TOLERANCE

REGULAR, SINGULAR, UNDECIDED = range(3)

# The distance of column j from the span of those before it is |Uⱼⱼ| times a number between
# 1/‖row j of L⁻¹‖ and √p. Under partial pivoting that norm is about √p, far below this.
_MAX_INVERSE_NORM = 1e4


@jit_callee
def _update_columns(columns: FloatArray, p: int, k: int, swaps: FloatArray) -> None:
    """Apply the row `swaps` and the elimination of the panel at column k to the later columns."""
    stop = min(k + SIMD_WIDTH, p)
    for column in range(stop, p + 1):
        values = columns[column]
        for j in range(k, stop):
            row, other = np.uint64(j), np.uint64(swaps[np.uint64(j - k)])
            values[row], values[other] = values[other], values[row]
        for j in range(k + 1, stop):
            value = values[np.uint64(j)]
            for i in range(k, j):
                value -= values[np.uint64(i)] * columns[np.uint64(i), np.uint64(j)]
            values[np.uint64(j)] = value
        u0, u1, u2, u3 = values[k], values[k + 1], values[k + 2], values[k + 3]
        u4, u5, u6, u7 = values[k + 4], values[k + 5], values[k + 6], values[k + 7]
        for i in range(k + SIMD_WIDTH, p, SIMD_WIDTH):
            rest = load(columns, column, i) - u0 * load(columns, k, i)
            rest = rest - u1 * load(columns, k + 1, i) - u2 * load(columns, k + 2, i)
            rest = rest - u3 * load(columns, k + 3, i) - u4 * load(columns, k + 4, i)
            rest = rest - u5 * load(columns, k + 5, i) - u6 * load(columns, k + 6, i)
            store(columns, column, i, rest - u7 * load(columns, k + 7, i))


@jit_callee
def solve_by_lu(columns: FloatArray, norms: FloatArray, solution: FloatArray) -> int:
    """Solve a p × p system in place; return `REGULAR`, `SINGULAR` or `UNDECIDED`.

    ``columns[j, :p]`` is column j of [X | y], padded with zeros, and `norms` are those of X's.
    """
    p, swaps = len(norms), np.empty(SIMD_WIDTH)
    for k in range(0, p, SIMD_WIDTH):
        stop = min(k + SIMD_WIDTH, p)
        for j in range(k, stop):
            multipliers, pivot_row, pivot = columns[j], j, 0.0
            for i in range(j, p):
                if abs(multipliers[np.uint64(i)]) > pivot:
                    pivot_row, pivot = i, abs(multipliers[np.uint64(i)])
            if not pivot > _MAX_INVERSE_NORM * RANK_TOLERANCE * norms[j]:
                return SINGULAR if pivot * math.sqrt(p) <= RANK_TOLERANCE * norms[j] else UNDECIDED
            swaps[j - k] = pivot_row
            for column in range(k, stop):
                values = columns[column]
                values[j], values[pivot_row] = values[pivot_row], values[j]
            inverse = 1.0 / multipliers[j]
            for i in range(j + 1, p):
                multipliers[np.uint64(i)] *= inverse
            for column in range(j + 1, stop):
                values, u = columns[column], columns[column, j]
                for i in range(j + 1, p):
                    values[np.uint64(i)] -= u * multipliers[np.uint64(i)]
        _update_columns(columns, p, k, swaps)
    for j in range(p - 1, -1, -1):
        solution[j] = coefficient = columns[p, j] / columns[j, j]
        for i in range(j):
            columns[p, np.uint64(i)] -= coefficient * columns[j, np.uint64(i)]
    return REGULAR
