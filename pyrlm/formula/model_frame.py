"""Build the design matrix, response and weights from a formula and data, by R's rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.formula.data_source import DataSource
from pyrlm.formula.design_matrix import build_design_matrix, plan_columns
from pyrlm.formula.design_spec import DesignSpec, sum_offsets
from pyrlm.formula.parser import Name
from pyrlm.formula.row_filter import check_not_infinite
from pyrlm.formula.values import Numeric, Value, deserialize_values, serialize_values
from pyrlm.formula.variables import WEIGHTS_LABEL, evaluate_model


@dataclass(eq=False)
class ModelFrame:
    """The rows and columns that a formula takes from data. No array shares the data's memory.

    Attributes
    ----------
    x : ndarray
        The design matrix, in Fortran order.
    y : ndarray
        The response, including the offset.
    offset, weights : ndarray or None
    index : pandas.Index
        The labels of the rows used.
    row_indices : ndarray of int
        Their indices in the data.
    data_index : pandas.Index
        The labels of all the data's rows.
    omitted_count : int
        The number of rows dropped for missing values.
    padding : (pandas.Index, ndarray of int) or None
        If ``na_action="exclude"`` dropped rows: the labels of the rows before that, and the
        indices among them of the rows used.
    design : DesignSpec

    Examples
    --------
    >>> from pyrlm.formula import build_model_frame
    >>> frame = build_model_frame("y ~ log2(x)", {"y": [3, None, 5], "x": [1, 2, 4]})
    >>> frame.row_indices, frame.omitted_count
    (array([0, 2]), 1)
    >>> frame.to_pandas()
         y  log2(x)
    0  3.0      0.0
    2  5.0      2.0
    """

    x: FloatArray
    y: FloatArray
    offset: FloatArray | None
    weights: FloatArray | None
    index: pd.Index
    row_indices: IntArray
    data_index: pd.Index
    omitted_count: int
    padding: tuple[pd.Index, IntArray] | None
    design: DesignSpec
    variable_values: dict[str, Value] = field(repr=False)
    column_values: dict[str, Value] = field(repr=False)
    """The columns that were read but that are not variables, such as x in log(x)."""

    def to_state(self) -> dict[str, Any]:
        """Return plain data, which names no class of pyrlm, for `from_state`."""
        state = vars(self) | {"design": self.design.to_state()}
        return state | {
            "variable_values": serialize_values(self.variable_values),
            "column_values": serialize_values(self.column_values),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> ModelFrame:
        state = state | {"design": DesignSpec.from_state(state["design"])}
        state["variable_values"] = deserialize_values(state["variable_values"])
        state["column_values"] = deserialize_values(state.get("column_values", {}))
        return cls(**state)

    def to_pandas(self) -> pd.DataFrame:
        """Return the model's variables on the rows used, with one column per matrix column."""
        nodes = self.design.terms.variables
        plain_names = {node.label: "$".join(node.path) for node in nodes if isinstance(node, Name)}
        columns: dict[str, Any] = {}
        for label, value in self.variable_values.items():
            name = plain_names.get(label, label)
            if isinstance(value, Numeric) and value.column_names:
                suffixes = value.column_suffixes
                is_unique = len(set(suffixes)) == len(suffixes)
                names = (f"{name}{s if is_unique else i + 1}" for i, s in enumerate(suffixes))
                columns.update(zip(names, value.values.T, strict=True))
            elif value.kind != "unsupported":
                columns[name] = value.to_pandas()
        return pd.DataFrame(columns, index=self.index, copy=True)


def _check_interactions_finite(x: FloatArray, design: DesignSpec, index: pd.Index) -> None:
    """Finite variables can still overflow when they are multiplied."""
    for column, term in enumerate(design.assign):
        if term and len(design.terms.terms[term - 1]) > 1:
            check_not_infinite(design.column_names[column], Numeric(x[:, column]), index)


def build_model_frame(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    checks_finite: bool = True,
    response_column: int | None = None,
    units: Mapping[str, str] | None = None,
) -> ModelFrame:
    """Build a design matrix and a response from an R formula and data.

    As in R, every variable is computed on all rows, before ``subset`` and ``na_action`` apply.

    Parameters
    ----------
    formula : str
        Such as ``"log(y) ~ x * group"``. It is parsed, and never run as code.
    data : data frame or mapping
        A pandas, Polars or Arrow frame, or a mapping of columns, matrices and frames.
    weights : array or str, optional
        One number for each row, or an R expression such as ``"1/dist^2"``.
    subset : array, pandas.Index or str, optional
        A boolean mask, indices from 0, row labels, or an R expression such as ``"year > 55"``
        or ``"-c(7, 18)"``, in which rows count from 1.
    na_action : {"omit", "exclude", "fail"}
        The treatment of rows with a missing value. R's "na." prefix is allowed.
    contrasts : mapping, optional
        For each factor named, "treatment", "sum", "helmert", "poly" or a matrix.
    checks_finite : bool
        Whether an infinite value raises ValueError, with its variable and row.
    response_column : int, optional
        The column to use of a matrix response, such as ``cbind(y, z)``.
    units : mapping, optional
        The ``design.fitted_state.units`` of another model frame, for durations in equal units.

    Returns
    -------
    ModelFrame

    Examples
    --------
    >>> from pyrlm.formula import build_model_frame
    >>> data = {"y": [1, 2, 4], "dose": [1, 10, 100], "arm": ["Treated", "control", "control"]}
    >>> frame = build_model_frame("y ~ log10(dose) + arm", data)
    >>> frame.design.column_names
    ('(Intercept)', 'log10(dose)', 'armTreated')
    >>> frame.x
    array([[1., 0., 1.],
           [1., 1., 0.],
           [1., 2., 0.]])
    """
    source = data if isinstance(data, DataSource) else DataSource(data)
    model = evaluate_model(
        formula, source, weights, subset, na_action, checks_finite, response_column, units
    )
    terms, selection, y = model.terms, model.selection, model.response.values.copy()
    if y.ndim > 1:
        label = terms.variables[0].label
        raise ValueError(f"the response {label} has several columns; use rlm_many for that")
    plan = plan_columns(terms, model.predictors, len(y), contrasts)
    design = DesignSpec(
        column_names=plan.column_names,
        assign=plan.assign,
        levels=dict(plan.levels),
        matrix_columns=plan.matrix_columns,
        terms=terms,
        codings=plan.codings,
        fitted_state=model.fitted_state,
    )
    shape = len(y), len(plan.assign)
    x = build_design_matrix(plan.codings, model.predictors, shape, terms.has_intercept)
    if (
        checks_finite and terms.terms and len(terms.terms[-1]) > 1
    ):  # terms are sorted by their order
        _check_interactions_finite(x, design, selection.index)
    return ModelFrame(
        x=x,
        y=y,
        offset=sum_offsets(terms, model.predictors),
        weights=None if weights is None else selection.variables[WEIGHTS_LABEL].to_vector().copy(),
        index=selection.index,
        row_indices=selection.row_indices,
        data_index=model.data_index,
        omitted_count=selection.omitted_count,
        padding=selection.padding,
        design=design,
        variable_values=selection.variables,
        column_values=model.column_values,
    )
