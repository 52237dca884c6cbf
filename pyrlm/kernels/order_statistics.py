"""Exact order statistics of |r|, with or without case weights, by interpolation search.

Each pass sums the weight at or below a pivot, and finds the pivot's two neighbors in the data.
A few passes suffice, and no element is moved.
"""

import math

import numpy as np

from pyrlm.elementwise import maximum, minimum, where
from pyrlm.jit.decorators import jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_add, reduce_max, reduce_min, store
from pyrlm.workspace import (
    CASE_WEIGHT,
    NO_CASE_WEIGHTS,
    RESIDUAL,
    Block,
    allocate_aligned,
    pad_length,
    wrap_array,
)

_PASSES_BEFORE_BISECTION, _MAX_COUNTING_PASSES = 10, 8
_LARGEST_BELOW_ONE = math.nextafter(1.0, 0.0)


@jit_kernel
def sum_weights_below(block: Block, pivot: float) -> tuple[float, float, float]:
    """Return the weight of the rows with |r| ≤ `pivot`, the largest such |r|, and the next |r|."""
    high_sum = low_sum = predecessor = broadcast(0.0)
    successor = broadcast(math.inf)
    grid = 2.0 * block.weight_sum
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        abs_residual = abs(load(block.array, RESIDUAL, i))
        is_below = abs_residual <= pivot
        predecessor = maximum(where(is_below, abs_residual, 0.0), predecessor)
        successor = minimum(where(is_below, math.inf, abs_residual), successor)
        if block.has_case_weights:
            # R adds in extended precision, so ten weights of 0.1 are exactly half of twenty.
            # High parts, rounded to a common grid, add without error; the low parts are tiny.
            weight = where(is_below, load(block.array, CASE_WEIGHT, i), 0.0)
            high_part = (weight + grid) - grid
            high_sum += high_part
            low_sum += weight - high_part
        else:
            high_sum += is_below
    padding = 0 if block.has_case_weights else pad_length(block.n) - block.n
    weight_below = reduce_add(high_sum) + reduce_add(low_sum) - padding
    return weight_below, reduce_max(predecessor), reduce_min(successor)


@jit_kernel
def select_order_statistic(block: Block, target: float, guess: float) -> tuple[float, float]:
    """Return the first |r| at which the cumulative weight reaches `target`, and its successor.

    If the cumulative weight there exceeds `target`, the two are equal. So `target` = h gives
    order statistics h and h + 1, and half the weight sum gives the two middle values.
    `guess`, an estimate of the result or 0, affects only the speed.
    """
    low, high, high_successor = 0.0, math.inf, math.inf
    weight_low, weight_high = 0.0, math.inf
    pivot = guess if guess > 0.0 else abs(block.array[RESIDUAL, block.start + block.n // 2])
    pass_count = 0
    while low < high:
        if pivot >= high:  # `high` may meet the target exactly: test whether it is the first to
            pivot = high * _LARGEST_BELOW_ONE
        if not low <= pivot < high:
            pivot = low
        weight, predecessor, successor = sum_weights_below(block, pivot)
        if weight >= target:
            high, high_successor, weight_high = predecessor, successor, weight
            if not block.has_case_weights and weight < target + 1.0:  # one row fewer is too few
                break
        else:
            low, weight_low = successor, weight
        pass_count += 1
        if high == math.inf:  # extrapolate, by a growing multiplier
            pivot = low * min(1.02 * target / weight_low, 4.0) * (1.0 if pass_count < 4 else 2.0)
            pivot *= 1.0 if pass_count < _PASSES_BEFORE_BISECTION else 1e10
        elif pass_count >= _PASSES_BEFORE_BISECTION and pass_count % 2 == 0:
            pivot = math.sqrt(low) * math.sqrt(high)
        else:
            pivot = low + (high - low) * (target - weight_low) / (weight_high - weight_low)
    if weight_high > target:
        return high, high
    if block.has_case_weights:  # R's successor can be a tied row of weight 0
        for i in range(block.start + block.n - 1, block.start - 1, -1):
            if abs(block.array[RESIDUAL, i]) == high:
                return high, high if block.array[CASE_WEIGHT, i] == 0.0 else high_successor
    return high, high_successor


@jit_kernel
def narrow_selection(block: Block, target: float, guess: float) -> tuple[Block, float]:
    """Return a much smaller block, and its target, with the same `select_order_statistic`.

    A few passes that only count close in on `target`, and one copies the residuals around it. If
    that fails, or there are case weights, the result is `block` and `target`.
    """
    array, stop, capacity = block.array, block.start + block.n // 32 * 32, block.n // 16
    if block.has_case_weights:
        return block, target
    pivot, shortfall, spacing = guess if guess > 0.0 else abs(array[RESIDUAL, stop // 2]), 0.0, 0.0
    for _ in range(_MAX_COUNTING_PASSES):
        pivot *= min(max(1.0 + shortfall * spacing, 0.25), 4.0)
        even = odd = broadcast(0.0)
        for i in range(block.start, stop, 2 * SIMD_WIDTH):
            even += abs(load(array, RESIDUAL, i)) <= pivot
            odd += abs(load(array, RESIDUAL, i + SIMD_WIDTH)) <= pivot
        count = reduce_add(even + odd) * block.n / (stop - block.start)
        # The relative distance between neighbors, as for the median of normal residuals
        shortfall, spacing = target - count, 1.17 / max(count, 1.0)
        if abs(shortfall) < block.n / 256:
            break
    low = pivot * (1.0 + spacing * (2.0 * min(shortfall, 0.0) - 48.0))
    high = pivot * (1.0 + spacing * (2.0 * max(shortfall, 0.0) + 48.0))

    selected, size = allocate_aligned(1, capacity + 32 + SIMD_WIDTH), 0
    below, tail_count = broadcast(0.0), 0.0
    for start in range(block.start, block.start + block.n, 32):
        inside = broadcast(0.0)
        for i in range(start, min(start + 32, stop), SIMD_WIDTH):
            abs_residuals = abs(load(array, RESIDUAL, i))
            is_below = abs_residuals <= low
            below, inside = below + is_below, inside + ((abs_residuals <= high) - is_below)
        if reduce_add(inside) > 0.0 or start == stop:
            for i in range(start, min(start + 32, block.start + block.n)):
                value = selected[0, np.uint64(size)] = abs(array[RESIDUAL, np.uint64(i)])
                size += (low < value) & (value <= high)
                tail_count += (start == stop) & (value <= low)
            if size > capacity:
                return block, target
    rank = target - reduce_add(below) - tail_count
    if not 1.0 <= rank <= size - 1.0:
        return block, target
    store(selected, 0, size, broadcast(0.0))
    return wrap_array(
        selected, size, NO_CASE_WEIGHTS, block.column_max_abs, block.column_scales
    ), rank
