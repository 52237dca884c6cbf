"""Helpers that several test modules share."""

import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def make_regression_data(n, p=3, *, seed=0, coefficients=None, error_df=None, error_scale=1.0):
    """Return ``(x, y)``: an intercept, `p` - 1 standard normal predictors, and a linear response.

    `coefficients` defaults to ones. The errors are `error_scale` times a standard normal, or times
    Student's t if `error_df` is given. Pass a `numpy.random.Generator` as `seed` to draw outliers
    from the same stream afterwards.
    """
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    errors = rng.normal(size=n) if error_df is None else rng.standard_t(error_df, n)
    expected_y = x.sum(axis=1) if coefficients is None else x @ coefficients
    return x, expected_y + error_scale * errors


def make_batch_data(m=9, n=30, p=3, *, stacked=False):
    """Return ``(x, y)`` of `m` problems: `y` is (n, m), `x` is (m, n, p) if `stacked` or (n, p)."""
    rng = np.random.default_rng(5)
    x = rng.normal(size=(m, n, p) if stacked else (n, p))
    x[..., 0] = 1
    y = x.sum(axis=-1) + rng.standard_t(2, size=(m, n))
    return x, y.T.copy()


def psi_cauchy(u, deriv=0, k=2.385):
    """A user-defined psi: the Cauchy weight psi(u) / u, or psi'(u) if `deriv` is 1."""
    square = (u / k) ** 2
    return (1 - square) / (1 + square) ** 2 if deriv else 1 / (1 + square)


def get_scale(fit):
    """Return the residual scale of a `Fit` or an `LqsFit`."""
    return fit.s if hasattr(fit, "s") else np.ravel(fit.scale)[-1]


def assert_matches_single_fit(fits, i, single_fit):
    """Assert that fit `i` of the batch `fits` equals `single_fit`, which `rlm` returned."""
    assert_array_equal(np.asarray(fits.coefficients)[i], single_fit.coefficients)
    assert np.asarray(fits.s)[i] == single_fit.s
    assert np.asarray(fits.steps)[i] == len(single_fit.conv)
    assert np.asarray(fits.converged)[i] == single_fit.converged
    assert_allclose(np.asarray(fits.std_errors)[i], single_fit.std_errors, rtol=1e-9)
    assert_array_equal(fits[i].residuals, single_fit.residuals)


def run_python(*arguments, cwd=None, env=None, timeout=300):
    """Run a new interpreter with `arguments`, assert that it exits with 0, and return its stdout.

    The variables in `env` are added to the current environment.
    """
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
