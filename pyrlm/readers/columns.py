"""Conversion of the columns that pandas left as text, and checks for ambiguous ones."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from pyrlm.errors import warn
from pyrlm.readers.cells import (
    GROUP_SEPARATORS,
    LOGICALS,
    MISSING_AMONG_VALUES,
    NUMBER_BY_DECIMAL,
    NUMBER_LIKE,
    OTHER_MARK,
    FileFormatError,
    find_decimal_marks,
)
from pyrlm.readers.dates import DATE_LIKE, convert_dates, needs_date_conversion

# Among names, such as those of cars, a few can be numbers. Only distinct cells count.
_MAX_TEXT_TO_NUMBER_RATIO = 10
_MAX_LEVELS_TO_COMPARE = 1000
_MIN_SERIAL_DATE = 32_874  # 1990 in a spreadsheet, and 2060 in R


def is_text_column(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) == "string"


def _get_distinct_values(column: pd.Series) -> pd.Series:
    """Return the first occurrence of each cell that does not mean a missing value."""
    cells = column.drop_duplicates().dropna()
    return cells[~cells.str.lower().isin(MISSING_AMONG_VALUES)]


def _replace_cells(column: pd.Series, cells: pd.Series, replacements: pd.Series) -> pd.Series:
    """Map each of the distinct `cells` to its replacement, and any other cell to NaN."""
    return column.map(replacements.set_axis(cells))


def _matches_all(cells: pd.Series, pattern: re.Pattern[str]) -> bool:
    return all(map(pattern.fullmatch, cells))


def clean_text(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Strip the cells, compose their accents, and replace those in `missing` by NaN."""
    cells = column.drop_duplicates().dropna()
    cleaned = cells.str.strip().str.normalize("NFC")
    cleaned = cleaned.mask(cleaned.isin(missing))
    return column if cleaned.equals(cells) else _replace_cells(column, cells, cleaned)


def infer_decimal_mark(columns: Collection[pd.Series], parsed_mark: str) -> str | None:
    """Return the decimal mark that `columns` prove, if any. pandas parsed with `parsed_mark`."""
    marks: set[str] = set()
    for column in columns:
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            return parsed_mark
    for cells in map(_get_distinct_values, filter(is_text_column, columns)):
        if any(_matches_all(cells, pattern) for pattern in NUMBER_BY_DECIMAL.values()):
            marks |= find_decimal_marks(cells)
    return marks.pop() if len(marks) == 1 else None


def convert_values(column: pd.Series, decimal: str | None) -> pd.Series:
    """Convert a text column to numbers or logicals, if all of its cells are such.

    If `decimal` is None, the column's numbers must prove their decimal mark, or have none.
    """
    cells = _get_distinct_values(column)
    if cells.empty and column.count():
        return column
    if marks := [mark for mark in decimal or ".," if _matches_all(cells, NUMBER_BY_DECIMAL[mark])]:
        if len(marks) > 1 and cells.str.contains("[.,]").any():
            return column
        mark = marks[0]
        table = str.maketrans(f"{mark}−", ".-", OTHER_MARK[mark] + GROUP_SEPARATORS)
        numbers = [float(cell.translate(table)) for cell in cells.tolist()]
        return _replace_cells(column, cells, pd.Series(numbers, dtype=float)).astype(float)
    if all(cell.lower() in LOGICALS for cell in cells):
        return _replace_cells(column, cells, cells.str.lower().map(LOGICALS))
    return column


def normalize_dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """Respell a text column in ISO 8601 if it holds dates."""
    cells = _get_distinct_values(column)
    if date_format is None and not needs_date_conversion(cells):
        return column
    dates = convert_dates(cells, date_format)
    return column if dates is cells else _replace_cells(column, cells, dates)


def warn_about_serial_dates(column: pd.Series) -> None:
    """Warn if ``as.Date`` would count a spreadsheet's day numbers from 1970."""
    if column.dtype.kind in "fiu" and column.min() >= _MIN_SERIAL_DATE:
        warn(
            f"column {column.name!r} holds numbers that as.Date counts from 1970, as in R; for a "
            'spreadsheet\'s serial dates, add origin = "1899-12-30" to the call'
        )


def check_not_mixed_type(column: pd.Series, decimal: str | None) -> None:
    """Raise FileFormatError if a text column holds numbers, which would be fitted as a factor."""
    cells = _get_distinct_values(column)
    number_count = sum(
        bool(NUMBER_LIKE.fullmatch(cell) and not DATE_LIKE.fullmatch(cell))
        for cell in cells.tolist()
    )
    if not number_count or len(cells) - number_count > _MAX_TEXT_TO_NUMBER_RATIO * number_count:
        return
    name = column.name
    marks = [mark for mark, pattern in NUMBER_BY_DECIMAL.items() if _matches_all(cells, pattern)]
    if len(marks) == 2:
        row, cell = next(iter(cells[cells.str.contains("[.,]")].to_dict().items()))
        raise FileFormatError(
            f"column {name!r} is ambiguous: {cell!r} in row {row!r} can have a decimal mark or a "
            "thousands separator; pass decimal='.' or decimal=','"
        )
    pattern = NUMBER_BY_DECIMAL[decimal or "."]
    rows = cells.to_dict().items()
    row, cell = next((item for item in rows if not pattern.fullmatch(item[1])), next(iter(rows)))
    if marks:
        advice = f"If {marks[0]!r} is the decimal mark, pass decimal={marks[0]!r}"
    else:
        advice = f"Correct the cell, or if it means missing, pass na=[{cell!r}]"
    raise FileFormatError(
        f"column {name!r} holds numbers, but row {row!r} has {cell!r}. {advice}; "
        f"if the column is a factor, pass text=[{name!r}]"
    )


def warn_about_misspelled_levels(column: pd.Series) -> None:
    """Warn of a single cell that differs from a level only in case, width or a final period."""
    counts = column.value_counts()
    if len(counts) > _MAX_LEVELS_TO_COMPARE:
        return
    spellings = defaultdict(list)
    for level in counts.index:
        spellings[unicodedata.normalize("NFKC", level).casefold().rstrip(".")].append(level)
    for common, *_, rare in (levels for levels in spellings.values() if len(levels) > 1):
        if counts[rare] == 1 < counts[common]:
            warn(
                f"column {column.name!r} has {rare!r} in one row and {common!r} in "
                f"{counts[common]}; as in R, they are different levels"
            )
