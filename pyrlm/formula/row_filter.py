"""Select the rows of a model frame: first by ``subset``, then by ``na_action``."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.formula.data_source import to_value
from pyrlm.formula.evaluator import Evaluator
from pyrlm.formula.parser import parse_expression
from pyrlm.formula.values import Factor, Numeric, Value, check_length


class RowSelection(NamedTuple):
    """The variables on the selected rows. See `ModelFrame` for the other fields."""

    variables: dict[str, Value]
    row_indices: IntArray
    index: pd.Index  # type: ignore[assignment]
    non_finite_labels: tuple[str, ...] = ()
    """The variables that had a missing or infinite value before ``na_action``."""
    omitted_count: int = 0
    padding: tuple[pd.Index, IntArray] | None = None


def _format_row_label(index: pd.Index, row: int) -> str:
    return repr(index[row : row + 1].tolist()[0])


def _find_rows_by_label(labels: Any, index: pd.Index) -> IntArray:
    if not index.is_unique:
        raise ValueError("subset names rows, but the data's row labels are not unique")
    rows = index.get_indexer(labels)
    if (rows < 0).any():
        raise ValueError(f"subset names the row {labels[int(rows.argmin())]!r}, not in the index")
    return rows


def _find_rows_by_number(numbers: FloatArray, row_count: int, origin: int) -> IntArray:
    """Convert row numbers that count from `origin`. From 1, negative numbers exclude rows."""
    if row_count > 2 and len(numbers) == row_count and np.isin(numbers, (0, 1)).all():
        raise ValueError("subset holds only 0 and 1, which would be row numbers; make it boolean")
    is_exclusion = origin == 1 and bool((numbers < 0).all())
    rows = (-numbers if is_exclusion else numbers) - origin
    if not (is_valid := (rows >= 0) & (rows < row_count) & (rows == np.floor(rows))).all():
        raise ValueError(
            f"subset has the row number {numbers[is_valid.argmin()]:g}, but rows run from {origin} "
            f'to {row_count - 1 + origin}. To exclude rows, pass a boolean mask or "-c(1, 2)"'
        )
    indices = rows.astype(np.intp)
    return np.delete(np.arange(row_count), indices) if is_exclusion else indices


def _evaluate_subset(
    subset: Any, evaluator: Evaluator, row_count: int
) -> tuple[IntArray, BoolArray]:
    """Return the indices that `subset` selects, and for each whether its condition is NA.

    R keeps such a row as a row of missing values. Row numbers count from 1 in an R expression,
    and from 0 in an array.
    """
    source, is_expression = evaluator.source, isinstance(subset, str)
    if isinstance(subset, pd.Index):
        rows = _find_rows_by_label(subset, source.get_index(row_count))
        return rows, np.zeros(len(rows), dtype=bool)
    value = evaluator.evaluate(parse_expression(subset)) if is_expression else to_value(subset)
    if value.kind == "logical":
        if isinstance(subset, pd.Series):
            source.merge_index(subset.index, "subset")
        check_length(value, row_count, "subset")
        rows = np.flatnonzero(value.to_vector() != 0)
        return rows, value.is_missing()[rows]
    if isinstance(value, Factor):
        rows = _find_rows_by_label(
            value.to_factor().to_strings(), source.get_index(row_count).astype(str)
        )
    else:
        rows = _find_rows_by_number(value.to_vector(), row_count, origin=int(is_expression))
    return rows, np.zeros(len(rows), dtype=bool)


def _has_non_finite(value: Value) -> bool:
    if isinstance(value, Factor):
        return bool(value.is_missing().any())
    return int(np.count_nonzero(np.isfinite(value.values))) < value.values.size


def select_rows(
    variables: dict[str, Value], row_count: int, subset: Any, na_action: str, evaluator: Evaluator
) -> RowSelection:
    """Apply `subset` and then `na_action` to `variables`, each of which has `row_count` rows."""
    action = str(na_action).removeprefix("na.")
    if action not in ("omit", "exclude", "fail"):
        raise ValueError(f"na_action must be 'omit', 'exclude' or 'fail', not {na_action!r}")
    index = evaluator.source.get_index(row_count)
    if subset is None and row_count and not any(map(_has_non_finite, variables.values())):
        return RowSelection(variables=variables, row_indices=np.arange(row_count), index=index)
    if subset is None:
        rows, is_missing = np.arange(row_count), np.zeros(row_count, dtype=bool)
    else:
        rows, is_missing = _evaluate_subset(subset, evaluator, row_count)
        index = evaluator.source.get_index(row_count).take(rows)
        variables = {label: value.take(rows) for label, value in variables.items()}
    if is_missing.all():
        raise ValueError("subset selects no rows" if row_count else "the data has no rows")

    masks = {label: v.is_missing() for label, v in variables.items() if _has_non_finite(v)}
    for mask in masks.values():
        is_missing |= mask
    omitted_count, padding = int(np.count_nonzero(is_missing)), None
    if omitted_count and action == "fail":
        first_row = int(is_missing.argmax())
        label = next((label for label, mask in masks.items() if mask[first_row]), "subset")
        raise ValueError(f"{label} is missing in row {_format_row_label(index, first_row)}")
    if omitted_count == len(rows):
        label = max(masks, key=lambda label: int(masks[label].sum()), default="subset")
        raise ValueError(f"no rows are left: every one has a missing value, most of all in {label}")
    if omitted_count:
        complete_rows = np.flatnonzero(~is_missing)
        variables = {label: value.take(complete_rows) for label, value in variables.items()}
        padding = (index, complete_rows) if action == "exclude" else None
        rows, index = rows[complete_rows], index.take(complete_rows)
    return RowSelection(
        variables=variables,
        row_indices=rows,
        index=index,
        non_finite_labels=tuple(masks),
        omitted_count=omitted_count,
        padding=padding,
    )


def check_not_infinite(label: str, value: Value, index: pd.Index) -> None:
    """Raise ValueError with the first row in which `value`, which has no NA, is infinite."""
    if isinstance(value, Numeric) and not np.isfinite(value.values).all():
        row = np.nonzero(~np.isfinite(value.values))[0][0]
        raise ValueError(f"{label} is infinite in row {_format_row_label(index, row)}")
