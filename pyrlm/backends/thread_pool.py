"""The threads of one call. None outlives the call, so the process can fork safely afterwards."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, Self

from pyrlm.limits import MAX_THREADS
from pyrlm.validation.scalars import validate_integer


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`: −1 is every core, −2 all but one, and so on.

    The default is every core, up to ``OMP_NUM_THREADS``; inside a worker thread or process, whose
    siblings use the other cores, it is 1.
    """
    core_count = os.process_cpu_count() or 1
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, core_count + 1 + n_jobs)
    if threading.current_thread() is not threading.main_thread():
        return 1
    if multiprocessing.parent_process() is not None:
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(core_count, int(limit))) if limit.isdecimal() else core_count


def validate_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and validate_integer("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS) == 0:
        raise ValueError("'n_jobs' must be a number of threads, or -1 for every core, not 0")
    return None if n_jobs is None else int(n_jobs)


class ThreadPool:
    """A pool in which the calling thread also works. The other threads start on first use.

    A pass can take 100 µs, which is about the overhead of a `concurrent.futures` task.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._threads: list[threading.Thread] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._threads:
            for _thread in self._threads:
                self._jobs.put(None)
            for thread in self._threads:
                thread.join()

    def _start_threads(self) -> list[threading.Thread]:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = []
        for _ in range(resolve_thread_count(self._n_jobs) - 1):
            thread = threading.Thread(target=self._run_jobs, daemon=True)
            thread.start()
            self._threads.append(thread)
        return self._threads

    def _run_jobs(self) -> None:
        for job in iter(self._jobs.get, None):
            job()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return ``function(item)`` for each item. An exception cancels the remaining items."""
        threads = (
            self._start_threads() if len(items) > 1 and self._threads is None else self._threads
        )
        if not threads or len(items) < 2:
            return [function(item) for item in items]

        results: list[Any] = [None] * len(items)
        indices = iter(range(len(items)))
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def run_items() -> None:
            try:
                for index in indices:
                    results[index] = function(items[index])
                    outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)
                for _ in indices:
                    pass

        for _ in range(min(len(threads), len(items) - 1)):
            self._jobs.put(run_items)
        run_items()
        for _ in items:  # a thread that wakes too late to take an item is not awaited
            if (error := outcomes.get()) is not None:
                raise error
        return results
