"""The embedded R: start-up, conversion of values, and R's design matrix for a formula."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from pyrlm.errors import MissingExtraError, import_extra
from pyrlm.parity.recording import RECORDER
lazy from pyrlm.formula import ModelFrame
lazy from pyrlm.formula.data_source import DataSource
lazy from pyrlm.formula.evaluator import SUPPORTED_NAMES
lazy from pyrlm.formula.parser import parse_expression
lazy from pyrlm.formula.values import Factor, Value

# Import NumPy first, as this process does: the C++ library that it loads may be too old for R.
_PROBE = "import numpy, rpy2.rinterface as r; r.initr(); r.evalr('loadNamespace(\"MASS\")')"
_R_LOCK = threading.RLock()
_R_TOO_OLD = (
    "this rpy2 needs R 4.5 or later. For an older R, run "
    'pip uninstall rpy2-rinterface rpy2-robjects && pip install "rpy2<3.6"'
)


@functools.cache
def load_r() -> ModuleType:
    """Return ``rpy2.robjects``, with R running and MASS installed."""
    import_extra("rpy2", "r")
    # An R that fails to start can end the process that embeds it, so probe in a subprocess.
    probe = subprocess.run(
        [sys.executable, "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if probe.returncode:
        cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if "R_getVar" in cause:  # R 4.5 added this function
            raise MissingExtraError(_R_TOO_OLD)
        raise MissingExtraError(
            f"rpy2 could not start R and load MASS ({cause}). Install R and its package MASS, and "
            "put R on PATH. For an R elsewhere, set R_HOME to what its `R RHOME` prints and "
            "LD_LIBRARY_PATH to $R_HOME/lib (with conda, to $R_HOME/lib:$CONDA_PREFIX/lib)."
        )
    # rpy2 adds R's library directories to this variable. That has no effect on this process, but a
    # Python subprocess, such as a Dask worker, could load the wrong libpython from them.
    library_path = os.environ.get("LD_LIBRARY_PATH")
    robjects = import_extra("rpy2.robjects", "r")
    if library_path is None:
        os.environ.pop("LD_LIBRARY_PATH", None)
    else:
        os.environ["LD_LIBRARY_PATH"] = library_path
    return robjects


@contextlib.contextmanager
def use_r() -> Iterator[None]:
    """Hold R, which is not thread-safe, with rpy2's default conversion rules in this thread.

    The caller's rules, such as pandas2ri's, would turn R's matrices into arrays without names.
    """
    with _R_LOCK, load_r().default_converter.context():
        yield


@functools.cache
def _load_bridge() -> Any:
    """Source recorder.R and bridge.R into a private R environment, and return it."""
    base = load_r().baseenv
    environment = base["new.env"](parent=base)
    for file in (RECORDER, RECORDER.with_name("bridge.R")):
        base["sys.source"](str(file), environment)
    return environment


@use_r()
def compute_case_json(function: str, arguments: Mapping[str, Any], seed: Any, call: str) -> str:
    """Run the call in R, and return the case as JSON. `arguments` have their Python names."""
    renamed = {name.replace("_", "."): value for name, value in arguments.items()}
    if callable(arguments.get("psi")):
        # R does not keep the Python function alive; this reference does, until R returns.
        callback = _wrap_psi(arguments["psi"])
        renamed["psi"] = _load_bridge()["as_psi"](callback)
    return str(_load_bridge()["compute_case_json"](function, to_r(renamed), to_r(seed), call)[0])


def to_r(value: Any) -> Any:
    r = load_r()
    if value is None:
        return r.NULL
    if isinstance(value, r.rinterface.Sexp):
        return value
    if isinstance(value, Mapping):
        return r.ListVector([(str(name), to_r(item)) for name, item in value.items()])
    array = np.asarray(value)
    flat = array.ravel(order="F")
    if array.dtype.kind == "b":
        vector = r.BoolVector(flat.tolist())
    elif array.dtype.kind in "iuf":
        vector = r.FloatVector(r.rinterface.FloatSexpVector.from_object(flat.astype(np.float64)))
    else:
        vector = r.StrVector([str(item) for item in flat])
    if array.ndim == 2:
        vector.do_slot_assign("dim", r.IntVector(array.shape))
    return vector


def _wrap_psi(psi: Callable[..., Any]) -> Any:
    def call(u: Any, deriv: Any) -> Any:
        try:
            return to_r(np.asarray(psi(np.array(u), **{"deriv": 1} if deriv[0] else {}), float))
        except Exception as error:  # cannot unwind R's stack, so R raises the message
            return to_r(str(error))

    return load_r().rinterface.rternalize(call)


def build_r_model(
    formula: str, data: Any, frame: ModelFrame, weights: Any, subset: Any, contrasts: Any
) -> dict[str, Any]:
    """Return R's x, y and weights, as R objects, for a formula that pyrlm has accepted."""
    table = DataSource(data)
    texts = [text for text in (formula, weights, subset) if isinstance(text, str)]
    paths = [name.path for text in texts for name in parse_expression(text).iter_names()]
    if (".",) in paths:
        # The dot stands for every column of the data, in the data's order.
        paths = [(name,) for name in table.names] + paths
    names = dict.fromkeys(path[0] for path in paths if path[0] in table)
    columns = {name: _convert_entry(table, (name,), paths) for name in names}
    if not isinstance(weights, str | None):
        weights = _convert_column(table.read_aligned(weights, "weights"))
    if not isinstance(subset, str | None):
        subset = frame.row_indices + 1
    codings = {
        name: "contr." + coding.removeprefix("contr.") if isinstance(coding, str) else coding
        for name, coding in (contrasts or {}).items()
    }
    labels = frame.data_index.astype(str).tolist()
    state = frame.design.fitted_state
    zones = [z for k, z in state.units.items() if z and state.column_kinds.get(k) == "datetime"]
    arguments = (
        formula,
        columns,
        labels,
        weights,
        subset,
        codings,
        SUPPORTED_NAMES,
        next(iter(zones), "UTC"),
    )
    try:
        model = _load_bridge()["build_model"](*map(to_r, arguments))
    except load_r().rinterface.embedded.RRuntimeError as error:
        raise ValueError(f"R cannot build this model matrix: {str(error).strip()}") from None
    return dict(model.items())


def _convert_entry(table: DataSource, path: tuple[str, ...], used: list[tuple[str, ...]]) -> Any:
    """Convert a column, or a frame inside the data: whole if it is used whole, as in d[, 1]."""
    if (names := table.get_nested_names(path)) is None:
        return _convert_column(table.read(path))
    is_whole = path in used
    used = [*used, *((*path, name) for name in names if is_whole)]
    names = tuple(name for name in names if (*path, name) in (p[: len(path) + 1] for p in used))
    entries = {name: _convert_entry(table, (*path, name), used) for name in names}
    return _load_bridge()["as_frame"](to_r(entries)) if is_whole else entries


def _convert_column(value: Value) -> Any:
    r = load_r()
    if isinstance(value, Factor):
        return _load_bridge()["as_factor"](to_r(value.codes), r.StrVector(value.levels), value.kind)
    column = to_r(value.values)
    if value.is_time:
        return _load_bridge()["as_time"](column, value.kind, value.unit)
    if any(value.column_names):
        return r.baseenv["colnames<-"](column, to_r(np.array(value.column_names)))
    return r.baseenv["as.logical"](column) if value.kind == "logical" else column
