"""How often default M and MM depart from R, and what the checks cost when they do not.

Run with ``python -m benchmarks.studies.departure_counts [real] [clean] [time]``. The real data need
R with MASS, robustbase, boot and carData.
"""

import json
import subprocess
import sys
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import pyrlm
from benchmarks.studies.common import print_table

METHODS = ("M", "MM")
CLEAN_SHAPES = ((20, 2), (30, 3), (60, 6), (100, 3), (100, 10), (1000, 3))
TRIAL_COUNT = 500


def read_real_datasets():
    script = Path(__file__).with_suffix(".R")
    output = subprocess.run(["Rscript", script], check=True, stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in output.stdout.splitlines()]


def count_real_departures(datasets, method):
    """Return the names of the data sets with each departure, and of those with R's coefficients."""
    names = defaultdict(list)
    for data in datasets:
        fit = pyrlm.rlm(np.reshape(data["x"], (len(data["y"]), -1)), data["y"], method=method)
        for departure in fit.r_differences:
            names[departure].append(data["name"])
        if data[method] is not None:
            errors = np.abs(fit.coefficients - data[method])
            if (errors <= 1e-8 * np.fmax(np.abs(data[method]), fit.std_errors)).all():
                names["R's coefficients"].append(data["name"])
    return names


def draw_clean_sample(rng, n, p):
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return x, x.sum(axis=1) + rng.normal(size=n)


def count_clean_departures(method, n, p, trial_count):
    """Count the fits of normal samples by departure, and under "any"."""
    rng, counts = np.random.default_rng([n, p]), Counter(any=0)
    for _ in range(trial_count):
        if departures := pyrlm.rlm(*draw_clean_sample(rng, n, p), method=method).r_differences:
            counts.update(["any", *departures])
    return counts


def measure_overhead(method, n, p, seconds=4):
    """Return the median time ratio of the default to `strict_r`, with 5% of y shifted by 10σ."""
    x, y = draw_clean_sample(np.random.default_rng(0), n, p)
    y[::20] += 10
    assert not pyrlm.rlm(x, y, method=method).r_differences

    def time_fit(strict_r):
        start = time.perf_counter()
        pyrlm.rlm(x, y, method=method, strict_r=strict_r, n_jobs=1)
        return time.perf_counter() - start

    ratios, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        first, second, third, fourth = map(time_fit, (False, True, True, False))
        ratios.append((first + fourth) / (second + third))
    return np.median(ratios)


def print_real_counts():
    datasets = read_real_datasets()
    results = {method: count_real_departures(datasets, method) for method in METHODS}
    kinds = sorted({*names for names in results.values()})
    rows = [[kind, *(len(results[method][kind]) for method in METHODS)] for kind in kinds]
    print_table([f"of {len(datasets)} data sets", *METHODS], rows)
    for method, names in results.items():
        for kind in filter(names.get, kinds[1:]):
            print(f"{method}, {kind}: {', '.join(names[kind])}")


def print_clean_counts():
    rows = [
        [f"{n} × {p}", *(dict(count_clean_departures(m, n, p, TRIAL_COUNT)) for m in METHODS)]
        for n, p in CLEAN_SHAPES
    ]
    print_table([f"of {TRIAL_COUNT} normal samples", *METHODS], rows)


def print_overheads():
    rows = [
        [f"{n:,} × {p}", *(f"{measure_overhead(method, n, p) - 1:+.1%}" for method in METHODS)]
        for n, p in ((100, 2), (100_000, 10))
    ]
    print_table(["time against strict_r", *METHODS], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"real": print_real_counts, "clean": print_clean_counts, "time": print_overheads}
    for name in sys.argv[1:] or parts:
        parts[name]()
