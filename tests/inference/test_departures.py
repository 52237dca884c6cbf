"""The standard errors that depart from R's, and the covariance of S and τ."""

import contextlib
import json
import pickle
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import pyrlm
from pyrlm.sklearn import RobustRegressor
from tests.support import make_regression_data

ROOT = Path(__file__).parents[2]
FROZEN = json.loads((ROOT / "fixtures/inference/covariance.json").read_text())
LIVE = pytest.param("live", marks=[pytest.mark.live, pytest.mark.r_packages])


@pytest.fixture(scope="module", params=["frozen", LIVE])
def r_results(request):
    if request.param == "frozen":
        return FROZEN
    with contextlib.chdir(ROOT):
        code = 'local({source("r_reference/covariance.R", TRUE); compute_covariance_results()})'
        return json.loads(request.getfixturevalue("r")(code)[0])


def fit_case(case, **options):
    x = np.reshape(case["x"], (len(case["y"]), -1))
    return pyrlm.rlm(x, case["y"], case["weights"], **dict(case["options"]), **options)


def make_wild_data():
    x, y = make_regression_data(60)
    x[0, 1] = 1000
    return x, y


@pytest.mark.parametrize("name", FROZEN["leverage"])
def test_rejected_leverage_gives_r_xtwx(r_results, name):
    case = r_results["leverage"][name]
    fit, strict = fit_case(case), fit_case(case, strict_r=True)
    assert (fit.r_differences, strict.r_differences) == (("rejected leverage",), ())
    assert_allclose(np.sqrt(np.diag(fit.vcov("XtX"))), case["xtx"], rtol=1e-8)
    assert_allclose(strict.std_errors, case["xtx"], rtol=1e-8)
    with pytest.warns(pyrlm.RDifferenceWarning, match='method = "XtWX"'):
        assert_allclose(fit.vcov().ravel(), case["xtwx"], rtol=1e-8)
    # The warning is not repeated, and every method uses the same covariance.
    assert_allclose(fit.predict(se_fit=True)["se_fit"], case["se_fit"], rtol=1e-8)
    assert_array_equal(fit.confint(), fit.confint(kind="XtWX"))
    assert fit.tidy().equals(fit.tidy(kind="XtWX"))
    assert fit.wald_test() == fit.wald_test(kind="XtWX")
    assert "XtWX" in str(pickle.loads(pickle.dumps(fit.summary()))).splitlines()[-1]
    assert "XtWX" not in str(strict.summary())


def test_rejected_leverage_at_every_entry_point():
    x, y = make_wild_data()
    fit = pyrlm.rlm(x, y, method="MM")
    expected = np.sqrt(np.diag(fit.vcov("XtWX")))
    results = [
        pyrlm.rlm(da.from_array(x, (25, -1)), y, method="MM"),
        RobustRegressor(method="MM").fit(x[:, 1:], y).fit_,
    ]
    for result in results:
        with pytest.warns(pyrlm.RDifferenceWarning, match="high leverage"):
            assert_allclose(result.std_errors, expected, rtol=1e-8)
    assert_allclose(fit.bootstrap(200, by="residuals").std_errors, expected, rtol=0.3)

    clean_x, _ = make_regression_data(60)
    fits = pyrlm.rlm_many(np.array([x, clean_x, x]), np.tile(y, (3, 1)).T, method="MM")
    assert fits.differs_from_r.tolist() == [True, False, True]
    with pytest.warns(pyrlm.RDifferenceWarning, match="in 2 of 3 fits") as caught:
        errors, _ = fits.std_errors, fits.vcov()
    assert len(caught) == 1
    assert_allclose(errors, [expected, fits[1].std_errors, expected], rtol=1e-8)


def test_clean_samples_keep_r_errors():
    rng = np.random.default_rng(1)
    x = np.concatenate([np.ones((1000, 30, 1)), rng.normal(size=(1000, 30, 2))], axis=2)
    with warnings.catch_warnings(action="ignore"):
        fits = pyrlm.rlm_many(x, rng.normal(size=(30, 1000)), psi="bisquare")
    assert fits.differs_from_r.mean() < 0.01


def test_psi_with_a_constant_for_each_row_has_standard_errors():
    x, y = make_regression_data(80, 2)
    constants = np.full(80, 1.345)

    def psi(u, deriv=0):
        return np.abs(u) <= constants if deriv else np.minimum(1, constants / np.abs(u))

    assert_allclose(pyrlm.rlm(x, y, psi=psi).std_errors, pyrlm.rlm(x, y).std_errors, rtol=1e-10)


@pytest.mark.parametrize("method", ["M", "MM", "S"])
def test_roundoff_in_a_row_of_zeros_is_not_a_nonzero_residual(method):
    for seed in range(20):
        x = np.column_stack([np.ones(12), np.random.default_rng(seed).integers(0, 4, (12, 3))])
        x[0, 1:] = 0
        fit = pyrlm.rlm(x, x @ [0, 1e9, 2e9, -1e9], method=method)
        assert "zero scale" not in fit.r_differences


def test_psi_without_derivative_still_predicts_with_errors():
    x, y = make_wild_data()
    options = {"init": pyrlm.rlm(x, y, method="MM").coefficients}
    fit = pyrlm.rlm(x, y, psi=lambda u: pyrlm.psi_bisquare(u), **options)
    with pytest.warns(pyrlm.RDifferenceWarning):
        actual = fit.predict(se_fit=True)
    expected = pyrlm.rlm(x, y, psi="bisquare", **options).predict(se_fit=True, kind="XtWX")
    assert_allclose(actual, expected, rtol=1e-7)
    with pytest.raises(TypeError, match="derivative"):
        fit.summary()


