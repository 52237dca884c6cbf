"""The first phase of fast S: a few steps from each candidate, and a list of the best results.

The order of the slots and the start of each scale iteration are robustbase's, since both reach its
final numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.dispatch import select_order_statistic, update_residuals
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, store
from pyrlm.kernels.candidate_screening import Screen, allocate_lanes, screen_candidates
from pyrlm.kernels.twister import TwisterState
from pyrlm.linalg.qr import allocate_zeros
from pyrlm.solvers.elemental_fits import Sampler, fit_random_subset
from pyrlm.solvers.refinement import NO_COLUMN, RefinementOptions, compute_loss_ratio, refine_fit
from pyrlm.solvers.scale import MAD_FACTOR
from pyrlm.workspace import Block

# How a run over candidates ends. Any other value is the index of a column without any weight.
COMPLETED, EXACT_FIT, NO_SUBSET = NO_COLUMN, -2, -3
# The indices of `Shortlist.event_counts`
UNCONVERGED_SCALES, ZERO_SCALES = range(2)


class CandidateOptions(NamedTuple):
    refinement: RefinementOptions
    scale_tolerance: float
    max_scale_steps: int
    zero_tolerance: float
    """The largest |r| that counts as zero."""
    discounts_subset: bool
    """Whether an exact fit needs n − b(n − p) zero residuals. R's test needs over n/2."""
    stops_at_exact_fit: bool


class Shortlist(NamedTuple):
    coefficients: FloatArray
    """Shape (slots, p)."""
    scales: FloatArray
    event_counts: IntArray


@jit_inline
def _find_worst_slot(shortlist: Shortlist) -> int:
    worst = 0
    for slot in range(1, len(shortlist.scales)):
        worst = slot if shortlist.scales[slot] > shortlist.scales[worst] else worst
    return worst


@jit_inline
def _solve_scale(block: Block, options: CandidateOptions, scale: float, counts: IntArray) -> float:
    if scale == 0.0:
        counts[ZERO_SCALES] += 1
        return scale
    for _ in range(options.max_scale_steps):
        old = scale
        scale *= math.sqrt(compute_loss_ratio(block, options.refinement, scale))
        if abs(scale - old) <= options.scale_tolerance * old:
            return scale
    counts[UNCONVERGED_SCALES] += 1
    return scale


@jit_callee
def _offer_candidate(
    block: Block, options: CandidateOptions, shortlist: Shortlist, fit: FloatArray, scale: float
) -> int:
    """Refine `fit`, whose residuals `block` holds, and let it replace the worst slot if better."""
    if scale > 0.0:
        refined = refine_fit(block, options.refinement, fit, scale)
        if refined.aliased_column != NO_COLUMN:
            return refined.aliased_column
        fit, scale = refined.coefficients, refined.scale
    scales, worst = shortlist.scales, _find_worst_slot(shortlist)
    is_final = scale == 0.0 and options.stops_at_exact_fit
    if is_final or (
        scales[worst] > 0.0 and compute_loss_ratio(block, options.refinement, scales[worst]) < 1.0
    ):
        slot, counts = 0 if is_final else worst, shortlist.event_counts
        scales[slot] = 0.0 if is_final else _solve_scale(block, options, scale, counts)
        for j in range(block.p):
            shortlist.coefficients[slot, j] = fit[j]
    return EXACT_FIT if is_final else COMPLETED


@jit_callee
def _compute_start_scale(block: Block, options: CandidateOptions, guess: float) -> float:
    """Return 1.4826·median |r|, or 0 for an exact fit. `guess` affects only the speed."""
    low, high = select_order_statistic(block, block.n / 2, guess / MAD_FACTOR)
    if high <= options.zero_tolerance and options.discounts_subset:
        # The p rows of a subset always have zero residuals, and may be most of the rows.
        rank = block.n - (block.n - block.p) * options.refinement.target_mean_loss
        low, _ = select_order_statistic(block, float(math.ceil(rank)), 0.0)
        return low if low > options.zero_tolerance else 0.0
    return MAD_FACTOR * (low + high) / 2 if high > options.zero_tolerance else 0.0


@jit_kernel
def retest_scale(block: Block, options: CandidateOptions, scale: float) -> float:
    """Return the `scale` of a slot whose residuals `block` holds, or 0 if it fits them exactly."""
    start_scale = _compute_start_scale(block, options, scale)
    # R keeps a scale of 0 that held only within one group.
    is_replaced = start_scale == 0.0 or (scale == 0.0 and options.discounts_subset)
    return start_scale if is_replaced else scale


@jit_inline
def _copy_values(source: Any, target: Any) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@jit_kernel
def offer_random_subsets(
    block: Block,
    options: CandidateOptions,
    shortlist: Shortlist,
    sampler: Sampler,
    screen: Screen,
    state: TwisterState,
    count: int,
) -> int:
    """Offer the fits to `count` subsets. After `EXACT_FIT`, the first slot holds that fit."""
    fits, lanes = allocate_zeros(SIMD_WIDTH, block.p), allocate_lanes(block.p)
    saved_state, scale = np.empty_like(state), 0.0
    for start in range(0, count, SIMD_WIDTH):
        _copy_values(state, saved_state)
        size, drawn = min(SIMD_WIDTH, count - start), 0
        while drawn < size and fit_random_subset(sampler, state, fits[drawn]):
            drawn += 1
        is_rejected, worst_scale = broadcast(0.0), shortlist.scales[_find_worst_slot(shortlist)]
        if len(screen.products):
            for j in range(block.p):
                _copy_values(fits[:, j], lanes[j])
            is_rejected = screen_candidates(block, screen, lanes, worst_scale)
        store(lanes, 0, 0, is_rejected)

        for lane in range(drawn):
            if lanes[0, lane]:
                continue
            update_residuals(block, fits[lane])
            scale = _compute_start_scale(block, options, scale)
            status = _offer_candidate(block, options, shortlist, fits[lane], scale)
            if status != COMPLETED:  # R has drawn no subset after this one
                _copy_values(saved_state, state)
                for earlier in range(lane + 1):
                    fit_random_subset(sampler, state, fits[earlier])
                return status
        if drawn < size:
            return NO_SUBSET
    return COMPLETED


@jit_kernel
def offer_slots(
    block: Block, options: CandidateOptions, shortlist: Shortlist, source: Shortlist
) -> int:
    """Offer each slot of `source`, starting from its own scale."""
    for slot in range(len(source.scales)):
        fit, scale = source.coefficients[slot], source.scales[slot]
        update_residuals(block, fit)
        scale = retest_scale(block, options, scale)
        status = _offer_candidate(block, options, shortlist, fit, scale)
        if status != COMPLETED:
            return status
    return COMPLETED
