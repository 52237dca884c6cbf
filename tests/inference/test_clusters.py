"""CR3, its degrees of freedom, and what clusters cannot estimate."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrlm
from pyrlm.backends import blockwise
from tests.support import make_regression_data


def compute_cr3(fit, x, clusters):
    u = fit.wresid / fit.s
    m, inverse_bread = x.T * fit.w @ x, np.linalg.inv(x.T * fit.psi(u, deriv=1) @ x)
    influences = []
    for rows in clusters == np.unique(clusters)[:, None]:
        score, part = x[rows].T @ (fit.wresid * fit.psi(u))[rows], x.T * (fit.w * rows) @ x
        influences.append(inverse_bread @ m @ np.linalg.solve(m - part, score))
    return np.transpose(influences) @ influences * (1 - 1 / len(influences))


@pytest.mark.parametrize("cluster_count", [5, 40, 250])
@pytest.mark.parametrize("psi", ["huber", "bisquare"])
def test_default_is_cr3_with_t_intervals(monkeypatch, cluster_count, psi):
    x, y = make_regression_data(500, error_df=3)
    clusters = np.random.default_rng(1).integers(cluster_count, size=500)
    fit, df = pyrlm.rlm(x, y, psi=psi), len(set(clusters)) - 1
    expected = compute_cr3(fit, x, clusters)
    assert_allclose(fit.vcov(cluster=clusters), expected, rtol=1e-9)
    half_widths = fit.confint(cluster=clusters)[:, 1] - fit.coefficients
    assert_allclose(half_widths, stats.t.ppf(0.975, df) * np.sqrt(np.diag(expected)))
    assert fit.wald_test(cluster=clusters, kind="HC1").df_residual == df
    on_dask = pyrlm.rlm(da.from_array(x, (300, -1)), y, psi=psi)
    assert_allclose(on_dask.vcov(cluster=clusters), expected, rtol=1e-8)
    monkeypatch.setattr(blockwise, "_ROWS_PER_BLOCK", 37)
    assert_allclose(fit.vcov(cluster=clusters), expected, rtol=1e-9)


def test_cr3_with_weights_matches_transformed_rows():
    x, y = make_regression_data(60)
    weights, clusters = np.arange(60) % 3 + 1, np.arange(60) // 6
    repeated = pyrlm.rlm(x.repeat(weights, axis=0), y.repeat(weights), acc=1e-12, maxit=99)
    actual = pyrlm.rlm(x, y, weights, wt_method="case", acc=1e-12, maxit=99)
    assert_allclose(actual.vcov(cluster=clusters), repeated.vcov(cluster=clusters.repeat(weights)))
    scaled = pyrlm.rlm(x * np.sqrt(weights)[:, None], y * np.sqrt(weights))
    assert_allclose(pyrlm.rlm(x, y, weights).vcov(cluster=clusters), scaled.vcov(cluster=clusters))


@pytest.mark.parametrize("kind", [None, "HC0"])
@pytest.mark.parametrize("method", ["M", "S"])
def test_cluster_fixed_effects_have_no_variance_but_the_slope_does(kind, method):
    x, y = make_regression_data(80)
    data = {"y": y, "x": x[:, 1], "g": [f"c{i // 10}" for i in range(80)]}
    fit = pyrlm.rlm("y ~ x + g", data, method=method, maxit=999)
    errors = fit.tidy(kind=kind, cluster="g")["std.error"]
    assert errors.notna().tolist() == [False, True, *[False] * 7]
    assert 0.2 < errors[1] / fit.std_errors["x"] < 5
    assert fit.vcov(kind, cluster="g").notna().sum().sum() == 1
    assert 0 < fit.wald_test("x", kind=kind, cluster="g").p_value < 1
    with pytest.raises(ValueError, match="own dummy"):
        fit.wald_test("gc3", kind=kind, cluster="g")


def test_a_cluster_where_psi_is_flat_does_not_hide_the_slope():
    x, y = make_regression_data(42)
    clusters = np.arange(42) // 10
    x, y[40:] = np.column_stack([x[:, 1:], np.eye(5)[clusters]]), [-50, 50]
    errors = pyrlm.rlm(x, y).tidy(cluster=clusters)["std.error"]
    assert errors.notna().tolist() == [True, True, *[False] * 5]


@pytest.mark.parametrize("kind", [None, "HC1"])
def test_a_joint_test_needs_enough_clusters(kind):
    rng = np.random.default_rng(1)
    x, y = np.column_stack([np.ones(120), rng.normal(size=(120, 3))]), rng.standard_t(3, 120)
    with pytest.raises(ValueError, match="3 clusters support a joint test of at most 2"):
        pyrlm.rlm(x, y).wald_test(kind=kind, cluster=np.arange(120) % 3)
    # Two of the 12 clusters have their own intercept and slope.
    in_arm = np.arange(120)[:, None] < 20
    fit = pyrlm.rlm(np.hstack([x[:, :2] * in_arm, x[:, :2] * ~in_arm]), y)
    options = {"kind": kind, "cluster": np.arange(120) // 10}
    assert fit.wald_test(["X3", "X4"], **options).p_value > 0.01
    with pytest.raises(ValueError, match="joint test of only 1"):
        fit.wald_test(["X1", "X2"], **options)
