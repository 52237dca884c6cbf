"""The difference between two fits, in the standard errors of R's `summary`.

The departures from R use it to decide and to report. It reads a backend, where `inference` needs a
finished fit, so that the batch kernel can call it.
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import sum_psi_terms
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee, jit_kernel
from pyrlm.solvers.irls import IrlsResult


@jit_kernel
def _compute_max_unscaled_difference(
    factor: FloatArray, first: FloatArray, second: FloatArray
) -> float:
    """Return the largest |firstⱼ − secondⱼ| / √(RᵀR)⁻¹ⱼⱼ, for the augmented `factor`."""
    p, max_difference = len(factor), 0.0
    row = np.empty(p)
    for j in range(p):
        squared_norm = 0.0  # of row j of R⁻¹, by forward substitution
        for k in range(j, p):
            row[k] = k == j
        for k in range(j, p):
            entry = row[k] / factor[k, k] if factor[k, k] else 0.0
            squared_norm += entry * entry
            for later in range(k + 1, p):
                row[later] -= entry * factor[k, later]
        if squared_norm > 0.0:
            difference = abs(first[j] - second[j]) / math.sqrt(squared_norm)
            max_difference = max(max_difference, difference)
    return max_difference


@jit_callee
def measure_difference(
    backend: AnyBackend, prior_factor: FloatArray, result: IrlsResult, other: FloatArray
) -> float:
    """Return the largest difference between a coefficient of `result` and that of `other`.

    The unit is the standard error of `result`, whose residuals `backend` must hold. An exact fit
    gives infinity.
    """
    if result.scale == 0.0:
        return math.inf
    n, p = backend.weight_sum, backend.p
    score_squares, slope_sum, slope_squares = sum_psi_terms(backend, result.loss, result.scale)
    mean = slope_sum / n
    correction = 1.0 + p * (slope_squares - slope_sum * mean) / ((n - 1.0) * n * mean * mean)
    stddev: float = (
        result.scale * math.sqrt(score_squares / max(n - p, 1e-300)) * correction / abs(mean)
    )
    return _compute_max_unscaled_difference(prior_factor, result.coefficients, other) / stddev
