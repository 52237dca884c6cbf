"""MASS's search over subsets of rows: fit each by least squares, and keep the first best."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.dispatch import fit_subsets, take_rows
from pyrlm.backends.memory import get_block
from pyrlm.backends.protocol import AnyBackend
from pyrlm.errors import SingularError
from pyrlm.jit.simd import SIMD_WIDTH
from pyrlm.kernels.screening import ROWS_PER_CHECK, RejectionBound
from pyrlm.kernels.subsets import draw_subsets, enumerate_subsets
from pyrlm.limits import MAX_SUBSETS
from pyrlm.losses import STEP
from pyrlm.rng import RRandom
from pyrlm.workspace import Block

ALL_SINGULAR = "'lqs' failed: all the samples were singular"
TIE_TOLERANCE = 1e-12  # subsets of one exact fit differ only by roundoff, and the first should win
_MAX_BATCH_SIZE = 5000
_MAX_COST_PER_BATCH = 2**33  # a second or two, after which Python handles Ctrl-C


class SubsetPlan(NamedTuple):
    size: int
    subset_count: int
    is_exhaustive: bool


class Candidate(NamedTuple):
    coefficients: FloatArray
    crit: float
    bound: RejectionBound
    """The bound that a later fit must satisfy to improve on this one."""


class SubsetSearchResult(NamedTuple):
    """The best subset's fit, with R's names. Only S refines it, and only S has a `scale`."""

    coefficients: FloatArray
    refined_coefficients: FloatArray
    crit: float
    scale: float
    bestone: IntArray
    sing: int


type CriterionEvaluator = Callable[
    [Block, FloatArray, Candidate | None], tuple[int, Candidate | None]
]
"""Takes the screening sample, a batch of fits (count, p) and the best candidate so far.

Returns the index of the last fit that improved on the best (or −1), and the best after the batch.
"""
type FitAdjuster = Callable[[Block, FloatArray, RejectionBound], None]
"""Modifies a batch of fits before evaluation, given the screening sample and the bound."""


def make_open_bound(n: int) -> RejectionBound:
    """Return the bound that rejects only singular subsets."""
    return RejectionBound(family=STEP, cutoff=math.inf, max_loss=math.inf, n=n)


def plan_subsets(
    n: int, p: int, psamp: int | None, nsamp: int | str, emit_warning: Callable[[str], None]
) -> SubsetPlan:
    """Resolve R's `psamp` and `nsamp` for an n × p design matrix."""
    size = psamp or p
    if size < p:
        emit_warning(f"'ps' must be at least 'p': psamp={size} has been raised to {p}")
        size = p
    # Above 40 the count exceeds every limit, and exact arithmetic on it is slow.
    possible_count = math.comb(n, min(size, n - size, 40)) if size <= n else 0
    is_exhaustive = nsamp == "exact" or (nsamp == "best" and possible_count < 5000)
    count = nsamp if isinstance(nsamp, int) else min(500 * size, 3000)
    if isinstance(nsamp, int) and nsamp > possible_count:
        emit_warning(f"only {possible_count} sets, so all sets will be tried")
        is_exhaustive = True
    count = possible_count if is_exhaustive or size > n else count
    if count > MAX_SUBSETS:
        raise ValueError(
            f"nsamp={nsamp!r} means more than {MAX_SUBSETS:,} subsets of {size} rows "
            f"out of {n}, which is the limit: give a smaller number"
        )
    return SubsetPlan(size=size, subset_count=count, is_exhaustive=is_exhaustive)


def generate_subsets(
    n: int, plan: SubsetPlan, rng: RRandom, first_batch_size: int, max_batch_size: int
) -> Iterator[IntArray]:
    """Yield the subsets of `plan` in R's order, in growing batches of shape (count, size)."""
    next_subset, yielded_count = np.arange(plan.size), 0
    while (remaining_count := plan.subset_count - yielded_count) > 0:
        count = min(first_batch_size + 2 * yielded_count, max_batch_size, remaining_count)
        batch = np.empty((count, plan.size), dtype=np.int64)
        yielded_count += count
        if plan.is_exhaustive:
            enumerate_subsets(next_subset, n, batch)
        else:
            draw_subsets(rng.runif(batch.size).reshape(batch.shape), n, batch)
        yield batch


@functools.lru_cache(maxsize=8)
def _draw_screening_indices(n: int) -> IntArray:
    # Not from R's stream: these rows affect how early a fit is rejected, never which is best.
    return np.random.default_rng(0).choice(n, min(n, max(4096, n // 16), 2**16), replace=False)


def search_subsets(
    backend: AnyBackend,
    plan: SubsetPlan,
    rng: RRandom,
    evaluate: CriterionEvaluator,
    adjust: FitAdjuster | None = None,
) -> SubsetSearchResult:
    """Return the first subset with the smallest criterion, unrefined."""
    n, p, is_block = backend.n, backend.p, type(backend) is Block
    is_small = is_block and n <= ROWS_PER_CHECK
    sample = get_block(backend) if is_small else take_rows(backend, _draw_screening_indices(n))
    best: Candidate | None = None
    bound, best_subset, singular_count = make_open_bound(n), np.arange(0), 0
    # On a block, a batch's fits and a pass for each tie are one call. Other backends split both.
    subset_cost = plan.size**2 + (plan.size * p**2 + 32 * n if is_block else 0)
    batch_size = min(max(_MAX_COST_PER_BATCH // subset_cost, SIMD_WIDTH), _MAX_BATCH_SIZE)
    # `adjust` applies one bound to a whole batch, and the bound falls fastest at the start.
    for subsets in generate_subsets(n, plan, rng, SIMD_WIDTH if adjust else batch_size, batch_size):
        fits = fit_subsets(backend, subsets)
        singular_count += int(np.count_nonzero(np.isnan(fits[:, 0])))
        if bound.cutoff > 0:
            if adjust:
                adjust(sample, fits, bound)
            index, best = evaluate(sample, fits, best)
            if best and index >= 0:
                bound, best_subset = best.bound, subsets[index]
    if best is None:
        cause = "" if plan.subset_count else f" ('psamp' and 'nsamp' allow none, from {n} rows)"
        raise SingularError(ALL_SINGULAR + cause)
    coefficients = best.coefficients.copy()
    return SubsetSearchResult(
        coefficients=coefficients,
        refined_coefficients=coefficients,
        crit=best.crit,
        scale=math.nan,
        bestone=np.sort(best_subset),
        sing=singular_count,
    )
