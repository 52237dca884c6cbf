"""The sorting network, and the LTS and LMS locations of sorted residuals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pyrlm.kernels import location


@pytest.mark.parametrize("n", [1, 2, 3, 31, 64, 100])
def test_sorting_network_sorts_columns(n):
    columns = np.random.default_rng(n).normal(size=(n, 64))
    expected = np.sort(columns, axis=0)
    location.sort_columns(columns, 64, location.build_sorting_network(n))
    assert_array_equal(columns, expected)


@pytest.mark.parametrize("h", [2, 9, 16, 28])
def test_lms_and_lts_locations_match_brute_force(h):
    ordered = np.sort(np.random.default_rng(h).normal(size=(30, 8)), axis=0)
    ordered[0], ordered[-1] = -1e15, 1e15
    midpoints = location.compute_lms_locations(ordered, 5, h)
    means = location.compute_lts_locations(ordered, 5, h)
    for column in range(5):
        windows = np.lib.stride_tricks.sliding_window_view(ordered[:, column], h)
        shortest = windows[np.argmin(np.ptp(windows, axis=1))]
        assert midpoints[column] == (shortest[0] + shortest[-1]) / 2
        assert means[column] == pytest.approx(windows[np.argmin(windows.var(axis=1))].mean())
