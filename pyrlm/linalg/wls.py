"""Weighted least squares: the only entry points through which a solver factors and solves.

A `factor` is the augmented factor [R | Qᵀy] of √W·[X | y], of shape (p, p + 1). It comes from
`NormalEquations` if the problem is large and well-conditioned, and from Householder QR otherwise.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.jit.decorators import jit_inline, jit_kernel
from pyrlm.linalg.cholesky import MIN_SUM_OF_SQUARES, factor_gram
from pyrlm.linalg.qr import allocate_zeros, append_rows, factor_by_qr
from pyrlm.linalg.triangular import EPSILON
from pyrlm.losses import HAMPEL, HUBER, OPTIMAL, SQUARE, STORED
from pyrlm.workspace import RESIDUAL, X

RANK_TOLERANCE = 1e-7
MAX_ERROR_GROWTH = 1e6
"""The normal equations serve while their error is at most this times ε, relative to the residuals.

A column that is aliased by `RANK_TOLERANCE` gives over 1e14, so only QR ever applies the rank rule.
"""
_DOWNDATED_FAMILIES = (HUBER, HAMPEL, OPTIMAL)  # most of their weights are exactly 1

factor_weighted = factor_by_qr
"""Return the factor of a block under its stored weights."""


class NormalEquations:
    """The state that the Cholesky factorizations of one set of rows share."""

    def __init__(self, p: int, is_enabled: bool) -> None:
        self.coefficients = self._zeros = np.zeros(p)
        """Those of the stored residuals."""
        self.is_enabled = is_enabled
        self.max_error = 0.0
        """A bound on the norm of the error in the weighted fitted values, over all solves."""
        self._prior_gram: FloatArray | None = None

    def factor(
        self, family: int | None, accumulate: Callable[[int, bool], FloatArray]
    ) -> FloatArray | None:
        """Return the factor for weights of this loss `family`, or None if it would be inaccurate.

        `accumulate` returns `accumulate_gram` of all rows, given its last two arguments.
        """
        p, prior_gram = len(self._zeros), self._prior_gram
        has_residuals = family not in (SQUARE, STORED)  # other weights are computed from them
        is_downdate = prior_gram is not None and family in _DOWNDATED_FAMILIES
        gram = accumulate(RESIDUAL if has_residuals else X + p, is_downdate)
        if family == SQUARE:
            self._prior_gram = gram
        origin = self.coefficients if has_residuals else self._zeros
        total = prior_gram if is_downdate and prior_gram is not None else gram
        factor, condition, step = factor_gram(gram, total, is_downdate, origin)
        if not condition <= MAX_ERROR_GROWTH:  # later weights will be similar, so do not retry
            self._prior_gram, self.is_enabled = None, is_downdate
            return None
        squared_norm = float(gram[p, p]) - step * step  # of the new weighted residuals
        if not MIN_SUM_OF_SQUARES < squared_norm < math.inf:
            return None
        if not condition * step <= MAX_ERROR_GROWTH * math.sqrt(squared_norm):
            return None
        self.max_error = max(self.max_error, EPSILON * condition * step)
        return factor


def merge_factors(factors: Sequence[FloatArray]) -> FloatArray:
    """Return the factor of all rows, given the `factors` of disjoint blocks."""
    merged = factors[0].copy()
    for factor in factors[1:]:
        append_rows(merged, factor)
    return merged


@jit_kernel
def apply_rank_rule(factor: FloatArray, tolerance: float) -> BoolArray:
    """Apply R's rank rule to `factor`, in place, and return the mask of the aliased columns.

    From left to right, a column is aliased if its component orthogonal to the columns kept so far
    is below `tolerance` times its norm. Its row of `factor` becomes zero.
    """
    p = len(factor)
    squared_norms, is_aliased = np.empty(p), np.empty(p, dtype=np.bool_)
    for j in range(p):
        squared_norms[j] = 0.0
        for i in range(j + 1):
            squared_norms[j] += factor[i, j] * factor[i, j]
    for j in range(p):
        is_aliased[j] = not factor[j, j] > tolerance * math.sqrt(squared_norms[j])
        if is_aliased[j]:
            # Without column j, row j is one more observation for the later columns.
            row = allocate_zeros(1, p + 1)
            factor[j, j] = 0.0
            for k in range(j + 1, p + 1):
                row[0, k], factor[j, k] = factor[j, k], 0.0
            append_rows(factor, row)
    return is_aliased


def drop_aliased_columns(factor: FloatArray) -> BoolArray:
    """Call `apply_rank_rule` with R's default tolerance."""
    return apply_rank_rule(factor, RANK_TOLERANCE)


@jit_inline
def back_substitute(factor: FloatArray) -> FloatArray:
    """Return the coefficients, with no rank test: 0 where the diagonal is 0."""
    p = len(factor)
    coefficients = np.empty(p)
    for j in range(p - 1, -1, -1):
        remainder = factor[j, p]
        for k in range(j + 1, p):
            remainder -= factor[j, k] * coefficients[k]
        coefficients[j] = remainder / factor[j, j] if factor[j, j] else 0.0
    return coefficients


@jit_kernel
def solve_factor(factor: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the coefficients, with 0 for aliased columns, and the mask of those columns.

    `apply_rank_rule` modifies `factor` if there are any.
    """
    is_aliased = apply_rank_rule(factor, RANK_TOLERANCE)
    return back_substitute(factor), is_aliased
