"""The backend for rows in a Dask array.

No task modifies a chunk. The client keeps the state that determines the residuals and weights, and
each task recomputes them, so Dask may move, spill or recompute any chunk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from pyrlm import workspace
from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends import dispatch
from pyrlm.backends.dask import quadrature, selection, tasks
from pyrlm.backends.dask.graph import ChunkedArray, map_lazily
from pyrlm.backends.dask.quadrature import Quadrature
from pyrlm.backends.dask.screening import DaskScreen
from pyrlm.backends.dask.selection import Histogram, Interval
from pyrlm.backends.dask.tasks import ChunkTransform, IterationState, WeightState, run_operation
from pyrlm.backends.memory import is_large
from pyrlm.kernels.moments import accumulate_moments
from pyrlm.kernels.residuals import Change
from pyrlm.linalg import batched
from pyrlm.linalg.wls import NormalEquations
from pyrlm.workspace import RESIDUAL, WEIGHT, Block

_MAX_SAMPLED_ROWS = 2**16
_MAX_GATHERED_CELLS = 2**22
_MAX_COLLECTED_BINS = 2**20  # sent to the client in one round, by all chunks together
_MIN_BINS_PER_CHUNK = 96
_MAX_QUADRATURE_CHUNKS = 256  # each sends up to 200 kB of moments


class _ChunkUpdate(NamedTuple):
    """What a chunk sends about new residuals. The last two are None unless requested."""

    changes: list[Change]
    histogram: Any
    moments: Any


@dataclass
class _SharedState:
    """The state that the views with and without case weights share."""

    coefficients: FloatArray | None = None
    weight_state: WeightState | None = None
    needs_weight_change: bool = False
    residuals: ChunkedArray | None = None
    """The residuals of `coefficients` and the case weights, once a pass has needed only those."""
    sample: FloatArray | None = None
    expected_quantile: float | None = None
    """The level of the quantile that will probably be requested of the next residuals."""
    prefetched: tuple[bool, Interval, list[Histogram]] | None = None
    """The histograms for that quantile, after `has_case_weights` and their interval."""
    breakpoints: tuple[list[float], ...] = ()
    """Those of the last two loss sums of the current residuals, latest first. τ alternates two."""
    quadrature: tuple[bool, Quadrature] | None = None
    """That of the current residuals, after `has_case_weights`."""


class DaskBackend:
    """Implements `Backend` for the chunks of a Dask array."""

    def __init__(self, chunks: ChunkedArray, transform: ChunkTransform, shared: Any = None) -> None:
        self._chunks, self._transform = chunks, transform
        self._shared: _SharedState = shared or _SharedState()
        self.n, self.p = int(chunks.array.shape[1]), transform.p
        self.has_case_weights, self.weight_sum = transform.has_case_weights, transform.weight_sum
        self.column_max_abs, self.column_scales = transform.column_max_abs, transform.column_scales
        self.normal_equations = NormalEquations(self.p, is_large(self.n, self.p))
        self._max_bins = max(_MAX_COLLECTED_BINS // len(chunks.starts), _MIN_BINS_PER_CHUNK)

    def drop_case_weights(self) -> DaskBackend:
        transform = self._transform._replace(has_case_weights=False, weight_sum=float(self.n))
        return DaskBackend(self._chunks, transform, self._shared)

    def set_hints(self, *, needs_median: bool, needs_weight_change: bool) -> None:
        self._shared.needs_weight_change = needs_weight_change
        if needs_median:
            self._shared.expected_quantile = 0.5

    def map_blocks(self, operation: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._chunks.map(run_operation, self._get_state(True), operation, *arguments)

    def map_residuals(self, operation: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared, array = self._shared, self._chunks.array
        if shared.residuals is None:
            height = 1 + (len(array) > self.p + 1)
            state, chunks = self._get_state(False), ((height,), array.chunks[1])
            residuals = map_lazily(array, _compute_residuals, state, height, chunks=chunks)
            shared.residuals = ChunkedArray(residuals, self._chunks.scheduler)
        return shared.residuals.map(_run_on_residuals, self._transform, operation, *arguments)

    def _get_state(self, with_weights: bool) -> IterationState:
        return IterationState(
            transform=self._transform,
            coefficients=self._shared.coefficients,
            weight_state=self._shared.weight_state if with_weights else None,
        )

    def update_residuals(self, coefficients: FloatArray) -> list[Change]:
        """The pass also prefetches histograms and moments, if the last residuals needed them."""
        shared, coefficients, state = self._shared, coefficients.copy(), self._get_state(False)
        if shared.prefetched is not None:
            shared.expected_quantile = shared.prefetched = None
        interval = None
        if shared.expected_quantile is not None:
            interval = self._estimate_interval(coefficients, shared.expected_quantile)
        edges = quadrature.choose_edges(*shared.breakpoints) if shared.breakpoints else None
        updates = self._chunks.map(
            _update_residuals, state, coefficients, interval, self._max_bins, edges
        )
        shared.coefficients, shared.residuals = coefficients, None
        shared.breakpoints, shared.quadrature = (), None
        if interval is not None:
            shared.prefetched = self.has_case_weights, interval, [u.histogram for u in updates]
        if edges is not None:
            rule = quadrature.build_quadrature(edges, [update.moments for update in updates])
            shared.quadrature = self.has_case_weights, rule
        return [*update.changes for update in updates]

    def sum_losses(self, family: int, cutoff: float) -> list[tuple[float, float]]:
        shared, breakpoints = self._shared, quadrature.list_breakpoints(family, cutoff)
        if breakpoints and len(self._chunks.starts) <= _MAX_QUADRATURE_CHUNKS:
            shared.breakpoints = (breakpoints, *shared.breakpoints[:1])
            had_case_weights, rule = shared.quadrature or (None, None)
            if not (
                rule and had_case_weights == self.has_case_weights and rule.covers(breakpoints)
            ):
                edges = quadrature.choose_edges(*shared.breakpoints)
                moments = self._chunks.map(_compute_moments, self._get_state(False), edges)
                rule = quadrature.build_quadrature(edges, moments)
                shared.quadrature = self.has_case_weights, rule
            if rule.is_accurate(breakpoints):
                return [dispatch.sum_losses(rule.nodes, family, cutoff)]
        return self.map_residuals(dispatch.sum_losses, family, cutoff)

    def map_reweighting(self, operation: Any, loss: Any, scale: float, *args: Any) -> list[Any]:
        shared = self._shared
        state = self._get_state(shared.needs_weight_change)
        results = self._chunks.map(run_operation, state, operation, loss, scale, *args)
        shared.weight_state = WeightState(
            coefficients=shared.coefficients,
            loss=loss,
            scale=scale,
            has_case_weights=self.has_case_weights,
        )
        return results if state.weight_state else [(f, (np.nan, np.nan)) for f, _ in results]

    def _estimate_interval(self, coefficients: FloatArray, quantile_level: float) -> Interval:
        """Return an interval that almost surely contains the quantile, from a sample of rows."""
        shared = self._shared
        count = min(self.n // 64, _MAX_SAMPLED_ROWS, _MAX_GATHERED_CELLS // (self.p + 1))
        if count < 64:
            return Interval()
        if shared.sample is None:
            # Not from R's stream: these rows affect the number of passes, never the result.
            indices = np.sort(np.random.default_rng(0).integers(self.n, size=count))
            shared.sample = self._chunks.gather(indices, np.asarray)
        weights = shared.sample[0] if self.has_case_weights else None
        state = IterationState(transform=self._transform, coefficients=coefficients)
        residuals = tasks.compute_variable(shared.sample, state, RESIDUAL)
        weight_sum = float(count if weights is None else weights.sum())
        sample = selection.wrap_residuals(residuals, weights, weight_sum)
        return selection.estimate_interval(sample, quantile_level)

    def select_order_statistic(self, target: float, guess: float) -> tuple[float, float]:
        shared, quantile_level = self._shared, target / self.weight_sum
        assert shared.coefficients is not None
        had_case_weights, first_interval, histograms = shared.prefetched or (None, Interval(), [])
        if had_case_weights != self.has_case_weights:
            first_interval = self._estimate_interval(shared.coefficients, quantile_level)
            histograms = []
        shared.expected_quantile, shared.prefetched = quantile_level, None

        def collect(interval: Interval) -> list[Histogram]:
            if histograms and interval is first_interval:
                return histograms
            return self.map_residuals(_bin_residuals, interval, self._max_bins)

        return selection.select_from_histograms(collect, first_interval, target, self.weight_sum)

    def take_rows(self, indices: IntArray) -> Block:
        unique, inverse = np.unique(indices, return_inverse=True)
        block = tasks.load_tile(self._chunks.gather(unique, np.asarray), self._transform)
        return workspace.take_rows(block, inverse)

    def fit_subsets(self, subsets: IntArray) -> FloatArray:
        step = max(_MAX_GATHERED_CELLS // (subsets.shape[1] * (self.p + 1)), 1)
        fits = []
        for batch in np.split(subsets, range(step, len(subsets), step)):
            unique, inverse = np.unique(batch, return_inverse=True)
            fits.append(self._chunks.gather(unique, _fit_subsets, self._transform, inverse))
        return np.concatenate(fits)

    def create_screen(self, sample: Block) -> DaskScreen:
        return DaskScreen(sample=sample, chunks=self._chunks, transform=self._transform)

    def get_lazy_variable(self, variable: int) -> da.Array:
        """Return the residuals or weights from the source array, so as not to pin the workers."""
        state, source = self._get_state(variable == WEIGHT), self._chunks.source
        return map_lazily(source, tasks.compute_variable, state, variable, drop_axis=0)


def _update_residuals(
    chunk: FloatArray,
    state: IterationState,
    coefficients: FloatArray,
    interval: Interval | None,
    max_bins: int,
    edges: FloatArray | None,
) -> _ChunkUpdate:
    # By tiles, since a worker returns each large array to the system, and then faults it in again.
    changes, partitions = [], []
    moments: Any = None if edges is None else np.zeros((len(edges), 4))
    for tile in tasks.iterate_tiles(chunk, state):
        changes.append(dispatch.update_residuals(tile, coefficients))
        if interval is not None:
            partitions.append(selection.partition_block(tile, interval))
        if edges is not None:
            accumulate_moments(tile, edges, moments)
    histogram = interval and selection.build_histogram(partitions, interval, max_bins)
    return _ChunkUpdate(changes=changes, histogram=histogram, moments=moments)


def _compute_moments(chunk: FloatArray, state: IterationState, edges: FloatArray) -> FloatArray:
    return quadrature.compute_moments(tasks.iterate_tiles(chunk, state), edges)


def _bin_residuals(block: Block, interval: Interval, max_bins: int) -> Histogram:
    return selection.build_histogram(
        [selection.partition_block(block, interval)], interval, max_bins
    )


def _compute_residuals(chunk: FloatArray, state: IterationState, height: int) -> FloatArray:
    residuals = tasks.compute_variable(chunk, state, RESIDUAL)
    return residuals[None] if height == 1 else np.stack([residuals, chunk[0]])


def _run_on_residuals(
    chunk: FloatArray, transform: ChunkTransform, operation: Any, *args: Any
) -> Any:
    weights = chunk[1] if transform.has_case_weights else None
    return operation(selection.wrap_residuals(chunk[0], weights, transform.weight_sum), *args)


def _fit_subsets(columns: FloatArray, transform: ChunkTransform, subsets: IntArray) -> FloatArray:
    return batched.fit_subsets(tasks.load_tile(columns, transform), subsets)
