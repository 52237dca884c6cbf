"""Detection of a spreadsheet's rows of totals and means, which must not be fitted as data."""

import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.readers.cells import FileFormatError

_SEARCHED_ROWS = 10
_MIN_ROWS_FOR_UNLABELED_TOTAL = 5
_STATISTICS: dict[str, Callable[[FloatArray], Any]] = {
    r"(?:grand )?totals?|sum": np.sum,
    r"mean|average|avg": np.mean,
    r"median": np.median,
    r"min(?:imum)?": np.min,
    r"max(?:imum)?": np.max,
    r"sd|st(?:andar)?d?\.? ?(?:dev(?:iation)?)?": lambda values: np.std(values, ddof=1),
    r"n|count": len,
}
_LABEL = re.compile(f"(?:{'|'.join(f'({label})' for label in _STATISTICS)})[:.]?", re.IGNORECASE)
_TOTAL_OR_MEAN = re.compile(r"(?:(?:grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def _is_rounded_statistic(value: float, statistic: float) -> bool:
    """Whether `value` is `statistic` to the digits that it shows, or to 0.1%."""
    exponent = int(Decimal(repr(float(value)).removesuffix(".0")).as_tuple().exponent)
    return bool(abs(value - statistic) <= max(0.5 * 10.0**exponent, 1e-3 * abs(statistic)))


def _find_labels(data: pd.DataFrame, text: Collection[str]) -> dict[int, tuple[str, int]]:
    """Map row positions near either end to a label such as ``Total``, and its column position.

    The row names have position -1. A label that repeats in its column is a factor level.
    """
    labels = {}
    for position in sorted({0, *range(len(data))[-_SEARCHED_ROWS:]}):
        for column, cell in enumerate((data.index[position], *data.iloc[position]), start=-1):
            if isinstance(cell, str) and _LABEL.fullmatch(cell.strip()):
                cells = data.index if column < 0 else data.iloc[:, column]
                if (column < 0 or cells.name not in text) and (cells == cell).sum() == 1:
                    labels[position] = cell.strip(), column
    return labels


def _is_unlabeled_total(columns: list[FloatArray]) -> bool:
    """Whether the last row is the sum of the others in all its numbers, too exactly for chance."""
    filled = [values for values in columns if not np.isnan(values[-1])]
    if not filled or len(filled[0]) <= _MIN_ROWS_FOR_UNLABELED_TOTAL:
        return False
    return (len(filled) > 1 or abs(filled[0][-1]) >= 100 or filled[0][-1] % 1 > 0) and all(
        np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-9, atol=0)
        and (np.abs(values) >= abs(values[-1])).sum() == 1
        and np.count_nonzero(values[:-1]) >= _MIN_ROWS_FOR_UNLABELED_TOTAL
        for values in filled
    )


def find_summary_rows(data: pd.DataFrame, text: Collection[str]) -> dict[int, str]:
    """Map the position of each row that summarizes the others to its label.

    Raises FileFormatError for a last row that is labeled as a summary but has other numbers.
    Labels in the columns `text` are data.
    """
    columns = [column.to_numpy(float) for _, column in data.items() if column.dtype.kind in "fiu"]
    labels = _find_labels(data, text)
    if not labels:
        return {len(data) - 1: "Total"} if _is_unlabeled_total(columns) else {}
    # Summary rows form a block at an end of the table.
    last_data_position = max(set(range(len(data))[-_SEARCHED_ROWS - 1 :]) - set(labels), default=0)
    labels = {row: label for row, label in labels.items() if not 0 < row < last_data_position}
    observations = [np.delete(values, list(labels)) for values in columns]
    observations = [values[np.isfinite(values)] for values in observations]
    # "SD", "N" and "Max" can be names, so on their own they need more evidence.
    has_total_or_mean = any(_TOTAL_OR_MEAN.fullmatch(label) for label, _ in labels.values())
    summary_rows = {}
    for position, (label, column) in labels.items():
        match: Any = _LABEL.fullmatch(label)
        compute_statistic = list(_STATISTICS.values())[match.lastindex - 1]
        agreements = [
            _is_rounded_statistic(values[position], compute_statistic(others))
            for values, others in zip(columns, observations, strict=True)
            if np.isfinite(values[position]) and len(others) > 1 and others.any()
        ]
        # A row of totals can hold a rate or a mean as well. Other statistics can match by chance.
        is_summary = any(agreements) and (compute_statistic is np.sum or all(agreements))
        if is_summary and (has_total_or_mean or len(agreements) > 1):
            summary_rows[position] = label
        elif agreements and column == 0 < position and _TOTAL_OR_MEAN.fullmatch(label):
            raise FileFormatError(
                f"row {data.index.tolist()[position]!r} is labeled {label!r}, but its numbers do "
                "not summarize the other rows. Delete it, or if it is an observation, pass "
                f"text=[{data.columns[0]!r}]"
            )
    return summary_rows
