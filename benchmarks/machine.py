"""Startup time, peak memory, and kernel throughput relative to the hardware's peak."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numba
import numpy as np

import pyrlm
from benchmarks.timing import time_call
from benchmarks.workloads import HUGE, WIDE_SHAPES, make_contaminated_data
from pyrlm.backends.memory import load_block
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.jit.simd import SIMD_WIDTH, broadcast, load, reduce_add
from pyrlm.kernels import residuals
from pyrlm.linalg.cholesky import accumulate_gram
from pyrlm.losses import HUBER, Loss
from pyrlm.workspace import RESIDUAL

_FIRST_FIT_PROGRAM = """
import numpy as np, pyrlm
x, y = np.split(np.random.default_rng(0).normal(size=(200, 4)), [3], axis=1)
pyrlm.rlm(x, y, method="MM")
"""
_PEAK_MEMORY_PROGRAM = f"""{_FIRST_FIT_PROGRAM}
import resource, sys
pyrlm.rlm(*np.split(np.random.default_rng(0).normal(size=(50_000, 6)), [5], 1), method=sys.argv[1])
x, y = (np.random.default_rng(i).normal(size=size) for i, size in enumerate([{HUGE}, {HUGE[0]}]))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
fit = pyrlm.rlm(x, y, method=sys.argv[1])
fit.residuals, fit.fitted_values
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)
"""


def _time_first_fit(cache_directory):
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    subprocess.run([sys.executable, "-c", _FIRST_FIT_PROGRAM], env=environment, check=True)
    return time.perf_counter() - start


def _measure_fma_rate(chain_count):
    """Return FLOP/s. Ten dependency chains saturate AVX-512; only six fit in AVX2 registers."""

    @numba.njit
    def run_fma_loop(iteration_count, m):
        a, b, c, d = broadcast(1.0), broadcast(2.0), broadcast(3.0), broadcast(4.0)
        e, f, g = broadcast(5.0), broadcast(6.0), broadcast(7.0)
        h, i, j = broadcast(8.0), broadcast(9.0), broadcast(10.0)
        for _ in range(iteration_count):
            a, b, c, d, e, f = a * m + m, b * m + m, c * m + m, d * m + m, e * m + m, f * m + m
            if chain_count == 10:
                g, h, i, j = g * m + m, h * m + m, i * m + m, j * m + m
        return reduce_add(a + b + c + d + e + f + g + h + i + j)

    return 2 * chain_count * SIMD_WIDTH * 1e6 / time_call(lambda: run_fma_loop(10**6, 0.5))[0]


@numba.njit
def _sum_array(array, stream_count):
    sums = broadcast(0.0)
    for first_row in range(0, len(array), stream_count):
        for i in range(0, array.shape[1], SIMD_WIDTH):
            for row in range(first_row, min(first_row + stream_count, len(array))):
                sums += load(array, row, i)
    return reduce_add(sums)


def _measure_bandwidth(array, stream_count):
    return array.nbytes / time_call(lambda: _sum_array(array, stream_count))[0]


def _measure_serial_share(data, method):
    """Return the fraction of a one-thread fit outside the maps that threads would share."""
    map_items, parallel_seconds = ThreadPool.map, []

    def time_map(pool, function, items):
        start = time.perf_counter()
        results = map_items(pool, function, items)
        parallel_seconds.append((time.perf_counter() - start) * (len(items) > 1))
        return results

    pyrlm.rlm(data.x, data.y, method=method)
    with mock.patch.object(ThreadPool, "map", time_map):
        start = time.perf_counter()
        pyrlm.rlm(data.x, data.y, method=method, n_jobs=1)
        return 1 - sum(parallel_seconds) / (time.perf_counter() - start)


def build_resource_table():
    with tempfile.TemporaryDirectory() as cache_directory:
        cold, *warm = (_time_first_fit(cache_directory) for _ in range(4))
    # A direct child would inherit this process's ru_maxrss, so start it through a shell.
    script = '"$0" -c "$1" "$2"; true'
    peaks = [
        float(
            subprocess.check_output(
                ["sh", "-c", script, sys.executable, _PEAK_MEMORY_PROGRAM, method]
            )
        )
        for method in ("M", "MM", "S")
    ]

    (n, p), data = HUGE, make_contaminated_data(*HUGE)
    block, coefficients = load_block(data.x, data.y, ThreadPool(1)), np.ones(p)
    block.array[:4] = 1.0
    fma_rate = max(_measure_fma_rate(chain_count) for chain_count in (6, 10))
    bandwidth = max(
        _measure_bandwidth(block.array, stream_count) for stream_count in (1, 2, 4, 8, 16, 32)
    )
    residual_seconds, _ = time_call(lambda: residuals.update_residuals(block, coefficients))
    residual_bandwidth = 8 * n * (p + 3) / residual_seconds
    huber = Loss(family=HUBER, c=1.345)
    residuals.update_weights(block, huber, 1.0)
    downdate_seconds, _ = time_call(lambda: accumulate_gram(block, RESIDUAL, True))
    downdate_bandwidth = 8 * n * (p + 2) / downdate_seconds
    wide_data = make_contaminated_data(*WIDE_SHAPES[-1])
    wide = load_block(wide_data.x, wide_data.y, ThreadPool(1))
    wide.array[:4] = 1.0
    gram_seconds, _ = time_call(lambda: accumulate_gram(wide, RESIDUAL, False))
    gram_flop_rate = wide.n * (wide.p + 1) * (wide.p + 2) / gram_seconds
    serial_shares = [_measure_serial_share(data, method) for method in ("M", "MM")]
    return [
        "| measure | result |",
        "|---|---|",
        f"| New process to its first MM fit: cold kernel cache; warm cache "
        f"| {cold:.1f} s; {min(warm):.2f} s |",
        f"| Peak memory beyond the input at {n:,} × {p}, in multiples of X: M; MM; S "
        f"| {'; '.join(f'{peak:.2f}' for peak in peaks)} |",
        f"| Serial share of the time on one thread at that shape: M; MM "
        f"| {'; '.join(f'{share:.1%}' for share in serial_shares)} |",
        f"| Downdate of XᵀWX at that shape, one core | {downdate_bandwidth / 1e9:.0f} GB/s: "
        f"{downdate_bandwidth / bandwidth:.0%} of the core's read bandwidth |",
        f"| XᵀWX at {wide.n:,} × {wide.p}, one core | {gram_flop_rate / 1e9:.0f} GFLOP/s: "
        f"{gram_flop_rate / fma_rate:.0%} of the core's {fma_rate / 1e9:.0f} GFLOP/s FMA rate |",
        f"| Residuals at {n:,} × {p}, one core | {residual_bandwidth / 1e9:.0f} GB/s: "
        f"{residual_bandwidth / bandwidth:.0%} of the core's {bandwidth / 1e9:.0f} GB/s "
        "read bandwidth |",
    ]


def describe_processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    avx512_support = "with" if any("avx512f" in line for line in lines) else "without"
    return f"{name} {avx512_support} AVX-512, {os.cpu_count()} cores"
