"""Random problems and options for the differential test. Draw i is the same in every run."""

import numpy as np

from pyrlm.parity.case import parse_case
from pyrlm.parity.r_session import compute_case_json


def make_r_case(function, x, y, *, seed=1, name="a call", **options):
    """Run the call in the embedded R, and return its case."""
    text = compute_case_json(function, {"x": x, "y": y} | options, seed, name)
    return parse_case(text.encode(), name)


def make_random_case(index):
    function, x, y, options = draw_call(index)
    return make_r_case(function, x, y, name=f"make_random_case({index})", **options)


def draw_call(index):
    """Return the function's name, x, y and the other arguments."""
    rng = np.random.default_rng([2024, index])
    x, y = _draw_data(rng)
    if rng.random() < 0.25:
        return "lqs", x[:, 1:], y, _draw_lqs_options(rng, *x.shape)
    return "rlm", x, y, _draw_rlm_options(rng, x, y)


def make_near_exact_case(index):
    """MM or lqs's S on small integers, of which many fit one linear model exactly."""
    rng = np.random.default_rng([2025, index])
    n, p = _choose(rng, 8, 9, 12, 15, 20, 21, 50, 130), int(rng.integers(1, 5))
    levels = np.eye(p)[np.arange(n) * p // n][:, 1:]
    x = np.column_stack([np.ones(n), _choose(rng, levels, rng.integers(0, 5, (n, p - 1)))])
    is_outlier = rng.random(n) < _choose(rng, 0.1, 0.2, 0.35, 0.45, 0.5, 0.7)
    y = (x @ rng.integers(-2, 3, p) + is_outlier * rng.integers(-5, 6, n)) * _choose(
        rng, 1, 0.1, 1e9
    )
    function, x, method = _choose(rng, ("rlm", x, "MM"), ("lqs", x[:, 1:], "S"))
    return make_r_case(function, x, y, name=f"make_near_exact_case({index})", method=method)


def _choose(rng, *choices):
    return choices[rng.integers(len(choices))]


def _draw_data(rng):
    p = _choose(rng, 1, 2, 2, 3, 3, 4, 5, 7, 10)
    n = 2 * p + int(rng.integers(4, _choose(rng, 15, 40, 40, 40, 120, 120, 700)))
    x = np.column_stack([np.ones(n)] + [_draw_column(rng, n) for _ in range(p - 1)])
    if p > 2 and rng.random() < 0.1:
        x[:, 2] = x[:, 1] + 1e-2 * x[:, 1].std() * rng.normal(size=n)
    std = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    noise = _choose(rng, rng.normal(size=n), rng.standard_t(3, n), rng.standard_cauchy(n))
    y = x @ (rng.normal(0, 3, p) / std) + noise
    outliers = rng.random(n) < _choose(rng, 0, 0.1, 0.1, 0.3)
    y[outliers] += rng.normal(_choose(rng, 0, 10, 100), 10, outliers.sum())
    if p > 1 and rng.random() < 0.2:
        x[outliers, -1] += 8 * std[-1]
    kind = rng.random()
    if kind < 0.12:
        y = y.round()
    elif kind < 0.14:
        y[0] = 1e6
    elif kind < 0.4:
        y *= 10 ** rng.uniform(-6, 6)
    return x, y


def _draw_column(rng, n):
    return _choose(
        rng,
        rng.normal(size=n),
        rng.normal(size=n) * 10 ** rng.uniform(-4, 4),
        rng.normal(50, 5, n).round(1),
        rng.lognormal(size=n),
        rng.integers(0, 10, n).astype(float),
        rng.permutation(n) % 2.0,
    )


def _draw_search_options(rng, n, p):
    options = {"nsamp": _choose(rng, "best", "sample", 20, 200, 1000)}
    if rng.random() < 0.2:
        options["psamp"] = p + int(rng.integers(1, 3))
    if rng.random() < 0.2:
        options["quantile"] = int(rng.integers((n + p + 1) // 2, n))
    return options


def _draw_lqs_options(rng, n, p):
    options = {"method": _choose(rng, "lts", "lqs", "lms", "S"), "seed": int(rng.integers(10**6))}
    if p > 1 and rng.random() < 0.2:
        options["intercept"] = False
    if rng.random() < 0.3:
        options["adjust"] = False
    if options["method"] == "S" and rng.random() < 0.3:
        options["k0"] = rng.uniform(1.2, 3)
    return options | _draw_search_options(rng, n, p)


def _draw_rlm_options(rng, x, y):
    n, p = x.shape
    options = {"seed": int(rng.integers(-(10**6), 10**6))}
    if rng.random() < 0.35:
        options["method"] = "MM"
        if rng.random() < 0.3:
            options["c"] = rng.uniform(1.2, 7)
    else:
        options |= _draw_m_options(rng, x, y)
    searches = options.get("method") == "MM" or isinstance(options.get("init"), str)
    if searches and rng.random() < 0.5:
        options["lqs_control"] = _draw_search_options(rng, n, p)
    if rng.random() < 0.4:
        options["wt_method"] = _choose(rng, "inv.var", "case")
        options["weights"] = _choose(
            rng, rng.integers(1, 5, n).astype(float), rng.uniform(0.5, 3, n), np.full(n, 0.7)
        )
        if rng.random() < 0.1:
            options["weights"][rng.integers(n)] = 0
    if rng.random() < 0.4:
        options["test_vec"] = _choose(rng, "coef", "coef", "w", "w", None)
    if rng.random() < 0.3:
        options["maxit"] = _choose(rng, 1, 3, 50, 100)
    if rng.random() < 0.3:
        options["acc"] = 10 ** rng.uniform(-7, -2)
    return options


def _draw_m_options(rng, x, y):
    options = {"psi": _choose(rng, "psi.huber", "psi.bisquare", "psi.hampel")}
    if rng.random() < 0.4:
        a, b, c = np.cumsum(rng.uniform([1, 0.5, 1], [2.5, 2, 5]))
        options |= {
            "psi.huber": {"k": rng.uniform(0.7, 3)},
            "psi.bisquare": {"c": rng.uniform(3, 8)},
            "psi.hampel": {"a": a, "b": b, "c": c},
        }[options["psi"]]
    if rng.random() < 0.35:
        options["scale_est"] = _choose(rng, "Huber", "proposal 2")
        if rng.random() < 0.4:
            options["k2"] = rng.uniform(1, 2.5)
    start = rng.random()
    if start < 0.2:
        options["init"] = "lts"
    elif start < 0.3:
        options["init"] = np.round(rng.normal(size=x.shape[1]), 2) * np.abs(y).max()
    elif start < 0.4:
        options["w"] = rng.uniform(0.1, 2, len(y))
    return options
