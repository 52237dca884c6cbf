"""Importance sampling of rows.

A uniform sample misses rare factor levels, and rows with most of the case weight. So each row has
an importance, half from its case weight and half from its leverage. Important rows are sampled
more often, and weighted by the inverse. No result depends on how the rows are split into blocks.
"""

from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.dispatch import find_important_rows, take_rows
from pyrlm.backends.protocol import AnyBackend
from pyrlm.kernels.prior_weights import attach_case_weights
from pyrlm.linalg.triangular import compute_whitening
from pyrlm.rng import RRandom
from pyrlm.workspace import Block, get_case_weights

_MIN_IMPORTANCE = 2.0 + 1e-6  # times the mean; the rows of a balanced design must not tie with it


class HighImportanceRows(NamedTuple):
    """The rows with over twice the mean importance, which is 1."""

    indices: IntArray
    importances: FloatArray


def select_important_rows(backend: AnyBackend, prior_factor: FloatArray) -> HighImportanceRows:
    whitening = compute_whitening(prior_factor, backend.column_max_abs)
    _, indices, importances = find_important_rows(backend, whitening, _MIN_IMPORTANCE / backend.n)
    return HighImportanceRows(indices=indices, importances=importances * backend.n)


def sample_rows(
    backend: AnyBackend, important: HighImportanceRows, size: int, rng: RRandom
) -> Block:
    """Return about `size` rows and some `important` ones, with inverse-probability case weights."""
    indices = important.indices
    uniforms, probability = rng.runif(size + len(indices)), size / backend.n
    drawn = ((np.arange(size) + uniforms[:size]) / probability).astype(np.int64)
    ordinary = drawn[indices.searchsorted(drawn) == indices.searchsorted(drawn, "right")]
    probabilities = np.minimum(probability * important.importances, 1.0)
    is_drawn = uniforms[size:] < probabilities
    block = take_rows(backend, np.concatenate([ordinary, indices[is_drawn]]))
    if not is_drawn.any():
        return block
    weights = np.concatenate([np.ones(len(ordinary)), probability / probabilities[is_drawn]])
    return attach_case_weights(block, weights * get_case_weights(block))
