"""The tolerance, and the relative error of each result field."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import Case, Result, get_design_matrix

TOLERANCE = 1e-8

# An entry of `conv` is a relative change, so its roundoff error is absolute. On longley, R's `conv`
# changes by 3e-12 with the BLAS. TOLERANCE times this floor is the next power of ten, 1e-11.
CONV_FLOOR = 1e-3

# Messages that base R raises when MASS does not validate an input. Any pyrlm error matches them.
_BASE_R_ERRORS = (
    "'arg' should be one of",
    "'x' and 'y' must have the same number of rows",
    "incompatible dimensions",
    "missing or negative weights not allowed",
    "missing value where TRUE/FALSE needed",
    "missing values are not allowed",
    "NA/NaN/Inf in",
    "non-conformable arguments",
    "object 'temp' not found",
)
# lmrob's warning of local breakdown names columns, which a replay of the matrix names otherwise.
_COLUMN_NAMES = re.compile(r"(?:(?<= coefficient)|(?<= coefficients)) '.*'\.\s?")
NUMERIC_FIELDS = (
    *("coefficients", "refined_coefficients", "start_coefficients", "std_errors", "s", "scale"),
    *("crit", "w", "residuals", "wresid", "fitted_values", "conv"),
    *("start_scale", "start_residuals", "r_squared"),
)
ROW_FIELDS = ("residuals", "wresid", "fitted_values", "w")
SEARCH_FIELDS = ("start_coefficients", "crit", "bestone", "sing", "next_uniform")


class FieldError(NamedTuple):
    """How far a field is from its expected value, at the entry that is nearest to failing."""

    difference: float
    tolerance: float
    note: str | None = None
    """The two values, if `difference` exceeds `tolerance`."""


class FieldErrors(dict[str, FieldError]):
    """The errors of all compared fields, by name."""

    @property
    def ok(self) -> bool:
        return not self.notes

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(error.note for error in self.values() if error.note is not None)

    @property
    def differences(self) -> dict[str, float]:
        return {name: error.difference for name, error in self.items()}

    @classmethod
    def from_checks(cls, checks: Iterable[ResultPair]) -> Self:
        """Compare each pair, and keep each field's worst error under its name and its source."""
        errors = cls()
        for check in checks:
            for field, error in check.compare().items():
                name = f"{field} ({check.labels[1]})"
                candidates = (error, errors.get(name, error))
                errors[name] = max(candidates, key=lambda e: e.difference / e.tolerance)
        return errors


