"""The argument `newdata`, converted to rows of the design matrix."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.backends.blockwise import compute_linear_predictor
from pyrlm.frames import Frame, is_frame, is_record_list
from pyrlm.model_data.single import ModelData
from pyrlm.results.labels import make_series
from pyrlm.validation.arrays import read_numeric_array


class NewData(NamedTuple):
    x: Any
    offset: FloatArray | None
    labels: Any
    is_labeled: bool

    def predict(self, coefficients: FloatArray) -> Any:
        values = compute_linear_predictor(self.x, coefficients)
        return values if self.offset is None else values + self.offset

    def label_rows(self, values: Any) -> Any:
        return make_series(values, self.labels) if self.is_labeled else values


def read_new_data(data: ModelData, newdata: Any) -> NewData:
    """Columns are matched by name if both sides have names, and otherwise by position."""
    if data.frame is not None:
        x, offset, index = data.frame.design.build_matrix(newdata)
        return NewData(x=x, offset=offset, labels=index, is_labeled=True)
    p, expected_names = data.x.shape[1] - data.has_added_intercept, data.given_names
    if expected_names and (
        isinstance(newdata, Mapping) or is_frame(newdata) or is_record_list(newdata)
    ):
        newdata = _select_columns(newdata, expected_names)
    x, names, labels = read_numeric_array("newdata", newdata)
    if x.ndim < 2 and p == 1:
        x = x.reshape(-1, 1)
    elif x.shape == (p,):  # one row, whose index, if it has one, names the columns
        if expected_names and labels is not None:
            x = _select_columns(newdata.to_frame().T, expected_names).to_numpy(dtype=np.float64)
        x, names, labels = x.reshape(1, -1), None, None
    if x.ndim != 2 or x.shape[1] != p:
        hint = ", including any column of ones" * (not data.has_added_intercept)
        raise ValueError(f"'newdata' must have the {p} columns of 'x'{hint}, not shape {x.shape}")
    if data.has_added_intercept:
        x = np.concatenate([np.ones((len(x), 1)), x], axis=1)
    is_labeled = not any_dask_array(x) and not (names is None and labels is None)
    x = x.astype(np.float64, copy=False)
    return NewData(x=x, offset=None, labels=labels, is_labeled=is_labeled)


def _select_columns(table: Any, expected_names: tuple[str, ...]) -> Any:
    frame = Frame(table)
    if frame.names == expected_names and is_frame(table):
        return table
    for name in expected_names:
        if (count := frame.names.count(name)) != 1:
            raise ValueError(f"'newdata' must have one column {name!r}, not {count}")
    return frame.to_pandas(expected_names)
