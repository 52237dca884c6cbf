"""Fits on a local `distributed` cluster of two worker processes."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker

import pyrlm
from pyrlm.backends.dask import graph
from pyrlm.backends.dask.scheduler import resolve_scheduler
from tests.backends.dask.support import (
    X,
    Y,
    assert_batch_matches_memory,
    assert_dask_matches_memory,
    make_weights,
)


class TestDistributedCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # not a fixed port
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            yield client

    @pytest.mark.parametrize(
        "options",
        [
            {"psi": lambda u: 1 / (1 + u * u / 6), "weights": make_weights("zeros")},
            {"method": "MM", "lqs_control": {"nsamp": 3}},
            {"method": "S"},
            {"method": "tau"},
        ],
    )
    def test_fit_matches_memory(self, client, options):
        assert_dask_matches_memory(X, Y, **options)
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    @pytest.mark.parametrize(("chunk_size", "max_task_count"), [(8000, 2), (240, 5)])
    def test_chunks_of_a_worker_share_a_task(self, client, chunk_size, max_task_count):
        array = da.arange(120.0, chunks=10)[None]
        with dask.config.set({"array.chunk-size": chunk_size}):
            chunks = graph.ChunkedArray(array, resolve_scheduler(array))

        def describe_task(chunk):
            return chunk[0, 0], get_worker().get_current_task()

        first_values, task_keys = zip(*chunks.map(describe_task), strict=True)
        assert first_values == tuple(range(0, 120, 10))
        assert len(set(task_keys)) <= max_task_count
        assert 80 * max(map(task_keys.count, task_keys)) <= chunk_size

    def test_batch_matches_memory(self, client):
        assert_batch_matches_memory()

    def test_fit_survives_spilled_chunks_and_worker_restart(self, client, monkeypatch):
        expected = pyrlm.rlm(da.from_array(X, 75), Y)
        passes, spilled_counts, original_map = [], [], graph.ChunkedArray.map

        def spill_to_disk(dask_worker):
            while dask_worker.data.fast:
                dask_worker.data.evict()
            return len(dask_worker.data.slow)

        def map_with_faults(*arguments):
            passes.append(arguments[1])
            if len(passes) == 4:
                spilled_counts.extend(client.run(spill_to_disk).values())
            if len(passes) == 6:
                keys_by_worker = client.has_what()
                client.restart_workers(
                    [max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))]
                )
            return original_map(*arguments)

        monkeypatch.setattr(graph.ChunkedArray, "map", map_with_faults)
        fit = pyrlm.rlm(da.from_array(X, 75), Y)
        assert len(passes) > 6
        assert sum(spilled_counts) >= 4
        assert np.array_equal(fit.coefficients, expected.coefficients)
        assert fit.s == expected.s
