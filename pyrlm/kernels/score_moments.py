"""The sums over the residuals from which R's `stddev` is computed."""

import numpy as np

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.elementwise import maximum, minimum, where
from pyrlm.jit.decorators import jit_inline, jit_kernel
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_add
from pyrlm.kernels.residuals import compute_weight
from pyrlm.losses import Loss

MAX_ABS_U = 1e150  # every ψ has reached its limit here, and the square is still finite

jit_inline(losses.compute_redescending_derivative)
compute_psi_derivative = jit_inline(losses.compute_psi_derivative)


@jit_kernel
def sum_score_moments(
    residuals: FloatArray, counts: FloatArray, scales: FloatArray, family: int, *constants: float
) -> FloatArray:
    """Return shape (4, m): Σ v, Σ v·ψ(u)², Σ v·ψ′(u) and Σ v·ψ′(u)², for each of m fits.

    `residuals` has shape (m, n), and so do the `counts` v, unless they are empty for 1. u is
    r/scale, or 0 at a scale of 0. `family` and `constants` are the fields of a `Loss`, which
    numba would take longer to unpack than this kernel runs.
    """
    loss, (m, n) = Loss(family, *constants), residuals.shape
    sums, tail = np.empty((4, m)), np.empty((2, SIMD_WIDTH))
    for fit in range(m):
        divisor = scales[fit] if scales[fit] > 0.0 else np.inf
        count = squares = slopes = slope_squares = broadcast(0.0)
        for i in range(0, n, SIMD_WIDTH):
            if i + SIMD_WIDTH <= n:
                r = load(residuals, fit, i)
                v = load(counts, fit, i) if len(counts) else broadcast(1.0)
            else:
                for lane in range(SIMD_WIDTH):
                    tail[0, lane] = tail[1, lane] = 0.0
                for lane in range(n - i):
                    tail[0, lane] = residuals[fit, i + lane]
                    tail[1, lane] = counts[fit, i + lane] if len(counts) else 1.0
                r, v = load(tail, 0, 0), load(tail, 1, 0)
            u = where(v > 0.0, maximum(minimum(r / divisor, MAX_ABS_U), -MAX_ABS_U), 1.0)
            score, slope = u * compute_weight(loss, u), compute_psi_derivative(loss, u)
            count, squares = count + v, squares + v * score * score
            slopes, slope_squares = slopes + v * slope, slope_squares + v * slope * slope
        sums[0, fit], sums[1, fit] = reduce_add(count), reduce_add(squares)
        sums[2, fit], sums[3, fit] = reduce_add(slopes), reduce_add(slope_squares)
    return sums
