"""The checks of `fit_model`. They take NumPy and Dask arrays alike."""

import math
from itertools import compress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.errors import SingularError
from pyrlm.estimators.base import Estimator
from pyrlm.kernels.prior_weights import is_valid_weight_sum
from pyrlm.limits import MAX_CASE_WEIGHT_SUM, MAX_DYNAMIC_RANGE
from pyrlm.linalg.wls import solve_factor
from pyrlm.model_data.single import ModelData
from pyrlm.validation.arrays import check_column_count


def check_shape(data: ModelData, estimator: Estimator) -> None:
    n, p = data.x.shape
    check_column_count(p)
    if n < p:
        cause = f"{p} columns need at least {p} rows, and there are {n}"
        raise SingularError(f"{estimator.singular_message} ({cause})")


def _get_column(data: ModelData, j: int) -> tuple[Any, str, str]:
    """Return column j of [X | y], the name of its argument, and words that locate it in that."""
    if j == len(data.names):
        return data.y, "'y'", ""
    return data.x[:, j], "'x'", f" of column {data.names[j]!r}"


def check_values(data: ModelData, column_max_abs: FloatArray) -> None:
    """Raise ValueError for the first value that is not finite; `column_max_abs` is NaN there."""
    if math.isnan(sum(column_max_abs.tolist())):
        values, argument, column = _get_column(data, int(np.isnan(column_max_abs).argmax()))
        row = int(np.isfinite(values).argmin())
        value, label = float(values[row]), row if data.labels is None else data.labels[row]
        if np.isfinite(values[row]):  # in a wider type than float64
            raise ValueError(f"{argument} holds a value beyond the range of a double")
        hint = "; a formula leaves such rows out" if math.isnan(value) else ""
        raise ValueError(f"NA/NaN/Inf in {argument}: {value} in row {label}{column}{hint}")


@np.errstate(under="ignore")
def check_dynamic_range(data: ModelData) -> None:
    """Raise ValueError for a column whose median would underflow once it is equilibrated."""
    for j in range(len(data.names) + 1):
        values, argument, column = _get_column(data, j)
        magnitudes = abs(values)
        is_nonzero = magnitudes > 0
        tiny_count = (is_nonzero & (magnitudes < magnitudes.max() / MAX_DYNAMIC_RANGE)).sum()
        if (2 * tiny_count >= is_nonzero.sum()) & (tiny_count > 0):
            raise ValueError(
                f"the dynamic range of {argument} is too large for float64: "
                f"{float(magnitudes.max()):g} in row {int(magnitudes.argmax())}{column} is over "
                f"{MAX_DYNAMIC_RANGE:g} times the median nonzero absolute value"
            )


def check_rank(data: ModelData, estimator: Estimator, factor: FloatArray) -> str:
    """Describe the aliased columns of `factor`, or raise SingularError if none are allowed."""
    _, is_aliased = solve_factor(factor)
    if True not in is_aliased.tolist():
        return ""
    names = ", ".join(map(repr, compress(data.names, is_aliased)))
    aliasing = f" (zero, or within 1e-7 of a combination of earlier columns: {names})"
    if estimator.requires_full_rank:
        raise SingularError(
            f"{estimator.singular_message}{aliasing}. "
            "Drop such a column, or centre it if it varies little about a large mean"
        )
    return (
        aliasing + ". lqs adds a column of ones unless intercept=False" * data.has_added_intercept
    )


def check_weights(
    estimator: Estimator, are_case_weights: bool, weight_sum: float, row_count: int, p: int
) -> None:
    if are_case_weights and not is_valid_weight_sum(weight_sum, p):
        raise ValueError(
            f"case 'weights' count rows, so their sum must be above the {p} coefficients "
            f"(and at most {MAX_CASE_WEIGHT_SUM:g}), but it is {weight_sum:g}"
        )
    if row_count < p or weight_sum == 0:
        cause = f"too few rows have positive 'weights' for {p} columns"
        raise SingularError(f"{estimator.singular_message} ({cause})")
