"""Read the case format, which docs/case-format.md describes. Only R writes it."""

import contextlib
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
lazy import pandas as pd

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.rng import RRandom

VERSION = 2
"""The newest format. Each version only adds optional entries to the one before."""

FACTOR_TYPES = ("character", "factor", "ordered")

type Result = dict[str, Any]
"""The result of one call, in R or in Python: the fields of a case's ``result``."""

# R's NA is the NaN with 1954 in its low word.
_NA = float(np.array(0x7FF80000000007A2, dtype=np.uint64).view(np.float64))
_NON_FINITE: dict[Any, float] = {None: _NA, "NaN": math.nan, "Inf": math.inf, "-Inf": -math.inf}

type _Number = float | Literal["NaN", "Inf", "-Inf"] | None
type _Numbers = list[_Number]
type _Integer = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Scalar = bool | int | float | str | None  # a plain union, which isinstance accepts
_OPTION_TYPES: dict[str, Any] = {"w": list, "init": list | str | dict, "lqs_control": dict | None}
_OPTION_TYPES |= dict.fromkeys(("tuning_chi", "tuning_psi"), list | int | float)


class _ResultSchema(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True):
    warnings: list[str]


class _ErrorSchema(_ResultSchema, tag="error"):
    error: str


class _RlmSchema(_ResultSchema, tag="rlm"):
    coefficients: _Numbers
    std_errors: _Numbers | None
    residuals: _Numbers
    wresid: _Numbers
    fitted_values: _Numbers
    w: _Numbers
    conv: _Numbers
    s: _Number
    converged: bool
    rank: _Integer | None
    start_coefficients: _Numbers | None = None
    crit: _Number = None
    bestone: list[_Integer] | None = None
    sing: _Integer | None = None
    next_uniform: float | None = None


class _LqsSchema(_ResultSchema, tag="lqs"):
    coefficients: _Numbers
    refined_coefficients: _Numbers | None
    residuals: _Numbers
    fitted_values: _Numbers
    scale: Annotated[_Numbers, msgspec.Meta(min_length=1)]
    crit: _Number
    bestone: list[_Integer]
    sing: _Integer
    next_uniform: float | None = None


class _LmrobSchema(_ResultSchema, tag="lmrob"):
    coefficients: _Numbers
    std_errors: _Numbers
    residuals: _Numbers
    fitted_values: _Numbers
    w: _Numbers
    s: _Number
    converged: bool
    rank: _Integer
    iter: _Integer | None = None
    r_squared: _Number = None
    start_coefficients: _Numbers | None = None
    start_residuals: _Numbers | None = None
    start_scale: _Number = None
    k_iter: _Integer | None = None
    next_uniform: float | None = None


type _AnyResult = _RlmSchema | _LqsSchema | _LmrobSchema | _ErrorSchema


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The file and line of a call."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class RecordedVariable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A variable of a formula. `values` has one list for each column; level codes count from 1."""

    path: Annotated[list[str], msgspec.Meta(min_length=1)]
    type: Literal["numeric", "logical", "character", "factor", "ordered", "Date", "POSIXct"]
    values: Annotated[list[_Numbers], msgspec.Meta(min_length=1)]
    levels: list[str] = []
    columns: list[str] | None = None
    """The column names of a matrix, which may be empty. None for a vector."""

    def decode(self) -> Any:
        """Return the values in the NumPy or pandas type that a formula reads as R's `type`."""
        values = decode_floats(self.values[0])
        if self.columns is not None:
            matrix = np.column_stack([decode_floats(column) for column in self.values])
            return pd.DataFrame(matrix, columns=self.columns) if self.columns else matrix
        if self.type in FACTOR_TYPES:
            codes = np.nan_to_num(values).astype(int) - 1
            factor = pd.Categorical.from_codes(codes, pd.Index(self.levels), self.type == "ordered")
            return np.asarray(factor, dtype=object) if self.type == "character" else factor
        if self.type == "POSIXct":
            return pd.to_datetime(values, unit="s", utc=True).array
        if self.type == "logical":
            return pd.Series(values).astype("boolean").array
        return values.astype("M8[D]") if self.type == "Date" else values


