"""The departure "small level": MM fits a factor level to its outliers, and rejects its majority.

A level is a set of rows whose indicator is in the span of X, so no formula or coding is needed. The
S start barely depends on a level of few rows, and IRLS cannot leave the local minimum.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray, any_dask_array
from pyrlm.backends.dispatch import (
    find_high_leverage_rows,
    restore_iteration,
    sum_losses,
    take_rows,
)
from pyrlm.backends.protocol import AnyBackend
from pyrlm.estimators.base import Problem
from pyrlm.linalg.triangular import compute_whitening
from pyrlm.losses import compute_weight, rho
from pyrlm.solvers.convergence import FITTED_CHANGE
from pyrlm.solvers.irls import IrlsOptions, IrlsResult, mark_as_restart, run_irls
from pyrlm.solvers.iteration_limit import extend_default_maxit
from pyrlm.solvers.standardized_difference import measure_difference
from pyrlm.workspace import get_case_weights, get_columns

_MIN_LEVERAGE = 0.25  # xᵀ(XᵀWX)⁻¹x of a rejected row; in a level it is at least 1/Σw
_MIN_LOSS_DECREASE = 0.25  # of Σρ, where ρ is at most 1
_MEMBER_FRACTION = 0.25  # of `_MIN_LEVERAGE`: the other rows of the level have at least that
_SPAN_TOLERANCE = 1e-7
_MAX_REFINEMENTS = 3


class Level(NamedTuple):
    """The m rows of a level."""

    x: FloatArray
    y: FloatArray
    case_weights: FloatArray
    roots: FloatArray
    """Shape (m,): the square roots of the inverse variances, by which `x` and `y` are scaled."""
    direction: FloatArray
    """Shape (p,): the change in the coefficients that raises this level alone, by 1."""


def shift_small_levels(problem: Problem, options: IrlsOptions, result: IrlsResult) -> IrlsResult:
    """Return a lower minimum with some levels moved to their medians, or else `result` itself."""
    while (improved := _shift_each_level(problem, options, result)) is not result:
        result = improved  # in a two-way layout, one shift can expose another
    return result


def describe_shift(problem: Problem, result: IrlsResult) -> str:
    difference = measure_difference(
        problem.backend, problem.prior_factor, result, result.r_coefficients
    )
    return (
        "R's MM fits a small factor level to its outliers, and rejects its other rows. This fit "
        "restarted from the level's median, and reached a lower minimum at the same s: a "
        f"coefficient moved by {difference:.3g} standard errors"
    )


def _shift_each_level(problem: Problem, options: IrlsOptions, result: IrlsResult) -> IrlsResult:
    backend, scale = problem.backend, result.scale
    _, rejected, _ = find_high_leverage_rows(backend, result.factor, _MIN_LEVERAGE, True)
    if not len(rejected):
        return result
    options = extend_default_maxit(options)._replace(criterion=FITTED_CHANGE)
    levels = list(_find_levels(problem, result, rejected))
    min_loss, is_backend_current = _sum_loss(backend, result), True
    for level in levels:
        if (start := _shift_to_median(level, result)) is None:
            continue
        trial = run_irls(backend, options, start, scale, start)
        loss = _sum_loss(backend, trial)
        is_backend_current = trial.scale == scale and loss < min_loss - _MIN_LOSS_DECREASE
        if is_backend_current:
            result, min_loss = mark_as_restart(trial, result), loss
    if not is_backend_current:
        fits = result.previous_coefficients, result.coefficients
        restore_iteration(backend, result.loss, scale, *fits)
    return result


def _sum_loss(backend: AnyBackend, result: IrlsResult) -> float:
    loss_sum, _ = sum_losses(backend, result.loss.family, result.loss.c * result.scale)
    return float(loss_sum)


def _shift_to_median(level: Level, result: IrlsResult) -> FloatArray | None:
    """Return the coefficients with `level` at its median, or None if that is within s of them."""
    residuals = (level.y - level.x @ result.coefficients) / level.roots
    order = np.argsort(residuals)
    cumulative = np.cumsum(level.case_weights[order])
    # The midpoint of the two medians can lie between an inlier and an outlier.
    medians = residuals[order[cumulative.searchsorted(cumulative[-1] * np.array([0.499, 0.501]))]]
    t = (residuals - medians[:, None]) * level.roots / (result.loss.c * result.scale)
    shift = medians[np.argmin(rho(result.loss.family, t * t) @ level.case_weights)]
    is_distant = abs(shift) * level.roots.max() > result.scale
    return result.coefficients + shift * level.direction if is_distant else None


def _find_levels(problem: Problem, result: IrlsResult, rejected: IntArray) -> Iterator[Level]:
    """Yield the levels of the `rejected` rows. Only rows of high leverage are read."""
    backend = problem.backend
    indices, roots = _select_possible_members(problem, result, rejected)
    block = take_rows(backend, indices)
    x, y, v = get_columns(block)[:-1].T, get_columns(block)[-1], get_case_weights(block)
    w = v * compute_weight(result.loss, (y - x @ result.previous_coefficients) / result.scale)

    # An orthonormal basis, under the prior weights, of the span's vectors that are 0 in other rows.
    whitening = compute_whitening(problem.prior_factor, backend.column_max_abs)
    whitened = x @ whitening.T
    eigenvalues, eigenvectors = np.linalg.eigh((whitened.T * v) @ whitened)
    eigenvectors = eigenvectors[:, eigenvalues > 1 - _SPAN_TOLERANCE]
    basis = whitened @ eigenvectors
    is_pending = np.isin(indices, rejected) & (np.vecdot(basis, basis) > _SPAN_TOLERANCE)
    if not is_pending.any():
        return
    inverse = np.linalg.inv((basis.T * w) @ basis + 1e-10 * np.eye(basis.shape[1]))
    for row in np.flatnonzero(is_pending):
        if not is_pending[row]:
            continue
        # Of all changes that move this row, the least weighted one mostly moves its level.
        effects = basis @ (inverse @ basis[row]) / roots
        members = _find_indicator(basis, v, roots, effects)
        if row not in members or len(members) == backend.n:
            continue
        is_pending[members] = False
        # One huge x is nearly an indicator too, but of rejected rows in a fit of full rank.
        if w[members].any() or result.is_aliased.any():
            coordinates = eigenvectors @ ((v * roots)[members] @ basis[members])
            yield Level(
                x=x[members], y=y[members], case_weights=v[members], roots=roots[members],
                direction=coordinates @ whitening,
            )  # fmt: skip


def _select_possible_members(
    problem: Problem, result: IrlsResult, rejected: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return the rows that can share a level with `rejected`, and their `Level.roots`."""
    backend, weights = problem.backend, problem.prior_weights
    threshold = _MEMBER_FRACTION * _MIN_LEVERAGE
    if weights is None or backend.has_case_weights:
        _, indices, _ = find_high_leverage_rows(backend, result.factor, threshold, False)
        return indices, np.ones(len(indices))
    if len(weights) > backend.n:
        weights = weights[weights > 0]
        weights = weights.compute_chunk_sizes() if any_dask_array(weights) else weights
    # Within a level, the leverages are proportional to the inverse variances.
    threshold /= float(weights[rejected].max())
    min_threshold = max(threshold * float(weights.min()), backend.p / 2**22)
    _, indices, leverages = find_high_leverage_rows(backend, result.factor, min_threshold, False)
    precisions = np.asarray(weights[indices], dtype=float)
    is_possible = leverages > threshold * precisions
    return indices[is_possible], np.sqrt(precisions[is_possible])


def _find_indicator(
    basis: FloatArray, v: FloatArray, roots: FloatArray, effects: FloatArray
) -> Any:
    """Return the indices of the fewest rows with the largest `effects` that form a level, if any.

    `basis` has shape (rows, k), and is orthonormal under the case weights `v`.
    """
    for _ in range(_MAX_REFINEMENTS):
        order = np.argsort(-effects)
        projections = np.cumsum(basis[order] * (v * roots)[order, None], axis=0)
        # The part of each leading set's indicator that is in the span, by squared norm.
        fractions = np.vecdot(projections, projections) / np.cumsum((v * roots**2)[order])
        if (is_level := fractions[: np.count_nonzero(effects > 0)] > 1 - _SPAN_TOLERANCE).any():
            return order[: is_level.argmax() + 1]
        # Covariates have disturbed the order. Projection makes the effects in a level more equal.
        effects = basis @ projections[np.count_nonzero(effects > 0.5 * effects.max()) - 1] / roots
    return order[:0]
