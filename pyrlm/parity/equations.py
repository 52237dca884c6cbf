"""The defining equations of `rlm` and `lqs` in plain NumPy, independent of pyrlm's solvers.

They follow Venables and Ripley (2002), Modern Applied Statistics with S, sections 5.5 and 6.5.
Nothing here searches or decides when to stop: it only evaluates a result that it is given.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import Case, Result, get_design_matrix, has_added_intercept

EPSILON = float(np.finfo(float).eps)
_NORMAL = NormalDist()
_RANK_TOLERANCE = 1e-7
_S_CONSTANT = 1.548


@dataclass(frozen=True, kw_only=True)
class Model:
    """The data and estimator of a case. The defaults are R's; a departure from R changes them.

    `x`, `y` and all row vectors hold the rows in use, times the roots of inverse-variance weights.
    """

    case: Case
    drops_zero_weights: bool = False
    conv_floor: float = 1e-10
    """The smallest denominator of an entry of ``conv``."""
    has_weighted_start: bool = False
    """Whether MM's start and scale count the case weights."""
    covariance: str = "XtX"
    """The covariance behind the standard errors: "XtX" or "XtWX"."""

    @cached_property
    def rows(self) -> Any:
        """The indices of the rows in use."""
        if self.drops_zero_weights and self.case.weights is not None:
            return np.flatnonzero(self.case.weights)
        return np.arange(len(self.case.y))

    @cached_property
    def has_case_weights(self) -> bool:
        return self.case.weights is not None and self.case.options.get("wt_method") == "case"

    @cached_property
    def case_weights(self) -> Any:
        weights: Any = self.case.weights if self.has_case_weights else np.ones(len(self.case.y))
        return weights[self.rows]

    @cached_property
    def row_scales(self) -> Any:
        """The factor of each row of the case, in use or not."""
        if self.case.weights is None or self.has_case_weights:
            return np.ones(len(self.case.y))
        return np.sqrt(self.case.weights)

    @cached_property
    def x(self) -> Any:
        return (get_design_matrix(self.case) * self.row_scales[:, None])[self.rows]

    @cached_property
    def y(self) -> Any:
        return (self.case.y * self.row_scales)[self.rows]

    @property
    def is_mm(self) -> bool:
        return self.case.options.get("method") == "MM"

    @cached_property
    def search(self) -> dict[str, Any]:
        """The method, quantile, k0 and intercept adjustment of the subset search."""
        options, (n, p) = self.case.options, self.x.shape
        given = options if self.case.function == "lqs" else options.get("lqs_control") or {}
        method = "S" if self.is_mm else given.get("method", "lts")
        quantile = given.get("quantile") or (
            n // 2 + (p + 1) // 2 if method == "lts" else (n + p + 1) // 2
        )
        return {
            "method": method,
            "quantile": (n + 1) // 2 if method == "lms" else int(quantile),
            "k0": given.get("k0", _S_CONSTANT),
            "adjust": has_added_intercept(self.case) and method != "S" and given.get("adjust", 1),
        }

    def scatter_rows(self, values: FloatArray) -> FloatArray:
        """Return a vector for all rows of the case, with 0 in those that are not in use."""
        scattered = np.zeros(len(self.case.y))
        scattered[self.rows] = values
        return scattered

    def compute_residuals(self, coefficients: FloatArray) -> Any:
        return self.y - self.x @ np.nan_to_num(coefficients)

    def compute_roundoff(self, coefficients: FloatArray) -> float:
        """Return the roundoff bound of a residual: 100 ε times the median size of its terms.

        Medians, so that one gross response cannot make an ordinary scale look like roundoff.
        """
        responses = np.abs(self.y[self.y != 0]) if self.y.any() else self.y
        terms = np.abs(self.x) @ np.abs(np.nan_to_num(coefficients))
        return float(100 * EPSILON * max(np.median(responses), np.median(terms)))

    def evaluate_psi(self, u: FloatArray, deriv: int = 0) -> Any:
        """Return the weight ψ(u)/u, or ψ′(u) if `deriv` is 1."""
        options, size = self.case.options, np.abs(u)
        psi = "psi.bisquare" if self.is_mm else options.get("psi", "psi.huber")
        if callable(psi):
            return np.asarray(psi(u, deriv=1) if deriv else psi(u), dtype=float)
        if psi == "psi.huber":
            k = options.get("k", 1.345)
            return 1.0 * (size <= k) if deriv else np.fmin(1, k / size)
        if psi == "psi.bisquare":
            c = options.get("c", 4.685)
            t = np.fmin(1, size / (4.685 if self.is_mm and c <= _S_CONSTANT else c)) ** 2
            return (1 - t) * (1 - 5 * t) if deriv else (1 - t) ** 2
        a, b, c = options.get("a", 2), options.get("b", 4), options.get("c", 8)
        if deriv:
            return np.select([size <= a, size <= b, size <= c], [1, 0, -a / (c - b)])
        return np.fmin(1, a * np.clip((c - size) / (c - b), 0, 1) / size)

    def invert_factor(self, weights: FloatArray) -> tuple[Any, Any]:
        """Return R⁻¹ (p × rank) and Q of √weights·x. The rows of aliased columns are NaN."""
        weighted = self.x * np.sqrt(weights)[:, None]
        norms = np.hypot.reduce(weighted, axis=0)
        columns = np.flatnonzero(norms > 0)
        while True:
            q, r = np.linalg.qr(weighted[:, columns] / norms[columns])
            aliased = np.flatnonzero(np.abs(r.diagonal()) < _RANK_TOLERANCE)
            if not aliased.size and len(columns) <= len(weighted):
                break
            columns = np.delete(columns, aliased[0] if aliased.size else -1)
        inverse = np.full((len(norms), len(columns)), np.nan)
        inverse[columns] = np.linalg.inv(r) / norms[columns, None]
        return inverse, q

    def solve_weighted(self, weights: FloatArray) -> Any:
        """Return the weighted least-squares coefficients, with NaN for aliased columns."""
        inverse, q = self.invert_factor(weights)
        coefficients = inverse @ (q.T @ (np.sqrt(weights) * self.y))
        return coefficients + inverse @ (
            q.T @ (np.sqrt(weights) * self.compute_residuals(coefficients))
        )

    def compute_unscaled_errors(self, weights: FloatArray) -> Any:
        """Return the roots of the diagonal of (XᵀWX)⁻¹."""
        return np.hypot.reduce(self.invert_factor(weights)[0], axis=1)

    def compute_std_errors(self, residuals: FloatArray, scale: float, is_aliased: Any) -> Any:
        """Return the standard errors of ``summary.rlm``, for the columns that are not aliased."""
        v, u = self.case_weights, residuals / scale
        count, p = v.sum(), np.count_nonzero(~is_aliased)
        weights, slopes = self.evaluate_psi(u), self.evaluate_psi(u, 1)
        mean = v @ slopes / count
        variance = v @ (slopes - mean) ** 2 / (count - 1)
        stddev = np.hypot.reduce(np.sqrt(v) * residuals * weights) / np.sqrt(count - p)
        stddev *= (1 + p * variance / (count * mean**2)) / mean
        if self.covariance == "XtWX":
            prior = v * self.row_scales[self.rows] ** 2
            v = v * weights / np.average(weights, weights=prior)
        columns = (self.x * np.sqrt(v)[:, None])[:, ~is_aliased]
        norms = np.hypot.reduce(columns, axis=0)
        errors = np.full(len(is_aliased), np.nan)
        errors[~is_aliased] = np.hypot.reduce(np.linalg.pinv(columns / norms), axis=1) / norms
        return stddev * errors

    def update_scale(self, residuals: FloatArray, scale: float | None) -> float:
        """Return the scale of the next iteration. `scale` is None before the first."""
        if self.is_mm and scale is not None:
            return scale
        v, sizes = self.case_weights, np.abs(residuals)
        order = np.argsort(sizes)
        shares = np.cumsum(v[order]) / v.sum()
        median = float(sizes[order][np.searchsorted(shares, [0.5 - 1e-13, 0.5 + 1e-13])].mean())
        if self.case.options.get("scale_est", "MAD") == "MAD":
            return median / 0.6745
        if scale is None:
            scale = median / 0.6745 if self.has_case_weights else 1.4826 * median
        k2 = self.case.options.get("k2", 1.345)
        inside = 2 * _NORMAL.cdf(k2) - 1
        gamma = inside + k2**2 * (1 - inside) - 2 * k2 * _NORMAL.pdf(k2)
        squares = v @ np.fmin(sizes / scale, k2) ** 2
        return float(scale * np.sqrt(squares / ((v.sum() - self.x.shape[1]) * gamma)))

    def sum_s_loss(self, coefficients: FloatArray, scale: float) -> float:
        """Return the left side of the S scale equation, whose right side is 1."""
        n, p = self.x.shape
        u = self.compute_residuals(coefficients) / (self.search["k0"] * scale)
        return float(np.sum(1 - (1 - np.fmin(1, u**2)) ** 3) / np.float64((n - p) / 2))

    def refine_s_fit(
        self, coefficients: FloatArray, scale: float, acc: float = 1e-5
    ) -> tuple[FloatArray, float]:
        """Return the coefficients and scale after the refinement of a subset's S fit."""
        for _ in range(30):
            u = self.compute_residuals(coefficients) / (self.search["k0"] * scale)
            coefficients = self.solve_weighted((1 - np.fmin(1, u**2)) ** 2)
            ratio = math.sqrt(self.sum_s_loss(coefficients, scale))
            if abs(ratio - 1) < acc:
                break
            scale *= ratio
        return coefficients, scale

    def compute_trimmed_criterion(self, coefficients: FloatArray) -> float:
        squares = np.sort(self.compute_residuals(coefficients) ** 2)[: self.search["quantile"]]
        return float(squares.sum() if self.search["method"] == "lts" else squares[-1])

    def compute_trimmed_scales(self, residuals: FloatArray, crit: float) -> FloatArray:
        """Return the two scales of an LTS, LQS or LMS fit."""
        (n, p), h = self.x.shape, self.search["quantile"]
        z = _NORMAL.inv_cdf((n + h) / (2 * n))
        is_lts = self.search["method"] == "lts"
        first = np.sqrt(crit / (h - 2 * n * z * _NORMAL.pdf(z) if is_lts else z**2))
        inliers = residuals[np.abs(residuals) <= 2.5 * first]
        return np.array([first, np.sqrt(np.sum(inliers**2) / np.float64(len(inliers) - p))])

    def repeat_iterations(self, result: Result) -> Result:
        """Run as many IRLS iterations as `result` took, from its subset or the case's start."""
        options, v, scale = self.case.options, self.case_weights, None
        weights = v * options["w"][self.rows] if "w" in options else v
        previous = result.get("start_coefficients", options.get("init", "ls"))
        previous = coefficients = (
            self.solve_weighted(weights) if isinstance(previous, str) else previous
        )
        if "crit" in result and self.search["method"] == "S":
            coefficients, refined_scale = self.refine_s_fit(coefficients, result["crit"])
            scale = refined_scale if self.is_mm else None
        residuals, conv = self.compute_residuals(coefficients), []
        for _ in result["conv"]:
            old = {"resid": residuals, "coef": np.nan_to_num(previous), "w": weights}
            scale = self.update_scale(residuals, scale)
            weights = v * self.evaluate_psi(residuals / scale)
            previous = coefficients = self.solve_weighted(weights)
            residuals = self.compute_residuals(coefficients)
            new = {"resid": residuals, "coef": np.nan_to_num(coefficients), "w": weights}
            if (test := options.get("test_vec", "resid")) is None:
                conv.append(self._compute_max_score(residuals, weights))
            else:
                size = max(np.hypot.reduce(np.abs(old[test])), self.conv_floor)
                conv.append(np.hypot.reduce(np.abs(old[test] - new[test])) / size)
        fields = {"coefficients": coefficients, "s": scale or math.nan, "conv": np.array(conv)}
        return fields | {"w": self.scatter_rows(weights)}

    def _compute_max_score(self, residuals: FloatArray, weights: FloatArray) -> float:
        """Return R's stopping criterion for ``test.vec = NULL``."""
        x, residuals = self.x * weights[:, None] ** 0.25, residuals * weights**0.25
        scores = residuals / np.hypot.reduce(residuals) @ (x / np.hypot.reduce(x, axis=0))
        return float(np.nan_to_num(np.abs(scores)).max())
