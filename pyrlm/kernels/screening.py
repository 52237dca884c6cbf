"""Early rejection of candidate fits that cannot improve on the best one.

A better candidate's loss, summed over all n rows, is at most `max_loss`. Rows are read in random
order and each loss lies in [0, 1], so Serfling's inequality bounds its partial sums. Screening
only rejects: a candidate that passes is then evaluated exactly, on every row.

References
----------
Serfling (1974), Probability inequalities for the sum in sampling without replacement. The Annals
of Statistics 2(1).
"""

import math
from typing import NamedTuple

from pyrlm.array_types import FloatArray
from pyrlm.elementwise import Vector, maximum, minimum
from pyrlm.jit.decorators import jit_inline, jit_kernel
from pyrlm.jit.simd import (
    SIMD_WIDTH,
    add_lane_index,
    broadcast,
    floor,
    load,
    reduce_add,
    reduce_max,
    store,
)
from pyrlm.kernels.residuals import compute_residuals, rho
from pyrlm.workspace import UNROLLED_WIDTH, Block, X, allocate_aligned

_LOG_ODDS = 41.5  # a better candidate fails one check with probability below exp(−41.5), or 1e-18
ROWS_PER_CHECK = 128
ROUNDOFF_MARGIN = 1e-9


class RejectionBound(NamedTuple):
    """A better candidate has Σ ρ(r/cutoff) ≤ max_loss over all n rows."""

    family: int
    cutoff: float
    max_loss: float
    n: int


@jit_inline
def _bound_partial_loss(bound: RejectionBound, count: int) -> float:
    """Return the largest loss of a better candidate over the first `count` rows."""
    deviation_bound = math.sqrt(0.5 * _LOG_ODDS * count * (1.0 - (count - 1) / bound.n))
    partial_loss = bound.max_loss * count / bound.n + deviation_bound
    return min(bound.max_loss, partial_loss) + ROUNDOFF_MARGIN * count


@jit_inline
def _sum_unrolled(
    array: FloatArray, p: int, fit: FloatArray, i: int, family: int, inverse_cutoff: float
) -> Vector:
    """Return the loss of rows i to i + 31. Four independent sums hide the latency of FMA."""
    second, third, fourth = i + SIMD_WIDTH, i + 2 * SIMD_WIDTH, i + 3 * SIMD_WIDTH
    a, b = load(array, X + p, i), load(array, X + p, second)
    c, d = load(array, X + p, third), load(array, X + p, fourth)
    for j in range(p):
        a -= fit[j] * load(array, X + j, i)
        b -= fit[j] * load(array, X + j, second)
        c -= fit[j] * load(array, X + j, third)
        d -= fit[j] * load(array, X + j, fourth)
    a, b, c, d = a * inverse_cutoff, b * inverse_cutoff, c * inverse_cutoff, d * inverse_cutoff
    return (rho(family, a * a) + rho(family, b * b)) + (rho(family, c * c) + rho(family, d * d))


@jit_kernel
def find_next_candidate(sample: Block, fits: FloatArray, start: int, bound: RejectionBound) -> int:
    """Return the first index from `start` on of a fit that is not rejected, or ``len(fits)``.

    `sample` holds rows in random order. `fits` has shape (count, p); NaN marks a singular subset.
    """
    array, p, inverse_cutoff = sample.array, sample.p, 1.0 / bound.cutoff
    # With few rows, most fits exceed `max_loss` before the last row.
    first_stop = int(min(1.5 * bound.max_loss, ROWS_PER_CHECK - 1.0))
    first_stop = min(first_stop // UNROLLED_WIDTH * UNROLLED_WIDTH + UNROLLED_WIDTH, sample.n)
    first_limit = _bound_partial_loss(bound, first_stop)
    for candidate in range(start, len(fits)):
        fit = fits[candidate]
        if math.isnan(fit[0]):
            continue
        i, stop, limit, loss = sample.start, first_stop, first_limit, broadcast(0.0)
        while True:
            while i < stop:
                loss += _sum_unrolled(array, p, fit, i, bound.family, inverse_cutoff)
                i += UNROLLED_WIDTH
            if reduce_add(loss) > limit:
                break
            if stop == sample.n:
                return candidate
            stop = min(stop + ROWS_PER_CHECK, sample.n)
            limit = _bound_partial_loss(bound, stop)
    return len(fits)


@jit_kernel
def prune_candidates_over_intercepts(
    sample: Block, fits: FloatArray, bound: RejectionBound
) -> None:
    """Mark with NaN the `fits` that are rejected at every value of the intercept.

    The residuals are counted in a circular histogram. Taking each bin's distance from an intercept
    at its minimum, and wrapping distant residuals around, gives a lower bound on the loss.
    """
    bins_per_cutoff = 16 if sample.n < 8192 else 32
    bin_count, bins_per_unit = 8 * bins_per_cutoff, bins_per_cutoff / bound.cutoff
    work = allocate_aligned(3, bin_count + 2 * bins_per_cutoff + SIMD_WIDTH)
    counts, gains, bins = 0, 1, 2
    for k in range(0, 2 * bins_per_cutoff + 1, SIMD_WIDTH):
        distance = abs(add_lane_index(broadcast(float(k - bins_per_cutoff))))
        t = maximum(distance - 1.0, 0.0) * (1.0 / bins_per_cutoff)
        store(work, gains, k, 1.0 - rho(bound.family, t * t))

    for candidate in range(len(fits)):
        fit = fits[candidate]
        is_viable, start = not math.isnan(fit[0]), 0
        for b in range(0, bin_count, SIMD_WIDTH):
            store(work, counts, b, broadcast(0.0))
        while is_viable and start < sample.n:
            stop = min(max(2 * start, 2 * ROWS_PER_CHECK), sample.n)
            for i in range(start, stop, SIMD_WIDTH):
                index = floor(compute_residuals(sample.array, sample.p, fit, i) * bins_per_unit)
                index -= float(bin_count) * floor(index / float(bin_count))
                store(work, bins, 0, maximum(minimum(index, bin_count - 1.0), 0.0))
                for lane in range(min(SIMD_WIDTH, stop - i)):
                    work[counts, int(work[bins, lane])] += 1.0
            for b in range(0, 2 * bins_per_cutoff, SIMD_WIDTH):
                store(work, counts, bin_count + b, load(work, counts, b))
            max_gain = broadcast(0.0)
            for b in range(0, bin_count, SIMD_WIDTH):
                gain = broadcast(0.0)
                for k in range(2 * bins_per_cutoff + 1):
                    gain += work[gains, k] * load(work, counts, b + k)
                max_gain = maximum(gain, max_gain)
            is_viable, start = stop - reduce_max(max_gain) <= _bound_partial_loss(bound, stop), stop
        if not is_viable:
            fit[0] = math.nan
