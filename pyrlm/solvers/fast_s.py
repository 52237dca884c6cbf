"""The fast S algorithm, on the path and the random stream of ``robustbase::lmrob.S``.

References
----------
Salibián-Barrera and Yohai (2006), A fast algorithm for S-regression estimates. Journal of
Computational and Graphical Statistics 15(2).
"""

from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import take_rows, update_residuals
from pyrlm.backends.memory import estimate_iteration_cost, get_block
from pyrlm.backends.protocol import AnyBackend
from pyrlm.errors import SingularError
from pyrlm.kernels.candidate_screening import Screen, compute_column_products
from pyrlm.kernels.twister import TwisterState
from pyrlm.linalg.triangular import EPSILON
from pyrlm.solvers import shortlist as candidates
from pyrlm.solvers.elemental_fits import create_sampler, draw_rows
from pyrlm.solvers.refinement import NO_COLUMN, Refinement, refine_fit
from pyrlm.solvers.scale import MAD_FACTOR
from pyrlm.solvers.shortlist import CandidateOptions, Shortlist
from pyrlm.workspace import Block, get_columns

_COST_PER_CALL = 10**9  # about 0.1 s; Ctrl-C is handled between calls
_ROUNDOFF_UNITS = 256
_LARGE_N_FAILURE = (
    "Fast S large n strategy failed. Use control parameter 'fast.s.large.n = Inf'. A rare factor "
    "level is missing from a group of rows; here that control is fast_s_large_n=math.inf"
)


class SearchOptions(NamedTuple):
    candidate: CandidateOptions
    subset_count: int
    slot_count: int
    empty_slot_scale: float
    pivot_tolerance: float
    max_restarts: int
    """As in `Sampler`."""
    max_steps: int
    tolerance: float
    group_count: int
    """0 searches all rows together."""
    group_size: int


class SEstimate(NamedTuple):
    coefficients: FloatArray
    scale: float
    converged: bool
    iteration_count: int
    """R's ``k.iter``."""
    residual_coefficients: FloatArray
    """Shape (slots, p): those of each slot's last residuals. R reports the last slot's."""
    unconverged_count: int
    has_false_convergence: bool
    messages: list[str]


def check_aliased_column(column: int) -> None:
    if column != NO_COLUMN:
        raise SingularError(
            f"DGELS: weighted design matrix not of full rank (column {column + 1}). All rows that "
            "determine that coefficient have a robustness weight of 0; try setting='KS2014'"
        )


def search_s_estimate(
    backend: AnyBackend, options: SearchOptions, state: TwisterState
) -> SEstimate:
    """Return the S estimate, and advance the random `state`."""
    block, messages, counts = get_block(backend), list[str](), np.zeros(2, dtype=np.int64)

    def create_shortlist() -> Shortlist:
        return Shortlist(
            coefficients=np.zeros((options.slot_count, block.p)),
            scales=np.full(options.slot_count, options.empty_slot_scale),
            event_counts=counts,
        )

    shortlist, is_exact = create_shortlist(), False
    if options.group_count:
        rows = draw_rows(state, block.n, options.group_count * options.group_size)
        pooled = take_rows(block, rows)
        for group_rows in np.split(rows, options.group_count):
            group_list = create_shortlist()
            _search_subsets(take_rows(block, group_rows), options, group_list, state, messages)
            check_aliased_column(
                candidates.offer_slots(pooled, options.candidate, shortlist, group_list)
            )
    else:
        is_exact = _search_subsets(block, options, shortlist, state, messages)

    messages += counts[candidates.UNCONVERGED_SCALES] * [
        f"find_scale() did not converge in 'maxit.scale' (= {options.candidate.max_scale_steps}) "
        f"iterations with tol={options.candidate.scale_tolerance:g}, last rel.diff=0"
    ]
    messages += counts[candidates.ZERO_SCALES] * [
        "find_scale(*, initial_scale = 0 <= 0) -> final scale = 0"
    ]
    if is_exact:
        return SEstimate(
            coefficients=shortlist.coefficients[0], scale=0.0, converged=False,
            iteration_count=options.max_steps, residual_coefficients=shortlist.coefficients[:1],
            unconverged_count=0, has_false_convergence=False, messages=messages,
        )  # fmt: skip
    return _refine_slots(backend, options, shortlist, messages)


