"""Efficiency under normal errors.

Run with ``python -m benchmarks.studies.efficiency``.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.studies.common import (
    METHODS,
    draw_normal_sample,
    fit_model,
    load_r_results,
    print_table,
)

ROW_COUNTS, TRIAL_COUNT = (30, 100, 1000), 1000


class EfficiencyResult(NamedTuple):
    efficiency: float
    """The mean squared error of least squares over that of the method."""
    standard_error: float


def estimate_efficiency(method, n, trial_count=TRIAL_COUNT):
    trial_results = []
    for trial in range(1, trial_count + 1):
        x, y = draw_normal_sample(trial, n)
        fit = fit_model(method, x, y)
        errors = np.linalg.lstsq(x, y)[0], fit.coefficients
        trial_results.append(np.square(errors).sum(axis=1))
    ls_squared_errors, squared_errors = np.transpose(trial_results)
    ratio = ls_squared_errors.mean() / squared_errors.mean()
    # Delta method for a ratio of means.
    linearized = ls_squared_errors - ratio * squared_errors
    standard_error = np.std(linearized) / squared_errors.mean() / np.sqrt(trial_count)
    return EfficiencyResult(efficiency=ratio, standard_error=standard_error)


if __name__ == "__main__":
    r_results, rows = load_r_results("simulations")["normal"], []
    for method in METHODS:
        results = [estimate_efficiency(method, n) for n in ROW_COUNTS]
        efficiencies = [
            f"{result.efficiency:.3f} ± {result.standard_error:.3f}" for result in results
        ]
        rows.append([method, *efficiencies])
    pairs = [(r_results["LS"][str(n)], r_results["lmrob"][str(n)]) for n in ROW_COUNTS]
    efficiencies = [f"{ls['squared_error'] / mm['squared_error']:.3f}" for ls, mm in pairs]
    rows.append(["`lmrob`", *efficiencies])
    columns = [f"n = {n}" for n in ROW_COUNTS]
    print_table(["method", *columns], rows)