class RecordedFactor(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A factor of the model frame, with the name or the columns of its contrasts."""

    name: str
    levels: Annotated[list[str], msgspec.Meta(min_length=1)]
    contrasts: str | list[_Numbers]


class RecordedModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What R's formula method built the design matrix from."""

    formula: str
    terms: list[str]
    """The term of each column of the design matrix, with any intercept."""
    factors: list[RecordedFactor]
    omitted: int
    """The number of rows that were dropped for missing values."""
    rows: list[Annotated[int, msgspec.Meta(ge=1, lt=2**31)]] | None = None
    """The position in R's data of each fitted row, from 1."""
    row_count: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] | None = None
    """The number of rows of R's data, if `variables` hold all of them and not only `rows`."""
    variables: list[RecordedVariable] | None = None


class _Header(msgspec.Struct):
    pyrlm_case: int | None = None


class _CaseSchema(msgspec.Struct, forbid_unknown_fields=True):
    pyrlm_case: int
    function: Literal["rlm", "lqs", "lmrob"]
    call: str
    versions: dict[str, str]
    source: Source | None = None
    obstacle: str | None = None
    model: RecordedModel | None = None
    references: dict[str, _AnyResult] = {}
    options: dict[str, _Scalar | _Numbers | dict[str, _Scalar | _Numbers]] = {}
    seed: _Integer | list[_Integer] | None = None
    columns: list[str] = []
    x: list[_Numbers] = []
    y: _Numbers = []
    weights: _Numbers | None = None
    result: _AnyResult | None = None


class NotACaseError(ValueError):
    """The file is valid JSON without a 'pyrlm_case' entry."""


@dataclass(frozen=True, eq=False)
class Case:
    """One call of R's ``rlm``, ``lqs`` or ``lmrob``, with R's result. :func:`load` reads one.

    Attributes
    ----------
    name, call : str
        The path of the case file, and the text of the R call.
    function : {"rlm", "lqs", "lmrob"}
    versions : dict
        Of R, and of MASS or robustbase.
    x, y, weights : numpy.ndarray
        The design matrix, the response, and the prior weights or None.
    columns : tuple of str
        The names of the columns of `x`, if they have any.
    options : dict
        The other arguments, under their Python names.
    seed : int, list of int or None
        The argument of ``set.seed``, or ``.Random.seed`` before the call. None if R drew nothing.
    result : dict
        R's fields and warnings, or its error.
    obstacle : str or None
        Why the call cannot be repeated in Python.
    source : Source or None
        The ``file`` and ``line`` of the call.
    model : RecordedModel or None
        For a formula call, its ``formula``, ``variables`` and ``factors``.
    references : dict
        For a departure of the default from R, R's result for the corrected call.

    Examples
    --------
    >>> import pyrlm.parity
    >>> case = pyrlm.parity.load(pyrlm.parity.EXAMPLE)
    >>> case.call
    'rlm(calls ~ year, phones, method = "MM")'
    >>> case.result["coefficients"].round(3)
    array([-52.423,   1.101])
    """

    name: str
    call: str
    function: str
    versions: dict[str, str]
    x: FloatArray = field(repr=False)
    y: FloatArray = field(repr=False)
    weights: FloatArray | None = field(repr=False)
    columns: tuple[str, ...]
    options: dict[str, Any] = field(repr=False)
    seed: int | list[int] | None = field(repr=False)
    result: Result = field(repr=False)
    obstacle: str | None
    source: Source | None = None
    model: RecordedModel | None = field(default=None, repr=False)
    references: dict[str, Result] = field(default_factory=dict, repr=False)

    @property
    def data(self) -> dict[str, Any] | None:
        """The variables of a formula call, as a mapping for ``data=``. Otherwise None."""
        if self.model is None or not self.model.variables:
            return None
        data: dict[str, Any] = {}
        for variable in self.model.variables:
            container = data
            for name in variable.path[:-1]:
                container = container.setdefault(name, {})
            container[variable.path[-1]] = variable.decode()
        for name, value in data.items():
            if isinstance(value, dict):
                with contextlib.suppress(ValueError):  # a list of unequal parts stays a mapping
                    data[name] = pd.DataFrame(value)
        return data

    @property
    def subset(self) -> IntArray | None:
        """The positions in `data` of the fitted rows, or None if those are all its rows."""
        model = self.model
        if not (model and model.row_count) or model.rows == list(range(1, model.row_count + 1)):
            return None
        return np.array(model.rows, dtype=np.int64) - 1

    @property
    def data_weights(self) -> FloatArray | None:
        """The prior weights, with an entry for each row of `data`."""
        if self.weights is None or self.model is None or self.subset is None:
            return self.weights
        weights = np.ones(self.model.row_count or 0)
        weights[self.subset] = self.weights
        return weights

    def rng(self) -> RRandom:
        """Return a new generator in the state that R's had before the call.

        Examples
        --------
        >>> import pyrlm.parity
        >>> case = pyrlm.parity.load(pyrlm.parity.EXAMPLE)
        >>> pyrlm.rlm(case.x, case.y, method="MM", seed=case.rng()).converged
        True
        """
        if isinstance(self.seed, list):
            return RRandom.from_random_seed(self.seed)
        return RRandom(1 if self.seed is None else self.seed)


