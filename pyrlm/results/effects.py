"""The delta method, and the contribution of each term to the predictions."""

from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.inference.intervals import format_limit_labels
from pyrlm.inference.linear_functions import CoefficientDistribution
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import make_frame
from pyrlm.results.model_terms import Term, get_model_terms
lazy from pyrlm.formula.gradient import differentiate_expression


def run_delta_method(
    model: FittedModel, distribution: CoefficientDistribution, expression: Any, level: float
) -> Any:
    if not isinstance(expression, str):
        raise TypeError(f"'expression' must be text, such as 'x1 / x2', not {expression!r}")
    value, gradient = differentiate_expression(expression, model.data.names, model.coefficients)
    estimate = distribution.estimate_functions(gradient[None])._replace(values=np.array([value]))
    table = np.array([estimate.values, estimate.std_errors, *estimate.compute_limits(level)]).T
    return make_frame(table, (expression,), ("Estimate", "SE", *format_limit_labels(level)))


def split_terms(model: FittedModel, x: Any) -> tuple[list[Term], FloatArray]:
    """Return the terms without the intercept, and the row of X at which each contributes 0.

    As in R, that row holds the column means of `x`, or zeros in a model without an intercept.
    """
    if any_dask_array(x):
        raise TypeError("the contributions of the terms need a fit in memory, not on Dask")
    all_terms = get_model_terms(model.data)
    terms = [term for term in all_terms if term.variables]
    return terms, x.sum(axis=0) / len(x) if len(terms) < len(all_terms) else np.zeros(x.shape[1])
