"""R's `adjust`: replaces each subset's intercept with the optimal one for its slopes."""

import functools
import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.jit.simd import SIMD_WIDTH
from pyrlm.kernels import location
from pyrlm.kernels.screening import RejectionBound, prune_candidates_over_intercepts
from pyrlm.workspace import UNROLLED_WIDTH, Block

_MAX_NETWORK_ROWS = 256
"""Up to this, a sorting network on eight fits at once is cheaper than screening the fits."""
_CELLS_PER_BATCH = 2**15
_get_sorting_network = functools.lru_cache(maxsize=8)(location.build_sorting_network)


def adjust_intercepts(
    block: Block, h: int, is_lts: bool, sample: Block, fits: FloatArray, bound: RejectionBound
) -> None:
    """Modify ``fits[:, 0]`` to minimize the h-th r², or for LTS the sum of the h smallest."""
    uses_network = block.n <= _MAX_NETWORK_ROWS
    if not uses_network and bound.cutoff < math.inf:
        prune_candidates_over_intercepts(sample, fits, bound)
    indices = (~np.isnan(fits[:, 0])).nonzero()[0]
    candidates = fits.take(indices, axis=0)
    locate = location.compute_lts_locations if is_lts else location.compute_lms_locations
    alignment = UNROLLED_WIDTH if uses_network else SIMD_WIDTH
    batch_size = alignment * max(_CELLS_PER_BATCH // (alignment * block.n), 1)
    for start in range(0, len(candidates), batch_size):
        batch = candidates[start : start + batch_size]
        width = -(-len(batch) // alignment) * alignment
        columns = location.compute_residual_columns(block, batch, width)
        if uses_network:
            location.sort_columns(columns, width, _get_sorting_network(block.n))
        else:
            columns[:, : len(batch)].sort(axis=0)
        batch[:, 0] += locate(columns, len(batch), h)
    fits[:, 0][indices] = candidates[:, 0]
