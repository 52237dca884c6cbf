"""The four diagnostic panels. Each function draws all but the points, and returns those."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.plotting.points import GUIDE_STYLE, OUTLIER_THRESHOLD, Points, set_titles

_STANDARDIZED = "Standardised residuals"


class PlotData(NamedTuple):
    """Vectors over the rows that were fitted."""

    indices: IntArray
    labels: Any
    fitted_values: FloatArray
    residuals: FloatArray
    standardized: FloatArray
    weights: FloatArray
    leverages: FloatArray
    """Each row's leverage if it had full weight."""
    mean_leverage: float
    """p/n."""


def _prepare_residuals(data: PlotData, ax: Any) -> Points:
    ax.axhline(0, **GUIDE_STYLE)
    set_titles(ax, "Residuals against fitted values", "Fitted values", "Residuals")
    return Points(x=data.fitted_values, y=data.residuals)


def _prepare_qq(data: PlotData, ax: Any) -> Points:
    values = data.standardized
    n = np.count_nonzero(~np.isnan(values))
    offset = 3 / 8 if n <= 10 else 1 / 2  # R's ppoints
    quantiles = np.full(len(values), np.nan)
    quantiles[np.argsort(values)[:n]] = ndtri((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))
    ax.axline((0, 0), slope=1, **GUIDE_STYLE)
    set_titles(ax, "Normal Q-Q", "Normal quantiles", _STANDARDIZED)
    return Points(x=quantiles, y=values)


def _prepare_weights(data: PlotData, ax: Any) -> Points:
    for level in (0, 1):
        ax.axhline(level, **GUIDE_STYLE)
    ax.locator_params(axis="x", integer=True)
    set_titles(ax, "Robustness weights", "Row", "Weight")
    return Points(x=data.indices.astype(np.float64), y=data.weights)


def _prepare_leverage(data: PlotData, ax: Any) -> Points:
    ax.axhline(0, **GUIDE_STYLE)
    for limit in (-OUTLIER_THRESHOLD, OUTLIER_THRESHOLD):
        ax.axhline(limit, linestyle=":", **GUIDE_STYLE)
    if (threshold := 2 * data.mean_leverage) < data.leverages.max():
        ax.axvline(threshold, linestyle=":", **GUIDE_STYLE)
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    set_titles(ax, "Residuals against leverage", "Leverage at full weight", _STANDARDIZED)
    return Points(x=data.leverages, y=data.standardized)


DIAGNOSTICS: dict[str, Callable[[PlotData, Any], Points]] = {
    "residuals": _prepare_residuals,
    "qq": _prepare_qq,
    "weights": _prepare_weights,
    "leverage": _prepare_leverage,
}
