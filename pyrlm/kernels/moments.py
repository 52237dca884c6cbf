"""Moments of the squared residuals, in narrow bins of |r|.

The bin of a positive float is its exponent and the first 10 bits of its mantissa.
"""

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.jit.decorators import jit_kernel
from pyrlm.workspace import CASE_WEIGHT, RESIDUAL, Block

BIN_SHIFT = 42
_MAGNITUDE_MASK = 2**63 - 1


@jit_kernel
def accumulate_moments(block: Block, edges: FloatArray, moments: FloatArray) -> None:
    """Add Σ v·dᵏ to ``moments[bin, k]`` for k < 4, where d = (r² − edge²)/``edges[-1]``².

    `edges` holds 0, then the lower edges of consecutive bins. The last bin is unbounded, and its
    rows have d = 0.
    """
    residuals, weights = block.array[RESIDUAL], block.array[CASE_WEIGHT]
    bits, last = residuals.view(np.int64), len(edges) - 1
    offset, top = (edges.view(np.int64)[1] >> BIN_SHIFT) - 1, edges[last]
    unit = 1.0 / top
    for i in range(np.uint64(block.start), np.uint64(block.start + block.n)):
        index = np.uint64(min(max(((bits[i] & _MAGNITUDE_MASK) >> BIN_SHIFT) - offset, 0), last))
        value, edge = min(top, abs(residuals[i])), edges[index]
        d = ((value - edge) * unit) * ((value + edge) * unit)
        v = weights[i] if block.has_case_weights else 1.0
        moments[index, 0] += v
        moments[index, 1] += v * d
        moments[index, 2] += v * d * d
        moments[index, 3] += v * d * d * d
