"""The ``pyrlm`` command. The library is imported after parsing, so ``--help`` is fast."""

import io
import sys
import traceback
import warnings
from collections.abc import Sequence

from pyrlm.cli.advice import translate_options
from pyrlm.cli.arguments import parse_arguments
from pyrlm.escaping import escape_control_characters
lazy from pyrlm.cli.commands import COMMANDS

__all__ = ["main"]

_EXIT_ERROR, _EXIT_INTERRUPTED = 2, 130


def _print_message(level: str, message: object) -> None:
    line = escape_control_characters(translate_options(str(message)).replace("\n", " "))
    print(f"pyrlm: {level}: {line}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments; by default those of this process.

    Returns
    -------
    int
        0 for success or agreement with R, 1 for disagreement, 2 for any error.

    Examples
    --------
    >>> from pyrlm.cli import main
    >>> main(["fit", "hills", "time ~ dist"])  # doctest: +ELLIPSIS
    <BLANKLINE>
    Call: ...
    Residual standard error: 8.432 on 33 degrees of freedom
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A factor level that the terminal cannot encode must not raise UnicodeEncodeError.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _print_message("warning", message)
        try:
            arguments = parse_arguments(sys.argv[1:] if argv is None else list(argv))
            return COMMANDS[arguments.command](arguments)
        except KeyboardInterrupt:
            return _EXIT_INTERRUPTED
        except OSError as error:
            _print_message(
                "error", f"{error.filename}: {error.strerror}" if error.filename else error
            )
        except (ValueError, TypeError, RuntimeError, ImportError, MemoryError) as error:
            _print_message("error", str(error) or type(error).__name__)
        except Exception as error:  # Python would exit with 1, which means "differs from R"
            traceback.print_exc()
            _print_message("internal error", repr(error))
    return _EXIT_ERROR
