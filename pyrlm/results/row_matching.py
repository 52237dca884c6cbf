"""The check that a frame holds the rows of a fit, in their order."""

from contextlib import suppress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.frames import Frame
from pyrlm.model_data.single import ModelData
lazy from pyrlm.formula import ModelFrame
lazy from pyrlm.formula.data_source import to_value
lazy from pyrlm.formula.deparse import deparse_name
lazy from pyrlm.formula.values import Factor, Value


def locate_fitted_rows(data: ModelData, original: Frame) -> Any:
    """Return the index in `original` of each fitted row, or None if they are all its rows.

    Raises ValueError if `original` is not the fitted data. An equal index does not prove that it
    is, since a sorted frame may have been renumbered.
    """
    frame = data.frame
    labels = data.labels if frame is None else frame.data_index
    row_count = len(data.y if labels is None else labels)
    if original.row_count != row_count:
        raise ValueError(f"'data' has {original.row_count} rows, but the fit was given {row_count}")
    has_labels = labels is not None and original.index is not None
    if labels is not None and original.index is not None and not original.index.equals(labels):
        raise ValueError("the index of 'data' differs from that of the fitted data")
    if frame is None:
        _check_matrix_columns(data, original, has_labels)
        return None
    is_complete = np.array_equal(frame.row_indices, np.arange(row_count))
    if not is_complete and np.bincount(frame.row_indices).max() > 1:
        raise ValueError("'subset' repeats rows, so they cannot be put beside 'data'")
    _check_model_variables(frame, original)
    return None if is_complete else frame.row_indices


def _check_model_variables(frame: ModelFrame, original: Frame) -> None:
    nodes = [name for node in frame.design.terms.variables for name in node.iter_names()]
    if not any(node.path[-1] in original for node in nodes):
        raise ValueError("'data' has no variable of the formula, so its rows cannot be matched")
    values = frame.column_values | frame.variable_values
    names = {node.label: node.path[-1] for node in nodes if node.path[-1] in original}
    names |= {deparse_name(name): name for name in original.names}  # adds those of 'weights'
    for label, name in names.items():
        if (fitted := values.get(label)) is not None:
            given = to_value(original.get_column(name)).take(frame.row_indices)
            if not _are_values_equal(given, fitted):
                raise ValueError(
                    f"{label} in 'data' differs from the fitted values of that variable: "
                    "give the fitted frame, in its row order"
                )


def _are_values_equal(given: Value, fitted: Value) -> bool:
    if isinstance(given, Factor) or isinstance(fitted, Factor):
        factor = fitted.to_factor()
        return np.array_equal(given.to_factor().recode(factor.levels).codes, factor.codes)
    return np.array_equal(given.values, fitted.values, equal_nan=True)


def _check_matrix_columns(data: ModelData, original: Frame, has_labels: bool) -> None:
    """Match columns by value: one that `original` holds only in another order is an error."""
    columns = _list_numeric_columns(original)
    has_response = any(np.array_equal(column, data.y) for column in columns)
    if not (has_response or has_labels):
        raise ValueError(
            "no column of 'data' equals the fitted 'y', so its rows cannot be matched: give the "
            "fitted rows in their order, with 'y' as a column"
        )
    # Rows with an equal response column can have moved only among its ties.
    groups = data.y if has_response else np.zeros(len(data.y))
    if len(np.unique(groups)) == len(groups):
        return
    sorted_columns = [column[np.lexsort((column, groups))] for column in columns]
    for name, fitted in zip(("y", *data.names), (data.y, *data.x.T), strict=True):
        if not any(np.array_equal(column, fitted) for column in columns):
            sorted_fitted = fitted[np.lexsort((fitted, groups))]
            if any(np.array_equal(column, sorted_fitted) for column in sorted_columns):
                raise ValueError(f"'data' holds the values of {name!r} in another row order")


def _list_numeric_columns(original: Frame) -> list[FloatArray]:
    columns = []
    for index in range(len(original.names)):
        with suppress(ValueError):  # text, or a type that no model reads
            columns.append(to_value(original.get_column_at(index)).to_vector())
    return columns
