"""The robust R² and the robust final prediction error of one fit.

References
----------
Renaud and Victoria-Feser (2010), A robust coefficient of determination for regression. Journal of
Statistical Planning and Inference 140(7).

Maronna, Martin, Yohai and Salibián-Barrera (2019), Robust Statistics, 2nd ed., section 5.6.2.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.backends.blockwise import map_row_blocks, sum_row_blocks
from pyrlm.elementwise import multiply_optional
from pyrlm.inference.inputs import InferenceInputs, make_standardizer
from pyrlm.inference.model_covariance import sum_moments
from pyrlm.psi import Psi

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)
_MAX_NORMAL = 9.0
_PANEL_EDGES = np.concatenate(
    [[0.0], np.geomspace(1e-2, 1e2, 4000), np.geomspace(1e2, 1e150, 2000)]
)


def compute_r_squared(fit: InferenceInputs, y: Any, residuals: Any, has_intercept: bool) -> float:
    """Return (T − E)/(T + (γ − 1)E), for the weighted total and residual sums of squares.

    `y` and `residuals` are in the units of the response. As in robustbase, the weights are the
    robustness weights, without any inverse-variance weights.
    """
    if fit.rank == has_intercept:
        return 0.0
    psi, standardize, is_exact = fit.psi, make_standardizer(fit.s), fit.s == 0
    exponent = math.frexp(fit.s or float(abs(y * fit.w).max()))[1]
    if abs(exponent) > 100:  # dividing by a power of two keeps the squares in range
        y, residuals = (values / math.ldexp(0.5, exponent) for values in (y, residuals))

    def sum_block(_: None, y: Any, residuals: Any, wresid: Any, counts: Any, w: Any) -> Any:
        if not is_exact:
            w = multiply_optional(psi(standardize(wresid, counts)), counts)
        total = float(w.sum())
        mean = w @ y / total if has_intercept and total else 0.0
        deviations = y - mean
        return total, mean, (w * deviations) @ deviations, (w * residuals) @ residuals

    blocks = map_row_blocks(sum_block, None, y, residuals, fit.wresid, fit.counts, fit.w)
    totals, means, within, errors = zip(*blocks, strict=True)
    total, error = sum(within), sum(errors)
    if len(blocks) > 1:
        total += np.dot(totals, np.square(np.array(means) - np.average(means, weights=totals)))
    if not total > 0:
        return math.nan
    correction = fit.estimator.r_squared_correction or compute_r_squared_correction(psi)
    return float((total - error) / (total + (correction - 1) * error))


def compute_r_squared_correction(psi: Callable[..., Any]) -> float:
    """Return γ = E[ψ(Z)/Z] / E[Z·ψ(Z)], which makes R² consistent under normal errors."""
    if isinstance(psi, Psi):
        return _compute_loss_correction(psi.loss)
    edges = np.linspace(-_MAX_NORMAL, _MAX_NORMAL, 4001)  # the breakpoints are unknown
    return _integrate_correction(psi, edges)


@functools.lru_cache(maxsize=64)
def _compute_loss_correction(loss: losses.Loss) -> float:
    breakpoints = [loss.a, loss.b, loss.b + loss.c, loss.a + loss.b + loss.c]
    breakpoints += [k * c for k in (1, 2, 3) for c in (loss.c, loss.blend_c)]
    edges = np.minimum([*breakpoints, *np.arange(0, _MAX_NORMAL + 0.1, 0.5)], _MAX_NORMAL)
    return _integrate_correction(Psi(loss=loss), np.unique(edges))


def _integrate_correction(psi: Callable[..., Any], edges: FloatArray) -> float:
    z, widths = _build_panels(edges)
    weights = psi(z.ravel()) * (widths * np.exp(-z * z / 2)).ravel()
    return float(weights.sum() / (weights @ np.square(z.ravel())))


def _build_panels(edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the Gauss-Legendre nodes and weights between `edges`, with a row for each panel."""
    half_widths = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half_widths * (1 + _NODES), half_widths * _NODE_WEIGHTS


def compute_rfpe(fit: InferenceInputs, scale: float) -> float:
    """Return Σρ(u) + p·mean(ψ²)/mean(ψ′) at u = r/`scale`; infinity unless mean(ψ′) > 0."""
    if scale == 0:
        raise ValueError("the scale of this fit is 0: give a positive 'scale'")
    psi = fit.psi

    def sum_block(_: None, wresid: FloatArray, counts: Any) -> tuple[Any, ...]:
        _, squares, slope_sum, _ = sum_moments(psi, scale, None, wresid, counts)
        if isinstance(psi, Psi):
            rho = _compute_rho(psi.loss, wresid / scale)
        else:
            rho = _integrate_psi(psi, make_standardizer(scale)(wresid, counts))
        return multiply_optional(rho, counts).sum(), squares, slope_sum

    loss, squares, slope_sum = sum_row_blocks(sum_block, None, fit.wresid, fit.counts)
    return float(loss + fit.rank * squares / slope_sum) if slope_sum > 0 else math.inf


def _compute_rho(loss: losses.Loss, u: FloatArray) -> Any:
    """Return the ρ with ρ(0) = 0 and ρ′ = ψ."""
    if loss.family == losses.HUBER:
        abs_u = np.abs(u)
        clipped = np.minimum(abs_u, loss.c)
        return clipped * (abs_u - 0.5 * clipped)
    if loss.blend:
        parts = [losses.Loss(family=loss.family, c=c) for c in (loss.c, loss.blend_c)]
        first, second = (_compute_rho(part, u) for part in parts)
        return (first + loss.blend * second) / (1 + loss.blend)
    return losses.compute_bounded_rho(loss, u) * losses.compute_rho_supremum(loss)


def _integrate_psi(psi: Callable[..., Any], u: FloatArray) -> FloatArray:
    """Return ρ(u) = ∫₀ᵘ t·psi(t) dt for a user-defined weight function."""
    rho = np.zeros(len(u))
    for sign in (-1, 1):
        if (is_on_side := sign * u > 0).any():
            limits = np.abs(u[is_on_side])
            edges = np.union1d(_PANEL_EDGES[limits.max() > _PANEL_EDGES], limits)
            t, widths = _build_panels(edges)
            integrals = np.vecdot(t * psi(sign * t.ravel()).reshape(t.shape), widths).cumsum()
            rho[is_on_side] = integrals[np.searchsorted(edges, limits) - 1]
    return rho
