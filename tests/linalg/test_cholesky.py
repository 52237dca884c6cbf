"""The normal equations give the fit that QR gives, or leave the problem to QR."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from pyrlm.backends import dispatch, memory
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.linalg.cholesky import accumulate_gram, factor_gram
from pyrlm.losses import HAMPEL, Loss
from pyrlm.workspace import WEIGHT, Block, X
from tests.support import make_regression_data, psi_cauchy, run_python


@pytest.fixture
def qr_calls(monkeypatch):
    """The list of the backends on which QR ran."""
    calls, update = [], dispatch.update_weights_and_qr

    def record_call(backend, *arguments):
        calls.extend([backend] * (not isinstance(backend, Block)))
        return update(backend, *arguments)

    monkeypatch.setattr(dispatch, "update_weights_and_qr", record_call)
    return calls


@pytest.mark.parametrize(("n", "p"), [(1, 1), (9, 2), (257, 7), (1500, 3), (700, 61)])
@pytest.mark.parametrize("is_downdate", [False, True])
def test_gram_matches_matrix_product(n, p, is_downdate):
    rng = np.random.default_rng(n)
    columns, w = rng.normal(size=(n, p + 1)), np.minimum(rng.uniform(0, 2, n), 1)
    block = memory.load_block(columns[:, :p], columns[:, p], ThreadPool(1))
    block.array[WEIGHT, :n] = w
    expected = columns.T @ (w[:, None] * columns)
    if is_downdate:
        expected[:p, :p] = columns[:, :p].T @ ((1 - w)[:, None] * columns[:, :p])
    actual = accumulate_gram(block, X + p, is_downdate)[: p + 1]
    assert_allclose(np.triu(actual), np.triu(expected), atol=1e-11)


@pytest.mark.parametrize("p", [1, 2, 7, 8, 9, 40])
def test_factor_and_condition_match_their_definitions(p):
    x, y = make_regression_data(100, p)
    origin, removed = np.arange(p) / 10, np.zeros((p + 2, p + 1))
    centered = np.column_stack([x, y - x @ origin])
    gram = np.vstack([centered.T @ centered, np.zeros(p + 1)])
    removed[:p, :p], removed[:, p] = np.diag(np.arange(p)), gram[:, p]
    diagonal = np.diag(gram + removed)
    factor, condition, step = factor_gram(removed, gram + removed, True, origin)
    expected = np.linalg.qr(np.column_stack([x, y]), mode="r")[:p]
    assert_allclose(factor, expected * np.sign(np.diag(expected))[:, None], atol=1e-11)
    assert condition == pytest.approx(diagonal[:p] @ np.diag(np.linalg.inv(x.T @ x)))
    assert step == pytest.approx(np.linalg.norm(x @ (np.linalg.lstsq(x, y)[0] - origin)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"psi": "hampel", "test_vec": "w"},
        {"psi": "bisquare", "weights": np.arange(20_000) % 3 + 1},
        {"psi": psi_cauchy},
        {"weights": np.arange(20_000) % 3 + 1, "wt_method": "case", "scale_est": "Huber"},
        {"method": "MM"},
    ],
)
@pytest.mark.parametrize("on_dask", [False, True])
def test_large_fit_uses_no_qr_and_matches_qr(monkeypatch, qr_calls, options, on_dask):
    x, y = make_regression_data(20_000, 6, error_df=2)
    actual = pyrlm.rlm(da.from_array(x, (7000, 6)) if on_dask else x, y, **options)
    assert not qr_calls
    monkeypatch.setattr(memory, "_MIN_CHOLESKY_COST", np.inf)
    expected = pyrlm.rlm(x, y, **options)
    assert_allclose(actual.coefficients, expected.coefficients, rtol=1e-12)
    assert_allclose(actual.std_errors, expected.std_errors, rtol=1e-12)
    assert_allclose(actual.conv, expected.conv, rtol=1e-8)


def test_ill_conditioned_fit_is_that_of_qr(monkeypatch, qr_calls):
    x, y = make_regression_data(20_000, 6, error_df=2)
    x[:, 2] = x[:, 1] + 1e-4 * x[:, 2]
    actual = pyrlm.rlm(x, y)
    assert len(qr_calls) == len(actual.conv) + 1
    monkeypatch.setattr(memory, "_MIN_CHOLESKY_COST", np.inf)
    assert_array_equal(actual.coefficients, pyrlm.rlm(x, y).coefficients)


def test_downdate_that_cancels_falls_back(qr_calls):
    x, y = make_regression_data(20_000, 6)
    x[0, 1] = 1e8
    backend = memory.MemoryBackend(memory.load_block(x, y, ThreadPool(1)), ThreadPool(1))
    dispatch.reweight_and_factor(backend)
    dispatch.update_residuals(backend, np.ones(6))
    loss = Loss(family=HAMPEL, a=10.0, b=20.0, c=30.0)  # rejects only row 0
    expected = np.linalg.qr(np.column_stack([x, y])[1:], mode="r")[:6]
    for _ in range(2):  # the second factorization sums the rows directly
        factor = dispatch.reweight_and_factor(backend, loss, 1.0)
        assert_allclose(np.abs(factor), np.abs(expected), atol=1e-10)
        assert len(qr_calls) == 1


@pytest.mark.parametrize("offset", [10, 100])
def test_partly_exact_fit_is_that_of_qr(monkeypatch, offset):
    rng = np.random.default_rng(0)
    is_noisy = np.arange(60_000) % 5 == 0
    predictor = offset + np.where(is_noisy, 0, rng.normal(size=60_000))
    x = np.column_stack([np.ones(60_000), predictor, is_noisy])
    y = predictor - offset + is_noisy * (-1.0) ** np.arange(60_000)
    actual = pyrlm.rlm(x, y, strict_r=True)
    monkeypatch.setattr(memory, "_MIN_CHOLESKY_COST", np.inf)
    expected = pyrlm.rlm(x, y, strict_r=True)
    assert (actual.s, expected.s, len(actual.conv)) == (0, 0, len(expected.conv))


def test_fit_is_independent_of_thread_count():
    x, y = make_regression_data(120_000, 9, error_df=2)
    serial, parallel = (pyrlm.rlm(x, y, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(serial.residuals, parallel.residuals)


def test_fit_is_independent_of_blas_thread_count():
    program = """
import numpy as np, pyrlm
x = np.random.default_rng(0).normal(size=(3000, 120))
y = x.sum(axis=1) + np.random.default_rng(1).standard_t(2, 3000)
for options in ({}, {"method": "MM", "lqs_control": {"nsamp": 20}}):
    print(pyrlm.rlm(x, y, maxit=99, **options).coefficients.tobytes().hex())
"""
    one, two = (run_python("-c", program, env={"OPENBLAS_NUM_THREADS": n}) for n in ("1", "2"))
    assert one == two
