"""The default covariance of S and τ estimates.

Their asymptotic covariance is far too small unless n is a large multiple of p. So the estimate is
treated as an efficient MM estimate plus the observed difference d between the two, with covariance
V(MM) + ddᵀ. Asymptotically that difference is almost uncorrelated with an efficient estimate, as in
Hausman (1978). The formula is this project's own; benchmarks/studies/coverage.py measures it.

References
----------
Hausman (1978), Specification tests in econometrics. Econometrica 46(6).
"""

from typing import Any

import numpy as np

from pyrlm.array_types import IntArray
from pyrlm.backends.blockwise import map_rows
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.estimators.refit import RefitEstimator
from pyrlm.fitting.pipeline import fit_model
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.inputs import InferenceInputs, make_standardizer
from pyrlm.inference.model_covariance import compute_model_covariance
from pyrlm.inference.sandwich import compute_sandwich
from pyrlm.model_data.single import ModelData
from pyrlm.rng import RRandom

_ESTIMATOR = RefitEstimator()


@np.errstate(all="ignore")
def compute_refit_covariance(fit: InferenceInputs, clusters: IntArray | None = None) -> Covariance:
    """Return V + ddᵀ for one fit. V is the MM estimate's XtWX, or its CR3 with `clusters`."""
    refit = _refit_residuals(fit) if fit.s > 0 else fit
    if clusters is None:
        covariance = compute_model_covariance(refit, "XtWX")
        response_scale = abs(covariance.scale)
    else:
        covariance = compute_sandwich(refit, "CR3", clusters)
        response_scale = abs(compute_model_covariance(refit, "XtX").scale)
    core = np.eye(fit.x.shape[1]) if covariance.core is None else covariance.core
    if refit.s > 0:
        is_aliased = False if refit.is_aliased is None else refit.is_aliased
        r_inverse = covariance.r_inverse + np.eye(len(core)) * is_aliased
        difference = np.linalg.solve(r_inverse, refit.coefficients) / covariance.scale
        core = core + np.outer(difference, difference)
    return covariance._replace(
        name="refit",
        scale=covariance.scale * fit.s,
        core=core,
        interval_df=covariance.df,
        residual_scale=refit.s * fit.s,
        response_scale=response_scale * fit.s,
        note=f"Standard errors: {covariance.name} of an MM refit, plus the distance to it",
    )


def _refit_residuals(fit: InferenceInputs) -> InferenceInputs:
    """Return the MM fit of r/s on X. Its coefficients are (β_MM − β)/s."""
    standardize = make_standardizer(fit.s)

    def compute_response(_: None, wresid: Any, counts: Any, precisions: Any) -> Any:
        u = standardize(wresid, counts)
        return u if precisions is None else np.where(precisions > 0, u / np.sqrt(precisions), 0.0)

    y = map_rows(compute_response, None, fit.wresid, fit.counts, fit.precisions)
    are_case_weights = fit.precisions is None
    weights = fit.counts if are_case_weights else fit.precisions
    if fit.counts is not None:  # a batch marks its incomplete rows here
        weights = weights * (fit.counts > 0) * 1.0
    is_kept = np.ones(fit.x.shape[1], bool) if fit.is_aliased is None else ~fit.is_aliased
    data = ModelData(x=fit.x if is_kept.all() else fit.x[:, is_kept], y=y, weights=weights)
    with ThreadPool(None) as pool:
        _, result = fit_model(data, _ESTIMATOR, are_case_weights, RRandom(1), lambda _: None, pool)
    coefficients, is_aliased = np.zeros(len(is_kept)), ~is_kept
    coefficients[is_kept], is_aliased[is_kept] = result.coefficients, result.is_aliased
    return fit._replace(
        coefficients=coefficients,
        wresid=result.wresid,
        s=result.s,
        psi=result.psi,
        w=result.w,
        is_aliased=is_aliased if is_aliased.any() else None,
        result=None,
    )
