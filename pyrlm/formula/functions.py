"""The table of the only functions that a formula may call, and R's argument matching."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula import bases, dates, factors, indexing, summaries
from pyrlm.formula.deparse import suggest_name
from pyrlm.formula.values import (
    SECONDS_PER_UNIT,
    Argument,
    Factor,
    Numeric,
    StateCache,
    Value,
    broadcast_lengths,
    make_logical,
    to_boolean,
    to_choice,
    to_integer,
    unify_levels,
)

Function = Callable[..., Value]


def _apply_elementwise(operation: Callable[[FloatArray], Any], x: Value) -> Numeric:
    values = operation(x.to_array())
    if (
        isinstance(x, Numeric)
        and x.kind == "duration"
        and operation in (np.abs, np.floor, np.ceil, np.rint)
    ):
        return replace(x, values=values)
    return Numeric(values, column_names=x.column_names)


def _make_elementwise(operation: Callable[[FloatArray], Any]) -> Function:
    return lambda x: _apply_elementwise(operation, x)


def _log(x: Value, base: Argument = None) -> Numeric:
    if base is None:
        return _apply_elementwise(np.log, x)
    if len(base) != 1:
        raise ValueError("the base must be one number")
    radix = base.to_vector()[0]
    exact_logs = {2.0: np.log2, 10.0: np.log10}
    return _apply_elementwise(exact_logs.get(radix, lambda v: np.log(v) / np.log(radix)), x)


def _round(x: Value, digits: Argument = None) -> Numeric:
    """Return the nearer, as doubles, of the two candidates, and in a tie the even one (R 4)."""
    if digits is None or not (count := to_integer(digits, "digits", -308)):
        return _apply_elementwise(np.rint, x)
    values, scale = x.to_array(), 10.0 ** min(count, 308)
    with np.errstate(all="ignore"):
        lower_integer = np.floor(np.abs(values) * scale)
        lower, upper = lower_integer / scale, np.ceil(np.abs(values) * scale) / scale
        below, above = np.abs(values) - lower, upper - np.abs(values)
        is_lower = (below < above) | ((below == above) & (lower_integer % 2 == 0))
        is_exact = ~(count + (np.floor(np.log2(np.abs(values))) + 0.5) * np.log10(2) <= 15)
    rounded = np.where(is_exact, values, np.copysign(np.where(is_lower, lower, upper), values))
    assert isinstance(x, Numeric)
    return replace(x, values=rounded, kind="duration" if x.is_time else "numeric")


def _read_location_scale(location: Argument, scale: Argument) -> tuple[Any, Any]:
    return (
        0.0 if location is None else location.to_vector(),
        1.0 if scale is None else scale.to_vector(),
    )


def _plogis(q: Value, location: Argument = None, scale: Argument = None) -> Numeric:
    shift, width = _read_location_scale(location, scale)
    return _apply_elementwise(lambda values: 1 / (1 + np.exp((shift - values.T) / width)).T, q)


def _qlogis(p: Value, location: Argument = None, scale: Argument = None) -> Numeric:
    shift, width = _read_location_scale(location, scale)
    return _apply_elementwise(lambda v: (shift + width * np.log(v / (1 - v)).T).T, p)


def _compute_row_means(x: Value, na_rm: Argument = None) -> Numeric:
    values = x.to_array().reshape(len(x), len(x.column_names) or 1)
    is_used = ~np.isnan(values) | (not to_boolean(na_rm, "na.rm"))
    with np.errstate(invalid="ignore"):
        return Numeric(values.sum(axis=1, where=is_used) / is_used.sum(axis=1))


def _find_complete_cases(first: Value, *others: Value) -> Numeric:
    broadcast_lengths(first, *others)
    return make_logical(~reduce(np.logical_or, (value.is_missing() for value in (first, *others))))


def _combine_vectors(combine: Callable[[list[FloatArray]], FloatArray], *values: Value) -> Numeric:
    """Apply `combine` to the numbers of `values`. The result of times is a time."""
    values = dates.unify_times(*values)
    result = combine([value.to_number_vector() for value in values])
    return summaries.wrap_like(result, values[0])


def _make_parallel_extreme(propagate_nan: np.ufunc, ignore_nan: np.ufunc) -> Function:
    def compute_extreme(first: Value, *others: Value, na_rm: Argument = None) -> Numeric:
        broadcast_lengths(first, *others)
        operation = ignore_nan if to_boolean(na_rm, "na.rm") else propagate_nan
        return _combine_vectors(partial(reduce, operation), first, *others)

    return compute_extreme


def _is_logical(*values: Value) -> bool:
    # A bare NA is logical in R, and is coerced to the type of the other values.
    return all(value.kind == "logical" or value.is_missing().all() for value in values)


def _coerce_to_text(*values: Value) -> list[Factor]:
    if any(value.kind in ("factor", "ordered") for value in values):
        raise ValueError("R would use a factor's codes here; use as.character() or as.numeric()")
    return unify_levels(*values)


def _concatenate(first: Value, *others: Value) -> Value:
    values = (first, *others)
    if first.is_time or all(isinstance(value, Numeric) for value in values):
        result = _combine_vectors(np.concatenate, *values)
        return replace(result, kind="logical") if _is_logical(*values) else result
    texts = _coerce_to_text(*values)
    return Factor(codes=np.concatenate([text.codes for text in texts]), levels=texts[0].levels)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    if broadcast_lengths(test, yes, no) != len(test):
        raise ValueError("test is shorter than yes or no")
    is_true, is_missing = test.to_vector() != 0, test.is_missing()
    if isinstance(yes, Numeric) and isinstance(no, Numeric):
        values = np.where(is_true, yes.to_number_vector(), no.to_number_vector())
        kind: Any = "logical" if _is_logical(yes, no) else "numeric"
        return Numeric(np.where(is_missing, np.nan, values), kind=kind)
    a, b = _coerce_to_text(yes, no)
    return replace(a, codes=np.where(is_missing, -1, np.where(is_true, a.codes, b.codes)))


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        # R returns NA, which would drop the row.
        raise ValueError(f"{text!r} is not a number; for codes, use factor() first") from None


def _as_numeric(cache: StateCache, x: Value, *, units: Argument = None) -> Numeric:
    levels = cache(lambda: x.levels if isinstance(x, Factor) and x.kind != "text" else None)
    if levels is not None:
        codes = x.to_factor().recode_to_fitted(levels).codes
        return Numeric(np.where(codes < 0, np.nan, codes + 1.0))
    if isinstance(x, Factor):
        text = x.recode(x.get_used_levels())
        return Numeric(text.map_levels([_parse_number(level) for level in text.levels], np.nan))
    if units is not None:
        if x.kind != "duration":
            raise ValueError("units applies only to a difference of dates or datetimes")
        x = dates.cast_time(x, "duration", to_choice(units, "units", [*SECONDS_PER_UNIT]))
    return Numeric(x.to_numbers().ravel(order="F"))


def _as_integer(cache: StateCache, x: Value) -> Numeric:
    return _apply_elementwise(np.trunc, _as_numeric(cache, x))


_NUMPY_FUNCTIONS = ["abs", "sign", "floor", "sqrt", "exp", "expm1", "log2", "log10", "log1p"]
_NUMPY_FUNCTIONS += ["sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh"]

FUNCTIONS: dict[str, Function] = {
    **{name: _make_elementwise(getattr(np, name)) for name in _NUMPY_FUNCTIONS},
    "ceiling": _make_elementwise(np.ceil),
    "round": _round,
    "I": lambda x: x,
    "offset": lambda object: Numeric(object.to_vector()),
    "log": _log,
    "pmin": _make_parallel_extreme(np.minimum, np.fmin),
    "pmax": _make_parallel_extreme(np.maximum, np.fmax),
    "c": _concatenate,
    "ifelse": _ifelse,
    "is.na": lambda x: make_logical(x.is_missing()),
    "complete.cases": _find_complete_cases,
    "plogis": _plogis,
    "qlogis": _qlogis,
    "mean": summaries.make_statistic(summaries.compute_mean),
    "sum": summaries.make_statistic(summaries.sum_exactly, min_count=0),
    "sd": summaries.make_statistic(lambda x: x.std(ddof=1), min_count=2, keeps_type=False),
    "var": summaries.make_statistic(lambda x: x.var(ddof=1), min_count=2, keeps_type=False),
    "median": summaries.make_statistic(np.median),
    "min": summaries.make_statistic(np.min),
    "max": summaries.make_statistic(np.max),
    "quantile": summaries.quantile,
    "rank": summaries.rank,
    "seq_along": summaries.seq_along,
    "rowMeans": _compute_row_means,
    "t": indexing.transpose,
    "as.matrix": indexing.as_matrix,
    "as.vector": indexing.as_vector,
    "as.Date": dates.as_date,
    "as.POSIXct": dates.as_posixct,
    "difftime": dates.difftime,
    "as.numeric": _as_numeric,
    "as.integer": _as_integer,
    "as.character": lambda x: replace(x.to_factor(), kind="text"),
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "cut": factors.cut,
    "interaction": factors.interaction,
    "scale": bases.scale,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
}


@lru_cache
def _inspect_function(
    function: Function,
) -> tuple[dict[str, inspect.Parameter], list[str], list[str]]:
    """Return the parameters, the names of those that take the `StateCache`, and R's names."""
    parameters = dict(inspect.signature(function).parameters)
    cache_names = [n for n, p in parameters.items() if p.annotation is StateCache]
    names = [
        n for n, p in parameters.items() if n not in cache_names and p.kind != p.VAR_POSITIONAL
    ]
    return parameters, cache_names, names


