"""Data and assertions for comparing the Dask backend with the memory backend."""

import warnings

import dask.array as da
import numpy as np

import pyrlm
from tests.support import make_regression_data

N = 300
ROW_CHUNKS = (0, 1, 2, 90, 0, 7, 130, 70, 0)


def make_outlier_data(n=N, seed=0):
    """Return ``(x, y)`` with t errors, and about 15% of `y` shifted by 12."""
    rng = np.random.default_rng(seed)
    x, y = make_regression_data(n, seed=rng, coefficients=[1, 2, 3], error_df=4)
    y[rng.random(n) < 0.15] += 12
    return x, y


X, Y = make_outlier_data()


def make_weights(kind):
    rng = np.random.default_rng(5)
    weights = rng.integers(1, 4, N) if "integer" in kind else rng.uniform(0.5, 3, N)
    if "zeros" in kind:
        weights[rng.random(N) < 0.2] = 0
        weights[:100] = 0  # entire chunks
    return np.full(N, 0.1) if kind == "tenths" else weights


def fit_recording_warnings(*arrays, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = pyrlm.rlm(*arrays, **options)
    return fit, [str(warning.message) for warning in caught]


def assert_close(actual, expected, atol=0.0):
    expected = np.asarray(expected)
    magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(
        np.asarray(actual), expected, rtol=1e-9, atol=atol + 1e-9 * magnitude
    )


def assert_dask_matches_memory(x, y, chunks=ROW_CHUNKS, dask_x=None, dask_y=None, **options):
    expected, expected_warnings = fit_recording_warnings(x, y, **options)
    for name in {"weights", "w"} & options.keys():
        options[name] = da.from_array(options[name], 77)
    fit, actual_warnings = fit_recording_warnings(
        da.from_array(x, (chunks, -1)) if dask_x is None else dask_x,
        da.from_array(y, (chunks,)) if dask_y is None else dask_y,
        **options,
    )
    assert actual_warnings == expected_warnings
    assert fit.converged == expected.converged
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, rtol=1e-9)
    for name in ("s", "w", "wresid", "residuals"):
        assert_close(getattr(fit, name), getattr(expected, name))
    if options.get("method") not in ("S", "tau"):  # whose last changes are at roundoff level
        assert_close(fit.conv, expected.conv, atol=1e-12)
    return fit, expected


def assert_batch_matches_memory(**options):
    y = np.column_stack(
        [make_outlier_data(seed=0)[1] + make_outlier_data(seed=k)[1] / 9 for k in range(7)]
    )
    y[3, 2] = np.nan
    options |= {"maxit": 100, "weights": 1 + np.abs(np.nan_to_num(y)) / 10}
    expected = pyrlm.rlm_many(X, y, **options)
    fits = pyrlm.rlm_many(X, da.from_array(y, (-1, 3)), **options)
    for name in ("coefficients", "std_errors", "s"):
        assert_close(getattr(fits, name), getattr(expected, name))
    assert_close(fits[5].coefficients, expected[5].coefficients)
