"""Validation of array and frame arguments, and conversion to NumPy arrays with labels."""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.frames import Frame, is_arrow_column, is_frame, is_record_list, read_column
from pyrlm.limits import MAX_CELLS, MAX_COLUMNS

_FLOAT64 = np.dtype(np.float64)


class LabeledArray(NamedTuple):
    """An array of any real dtype, which may share the caller's memory, with its labels."""

    values: NDArray[Any]
    names: tuple[str, ...] | None = None
    row_labels: Any = None


def read_numeric_array(name: str, data: Any) -> LabeledArray:
    """Convert the argument `name` to a numeric array, with NaN for missing values."""
    if type(data) is np.ndarray and _is_float64_compatible(data.dtype):
        return LabeledArray(data)
    if data is None:
        raise TypeError(f"'{name}' is missing")
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.Series):
        values, series_name = data.values, data.name
        if type(values) is not np.ndarray or values.dtype != _FLOAT64:
            values = _read_numeric_column(f"'{name}'", data)
        names = None if series_name is None else (str(series_name),)
        return LabeledArray(values, names=names, row_labels=data.index)
    if is_frame(data):
        return _read_frame(name, data)
    if is_record_list(data):
        return _read_frame(name, Frame(data).to_pandas())
    if is_arrow_column(data):
        return LabeledArray(_read_numeric_column(f"'{name}'", data))
    if any_dask_array(data):
        return LabeledArray(_read_dask_array(name, data))
    if hasattr(data, "to_dask_array"):
        raise TypeError(f"'{name}' is a Dask frame: pass {name}.to_dask_array(lengths=True)")
    if hasattr(data, "collect"):
        raise TypeError(f"'{name}' is a lazy frame: pass {name}.collect()")
    if hasattr(data, "toarray"):
        if math.prod(data.shape) > MAX_CELLS:
            raise ValueError(f"sparse '{name}' is fitted as dense, and has over 1e9 cells")
        data = data.toarray()
    return LabeledArray(_to_float_array(f"'{name}'", _fill_masked(name, data)))


def _read_dask_array(name: str, data: Any) -> Any:
    """Return a Dask array of dense, unmasked chunks."""
    if hasattr(data, "expr"):
        raise TypeError(
            f"'{name}' was built under Dask's 'array.query-planning', whose arrays lack operations "
            "that pyrlm needs: set that option to False before importing dask.array"
        )
    if data.dtype.kind not in "fiub":
        raise TypeError(_format_type_error(f"'{name}'", f"has type {data.dtype}"))
    if np.isnan(data.shape).any():
        raise ValueError(f"'{name}' has unknown chunk sizes: call compute_chunk_sizes() on it")
    if isinstance(data._meta, np.ma.MaskedArray):
        return sys.modules["dask.array"].ma.filled(data.astype(np.float64), np.nan)
    for method in ("toarray", "todense"):  # of SciPy's sparse arrays, and of pydata's
        if hasattr(data._meta, method):
            if math.prod(data.chunksize) > MAX_CELLS:
                raise ValueError(
                    f"sparse '{name}' is fitted as dense, and has a chunk of over 1e9 cells"
                )
            return data.map_blocks(
                methodcaller(method), meta=np.empty((0,) * data.ndim, data.dtype)
            )
    return data


def _is_float64_compatible(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype.itemsize <= 8


def _fill_masked(name: str, data: Any) -> Any:
    """Replace masked elements by NaN. `np.asarray` drops masks, also inside a list."""
    if isinstance(data, np.ma.MaskedArray):
        return np.where(data.mask, np.nan, _to_float_array(f"'{name}'", data.data))
    is_sequence = isinstance(data, (list, tuple))
    if is_sequence and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data))):
        return [_fill_masked(name, part) for part in data]
    return data


def _read_frame(name: str, data: Any) -> LabeledArray:
    frame = Frame(data)
    columns = list(map(frame.get_column_at, range(len(frame.names))))
    dtypes = {c.dtype if type(c) is np.ndarray else None for c in columns}
    if not all(map(_is_float64_compatible, dtypes)):
        subjects = [f"column {column_name!r} of '{name}'" for column_name in frame.names]
        values = np.array(list(map(_read_numeric_column, subjects, columns, strict=True))).T
    elif not columns or (len(columns[0]) > 1000 and len(dtypes) == 1):
        values = np.asarray(data, dtype=None if columns else np.float64)  # a view, if pandas can
    else:
        values = np.array(columns).T
    return LabeledArray(values, names=frame.names, row_labels=frame.index)


def _check_unique_names(name: str, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"'{name}' has more than one column named {repeated!r}")


def _read_numeric_column(subject: str, column: Any) -> NDArray[Any]:
    array = read_column(column)
    if _is_float64_compatible(array.dtype):
        return np.asarray(array)
    if array.dtype.kind not in "fiubO" or array.dtype.name == "category":
        raise TypeError(_format_type_error(subject, f"has type {array.dtype}"))
    if not isinstance(array, np.ndarray):
        dtype = object if array.dtype.kind == "O" else np.float64
        array = array.to_numpy(dtype=dtype, na_value=np.nan)
    return _to_float_array(subject, array)


