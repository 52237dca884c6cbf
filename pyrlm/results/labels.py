"""Labeling of results: arrays for array input, and pandas objects otherwise."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from pandas.api.internals import create_dataframe_from_blocks

from pyrlm.array_types import any_dask_array
from pyrlm.model_data.single import ModelData


def make_read_only(values: Any) -> Any:
    """Return a view through which an array cannot be changed; any other value as it is."""
    if any_dask_array(values):
        return values.copy()  # assigning to a Dask array changes the object, not the data
    if not isinstance(values, np.ndarray):
        return values
    view = values.view()
    view.setflags(write=False)
    return view


@functools.lru_cache(maxsize=64)
def _get_name_index(names: tuple[str, ...]) -> Any:
    return pd.Index(names)


def _view_index(labels: Any) -> Any:
    """Return an index that can be renamed without renaming the fit's."""
    if labels is None:
        return None
    return (_get_name_index(labels) if isinstance(labels, tuple) else labels).view()


def make_series(values: Any, labels: Any) -> Any:
    return pd.Series(values, _view_index(labels), copy=False)


def make_frame(values: Any, labels: Any, columns: Sequence[str]) -> Any:
    """Wrap a 2-D NumPy array without copying it, in half the time of pandas' constructor."""
    index = pd.RangeIndex(len(values)) if labels is None else _view_index(labels)
    blocks = [(values.T, np.arange(len(columns)))]
    return create_dataframe_from_blocks(blocks, index, _view_index(tuple(columns)))


def make_table(keys: Mapping[str, Any], columns: Mapping[str, Any]) -> Any:
    """Return a frame of the labels `keys`, then the float `columns`. A repeated name gains "_"."""
    names = (*keys, *(name + "_" * (name in keys) for name in columns))
    return pd.DataFrame(dict(zip(names, [*keys.values(), *columns.values()], strict=True)))


def label_columns(data: ModelData, values: Any, columns: Sequence[str] | None = None) -> Any:
    """Label a value for each coefficient, or a row of `columns` for each."""
    if not data.is_labeled:
        return values
    if columns is None:
        return make_series(values, data.names)
    return make_frame(values, data.names, columns)


def label_fitted_rows(data: ModelData, values: Any) -> Any:
    is_labeled = data.is_labeled and not any_dask_array(values)
    return make_series(values, data.labels) if is_labeled else values


def pad_excluded_rows(data: ModelData, values: Any, fill: float = np.nan) -> tuple[Any, Any]:
    """Return `values` and their labels, with `fill` in the rows of ``na_action="exclude"``."""
    if data.frame is None or data.frame.padding is None:
        return values, data.labels
    labels, indices = data.frame.padding
    padded = np.full((len(labels), *values.shape[1:]), fill)
    padded[indices] = values
    padded.setflags(write=values.flags.writeable)
    return padded, labels


def label_data_rows(data: ModelData, values: Any, fill: float = np.nan) -> Any:
    """Label a value for each fitted row, and pad the excluded rows."""
    is_labeled = data.is_labeled and not any_dask_array(values)
    return make_series(*pad_excluded_rows(data, values, fill)) if is_labeled else values


def add_offset(data: ModelData, values: Any) -> Any:
    return values if data.frame is None or data.frame.offset is None else values + data.frame.offset
