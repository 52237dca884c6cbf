"""Screening of the subset search's fits, several to a pass over the chunks.

A sample cannot reject a fit that is only slightly worse than the best. The search would spend a
pass on each of those, so consecutive ones are tested together, against the same bound on all rows.
"""

from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dask.graph import ChunkedArray
from pyrlm.backends.dask.tasks import ChunkTransform, IterationState, iterate_tiles
from pyrlm.kernels import residuals
from pyrlm.kernels.screening import ROUNDOFF_MARGIN, RejectionBound, find_next_candidate
from pyrlm.workspace import Block

_MAX_FITS_PER_PASS = 16  # the work on any that follow an improvement is wasted


class DaskScreen(NamedTuple):
    """Implements `Screen`."""

    sample: Block
    chunks: ChunkedArray
    transform: ChunkTransform

    def find_next_candidate(self, fits: FloatArray, start: int, bound: RejectionBound) -> int:
        sample, start = self.sample, int(start)
        sample_bound = bound._replace(max_loss=bound.max_loss * sample.n / bound.n, n=sample.n)
        likely_improvement = find_next_candidate(sample, fits, start, sample_bound)
        index = find_next_candidate(sample, fits, start, bound)
        while index < likely_improvement:
            batch: list[int] = []
            while index < likely_improvement and len(batch) < _MAX_FITS_PER_PASS:
                batch.append(index)
                index = find_next_candidate(sample, fits, index + 1, bound)
            if len(batch) == 1:
                return batch[0]
            losses = np.sum(
                self.chunks.map(_sum_losses, self.transform, fits[batch], bound), axis=0
            )
            is_rejected = losses > bound.max_loss + ROUNDOFF_MARGIN * bound.n
            if not is_rejected.all():
                return batch[is_rejected.argmin()]
        return index


def _sum_losses(
    chunk: FloatArray, transform: ChunkTransform, fits: FloatArray, bound: RejectionBound
) -> FloatArray:
    """Return the chunk's Σ ρ(r/cutoff) for each row of `fits`."""
    losses = np.zeros(len(fits))
    for tile in iterate_tiles(chunk, IterationState(transform=transform)):
        for index, fit in enumerate(fits):
            residuals.update_residuals(tile, fit)
            losses[index] += residuals.sum_losses(tile, bound.family, bound.cutoff)[0]
    return losses
