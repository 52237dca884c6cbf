"""R's ``[`` and ``[[`` on vectors, matrices and frames, and the functions that reshape matrices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, IntArray
from pyrlm.formula.deparse import format_names
from pyrlm.formula.values import Argument, Factor, Numeric, Value, broadcast_lengths, make_matrix
from pyrlm.limits import MAX_COLUMNS, check_matrix_size


class Subscript(NamedTuple):
    """The elements that an index selects."""

    indices: IntArray
    is_missing: BoolArray
    """For each, whether a logical index was NA there, which gives a missing value."""


def resolve_subscript(index: Argument, size: int, names: Sequence[str] = ()) -> Subscript:
    """Resolve an R index into a dimension of `size` elements. None selects all."""
    if index is None:
        indices = np.arange(size)
    elif index.kind == "logical":
        if len(index) not in (1, size):
            raise ValueError(f"the logical index has length {len(index)}, not {size}")
        mask = np.broadcast_to(index.to_vector(), size)
        indices = np.flatnonzero(mask != 0)
        return Subscript(indices=indices, is_missing=np.isnan(mask[indices]))
    elif index.is_missing().any():
        raise ValueError("the index has a missing value")
    elif isinstance(index, Factor):
        if index.kind != "text":
            raise ValueError(
                "R would index by a factor's codes; use as.character() or as.numeric()"
            )
        if unknown := [name for name in index.get_used_levels() if name not in names]:
            hint = f"; there are {format_names(names)}" if any(names) else ""
            raise ValueError(f"there is no column {unknown[0]!r}{hint}")
        indices = np.array([names.index(name) for name in index.to_strings()], dtype=np.intp)
    else:
        indices = _resolve_numbers(np.trunc(index.to_vector()), size)
    return Subscript(indices=indices, is_missing=np.zeros(len(indices), dtype=bool))


def _resolve_numbers(numbers: np.ndarray, size: int) -> IntArray:
    """Numbers count from 1, negative ones exclude, and 0 is ignored."""
    if (numbers < 0).any():
        if (numbers > 0).any():
            raise ValueError("the index mixes positive and negative numbers")
        return np.flatnonzero(~np.isin(np.arange(1, size + 1), -numbers))
    if (numbers > size).any():
        raise ValueError(f"the index {numbers.max():g} is out of bounds for length {size}")
    return np.asarray(numbers[numbers > 0] - 1, dtype=np.intp)


def take_rows(value: Value, rows: Subscript) -> Value:
    if isinstance(value, Factor):
        return replace(value, codes=np.where(rows.is_missing, -1, value.codes[rows.indices]))
    check_matrix_size(len(rows.indices), min(len(value.column_names), MAX_COLUMNS), "the result")
    result = value.take(rows.indices)
    result.values[rows.is_missing] = np.nan
    return result


def resolve_columns(index: Argument, names: Sequence[str]) -> list[int]:
    columns = resolve_subscript(index, len(names), names)
    if columns.is_missing.any() or not len(columns.indices):
        raise ValueError("the column index must select at least one column, and have no NA")
    return list(map(int, columns.indices))


def take_columns(value: Value, index: Argument) -> Value:
    """Select columns. A vector counts as a matrix of one column."""
    names = value.column_names or ("",)
    columns = resolve_columns(index, names)
    if len(names) == len(columns) == 1:
        return value
    if len(columns) > len(names):
        check_matrix_size(len(value), len(columns), "the result")
    values = value.to_array().reshape(len(value), -1)
    return make_matrix(values[:, columns], [names[column] for column in columns])


def as_vector(x: Value) -> Value:
    if isinstance(x, Factor):
        return replace(x, kind="text")
    return x if x.kind == "logical" else Numeric(x.to_numbers().ravel(order="F"))


def as_matrix(x: Value) -> Numeric:
    return make_matrix(x.to_numbers(), x.column_names)


def transpose(x: Value) -> Numeric:
    return make_matrix(x.to_numbers().reshape(len(x), len(x.column_names) or 1).T)


def bind_columns(values: Sequence[Value], names: Sequence[str]) -> Numeric:
    """R's ``cbind``. `names` has a name, or "", for each vector; a matrix keeps its own names."""
    if not values:
        raise ValueError("there are no columns")
    column_names = [*(v.column_names or [name]) for v, name in zip(values, names, strict=True)]
    row_count = broadcast_lengths(*values)
    if len(column_names) > len(values):
        check_matrix_size(row_count, len(column_names), "the result")
    arrays = [value.to_numbers() for value in values]
    columns = [np.broadcast_to(array, (row_count, *array.shape[1:])) for array in arrays]
    return make_matrix(np.column_stack(columns), column_names)