def _to_float_array(subject: str, data: Any) -> FloatArray:
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"the rows of {subject} differ in length") from None
    if values.ndim == 0 and isinstance(data, (Mapping, Iterator, set)):
        raise TypeError(
            f"{subject} must be an array, a list or a frame, not a {type(data).__name__}"
        )
    try:
        # NumPy would read the text "1" or a date as a number, and drop an imaginary part.
        if values.dtype.kind in "OUS":
            for element in values.flat:
                if isinstance(element, (str, bytes)):
                    raise TypeError(f"holds the text {str(element)!r}")
                if isinstance(element, (np.datetime64, np.timedelta64, np.complexfloating)):
                    raise TypeError(f"holds {element!r}")
            if pandas := sys.modules.get("pandas"):
                values = np.where(pandas.isna(values), np.nan, values)
        elif values.dtype.kind not in "fiub":
            raise TypeError(f"has type {values.dtype}")
        with np.errstate(over="raise", under="raise"):
            return values.astype(np.float64, copy=False)
    except FloatingPointError, OverflowError:
        raise ValueError(f"{subject} holds a value beyond the range of a double") from None
    except (TypeError, ValueError) as error:
        raise TypeError(_format_type_error(subject, str(error))) from None


def _format_type_error(subject: str, cause: str) -> str:
    return f"{subject} must be numeric ({cause}); convert it, or use a formula for factors"


def read_matrix(data: Any, allows_stack: bool = False) -> LabeledArray:
    """Read `x` as n × p or, if `allows_stack`, also as m × n × p. A vector is one column."""
    if hasattr(type(data), "toarray") and len(data.shape) == 2:  # before it is made dense
        check_column_count(data.shape[1])
    x = read_numeric_array("x", data)
    if x.values.ndim == 1:
        x = x._replace(values=x.values[:, None])
    if x.values.ndim != 2 and not (allows_stack and x.values.ndim == 3):
        hint = "; for a stack of problems use rlm_many" if x.values.ndim == 3 else ""
        raise ValueError(f"'x' must be a matrix, but has shape {x.values.shape}{hint}")
    if x.names:
        _check_unique_names("x", x.names)
    return x


def check_column_count(p: int) -> None:
    if not 0 < p <= MAX_COLUMNS:
        raise ValueError(f"'x' must have between 1 and {MAX_COLUMNS} columns, not {p}")


def read_vector(name: str, data: Any, n: int, may_be_swapped: bool = False) -> LabeledArray:
    """Read an argument of shape (n,) or (n, 1) as a vector."""
    vector = read_numeric_array(name, data)
    shape = vector.values.shape
    if shape == (n,):
        return vector
    if shape == (n, 1):
        return vector._replace(values=vector.values[:, 0])
    if name == "weights":
        message = "length of 'weights' must equal number of observations"
    else:
        message = "incompatible dimensions"
    is_multivariate = name == "y" and len(shape) == 2 and shape[0] == n
    hint = "; to fit several responses use rlm_many" if is_multivariate else ""
    if is_multivariate and may_be_swapped:
        hint = "; the predictors go first, as in rlm(X, y), unlike in statsmodels" + hint
    raise ValueError(f"{message}: 'x' has {n} rows and '{name}' has shape {shape}{hint}")


def validate_weights(name: str, values: NDArray[Any], first_row: int = 0) -> FloatArray:
    """Return a float64 copy of finite, nonnegative weights. Messages count from `first_row`."""
    if any_dask_array(values):  # checked chunk by chunk, as it is read
        return values
    weights = np.array(values, dtype=np.float64, order="C")
    if weights.size and not (weights.min() >= 0 and weights.max() < np.inf):
        position = np.argwhere(~((weights >= 0) & (weights < np.inf)))[0]
        value = weights[tuple(position)]
        if name != "weights":
            message = "missing or negative weights not allowed"
        else:
            message = "negative 'weights' value" if value < 0 else "NA/NaN/Inf in 'weights'"
        raise ValueError(f"{message}: '{name}' is {value} in row {first_row + position[0]}")
    return weights


def get_shared_index(**inputs: LabeledArray | None) -> Any:
    """Return the common pandas index of `inputs`, or None. Raise ValueError if two differ."""
    first, index = "", None
    for name, data in inputs.items():
        if data is None or data.row_labels is None:
            continue
        if index is None:
            first, index = name, data.row_labels.view()  # the caller may rename the original
        elif not index.equals(data.row_labels):
            raise ValueError(
                f"the indexes of '{first}' and '{name}' disagree: align them with "
                f"{name}.loc[{first}.index], or pass arrays to pair the rows by position"
            )
    return index


def read_initial_coefficients(init: Any, names: Sequence[str]) -> FloatArray:
    """Read `init` from a vector, a dict or a fit, in the order of `names` if it is labeled."""
    if isinstance(init, dict):
        by_name = [init[name] for name in names] if init.keys() == set(names) else None
        init = by_name or init.get("coefficients", init.get("coef"))
        if init is None:
            raise ValueError("a dict for 'init' needs a key for each column, or 'coefficients'")
    start = read_numeric_array("init", getattr(init, "coefficients", init))
    values = np.array(start.values, dtype=np.float64).ravel()
    if len(values) != len(names):
        raise ValueError(f"'init' has {len(values)} coefficients for {len(names)} columns")
    if not np.isfinite(values).all():
        raise ValueError(f"NA/NaN/Inf in 'init': {values}")
    labels = [] if start.row_labels is None else list(start.row_labels)
    return values[[labels.index(name) for name in names]] if set(labels) == set(names) else values
