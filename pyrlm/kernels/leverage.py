"""Selection of rows by their leverage."""

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import where
from pyrlm.jit.decorators import jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_max, store
from pyrlm.workspace import WEIGHT, Block, X, allocate_aligned, load_case_weights

type ImportantRows = tuple[int, IntArray, FloatArray]
"""The number of rows scanned; the indices of the selected rows; their importances or leverages."""


@jit_kernel
def find_important_rows(block: Block, whitening: FloatArray, threshold: float) -> ImportantRows:
    """Select the rows whose importance exceeds `threshold`.

    The importances sum to 1: half in proportion to the case weight v, and half to the leverage
    v·‖whitening @ x‖², for the lower triangular (p, p) matrix `whitening`.
    """
    indices, importances = np.empty(block.n, dtype=np.int64), np.empty(block.n)
    lanes, count = allocate_aligned(1, SIMD_WIDTH), 0
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        squared_norm = broadcast(0.0)
        for j in range(block.p):
            whitened = broadcast(0.0)
            for k in range(j + 1):
                whitened += whitening[j, k] * load(block.array, X + k, i)
            squared_norm += whitened * whitened
        v = load_case_weights(block, i)
        importance = v * (0.5 / block.weight_sum + squared_norm * (0.5 / block.p))
        if reduce_max(importance) > threshold:
            store(lanes, 0, 0, importance)
            for lane in range(SIMD_WIDTH):
                if lanes[0, lane] > threshold:
                    indices[count], importances[count] = i - block.start + lane, lanes[0, lane]
                    count += 1
    return block.n, indices[:count], importances[:count]


@jit_inline
def _get_pivot(block: Block, factor: FloatArray, j: int) -> float:
    """An aliased column is unconstrained, so a row in which it is nonzero gets a huge leverage."""
    pivot: float = factor[j, j] if factor[j, j] > 0.0 else 1e-8 * block.column_max_abs[j]
    return pivot


@jit_inline
def _bound_leverage(block: Block, factor: FloatArray) -> float:
    """Return an upper bound on every xᵀ(RᵀR)⁻¹x, from the largest absolute value of each column."""
    bounds, squared_norm = np.empty(block.p), 0.0
    for j in range(block.p):
        bound = block.column_max_abs[j]
        for k in range(j):
            bound += abs(factor[k, j]) * bounds[k]
        bounds[j] = bound / _get_pivot(block, factor, j)
        squared_norm += bounds[j] * bounds[j]
    return squared_norm


@jit_kernel
def find_high_leverage_rows(
    block: Block, factor: FloatArray, threshold: float, is_rejected_only: bool
) -> ImportantRows:
    """Select the rows with xᵀ(RᵀR)⁻¹x over `threshold`: all, or those whose stored weight is 0."""
    row_count = 0 if _bound_leverage(block, factor) <= threshold else block.n
    indices, leverages = np.empty(row_count, dtype=np.int64), np.empty(row_count)
    whitened, count = allocate_aligned(block.p, SIMD_WIDTH), 0
    for i in range(block.start, block.start + row_count, SIMD_WIDTH):
        is_eligible = load_case_weights(block, i) > 0.0
        if is_rejected_only:
            is_eligible *= load(block.array, WEIGHT, i) <= 0.0
        if reduce_max(is_eligible) == 0.0:
            continue
        squared_norm = broadcast(0.0)
        for j in range(block.p):  # forward substitution
            entry = load(block.array, X + j, i)
            for k in range(j):
                entry -= factor[k, j] * load(whitened, k, 0)
            entry *= 1.0 / _get_pivot(block, factor, j)
            store(whitened, j, 0, entry)
            squared_norm += entry * entry
        store(whitened, 0, 0, where(is_eligible, squared_norm, 0.0))
        for lane in range(SIMD_WIDTH):
            if whitened[0, lane] > threshold:
                indices[count], leverages[count] = i - block.start + lane, whitened[0, lane]
                count += 1
    return block.n, indices[:count], leverages[:count]
