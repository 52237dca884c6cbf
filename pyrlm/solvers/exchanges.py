"""Exchange moves, from one local minimum of the S or τ objective to lower ones nearby.

Random subsets cannot make many independent choices at once, such as which rows to fit in each of
20 small factor levels. These moves keep most of a fit's choices, and change a few.
"""

from pyrlm.rng import RRandom
from pyrlm.solvers.descent import LocalMinimum
from pyrlm.solvers.exact_fit_selection import break_exact_ties
from pyrlm.solvers.local_search import LocalSearch
from pyrlm.solvers.starting_values import (
    build_biased_pool,
    compute_interpolation_steps,
    find_downweighted_rows,
)
from pyrlm.solvers.tie_breaking import find_single_row_directions, move_to_median

_MAX_SWEEPS = 30
_MIN_ROWS_PER_COLUMN = 10  # below this ratio, local minima lie close together
_TIE_TOLERANCE = 1e-6
_RESAMPLED_SUBSETS, _RESAMPLED_STARTS = 100, 5


def improve_by_exchanges(search: LocalSearch, best: LocalMinimum, rng: RRandom) -> LocalMinimum:
    """Return a minimum at least as low as `best`, which no move improves."""
    for _ in range(_MAX_SWEEPS):
        previous = best
        if search.block.n < _MIN_ROWS_PER_COLUMN * search.block.p:
            best = _resample_inliers(search, best, rng)
        if best is previous:
            best = _interpolate_outliers(search, best)
        if best is previous:
            break
    return best


def break_ties_by_median(search: LocalSearch, best: LocalMinimum) -> LocalMinimum:
    """Among minima as low as `best`, select one whose single-row levels are at their medians."""
    if best.scale == 0:
        fit = break_exact_ties(search.block, best.coefficients)
        return best._replace(coefficients=fit, conv=best.conv[:0], scale_path=best.scale_path[:0])
    for direction in find_single_row_directions(search.block, search.update_weights(best)):
        moved = move_to_median(search.block, best.coefficients, direction)
        # A short descent removes the roundoff that a huge outlier left in the other coefficients.
        for minimum in search.find_minima([moved], keep_count=1):
            if minimum.objective <= best.objective * (1 + _TIE_TOLERANCE):
                best = minimum._replace(start=minimum.coefficients)
    return best


def _resample_inliers(search: LocalSearch, best: LocalMinimum, rng: RRandom) -> LocalMinimum:
    """Restart from subsets that consist mostly of the inliers of `best`."""
    search.update_weights(best)
    pool = build_biased_pool(~find_downweighted_rows(search.block))
    for start in search.select_subset_starts(pool, _RESAMPLED_SUBSETS, _RESAMPLED_STARTS, 2, rng):
        best = search.improve_minimum(best, start)
    return best


def _interpolate_outliers(search: LocalSearch, best: LocalMinimum) -> LocalMinimum:
    """Restart from fits that each interpolate one downweighted row of `best`."""
    p, origin, factor = search.block.p, best.coefficients, search.update_weights(best)
    starts = origin + compute_interpolation_steps(search.block, factor, 50 + 10 * p)
    objectives, starts = search.rank_fits(starts, 10 + p, best.scale)

    # Steps that lower the objective at once are mostly independent, so they share one descent.
    combined, min_objective = origin, best.objective
    for start in starts[objectives < min_objective]:
        objective, fit = search.rank_fits((combined + (start - origin))[None], 1, best.scale)
        if len(fit) and objective[0] < min_objective:
            combined, min_objective = fit[0], objective[0]
    if combined is not origin:
        return search.improve_minimum(best, combined)
    for start in starts[: search.limit_start_count(len(starts))]:
        best = search.improve_minimum(best, best.coefficients + (start - origin))
    return best
