"""How many of 20 seeds reach the lowest objective known, compared with ``robustbase::lmrob.S``.

Run with ``python -m benchmarks.studies.minimum_rate``.
"""

import time

import numpy as np

import pyrlm
from benchmarks.studies.common import load_real_datasets, print_table

SEEDS = range(1, 21)
MAX_RATIO_TO_MINIMUM = 1 + 1e-6


def build_table_row(name, data):
    x, y = data["x"], data["y"]
    taus = np.array([pyrlm.rlm(x, y, method="tau", seed=seed).tau for seed in SEEDS])
    start = time.process_time()
    scales = np.array([pyrlm.rlm(x, y, method="S", seed=seed).s for seed in SEEDS])
    milliseconds = (time.process_time() - start) / len(SEEDS) * 1000
    lmrob_scales = np.array(data["lmrob_scales"])
    min_scale = min(*scales, *lmrob_scales, data["thorough_lmrob"]["s"])
    return [
        name,
        "{} × {}".format(*x.shape),
        np.sum(taus <= MAX_RATIO_TO_MINIMUM * taus.min()),
        np.sum(scales <= MAX_RATIO_TO_MINIMUM * min_scale),
        np.sum(lmrob_scales <= MAX_RATIO_TO_MINIMUM * min_scale),
        f"{np.median(lmrob_scales) / min_scale - 1:.1%}",
        f"{milliseconds:.0f}",
    ]


if __name__ == "__main__":
    header = ["data", "n × p", "τ", "S", "`lmrob.S`", "its median excess in s", "ms per S fit"]
    print_table(
        header, [build_table_row(name, data) for name, data in load_real_datasets().items()]
    )
