"""R's text for numbers, names and strings, and its collation. They determine column names."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from string import ascii_lowercase, digits
from typing import Any

lazy from pyuca.collator import Collator_10_0_0

NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_NAME_REGEX = re.compile(NAME_PATTERN)
_RESERVED_WORDS = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "next", "break", "in"}
    | {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
)

# The Unicode collation order of ASCII, without case. Other control characters are ignored.
_ASCII_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + digits + ascii_lowercase
_ASCII_WEIGHTS = dict.fromkeys(range(128)) | {ord(c): rank for rank, c in enumerate(_ASCII_ORDER)}


def deparse_number(number: float) -> str:
    """Format with up to 15 significant digits, in fixed notation unless scientific is shorter."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Inf" if number > 0 else "-Inf"
    if number == 0:
        return "0"
    mantissa, exponent = f"{number:.14e}".split("e")
    mantissa = mantissa.rstrip("0")
    decimal_count = len(mantissa.partition(".")[2]) - int(exponent)
    fixed = f"{number:.{max(decimal_count, 0)}f}"
    scientific = f"{mantissa.rstrip('.')}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def deparse_name(name: str) -> str:
    """Return `name`, in backticks unless it is syntactic in R."""
    if _NAME_REGEX.fullmatch(name) and name not in _RESERVED_WORDS:
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n") + "`"


def deparse_string(string: str) -> str:
    return json.dumps(string, ensure_ascii=False)


@cache
def _load_collator() -> Any:
    return Collator_10_0_0()


def sort_strings(strings: Sequence[str]) -> tuple[str, ...]:
    """Sort by the Unicode Collation Algorithm, as R does in an English locale.

    Letters decide first, then accents, then lower case precedes upper case. ASCII is sorted
    without the full table, which takes 0.2 s to load.
    """
    if all(map(str.isascii, strings)):
        return tuple(
            sorted(strings, key=lambda s: (s.lower().translate(_ASCII_WEIGHTS), s.swapcase()))
        )
    return tuple(sorted(sorted(strings), key=_load_collator().sort_key))


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of a ValueError raised in the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None


def format_names(names: Sequence[str]) -> str:
    """Format the first 8 names for a message."""
    return ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return a message suffix with the closest match to `name`, or "" if none is close."""
    name_by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold(), name_by_casefold, n=1)
    return f"; did you mean {name_by_casefold[matches[0]]}?" if matches else ""
