"""``robustbase::lmrob``: an S estimate, then M and D stages in the order of its method.

M iterates the coefficients at a fixed scale. D replaces the scale with one that accounts for the
design. A stage that does not converge ends the chain.

References
----------
Yohai (1987), High breakdown-point and high efficiency robust estimates for regression. The Annals
of Statistics 15(2). Koller and Stahel (2011), Sharpening Wald-type inference in robust regression
for small samples. Computational Statistics and Data Analysis 55(8).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import reweight_and_factor, update_residuals
from pyrlm.backends.memory import get_block, select_columns
from pyrlm.backends.protocol import AnyBackend
from pyrlm.errors import SingularError
from pyrlm.estimators.base import EstimatorResult, InitialEstimate, IrlsEstimator, Problem
from pyrlm.estimators.lmrob_control import (
    COVARIANCES,
    FAMILIES,
    VCOV_W,
    Control,
    build_loss,
    parse_control,
)
from pyrlm.estimators.lmrob_s_stage import run_s_stage, store_exact_weights
from pyrlm.linalg.triangular import compute_leverages, invert_r_factor
from pyrlm.linalg.wls import apply_rank_rule, drop_aliased_columns
from pyrlm.losses import Loss
from pyrlm.solvers.adaptive_scale import solve_adaptive_scale, solve_tau
from pyrlm.solvers.convergence import COEFFICIENT_CHANGE
from pyrlm.solvers.fast_s import check_aliased_column
from pyrlm.solvers.irls import IrlsOptions, IrlsResult
from pyrlm.solvers.normal_moments import compute_kappa
from pyrlm.solvers.refinement import RefinementOptions, refine_fit
from pyrlm.validation.scalars import validate_boolean, validate_positive
from pyrlm.workspace import WEIGHT, get_columns

_FALSE_CONVERGENCE = (
    "R would stop and report convergence while the coefficients are still changing, since one of "
    "them is huge or all are tiny. This fit continued. In R: center and rescale the response"
)
_MAX_WRONG_RESIDUAL = 1e-3  # in scales; slots at the same minimum agree to about 1e-6
_ROUNDOFF_RANK_TOLERANCE = 1e-14


@dataclass(kw_only=True)
class _Chain:
    """The estimate after the stages so far, in equilibrated units, without aliased columns."""

    stages: str
    coefficients: FloatArray
    residual_coefficients: FloatArray
    scale: float
    weight_scale: float
    """The scale of the robustness weights, which a D stage keeps."""
    loss: Loss
    converged: bool = True
    changes: FloatArray = field(default_factory=lambda: np.empty(0))
    details: dict[str, Any] = field(default_factory=dict)
    departures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LmrobEstimator(IrlsEstimator):
    """`irls` holds the loss and the limits of the M stages."""

    name: ClassVar[str] = "lmrob"
    result_class: ClassVar[str] = "LmrobFit"
    singular_message: ClassVar[str] = "singular fit encountered"
    requires_full_rank: ClassVar[bool] = False
    follows_mass: ClassVar[bool] = False
    covariance_kinds: ClassVar[tuple[str, ...]] = COVARIANCES

    control: Control
    chi_loss: Loss
    has_default_tuning: bool
    """Whether the tabulated constants of τ and R² apply."""

    @classmethod
    def from_options(cls, options: dict[str, Any], emit_warning: Any = None) -> Self:
        strict_r = validate_boolean("strict_r", options.pop("strict_r", False))
        init, method = _parse_init(options.pop("init", "S")), options.get("method")
        if init is not None and isinstance(method, str) and method in ("M", "MD", "MDM"):
            options["method"] = f"S{method}"
        control = parse_control(options)
        if init is not None:
            if control.method == "S" or options.get("cov", VCOV_W) != VCOV_W:
                raise ValueError("'init' replaces the S stage, which this 'method' or 'cov' needs")
            control = control._replace(cov=VCOV_W)
        is_default = control.tuning_psi == FAMILIES[control.psi].tuning_psi
        irls = IrlsOptions(
            loss=build_loss(control.psi, "tuning_psi", control.tuning_psi),
            criterion=COEFFICIENT_CHANGE, maxit=control.max_it, acc=control.rel_tol,
            strict_r=strict_r,
        )  # fmt: skip
        return cls(
            irls=irls,
            init=init,
            control=control,
            chi_loss=build_loss(control.psi, "tuning_chi", control.tuning_chi),
            has_default_tuning="tuning_psi" not in options or (is_default and control.psi != "lqq"),
        )

    @property
    def has_r_result(self) -> bool:
        return True

    @property
    def default_covariance(self) -> str:
        return self.control.cov

    @property
    def is_mm(self) -> bool:
        """Whether the stages are an S estimate and one M stage."""
        return self.control.method == "SM" and self.init is None

    @property
    def r_squared_correction(self) -> float:
        if self.has_default_tuning:
            return FAMILIES[self.control.psi].r_squared_correction
        loss = self.chi_loss if self.control.method == "S" else self.irls.loss
        return 1 / compute_kappa(loss, self.control.numpoints)

    def adapt_to_resampling(self, coefficients: FloatArray, has_initial_weights: bool) -> Self:
        # One start and scale for every sample would omit their part of the variance.
        return replace(self, init=None)

    def fit(self, problem: Problem) -> EstimatorResult:
        # The pipeline's own rank test has zeroed the rows of the columns that it found aliased.
        factor = reweight_and_factor(problem.backend) if problem.aliasing else problem.prior_factor
        is_aliased = apply_rank_rule(factor.copy(), self.control.solve_tol)
        kept = np.flatnonzero(~is_aliased)
        if len(kept) < len(is_aliased) and not (len(kept) and self.control.singular_ok):
            raise SingularError(f"{self.singular_message}{problem.aliasing}")
        backend = select_columns(problem.backend, kept)

        chain = self._start_chain(backend, problem, kept)
        for stage in self.control.method[1:]:
            if chain.converged:
                chain.stages += stage
                (self._run_m_stage if stage == "M" else self._run_d_stage)(backend, chain)
        return self._build_result(backend, problem.backend, chain, is_aliased)

    def _start_chain(self, backend: AnyBackend, problem: Problem, kept: Any) -> _Chain:
        if self.init is not None:
            start, scale = self._equilibrate_init(problem.backend)
            start = start[kept]
            update_residuals(backend, start)
            factor = reweight_and_factor(backend, self.irls.loss, scale)
            for column in np.flatnonzero(apply_rank_rule(factor, _ROUNDOFF_RANK_TOLERANCE)):
                check_aliased_column(int(column))
            return _Chain(
                stages="l", coefficients=start, residual_coefficients=start, scale=scale,
                weight_scale=scale, loss=self.irls.loss,
            )  # fmt: skip

        estimate, departures = run_s_stage(
            backend, self.control, self.chi_loss, self.irls.strict_r, problem.rng
        )
        for message in estimate.messages:
            problem.emit_warning(message)
        if estimate.has_false_convergence:
            departures["false convergence"] = _FALSE_CONVERGENCE
        unit, units = backend.column_scales[-1], _get_coefficient_units(backend)
        return _Chain(
            stages="S",
            coefficients=estimate.coefficients,
            residual_coefficients=estimate.residual_coefficients[-1],
            scale=estimate.scale,
            weight_scale=estimate.scale,
            loss=self.chi_loss,
            converged=estimate.converged,
            departures=departures,
            details={
                "s_coefficients": estimate.coefficients * units,
                "s_scale": float(estimate.scale * unit),
                "s_converged": estimate.converged,
                "k_iter": estimate.iteration_count,
                "unconverged_slot_count": estimate.unconverged_count,
                "slot_coefficients": estimate.residual_coefficients * units,
            },
        )

    def _run_m_stage(self, backend: AnyBackend, chain: _Chain) -> None:
        chain.loss, chain.weight_scale, chain.details["iter"] = self.irls.loss, chain.scale, 1
        if chain.scale == 0:  # the step would fit the rows that are already fitted exactly
            return
        options = RefinementOptions(
            loss=self.irls.loss, max_steps=self.control.max_it - 1, tolerance=self.control.rel_tol,
            target_mean_loss=0.0, strict_r=self.irls.strict_r,
        )  # fmt: skip
        update_residuals(backend, chain.coefficients)
        result = refine_fit(backend, options, chain.coefficients, chain.scale)
        check_aliased_column(result.aliased_column)
        chain.coefficients = chain.residual_coefficients = result.coefficients
        chain.converged, chain.changes = result.converged, result.changes[: result.step_count]
        chain.details["iter"] = result.step_count if result.converged else self.control.max_it
        if result.false_convergence_step:
            chain.departures["false convergence"] = _FALSE_CONVERGENCE

    def _run_d_stage(self, backend: AnyBackend, chain: _Chain) -> None:
        if chain.scale == 0:
            return
        block, control, family = get_block(backend), self.control, FAMILIES[self.control.psi]
        factor = reweight_and_factor(backend, chain.loss, chain.scale)
        is_aliased = drop_aliased_columns(factor)
        r_inverse = invert_r_factor(factor[:, :-1], is_aliased if is_aliased.any() else None)
        hat = compute_leverages(
            get_columns(block)[:-1].T, block.array[WEIGHT, : block.n], r_inverse
        )
        if self.has_default_tuning:
            tau = np.sqrt(1 - family.tau_1 * hat) * (1 + family.tau_2 * hat)
        else:
            tau = solve_tau(hat, chain.loss, control.numpoints)
        kappa = compute_kappa(chain.loss, control.numpoints)
        chain.details["tau"] = tau
        chain.scale = solve_adaptive_scale(
            block, chain.loss, tau, kappa, control.k_max, control.rel_tol, self.irls.strict_r
        )
        if math.isnan(chain.scale):
            raise ValueError(
                f"D-step did NOT converge in {control.k_max} (= k.max) steps: raise 'k_max', or "
                "use method='MM'"
            )

    def _correct_s_residuals(self, backend: AnyBackend, chain: _Chain) -> None:
        """Replace the last slot's residuals with the best slot's, if they differ materially."""
        update_residuals(backend, chain.coefficients)
        squared_change, _ = update_residuals(backend, chain.residual_coefficients)
        if (shift := math.sqrt(squared_change / backend.n) / chain.scale) > _MAX_WRONG_RESIDUAL:
            chain.residual_coefficients = chain.coefficients
            chain.departures["S residuals"] = (
                "R reports the residuals and weights of another local minimum than that of its S "
                f"coefficients, {shift:.2g} scales away. This fit reports the coefficients' own"
            )

    def _build_result(
        self, backend: AnyBackend, full_backend: AnyBackend, chain: _Chain, is_aliased: Any
    ) -> EstimatorResult:
        """Store the final residuals and weights in `full_backend`, which has every column."""
        if chain.stages == "S" and chain.scale and not self.irls.strict_r:
            self._correct_s_residuals(backend, chain)
        coefficients, residual_coefficients = np.zeros((2, len(is_aliased)))
        coefficients[~is_aliased] = chain.coefficients
        residual_coefficients[~is_aliased] = chain.residual_coefficients
        update_residuals(full_backend, residual_coefficients)
        if chain.scale:
            factor = reweight_and_factor(full_backend, chain.loss, chain.weight_scale)
            chain.details["r_factor"] = factor[:, :-1] * full_backend.column_scales[:-1]
        else:
            block = get_block(full_backend)
            chain.departures |= store_exact_weights(block, self.control, self.irls.strict_r)
        irls = IrlsResult(
            coefficients=coefficients, previous_coefficients=residual_coefficients,
            is_aliased=is_aliased, scale=chain.scale, loss=chain.loss, conv=chain.changes,
            converged=chain.converged,
        )  # fmt: skip
        weight_scale = float(chain.weight_scale * backend.column_scales[-1])
        details = chain.details | {"stages": chain.stages, "weight_scale": weight_scale}
        return EstimatorResult(irls=irls, departures=chain.departures, details=details)


def _get_coefficient_units(backend: AnyBackend) -> Any:
    return backend.column_scales[-1] / backend.column_scales[:-1]


def _parse_init(init: Any) -> InitialEstimate | None:
    if isinstance(init, str) and init == "S":
        return None
    if isinstance(init, str) and init == "M-S":
        raise ValueError("init='M-S' is not implemented; setting='KS2014' also suits factors")
    if isinstance(init, Mapping) and init.keys() == {"coefficients", "scale"}:
        init = InitialEstimate(coefficients=init["coefficients"], scale=init["scale"])
    if not isinstance(init, InitialEstimate):
        raise ValueError(
            f"'init' must be 'S', a fit, or a dict of 'coefficients' and 'scale', not {init!r:.80}"
        )
    if (scale := validate_positive("the scale of init", init.scale)) == math.inf:
        raise ValueError("the scale of 'init' must be finite")
    return init._replace(scale=scale)
