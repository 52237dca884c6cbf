"""Parsing of delimited text into a data frame."""

import io
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrlm.errors import warn
from pyrlm.readers import columns, dialect, layout
from pyrlm.readers.cells import MISSING, NUMBER_LIKE, FileFormatError, find_decimal_marks
from pyrlm.readers.model_columns import ModelColumns
from pyrlm.readers.summary_rows import find_summary_rows

_NO_ROWS = "there must be a header and at least one row"


class TextOptions(NamedTuple):
    """The options of `pyrlm.csv_reader.read_csv` that apply to decoded text."""

    sep: str | None = None
    decimal: str | None = None
    skip: int = 0
    na: Collection[str] = ()
    text: Collection[str] = ()
    date_format: str | None = None


class _Body(NamedTuple):
    """The data rows of a file."""

    names: list[str]
    """The column names. An empty first name marks a column of row names."""
    first_rows: list[layout.Cells]
    encoded_text: bytes
    """UTF-8, with an empty line for each line above the data, so that line numbers hold."""


def _get_column_names(
    content: str, sep: str, header: dialect.Row, rows: Sequence[dialect.Row]
) -> list[str]:
    """Return the names in `header`, after an empty one if `rows` start with row names."""
    names = [unicodedata.normalize("NFC", name) for name in header.cells]
    wide_rows = [row for row in rows if layout.count_filled_width(row.cells) > len(names)]
    if not wide_rows:
        return names
    is_quoted = content[header.start] == content[rows[0].start] == '"'
    body = [row.cells for row in rows]
    if len(body[0]) == len(names) + 1 and layout.has_plain_row_names(body, is_quoted, sep):
        return ["", *names]
    line_number = content.count("\n", 0, wide_rows[0].start) + 1
    raise FileFormatError(
        f"the header has {len(names)} cells, but line {line_number} has {len(wide_rows[0].cells)}. "
        f"Name every column, and quote cells that contain {sep!r}; if the separator or the header "
        "is another, pass sep= or skip="
    )


def _extract_body(content: str, sep: str, expected_names: Collection[str]) -> _Body:
    """Find the header and the data rows, without the titles, units and notes around them."""
    rows = dialect.sample_first_rows(content, sep)
    if not any(any(row.cells) for row in rows):
        raise FileFormatError(_NO_ROWS)
    header_index = layout.find_header([row.cells for row in rows], expected_names)
    header, rows = rows[header_index], rows[header_index + 1 :]
    filled_rows = [row for row in rows if any(row.cells)]
    if not filled_rows:
        raise FileFormatError(_NO_ROWS)
    start = rows[0].start
    if all(map(NUMBER_LIKE.fullmatch, filter(None, header.cells))):
        is_quoted_alone = content[header.start] == '"' != content[start]
        has_row_names = not header.cells[0]
        if not (is_quoted_alone or has_row_names or set(header.cells) & set(expected_names)):
            raise FileFormatError(
                "the first line holds numbers, but must name the columns; quote names such as 2020"
            )
    if layout.is_units_row(filled_rows[0].cells, [row.cells for row in filled_rows[1:]]):
        warn(f"the row under the header, {filled_rows[0].cells}, is taken for units and skipped")
        del filled_rows[0]
        start = filled_rows[0].start
    last_rows = dialect.sample_last_rows(content, sep, start)
    footer_index = layout.find_footer(
        [row.cells for row in last_rows], [row.cells for row in filled_rows]
    )
    end = last_rows[footer_index].start if footer_index < len(last_rows) else len(content)
    filled_rows = [row for row in filled_rows if row.start < end]
    if not filled_rows:
        raise FileFormatError(_NO_ROWS)
    return _Body(
        names=_get_column_names(content, sep, header, filled_rows),
        first_rows=[row.cells for row in filled_rows],
        encoded_text=b"\n" * content.count("\n", 0, start) + content[start:end].encode(),
    )


