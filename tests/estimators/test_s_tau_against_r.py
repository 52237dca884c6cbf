"""S and τ against R, frozen and live, and against published fits."""

import numpy as np
import pytest

import pyrlm
from benchmarks.studies.common import load_r_results, load_real_datasets
from tests.estimators.s_tau_definitions import compute_m_scale, compute_tau_objective
from tests.support import make_regression_data

DATASETS = load_real_datasets()
# With fewer than three rows per column, the local minimum found depends on the seed.
MULTIMODAL_DATASETS = ["mtcars", "UScrime"]
FAST_TAU = load_r_results("fast_tau")["sets"]


def assert_tau_fit_close(fit, expected):
    np.testing.assert_allclose(fit.coefficients, expected["coefficients"], rtol=1e-7)
    assert fit.s == pytest.approx(expected["s"], rel=1e-9)
    assert compute_tau_objective(fit.residuals) == pytest.approx(expected["objective"], rel=1e-11)


def assert_s_fit_close(fit, expected):
    np.testing.assert_allclose(fit.coefficients, expected["coefficients"], rtol=1e-7)
    assert fit.s == pytest.approx(expected["s"], rel=1e-9)


@pytest.mark.parametrize("name", FAST_TAU)
def test_tau_with_optimal_psi_matches_fast_tau(name):
    data, expected = DATASETS[name], FAST_TAU[name]
    fit = pyrlm.rlm(data["x"], data["y"], method="tau", psi="optimal")
    np.testing.assert_allclose(fit.coefficients, expected["coefficients"], rtol=1e-6)
    normalization_ratio = np.sqrt(pyrlm.tuning.breakdown(1.09, "optimal") / 0.1278)
    assert fit.tau * normalization_ratio == pytest.approx(expected["tau_scale"], rel=1e-6)


@pytest.mark.parametrize("name", [name for name, data in DATASETS.items() if data["tau"]])
def test_tau_matches_exhaustive_subset_search(name):
    data = DATASETS[name]
    assert_tau_fit_close(pyrlm.rlm(data["x"], data["y"], method="tau"), data["tau"])


@pytest.mark.parametrize("name", DATASETS)
def test_s_scale_is_at_most_that_of_lmrob(name):
    data = DATASETS[name]
    fits = [pyrlm.rlm(data["x"], data["y"], method="S", seed=seed) for seed in (1, 2)]
    fit, expected = min(fits, key=lambda fit: fit.s), data["thorough_lmrob"]
    assert compute_m_scale(fit.residuals) <= expected["s"] * (1 + 1e-9)
    # lmrob.S misses the minimum on the multimodal data sets, and that of npk is not unique.
    if name not in [*MULTIMODAL_DATASETS, "npk"]:
        assert_s_fit_close(fit, expected)


@pytest.mark.parametrize("method", ["S", "tau"])
@pytest.mark.parametrize("name", [name for name in DATASETS if name not in MULTIMODAL_DATASETS])
def test_twenty_seeds_converge_to_same_minimum(name, method):
    fits = [
        pyrlm.rlm(DATASETS[name]["x"], DATASETS[name]["y"], method=method, seed=seed)
        for seed in range(20)
    ]
    assert [fit.s for fit in fits] == pytest.approx([fits[0].s] * 20, rel=1e-8)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"method": "S", "c0": 1.547}, [4.191063, 0.680947, 1.430153]),
        ({"method": "S", "c0": 2.142}, [4.601174, 0.666097, 1.561175]),
        ({"method": "S", "c0": 2.621}, [5.180417, 0.636963, 1.661913]),
        ({"method": "tau"}, [4.621220, 0.659753, 1.452701]),
    ],
)
def test_kootenay_matches_published_fits(options, expected):
    fit = pyrlm.rlm("Newgate ~ Libby", pyrlm.datasets.load("kootenay"), **options)
    assert [*fit.coefficients, fit.s] == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def call_r(robjects, pytestconfig):
    """Calls a function of r_reference/s_tau.R on X and y."""
    r_environment = robjects.r["new.env"]()
    robjects.r["sys.source"](str(pytestconfig.rootpath / "r_reference" / "s_tau.R"), r_environment)

    def call(function, x, y, **options):
        matrix = robjects.r["matrix"](robjects.FloatVector(x.ravel("F")), len(x))
        result = r_environment[function](matrix, robjects.FloatVector(y), **options)
        return {name: np.squeeze(np.array(value))[()] for name, value in result.items()}

    return call


def make_leverage_data(seed, n, p):
    """Return ``(x, y)`` with 25% outliers in `y`, half of which are also leverage points."""
    rng = np.random.default_rng(seed)
    x, y = make_regression_data(n, p, seed=rng)
    y[: n // 4] += rng.uniform(3, 20)
    x[: n // 8, -1] += 5
    return x, y


@pytest.mark.live
@pytest.mark.parametrize(("seed", "n", "p"), [(1, 9, 1), (2, 15, 2), (3, 30, 2), (4, 16, 3)])
def test_tau_matches_live_r(call_r, seed, n, p):
    x, y = make_leverage_data(seed, n, p)
    assert_tau_fit_close(pyrlm.rlm(x, y, method="tau"), call_r("tau_by_every_subset", x, y))


@pytest.mark.live
@pytest.mark.parametrize("b", [0.5, 0.3])
@pytest.mark.parametrize(("seed", "n", "p"), [(1, 20, 2), (2, 60, 4), (3, 400, 5), (4, 5000, 3)])
def test_s_matches_live_r(call_r, seed, n, p, b):
    x, y = make_leverage_data(seed, n, p)
    c0 = pyrlm.tuning.c_for_breakdown(b)
    expected = call_r("thorough_lmrob_s", x, y, c0=c0, b=b)
    assert_s_fit_close(pyrlm.rlm(x, y, method="S", breakdown=b), expected)
