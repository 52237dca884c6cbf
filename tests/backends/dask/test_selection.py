"""Distributed order statistics."""

import math

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyrlm.backends.dask import backend, selection
from pyrlm.kernels.order_statistics import select_order_statistic
from tests.backends.dask.support import (
    assert_dask_matches_memory,
    make_outlier_data,
)


@pytest.mark.parametrize("max_collected_bins", [10**6, 1])
@pytest.mark.parametrize(
    "options", [{}, {"wt_method": "case", "weights": np.arange(20_000.0) ** 4}]
)
def test_distributed_median_matches_memory(options, max_collected_bins, monkeypatch):
    monkeypatch.setattr(backend, "_MAX_COLLECTED_BINS", max_collected_bins)
    with dask.config.set({"array.chunk-size": "120kB"}):
        assert_dask_matches_memory(
            *make_outlier_data(20_000), chunks=5000, strict_r=True, **options
        )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 200),
    level_count=st.sampled_from([1, 3, 30, 10**9]),
    weight_values=st.sampled_from([None, (0.1,), (0.0, 1.0, 2.0), (1e-9, 0.3, 1e6)]),
    bounds=st.lists(st.sampled_from([0.0, 0.2, 0.5, 0.9, 2.0]), min_size=2, max_size=2),
    quantile_level=st.sampled_from([0.5, 0.5, 0.25, 1.0]),
)
def test_histogram_selection_matches_kernel(
    seed, n, level_count, weight_values, bounds, quantile_level
):
    rng = np.random.default_rng(seed)
    residuals = rng.integers(-level_count, level_count + 1, n) / level_count
    weights = weight_values and np.append(rng.choice(weight_values, n - 1), weight_values[-1])
    weight_sum = float(n) if weights is None else math.fsum(weights)
    blocks = [
        selection.wrap_residuals(
            residuals[rows], None if weights is None else weights[rows], weight_sum
        )
        for rows in np.array_split(np.arange(n), min(n, 5))
    ]

    def collect_histograms(interval):
        partitions = [selection.partition_block(block, interval) for block in blocks]
        return [
            selection.build_histogram(partitions[i : i + 2], interval, 9)
            for i in range(0, len(partitions), 2)
        ]

    initial_interval = selection.Interval(*sorted(bounds))
    actual = selection.select_from_histograms(
        collect_histograms, initial_interval, quantile_level * weight_sum, weight_sum
    )
    full_block = selection.wrap_residuals(residuals, weights, weight_sum)
    assert actual == select_order_statistic(full_block, quantile_level * weight_sum, 0.0)
