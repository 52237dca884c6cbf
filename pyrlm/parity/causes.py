"""Why a Python fit differs from its R call: the first difference in their inputs."""

import copy
import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import Case, RecordedFactor, get_column_names, get_design_matrix
from pyrlm.parity.python_fits import PythonFit, normalize_options
from pyrlm.parity.r_functions import R_FUNCTIONS, replay_case
from pyrlm.parity.tolerances import TOLERANCE, ResultPair
from pyrlm.rng import RRandom

# How far along each stream the other's state is looked for.
_MAX_STREAM_OFFSET = 2**21
_MAX_LISTED_COUNT = 5
_DAY = 86_400


class Cause(NamedTuple):
    kind: str
    description: str
    advice: str


def find_data_cause(case: Case, fit: PythonFit, tolerance: float = TOLERANCE) -> Cause | None:
    """Return the first difference in function, rows, response, columns or weights."""
    if case.function != fit.function:
        description = f"R calls {case.function}, and Python calls {fit.function}"
        return Cause("function", description, f"call pyrlm.{case.function}")
    x, weights = get_design_matrix(case), _get_weights(case)
    if len(x) != len(case.y) or len(weights) != len(case.y):
        return Cause("rows", "R's x, y and weights differ in length", "correct the R call")
    if not (is_same_y := _is_close(case.y, fit.y, tolerance)) and (
        cause := _compare_rows(case, fit)
    ):
        return cause
    if not is_same_y:
        cause = _compare_values("the response", case.y, fit.y)
        return (cause.kind != "rescaled" and _compare_offsets(case, fit)) or cause
    if not _is_close(x, fit.x, tolerance):
        return _compare_columns(case, fit, tolerance)
    if not _is_close(weights, _get_weights(fit), tolerance):
        return _compare_weights(weights, _get_weights(fit))
    return None


def find_call_cause(case: Case, fit: PythonFit) -> Cause | None:
    """For equal data but different results, return the option or seed that explains it."""
    r_options = normalize_options(case.function, case.options)
    defaults: Any = R_FUNCTIONS[case.function].options
    baseline = replay_case(case)
    for name in dict.fromkeys([*defaults, *fit.options]):
        r_value, value = (each.get(name, defaults.get(name)) for each in (r_options, fit.options))
        if np.array_equal(np.asarray(r_value), np.asarray(value)):
            continue
        # An option can differ without effect, such as a maxit that neither fit reaches.
        changed = replay_case(case, **{name: value})
        if (
            not ResultPair(case=case, expected=baseline, actual=changed)
            .drop("warnings")
            .compare()
            .ok
        ):
            r_text, text = _format_option(name, r_value), _format_option(name, value)
            advice = f"pass {name}={r_text}" if name in r_options else f"remove {name}="
            return Cause("option", f"{name} is {r_text} in R, and {text} in Python", advice)
    if case.seed is not None and (cause := _compare_streams(case, fit)):
        return cause
    # Differences under the tolerance can be amplified above it.
    return find_data_cause(case, fit, tolerance=1e-14)


def _get_weights(call: Case | PythonFit) -> FloatArray:
    return np.ones(len(call.y)) if call.weights is None else call.weights


def _is_close(expected: FloatArray, actual: FloatArray, tolerance: float = TOLERANCE) -> bool:
    """Whether each column agrees, relative to its largest value."""
    if expected.shape != actual.shape:
        return False
    return np.array_equal(expected, actual) or not _find_unequal(expected, actual, tolerance).any()


def _find_unequal(expected: FloatArray, actual: FloatArray, tolerance: float = TOLERANCE) -> Any:
    sizes = np.abs(expected).max(axis=0, initial=0, where=np.isfinite(expected))
    return ~np.isclose(actual, expected, rtol=0, atol=tolerance * sizes, equal_nan=True)


