"""Bias under outliers: the norm of the median coefficient vector, whose true value is 0.

Run with ``python -m benchmarks.studies.bias``.
"""

import numpy as np

from benchmarks.studies.common import (
    METHODS,
    draw_normal_sample,
    fit_model,
    load_r_results,
    print_table,
)

ROW_COUNT, TRIAL_COUNT = 200, 100
OUTLIER_PERCENTS, SHIFTS = (10, 20, 30, 40), (3, 6, 12, 25, 100)


def draw_contaminated_sample(trial, kind, percent, shift):
    """Shift `percent`% of `y` by `shift`; if `kind` is "leverage", also shift a predictor by 5."""
    x, y = draw_normal_sample(trial, ROW_COUNT)
    outlier_count = ROW_COUNT * percent // 100
    y[:outlier_count] += shift
    if kind == "leverage":
        x[:outlier_count, 1] += 5
    return x, y


def estimate_bias(method, kind, percent, shift):
    samples = (
        draw_contaminated_sample(trial, kind, percent, shift) for trial in range(1, TRIAL_COUNT + 1)
    )
    estimates = [
        np.linalg.lstsq(x, y)[0] if method == "LS" else fit_model(method, x, y).coefficients
        for x, y in samples
    ]
    return np.linalg.norm(np.median(estimates, axis=0))


def build_table_row(kind, percent, lmrob_results):
    pyrlm_biases = [
        [estimate_bias(name, kind, percent, shift) for shift in SHIFTS] for name in ["LS", *METHODS]
    ]
    lmrob_biases = list(lmrob_results[kind][str(percent)].values())
    return [
        f"{percent}% {kind}",
        *(f"{biases[-1]:.2f} / {max(biases):.2f}" for biases in [*pyrlm_biases, lmrob_biases]),
    ]


if __name__ == "__main__":
    lmrob_results = load_r_results("simulations")["bias"]["lmrob"]
    print(f"Bias at a shift of {SHIFTS[-1]} / the worst over shifts of {SHIFTS}\n")
    rows = [
        build_table_row(kind, percent, lmrob_results)
        for kind in ("vertical", "leverage")
        for percent in OUTLIER_PERCENTS
    ]
    print_table(["outliers", "least squares", *METHODS, "`lmrob`"], rows)
