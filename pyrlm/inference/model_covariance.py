"""R's two covariances, for errors of constant variance.

References
----------
Huber (1981), Robust Statistics, section 7.6.
"""

from functools import partial
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.backends.blockwise import compute_r_factor, sum_row_blocks
from pyrlm.elementwise import multiply_optional
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.inputs import (
    InferenceInputs,
    compute_robustness_weights,
    count_cases,
    make_standardizer,
)
from pyrlm.kernels.score_moments import sum_score_moments
from pyrlm.linalg.triangular import invert_r_factor
from pyrlm.psi import Psi

_NO_COUNTS = np.empty((0, 0))


def compute_model_covariance(fit: InferenceInputs, kind: str) -> Covariance:
    """Return R's ``"XtX"`` or ``"XtWX"`` covariance."""
    stddev, df = _compute_stddev(fit)
    is_reweighted = kind == "XtWX"
    return Covariance(
        name=kind,
        scale=stddev,
        r_inverse=invert_reweighted_factor(fit)
        if is_reweighted
        else invert_r_factor(fit.prior_r_factor, fit.is_aliased),
        is_aliased=fit.is_aliased,
        df=df,
        residual_scale=fit.s,
        response_scale=fit.s,
        prediction_scale=None if is_reweighted else fit.s,
    )


def sum_moments(psi: Any, s: Any, _: None, wresid: FloatArray, counts: Any) -> Any:
    """Return the sums of `sum_score_moments` over a block, each of the shape of `s`."""
    if isinstance(psi, Psi):
        counts = _NO_COUNTS if counts is None else _to_matrix(counts)
        sums = sum_score_moments(_to_matrix(wresid), counts, np.array(s, ndmin=1), *psi.loss)
        return sums if wresid.ndim > 1 else sums[:, 0]
    u = make_standardizer(s)(wresid, counts)
    score, slope = u * psi(u), psi(u, deriv=1)
    weighted = multiply_optional(slope, counts)
    squares = np.vecdot(multiply_optional(score, counts), score)
    return count_cases(u, counts), squares, weighted.sum(axis=-1), np.vecdot(weighted, slope)


def _to_matrix(values: Any) -> FloatArray:
    """Return `values` as the one array type for which the kernel is compiled."""
    if not (values.flags.carray and values.dtype == np.float64):
        values = np.array(values, np.float64, order="C")
    return values if values.ndim == 2 else values[None]  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def _compute_stddev(fit: InferenceInputs) -> tuple[Any, Any]:
    """Return R's `stddev`, with Huber's small-sample correction, and the degrees of freedom."""
    psi, wresid, counts, rank = fit.psi, fit.wresid, fit.counts, fit.rank
    if isinstance(psi, Psi) and not any_dask_array(wresid, counts):  # the kernel needs no blocks
        sums = sum_moments(psi, fit.s, None, wresid, counts)
    else:
        sums = sum_row_blocks(partial(sum_moments, psi, fit.s), None, wresid, counts)
    n, squares, slope_sum, slope_squares = sums[0], sums[1], sums[2], sums[3]
    mean, df = slope_sum / n, n - rank
    variance = (slope_squares - slope_sum * mean) / (n - 1)
    correction = 1 + rank * variance / (n * mean * mean)
    return fit.s * np.sqrt(squares / df) * correction / mean, df


@np.errstate(all="ignore")
def invert_reweighted_factor(fit: InferenceInputs) -> Any:
    """Return R⁻¹ of XᵀWX, with the robustness weights scaled to a mean of 1."""
    robust, prior = compute_robustness_weights(fit), multiply_optional(fit.counts, fit.precisions)

    def sum_block(_: None, robust: FloatArray, prior: FloatArray | None) -> tuple[Any, ...]:
        return multiply_optional(robust, prior).sum(axis=-1), count_cases(robust, prior)

    mean = np.divide(*sum_row_blocks(sum_block, None, robust, prior))
    r_factor = compute_r_factor(fit.x, multiply_optional(robust, prior))
    return invert_r_factor(r_factor / np.sqrt(mean)[..., None, None], fit.is_aliased)
