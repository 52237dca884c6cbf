"""Functions of a whole column. They are stateful: ``I(x - mean(x))`` keeps the fitted mean."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula.values import Argument, Factor, Numeric, StateCache, Value, to_boolean, to_choice


def sum_exactly(values: FloatArray, divisor: int = 1) -> float:
    """Return the correctly rounded sum of `values` over `divisor`, on every platform.

    R sums in extended precision, which decides ``x > mean(x)`` for a value at the mean. Each pass
    splits off high-order parts whose sum is exact (ExtractVector of Rump, Ogita and Oishi, 2008).
    """
    if not np.abs(values).max(initial=0.0) < 1e290:
        return float(np.sum(values / divisor))
    total = Fraction()
    while max_abs := np.abs(values).max(initial=0.0):
        shift = math.ldexp(1.0, math.frexp(max_abs)[1] + (len(values) + 2).bit_length())
        high_parts = (values + shift) - shift
        total += Fraction(high_parts.sum())
        values = values - high_parts
    return float(total / divisor)


def compute_mean(values: FloatArray) -> float:
    return sum_exactly(values, len(values)) if len(values) else math.nan


def wrap_like(values: FloatArray, x: Value) -> Numeric:
    """Return `values` with the time type of `x`, if any, so that the mean of dates is a date."""
    return replace(x, values=values) if isinstance(x, Numeric) and x.is_time else Numeric(values)


def make_statistic(
    compute: Callable[[FloatArray], Any], min_count: int = 1, keeps_type: bool = True
) -> Callable[..., Numeric]:
    """Make the R function of a statistic, which is NA for fewer than `min_count` values."""

    def compute_statistic(cache: StateCache, x: Value, *, na_rm: Argument = None) -> Numeric:
        def fit_state() -> float:
            values = x.to_number_vector()
            values = values[~np.isnan(values)] if to_boolean(na_rm, "na.rm") else values
            return float(compute(values)) if len(values) >= min_count else np.nan

        result = np.array([cache(fit_state)])
        return wrap_like(result, x) if keeps_type else Numeric(result)

    return compute_statistic


def quantile(
    cache: StateCache, x: Value, probs: Argument = None, na_rm: Argument = None
) -> Numeric:
    def fit_state() -> FloatArray:
        if x.is_missing().all() or (x.is_missing().any() and not to_boolean(na_rm, "na.rm")):
            raise ValueError("missing values need na.rm = TRUE, and some values must be present")
        levels = np.linspace(0, 1, 5) if probs is None else probs.to_vector()
        return np.asarray(np.nanquantile(x.to_number_vector(), levels))

    return wrap_like(cache(fit_state), x)


def rank(
    cache: StateCache, x: Value, na_last: Argument = None, ties_method: Argument = None
) -> Numeric:
    """Rank `x` among the fitted values. By default missing values rank last, as in R."""

    def fit_state() -> tuple[tuple[str, ...] | None, FloatArray]:
        if isinstance(x, Factor):
            levels = x.sort_used_levels()
            return levels, np.sort(x.recode(levels).codes[~x.is_missing()].astype(np.float64))
        return None, np.sort(x.to_number_vector()[~x.is_missing()])

    levels, fitted = cache(fit_state)
    values = (
        x.to_number_vector() if levels is None else x.to_factor().recode_to_fitted(levels).codes
    )
    lowest, highest = (
        np.searchsorted(fitted, values) + 1.0,
        np.searchsorted(fitted, values, "right"),
    )
    method = to_choice(ties_method, "ties.method", ("average", "min", "max", "first"))
    ranks = {"min": lowest, "max": highest + 0.0}.get(method, (lowest + highest) / 2)
    if method == "first":
        order = np.argsort(values, kind="stable")
        ranks[order] = (
            lowest[order] + np.arange(len(x)) - np.searchsorted(values[order], values[order])
        )
    is_missing = x.is_missing()
    if isinstance(na_last, Factor) and na_last.levels == ("keep",):
        return Numeric(np.where(is_missing, np.nan, ranks))
    if to_boolean(na_last, "na.last", default=True):
        return Numeric(np.where(is_missing, len(fitted) + np.cumsum(is_missing), ranks))
    return Numeric(np.where(is_missing, np.cumsum(is_missing), ranks + is_missing.sum()))


def seq_along(cache: StateCache, along_with: Value) -> Numeric:
    """Number the elements from 1, on new data too."""
    count = len(along_with) * (len(along_with.column_names) or 1)
    cache(lambda: count)  # records that the result depends on the set of rows
    return Numeric(np.arange(1.0, count + 1))
