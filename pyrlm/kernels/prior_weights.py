"""Application of prior weights to a block."""

import math

from pyrlm.array_types import FloatArray
from pyrlm.jit.decorators import jit_callee, jit_kernel
from pyrlm.kernels.order_statistics import sum_weights_below
from pyrlm.limits import MAX_CASE_WEIGHT_SUM
from pyrlm.workspace import CASE_WEIGHT, RESIDUAL, Block, X, wrap_array


@jit_callee
def is_valid_weight_sum(weight_sum: float, p: int) -> bool:
    """Return whether a sum of case weights exceeds p by more than roundoff, and is in range."""
    return p * (1 + 1e-12) < weight_sum <= MAX_CASE_WEIGHT_SUM


@jit_kernel
def attach_case_weights(block: Block, weights: FloatArray) -> Block:
    """Store the case `weights`; return the block with their correctly rounded sum."""
    array, approximate_sum = block.array, 0.0
    for i in range(block.n):
        array[CASE_WEIGHT, i], array[RESIDUAL, i] = weights[i], 0.0
        approximate_sum += weights[i]
    block = wrap_array(array, block.n, approximate_sum, block.column_max_abs, block.column_scales)
    weight_sum, _, _ = sum_weights_below(block, 0.0)
    return wrap_array(array, block.n, weight_sum, block.column_max_abs, block.column_scales)


@jit_kernel
def apply_inverse_variances(block: Block, weights: FloatArray) -> None:
    """Multiply each row of [X | y] by the square root of its weight. Overwrites the residuals."""
    array = block.array
    for i in range(block.start, block.start + block.n):
        array[RESIDUAL, i] = math.sqrt(weights[i])
    for j in range(X, X + block.p + 1):
        for i in range(block.start, block.start + block.n):
            array[j, i] *= array[RESIDUAL, i]
