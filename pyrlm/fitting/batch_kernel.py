"""Many small M estimates in one compiled call, so that each costs only its arithmetic."""

import math
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.jit.decorators import jit_callee, jit_inline, jit_kernel
from pyrlm.kernels.prior_weights import (
    apply_inverse_variances,
    attach_case_weights,
    is_valid_weight_sum,
)
from pyrlm.kernels.residuals import update_weights_and_factor
from pyrlm.linalg.equilibration import choose_column_divisors, compute_column_max_abs
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import LEAST_SQUARES
from pyrlm.model_data.batch import BatchInputArrays
from pyrlm.solvers.irls import IrlsOptions, IrlsResult, has_large_roundoff, run_irls
from pyrlm.solvers.iteration_limit import is_material_continuation
from pyrlm.solvers.roundoff import MIN_SCALE
from pyrlm.workspace import NO_CASE_WEIGHTS, Block, X, allocate_aligned, wrap_array


class BatchResultArrays(NamedTuple):
    """The results of m fits, along the first axis. Vectors of length n are not kept."""

    coefficients: FloatArray
    previous_coefficients: FloatArray
    is_aliased: BoolArray
    s: FloatArray
    iteration_counts: IntArray
    converged: BoolArray
    differs_from_r: BoolArray
    prior_r_factor: FloatArray
    blend: FloatArray


@jit_callee
def _load_problem(
    inputs: BatchInputArrays, index: int, weights: FloatArray, keeps_zeros: bool
) -> tuple[Block, bool]:
    """Return a problem's complete rows, and whether it drops any of weight 0. Fills `weights`."""
    p, row_count = inputs.x.shape[1], inputs.row_counts[index]
    array, n, has_dropped = allocate_aligned(X + p + 1, row_count), 0, False
    for i in range(row_count):
        y = inputs.y[inputs.starts[index, 1] + i]
        weight = inputs.weights[inputs.starts[index, 2] + i] if len(inputs.weights) else 1.0
        is_missing = math.isnan(y) or math.isnan(weight)
        array[X + p, n], weights[n], is_infinite = y, weight, math.isinf(y)
        for j in range(p):
            value = array[X + j, n] = inputs.x[inputs.starts[index, 0] + i, j]
            is_missing |= math.isnan(value)
            is_infinite |= math.isinf(value)
        has_dropped |= weight == 0.0 and not is_missing and not keeps_zeros
        # `fit_model` rejects infinity even at weight 0, so such a row stays, and is detected.
        n += not is_missing and (weight > 0.0 or keeps_zeros or is_infinite)
    for variable in range(X + p + 1):
        for i in range(n, array.shape[1]):
            array[variable, i] = 0.0
    return wrap_array(array, n, NO_CASE_WEIGHTS, np.empty(p + 1), np.empty(p + 1)), has_dropped


@jit_callee
def _scan_columns(block: Block) -> bool:
    """Fill the column statistics of `block`; return whether it is finite and needs no scaling."""
    column_max_abs, is_finite = compute_column_max_abs(block), True
    for j in range(block.p + 1):
        block.column_max_abs[j] = column_max_abs[j]
        is_finite &= not math.isnan(column_max_abs[j])
    return is_finite and not choose_column_divisors(column_max_abs, block.column_scales)


@jit_callee
def _is_any_set(mask: BoolArray) -> bool:
    is_any_set = False
    for is_set in mask:
        is_any_set |= is_set
    return is_any_set


@jit_callee
def preprocess_block(
    block: Block, weights: FloatArray, are_case_weights: bool
) -> tuple[bool, Block, FloatArray, FloatArray]:
    """Apply the prior `weights`, which may be empty.

    Returns whether the problem is regular, and then its block, its factor and least squares.
    """
    is_regular, has_weights = block.n > block.p, len(weights) > 0
    while True:  # the rank is checked before the weights are applied, and again after
        is_regular &= _scan_columns(block)
        factor, _ = update_weights_and_factor(block, LEAST_SQUARES, 1.0)
        least_squares, is_aliased = solve_factor(factor)
        is_regular &= not _is_any_set(is_aliased)
        if not (is_regular and has_weights):
            return is_regular, block, factor, least_squares
        if are_case_weights:
            block = attach_case_weights(block, weights)
        else:
            apply_inverse_variances(block, weights)
        is_regular, has_weights = is_valid_weight_sum(block.weight_sum, block.p), False


@jit_inline
def is_regular_result(result: IrlsResult) -> bool:
    """Return whether `result` needs none of the steps that follow IRLS in an estimator."""
    has_scale = MIN_SCALE < result.scale < math.inf
    return has_scale and not (_is_any_set(result.is_aliased) or has_large_roundoff(result))


@jit_kernel
def fit_regular_problems(
    inputs: BatchInputArrays,
    start: int,
    stop: int,
    options: IrlsOptions,
    continuation: IrlsOptions,
    are_case_weights: bool,
    out: BatchResultArrays,
) -> None:
    """Run IRLS from least squares on problems `start` to `stop`, and store the regular results.

    The others (singular, exact, extreme or invalid) keep 0 iterations, and go to `fit_model`.
    `continuation` is the result of `make_continuation_options`.
    """
    for index in range(start, stop):
        weights = np.empty(inputs.row_counts[index])
        block, has_dropped = _load_problem(inputs, index, weights, options.strict_r)
        weights = weights[: block.n if len(inputs.weights) else 0]
        is_regular, block, prior_factor, least_squares = preprocess_block(
            block, weights, are_case_weights
        )
        if not is_regular:
            continue
        result = run_irls(block, options, least_squares, 0.0, least_squares)
        iteration_count, has_departed = len(result.conv), result.has_tiny_units
        if continuation.maxit and not result.converged and not result.false_convergence_iteration:
            fit = result.coefficients
            continued = run_irls(block, continuation, fit, result.scale, fit)
            if is_material_continuation(block, prior_factor, result, continued):
                result, has_departed = continued, True
                iteration_count += len(continued.conv)
        is_false = result.false_convergence_iteration > 0
        if not is_regular_result(result) or (is_false and not result.converged):
            continue
        out.s[index], out.iteration_counts[index] = result.scale, iteration_count
        out.converged[index] = result.converged
        out.differs_from_r[index] = has_dropped or has_departed or is_false
        for j in range(block.p):
            out.coefficients[index, j] = result.coefficients[j]
            out.previous_coefficients[index, j] = result.previous_coefficients[j]
            for k in range(block.p):
                out.prior_r_factor[index, j, k] = prior_factor[j, k]
