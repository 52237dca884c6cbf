"""The S stage of `lmrob`: its search options, and the departures from R for exact fits."""

import numpy as np

from pyrlm.backends.dispatch import update_residuals
from pyrlm.backends.memory import get_block
from pyrlm.backends.protocol import AnyBackend
from pyrlm.estimators.lmrob_control import Control
from pyrlm.linalg.triangular import EPSILON
from pyrlm.losses import Loss
from pyrlm.rng import RRandom, get_unsigned_state, set_unsigned_state
from pyrlm.solvers.fast_s import (
    SearchOptions,
    SEstimate,
    compute_zero_tolerance,
    search_s_estimate,
)
from pyrlm.solvers.refinement import RefinementOptions
from pyrlm.solvers.shortlist import CandidateOptions, retest_scale
from pyrlm.workspace import RESIDUAL, WEIGHT, Block, get_columns

_MIN_SPARE_GROUP_ROWS = 10


def run_s_stage(
    backend: AnyBackend, control: Control, loss: Loss, strict_r: bool, rng: RRandom
) -> tuple[SEstimate, dict[str, str]]:
    """Return the S estimate, and the message of each departure from R by name."""
    block, departures, state = get_block(backend), {}, get_unsigned_state(rng)
    options = _build_search_options(block, control, loss, strict_r)
    estimate = search_s_estimate(backend, options, state)
    if estimate.scale == 0 and not strict_r:
        tolerance = compute_zero_tolerance(block, control.zero_tol)
        corrected = options.candidate._replace(zero_tolerance=tolerance, discounts_subset=True)
        update_residuals(backend, estimate.coefficients)
        if retest_scale(block, corrected, 0.0):
            options, state = options._replace(candidate=corrected), get_unsigned_state(rng)
            estimate = search_s_estimate(backend, options, state)
            departures["false exact fit"] = (
                "R would report an exact fit, with a scale and standard errors of 0: its test of "
                "zero residuals grows with mean |y|, and counts the p rows of a subset. This fit's "
                f"S scale is {estimate.scale * block.column_scales[-1]:.4g}"
            )
    set_unsigned_state(rng, state)

    if options.group_count and control.n_group <= block.p + _MIN_SPARE_GROUP_ROWS:
        estimate.messages.append(
            "'control$n.group' is not much larger than 'p', probably too small"
        )
    if estimate.scale == 0:
        estimate.messages.append("S-estimated scale == 0:  Probably exact fit; check your data")
    return estimate, departures


def _build_search_options(
    block: Block, control: Control, loss: Loss, strict_r: bool
) -> SearchOptions:
    is_large = block.n > control.fast_s_large_n
    if is_large and control.groups * control.n_group > block.n:
        raise ValueError("'groups * n.group' must be smaller than 'n' for 'large_n' algorithm")
    if is_large and control.n_group <= block.p:
        raise ValueError("'control$n.group' must be larger than 'p' for 'large_n' algorithm")
    mean_abs_y = float(np.abs(get_columns(block)[-1]).sum()) / block.n
    refinement = RefinementOptions(
        loss=loss, max_steps=control.k_fast_s, tolerance=0.0, target_mean_loss=control.bb,
        strict_r=strict_r,
    )  # fmt: skip
    candidate = CandidateOptions(
        refinement=refinement,
        scale_tolerance=control.scale_tol,
        max_scale_steps=control.maxit_scale,
        zero_tolerance=control.zero_tol * mean_abs_y,
        discounts_subset=False,
        stops_at_exact_fit=not is_large,
    )
    return SearchOptions(
        candidate=candidate,
        subset_count=control.n_resample,
        slot_count=control.best_r_s,
        empty_slot_scale=1e20 * mean_abs_y,
        pivot_tolerance=control.solve_tol,
        max_restarts=control.mts if control.subsampling == "simple" else 0,
        max_steps=control.k_max,
        tolerance=control.refine_tol,
        group_count=control.groups if is_large else 0,
        group_size=control.n_group,
    )


def store_exact_weights(block: Block, control: Control, strict_r: bool) -> dict[str, str]:
    """Store weight 1 for the zero residuals in `block` and 0 for the others; return departures."""
    magnitudes = np.abs(block.array[RESIDUAL, : block.n])
    r_weights = (magnitudes <= 16 * EPSILON * magnitudes.max()) & magnitudes.any()
    weights = (
        r_weights if strict_r else magnitudes <= compute_zero_tolerance(block, control.zero_tol)
    )
    block.array[WEIGHT, : block.n] = weights
    if (count := np.count_nonzero(weights != r_weights)) == 0:
        return {}
    message = (
        f"R's weights for an exact fit depend on rounding, and {count} of them would be wrong. "
        "Here every row on the fit has weight 1"
    )
    return {"exact fit weights": message}
