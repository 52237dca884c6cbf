"""Conversion of the usual date spellings to ISO 8601, the one that R's ``as.Date`` assumes."""

import re
from datetime import datetime

import pandas as pd

from pyrlm.readers.cells import FileFormatError

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d.*)?")
DATE_LIKE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](?:\d\d){1,2}|[A-Za-z]{3,9} \d\d?, \d{4})"
    r"(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?"
)
_DATE_FORMATS = (
    *(
        separator.join(fields.split())
        for fields in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
        for separator in "-/."
    ),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def needs_date_conversion(distinct_cells: pd.Series) -> bool:
    """Whether most cells are dates, and not all of them are in ISO 8601."""
    sample = distinct_cells.iloc[:100].tolist()
    count = sum(bool(DATE_LIKE.fullmatch(cell)) for cell in sample)
    return 2 * count > len(sample) and not distinct_cells.str.fullmatch(ISO_DATE.pattern).all()


def _matches_format(cell: str, date_format: str) -> bool:
    try:
        datetime.strptime(cell, date_format)
    except ValueError:
        return False
    return True


def convert_dates(cells: pd.Series, date_format: str | None) -> pd.Series:
    """Return `cells` as ISO 8601 text, or unchanged if most of them are not valid dates.

    `date_format` is used if it fits, and otherwise the one known format that fits every cell.
    Raises FileFormatError if formats with different results fit, or if only some cells are dates.
    """
    first_cells = cells.iloc[:3].tolist()
    formats = [date + time for date in _DATE_FORMATS for time in _TIME_FORMATS]
    if date_format and any(_matches_format(cell, date_format) for cell in first_cells):
        formats = [date_format]
    parsed = {
        candidate: pd.to_datetime(cells, format=candidate, errors="coerce")
        for candidate in formats
        if any(_matches_format(cell, candidate) for cell in first_cells)
    }
    if not parsed:
        return cells
    best_format = max(parsed, key=lambda candidate: parsed[candidate].count())
    dates = parsed[best_format]
    if 2 * dates.count() <= len(cells) and best_format != date_format:
        return cells
    if dates.hasnans:
        row, cell = next(iter(cells[dates.isna()].to_dict().items()))
        raise FileFormatError(
            f"column {cells.name!r} holds dates of the form {best_format}, but row {row!r} has "
            f"{cell!r}. Correct the cell, or if it means missing, pass na=[{cell!r}]; "
            f"if the column is a factor, pass text=[{cells.name!r}]"
        )
    for other_format, other_dates in parsed.items():
        if not other_dates.hasnans and not other_dates.equals(dates):
            raise FileFormatError(
                f"the order of day and month in column {cells.name!r} is ambiguous, as in "
                f"{cells[other_dates != dates].iloc[0]!r}; pass date_format={best_format!r} or "
                f"date_format={other_format!r}, or text=[{cells.name!r}] for a factor"
            )
    return dates.astype(str)
