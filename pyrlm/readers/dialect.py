"""Splitting of delimited text into rows, and detection of its separator and quote escapes.

`csv.Sniffer` and CleverCSV are not used: titles, notes and decimal commas mislead both.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pyrlm.readers.cells import is_number

_SEPARATORS = "\t;,| "  # in order of preference
_SAMPLE_ROWS = 200
_MIN_SAMPLE_ROWS = 10
_SAMPLE_CHARACTERS = 50_000
_LINE = re.compile(r".*\n|.+")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;]*\n')
# The traces of a wrong separator in a cell: another separator, a quote, or two numbers.
_UNSPLIT_CELL = re.compile(r'[\t;|"]|,(?! )|^[-\d.]+ +[-\d. ]+$')
_BACKSLASH_ESCAPE = re.compile(r'\\"(?:[^"\t;,|\n]|"[\t;,| \n])')


class Row(NamedTuple):
    cells: list[str]
    """Without surrounding whitespace."""
    start: int
    """The offset of the row in the text."""


def split_rows(content: str, sep: str, start: int = 0) -> Iterator[Row]:
    """Yield the rows of `content` from the offset `start`, up to a cell that `csv` cannot hold."""
    end = start

    def read_lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(content, start):
            end = line.end()
            yield line[0]

    row_start = start
    with suppress(csv.Error):
        for cells in csv.reader(read_lines(), delimiter=sep, skipinitialspace=True):
            yield Row(cells=[cell.strip() for cell in cells], start=row_start)
            row_start = end


def sample_first_rows(content: str, sep: str) -> list[Row]:
    """Return the first non-empty rows, and the first empty row after each."""
    rows: list[Row] = []
    filled_count = 0
    for row in split_rows(content, sep):
        is_long = row.start > _SAMPLE_CHARACTERS and filled_count >= _MIN_SAMPLE_ROWS
        if is_long or filled_count == _SAMPLE_ROWS:
            break
        if any(row.cells) or (rows and any(rows[-1].cells)):
            rows.append(row)
        filled_count += any(row.cells)
    return rows


def sample_last_rows(content: str, sep: str, body_start: int) -> list[Row]:
    """Return the last rows, none of which starts before the offset `body_start`."""
    start = body_start
    window_start = len(content) - _SAMPLE_CHARACTERS
    if window_start > body_start:
        start = max(content.rfind("\n", 0, window_start) + 1, body_start)
        # After an odd number of quotes, the line continues a quoted cell.
        is_quoted = content.count('"', body_start, start) % 2
        for line in _LINE.finditer(content, start) if is_quoted else ():
            if line[0].count('"') % 2:
                start = line.end()
                break
    return list(split_rows(content, sep, start))


def _score_separator(content: str, sep: str) -> float:
    """Count the rows of the most common width, with a penalty for each cell that looks unsplit."""
    rows = [row.cells for row in sample_first_rows(content, sep) if any(row.cells)]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths or (sep == " " and not any(is_number(c) for r in rows if r[1:] for c in r)):
        return 0.0
    ((width, _),) = widths.most_common(1)
    score = sum(
        1 / (1 + sum(bool(_UNSPLIT_CELL.search(cell)) and not is_number(cell) for cell in cells))
        for cells in rows
        if len(cells) == width
    )
    # In a file of one column, only a title or the column's name is split.
    return score if 3 * widths.total() > len(rows) and (widths.total() > 1 or sep != " ") else 0.0


def detect_separator(content: str) -> str:
    """Return the separator that Excel's ``sep=`` line names, or that splits the rows best."""
    if declaration := _EXCEL_SEPARATOR_LINE.match(content):
        return declaration[1]
    scores = {sep: _score_separator(content, sep) for sep in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def strip_empty_rows(content: str) -> str:
    """Remove the final rows of bare separators, of which a spreadsheet can save a million."""
    last_line_end = content.find("\n", len(content.rstrip(f"{_SEPARATORS}\n"))) + 1
    return content[: last_line_end or None]


def blank_comment_lines(content: str, sep: str) -> str:
    """Empty the lines that start with ``#`` and have no separator, in a table that has one."""
    if "#" not in content or sep not in content:
        return content
    return re.sub(rf'\n#[^{re.escape(sep)}"\n]*(?=\n)', "\n", content)


def normalize_quotes(content: str) -> str:
    r"""Replace the ``\"`` of ``write.table`` by CSV's ``""``. It leaves other backslashes as is."""
    if "\\" in content and _BACKSLASH_ESCAPE.search(content):
        return content.replace('\\"', '""')
    return content
