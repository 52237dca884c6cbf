"""Refit one case and compare the result with R's."""

import functools
import math
import os
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyrlm.escaping import escape_control_characters
from pyrlm.parity import lmrob_rules
from pyrlm.parity.case import Case, Result, check_lengths
from pyrlm.parity.checks import check_derived_fields
from pyrlm.parity.departures import (
    DEPARTURES,
    build_model,
    build_reference_case,
    check_default,
    compare_with_strict,
)
from pyrlm.parity.exclusions import EXCLUSIONS, Refit
from pyrlm.parity.r_functions import find_obstacle, format_python_call, replay_case
from pyrlm.parity.tolerances import TOLERANCE, FieldErrors, ResultPair

STATUS_DESCRIPTIONS = {
    "agrees": "every field is R's",
    "R is wrong": "strict_r=True gives R's numbers, and the default passes an independent check",
    "tied subsets": "two subsets have the same criterion, and each fit follows from its subset",
    "exact fit": "the scale is near roundoff level, so fields are compared within roundoff",
    "singular count": "the design is nearly singular; all but the count of singular subsets agrees",
    "lost column": "a column is aliased under the final weights; R's valid fields agree",
    "chaotic path": "the iteration amplifies roundoff, in R too; fields agree within that drift",
    "slot order": "lmrob's candidates tie, and another is last; what depends on that is checked",
    "equal minima": "two S estimates have the same scale, and each fit follows from its own",
    "ill-conditioned covariance": "standard errors agree within the roundoff of lmrob's formula",
    "older robustbase": "version 0.99-0 changed this result; the rest agrees or is checked",
    "skipped": "the case was left out on request",
    "differs": "pyrlm does not give R's result",
    "not ported": "the Python program made no fit that corresponds to this call",
    "not replayed": "the call cannot be repeated in Python",
}
_NOT_FIELDS = ("error", "r_differences")


