"""Single passes over a block: residuals, robustness weights, and sums that add across blocks.

v is a row's case weight, and its term magnitude is |y| + Σ|xⱼβⱼ|, to which the roundoff in its
residual is proportional.
"""

from typing import Any

import numpy as np

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.elementwise import Vector, maximum, minimum, where
from pyrlm.jit.callback import invoke_callback
from pyrlm.jit.decorators import jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_add, sqrt, store
from pyrlm.linalg.cholesky import accumulate_gram
from pyrlm.linalg.wls import factor_weighted
from pyrlm.losses import CALLBACK, SQUARE, STORED, Loss
from pyrlm.workspace import RESIDUAL, STORED_WEIGHT, WEIGHT, Block, X, load_case_weights

type Change = tuple[float, float]
"""Σ(old − new)² and Σ old² of a vector that a pass has overwritten."""

DIFFERENCE_STEP = 2.0**-26
"""A fit needs only the weights of a user-defined psi, so ψ′ is a central difference of those."""
_MAX_SQUARABLE = 2.0**498

jit_inline(losses.compute_redescending_weight)
jit_inline(losses.compute_lqq_curvatures)
compute_weight, rho = jit_inline(losses.compute_weight), jit_inline(losses.rho)
jit_inline(losses.compute_rho_supremum)
compute_bounded_rho = jit_inline(losses.compute_bounded_rho)
compute_rho_slope = jit_inline(losses.compute_rho_slope)


@jit_inline
def compute_residuals(array: FloatArray, p: int, coefficients: FloatArray, i: int) -> Vector:
    """Return y − Xβ for rows i to i + 7 of a work array."""
    residuals = load(array, X + p, i)
    for j in range(p):
        residuals -= coefficients[j] * load(array, X + j, i)
    return residuals


@jit_inline
def _clip_for_squaring(values: Vector) -> Vector:
    return maximum(minimum(values, _MAX_SQUARABLE), -_MAX_SQUARABLE)


@jit_kernel
def update_residuals(block: Block, coefficients: FloatArray) -> Change:
    """Store the residuals of `coefficients`."""
    squared_change = squared_norm = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        new = compute_residuals(block.array, block.p, coefficients, i)
        old = _clip_for_squaring(load(block.array, RESIDUAL, i))
        store(block.array, RESIDUAL, i, new)
        change = old - _clip_for_squaring(new)
        squared_change += change * change
        squared_norm += old * old
    return reduce_add(squared_change), reduce_add(squared_norm)


@jit_kernel
def update_weights(block: Block, loss: Loss, scale: float) -> Change:
    """Store v·ψ(u)/u, for u = r/`scale`."""
    if loss.family == CALLBACK:
        invoke_callback(loss.c, scale)
    squared_change = squared_norm = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        new = load_case_weights(block, i)
        if loss.family == STORED or loss.family == CALLBACK:
            new *= load(block.array, STORED_WEIGHT, i)
        elif loss.family != SQUARE:
            new *= compute_weight(loss, load(block.array, RESIDUAL, i) * (1.0 / scale))
        old = load(block.array, WEIGHT, i)
        store(block.array, WEIGHT, i, new)
        squared_change += (old - new) * (old - new)
        squared_norm += old * old
    return reduce_add(squared_change), reduce_add(squared_norm)


@jit_kernel
def update_weights_and_factor(block: Block, loss: Loss, scale: float) -> tuple[FloatArray, Change]:
    """Run `update_weights`, and factor the block while its rows are still in the cache."""
    weight_change = update_weights(block, loss, scale)
    return factor_weighted(block), weight_change


@jit_kernel
def update_weights_and_gram(
    block: Block, loss: Loss, scale: float, response: int, is_downdate: bool
) -> tuple[FloatArray, Change]:
    """Run `update_weights`, then `accumulate_gram`."""
    weight_change = update_weights(block, loss, scale)
    return accumulate_gram(block, response, is_downdate), weight_change


@jit_kernel
def sum_losses(block: Block, family: int, cutoff: float) -> tuple[float, float]:
    """Return Σ v·ρ(t) and Σ v·t·ρ′(t), for t = r/`cutoff`."""
    loss_sum = slope_sum = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        t, v = load(block.array, RESIDUAL, i) * (1.0 / cutoff), load_case_weights(block, i)
        loss_sum += v * rho(family, t * t)
        slope_sum += v * compute_rho_slope(family, t * t)
    return reduce_add(loss_sum), reduce_add(slope_sum)


