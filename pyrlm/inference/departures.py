"""The rules by which standard errors depart from R's. Each works on one fit or on a batch."""

from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.blockwise import sum_row_blocks
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.influence import find_nonzero_residuals
from pyrlm.inference.inputs import InferenceInputs
from pyrlm.inference.model_covariance import compute_model_covariance, invert_reweighted_factor
from pyrlm.inference.sandwich import compute_sandwich
from pyrlm.linalg.triangular import invert_r_factor
from pyrlm.psi import is_redescending

MATERIAL_RATIO = 1.5
"""Two standard errors differ materially if one exceeds the other by this factor."""


@np.errstate(all="ignore")
def _compute_error_ratio(reweighted: FloatArray, unweighted: FloatArray) -> Any:
    """Return the largest se(XtWX)/se(XtX) of a coefficient, given R⁻¹ of each."""
    norms = np.hypot.reduce(np.array([reweighted, unweighted]), axis=-1)
    return np.fmax.reduce(norms[0] / norms[1], axis=-1)


def has_rejected_leverage(fit: InferenceInputs) -> bool:
    if not is_redescending(fit.psi):
        return False
    unweighted = invert_r_factor(fit.prior_r_factor, fit.is_aliased)
    return bool(_compute_error_ratio(invert_reweighted_factor(fit), unweighted) > MATERIAL_RATIO)


def compute_default_covariance(fit: InferenceInputs) -> Covariance:
    """Return R's XtX, or XtWX where XtX credits rows of high leverage that the fit rejected."""
    covariance = compute_model_covariance(fit, "XtX")
    if not is_redescending(fit.psi):
        return covariance
    reweighted = invert_reweighted_factor(fit)
    ratio = _compute_error_ratio(reweighted, covariance.r_inverse)
    if not (is_rejected := ratio > MATERIAL_RATIO).any():
        return covariance
    message = (
        "the fit rejected rows of high leverage, which R's standard errors still count: they are "
        f"up to {np.nanmax(ratio):.3g} times too small. "
        'These are those of summary(fit, method = "XtWX") in R'
    )
    return covariance._replace(
        name="XtWX",
        r_inverse=np.where(is_rejected[..., None, None], reweighted, covariance.r_inverse),
        prediction_scale=None,
        note="Standard errors: XtWX, not R's default XtX, as the fit rejected leverage points",
        warning_messages={"rejected leverage": message},
        differs_from_r=is_rejected,
    )


@np.errstate(all="ignore")
def compute_checked_sandwich(
    fit: InferenceInputs, kind: str, clusters: IntArray | None
) -> Covariance:
    """Return the sandwich, with a warning if R's sandwich package gives a different one."""
    covariance = compute_sandwich(fit, kind, clusters)
    if fit.counts is None and fit.precisions is None and not is_redescending(fit.psi):
        return covariance
    r_errors = compute_sandwich(fit, kind, clusters, follows_r=True).compute_std_errors()
    ratios = covariance.compute_std_errors() / r_errors
    ratio = np.fmax.reduce(np.maximum(ratios, 1 / ratios), axis=-1)
    if not (is_different := ratio > MATERIAL_RATIO).any():
        return covariance
    message = (
        f"these {kind} standard errors differ by a factor of up to {np.nanmax(ratio):.3g} from "
        "those of R's sandwich package, which mishandles prior weights and drops the sign of ψ′"
    )
    return covariance._replace(
        note=f"{covariance.note}; not those of R's sandwich package",
        warning_messages={"sandwich": message},
        differs_from_r=is_different,
    )


def count_nonzero_residuals(fit: InferenceInputs) -> Any:
    """Return the number of rows in use that an exact fit does not pass through."""

    def count_nonzero(x: Any, wresid: Any, counts: Any, precisions: Any) -> tuple[Any]:
        is_nonzero = find_nonzero_residuals(x, wresid, precisions, coefficients)
        return (np.sum(is_nonzero if counts is None else is_nonzero & (counts > 0), axis=-1),)

    coefficients = fit.coefficients
    return sum_row_blocks(count_nonzero, fit.x, fit.wresid, fit.counts, fit.precisions)[0]


def describe_zero_scale(row_count: int) -> str:
    return (
        f"the scale is 0, as most rows fit exactly, but {row_count} rows do not: standard errors, "
        "intervals and tests are NaN. A discrete response, such as a Likert item, needs another "
        "model"
    )


def mask_zero_scale(fit: InferenceInputs, covariance: Covariance) -> Covariance:
    """Return `covariance`, but NaN for a fit whose scale is 0 while some residuals are not."""
    counts = count_nonzero_residuals(fit) * (fit.s == 0)
    if not (is_masked := counts > 0).any():
        return covariance
    message = describe_zero_scale(counts.max())
    multiplier, scale = np.where(is_masked, np.nan, 1.0), covariance.prediction_scale
    return covariance._replace(
        scale=covariance.scale * multiplier,
        prediction_scale=None if scale is None else scale * multiplier,
        note="Standard errors: not defined, as the scale is 0 and some residuals are not",
        warning_messages={**covariance.warning_messages, "zero scale": message},
        differs_from_r=covariance.differs_from_r | is_masked,
    )
