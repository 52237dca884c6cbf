"""The warnings and errors that pyrlm raises."""

import importlib
import os
import warnings
from pathlib import Path
from types import ModuleType

from pyrlm.escaping import escape_control_characters

OVERFLOW = "the fit overflows the range of a double: rescale 'x', 'y' or 'weights'"
_PACKAGE_DIRECTORY = f"{Path(__file__).parent}{os.sep}"


class ConvergenceWarning(UserWarning):
    """A fit reached ``maxit`` iterations without meeting the convergence criterion.

    Examples
    --------
    >>> import warnings, pyrlm
    >>> with warnings.catch_warnings(action="ignore", category=pyrlm.ConvergenceWarning):
    ...     pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones")).converged
    False
    """


class RDifferenceWarning(UserWarning):
    """R's result for this call is wrong, so pyrlm's differs; ``strict_r=True`` gives R's.

    Examples
    --------
    >>> import warnings, pyrlm
    >>> hills = pyrlm.datasets.load("hills")
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = pyrlm.rlm("time ~ dist", hills, weights=[0] + [1] * 34)
    >>> caught[0].category.__name__
    'RDifferenceWarning'
    """


class SingularError(ValueError):
    """The design matrix, or every sampled subset of its rows, is rank deficient."""


class MissingDerivativeError(TypeError):
    """A user-defined psi does not take the argument ``deriv``."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency that is not installed."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning attributed to the first stack frame outside this package."""
    warnings.warn(
        escape_control_characters(message), category, skip_file_prefixes=(_PACKAGE_DIRECTORY,)
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise MissingExtraError naming `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: it comes with pyrlm's '{extra}' extra "
            f'(in a clone: pip install ".[{extra}]")'
        ) from None