class ResultPair(NamedTuple):
    """An expected result, usually R's, and the one that is compared with it."""

    case: Case
    expected: Result
    actual: Result
    tolerance: float = TOLERANCE
    bounds: dict[str, Any] = {}  # noqa: RUF012
    """For some fields, an absolute error that is allowed even if it exceeds the tolerance."""
    scale: float | None = None
    """The residual scale, if `expected` may lack it."""
    labels: tuple[str, str] = ("R", "pyrlm")
    dropped: frozenset[str] = frozenset({"r_differences", "s_coefficients"})
    """The fields that are not compared; initially those that R never has."""
    checks: tuple[Any, ...] = ()
    """Independent checks that stand in for fields which were dropped."""

    @property
    def results(self) -> tuple[Result, Result]:
        return self.expected, self.actual

    def select(self, *fields: str) -> Self:
        return self.drop(*(self.expected | self.actual).keys() - fields)

    def drop(self, *fields: str) -> Self:
        return self._replace(dropped=self.dropped.union(fields))

    def update(self, expected: Result, actual: Result) -> Self:
        return self._replace(expected=self.expected | expected, actual=self.actual | actual)

    def add_checks(self, checks: Iterable[ResultPair], source: str = "pyrlm") -> Self:
        """Add checks of the result from `source`, which is "R" or "pyrlm"."""
        labeled = (check._replace(labels=(check.labels[0], source)) for check in checks)
        return self._replace(checks=(*self.checks, *labeled))

    def compare(self) -> FieldErrors:
        """Return each field's relative error; for a discrete field, 0 if equal, else infinity."""
        expected, actual = ({k: r[k] for k in r if k not in self.dropped} for r in self.results)
        if "error" in expected or "error" in actual:
            is_same = _is_same_error(expected, actual)
            return FieldErrors(error=self._report("error", is_same, *self._get_values("error")))
        errors = FieldErrors()
        for field in expected | actual:
            values = self._get_values(field)
            if field not in expected or field not in actual:
                errors[field] = self._report(field, False, *map(_describe_size, values))
            elif field in NUMERIC_FIELDS:
                errors[field] = self._compare_numbers(field)
            else:
                errors[field] = self._report(field, _is_equal(field, *values), *values)
        if "conv" in expected and "conv" in actual:
            counts = len(expected["conv"]), len(actual["conv"])
            errors["steps"] = self._report("steps", counts[0] == counts[1], *counts)
        return errors

    def compute_denominator(self, field: str) -> Any:
        """Return the denominator of the relative error of one of `NUMERIC_FIELDS`."""
        magnitudes = np.abs(self.expected[field])
        if field.endswith("coefficients"):
            std_errors = self.expected.get("std_errors")
            if std_errors is None or len(std_errors) != len(magnitudes):
                # Without R's standard errors, use those of one-column fits, which are smaller.
                std_errors = self._get_scale() / compute_column_norms(self.case)
            return np.fmax(magnitudes, std_errors)
        if field in ("std_errors", "s", "scale", "crit", "start_scale"):
            return magnitudes
        if field == "r_squared":  # a difference of sums of squares, over their size
            return 1.0
        largest = magnitudes.max(initial=0, where=np.isfinite(magnitudes))
        if field == "fitted_values":
            # Fitted values of 0 are computed as roundoff errors, in proportion to the scale.
            return max(largest, 1e-6 * self._get_scale())
        return max(largest, CONV_FLOOR) if field == "conv" else largest

    def _compare_numbers(self, field: str) -> FieldError:
        expected, actual = np.atleast_1d(*self._get_values(field))
        if expected.shape != actual.shape or not expected.size:
            sizes = map(_describe_size, (expected, actual))
            return self._report(field, expected.shape == actual.shape, *sizes)
        denominator, tolerance = self.compute_denominator(field), self.tolerance
        if field in self.bounds:
            bounds = np.broadcast_to(np.nan_to_num(self.bounds[field], posinf=0), expected.shape)
            denominator = np.fmax(denominator, bounds)
            tolerances = np.fmax(tolerance, bounds / denominator)
            errors = compute_relative_errors(expected, actual, denominator)
            index = (errors / tolerances).argmax()
            tolerance = float(tolerances[index])
        else:
            errors = compute_relative_errors(expected, actual, denominator)
            index = errors.argmax()
        if errors[index] <= tolerance:
            return FieldError(difference=float(errors[index]), tolerance=tolerance)
        name = f"{field}[{index}]" if np.ndim(self.expected[field]) else field
        failure = self._report(name, False, float(expected[index]), float(actual[index]))
        return failure._replace(difference=float(errors[index]), tolerance=tolerance)

    def _report(self, name: str, is_equal: bool, expected: Any, actual: Any) -> FieldError:
        if is_equal:
            return FieldError(difference=0.0, tolerance=self.tolerance)
        note = f"{name}: {expected!r} from {self.labels[0]}, {actual!r} from {self.labels[1]}"
        return FieldError(difference=math.inf, tolerance=self.tolerance, note=note)

    def _get_values(self, field: str) -> tuple[Any, Any]:
        return self.expected.get(field), self.actual.get(field)

    def _get_scale(self) -> float:
        return get_scale(self.expected) if self.scale is None else self.scale

    def find_diverging_iteration(self) -> int | None:
        """Return the first iteration, counted from 1, at which the ``conv`` histories differ."""
        if "conv" in self.dropped or not all("conv" in result for result in self.results):
            return None
        shorter, longer = sorted((result["conv"] for result in self.results), key=len)
        denominator = self.compute_denominator("conv")
        errors = compute_relative_errors(shorter, longer[: len(shorter)], denominator)
        is_different = np.append(errors > TOLERANCE, len(shorter) < len(longer))
        return int(is_different.argmax()) + 1 if is_different.any() else None


def get_scale(result: Result) -> float:
    return float(result["s"] if "s" in result else result.get("scale", [math.nan])[0])


def compute_column_norms(case: Case) -> Any:
    """Return the Euclidean norms of the weighted columns, without overflow."""
    x = get_design_matrix(case)
    if case.weights is not None and case.options.get("wt_method") != "case":
        x = x * np.sqrt(case.weights)[:, None]
    return np.hypot.reduce(x, axis=0)


def compute_relative_errors(expected: Any, actual: Any, denominator: Any) -> FloatArray:
    """Return elementwise relative errors. NaN matches only NaN."""
    expected, actual = np.atleast_1d(expected, actual)
    if expected.shape != actual.shape:
        return np.array([math.inf])
    errors: FloatArray = np.abs(expected - actual) / denominator
    errors[np.isnan(errors)] = math.inf
    errors[(expected == actual) | (np.isnan(expected) & np.isnan(actual))] = 0
    return errors


def is_base_r_error(result: Result) -> bool:
    return bool(result.get("error", "").startswith(_BASE_R_ERRORS))


def _describe_size(value: Any) -> Any:
    return f"{value.size} entries" if isinstance(value, np.ndarray) else value


def _is_same_error(expected: Result, actual: Result) -> bool:
    if not (expected.get("error") and actual.get("error")):
        return False
    # A second line is advice about R.
    return expected["error"].partition("\n")[0] in actual["error"] or is_base_r_error(expected)


def _is_equal(field: str, expected: Any, actual: Any) -> bool:
    if field != "warnings":
        return bool(expected == actual)
    # Each pyrlm warning must contain the text of an R warning, and each of those must occur.
    expected, actual = (
        [_COLUMN_NAMES.sub("", text) for text in each] for each in (expected, actual)
    )
    matches = [(a, b) for a in expected for b in actual if a and a in b]
    return {a for a, _ in matches} == set(expected) and {b for _, b in matches} == set(actual)