def _parse_body(body: _Body, sep: str, decimal: str, options: TextOptions) -> pd.DataFrame:
    """Parse the data rows with pandas, and label the rows and columns."""
    width = max(len(body.names), *map(len, body.first_rows))
    names = body.names + [""] * (width - len(body.names))
    has_row_names = not names[0]
    # A row may be named NA, as Namibia is.
    na_values: Any = dict.fromkeys(range(has_row_names, width), (*MISSING, *options.na))
    try:
        data: Any = pd.read_csv(
            io.BytesIO(body.encoded_text),
            sep=sep,
            decimal=decimal,
            names=range(width),
            dtype={i: str for i, name in enumerate(names) if name in options.text or not name},
            na_values=na_values,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        problem = str(error).strip().rpartition("error: ")[2]
        raise FileFormatError(f"{problem}; correct that line, or pass sep= or skip=") from None
    data.index = pd.RangeIndex(1, len(data) + 1)
    if has_row_names and ((row_names := data.pop(0)) != "").any():
        data.index = pd.Index(row_names).rename(None)
    for index in [index for index in data.columns if not names[index]]:
        if data.pop(index).str.strip().str.len().any():
            raise FileFormatError(
                f"column {index + 1} has values but no name; if the header is another line, "
                "pass skip="
            )
    return pd.DataFrame(data.set_axis([names[index] for index in data.columns], axis="columns"))


def _select_text_columns(data: pd.DataFrame, excluded: Collection[str]) -> dict[int, pd.Series]:
    return {
        index: column
        for index, (name, column) in enumerate(data.items())
        if name not in excluded and columns.is_text_column(column)
    }


def parse_table(content: str, model: ModelColumns, options: TextOptions) -> pd.DataFrame:
    """Parse `content`, whose lines end in ``\\n``; raise FileFormatError if it is ambiguous."""
    if isinstance(options.na, str) or isinstance(options.text, str):
        raise FileFormatError("na= and text= must be lists of strings")
    if "\0" in content:
        raise FileFormatError(
            "the file has NUL characters, so it is not plain text; save it as CSV, or for UTF-16 "
            "pass encoding='utf-16'"
        )
    if options.skip > 0:
        skip = min(options.skip, content.count("\n"))  # empty lines keep the line numbers
        content = "\n" * skip + content.split("\n", skip)[-1]
    content = dialect.normalize_quotes(dialect.strip_empty_rows(content.lstrip("\ufeff")))
    sep = options.sep or dialect.detect_separator(content)
    if len(sep) != 1 or sep in '"\r\n' or options.decimal not in (None, ".", ","):
        raise FileFormatError("sep= must be one character, and decimal= a point or a comma")
    content = dialect.blank_comment_lines(content, sep)
    body = _extract_body(content, sep, model.names)
    del content
    if unknown := set(options.text).difference(body.names):
        raise FileFormatError(f"text= names {min(unknown)!r}, which is not a column")

    marks = find_decimal_marks(cell for cells in body.first_rows for cell in cells)
    parsed_mark = options.decimal or (min(marks) if len(marks) == 1 else "," if sep == ";" else ".")
    data = _parse_body(body, sep, parsed_mark, options)
    del body
    for index, column in _select_text_columns(data, options.text).items():
        data.isetitem(index, columns.clean_text(column, [*MISSING, *options.na]).array)
    # With both marks each column decides for itself, but between commas "1,2" can be a list.
    decimal = options.decimal
    if decimal is None and (len(marks) < 2 or sep == ","):
        parsed_columns = [column for name, column in data.items() if name not in options.text]
        decimal = columns.infer_decimal_mark(parsed_columns, parsed_mark)

    def convert_text_columns() -> None:
        for index, column in _select_text_columns(data, options.text).items():
            data.isetitem(index, columns.convert_values(column, decimal).array)

    convert_text_columns()
    if summary_rows := find_summary_rows(data, options.text):
        for position, label in summary_rows.items():
            warn(f"row {position + 1} ({label}) summarizes the other rows, and is skipped")
        data = data.iloc[np.delete(np.arange(len(data)), list(summary_rows))]
        convert_text_columns()  # a label can have been the only text in its column

    used_names = model.select_used(tuple(data.columns))
    for index, column in _select_text_columns(data, [*options.text, *model.formatted]).items():
        if column.name in used_names:
            data.isetitem(index, columns.normalize_dates(column, options.date_format).array)
            columns.check_not_mixed_type(data.iloc[:, index], decimal)
            columns.warn_about_misspelled_levels(column)
    for _, column in data.loc[:, data.columns.isin(model.without_origin)].items():
        columns.warn_about_serial_dates(column)
    return data
