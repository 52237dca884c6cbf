"""Concurrent fits, in threads or processes, equal serial fits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyrlm
from tests.support import run_python

PROGRAM = """
import multiprocessing, sys, numpy as np, pyrlm

def fit_scale(method):
    x, y = np.split(np.random.default_rng(0).normal(size=(60_000, 11)), [10], axis=1)
    return pyrlm.rlm(x, y, method=method, n_jobs=2).s

if __name__ == "__main__":
    expected = [fit_scale(method) for method in ("M", "MM")]  # runs threads before the fork
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(pool.map(fit_scale, ("M", "MM")) == expected)
"""


def test_concurrent_fits_in_threads_match_serial_fits():
    data = pyrlm.datasets.load("hills")
    calls = [(method, seed) for method in ("M", "MM", "S", "tau") for seed in range(12)]

    def compute_residuals(call):
        return pyrlm.rlm("time ~ .", data, method=call[0], seed=call[1], maxit=200).residuals

    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(
            list(pool.map(compute_residuals, calls)), [compute_residuals(call) for call in calls]
        )


@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
def test_fits_in_child_processes_match_parent(start_method, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert run_python("-W", "error", tmp_path / "program.py", start_method).strip() == "True"