def load(path: str | os.PathLike[str]) -> Case:
    """Read a case file. No code runs, and R is not needed.

    Parameters
    ----------
    path
        A file made by :func:`record` or :meth:`Comparison.freeze`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a case, or has a newer format.

    Examples
    --------
    >>> import pyrlm.parity
    >>> pyrlm.parity.load(pyrlm.parity.EXAMPLE).x.shape
    (24, 2)
    """
    return parse_case(Path(path).read_bytes(), str(path))


def parse_case(content: bytes, name: str) -> Case:
    try:
        text = content.decode("utf-8-sig")
        is_object = text.lstrip().startswith("{")
        header = msgspec.json.decode(text, type=_Header if is_object else Any)
        version = header.pyrlm_case if is_object else None
        if version in range(1, VERSION + 1):
            return _build_case(msgspec.json.decode(text, type=_CaseSchema), name)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"{name} is a damaged case: {error}") from None
    if version is None:
        raise NotACaseError(f"{name} is not a case: it has no 'pyrlm_case' entry")
    raise ValueError(
        f"{name} has case format {version}, and this pyrlm reads formats 1 to {VERSION}"
        + (": it needs a newer pyrlm" if version > VERSION else "")
    )


def _build_case(file: _CaseSchema, name: str) -> Case:
    if len(file.columns) not in (0, len(file.x)):
        raise ValueError("'columns' must name each column of 'x', or none")
    if len({len(column) for column in file.x}) > 1:
        raise ValueError("the columns of 'x' differ in length")
    if (file.result is None) == (file.obstacle is None):
        raise ValueError("it must have either a 'result' or an 'obstacle'")
    columns = [decode_floats(column) for column in file.x]
    case = Case(
        name=name,
        call=file.call,
        function=file.function,
        versions=file.versions,
        x=np.array(columns).T if columns else np.empty((len(file.y), 0)),
        y=decode_floats(file.y),
        weights=None if file.weights is None else decode_floats(file.weights),
        columns=tuple(file.columns),
        options={key: _decode_option(key, value) for key, value in file.options.items()},
        seed=file.seed,
        result={} if file.result is None else _decode_result(file.result),
        obstacle=file.obstacle,
        source=file.source,
        model=file.model,
        references={name: _decode_result(result) for name, result in file.references.items()},
    )
    case.rng()
    if not isinstance(file.result, _ErrorSchema | None):
        if file.result.__struct_config__.tag != file.function:
            raise ValueError(f"its result is not one of {file.function}")
        check_lengths(case)
        if case.model is not None:
            _check_model(case, case.model)
    return case


