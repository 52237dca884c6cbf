"""Confidence levels: their validation, critical values and labels."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Any

lazy from scipy.special import stdtrit

from pyrlm.r_format import format_numbers
from pyrlm.validation.scalars import validate_number


def validate_level(level: Any) -> float:
    if not 0 < validate_number("level", level) < 1:
        raise ValueError(f"'level' must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def compute_critical_value(level: Any, df: float = math.inf) -> float:
    """Return the half-width of a two-sided t interval, in standard errors; normal for df = ∞."""
    tail = (1 - validate_level(level)) / 2
    return -(NormalDist().inv_cdf(tail) if df == math.inf else float(stdtrit(df, tail)))


def format_limit_labels(level: float) -> list[str]:
    """Return R's labels of the two limits, such as ``"2.5 %"`` and ``"97.5 %"``."""
    return list(_format_percentages(float(level)))


@lru_cache(maxsize=16)
def _format_percentages(level: float) -> tuple[str, ...]:
    percentages = format_numbers([50 - 50 * level, 50 + 50 * level], 3, scientific=False)
    return tuple(f"{percentage} %" for percentage in percentages)
