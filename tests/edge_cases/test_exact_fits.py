"""Exact fits (scale 0), and data with too few rows to estimate a scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm
from tests.support import get_scale


@pytest.mark.parametrize("n", [0, 1, 2])
def test_fewer_rows_than_columns_raises_with_row_count(fit_model, x, y, n):
    with pytest.raises(ValueError, match=f"singular.*(there are {n}|{n} rows)"):
        fit_model(x[:n], y[:n])


@pytest.mark.parametrize("method", ["M", "MM"])
def test_square_design_matrix_is_solved_exactly(method, x, y):
    result = pyrlm.rlm(x[:3], y[:3], method=method)
    assert_allclose(result.coefficients, np.linalg.solve(x[:3], y[:3]))
    assert result.s == 0
    assert np.isnan(result.std_errors).all()


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
def test_fewer_than_2p_noisy_rows_raise(method, x, y):
    with pytest.raises(ValueError, match="6 rows for 3 coefficients, and there are 5"):
        pyrlm.rlm(x[:5], y[:5], method=method)


def test_fewer_than_2p_noiseless_rows_are_exact_fit(x):
    assert_allclose(pyrlm.rlm(x[:5], x[:5] @ [1, 2, 3], method="MM").coefficients, [1, 2, 3])


@pytest.mark.parametrize("constant", [0, 5, 1e-300, 1e300])
def test_constant_response_is_exact_fit(fit_model, x, constant):
    result = fit_model(x, np.full(40, constant))
    assert_allclose(result.coefficients, [constant, 0, 0], atol=1e-14 * constant)
    assert get_scale(result) == 0


def test_binary_response_is_fitted_at_its_mode(fit_model, x):
    result = fit_model(x, np.arange(40) >= 4)
    assert_allclose(result.coefficients, [1, 0, 0], atol=1e-14)
    assert get_scale(result) == 0


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
@pytest.mark.parametrize(("level_count", "rows_per_level"), [(2, 3), (3, 5), (4, 3), (3, 40_000)])
@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize("outlier", [100, 1e20])
def test_exact_fit_with_most_zero_residuals_is_selected(
    method, level_count, rows_per_level, row, outlier
):
    x = np.eye(level_count).repeat(rows_per_level, axis=0)
    x[:, 0] = 1
    expected = np.arange(1.0, level_count + 1)
    y = x @ expected
    y[row] = outlier
    result = pyrlm.rlm(x, y, method=method)
    assert_allclose(result.coefficients, expected)
    assert result.s == 0


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
def test_exact_fit_with_mostly_zero_response(method):
    x = np.eye(3).repeat([7, 7, 6], axis=0)
    x[:, 0] = 1
    y = 1e9 * np.array([0, -4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, -5, -2, -1, -1, -3, -1])
    result = pyrlm.rlm(x, y, method=method)
    assert_allclose(result.coefficients, [0, 0, -1e9], atol=1e-5)
    assert result.s == 0
    assert result.w.tolist() == (y == x @ [0, 0, -1e9]).tolist()


@pytest.mark.parametrize("x_scale", [1, 1e-200, 1e200])
def test_exact_fit_with_ill_conditioned_design_matrix(fit_model, x_scale):
    x = np.vander(np.linspace(1, 2, 200), 6) * x_scale
    result = fit_model(x, x.sum(axis=1))
    assert_allclose(result.coefficients, 1, rtol=1e-5)
    assert get_scale(result) == 0


def test_exact_fit_with_100_000_rows_and_outliers(method):
    x = np.random.default_rng(0).normal(size=(100_000, 4))
    y = x @ [0.1, 0.2, 0.3, 0.7] + 10 * (np.arange(len(x)) % 10 == 0)
    result = pyrlm.rlm(x, y, method=method)
    assert_allclose(result.coefficients, [0.1, 0.2, 0.3, 0.7], rtol=1e-11)
    assert (result.s, result.w.sum()) == (0, 90_000)


def test_row_with_majority_of_case_weight_is_fitted_exactly(x, y):
    result = pyrlm.rlm(pd.DataFrame(x), y, [1e16] + [1] * 39, wt_method="case")
    assert result.s == 0
    assert_allclose(result.fitted_values[0], y[0])
    assert len(result.effects) == len(result.r_factor) == 3


def test_convergence_warning_reports_scale_tending_to_zero(x):
    with pytest.warns(pyrlm.ConvergenceWarning, match="20 steps: the scale is collapsing"):
        pyrlm.rlm(x, np.arange(40) < 8, maxit=20)


def test_scale_tending_to_zero_reaches_zero_with_large_maxit(x):
    binary = np.arange(40) < 4
    assert pyrlm.rlm(x, binary, maxit=2000).s == 0
    assert pyrlm.rlm_many(x, binary[:, None], maxit=2000).s[0] == 0
