"""Evaluate the variables of a formula, and select the rows of the model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrlm.array_types import IntArray
from pyrlm.errors import warn
from pyrlm.formula.data_source import DataSource
from pyrlm.formula.deparse import format_names, prefix_errors
from pyrlm.formula.evaluator import Evaluator, FittedState
from pyrlm.formula.parser import parse_expression
from pyrlm.formula.row_filter import RowSelection, check_not_infinite, select_rows
from pyrlm.formula.terms import Terms, expand_formula
from pyrlm.formula.values import Factor, Numeric, Value, check_length

WEIGHTS_LABEL = "(weights)"
_UNNAMED_COLUMNS = ("Unnamed: 0", "")  # the names that pandas and Polars give an empty header


class ModelVariables(NamedTuple):
    """The variables of a model on its rows. See `ModelFrame` for the fields that it shares."""

    terms: Terms
    fitted_state: FittedState
    selection: RowSelection
    """Its ``row_indices`` refer to the data, also if the response is indexed."""
    response: Numeric
    predictors: dict[int, Value]
    """By variable index, with text and logicals as factors."""
    column_values: dict[str, Value]
    data_index: pd.Index


def _prepare_predictor(value: Value, label: str) -> Value:
    """Convert text and logicals to factors, and drop unused levels."""
    if isinstance(value, Numeric):
        value.check_supported(label)
        # R keeps both levels of a logical, even if one never occurs.
        return value.to_factor() if value.kind == "logical" else value
    if len(value.levels) >= len(value) > 2 and len(value.get_used_levels()) == len(value):
        raise ValueError(
            f"{label} is text or a factor with a different value in every row "
            f"({format_names(value.get_used_levels())}). If it is an ID, leave it out, as in "
            f"y ~ . - {label}; if it should be numbers, convert it"
        )
    with prefix_errors(f"in {label}: "):
        levels = value.sort_used_levels()
    if len(levels) < 2:
        raise ValueError(f"the factor {label} has only the level {levels[0]!r} in the rows used")
    return value.recode(levels)


def _read_weights(weights: Any, evaluator: Evaluator) -> Value:
    if isinstance(weights, str):
        value = evaluator.evaluate(parse_expression(weights))
    else:
        value = evaluator.source.read_aligned(weights, "weights")
    with prefix_errors("weights "):
        return Numeric(value.to_vector())


def _evaluate_variables(
    terms: Terms, weights: Any, evaluator: Evaluator
) -> tuple[dict[str, Value], pd.Index | None, IntArray | None]:
    """Evaluate every variable, before any row is dropped.

    Returns the variables by label, and for an indexed response such as y[ok] the index of the
    data and the indices of the response's rows in it.
    """
    source, response = evaluator.source, terms.variables[0]
    variables = {node.label: evaluator.evaluate(node) for node in terms.variables}
    row_count = len(variables[response.label])
    traced = evaluator.trace_rows(response, row_count) if evaluator.row_subscripts else None
    if traced and source.row_count in (None, traced[0]):
        data_index, source_rows = source.restrict_rows(*traced), traced[1]
    else:
        row_count = row_count if source.row_count is None else source.row_count
        data_index, source_rows = None, None
    if source.row_count is None:
        evaluator.store_constants(row_count, row_count if data_index is None else len(data_index))
    if weights is not None:
        variables[WEIGHTS_LABEL] = _read_weights(weights, evaluator)
    for label, value in variables.items():
        check_length(value, row_count, label)
    return variables, data_index, source_rows


def _check_row_names_unused(terms: Terms, name: str) -> None:
    """Raise ValueError if a dot expanded to the first column, `name`, and it has no header."""
    is_implicit = f"`{name}`" not in terms.tree.label
    if is_implicit and any(node.label == f"`{name}`" for node in terms.get_predictors().values()):
        raise ValueError(
            f"'.' would fit the first column, {name!r}, which holds the row names of a CSV file: "
            "drop it, or read the file with index_col=0"
        )


def evaluate_model(
    formula: str,
    source: DataSource,
    weights: Any,
    subset: Any,
    na_action: str,
    checks_finite: bool,
    response_column: int | None,
    units: Mapping[str, str] | None,
) -> ModelVariables:
    """Evaluate `formula`. The parameters are those of `build_model_frame`.

    A response of several columns keeps its missing values, since each column has its own.
    """
    terms = expand_formula(formula, source.names)
    if terms.is_response_dropped:
        warn("the response appeared on the right side of the formula, and was dropped from it")
    if source.names and source.names[0] in _UNNAMED_COLUMNS:
        _check_row_names_unused(terms, source.names[0])
    evaluator = Evaluator(source, FittedState(units=dict(units or ())))
    variables, data_index, source_rows = _evaluate_variables(terms, weights, evaluator)
    label = terms.variables[0].label
    response = variables[label]
    if isinstance(response, Factor):
        raise ValueError(
            f"the response {label} must be numbers, not {format_names(response.levels)}"
        )
    response.check_supported(label)
    row_count = len(response.values)
    column_values = {
        name: value if source_rows is None else value.take(source_rows)
        for name, value in evaluator.columns.items()
        if name not in variables
        and len(value) == (row_count if data_index is None else len(data_index))
    }
    if response_column is not None:
        response = variables[label] = Numeric(response.values[:, response_column].copy())
    elif response.column_names:
        variables[label] = Numeric(np.zeros(row_count))

    selection = select_rows(variables, row_count, subset, na_action, evaluator)
    variables, rows = selection.variables, selection.row_indices
    if subset is not None or selection.omitted_count:
        response = response.take(rows)
        column_values = {name: value.take(rows) for name, value in column_values.items()}
        data_index = source.get_index(row_count) if data_index is None else data_index
    if source_rows is not None:
        selection = selection._replace(row_indices=source_rows[rows])
    for name in selection.non_finite_labels if checks_finite else ():
        if name in (label, WEIGHTS_LABEL, *terms.predictor_labels.values()):
            check_not_infinite(name, variables[name], selection.index)
    predictors = {}
    for variable_index, name in terms.predictor_labels.items():
        predictors[variable_index] = value = _prepare_predictor(variables[name], name)
        if isinstance(variables[name], Factor):
            variables[name] = value
    return ModelVariables(
        terms=terms,
        fitted_state=evaluator.state,
        selection=selection,
        response=response,
        predictors=predictors,
        column_values=column_values,
        data_index=selection.index if data_index is None else data_index,
    )
