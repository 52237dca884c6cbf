"""Ties between fits in which one row determines a coefficient.

If no two rows of a factor level agree, a criterion that rejects outliers is the same whichever of
them is fitted. That row may be an outlier, so the level moves to its median row.
"""

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.linalg.triangular import compute_whitening
from pyrlm.workspace import WEIGHT, Block, get_case_weights, get_columns


def find_single_row_directions(block: Block, factor: FloatArray) -> FloatArray:
    """Return (k, p) directions that each change the fitted value of one weighted row, by 1."""
    whitening = compute_whitening(factor, block.column_max_abs)
    whitened = get_columns(block)[:-1].T @ whitening.T
    squared_norms = np.einsum("ij,ij->i", whitened, whitened)
    has_full_leverage = block.array[WEIGHT, : block.n] * squared_norms > 1 - 1e-9
    directions: FloatArray = whitened[has_full_leverage] @ whitening
    directions /= squared_norms[has_full_leverage, None]
    # Roundoff in a direction would grow with the step, which is as large as the outlier.
    magnitudes = np.abs(directions) * block.column_max_abs[:-1]
    directions[magnitudes < 1e-13 * magnitudes.max(axis=1, keepdims=True)] = 0.0
    return directions


def move_to_median(block: Block, coefficients: FloatArray, direction: FloatArray) -> FloatArray:
    """Move `coefficients` along `direction`, to the weighted median of the rows that it affects."""
    x, y = get_columns(block)[:-1].T, get_columns(block)[-1]
    effects = x @ direction
    affected = np.flatnonzero(np.abs(effects) > 1e-6)
    weights = get_case_weights(block)[affected] * np.abs(effects[affected])
    if not 0 < weights.sum() < np.inf:  # a row near the overflow threshold
        return coefficients
    # Zero the dominant coefficient along `direction` first. If it is near 1e20, residuals computed
    # from it lose all significant digits to cancellation.
    dominant = np.argmax(np.abs(direction) * block.column_max_abs[:-1])
    origin = coefficients - coefficients[dominant] * (direction / direction[dominant])
    steps = (y[affected] - x[affected] @ origin) / effects[affected]
    step = np.quantile(steps, 0.5 - 1e-6, weights=weights, method="inverted_cdf")
    return np.asarray(origin + step * direction)
