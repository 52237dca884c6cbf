"""The covariance of the coefficients, with all that tests and intervals need to know of it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.inference.intervals import compute_critical_value
from pyrlm.linalg.triangular import compute_norms

_MAX_UNDEFINED_COSINE = 1e-7
RANK_TOLERANCE = 1e-11


class Covariance(NamedTuple):
    """scale² · R⁻¹ · core · R⁻ᵀ. Kept separate, the factors neither overflow nor lose precision.

    A batch of fits adds leading dimensions. The methods that take `rows` are for one fit.
    """

    name: str
    """Its `kind`."""
    scale: Any
    r_inverse: FloatArray
    is_aliased: BoolArray | None
    df: Any
    """The degrees of freedom of t and F tests."""
    residual_scale: Any
    """The residual standard error of the summary."""
    response_scale: Any
    """The standard deviation of a new response of weight 1, for prediction intervals."""
    core: FloatArray | None = None
    """None is the identity."""
    interval_df: Any = math.inf
    """The degrees of freedom of intervals; infinite for normal quantiles."""
    prediction_scale: Any = None
    """What replaces `scale` in `predict`, where R uses another."""
    undefined_basis: FloatArray | None = None
    """Orthonormal, of shape (p, k). lᵀβ has no variance unless lᵀR⁻¹ is orthogonal to it."""
    cluster_count: int | None = None
    exact_core: FloatArray | None = None
    """With clusters, a matrix of the rank that `core` would have without any stopping error."""
    note: str = ""
    """A line for printed tables, if this is not R's default covariance."""
    warning_messages: Mapping[str, str] = {}
    """The warning of each departure from R, by name."""
    differs_from_r: Any = False
    """Whether each fit has such a departure."""
    r_warnings: tuple[str, ...] = ()
    """Those that R gives when it computes this covariance for a fit."""

    @np.errstate(all="ignore")
    def compute_std_errors(self) -> FloatArray:
        """Return those of the coefficients; NaN where they are aliased or not defined."""
        errors: FloatArray = np.abs(self._compute_norms(self.r_inverse) * self.scale[..., None])
        return errors if self.is_aliased is None else np.where(self.is_aliased, np.nan, errors)

    @np.errstate(all="ignore")
    def compute_linear_errors(self, rows: FloatArray, scale: Any = None) -> FloatArray:
        """Return the standard errors of `rows` @ β, for shape (k, p); NaN where not defined.

        An aliased coefficient counts as the constant 0. `scale` replaces the field of that name.
        """
        if self.core is None:
            norms = compute_norms(rows, self.r_inverse)
        elif self.undefined_basis is None and np.isfinite(self.core).all():  # faster on many rows
            values, vectors = np.linalg.eigh(self.core)
            norms = compute_norms(rows, self.r_inverse @ (vectors * np.sqrt(values.clip(min=0))))
        else:
            norms = self._compute_norms(rows @ self.r_inverse)
        return norms * abs(float(self.scale if scale is None else scale))

    def compute_critical_value(self, level: Any) -> float:
        """Return the half-width of a two-sided interval, in standard errors."""
        return compute_critical_value(level, self.interval_df)

    def check_testable(self, rows: FloatArray) -> None:
        """Raise ValueError if the clusters do not support a joint test of `rows` @ β."""
        if self.cluster_count is not None and len(rows) >= self.cluster_count:
            raise ValueError(
                f"too few clusters: {self.cluster_count} clusters support a joint test of at most "
                f"{self.cluster_count - 1} restrictions, and this test has {len(rows)}"
            )
        if self.undefined_basis is not None and self._is_undefined(rows @ self.r_inverse).any():
            raise ValueError(
                "the hypothesis involves an effect that a single cluster determines, such as that "
                "cluster's own dummy, so it has no cluster variance: test the other coefficients"
            )
        if self.exact_core is not None and self.scale > 0 and np.isfinite(self.exact_core).all():
            basis = np.linalg.qr((rows @ self.r_inverse).T).Q
            rank = np.linalg.matrix_rank(basis.T @ self.exact_core @ basis, rtol=RANK_TOLERANCE)
            if rank < basis.shape[1]:
                raise ValueError(
                    f"too few clusters: those that determine these {len(rows)} restrictions "
                    f"support a joint test of only {rank}"
                )

    @np.errstate(all="ignore")
    def compute_matrix(self) -> FloatArray:
        return self._multiply_out(self.r_inverse * self.scale[..., None, None])

    @np.errstate(all="ignore")
    def compute_correlation(self) -> FloatArray:
        return self._multiply_out(self.r_inverse / self._compute_norms(self.r_inverse)[..., None])

    def _compute_norms(self, directions: FloatArray) -> Any:
        """Return √(dᵀ·core·d) for each row d of `directions`."""
        norms = np.hypot.reduce(directions, axis=-1, initial=0.0)
        if self.core is None:
            return norms
        unit_rows = directions / np.where(norms > 0, norms, 1.0)[..., None]
        norms = norms * np.sqrt(np.maximum(np.vecdot(unit_rows @ self.core, unit_rows), 0.0))
        if self.undefined_basis is None:
            return norms
        return np.where(self._is_undefined(directions), np.nan, norms)

    def _is_undefined(self, directions: FloatArray) -> Any:
        assert self.undefined_basis is not None
        components = np.abs(directions @ self.undefined_basis).max(axis=-1)
        return components > _MAX_UNDEFINED_COSINE * np.abs(directions).max(axis=-1)

    def _multiply_out(self, outer: FloatArray) -> FloatArray:
        matrix = (outer if self.core is None else outer @ self.core) @ outer.mT
        matrix, is_missing = matrix / 2 + matrix.mT / 2, self.is_aliased
        if self.undefined_basis is not None:
            is_missing = self._is_undefined(self.r_inverse) | (
                is_missing is not None and is_missing
            )
        if is_missing is None:
            return matrix
        return np.where(is_missing[..., None] | is_missing[..., None, :], np.nan, matrix)
