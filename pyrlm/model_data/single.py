"""The data of one fit, from arrays or from a formula."""

from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.limits import INITIAL_WEIGHT_RANGE
from pyrlm.validation.arrays import (
    LabeledArray,
    get_shared_index,
    read_matrix,
    read_vector,
    validate_weights,
)
lazy from pyrlm.formula import ModelFrame, build_model_frame

type _OptionalFrame = ModelFrame | None  # NamedTuple would evaluate the name, and import pandas


def make_default_names(count: int) -> tuple[str, ...]:
    """Return R's names for the columns of a matrix without any."""
    return tuple(f"X{j + 1}" for j in range(count))


class ModelData(NamedTuple):
    """The design matrix `x` (n, p) and its vectors (n,), in NumPy or Dask arrays."""

    x: FloatArray
    y: FloatArray
    """The response, minus any offset."""
    weights: FloatArray | None = None
    w: FloatArray | None = None
    """R's initial weights."""
    given_names: tuple[str, ...] | None = None
    labels: Any = None
    """The pandas index of the rows, if they had one."""
    frame: _OptionalFrame = None
    has_added_intercept: bool = False
    """Whether `lqs` inserted a column of ones before those in `given_names`."""

    @property
    def names(self) -> tuple[str, ...]:
        added = ("(Intercept)",) * self.has_added_intercept
        return added + (self.given_names or make_default_names(self.x.shape[1] - len(added)))

    @property
    def is_labeled(self) -> bool:
        """Whether results are pandas objects."""
        return self.given_names is not None or self.labels is not None


def build_model_data(
    x: Any, y: Any, weights: Any = None, w: Any = None, *, data: Any = None, **options: Any
) -> ModelData:
    """Read the data arguments of `rlm`. `options` are those of `build_model_frame`, or None."""
    if isinstance(x, str):
        return _build_from_formula(x, get_formula_data(y, data), weights, w, options)
    for value in (data, *options.values()):
        if value is not None:
            raise TypeError("'data', 'subset', 'na_action' and 'contrasts' need a formula")
    if isinstance(y, str):
        raise TypeError("'y' is text: a formula goes first, as in rlm('y ~ x', data)")
    matrix = read_matrix(x)
    n = len(matrix.values)
    response = read_vector("y", y, n, may_be_swapped=matrix.values.shape[1] == 1)
    prior = None if weights is None else read_vector("weights", weights, n)
    initial = None if w is None else read_vector("w", w, n)
    return ModelData(
        x=matrix.values,
        y=response.values,
        weights=prior and _validate_row_weights("weights", prior.values),
        w=initial and _validate_initial_weights(initial.values),
        given_names=matrix.names,
        labels=get_shared_index(x=matrix, y=response, weights=prior, w=initial),
    )


def resolve_arguments(x: Any, formula: Any, weights: Any, w: Any) -> tuple[Any, Any, Any]:
    """Return `x`, `weights` and `w`, given R's name `formula` for the first argument.

    R's formula method matches ``w=`` to ``weights`` by its prefix, unless that is given too.
    """
    if formula is not None:
        if x is not None:
            raise TypeError("with formula=, give the data as data=, and no positional argument")
        if not isinstance(x := formula, str):
            raise TypeError(f"'formula' must be text such as 'y ~ x', not {type(formula).__name__}")
    return (x, w, None) if weights is None and isinstance(x, str) else (x, weights, w)


def get_formula_data(y: Any, data: Any) -> Any:
    if y is not None and data is not None:
        raise TypeError("give the data once: as the second argument, or as data=")
    return y if data is None else data


def _validate_row_weights(name: str, values: Any) -> Any:
    """Call `validate_weights`. Of a Dask array, only the first invalid row is fetched."""
    if not any_dask_array(values):
        return validate_weights(name, values)
    if len(values):
        row = int(((values >= 0) & (values < np.inf)).argmin())
        validate_weights(name, np.asarray(values[row : row + 1]), row)
    return values


def _validate_initial_weights(values: Any) -> Any:
    w, (low, high) = _validate_row_weights("w", values), INITIAL_WEIGHT_RANGE
    if len(w) and (largest := float(w.max())) and not low <= largest <= high:
        raise ValueError(f"the largest of 'w' must lie between 1e-100 and 1e100, not {largest:g}")
    return w


def _build_from_formula(
    formula: str, data: Any, weights: Any, w: Any, options: dict[str, Any]
) -> ModelData:
    if data is None:
        raise TypeError("a formula needs data: rlm('y ~ x', data)")
    if options.get("na_action") is None:
        options["na_action"] = "omit"
    frame = build_model_frame(formula, data, weights=weights, **options)
    initial = None if w is None else read_vector("w", w, len(frame.y))
    if initial is not None:
        get_shared_index(data=LabeledArray(values=frame.y, row_labels=frame.index), w=initial)
    return ModelData(
        x=frame.x,
        y=frame.y if frame.offset is None else np.subtract(frame.y, frame.offset),
        weights=None if frame.weights is None else validate_weights("weights", frame.weights),
        w=initial and _validate_initial_weights(initial.values),
        given_names=frame.design.column_names,
        labels=frame.index,
        frame=frame,
    )
