"""The two value types of R expressions, numeric and factor, and the coercions between them.

Values are never modified. They are not frozen only because that makes construction slower.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.formula.deparse import deparse_number, format_names, sort_strings
from pyrlm.limits import MAX_LEVELS
from pyrlm.validation.scalars import validate_choice

LOGICAL_LEVELS = ("FALSE", "TRUE")
TIME_KINDS = ("date", "datetime", "duration")
SECONDS_PER_UNIT = {"secs": 1.0, "mins": 60.0, "hours": 3600.0, "days": 86400.0, "weeks": 604800.0}


class StateCache(Protocol):
    """Calls `fit_state` on the fitted data, and returns the stored result on new data."""

    def __call__[State](self, fit_state: Callable[[], State]) -> State: ...


@dataclass(eq=False, slots=True)
class Numeric:
    """A vector, or a matrix of several columns, with NaN for a missing value.

    A logical holds 0 and 1, a date days since 1970, and a datetime seconds since 1970. ``unit``
    is the time zone of a datetime, or "" without one, and R's name for the unit of a duration. An
    unsupported column, of the type ``type_name``, keeps only the positions of its missing values.
    The ``column_names`` of a matrix without names are all "".
    """

    values: FloatArray
    kind: Literal["numeric", "logical", "date", "datetime", "duration", "unsupported"] = "numeric"
    column_names: tuple[str, ...] = ()
    type_name: str = ""
    unit: str = ""

    @property
    def is_time(self) -> bool:
        return self.kind in TIME_KINDS

    @property
    def column_suffixes(self) -> tuple[str, ...]:
        """What R appends to the label of a matrix: its column names or, without any, numbers."""
        names = self.column_names
        return (
            names
            if not names or any(names)
            else tuple(str(column + 1) for column in range(len(names)))
        )

    def __len__(self) -> int:
        return len(self.values)

    def is_missing(self) -> BoolArray:
        is_nan = np.isnan(self.values)
        return is_nan if is_nan.ndim == 1 else np.asarray(is_nan.any(axis=1))

    def take(self, row_indices: IntArray) -> Numeric:
        return Numeric(
            self.values[row_indices],
            kind=self.kind,
            column_names=self.column_names,
            type_name=self.type_name,
            unit=self.unit,
        )

    def check_supported(self, label: str) -> None:
        if self.kind == "unsupported":
            raise ValueError(f"{label} holds values of type {self.type_name}, not numbers or text")

    def to_array(self) -> FloatArray:
        """Return the values if arithmetic applies to them, and otherwise raise ValueError."""
        if self.kind in ("numeric", "logical", "duration"):
            return self.values
        self.check_supported("the argument")
        raise ValueError(f"needs numbers, but got {self.kind}s; as.numeric() converts them")

    def to_vector(self) -> FloatArray:
        if self.column_names:
            raise ValueError(f"needs one column, but got {len(self.column_names)}")
        return self.to_array()

    def to_numbers(self) -> FloatArray:
        """As `to_array`, but also return the days or seconds of dates and datetimes."""
        return self.values if self.is_time else self.to_array()

    def to_number_vector(self) -> FloatArray:
        return self.values if self.is_time else self.to_vector()

    def to_factor(self) -> Factor:
        """Coerce to a factor whose levels are in increasing order."""
        values, is_missing = self.to_number_vector(), self.is_missing()
        if self.kind == "logical":
            codes = np.where(is_missing, -1, values).astype(np.intp)
            return Factor(codes=codes, levels=LOGICAL_LEVELS, kind="factor")
        unique_values = np.unique(values[~is_missing])
        _check_level_count(len(unique_values))
        codes = np.where(is_missing, -1, np.searchsorted(unique_values, values))
        # R compares the 15-digit labels, so numbers that differ only beyond them share a level.
        labels = replace(self, values=unique_values).format_elements()
        return Factor(codes=codes, levels=(), kind="factor").relabel(labels)

    def to_pandas(self) -> Any:
        """Return a vector as an array of its own type. Times are rounded to microseconds."""
        if not self.is_time:
            return self.values.astype(bool) if self.kind == "logical" else self.values
        factor = (
            1e6 * SECONDS_PER_UNIT[{"date": "days", "datetime": "secs"}.get(self.kind, self.unit)]
        )
        ticks = np.rint(np.where(np.abs(self.values) < 9e18 / factor, self.values, np.nan) * factor)
        if self.kind == "duration" or not self.unit:
            return ticks.astype("m8[us]" if self.kind == "duration" else "M8[us]")
        return pd.DatetimeIndex(ticks.astype("M8[us]"), tz="UTC").tz_convert(self.unit).array

    def format_elements(self) -> list[str]:
        """R's ``as.character`` of a vector without missing values."""
        if self.kind in ("date", "datetime"):
            times = pd.Series(replace(self, values=np.floor(self.values)).to_pandas())
            if times.hasnans:
                raise ValueError(f"a {self.kind} is infinite or out of range")
            texts = times.dt.strftime("%Y-%m-%d %H:%M:%S")
            return [text.removesuffix(" 00:00:00") for text in texts]
        numbers = self.values.tolist()
        for number in numbers:
            if 2**53 <= abs(number) <= 2**64 and float(f"{number:.15g}") != number:
                raise ValueError(
                    f"IDs such as {number:.0f} are inexact as doubles; convert to text"
                )
        return [
            f"{n:.0f}" if 1e15 < abs(n) < 2**53 and n % 10 else deparse_number(n) for n in numbers
        ]


