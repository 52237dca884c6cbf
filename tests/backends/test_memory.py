"""The memory backend: splitting rows into blocks on a thread pool does not change a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from pyrlm.backends import memory
from tests.support import make_regression_data

rng = np.random.default_rng(0)
X, Y = make_regression_data(3001, 4, seed=rng, error_df=2)
COUNTS = rng.integers(1, 4, 3001)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"psi": "hampel", "scale_est": "Huber", "test_vec": "coef"},
        {"weights": COUNTS, "test_vec": "w", "w": COUNTS},
        {"weights": COUNTS, "wt_method": "case", "test_vec": None, "acc": 0.1},
        {"init": "lts"},
        {"method": "MM"},
        {"method": "S"},
        {"method": "tau"},
    ],
)
def test_fit_is_independent_of_block_and_thread_count(monkeypatch, options):
    single_block = pyrlm.rlm(X, Y, **options)
    monkeypatch.setattr(memory, "_COST_PER_BLOCK", 20_000)
    monkeypatch.setattr(memory, "_MIN_CHOLESKY_COST", 20_000)
    assert memory.count_blocks(*X.shape) > 2
    serial, parallel = (pyrlm.rlm(X, Y, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert_array_equal(serial.residuals, parallel.residuals)
    assert_array_equal(serial.conv, parallel.conv)
    assert_allclose(serial.coefficients, single_block.coefficients, rtol=1e-10)
    assert_allclose(serial.w, single_block.w, atol=1e-9)
