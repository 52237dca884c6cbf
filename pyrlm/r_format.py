"""Numbers, vectors and matrices formatted as R prints them."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

from pyrlm.escaping import escape_control_characters

_LINE_WIDTH = 80


def format_numbers(
    values: Iterable[float], digits: int = 7, *, missing: str = "NaN", scientific: bool = True
) -> list[str]:
    """R's `format`, unpadded: one layout that shows each value to `digits` significant digits."""
    values = [float(value) + 0.0 for value in values]  # adding 0 removes the sign of −0
    digit_count = decimals = integer_width = sign_width = exponent_width = 0
    for value in filter(math.isfinite, values):
        mantissa, power = f"{abs(value):.{digits - 1}e}".split("e")
        significant_count, exponent = len(mantissa.replace(".", "").rstrip("0")) or 1, int(power)
        digit_count, decimals = (
            max(digit_count, significant_count),
            max(decimals, significant_count - exponent - 1),
        )
        # 99999.7 is 1e+05 to four digits, but has only five digits before the point.
        has_carry = exponent > 0 and abs(value) < 10**exponent - 0.5 / 10 ** max(
            digits - exponent, 0
        )
        integer_width = max(integer_width, max(exponent + 1 - has_carry, 1) + (value < 0))
        sign_width, exponent_width = max(sign_width, value < 0), max(exponent_width, len(power) + 1)
    fixed_width = integer_width + decimals + (decimals > 0)
    fixed = (
        not scientific
        or fixed_width <= sign_width + digit_count + (digit_count > 1) + exponent_width
    )
    layout = f".{decimals}f" if fixed else f".{digit_count - 1}e"
    infinities = {math.inf: "Inf", -math.inf: "-Inf"}
    return [format(v, layout) if math.isfinite(v) else infinities.get(v, missing) for v in values]


def format_significant(value: float, digits: int) -> str:
    """R's ``format(signif(value, digits))``."""
    return format_numbers([float(f"{value:.{digits}g}")])[0]


def format_rounded(values: Iterable[float], decimals: int, missing: str = "NaN") -> list[str]:
    """R's ``format(round(values, decimals))``, padded to one width."""
    return pad_to_width(
        format_numbers([round(float(value), decimals) for value in values], missing=missing)
    )


def pad_to_width(texts: Sequence[str]) -> list[str]:
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide_count - sum(unicodedata.combining(character) > 0 for character in text)


def _make_padding(text: str, width: int) -> str:
    return " " * (width - _measure_width(text))


def format_named_vector(names: Sequence[str], texts: Sequence[str], gap: int = 1) -> list[str]:
    """Return the lines of a vector with its names above it."""
    names = list(map(escape_control_characters, names))
    width = max(map(_measure_width, [*names, *texts]))
    count = max(_LINE_WIDTH // (width + gap), 1)
    return [
        "".join(
            _make_padding(text, width) + text + " " * gap for text in row[start : start + count]
        )
        for start in range(0, len(names), count)
        for row in (names, texts)
    ]


def format_plain_vector(texts: Sequence[str]) -> list[str]:
    """Return the lines of a vector without names, each prefixed with its first index."""
    width, margin = max(map(len, texts)) + 1, len(f"[{len(texts)}]")
    count = max((_LINE_WIDTH - margin) // width, 1)
    return [
        f"[{start + 1}]".rjust(margin)
        + "".join(text.rjust(width) for text in texts[start : start + count])
        for start in range(0, len(texts), count)
    ]


def format_matrix(row_names: Sequence[str], columns: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a left-aligned matrix of text. Each column begins with its heading."""
    row_names = list(map(escape_control_characters, row_names))
    margin = max(map(_measure_width, row_names))
    stub = [name + _make_padding(name, margin) for name in ("", *row_names)]
    lines: list[str] = []
    panel, line_width = stub, margin
    for texts in columns:
        column = list(map(escape_control_characters, texts))
        width = max(map(_measure_width, column))
        if panel is not stub and line_width + width + 1 >= _LINE_WIDTH:
            lines += panel
            panel, line_width = stub, margin
        panel = [
            f"{line} {t}{_make_padding(t, width)}" for line, t in zip(panel, column, strict=True)
        ]
        line_width += width + 1
    return lines + panel
