"""Random calls of `lmrob`, each determined by its index.

``python -m r_reference.random_lmrob_calls 5000`` compares that many with R.
"""

import sys

import numpy as np

from pyrlm.parity import Verification
from pyrlm.parity.comparison import compare_case
from r_reference.random_calls import make_r_case

OWN_TUNING = {
    "bisquare": 3.44,
    "optimal": 0.87,
    "welsh": 1.8,
    "hampel": [1.0, 2.5, 6.0],
    "lqq": [-0.5, 1.5, 0.85, np.nan],
}
CONTROLS = {
    "n_resample": [5, 100],
    "k_fast_s": [2, 3],
    "best_r_s": [1, 5],
    "k_max": [20, 500],
    "max_it": [8, 200],
    "refine_tol": [1e-5, 1e-9],
    "rel_tol": [1e-5, 1e-10],
    "cov": [".vcov.w"],
    "subsampling": ["simple"],
}


def draw_data(rng):
    n = int(np.exp(rng.uniform(np.log(15), np.log(400))))
    p = int(rng.integers(1, min(n // 4, 8) + 1))
    x = rng.normal(size=(n, p)) * 10.0 ** rng.integers(-2, 3, p) + rng.choice([0, 0, 3], p)
    x[:, 0] = 1 if rng.random() < 0.9 else x[:, 0]
    if rng.random() < 0.3 and n >= 4 * p + 12:  # a factor whose levels have at least 4 rows
        levels = rng.permutation(n) % rng.integers(2, 5)
        x = np.column_stack([x, levels[:, None] == np.arange(1, levels.max() + 1)])
    noise = rng.standard_t(rng.choice([1, 3, 100]), n)
    y = x @ (rng.normal(size=x.shape[1]) / np.maximum(x.std(axis=0), 0.1)) + noise
    is_outlier = rng.random(n) < rng.choice([0, 0.1, 0.3])
    y += is_outlier * rng.choice([5, 30])
    if p > 1 and rng.random() < 0.3:
        x[:, 1] += is_outlier * 8 * x[:, 1].std()
    if rng.random() < 0.1:
        y = np.round(y * 4)
    if rng.random() < 0.05:
        x = np.column_stack([x, x[:, -1] - x[:, 0]])
    return x, y * 10.0 ** rng.integers(-2, 3)


def draw_options(rng, n):
    options = {"seed": int(rng.integers(1, 10**6))}
    if (kind := rng.random()) < 0.25:
        options["setting"] = str(rng.choice(["KS2011", "KS2014"]))
    elif kind < 0.6:
        options["method"] = str(rng.choice(["S", "MM", "SMD", "SMDM"]))
        options["psi"] = str(rng.choice(list(OWN_TUNING)))
        if rng.random() < 0.2:
            options["tuning_psi"] = OWN_TUNING[options["psi"]]
    options |= {
        name: rng.choice(values).item() for name, values in CONTROLS.items() if rng.random() < 0.04
    }
    if rng.random() < 0.2:
        options["weights"] = rng.uniform(0.2, 3, n) * (rng.random(n) >= rng.choice([0, 0.08]))
    if n > 200 and rng.random() < 0.3:
        options |= {"fast_s_large_n": 100, "groups": int(rng.integers(1, 4)), "n_group": 55}
    return options


def make_random_case(index):
    rng = np.random.default_rng([16, index])
    x, y = draw_data(rng)
    return make_r_case("lmrob", x, y, **draw_options(rng, len(y)))


def verify_random_calls(indices):
    return Verification(tuple(compare_case(make_random_case(index)) for index in indices))


if __name__ == "__main__":
    verification = verify_random_calls(range(int(sys.argv[1])))
    for index, comparison in enumerate(verification.comparisons):
        if not comparison:
            print(f"call {index}: {comparison}")
    print(verification.counts)
    sys.exit(not verification.ok)
