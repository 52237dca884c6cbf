"""Many responses in a Dask array: each chunk of columns becomes a `MemoryBatch` on a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.model_data.batch import MemoryBatch, flatten_problems
from pyrlm.model_data.single import ModelData


@dataclass(frozen=True, kw_only=True)
class DaskBatch:
    """Implements `BatchData`. The arrays have the shapes that `flatten_problems` takes."""

    x: Any
    responses: Any
    weights: Any
    names: tuple[str, ...] | None
    labels: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.responses.shape[1]), int(self.x.shape[-1])

    def expand_columns(self, values: FloatArray) -> FloatArray:
        return values

    def get_problem(self, index: int) -> ModelData:
        column = slice(index, index + 1)
        x = np.asarray(self.x[column] if self.x.ndim == 3 else self.x)
        weights = self.weights[:, column] if np.ndim(self.weights) == 2 else self.weights
        weights = None if weights is None else np.asarray(weights)
        arrays = flatten_problems(x, np.asarray(self.responses[:, column]), weights)
        return MemoryBatch(arrays=arrays, names=self.names).get_problem(0)

    def map[Result](self, task: Callable[[MemoryBatch, int], Result]) -> list[Result]:
        x, y, weights, names = self.x, self.responses, self.weights, self.names
        # Row chunks must be merged, and a chunk of complete columns must still fit in a worker.
        widths = y.chunks[1]
        if len(y.chunks[0]) > 1:
            limit = da.core.normalize_chunks((-1, "auto"), y.shape, dtype=np.float64)[1][0]
            widths = [
                min(limit, width - start) for width in widths for start in range(0, width, limit)
            ]
        widths = tuple(filter(None, widths))

        def run_on_worker(x: Any, responses: Any, weights: Any, first_index: int) -> Result:
            arrays = flatten_problems(x, responses, weights)
            return task(MemoryBatch(arrays=arrays, names=names), first_index)

        arguments = (
            _split_array(x, widths, 0 if x.ndim == 3 else None),
            _split_array(y, widths, 1),
            _split_array(weights, widths, 1 if np.ndim(weights) == 2 else None),
            np.cumsum((0, *widths))[:-1].tolist(),
        )
        return list(compute(*map(delayed(run_on_worker, traverse=False), *arguments, strict=True)))


def _split_array(array: Any, widths: tuple[int, ...], axis: int | None) -> list[Any]:
    """Return a delayed slice along `axis` for each of the `widths`, or one shared delayed array."""
    if array is None:
        return [None] * len(widths)
    chunks = tuple(widths if i == axis else -1 for i in range(array.ndim))
    if any_dask_array(array):
        array = array.rechunk(chunks, method="tasks")
    else:
        array = da.from_array(array, chunks, name=False)
    slices = list(array.to_delayed().flat)
    return slices * len(widths) if axis is None else slices
