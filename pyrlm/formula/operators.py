"""R's arithmetic, comparisons and three-valued logic."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyrlm.formula.dates import apply_time_arithmetic, unify_times
from pyrlm.formula.values import (
    Factor,
    Numeric,
    Value,
    broadcast_lengths,
    make_logical,
    unify_levels,
)
from pyrlm.limits import MAX_RANGE_LENGTH


def _apply_arithmetic(operation: np.ufunc, left: Value, right: Value) -> Numeric:
    broadcast_lengths(left, right)
    if left.is_time or right.is_time:
        if isinstance(left, Factor) or isinstance(right, Factor):
            raise ValueError("arithmetic on a date and text needs as.Date() or as.POSIXct()")
        if not (left.column_names or right.column_names):
            return apply_time_arithmetic(operation, left, right)
    names = [value.column_names for value in (left, right) if value.column_names]
    if len(set(map(len, names))) > 1:
        raise ValueError("the matrices have different numbers of columns")
    # Transposed, so that a vector is recycled down each column of a matrix.
    result = operation(left.to_array().T, right.to_array().T).T
    return Numeric(result, column_names=max(names, key=any, default=()))


def _recode_to_ordered(left: Value, right: Value) -> list[Factor]:
    """Recode both operands of ``<`` to the levels of the one that is an ordered factor."""
    ordered = [v for v in (left, right) if isinstance(v, Factor) and v.kind == "ordered"]
    if not ordered:
        raise ValueError("text can only be compared with ==, != and %in%; for dates, use as.Date()")
    return [side.recode_to_fitted(ordered[0].levels) for side in unify_levels(left, right)]


def _compare_values(comparison: np.ufunc, left: Value, right: Value) -> Numeric:
    broadcast_lengths(left, right)
    left, right = unify_times(left, right)
    if isinstance(left, Numeric) and isinstance(right, Numeric):
        result = comparison(left.to_number_vector(), right.to_number_vector())
    else:
        is_equality = comparison in (np.equal, np.not_equal)
        a, b = unify_levels(left, right) if is_equality else _recode_to_ordered(left, right)
        result = comparison(a.codes, b.codes)
    return make_logical(result, left.is_missing() | right.is_missing())


def _combine_logicals(absorbing_value: bool, left: Value, right: Value) -> Numeric:
    """``|`` (absorbing TRUE) or ``&`` (absorbing FALSE), in R's three-valued logic."""
    broadcast_lengths(left, right)
    a, b = (make_logical(side.to_vector(), side.is_missing()).values for side in (left, right))
    is_absorbed = (a == absorbing_value) | (b == absorbing_value)
    return make_logical(
        is_absorbed == absorbing_value, ~is_absorbed & (left.is_missing() | right.is_missing())
    )


def _test_membership(left: Value, right: Value) -> Numeric:
    left, right = unify_times(left, right)
    if isinstance(left, Numeric) and isinstance(right, Numeric):
        is_member = np.isin(left.to_number_vector(), right.to_number_vector())
        return make_logical(is_member | (left.is_missing() & right.is_missing().any()))
    a, b = unify_levels(left, right)
    return make_logical(np.isin(a.codes, b.codes))


def _make_range(left: Value, right: Value) -> Numeric:
    if len(left) != 1 or len(right) != 1:
        raise ValueError("inside a function, : makes a range from one number to another")
    start, stop = left.to_vector()[0], right.to_vector()[0]
    if not abs(stop - start) < MAX_RANGE_LENGTH:
        raise ValueError(f"a range must have between 1 and {MAX_RANGE_LENGTH:,} numbers")
    # R includes `stop` within a tolerance of 1e-10.
    offsets = np.arange(int(abs(stop - start) + 1e-10) + 1)
    return Numeric(start + np.sign(stop - start) * offsets)


_ARITHMETIC: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC |= {"^": np.power, "%%": np.mod, "%/%": np.floor_divide}
_COMPARISONS: dict[str, np.ufunc] = {"==": np.equal, "!=": np.not_equal, "<": np.less}
_COMPARISONS |= {"<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}

BINARY_OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    **{symbol: partial(_apply_arithmetic, ufunc) for symbol, ufunc in _ARITHMETIC.items()},
    **{symbol: partial(_compare_values, ufunc) for symbol, ufunc in _COMPARISONS.items()},
    "|": partial(_combine_logicals, True),
    "&": partial(_combine_logicals, False),
    "%in%": _test_membership,
    ":": _make_range,
}

UNARY_OPERATORS: dict[str, Callable[[Value], Value]] = {
    "(": lambda value: value,
    "+": partial(_apply_arithmetic, np.multiply, Numeric(np.ones(1))),
    "-": partial(_apply_arithmetic, np.multiply, Numeric(-np.ones(1))),
    "!": lambda value: make_logical(value.to_vector() == 0, value.is_missing()),
}
