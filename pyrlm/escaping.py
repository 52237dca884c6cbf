"""Escaping of the user's text on its way to a terminal, a page or a plot."""

import re

# The C0 and C1 controls, line separators, bidirectional overrides, and what XML cannot hold.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_control_characters(text: object, *, keep_newlines: bool = False) -> str:
    r"""Return ``str(text)`` with each control character as Python's escape sequence.

    Examples
    --------
    >>> print(escape_control_characters("\x1b[31mcafé\n"))
    \x1b[31mcafé\n
    """
    if keep_newlines:
        return "\n".join(map(escape_control_characters, str(text).split("\n")))
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))
