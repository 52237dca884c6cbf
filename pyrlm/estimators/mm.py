"""The MM estimator: ``MASS::rlm(method = "MM")``.

An S estimate gives the start and the scale. Bisquare IRLS then runs with that scale fixed.

References
----------
Yohai (1987), High breakdown-point and high efficiency robust estimates for regression. The Annals
of Statistics 15(2).
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pyrlm.array_types import FloatArray
from pyrlm.errors import SingularError
from pyrlm.estimators import arguments, mm_starts
from pyrlm.estimators.base import EstimatorResult, IrlsEstimator, Problem, WarningCallback
from pyrlm.estimators.lqs import LqsEstimator
from pyrlm.estimators.mm_case_weights import add_departure, find_weighted_start, fit_repeated_rows
from pyrlm.estimators.mm_small_levels import describe_shift, shift_small_levels
from pyrlm.estimators.mm_starts import SINGULAR_SUBSETS_MESSAGE, Start
from pyrlm.estimators.s_tau import SEstimator, rebuild_s_or_tau
from pyrlm.losses import K0
from pyrlm.solvers.iteration_limit import extend_default_maxit
from pyrlm.validation.scalars import validate_number


@dataclass(frozen=True, kw_only=True)
class MMEstimator(IrlsEstimator):
    name: ClassVar[str] = "MM"

    start_estimator: LqsEstimator | SEstimator
    """R's subset search, or the estimator of the S or τ fit that was given as `init`."""

    @classmethod
    def from_options(cls, options: dict[str, Any], emit_warning: WarningCallback) -> Self:
        if "psi" in options and arguments.parse_psi_name(options["psi"]) == "bisquare":
            del options["psi"]
        arguments.parse_scale_est(options.get("scale_est", "MAD"))
        if "c" in options and validate_number("c", options["c"]) <= K0:
            emit_warning("'c' must be at least 1.548 and has been ignored")
            del options["c"]
        irls = arguments.pop_irls_options(options, arguments.pop_loss(options, "bisquare"))
        if irls.loss.c <= K0:
            raise ValueError("'efficiency' must be above 0.287, which the S start already has")
        if start_estimator := rebuild_s_or_tau(options.get("init")):
            return cls(irls=irls, start_estimator=start_estimator, init=options.pop("init"))
        search = LqsEstimator.from_control(options.pop("lqs_control", {}), method="S", k0=K0)
        return cls(irls=irls, start_estimator=search)

    def fit(self, problem: Problem) -> EstimatorResult:
        result = self._estimate(problem)
        irls = self._finalize(problem, result.irls)
        return result if irls is result.irls else result._replace(irls=irls)

    def _estimate(self, problem: Problem) -> EstimatorResult:
        backend, estimator = problem.backend, self.start_estimator
        if isinstance(estimator, LqsEstimator):
            return self._estimate_from_search(problem, estimator)
        if self.init is None:
            return self._refine_s(problem, mm_starts.find_s_start(backend, estimator, problem.rng))
        start = mm_starts.convert_init(backend, estimator, *self._equilibrate_init(backend))
        return self._refine_s(problem, start)

    def _estimate_from_search(self, problem: Problem, lqs: LqsEstimator) -> EstimatorResult:
        """Follow R, unless its search fails or the case weights change its result materially."""
        backend, strict_r = problem.backend, self.irls.strict_r
        has_counts = backend.has_case_weights and bool((problem.prior_weights != 1).any())
        if has_counts and strict_r:
            problem.emit_warning("a case weight has no effect on MM's start or scale, as in R")
        initial_rng = copy(problem.rng) if has_counts else problem.rng
        try:
            search = lqs.find_start(problem)
        except SingularError:
            if strict_r or not lqs.allows_subsets(backend.n):
                raise
            result = self._refine_s(problem, mm_starts.replace_singular_search(backend))
            return result._replace(departures={"singular subsets": SINGULAR_SUBSETS_MESSAGE})

        start = Start(coefficients=search.refined_coefficients, scale=search.scale, search=search)
        if has_counts and not strict_r and (weighted := find_weighted_start(problem, start)):
            repeated = None
            if lqs.nsamp != "exact":  # repeated rows have far too many subsets
                restarted = problem._replace(rng=initial_rng)
                repeated = fit_repeated_rows(restarted, self._estimate, weighted)
            return add_departure(repeated or self._refine_s(problem, weighted), problem, start)
        if start.scale == 0:
            start = mm_starts.improve_exact_start(backend, start, strict_r)
        return self._refine(problem, start)

    def _refine(self, problem: Problem, start: Start) -> EstimatorResult:
        """Run IRLS at the scale of `start`, and leave a local minimum in a small level."""
        old = (start.search or start).coefficients
        irls = shifted = self._iterate(problem, start.coefficients, start.scale, old)
        if irls.scale > 0 and not self.irls.strict_r:
            shifted = shift_small_levels(problem, self.irls, irls)
        departures = {} if shifted is irls else {"small level": describe_shift(problem, shifted)}
        return EstimatorResult(irls=shifted, subset_search=start.search, departures=departures)

    def _refine_s(self, problem: Problem, start: Start) -> EstimatorResult:
        """R has no fit from an S `start`, so its later steps are not departures."""
        irls = replace(self, irls=extend_default_maxit(self.irls))._refine(problem, start).irls
        scales = problem.backend.column_scales
        return EstimatorResult(
            irls=irls._replace(false_convergence_iteration=0, has_tiny_units=False),
            details={"s_coefficients": start.coefficients * (scales[-1] / scales[:-1])},
        )

    def adapt_to_resampling(self, coefficients: FloatArray, has_initial_weights: bool) -> Self:
        # One start and scale for every sample would omit their part of the variance.
        return replace(self, init=None)
