"""The specification of a fitted design matrix, from which that of new data is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.formula.data_source import DataSource, to_value
from pyrlm.formula.deparse import format_names, prefix_errors
from pyrlm.formula.design_matrix import TermCodings, VariableCoding, build_design_matrix
from pyrlm.formula.evaluator import Evaluator, FittedState
from pyrlm.formula.terms import Terms
from pyrlm.formula.values import Factor, Value, check_length, deserialize_values, serialize_values
from pyrlm.limits import check_matrix_size


def sum_offsets(terms: Terms, values: Mapping[int, Value]) -> FloatArray | None:
    if not terms.offsets:
        return None
    return np.asarray(np.sum([values[index].to_vector() for index in terms.offsets], axis=0))


@dataclass(eq=False)
class DesignSpec:
    """The columns of a model, and all that is needed to compute them from new data.

    Attributes
    ----------
    column_names : tuple of str
        R's names for the columns.
    assign : tuple of int
        For each column, the number of its term: 0 for the intercept, then from 1.
    levels : dict
        The levels of each factor, by variable label: R's ``xlevels``.
    matrix_columns : dict
        The column names of each matrix, by variable label.

    Examples
    --------
    >>> from pyrlm.formula import build_model_frame
    >>> data = {"y": [1, 2, 3, 5], "x": [0, 1, 2, 3], "g": ["a", "b", "a", "b"]}
    >>> design = build_model_frame("y ~ x * g", data).design
    >>> design.column_names
    ('(Intercept)', 'x', 'gb', 'x:gb')
    >>> design.build_matrix({"x": [7], "g": ["b"]})[0]
    array([[1., 7., 1., 7.]])
    """

    column_names: tuple[str, ...]
    assign: tuple[int, ...]
    levels: dict[str, tuple[str, ...]] = field(repr=False)
    matrix_columns: dict[str, tuple[str, ...]] = field(repr=False)
    terms: Terms = field(repr=False)
    codings: TermCodings = field(repr=False)
    fitted_state: FittedState = field(repr=False)

    def to_state(self) -> dict[str, Any]:
        """Return plain data, which names no class of pyrlm, for `from_state`."""
        fitted_state = {name: getattr(self.fitted_state, name) for name in FittedState.__slots__}
        return vars(self) | {
            "terms": self.terms.to_state(),
            "codings": [[coding._asdict() for coding in term] for term in self.codings],
            "fitted_state": fitted_state
            | {"constants": serialize_values(self.fitted_state.constants)},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> DesignSpec:
        constants = deserialize_values(state["fitted_state"]["constants"])
        records: dict[str, Any] = {
            "terms": Terms.from_state(state["terms"]),
            "codings": tuple(tuple(VariableCoding(**c) for c in term) for term in state["codings"]),
            "fitted_state": FittedState(**state["fitted_state"] | {"constants": constants}),
        }
        return cls(**state | records)

    @property
    def formula(self) -> str:
        """The formula, spaced as R prints it."""
        return self.terms.tree.label

    @property
    def response(self) -> str:
        """The label of the left side."""
        return self.terms.variables[0].label

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is an intercept."""
        return self.terms.has_intercept

    @property
    def term_labels(self) -> tuple[str, ...]:
        """R's label for each term; term ``k`` of ``assign`` is at index ``k - 1``."""
        return tuple(":".join(labels) for labels in self._get_variable_labels())

    @property
    def term_variables(self) -> tuple[frozenset[str], ...]:
        """The labels of the variables in each term."""
        return tuple(map(frozenset, self._get_variable_labels()))

    @property
    def predictors(self) -> tuple[str, ...]:
        """The entries of the data that the terms and offsets read, which new data must contain."""
        names = (*node.iter_names() for node in self.terms.get_predictors().values())
        constants = self.fitted_state.constants
        return tuple(dict.fromkeys(name.path[0] for name in names if name.label not in constants))

    def _get_variable_labels(self) -> list[list[str]]:
        return [[self.terms.variables[i].label for i in sorted(t)] for t in self.terms.terms]

    def build_matrix(self, newdata: Any) -> tuple[FloatArray, FloatArray | None, pd.Index]:
        """Build the design matrix of new data, with the fitted levels, knots and centers.

        Parameters
        ----------
        newdata : data frame or mapping
            Contains the ``predictors``. A missing value gives NaN in the columns that use it.

        Returns
        -------
        x : ndarray
        offset : ndarray or None
        index : pandas.Index
            The row labels.
        """
        source = DataSource(newdata)
        evaluator = Evaluator(source, self.fitted_state.copy())
        nodes = self.terms.get_predictors()
        values = {index: evaluator.evaluate(node) for index, node in nodes.items()}
        row_count = source.row_count
        for index, node in nodes.items() if evaluator.row_subscripts else ():
            if traced := evaluator.trace_rows(node, len(values[index])):
                source.restrict_rows(*traced)
                row_count = len(values[index])
                break
        if row_count is None:
            columns = values.values() or map(to_value, map(source.get_column, source.names[:1]))
            row_count = max(map(len, columns), default=0)
            for index, value in values.items():  # R's data.frame() recycles a single value
                if len(value) == 1:
                    values[index] = value.take(np.zeros(row_count, dtype=np.intp))
        for index, node in nodes.items():
            check_length(values[index], row_count, node.label)
            values[index] = self._match_fitted_type(values[index], node.label)
        shape = row_count, len(self.column_names)
        check_matrix_size(*shape, "the model matrix")
        x = build_design_matrix(self.codings, values, shape, self.terms.has_intercept)
        return x, sum_offsets(self.terms, values), source.get_index(row_count)

    def read_response(self, newdata: Any) -> FloatArray:
        """Evaluate the response on `newdata`. Dates count in the unit of the fit."""
        evaluator = Evaluator(DataSource(newdata), self.fitted_state.copy())
        return evaluator.evaluate(self.terms.variables[0]).to_number_vector()

    def _match_fitted_type(self, value: Value, label: str) -> Value:
        """Recode a factor to its fitted levels, and check the type and columns of other values."""
        if label in self.levels:
            with prefix_errors(f"in {label}: "):
                return value.to_factor().recode_to_fitted(self.levels[label])
        if isinstance(value, Factor):
            levels = format_names(value.levels)
            raise ValueError(f"{label} held numbers in the fitted data, but now holds {levels}")
        value.check_supported(label)
        expected, actual = self.matrix_columns.get(label, ()), value.column_suffixes
        unnamed = tuple(str(column + 1) for column in range(len(expected)))
        # Unnamed columns are matched by position; named ones must be in the fitted order.
        if len(actual) != len(expected) or (
            actual != expected and unnamed not in (expected, actual)
        ):
            was, now = (format_names(names) or "(one)" for names in (expected, actual))
            raise ValueError(f"{label} had the columns {was} in the fitted data, but now has {now}")
        return value
