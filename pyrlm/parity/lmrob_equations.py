"""The defining equations of `lmrob` in plain NumPy, independent of pyrlm's solvers.

They follow Koller and Stahel (2011), Sharpening Wald-type inference in robust regression for small
samples. Only the τ of a custom `tuning_psi` comes from the solver's module.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.losses import Loss, compute_bounded_rho, compute_rho_supremum
from pyrlm.parity.case import Case, Result
from pyrlm.parity.checks import CHECK_TOLERANCE
from pyrlm.parity.equations import EPSILON
from pyrlm.parity.tolerances import ResultPair
from pyrlm.psi import Psi
lazy from pyrlm.estimators.lmrob import LmrobEstimator
lazy from pyrlm.estimators.lmrob_control import FAMILIES
lazy from pyrlm.solvers.adaptive_scale import solve_tau

_MAX_CONDITION_ERROR = 1e-2
_MAX_CANDIDATES = 100


@dataclass(frozen=True, kw_only=True)
class LmrobProblem:
    """The weighted rows of a case, without the columns that are aliased in `result`."""

    case: Case
    result: Result

    @cached_property
    def estimator(self) -> LmrobEstimator:
        return LmrobEstimator.from_options(dict(self.case.options))

    @cached_property
    def is_kept(self) -> Any:
        return ~np.isnan(self.result["coefficients"])

    @cached_property
    def rows(self) -> Any:
        return np.arange(len(self.case.y)) if self.case.weights is None else self.case.weights > 0

    @cached_property
    def roots(self) -> Any:
        weights = np.ones(len(self.case.y)) if self.case.weights is None else self.case.weights
        return np.sqrt(weights[self.rows])

    @cached_property
    def x(self) -> Any:
        return self.case.x[self.rows][:, self.is_kept] * self.roots[:, None]

    @cached_property
    def y(self) -> Any:
        return self.case.y[self.rows] * self.roots

    @cached_property
    def residuals(self) -> Any:
        return self.result["residuals"][self.rows] * self.roots

    @cached_property
    def roundoff(self) -> float:
        """The rounding error of a typical residual."""
        terms = np.abs(self.x) @ np.abs(self.result["coefficients"][self.is_kept]) + np.abs(self.y)
        return float(1e3 * EPSILON * np.median(terms[terms > 0])) if terms.any() else 0.0

    @property
    def final_loss(self) -> Loss:
        return self.estimator.irls.loss if "iter" in self.result else self.estimator.chi_loss

    @property
    def uses_avar1(self) -> bool:
        return self.estimator.control.cov == ".vcov.avar1"

    def compute_residuals(self, coefficients: FloatArray) -> Any:
        return self.y - self.x @ coefficients[self.is_kept]

    def expand_columns(self, values: Any) -> FloatArray:
        expanded = np.full(len(self.is_kept), np.nan)
        expanded[self.is_kept] = values
        return expanded

    def expand_rows(self, values: Any) -> FloatArray:
        expanded = np.zeros(len(self.case.y))
        expanded[self.rows] = values
        return expanded

    @cached_property
    def unscaled_errors(self) -> Any:
        """The standard errors of least squares, for errors of variance 1."""
        return np.hypot.reduce(np.linalg.inv(np.linalg.qr(self.x, mode="r")), axis=1)

    @cached_property
    def covariance_roundoff(self) -> float:
        """The relative error of a covariance from cross products: ε times the squared condition."""
        x = self.x * np.sqrt(np.abs(self.result["w"][self.rows]))[:, None]
        norms = np.hypot.reduce(x, axis=0)
        condition = (
            np.linalg.cond(x / norms) if np.isfinite(norms).all() and norms.all() else np.inf
        )
        return float(min(1e3 * EPSILON * condition**2, _MAX_CONDITION_ERROR))

    def bound_std_errors(self) -> FloatArray:
        """Return their roundoff. That of a variance near 0 is relative to a typical variance."""
        errors = self.result["std_errors"][self.is_kept]
        variance = self.covariance_roundoff * (
            errors**2 + (self.result["s"] * self.unscaled_errors) ** 2
        )
        return self.expand_columns(np.sqrt(errors**2 + variance) - errors)

    def compute_mean_loss(self, residuals: FloatArray, scale: float) -> float:
        """Return the left side of the S scale's equation over its right side."""
        n, p = self.x.shape
        losses = compute_bounded_rho(self.estimator.chi_loss, residuals / scale)
        return float(losses.sum() / ((n - p) * self.estimator.control.bb))

    def measure_step(self, loss: Loss, residuals: FloatArray, scale: float) -> float:
        """Return the weighted root mean square move of one more iteration, in scales."""
        roots = np.sqrt(Psi(loss=loss)(residuals / scale))
        q, _ = np.linalg.qr(self.x * roots[:, None])
        return float(np.hypot.reduce(q.T @ (roots * residuals)) / (scale * np.sqrt(len(q))))

    def compute_avar1_errors(self, s_residuals: FloatArray) -> FloatArray:
        """Return the roots of the diagonal of ``.vcov.avar1``; its repair keeps that diagonal."""
        s, chi_loss, psi = self.result["s"], self.estimator.chi_loss, Psi(loss=self.final_loss)
        q, r_factor = np.linalg.qr(self.x)
        n, u, u0 = len(q), self.residuals / s, s_residuals / s
        score, slope, chi = u * psi(u), psi(u, deriv=1), compute_bounded_rho(chi_loss, u0)
        influence = s * np.linalg.solve(r_factor, np.linalg.pinv(q.T * slope @ q) @ q.T)
        chi_slope = np.mean(u0 * u0 * Psi(loss=chi_loss)(u0)) / compute_rho_supremum(chi_loss)
        a, b = influence @ (slope * u) / chi_slope, influence @ (score * chi)
        variances = influence**2 @ score**2 - 2 * a * b / n + (np.mean(chi**2) - 0.25) * a * a / n
        return self.expand_columns(np.sqrt(np.maximum(variances, 0.0)))

    def solve_weighted(self, weights: FloatArray) -> Any:
        """Return the weighted least-squares coefficients of the columns of `x`."""
        roots = np.sqrt(weights)
        norms = np.hypot.reduce(self.x, axis=0)
        return np.linalg.lstsq(self.x / norms * roots[:, None], self.y * roots)[0] / norms

    def iterate_candidates(self) -> Iterator[FloatArray]:
        """Yield the residuals of the first subsets of the case's random stream, once refined."""
        (n, p), control, rng = self.x.shape, self.estimator.control, self.case.rng()
        psi, x = Psi(loss=self.estimator.chi_loss), self.x / np.abs(self.x).max(axis=0)
        # The search of large data has other subsets, so it must only beat a much smaller one.
        count = min(control.n_resample, _MAX_CANDIDATES) // (
            20 if n > control.fast_s_large_n else 1
        )
        for _ in range(count):
            pool, basis, subset = np.arange(n), np.empty((0, p)), list[int]()
            for remaining, uniform in zip(range(n, 0, -1), rng.runif(n), strict=True):
                index = int(remaining * uniform)
                row, pool[index] = pool[index], pool[remaining - 1]
                reduced = x[row] - basis @ x[row] @ basis
                if (norm := np.linalg.norm(reduced)) > control.solve_tol * np.linalg.norm(x[row]):
                    basis, subset = np.vstack([basis, reduced / norm]), [*subset, row]
                elif control.subsampling == "simple":
                    break
                if len(subset) == p:
                    break
            if len(subset) < p:
                continue
            residuals = self.y - x @ np.linalg.lstsq(x[subset], self.y[subset])[0]
            scale = 1.4826 * np.median(np.abs(residuals))
            if n < 2 * p:  # the median is one of the subset's own zeros
                scale = np.sort(np.abs(residuals))[int(np.ceil(n - (n - p) * control.bb)) - 1]
            for _ in range(control.k_fast_s if scale > self.roundoff else 0):
                scale *= np.sqrt(self.compute_mean_loss(residuals, scale))
                residuals = self.y - self.x @ self.solve_weighted(psi(residuals / scale))
            yield residuals

    @property
    def start(self) -> tuple[FloatArray, float]:
        """The coefficients and scale from which the first M stage starts."""
        if "start_scale" in self.result:
            return self.result["start_coefficients"], self.result["start_scale"]
        init = self.case.options["init"]
        return np.asarray(init["coefficients"], dtype=float), init["scale"]

    def repeat_m_stage(self) -> Any:
        """Return the residuals of the first M stage. The default has no false convergence."""
        control, psi, scale = self.estimator.control, Psi(loss=self.final_loss), self.start[1]
        coefficients, residuals = self.start[0][self.is_kept], self.compute_residuals(self.start[0])
        for _ in range(control.max_it - 1):
            previous, coefficients = coefficients, self.solve_weighted(psi(residuals / scale))
            residuals = self.y - self.x @ coefficients
            size = max(control.rel_tol, np.abs(coefficients).sum())
            if np.abs(coefficients - previous).sum() <= control.rel_tol * size and (
                not self.result.get("is_default")
                or self.measure_step(self.final_loss, residuals, scale)
                <= CHECK_TOLERANCE + self.roundoff / scale
            ):
                break
        return residuals

    def repeat_d_stage(self, residuals: FloatArray) -> tuple[float, FloatArray]:
        """Return the D scale and each row's τ, given the `residuals` of the first M stage."""
        control, psi = self.estimator.control, Psi(loss=self.final_loss)
        weights, family = psi(residuals / self.start[1]), FAMILIES[control.psi]
        x = self.x / np.hypot.reduce(self.x, axis=0) * np.sqrt(weights)[:, None]
        hat = np.fmin(1, np.vecdot(x, np.linalg.pinv(x).T))
        if self.estimator.has_default_tuning:
            tau = np.sqrt(1 - family.tau_1 * hat) * (1 + family.tau_2 * hat)
        else:
            tau = solve_tau(hat, self.final_loss, control.numpoints)
        z, node_weights = np.polynomial.hermite.hermgauss(control.numpoints)
        kappa = np.average(z * z, weights=node_weights * np.exp(z * z / 2) * psi(z))
        scale, floor = np.nan, 0 if self.result.get("is_default") else control.rel_tol
        for _ in range(control.k_max + 1):
            previous = scale
            scale = np.hypot.reduce(np.sqrt(weights) * residuals) / np.sqrt(
                kappa * weights @ tau**2
            )
            if abs(scale - previous) < control.rel_tol * max(floor, previous):
                break
            weights = psi(residuals / (tau * scale))
        return float(scale), tau

    def compute_weighted_errors(self, tau: FloatArray | None = None) -> FloatArray:
        """Return the standard errors of ``.vcov.w``. `tau` is that of the D stage, if one ran."""
        (n, p), s, psi = self.x.shape, self.result["s"], Psi(loss=self.final_loss)
        u, w = self.residuals / (s if tau is None else s * tau), self.result["w"][self.rows]
        score, slope = u * psi(u), psi(u, deriv=1)
        if tau is None:
            k = score @ score / (n - p) * (1 + p * slope.var() / (n * slope.mean() ** 2)) ** 2
        else:
            k = np.average(score**2, weights=tau**2)
        inverse = np.linalg.pinv(np.linalg.qr(self.x * np.sqrt(w)[:, None], mode="r"), rcond=0)
        stddev = s * np.sqrt(w.mean() * k) / abs(slope.mean())
        return self.expand_columns(stddev * np.hypot.reduce(inverse, axis=1))

    def compute_r_squared(self) -> float:
        x, y, w = self.case.x, self.case.y, self.result["w"]
        has_intercept = ((np.ptp(x, axis=0) == 0) & x.any(axis=0)).any()
        if self.x.shape[1] == has_intercept:
            return 0.0
        centered = y - has_intercept * np.average(y, weights=w)
        norms = np.hypot.reduce(np.sqrt(w) * [self.result["residuals"], centered], axis=1)
        ratio = (norms[0] / norms[1]) ** 2
        return float((1 - ratio) / (1 + (self.estimator.r_squared_correction - 1) * ratio))

    def build_check(self, required: Result, observed: Any = None, **bounds: Any) -> ResultPair:
        """Pair the `required` values with those of the result, or with the `observed` ones."""
        values = self.result | (observed or {})
        return ResultPair(
            case=self.case, expected=required, actual={name: values.get(name) for name in required},
            scale=self.result["s"], tolerance=CHECK_TOLERANCE, bounds=bounds,
            labels=("the equations", "pyrlm"),
        )  # fmt: skip
