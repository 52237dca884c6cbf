"""`fit_model`: the one sequence of steps, for every estimator and backend."""

import numpy as np

from pyrlm.array_types import any_dask_array
from pyrlm.backends.blockwise import equilibrate
from pyrlm.backends.dispatch import reweight_and_factor
from pyrlm.backends.memory import MemoryStorage, is_large
from pyrlm.backends.protocol import Storage
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.estimators.base import Estimator, Problem, WarningCallback
from pyrlm.fitting import checks
from pyrlm.fitting.result import FitResult, convert_result
from pyrlm.fitting.small_fit import fit_small_problem
from pyrlm.jit.decorators import is_cached
from pyrlm.losses import LEAST_SQUARES, STORED_WEIGHTS
from pyrlm.model_data.single import ModelData
from pyrlm.rng import RRandom
from pyrlm.solvers.irls import run_irls
lazy from pyrlm.backends.dask.storage import DaskStorage

# With an empty cache, the first fit of a process interprets the solvers, which gives the same
# numbers. A script that fits once then compiles only the kernels.
_cold_starts = map(lambda solver: not is_cached(solver), [run_irls])  # noqa: C417


def fit_model(
    data: ModelData,
    estimator: Estimator,
    are_case_weights: bool,
    rng: RRandom,
    emit_warning: WarningCallback,
    pool: ThreadPool,
) -> tuple[ModelData, FitResult]:
    """Fit `data`. Returns a copy of `data` that the caller cannot change, and the result."""
    checks.check_shape(data, estimator)
    arrays, is_cold = (data.x, data.y, data.weights, data.w), next(_cold_starts, False)
    is_on_dask, plain_irls = any_dask_array(*arrays), estimator.plain_irls
    is_small = not (is_on_dask or is_cold or is_large(*data.x.shape))
    if is_small and plain_irls and data.w is None:
        fitted = fit_small_problem(data, plain_irls, are_case_weights)
        if fitted is not None:
            return fitted

    # Validation and equilibration
    if data.w is not None and not estimator.uses_initial_weights:
        emit_warning("'w' has no effect here: it weights the least-squares start")
    storage: Storage = DaskStorage(*arrays) if is_on_dask else MemoryStorage(*arrays, pool, is_cold)
    checks.check_values(data, storage.get_column_max_abs())
    if equilibrate(storage):
        checks.check_dynamic_range(data._replace(x=storage.x, y=storage.y))
    data = data._replace(x=storage.x, y=storage.y, weights=storage.weights, w=storage.w)
    backend = storage.create_backend()
    prior_factor = reweight_and_factor(backend)
    aliasing = checks.check_rank(data, estimator, prior_factor)

    # Prior weights
    is_used = None
    if data.weights is not None:
        weight_sum, row_count = storage.sum_prior_weights()
        if row_count < backend.n and not estimator.keeps_zero_weights:
            is_used = data.weights > 0
        row_count = backend.n if is_used is None else row_count
        checks.check_weights(estimator, are_case_weights, weight_sum, row_count, backend.p)
        storage.apply_prior_weights(is_used, are_case_weights)
        equilibrate(storage)
        backend = storage.create_backend()
        prior_factor = reweight_and_factor(backend)

    # Estimation, and conversion to the units and rows of the data
    problem = Problem(
        backend=backend,
        prior_factor=prior_factor,
        initial_weights=LEAST_SQUARES if data.w is None else STORED_WEIGHTS,
        prior_weights=data.weights,
        aliasing=aliasing,
        rng=rng,
        emit_warning=emit_warning,
    )
    with np.errstate(all="ignore"):  # each step tests its own results
        return data, convert_result(estimator.fit(problem), estimator, problem, storage, is_used)
