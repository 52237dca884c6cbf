"""Batched least squares on subsets of rows, compared with NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pyrlm.backends.memory import load_block
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.linalg import batched


def test_subset_fits_match_lstsq():
    rng = np.random.default_rng(1)
    x, y = rng.integers(0, 2, size=(12, 3)).astype(float), rng.normal(size=12)
    row_subsets = np.array(list(itertools.combinations(range(12), 4)))
    fits = batched.fit_subsets(load_block(x, y, ThreadPool(1)), row_subsets)
    for rows, fit in zip(row_subsets, fits, strict=True):
        expected, _, rank, _ = np.linalg.lstsq(x[rows], y[rows])
        assert np.isnan(fit[0]) if rank < 3 else np.allclose(fit, expected)


@pytest.mark.parametrize("p", [60, 61])
@pytest.mark.parametrize("extra_row_count", [0, 3])
def test_wide_subset_fits_match_lstsq(p, extra_row_count):
    rng = np.random.default_rng(p)
    x, y = rng.normal(size=(200, p)), rng.normal(size=200)
    x[3:, 5], x[:197, -1] = 0.0, x[:197, 0] - x[:197, 1]  # each is aliased without one of 3 rows
    row_subsets = np.array([rng.choice(200, p + extra_row_count, replace=False) for _ in range(30)])
    fits = batched.fit_subsets(load_block(x, y, ThreadPool(1)), row_subsets)
    is_nonsingular = (row_subsets.min(axis=1) < 3) & (row_subsets.max(axis=1) >= 197)
    assert 0 < is_nonsingular.sum() < 30
    assert_array_equal(np.isnan(fits[:, 0]), ~is_nonsingular)
    for rows, fit in zip(row_subsets[is_nonsingular], fits[is_nonsingular], strict=True):
        assert np.allclose(fit, np.linalg.lstsq(x[rows], y[rows])[0], rtol=1e-8, atol=0)


@pytest.mark.parametrize("p", [37, 48, 70])
@pytest.mark.parametrize("distance", [0, 1e-10, 5e-8, 2e-7, 1e-5, 1e-2])
def test_square_subset_follows_rank_rule(p, distance):
    rng = np.random.default_rng(p)
    x, y = np.linalg.qr(rng.normal(size=(p, p))).Q, rng.normal(size=p)
    x[:, 20] = x[:, 3] + distance * x[:, 20]
    (fit,) = batched.fit_subsets(load_block(x, y, ThreadPool(1)), np.arange(p)[None])
    assert np.isnan(fit[0]) == (distance < 1e-7)
    if distance > 1e-7:
        np.testing.assert_allclose(x @ fit, y, atol=1e-14 / distance)