def _fit_affine(expected: FloatArray, actual: FloatArray) -> tuple[float, float] | None:
    """Return (a, b) if `actual` is a·`expected` + b, with a ≠ 0."""
    centered = expected - expected.mean()
    slope = float(centered @ (actual - actual.mean()) / (centered @ centered))
    max_error = TOLERANCE * np.ptp(actual) + 1e-14 * np.abs(actual).max()
    if not (slope and np.abs(slope * centered - actual + actual.mean()).max() <= max_error):
        return None
    shift = float(actual.mean() - slope * expected.mean())
    return slope, shift if abs(shift) > TOLERANCE * np.abs(actual).max() else 0.0


def _format_list(items: Sequence[Any]) -> str:
    texts = [repr(item) for item in items[:_MAX_LISTED_COUNT]]
    return ", ".join(texts + ["..."] * (len(items) > _MAX_LISTED_COUNT))


def _format_option(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"[{_format_list(value.tolist())}]"
    if value is None and name != "test_vec":
        return "the default"
    return repr(value.removeprefix("psi.") if name == "psi" else value)


def _compare_rows(case: Case, fit: PythonFit) -> Cause | None:
    """For responses that differ, return the cause unless both sides have the same rows."""
    x = get_design_matrix(case)
    if len(case.y) == len(fit.y):
        is_aligned = any(_fit_affine(a, b) for a, b in zip(x.T, fit.x.T, strict=False))
        if _is_close(np.sort(case.y), np.sort(fit.y)):
            first = int(_find_unequal(case.y, fit.y).argmax()) + 1
            subject = "the response is" if is_aligned else "the rows are"
            description = f"{subject} in another order than in R, from row {first} of the model"
            advice = "sort as R does: its merge() sorts by the key, and its order() is stable"
            return Cause("row order", description, advice)
        if is_aligned or _fit_affine(case.y, fit.y):
            return None
    # A row is identified by its response, and by the named columns that have R's values.
    r_columns, columns = [case.y], [fit.y]
    for name, values in zip(get_column_names(case), x.T, strict=True):
        other = fit.x[:, fit.names.index(name)] if name in fit.names else values[:0]
        if other.size and np.isin(other.astype("f4"), values.astype("f4")).mean() > 0.5:
            r_columns.append(values)
            columns.append(other)
    r_rows, rows = (
        list(map(tuple, np.column_stack(each).astype("f4").tolist()))
        for each in (r_columns, columns)
    )
    r_only, python_only = _subtract_rows(r_rows, rows), _subtract_rows(rows, r_rows)
    if len(r_rows) == len(rows) == len(r_only):
        return None
    parts = [f"R fits {len(r_rows)} rows, and Python {len(rows)}"]
    advice = "select the rows as R does: R counts from 1, and drops a row whose condition is NA"
    if r_only and len(r_only) < len(r_rows):
        positions = case.model and case.model.rows
        numbers = [positions[row] if positions else row + 1 for row in r_only]
        parts.append(f"Python lacks R's rows {_format_list(numbers)}")
    if python_only and len(python_only) < len(rows):
        labels = python_only if fit.labels is None else fit.labels[python_only].tolist()
        parts.append(f"R lacks Python's rows {_format_list(labels)}")
    if not python_only:
        advice = "keep these rows: check filters, joins, and dropna() on columns not in the model"
    elif not r_only and case.model and case.model.omitted:
        parts.append(f"R dropped {case.model.omitted} rows with missing values")
        advice = "leave missing values as NaN, and read R's codes for them as missing"
    elif max(Counter(r_rows).values()) > 1 < max(Counter(rows).values()) and r_only:
        advice += ". To repeat R's sample(), use pyrlm.RRandom(seed).sample"
    return Cause("rows", "; ".join(parts), advice)


def _subtract_rows(rows: list[Any], others: list[Any]) -> list[int]:
    """Return the indices of the `rows` that `others` lack, counting repeated rows."""
    counts, indices = Counter(others), []
    for index, row in enumerate(rows):
        counts[row] -= 1
        if counts[row] < 0:
            indices.append(index)
    return indices


def _compare_offsets(case: Case, fit: PythonFit) -> Cause | None:
    """For responses that differ, return the cause if only one of the calls has an offset."""
    formula = case.model.formula if case.model else ""
    has_r_offset = re.search(r"(?<![\w.])offset(\(| = )", f"{formula} {case.call}") is not None
    offset = None if fit.frame is None else fit.frame.offset
    if has_r_offset and offset is None:
        advice = "add R's offset() term to the formula, or subtract the offset from the response"
        return Cause("offset", "R's model has an offset, and Python's has none", advice)
    if offset is not None and _is_close(case.y, fit.y + offset):
        description = "Python's model has an offset, and R's has none"
        return Cause("offset", description, "remove the offset() term")
    return None


def _compare_values(subject: str, expected: FloatArray, actual: FloatArray) -> Cause:
    """Return how two vectors over the same rows differ."""
    slope, shift = _fit_affine(expected, actual) or (1, 0)
    if not math.isclose(slope, 1, rel_tol=TOLERANCE):
        description = f"{subject} is R's times {slope:.8g}" + f", plus {shift:.8g}" * (shift != 0)
        return Cause("rescaled", description, _explain_factor(slope, len(expected)))
    if shift:
        advice = f"subtract {shift:.8g}: check centering, offsets and the origin of dates"
        return Cause("shifted", f"{subject} is R's plus {shift:.8g}", advice)
    errors = np.abs(actual - expected) / np.abs(expected).max()
    if errors.max() < 1e-3:
        description = f"{subject} differs from R's by up to {errors.max():.1e} of its largest value"
        return Cause("precision", description, "keep all digits: avoid float32 and rounded files")
    rows = np.flatnonzero(_find_unequal(expected, actual))
    description = (
        f"{subject} differs in {len(rows)} of {len(expected)} rows: row {rows[0] + 1} of the model "
        f"has {expected[rows[0]]:.8g} in R, and {actual[rows[0]]:.8g} in Python"
    )
    return Cause("values", description, "compute it as R does: check transformations and recoding")


def _explain_factor(factor: float, n: int) -> str:
    units = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
    date_advice = "R counts a Date in days, and this is in {}: use as.Date() in the formula"
    explanations = {_DAY * count: date_advice.format(unit) for unit, count in units.items()} | {
        1 / _DAY: "R counts a POSIXct in seconds, and this is in days: use as.POSIXct()",
        math.log(10): "R uses log10() here, and Python the natural logarithm",
        1 / math.log(10): "R's log() is the natural logarithm, and Python uses base 10",
    }
    # The deviation may have been taken over more rows than the n that are fitted.
    if 1 < factor < 2 and (count := round(1 / (1 - factor**-2))) >= n:
        explanations[math.sqrt(count / (count - 1))] = "R's sd() divides by n - 1: pass ddof=1"
    matches = (
        text for value, text in explanations.items() if math.isclose(factor, value, rel_tol=1e-11)
    )
    return next(matches, f"use R's units: divide it by {factor:.8g}")


def _compare_columns(case: Case, fit: PythonFit, tolerance: float) -> Cause:
    x, names = get_design_matrix(case), get_column_names(case)
    # Each column is compared only with the one whose weighted sum is nearest to its own.
    probe = np.cos(np.arange(len(x)))
    sums, r_only, python_only = probe @ fit.x, [], list(range(fit.x.shape[1]))
    for j, column in enumerate(x.T):
        nearest = np.argsort(np.abs(sums[python_only] - probe @ column))[:1]
        if nearest.size and _is_close(column, fit.x[:, python_only[nearest[0]]], tolerance):
            del python_only[nearest[0]]
        else:
            r_only.append(j)
    extra_names = [fit.names[k] for k in python_only]
    if not r_only and not python_only:
        description = f"the columns are {_format_list(names)} in R, but in another order in Python"
        return Cause("column order", description, "put the terms in R's order")
    if not r_only:
        description = f"Python has the columns {_format_list(extra_names)}, which R lacks"
        return Cause("extra column", description, "remove them; '- 1' drops a formula's intercept")
    j = r_only[0]
    if np.all(x[:, j] == 1):
        advice = "add a column of ones to the matrix, or use a formula"
        return Cause("missing column", "Python has no intercept", advice)
    if python_only and (cause := _compare_factors(case, fit, r_only, python_only)):
        return cause
    candidates = [k for k in python_only if _fit_affine(x[:, j], fit.x[:, k])]
    candidates += [k for k in python_only if fit.names[k] == names[j]]
    if candidates or len(r_only) == len(python_only):
        k = (candidates or python_only)[0]
        subject = f"the column {names[j]!r}" + f" ({fit.names[k]!r})" * (fit.names[k] != names[j])
        return _compare_values(subject, x[:, j], fit.x[:, k])
    description = f"Python lacks R's columns {_format_list([names[j] for j in r_only])}"
    description += f", and has {_format_list(extra_names)}" * bool(extra_names)
    advice = f"use R's formula, {case.model.formula}" if case.model else "add them"
    return Cause("missing column", description, advice)


def _compare_factors(
    case: Case, fit: PythonFit, r_only: list[int], python_only: list[int]
) -> Cause | None:
    """Return the cause if R's first unmatched column is a factor in either language."""
    x, names = get_design_matrix(case), get_column_names(case)
    name, column, others = names[r_only[0]], x[:, r_only[0]], fit.x[:, python_only]
    term = case.model.terms[r_only[0]] if case.model else name
    factors = case.model.factors if case.model else []
    factor = next((each for each in factors if each.name == term), None)
    python_levels = fit.frame.design.levels if fit.frame else {}
    if factor is None and (label := {name, f"factor({name})"} & python_levels.keys()):
        description = f"{name!r} is a number in R, and Python has the factor {label.pop()!r}"
        return Cause("factor", description, "convert it to numbers")
    is_indicator = np.isin(column, (0, 1)).all()
    if factor is None and (case.model or not is_indicator):
        return None
    # Keep the columns of Python's that are functions of this factor.
    own = x[:, [j for j, each in enumerate(case.model.terms) if each == term]] if case.model else x
    if factor:
        others = others[:, [_is_in_span(own, other) for other in others.T]]
    if not others.size:
        return None
    if not _is_in_span(fit.x, column):
        if factor is None:
            return None
        description = f"{term!r} is a factor in R, and Python has numbers or fewer levels"
        return Cause("factor", description, f"make it a factor of {_format_list(factor.levels)}")
    is_treatment = factor is None or factor.contrasts == "contr.treatment"
    if is_treatment and np.isin(others, (0, 1)).all():
        if factor is None:
            description = f"Python takes the level of R's column {name!r} as the baseline"
            return Cause("baseline", description, "order the levels as R does")
        r_baseline, baseline = factor.levels[0], name.removeprefix(term)
        description = f"the baseline of {term!r} is {r_baseline!r} in R, and {baseline!r} in Python"
        return Cause("baseline", description, f"order the categories as {factor.levels!r}")
    return _describe_contrasts(factor, [fit.names[k] for k in python_only]) if factor else None


def _is_in_span(columns: FloatArray, values: FloatArray) -> bool:
    """Whether `values` are a constant plus a combination of the `columns`."""
    basis = np.column_stack([np.ones(len(values)), columns])
    basis = np.nan_to_num(basis / np.hypot.reduce(basis, axis=0))
    return _is_close(values, basis @ np.linalg.lstsq(basis, np.nan_to_num(values))[0], 1e-6)


def _describe_contrasts(factor: RecordedFactor, python_names: list[str]) -> Cause:
    is_named = isinstance(factor.contrasts, str)
    coding = str(factor.contrasts).removeprefix("contr.") if is_named else "custom"
    description = (
        f"{factor.name!r} has {coding} contrasts in R, and Python codes it otherwise, "
        f"as {_format_list(python_names)}"
    )
    argument = repr(coding) if is_named else "R's contrast matrix"
    advice = f"pass contrasts={{{factor.name!r}: {argument}}}, with the levels {factor.levels!r}"
    if coding == "treatment" and python_names[0].endswith(".L"):
        advice = "it is an ordered factor in Python, as labels from Stata are: make it unordered"
    return Cause("contrasts", description, advice)


def _compare_weights(expected: FloatArray, actual: FloatArray) -> Cause:
    if np.all(actual == 1):
        return Cause("weights", "R has prior weights, and Python has none", "pass weights=")
    if np.all(expected == 1):
        return Cause("weights", "Python has prior weights, and R has none", "remove weights=")
    relations = {1: "", -1: "the reciprocals of ", 2: "the squares of ", 0.5: "the roots of "}
    advice = "pass the same weights as R: they are inverse variances unless wt_method='case'"
    for power, relation in relations.items():
        factor = np.nanmedian(actual / expected**power)
        if _is_close(factor * expected**power, actual):
            times = f", times {factor:.8g}" * (not math.isclose(factor, 1))
            return Cause("weights", f"the weights are {relation}R's{times}", advice)
    return Cause("weights", _compare_values("the weight", expected, actual).description, advice)


def _compare_streams(case: Case, fit: PythonFit) -> Cause | None:
    r_seed = case.seed if isinstance(case.seed, int) else _recover_seed(case.rng())
    advice = "make one pyrlm.RRandom(k) for each set.seed(k), and pass it as seed= to every call"
    advice = advice if r_seed is None else f"pass seed={r_seed}"
    if fit.seed is None:
        return Cause("seed", "R's subsets were drawn from another random state", advice)
    r_rng, rng = case.rng(), fit.make_rng()
    if np.array_equal(copy.copy(r_rng).runif(3), copy.copy(rng).runif(3)):
        return None
    if offset := _find_offset(rng, r_rng):
        description = f"R's random stream is {offset:,} draws ahead of Python's"
        advice = "pass one RRandom to every call, and repeat R's other draws from it in R's order"
        return Cause("stream position", description, advice)
    if offset := _find_offset(r_rng, rng):
        description = f"Python's random stream is {offset:,} draws ahead of R's"
        return Cause("stream position", description, advice + ", or remove the extra draws")
    seed = _recover_seed(rng)
    text = "another state" if seed is None else f"seed={seed}"
    if r_seed is None:
        description = f"R's random state is not in the stream of Python's, which has {text}"
        return Cause("seed", description, advice + ". If R sets no seed, add one and record again")
    return Cause("seed", f"R has set.seed({r_seed}), and Python has {text}", advice)


def _recover_seed(rng: RRandom) -> int | None:
    """Return k if `rng` is in the state just after ``set.seed(k)``, by inverting its recurrence."""
    state, inverse = rng.random_seed, pow(69069, -1, 2**32)
    seed = int(state[2])
    for _ in range(52):
        seed = (seed - 1) * inverse % 2**32
    seed = (seed + 2**31) % 2**32 - 2**31
    return seed if seed > -(2**31) and np.array_equal(RRandom(seed).random_seed, state) else None


@functools.lru_cache(maxsize=2)
def _draw_stream(state: tuple[int, ...]) -> FloatArray:
    return RRandom.from_random_seed(state).runif(_MAX_STREAM_OFFSET)


def _find_offset(earlier: RRandom, later: RRandom) -> int | None:
    """Return the number of uniform draws that take `earlier` to the state of `later`."""
    stream, target = _draw_stream(tuple(earlier.random_seed.tolist())), copy.copy(later).runif(2)
    starts = np.flatnonzero(stream[:-1] == target[0])
    return next((int(start) for start in starts if stream[start + 1] == target[1]), None)
