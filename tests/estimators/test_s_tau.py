"""Properties of the S and τ estimators: optimality, equivariance, robustness and determinism."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrlm
from pyrlm import tuning
from tests.estimators.s_tau_definitions import compute_m_scale, compute_tau_objective
from tests.support import make_regression_data

SUBSAMPLED_ROW_COUNT = 6000  # large enough that the search runs on a subsample
TRUE_COEFFICIENTS = np.array([1.0, 2.0, 3.0])
parametrize_row_count = pytest.mark.parametrize("n", [60, SUBSAMPLED_ROW_COUNT])


@pytest.fixture(params=["S", "tau"])
def rlm(request):
    """`pyrlm.rlm` with `method` set to S or τ."""
    return lambda *data, **options: pyrlm.rlm(*data, method=request.param, **options)


def make_outlier_data(n, error_scale=1.0, outlier_fraction=0.2, seed=0):
    """Return ``(x, y)`` with vertical outliers in the first rows."""
    rng = np.random.default_rng(seed)
    x, y = make_regression_data(
        n, seed=rng, coefficients=TRUE_COEFFICIENTS, error_scale=error_scale
    )
    outlier_count = round(outlier_fraction * n)
    y[:outlier_count] += rng.uniform(30, 60, outlier_count)
    return x, y


def make_rare_level_data(n, level_count, error_scale, outlier=20.0):
    """Return ``(x, y, coefficients)``. The last rows form levels of two inliers and one outlier."""
    x, y = make_outlier_data(n, error_scale, outlier_fraction=0)
    level = np.concatenate(
        [np.zeros(n - 3 * level_count, int), np.arange(3 * level_count) // 3 + 1]
    )
    y += level
    y[-3 * level_count :: 3] += outlier
    return (
        np.column_stack([x, np.eye(level_count + 1)[level, 1:]]),
        y,
        [*TRUE_COEFFICIENTS, *range(1, level_count + 1)],
    )


@parametrize_row_count
@pytest.mark.parametrize(
    ("psi", "c0", "c2"), [("bisquare", 1.547, 6.081), ("optimal", 0.4046, 1.09)]
)
def test_fit_is_local_minimum_of_objective(rlm, n, psi, c0, c2):
    x, y = make_outlier_data(n)
    fit = rlm(x, y, psi=psi)

    def compute_objective(coefficients):
        if fit.method == "S":
            return compute_m_scale(y - x @ coefficients, c0, psi=psi)
        return compute_tau_objective(y - x @ coefficients, c0, c2, psi)

    assert fit.converged
    assert fit.s == pytest.approx(compute_m_scale(fit.residuals, c0, psi=psi), rel=1e-9)
    assert fit.scale_path[-1] == fit.s != fit.scale_path[0]
    minimum = compute_objective(fit.coefficients)
    assert all(
        compute_objective(fit.coefficients + perturbation) > minimum
        for perturbation in 1e-5 * np.r_[np.eye(3), -np.eye(3)]
    )
    if fit.method == "tau":
        assert fit.tau**2 * tuning.breakdown(c2, psi) == pytest.approx(minimum, rel=1e-9)


def test_s_and_tau_scales_are_consistent_for_sigma():
    fit = pyrlm.rlm(*make_outlier_data(50_000, error_scale=3.0, outlier_fraction=0), method="tau")
    assert [fit.s, fit.tau] == pytest.approx([3, 3], rel=0.015)


def test_breakdown_efficiency_and_tuning_constants_are_equivalent():
    x, y = make_outlier_data(60)

    def fit_model(method="S", **options):
        return pyrlm.rlm(x, y, method=method, **options)

    c0 = tuning.c_for_breakdown(0.3)
    assert fit_model(breakdown=0.3).s == pytest.approx(fit_model(c0=c0).s, rel=1e-10)
    assert fit_model(efficiency=tuning.efficiency(c0)).s == pytest.approx(
        fit_model(c0=c0).s, rel=1e-10
    )
    fit = fit_model(c0=2.0, breakdown=0.3)
    assert fit.s == pytest.approx(compute_m_scale(fit.residuals, 2.0, 0.3), rel=1e-9)
    c2 = tuning.c2_for_efficiency(0.8, 1.547)
    assert fit_model("tau", efficiency=0.8).s == fit_model("tau", c2=c2).s != fit_model("tau").s
    assert_allclose(fit_model("tau", c2=1.547).coefficients, fit_model().coefficients, rtol=1e-9)


@parametrize_row_count
def test_fit_is_regression_scale_and_affine_equivariant(rlm, n):
    x, y = make_outlier_data(n)
    transform, shift = np.array([[1, 1e4, 0], [0, 1, 2e-8], [0, 3, 1e-8]]), np.array([5, -1, 4])
    fit, transformed = rlm(x, y), rlm(x @ transform, 1e-150 * (y + x @ shift), seed=2)
    assert_allclose(
        transform @ transformed.coefficients * 1e150 - shift, fit.coefficients, rtol=1e-8
    )
    assert transformed.s * 1e150 == pytest.approx(fit.s, rel=1e-9)


@parametrize_row_count
def test_fit_converges_when_roundoff_exceeds_acc(rlm, n):
    x, y = make_outlier_data(n)
    assert rlm(x, y + 1e9).s == pytest.approx(rlm(x, y).s, rel=1e-6)


@parametrize_row_count
@pytest.mark.parametrize("outlier", [1e9, 9.97e36, 1e300])
def test_fit_is_independent_of_gross_outlier_magnitude(rlm, n, outlier):
    x, y = make_outlier_data(n)
    assert_allclose(rlm(x, np.where(y > 18, outlier, y)).coefficients, rlm(x, y).coefficients, 1e-9)


@parametrize_row_count
@pytest.mark.parametrize("has_dominant_weight", [False, True])
def test_case_weights_are_equivalent_to_repeated_rows(rlm, n, has_dominant_weight):
    x, y = make_outlier_data(n)
    counts = np.random.default_rng(1).integers(1, 4, n)
    counts[-1] = n if has_dominant_weight else 1
    weighted, repeated = (
        rlm(x, y, counts, wt_method="case"),
        rlm(x.repeat(counts, 0), y.repeat(counts)),
    )
    for name in ("coefficients", "s", "std_errors"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-8)


def test_inverse_variance_weights_are_equivalent_to_scaled_rows(rlm):
    x, y = make_outlier_data(60)
    sqrt_weights = np.linspace(0.5, 3, 60)
    assert_allclose(
        rlm(x, y, sqrt_weights**2).coefficients,
        rlm(x * sqrt_weights[:, None], y * sqrt_weights).coefficients,
    )


@parametrize_row_count
@pytest.mark.parametrize("outlier_fraction", [0, 0.2, 0.5])
def test_exact_fit_has_zero_scale(rlm, n, outlier_fraction):
    for seed in range(5):
        fit = rlm(
            *make_outlier_data(n, error_scale=0, outlier_fraction=outlier_fraction), seed=seed
        )
        assert fit.s == 0
        assert_allclose(fit.coefficients, TRUE_COEFFICIENTS, rtol=1e-12)
        assert fit.w.sum() == n * (1 - outlier_fraction)


def test_zero_response_gives_zero_coefficients_and_scale(rlm):
    fit = rlm(make_outlier_data(30)[0], np.zeros(30))
    assert (fit.s, *fit.coefficients) == (0, 0, 0, 0)


@pytest.mark.parametrize(("n", "level_count"), [(60, 5), (90, 20), (100_000, 5)])
@pytest.mark.parametrize("outlier", [20.0, 1e20])
@pytest.mark.parametrize("error_scale", [0.0, 0.01])
def test_outlier_in_each_rare_level_is_rejected(rlm, n, level_count, outlier, error_scale):
    x, y, expected = make_rare_level_data(n, level_count, error_scale, outlier)
    fit = rlm(x, y)
    assert_allclose(fit.coefficients, expected, atol=5 * error_scale + 1e-10)
    assert (fit.s == 0) == (error_scale == 0)


def test_level_without_majority_is_fitted_at_its_median(rlm):
    x, y, _ = make_rare_level_data(60, 1, 0.01, outlier=500.0)
    y[-1] -= 7
    assert [rlm(x, y, seed=seed).coefficients[-1] for seed in range(10)] == pytest.approx(
        [1] * 10, 0.05
    )


def test_coefficients_are_recovered_with_49_percent_outliers(rlm):
    x, y = make_outlier_data(20_000, error_scale=0.1, outlier_fraction=0)
    y[:9800] = np.random.default_rng(1).normal(50, 3, 9800)
    for seed in range(20):
        assert_allclose(rlm(x, y, seed=seed).coefficients, TRUE_COEFFICIENTS, atol=0.02)


def test_coefficients_are_recovered_with_40_columns_and_leverage_outliers(rlm):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 40))
    y = x.sum(axis=1) + rng.normal(0, 0.1, 600)
    x[:150, 0] += 20
    assert_allclose(rlm(x, y).coefficients, 1, atol=0.06)


def test_fit_is_independent_of_thread_count(rlm):
    x, y, _ = make_rare_level_data(100_000, 5, 1.0)
    assert rlm(x, y, n_jobs=1).coefficients.tolist() == rlm(x, y, n_jobs=3).coefficients.tolist()


@pytest.mark.parametrize(("n", "chunk_rows"), [(90, 25), (SUBSAMPLED_ROW_COUNT, 1700)])
def test_dask_fit_matches_memory_fit(rlm, n, chunk_rows):
    x, y, _ = make_rare_level_data(n, 3, 0.1)
    actual, expected = (
        rlm(da.from_array(x, (chunk_rows, -1)), da.from_array(y, chunk_rows)),
        rlm(x, y),
    )
    assert_allclose(actual.coefficients, expected.coefficients, rtol=1e-9)
    assert actual.s == pytest.approx(expected.s, rel=1e-9)


def test_reaching_maxit_warns(rlm):
    with pytest.warns(pyrlm.ConvergenceWarning, match="in 2 steps"):
        fit = rlm(*make_outlier_data(60), maxit=2)
    assert len(fit.scale_path) == len(fit.conv) == 2


def test_too_few_rows_for_breakdown_point_raise(rlm):
    x, y = make_outlier_data(6, outlier_fraction=0)
    with pytest.raises(ValueError, match="more than 6 rows for 3 coefficients"):
        rlm(x, y)
    assert rlm(x, y, breakdown=0.25).s > 0
