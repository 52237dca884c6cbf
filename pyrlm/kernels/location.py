"""LTS and LMS estimates of location, over windows of h sorted residuals.

Each fit has one column of residuals, so one SIMD operation serves eight fits.

References
----------
Rousseeuw and Leroy (1987), Robust Regression and Outlier Detection, chapter 4.
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import maximum, minimum, where
from pyrlm.jit.decorators import jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, store
from pyrlm.workspace import UNROLLED_WIDTH, Block, X, allocate_aligned, pad_length


@jit_kernel
def compute_residual_columns(block: Block, fits: FloatArray, width: int) -> FloatArray:
    """Return (n, `width`): the residuals of ``fits[k]`` in column k. The last fit pads the rest."""
    count, p = len(fits), block.p
    columns, transposed = allocate_aligned(block.n, width), allocate_aligned(p, SIMD_WIDTH)
    for k in range(0, width, SIMD_WIDTH):
        for j in range(p):
            for lane in range(SIMD_WIDTH):
                transposed[j, lane] = fits[min(k + lane, count - 1), j]
        for i in range(block.n):
            residuals = broadcast(block.array[X + p, i])
            for j in range(p):
                residuals -= block.array[X + j, i] * load(transposed, j, 0)
            store(columns, i, k, residuals)
    return columns


def build_sorting_network(n: int) -> IntArray:
    """Return the index pairs that Batcher's merge exchange compares, to sort n values.

    References
    ----------
    Knuth (1998), The Art of Computer Programming, volume 3, section 5.2.2.
    """
    pairs, indices = [np.empty((0, 2), dtype=np.int64)], np.arange(n)
    strides = [2**power for power in reversed(range((n - 1).bit_length()))]
    for stride in strides:
        rounds = [(stride, 0)] + [(wider - stride, stride) for wider in strides if wider > stride]
        for distance, bit in rounds:
            low = indices[(indices & stride == bit) & (indices + distance < n)]
            pairs.append(np.column_stack([low, low + distance]))
    return np.concatenate(pairs)


@jit_kernel
def sort_columns(columns: FloatArray, count: int, network: IntArray) -> None:
    """Sort the first `count` columns in place; `count` is a multiple of `UNROLLED_WIDTH`."""
    for start in range(0, count, UNROLLED_WIDTH):
        for pair in range(len(network)):
            low, high = network[pair, 0], network[pair, 1]
            for k in range(start, start + UNROLLED_WIDTH, SIMD_WIDTH):
                a, b = load(columns, low, k), load(columns, high, k)
                # Adding 0 prevents a masked store, which is slow on some processors.
                store(columns, low, k, minimum(a, b) + 0.0)
                store(columns, high, k, maximum(a, b))


@jit_kernel
def compute_lms_locations(ordered: FloatArray, count: int, h: int) -> FloatArray:
    """Return the midpoint of the first shortest window, for `count` sorted columns."""
    locations = np.empty((1, pad_length(count)))
    for k in range(0, count, SIMD_WIDTH):
        location, min_range = broadcast(0.0), broadcast(math.inf)
        for start in range(len(ordered) - h + 1):
            low, high = load(ordered, start, k), load(ordered, start + h - 1, k)
            location = where(high - low < min_range, (low + high) * 0.5, location)
            min_range = minimum(high - low, min_range)
        store(locations, 0, k, location)
    return locations[0, :count]


@jit_kernel
def compute_lts_locations(ordered: FloatArray, count: int, h: int) -> FloatArray:
    """Return the mean of the first window of least variance, for `count` sorted columns.

    A sliding sum would keep the roundoff of every outlier that it has passed. So sums accumulate
    outwards from an anchor that the windows share, and never include a value outside the window.
    """
    locations, left_sums = np.empty((1, pad_length(count))), allocate_aligned(2, h * SIMD_WIDTH)
    for k in range(0, count, SIMD_WIDTH):
        location, min_deviance = broadcast(0.0), broadcast(math.inf)
        for anchor in range(h - 1, len(ordered), h):
            origin = load(ordered, anchor, k)
            sums = squares = broadcast(0.0)
            for step in range(h):
                offset = load(ordered, anchor - step, k) - origin
                sums, squares = sums + offset, squares + offset * offset
                store(left_sums, 0, (h - 1 - step) * SIMD_WIDTH, sums)
                store(left_sums, 1, (h - 1 - step) * SIMD_WIDTH, squares)
            sums = squares = broadcast(0.0)
            for step in range(min(h, len(ordered) - anchor)):
                offset = load(ordered, anchor + step, k) - origin
                sums, squares = sums + offset, squares + offset * offset
                mean = (load(left_sums, 0, step * SIMD_WIDTH) + sums) * (1.0 / h)
                deviance = load(left_sums, 1, step * SIMD_WIDTH) + squares - float(h) * mean * mean
                location = where(deviance < min_deviance, origin + mean, location)
                min_deviance = minimum(deviance, min_deviance)
        store(locations, 0, k, location)
    return locations[0, :count]
