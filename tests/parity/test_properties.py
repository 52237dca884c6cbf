"""Equivariance properties of the estimators, which need no reference values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyrlm
from tests.support import make_regression_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::pyrlm.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:only .* sets"),
]
quick_settings = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds = st.integers(0, 2**32 - 1)
m_options = st.fixed_dictionaries(
    {
        "psi": st.sampled_from(["huber", "bisquare", "hampel"]),
        "scale_est": st.sampled_from(["MAD", "Huber"]),
    }
)
any_options = m_options | st.sampled_from([{"method": "MM"}, {"init": "lts", "psi": "bisquare"}])


def make_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(25, 60), rng.integers(2, 5)
    return rng, *make_regression_data(n, p, seed=rng, error_df=2)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@quick_settings
@given(seeds, any_options)
def test_regression_equivariance(seed, options):
    rng, x, y = make_problem(seed)
    shift = rng.normal(0, 10, x.shape[1])
    fit, shifted = pyrlm.rlm(x, y, **options), pyrlm.rlm(x, y + x @ shift, **options)
    assert_close(shifted.coefficients - shift, fit.coefficients)
    assert_close(shifted.s, fit.s)


@quick_settings
@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
@given(seeds, any_options, st.integers(-100, 100), st.sampled_from([-3, 7]))
def test_scale_equivariance(seed, options, exponent, digit):
    _, x, y = make_problem(seed)
    factor = digit * 10.0**exponent
    fit, scaled = pyrlm.rlm(x, y, **options), pyrlm.rlm(x, factor * y, **options)
    assert_close(scaled.coefficients / factor, fit.coefficients)
    assert_close(scaled.std_errors / abs(factor), fit.std_errors)
    assert_close(scaled.s / abs(factor), fit.s)
    assert len(scaled.conv) == len(fit.conv)


@quick_settings
@given(seeds, any_options)
def test_affine_equivariance(seed, options):
    rng, x, y = make_problem(seed)
    p = x.shape[1]
    basis = np.linalg.qr(rng.normal(size=(p, p)))[0] * 10 ** rng.uniform(-3, 3, p)
    fit, other = pyrlm.rlm(x, y, **options), pyrlm.rlm(x @ basis, y, **options)
    assert_close(basis @ other.coefficients, fit.coefficients)
    assert_close(other.w, fit.w)


@quick_settings
@given(seeds, m_options)
def test_m_is_invariant_to_row_order(seed, options):
    rng, x, y = make_problem(seed)
    order = rng.permutation(len(y))
    fit, shuffled = pyrlm.rlm(x, y, **options), pyrlm.rlm(x[order], y[order], **options)
    assert_close(shuffled.coefficients, fit.coefficients)
    assert_close(shuffled.w, fit.w[order])


@quick_settings
@given(seeds, m_options)
def test_case_weights_are_repeated_rows(seed, options):
    rng, x, y = make_problem(seed)
    counts = rng.integers(1, 5, len(y))
    # The stopping rule counts each row once, so the two fits agree only at convergence.
    options = options | {"acc": 1e-13, "maxit": 2000}
    apply_prior_weights = pyrlm.rlm(x, y, counts, wt_method="case", **options)
    repeated = pyrlm.rlm(x.repeat(counts, axis=0), y.repeat(counts), **options)
    assert_close(apply_prior_weights.coefficients, repeated.coefficients)
    assert_close(apply_prior_weights.std_errors, repeated.std_errors)
    assert_close(apply_prior_weights.s, repeated.s)


@quick_settings
@given(seeds, any_options)
def test_inverse_variances_are_rescaled_rows(seed, options):
    rng, x, y = make_problem(seed)
    root = rng.uniform(0.3, 3, len(y))
    apply_prior_weights = pyrlm.rlm(x, y, root**2, **options)
    rescaled = pyrlm.rlm(x * root[:, None], y * root, **options)
    for field in ("coefficients", "std_errors", "s", "w", "wresid", "conv"):
        assert_close(getattr(apply_prior_weights, field), getattr(rescaled, field))
    assert_close(apply_prior_weights.residuals * root, rescaled.residuals)
