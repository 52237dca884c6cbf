"""The multistart search for the global minimum of the S or τ objective.

It works on all rows, or on a sample of a few thousand. In each round, exact fits to random subsets
get two cheap iterations, the best few descend to local minima, and exchange moves improve the
lowest. Rounds continue until enough of them agree. The final descents use all rows.

References
----------
Salibián-Barrera and Yohai (2006), A fast algorithm for S-regression estimates; Salibián-Barrera,
Willems and Zamar (2008), The fast-τ estimator for regression. Journal of Computational and
Graphical Statistics 15(2) and 17(3).
"""

import math
from dataclasses import replace

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import reweight_and_factor, take_rows
from pyrlm.backends.memory import MemoryBackend
from pyrlm.backends.protocol import AnyBackend
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.errors import OVERFLOW
from pyrlm.linalg.triangular import compute_distance
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import Loss
from pyrlm.rng import RRandom
from pyrlm.solvers import starting_values
from pyrlm.solvers.descent import LocalMinimum
from pyrlm.solvers.exact_fit_selection import compute_max_roundoff
from pyrlm.solvers.exchanges import break_ties_by_median, improve_by_exchanges
from pyrlm.solvers.irls import IrlsOptions, IrlsResult, check_precision_loss, run_irls
from pyrlm.solvers.local_search import LocalSearch, get_objective, is_same_minimum
from pyrlm.solvers.subsampling import sample_rows, select_important_rows

_MIN_ROUNDS, _MAX_ROUNDS = 4, 200
_SHORTLIST_SIZE, _FINAL_STARTS, _MINORITY_SUBSETS = 4, 4, 60
_SEARCH_ACC, _SEARCH_MAXIT = 1e-5, 200
_ROUND_BUDGET = 1e7  # divided by the cost of an iteration, it caps the rounds


def find_global_minimum(
    backend: AnyBackend, options: IrlsOptions, rng: RRandom, *extra_starts: FloatArray
) -> IrlsResult:
    """Return the S or τ estimate. `backend` then holds its residuals and weights."""
    _check_row_count(backend, options)
    sample_size = max(2048, 60 * backend.p)
    if is_sampled := backend.n > 2 * sample_size:
        important = select_important_rows(backend, reweight_and_factor(backend))
        sample = sample_rows(backend, important, sample_size, rng)
    else:
        sample = take_rows(backend, np.arange(backend.n))
    search = LocalSearch(
        rows=sample,
        options=options._replace(acc=_SEARCH_ACC, maxit=_SEARCH_MAXIT),
        max_roundoff=compute_max_roundoff(sample),
        pool=backend.pool if isinstance(backend, MemoryBackend) else ThreadPool(1),
    )
    best, *others = _run_rounds(search, rng, extra_starts)
    best = break_ties_by_median(search, best)

    if is_sampled:
        starts = [minimum.coefficients for minimum in (best, *others)][:_FINAL_STARTS]
        starts += _find_minority_fits(search, best, rng)
    else:  # repeat the descent at the final tolerance, to record `conv` and `scale_path`
        starts = [best.start]
    final_search = replace(search, rows=backend, options=options._replace(maxit=options.maxit - 1))
    if is_sampled or best.scale > 0:
        (best,) = _require_minima(final_search.find_minima(starts, keep_count=1))
    # `best.scale` solves the equation for these coefficients, so one plain iteration ends the fit.
    fit = best.coefficients
    result = run_irls(backend, options._replace(maxit=1), fit, best.scale, fit)
    if result.scale == 0:
        final_search.update_weights(best._replace(scale=0.0))
    result = result._replace(
        conv=np.concatenate([best.conv, result.conv]),
        scale_path=np.concatenate([best.scale_path, result.scale_path]),
        converged=best.converged or result.converged,
    )
    if not options.strict_r:
        check_precision_loss(backend, result)
    return result


