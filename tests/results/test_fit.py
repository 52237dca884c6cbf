"""Behavior of `Fit` that has no reference in R: labels, immutability and degenerate data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from tests.support import run_python

KINDS = ("XtX", "XtWX", "HC0", "HC1", "HC3")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*sandwich package")

ARRAY_ATTRIBUTES = (
    "coefficients std_errors residuals wresid fitted_values w weights x conv effects r_factor"
)
COUNTS = np.tile([1, 2, 3], 7)


def call_all_accessors(fit):
    """Evaluate the attributes and methods that every fit supports; none may raise or warn."""
    return [
        *(getattr(fit, name) for name in ARRAY_ATTRIBUTES.split()),
        str(fit), str(fit.summary("XtWX", True)), fit._repr_html_(), fit.summary()._repr_html_(),
        fit.vcov(), fit.vcov("HC1"), fit.confint(), fit.tidy(True), fit.glance(), fit.anova(),
        fit.augment(se_fit=True, interval="prediction"), fit.wald_test(), fit.cooks_distance(),
    ]  # fmt: skip


def test_array_results_are_read_only_before_and_after_pickling(xy):
    fit = pyrlm.rlm(*xy, COUNTS, method="MM")
    call_all_accessors(fit)
    unpickled = pickle.loads(pickle.dumps(fit))
    for name in ARRAY_ATTRIBUTES.split():
        assert_array_equal(getattr(unpickled, name), getattr(fit, name))
        for values in (getattr(fit, name), getattr(unpickled, name), unpickled.start.bestone):
            assert type(values) is np.ndarray
            assert not values.flags.writeable
    with pytest.raises(AttributeError):
        fit.s = 1.0
    with pytest.raises(AttributeError):
        fit.summary = None


def test_mutating_labeled_results_does_not_change_fit(stackloss):
    fit = pyrlm.rlm("stack.loss ~ .", stackloss)
    residuals, predicted, table = fit.residuals, fit.predict(), fit.augment()
    expected = residuals.copy(), fit.augment().copy()
    with pytest.raises(ValueError, match="read-only"):
        residuals.iloc[0] = 0.0
    residuals.index.name = fit.coefficients.index.name = table.index.name = "renamed"
    predicted.iloc[0] = table.iloc[0, :] = 0.0
    pd.testing.assert_series_equal(fit.residuals, expected[0])
    pd.testing.assert_frame_equal(fit.augment(), expected[1])
    assert fit.residuals.index.name is fit.coefficients.index.name is None
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_dataframe_input_gives_labeled_results():
    hills = pyrlm.datasets.load("hills")
    fit = pyrlm.rlm(hills[["dist", "climb"]], hills["time"])
    assert list(fit.coefficients.index) == list(fit.vcov()) == list(fit.x) == ["dist", "climb"]
    for values in (fit.residuals, fit.w, fit.hatvalues(), fit.predict(se_fit=True), fit.augment()):
        assert values.index.equals(hills.index)
    assert fit.weights is None


def test_array_fit_results_import_neither_pandas_nor_scipy_stats():
    code = """
