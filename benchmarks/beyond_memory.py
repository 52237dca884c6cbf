"""Fits on Dask: their speed, data larger than the workers' memory, and the loss of a worker.

python benchmarks/beyond_memory.py speed
python benchmarks/beyond_memory.py disk     # writes 2.4 GB to a temporary directory
"""

import argparse
import functools
import logging
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait

import pyrlm

COLUMN_COUNT = 10
CHUNK_ROWS = 250_000
WORKER_COUNT = 2
WORKER_MEMORY_BYTES = 600 * 10**6


def make_chunk(seed):
    """Return [X | y] with coefficients of 1, t errors, and 10% of the responses shifted by 20."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(CHUNK_ROWS, COLUMN_COUNT))
    x[:, 0] = 1
    y = x.sum(axis=1) + rng.standard_t(3, CHUNK_ROWS) + 20 * (rng.random(CHUNK_ROWS) < 0.1)
    return np.column_stack([x, y])


def build_dask_arrays(load_chunk, sources):
    shape = (CHUNK_ROWS, COLUMN_COUNT + 1)
    table = da.concatenate(
        [da.from_delayed(dask.delayed(load_chunk)(source), shape, float) for source in sources]
    )
    return table[:, :-1], table[:, -1]


def start_cluster(memory_limit):
    return Client(
        n_workers=WORKER_COUNT,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


def time_fit(x, y, repeat_count=1, **options):
    """Return the minimum seconds over `repeat_count` fits, and the fit."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        fit = pyrlm.rlm(x, y, **options)
        durations.append(time.perf_counter() - start)
    return min(durations), fit


def time_warm_fit(x, y, repeat_count, method):
    """Call `time_fit`, after a small fit across two chunks has loaded the kernels."""
    rows = slice(CHUNK_ROWS - 50_000, CHUNK_ROWS + 50_000)
    pyrlm.rlm(x[rows], y[rows], method=method)
    return time_fit(x, y, repeat_count, method=method)


def compute_relative_difference(fit, reference):
    actual, expected = (np.append(result.coefficients, result.s) for result in (fit, reference))
    return np.abs(actual / expected - 1).max()


def benchmark_schedulers(methods, repeat_count):
    dask_arrays = build_dask_arrays(make_chunk, range(20))
    x, y = (np.ascontiguousarray(array) for array in dask.compute(*dask_arrays))
    chunked = da.from_array(x, (CHUNK_ROWS, -1), name=False), da.from_array(y, CHUNK_ROWS)
    print(f"{len(x):,} × {COLUMN_COUNT} in {dask_arrays[0].numblocks[0]} chunks")
    in_memory = {method: time_warm_fit(x, y, repeat_count, method) for method in methods}

    def compare_with_memory(scheduler, arrays):
        for method, (memory_seconds, expected) in in_memory.items():
            seconds, fit = time_warm_fit(*arrays, repeat_count, method)
            print(
                f"{method:3} {scheduler:11} {seconds:6.2f} s, {seconds / memory_seconds:.1f} × the "
                f"{memory_seconds:.2f} s in memory; {len(fit.conv)} iterations; "
                f"relative difference {compute_relative_difference(fit, expected):.0e}"
            )

    compare_with_memory("threads", chunked)
    with start_cluster("auto"):
        persisted = dask.persist(*dask_arrays)
        wait(persisted)
        compare_with_memory("distributed", persisted)


def benchmark_out_of_core(chunk_count):
    with (
        tempfile.TemporaryDirectory() as data_directory,
        start_cluster(WORKER_MEMORY_BYTES) as client,
    ):
        paths = [Path(data_directory, f"{seed}.npy") for seed in range(chunk_count)]
        client.gather(
            client.map(
                lambda path, seed: np.save(path, make_chunk(seed)), paths, range(chunk_count)
            )
        )
        data_bytes, memory_bytes = (
            sum(path.stat().st_size for path in paths),
            WORKER_COUNT * WORKER_MEMORY_BYTES,
        )
        x, y = build_dask_arrays(functools.partial(np.load, mmap_mode="r"), paths)
        print(
            f"{len(x):,} × {COLUMN_COUNT}: {data_bytes / 1e9:.1f} GB on disk, "
            f"{data_bytes / memory_bytes:.1f} × the limit"
        )

        seconds, fit = time_fit(x, y)
        peaks = client.run(get_peak_memory_gb).values()
        print(f"fit in {seconds:.0f} s and {len(fit.conv)} iterations: s = {fit.s:.6f}")
        client_peak = get_peak_memory_gb()
        print(f"peak memory: client {client_peak:.2f} GB, largest worker {max(peaks):.2f} GB")

        worker = next(iter(client.cluster.workers.values()))
        original_pid = worker.pid
        kill_timer = threading.Timer(seconds / 3, os.kill, (original_pid, signal.SIGKILL))
        kill_timer.start()
        seconds, refit = time_fit(x, y)
        kill_timer.cancel()
        if worker.pid == original_pid:
            raise SystemExit("the fit ended before the worker was killed: run this again")
        difference = compute_relative_difference(refit, fit)
        print(f"with a worker killed midway: {seconds:.0f} s, difference {difference:g}")


def get_peak_memory_gb():
    """Return the peak resident set size of this process (Linux only)."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "disk"])
    parser.add_argument("--methods", nargs="+", default=["M"], help="for speed")
    parser.add_argument("--repeats", type=int, default=5, help="for speed")
    parser.add_argument("--chunks", type=int, default=110, help="for disk: files of 22 MB")
    arguments = parser.parse_args()
    if arguments.part == "speed":
        benchmark_schedulers(arguments.methods, arguments.repeats)
    else:
        benchmark_out_of_core(arguments.chunks)
