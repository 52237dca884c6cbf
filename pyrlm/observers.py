"""Notification of each call of a fitting function, for the verification of a port."""

import copy
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

type Observer = Callable[[str, tuple[Any, ...], dict[str, Any], Any], None]
"""Receives the function's name, its arguments, and its result or ValueError."""

OBSERVERS: list[Observer] = []
"""For the whole process, since a new thread does not inherit context variables."""
IS_SUSPENDED = ContextVar("IS_SUSPENDED", default=False)
"""True while the verifier refits a case."""


def observe_calls[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Report the calls of `function` to `OBSERVERS`, with `seed` as it was before the call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not OBSERVERS or IS_SUSPENDED.get():
            return function(*args, **kwargs)
        arguments = kwargs | {"seed": copy.copy(kwargs.get("seed", 1))}

        def notify(outcome: Any) -> None:
            for observer in tuple(OBSERVERS):
                observer(function.__name__, args, arguments, outcome)

        try:
            fit = function(*args, **kwargs)
        except ValueError as error:
            notify(error)
            raise
        notify(fit)
        return fit

    return call
