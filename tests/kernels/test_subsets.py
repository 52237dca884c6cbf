"""Drawing and enumerating subsets of rows."""

import itertools

import numpy as np
from numpy.testing import assert_array_equal

import pyrlm
from pyrlm.kernels import subsets
from pyrlm.solvers import subset_search


def test_draw_subsets_matches_swap_remove_sampling():
    uniforms, drawn_subsets = (
        np.random.default_rng(0).uniform(size=(200, 6)),
        np.empty((200, 6), np.int64),
    )
    subsets.draw_subsets(uniforms, 7, drawn_subsets)
    for subset_uniforms, rows in zip(uniforms, drawn_subsets, strict=True):
        pool = list(range(7))
        for u, row in zip(subset_uniforms, rows, strict=True):
            index = int(len(pool) * u)
            assert pool[index] == row
            pool[index] = pool[-1]
            pool.pop()


def test_subset_enumeration_continues_across_batches():
    plan = subset_search.SubsetPlan(size=4, subset_count=27_405, is_exhaustive=True)
    batches = subset_search.generate_subsets(
        30, plan, pyrlm.RRandom(1), first_batch_size=5000, max_batch_size=5000
    )
    assert_array_equal(np.concatenate(list(batches)), list(itertools.combinations(range(30), 4)))
