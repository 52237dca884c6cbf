"""Pairs and residual bootstrap, and its percentile and BCa intervals."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pyrlm
from tests.support import make_regression_data

make_data = functools.partial(make_regression_data, p=2, seed=3, coefficients=[1, 2], error_df=4)


@pytest.mark.parametrize("method", ["M", "MM", "S", "tau"])
@pytest.mark.parametrize("by", ["rows", "residuals"])
def test_draws_depend_on_seed_but_not_on_thread_count(method, by):
    fit = pyrlm.rlm(*make_data(40), method=method)
    serial, parallel = (fit.bootstrap(12, by=by, seed=4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(serial.coefficients, parallel.coefficients)
    assert (serial.coefficients != fit.bootstrap(12, by=by, seed=5).coefficients).all()


@pytest.mark.filterwarnings("ignore:.*sandwich package")
@pytest.mark.parametrize(("by", "kind"), [("rows", "HC0"), ("residuals", "XtX")])
@pytest.mark.parametrize("weighted", [False, True])
def test_std_errors_match_asymptotic_covariance(by, kind, weighted):
    x, y = make_data(500)
    weights = np.linspace(1, 9, 500) if weighted else None
    fit = pyrlm.rlm(x, y / np.sqrt(weights) if weighted else y, weights)
    expected = np.sqrt(np.diag(fit.vcov(kind)))
    assert_allclose(fit.bootstrap(2000, by=by).std_errors, expected, rtol=0.1)


def test_case_weights_are_resampled_as_repeated_rows():
    (x, y), counts = make_data(100), np.tile([1, 2, 5, 0], 25)
    with pytest.warns(pyrlm.RDifferenceWarning):
        weighted = pyrlm.rlm(x, y, counts, wt_method="case")
    repeated = pyrlm.rlm(x.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(
        weighted.bootstrap(4000).confint(), repeated.bootstrap(4000).confint(), atol=0.02
    )
    with pytest.raises(ValueError, match="by='rows'"):
        weighted.bootstrap(by="residuals")


@pytest.mark.parametrize("by", ["rows", "residuals"])
@pytest.mark.parametrize("kind", ["percentile", "BCa"])
def test_intervals_of_mean_match_scipy(kind, by):
    y = np.random.default_rng(0).lognormal(size=30)
    actual = pyrlm.rlm(np.ones(30), y, k=np.inf).bootstrap(40_000, by=by).confint(0.9, kind.lower())
    expected = stats.bootstrap(
        [y], np.mean, n_resamples=40_000, method=kind, confidence_level=0.9, random_state=1
    )
    # The percentile and BCa intervals differ by three times this tolerance.
    assert_allclose(actual[0], expected.confidence_interval, atol=0.05 * expected.standard_error)


@pytest.mark.parametrize("init_method", ["S", "tau"])
def test_init_fit_is_recomputed_for_each_draw(init_method):
    x, y = make_data(40)

    def fit_mm(y):
        start = pyrlm.rlm(x, y, method=init_method, breakdown=0.3)
        return pyrlm.rlm(x, y, method="MM", init=start, maxit=200)

    original = fit_mm(y)
    resampled_indices = np.random.default_rng(pyrlm.RRandom(1).sample(2**31 - 1, 2)).integers(
        40, size=(5, 40)
    )
    expected = [
        fit_mm(original.fitted_values + original.residuals[indices]).coefficients
        for indices in resampled_indices
    ]
    assert_allclose(original.bootstrap(5, by="residuals").coefficients, expected, rtol=1e-8)


def test_failed_draws_are_counted():
    x, y = make_data(30)
    data = pd.DataFrame({"y": y, "x": x[:, 1], "rare": np.arange(30) < 2})
    fit = pyrlm.rlm("y ~ x + rare", data)
    with pytest.warns(UserWarning, match=r"of 300 draws failed.*singular.*'rareTRUE'.*residuals"):
        bootstrap = fit.bootstrap(300)
    assert bootstrap.failed == bootstrap.coefficients["x"].isna().sum()
    assert bootstrap.failed == pytest.approx(300 * (28 / 30) ** 30, abs=20)
    assert bootstrap.confint().notna().all(axis=None)
    assert list(bootstrap.confint().index) == ["(Intercept)", "x", "rareTRUE"]


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning", "ignore:the scale is 0")
@pytest.mark.parametrize("method", ["M", "MM", "S"])
def test_residual_bootstrap_of_binary_response_has_no_failures(method):
    group = np.arange(36) % 4
    y = (group == 2) ^ np.isin(np.arange(36), [1, 2, 7])
    x = np.column_stack([np.ones(36), np.eye(4)[group, 1:]])
    bootstrap = pyrlm.rlm(x, y, method=method, maxit=200).bootstrap(50, by="residuals")
    assert bootstrap.failed == 0
    assert_allclose(np.median(bootstrap.coefficients, axis=0), [0, 0, 1, 0], atol=1e-12)


def test_exact_fit_with_zero_weight_level_has_finite_intervals_under_strict_r():
    x = np.eye(2).repeat([12, 4], axis=0)
    fit = pyrlm.rlm(x, np.r_[np.ones(12), 1, 2, 4, 5], maxit=200, strict_r=True)
    assert not fit.w[12:].any()
    assert np.isfinite(fit.bootstrap(50, by="residuals").confint()).all()


def test_exact_fit_has_zero_width_intervals():
    x = make_data(20)[0]
    assert_allclose(pyrlm.rlm(x, x @ [1, 2]).bootstrap(50).confint(), [[1, 1], [2, 2]])


@pytest.mark.parametrize("arguments", [{"draws": 1}, {"draws": 10**9}, {"by": "blocks"}])
def test_invalid_argument_error_names_the_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        pyrlm.rlm(*make_data(200)).bootstrap(**arguments)


def test_draws_converge_to_local_minimum_selected_by_w():
    y = np.random.default_rng(0).normal(size=100) + 50 * (np.arange(100) < 25)
    x = np.column_stack([np.ones(100), np.where(y > 25, 20, np.linspace(-1, 1, 100))])
    fit = pyrlm.rlm(x, y, psi="bisquare", w=y < 25)
    assert (
        np.abs(fit.bootstrap(50).coefficients[:, 1]).max() < 1.5
    )  # a least-squares start gives 2.5