def _check_model(case: Case, model: RecordedModel) -> None:
    if len(model.terms) != len(case.result["coefficients"]):
        raise ValueError("'terms' must have one entry for each coefficient")
    if model.variables is not None and len(model.rows or ()) != len(case.y):
        raise ValueError("'rows' must have one entry for each row of 'y'")
    if model.row_count and max(model.rows or [0]) > model.row_count:
        raise ValueError("'rows' has an entry over 'row_count'")
    lengths = [len(variable.values[0]) for variable in model.variables or ()]
    if lengths and (model.row_count or 0) > max(lengths):
        raise ValueError("no variable has 'row_count' values")
    for variable in model.variables or ():
        codes = {None, *range(1, len(variable.levels) + 1)}
        if variable.type in FACTOR_TYPES and not codes.issuperset(variable.values[0]):
            raise ValueError(f"the variable {variable.path} has a code that is not a level")


def check_lengths(case: Case) -> None:
    n, p = case.x.shape
    p += has_added_intercept(case)
    vectors: dict[str, Any] = case.result | {"y": case.y, "weights": case.weights}
    expected_lengths = dict.fromkeys(["y", "weights", "residuals", "fitted_values", "w"], n)
    # R has no `wresid` if it stops before its first weighted solve.
    if len(vectors.get("wresid", ())) or "std_errors" in vectors:
        expected_lengths["wresid"] = n
    expected_lengths |= dict.fromkeys(
        ["coefficients", "refined_coefficients", "start_coefficients"], p
    )
    for key, length in expected_lengths.items():
        if vectors.get(key) is not None and len(vectors[key]) != length:
            raise ValueError(f"'{key}' has {len(vectors[key])} entries instead of {length}")
    if not all(1 <= row <= n for row in case.result.get("bestone", ())):
        raise ValueError(f"'bestone' has a row outside 1 to {n}")


def has_added_intercept(case: Case) -> bool:
    return case.function == "lqs" and bool(np.all(case.options.get("intercept", True)))


def get_design_matrix(case: Case) -> FloatArray:
    """Return `case.x`, with the intercept column that `lqs` adds."""
    return np.column_stack([np.ones(len(case.x)), case.x]) if has_added_intercept(case) else case.x


def get_column_names(case: Case) -> tuple[str, ...]:
    """Return the names of the design matrix's columns, with R's defaults for missing ones."""
    names = case.columns or tuple(f"X{j + 1}" for j in range(case.x.shape[1]))
    return ("(Intercept)",) * has_added_intercept(case) + names


def decode_floats(numbers: _Numbers) -> FloatArray:
    return np.array([_NON_FINITE.get(number, number) for number in numbers], dtype=np.float64)


def _decode_option(name: str, value: Any) -> Any:
    if not isinstance(value, _OPTION_TYPES.get(name, _Scalar)):
        raise ValueError(f"the option {name!r} has the wrong type")
    if isinstance(value, list):
        return decode_floats(value)
    if isinstance(value, dict):
        return {key: decode_floats(v) if isinstance(v, list) else v for key, v in value.items()}
    return _NON_FINITE.get(value, value) if isinstance(value, str) else value


def _decode_result(result: _ResultSchema) -> Result:
    fields = {}
    for key, value in msgspec.structs.asdict(result).items():
        if key == "s" or (key in ("crit", "r_squared", "start_scale") and value is not None):
            fields[key] = _NON_FINITE.get(value, value)
        elif isinstance(value, list) and key not in ("warnings", "bestone"):
            fields[key] = decode_floats(value)
        elif value is not None:
            fields[key] = value
    return fields
