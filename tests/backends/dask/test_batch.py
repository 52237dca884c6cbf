"""`rlm_many` with a Dask array of responses."""

import dask.array as da
import numpy as np
import pytest

from pyrlm.model_data.batch_dask import DaskBatch
from tests.backends.dask.support import assert_batch_matches_memory


def split_batch(x, y, weights):
    """Return the x, y, weights and first problem index that each chunk's task receives."""
    batch = DaskBatch(x=x, responses=y, weights=weights, names=None)
    return batch.map(lambda part, start: (*part.gather_problems(np.arange(part.shape[0])), start))


@pytest.mark.parametrize("is_dask", [False, True])
def test_response_chunks_preserve_column_order(is_dask):
    y, stack = np.arange(40.0).reshape(4, 10), np.arange(80.0).reshape(10, 4, 2)
    convert = (lambda array: da.from_array(array, 3)) if is_dask else np.asarray
    dask_y = da.from_array(y, (3, (4, 0, 1, 5)))
    xs, ys, weights, first_indices = zip(
        *split_batch(convert(stack), dask_y, convert(2 * y)), strict=True
    )
    assert first_indices == (0, 4, 5)
    assert np.array_equal(np.vstack([x.reshape(-1, 4, 2) for x in xs]), stack)
    assert np.array_equal(np.vstack(ys).T, y)
    assert np.array_equal(np.vstack(weights).T, 2 * y)
    for x, _, weights, _ in split_batch(convert(stack[0]), dask_y, convert(y[:, 0])):
        assert np.array_equal(x, stack[0])
        assert (weights == y[:, 0]).all()


@pytest.mark.parametrize("options", [{}, {"method": "MM", "seed": list(range(7))}])
def test_batch_matches_memory(options):
    assert_batch_matches_memory(**options)