import sys, pyrlm
fit = pyrlm.rlm([[1, 1], [1, 2], [1, 3], [1, 4], [1, 5]], [3, 5.2, 7, 9.3, 10.8])
str(fit), str(fit.summary()), fit.std_errors, fit.vcov("HC3"), fit.confint(), fit.predict([1, 6])
assert not {"pandas", "scipy.stats"} & set(sys.modules)"""
    run_python("-c", code)


@pytest.mark.parametrize("method", ["S", "tau"])
def test_s_and_tau_fits_support_all_accessors(stackloss, method):
    fit = pyrlm.rlm("stack.loss ~ .", stackloss, method=method)
    call_all_accessors(fit)
    assert fit.scale_path[-1] == pytest.approx(fit.s)
    assert (fit.tau is not None) == (method == "tau") == ("Tau scale" in str(fit))


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
@pytest.mark.parametrize(
    ("x_scale", "y_scale"),
    [(1, 1e300), (1, 1e-300), (1e300, 1e300), (1e-300, 1e-300), (1e300, 1), (1e-300, 1)],
)
def test_inference_is_scale_equivariant(xy, x_scale, y_scale):
    x, y = xy
    unscaled, fit = pyrlm.rlm(x, y), pyrlm.rlm(x * x_scale, y * y_scale)
    call_all_accessors(fit)
    for kind in KINDS:
        std_errors = fit.tidy(kind=kind)["std.error"] / (y_scale / x_scale)
        assert_allclose(std_errors, unscaled.tidy(kind=kind)["std.error"], rtol=1e-9)
        assert_allclose(fit.wald_test(kind=kind), unscaled.wald_test(kind=kind), rtol=1e-9)
    assert_allclose(fit.predict(se_fit=True) / y_scale, unscaled.predict(se_fit=True), rtol=1e-9)
    assert_allclose(fit.cooks_distance(), unscaled.cooks_distance(), rtol=1e-9)
    correlations = [result.summary(correlation=True).correlation for result in (fit, unscaled)]
    assert_allclose(*correlations, rtol=1e-8)


def test_zero_weight_leverage_point_causes_no_precision_loss(xy):
    x, y = xy[0][:, :2].copy(), xy[1]
    fits = []
    for leverage_value in (1e3, 1e13):
        x[20, 1] = leverage_value
        fits.append(pyrlm.rlm(x, y, psi="bisquare", init=[-40, 1], test_vec="w", strict_r=True))
    for kind in KINDS[1:]:
        assert_allclose(fits[1].vcov(kind), fits[0].vcov(kind), rtol=1e-9)
    assert_allclose(fits[1].hatvalues(), fits[0].hatvalues(), rtol=1e-9)


@pytest.mark.parametrize("method", ["M", "MM", "S", "tau"])
@pytest.mark.parametrize("outlier", [0.0, 50.0])
@pytest.mark.filterwarnings("ignore:the scale is 0")
def test_exact_fit_has_zero_standard_errors_unless_a_residual_is_nonzero(method, outlier):
    x = np.arange(12.0)
    data = {"x": x, "y": 0.1 + 0.3 * x + outlier * (x == 7)}
    fit = pyrlm.rlm("y ~ x", data, method=method, psi="bisquare")
    call_all_accessors(fit)
    assert fit.s == 0
    assert_array_equal([*fit.std_errors, fit.wald_test().p_value], np.nan if outlier else 0.0)
    assert fit.hatvalues().sum() == pytest.approx(2)
    assert_array_equal(fit.rstandard(), np.where(x == 7, np.inf if outlier else 0.0, 0.0))


def test_zero_residual_degrees_of_freedom_give_nan(xy):
    fit = pyrlm.rlm(xy[0][[0, 2, 4, 8]], xy[1][[0, 2, 4, 8]])
    call_all_accessors(fit)
    assert np.isnan([*fit.std_errors, *fit.vcov("HC0").flat, fit.wald_test().statistic]).all()


def test_inference_with_aliased_column_matches_reduced_model():
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(20), np.arange(20) >= 18, np.r_[rng.normal(size=18), 0, 0]])
    y = np.r_[rng.normal(size=18), 50, -50]
    with pytest.warns(UserWarning, match="lost all its weight"):
        fit = pyrlm.rlm(x, y, psi="bisquare", acc=1e-13, maxit=200)
    reduced = pyrlm.rlm(x[:, [0, 2]], y, psi="bisquare", acc=1e-13, maxit=200)
    call_all_accessors(fit)
    for kind in KINDS:
        assert_allclose(fit.vcov(kind)[::2, ::2], reduced.vcov(kind), rtol=1e-8)
        assert np.isnan(fit.vcov(kind)[1]).all()
    assert_allclose(fit.hatvalues(), reduced.hatvalues(), atol=1e-9)
    assert "(1 not defined because of singularities)" in str(fit.summary())
    with pytest.raises(ValueError, match="'X2' is aliased"):
        fit.wald_test("X2")
    with pytest.warns(UserWarning, match="coefficient to be 0"):
        assert_allclose(fit.predict(x), fit.fitted_values)


@pytest.mark.parametrize("wt_method", ["inv.var", "case"])
def test_zero_weight_rows_are_equivalent_to_dropped_rows(xy, wt_method):
    (x, y), is_positive, clusters = xy, np.arange(21) % 4 > 0, np.arange(21) % 8
    with pytest.warns(pyrlm.RDifferenceWarning):
        fit = pyrlm.rlm(x, y, COUNTS * is_positive, wt_method=wt_method, maxit=99)
    subset_fit = pyrlm.rlm(
        x[is_positive], y[is_positive], COUNTS[is_positive], wt_method=wt_method, maxit=99
    )
    call_all_accessors(fit)
    assert (str(fit), str(fit.summary())) == (str(subset_fit), str(subset_fit.summary()))
    for kind in KINDS:
        assert_allclose(fit.vcov(kind), subset_fit.vcov(kind), rtol=1e-9)
    assert_allclose(
        fit.vcov("HC1", cluster=clusters), subset_fit.vcov("HC1", cluster=clusters[is_positive])
    )
    assert_allclose(fit.augment()[is_positive], subset_fit.augment(), rtol=1e-9)
    assert_allclose(fit.glance().astype(float), subset_fit.glance().astype(float))
    assert_allclose(fit.residuals, y - x @ fit.coefficients)
    assert fit.r_differences == ("zero weights",)


def test_case_weights_are_equivalent_to_repeated_rows(xy):
    (x, y), rows = xy, np.repeat(np.arange(21), COUNTS)
    options = {"psi": "bisquare", "acc": 1e-13, "maxit": 500}
    fit = pyrlm.rlm(x, y, COUNTS, wt_method="case", **options)
    repeated = pyrlm.rlm(x[rows], y[rows], **options)
    assert_allclose(fit.vcov("HC3"), repeated.vcov("HC3"), rtol=1e-8)
    assert_allclose(fit.cooks_distance()[rows], repeated.cooks_distance(), rtol=1e-8)
    intervals = [result.predict(interval="prediction") for result in (fit, repeated)]
    assert_allclose(intervals[0].iloc[rows], intervals[1])


def test_hc3_raises_for_row_with_unit_leverage(xy):
    fit = pyrlm.rlm(np.column_stack([xy[0], np.arange(21) == 5]), xy[1], maxit=99)
    with pytest.raises(ValueError, match="no HC3 covariance"):
        fit.vcov("HC3")
