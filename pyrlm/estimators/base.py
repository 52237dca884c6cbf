"""What the pipeline requires of an estimator, and what those that run IRLS share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import reweight_and_factor
from pyrlm.backends.protocol import AnyBackend
from pyrlm.losses import Loss
from pyrlm.rng import RRandom
from pyrlm.solvers.convergence import WEIGHT_CHANGE
from pyrlm.solvers.exact_fit import finalize_exact_fit
from pyrlm.solvers.irls import MAD_SCALE, IrlsOptions, IrlsResult, check_precision_loss, run_irls
from pyrlm.solvers.iteration_limit import continue_past_maxit
from pyrlm.solvers.subset_search import SubsetSearchResult
from pyrlm.workspace import Block

type WarningCallback = Callable[[str], None]


class Problem(NamedTuple):
    """The input of an estimator: equilibrated rows, with their prior weights applied."""

    backend: AnyBackend
    prior_factor: FloatArray
    """[R | Qᵀy] under the prior weights, of shape (p, p + 1)."""
    initial_weights: Loss
    """`STORED_WEIGHTS` if the call gave R's `w`, and otherwise `LEAST_SQUARES`."""
    prior_weights: Any
    """Those of all rows of the data, or None."""
    aliasing: str
    """A description of the aliased columns of the unweighted X, or "" at full rank."""
    rng: RRandom
    emit_warning: WarningCallback


class EstimatorResult(NamedTuple):
    """The output of an estimator, in equilibrated units. The backend holds its residuals."""

    irls: IrlsResult
    subset_search: SubsetSearchResult | None = None
    other_scales: Mapping[str, Any] = {}
    """Further estimates in the units of y, by name."""
    departures: Mapping[str, str] = {}
    """The warning message of each departure from R that `irls` does not record, by name."""
    details: Mapping[str, Any] = {}
    """What only this estimator reports, as plain data in the units of the data."""


class InitialEstimate(NamedTuple):
    """The value of `init`, in the units of the data."""

    coefficients: Any
    scale: float = 0.0
    arguments: Mapping[str, Any] = {}
    """The keyword arguments of the `rlm` call that gave it, if one did."""


class Estimator(Protocol):
    """A method with its options."""

    singular_message: ClassVar[str]
    """R's error for a design matrix without full column rank."""
    requires_full_rank: ClassVar[bool] = True
    follows_mass: ClassVar[bool] = True
    """Whether MASS has this method, so that a fit can differ from R's."""

    @property
    def keeps_zero_weights(self) -> bool:
        """Whether rows of prior weight 0 stay in the fit."""
        return False

    @property
    def uses_initial_weights(self) -> bool:
        return False

    @property
    def plain_irls(self) -> IrlsOptions | None:
        """The options, if a regular fit is IRLS from least squares and nothing else."""
        return None

    def fit(self, problem: Problem) -> EstimatorResult: ...


@dataclass(frozen=True, kw_only=True)
class IrlsEstimator(Estimator):
    """A method of `rlm`: a start, and the options of IRLS."""

    name: ClassVar[str]
    result_class: ClassVar[str] = "Fit"
    """The name under which `pyrlm` exports the class of its fits."""
    singular_message: ClassVar[str] = "'x' is singular: singular fits are not implemented in 'rlm'"
    covariance_kinds: ClassVar[tuple[str, ...]] = ("XtX", "XtWX")
    """The values of `kind` besides the sandwiches: formulas in `inference.selection`."""

    irls: IrlsOptions
    init: InitialEstimate | None = None

    @classmethod
    def from_options(cls, options: dict[str, Any], emit_warning: WarningCallback) -> Self:
        """Validate the keyword arguments in `options`, and remove those that the method uses."""
        raise NotImplementedError

    @property
    def keeps_zero_weights(self) -> bool:
        return self.follows_mass and self.irls.strict_r

    @property
    def uses_initial_weights(self) -> bool:
        return self.irls.criterion == WEIGHT_CHANGE

    @property
    def default_covariance(self) -> str:
        """The name of a formula in `inference.selection`."""
        return "XtX" if self.irls.strict_r else "XtX or XtWX"

    @property
    def has_r_result(self) -> bool:
        """Whether some R package has this method, so that inference can differ from R's."""
        return self.follows_mass

    @property
    def default_cluster_covariance(self) -> str:
        return "HC0" if self.follows_mass and self.irls.strict_r else "CR3"

    @property
    def r_squared_correction(self) -> float | None:
        """The constant γ of the robust R², if it is not the exact one of the loss."""
        return None

    def describe_unused_option(self, option: str) -> str:
        return f"'{option}' has no effect in this {self.name} fit"

    def get_loss(self, blend: float) -> Loss:
        """Return the final loss of a fit, given the `blend` of that loss."""
        return self.irls.loss

    def adapt_to_resampling(self, coefficients: FloatArray, has_initial_weights: bool) -> Self:
        """Return the estimator for the bootstrap samples of a fit with these `coefficients`."""
        return self

    def _equilibrate_init(self, backend: AnyBackend) -> tuple[FloatArray, float]:
        """Return the coefficients and the scale of `init` in the units of `backend`."""
        assert self.init is not None
        start = self.init.coefficients * backend.column_scales[:-1] / backend.column_scales[-1]
        if not math.isfinite(np.abs(start) @ backend.column_max_abs[:-1]):
            raise ValueError("'init' is so large that its fitted values overflow")
        return start, self.init.scale / backend.column_scales[-1]

    def _iterate(self, problem: Problem, start: FloatArray, scale: float, old: Any) -> IrlsResult:
        """Prepare the backend, and run IRLS: past R's default `maxit`, if that is material."""
        backend, compares_weights = problem.backend, self.irls.criterion == WEIGHT_CHANGE
        if not isinstance(backend, Block):
            needs_median = self.irls.scale_update == MAD_SCALE
            backend.set_hints(needs_median=needs_median, needs_weight_change=compares_weights)
        if compares_weights:
            reweight_and_factor(backend, problem.initial_weights)
        result = run_irls(backend, self.irls, start, scale, old)
        if not result.converged and self.irls.can_exceed_maxit:
            return continue_past_maxit(backend, self.irls, problem.prior_factor, result)
        return result

    def _finalize(self, problem: Problem, result: IrlsResult) -> IrlsResult:
        if result.scale == 0:
            result = finalize_exact_fit(problem.backend, self.irls, result, problem.prior_factor)
        if not self.irls.strict_r:
            check_precision_loss(problem.backend, result)
        return result
