"""Exact order statistics of residuals that are distributed over chunks.

Each chunk sends its values of |r| inside an interval, and their total weight below it. The usual
kernel selects from that summary. A chunk with too many values sends the bounds of bins instead,
which narrow the interval for the next round.

References
----------
Floyd and Rivest (1975), Expected time bounds for selection. Communications of the ACM 18(3).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.kernels.order_statistics import select_order_statistic, sum_weights_below
from pyrlm.workspace import (
    CASE_WEIGHT,
    RESIDUAL,
    Block,
    allocate_aligned,
    get_case_weights,
    wrap_array,
)


class Interval(NamedTuple):
    low: float = 0.0
    high: float = math.inf


class Partition(NamedTuple):
    """The rows of a block, partitioned by an interval of |r|."""

    weight_below: list[float]
    """Terms that sum to the weight below the interval."""
    abs_residuals: FloatArray
    weights: FloatArray
    successor: float
    """The smallest |r| above the interval."""


class Histogram(NamedTuple):
    """Bins of |r|, with the weight in each, and the smallest |r| above them."""

    lower_bounds: FloatArray
    upper_bounds: FloatArray
    weights: FloatArray
    successor: float


def wrap_residuals(residuals: FloatArray, weights: FloatArray | None, weight_sum: float) -> Block:
    """Return a block without X or y, for the kernels that read neither."""
    n = len(residuals)
    array = allocate_aligned(1 + (RESIDUAL if weights is None else CASE_WEIGHT), n)
    array[:, n:], array[RESIDUAL, :n] = 0.0, residuals
    if weights is not None:
        array[CASE_WEIGHT, :n] = weights
    block = wrap_array(array, n, weight_sum, np.ones(1), np.ones(1))
    return block._replace(has_case_weights=weights is not None)


def split_for_exact_sum(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Split `weights` into high parts, which add without error, and tiny low parts."""
    grid = 2.0 * weights.sum()
    high_parts = (weights + grid) - grid
    return high_parts, weights - high_parts


def estimate_interval(sample: Block, quantile_level: float) -> Interval:
    """Return four standard errors on each side of the quantile of a random sample's |r|."""
    effective_size, weight_sum = float(sample.n), sample.weight_sum
    if sample.has_case_weights:
        sum_of_squares = float(np.square(get_case_weights(sample)).sum())
        effective_size = weight_sum**2 / sum_of_squares if weight_sum else 1.0
    margin, low, high = 2 / math.sqrt(effective_size), 0.0, math.inf
    if (target := (quantile_level - margin) * weight_sum) > 0:
        low, _ = select_order_statistic(sample, target, 0.0)
    if (target := (quantile_level + margin) * weight_sum) < weight_sum:
        _, high = select_order_statistic(sample, target, 0.0)
    return Interval(low=low, high=high)


def partition_block(block: Block, interval: Interval) -> Partition:
    abs_residuals = np.abs(block.array[RESIDUAL, : block.n])
    is_below = abs_residuals < interval.low
    inside = ((abs_residuals <= interval.high) ^ is_below).nonzero()[0]
    if block.has_case_weights:
        weights = get_case_weights(block)
        below = [float((part * is_below).sum()) for part in split_for_exact_sum(weights)]
        weights = weights[inside]
    else:
        below, weights = [float(np.count_nonzero(is_below))], np.ones(len(inside))
    _, _, successor = sum_weights_below(block, interval.high)
    return Partition(
        weight_below=below,
        abs_residuals=abs_residuals[inside],
        weights=weights,
        successor=successor,
    )


def build_histogram(
    partitions: Sequence[Partition], interval: Interval, max_bins: int
) -> Histogram:
    """Summarize `partitions` in about `max_bins` bins at most; one for each row if they are few."""
    weights_below, abs_residuals, inside_weights, successors = zip(*partitions, strict=True)
    lower = upper = np.concatenate(abs_residuals)
    weights = np.concatenate(inside_weights)
    if len(lower) > max_bins:
        lower, upper, weights = _merge_into_bins(lower, weights, max_bins // 3)
    weight_below = np.concatenate(weights_below) if interval.low > 0 else np.empty(0)
    bound_below = np.full(len(weight_below), math.nextafter(interval.low, 0.0))
    lower_bounds = np.concatenate([bound_below, lower])
    return Histogram(
        lower_bounds=lower_bounds,
        upper_bounds=lower_bounds if upper is lower else np.concatenate([bound_below, upper]),
        weights=np.concatenate([weight_below, weights]),
        successor=min(successors),
    )


def _merge_into_bins(values: FloatArray, weights: FloatArray, count: int) -> tuple[FloatArray, ...]:
    """Return the bounds and weights of at most `count` bins, as three entries each."""
    order = np.argsort(values, kind="stable")
    values, weights = values[order], weights[order]
    starts = np.flatnonzero(np.append(True, values[1:] > values[:-1]))  # ties share a bin
    starts = starts[:: -(-len(starts) // count)]
    ends = np.append(starts[1:], len(values)) - 1
    # The last of several ties keeps its own entry, since R tests whether its weight is 0.
    last_weights = weights[ends]
    weights[ends] = 0.0
    sums = [np.add.reduceat(part, starts) for part in split_for_exact_sum(weights)]
    return np.tile(values[starts], 3), np.tile(values[ends], 3), np.hstack([*sums, last_weights])


def select_from_histograms(
    collect: Callable[[Interval], list[Histogram]], interval: Interval, target: float, total: float
) -> tuple[float, float]:
    """Return `select_order_statistic` of all rows, of weight `total`, from any first `interval`."""
    while True:
        lower_parts, upper_parts, weight_parts, successors = zip(*collect(interval), strict=True)
        # One entry stands for the rows above the interval, with enough weight for any target.
        weights = np.concatenate([*weight_parts, [total]])
        lower, upper = (np.concatenate([*p, [min(successors)]]) for p in (lower_parts, upper_parts))
        is_exact = np.array_equal(lower, upper)
        low, successor = select_order_statistic(wrap_residuals(lower, weights, total), target, 0.0)
        high = low
        if not is_exact:
            high, _ = select_order_statistic(wrap_residuals(upper, weights, total), target, 0.0)
        if low < interval.low:
            interval = Interval(high=high)
        elif high > interval.high:
            interval = Interval(low=low)
        elif is_exact:
            return low, successor
        else:
            interval = Interval(low=low, high=high)