def _search_subsets(
    block: Block,
    options: SearchOptions,
    shortlist: Shortlist,
    state: TwisterState,
    messages: list[str],
) -> bool:
    """Fill `shortlist` from the subsets of `block`; return whether an exact fit ended that."""
    sampler, zero_row = create_sampler(block, options.pivot_tolerance, options.max_restarts)
    if zero_row is not None and block.p > 1:
        messages.append(
            f" Skipping design matrix equilibration (DGEEQU): row {zero_row + 1} is exactly zero."
        )
    refinement = options.candidate.refinement
    products, positions = compute_column_products(block)
    screen = Screen(
        products=products,
        positions=positions,
        loss=refinement.loss,
        step_count=refinement.max_steps,
        target_loss=(block.n - block.p) * refinement.target_mean_loss,
        mad_factor=MAD_FACTOR,
        zero_tolerance=options.candidate.zero_tolerance,
    )
    cost = estimate_iteration_cost(block.n, block.p) * (refinement.max_steps + 1)
    step = _COST_PER_CALL // cost + 1
    for start in range(0, options.subset_count, step):
        count = min(step, options.subset_count - start)
        status = candidates.offer_random_subsets(
            block, options.candidate, shortlist, sampler, screen, state, count
        )
        if status == candidates.EXACT_FIT:
            return True
        if status == candidates.NO_SUBSET:
            raise SingularError(_describe_missing_subset(options, sampler.column_multipliers))
        check_aliased_column(status)
    return False


def _describe_missing_subset(options: SearchOptions, column_multipliers: FloatArray) -> str:
    if options.group_count and (np.isinf(column_multipliers).any() or not options.max_restarts):
        return _LARGE_N_FAILURE
    cause = (
        f"Too many singular resamples ('mts' = {options.max_restarts}). Use "
        "subsampling='nonsingular'"
        if options.max_restarts
        else "could not find non-singular subsample. Rescale 'x', or lower 'solve_tol'"
    )
    return f"C function R_lmrob_S() exited prematurely: {cause}"


def _refine_slots(
    backend: AnyBackend, options: SearchOptions, shortlist: Shortlist, messages: list[str]
) -> SEstimate:
    refinement = options.candidate.refinement._replace(
        max_steps=options.max_steps, tolerance=options.tolerance
    )
    results = []
    for fit, scale in zip(shortlist.coefficients, shortlist.scales.tolist(), strict=True):
        update_residuals(backend, fit)
        if (scale := candidates.retest_scale(get_block(backend), options.candidate, scale)) == 0:
            results.append(
                Refinement(
                    coefficients=fit, previous_coefficients=fit, scale=0.0, changes=np.empty(0),
                    step_count=1, converged=True,
                )
            )  # fmt: skip
            break
        results.append(refine_fit(backend, refinement, fit, scale))
        check_aliased_column(results[-1].aliased_column)

    best = min(results, key=lambda result: result.scale)
    unconverged_count = sum(not result.converged for result in results)
    return SEstimate(
        coefficients=best.coefficients,
        scale=float(best.scale),
        converged=not unconverged_count,
        iteration_count=max(result.step_count - int(result.converged) for result in results),
        residual_coefficients=np.array(
            [
                each.previous_coefficients if each.converged else each.coefficients
                for each in results
            ]
        ),
        unconverged_count=unconverged_count,
        has_false_convergence=any(result.false_convergence_step for result in results),
        messages=messages,
    )


def compute_zero_tolerance(block: Block, tolerance: float) -> float:
    """Return the largest |r| that counts as zero, which no outlier or shift of y inflates.

    R's is `tolerance`·mean |y|. This is `tolerance` times the spread of y about its median, or the
    roundoff of a typical response.
    """
    y = get_columns(block)[-1]
    roundoff = _ROUNDOFF_UNITS * EPSILON * _compute_nonzero_median(y)
    return max(tolerance * _compute_nonzero_median(y - np.median(y)), roundoff)


def _compute_nonzero_median(values: FloatArray) -> float:
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0
