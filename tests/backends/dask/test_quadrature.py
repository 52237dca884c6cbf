"""Loss sums from binned moments equal those from the rows."""

import dask
import dask.array as da
import numpy as np
import pytest

from pyrlm.backends import dispatch
from pyrlm.backends.dask import backend
from pyrlm.backends.dask.selection import wrap_residuals
from pyrlm.backends.dask.storage import DaskStorage
from pyrlm.losses import BISQUARE, CAPPED_SQUARE, OPTIMAL

ROW_COUNT = 40_000
RNG = np.random.default_rng(0)
NORMAL, WEIGHTS = RNG.normal(size=ROW_COUNT), RNG.uniform(0, 3, ROW_COUNT)
RESIDUALS = {
    "normal": NORMAL,
    "ties": NORMAL.round(1),
    "clusters at the breakpoints": NORMAL.round() + 3e-4 * WEIGHTS,
    "mostly zero": np.where(WEIGHTS < 2.9, 0.0, NORMAL),
    "far below the cutoff": 1e-30 * NORMAL,
    "all magnitudes": 10 ** (30 * NORMAL),
}


@pytest.fixture(autouse=True)
def _use_small_chunks():
    with dask.config.set({"array.chunk-size": "100kB", "scheduler": "synchronous"}):
        yield


def create_backend(residuals, weights=None):
    """Return a backend that holds `residuals`, with case `weights`."""
    storage = DaskStorage(da.ones((ROW_COUNT, 1), chunks=10_000), residuals, weights, None)
    if weights is not None:
        storage.apply_prior_weights(None, are_case_weights=True)
    dask_backend = storage.create_backend()
    dispatch.update_residuals(dask_backend, np.zeros(1))
    return dask_backend


def assert_sums_match(dask_backend, residuals, weights, family, cutoff):
    block = wrap_residuals(residuals, weights, dask_backend.weight_sum)
    expected_loss, expected_slope = dispatch.sum_losses(block, family, cutoff)
    loss, slope = dispatch.sum_losses(dask_backend, family, cutoff)
    assert loss == pytest.approx(expected_loss, rel=2e-12, abs=0)
    assert slope == pytest.approx(expected_slope, rel=1e-9, abs=0)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("family", [BISQUARE, OPTIMAL, CAPPED_SQUARE])
@pytest.mark.parametrize("kind", RESIDUALS)
def test_loss_sums_match_those_of_the_rows(kind, family, weights):
    dask_backend = create_backend(RESIDUALS[kind], weights)
    for cutoff in (1.0004, 0.5002, 0.7, 1.1, 30.0, 0.01):
        assert_sums_match(dask_backend, RESIDUALS[kind], weights, family, cutoff)


@pytest.mark.parametrize("unit", [1e-305, 1e-200, 1e200, 1e305])
def test_loss_sums_match_at_extreme_scales(unit):
    assert_sums_match(create_backend(unit * NORMAL), unit * NORMAL, None, BISQUARE, unit)


def test_moments_follow_new_residuals_and_dropped_case_weights():
    dask_backend = create_backend(NORMAL, WEIGHTS)
    assert_sums_match(dask_backend, NORMAL, WEIGHTS, BISQUARE, 1.0)
    dispatch.update_residuals(dask_backend, np.ones(1))
    assert_sums_match(dask_backend, NORMAL - 1, WEIGHTS, BISQUARE, 1.0)
    assert_sums_match(dask_backend.drop_case_weights(), NORMAL - 1, None, BISQUARE, 1.0)


def test_too_many_chunks_send_no_moments(monkeypatch):
    monkeypatch.setattr(backend, "_MAX_QUADRATURE_CHUNKS", 3)
    monkeypatch.delattr(backend.quadrature, "build_quadrature")
    assert_sums_match(create_backend(NORMAL), NORMAL, None, BISQUARE, 1.0)
