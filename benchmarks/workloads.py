"""The benchmarks: each one's data, and its call in pyrlm, in R and in the peer libraries."""

import contextlib
import dataclasses
import functools
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import pyrlm


@dataclass(kw_only=True)
class BenchmarkData:
    """R code sees these fields by name, and `frame` as the data frame `d`."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @functools.cached_property
    def frame(self):
        """The columns of `x` without the intercept, `y`, and `groups` as the factor `g`."""
        columns = {f"x{j}": self.x[:, j] for j in range(1, self.x.shape[1])} | {"y": self.y}
        if self.groups is not None:
            columns["g"] = pd.Categorical(self.groups)
        return pd.DataFrame(columns)


@dataclass(kw_only=True)
class Benchmark:
    """One row of the results table.

    `prepare` takes the data, does any untimed setup, and returns the function of `n_jobs` to time.
    A peer is R code, or a function like `prepare` whose result takes no argument.
    """

    name: str
    make_data: Callable[[], BenchmarkData]
    prepare: Callable
    r_code: str
    r_setup: str = ""
    r_name: str = "MASS"
    target_speedup: float = 10
    peers: dict[str, Callable | str] = field(default_factory=dict)


def make_contaminated_data(
    n,
    p,
    *,
    outlier_fraction=0.1,
    response_count=None,
    level_count=0,
    dummy_coded=False,
    balanced=False,
):
    """Return normal predictors and errors, with `outlier_fraction` of `y` shifted by 10.

    A factor with `level_count` levels is stored in `groups`, and also in `x` if `dummy_coded`.
    """
    rng = np.random.default_rng([n, p])
    x = rng.normal(size=(n, p))
    x[:, 0] = 1
    groups = rng.integers(level_count, size=n) if level_count else None
    if balanced:
        groups = np.arange(n) % level_count
    if dummy_coded:
        x = np.column_stack([x, groups[:, None] == np.arange(1, level_count)])
    shape = (n,) if response_count is None else (response_count, n)
    y = x.sum(axis=1) + rng.normal(size=shape) + 10 * (rng.uniform(size=shape) < outlier_fraction)
    weights = rng.integers(1, 5, size=n).astype(float)
    return BenchmarkData(x=x, y=y.T, weights=weights, groups=groups)


def load_stackloss():
    table = pyrlm.datasets.load("stackloss").to_numpy(dtype=float)
    return BenchmarkData(x=np.column_stack([np.ones(21), table[:, :3]]), y=table[:, 3])


def make_simulation_data():
    """Return the 300 trials of examples/m_against_mm.py with 30% outliers, one per column."""
    x, y = np.empty((2, 100, 300))
    for trial in range(300):
        rng = pyrlm.RRandom(trial + 1)
        x[:, trial] = rng.rnorm(100)
        y[:, trial] = 2 + 3 * x[:, trial] + rng.rnorm(100, 0, 0.5)
        rows = rng.sample(100, 30)
        y[rows, trial] = 2 + 3 * x[rows, trial] + rng.runif(30, -30, -20)
    return BenchmarkData(x=x, y=y)


def make_rlm_benchmark(**options):
    return lambda data: lambda n_jobs: pyrlm.rlm(data.x, data.y, n_jobs=n_jobs, **options)


def make_weighted_benchmark(**options):
    def prepare(data):
        return lambda n_jobs: pyrlm.rlm(data.x, data.y, data.weights, n_jobs=n_jobs, **options)

    return prepare


def make_lqs_benchmark(method):
    def prepare(data):
        return lambda n_jobs: pyrlm.lqs(data.x[:, 1:], data.y, method=method, n_jobs=n_jobs)

    return prepare


def make_container_benchmark(convert):
    def prepare(data):
        x, y = convert(data.x), convert(data.y)
        return lambda n_jobs: pyrlm.rlm(x, y, n_jobs=n_jobs)

    return prepare


def make_post_fit_benchmark(call_method):
    def prepare(data):
        fit = pyrlm.rlm("y ~ .", data.frame)
        # A fit caches derived results, so each call gets a copy with an empty cache.
        return lambda n_jobs: call_method(type(fit)(dataclasses.replace(fit._model)), data)

    return prepare


def prepare_formula_fit(data):
    frame = data.frame
    return lambda n_jobs: pyrlm.rlm("y ~ .", frame, n_jobs=n_jobs)


def prepare_simulation(data):
    x = np.stack([np.ones((300, 100)), data.x.T], axis=2)

    def fit_m_and_mm(n_jobs):
        pyrlm.rlm_many(x, data.y, psi="bisquare", maxit=100, n_jobs=n_jobs)
        return pyrlm.rlm_many(x, data.y, method="MM", maxit=100, n_jobs=n_jobs)

    return fit_m_and_mm


def prepare_statsmodels_m(data, huber_scale=False):
    from statsmodels.robust import robust_linear_model, scale

    options = {"scale_est": scale.HuberScale(d=1.345)} if huber_scale else {}
    return lambda: robust_linear_model.RLM(data.y, data.x).fit(**options).params


def prepare_statsmodels_mm(data):
    from statsmodels.robust.resistant_linear_model import RLMDetSMM

    return lambda: RLMDetSMM(data.y, data.x).fit().params


def prepare_pylmrob_mm(data):
    import pylmrob

    frame = data.frame
    return lambda: pylmrob.lmrob("y ~ " + " + ".join(frame.columns.drop("y")), frame, seed=1).coef_


def prepare_stats3(data, **options):
    import polars as pl
    import stats3

    frame = pl.from_pandas(data.frame)
    formula = "y ~ " + " + ".join(data.frame.columns.drop(["y", "g"], errors="ignore"))
    return lambda: stats3.rlm(frame, formula, **options).coef


def prepare_singular_search(data):
    def run_search(n_jobs):
        with contextlib.suppress(ValueError):
            pyrlm.rlm(data.x, data.y, method="MM", strict_r=True, n_jobs=n_jobs)
            raise AssertionError("a subset was not singular")

    return run_search


def prepare_polars_formula(data):
    import polars as pl

    frame = pl.from_pandas(data.frame)
    return lambda n_jobs: pyrlm.rlm("y ~ .", frame, n_jobs=n_jobs)


def prepare_regressor(data):
    from pyrlm.sklearn import RobustRegressor

    x = np.ascontiguousarray(data.x[:, 1:])
    return lambda n_jobs: RobustRegressor(n_jobs=n_jobs).fit(x, data.y).fit_


def prepare_grouped_fits(data):
    frame = data.frame
    return lambda n_jobs: pyrlm.rlm_many("y ~ x1 + x2", frame, by="g", n_jobs=n_jobs).s


def prepare_command_line(data):
    from pyrlm.cli import main

    directory = tempfile.TemporaryDirectory()  # removed with the closure
    data.frame.to_csv(Path(directory.name, "data.csv"), index=False, float_format="%.15g")

    def run_command(n_jobs):
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(["fit", str(Path(directory.name, "data.csv")), "y ~ ."]) == 0

    return run_command


def generate_benchmarks(name, shapes, *, target_speedups=None, data_options=None, **fields):
    """Yield a `Benchmark` with `fields` for each (n, p) in `shapes`.

    `data_options` are keyword arguments of `make_contaminated_data`.
    """
    data_options = data_options or {}
    dummy_count = max(data_options.get("level_count", 0) - 1, 0)
    for (n, p), target_speedup in zip(shapes, target_speedups or [10] * len(shapes), strict=True):
        yield Benchmark(
            name=f"{name}, {n:,} × {p + dummy_count}",
            make_data=functools.partial(make_contaminated_data, n, p, **data_options),
            target_speedup=target_speedup,
            **fields,
        )


TINY, SMALL, MEDIUM, LARGE, HUGE = (100, 2), (1000, 5), (10**4, 10), (10**5, 10), (10**6, 20)
TALL_SHAPES, WIDE_SHAPES = [TINY, SMALL, MEDIUM, LARGE, HUGE], [(5000, 50), (5000, 200)]
UNTUNED_SHAPES = [(300, 4), (40_000, 7)]

M_PEERS = {"statsmodels RLM": prepare_statsmodels_m, "stats3": prepare_stats3}
M_FIELDS = {"prepare": make_rlm_benchmark(), "r_code": "rlm(x, y)", "peers": M_PEERS}
MM_FIELDS = {
    "prepare": make_rlm_benchmark(method="MM"),
    "r_code": 'rlm(x, y, method = "MM")',
    "peers": {
        "lmrob.fit": "robustbase::lmrob.fit(x, y, robustbase::lmrob.control())",
        "statsmodels RLMDetSMM": prepare_statsmodels_mm,
        "pylmrob": prepare_pylmrob_mm,
        "stats3": functools.partial(prepare_stats3, method="MM"),
    },
}
LMROB_S_FIELDS = {
    "r_code": "robustbase::lmrob.S(x, y, robustbase::lmrob.control())",
    "r_name": "lmrob.S",
}
FORMULA_FIELDS = {"prepare": prepare_formula_fit, "r_code": "rlm(y ~ ., d)"}

BENCHMARKS = [
    *generate_benchmarks("M", TALL_SHAPES, target_speedups=[18, 10, 20, 30, 40], **M_FIELDS),
    *generate_benchmarks("MM", TALL_SHAPES, target_speedups=[10, 20, 20, 40, 10], **MM_FIELDS),
    *generate_benchmarks(
        "S",
        [TINY, SMALL, LARGE],
        prepare=make_rlm_benchmark(method="S"),
        target_speedups=[2, 4, 4],
        **LMROB_S_FIELDS,
    ),
    *generate_benchmarks(
        "τ",
        [TINY, SMALL, LARGE],
        target_speedups=[2, 4, 4],
        prepare=make_rlm_benchmark(method="tau"),
        **LMROB_S_FIELDS,
    ),
    Benchmark(
        name="M, 20,000 responses of 24 × 4",
        make_data=functools.partial(make_contaminated_data, 24, 4, response_count=20_000),
        prepare=lambda data: lambda n_jobs: pyrlm.rlm_many(data.x, data.y, n_jobs=n_jobs),
        r_code="apply(y, 2, function(response) coef(rlm(x, response)))",
        target_speedup=50,
    ),
    Benchmark(
        name="M and MM, 300 trials of 100 × 2",
        make_data=make_simulation_data,
        prepare=prepare_simulation,
        r_code="""sapply(1:300, function(i) {
             rlm(cbind(1, x[, i]), y[, i], psi = psi.bisquare, maxit = 100)
             coef(rlm(cbind(1, x[, i]), y[, i], method = "MM", maxit = 100))})""",
        target_speedup=15,
    ),
    Benchmark(
        name="formula, stackloss", make_data=load_stackloss, target_speedup=10, **FORMULA_FIELDS
    ),
    *generate_benchmarks(
        "formula with a factor",
        [(10**5, 3)],
        target_speedups=[20],
        data_options={"level_count": 20},
        **FORMULA_FIELDS,
    ),
    *generate_benchmarks(
        "formula with a factor",
        [(20_000, 3)],
        target_speedups=[20],
        data_options={"level_count": 300},
        **FORMULA_FIELDS,
    ),
    *generate_benchmarks("formula", [TINY], **FORMULA_FIELDS),
    *generate_benchmarks(
        "M, bisquare",
        [LARGE],
        target_speedups=[25],
        prepare=make_rlm_benchmark(psi="bisquare"),
        r_code="rlm(x, y, psi = psi.bisquare)",
    ),
    *generate_benchmarks(
        "MM, every subset singular",
        [(1000, 1)],
        data_options={"level_count": 200, "dummy_coded": True, "balanced": True},
        prepare=prepare_singular_search,
        r_code='try(rlm(x, y, method = "MM"), silent = TRUE); NULL',
    ),
    *generate_benchmarks(
        "lqs lts",
        [TINY, SMALL, MEDIUM],
        prepare=make_lqs_benchmark("lts"),
        r_code="lqs(x[, -1], y)",
    ),
    *generate_benchmarks(
        "lqs lms",
        [TINY, MEDIUM],
        prepare=make_lqs_benchmark("lms"),
        r_code='lqs(x[, -1], y, method = "lms")',
    ),
    *generate_benchmarks(
        'M, init="lts"',
        [TINY, LARGE],
        prepare=make_rlm_benchmark(init="lts"),
        r_code='rlm(x, y, init = "lts")',
    ),
    *generate_benchmarks(
        "M, weights",
        [TINY, LARGE],
        target_speedups=[10, 30],
        prepare=make_weighted_benchmark(),
        r_code="rlm(x, y, weights)",
    ),
    *generate_benchmarks(
        "M, case weights",
        [TINY, LARGE],
        prepare=make_weighted_benchmark(wt_method="case"),
        r_code='rlm(x, y, weights, wt.method = "case")',
    ),
    *generate_benchmarks(
        "M, proposal 2",
        [TINY, LARGE],
        target_speedups=[10, 30],
        prepare=make_rlm_benchmark(scale_est="Huber"),
        r_code='rlm(x, y, scale.est = "Huber")',
        peers={"statsmodels RLM": functools.partial(prepare_statsmodels_m, huber_scale=True)},
    ),
    *generate_benchmarks(
        "M, own psi",
        [TINY, LARGE],
        target_speedups=[4, 10],
        prepare=make_rlm_benchmark(psi=lambda u: 1 / (1 + (u / 2.385) ** 2)),
        r_code="rlm(x, y, psi = function(u) 1/(1 + (u/2.385)^2))",
    ),
    *generate_benchmarks("M", WIDE_SHAPES, target_speedups=[20, 20], **M_FIELDS),
    *generate_benchmarks("MM", WIDE_SHAPES, target_speedups=[10, 20], **MM_FIELDS),
    *generate_benchmarks(
        "M, factor", [(10**4, 3)], data_options={"level_count": 20, "dummy_coded": True}, **M_FIELDS
    ),
    *generate_benchmarks(
        "MM, factor",
        [(10**4, 3)],
        data_options={"level_count": 4, "dummy_coded": True},
        **MM_FIELDS,
    ),
    *generate_benchmarks(
        "M, 40% outliers", [MEDIUM], data_options={"outlier_fraction": 0.4}, **M_FIELDS
    ),
    *generate_benchmarks(
        "MM, 40% outliers", [MEDIUM], data_options={"outlier_fraction": 0.4}, **MM_FIELDS
    ),
    *generate_benchmarks(
        "M, pandas",
        [TINY, LARGE],
        prepare=make_container_benchmark(
            lambda array: pd.DataFrame(array) if array.ndim == 2 else pd.Series(array)
        ),
        r_code="rlm(frame, y)",
        r_setup="frame <- as.data.frame(x)",
        peers=M_PEERS,
    ),
    *generate_benchmarks(
        "M, float32",
        [LARGE],
        prepare=make_container_benchmark(np.float32),
        r_code="rlm(x, y)",
        peers=M_PEERS,
    ),
    *generate_benchmarks(
        "formula on Polars", UNTUNED_SHAPES, prepare=prepare_polars_formula, r_code="rlm(y ~ ., d)"
    ),
    *generate_benchmarks(
        "RobustRegressor", UNTUNED_SHAPES, prepare=prepare_regressor, r_code="rlm(x, y)"
    ),
    *generate_benchmarks(
        "command line, in process",
        UNTUNED_SHAPES,
        prepare=prepare_command_line,
        r_code="capture.output(summary(rlm(y ~ ., read.csv(path)))); NULL",
        r_setup="write.csv(d, path <- tempfile(), row.names = FALSE)",
    ),
    Benchmark(
        name="M by formula, 400 groups of 60 × 3",
        make_data=functools.partial(make_contaminated_data, 24_000, 3, level_count=400),
        prepare=prepare_grouped_fits,
        r_code="lapply(split(d, d$g), function(group) rlm(y ~ X1 + X2, group)); NULL",
    ),
    *generate_benchmarks(
        "summary",
        [TINY, LARGE],
        target_speedups=[5, 10],
        prepare=make_post_fit_benchmark(lambda fit, data: fit.summary()),
        r_code="summary(fit); NULL",
        r_setup="fit <- rlm(y ~ ., d)",
    ),
    *generate_benchmarks(
        "predict with errors",
        [TINY, LARGE],
        target_speedups=[5, 10],
        prepare=make_post_fit_benchmark(lambda fit, data: fit.predict(data.frame, se_fit=True)),
        r_code="predict(fit, d, se.fit = TRUE); NULL",
        r_setup="fit <- rlm(y ~ ., d)",
    ),
]
