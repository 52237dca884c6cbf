"""Parse linear restrictions on coefficients, as ``car::linearHypothesis`` takes them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula.deparse import format_names, suggest_name
from pyrlm.formula.parser import SourceLocation

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_OPERATOR = re.compile(r"==|[-+*/=]")


def _compile_name_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """Coefficient names may contain any character, so the longest name is tried first."""
    patterns = [r"\s*".join(map(re.escape, name.split(" "))) for name in sorted(names, key=len)]
    alternatives = "|".join(filter(None, patterns[::-1])) or "(?!)"
    return re.compile(rf"({alternatives})(?![\w.])|`({alternatives})`")


def _find_coefficient(text: str, names: Sequence[str], location: SourceLocation) -> int:
    indices = [i for i, name in enumerate(names) if name == text] or [
        i for i, name in enumerate(names) if "".join(name.split()) == "".join(text.split())
    ]
    if len(indices) > 1:
        raise location.make_error(f"{len(indices)} coefficients are called {text}")
    return indices[0]


def _tokenize(
    text: str, names: Sequence[str], pattern: re.Pattern[str]
) -> Iterator[tuple[int | float | str, SourceLocation]]:
    """Yield coefficients as their indices, numbers as floats and operators as text."""
    position = 0
    while remaining := text[position:].lstrip():
        location = SourceLocation(text=text, position=len(text) - len(remaining))
        name, number = pattern.match(remaining), _NUMBER.match(remaining)
        if name and not (number and number.end() >= name.end()):
            match = name
            yield _find_coefficient(name[1] or name[2], names, location), location
        elif number:
            match = number
            yield float(number[0]), location
        elif operator := _OPERATOR.match(remaining):
            match = operator
            yield operator[0][0], location
        else:
            word = re.split(r"\s*[-+*/=]", remaining)[0].strip()
            hint = suggest_name(word, names) or f"; they are {format_names(names)}"
            raise location.make_error(f"there is no coefficient {word}{hint}")
        position = location.position + match.end()
    yield "end", SourceLocation(text=text, position=len(text))


def _parse_restriction(text: str, names: Sequence[str], pattern: re.Pattern[str]) -> list[float]:
    """Return the multiplier of each coefficient in left − right, then its constant term."""
    constant_column = len(names)
    row = [0.0] * (constant_column + 1)
    side, multiplier, column = 1.0, 1.0, constant_column
    previous: int | float | str = "+"
    for token, location in _tokenize(text, names, pattern):
        expects_operand = isinstance(previous, str)
        if expects_operand and token in ("+", "-") and previous != "/":
            multiplier *= -1 if token == "-" else 1
        elif isinstance(token, float) and expects_operand and (token or previous != "/"):
            multiplier = multiplier / token if previous == "/" else multiplier * token
        elif isinstance(token, int) and column == constant_column and previous != "/":
            column = token
        elif expects_operand or not isinstance(token, str) or (token == "=" and side < 0):
            raise location.make_error("expected one linear equation, such as 2*x1 - x2 = 1")
        elif token not in ("*", "/"):
            row[column] += side * multiplier
            side = -1.0 if token == "=" else side
            multiplier, column = -1.0 if token == "-" else 1.0, constant_column
        previous = token
    if not any(row[:constant_column]) or not np.isfinite(row).all():
        raise ValueError(
            f"the restriction {text!r} must involve a coefficient, with finite numbers"
        )
    return row


def parse_restrictions(
    texts: str | Sequence[str], names: Sequence[str]
) -> tuple[FloatArray, FloatArray]:
    """Convert equations in the coefficients to the ``L`` and ``rhs`` of ``L @ beta = rhs``.

    Parameters
    ----------
    texts : str or sequence of str
        Equations such as ``"2*x1 - x2 = 1"``. With no ``=``, the right side is 0.
    names : sequence of str
        The names of the coefficients. One that looks like a number needs backticks.

    Returns
    -------
    L : ndarray
        A row for each equation and a column for each name.
    rhs : ndarray

    Examples
    --------
    >>> from pyrlm.formula import parse_restrictions
    >>> parse_restrictions(["2*x - I(x^2) = 1", "(Intercept)"], ["(Intercept)", "x", "I(x^2)"])
    (array([[ 0.,  2., -1.],
           [ 1.,  0.,  0.]]), array([1., 0.]))
    """
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not texts:
        raise ValueError("there is no restriction to test")
    labels = [str(name) for name in names]
    pattern = _compile_name_pattern(labels)
    rows = np.array([_parse_restriction(text, labels, pattern) for text in texts])
    return rows[:, :-1], 0.0 - rows[:, -1]
