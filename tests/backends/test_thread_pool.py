"""The thread pool, and the default of `n_jobs`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pyrlm.backends.thread_pool import ThreadPool, resolve_thread_count


def test_default_thread_count_is_one_in_worker_or_under_omp_limit(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(resolve_thread_count, None).result() == 1
        assert pool.submit(resolve_thread_count, 3).result() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert resolve_thread_count(None) == 1


def test_exception_in_task_stops_all_threads():
    initial_thread_count = threading.active_count()
    with pytest.raises(ZeroDivisionError), ThreadPool(3) as pool:
        pool.map(lambda item: 1 / item, range(-50, 50))
    assert threading.active_count() == initial_thread_count
