"""The covariances of a batch's fits, vectorized, from their coefficients and the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.elementwise import multiply_optional
from pyrlm.fitting.batch_kernel import BatchResultArrays
from pyrlm.fitting.pipeline import fit_model
from pyrlm.inference.inputs import InferenceInputs, collect_inference_inputs, split_prior_weights
from pyrlm.inference.selection import BATCH_KINDS, RESIDUAL_KINDS, compute_covariance
from pyrlm.losses import Loss
from pyrlm.model_data.batch import MemoryBatch, find_complete_rows
from pyrlm.model_data.single import ModelData
from pyrlm.options import FitOptions
from pyrlm.psi import Psi, PythonPsi
from pyrlm.rng import RRandom


class BatchCovariances(NamedTuple):
    values: FloatArray
    """The (m, p, p) matrices, or the (m, p) standard errors; NaN for a problem without a fit."""
    df: FloatArray
    interval_df: FloatArray
    differs_from_r: BoolArray
    warning_messages: dict[str, str]
    """One message for each kind of departure."""


@np.errstate(all="ignore")
def compute_batch_covariances(
    batch: MemoryBatch,
    results: BatchResultArrays,
    options: FitOptions,
    seeds: IntArray,
    kind: str,
    full: bool,
) -> BatchCovariances:
    """Return the matrices if `full`, and otherwise the standard errors."""
    m, p = results.coefficients.shape
    output = BatchCovariances(
        values=np.full((m, p, p) if full else (m, p), np.nan),
        df=np.full(m, np.nan),
        interval_df=np.full(m, np.nan),
        differs_from_r=np.zeros(m, dtype=bool),
        warning_messages={},
    )
    cells: Any
    for group in batch.group_by_size(np.flatnonzero(~np.isnan(results.s))):
        # Each fit with a blended loss has its own ψ.
        is_vectorized = kind in BATCH_KINDS and not results.blend[group].any()
        for indices in [group] if is_vectorized else group[:, None]:
            if kind in BATCH_KINDS or kind in RESIDUAL_KINDS:
                inputs, cells = _gather(batch, indices, results, options, kind), indices
                inputs = inputs if is_vectorized else _unstack(inputs)
            else:
                data, columns = batch.get_columns(int(indices[0]))
                inputs, own = _refit(data, options, int(seeds[indices[0]])), np.arange(p)[columns]
                cells = np.ix_(indices, *[own] * (1 + full))
            covariance = compute_covariance(inputs, kind)
            values = covariance.compute_matrix() if full else covariance.compute_std_errors()
            output.values[cells] = values
            output.df[indices], output.interval_df[indices] = covariance.df, covariance.interval_df
            output.differs_from_r[indices] = covariance.differs_from_r
            output.warning_messages.update(covariance.warning_messages)
    return output


def _refit(data: ModelData, options: FitOptions, seed: int) -> InferenceInputs:
    """Fit a problem again, for a formula that needs more than a batch stores."""
    estimator, are_case_weights = options.estimator, options.are_case_weights
    rng, pool = RRandom(seed), ThreadPool(1)
    data, result = fit_model(data, estimator, are_case_weights, rng, lambda _: None, pool)
    return collect_inference_inputs(data, result, options)


def _unstack(inputs: InferenceInputs) -> InferenceInputs:
    """Return the only fit of a batch. Its `x` has no batch dimension."""
    arrays = {k: v for k, v in inputs._asdict().items() if isinstance(v, np.ndarray) and k != "x"}
    return inputs._replace(**{name: values[0] for name, values in arrays.items()})


def _gather(
    batch: MemoryBatch,
    indices: IntArray,
    results: BatchResultArrays,
    options: FitOptions,
    kind: str,
) -> InferenceInputs:
    x, y, weights = batch.gather_problems(indices)
    is_used = find_complete_rows(x, y, weights)
    if weights is not None and not options.estimator.keeps_zero_weights:
        is_used &= weights > 0
    if not (uses_all := is_used.all()):
        x, y = np.where(np.isnan(x), 0.0, x), np.where(is_used, y, 0.0)
        weights = None if weights is None else np.where(is_used, weights, 0.0)
    roots = None if options.are_case_weights or weights is None else np.sqrt(weights)

    def compute_wresid(coefficients: FloatArray) -> Any:
        fitted = coefficients @ x.T if x.ndim == 2 else (x @ coefficients[:, :, None])[:, :, 0]
        return multiply_optional(y - fitted, roots)

    s, psi = results.s[indices], _wrap_loss(options.estimator.get_loss(results.blend[indices[0]]))
    mask, is_aliased = None if uses_all else is_used, results.is_aliased[indices]
    counts, precisions = split_prior_weights(weights, options.are_case_weights, mask)
    coefficients = results.coefficients[indices]
    inputs = InferenceInputs(
        x=x, coefficients=coefficients, wresid=compute_wresid(coefficients), s=s, psi=psi,
        prior_r_factor=results.prior_r_factor[indices], counts=counts, precisions=precisions,
        is_aliased=is_aliased if is_aliased.any() else None, w=None, estimator=options.estimator,
        is_used=mask, result=None,
    )  # fmt: skip
    if kind != "HC3":  # only its hat values need the weights of the last solve
        return inputs
    u = compute_wresid(results.previous_coefficients[indices]) / np.where(s > 0, s, 1.0)[:, None]
    return inputs._replace(w=multiply_optional(psi(u), inputs.counts))


def _wrap_loss(loss: Loss | PythonPsi) -> Callable[..., Any]:
    if isinstance(loss, PythonPsi):
        return lambda u, deriv=0: loss(u.ravel(), deriv).reshape(u.shape)
    return Psi(loss=loss)