@dataclass(frozen=True)
class Comparison:
    """How pyrlm's result for one call compares with R's. ``str()`` gives a report.

    Attributes
    ----------
    name, call : str
        The case's file, and its R call.
    status : str
        "agrees", "R is wrong", "tied subsets", "exact fit", "singular count", "lost column" or
        "chaotic path", and for lmrob "slot order", "equal minima", "ill-conditioned covariance" or
        "older robustbase", which pass; "skipped"; or "differs", "not ported" or "not replayed",
        which fail.
    differences : dict
        For each field that was compared, its largest relative difference. It is infinite where
        things that must be equal are not.
    r_differences : tuple of str
        Why the default departs from R. The differences are then those of ``strict_r=True``.
    parting_step : int or None
        The first iteration, counted from 1, at which the two ``conv`` histories differ.
    notes : tuple of str
        The values that disagree, or why the call was not replayed.
    python_call : str or None
        Code that repeats the fit from the case's file.
    tolerances : dict
        The tolerance of each entry of `differences` and `independent_checks` where it is not 1e-8.
    not_compared : tuple of str
        The fields that were not compared with R's, because R's are roundoff or missing.
    independent_checks : dict
        The relative error of fields against the estimating equations, or against R's result for
        a corrected call. Each key names the field and its source, such as ``"s (pyrlm)"``.
    default_differences : dict
        With `r_differences`, how far each field of the default result is from R's.
    source, python_source : str or None
        The file and line of the R call, and of the Python fit that was paired with it.
    cause : str or None
        For a Python fit that differs, the kind of its first difference from the R call, such as
        "rows" or "baseline". The notes describe it.

    Examples
    --------
    >>> import pyrlm.parity
    >>> (comparison,) = pyrlm.parity.verify(pyrlm.parity.EXAMPLE).comparisons
    >>> comparison.status, comparison.differences["coefficients"] < 1e-8
    ('agrees', True)
    """

    name: str
    call: str
    status: str
    differences: dict[str, float] = field(default_factory=dict)
    r_differences: tuple[str, ...] = ()
    parting_step: int | None = None
    notes: tuple[str, ...] = ()
    python_call: str | None = None
    tolerances: dict[str, float] = field(default_factory=dict)
    not_compared: tuple[str, ...] = ()
    independent_checks: dict[str, float] = field(default_factory=dict)
    default_differences: dict[str, float] = field(default_factory=dict)
    source: str | None = None
    python_source: str | None = None
    cause: str | None = None
    _case_json: str | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        """Whether the case passes."""
        return self.status not in ("differs", "not ported", "not replayed")

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = format_headline(self)
        lines.append(f"R call: {self.call}" + f"  ({self.source})" * (self.source is not None))
        lines += [f"Python call: {self.python_source}"] * (self.python_source is not None)
        lines += format_differences(self.differences, self.tolerances)
        lines += [f"{name:<22}not compared" for name in self.not_compared]
        if self.independent_checks:
            lines += ["Independent checks:"]
            lines += format_differences(self.independent_checks, self.tolerances)
        if self.default_differences:
            lines += ["The default against R, which is expected to differ:"]
            tolerances = dict.fromkeys(self.default_differences, math.inf)
            lines += format_differences(self.default_differences, tolerances)
        lines += self.notes
        if self.parting_step is not None:
            lines.append(f"conv diverges at iteration {self.parting_step}")
        if self.python_call is not None:
            lines.append(f"to repeat it: {self.python_call}")
        return join_lines(lines)

    def to_dict(self) -> dict[str, Any]:
        """The attributes and ``ok``, ready for JSON. An infinite difference is ``"Inf"``.

        Examples
        --------
        >>> import pyrlm.parity
        >>> pyrlm.parity.verify(pyrlm.parity.EXAMPLE).comparisons[0].to_dict()["ok"]
        True
        """
        public = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return {"ok": self.ok} | {
            key: encode_differences(value) if isinstance(value, dict) else value
            for key, value in public.items()
        }

    def freeze(self, path: str | os.PathLike[str]) -> None:
        """Save the call and R's result as a case, for :func:`verify` to check without R.

        Parameters
        ----------
        path
            A new file. One that exists is never replaced.

        Examples
        --------
        >>> pyrlm.parity.compare("calls ~ year", phones).freeze("phones.json")  # doctest: +SKIP
        """
        path = Path(path)
        if self._case_json is None:
            raise ValueError(
                "only a result of compare() can be frozen, and not one with a Python psi"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            partial_path = Path(temporary_directory, "part")
            partial_path.write_text(self._case_json + "\n", encoding="utf-8")
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                raise FileExistsError(f"{path} exists, and a case is never overwritten") from None
            partial_path.replace(path)


def make_comparison(case: Case, status: str, **fields: Any) -> Comparison:
    source = str(case.source) if case.source else None
    return Comparison(name=case.name, call=case.call, status=status, source=source, **fields)


def compare_case(
    case: Case, refit: Refit | None = None, unobserved: tuple[str, ...] = ()
) -> Comparison:
    """Compare R's result with that of `refit`, which defaults to `replay_case`.

    `unobserved` are the fields that `refit` cannot give when it is called without options.
    """
    obstacle = find_obstacle(case)
    if obstacle is not None:
        return make_comparison(case, "not replayed", notes=(obstacle,))
    refit, rules = refit or functools.partial(replay_case, case), _RULES[case.function]
    with np.errstate(all="ignore"):
        default = actual = refit()
        departures = default.pop("r_differences", ()) or _detect_zero_weight_error(case, default)
        default_checks, default_errors = [], FieldErrors()
        if unknown := [name for name in departures if name not in rules.departures]:
            note = f"the departure {unknown[0]!r} from R has no independent check"
            return make_comparison(case, "differs", notes=(note,))
        if departures:
            pair = ResultPair(case=case, expected=case.result, actual=default)
            default_errors = pair.drop(*unobserved).compare()
            actual = refit(strict_r=True)
            default_checks = rules.check_departures(
                case, departures, default, actual, refit, unobserved
            )
            default_checks = [check.drop(*unobserved) for check in default_checks]
            refit = functools.partial(refit, strict_r=True)
        status, pair, errors = _apply_exclusions(case, actual, refit, unobserved)
        check_errors = FieldErrors.from_checks([*pair.checks, *default_checks])
        parting_step = None if errors.ok else pair.find_diverging_iteration()
    if not (errors.ok and check_errors.ok):
        status = "differs"
    r_error = (f"R stops with: {case.result['error']}",) if "error" in case.result else ()
    fields = case.result | actual if "error" not in errors else {}
    return make_comparison(
        case,
        status="R is wrong" if departures and status == "agrees" else status,
        differences=errors.differences,
        r_differences=departures,
        parting_step=parting_step,
        notes=(errors.notes + check_errors.notes or r_error)
        + lmrob_rules.describe_version(case) * (status != "agrees"),
        python_call=format_python_call(case, strict_r=bool(departures)),
        tolerances={
            name: error.tolerance
            for name, error in (errors | check_errors).items()
            if error.tolerance != TOLERANCE
        },
        not_compared=tuple(name for name in fields if name not in {*errors, *_NOT_FIELDS}),
        independent_checks=check_errors.differences,
        default_differences=default_errors.differences,
    )


def _detect_zero_weight_error(case: Case, actual: Result) -> tuple[str, ...]:
    """Without its rows of weight zero, a problem that R fits may have no solution."""
    has_zero_weight = case.function == "rlm" and case.weights is not None and 0 in case.weights
    return ("zero weights",) * (has_zero_weight and "error" in actual.keys() - case.result.keys())


def _check_departures(
    case: Case,
    departures: tuple[str, ...],
    default: Result,
    strict: Result,
    refit: Refit,
    unobserved: tuple[str, ...],
) -> list[ResultPair]:
    """Check the default result by R's result for a corrected call, or else by the equations."""
    for name in departures:
        if (restate := DEPARTURES[name].restate) and (restated := restate(case, default)):
            others = tuple(other for other in departures if other not in (name, "zero weights"))
            # The random stream and the warnings of the search remain those of the original call.
            fields = "next_uniform", "warnings"
            # Without its rows of weight 0, that search has other subsets than the strict one.
            unchanged = () if "zero weights" in departures else fields
            return [
                *_check_restated(*restated, others, default, refit, (*unobserved, *fields)),
                compare_with_strict(case, default, strict).select(*unchanged),
                check_derived_fields(build_model(case, departures), default),
            ]
    name = departures[0]
    if len(departures) > 1 or name not in case.references or DEPARTURES[name].restate:
        return check_default(case, departures, default, strict)
    reference, select_rows = build_reference_case(case, departures[0])
    check_lengths(reference)
    pair = _apply_exclusions(
        reference, select_rows(default), lambda **options: select_rows(refit(**options)), unobserved
    )[1]
    pairs = [pair._replace(labels=("R's corrected call", "pyrlm")), *pair.checks]
    if "error" in default:
        return pairs
    # This covers the rows that the corrected call leaves out.
    return [*pairs, check_derived_fields(build_model(case, departures), default)]


def _check_restated(
    case: Case,
    convert: Callable[[Result], Result],
    departures: tuple[str, ...],
    default: Result,
    refit: Refit,
    unobserved: tuple[str, ...],
) -> list[ResultPair]:
    """Check the default as the result of a restated `case`, which has only `departures`."""
    if departures or not case.result:
        return check_default(case, departures, convert(default), {"error": "not run"})
    check_lengths(case)
    pair = _apply_exclusions(
        case, convert(default), lambda **options: convert(refit(**options)), unobserved
    )[1]
    return [pair._replace(labels=("R's corrected call", "pyrlm")), *pair.checks]


def _apply_exclusions(
    case: Case, actual: Result, refit: Refit, unobserved: tuple[str, ...]
) -> tuple[str, ResultPair, FieldErrors]:
    """Return the last exclusion that applies, the fields left to compare, and their errors."""
    pair = ResultPair(case=case, expected=case.result, actual=actual).drop(*unobserved)
    status, errors = "agrees", pair.compare()
    for name, exclude in _RULES[case.function].exclusions.items():
        if not errors.ok and (reduced := exclude(pair, refit)):
            status, pair = name, reduced
            errors = pair.compare()
    return status, pair, errors


class _Rules(NamedTuple):
    """How the cases of one R function may differ from pyrlm's result."""

    exclusions: Mapping[str, Callable[[ResultPair, Refit], ResultPair | None]]
    departures: Collection[str]
    check_departures: Callable[..., list[ResultPair]]


_RULES = dict.fromkeys(
    ("rlm", "lqs"),
    _Rules(exclusions=EXCLUSIONS, departures=DEPARTURES, check_departures=_check_departures),
)
_RULES["lmrob"] = _Rules(
    exclusions=lmrob_rules.EXCLUSIONS,
    departures=lmrob_rules.DEPARTURES,
    check_departures=lmrob_rules.check_default,
)
_DEPARTURE_DESCRIPTIONS = lmrob_rules.DEPARTURES | {
    name: departure.description for name, departure in DEPARTURES.items()
}


def format_headline(comparison: Comparison) -> list[str]:
    description = STATUS_DESCRIPTIONS[comparison.status]
    if comparison.cause is not None:
        description = "the Python call has other inputs than the R call"
    lines = [f"{comparison.name}: {comparison.status} ({description})"]
    return lines + [f"{name}: {_DEPARTURE_DESCRIPTIONS[name]}" for name in comparison.r_differences]


def join_lines(lines: list[str]) -> str:
    """Indent all lines but the first. Names and calls are users' text, so escape them."""
    return "\n  ".join(map(escape_control_characters, lines))


def format_differences(differences: dict[str, float], tolerances: dict[str, float]) -> list[str]:
    lines, width = [], max([22, *(len(name) + 1 for name in differences)])
    for name, difference in differences.items():
        tolerance = tolerances.get(name, TOLERANCE)
        value = {0: "equal", math.inf: "not equal"}.get(difference, f"{difference:.1e}")
        limit = f"  (tolerance {tolerance:.0e})" * (
            difference > TOLERANCE and TOLERANCE < tolerance <= 1
        )
        lines.append(f"{name:<{width}}{value:>9}{limit}" + "  <-- fails" * (difference > tolerance))
    return lines


def encode_differences(differences: dict[str, float]) -> dict[str, float | str]:
    return {name: "Inf" if math.isinf(value) else value for name, value in differences.items()}
