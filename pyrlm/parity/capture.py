"""Capture the fits that a Python program makes, in this process or in a script's."""

import contextlib
import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyrlm.observers import OBSERVERS
from pyrlm.parity.case import Source
lazy from pyrlm.model_data.single import build_model_data, resolve_arguments

DIRECTORY_VARIABLE = "PYRLM_CAPTURE_DIRECTORY"
"""If this is set, importing pyrlm calls `save_calls`."""
PYTHON_FUNCTION = "a Python function"

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"
_LIBRARY_DIRECTORIES = ("<frozen", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_DATA_ARGUMENTS = ("x", "y", "weights", "w", "data", "subset", "na_action", "contrasts")


class CapturedCall(NamedTuple):
    function: str
    source: Source | None
    seed: Any
    """The argument `seed`, in its state before the call."""
    fit: Any = None
    """A `Fit`, `LqsFit` or `Fits`. If None, `error` and `inputs` describe the call."""
    error: str | None = None
    inputs: Any = None


@contextlib.contextmanager
def capture_calls() -> Iterator[list[CapturedCall]]:
    """Collect the calls that any thread of this process makes inside the block."""
    calls: list[CapturedCall] = []

    def observe(*call: Any) -> None:
        calls.extend(_describe_call(*call))

    OBSERVERS.append(observe)
    try:
        yield calls
    finally:
        OBSERVERS.remove(observe)


def run_script(script: str | os.PathLike[str], args: Sequence[str]) -> list[CapturedCall]:
    """Run a Python script, and return the calls that it and its worker processes made."""
    if not Path(script).is_file():
        raise FileNotFoundError(f"there is no Python script at {script}")
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {DIRECTORY_VARIABLE: directory}
        # The script's output goes to standard error, so that standard output is the report.
        command = [sys.executable, "--", script, *args]
        process = subprocess.run(command, env=environment, stdout=2, check=False)
        if process.returncode:
            raise RuntimeError(f"{script} failed with status {process.returncode}")
        entries = []
        for path in Path(directory).iterdir():
            with path.open("rb") as file:
                while file.peek(1):
                    entries.append(pickle.load(file))
    return [call for _, call in sorted(entries, key=lambda entry: entry[0])]


def save_calls(directory: str) -> None:
    """Append each call of this process, and of its forks, to a file in `directory`."""
    lock = threading.Lock()

    def observe(function: str, args: Any, kwargs: dict[str, Any], outcome: Any) -> None:
        psi = kwargs.get("psi")
        if callable(psi) and not getattr(psi, "__module__", "").startswith("pyrlm"):
            # Another process cannot load the script's functions, and R has no such psi.
            outcome = ValueError("a fit with a Python function as psi cannot be captured")
        for call in _describe_call(function, args, kwargs, outcome):
            content = pickle.dumps((time.time_ns(), call))
            with lock, Path(directory, str(os.getpid())).open("ab") as file:
                file.write(content)

    OBSERVERS.append(observe)


def _describe_call(
    function: str, args: tuple[Any, ...], kwargs: dict[str, Any], outcome: Any
) -> list[CapturedCall]:
    """Return the call, or nothing if it failed before it had a design matrix."""
    call = CapturedCall(function=function, source=_locate_caller(), seed=kwargs["seed"])
    if not isinstance(outcome, ValueError):
        return [call._replace(fit=outcome)]
    arguments = dict(zip(_DATA_ARGUMENTS, args, strict=False)) | kwargs
    given = {name: arguments.pop(name, None) for name in _DATA_ARGUMENTS}
    try:
        given["x"], given["weights"], given["w"] = resolve_arguments(
            given["x"], arguments.pop("formula", None), given["weights"], given["w"]
        )
        data = build_model_data(**given)
    except ValueError, TypeError:
        return []
    x = np.array(data.x, dtype=float)
    has_added_intercept = function == "lqs" and not data.frame and arguments.get("intercept", True)
    if has_added_intercept:
        x = np.column_stack([np.ones(len(x)), x])
    weights = None if data.weights is None else np.array(data.weights)
    data = data._replace(
        x=x, y=np.array(data.y), weights=weights, has_added_intercept=bool(has_added_intercept)
    )
    if callable(psi := arguments.get("psi")) and not psi.__module__.startswith("pyrlm"):
        arguments["psi"] = PYTHON_FUNCTION
    return [call._replace(error=str(outcome), inputs=(data, arguments))]


def _locate_caller() -> Source | None:
    """Return the innermost line on the stack that is in neither pyrlm nor another library."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(
        (_PACKAGE_DIRECTORY, *_LIBRARY_DIRECTORIES)
    ):
        frame = frame.f_back
    return Source(file=frame.f_code.co_filename, line=frame.f_lineno) if frame else None