@jit_inline
def compute_psi_terms(u: Vector, weight: Vector, below: Vector, above: Vector) -> Any:
    """Return ψ(u)² and ψ′(u), from the weights at u and at u·(1 ∓ `DIFFERENCE_STEP`)."""
    score = u * weight
    return score * score, weight + (above - below) * (0.5 / DIFFERENCE_STEP)


@jit_kernel
def sum_psi_terms(block: Block, loss: Loss, scale: float) -> tuple[float, float, float]:
    """Return Σ v·ψ(u)², Σ v·ψ′(u) and Σ v·ψ′(u)², for u = r/`scale`."""
    score_squares = slope_sum = slope_squares = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        u = _clip_for_squaring(load(block.array, RESIDUAL, i) * (1.0 / scale))
        below = compute_weight(loss, u * (1.0 - DIFFERENCE_STEP))
        above = compute_weight(loss, u * (1.0 + DIFFERENCE_STEP))
        square, slope = compute_psi_terms(u, compute_weight(loss, u), below, above)
        v = load_case_weights(block, i)
        score_squares += v * square
        slope_sum += v * slope
        slope_squares += v * slope * slope
    return reduce_add(score_squares), reduce_add(slope_sum), reduce_add(slope_squares)


@jit_kernel
def sum_bounded_rho(block: Block, loss: Loss, scale: float) -> float:
    """Return Σ ρ(r/`scale`)/ρ(∞) for any redescending `loss`, without case weights."""
    loss_sum = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        loss_sum += compute_bounded_rho(loss, load(block.array, RESIDUAL, i) * (1.0 / scale))
    return float(reduce_add(loss_sum))


@jit_kernel
def sum_scores(block: Block) -> FloatArray:
    """Return shape (2, p + 1): Σ √w·r·z, then Σ √w·z², for each column z of [X | r]."""
    sums = np.empty((2, block.p + 1))
    for j in range(block.p + 1):
        products = squares = broadcast(0.0)
        for i in range(block.start, block.start + block.n, SIMD_WIDTH):
            z = load(block.array, X + j if j < block.p else RESIDUAL, i)
            weighted = sqrt(load(block.array, WEIGHT, i)) * z
            products += weighted * load(block.array, RESIDUAL, i)
            squares += weighted * z
        sums[0, j], sums[1, j] = reduce_add(products), reduce_add(squares)
    return sums


@jit_inline
def _compute_term_magnitudes(block: Block, coefficients: FloatArray, i: int) -> Vector:
    magnitudes = abs(load(block.array, X + block.p, i))
    for j in range(block.p):
        magnitudes += abs(coefficients[j] * load(block.array, X + j, i))
    return magnitudes


@jit_kernel
def count_large_terms(block: Block, coefficients: FloatArray, bound: float) -> tuple[float, float]:
    """Among the rows with y ≠ 0, return Σ v where the term magnitude is ≥ `bound`, and Σ v."""
    large_count = count = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        v = (abs(load(block.array, X + block.p, i)) > 0.0) * load_case_weights(block, i)
        large_count += where(_compute_term_magnitudes(block, coefficients, i) < bound, 0.0, v)
        count += v
    return reduce_add(large_count), reduce_add(count)


@jit_kernel
def sum_inlier_terms(block: Block, coefficients: FloatArray, cutoff: float) -> tuple[float, float]:
    """Return Σ v·(term magnitude) and Σ v over the rows with |r| ≤ `cutoff`, up to roundoff."""
    magnitude_sum = count = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        magnitude, v = _compute_term_magnitudes(block, coefficients, i), load_case_weights(block, i)
        is_inlier = abs(load(block.array, RESIDUAL, i)) - 1e-15 * magnitude <= cutoff
        magnitude_sum += where(is_inlier, v * magnitude, 0.0)
        count += is_inlier * v
    return reduce_add(magnitude_sum), reduce_add(count)


@jit_kernel
def sum_inverse_responses(block: Block) -> tuple[float, float]:
    """Return Σ 1/|y| over the rows with y ≠ 0, and their number."""
    inverse_sum = count = broadcast(0.0)
    for i in range(block.start, block.start + block.n, SIMD_WIDTH):
        abs_y = abs(load(block.array, X + block.p, i))
        inverse_sum += where(abs_y > 0.0, 1.0 / abs_y, 0.0)
        count += abs_y > 0.0
    return reduce_add(inverse_sum), reduce_add(count)
