"""A fit from the user's Python program, in the terms of a case."""

import contextlib
import copy
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.capture import CapturedCall
from pyrlm.parity.case import Case, Result, Source
from pyrlm.parity.r_functions import R_FUNCTIONS, read_result
from pyrlm.parity.tolerances import ROW_FIELDS
from pyrlm.rng import RRandom
lazy from pyrlm.lmrob_api import resolve_seed
lazy from pyrlm.options import resolve_function

_NEUTRAL_OPTIONS = ("strict_r", "n_jobs", "seed", "progress", "intercept")


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonFit:
    function: str
    source: Source | None
    x: FloatArray
    """The design matrix, with the intercept column that `lqs` adds."""
    y: FloatArray
    weights: FloatArray | None
    names: tuple[str, ...]
    labels: Any
    """The row labels, if the data had any."""
    frame: Any
    """The model frame of a formula."""
    options: dict[str, Any]
    """See `normalize_options`."""
    seed: Any
    """The argument `seed` before the call, or None if it is not known."""
    fit: Any
    overrides: Result
    """The error of a call without a `fit`, or the fields that `rlm_many` computed itself."""

    def make_rng(self) -> RRandom:
        return resolve_seed(copy.copy(self.seed))

    def read_result(self, case: Case) -> Result:
        """Return the fields that R's result for `case` has, on the fitted rows."""
        if self.fit is None:
            return self.overrides | {"warnings": []}
        with warnings.catch_warnings(action="ignore"):
            result = read_result(case, self.fit)
        result |= {field: value for field, value in self.overrides.items() if field in result}
        if self.frame is not None and self.frame.padding is not None:
            for field, values in result.items():
                if np.shape(values) == self.frame.padding[0].shape and field in ROW_FIELDS:
                    result[field] = values[self.frame.padding[1]]
        if self.frame is not None and self.frame.offset is not None:
            result["fitted_values"] = result["fitted_values"] - self.frame.offset
        # The warnings were not observed, but the checks read convergence from them.
        is_converged = result.get("converged", True)
        return result | {"warnings": [] if is_converged else ["failed to converge"]}


def normalize_options(function: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that differ from R's defaults, spelled as in a case."""
    normalized = {}
    for name, value in options.items():
        if name in _NEUTRAL_OPTIONS or (value is None and name != "test_vec"):
            continue
        value = R_FUNCTIONS[function].normalize_option(name, value)
        default = R_FUNCTIONS[function].options.get(name, ...)
        if isinstance(value, np.ndarray) or value != default:
            normalized[name] = value
    return normalized


def describe_fit(
    function: str, inputs: Any, source: Source | None, seed: Any, fit: Any, overrides: Result
) -> PythonFit:
    """`inputs` are the model data and the keyword arguments, as from `Fit.get_inputs`."""
    data, arguments = inputs
    selected_function, arguments = resolve_function(arguments)
    function = function if selected_function == "rlm" else selected_function
    return PythonFit(
        function=function,
        source=source,
        x=np.asarray(data.x),
        y=np.asarray(data.y),
        weights=None if data.weights is None else np.asarray(data.weights),
        names=data.names,
        labels=data.labels,
        frame=data.frame,
        options=normalize_options(function, {**arguments, "w": data.w}),
        seed=seed,
        fit=fit,
        overrides=overrides,
    )


def list_fits(calls: list[CapturedCall]) -> Iterator[PythonFit]:
    """Yield one fit for each call, and for each problem of a call of `rlm_many`."""
    sources = {source: _shorten_path(source) for source in {call.source for call in calls}}
    for call in calls:
        source = sources[call.source]
        if call.function == "rlm_many":
            yield from _list_batch_fits(call.fit, source, call.seed) if call.fit else ()
        elif call.fit is None:
            error = {"error": call.error}
            yield describe_fit(call.function, call.inputs, source, call.seed, None, error)
        else:
            inputs = call.fit.get_inputs()
            yield describe_fit(call.function, inputs, source, call.seed, call.fit, {})


def _list_batch_fits(fits: Any, source: Source | None, seed: Any) -> Iterator[PythonFit]:
    seeds = np.broadcast_to(seed, len(fits)).tolist()
    with warnings.catch_warnings(action="ignore"):
        fields = ("coefficients", "std_errors", "s", "converged")
        tables = {field: np.asarray(getattr(fits, field)) for field in fields}
    names = list(getattr(fits.coefficients, "columns", ()))
    for index, problem_seed in enumerate(seeds):
        try:
            fit = fits[index]
        except ValueError as error:
            with contextlib.suppress(ValueError):  # the problem may have no design matrix
                inputs = fits.get_inputs(index)
                yield describe_fit("rlm", inputs, source, problem_seed, None, {"error": str(error)})
            continue
        # `fits[index]` is a refit, so the numbers that the batch returned replace its own.
        inputs = fit.get_inputs()
        is_subset = set(names) >= set(inputs[0].names)
        columns = [names.index(name) for name in inputs[0].names] if is_subset else slice(None)
        overrides = {
            field: table[index, columns] if table.ndim == 2 else table[index].item()
            for field, table in tables.items()
        }
        yield describe_fit("rlm", inputs, source, problem_seed, fit, overrides)


def _shorten_path(source: Source | None) -> Source | None:
    if source is None or not (path := Path(source.file)).is_relative_to(Path.cwd()):
        return source
    return Source(file=path.relative_to(Path.cwd()).as_posix(), line=source.line)
