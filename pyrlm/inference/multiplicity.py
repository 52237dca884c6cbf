"""P-values adjusted for multiple comparisons. A NaN stays NaN, and does not count as a test.

References
----------
Holm (1979), A simple sequentially rejective multiple test procedure. Scandinavian Journal of
Statistics 6(2).

Benjamini and Hochberg (1995), Controlling the false discovery rate. Journal of the Royal
Statistical Society B 57(1).
"""

import math

import numpy as np
lazy from scipy.special import ndtr

from pyrlm.array_types import FloatArray

ADJUSTMENTS = ("holm", "bonferroni", "BH", "none")
_NORMAL_STEP = 0.125
_NORMAL_NODES = np.arange(-9, 9.01, _NORMAL_STEP)
_MAX_RANGE = 60.0  # the probability of a larger range underflows
_BATCH_SIZE = 1024


def adjust_p_values(p_values: FloatArray, method: str) -> FloatArray:
    """Apply one of `ADJUSTMENTS` to each family along the last axis, as R's ``p.adjust`` does."""
    if method == "none":
        return p_values
    test_counts = np.count_nonzero(~np.isnan(p_values), axis=-1, keepdims=True)
    if method == "bonferroni":
        return np.asarray(np.minimum(p_values * test_counts, 1.0))
    order, ranks = np.argsort(p_values, axis=-1), np.arange(1, p_values.shape[-1] + 1)
    ascending = np.take_along_axis(p_values, order, axis=-1)  # NaN sorts last
    if method == "holm":
        monotone = np.maximum.accumulate(ascending * (test_counts + 1 - ranks), axis=-1)
    else:
        scaled = ascending * (test_counts / ranks)
        monotone = np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1]
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.minimum(monotone, 1.0), axis=-1)
    return adjusted


def compute_tukey_p_values(statistics: FloatArray, mean_count: int, df: float) -> FloatArray:
    """Return the upper tail of the studentized range of `mean_count` means at √2·|t|.

    SciPy's ``studentized_range`` takes milliseconds for each value, and returns 0 in the far tail.
    """
    ranges = math.sqrt(2) * np.abs(statistics.ravel())
    p_values = np.where(np.isnan(ranges) | (not df > 0), np.nan, ranges == 0)
    indices = np.flatnonzero((ranges > 0) & (ranges < math.inf) & (df > 0))
    for start in range(0, len(indices), _BATCH_SIZE):
        batch = indices[start : start + _BATCH_SIZE]
        if df > 1e9:
            p_values[batch] = _compute_range_tail(ranges[batch], mean_count)
        else:
            p_values[batch] = _compute_studentized_tail(ranges[batch], mean_count, df)
    return np.minimum(p_values, 1.0).reshape(statistics.shape)


@np.errstate(all="ignore")
def _compute_range_tail(ranges: FloatArray, k: int) -> FloatArray:
    """Return P(range of k normals > w) = k∫φ(z)·(Φ(z)ᵏ⁻¹ − (Φ(z) − Φ(z − w))ᵏ⁻¹)dz for each w.

    The trapezoidal rule converges geometrically for this integrand, whose mode is near w/2.
    """
    w = np.minimum(ranges, _MAX_RANGE)[:, None]
    z = _NORMAL_NODES + w / 2
    below = ndtr(z)
    conditional = -np.expm1((k - 1) * np.log1p(-np.minimum(ndtr(z - w) / below, 1.0)))
    integrals = np.vecdot(np.exp(-z * z / 2) * below ** (k - 1), conditional)
    return np.asarray(integrals * (k * _NORMAL_STEP / math.sqrt(math.tau)))


def _compute_studentized_tail(ranges: FloatArray, k: int, df: float) -> FloatArray:
    """Average `_compute_range_tail` at q·s over s² ~ χ²/df, for each q in `ranges`.

    The nodes lie on one lattice in log(q·s), so that all q share their inner integrals.
    """
    spread = 1 / math.sqrt(2 * df)  # the standard deviation of log s
    step = min(0.04, 0.6 * spread)
    offsets = np.arange(-int((9 * spread + 30 / max(df, 0.5)) / step), min(9 * spread, 9) / step)
    log_ranges = np.log(ranges)[:, None]
    log_modes = log_ranges - np.log(np.hypot(1, ranges * spread))[:, None]
    nodes = np.rint(log_modes / step) + offsets
    unique_nodes, inverse = np.unique(nodes, return_inverse=True)
    tails = _compute_range_tail(np.exp(unique_nodes * step), k)[inverse]

    def compute_density(log_s: FloatArray) -> FloatArray:
        return np.exp(df * (log_s - np.expm1(2 * log_s) / 2))

    total = compute_density(offsets * step).sum()
    return np.asarray(np.vecdot(tails, compute_density(nodes * step - log_ranges)) / total)
