"""The M estimator: ``MASS::rlm(method = "M")``.

From least squares, LTS or given coefficients, IRLS re-estimates the scale in each iteration, by the
MAD or by Huber's proposal 2.

References
----------
Venables and Ripley (2002), Modern Applied Statistics with S, 4th ed., section 6.5.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import fall_back_to_qr, restore_iteration, reweight_and_factor
from pyrlm.backends.memory import adapt_to_loss
from pyrlm.estimators import arguments
from pyrlm.estimators.base import EstimatorResult, InitialEstimate, IrlsEstimator, Problem
from pyrlm.estimators.lqs import LqsEstimator
from pyrlm.limits import K2_RANGE
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import LEAST_SQUARES, STEP, Loss
from pyrlm.psi import Psi, PythonPsi
from pyrlm.solvers.convergence import RESIDUAL_CHANGE
from pyrlm.solvers.exact_fit import has_huber_loss
from pyrlm.solvers.irls import (
    MAD_SCALE,
    ONE_STEP_SCALE,
    IrlsOptions,
    IrlsResult,
    restart_irls,
    run_irls,
)
from pyrlm.solvers.roundoff import MIN_SCALE
from pyrlm.solvers.scale import make_proposal_2
from pyrlm.validation.scalars import validate_range

_CONSTANTS = ("k", "a", "b", "c")
_OUTLIER_REJECTION = IrlsOptions(
    loss=Loss(family=STEP, c=3.0), criterion=RESIDUAL_CHANGE, maxit=5, acc=-1.0, strict_r=True,
    scale_update=MAD_SCALE,
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class MEstimator(IrlsEstimator):
    name: ClassVar[str] = "M"

    search: LqsEstimator | None = None
    """The start for ``init="lts"``."""

    @classmethod
    def from_options(cls, options: dict[str, Any], emit_warning: Any) -> Self:
        irls = arguments.pop_irls_options(options, _pop_psi(options))
        if arguments.parse_scale_est(options.pop("scale_est", "MAD")) == "MAD":
            irls = irls._replace(scale_update=MAD_SCALE)
        else:
            k2 = validate_range("k2", options.pop("k2", arguments.DEFAULT_K2), *K2_RANGE)
            irls = irls._replace(scale_update=ONE_STEP_SCALE, equation=make_proposal_2(k2))

        init = options.pop("init", "ls")
        if not isinstance(init, str):
            is_fit = isinstance(init, InitialEstimate)
            return cls(irls=irls, init=init if is_fit else InitialEstimate(coefficients=init))
        if init == "lts":
            control = options.pop("lqs_control", {"nsamp": 200})
            return cls(irls=irls, search=LqsEstimator.from_control(control))
        if init != "ls":
            raise ValueError(
                f"'init' method is unknown: use 'ls', 'lts' or coefficients, not {init!r}"
            )
        return cls(irls=irls)

    def fit(self, problem: Problem) -> EstimatorResult:
        backend, search_result = adapt_to_loss(problem.backend, self.irls.loss), None
        if backend is not problem.backend:
            problem = problem._replace(backend=backend)

        if self.search is not None:
            search_result = self.search.find_start(problem)
            start, old = search_result.refined_coefficients, search_result.coefficients
        elif self.init is not None:
            start, _ = self._equilibrate_init(backend)
            old = start
        else:
            start = old = _fit_least_squares(problem)

        result = self._iterate(problem, start, 0.0, old)
        if fall_back_to_qr(backend, result.scale):  # only QR leaves exact residuals at roundoff
            if self.starts_from_least_squares:
                problem = problem._replace(prior_factor=reweight_and_factor(backend))
                start = old = _fit_least_squares(problem)
            result = self._iterate(problem, start, 0.0, old)
        has_solution = result.converged and not 0 < result.scale < MIN_SCALE
        if result.false_convergence_iteration and not has_solution:  # never under strict_r
            restarted = self._restart_after_outlier_rejection(problem, result)
            if restarted is None:
                fits = result.previous_coefficients, result.coefficients
                restore_iteration(backend, result.loss, result.scale, *fits)
            result = restarted or result
        return EstimatorResult(irls=self._finalize(problem, result), subset_search=search_result)

    def _restart_after_outlier_rejection(
        self, problem: Problem, result: IrlsResult
    ) -> IrlsResult | None:
        """Return the limit of an unconverged `result`, or None if there is no shortcut to it.

        Huber's weights need an iteration for each power of ten in a gross outlier, and never reach
        an exact fit. Hard rejection finds that fit, or a start near Huber's unique minimum.
        """
        backend, start = problem.backend, result.coefficients
        rejected = run_irls(backend, _OUTLIER_REJECTION, start, result.scale, start)
        if rejected.scale == 0 and not rejected.is_aliased.any():
            return result._replace(coefficients=rejected.coefficients, scale=0.0, converged=True)
        if has_huber_loss(self.irls):
            return restart_irls(backend, self.irls, result, rejected.coefficients)
        return None

    @property
    def starts_from_least_squares(self) -> bool:
        return self.search is None and self.init is None

    @property
    def uses_initial_weights(self) -> bool:
        return self.starts_from_least_squares or super().uses_initial_weights

    @property
    def plain_irls(self) -> IrlsOptions | None:
        return self.irls if self.starts_from_least_squares else None

    def describe_unused_option(self, option: str) -> str:
        r_text = "some of ... do not match: " if option in _CONSTANTS else ""
        return r_text + super().describe_unused_option(option)

    def adapt_to_resampling(self, coefficients: FloatArray, has_initial_weights: bool) -> Self:
        # `w` may have selected one of several minima, which the samples should share.
        if has_initial_weights and self.starts_from_least_squares:
            return replace(self, init=InitialEstimate(coefficients=coefficients))
        return self


def _fit_least_squares(problem: Problem) -> FloatArray:
    factor = problem.prior_factor.copy()
    if problem.initial_weights is not LEAST_SQUARES:
        factor = reweight_and_factor(problem.backend, problem.initial_weights)
    coefficients, _ = solve_factor(factor)
    return coefficients


def _pop_psi(options: dict[str, Any]) -> Loss | PythonPsi:
    psi = options.pop("psi", "huber")
    if (name := arguments.parse_psi_name(psi)) is not None:
        return arguments.pop_loss(options, name)
    if isinstance(psi, Psi | PythonPsi):
        return psi.loss if isinstance(psi, Psi) else psi
    constants = {name: options.pop(name) for name in _CONSTANTS if name in options}
    python_psi = PythonPsi(function=psi, constants=constants)
    python_psi.check_is_weight_function()
    return python_psi
