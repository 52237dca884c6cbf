"""The spellings of numbers, logicals and missing values in a text file."""

import re
from collections.abc import Iterable

LOGICALS = {"t": True, "true": True, "f": False, "false": False}
MISSING = ("", "NA", "NaN", "na", "nan", "NAN")
"""Missing in every column. ``Na`` and ``Nan`` are not, since they can be names."""
MISSING_AMONG_VALUES = frozenset({"na", "nan", "n/a", "#n/a", "null", "."})
"""Missing, in any letter case, in a column of numbers, logicals or dates."""
OTHER_MARK = {".": ",", ",": "."}
GROUP_SEPARATORS = " '’\u00a0\u202f"

# Anything that a person would read as a number: 1,5 and 1 200 and $3 and (4) and 5% and <6.
NUMBER_LIKE = re.compile(
    r"[-+−–(<>=\"'$€£\s]*+[.,]?\d[\d.,'’\s]*+(?:[eE][-+−]?\d+)?[-%)\"$€£\s]*",
)
NUMBER_BY_DECIMAL = {
    decimal: re.compile(
        rf"[-+−]?(?:(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
        rf"|[1-9][0-9]{{0,2}}(?:[{other}{GROUP_SEPARATORS}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"
        r"|[Ii]nf|INF|Infinity)"
    )
    for decimal, other in OTHER_MARK.items()
}
"""A number with the given decimal mark, with or without thousands separators."""


class FileFormatError(ValueError):
    """An error in a data file, as opposed to one in the formula."""


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER_BY_DECIMAL.values())


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that `cells` prove: ``1,5`` proves a comma, and ``1,500`` none."""
    return {
        decimal
        for cell in cells
        for decimal, other in OTHER_MARK.items()
        if ("." in cell or "," in cell)
        and NUMBER_BY_DECIMAL[decimal].fullmatch(cell)
        and not NUMBER_BY_DECIMAL[other].fullmatch(cell)
    }
