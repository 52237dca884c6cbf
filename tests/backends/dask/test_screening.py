"""Fits that a sample cannot reject share a pass, which never skips an improvement."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

from pyrlm.backends import dispatch
from pyrlm.backends.dask.storage import DaskStorage
from pyrlm.kernels.screening import RejectionBound
from pyrlm.losses import STEP


@pytest.mark.parametrize(("improvement_index", "pass_count"), [(0, 1), (15, 1), (20, 2), (40, 3)])
def test_improvement_that_looks_worse_in_the_sample_is_found(improvement_index, pass_count):
    y = np.arange(1000.0)
    backend = DaskStorage(da.ones((1000, 1), chunks=250), y, None, None).create_backend()
    # Every fit has under half of this sample within the cutoff, but too many to be rejected.
    screen = dispatch.create_screen(backend, backend.take_rows(np.arange(0, 1000, 10)))
    bound = RejectionBound(family=STEP, cutoff=247.25, max_loss=505.0, n=1000)
    fits = np.full((41, 1), 490.5)  # 494 rows are within the cutoff
    fits[improvement_index] = 500.0  # 495 are
    graphs = []
    with dask.config.set(scheduler="synchronous"), Callback(start=graphs.append):
        assert dispatch.find_next_candidate(screen, fits, 0, bound) == improvement_index
    assert len(graphs) == pass_count
