"""Values of extreme magnitude.

Expected values follow from equivariance, or from the same data with a moderate value.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm
from pyrlm.sklearn import RobustRegressor
from tests.support import get_scale


@pytest.mark.parametrize(
    ("x_scale", "y_scale"), [(1, 1e-300), (1, 1e300), (1e-300, 1), (1e300, 1), (1e-300, 1e-300)]
)
def test_fit_and_inference_are_scale_equivariant(fit_model, x, y, x_scale, y_scale):
    expected, scaled = fit_model(x, y), fit_model(x * x_scale, y * y_scale)
    assert_allclose(scaled.coefficients * x_scale / y_scale, expected.coefficients)
    assert_allclose(get_scale(scaled) / y_scale, get_scale(expected))
    if hasattr(expected, "s"):
        assert_allclose(scaled.tidy(kind="HC0").statistic, expected.tidy(kind="HC0").statistic)
        assert_allclose(scaled.cooks_distance(), expected.cooks_distance(), atol=1e-9)


@pytest.mark.parametrize("multiplier", [1e-300, 1e300])
def test_coefficients_outside_float64_range_raise(fit_model, x, y, multiplier):
    with pytest.raises(ValueError, match="a double: rescale"):
        fit_model(x / multiplier, y * multiplier)


@pytest.mark.parametrize("weight", [1e-300, 1e308])
def test_fit_is_invariant_to_scaling_of_weights(method, x, y, weight):
    weighted = pyrlm.rlm(x, y, np.full(40, weight), method=method)
    assert_allclose(weighted.coefficients, pyrlm.rlm(x, y, method=method).coefficients)


@pytest.mark.parametrize("sentinel", [1e20, 1e300])
@pytest.mark.parametrize(
    "options",
    [{}, {"scale_est": "Huber"}, {"method": "MM"}, {"method": "S"}, {"method": "tau"}],
    ids=str,
)
def test_sentinel_responses_give_same_fit_as_moderate_outliers(options, x, y, sentinel):
    y[:4] = 1e3
    expected = pyrlm.rlm(x, y, acc=1e-10, maxit=500, **options)
    y[:4] = sentinel
    result = pyrlm.rlm(x, y, **options)
    assert_allclose(result.coefficients, expected.coefficients, rtol=1e-3)
    assert_allclose(result.s, expected.s, rtol=1e-2)  # the stopping criterion ignores the scale
    assert_allclose(pyrlm.rlm_many(x, y[:, None], **options).coefficients[0], result.coefficients)


@pytest.mark.parametrize("sentinel", [1e20, 1e300])
def test_sentinel_in_x_and_y_is_not_exact_fit(fit_model, x, y, sentinel):
    x[7, 1] = y[7] = 1e6
    if fit_model.keywords["method"] == "M":  # M is not robust to leverage points
        x[7, 1] = y[7] = sentinel
        with pytest.raises(ValueError, match="loss of precision"):
            fit_model(x, y)
        return
    expected = fit_model(x, y)
    x[7, 1] = y[7] = sentinel
    assert_allclose(get_scale(fit_model(x, y)), get_scale(expected), rtol=0.1)
    assert_allclose(fit_model(x, y).coefficients, expected.coefficients, rtol=0.1)


@pytest.mark.parametrize("leverage_value", [1e17, 1e100, 1e300])
@pytest.mark.parametrize("scale_est", ["MAD", "Huber"])
def test_leverage_point_beyond_float64_precision_raises(x, y, leverage_value, scale_est):
    x[7, 1], y[7] = leverage_value, 2 * leverage_value
    with pytest.raises(ValueError, match="loss of precision"):
        pyrlm.rlm(x, y, scale_est=scale_est)
    with pytest.warns(pyrlm.ConvergenceWarning, match=r"1 failed.*loss of precision"):
        pyrlm.rlm_many(x, y[:, None], scale_est=scale_est)


def test_fit_is_stable_for_leverage_point_at_1e11(method, x, y):
    x[7, 1], y[7] = 1e6, 2e6
    expected = pyrlm.rlm(x, y, method=method)
    x[7, 1], y[7] = 1e11, 2e11
    assert_allclose(pyrlm.rlm(x, y, method=method).coefficients, expected.coefficients, rtol=1e-3)


def test_column_norm_overflow_raises(method, x, y):
    x[:, 1] = np.sign(x[:, 1]) * 1e308
    with pytest.raises(ValueError, match="overflows the range of a double"):
        pyrlm.rlm(x, y * 1e100, method=method)


@pytest.mark.parametrize("method", ["S", "tau"])
def test_sentinel_with_large_case_weight_raises_on_overflow(method, x, y):
    x[0, 2] = y[0] = 1e300
    weights = np.where(np.arange(40) % 8, 1.0, 1e20)
    with pytest.raises(ValueError, match="overflows the range of a double"):
        pyrlm.rlm(x, y, weights, method=method, wt_method="case")


def test_nanosecond_timestamp_predictor_gives_same_residuals(fit_model, x, y):
    expected = fit_model(x, y)
    x[:, 2] = 1.7e18 + 8.64e13 * x[:, 2]
    assert_allclose(fit_model(x, y).residuals, expected.residuals, atol=1e-6)


def test_singular_error_names_near_constant_predictor(fit_model, x, y):
    frame = pd.DataFrame({"one": 1, "a": x[:, 1], "timestamp": 1.7e9 + x[:, 2]})
    with pytest.raises(ValueError, match=r"singular.*earlier columns: 'timestamp'"):
        fit_model(frame, y)


def test_lqs_singular_error_mentions_added_intercept(x, y):
    with pytest.raises(ValueError, match=r"'X1'.*unless intercept=False"):
        pyrlm.lqs(x, y)


def test_residuals_are_invariant_to_large_response_shift(fit_model, x, y):
    assert_allclose(fit_model(x, y + 1e11).residuals, fit_model(x, y).residuals, atol=2e-3)


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_se_fit_does_not_overflow_or_underflow(x, y, magnitude):
    std_errors = pyrlm.rlm(x, y).predict([[0, 1, 0], [0, magnitude, 0]], se_fit=True).se_fit
    assert_allclose(std_errors[1], std_errors[0] * magnitude)


def test_wald_test_is_invariant_to_scaling_of_restriction(x, y):
    result = pyrlm.rlm(x, y)
    assert_allclose(result.wald_test([1e308, 1e308, 0], 1e308), result.wald_test([1, 1, 0], 1))


def test_bootstrap_interval_at_level_near_one_is_range_of_draws(x, y):
    bootstrap = pyrlm.rlm(x, y).bootstrap(50)
    draws = bootstrap.coefficients
    assert_allclose(bootstrap.confint(1 - 1e-16), np.column_stack([draws.min(0), draws.max(0)]))


@pytest.mark.parametrize("outlier", [1.0, 1e300])
def test_response_with_excessive_dynamic_range_raises(fit_model, x, y, outlier):
    y *= 1e-300
    y[7] = outlier
    with pytest.raises(ValueError, match=r"'y'.*for float64"):
        fit_model(x, y)


def test_robust_regressor_does_not_drop_large_or_offset_feature(x, y):
    expected = RobustRegressor().fit(x[:, 1:], y).coef_
    assert_allclose(RobustRegressor().fit(x[:, 1:] * 1e300, y).coef_ * 1e300, expected)
    with pytest.raises(ValueError, match="feature 1 varies too little"):
        RobustRegressor().fit(x[:, 1:] + [0, 1.7e9], y)
