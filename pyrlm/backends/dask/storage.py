"""Preprocessing of rows in Dask arrays, which stay lazy."""

import math
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import compute
from dask.utils import parse_bytes

from pyrlm.array_types import FloatArray, IntArray, any_dask_array
from pyrlm.backends.dask.backend import DaskBackend
from pyrlm.backends.dask.graph import ChunkedArray, make_task_name, map_lazily
from pyrlm.backends.dask.scheduler import resolve_scheduler
from pyrlm.backends.dask.selection import split_for_exact_sum
from pyrlm.backends.dask.tasks import ChunkTransform, IterationState, build_chunk, iterate_tiles
from pyrlm.backends.memory import scatter_rows
from pyrlm.linalg.equilibration import compute_column_max_abs
from pyrlm.workspace import RESIDUAL, WEIGHT


class ChunkStatistics(NamedTuple):
    column_max_abs: FloatArray
    weight_terms: tuple[float, ...]
    """Terms whose exact sum is that of the prior weights."""
    positive_count: int


class DaskStorage:
    """Implements `Storage`. All arrays get the row chunks of the first Dask array."""

    def __init__(self, x: Any, y: Any, weights: Any, w: Any) -> None:
        n, p = x.shape
        rows = _choose_row_chunks(next(filter(any_dask_array, (x, y, weights, w))).chunks[0], p)
        x, y, weights, w = (_rechunk(array, (rows, (p,))) for array in (x, y, weights, w))
        self.x, self.y, self.weights, self.w = x, y, weights, w
        array = da.blockwise(
            build_chunk, "vi", x, "ij", y, "i",
            weights, None if weights is None else "i", w, None if w is None else "i",
            new_axes={"v": p + (1 if weights is None and w is None else 3)},
            concatenate=True, meta=np.empty((0, 0)), name=make_task_name("load"),
        )  # fmt: skip
        self._chunks = ChunkedArray(array, resolve_scheduler(array))
        self._is_used: Any = None
        self._transform = ChunkTransform(
            p=p, has_case_weights=False, weight_sum=float(n),
            column_max_abs=np.ones(p + 1), column_scales=np.ones(p + 1),
        )  # fmt: skip
        statistics = self._scan_columns()
        self._weight_terms = [*each.weight_terms for each in statistics]
        self._positive_counts = tuple(each.positive_count for each in statistics)

    def _scan_columns(self) -> list[ChunkStatistics]:
        statistics = self._chunks.map(_scan_chunk, self._transform)
        column_max_abs = np.maximum.reduce([each.column_max_abs for each in statistics])
        self._transform = self._transform._replace(column_max_abs=column_max_abs)
        return statistics

    def get_column_max_abs(self) -> FloatArray:
        return self._transform.column_max_abs

    def rescale_columns(self, divisors: FloatArray) -> None:
        self._transform = self._transform._replace(
            column_max_abs=self._transform.column_max_abs / divisors,
            column_scales=self._transform.column_scales * divisors,
            scalings=(*self._transform.scalings, divisors),
        )

    def sum_prior_weights(self) -> tuple[float, int]:
        weight_sum = sum(self._weight_terms)  # NaN if the split overflowed
        return math.inf if math.isnan(weight_sum) else weight_sum, sum(self._positive_counts)

    def apply_prior_weights(self, is_used: Any, are_case_weights: bool) -> None:
        chunks, transform, self._is_used = self._chunks, self._transform, is_used
        if is_used is not None:
            shape = (chunks.array.chunks[0], self._positive_counts)
            used_rows = map_lazily(chunks.array, take_used_rows, chunks=shape)
            self._chunks = ChunkedArray(used_rows, chunks.scheduler)
            self._chunks.source = map_lazily(chunks.source, take_used_rows, chunks=shape)
        if are_case_weights:
            weight_sum = math.fsum(self._weight_terms)
            self._transform = transform._replace(has_case_weights=True, weight_sum=weight_sum)
        else:
            n, scalings = float(self._chunks.array.shape[1]), (*transform.scalings, None)
            self._transform = transform._replace(weight_sum=n, scalings=scalings)
        if is_used is not None or not are_case_weights:
            self._scan_columns()

    def create_backend(self) -> DaskBackend:
        return DaskBackend(self._chunks, self._transform)

    def get_residuals_and_weights(self, backend: DaskBackend) -> tuple[Any, Any]:
        wresid, w = (self._scatter(backend.get_lazy_variable(row)) for row in (RESIDUAL, WEIGHT))
        return wresid, w

    def _scatter(self, values: da.Array) -> Any:
        if self._is_used is None:
            return values
        return da.blockwise(
            scatter_rows, "i", values, "i", self._is_used, "i",
            align_arrays=False, adjust_chunks={"i": self._is_used.chunks[0]}, meta=np.empty(0),
        )  # fmt: skip

    def get_row_indices(self, used_indices: IntArray) -> IntArray:
        indices = da.arange(len(self._is_used), chunks=self._is_used.chunks)
        indices = da.blockwise(
            np.compress, "i", self._is_used, "i", indices, "i",
            adjust_chunks={"i": self._positive_counts}, dtype=np.int64,
        )  # fmt: skip
        return np.array(compute(*(indices[int(index)] for index in used_indices)))


def _choose_row_chunks(given: tuple[int, ...], p: int) -> tuple[int, ...]:
    """Return the `given` chunk sizes, with small ones merged, huge ones split and none empty."""
    max_size = max(parse_bytes(dask.config.get("array.chunk-size")) // (8 * p), 1)
    sizes: list[int] = []
    for size in filter(None, given):
        if sizes and sizes[-1] + size <= max_size // 4:
            sizes[-1] += size
        else:
            count = -(-size // max_size)
            sizes += [(size + i) // count for i in range(count)]
    return tuple(sizes)


def _rechunk(array: Any, chunks: tuple[tuple[int, ...], ...]) -> Any:
    if any_dask_array(array):
        return array.rechunk(chunks[: array.ndim], method="tasks")
    return None if array is None else da.from_array(np.array(array), chunks[: array.ndim], False)


@np.errstate(all="ignore")
def _scan_chunk(chunk: FloatArray, transform: ChunkTransform) -> ChunkStatistics:
    tiles = iterate_tiles(chunk, IterationState(transform=transform))
    weights = chunk[0] if len(chunk) > transform.p + 1 else np.empty(0)
    return ChunkStatistics(
        column_max_abs=np.maximum.reduce([compute_column_max_abs(tile) for tile in tiles]),
        weight_terms=tuple(float(part.sum()) for part in split_for_exact_sum(weights)),
        positive_count=int(np.count_nonzero(weights)),
    )


def take_used_rows(chunk: FloatArray) -> FloatArray:
    """Return the observations of positive prior weight."""
    return chunk.take(np.flatnonzero(chunk[0]), axis=1)
