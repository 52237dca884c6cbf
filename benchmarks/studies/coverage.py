"""Coverage of the default 95% intervals, and the size of the default 5% test with clusters.

Run with ``python -m benchmarks.studies.coverage CHECKPOINT.json``. The counts are saved after each
batch of a cell, and a run with the same file resumes. `lmrob` needs R with robustbase.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np

import pyrlm
from benchmarks.studies.common import print_table

METHODS = ("MM", "S", "tau", "lmrob")
DESIGNS = ("clean", "t3", "vertical", "wild x", "bad leverage", "small levels")
SHAPES = [(n, p) for n, p in product((30, 100, 1000), (3, 6, 10)) if n >= 5 * p]
CLUSTER_METHODS, CLUSTER_COUNTS, CLUSTER_SIZE = ("M", "MM"), (5, 10, 20, 50), 10
TRUE_COEFFICIENT, BATCH_SIZE, CLUSTER_REPLICATION_COUNT = 3.0, 100, 1000


def draw_sample(design, n, p, replication):
    """Return x and y. Every true coefficient is `TRUE_COEFFICIENT`."""
    rng = np.random.default_rng([DESIGNS.index(design), n, p, replication])
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    if design == "small levels":  # one numeric column, and a dummy for each level of 3 rows
        x[:, 2:] = np.arange(n)[:, None] // 3 == np.arange(p - 2)
    errors = rng.standard_t(3, n) if design == "t3" else rng.normal(size=n)
    y = TRUE_COEFFICIENT * x.sum(axis=1) + errors
    if design == "vertical":
        y[: n // 10] += 10
    elif design == "wild x":
        x[0, 1] = 100
    elif design == "bad leverage":
        x[: n // 10, 1] += 10
    return x, y


def compute_lmrob_limits(samples):
    (n, p), script = samples[0][0].shape, Path(__file__).with_suffix(".R")
    with tempfile.TemporaryDirectory() as directory:
        samples_path, limits_path = Path(directory, "samples"), Path(directory, "limits")
        np.array([np.column_stack(sample).T for sample in samples]).tofile(samples_path)
        subprocess.run(["Rscript", script, samples_path, limits_path, str(n), str(p)], check=True)
        return np.fromfile(limits_path).reshape(-1, p, 2)


def estimate_coverage(method, design, n, p, replications):
    """Return the fraction of the slopes' intervals that cover. A missing interval does not."""
    samples = [draw_sample(design, n, p, replication) for replication in replications]
    if method == "lmrob":
        limits = compute_lmrob_limits(samples)
    else:
        with warnings.catch_warnings(action="ignore"):
            limits = np.array([pyrlm.rlm(x, y, method=method).confint() for x, y in samples])
    # The slopes of uncontaminated columns would hide a failure of the contaminated one.
    lower, upper = limits[:, 1 : 2 if design in ("wild x", "bad leverage") else p].T
    return float(np.mean((lower < TRUE_COEFFICIENT) & (upper > TRUE_COEFFICIENT)))


def estimate_cluster_test_size(method, cluster_count, replications, kind=None):
    """Return how often a 5% test rejects the true slope 0 of a cluster-level predictor."""
    clusters, p_values = np.arange(cluster_count).repeat(CLUSTER_SIZE), []
    for replication in replications:
        rng = np.random.default_rng([cluster_count, replication])
        predictor, cluster_effects = rng.normal(size=(2, cluster_count))[:, clusters]
        x = np.column_stack([np.ones(len(clusters)), predictor])
        with warnings.catch_warnings(action="ignore"):
            fit = pyrlm.rlm(x, cluster_effects + rng.normal(size=len(x)), method=method)
            p_values.append(fit.wald_test([0, 1], kind=kind, cluster=clusters).p_value)
    return float(np.mean(np.less(p_values, 0.05)))


def run_study(checkpoint_path, methods, replication_count):
    """Return the result of each batch by cell. All cells advance together, a batch at a time."""
    results = json.loads(checkpoint_path.read_text()) if checkpoint_path.exists() else {}
    cluster_cells = product([estimate_cluster_test_size], CLUSTER_METHODS, CLUSTER_COUNTS)
    cells = [(estimate_coverage, m, d, n, p) for (n, p), d, m in product(SHAPES, DESIGNS, METHODS)]
    for start, (estimate, *cell) in [
        *product(range(0, CLUSTER_REPLICATION_COUNT, BATCH_SIZE), cluster_cells),
        *product(range(0, replication_count, BATCH_SIZE), cells),
    ]:
        if cell[0] in methods and len(results.setdefault(repr(cell), [])) * BATCH_SIZE == start:
            results[repr(cell)].append(estimate(*cell, range(start, start + BATCH_SIZE)))
            partial_path = checkpoint_path.with_suffix(".partial")
            partial_path.write_text(json.dumps(results))
            partial_path.replace(checkpoint_path)
    return results


def print_results(results):
    def format_cell(*cell):
        batches = results.get(repr(list(cell)))
        return f"{100 * np.mean(batches):.1f}" if batches else ""

    rows = [
        [design, method, *(format_cell(method, design, n, p) for n, p in SHAPES)]
        for design, method in product(DESIGNS, METHODS)
    ]
    print_table(["design", "method", *(f"{n} × {p}" for n, p in SHAPES)], rows)
    print()
    rows = [[m, *(format_cell(m, count) for count in CLUSTER_COUNTS)] for m in CLUSTER_METHODS]
    print_table(["clusters", *CLUSTER_COUNTS], rows)
    print("\nReplications per cell:", sorted({len(each) * BATCH_SIZE for each in results.values()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint_path", type=Path)
    parser.add_argument("--methods", nargs="+", default=[*CLUSTER_METHODS, *METHODS])
    parser.add_argument("--replications", type=int, default=1000, help="of each coverage cell")
    arguments = parser.parse_args()
    print_results(run_study(arguments.checkpoint_path, arguments.methods, arguments.replications))
