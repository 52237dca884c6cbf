"""The bootstrap of one fit, as a batch of refits.

References
----------
Davison and Hinkley (1997), Bootstrap Methods and their Application, chapters 5 and 6.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.backends.blockwise import compute_linear_predictor, factor_arrays
from pyrlm.backends.thread_pool import validate_n_jobs
from pyrlm.errors import SingularError, warn
from pyrlm.fitting.batch import fit_batch
from pyrlm.fitting.result import FitResult
from pyrlm.inference.departures import (
    count_nonzero_residuals,
    describe_zero_scale,
    has_rejected_leverage,
)
from pyrlm.inference.inputs import collect_inference_inputs
from pyrlm.limits import MAX_BOOTSTRAP_CASES, MAX_BOOTSTRAP_DRAWS, MAX_CELLS, MAX_SEED
from pyrlm.model_data.batch import BatchInputArrays, MemoryBatch, flatten_problems
from pyrlm.model_data.single import ModelData
from pyrlm.options import FitOptions
from pyrlm.progress import progress_bar
from pyrlm.rng import resolve_rng
from pyrlm.solvers.exact_fit_selection import compute_median_magnitude
from pyrlm.validation.scalars import validate_choice, validate_integer

_CELLS_PER_BATCH = 2**22
_REJECTED_WEIGHT, _OUTLIER_CUTOFF = 0.1, 4.0
_RARE_LEVEL_HINT = ". A draw of rows can miss a rare factor level, which by='residuals' keeps"


class BootstrapResult(NamedTuple):
    draws: FloatArray
    """Shape (draw count, p), with NaN for a draw that failed."""
    estimates: FloatArray
    acceleration: FloatArray
    unconverged_count: int
    is_degenerate: bool = False
    """Whether the fit has a scale of 0 and nonzero residuals, so the draws hide its uncertainty."""

    @property
    def valid_draws(self) -> FloatArray:
        return np.asarray(self.draws[~np.isnan(self.draws[:, 0])])


def run_bootstrap(
    data: ModelData,
    fit: FitResult,
    options: FitOptions,
    draws: Any,
    by: str,
    seed: Any,
    n_jobs: Any,
) -> BootstrapResult:
    max_draws = min(MAX_BOOTSTRAP_DRAWS, MAX_CELLS // len(fit.coefficients))
    draw_count = validate_integer("draws", draws, 2, max_draws)
    by_rows = validate_choice("by", by, ("rows", "residuals")) == "rows"
    if any_dask_array(data.x, fit.wresid):
        raise TypeError("the bootstrap needs a fit in memory; for a Dask fit use vcov('HC0')")
    if fit.is_aliased.any():
        name = data.names[fit.is_aliased.argmax()]
        raise ValueError(f"column {name!r} is aliased in the fit: drop it before the bootstrap")
    used = slice(None) if fit.is_used is None else fit.is_used
    x, y, wresid, w = data.x[used], data.y[used], fit.wresid[used], fit.w[used]
    weights = None if data.weights is None else data.weights[used]
    has_counts = options.are_case_weights and weights is not None and (weights != 1).any()
    counts = weights if has_counts else None
    if not by_rows and counts is not None:
        raise ValueError("a row with a case weight has several residuals to draw: use by='rows'")
    if counts is not None and counts.sum() > MAX_BOOTSTRAP_CASES:
        raise ValueError("the bootstrap draws at most 1e18 cases, and 'weights' sum to more")
    roots = np.ones(len(y)) if weights is None or options.are_case_weights else np.sqrt(weights)
    estimator = options.estimator.adapt_to_resampling(fit.coefficients, data.w is not None)
    options = options._replace(estimator=estimator)

    entropy = resolve_rng(seed).sample(MAX_SEED, 2)
    rng, n_jobs = np.random.default_rng(entropy), validate_n_jobs(n_jobs)
    fitted, n = compute_linear_predictor(x, fit.coefficients), len(y)
    # If y is mostly 0, the roundoff in a fitted value plus a residual would count as data.
    roundoff = 1e-13 * compute_median_magnitude(y) if fit.s == 0 else 0.0
    inputs, is_strict = collect_inference_inputs(data, fit, options), estimator.irls.strict_r
    # With another row's residual, a rejected leverage point would become a good one.
    is_fixed = np.zeros(n, dtype=bool)
    if not (by_rows or is_strict) and fit.s > 0 and has_rejected_leverage(inputs):
        is_fixed = (w < _REJECTED_WEIGHT) & (np.abs(wresid) > _OUTLIER_CUTOFF * fit.s)
    drawable_rows = np.flatnonzero(~is_fixed)

    @np.errstate(all="ignore")  # a draw that overflows fails, and is counted
    def resample(m: int) -> BatchInputArrays:
        if counts is not None:
            drawn_counts = rng.multinomial(round(counts.sum()), counts / counts.sum(), m)
            return flatten_problems(x, np.tile(y, (m, 1)).T, drawn_counts.T)
        rows = drawable_rows[rng.integers(len(drawable_rows), size=(m, n))]
        if by_rows:
            return flatten_problems(
                x[rows], y[rows].T, None if weights is None else weights[rows].T
            )
        rows[:, is_fixed] = np.flatnonzero(is_fixed)
        responses = fitted + np.divide(wresid[rows], roots, out=np.zeros((m, n)), where=roots > 0)
        responses[np.abs(responses) < roundoff] = 0.0
        return flatten_problems(x, responses.T, weights)

    coefficients, converged = np.empty((draw_count, x.shape[1])), np.empty(draw_count, dtype=bool)
    seeds = (entropy[0] + np.arange(draw_count)) % MAX_SEED
    step, error = max(2, _CELLS_PER_BATCH // x.size), ValueError("a coefficient is NaN")
    with progress_bar(draw_count, "draw") as report_progress:
        for start in range(0, draw_count, step):
            part = slice(start, start + step)
            batch = MemoryBatch(arrays=resample(len(seeds[part])), names=data.names)
            result = fit_batch(batch, options, seeds[part], n_jobs, report_progress)
            coefficients[part], converged[part] = (
                result.arrays.coefficients,
                result.arrays.converged,
            )
            coefficients[part][result.arrays.is_aliased.any(axis=1)] = np.nan
            if result.arrays.is_aliased.any():
                name = data.names[result.arrays.is_aliased.any(axis=0).argmax()]
                aliased_error = ValueError(f"column {name!r} is aliased")
                error = error if isinstance(error, SingularError) else aliased_error
            error = result.errors[min(result.errors)] if result.errors else error

    is_valid = ~np.isnan(coefficients[:, 0])
    failures = f"{draw_count - is_valid.sum()} of {draw_count} draws failed"
    hint = _RARE_LEVEL_HINT * (isinstance(error, SingularError) and by_rows and counts is None)
    if is_valid.sum() < 2:
        raise ValueError(f"{failures}: {error}{hint}")
    if not is_valid.all():
        warn(f"{failures} and are left out; for one, {error}{hint}")
    nonzero_count = count_nonzero_residuals(inputs) if fit.s == 0 and not is_strict else 0
    if nonzero_count:
        warn(describe_zero_scale(nonzero_count))
    return BootstrapResult(
        draws=coefficients,
        estimates=fit.coefficients,
        acceleration=_estimate_acceleration(x, roots, wresid, w, counts, by_rows),
        unconverged_count=int((is_valid & ~converged).sum()),
        is_degenerate=bool(nonzero_count),
    )


@np.errstate(all="ignore")
def _estimate_acceleration(
    x: FloatArray, roots: FloatArray, wresid: FloatArray, w: FloatArray, counts: Any, by_rows: bool
) -> Any:
    """Return a sixth of each coefficient's skewness, from the rows' influence in the last solve.

    That takes one pass, where a jackknife would take n more fits.
    """
    x, counts = x * roots[:, None], np.ones(len(w)) if counts is None else counts
    scores = np.divide(w * wresid, counts, out=np.zeros(len(w)), where=counts > 0)
    r_factor = factor_arrays(x, wresid, w)[:, :-1]
    column_scales = np.where(r_factor.any(axis=0), np.abs(r_factor).max(axis=0), 1.0)
    inverse = np.linalg.pinv(r_factor / column_scales)  # an exact fit can give a level no weight
    sensitivities = (x / column_scales) @ inverse @ inverse.T

    def compute_skewness(values: FloatArray) -> Any:
        values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        return (counts @ values**3) / np.maximum(counts @ values**2, 1e-100) ** 1.5

    if by_rows:
        skewness = compute_skewness(sensitivities * scores[:, None])
    else:
        skewness = compute_skewness(sensitivities) * compute_skewness(scores - scores.mean())
        skewness *= float(np.sqrt(len(w)))
    return np.nan_to_num(skewness / 6)


@np.errstate(all="ignore")
def compute_bootstrap_limits(result: BootstrapResult, level: float, is_bca: bool) -> FloatArray:
    """Return the (p, 2) limits of the percentile interval, or of Efron's BCa interval."""
    if result.is_degenerate:
        return np.full((len(result.estimates), 2), np.nan)
    draws, tails = result.valid_draws, np.array([(1 - level) / 2, (1 + level) / 2])
    quantile_levels = np.tile(tails, (draws.shape[1], 1))
    if is_bca:
        below = (draws < result.estimates).mean(0) + (draws == result.estimates).mean(0) / 2
        bias = ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws)))[:, None]
        z = bias + ndtri(tails[0]) * np.array([1, -1])  # the upper tail can round to 1
        quantile_levels = ndtr(bias + z / np.maximum(1 - result.acceleration[:, None] * z, 1e-9))
    pairs = zip(draws.T, quantile_levels, strict=True)
    # "weibull" is order statistic (count + 1)·level, as in Davison and Hinkley.
    return np.array([np.quantile(values, levels, method="weibull") for values, levels in pairs])
