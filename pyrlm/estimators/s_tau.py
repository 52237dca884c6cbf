"""The S and τ estimators: the global minimum of a robust scale of the residuals.

References
----------
Rousseeuw and Yohai (1984), Robust regression by means of S-estimators. Lecture Notes in
Statistics 26. Yohai and Zamar (1988), High breakdown-point estimates of regression by means of the
minimization of an efficient scale. Journal of the American Statistical Association 83(402).
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pyrlm.array_types import FloatArray
from pyrlm.backends.protocol import AnyBackend
from pyrlm.estimators import arguments
from pyrlm.estimators.base import EstimatorResult, InitialEstimate, IrlsEstimator, Problem
from pyrlm.limits import MIN_BREAKDOWN, TUNING_CONSTANT_RANGE
from pyrlm.losses import FAMILIES, Loss
from pyrlm.rng import RRandom
from pyrlm.solvers.convergence import FITTED_CHANGE
from pyrlm.solvers.exact_fit import drop_prior_aliased_columns
from pyrlm.solvers.irls import IrlsResult
from pyrlm.solvers.scale import MScale
from pyrlm.validation.scalars import validate_number, validate_range
lazy from pyrlm import tuning
lazy from pyrlm.solvers.descent import compute_objective
lazy from pyrlm.solvers.multistart import find_global_minimum

_DEFAULT_C0 = {"bisquare": 1.547, "optimal": 0.4046}
_DEFAULT_C2 = {"bisquare": 6.081, "optimal": 1.09}


@dataclass(frozen=True, kw_only=True)
class SEstimator(IrlsEstimator):
    """Minimizes the M-scale s, which solves mean ρ₀(r/s) = breakdown."""

    name: ClassVar[str] = "S"
    follows_mass: ClassVar[bool] = False
    covariance_kinds: ClassVar[tuple[str, ...]] = ("refit", "XtX", "XtWX")

    psi_name: str

    @property
    def default_covariance(self) -> str:
        return "refit"

    @property
    def default_cluster_covariance(self) -> str:
        return "refit"

    @classmethod
    def from_options(cls, options: dict[str, Any], emit_warning: Any = None) -> Self:
        psi = arguments.parse_psi_name(options.pop("psi", "bisquare"))
        if psi is None or psi not in _DEFAULT_C0:
            raise ValueError(
                f"method {cls.name!r} needs a bounded loss: psi='bisquare' or 'optimal'"
            )
        equation, c = cls._pop_constants(options, psi)
        loss = Loss(family=equation.family, c=c)
        irls = arguments.pop_irls_options(options, loss, 1000, 1e-11, FITTED_CHANGE)
        return cls(irls=irls._replace(equation=equation, is_tau=cls is TauEstimator), psi_name=psi)

    @staticmethod
    def _pop_constants(options: dict[str, Any], psi: str) -> tuple[MScale, float]:
        """Return the scale equation, and the constant of the loss that IRLS uses."""
        if "efficiency" in options:
            efficiency = arguments.pop_efficiency(options, {"c0", "breakdown"})
            options["c0"] = tuning.c_for_efficiency(efficiency, psi=psi)
        equation = _pop_scale_equation(options, psi)
        return equation, equation.c

    def find_minimum(self, backend: AnyBackend, rng: RRandom, *starts: FloatArray) -> IrlsResult:
        return find_global_minimum(backend, self.irls, rng, *starts)

    def fit(self, problem: Problem) -> EstimatorResult:
        result = self.find_minimum(problem.backend, problem.rng)
        if result.scale == 0:
            result, _ = drop_prior_aliased_columns(result, problem.prior_factor)
        return EstimatorResult(irls=result)


@dataclass(frozen=True, kw_only=True)
class TauEstimator(SEstimator):
    """Minimizes the τ scale s·√(mean ρ₂(r/s)), where s is the M-scale."""

    name: ClassVar[str] = "tau"

    @staticmethod
    def _pop_constants(options: dict[str, Any], psi: str) -> tuple[MScale, float]:
        equation = _pop_scale_equation(options, psi)
        if "efficiency" in options:
            efficiency = arguments.pop_efficiency(options, {"c2"})
            return equation, tuning.c2_for_efficiency(efficiency, equation.c, psi=psi)
        c2 = options.pop("c2", _DEFAULT_C2[psi])
        return equation, validate_range("c2", c2, *TUNING_CONSTANT_RANGE)

    def fit(self, problem: Problem) -> EstimatorResult:
        result, tau = super().fit(problem), 0.0
        if result.irls.scale > 0:
            # Dividing by √E ρ₂(Z) makes it consistent for σ at the normal.
            tau = float(compute_objective(problem.backend, self.irls, result.irls.scale))
            tau /= math.sqrt(tuning.breakdown(self.irls.loss.c, self.psi_name))
        return result._replace(other_scales={"tau": tau})

    def get_loss(self, blend: float) -> Loss:
        return self.irls.loss._replace(blend=blend, blend_c=self.irls.equation.c)


def _pop_scale_equation(options: dict[str, Any], psi: str) -> MScale:
    """Either of `c0` and `breakdown` determines the other, if it is given alone."""
    c0, breakdown = _DEFAULT_C0[psi], options.pop("breakdown", None)
    if breakdown is not None:
        breakdown = validate_number("breakdown", breakdown)
        if not MIN_BREAKDOWN <= breakdown < 1:
            raise ValueError(f"'breakdown' must lie between 0 and 1 (from 1e-9), not {breakdown:g}")
    if "c0" in options:
        c0 = validate_range("c0", options.pop("c0"), *TUNING_CONSTANT_RANGE)
        breakdown = breakdown or tuning.breakdown(c0, psi=psi)
    elif breakdown is not None:
        c0 = tuning.c_for_breakdown(breakdown, psi=psi)
    return MScale(family=FAMILIES[psi], c=c0, target_mean_loss=breakdown or 0.5, subtracts_p=False)


def rebuild_s_or_tau(init: Any) -> SEstimator | None:
    """Return the estimator that gave `init`, or None unless `init` is an S or τ fit."""
    method = init.arguments.get("method") if isinstance(init, InitialEstimate) else None
    matches = (each for each in (SEstimator, TauEstimator) if each.name == method)
    return next((each.from_options(dict(init.arguments)) for each in matches), None)
