"""`rlm_many` on arrays: each fit equals that of `rlm`, even if other problems fail."""

import pickle
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from tests.support import assert_matches_single_fit, make_batch_data, psi_cauchy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


OPTIONS = [
    {},
    {"psi": "bisquare", "maxit": 50},
    {"psi": "hampel", "scale_est": "Huber", "test_vec": "coef"},
    {"test_vec": "w"},
    {"psi": psi_cauchy},
    {"init": "lts"},
    {"init": [0, 1, 1]},
    {"strict_r": True},
    {"method": "MM"},
    {"method": "S"},
    {"method": "tau"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options) or "default")
@pytest.mark.parametrize("wt_method", [None, "inv.var", "case"])
@pytest.mark.parametrize("stacked", [False, True])
def test_each_fit_matches_rlm(options, wt_method, stacked):
    x, y = make_batch_data(m=5, stacked=stacked)
    y[[3, 7], 1] = y[0, 2] = np.nan
    weights = None
    if wt_method:
        options = options | {"wt_method": wt_method}
        weights = np.random.default_rng(1).integers(1, 4, size=y.shape).astype(float)
        weights[5, 3], weights[6, 4] = 0, np.nan
    fits = pyrlm.rlm_many(x, y, weights, seed=np.arange(5), **options)
    hc1_covariances = fits.vcov("HC1")
    for i in range(5):
        is_complete = ~np.isnan(y[:, i] + (0 if weights is None else weights[:, i]))
        row_weights = None if weights is None else weights[is_complete, i]
        single_fit = pyrlm.rlm(
            (x[i] if stacked else x)[is_complete], y[is_complete, i], row_weights, seed=i, **options
        )
        assert_matches_single_fit(fits, i, single_fit)
        assert_allclose(hc1_covariances[i], single_fit.vcov("HC1"), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("kind", ["XtX", "XtWX", "HC0", "HC3"])
@pytest.mark.parametrize("method", ["M", "MM"])
def test_batch_vcov_matches_rlm(kind, method):
    x, y = make_batch_data()
    covariances = pyrlm.rlm_many(x, y, method=method).vcov(kind)
    for i in range(y.shape[1]):
        assert_allclose(covariances[i], pyrlm.rlm(x, y[:, i], method=method).vcov(kind), rtol=1e-8)


@pytest.mark.parametrize(("method", "m"), [("M", 3000), ("MM", 20)])
def test_fits_are_independent_of_thread_count(method, m):
    x, y = make_batch_data(m)
    serial, parallel = (pyrlm.rlm_many(x, y, method=method, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(serial.coefficients, parallel.coefficients)
    assert_array_equal(serial.s, parallel.s)


def test_large_problems_match_rlm():
    x, y = make_batch_data(m=2, n=60_000, p=9)
    assert_matches_single_fit(pyrlm.rlm_many(x, y), 1, pyrlm.rlm(x, y[:, 1]))


def test_failed_problems_set_status_and_warn_once():
    x, y = make_batch_data(m=7, stacked=True)
    x[1, :, 2] = x[1, :, 1]
    y[:, 2], y[2:, 3], y[0, 4] = np.nan, np.nan, np.inf
    y[:, 5], y[:, 6] = 4.0, y[:, 6] * 1e200
    with pytest.warns(pyrlm.ConvergenceWarning, match="of 7 fits, 1 failed, 3 singular") as caught:
        fits = pyrlm.rlm_many(x, y, maxit=100)
    assert [warning.filename for warning in caught] == [__file__]
    assert fits.status.tolist() == ["converged", *["singular"] * 3, "failed", *["converged"] * 2]
    assert np.isnan(fits.coefficients[1:5]).all()
    assert np.isnan(fits.std_errors[1:5]).all()
    for i in (0, 5, 6):
        assert_matches_single_fit(fits, i, pyrlm.rlm(x[i], y[:, i], maxit=100))
    with pytest.raises(ValueError, match="'X3'"):
        fits[1]


def test_unconverged_fits_return_last_iterate():
    x, y = make_batch_data()
    with pytest.warns(pyrlm.ConvergenceWarning, match="9 not converged"):
        fits = pyrlm.rlm_many(x, y, maxit=1)
    assert_matches_single_fit(fits, 0, pyrlm.rlm(x, y[:, 0], maxit=1))


def test_false_convergence_emits_r_difference_warning():
    x, y = make_batch_data()
    y[0, 4] = 99999999
    with pytest.warns(pyrlm.RDifferenceWarning, match="1 of 9 fits differ"):
        fits = pyrlm.rlm_many(x, y, maxit=100)
    assert fits[4].r_differences == ("false convergence",)


def test_dataframe_input_is_labeled_and_copied():
    x, y = make_batch_data(m=3)
    x, y = (
        pd.DataFrame(x, columns=["one", "s", "b"]),
        pd.DataFrame(y, columns=["p53", "myc", "ras"]),
    )
    fits, single_fit = pyrlm.rlm_many(x, y), pyrlm.rlm(x, y["myc"])
    x.iloc[:], y.iloc[:] = 0.0, 0.0
    fits = pickle.loads(pickle.dumps(fits))
    pd.testing.assert_series_equal(fits["myc"].coefficients, single_fit.coefficients)
    table = fits.to_frame()
    assert table.loc["myc", "s"] == single_fit.coefficients["s"]
    assert table.loc["myc", "s_"] == single_fit.s
    assert table.loc["myc", "se_b"] == pytest.approx(single_fit.std_errors["b"])
    assert [fit.s for fit in fits] == fits.s.tolist()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": np.ones(30)}, "a column for each response"),
        ({"y": np.ones((29, 2))}, "incompatible dimensions"),
        ({"weights": np.ones(9)}, "'weights' must have shape"),
        ({"weights": -np.ones((30, 9))}, "negative 'weights'"),
        ({"seed": [1, 2]}, "one integer or 9"),
        ({"by": "g"}, "need a formula"),
        ({"maxiter": 3}, "unknown argument 'maxiter'"),
        ({"x": "y ~ x", "y": {"y": [1], "x": [2]}, "by": "g"}, "'g' is not one"),
    ],
)
def test_invalid_arguments_raise_with_cause(overrides, message):
    x, y = make_batch_data()
    with pytest.raises((ValueError, TypeError), match=message):
        pyrlm.rlm_many(**{"x": x, "y": y} | overrides)


@pytest.mark.parametrize("method", ["M", "MM"])
def test_sigint_interrupts_batch(method):
    # Without the interrupt, this runs for hours.
    program = f"""
import numpy as np, pyrlm
x, y = np.ones((100, 1)), np.random.default_rng(0).normal(size=(100, 100_000))
pyrlm.rlm_many(x, y[:, :2], method="{method}")
print("started", flush=True)
pyrlm.rlm_many(x, y, method="{method}", acc=-1, maxit=100_000, n_jobs=2)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


def test_converged_batch_emits_no_warning():
    x, y = make_batch_data()
    with warnings.catch_warnings(action="error"):
        assert pyrlm.rlm_many(x, y, maxit=100).converged.all()


def test_infinite_response_fails_even_with_zero_weight():
    x, y = make_batch_data(m=2)
    y[0, 1] = np.inf
    assert pyrlm.rlm_many(x, y, np.arange(30), maxit=100).status.tolist() == ["converged", "failed"]