def _check_row_count(backend: AnyBackend, options: IrlsOptions) -> None:
    p, row_count = backend.p, max(backend.n, backend.weight_sum)
    if row_count <= (min_count := p / (1 - options.equation.target_mean_loss)):
        raise ValueError(
            f"S and tau need more than {min_count:.4g} rows for {p} coefficients, and there are "
            f"{row_count:g}: a fit through any {p} of them would have a scale of 0. "
            "Use fewer columns or a lower 'breakdown'"
        )


def _require_minima(minima: list[LocalMinimum]) -> list[LocalMinimum]:
    if not minima:
        raise ValueError(OVERFLOW)
    return minima


def _run_rounds(
    search: LocalSearch, rng: RRandom, extra_starts: tuple[FloatArray, ...]
) -> list[LocalMinimum]:
    """Return the distinct local minima of all rounds, best first."""
    block, breakdown = search.block, search.options.equation.target_mean_loss
    prior_factor, group_size = reweight_and_factor(block), max(160, 10 * block.p)
    important = select_important_rows(block, prior_factor) if block.n > 2 * group_size else None
    subset_count = starting_values.choose_subset_count(block.n, block.p, breakdown) // _MIN_ROUNDS
    max_rounds = min(int(_ROUND_BUDGET / search.iteration_cost), _MAX_ROUNDS)

    least_squares, _ = solve_factor(prior_factor)
    starts = [*extra_starts, least_squares, starting_values.fit_central_rows(block)]
    minima: list[LocalMinimum] = []
    round_results: list[tuple[LocalMinimum, LocalMinimum]] = []  # before and after exchange moves
    for round_count in range(1, max(max_rounds, _MIN_ROUNDS) + 1):
        group = block if important is None else sample_rows(block, important, group_size, rng)
        pool, group_search = starting_values.build_sampling_pool(group), replace(search, rows=group)
        starts.extend(
            group_search.select_subset_starts(pool, subset_count, _SHORTLIST_SIZE, 2, rng)
        )
        (best, *others), starts = _require_minima(search.find_minima(starts, _SHORTLIST_SIZE)), []

        # Exchange moves from a minimum of an earlier round would repeat that round's work.
        improved = next((new for old, new in round_results if is_same_minimum(best, old)), None)
        if improved is None:
            is_useful = (
                max_rounds > _MIN_ROUNDS or not minima or best.objective < minima[0].objective
            )
            improved = improve_by_exchanges(search, best, rng) if is_useful else best
        round_results.append((best, improved))
        minima = sorted([*minima, best, *others, improved], key=get_objective)
        # The more rounds disagree, the more of them must reach the lowest minimum.
        agreement_count = sum(is_same_minimum(new, minima[0]) for _, new in round_results)
        miss_count = round_count - agreement_count
        required_count = _MIN_ROUNDS + min(miss_count, _MIN_ROUNDS + miss_count // 4)
        if agreement_count >= required_count or minima[0].objective == -1:  # −1: every r is zero
            break
    return [m for i, m in enumerate(minima) if i == 0 or not is_same_minimum(m, minima[i - 1])]


def _find_minority_fits(search: LocalSearch, best: LocalMinimum, rng: RRandom) -> list[FloatArray]:
    """Return fits far from `best` with slightly too few inliers, perhaps only in the sample."""
    block, equation = search.block, search.options.equation
    target = min(equation.target_mean_loss + 2.5 / math.sqrt(block.n), 0.99)  # five standard errors
    options = search.options._replace(
        loss=Loss(family=equation.family, c=equation.c),
        equation=equation._replace(target_mean_loss=target),
        is_tau=False,
        acc=1e-2,
    )
    factor, radius = search.update_weights(best), 0.5 * best.scale * math.sqrt(block.weight_sum)
    pool = starting_values.build_biased_pool(starting_values.find_downweighted_rows(block))
    search = replace(search, options=options)
    starts = search.select_subset_starts(pool, _MINORITY_SUBSETS, _SHORTLIST_SIZE, 0, rng)
    fits = [minimum.coefficients for minimum in search.find_minima(starts, keep_count=2)]
    return [fit for fit in fits if compute_distance(factor, fit, best.coefficients) > radius]
