"""The arrays from which all inference is computed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.blockwise import map_rows
from pyrlm.elementwise import multiply_optional
from pyrlm.estimators.base import IrlsEstimator
from pyrlm.fitting.result import FitResult
from pyrlm.kernels.score_moments import MAX_ABS_U
from pyrlm.model_data.single import ModelData
from pyrlm.options import FitOptions


class InferenceInputs(NamedTuple):
    """One fit, or a batch of them along the leading dimensions, which are marked …."""

    x: Any
    """Shape (…, n, p), or (n, p) if shared: the design matrix before any weighting."""
    coefficients: FloatArray
    """Shape (…, p), with 0 for an aliased column."""
    wresid: Any
    """Shape (…, n)."""
    s: Any
    """Shape (…)."""
    psi: Callable[..., Any]
    prior_r_factor: FloatArray
    """Shape (…, p, p)."""
    counts: Any
    """How often each row counts: its case weight, or 0 and 1 for the rows in use; or None."""
    precisions: Any
    """Prior weights that are inverse variances, or None."""
    is_used: Any
    """The mask of the rows in the fit, or None for all."""
    is_aliased: BoolArray | None
    """Shape (…, p): the columns that lost all their weight; None if none did."""
    w: Any
    """The weights of the last solve, with the case weights; None for those at `wresid`."""
    estimator: IrlsEstimator
    result: FitResult | None
    """For a formula that needs more of one fit than these arrays; None in a batch."""

    @property
    def rank(self) -> Any:
        p = self.prior_r_factor.shape[-1]
        return p if self.is_aliased is None else p - self.is_aliased.sum(axis=-1)


def split_prior_weights(weights: Any, are_case_weights: bool, is_used: Any) -> tuple[Any, Any]:
    """Return `counts` and `precisions`. The `weights` and the row mask `is_used` may be None."""
    if not are_case_weights:
        return is_used, weights
    return is_used if weights is None else weights, None


def collect_inference_inputs(
    data: ModelData, result: FitResult, options: FitOptions
) -> InferenceInputs:
    counts, precisions = split_prior_weights(data.weights, options.are_case_weights, result.is_used)
    return InferenceInputs(
        x=data.x, coefficients=result.coefficients, wresid=result.wresid, s=result.s,
        psi=result.psi, prior_r_factor=result.prior_r_factor, counts=counts, precisions=precisions,
        is_aliased=result.is_aliased if True in result.is_aliased.tolist() else None, w=result.w,
        is_used=result.is_used, estimator=options.estimator, result=result,
    )  # fmt: skip


def make_standardizer(s: Any) -> Callable[[FloatArray, FloatArray | None], FloatArray]:
    """Return the function from a block's `wresid` and counts to u = r/s, which is 0 if s is."""
    divisor = np.where(s > 0, s, np.inf)[..., None]

    def standardize(wresid: FloatArray, counts: FloatArray | None) -> FloatArray:
        u = np.maximum(np.minimum(wresid / divisor, MAX_ABS_U), -MAX_ABS_U)
        # An unused row gets a value at which any user-defined psi is defined.
        return u if counts is None else np.where(counts > 0, u, 1.0)

    return standardize


def compute_robustness_weights(fit: InferenceInputs) -> Any:
    """Return ψ(u)/u at the final residuals."""
    psi, standardize = fit.psi, make_standardizer(fit.s)
    return map_rows(lambda _, *rows: psi(standardize(*rows)), None, fit.wresid, fit.counts)


@np.errstate(all="ignore")
def compute_total_weights(fit: InferenceInputs) -> Any:
    """Return each row's robustness weight in the last solve, times its prior weight."""
    if fit.w is None:
        return multiply_optional(compute_robustness_weights(fit), fit.counts, fit.precisions)
    return multiply_optional(fit.w, fit.precisions)


def count_cases(values: FloatArray, counts: FloatArray | None) -> Any:
    """Return the sum of a block's `counts`, or the length of its `values` if there are none."""
    return values.shape[-1] if counts is None else counts.sum(axis=-1)
