"""Translation of the keyword arguments in the library's messages to command-line options."""

import ast
import re
import shlex

from pyrlm.cli.arguments import FILE_OPTIONS, MODEL_OPTIONS

_KEYWORD = "|".join([*MODEL_OPTIONS, *FILE_OPTIONS])
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_TOKEN = re.compile(
    rf"(?<![\w.$-])(?P<keyword>{_KEYWORD})=(?P<value>{_STRING}|\[{_STRING}\]|True|\d+)?"
    # Other keywords in quotes could as well be the names of columns, which must stay as they are.
    r"|'(?P<quoted_keyword>maxit|nsamp|lqs_control|init|breakdown|scale_est|wt_method)'"
    rf"|(?<!\w){_STRING}"
)
# Advice that has no equivalent option.
_REPLACEMENTS = {
    r"\. In rlm, .*": "",
    r"use rlm_many( for that)?": "fit one at a time",
    r", or read the file with index_col=0": ", as in y ~ . - `Unnamed: 0`",
}


def _translate_token(token: re.Match[str]) -> str:
    keyword = token["keyword"] or token["quoted_keyword"]
    if keyword is None:
        return token[0]
    option = "--" + keyword.replace("lqs_control", "nsamp").replace("_", "-")
    if token["value"] in (None, "True"):
        return option
    value = str(ast.literal_eval(token["value"].strip("[]")))
    return f"{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def translate_options(message: str) -> str:
    """Respell ``keyword=value`` and ``'keyword'`` as options, with values quoted for a shell.

    Examples
    --------
    >>> translate_options("Raise 'maxit', or use method='MM' or na=['no data']")
    "Raise --maxit, or use --method MM or --na 'no data'"
    """
    for pattern, replacement in _REPLACEMENTS.items():
        message = re.sub(pattern, replacement, message)
    return _TOKEN.sub(_translate_token, message)
