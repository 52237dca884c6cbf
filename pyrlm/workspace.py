"""The work array of a fit, and `Block`, the range of its rows on which a kernel operates."""

from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import Vector
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, add_lane_index, broadcast, load

# Each variable is one contiguous row of the work array: these four, the columns of X, then y.
RESIDUAL, WEIGHT, CASE_WEIGHT, STORED_WEIGHT, X = range(5)

UNROLLED_WIDTH = 4 * SIMD_WIDTH
"""`create_block` and `take_rows` append this many zero observations, which screening reads."""
NO_CASE_WEIGHTS = -1.0


class Block(NamedTuple):
    """Observations `start` to `start + n` of a work array, which is padded with zeros."""

    array: FloatArray
    """Shape (X + p + 1, padded length)."""
    start: int
    n: int
    p: int
    has_case_weights: bool
    weight_sum: float
    """The sum of the case weights over the entire array, or its number of observations."""
    column_max_abs: FloatArray
    """Shape (p + 1,): the largest absolute value in each column of [X | y], over the array."""
    column_scales: FloatArray
    """Shape (p + 1,): the powers of two by which equilibration divided those columns."""


@jit_inline
def pad_length(n: int) -> int:
    """Round `n` up to a multiple of `SIMD_WIDTH`."""
    return (n + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH


@jit_inline
def _compute_stride(width: int) -> int:
    # An odd number of cache lines keeps the rows from mapping to the same cache set.
    return pad_length(width) | SIMD_WIDTH


def compute_buffer_size(n: int, p: int) -> int:
    """Return the number of float64 elements that `create_block` needs."""
    return (X + p + 1) * (n + UNROLLED_WIDTH + 2 * SIMD_WIDTH) + SIMD_WIDTH  # bounds the stride


@jit_callee
def _view_aligned(buffer: FloatArray, height: int, width: int) -> FloatArray:
    offset = -(np.int64(buffer.ctypes.data) // 8) % SIMD_WIDTH
    stride = _compute_stride(width)
    return buffer[offset : offset + height * stride].reshape(height, stride)


@jit_inline
def allocate_aligned(height: int, width: int) -> FloatArray:
    """Return an uninitialized matrix, at least `width` wide, whose rows start on cache lines."""
    buffer = np.empty(height * _compute_stride(width) + SIMD_WIDTH)
    return _view_aligned(buffer, int(height), int(width))  # one signature for all literals


@jit_inline
def wrap_array(
    array: FloatArray, n: int, case_weight_sum: float, max_abs: FloatArray, scales: FloatArray
) -> Block:
    """Return the first `n` observations as a block. `case_weight_sum` may be `NO_CASE_WEIGHTS`."""
    return Block(
        array=array,
        start=0,
        n=n,
        p=len(scales) - 1,
        has_case_weights=case_weight_sum != NO_CASE_WEIGHTS,
        weight_sum=float(n) if case_weight_sum == NO_CASE_WEIGHTS else case_weight_sum,
        column_max_abs=max_abs,
        column_scales=scales,
    )


@jit_kernel
def create_block(buffer: FloatArray, n: int, p: int) -> Block:
    """Return a block over `buffer`. The caller fills in X, y and `column_max_abs`."""
    array, scales = _view_aligned(buffer, X + p + 1, n + UNROLLED_WIDTH), np.empty(p + 1)
    for variable in range(X + p + 1):
        for i in range(n, array.shape[1]):
            array[variable, i] = 0.0
    for j in range(p + 1):
        scales[j] = 1.0
    return wrap_array(array, n, NO_CASE_WEIGHTS, np.empty(p + 1), scales)


@jit_inline
def load_case_weights(block: Block, i: int) -> Vector:
    """Return the case weights of rows i to i + 7: 1 if there are none, and 0 on the padding."""
    if block.has_case_weights:
        return load(block.array, CASE_WEIGHT, i)
    return add_lane_index(broadcast(float(i))) < float(block.start + block.n)


def get_columns(block: Block) -> FloatArray:
    """Return a view of [X | y]ᵀ, of shape (p + 1, n)."""
    return block.array[X:, block.start : block.start + block.n]


def get_case_weights(block: Block) -> FloatArray:
    if block.has_case_weights:
        return block.array[CASE_WEIGHT, block.start : block.start + block.n]
    return np.ones(block.n)


@jit_kernel
def take_rows(block: Block, indices: IntArray) -> Block:
    """Return a new block with copies of X, y and the case weights at `indices`."""
    n, p = len(indices), block.p
    array = allocate_aligned(X + p + 1, n + UNROLLED_WIDTH)
    for variable in range(X + p + 1):
        is_copied = variable >= X or (variable == CASE_WEIGHT and block.has_case_weights)
        for i in range(n * is_copied):
            array[variable, i] = block.array[variable, indices[i]]
        for i in range(n * is_copied, array.shape[1]):
            array[variable, i] = 0.0
    weight_sum = 0.0 if block.has_case_weights else NO_CASE_WEIGHTS
    for i in range(n):
        weight_sum += array[CASE_WEIGHT, i]
    return wrap_array(array, n, weight_sum, block.column_max_abs, block.column_scales)


@jit_kernel
def transpose_into(block: Block, x: FloatArray, start: int) -> None:
    """Copy the rows of the C-contiguous matrix `x` into X, from observation `start` on."""
    for first in range(0, len(x), 64):  # each cache line of `x` is read while it is in L1
        for j in range(block.p):
            for i in range(first, min(first + 64, len(x))):
                block.array[X + j, np.uint64(start + i)] = x[np.uint64(i), j]
