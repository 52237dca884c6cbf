"""Task graphs over a Dask array that is read repeatedly, on the current scheduler."""

import uuid
from collections.abc import Callable
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
from dask.base import optimize

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.dask.scheduler import Scheduler


def make_task_name(prefix: str) -> str:
    """Return a unique name. Dask's own would hash the arguments, which is slow and can fail."""
    return f"rlm-{prefix.strip('_')}-{uuid.uuid4().hex}"


class ChunkedArray:
    """A Dask array of shape (variables, n), chunked only along the observations."""

    def __init__(self, array: da.Array, scheduler: Scheduler) -> None:
        self.source = array
        is_persisted = scheduler.should_persist(array.nbytes)
        self.array = array.persist(scheduler=scheduler.get) if is_persisted else optimize(array)[0]
        self.scheduler = scheduler.adapt_to_persisted() if is_persisted else scheduler
        self._graph = dict(self.array.__dask_graph__())
        sizes = np.array(array.chunks[-1])
        self._keys = [(self.array.name, 0, int(i)) for i in np.flatnonzero(sizes)]
        self.starts: IntArray = (np.cumsum(sizes) - sizes)[sizes > 0]
        """The index of the first observation of each chunk that is not empty."""
        self._groups = [[index] for index in range(len(self._keys))]
        if is_persisted:
            self._groups = scheduler.group_chunks(self.array, self._keys) or self._groups

    def map[Result](self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return ``function(chunk, *arguments)`` for each chunk that is not empty."""
        name, call = make_task_name(function.__name__), BoundCall(function, arguments)
        tasks = {
            (name, i): (call.map, [self._keys[index] for index in group])
            for i, group in enumerate(self._groups)
        }
        results = chain.from_iterable(self.scheduler.get(self._graph | tasks, list(tasks)))
        results_by_index = dict(zip(chain.from_iterable(self._groups), results, strict=True))
        return [results_by_index[index] for index in range(len(self._keys))]

    def gather(self, indices: IntArray, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run ``function(array[:, indices], *arguments)`` on one worker, for sorted `indices`."""
        name, result_key = make_task_name("take"), make_task_name("gather")
        parts = np.split(indices, np.searchsorted(indices, self.starts[1:]))
        tasks: dict[Any, Any] = {
            (name, i): (BoundCall(np.take, (part - start, 1)), key)
            for i, (part, start, key) in enumerate(zip(parts, self.starts, self._keys, strict=True))
            if len(part)
        }
        tasks[result_key] = (BoundCall(function, arguments), (np.hstack, list(tasks)))
        return self.scheduler.get(self._graph | tasks, [result_key])[0]


class BoundCall:
    """A function with its trailing arguments, which Dask would otherwise search for keys."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, chunk: FloatArray) -> Any:
        return self._function(chunk, *self._arguments)

    def map(self, chunks: list[FloatArray]) -> list[Any]:
        return [self(chunk) for chunk in chunks]


def map_lazily(
    array: da.Array, function: Callable[..., Any], *args: Any, **layout: Any
) -> da.Array:
    """Return the lazy array of ``function(chunk, *args)``; `layout` is as for ``map_blocks``."""
    name = make_task_name(function.__name__)
    meta = np.empty((0,) * (array.ndim - ("drop_axis" in layout)))
    result: da.Array = array.map_blocks(BoundCall(function, args), name=name, meta=meta, **layout)
    return result
