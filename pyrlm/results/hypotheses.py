"""Wald tests of a hypothesis, and of each term of the model."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.linear_functions import (
    compute_null_basis,
    find_estimable_combinations,
    project_on_null_basis,
)
from pyrlm.inference.wald import compute_f_p_value, compute_f_statistic
from pyrlm.model_data.single import ModelData
from pyrlm.pickling import reduce_result
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.model_terms import get_model_terms
from pyrlm.validation.arrays import read_numeric_array
lazy from pyrlm.formula import parse_restrictions


class WaldTest(NamedTuple):
    """What `Fit.wald_test` returns.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss"))
    >>> round(fit.wald_test("Acid.Conc.").p_value, 3)
    0.335
    """

    statistic: float
    """F."""
    df: int
    df_residual: float
    p_value: float

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_result("WaldTest", self._asdict())

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> WaldTest:
        return cls(**state)

    def __repr__(self) -> str:
        return (
            f"Wald test: F = {self.statistic:.5g} on {self.df} and {self.df_residual:.10g} "
            f"degrees of freedom, p-value = {self.p_value:.4g}"
        )


def run_wald_test(
    model: FittedModel, hypothesis: Any, rhs: Any, covariance: Covariance
) -> WaldTest:
    data, df_residual = model.data, _get_test_df(covariance)
    if hypothesis is None:
        slopes = [j for term in get_model_terms(data) if term.variables for j in term.columns]
        if not slopes:
            raise ValueError("the model has only an intercept: give a 'hypothesis' to test")
    given = np.eye(len(data.names))[slopes] if hypothesis is None else hypothesis
    matrix, rhs = _read_hypothesis(data, given, rhs)
    if (null_basis := compute_null_basis(model.inputs)) is not None:
        if hypothesis is not None and not _contains_term_label(model, hypothesis):
            for j in np.flatnonzero(project_on_null_basis(matrix, null_basis).any(axis=0)):
                name = model.aliased_names[j]
                raise ValueError(f"column {name!r} is aliased, so 'hypothesis' is not estimable")
        combinations, _ = find_estimable_combinations(matrix, null_basis)
        matrix, rhs = combinations @ matrix * ~model.result.is_aliased, combinations @ rhs
    residuals = matrix @ model.result.coefficients - rhs
    statistic = compute_f_statistic(covariance, matrix, residuals) if len(matrix) else np.nan
    p_value = float(compute_f_p_value(statistic, len(matrix), df_residual))
    return WaldTest(statistic=statistic, df=len(matrix), df_residual=df_residual, p_value=p_value)


def build_anova_table(model: FittedModel, covariance: Covariance, is_type_2: bool) -> Any:
    terms = [term for term in get_model_terms(model.data) if term.variables or not is_type_2]
    is_aliased, df = model.result.is_aliased, _get_test_df(covariance)
    identity, table = np.eye(len(is_aliased)), list[tuple[float, float, float]]()
    null_basis = compute_null_basis(model.inputs)
    for term in terms:
        higher_order = [other for other in terms if is_type_2 and term.variables < other.variables]
        adjusted = [j for other in higher_order for j in other.columns]
        matrix, adjusted_count = identity[adjusted + term.columns], len(adjusted)
        if null_basis is not None:
            combinations, last_rows = find_estimable_combinations(matrix, null_basis)
            matrix = combinations @ matrix * ~is_aliased
            adjusted_count = int((last_rows < adjusted_count).sum())
        residuals, term_df = matrix @ model.result.coefficients, len(matrix) - adjusted_count
        f = (
            compute_f_statistic(covariance, matrix, residuals, adjusted_count)
            if term_df
            else np.nan
        )
        table.append((term_df, f, compute_f_p_value(f, term_df, df)))
    labels = [*(term.label for term in terms), "Residuals"]
    return pd.DataFrame([*table, (df, np.nan, np.nan)], labels, ["Df", "F", "Pr(>F)"])


def _contains_term_label(model: FittedModel, hypothesis: Any) -> bool:
    """Whether `hypothesis` lists a term, other than one that is a single aliased column."""
    labels = {term.label for term in get_model_terms(model.data)} - set(model.aliased_names)
    texts = [hypothesis] if np.isscalar(hypothesis) else hypothesis
    return not hasattr(hypothesis, "columns") and any(
        isinstance(text, str) and text.strip() in labels for text in texts
    )


def _get_test_df(covariance: Covariance) -> float:
    df = float(covariance.df)
    return int(df) if df.is_integer() else df


def _read_hypothesis(data: ModelData, hypothesis: Any, rhs: Any) -> tuple[FloatArray, FloatArray]:
    """Return L and the right side of Lβ = rhs, from equations, names, term labels or a matrix."""
    texts: list[Any] = [hypothesis] if np.isscalar(hypothesis) else list(hypothesis)
    if all(isinstance(text, str) for text in texts) and not hasattr(hypothesis, "columns"):
        matrix, right_side = _read_equations(data, texts)
        if rhs is not None and right_side.any():
            raise ValueError("give the right side once: in the equations, or as 'rhs'")
    else:
        matrix = _read_matrix(data, hypothesis)
        right_side = np.zeros(len(matrix))
    if rhs is not None:
        given = read_numeric_array("rhs", rhs).values.ravel()
        if len(given) not in (1, len(matrix)) or not np.isfinite(given).all():
            raise ValueError(f"'rhs' must be one finite number, or {len(matrix)} of them")
        right_side = right_side + given
    # A restriction is invariant under scaling, and a power of two changes no digit.
    exponents = np.maximum(np.frexp(np.abs(matrix).max(axis=1))[1], 0)
    return np.ldexp(matrix, -exponents[:, None]), np.ldexp(right_side, -exponents)


def _read_equations(data: ModelData, texts: list[str]) -> tuple[FloatArray, FloatArray]:
    names = data.names
    terms = {} if data.frame is None else {t.label: t.columns for t in get_model_terms(data)}
    equations: list[str] = []
    for text in texts:
        columns = [names.index(text)] if text in names else terms.get(text.strip())
        equations += [text] if columns is None else [f"`{names[j]}`" for j in columns]
    return parse_restrictions(equations, names)


def _read_matrix(data: ModelData, hypothesis: Any) -> FloatArray:
    values, columns, index = read_numeric_array("hypothesis", hypothesis)
    matrix, names = np.atleast_2d(values).astype(np.float64), data.names
    if matrix.ndim != 2 or matrix.shape[1] != len(names) or not matrix.size:
        raise ValueError(
            f"a 'hypothesis' matrix needs a column for each of the {len(names)} coefficients, but "
            f"has shape {values.shape}; to test some coefficients, list their names"
        )
    if not (np.isfinite(matrix).all() and matrix.any(axis=1).all()):
        raise ValueError("each row of 'hypothesis' must be finite, and not all zero")
    labels = columns if values.ndim == 2 or index is None else tuple(map(str, index))
    if labels and set(labels) == set(names):
        return matrix[:, [labels.index(name) for name in names]]
    return matrix
