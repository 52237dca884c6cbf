"""R's functions that return factors. The parameters have R's names and order."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula.deparse import format_names
from pyrlm.formula.values import (
    Argument,
    Factor,
    Numeric,
    StateCache,
    Value,
    broadcast_lengths,
    to_boolean,
    to_integer,
    to_string,
)
from pyrlm.limits import MAX_LEVELS


def _apply_labels(result: Factor, labels: Argument) -> Factor:
    if labels is None:
        return result
    names, count = labels.to_factor().to_strings(), len(result.levels)
    if len(names) == 1 and count > 1:
        names = [f"{names[0]}{number + 1}" for number in range(count)]
    if len(names) != count:
        raise ValueError(f"there are {len(names)} labels for {count} levels")
    return result.relabel(names)


def factor(
    cache: StateCache,
    x: Value,
    levels: Argument = None,
    labels: Argument = None,
    *,
    ordered: Argument = None,
) -> Factor:
    result = x.to_factor()
    if levels is None:
        result = result.recode_to_fitted(cache(lambda: result.sort_used_levels()))
    else:
        given_levels = levels.to_factor().to_strings()
        if len(set(given_levels)) < len(given_levels):
            raise ValueError("a level is repeated")
        result = result.recode(given_levels)
    is_ordered = to_boolean(ordered, "ordered", default=x.kind == "ordered")
    return replace(_apply_labels(result, labels), kind="ordered" if is_ordered else "factor")


def ordered(
    cache: StateCache, x: Value, levels: Argument = None, labels: Argument = None
) -> Factor:
    return replace(factor(cache, x, levels, labels), kind="ordered")


def as_factor(cache: StateCache, x: Value) -> Factor:
    """Unlike ``factor``, this keeps the unused levels of a factor."""
    return x if isinstance(x, Factor) and x.kind != "text" else factor(cache, x)


def relevel(cache: StateCache, x: Value, ref: Value) -> Factor:
    def reorder_levels() -> tuple[str, ...]:
        # R requires factor(x) for text, but Python data usually has text columns.
        if isinstance(x, Numeric) or x.kind == "ordered":
            raise ValueError("needs text or an unordered factor; wrap numbers in factor()")
        levels = x.sort_used_levels() if x.kind == "text" else x.levels
        if isinstance(ref, Numeric):
            first = levels[to_integer(ref, "ref", 1) - 1 :][:1]
        else:
            first = tuple(ref.to_factor().to_strings())
        if len(first) != 1 or first[0] not in levels:
            raise ValueError(f"ref must name or number one of the levels {format_names(levels)}")
        return tuple(dict.fromkeys(first + levels))

    return replace(x.to_factor().recode_to_fitted(cache(reorder_levels)), kind="factor")


def interaction(
    first: Value,
    *others: Value,
    drop: Argument = None,
    sep: Argument = None,
    lex_order: Argument = None,
) -> Factor:
    """Cross the factors. The first varies fastest in the levels, or with `lex_order` slowest."""
    factors = [value.to_factor() for value in (first, *others)]
    factors = [f.recode(f.sort_used_levels()) if f.kind == "text" else f for f in factors]
    if (level_count := math.prod(len(f.levels) for f in factors)) > MAX_LEVELS:
        raise ValueError(f"{level_count:,} combinations exceed the limit of {MAX_LEVELS:,} levels")
    step = 1 if to_boolean(lex_order, "lex.order") else -1
    codes = np.zeros(broadcast_lengths(*factors), dtype=np.intp)
    for each_factor in factors[::step]:
        is_missing = (codes < 0) | each_factor.is_missing()
        codes = np.where(is_missing, -1, codes * len(each_factor.levels) + each_factor.codes)
    separator = to_string(sep, "sep", default=".")
    combinations = product(*(f.levels for f in factors[::step]))
    labels = [separator.join(levels[::step]) for levels in combinations]
    result = Factor(codes=codes, levels=(), kind="factor").relabel(labels)
    return result.recode(result.get_used_levels()) if to_boolean(drop, "drop") else result


def _compute_breaks(x: FloatArray, breaks: Value) -> FloatArray:
    if len(breaks) != 1:
        break_points = np.sort(breaks.to_vector()[~breaks.is_missing()])
        if len(break_points) < 2 or (break_points[1:] == break_points[:-1]).any():
            raise ValueError("breaks must be at least two distinct numbers, with no repeats")
        return break_points
    count = to_integer(breaks, "the number of intervals", 2)
    observed = x[~np.isnan(x)]
    if count > MAX_LEVELS or not len(observed) or not 0 < np.ptp(observed) < np.inf:
        raise ValueError(f"x cannot be cut into {count:,} intervals")
    break_points = np.linspace(observed.min(), observed.max(), count + 1)
    # R extends the outer breaks by 0.1% of the range, so that they include both extremes.
    break_points[[0, -1]] += np.array([-1, 1]) * np.ptp(observed) / 1000
    return break_points


def _format_intervals(
    break_points: FloatArray, digits: int, right: bool, is_end_closed: bool
) -> list[str]:
    # R pads Inf to the width of -Inf.
    infinity = " Inf" if break_points[0] == -np.inf else "Inf"
    for precision in range(digits, max(digits, 12) + 1):
        end_labels = [
            {np.inf: infinity, -np.inf: "-Inf"}.get(point, f"{point + 0.0:.{precision}g}")
            for point in break_points.tolist()
        ]
        if len(set(end_labels)) == len(end_labels):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(break_points))]
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(end_labels)]
    if is_end_closed:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels


def cut(
    cache: StateCache,
    x: Value,
    breaks: Value,
    labels: Argument = None,
    include_lowest: Argument = None,
    right: Argument = None,
    dig_lab: Argument = None,
    ordered_result: Argument = None,
) -> Value:
    values = x.to_vector()
    break_points = cache(lambda: _compute_breaks(values, breaks))
    is_right_closed = to_boolean(right, "right", default=True)
    is_end_closed = to_boolean(include_lowest, "include.lowest")
    codes = np.searchsorted(break_points, values, side="left" if is_right_closed else "right") - 1
    if is_end_closed and is_right_closed:
        codes[values == break_points[0]] = 0
    elif is_end_closed:
        codes[values == break_points[-1]] = len(break_points) - 2
    codes[codes == len(break_points) - 1] = -1
    if labels is not None and labels.kind == "logical" and not to_boolean(labels, "labels"):
        return Numeric(np.where(codes < 0, np.nan, codes + 1.0))
    digits = 3 if dig_lab is None else min(to_integer(dig_lab, "dig.lab", 1), 50)
    levels = tuple(_format_intervals(break_points, digits, is_right_closed, is_end_closed))
    is_ordered = to_boolean(ordered_result, "ordered_result")
    result = Factor(codes=codes, levels=levels, kind="ordered" if is_ordered else "factor")
    return _apply_labels(result, labels)
