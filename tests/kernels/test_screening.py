"""Early rejection of candidates does not change the result of the subset search."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyrlm
from pyrlm.backends.memory import MemoryBackend, MemoryStorage, get_block
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.solvers import intercept_adjustment, subset_criteria

SUBSET_COUNT = 300


def disable_screening(monkeypatch):
    """Make the search evaluate every candidate, and return a list that records each stub call."""
    start_indices, create_backend = [], MemoryStorage.create_backend

    def create_interpreted_backend(storage):
        # On a `Block` the search runs compiled, and compiled code ignores the stubs.
        return MemoryBackend(get_block(create_backend(storage)), ThreadPool(1))

    def accept_next_candidate(sample, fits, start, bound):
        start_indices.append(start)
        return start

    monkeypatch.setattr(MemoryStorage, "create_backend", create_interpreted_backend)
    monkeypatch.setattr(subset_criteria, "find_next_candidate", accept_next_candidate)
    monkeypatch.setattr(intercept_adjustment, "prune_candidates_over_intercepts", lambda *_: None)
    return start_indices


@pytest.mark.parametrize("n", [60, 700, 9000])
@pytest.mark.parametrize("adjust", [False, True])
@pytest.mark.parametrize("method", ["lts", "lms", "S"])
def test_screening_does_not_change_best_subset(monkeypatch, n, adjust, method):
    rng = np.random.default_rng(n)
    x = np.sort(rng.normal(size=(n, 2)), axis=0)
    y = x.sum(axis=1) + rng.normal(size=n) + 8 * (np.arange(n) < 0.4 * n)  # outliers come first
    screened = pyrlm.lqs(x, y, method=method, adjust=adjust, nsamp=SUBSET_COUNT)
    stub_calls = disable_screening(monkeypatch)
    unscreened = pyrlm.lqs(x, y, method=method, adjust=adjust, nsamp=SUBSET_COUNT)
    assert len(stub_calls) >= SUBSET_COUNT
    assert_array_equal(screened.bestone, unscreened.bestone)
    assert screened.crit == pytest.approx(unscreened.crit, rel=1e-12)
