"""Time pyrlm against R and the peer libraries: ``python -m benchmarks [--write] [PREFIX ...]``."""

import argparse
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import machine
from benchmarks.chart import plot_speedups
from benchmarks.registry import BENCHMARKS
from benchmarks.timing import SLOW_CALL_SECONDS, Worker, time_r_code

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
TABLE_HEADER = [
    "| benchmark | R | 1 thread | 2 threads | ratio (range) | target | error | peers |",
    "|---|--:|--:|--:|--:|--:|--:|---|",
]
_PEER_PACKAGES = ("statsmodels", "pylmrob", "stats3")
_TIME_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
_R_VERSION_CODE = """cat("R ", format(getRversion()), " with MASS ", format(packageVersion("MASS")),
  ", robustbase ", format(packageVersion("robustbase")), " and the BLAS ",
  basename(dirname(sessionInfo()$BLAS)), "/", basename(sessionInfo()$BLAS), sep = "")"""


def format_duration(seconds):
    unit, unit_seconds = next(unit for unit in _TIME_UNITS.items() if seconds >= unit[1])
    return f"{seconds / unit_seconds:.3g} {unit}"


def format_relative_error(timing, reference, benchmark):
    """Format the largest coefficient difference from MASS, relative to its largest coefficient."""
    actual, expected = timing.coefficients, reference.coefficients
    if benchmark.r_name not in ("MASS", "lmrob") or not 0 < len(expected) == len(actual):
        return "–"
    return f"{np.abs(actual - expected).max() / np.abs(expected).max():.0e}"


def time_benchmarks(benchmarks, run_count):
    """Return R's and pyrlm's `Timing` in each run, and pyrlm's on one thread, by benchmark."""
    runs, single_thread = {benchmark.name: [] for benchmark in benchmarks}, {}
    for run in range(run_count):
        with Worker() as worker:
            for benchmark in benchmarks:
                pairs = runs[benchmark.name]
                if run and pairs[0][0].seconds >= SLOW_CALL_SECONDS:
                    reference = pairs[0][0]
                else:
                    reference = time_r_code(benchmark, benchmark.r_code)
                pairs.append((reference, actual := worker.time_pyrlm(benchmark, n_jobs=2)))
                if not run:
                    single_thread[benchmark.name] = worker.time_pyrlm(benchmark, n_jobs=1)
                speedup = reference.seconds / actual.seconds
                print(f"run {run + 1}: {benchmark.name}: {speedup:.1f}×", file=sys.stderr)
    return runs, single_thread


def format_row(benchmark, pairs, single_thread, peers):
    """Return the table row of `benchmark`, and its speedups over R with one and two threads."""
    speedups = [reference.seconds / actual.seconds for reference, actual in pairs]
    r_seconds, seconds = (median(pair[side].seconds for pair in pairs) for side in (0, 1))
    reference, actual = pairs[0]
    peer_cells, missed_target = [], median(speedups) < benchmark.target_speedup
    for name, peer in peers.items():
        if isinstance(peer, str):
            peer_cells.append(f"{name} {peer}")
        else:
            relative_error = format_relative_error(peer, reference, benchmark)
            peer_cells.append(f"{name} {format_duration(peer.seconds)}, {relative_error}")
            missed_target |= peer.seconds < 2 * seconds
    cells = [
        benchmark.name,
        format_duration(r_seconds)
        + ("" if benchmark.r_name == "MASS" else f" ({benchmark.r_name})"),
        format_duration(single_thread.seconds),
        format_duration(seconds),
        f"**{median(speedups):.1f}×** ({min(speedups):.1f}–{max(speedups):.1f})",
        f"{benchmark.target_speedup}×" + (" MISSED" if missed_target else ""),
        format_relative_error(actual, reference, benchmark),
        "; ".join(peer_cells),
    ]
    return f"| {' | '.join(cells)} |", [r_seconds / single_thread.seconds, median(speedups)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="run only benchmarks with these name prefixes")
    parser.add_argument("--only-r", action="store_true", help="skip the peer libraries")
    parser.add_argument("--runs", type=int, default=3, help="the number of runs (3)")
    parser.add_argument("--write", action="store_true", help="write the results to the docs")
    arguments = parser.parse_args()
    if arguments.write and (arguments.prefixes or arguments.only_r):
        parser.error("--write cannot be combined with name prefixes or --only-r")

    prefixes = tuple(arguments.prefixes or [""])
    benchmarks = [benchmark for benchmark in BENCHMARKS if benchmark.name.startswith(prefixes)]
    runs, single_thread = time_benchmarks(benchmarks, arguments.runs)
    lines, speedups = list(TABLE_HEADER), {}
    print(*lines, sep="\n")
    with Worker() as worker:
        for benchmark in benchmarks:
            name, peer_names = benchmark.name, () if arguments.only_r else benchmark.peers
            peers = {peer: worker.time_peer(benchmark, peer) for peer in peer_names}
            line, speedups[name] = format_row(benchmark, runs[name], single_thread[name], peers)
            print(line, flush=True)
            lines.append(line)
    if arguments.prefixes:
        return
    command = ["Rscript", "-e", _R_VERSION_CODE.replace("\n", "")]
    r_versions = subprocess.check_output(command, text=True)
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", *_PEER_PACKAGES))
    versions = f"{r_versions}; Python {platform.python_version()}, {packages}"
    footer = [
        "",
        *machine.build_resource_table(),
        "",
        f"Measured on {machine.describe_processor()}; {versions}.",
    ]
    print(*footer, sep="\n")
    if arguments.write:
        page, results = DOCS_DIRECTORY / "benchmarks.md", "\n".join(["", *lines, *footer, ""])
        results_pattern = r"(?s)(?<=<!-- results -->\n).*(?=\n<!-- end of results -->)"
        page.write_text(re.sub(results_pattern, lambda _: results, page.read_text()))
        plot_speedups(speedups, DOCS_DIRECTORY / "images" / "speed.png")


if __name__ == "__main__":
    main()