def _match_parameter(keyword: str, names: Sequence[str]) -> str:
    """Return the parameter that `keyword` names exactly or, as R allows, by a unique prefix."""
    prefix = keyword.replace(".", "_")
    matches = [prefix] if prefix in names else [name for name in names if name.startswith(prefix)]
    if len(matches) != 1:
        hint = suggest_name(keyword, (name.replace("_", ".") for name in names))
        raise ValueError(f"the argument {keyword} is not supported{hint}")
    return matches[0]


def call_function(
    function: Function, arguments: Sequence[tuple[str | None, Argument]], cache: StateCache
) -> Value:
    """Match named arguments first, then the others by position, as R does.

    `arguments` holds (keyword, value) pairs, with the value None for NULL. A parameter annotated
    `StateCache` receives `cache`; the other parameter names are R's, with "_" for ".".
    """
    parameters, cache_names, names = _inspect_function(function)
    bound: dict[str, Any] = dict.fromkeys(cache_names, cache)
    for keyword, value in arguments:
        if keyword is not None:
            if (name := _match_parameter(keyword, names)) in bound:
                raise ValueError(f"the argument {keyword} is given twice")
            bound[name] = value
    unnamed = [value for keyword, value in arguments if keyword is None]
    positional: list[Any] = []
    for name, parameter in parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            positional += [value for value in unnamed if value is not None]
            unnamed = []
        elif parameter.kind != parameter.KEYWORD_ONLY:
            value = bound.pop(name) if name in bound else unnamed.pop(0) if unnamed else None
            if value is None and parameter.default is parameter.empty:
                raise ValueError(f"the argument {name} is missing")
            positional.append(value)
    if unnamed:
        raise ValueError("there are more unnamed arguments than are supported; name them")
    return function(*positional, **bound)
