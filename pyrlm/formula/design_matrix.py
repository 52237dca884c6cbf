"""Choose the coding of each term, name its columns, and build the design matrix."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula.contrasts import build_contrasts, is_treatment
from pyrlm.formula.deparse import deparse_name, prefix_errors, suggest_name
from pyrlm.formula.terms import Terms
from pyrlm.formula.values import Factor, Value
from pyrlm.limits import MAX_CELLS, check_matrix_size


class ModelSizeError(ValueError):
    """The design matrix would have too many columns or cells."""


class VariableCoding(NamedTuple):
    """The columns that one variable contributes to one term."""

    variable_index: int
    column_names: tuple[str, ...]
    lookup_table: FloatArray | None = None
    """For a factor, columns × (levels + 1); the last entry is NaN, for the code -1.
    None for a factor means indicators of its last levels, one for each column."""


type TermCodings = tuple[tuple[VariableCoding, ...], ...]


class ColumnPlan(NamedTuple):
    """The fields of a `DesignSpec` that depend only on the terms, levels and contrasts."""

    column_names: tuple[str, ...]
    assign: tuple[int, ...]
    levels: dict[str, tuple[str, ...]]
    matrix_columns: dict[str, tuple[str, ...]]
    codings: TermCodings


def _find_indicator_factors(terms: Terms, factor_indices: set[int]) -> set[tuple[int, int]]:
    """Return the (term index, variable index) pairs coded by indicators, not by contrasts.

    Contrasts suffice where the term without the factor is in the model. R assumes that it is
    whenever it is a subset of an earlier term, so ``a:x + a:b`` codes ``b`` by contrasts.
    """
    pairs = set()
    lacks_intercept = not terms.has_intercept
    all_terms = set(terms.terms)
    for term_index, term in enumerate(terms.terms):
        for variable_index in sorted(term & factor_indices):
            margin, earlier_terms = term - {variable_index}, terms.terms[:term_index]
            has_margin = (
                not margin or margin in all_terms or any(map(margin.issubset, earlier_terms))
            )
            # Without an intercept, the first factor of any term gets indicators.
            if lacks_intercept or not has_margin:
                pairs.add((term_index, variable_index))
            lacks_intercept = False
    return pairs


def _validate_contrasts(contrasts: Any, factor_labels: Sequence[str]) -> dict[str, Any]:
    """Return the `contrasts` argument keyed by variable label."""
    if not isinstance(contrasts, Mapping):
        raise TypeError('contrasts must map factors to their contrasts, as in {"group": "sum"}')
    by_label = {}
    for name, contrast in contrasts.items():
        label = name if name in factor_labels else deparse_name(str(name))
        if label not in factor_labels:
            hint = suggest_name(label, factor_labels)
            raise ValueError(f"contrasts names {name!r}, which is not a factor in the model{hint}")
        by_label[label] = contrast
    return by_label


def plan_columns(
    terms: Terms, values: Mapping[int, Value], row_count: int, contrasts: Any
) -> ColumnPlan:
    """Choose the columns of each term. `values` holds each predictor by its variable index."""
    shapes = tuple(
        [
            (index, v.kind, v.levels) if isinstance(v, Factor) else (index, "", v.column_suffixes)
            for index, v in values.items()
        ]
    )
    plan = _plan_default(terms, shapes) if contrasts is None else _plan(terms, shapes, contrasts)
    if row_count * len(plan.assign) > MAX_CELLS:
        _check_size(terms, row_count, [plan.assign.count(i + 1) for i in range(len(terms.terms))])
    return plan


def _check_size(terms: Terms, row_count: int, widths: list[int]) -> None:
    try:
        check_matrix_size(row_count, terms.has_intercept + sum(widths), "the model matrix")
    except ValueError as error:
        widest_term = sorted(terms.terms[widths.index(max(widths))])
        label = ":".join(terms.variables[index].label for index in widest_term)
        raise ModelSizeError(f"{error}. Its widest term is {label}") from None


def _plan(
    terms: Terms, shapes: tuple[tuple[int, str, tuple[str, ...]], ...], contrasts: Any = None
) -> ColumnPlan:
    """`shapes` holds each predictor's index, factor kind or "", and levels or column suffixes."""
    labels = [node.label for node in terms.variables]
    factor_kinds = {index: kind for index, kind, _ in shapes if kind}
    suffixes = {index: names for index, _, names in shapes}
    factor_labels = [labels[index] for index in factor_kinds]
    contrasts = {} if contrasts is None else _validate_contrasts(contrasts, factor_labels)
    indicators = _find_indicator_factors(terms, set(factor_kinds)) if factor_kinds else set()

    def has_baseline(term_index: int, index: int) -> bool:
        return index in factor_kinds and (term_index, index) not in indicators

    def code_variable(term_index: int, index: int) -> VariableCoding:
        label, names, table = labels[index], suffixes[index] or ("",), None
        if has_baseline(term_index, index):
            contrast = contrasts.get(
                label, "poly" if factor_kinds[index] == "ordered" else "treatment"
            )
            if is_treatment(contrast):
                names = names[1:]
            else:
                with prefix_errors(f"in the contrasts of {label}: "):
                    matrix, names = build_contrasts(contrast, names)
                table = np.pad(matrix.T, ((0, 0), (0, 1)), constant_values=np.nan)
        names = tuple([label + name for name in names])
        return VariableCoding(variable_index=index, column_names=names, lookup_table=table)

    sorted_terms = list(enumerate(map(sorted, terms.terms)))
    widths = [
        math.prod((len(suffixes[v]) or 1) - has_baseline(i, v) for v in term)
        for i, term in sorted_terms
    ]
    _check_size(terms, 1, widths)
    codings = tuple(tuple(code_variable(i, v) for v in term) for i, term in sorted_terms)
    column_names, assign = ["(Intercept)"] * terms.has_intercept, [0] * terms.has_intercept
    for number, term_codings in enumerate(codings, start=1):
        # As in R, the first variable of a term varies fastest.
        combinations = product(*(coding.column_names for coding in term_codings[::-1]))
        column_names += [":".join(names[::-1]) for names in combinations]
        assign += [number] * (len(column_names) - len(assign))
    return ColumnPlan(
        column_names=tuple(column_names),
        assign=tuple(assign),
        levels={labels[index]: suffixes[index] for index in factor_kinds},
        matrix_columns={labels[i]: names for i, kind, names in shapes if names and not kind},
        codings=codings,
    )


