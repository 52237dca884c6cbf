"""Data frames from R's ``.rds`` and ``.RData`` files, which the ``rdata`` package parses."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.errors import import_extra
from pyrlm.readers.cells import FileFormatError

type Attributes = Mapping[str, Any]


def _to_floats(values: Any) -> FloatArray:
    floats = np.ma.filled(np.ma.asarray(values).astype(np.float64), np.nan)
    # R's NA is a signaling NaN, on which NumPy's arithmetic warns.
    return np.where(np.isnan(floats), np.nan, floats)


def _build_factor(codes: Any, attributes: Attributes) -> Any:
    # addNA() makes NA a level, which R prints as "NA" in the names of coefficients.
    levels = ["NA" if level is None else str(level) for level in attributes["levels"]]
    indices = np.nan_to_num(_to_floats(codes)).astype(np.intp) - 1
    is_ordered = "ordered" in attributes["class"]
    return pd.Categorical.from_codes(indices, pd.Index(levels), ordered=is_ordered)


def _build_dates(days: Any, attributes: Attributes) -> Any:
    return pd.to_datetime(np.floor(_to_floats(days)), unit="D").array


def _build_times(seconds: Any, attributes: Attributes) -> Any:
    # Without a time zone, a column of midnights would count in days, and R counts in seconds.
    times = pd.to_datetime(np.round(_to_floats(seconds) * 1e6), unit="us", utc=True)
    return times.tz_convert(str(attributes.get("tzone", [""])[0]) or "UTC").array


def _build_integer64(doubles: Any, attributes: Attributes) -> Any:
    """The bit64 package stores integers in the bits of doubles."""
    integers = np.array(doubles).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _split_columns(name: str, value: Any) -> list[tuple[str, Any]]:
    """Return named one-dimensional columns. A matrix or frame is split as ``write.csv`` does."""
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return [(name, value)]
    if isinstance(value, list | Mapping):
        return [(name, pd.Series(list(value), dtype=object).array)]
    if value.ndim == 1:
        array = value if isinstance(value, np.ndarray) else np.asarray(value)
        if array.dtype.kind == "f":
            return [(name, _to_floats(array))]
        if not isinstance(array, np.ma.MaskedArray):
            return [(name, array)]
        column: Any = pd.array(array.data)
        column[np.ma.getmaskarray(array)] = None
        return [(name, column)]
    frame = _matrix_to_frame(value)
    if frame.shape[1] == 1:
        return [(name, frame.iloc[:, 0].array)]
    return [(f"{name}.{label}", column.array) for label, column in frame.items()]


def _matrix_to_frame(matrix: Any) -> pd.DataFrame:
    frame = pd.DataFrame(matrix.to_pandas() if hasattr(matrix, "to_pandas") else matrix)
    frame = frame.rename_axis(index=None, columns=None).mask(frame.isna().to_numpy())
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns += 1
    return frame


def _build_frame(columns: Mapping[str, Any], attributes: Attributes) -> pd.DataFrame:
    if len(columns) < len(attributes.get("names", columns)):
        raise FileFormatError("a data frame has duplicate column names")
    split = [pair for name, value in columns.items() for pair in _split_columns(str(name), value)]
    frame = pd.DataFrame(dict(enumerate(column for _, column in split)))
    frame.columns = pd.Index([name for name, _ in split])
    row_names = attributes.get("row.names")
    # R stores automatic row names as c(NA, -n).
    if row_names is not None and len(row_names) == len(frame) and not np.ma.is_masked(row_names):
        frame.index = pd.Index(row_names)
    return frame


_CONSTRUCTORS = {
    "data.frame": _build_frame,
    "factor": _build_factor,
    "Date": _build_dates,
    "POSIXct": _build_times,
    "integer64": _build_integer64,
}


def _to_frame(value: Any) -> pd.DataFrame | None:
    """Convert a data frame, a matrix or a list of equally long columns; else return None."""
    if isinstance(value, Mapping):
        shapes = {getattr(column, "shape", ())[:1] for column in value.values()}
        return _build_frame(value, {}) if len(shapes) == 1 and () not in shapes else None
    if isinstance(value, pd.DataFrame):
        return value
    return _matrix_to_frame(value) if getattr(value, "ndim", 0) == 2 else None


def _read_objects(path: Path) -> dict[str, Any]:
    """Return the objects in an R file by name. That of an ``.rds`` file has the empty name."""
    rdata = import_extra("rdata", "io")
    parsed = rdata.parser.parse_file(path)

    def convert(r_object: Any) -> Any:
        return rdata.conversion.convert(
            replace(parsed, object=r_object), _CONSTRUCTORS, default_encoding="utf-8"
        )

    objects, node = {}, parsed.object
    if node.info.type.name != "LIST":
        return {"": convert(node)}
    while node.info.type.name == "LIST":  # a linked list of named objects
        # A workspace also holds objects that rdata cannot convert, such as functions.
        with suppress(AssertionError, NotImplementedError):
            objects[str(convert(node.tag))] = convert(node.value[0])
        node = node.value[1]
    return objects


def read_r_file(path: Path, table: str | None) -> pd.DataFrame:
    """Read the only table in an R file, or the one named `table` in a workspace or a list."""
    # rdata warns of each class without a constructor, such as a tibble's, and of unusual suffixes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        objects = _read_objects(path)
    unnamed = objects.get("")
    if isinstance(unnamed, Mapping) and (table is not None or _to_frame(unnamed) is None):
        objects = {str(name): value for name, value in unnamed.items()}
    frames = {name: f for name, value in objects.items() if (f := _to_frame(value)) is not None}
    if not frames:
        raise FileFormatError("the file holds no data frame, matrix or list of columns")
    names = [name for name in frames if isinstance(objects[name], pd.DataFrame)] or list(frames)
    if table is None and len(names) == 1:
        table = names[0]
    if table not in frames:
        choice = f"the tables {list(frames)}; choose one with" if names[0] else "one table; omit"
        raise FileFormatError(f"the file holds {choice} table=")
    return frames[table]
