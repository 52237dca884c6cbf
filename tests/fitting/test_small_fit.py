"""The compiled call for a small fit, and the interpreted first fit, equal the general pipeline."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyrlm
from pyrlm.fitting import pipeline
from tests.support import make_regression_data, psi_cauchy, run_python

X, Y = make_regression_data(50, error_df=3)
COUNTS = np.arange(50) % 3 + 1
FIELDS = ("coefficients", "std_errors", "residuals", "wresid", "w", "conv", "s", "x")
M_OPTIONS = [
    {},
    {"psi": "hampel", "scale_est": "Huber", "test_vec": "w"},
    {"weights": COUNTS, "test_vec": "w"},
    {"weights": COUNTS, "wt_method": "case", "psi": "bisquare", "maxit": 99},
    {"psi": psi_cauchy},
    {"psi": psi_cauchy, "weights": COUNTS, "wt_method": "case"},
]


def assert_same_bits(actual, expected):
    for field in FIELDS:
        assert_array_equal(getattr(actual, field), getattr(expected, field), err_msg=field)


@pytest.mark.parametrize("options", M_OPTIONS)
def test_compiled_call_equals_the_pipeline(monkeypatch, options):
    monkeypatch.setattr(pipeline, "_cold_starts", iter([]))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "MemoryStorage", None)  # the pipeline would fail
        actual = pyrlm.rlm(X, Y, **options)
    monkeypatch.setattr(pipeline, "fit_small_problem", lambda *_: None)
    assert_same_bits(actual, pyrlm.rlm(X, Y, **options))


@pytest.mark.parametrize("options", [*M_OPTIONS, {"method": "MM"}, {"method": "tau"}])
def test_interpreted_first_fit_equals_the_second(monkeypatch, options):
    monkeypatch.setattr(pipeline, "_cold_starts", iter([True]))
    assert_same_bits(pyrlm.rlm(X, Y, **options), pyrlm.rlm(X, Y, **options))


def test_interrupt_during_a_python_psi_is_raised():
    program = """
import signal, numpy as np, pyrlm
x, y = np.split(np.random.default_rng(0).normal(size=(3000, 4)), [3], axis=1)
for _ in range(2):
    pyrlm.rlm(x, y, psi=lambda u: 1 / (1 + u * u), maxit=99)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for trial in range(50):
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-4 + 2e-5 * trial)
        for _ in range(1000):
            pyrlm.rlm(x, y, psi=lambda u: 1 / (1 + u * u), maxit=99)
    except KeyboardInterrupt:
        print("stopped")
"""
    assert run_python("-c", program).split() == ["stopped"] * 50


def test_weight_function_that_is_0_only_at_0_is_accepted():
    def psi_guarded(u):
        return np.minimum(abs(u), 1.345) / np.maximum(abs(u), 1e-12)

    actual = pyrlm.rlm(X, Y, psi=psi_guarded).coefficients
    np.testing.assert_allclose(actual, pyrlm.rlm(X, Y).coefficients, rtol=1e-12)