@dataclass(eq=False, slots=True)
class Factor:
    """Indices into ``levels``, with -1 for a missing value. The levels of text are unsorted."""

    codes: IntArray
    levels: tuple[str, ...]
    kind: Literal["text", "factor", "ordered"] = "text"
    column_names: ClassVar[tuple[str, ...]] = ()
    unit: ClassVar[str] = ""
    is_time: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.codes)

    def is_missing(self) -> BoolArray:
        return self.codes < 0

    def take(self, row_indices: IntArray) -> Factor:
        return Factor(codes=self.codes[row_indices], levels=self.levels, kind=self.kind)

    def to_array(self) -> FloatArray:
        raise ValueError(f"needs numbers, but got text or a factor ({format_names(self.levels)})")

    to_vector = to_numbers = to_number_vector = to_array

    def to_factor(self) -> Factor:
        return self

    def to_pandas(self) -> Any:
        dtype = pd.CategoricalDtype(list(self.levels), ordered=self.kind == "ordered")
        return pd.Categorical.from_codes(self.codes, dtype=dtype)

    def to_strings(self) -> list[str]:
        """Return the non-missing elements."""
        return [self.levels[code] for code in self.codes.tolist() if code >= 0]

    def sort_used_levels(self) -> tuple[str, ...]:
        """Return the levels that occur: collated for text, and otherwise in their own order."""
        _check_level_count(len(levels := self.get_used_levels()))
        return sort_strings(levels) if self.kind == "text" else levels

    def _find_used_codes(self) -> list[int]:
        # One group's rows may use a few of very many levels, so the cost follows the smaller count.
        if len(self.codes) < len(self.levels):
            return sorted(set(self.codes.tolist()) - {-1})
        return np.flatnonzero(np.bincount(self.codes + 1, minlength=1)[1:]).tolist()

    def get_used_levels(self) -> tuple[str, ...]:
        return tuple([self.levels[code] for code in self._find_used_codes()])

    def map_levels(self, level_values: Sequence[Any], missing_value: Any) -> NDArray[Any]:
        """Return, for each row, the element of `level_values` at its code."""
        return np.array([*level_values, missing_value])[self.codes]

    def recode(self, levels: Sequence[str]) -> Factor:
        """Match the values to `levels` by name. A value that is not among them becomes missing."""
        if levels == self.levels:
            return self
        code_by_level: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
        if len(self.codes) < len(self.levels):
            old_levels = (None if code < 0 else self.levels[code] for code in self.codes.tolist())
            codes = np.array([code_by_level.get(level, -1) for level in old_levels], dtype=np.intp)
        else:
            codes = self.map_levels([code_by_level.get(level, -1) for level in self.levels], -1)
        return Factor(codes=codes, levels=tuple(levels), kind=self.kind)

    def recode_to_fitted(self, levels: tuple[str, ...]) -> Factor:
        """As `recode`, but raise ValueError for a value that is not among `levels`."""
        known_levels = set(levels)
        if new_levels := [level for level in self.get_used_levels() if level not in known_levels]:
            level, names = new_levels[0], format_names(levels)
            raise ValueError(f"the level {level!r} was not in the fitted data, which had {names}")
        return self.recode(levels)

    def relabel(self, labels: Sequence[str]) -> Factor:
        """Rename the levels. Levels with equal labels merge."""
        return replace(self, levels=tuple(labels)).recode(tuple(dict.fromkeys(labels)))


