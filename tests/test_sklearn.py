"""The scikit-learn estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pyrlm
from pyrlm.sklearn import RobustRegressor


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([RobustRegressor(), RobustRegressor("MM")])
def test_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture
def stackloss():
    data = pyrlm.datasets.load("stackloss")
    return data.drop(columns="stack.loss"), data["stack.loss"], data


@pytest.mark.parametrize("method", ["M", "MM", "S", "tau"])
def test_regressor_matches_rlm(stackloss, method):
    x, y, data = stackloss
    model = RobustRegressor(method).fit(x, y)
    fit = pyrlm.rlm("stack.loss ~ .", data, method=method)
    assert_allclose([model.intercept_, *model.coef_, model.scale_], [*fit.coefficients, fit.s])
    assert_allclose(model.predict(x), fit.fitted_values)


def test_fractional_sample_weights_match_integer_weights(stackloss):
    x, y, _ = stackloss
    counts = np.tile([1, 2, 3], 7)
    fractional, integer = (
        RobustRegressor().fit(x, y, weights) for weights in (counts / 64, counts)
    )
    assert_allclose(fractional.coef_, integer.coef_)


def test_pipeline_with_full_one_hot_encoding_matches_formula(stackloss):
    data = stackloss[2].assign(shift=list("abc") * 7)
    transformer = make_column_transformer(
        (OneHotEncoder(), ["shift"]), (StandardScaler(), ["Air.Flow"])
    )
    model = make_pipeline(transformer, RobustRegressor(maxit=99)).fit(data, data["stack.loss"])
    fit = pyrlm.rlm("stack.loss ~ shift + Air.Flow", data, maxit=99)
    assert_allclose(model.predict(data), fit.fitted_values)


def test_grid_search_selects_mm_with_bad_leverage_points():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(150, 1))
    y = 2 * x[:, 0] + rng.normal(size=150) / 4
    x[::5] += 10
    grid, scoring = {"method": ["M", "MM"]}, "neg_median_absolute_error"
    search = GridSearchCV(RobustRegressor(maxit=200), grid, scoring=scoring).fit(x, y)
    assert search.best_params_ == {"method": "MM"}
    assert search.best_estimator_.coef_[0] == pytest.approx(2, abs=0.1)
