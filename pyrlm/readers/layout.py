"""Location of a table among the titles, comments and notes that surround it.

The functions take rows as lists of cells. A label row has text but no values.
"""

import re
import statistics
from collections.abc import Collection, Sequence

from pyrlm.readers.cells import LOGICALS, MISSING_AMONG_VALUES, NUMBER_LIKE, is_number
from pyrlm.readers.dates import DATE_LIKE, ISO_DATE

type Cells = list[str]

_NOTE_PREFIX = re.compile(r"[#*†]|```|\w[\w ]*:(?: |$)")
_BRACKETED = re.compile(r"[(\[].*[)\]]|[-%]?")
_UNIT = re.compile(rf"{_BRACKETED.pattern}|[kcmµ]?[gmslL](?:/\w+)?|°\w|h|min|years|days")


def _is_value(cell: str) -> bool:
    lowercase = cell.lower()
    return bool(
        NUMBER_LIKE.fullmatch(cell)
        or DATE_LIKE.fullmatch(cell)
        or ISO_DATE.fullmatch(cell)
        or (lowercase in MISSING_AMONG_VALUES and cell != "Na")
        or (lowercase in LOGICALS and len(cell) > 1)
    )


def _is_label_row(cells: Cells) -> bool:
    return any(cells) and not any(map(_is_value, cells))


def count_filled_width(cells: Cells) -> int:
    """Count the cells up to the last one that is not empty."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _list_header_candidates(rows: Sequence[Cells], filled_indices: list[int]) -> list[int]:
    """Return the first row, and the label rows that precede the data or follow an empty row."""
    data_width = statistics.mode(count_filled_width(rows[i]) for i in reversed(filled_indices))
    candidates, has_data_started = filled_indices[:1], False
    for index in filled_indices[1:]:
        cells = rows[index]
        if not _is_label_row(cells):
            has_data_started |= count_filled_width(cells) >= data_width and cells[0][:1] != "#"
        elif not (has_data_started and any(rows[index - 1])):
            is_under_names = count_filled_width(rows[index - 1]) == len(cells)
            is_units = is_under_names and all(map(_UNIT.fullmatch, cells))
            candidates += [] if is_units else [index]
    return candidates


def find_header(rows: Sequence[Cells], expected_names: Collection[str]) -> int:
    """Return the index of the header in `rows`, the first rows of a file; one must be non-empty.

    `expected_names` are those in the formula. They outweigh the evidence of the layout.
    """
    filled_indices = [index for index, cells in enumerate(rows) if any(cells)]
    data_indices = [index for index in filled_indices if not _is_label_row(rows[index])]
    if not data_indices:  # in a table of text, only a one-cell title can be told apart
        return next((index for index in filled_indices if any(rows[index][1:])), filled_indices[0])
    table_width = statistics.mode(len(rows[index]) for index in reversed(data_indices))

    def count_matches(index: int) -> int:
        return len(set(rows[index]).intersection(expected_names))

    def score_candidate(index: int) -> tuple[int, ...]:
        names = {cell for cell in rows[index] if cell}
        is_comment = rows[index][0].startswith("#")
        is_attached = index + 1 in filled_indices
        is_prose = all(" " in name for name in names) or any(name[-1] == "," for name in names)
        fits = count_filled_width(rows[index]) <= table_width
        has_no_values = _is_label_row(rows[index])
        shape = not is_comment, fits, len(names), has_no_values, is_attached, not is_prose
        return count_matches(index), *shape

    header_index = max(_list_header_candidates(rows, filled_indices), key=score_candidate)
    # Names such as `2020` look like values, so their row can be missing from the candidates.
    best_match = max(filled_indices, key=count_matches)
    has_all_names = count_matches(best_match) == len(expected_names) > 0
    return best_match if has_all_names and not count_matches(header_index) else header_index


def _find_numeric_columns(body: Sequence[Cells]) -> set[int]:
    """Return the indices of the columns in which most cells are numbers."""
    counts: dict[int, int] = {}
    for cells in body:
        for index, cell in enumerate(cells):
            counts[index] = counts.get(index, 0) + (1 if is_number(cell) else -bool(cell))
    return {index for index, count in counts.items() if count > 0}


def is_units_row(cells: Cells, body: Sequence[Cells]) -> bool:
    """Whether `cells`, the row under the header, labels the numeric columns of `body` alone."""
    if not _is_label_row(cells) or len(cells) < 2:
        return False
    numeric_columns = _find_numeric_columns(body)
    return bool(numeric_columns) and all(
        index in numeric_columns or _BRACKETED.fullmatch(cell) for index, cell in enumerate(cells)
    )


def find_footer(last_rows: Sequence[Cells], first_rows: Sequence[Cells]) -> int:
    """Return the index in `last_rows` from which all rows are empty or notes.

    `first_rows` are the first non-empty rows of the data, which show what a data row is like.
    """
    sample = first_rows[: (len(first_rows) + 1) // 2]
    numeric_columns, width = _find_numeric_columns(sample), len(sample[0])
    max_space_count = max(cells[0].count(" ") for cells in sample)
    data_has_prefixes = any(_NOTE_PREFIX.match(cells[0]) for cells in sample)

    def is_note(index: int) -> bool:
        cells = last_rows[index]
        # A row with a prefix can still be data, such as sample "#7" or "Control: 2".
        if _NOTE_PREFIX.match(cells[0]) and not data_has_prefixes:
            has_values = len(cells) == width and any(map(_is_value, cells))
            return not has_values or cells[0].lower().startswith(("source", "note", "# "))
        if width == 1 or not numeric_columns or not _is_label_row(cells):
            return False
        is_detached = index > 0 and not any(last_rows[index - 1])
        is_sentence = cells[0].count(" ") > max_space_count and (
            0 in numeric_columns or not any(cells[1:])
        )
        return len(cells) != width or is_detached or is_sentence

    footer_index = len(last_rows)
    while footer_index and (not any(last_rows[footer_index - 1]) or is_note(footer_index - 1)):
        footer_index -= 1
    return footer_index


def has_plain_row_names(body: Sequence[Cells], is_quoted: bool, sep: str) -> bool:
    """Whether the first column of `body`, which the header lacks, is ``write.table``'s row names.

    A missing column name, a note after a row and an unquoted decimal comma also give a row one
    cell more than the header. `is_quoted` says that the header and first row start with a quote.
    """
    names = [cells[0] for cells in body]
    if len({len(cells) for cells in body}) > 1 or len(set(names)) < len(names):
        return False
    if is_quoted or sep == ",":
        return is_quoted
    is_numbered = set(names) == {str(number) for number in range(1, len(names) + 1)}
    return bool(body[0][-1]) and (is_numbered or not any(map(_is_value, set(names) - {"NA"})))
