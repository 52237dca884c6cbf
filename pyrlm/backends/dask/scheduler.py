"""The current Dask scheduler, as used for the many passes of one fit."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask import multiprocessing, threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from pyrlm.errors import import_extra

_ALWAYS_PERSISTED_BYTES = 2**26


class Scheduler:
    """A scheduler's `get` function, and its client if it is distributed."""

    def __init__(self, get: Any, is_process_pool: bool = False) -> None:
        self.get, self._is_process_pool = get, is_process_pool
        client = getattr(get, "__self__", None)
        self._client: Any = client if hasattr(client, "scheduler_info") else None

    def should_persist(self, byte_count: float) -> bool:
        """Return whether `byte_count` bytes fit in a quarter of the workers' memory.

        Each pass reads every chunk in turn, so spilling would be slower than recomputing.
        """
        limit = dask.config.get("pyrlm.cache-size", None)
        if limit is not None:
            return bool(byte_count <= parse_bytes(limit))
        if byte_count <= _ALWAYS_PERSISTED_BYTES:
            return True
        if self._client is None:
            memory = import_extra("distributed.system", "dask").MEMORY_LIMIT
        else:
            memory = self._client.scheduler_info()["total_memory"]
        return not memory or byte_count <= memory / 4

    def adapt_to_persisted(self) -> Scheduler:
        """Return the scheduler for persisted chunks, which a pool would pickle for each pass."""
        return Scheduler(threaded.get) if self._is_process_pool else self

    def group_chunks(self, array: da.Array, keys: Sequence[Any]) -> list[list[int]] | None:
        """Partition the indices of `keys`, chunks of the persisted `array`, into tasks.

        On a cluster, scheduling a task costs about as much as running it. So the chunks of a
        worker form one task for each of its threads, of about ``array.chunk-size`` at most.
        Returns None for a local scheduler.
        """
        if self._client is None:
            return None
        distributed = import_extra("distributed", "dask")
        futures = distributed.futures_of(array)
        distributed.wait(futures)
        holders, thread_counts = self._client.who_has(futures), self._client.nthreads()
        indices_by_worker = defaultdict(list)
        for index, key in enumerate(keys):
            indices_by_worker[min(holders.get(key, ()), default=None)].append(index)
        chunk_bytes = array.itemsize * len(array) * max(array.chunks[-1])
        max_size = max(parse_bytes(dask.config.get("array.chunk-size")) // chunk_bytes, 1)
        groups = []
        for worker, indices in indices_by_worker.items():
            thread_count = thread_counts.get(worker, len(indices))
            count = thread_count * -(-len(indices) // (thread_count * max_size))
            groups += [part.tolist() for part in np.array_split(indices, count) if len(part)]
        return groups


def resolve_scheduler(array: da.Array) -> Scheduler:
    """Return the current scheduler. For "processes" it owns one pool, until it is freed."""
    get: Any = get_scheduler(collections=[array])
    if get is not multiprocessing.get or dask.config.get("pool", None):
        return Scheduler(get)
    initializer = dask.config.get("multiprocessing.initializer", None)
    pool = ProcessPoolExecutor(
        dask.config.get("num_workers", None) or CPU_COUNT,
        multiprocessing.get_context(),
        functools.partial(multiprocessing.initialize_worker_process, initializer),
    )

    def get_on_pool(graph: Any, keys: Any, **options: Any) -> Any:
        # Dask warns that it ignores the initializer, which this pool does run.
        with dask.config.set({"multiprocessing.initializer": None} if initializer else {}):
            return multiprocessing.get(graph, keys, pool=pool, **options)

    return Scheduler(get_on_pool, is_process_pool=True)
