"""The timing protocol, applied to each implementation in a process of its own."""

import multiprocessing
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.registry import BENCHMARKS

PEER_TIMEOUT_SECONDS = 10
"""Timeout for a peer. pyrlm and the R reference have none."""
SLOW_CALL_SECONDS = 1
"""A call of R or of a peer that takes this long is timed once."""
_MIN_SAMPLE_SECONDS = 0.2
_TIMEOUT_MESSAGE = f"over {PEER_TIMEOUT_SECONDS} s"


class Timing(NamedTuple):
    seconds: float
    coefficients: np.ndarray


def time_call(function, always_repeat=False):
    """Return the median seconds per call of `function`, and its result.

    Warm-up calls are followed by at least 3 calls and 0.2 s. A slow first call is itself the
    measurement, unless `always_repeat` is set because the first two may include compilation.
    """

    def time_once():
        start = time.perf_counter()
        result = function()
        return time.perf_counter() - start, result

    seconds, result = time_once()
    if always_repeat:
        time_once()
    elif seconds >= SLOW_CALL_SECONDS:
        return seconds, result
    durations, deadline = [], time.perf_counter() + _MIN_SAMPLE_SECONDS
    while len(durations) < 3 or time.perf_counter() < deadline:
        seconds, _ = time_once()
        durations.append(seconds)
    return statistics.median(durations), result


def time_r_code(benchmark, code, timeout=None):
    """Return the `Timing` of R's `code` on the data of `benchmark`, or a message on timeout."""
    data = benchmark.make_data()
    with tempfile.TemporaryDirectory() as data_directory:
        for name in ("x", "y", "weights", "groups"):
            if (values := getattr(data, name)) is not None:
                path = Path(data_directory, "_".join(map(str, [name, *values.shape])))
                values.astype(float).T.tofile(path)
        script = Path(__file__).with_name("timing.R")
        command = ["Rscript", script, data_directory, benchmark.r_setup or "NULL", code]
        try:
            output = subprocess.check_output(command, timeout=timeout)
        except subprocess.TimeoutExpired:
            return _TIMEOUT_MESSAGE
    seconds, *coefficients = map(float, output.replace(b"NA", b"nan").split())
    return Timing(seconds=seconds, coefficients=np.array(coefficients))


class Worker:
    """A Python process that times benchmarks. A timeout replaces it."""

    def __init__(self):
        self._pool = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool is not None:
            self._pool.terminate()
        self._pool = None

    def _call(self, function, *arguments, timeout=None):
        context = multiprocessing.get_context("spawn")
        self._pool = self._pool or context.Pool(1, warnings.simplefilter, ["ignore"])
        return self._pool.apply_async(function, arguments).get(timeout)

    def time_pyrlm(self, benchmark, n_jobs):
        return self._call(_time_pyrlm_in_worker, BENCHMARKS.index(benchmark), n_jobs)

    def time_peer(self, benchmark, name):
        """Return the `Timing` of the peer `name`, or a message if it times out or raises."""
        if isinstance(code := benchmark.peers[name], str):
            return time_r_code(benchmark, code, PEER_TIMEOUT_SECONDS)
        index = BENCHMARKS.index(benchmark)
        try:
            return self._call(_time_peer_in_worker, index, name, timeout=PEER_TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            self.__exit__()
            return _TIMEOUT_MESSAGE
        except Exception as error:
            return f"raises {type(error).__name__}"


# The workers take an index because a `Benchmark` holds closures, which cannot be pickled.
def _time_pyrlm_in_worker(index, n_jobs):
    benchmark = BENCHMARKS[index]
    function = benchmark.prepare(benchmark.make_data())
    seconds, result = time_call(lambda: function(n_jobs), always_repeat=True)
    return Timing(seconds=seconds, coefficients=np.ravel(getattr(result, "coefficients", [])))


def _time_peer_in_worker(index, name):
    benchmark = BENCHMARKS[index]
    seconds, coefficients = time_call(benchmark.peers[name](benchmark.make_data()))
    return Timing(seconds=seconds, coefficients=np.ravel(coefficients))
