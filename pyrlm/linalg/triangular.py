"""Norms, inverses and leverages from the triangular factor R of a weighted design matrix.

Leading dimensions, marked …, hold a batch of fits.
"""

import math
from typing import Any, cast

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.jit.decorators import jit_kernel

EPSILON = 2.0**-52
# BLAS splits a larger product among threads, which costs milliseconds when the cores are busy.
_MAX_SINGLE_THREAD_FLOPS = 2**18


@jit_kernel
def compute_distance(factor: FloatArray, first: FloatArray, second: FloatArray) -> float:
    """Return ‖R·(first − second)‖: the distance between two fits' weighted fitted values."""
    sum_of_squares = 0.0
    for j in range(len(factor)):
        difference = 0.0
        for k in range(j, len(factor)):
            difference += factor[j, k] * (first[k] - second[k])
        sum_of_squares += difference * difference
    return math.sqrt(sum_of_squares)


@jit_kernel
def bound_distance_roundoff(factor: FloatArray, coefficients: FloatArray) -> float:
    """Return the `compute_distance` that roundoff alone can cause between two solutions."""
    magnitude = 0.0
    for j in range(len(factor)):
        for k in range(j, len(factor)):
            magnitude += abs(factor[j, k] * coefficients[k])
    return 4.0 * EPSILON * magnitude


@jit_kernel
def compute_max_effect(factor: FloatArray) -> float:
    """Return the largest |Qᵀy| of an augmented `factor`: about the norm of the fitted values."""
    max_effect = 0.0
    for j in range(len(factor)):
        max_effect = max(max_effect, abs(factor[j, len(factor)]))
    return max_effect


def compute_whitening(factor: FloatArray, column_max_abs: FloatArray) -> FloatArray:
    """Return R⁻ᵀ of an augmented `factor`. It maps a row x to z with zᵀz = xᵀ(RᵀR)⁻¹x."""
    r_factor = factor[:, :-1] / column_max_abs[:-1]
    diagonal = r_factor.diagonal()
    # An aliased column is unconstrained, so a row in which it is nonzero gets a huge leverage.
    np.fill_diagonal(r_factor, np.where(diagonal > 0, diagonal, 1e-8))
    return np.ascontiguousarray(np.linalg.inv(r_factor).T / column_max_abs[:-1])


def factor_stacked(*blocks: FloatArray) -> FloatArray:
    """Return R of the vertically stacked `blocks`, each of shape (…, rows, p)."""
    return cast(FloatArray, np.linalg.qr(np.concatenate(blocks, axis=-2), mode="r"))


def invert_matrices(matrices: Any) -> Any:
    """Invert `matrices` of shape (…, p, p). A singular one gives NaN, and raises no error."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        is_singular = (np.linalg.slogdet(matrices).sign == 0)[..., None, None]
        invertible = np.where(is_singular, np.eye(matrices.shape[-1]), matrices)
        return np.where(is_singular, np.nan, np.linalg.inv(invertible))


@jit_kernel
def invert_triangular_in_place(factors: FloatArray) -> None:
    """Invert upper triangular `factors` of shape (m, p, p). A singular one becomes NaN."""
    p = factors.shape[1]
    row = np.empty(p)
    for fit in range(len(factors)):
        is_singular = False
        for i in range(p - 1, -1, -1):  # the rows below i already hold the inverse
            for k in range(p):
                row[k] = 1.0 if k == i else 0.0
            for j in range(i + 1, p):
                entry = factors[fit, i, j]
                for k in range(j, p):
                    row[k] -= entry * factors[fit, j, k]
            diagonal = factors[fit, i, i]
            is_singular |= diagonal == 0.0
            for k in range(p):
                factors[fit, i, k] = row[k] / diagonal
        for i in range(p * is_singular):
            for k in range(p):
                factors[fit, i, k] = math.nan


def invert_r_factor(r_factor: FloatArray, is_aliased: BoolArray | None) -> Any:
    """Return R⁻¹, of shape (…, p, p), with zeros in the rows and columns that are aliased."""
    if is_aliased is None:
        inverse = np.array(r_factor, np.float64, order="C")
        invert_triangular_in_place(inverse if inverse.ndim == 3 else inverse[None])
        return inverse
    is_kept = ~is_aliased[..., None, :]
    with np.errstate(all="ignore"):
        reduced = factor_stacked(r_factor * is_kept, np.eye(r_factor.shape[-1]) * ~is_kept)
    return np.where(is_kept & is_kept.mT, invert_r_factor(reduced, None), 0.0)


def compute_squared_norms(x: FloatArray, r_inverse: FloatArray) -> FloatArray:
    """Return xᵀ(RᵀR)⁻¹x for each row of `x`, which has shape (…, n, p)."""
    step = max(_MAX_SINGLE_THREAD_FLOPS // x.shape[-1] ** 2, 256)
    if x.shape[-2] > step:
        blocks = np.split(x, range(step, x.shape[-2], step), axis=-2)
        return np.concatenate([compute_squared_norms(each, r_inverse) for each in blocks], axis=-1)
    whitened = r_inverse.mT @ x.mT
    return cast(FloatArray, np.einsum("...ji,...ji->...i", whitened, whitened))


def compute_norms(x: FloatArray, r_inverse: FloatArray) -> FloatArray:
    """Return the square roots of `compute_squared_norms`, without overflow or underflow."""
    norms = np.sqrt(compute_squared_norms(x, r_inverse))
    # argmin and argmax have less overhead than a comparison of every element.
    if len(norms) and not 1e-150 <= norms[norms.argmin()] <= norms[norms.argmax()] <= 1e150:
        is_extreme = (norms < 1e-150) | (norms > 1e150)
        norms[is_extreme] = np.hypot.reduce(x[is_extreme] @ r_inverse, axis=-1, initial=0.0)
    return norms


def compute_leverages(x: FloatArray, weights: FloatArray, r_inverse: FloatArray) -> FloatArray:
    """Return the diagonal of the hat matrix, given R⁻¹ under the same `weights`."""
    return np.minimum(compute_squared_norms(x * np.sqrt(weights)[..., None], r_inverse), 1.0)


@np.errstate(all="ignore")
def compute_signed_qr(x: FloatArray, y: FloatArray, w: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return R and all of Qᵀy over the rows of positive weight `w`, with the signs of R's `qr`."""
    p, is_used = x.shape[1], w > 0
    rows = np.column_stack([x[is_used], y[is_used]]) * np.sqrt(w[is_used])[:, None]
    if len(rows) < p:  # an exact fit can have fewer rows, if they have most of the case weight
        rows = np.vstack([rows, np.zeros((p - len(rows), p + 1))])
    reflectors, tau = np.linalg.qr(rows, mode="raw")
    r_factor, effects = np.triu(reflectors.T[:p, :p]), reflectors[p].copy()
    if len(rows) > p:  # undo LAPACK's last reflection, which maps the rest of y to one entry
        effects[p + 1 :] *= -tau[p] * effects[p]
        effects[p] *= 1 - tau[p]
    # LAPACK skips a column that is already zero below the diagonal, where R still reflects.
    skipped = np.flatnonzero(tau[: min(p, len(rows) - 1)] == 0)
    r_factor[skipped] *= -1
    effects[skipped] *= -1
    return r_factor, effects
