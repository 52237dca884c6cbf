"""Weighted order statistics of the absolute residuals, compared with sorting."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyrlm.backends.memory import load_block
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.kernels import order_statistics, prior_weights, residuals

seeded_settings = settings(derandomize=True, deadline=None, max_examples=300)
VALUES = st.lists(
    st.floats(-1e140, 1e140) | st.integers(-3, 3).map(float) | st.floats(-2, 2),
    min_size=1,
    max_size=70,
)
GUESSES = st.just(0.0) | st.floats(0, 1e140) | st.floats(0, 3)


def make_residual_block(values, weights=None):
    block = load_block(np.ones((len(values), 1)), np.array(values), ThreadPool(1))
    if weights is not None:
        block = prior_weights.attach_case_weights(block, np.array(weights, dtype=float))
    residuals.update_residuals(block, np.zeros(1))
    return block


@seeded_settings
@given(VALUES, GUESSES, st.data())
def test_order_statistic_matches_sorting(values, guess, data):
    h = data.draw(st.integers(1, len(values)))
    ordered = [*np.sort(np.abs(values)), np.inf]
    actual = order_statistics.select_order_statistic(make_residual_block(values), float(h), guess)
    assert actual == (ordered[h - 1], ordered[h])


@seeded_settings
@given(VALUES, GUESSES, st.data())
def test_weighted_median_matches_median_of_repeated_rows(values, guess, data):
    counts = data.draw(st.lists(st.integers(1, 3), min_size=len(values), max_size=len(values)))
    block = make_residual_block(values, counts)
    middle_values = order_statistics.select_order_statistic(block, block.weight_sum / 2, guess)
    assert np.mean(middle_values) == np.median(np.abs(np.repeat(values, counts)))


@pytest.mark.parametrize("weights", [None, np.full(10_000, 2.0)])
def test_pivot_at_target_weight_ends_selection(weights, monkeypatch):
    block = make_residual_block(np.arange(10_000) + 1.0, weights)
    select = order_statistics.select_order_statistic.py_func
    sum_weights, pivots = order_statistics.sum_weights_below, []

    def record_pivot(block, pivot):
        pivots.append(pivot)
        return sum_weights(block, pivot)

    monkeypatch.setattr(order_statistics, "sum_weights_below", record_pivot)
    assert select(block, block.weight_sum / 2, 5000.5) == (5000, 5001)
    assert len(pivots) <= 2


@pytest.mark.parametrize("weight", [0.1, 0.3, 1 / 3, 1.1, 1 / 7])
@pytest.mark.parametrize("n", [10, 46, 100, 20_000])
def test_equal_fractional_weights_sum_to_exactly_half(weight, n):
    block = make_residual_block(np.arange(n) + 1.0, np.full(n, weight))
    assert block.weight_sum == float(Fraction(weight) * n)
    middle_values = order_statistics.select_order_statistic(block, block.weight_sum / 2, 0.0)
    assert middle_values == (n / 2, n / 2 + 1)


@pytest.mark.parametrize("guess", [0.0, 1e-3, 0.7, 1e9])
@pytest.mark.parametrize("decimals", [0, 3, 15])
@pytest.mark.parametrize(("n", "level"), [(8192, 0.5), (10_007, 0.5), (10_007, 0.9), (9000, 1.0)])
def test_narrowed_block_has_the_same_order_statistic(n, level, decimals, guess):
    block = make_residual_block(np.random.default_rng(n).standard_t(2, n).round(decimals))
    narrowed, target = order_statistics.narrow_selection(block, n * level, guess)
    expected = order_statistics.select_order_statistic(block, n * level, 0.0)
    assert order_statistics.select_order_statistic(narrowed, target, guess) == expected
    if (level, decimals, guess) == (0.5, 15, 0.7):
        assert narrowed.n < n / 16
