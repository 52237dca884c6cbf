"""The Gaussian log-likelihood and deviance, which R reports for a robust fit as for `lm`."""

import math
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.blockwise import map_row_blocks


def compute_gaussian_likelihood(residuals: Any, weights: Any) -> tuple[int, float, float]:
    """Return the number of rows of positive weight, √deviance, and the log-likelihood."""

    def sum_block(_: None, residuals: FloatArray, weights: Any) -> tuple[int, float, float]:
        if weights is None:
            return len(residuals), _compute_norm(residuals), 0.0
        positive = weights[weights > 0]
        norm = _compute_norm(residuals * np.sqrt(weights))
        return len(positive), norm, np.log(positive).sum()

    counts, norms, logs = zip(*map_row_blocks(sum_block, None, residuals, weights), strict=True)
    n, norm = sum(counts), math.hypot(*norms)
    log_norm = math.log(norm) if norm else -math.inf
    return n, norm, float(sum(logs)) / 2 - n * (log_norm + (math.log(math.tau / n) + 1) / 2)


def _compute_norm(values: FloatArray) -> float:
    """`hypot` is slow, so it is used only where the squares overflow or underflow."""
    norm = math.sqrt(values @ values)
    return norm if 1e-140 < norm < 1e140 else float(np.hypot.reduce(values, initial=0.0))
