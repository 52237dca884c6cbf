"""robustbase's covariances ``.vcov.avar1`` and ``.vcov.w``, for one fit of `lmrob`.

References
----------
Croux, Dhaene and Hoorelbeke (2003), Robust standard errors for robust estimators. K.U. Leuven
DTEW research report 0367. Koller and Stahel (2011), Sharpening Wald-type inference in robust
regression for small samples. Computational Statistics and Data Analysis 55(8).
"""

import math
from typing import Any

import numpy as np

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.backends.blockwise import sum_row_blocks
from pyrlm.estimators.lmrob import LmrobEstimator
from pyrlm.estimators.lmrob_control import AVAR1, VCOV_W
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.inputs import InferenceInputs, make_standardizer
from pyrlm.linalg.triangular import EPSILON, invert_matrices, invert_r_factor

_MAX_ABS_U = 1e150  # its square is finite
_MAX_ERROR_RATIO = 1.01
_SAME_MINIMUM_DISTANCE = 1e-4  # in scales, between the fitted values of two slots


def select_weighted_rows(fit: InferenceInputs) -> Any:
    """Return X as the stages saw it: weighted, without aliased columns and rows of weight 0."""
    x = fit.x if fit.is_aliased is None else fit.x[:, ~fit.is_aliased]
    if fit.precisions is not None:
        x = x * np.sqrt(fit.precisions)[:, None]
    return x if fit.counts is None else x[fit.counts]


def _start_covariance(fit: InferenceInputs, name: str) -> Covariance:
    """Return s²·(XᵀWX)⁻¹ for the final weights: 0 for an exact fit, else NaN if unconverged."""
    assert fit.result is not None
    details = fit.result.details
    df = int(len(fit.wresid) if fit.counts is None else fit.counts.sum()) - int(fit.rank)
    return Covariance(
        name=name,
        scale=np.asarray(fit.s if fit.result.converged or fit.s == 0 else math.nan),
        r_inverse=invert_r_factor(details.get("r_factor", fit.prior_r_factor), fit.is_aliased),
        is_aliased=fit.is_aliased,
        df=df,
        interval_df=df,
        residual_scale=fit.s,
        response_scale=fit.s,
    )


@np.errstate(all="ignore")
def compute_lmrob_covariance(fit: InferenceInputs, kind: str) -> Covariance:
    """Return the covariance that robustbase calls `kind`."""
    compute = _compute_asymptotic_covariance if kind == AVAR1 else _compute_weighted_covariance
    is_weighted = fit.precisions is not None and (fit.precisions != 1).any()
    if kind == fit.estimator.default_covariance or not is_weighted:
        return compute(fit, fit.wresid)
    if fit.estimator.irls.strict_r and fit.counts is None:
        return compute(fit, fit.wresid / np.sqrt(fit.precisions))
    message = (
        "for another covariance than the fit's own, R combines the weighted X with unweighted "
        f'residuals. This one has both weighted. In R: a new fit with cov = "{kind}"'
    )
    covariance = compute(fit, fit.wresid)
    return covariance._replace(
        warning_messages={**covariance.warning_messages, "weights": message}, differs_from_r=True
    )


def _compute_weighted_covariance(fit: InferenceInputs, residuals: FloatArray) -> Covariance:
    """Return ``.vcov.w``: s²·mean(w)·k·(XᵀWX)⁻¹, where k corrects for ψ and for small samples."""
    assert fit.result is not None
    covariance, tau = _start_covariance(fit, VCOV_W), fit.result.details.get("tau")
    if not covariance.scale > 0:
        return covariance
    used = slice(None) if fit.counts is None else fit.counts
    u = make_standardizer(fit.s)(residuals[used], None) / (1.0 if tau is None else tau)
    n, score, slope = len(u), u * fit.psi(u), fit.psi(u, deriv=1)
    mean_slope = slope.sum() / n
    if tau is None:
        huber_correction = 1 + fit.rank * slope.var() / (n * mean_slope**2)
        k = score @ score / covariance.df * (huber_correction / mean_slope) ** 2
    else:
        k = np.square(tau * score).sum() / (tau @ tau * mean_slope**2)
    return covariance._replace(scale=covariance.scale * np.sqrt(fit.w.sum() / n * k))


