"""M against MM under 10% and 30% of outliers, on the same samples as R draws.

Run with ``python examples/m_against_mm.py [OUTPUT_DIRECTORY]``. It saves m-against-mm.png there.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pyrlm

METHODS = ["least squares", "M", "MM"]
TRUE_COEFFICIENTS = {"intercept": 2, "slope": 3}


def run_trial(seed, outlier_count):
    """Return the intercept and slope of each method, for one sample of 100 rows."""
    rng = pyrlm.RRandom(seed)
    x = rng.rnorm(100)
    y = 2 + 3 * x + rng.rnorm(100, sd=0.5)
    outlier_rows = rng.sample(100, outlier_count)
    y[outlier_rows] = 2 + 3 * x[outlier_rows] + rng.runif(outlier_count, -30, -20)
    design_matrix = np.column_stack([np.ones(100), x])
    return [
        np.linalg.lstsq(design_matrix, y)[0],
        pyrlm.rlm(design_matrix, y, psi="bisquare", maxit=100, seed=rng).coefficients,
        pyrlm.rlm(design_matrix, y, method="MM", maxit=100, seed=rng).coefficients,
    ]


def run_simulation():
    """Return a trials × methods × coefficients array for each percentage of outliers."""
    # One M fit of the 600 has not converged after 100 iterations, as in R.
    with warnings.catch_warnings(action="ignore", category=pyrlm.ConvergenceWarning):
        return {
            percent: np.array([run_trial(seed, percent) for seed in range(1, 301)])
            for percent in (10, 30)
        }


def format_table(results):
    rows = [
        {
            "outliers": f"{outlier_percent}%",
            "method": method,
            "median intercept": np.median(estimates[:, i, 0]),
            "median slope": np.median(estimates[:, i, 1]),
            "intercepts off by over 1": np.sum(np.abs(estimates[:, i, 0] - 2) > 1),
        }
        for outlier_percent, estimates in results.items()
        for i, method in enumerate(METHODS)
    ]
    return pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format)


def plot_estimates(results):
    figure = Figure(figsize=(8, 6), layout="constrained")
    grid = figure.subplots(2, 2, sharey="row")
    for column, (outlier_percent, estimates) in enumerate(results.items()):
        grid[0, column].set_title(f"{outlier_percent}% outliers")
        for row, (name, true_value) in enumerate(TRUE_COEFFICIENTS.items()):
            axes = grid[row, column]
            axes.axhline(true_value, color="C0", linestyle=":", label="true value")
            axes.boxplot(estimates[:, :, row], tick_labels=METHODS, flierprops={"markersize": 3})
            grid[row, 0].set_ylabel(name)
    grid[0, 0].legend(loc="lower right")
    return figure


def main(output_directory="."):
    results = run_simulation()
    print(format_table(results))
    plot_estimates(results).savefig(Path(output_directory) / "m-against-mm.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
