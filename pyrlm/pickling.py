"""The stable entry point of pickled results.

A result pickles as a call of `restore_result` on its public class name, a format version and plain
data. So this module and function must keep their names, and everything else is free to move.
"""

import importlib
from typing import Any

FORMAT_VERSION = 2


def reduce_result(class_name: str, state: dict[str, Any]) -> tuple[Any, ...]:
    """Return the value of ``__reduce__`` for the class that `pyrlm` exports as `class_name`."""
    return restore_result, (class_name, FORMAT_VERSION, state)


def restore_result(class_name: str, version: int, state: dict[str, Any]) -> Any:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this {class_name} was pickled in format {version}, and this release of pyrlm reads "
            f"formats up to {FORMAT_VERSION}: upgrade pyrlm"
        )
    return get_result_class(class_name).from_state(state)


def get_result_class(class_name: str) -> Any:
    return getattr(importlib.import_module("pyrlm"), class_name)
