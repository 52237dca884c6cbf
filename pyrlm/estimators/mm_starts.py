"""The starts of MM: R's subset search, or a minimum of the S objective."""

from typing import NamedTuple

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import drop_case_weights, select_order_statistic, update_residuals
from pyrlm.backends.protocol import AnyBackend
from pyrlm.errors import SingularError
from pyrlm.estimators.s_tau import SEstimator
from pyrlm.losses import K0, Loss
from pyrlm.rng import RRandom
from pyrlm.solvers.convergence import FITTED_CHANGE
from pyrlm.solvers.exact_fit_selection import interpolates_all_rows
from pyrlm.solvers.irls import ONE_STEP_SCALE, IrlsOptions, IrlsResult, run_irls
from pyrlm.solvers.roundoff import bound_roundoff
from pyrlm.solvers.scale import MScale, compute_mad, solve_m_scale
from pyrlm.solvers.subset_search import ALL_SINGULAR, SubsetSearchResult

DEFAULT_S = SEstimator.from_options({})
SINGULAR_SUBSETS_MESSAGE = (
    f'R stops with "{ALL_SINGULAR}", as it often does with rare factor levels. This fit starts '
    "from an S estimate, whose subsets are never singular"
)
_REFINEMENT_MAXIT, _REFINEMENT_ACC = 100, 1e-4  # the error in the scale is about its square
_EXACT_FIT_SEARCH = SEstimator.from_options({"c0": K0, "breakdown": 0.5, "maxit": 20, "acc": 1e-4})


class Start(NamedTuple):
    coefficients: FloatArray
    scale: float
    search: SubsetSearchResult | None = None
    """R's search, if that gave the start."""


def count_cases(backend: AnyBackend) -> float:
    """Return the sum of the case weights, or the number of rows if that is larger."""
    return max(float(backend.n), backend.weight_sum)


def correct_for_coefficients(backend: AnyBackend, equation: MScale) -> MScale:
    """Return `equation` with its right side times (n − p)/n, as in R's start of MM."""
    fraction = 1 - backend.p / count_cases(backend)
    return equation._replace(target_mean_loss=equation.target_mean_loss * fraction)


def solve_start_scale(
    backend: AnyBackend, equation: MScale, coefficients: FloatArray, guess: float
) -> float:
    """Return MM's scale at `coefficients`. That of S is far too small unless n ≫ p."""
    update_residuals(backend, coefficients)
    corrected = correct_for_coefficients(backend, equation)
    return float(solve_m_scale(backend, corrected, coefficients, guess))


def descend_start_scale(
    backend: AnyBackend, equation: MScale, start: Start, maxit: int, acc: float
) -> IrlsResult:
    """Run IRLS from `start` towards a local minimum of MM's scale, as R refines its subset."""
    options = IrlsOptions(
        loss=Loss(family=equation.family, c=equation.c), criterion=FITTED_CHANGE, maxit=maxit,
        acc=acc, scale_update=ONE_STEP_SCALE, equation=correct_for_coefficients(backend, equation),
    )  # fmt: skip
    return run_irls(backend, options, start.coefficients, start.scale, start.coefficients)


def _convert_s_fit(backend: AnyBackend, equation: MScale, fit: FloatArray, scale: float) -> Start:
    """Return the start of MM from the coefficients `fit` and the positive `scale` of S or τ."""
    start = Start(coefficients=fit, scale=solve_start_scale(backend, equation, fit, scale))
    descent = descend_start_scale(backend, equation, start, _REFINEMENT_MAXIT, _REFINEMENT_ACC)
    fit, scale = descent.coefficients, descent.scale
    return Start(coefficients=fit, scale=scale and solve_start_scale(backend, equation, fit, scale))


def find_s_start(backend: AnyBackend, estimator: SEstimator, rng: RRandom) -> Start:
    minimum = estimator.find_minimum(backend, rng)
    fit, scale = minimum.coefficients, minimum.scale
    if scale == 0:
        return Start(coefficients=fit, scale=0.0)
    return _convert_s_fit(backend, estimator.irls.equation, fit, scale)


def convert_init(
    backend: AnyBackend, estimator: SEstimator, fit: FloatArray, scale: float
) -> Start:
    """Return the start from an S or τ `fit` of `estimator`, which may be of other rows."""
    if scale > 0:
        return _convert_s_fit(backend, estimator.irls.equation, fit, scale)
    update_residuals(backend, fit)
    mad = compute_mad(backend, 0.0)
    if mad > bound_roundoff(backend, fit, mad):
        raise ValueError("'init' is an exact fit, but not of these data, so it gives no scale")
    return Start(coefficients=fit, scale=0.0)


def replace_singular_search(backend: AnyBackend) -> Start:
    """The departure "singular subsets": start from S where every subset of R's was singular."""
    if count_cases(backend) <= 2 * backend.p:
        raise SingularError(
            f"{ALL_SINGULAR}, and an S start needs more than {2 * backend.p} rows for {backend.p} "
            f"coefficients, where there are {backend.n}. Use fewer columns"
        )
    return find_s_start(backend, DEFAULT_S, RRandom(1))


def improve_exact_start(backend: AnyBackend, start: Start, strict_r: bool) -> Start:
    """With singular subsets, R's search seldom finds the best exact fit; the S search does."""
    assert start.search is not None
    backend, fit = drop_case_weights(backend), start.search.coefficients
    update_residuals(backend, fit)
    if not strict_r and is_trivial_exact_fit(backend, start):
        raise ValueError(
            f"MM needs at least {2 * backend.p} rows for {backend.p} coefficients, and there are "
            f"{backend.n}: a fit through any {backend.p} of them has a scale of 0. "
            "Use fewer columns"
        )
    if start.search.sing and backend.n > 2 * backend.p and not interpolates_all_rows(backend, fit):
        minimum = _EXACT_FIT_SEARCH.find_minimum(backend, RRandom(1), fit)
        fit = minimum.coefficients if minimum.scale == 0 else fit
    return start._replace(coefficients=fit)


def is_trivial_exact_fit(backend: AnyBackend, start: Start) -> bool:
    """R's search accepts a fit through over half the rows as exact, even through only p rows."""
    if start.scale > 0 or not backend.p < backend.n < 2 * backend.p:
        return False
    backend, fit = drop_case_weights(backend), (start.search or start).coefficients
    update_residuals(backend, fit)
    next_residual, _ = select_order_statistic(backend, backend.p + 1.0, 0.0)
    return bool(next_residual > bound_roundoff(backend, fit, next_residual))
