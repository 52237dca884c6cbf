"""Scaling of extreme columns by powers of two, which changes no significant digit."""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.elementwise import maximum
from pyrlm.jit.decorators import jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_add, reduce_max
from pyrlm.workspace import Block, X

# A column's sum of squares neither overflows nor underflows if its maximum lies in this range.
_MIN_SAFE, _MAX_SAFE = 2.0**-100, 2.0**495


@jit_kernel
def compute_column_max_abs(block: Block) -> FloatArray:
    """Return the largest absolute value in each column of [X | y]; NaN if one is not finite."""
    column_max_abs = np.empty(block.p + 1)
    for j in range(block.p + 1):
        max_abs = nan_accumulator = broadcast(0.0)
        for i in range(block.start, block.start + block.n, SIMD_WIDTH):
            values = load(block.array, X + j, i)
            max_abs = maximum(abs(values), max_abs)
            nan_accumulator += values * 0.0
        column_max_abs[j] = reduce_max(max_abs) + reduce_add(nan_accumulator)
    return column_max_abs


@jit_kernel
def choose_column_divisors(column_max_abs: FloatArray, divisors: FloatArray) -> bool:
    """Fill `divisors` so that each column is in the safe range; return whether any is not 1."""
    needs_scaling = False
    for j in range(len(divisors)):
        max_abs, divisors[j] = column_max_abs[j], 1.0
        if max_abs > _MAX_SAFE or 0.0 < max_abs < _MIN_SAFE:
            # A huge column shrinks no more than necessary, since its other values may be small.
            excess = max_abs / _MAX_SAFE if max_abs > 1.0 else max_abs
            divisors[j], needs_scaling = math.ldexp(1.0, math.frexp(excess)[1]), True
    return needs_scaling


@jit_kernel
def bound_term_magnitude(column_max_abs: FloatArray, coefficients: FloatArray) -> float:
    """Return an upper bound on |y| + Σ|xⱼβⱼ| over all rows."""
    bound: float = column_max_abs[len(coefficients)]
    for j in range(len(coefficients)):
        bound += abs(coefficients[j]) * column_max_abs[j]
    return bound


@jit_kernel
def divide_columns(block: Block, divisors: FloatArray) -> None:
    """Divide each column of [X | y] by its divisor, in place."""
    for j in range(block.p + 1):
        for i in range(block.start, block.start + block.n):
            block.array[X + j, i] /= divisors[j]
