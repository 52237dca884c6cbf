"""Ranking of starts, and their local minima, under the S or τ objective on given rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.dispatch import reweight_and_factor, update_residuals
from pyrlm.backends.memory import MemoryBackend, estimate_iteration_cost, get_block
from pyrlm.backends.protocol import AnyBackend
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.linalg.batched import fit_nonsingular_subsets
from pyrlm.linalg.wls import drop_aliased_columns
from pyrlm.losses import HARD_REJECTION
from pyrlm.rng import RRandom
from pyrlm.solvers.descent import LocalMinimum, Shortlist, find_local_minimum, update_shortlist
from pyrlm.solvers.irls import ONE_STEP_SCALE, IrlsOptions, compute_tau_loss
from pyrlm.solvers.scale import compute_zero_tolerance
from pyrlm.workspace import Block

get_objective = attrgetter("objective")

_MAX_COMPILED_COST, _MAX_COST_PER_BATCH = 8e6, 1.2e8


@dataclass(frozen=True, kw_only=True)
class LocalSearch:
    rows: AnyBackend
    options: IrlsOptions
    max_roundoff: float
    """The largest roundoff that an exact fit can have."""
    pool: ThreadPool

    @cached_property
    def block(self) -> Block:
        return get_block(self.rows)

    @cached_property
    def iteration_cost(self) -> int:
        return estimate_iteration_cost(self.rows.n, self.rows.p)

    @cached_property
    def backend(self) -> AnyBackend:
        """A loop of expensive iterations is interpreted, so that Python handles Ctrl-C."""
        if isinstance(self.rows, Block) and self.iteration_cost > _MAX_COMPILED_COST:
            return MemoryBackend(self.rows, self.pool)
        return self.rows

    def limit_start_count(self, start_count: int) -> int:
        """Cap `start_count` at ``_MAX_COST_PER_BATCH / iteration_cost``, but at no less than 2."""
        return min(start_count, max(int(_MAX_COST_PER_BATCH / self.iteration_cost), 2))

    def select_subset_starts(
        self, indices: IntArray, count: int, keep_count: int, iterations: int, rng: RRandom
    ) -> FloatArray:
        """Fit up to `count` subsets of `indices`; return the best after a few `iterations`."""
        options = self.options._replace(scale_update=ONE_STEP_SCALE, maxit=iterations)
        seed = int(rng.runif(1)[0] * 2**32)
        starts = fit_nonsingular_subsets(self.block, indices, self.limit_start_count(count), seed)
        _, fits = self._build_shortlist(options, starts, keep_count, 0.0)
        return fits

    def rank_fits(self, fits: FloatArray, keep_count: int, guess: float) -> tuple[FloatArray, ...]:
        """Return the lowest objectives of `fits`, and those fits. `guess` estimates their scale."""
        return self._build_shortlist(self.options._replace(maxit=0), fits, keep_count, guess)

    def _build_shortlist(
        self, options: IrlsOptions, starts: FloatArray, size: int, scale_guess: float
    ) -> tuple[FloatArray, FloatArray]:
        objectives, fits = np.full(size, math.inf), np.empty((size, self.rows.p))
        shortlist = Shortlist(objectives=objectives, scales=np.zeros(size), fits=fits)
        update_shortlist(self.backend, options, self.max_roundoff, starts, scale_guess, shortlist)
        is_filled = objectives < math.inf
        return objectives[is_filled], fits[is_filled]

    def _descend(self, start: FloatArray, known: FloatArray, bound: float) -> LocalMinimum:
        return find_local_minimum(
            self.backend, self.options, self.max_roundoff, start, known, bound
        )

    def find_minima(self, starts: Iterable[FloatArray], keep_count: int) -> list[LocalMinimum]:
        """Return up to `keep_count` distinct local minima from `starts`, best first."""
        minima: list[LocalMinimum] = []
        known = np.empty((0, self.rows.p))
        for start in starts:
            bound = minima[-1].objective if len(minima) == keep_count else math.inf
            minimum = self._descend(start, known, bound)
            if minimum.objective < bound and not (minima and is_same_minimum(minimum, minima[0])):
                minima = sorted([*minima, minimum], key=get_objective)[:keep_count]
                known = np.vstack([known, minimum.coefficients])
        return minima

    def improve_minimum(self, best: LocalMinimum, start: FloatArray) -> LocalMinimum:
        """Return the local minimum from `start` if it is lower than `best`, and else `best`."""
        minimum = self._descend(start, best.coefficients[None], best.objective)
        is_lower = minimum.objective < best.objective and not is_same_minimum(minimum, best)
        return minimum if is_lower else best

    def update_weights(self, minimum: LocalMinimum) -> FloatArray:
        """Store the residuals and weights of `minimum`, and return their factor."""
        backend, options, fit, scale = (
            self.backend,
            self.options,
            minimum.coefficients,
            minimum.scale,
        )
        update_residuals(backend, fit)
        if scale == 0:
            loss = HARD_REJECTION
            scale = compute_zero_tolerance(backend, fit, options.equation.target_mean_loss)
        else:
            loss = compute_tau_loss(backend, options, scale) if options.is_tau else options.loss
        factor = reweight_and_factor(backend, loss, scale)
        drop_aliased_columns(factor)
        return factor


def is_same_minimum(first: LocalMinimum, second: LocalMinimum) -> bool:
    """Return whether the objectives agree to the tolerance of the search's descents."""
    return math.isclose(first.objective, second.objective, rel_tol=2e-8)
