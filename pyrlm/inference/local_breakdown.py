"""robustbase's check for a coefficient whose rows have mostly been rejected.

References
----------
Koller and Stahel (2017), Nonsingular subsampling for regression S estimators with categorical
predictors. Computational Statistics 32(2).
"""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.estimators.lmrob_control import Control
from pyrlm.inference.inputs import InferenceInputs
from pyrlm.inference.lmrob_covariance import select_weighted_rows
from pyrlm.linalg.triangular import EPSILON

HEADINGS = ("N.nonzero", "N.rejected", "Ratio", "Mean.RobWeight")


class OutlierStatistics(NamedTuple):
    names: tuple[str, ...]
    """``"Overall"``, then each column that has zeros."""
    table: list[tuple[float, ...]]
    """A row of `HEADINGS` for each name, over the rows in which that column is not zero."""
    eps_outlier: float
    eps_x: float


def compute_outlier_statistics(
    fit: InferenceInputs, names: tuple[str, ...], control: Control
) -> OutlierStatistics:
    columns = select_weighted_rows(fit).T
    weights = fit.w if fit.counts is None else fit.w[fit.counts]
    # One column at a time stays in the cache.
    minima, maxima = zip(*((each.min(), each.max()) for each in map(np.abs, columns)), strict=True)
    eps_outlier = 0.1 / len(weights) if control.eps_outlier is None else control.eps_outlier
    eps_x = EPSILON**0.75 * float(max(maxima)) if control.eps_x is None else control.eps_x
    has_zeros = [smallest <= eps_x for smallest in minima]
    groups = [weights, *(weights[np.abs(each) > eps_x] for each in compress(columns, has_zeros))]
    kept_names = names if fit.is_aliased is None else compress(names, ~fit.is_aliased)
    return OutlierStatistics(
        names=("Overall", *compress(kept_names, has_zeros)),
        table=[_summarize_weights(group, eps_outlier) for group in groups],
        eps_outlier=eps_outlier,
        eps_x=eps_x,
    )


def _summarize_weights(weights: FloatArray, eps_outlier: float) -> tuple[float, ...]:
    count, rejected_count = len(weights), int(np.count_nonzero(weights < eps_outlier))
    divisor = count or math.nan
    return count, rejected_count, rejected_count / divisor, float(weights.sum()) / divisor


def describe_local_breakdown(statistics: OutlierStatistics, control: Control, stages: str) -> str:
    """Return R's warning, or "" if no row of `statistics` reaches a limit."""
    names = [
        f"'{name}'"
        for name, (_, _, ratio, mean) in zip(statistics.names, statistics.table, strict=True)
        if ratio >= control.warn_limit_reject or mean <= control.warn_limit_meanrw
    ]
    if not names:
        return ""
    subject = "coefficient" if len(names) == 1 else f"{len(names)} coefficients"
    advice = " Use lmrob argument 'setting=\"KS2014\"' to avoid this problem."
    return (
        f"Detected possible local breakdown of {stages}-estimate in {subject} {', '.join(names)}."
        + advice * (control.setting != "KS2014")
    )
