"""The design-adaptive scale of `lmrob`'s D stage.

References
----------
Koller and Stahel (2011), Sharpening Wald-type inference in robust regression for small samples.
Computational Statistics and Data Analysis 55(8).
"""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.kernels.residuals import update_weights
from pyrlm.losses import Loss
from pyrlm.psi import Psi
from pyrlm.solvers.normal_moments import (
    build_hermite_rule,
    compute_kappa,
    compute_psi_moments,
    find_roots,
)
from pyrlm.workspace import RESIDUAL, WEIGHT, Block

_CELLS_PER_BATCH = 2**15  # keeps the quadrature grids in the cache


def solve_tau(hat_values: FloatArray, loss: Loss, node_count: int) -> FloatArray:
    """Return each row's τ: the scale of its residual's distribution, given its leverage."""
    psi, (z, probabilities) = Psi(loss=loss), build_hermite_rule(node_count)
    kappa, (mean_square, mean_slope) = compute_kappa(loss, node_count), compute_psi_moments(loss)
    own_error, other_errors = np.repeat(z, node_count), np.tile(z, node_count)
    own_score, grid_probabilities = (
        own_error * psi(own_error),
        np.kron(probabilities, probabilities),
    )

    def solve_batch(h: FloatArray) -> FloatArray:
        spread = np.sqrt(h * (1 - h) * mean_square)
        residuals = (
            own_error + (np.outer(spread, other_errors) - np.outer(h, own_score)) / mean_slope
        )

        def evaluate(tau: FloatArray) -> FloatArray:
            u = residuals / tau[:, None]
            return np.asarray((psi(u) * (u * u - kappa)) @ grid_probabilities)

        return find_roots(evaluate, np.where(h < 0.9, 0.15, 1 / 16), np.full(len(h), 1.1), "tau")

    distinct, inverse = np.unique(hat_values, return_inverse=True)
    batches = np.array_split(distinct, len(distinct) * node_count**2 // _CELLS_PER_BATCH + 1)
    return np.concatenate([solve_batch(batch) for batch in batches if len(batch)])[inverse]


def solve_adaptive_scale(
    block: Block,
    loss: Loss,
    tau: FloatArray,
    kappa: float,
    max_steps: int,
    tolerance: float,
    strict_r: bool,
) -> float:
    """Solve Σ W(r/(τs))·(r² − κτ²s²) = 0 for s, from the weights in `block`; NaN on failure.

    The residuals and weights of `block` are overwritten.
    """
    residuals, weights = block.array[RESIDUAL, : block.n], block.array[WEIGHT, : block.n]
    squares = np.array([np.minimum(residuals * residuals, 1e300), kappa * tau * tau])
    floor = tolerance / block.column_scales[-1] * strict_r  # R's stops too early in tiny units
    residuals /= tau
    scale = math.sqrt(np.divide(*squares @ weights))
    for _ in range(max_steps):
        update_weights(block, loss, scale)
        old, scale = scale, math.sqrt(np.divide(*squares @ weights))
        if abs(scale - old) < tolerance * max(floor, old):
            return scale
    return math.nan
