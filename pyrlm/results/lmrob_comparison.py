"""robustbase's Wald and Deviance tests of nested fits.

References
----------
Maronna, Martin, Yohai and Salibián-Barrera (2019), Robust Statistics, 2nd ed., section 4.7.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc

from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.errors import ConvergenceWarning, RDifferenceWarning, warn
from pyrlm.estimators.base import InitialEstimate
from pyrlm.fitting.pipeline import fit_model
from pyrlm.inference.inputs import make_standardizer
from pyrlm.inference.wald import compute_f_statistic
from pyrlm.losses import compute_bounded_rho, compute_rho_supremum
from pyrlm.model_data.single import ModelData
from pyrlm.results.comparison import find_restrictions, label_models
from pyrlm.results.labels import make_frame
from pyrlm.results.lmrob_model import LmrobModel, warn_of_departure
from pyrlm.rng import RRandom
from pyrlm.validation.scalars import validate_choice

_HEADINGS = ("pseudoDf", "Test.Stat", "Df", "Pr(>chisq)")


def build_lmrob_comparison(
    models: Sequence[LmrobModel], test: Any, kind: str | None, cluster: Any
) -> Any:
    """Return a row for each model, the largest first. Each is tested against the one before it."""
    test = validate_choice("test", test, ("Wald", "Deviance"), abbreviated=True)
    if test == "Deviance" and not (kind is None and cluster is None):
        raise TypeError("'kind' and 'cluster' are for test='Wald': the deviance has no covariance")
    models = sorted(models, key=lambda model: -model.rank)
    if len(models) > 2 or models[0].result.is_aliased.any():
        warn(
            "with an aliased column or over two fits, R's anova tests the wrong coefficients. "
            "This table has R's numbers for pairs of fits without that column",
            RDifferenceWarning,
        )
    table = np.full((len(models), 4), np.nan)
    table[:, 0] = [model.df_residual for model in models]
    for row, (larger, smaller) in zip(table[1:], pairwise(models), strict=True):
        try:
            matrix, right_side = find_restrictions(smaller, larger)
        except ValueError as error:
            raise ValueError(f"Models are not nested! Here {error}") from None
        if not larger.result.converged or larger.result.s == 0:
            raise ValueError("the larger fit did not converge, or is exact, so it has no test")
        if test == "Wald":
            residuals = matrix @ larger.result.coefficients - right_side
            covariance = larger.select_covariance(kind, cluster)
            statistic = len(matrix) * compute_f_statistic(covariance, matrix, residuals)
        else:
            statistic = _compute_deviance(larger, smaller)
        row[1:] = statistic, len(matrix), chdtrc(len(matrix), max(statistic, 0.0))
    return make_frame(table, label_models(models), _HEADINGS)


@np.errstate(all="ignore")
def _compute_deviance(larger: LmrobModel, smaller: LmrobModel) -> float:
    """Return 2·mean ψ′/mean ψ² times the rise in Σρ, with `smaller` refitted at the same scale."""
    if not larger.stages.endswith("M"):
        raise ValueError(f"test='Deviance' needs a method that ends in M, not {larger.method!r}")
    estimator, scale = larger.estimator, larger.result.s
    data, residuals = smaller.data, larger.result.wresid
    if larger.has_unequal_weights or (larger.data.frame and larger.data.frame.offset is not None):
        if estimator.irls.strict_r and larger.result.is_used is None:
            data, residuals = _mix_scales_as_r(larger, smaller)
        else:
            warn_of_departure(
                "R's deviance test mixes the weighted X with the response before weights and "
                "offset. This test uses the data that were fitted"
            )
    m_stage = replace(
        estimator,
        control=estimator.control._replace(method="SM", singular_ok=True),
        init=InitialEstimate(coefficients=smaller.result.coefficients, scale=scale),
    )
    with ThreadPool(None) as pool:
        _, restricted = fit_model(data, m_stage, False, RRandom(), warn, pool)
    if not restricted.converged:
        warn(
            "the M stage of the smaller model did not converge: raise 'max_it'", ConvergenceWarning
        )
    used = slice(None) if larger.result.is_used is None else larger.result.is_used
    standardize, loss, psi = make_standardizer(scale), estimator.irls.loss, larger.result.psi
    u, restricted_u = (standardize(each[used], None) for each in (residuals, restricted.wresid))
    rise = (compute_bounded_rho(loss, restricted_u) - compute_bounded_rho(loss, u)).sum()
    multiplier = 2 * psi(u, deriv=1).sum() / np.square(u * psi(u)).sum()
    return float(multiplier * rise * compute_rho_supremum(loss))


def _mix_scales_as_r(larger: LmrobModel, smaller: LmrobModel) -> tuple[ModelData, Any]:
    """Return the data of the smaller M stage, and the larger fit's residuals, as R takes them."""
    data = larger.data
    y = data.y if data.frame is None else data.frame.y
    roots = np.ones(len(y)) if data.weights is None else np.sqrt(data.weights)
    unweighted = y / roots  # `fit_model` multiplies it back
    return smaller.data._replace(y=unweighted), y - roots * larger.linear_predictor
