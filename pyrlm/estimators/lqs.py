"""``MASS::lqs``: least trimmed, quantile or median squares, and S, by a search over subsets.

References
----------
Rousseeuw and Leroy (1987), Robust Regression and Outlier Detection, chapter 5.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import drop_case_weights, update_residuals
from pyrlm.backends.memory import get_block
from pyrlm.backends.protocol import AnyBackend
from pyrlm.errors import SingularError
from pyrlm.estimators.base import Estimator, EstimatorResult, Problem
from pyrlm.limits import MAX_COLUMNS, TUNING_CONSTANT_RANGE
from pyrlm.losses import BISQUARE, K0, Loss
from pyrlm.solvers.convergence import SCALE_CHANGE
from pyrlm.solvers.intercept_adjustment import adjust_intercepts
from pyrlm.solvers.irls import IrlsOptions, IrlsResult, run_irls
from pyrlm.solvers.roundoff import MIN_SCALE, check_scale_underflow
from pyrlm.solvers.scale import MScale
from pyrlm.solvers.subset_criteria import MAX_SCALE_ITERATIONS, evaluate_scale, evaluate_trimmed
from pyrlm.solvers.subset_search import (
    ALL_SINGULAR,
    SubsetSearchResult,
    plan_subsets,
    search_subsets,
)
from pyrlm.validation import scalars
from pyrlm.workspace import RESIDUAL


@dataclass(frozen=True, kw_only=True)
class LqsEstimator(Estimator):
    """The fields are the arguments of `lqs`, and the keys of `lqs_control`."""

    singular_message: ClassVar[str] = ALL_SINGULAR
    requires_full_rank: ClassVar[bool] = False

    method: str = "lts"
    quantile: int | None = None
    psamp: int | None = None
    nsamp: int | str = "best"
    adjust: bool = True
    k0: float = K0

    def __post_init__(self) -> None:
        methods, nsamp = ("lts", "lqs", "lms", "S"), self.nsamp
        vars(self).update(
            method=scalars.validate_choice("method", self.method, methods, abbreviated=True),
            adjust=scalars.validate_boolean("adjust", self.adjust),
            k0=scalars.validate_range("k0", self.k0, *TUNING_CONSTANT_RANGE),
            nsamp=scalars.validate_choice("nsamp", nsamp, ("best", "exact", "sample"))
            if isinstance(nsamp, str)
            else scalars.validate_integer("nsamp", nsamp, 0),
        )
        for name, limit in (("quantile", math.inf), ("psamp", MAX_COLUMNS)):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = scalars.validate_integer(name, value, 1, limit)

    @classmethod
    def from_control(cls, control: Any, **fixed: Any) -> Self:
        """Parse the `lqs_control` of `rlm`, which must not name the `fixed` fields."""
        if not isinstance(control, Mapping):
            raise TypeError(f"'lqs_control' must be a dict, not {control!r}")
        allowed = [field.name for field in fields(cls) if field.name not in fixed]
        for name in control:
            if name not in allowed:
                raise ValueError(
                    f"'lqs_control' takes {', '.join(allowed)}; it does not take {name!r}"
                )
        # R passes X to lqs as it is, so there is no intercept to adjust.
        return replace(cls(**control, **fixed), adjust=False)

    def fit(self, problem: Problem) -> EstimatorResult:
        block = get_block(problem.backend)
        try:
            search_result = self._search(problem.backend, problem)
        except SingularError as error:
            raise SingularError(f"{error}{problem.aliasing}") from None
        fit, scale = search_result.refined_coefficients, search_result.scale
        update_residuals(problem.backend, fit)
        residuals = block.array[RESIDUAL, : block.n]
        if search_result.crit < MIN_SCALE:
            check_scale_underflow(float(np.median(np.abs(residuals))))
        if self.method != "S":
            scale = self._compute_trimmed_scales(residuals, search_result.crit, block.p)
        irls = IrlsResult(
            coefficients=fit, previous_coefficients=fit, is_aliased=np.zeros(block.p, bool), scale=0
        )
        return EstimatorResult(irls=irls, subset_search=search_result, other_scales={"lqs": scale})

    def find_start(self, problem: Problem) -> SubsetSearchResult:
        """Search for the start of an `rlm` fit. As in R, case weights are ignored."""
        try:
            return self._search(drop_case_weights(problem.backend), problem)
        except SingularError as error:
            if not self.allows_subsets(problem.backend.n):
                raise
            raise SingularError(
                f"{error}. Rare factor levels do that: use method='S' or method='tau', whose "
                "subsets are never singular. In rlm, init=rlm(..., method='S') starts from that fit"
            ) from None

    def allows_subsets(self, n: int) -> bool:
        """Return whether `nsamp` and `psamp` leave any subset of `n` rows to try."""
        return self.nsamp != 0 and (self.psamp or 0) <= n

    def _search(self, backend: AnyBackend, problem: Problem) -> SubsetSearchResult:
        if self.quantile is not None and self.method in ("lms", "S"):
            problem.emit_warning(f"'quantile' has no effect in a search by {self.method}")
        if self.k0 != K0 and self.method != "S":
            problem.emit_warning(f"'k0' has no effect in a search by {self.method}")
        h = 0 if self.method == "S" else self._resolve_quantile(backend.n, backend.p)
        plan = plan_subsets(backend.n, backend.p, self.psamp, self.nsamp, problem.emit_warning)
        if self.method != "S":
            is_lts = self.method == "lts"
            adjust = (
                partial(adjust_intercepts, get_block(backend), h, is_lts) if self.adjust else None
            )
            evaluate = partial(evaluate_trimmed, backend, h, is_lts)
            return search_subsets(backend, plan, problem.rng, evaluate, adjust)

        equation = MScale(family=BISQUARE, c=self.k0, target_mean_loss=0.5, subtracts_p=True)
        best = search_subsets(
            backend, plan, problem.rng, partial(evaluate_scale, backend, equation)
        )
        options = IrlsOptions(
            loss=Loss(family=BISQUARE, c=self.k0), criterion=SCALE_CHANGE,
            maxit=MAX_SCALE_ITERATIONS, acc=1e-5, strict_r=True, equation=equation,
        )  # fmt: skip
        refined = run_irls(backend, options, best.coefficients, best.crit, best.coefficients)
        return best._replace(refined_coefficients=refined.coefficients, scale=refined.scale)

    def _resolve_quantile(self, n: int, p: int) -> int:
        """Return h, the number of smallest residuals that the criterion uses."""
        if self.method == "lms":
            return (n + 1) // 2
        h = self.quantile or (n // 2 + (p + 1) // 2 if self.method == "lts" else (n + p + 1) // 2)
        if h > n - 1:
            cause = "" if self.quantile else f": {n} rows are too few for {p} coefficients"
            raise ValueError(f"'quantile' must be at most {n - 1}, but it is {h}{cause}")
        return h

    def _compute_trimmed_scales(self, residuals: FloatArray, crit: float, p: int) -> Any:
        """Return R's two scales: one from `crit`, and one from the residuals within 2.5 of that."""
        n, h = len(residuals), self._resolve_quantile(len(residuals), p)
        if crit == 0:
            return np.zeros(2)
        z = NormalDist().inv_cdf((n + h) / (2 * n))
        if self.method == "lts":
            scale = math.sqrt(crit / h / (1 - 2 * n * z * NormalDist().pdf(z) / h))
        else:
            scale = math.sqrt(crit) / z
        inliers = residuals[np.abs(residuals) <= 2.5 * scale]
        return np.array([scale, np.sqrt(np.square(inliers).sum() / np.float64(len(inliers) - p))])
