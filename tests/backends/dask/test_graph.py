"""Laziness, caching, and the number of passes over the chunks."""

import threading

import dask
import dask.array as da
import pytest
from dask.callbacks import Callback

import pyrlm
from pyrlm.backends.dask import graph, tasks
from tests.backends.dask.support import (
    X,
    Y,
    assert_close,
    assert_dask_matches_memory,
    make_outlier_data,
    make_weights,
)
from tests.support import psi_cauchy


def wrap_recording_reads(x, reader_threads):
    def record_read(chunk):
        reader_threads.append(threading.current_thread())
        return chunk

    return da.from_array(x, (100, -1)).map_blocks(
        record_read, meta=x[:0], name=f"read-{id(reader_threads)}"
    )


def test_results_are_lazy_and_source_is_read_once():
    reader_threads = []
    fit = pyrlm.rlm(wrap_recording_reads(X, reader_threads), Y)
    for name in ("x", "w", "wresid", "residuals", "fitted_values"):
        assert isinstance(getattr(fit, name), da.Array), name
    assert len(reader_threads) == 3
    assert threading.main_thread() not in reader_threads


def test_data_larger_than_cache_size_are_reread():
    reader_threads = []
    with dask.config.set({"pyrlm.cache-size": "1kB"}):
        assert_dask_matches_memory(
            X, Y, dask_x=wrap_recording_reads(X, reader_threads), scale_est="Huber"
        )
    assert len(reader_threads) > 30


def test_irls_iteration_takes_two_passes(monkeypatch):
    passes, original_map = [], graph.ChunkedArray.map
    monkeypatch.setattr(
        graph.ChunkedArray,
        "map",
        lambda *arguments: passes.append(arguments[1]) or original_map(*arguments),
    )
    x, y = make_outlier_data(20_000)
    with dask.config.set({"array.chunk-size": "120kB"}):
        fit = pyrlm.rlm(da.from_array(x, 5000), y)
    assert len(passes) == 3 + 2 * len(fit.conv)


@pytest.mark.parametrize(("method", "max_call_count"), [("MM", 80), ("S", 28), ("tau", 29)])
def test_searches_make_few_scheduler_calls(method, max_call_count, monkeypatch):
    monkeypatch.setattr(tasks, "_CELLS_PER_TILE", 2**16)
    x, y = make_outlier_data(100_000)
    graphs = []
    with dask.config.set({"array.chunk-size": "1MB"}), Callback(start=graphs.append):
        fit = pyrlm.rlm(da.from_array(x, 25_000), y, method=method, seed=1)
    assert 2 * len(fit.conv) < len(graphs) <= max_call_count
    expected = pyrlm.rlm(x, y, method=method, seed=1)
    assert len(fit.conv) == len(expected.conv)
    assert_close([*fit.coefficients, fit.s], [*expected.coefficients, expected.s])
    if method == "MM":
        assert fit.start.bestone.tolist() == expected.start.bestone.tolist()


def test_tasks_do_not_mutate_chunks(monkeypatch):
    def build_read_only_chunk(*arrays):
        chunk = tasks.build_chunk(*arrays)
        chunk.flags.writeable = False
        return chunk

    monkeypatch.setattr("pyrlm.backends.dask.storage.build_chunk", build_read_only_chunk)
    assert_dask_matches_memory(X, Y, weights=make_weights("real"), psi=psi_cauchy)
