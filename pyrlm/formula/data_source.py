"""Copy the columns of the data into `Numeric` and `Factor` values."""

from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrlm.array_types import IntArray
from pyrlm.formula.dates import convert_datetime64, convert_timedelta64
from pyrlm.formula.deparse import deparse_name, deparse_number, suggest_name
from pyrlm.formula.values import LOGICAL_LEVELS, Factor, Numeric, Value, make_matrix
from pyrlm.frames import Frame, is_frame, read_column

_NUMERIC_OBJECT_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_make_range_index = lru_cache(maxsize=64)(pd.RangeIndex)


class DataSource(Frame):
    """The data of a formula. A mapping takes its ``index`` from the first pandas entry read."""

    def read(self, path: tuple[str, ...]) -> Value:
        """Copy a column: `path` is ``("x",)`` for ``x``, and ``("d", "x")`` for ``d$x``."""
        name = path[0]
        if name not in self:
            hint = suggest_name(name, map(deparse_name, self.names))
            if len(path) > 1 and path[1] in self:
                hint = f"; write just {deparse_name(path[1])}"
            raise ValueError(f"the data has no column {deparse_name(name)}{hint}")
        column = self.get_column(name)
        if len(path) == 1:
            return self.read_aligned(column, name) if self.row_count is None else to_value(column)
        try:
            nested_source = DataSource(column)
        except TypeError:
            raise ValueError(f"{name} is not a frame or a mapping, so it has no $") from None
        value = nested_source.read(path[1:])
        self.merge_index(nested_source.index, name)
        return value

    def get_nested_names(self, path: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the column names of the entry at `path` if it is a frame or a mapping."""
        frame: Frame = self
        for name in path:
            entry = frame.get_column(name) if name in frame and frame.row_count is None else None
            if not (is_frame(entry) or isinstance(entry, Mapping)):
                return None
            frame = Frame(entry)
        return frame.names

    def restrict_rows(self, row_count: int, row_indices: IntArray) -> pd.Index:
        """Keep the row labels at `row_indices`, after indexing such as y[ok]. Return all labels."""
        has_index = self.index is not None and len(self.index) == row_count
        full_index = self.get_index(row_count) if has_index else pd.RangeIndex(row_count)
        self.index = full_index.take(row_indices)
        return full_index

    def read_aligned(self, column: object, name: str) -> Value:
        """Copy `column`, whose pandas index, if any, must equal that of the data."""
        if isinstance(column, (pd.Series, pd.DataFrame)):
            self.merge_index(column.index, name)
        return to_value(column)

    def merge_index(self, index: pd.Index | None, name: str) -> None:
        """Adopt the first index, and raise for a different one: rows are matched by position."""
        if self.index is None:
            self.index = index
        elif index is not None and not index.equals(self.index):
            raise ValueError(
                f"the index of {name} differs from that of the other data; align them, "
                "or pass .to_numpy() to match rows by position"
            )

    def get_index(self, row_count: int) -> pd.Index:
        return (_make_range_index(row_count) if self.index is None else self.index).view()


def to_value(column: Any) -> Value:
    """Copy an array, a Series, a numeric frame, a list or a scalar."""
    if type(column) is np.ndarray and column.dtype.kind == "f" and column.ndim == 1:
        return Numeric(column.astype(np.float64))
    if isinstance(column, (Numeric, Factor)):
        return column
    if is_frame(column):
        frame = Frame(column)
        return _stack_columns([to_value(frame.get_column(n)) for n in frame.names], frame.names)
    array = read_column(column)
    return _convert_numpy(array) if isinstance(array, np.ndarray) else _convert_pandas(array)


def _stack_columns(columns: list[Value], names: tuple[str, ...]) -> Numeric:
    arrays = [
        c.values for c in columns if isinstance(c, Numeric) and c.kind in ("numeric", "logical")
    ]
    if not columns or len(arrays) < len(columns):
        raise ValueError("a matrix or frame used as one term must have columns, all numeric")
    return make_matrix(np.column_stack(arrays), names)


def _convert_numpy(array: NDArray[Any]) -> Value:
    kind = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array.data.astype(object))
        return _convert_numpy(array)
    if array.ndim > 2:
        raise ValueError(f"an array of {array.ndim} dimensions is not a column or a matrix")
    if array.ndim == 2:
        return _stack_columns([_convert_numpy(column) for column in np.asarray(array).T], ())
    if kind in "fiub":
        values = np.array(array, dtype=np.float64, ndmin=1)
        return Numeric(values, kind="logical" if kind == "b" else "numeric")
    if kind in "Mm":
        return convert_datetime64(array) if kind == "M" else convert_timedelta64(array)
    return _convert_objects(np.atleast_1d(array).astype(object, copy=False))


def _convert_objects(array: NDArray[Any]) -> Value:
    element_type = pd.api.types.infer_dtype(array, skipna=True)
    if element_type == "string":
        return _convert_text(array)
    is_missing = pd.isna(array)
    if element_type in (*_NUMERIC_OBJECT_TYPES, "boolean") or is_missing.all():
        values = np.where(is_missing, np.nan, array).astype(np.float64)
        return Numeric(values, kind="logical" if element_type == "boolean" else "numeric")
    present = array[~is_missing]
    if all(isinstance(item, date | np.datetime64) for item in present):
        zones = {str(getattr(item, "tzinfo", None)) for item in present}
        return convert_datetime64(pd.to_datetime(array, utc=len(zones) > 1).array)
    if element_type in ("timedelta", "timedelta64"):
        return convert_timedelta64(pd.to_timedelta(array).to_numpy())
    type_name = " and ".join(sorted({type(item).__name__ for item in present}))
    return Numeric(np.where(is_missing, np.nan, 0.0), kind="unsupported", type_name=type_name)


def _convert_text(array: Any) -> Factor:
    codes, levels = pd.factorize(array)
    return Factor(codes=codes, levels=tuple(levels.tolist()))


def _convert_pandas(array: Any) -> Value:
    if isinstance(array, pd.Categorical):
        codes = array.codes.astype(np.intp)
        factor = Factor(codes=codes, levels=(), kind="ordered" if array.ordered else "factor")
        return factor.relabel([_format_level(level) for level in array.categories.tolist()])
    if isinstance(array.dtype, pd.StringDtype):
        return _convert_text(array)
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        return convert_datetime64(array)
    if array.dtype.kind in "fiub":
        values = array.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        return Numeric(values, kind="logical" if array.dtype.kind == "b" else "numeric")
    return _convert_objects(np.asarray(array, dtype=object))


def _format_level(level: object) -> str:
    if isinstance(level, bool):
        return LOGICAL_LEVELS[level]
    if isinstance(level, float) or (isinstance(level, int) and abs(level) < 10**15):
        return deparse_number(level)
    return str(level)