_plan_default = lru_cache(maxsize=128)(_plan)


def _write_column(
    coding: VariableCoding, column: int, values: Mapping[int, Value], out: FloatArray
) -> FloatArray:
    value = values[coding.variable_index]
    if not isinstance(value, Factor):
        out[:] = value.values[:, column] if value.column_names else value.values
    elif coding.lookup_table is not None:
        coding.lookup_table[column].take(value.codes, out=out, mode="wrap")
    else:
        np.equal(value.codes, column + len(value.levels) - len(coding.column_names), out=out)
        out[value.is_missing()] = np.nan
    return out


def _scatter_indicators(factor: Factor, out: FloatArray) -> None:
    """Write the ones of an n × k block of zeros, whose columns are the last k levels."""
    columns = factor.codes - (len(factor.levels) - out.shape[1])
    rows = np.flatnonzero(columns >= 0)
    out.reshape(-1, order="F")[columns[rows] * len(out) + rows] = 1.0
    out[factor.is_missing()] = np.nan


def build_design_matrix(
    codings: TermCodings, values: Mapping[int, Value], shape: tuple[int, int], has_intercept: bool
) -> FloatArray:
    """Build the matrix in Fortran order, by columns, so that no temporary has its size."""
    x = np.zeros(shape, order="F")
    start = int(has_intercept)
    if has_intercept:
        x[:, 0] = 1.0
    for term in codings:
        first, value = term[0], values[term[0].variable_index]
        if len(term) > 1 or first.lookup_table is not None:
            for columns in product(*[range(len(coding.column_names)) for coding in term[::-1]]):
                out = _write_column(first, columns[-1], values, x[:, start])
                for coding, column in zip(term[1:], columns[-2::-1], strict=True):
                    with np.errstate(all="ignore"):
                        out *= _write_column(coding, column, values, np.empty_like(out))
                start += 1
            continue
        stop = start + len(first.column_names)
        if isinstance(value, Factor):
            _scatter_indicators(value, x[:, start:stop])
        else:
            x[:, slice(start, stop) if value.column_names else start] = value.values
        start = stop
    return x
