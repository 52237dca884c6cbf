"""The one reader of data frames: pandas directly, and Polars and Arrow through narwhals.

Every entry point reads columns through `read_column`, so that a null, a category, a large integer
or a time zone has the same meaning in each library.
"""

import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import narwhals
lazy import pandas as pd


class Frame:
    """The named columns of an eager data frame, a mapping or a list of records.

    ``index`` is None except for pandas. ``row_count`` is None for a mapping, whose entries need
    not be columns. Raises TypeError for any other ``data``.
    """

    def __init__(self, data: Any) -> None:
        self.index: pd.Index | None = None
        self.row_count: int | None = None
        if type(data) is list and is_record_list(data):
            data = pd.DataFrame([dict(record) for record in data])
        if isinstance(data, pd.DataFrame):
            self.index, self.row_count = data.index, len(data.index)
            labels: Any = data.columns.array  # Arrow lists strings faster than pandas does
            is_arrow = isinstance(labels, pd.arrays.ArrowStringArray)
            self._keys = labels.__arrow_array__().to_pylist() if is_arrow else data.columns.tolist()
        elif isinstance(data, (dict, Mapping)):
            self._keys = list(data)
        elif is_frame(data):
            self.row_count = len(data)
            self._keys = getattr(data, "column_names", None) or data.columns
        else:
            raise TypeError(
                "the data must be a data frame (pandas, Polars or Arrow; collect a lazy one "
                f"first), a mapping of columns or a list of records, not {type(data).__name__}"
            )
        self._data = data
        self.names = tuple(map(str, self._keys))
        self._positions = {name: position for position, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def get_column(self, name: str) -> Any:
        """Return the column `name`, which must occur once, for `read_column`."""
        if len(self._positions) < len(self.names) and self.names.count(name) > 1:
            raise ValueError(f"the data has more than one column named {name!r}")
        return self.get_column_at(self._positions[name])

    def get_column_at(self, position: int) -> Any:
        # Building a Series takes a third as long as a small fit, so use pandas' array getter.
        if self.row_count is not None and hasattr(type(self._data), "_get_column_array"):
            return self._data._get_column_array(position)
        is_arrow = self.row_count is not None and hasattr(self._data, "column_names")
        return self._data[position if is_arrow else self._keys[position]]

    def to_pandas(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Copy the columns `names`, or all. The scalars of a mapping are broadcast."""
        columns = {name: self.get_column(name) for name in (self.names if names is None else names)}
        if self.row_count is None and all(map(pd.api.types.is_scalar, columns.values())):
            return pd.DataFrame(columns, index=pd.RangeIndex(1))
        arrays = {name: read_column(c) if is_arrow_column(c) else c for name, c in columns.items()}
        index = (
            self.index
            if self.index is not None or self.row_count is None
            else range(self.row_count)
        )
        return pd.DataFrame(arrays, index=index, copy=True)


def is_frame(data: object) -> bool:
    """Whether `data` is an eager pandas, Polars or Arrow frame."""
    return hasattr(type(data), "columns") and hasattr(type(data), "__arrow_c_stream__")


def is_record_list(data: object) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(r, Mapping) for r in data)


def is_arrow_column(column: object) -> bool:
    """Whether `column` is a Polars or Arrow column, or a pandas one with an Arrow dtype."""
    if type(column).__module__.startswith("pandas"):
        return isinstance(getattr(column, "dtype", None), pd.ArrowDtype)
    is_arrow = hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")
    return is_arrow and not is_frame(column)


def read_column(column: Any) -> Any:
    """Convert a column, a list or a scalar to a NumPy or pandas array, which may share memory."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, (float, int, np.generic)):
        return np.array([column])
    if isinstance(column, (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)):
        if isinstance(column.dtype, np.dtype):
            return np.asarray(getattr(column, "values", column))
        column = getattr(column, "array", column)
        if not isinstance(column.dtype, pd.ArrowDtype):
            return column
        column = column.__arrow_array__()
    if (
        (polars := sys.modules.get("polars"))
        and isinstance(column, polars.Series)
        and column.dtype.is_float()
    ):
        return column.to_numpy()  # wrapping it would take as long as a small fit
    if isinstance(column, list | tuple | range) or pd.api.types.is_scalar(column):
        # With dtype=object, NumPy does not convert a NaN among strings to "nan".
        return np.array(column, dtype=object, ndmin=1)
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(column, pyarrow.Array):
        column = pyarrow.chunked_array([column])
    series = narwhals.from_native(column, allow_series=True, pass_through=True)
    if not isinstance(series, narwhals.Series):
        raise ValueError(f"a {type(column).__name__} is not a column")
    return _read_series(series)


def _read_series(series: narwhals.Series[Any]) -> Any:
    """Convert a Polars or Arrow column. `to_numpy` alone loses levels, zones and integer bits."""
    dtype = series.dtype
    if isinstance(dtype, narwhals.Enum):
        codes = series.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, pd.Index(dtype.categories))
    if dtype == narwhals.Categorical and not series.implementation.is_polars():
        return series.to_native().to_pandas().array
    if dtype in (narwhals.String, narwhals.Categorical):  # a Polars Categorical has no level order
        # Through Arrow, no Python string is created for each row.
        text = series.cast(narwhals.String)
        return pd.array(text.to_arrow() if find_spec("pyarrow") else text.to_numpy(), dtype="str")
    if isinstance(dtype, narwhals.Datetime) and dtype.time_zone is not None:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype == narwhals.Boolean and series.null_count():
        return pd.array(series.to_numpy(), dtype="boolean")
    return series.to_numpy()
