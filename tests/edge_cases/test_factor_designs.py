"""Factor designs with an exact fit, or with an outlier whose roundoff resembles one.

A level is undetermined if none of its rows is among those that force the scale to 0.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrlm

LEVELS = np.arange(36) % 4
X = np.column_stack([np.ones(36), np.eye(4)[LEVELS, 1:]])
NOISE = np.random.default_rng(1).normal(size=36)


def make_response(noisy_level, level_spacing, outlier):
    """Return a response that is constant in each level but `noisy_level`, which has `outlier`."""
    y = np.where(noisy_level == LEVELS, 5 + NOISE, level_spacing * LEVELS)
    y[noisy_level] = outlier
    return y


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("sentinel", [1e17, 1e20, 9.96921e36])
def test_sentinel_in_any_level_gives_same_fit_as_moderate_outlier(fit_model, row, sentinel):
    y = LEVELS + NOISE
    y[row] = 1e6
    expected = fit_model(X, y)
    y[row] = sentinel
    assert_allclose(fit_model(X, y).coefficients, expected.coefficients, atol=1e-2)


@pytest.mark.parametrize("psi", ["huber", "bisquare"])
def test_outlier_with_roundoff_above_error_scale_is_not_exact_fit(psi):
    y = 1000 + 1e-3 * NOISE
    y[0] = 1e13
    result = pyrlm.rlm(X, y, psi=psi)
    assert_allclose(result.coefficients, [1000, 0, 0, 0], atol=2e-3)
    assert 5e-4 < result.s < 2e-3


@pytest.mark.parametrize("noisy_level", [0, 3])
@pytest.mark.parametrize("level_spacing", [0, 0.7])
@pytest.mark.parametrize("outlier", [50, 1e8, 1e20])
def test_undetermined_level_is_fitted_at_its_median(method, noisy_level, level_spacing, outlier):
    y = make_response(noisy_level, level_spacing, outlier)
    result = pyrlm.rlm(X, y, method=method)
    medians = np.array([np.median(y[level == LEVELS]) for level in range(4)])
    assert_allclose(result.fitted_values, medians[LEVELS], atol=1e-10)
    assert (result.s, result.converged) == (0, True)
    assert result.w.tolist() == (y == medians[LEVELS]).tolist()


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("outlier", [50, 1e20])
def test_zero_response_with_one_outlier_is_exact_fit(method, row, outlier):
    y = np.where(np.arange(36) == row, outlier, 0.0)
    result = pyrlm.rlm(X, y, method=method)
    assert_allclose(result.coefficients, 0, atol=1e-12)
    assert result.w.tolist() == (y == 0).tolist()


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
@pytest.mark.parametrize("outlier", [1e8, 1e37])
def test_cell_means_coding_rejects_large_outlier(method, outlier):
    x, y = np.eye(4)[LEVELS][:12], make_response(0, 0.7, outlier)[:12]
    result = pyrlm.rlm(x, y, method=method)
    assert_allclose(result.coefficients, [np.median(y[::4]), 0.7, 1.4, 2.1])


def test_undetermined_level_uses_case_weighted_median():
    y, counts = make_response(0, 0.7, 50), 1 + np.arange(36) % 7
    weighted = pyrlm.rlm(X, y, counts, wt_method="case")
    assert_allclose(weighted.coefficients[0], np.median(y[::4].repeat(counts[::4])))


def test_resolving_undetermined_level_preserves_common_slope():
    x = np.column_stack([X, np.linspace(0, 1, 36)])
    y = make_response(3, 0.7, 50)
    result = pyrlm.rlm(x, y + 2 * x[:, -1], init=[0, 0.7, 1.4, 9, 2])
    assert_allclose(result.coefficients, [0, 0.7, 1.4, np.median(y[3::4]), 2], atol=1e-10)


def test_redescending_psi_aliases_undetermined_level_and_warns():
    with pytest.warns(UserWarning, match="'X4' lost all its weight"):
        result = pyrlm.rlm(X, make_response(3, 0.7, 50), psi="bisquare")
    assert_allclose(result.coefficients, [0, 0.7, 1.4, np.nan], atol=1e-12)


def test_roundoff_residuals_get_weight_one_when_most_residuals_are_zero():
    x = np.eye(2).repeat([7, 5], axis=0) * np.linspace(1, 2, 12)[:, None]
    result = pyrlm.rlm(x, x @ [0, 0.1])
    assert result.residuals.any()
    assert result.w.tolist() == [1] * 12


def test_rlm_many_resolves_undetermined_levels():
    y = np.column_stack([make_response(noisy_level, 0.7, 50) for noisy_level in range(4)])
    expected = [pyrlm.rlm(X, response).coefficients for response in y.T]
    assert pyrlm.rlm_many(X, y).coefficients.tolist() == np.array(expected).tolist()


@pytest.mark.parametrize("seed", [43, 74, 151, 532])
def test_sentinel_in_two_way_design_gives_same_fit_as_moderate_outlier(method, seed):
    factor_a, factor_b = np.arange(24) % 3, np.arange(24) // 3 % 2
    x = np.column_stack([np.ones(24), np.eye(3)[factor_a, 1:], factor_b])
    y = (20 + np.random.default_rng(seed).normal(size=24)).round(1)
    y[4] = 1e6
    expected = pyrlm.rlm(x, y, method=method, maxit=100)
    y[4] = 1e20
    result = pyrlm.rlm(x, y, method=method, maxit=30 if method == "M" else 100)
    assert_allclose(result.coefficients, expected.coefficients, atol=1e-2)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_sentinel_in_reference_level_of_exact_fit_with_covariate(method, seed):
    rng = np.random.default_rng(seed)
    y = np.where(LEVELS == 2, rng.normal(25, 1, 36), 0)
    y[4 * rng.integers(9)] = 1e20
    result = pyrlm.rlm(np.column_stack([X, rng.normal(50, 10, 36).round(1)]), y, method=method)
    assert_allclose(result.coefficients, [0, 0, np.median(y[2::4]), 0, 0], atol=1e-10)


@pytest.mark.parametrize("noisy_level", [0, 3])
@pytest.mark.parametrize("outlier", [50, 1e37])
def test_roundoff_level_response_counts_as_zero_residual(method, noisy_level, outlier):
    y = make_response(noisy_level, 0, outlier)
    y[1] = 0.1 + 0.2 - 0.3
    result = pyrlm.rlm(np.column_stack([X, 50 + 10 * NOISE[::-1]]), y, method=method)
    assert_allclose(
        result.fitted_values, (noisy_level == LEVELS) * np.median(y[noisy_level::4]), atol=1e-10
    )


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
@pytest.mark.parametrize("seed", [0, 3, 4])
def test_exact_fit_selects_the_mode_of_each_level(method, seed):
    rng, levels = np.random.default_rng(seed), np.arange(64) % 8
    y = np.where(rng.random(64) < 0.7, 0, rng.poisson(4, 64))
    result = pyrlm.rlm(np.column_stack([np.ones(64), np.eye(8)[levels, 1:]]), y, method=method)
    assert result.w.sum() == sum(np.bincount(y[levels == level]).max() for level in range(8))


@pytest.mark.parametrize("method", ["M", "S", "tau"])
def test_exact_fit_aliases_level_with_zero_prior_weight(method):
    with pytest.warns(UserWarning, match="'X4' lost all its weight"):
        result = pyrlm.rlm(X, 1.0 + LEVELS, (LEVELS != 3) * 1.0, method=method)
    assert_allclose(result.coefficients, [1, 1, 2, np.nan])
    assert "false convergence" not in result.r_differences


@pytest.mark.parametrize("method", ["MM", "S", "tau"])
@pytest.mark.parametrize("leverage_value", [1e12, 1e20, 1e100])
def test_high_leverage_inlier_does_not_degrade_exact_fit(method, leverage_value):
    x = np.column_stack([np.ones(36), np.where(np.arange(36) == 7, leverage_value, NOISE)])
    y = x @ [1, 2] + 15 * (np.arange(36) < 4)
    result = pyrlm.rlm(x, y, method=method)
    assert_allclose(result.coefficients, [1, 2], rtol=1e-7)
    assert not result.w[:4].any()
