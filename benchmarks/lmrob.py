"""The benchmarks of `lmrob`. Both languages go through a formula, and compute the covariance."""

from functools import partial

import pyrlm
from benchmarks.workloads import LARGE, MEDIUM, SMALL, TINY, generate_benchmarks


def prepare_lmrob(data, **options):
    frame = data.frame
    return lambda n_jobs: pyrlm.lmrob("y ~ .", frame, n_jobs=n_jobs, **options)


def prepare_pylmrob(data, **options):
    import pylmrob

    frame, control = data.frame, pylmrob.Control(**options)
    formula = "y ~ " + " + ".join(frame.columns.drop("y"))
    return lambda: pylmrob.lmrob(formula, frame, control, seed=1).coef_


def generate_lmrob_benchmarks(name, shapes, target_speedups, data_options=None, **options):
    arguments = "".join(f', {key} = "{value}"' for key, value in options.items())
    return generate_benchmarks(
        name,
        shapes,
        target_speedups=target_speedups,
        data_options=data_options,
        prepare=partial(prepare_lmrob, **options),
        r_code=f"robustbase::lmrob(y ~ ., d{arguments})",
        r_name="lmrob",
        peers={"pylmrob": partial(prepare_pylmrob, **options)},
    )


LMROB_BENCHMARKS = [
    *generate_lmrob_benchmarks("lmrob", [TINY, SMALL, MEDIUM, LARGE], [5, 10, 10, 10]),
    *generate_lmrob_benchmarks("lmrob KS2014", [TINY, SMALL], [5, 10], setting="KS2014"),
    *generate_lmrob_benchmarks(
        "lmrob KS2014, factor", [(500, 3)], [10], {"level_count": 20}, setting="KS2014"
    ),
]
