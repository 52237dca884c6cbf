"""Drawing and enumerating subsets of row indices, in R's order."""

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.jit.decorators import jit_inline, jit_kernel


@jit_inline
def _find_slot(keys: IntArray, mask: int, first_key: int, position: int) -> np.uint64:
    """Return the slot that holds `position`, or the free slot for it, by linear probing."""
    slot = position & mask
    while first_key <= keys[np.uint64(slot)] != first_key + position:
        slot = (slot + 1) & mask
    return np.uint64(slot)


@jit_kernel
def draw_subsets(uniforms: FloatArray, n: int, subsets: IntArray) -> None:
    """Fill `subsets` (count, size) by sampling from range(n) without replacement.

    Each of the `uniforms`, of the same shape, selects one of the remaining indices, and the last
    of those replaces it. A hash table of the replaced positions avoids an array of size n.
    """
    (count, size), mask = subsets.shape, 63
    while mask < 8 * size:
        mask = 2 * mask + 1
    # The key of a position in subset s is s·n + position, so entries of earlier subsets are free.
    keys, values = np.empty(mask + 1, dtype=np.int64), np.empty(mask + 1, dtype=np.int64)
    for i in range(mask + 1):
        keys[i] = -1
    for s in range(count):
        for i in range(size):
            position, last = int((n - i) * uniforms[s, i]), n - 1 - i
            slot = _find_slot(keys, mask, s * n, last)
            replacement = values[slot] if keys[slot] >= s * n else last
            slot = _find_slot(keys, mask, s * n, position)
            subsets[s, i] = values[slot] if keys[slot] >= s * n else position
            keys[slot], values[slot] = s * n + position, replacement


@jit_kernel
def enumerate_subsets(next_subset: IntArray, n: int, subsets: IntArray) -> None:
    """Fill `subsets` in lexicographic order from `next_subset`, which is advanced in place."""
    count, size = subsets.shape
    for s in range(count):
        for i in range(size):
            subsets[s, i] = next_subset[i]
        pivot = size - 1
        while pivot > 0 and next_subset[pivot] == n - size + pivot:
            pivot -= 1
        next_subset[pivot] += 1
        for i in range(pivot + 1, size):
            next_subset[i] = next_subset[i - 1] + 1
