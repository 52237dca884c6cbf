"""Dask's process scheduler, its query planning, and sparse chunks."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import pyrlm
from tests.backends.dask.support import (
    X,
    Y,
    assert_close,
    assert_dask_matches_memory,
    make_outlier_data,
)
from tests.support import run_python


@pytest.mark.parametrize("cache_size", ["1GB", "1kB"])
def test_process_scheduler_starts_one_pool_and_stops_it(cache_size, monkeypatch):
    pool_sizes, initialize_pool = [], ProcessPoolExecutor.__init__

    def record_pool(pool, max_workers, *arguments, **options):
        pool_sizes.append(max_workers)
        initialize_pool(pool, max_workers, *arguments, **options)

    def psi(u):  # a local function needs cloudpickle
        return 1 / (1 + u * u / 6)

    monkeypatch.setattr(ProcessPoolExecutor, "__init__", record_pool)
    expected, other_children = pyrlm.rlm(X, Y, psi=psi), set(multiprocessing.active_children())
    options = {"pyrlm.cache-size": cache_size, "multiprocessing.initializer": int}
    with dask.config.set(options, scheduler="processes", num_workers=1):
        fit = pyrlm.rlm(da.from_array(X, 100), Y, psi=psi)
    assert pool_sizes == [1]
    assert_close(fit.coefficients, expected.coefficients)
    deadline = time.monotonic() + 60
    while set(multiprocessing.active_children()) - other_children:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_query_planning_raises_error_that_names_it():
    program = """
import dask.array as da, numpy as np, pyrlm, pytest
x, lazy_y = np.arange(9.0), da.arange(9.0)
for fit_data in (pyrlm.rlm, pyrlm.rlm_many):
    with pytest.raises(TypeError, match="'array.query-planning'.* set that option to False"):
        fit_data(x, lazy_y)
"""
    run_python("-c", program, env={"DASK_ARRAY__QUERY_PLANNING": "True"})


class PydataChunk:
    """The interface of the `sparse` package's arrays, which have no `toarray`."""

    def __init__(self, values):
        self.shape, self.ndim, self.dtype = values.shape, values.ndim, values.dtype
        self._values = values

    def __getitem__(self, index):
        return PydataChunk(self._values[index])

    def todense(self):
        return self._values


@pytest.mark.parametrize("chunk_type", [sparse.csr_array, sparse.csc_matrix, PydataChunk])
def test_sparse_chunks_match_memory(chunk_type):
    x = np.maximum(X, 0)
    sparse_x = da.from_array(x, (70, 2)).map_blocks(chunk_type, meta=chunk_type(x[:0, :0]))
    fit, expected = assert_dask_matches_memory(x, Y, dask_x=sparse_x)
    assert_close(fit.vcov(), expected.vcov())
    assert_close(fit.predict(sparse_x), expected.predict(x))
    responses = np.column_stack([Y, make_outlier_data(seed=1)[1]])
    fits = pyrlm.rlm_many(sparse_x, da.from_array(responses))
    assert_close(fits.coefficients, pyrlm.rlm_many(x, responses).coefficients)


def test_sparse_chunk_over_the_cell_limit_raises():
    x = da.zeros((2 * 10**8, 10), chunks=-1).map_blocks(sparse.csr_array)
    with pytest.raises(ValueError, match="sparse 'x' is fitted as dense, and has a chunk of over"):
        pyrlm.rlm(x, da.zeros(len(x)))
