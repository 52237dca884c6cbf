"""Helpers of the simulation studies: R's frozen results, samples, methods and table output."""

import json
from pathlib import Path

import numpy as np

import pyrlm

_FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "s_tau"

# M uses the default Huber psi. `maxit` is large enough for every fit to converge.
METHODS = {"M": {"maxit": 5000}, "MM": {"maxit": 5000}, "S": {}, "tau": {}}


def load_r_results(name):
    return json.loads((_FIXTURE_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def load_real_datasets():
    """Return each real data set by name, with R's results, and `x` and `y` as arrays."""
    return {
        name: data | {"x": np.reshape(data["x"], (-1, len(data["y"]))).T, "y": np.array(data["y"])}
        for name, data in load_r_results("real_data")["sets"].items()
    }


def draw_normal_sample(trial, n):
    """Return the sample that r_reference/simulation.R draws, with coefficients 0 and σ = 1."""
    rng = pyrlm.RRandom(trial)
    return np.column_stack([np.ones(n), rng.rnorm(n), rng.rnorm(n)]), rng.rnorm(n)


def fit_model(method, x, y):
    return pyrlm.rlm(x, y, method=method, **METHODS[method])


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