@pytest.mark.parametrize("name", FROZEN["sandwich"])
def test_strict_r_gives_the_sandwich_package(r_results, name):
    case = r_results["sandwich"][name]
    fit, cluster = fit_case(case, strict_r=True), case["cluster"]
    for kind, expected in case["rows"].items():
        assert_allclose(fit.vcov(kind).ravel(), expected, rtol=1e-8)
    assert_allclose(fit.vcov(cluster=cluster).ravel(), case["default_cluster"], rtol=1e-8)
    assert_allclose(fit.vcov("HC1", cluster=cluster).ravel(), case["hc1_cluster"], rtol=1e-8)
    assert fit.wald_test(cluster=cluster).df_residual == 18


def test_sandwich_warns_only_for_a_material_difference():
    fit_case(FROZEN["sandwich"]["mm"]).vcov("HC0")  # a warning would be an error
    with pytest.warns(pyrlm.RDifferenceWarning, match="sandwich package"):
        fit_case(FROZEN["sandwich"]["huge_weights"]).vcov("HC0")


@pytest.mark.parametrize("method", ["M", "MM", "S", "tau"])
def test_zero_scale_with_nonzero_residuals_gives_nan(method):
    x = np.column_stack([np.ones(20), np.arange(20) % 2])
    y = np.r_[np.full(14, 3.0), 1, 2, 4, 5, 2, 4]
    with warnings.catch_warnings(action="ignore"):
        fit = pyrlm.rlm(x, y, method=method)
        fits = pyrlm.rlm_many(x, np.column_stack([y, 1 + x[:, 1]]), method=method)
    with pytest.warns(UserWarning, match="scale is 0.* 6 rows"):
        assert np.isnan(fit.std_errors).all()
    assert ("zero scale" in fit.r_differences) == (method in ("M", "MM"))
    limits = fit.predict(interval="prediction")[["se_fit", "lwr", "upr"]]
    cluster_errors = fit.vcov(cluster=np.arange(20) // 2)
    for values in (fit.confint(), fit.tidy()["p.value"], fit.vcov("HC3"), limits, cluster_errors):
        assert np.isnan(np.asarray(values)).all()
    assert np.isnan(fit.wald_test().p_value)
    with pytest.warns(UserWarning, match="in 1 of 2 fits, the scale is 0"):
        assert_array_equal(fits.std_errors, [[np.nan, np.nan], [0, 0]])
    with pytest.warns(UserWarning, match="scale is 0"):
        bootstrap = fit.bootstrap(20)
    assert np.isnan([*bootstrap.std_errors, *bootstrap.confint().flat]).all()


@pytest.mark.parametrize("method", ["S", "tau"])
def test_s_and_tau_covariance_follows_its_definition(method):
    x, y = make_regression_data(40, error_df=3)
    fit, (n, p) = pyrlm.rlm(x, y, method=method), x.shape

    def compute_excess_loss(scale):
        t2 = np.minimum((fit.residuals / (1.547 * scale)) ** 2, 1)
        return np.sum(1 - (1 - t2) ** 3) - (n - p) / 2

    scale, beta = optimize.brentq(compute_excess_loss, 0.01, 100, xtol=1e-14), fit.coefficients
    for _ in range(200):
        u = (y - x @ beta) / scale
        w = pyrlm.psi_bisquare(u)
        beta = np.linalg.solve(x.T * w @ x, x.T * w @ y)
    slopes, d = pyrlm.psi_bisquare(u, deriv=1), fit.coefficients - beta
    stddev = scale * np.sqrt(np.sum((u * w) ** 2) / (n - p)) / slopes.mean()
    stddev *= 1 + p * slopes.var(ddof=1) / (n * slopes.mean() ** 2)
    expected = stddev**2 * np.linalg.inv(x.T * (w / w.mean()) @ x) + np.outer(d, d)

    assert_allclose(fit.vcov(), expected, rtol=1e-7)
    assert fit.summary().sigma == pytest.approx(scale, rel=1e-9)
    quantile = stats.t.ppf(0.975, n - p)
    assert_allclose(fit.confint()[:, 1] - fit.coefficients, quantile * fit.std_errors)
    predicted = fit.predict(interval="prediction")
    variances = np.vecdot(x @ expected, x) + stddev**2
    assert_allclose(predicted["upr"] - predicted["fit"], quantile * np.sqrt(variances), rtol=1e-7)
    on_dask = pyrlm.rlm(da.from_array(x, (25, -1)), y, method=method)
    assert_allclose(on_dask.vcov(), expected, rtol=1e-6)


def test_s_covariance_with_weights_matches_transformed_rows():
    x, y = make_regression_data(40)
    weights = np.arange(40) % 4
    repeated = pyrlm.rlm(x.repeat(weights, axis=0), y.repeat(weights), method="S")
    fit = pyrlm.rlm(x, y, weights, wt_method="case", method="S")
    assert_allclose(fit.vcov(), repeated.vcov(), rtol=1e-6)
    roots = np.sqrt(weights + 1.0)
    scaled, fit = (
        pyrlm.rlm(*arrays, method="S")
        for arrays in [(x * roots[:, None], y * roots), (x, y, weights + 1.0)]
    )
    assert_allclose(fit.std_errors, scaled.std_errors, rtol=0.02)  # but for the mean of W
