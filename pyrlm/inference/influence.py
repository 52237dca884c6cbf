"""The influence of each row on one fit. A vector is lazy if the fit's rows are."""

from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.blockwise import compute_r_factor, map_rows
from pyrlm.elementwise import multiply_optional
from pyrlm.inference.inputs import InferenceInputs, compute_total_weights
from pyrlm.inference.likelihood import compute_gaussian_likelihood
from pyrlm.linalg.triangular import (
    EPSILON,
    compute_leverages,
    compute_squared_norms,
    invert_r_factor,
)

_RELATIVE_ROUNDOFF = 1e-11
_COEFFICIENT_ROUNDOFF = 100 * EPSILON
FULL_LEVERAGE = 1 - 1e-10


def compute_case_leverage(hat: FloatArray, counts: FloatArray | None) -> FloatArray:
    """Return the leverage of one case of each row; NaN if it determines its own fitted value."""
    leverage = hat if counts is None else hat / np.maximum(counts, 1.0)
    return np.where(leverage < FULL_LEVERAGE, leverage, np.nan)


def compute_hat_values(fit: InferenceInputs) -> Any:
    """Return the leverages in the last weighted solve."""
    weights = compute_total_weights(fit)
    r_inverse = invert_r_factor(compute_r_factor(fit.x, weights), fit.is_aliased)
    return map_rows(lambda x, weights: compute_leverages(x, weights, r_inverse), fit.x, weights)


def compute_inclusive_leverages(fit: InferenceInputs, robustness_weights: Any) -> Any:
    """Return the leverage that one case of each row would have if its weight w were 1.

    By the Sherman-Morrison formula it is g/(1 + (1 − w)g), with g = xᵀ(XᵀWX)⁻¹x.
    """
    r_factor = compute_r_factor(fit.x, compute_total_weights(fit))
    r_inverse = invert_r_factor(r_factor, fit.is_aliased)

    def compute_block(x: FloatArray, w: FloatArray, precisions: Any) -> Any:
        g = multiply_optional(compute_squared_norms(x, r_inverse), precisions)
        return 1 / (1 / g + (1 - w))  # also right where g overflows

    return map_rows(compute_block, fit.x, robustness_weights, fit.precisions)


def find_nonzero_residuals(x: Any, wresid: Any, precisions: Any, coefficients: FloatArray) -> Any:
    """Return the mask of a block's residuals that exceed the roundoff of an exact fit."""
    roots = None if precisions is None else np.sqrt(precisions)
    magnitudes = multiply_optional(np.matvec(np.abs(x), np.abs(coefficients)), roots)
    # The roundoff of the coefficients reaches every row, even one whose own terms are 0.
    shared_roundoff = _COEFFICIENT_ROUNDOFF * np.median(magnitudes, axis=-1, keepdims=True)
    return np.abs(wresid) > _RELATIVE_ROUNDOFF * magnitudes + shared_roundoff


def standardize_residuals(fit: InferenceInputs, hat: Any) -> Any:
    """Return r / (s·√(1 − h)). An exact fit gives 0 for a zero residual, and ±∞ otherwise."""
    s, coefficients = fit.s, fit.coefficients

    def standardize_block(x: Any, wresid: Any, hat: Any, counts: Any, precisions: Any) -> Any:
        u = wresid / s
        if s == 0:
            u[~find_nonzero_residuals(x, wresid, precisions, coefficients)] = 0.0
        u /= np.sqrt(1 - compute_case_leverage(hat, counts))
        return u if counts is None else np.where(counts > 0, u, np.nan)

    return map_rows(standardize_block, fit.x, fit.wresid, hat, fit.counts, fit.precisions)


def compute_cooks_distances(fit: InferenceInputs, hat: Any, standardized: Any) -> Any:
    """Return e²·h / (p·(1 − h)) for the standardized residual e; 0 for a row without weight."""
    rank = fit.rank

    def compute_block(_: None, hat: FloatArray, e: FloatArray, counts: Any) -> Any:
        h = compute_case_leverage(hat, counts)
        return np.where(h == 0, 0.0, e * e * h / (rank * (1 - h)))

    return map_rows(compute_block, None, hat, standardized, fit.counts)


@np.errstate(all="ignore")
def compute_deletion_sigmas(residuals: FloatArray, weights: Any, hat: FloatArray, rank: int) -> Any:
    """Return the leave-one-out residual standard deviations, as R's ``lm.influence`` does."""
    n, norm, _ = compute_gaussian_likelihood(residuals, weights)
    fraction = multiply_optional(np.square(residuals / (norm or 1.0)), weights) / (1 - hat)
    return norm * np.sqrt((1 - np.where(hat < 1, fraction, 0.0)) / (n - rank - 1))