Value = Numeric | Factor
type Argument = Value | None
"""An optional argument of a formula function; None if it is absent or NULL."""


def serialize_values(values: dict[str, Value]) -> dict[str, dict[str, Any]]:
    return {label: {n: getattr(v, n) for n in v.__slots__} for label, v in values.items()}


def deserialize_values(states: dict[str, dict[str, Any]]) -> dict[str, Value]:
    return {label: (Factor if "codes" in s else Numeric)(**s) for label, s in states.items()}


def make_logical(condition: NDArray[Any], is_missing: BoolArray | bool = False) -> Numeric:
    return Numeric(np.where(is_missing, np.nan, condition != 0), kind="logical")


def make_matrix(values: FloatArray, column_names: Sequence[object] = ()) -> Numeric:
    """Wrap an n × k array. R names a single column like a vector, so k = 1 gives a vector."""
    if values.ndim == 1 or values.shape[1] == 1:
        return Numeric(values.ravel())
    names = column_names or [""] * values.shape[1]
    return Numeric(values, column_names=tuple(map(str, names)))


def to_integer(value: Value, name: str, minimum: int) -> int:
    values = value.to_vector()
    if len(values) != 1 or not values[0].is_integer() or values[0] < minimum:
        raise ValueError(f"{name} must be one integer, at least {minimum}")
    return int(values[0])


def check_length(value: Value, row_count: int, label: str) -> None:
    if len(value) != row_count:
        raise ValueError(f"{label} has length {len(value)}, but the data has {row_count} rows")


def to_boolean(value: Value | None, name: str, default: bool = False) -> bool:
    if value is None:
        return default
    if isinstance(value, Factor) or value.values.shape != (1,) or np.isnan(value.values[0]):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return bool(value.values[0])


def to_string(value: Argument, name: str, default: str = "") -> str:
    if value is None:
        return default
    if not isinstance(value, Factor) or len(value) != 1 or value.is_missing()[0]:
        raise ValueError(f"{name} must be one string")
    return value.to_strings()[0]


def to_choice(value: Argument, name: str, choices: Sequence[str]) -> str:
    """Return the choice that `value` names or uniquely abbreviates. The first is the default."""
    return validate_choice(name, to_string(value, name, choices[0]), choices, abbreviated=True)


def broadcast_lengths(*values: Value) -> int:
    """Return the length of an elementwise result. Unlike in R, only length 1 is recycled."""
    lengths = {len(value) for value in values} - {1}
    if len(lengths) > 1:
        raise ValueError(f"the lengths differ: {' and '.join(map(str, sorted(lengths)))}")
    return lengths.pop() if lengths else 1


def _check_level_count(level_count: int) -> None:
    if level_count > MAX_LEVELS:
        raise ValueError(f"{level_count:,} levels exceed the limit {MAX_LEVELS:,}; is this an ID?")


def unify_levels(*values: Value) -> list[Factor]:
    """Coerce `values` to text with one set of levels, so that their codes are comparable."""
    factors = [value.to_factor() for value in values]
    levels = tuple(dict.fromkeys(*factor.levels for factor in factors))
    return [Factor(codes=factor.recode(levels).codes, levels=levels) for factor in factors]