def _compute_asymptotic_covariance(fit: InferenceInputs, residuals: FloatArray) -> Covariance:
    """Return ``.vcov.avar1``: the sandwich of the M and S equations together."""
    assert fit.result is not None
    assert isinstance(fit.estimator, LmrobEstimator)
    if not fit.estimator.is_mm:
        raise ValueError(".vcov.avar1() supports only SM or MM estimates that start from S")
    base, details = _start_covariance(fit, AVAR1), fit.result.details
    if not base.scale > 0:
        return base
    last_slot, best_coefficients = details["slot_coefficients"][-1], details["s_coefficients"]
    covariance = _add_sandwich(fit, base, residuals, last_slot)
    kept = slice(None) if fit.is_aliased is None else ~fit.is_aliased
    distance = np.abs(fit.prior_r_factor[:, kept] @ (last_slot - best_coefficients)).max()
    if fit.estimator.irls.strict_r or distance <= _SAME_MINIMUM_DISTANCE * fit.s * base.df**0.5:
        return covariance
    corrected = _add_sandwich(fit, base, residuals, best_coefficients)
    ratios = covariance.compute_std_errors() / corrected.compute_std_errors()
    worst = np.fmax.reduce(np.maximum(ratios, 1 / ratios))
    if not worst > _MAX_ERROR_RATIO:
        return covariance
    message = (
        "R takes the S residuals in its covariance from another local minimum than the S "
        f"estimate, which changes a standard error by {worst - 1:.1%}. This fit takes the "
        "estimate's own"
    )
    return corrected._replace(warning_messages={"S residuals": message}, differs_from_r=True)


def _add_sandwich(
    fit: InferenceInputs, base: Covariance, residuals: FloatArray, s_coefficients: FloatArray
) -> Covariance:
    """Complete `base`, given the coefficients whose residuals stand for those of the S stage."""
    assert fit.result is not None
    assert isinstance(fit.estimator, LmrobEstimator)
    x, used = select_weighted_rows(fit), slice(None) if fit.counts is None else fit.counts
    kept = slice(None) if fit.is_aliased is None else ~fit.is_aliased
    r_inverse, step = base.r_inverse[kept][:, kept], fit.result.coefficients[kept] - s_coefficients
    loss, chi_loss, scale = fit.estimator.irls.loss, fit.estimator.chi_loss, fit.s

    def sum_block(x: FloatArray, residuals: FloatArray, wresid: FloatArray) -> tuple[Any, ...]:
        # In the basis z the bread is near the identity, however ill-conditioned X is.
        z, u, u0 = r_inverse.T @ x.T, residuals / scale, (wresid + x @ step) / scale
        u, u0 = np.maximum(np.minimum([u, u0], _MAX_ABS_U), -_MAX_ABS_U)
        slope, chi = (
            losses.compute_psi_derivative(loss, u),
            losses.compute_bounded_rho(chi_loss, u0),
        )
        scores, slopes = z * (u * losses.compute_weight(loss, u)), z * slope
        chi_slope = (u0 * losses.compute_weight(chi_loss, u0)) @ u0
        return slopes @ z.T, scores @ scores.T, slopes @ u, scores @ chi, chi_slope, chi @ chi

    sums = sum_row_blocks(sum_block, x, residuals[used], fit.wresid[used])
    bread, meat, a, b, chi_slope, chi_squares = sums
    n, (inverse, r_factor) = len(x), invert_matrices(np.array([bread, r_inverse]))
    a = a * (losses.compute_rho_supremum(chi_loss) / chi_slope)
    cross = a[:, None] * ((chi_squares - 0.25 * n) / 2 * a - b)
    core = inverse @ (meat + cross + cross.T) @ inverse

    messages = []
    matrices = np.array([r_factor.T @ bread @ r_factor, r_inverse @ inverse @ r_inverse.T])
    norm, inverse_norm = map(max, np.abs(matrices).sum(axis=1).tolist())
    if not norm * inverse_norm * EPSILON <= 1:
        messages.append('X\'WX is almost singular. Consider using cov = ".vcov.w"')
    # An eigenvalue that is only roundoff stays, since the repair would lose the basis z.
    eigenvalues = np.linalg.eigvalsh(core) if np.isfinite(core).all() else np.zeros(1)
    if eigenvalues[0] < -len(core) * EPSILON * eigenvalues[-1]:
        core, r_inverse = r_inverse @ core @ r_inverse.T, np.eye(len(core))
        if (core.diagonal() < 0).any():
            messages.append(
                ".vcov.avar1: negative diag(<vcov>) fixed up; consider 'cov=\".vcov.w.\"' instead"
            )
        core = _clip_eigenvalues(core)
    if fit.is_aliased is not None:
        embedding = np.eye(len(fit.is_aliased))[:, kept]
        core, r_inverse = (embedding @ matrix @ embedding.T for matrix in (core, r_inverse))
    return base._replace(core=core, r_inverse=r_inverse, r_warnings=tuple(messages))


def _clip_eigenvalues(matrix: FloatArray) -> FloatArray:
    """Set the negative eigenvalues to 0, then restore the diagonal where it was positive."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    clipped = vectors * np.maximum(eigenvalues, 0.0) @ vectors.T
    is_positive = matrix.diagonal() > 0
    multipliers = np.where(is_positive, np.sqrt(matrix.diagonal() / clipped.diagonal()), 0.0)
    return np.asarray(multipliers[:, None] * clipped * multipliers)
