"""Fitting every problem of a batch, on threads. A failed problem does not stop the others."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import IntArray
from pyrlm.backends.memory import is_large
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.errors import SingularError
from pyrlm.fitting.batch_kernel import BatchResultArrays, fit_regular_problems
from pyrlm.fitting.pipeline import fit_model
from pyrlm.limits import MAX_CELLS, MAX_SEED
from pyrlm.losses import Loss
from pyrlm.model_data.batch import BatchData, BatchInputArrays, MemoryBatch
from pyrlm.options import FitOptions
from pyrlm.progress import progress_bar
from pyrlm.psi import Psi
from pyrlm.rng import RRandom
from pyrlm.solvers.iteration_limit import make_continuation_options
from pyrlm.validation.arrays import check_column_count
from pyrlm.validation.scalars import validate_integer

_CELLS_PER_TASK = 2**16  # some milliseconds; progress and Ctrl-C are handled between tasks


class BatchResult(NamedTuple):
    arrays: BatchResultArrays
    errors: dict[int, ValueError]
    """The error of each problem without a fit, by index."""
    warning_messages: set[str]
    padding_counts: IntArray | int = 0
    """How many aliased columns of each problem are only padding."""

    def get_statuses(self) -> Any:
        statuses = np.where(self.arrays.converged, "converged", "not converged")
        has_lost_column = self.arrays.is_aliased.sum(axis=1) > self.padding_counts
        statuses[self.arrays.converged & has_lost_column] = "lost column"
        for index, error in self.errors.items():
            statuses[index] = "singular" if isinstance(error, SingularError) else "failed"
        return statuses


def fit_batch(
    batch: MemoryBatch,
    options: FitOptions,
    seeds: IntArray,
    n_jobs: int | None,
    report_progress: Callable[[int], object],
) -> BatchResult:
    """Fit each problem with its seed. `report_progress` receives the number newly finished."""
    (m, p), max_row_count = batch.shape, int(batch.arrays.row_counts.max())
    out = BatchResultArrays(
        coefficients=np.full((m, p), np.nan),
        previous_coefficients=np.zeros((m, p)),
        is_aliased=np.zeros((m, p), dtype=bool),
        s=np.full(m, np.nan),
        iteration_counts=np.zeros(m, dtype=np.int64),
        converged=np.zeros(m, dtype=bool),
        differs_from_r=np.zeros(m, dtype=bool),
        prior_r_factor=np.zeros((m, p, p)),
        blend=np.zeros(m),
    )
    result, irls = (
        BatchResult(
            arrays=out,
            errors={},
            warning_messages=set(),
            padding_counts=batch.count_padding_columns(),
        ),
        options.estimator.irls,
    )
    continuation = make_continuation_options(irls)
    task_size = max(1, _CELLS_PER_TASK // (max(max_row_count, 8) * p * max(1, irls.maxit // 20)))

    def run_kernel(inputs: BatchInputArrays, start: int) -> None:
        stop = min(start + task_size, m)
        fit_regular_problems(inputs, start, stop, irls, continuation, options.are_case_weights, out)
        is_fitted = out.iteration_counts[start:stop] * inputs.row_counts[start:stop] > 0
        if (width := inputs.x.shape[1]) < p:  # the other columns are padding
            out.coefficients[start:stop][is_fitted, width:] = 0.0
            out.is_aliased[start:stop][is_fitted, width:] = True
        report_progress(int(np.count_nonzero(is_fitted)))

    def run_pipeline(index: int) -> None:
        try:
            _fit_and_store(batch, index, options, RRandom(int(seeds[index])), result)
        except ValueError as error:
            result.errors[index] = error.with_traceback(None)
        report_progress(1)

    with ThreadPool(n_jobs) as pool:
        is_compilable = options.estimator.plain_irls and isinstance(irls.loss, Loss)
        if is_compilable and not is_large(max_row_count, p):
            for inputs in batch.split_by_width():
                pool.map(partial(run_kernel, inputs), range(0, m, task_size))
        pool.map(run_pipeline, np.flatnonzero(out.iteration_counts == 0).tolist())
    return result


def read_seeds(seed: Any, count: int) -> IntArray:
    if np.ndim(seed) == 0:
        return np.full(count, validate_integer("seed", seed, -MAX_SEED, MAX_SEED))
    if np.shape(seed) != (count,):
        raise ValueError(f"'seed' must be one integer or {count}, but has shape {np.shape(seed)}")
    return np.array([validate_integer("seed", each, -MAX_SEED, MAX_SEED) for each in seed])


def fit_all_problems(
    data: BatchData, options: FitOptions, seeds: IntArray, n_jobs: int | None, shows_progress: bool
) -> BatchResult:
    """Run `fit_batch` on each part of `data`, and concatenate the results."""
    m, p = data.shape
    check_column_count(p)
    if m * p * p > MAX_CELLS:
        raise ValueError(
            f"each fit keeps a p × p factor, and {m:,} of them for {p} columns are over the limit "
            f"of {MAX_CELLS:,} cells: fit fewer at a time"
        )
    # Dask has its own progress bars.
    with progress_bar(m, "fit", shows_progress and isinstance(data, MemoryBatch)) as report:

        def fit_part(batch: MemoryBatch, start: int) -> BatchResult:
            return fit_batch(batch, options, seeds[start : start + batch.shape[0]], n_jobs, report)

        results = data.map(fit_part)
    if len(results) == 1:
        return results[0]
    starts = np.cumsum([0, *(len(result.arrays.s) for result in results)]).tolist()
    fields = zip(*(result.arrays for result in results), strict=True)
    return BatchResult(
        arrays=BatchResultArrays._make(map(np.concatenate, fields)),
        errors={starts[k] + i: e for k, each in enumerate(results) for i, e in each.errors.items()},
        warning_messages={*result.warning_messages for result in results},
    )


def _fit_and_store(
    batch: MemoryBatch, index: int, options: FitOptions, rng: RRandom, batch_result: BatchResult
) -> None:
    data, columns = batch.get_columns(index)
    out, emit_warning = batch_result.arrays, batch_result.warning_messages.add
    if (init := options.estimator.init) is not None and len(init.coefficients) != data.x.shape[1]:
        raise ValueError(
            f"'init' has coefficients for more columns than this problem's {data.names}"
        )
    _, result = fit_model(
        data, options.estimator, options.are_case_weights, rng, emit_warning, ThreadPool(1)
    )
    out.coefficients[index], out.is_aliased[index] = 0.0, True
    out.coefficients[index, columns] = result.coefficients
    out.previous_coefficients[index, columns] = result.previous_coefficients
    out.is_aliased[index, columns] = result.is_aliased
    out.prior_r_factor[index, : len(result.coefficients)][:, columns] = result.prior_r_factor
    out.s[index], out.iteration_counts[index] = result.s, len(result.conv)
    out.converged[index], out.differs_from_r[index] = result.converged, bool(result.r_differences)
    out.blend[index] = result.psi.loss.blend if isinstance(result.psi, Psi) else 0.0
