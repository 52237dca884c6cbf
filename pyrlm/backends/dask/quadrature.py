"""Sums of a loss at any cutoff in a range, from one pass over the chunks.

The bisquare and optimal losses are polynomials in r² between their breakpoints. So the rows in a
bin of |r| can be replaced by the two weighted nodes that have the same first four moments of r²,
on which the client runs the usual kernel. That is exact for a cubic. In the bin of a breakpoint,
ρ errs by less than the cube of the bin's relative width in r², 2⁻²⁷, times its weight.

References
----------
Golub and Welsch (1969), Calculation of Gauss quadrature rules. Mathematics of Computation 23(106).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dask.selection import wrap_residuals
from pyrlm.kernels.moments import BIN_SHIFT, accumulate_moments
from pyrlm.losses import BISQUARE, OPTIMAL
from pyrlm.workspace import Block

_BREAKPOINTS = {BISQUARE: (1.0,), OPTIMAL: (2.0, 3.0)}  # in units of the cutoff
_MARGIN_BELOW, _MARGIN_ABOVE = 3.0, 1.3  # a search lowers the scale far more than it raises it
_MAX_RANGE_RATIO = 16.0
_MAX_BREAKPOINT_WEIGHT = 2.0**-9  # of all rows; a bin of normal residuals has a quarter of this


class Quadrature(NamedTuple):
    """Weighted nodes that stand for the residuals of all rows."""

    edges: FloatArray
    bin_weights: FloatArray
    nodes: Block

    def covers(self, breakpoints: Sequence[float]) -> bool:
        return bool(self.edges[1] <= min(breakpoints) and max(breakpoints) < self.edges[-1])

    def is_accurate(self, breakpoints: Sequence[float]) -> bool:
        """Return whether the bins of the covered `breakpoints` hold a negligible weight."""
        weights = self.bin_weights[self.edges.searchsorted(breakpoints, "right") - 1]
        return bool(weights.max() <= _MAX_BREAKPOINT_WEIGHT * self.nodes.weight_sum)


def list_breakpoints(family: int, cutoff: float) -> list[float]:
    """Return the |r| at which the loss changes its polynomial; none if no quadrature applies."""
    is_in_range = 1e-300 < cutoff < 1e300
    return [cutoff * t for t in _BREAKPOINTS.get(family, ())] if is_in_range else []


def choose_edges(breakpoints: Sequence[float], earlier: Sequence[float] = ()) -> FloatArray:
    """Return `edges` for `accumulate_moments`, around `breakpoints` and any near `earlier` ones."""
    both = [*breakpoints, *earlier]
    covered = both if max(both) <= _MAX_RANGE_RATIO * min(both) else breakpoints
    bounds = np.array([min(covered) / _MARGIN_BELOW, max(covered) * _MARGIN_ABOVE])
    first, last = bounds.view(np.int64) >> BIN_SHIFT
    return np.append(0.0, (np.arange(first, last + 1) << BIN_SHIFT).view(np.float64))


def compute_moments(blocks: Iterable[Block], edges: FloatArray) -> FloatArray:
    moments = np.zeros((len(edges), 4))
    for block in blocks:
        accumulate_moments(block, edges, moments)
    return moments


@np.errstate(all="ignore")
def build_quadrature(edges: FloatArray, chunk_moments: Iterable[FloatArray]) -> Quadrature:
    """Return the two-point Gauss rule of each bin, given `compute_moments` of each chunk."""
    bin_weights, *sums = np.transpose(sum(chunk_moments))
    mean, second, third = np.where(bin_weights > 0, sums / bin_weights, 0.0)
    variance = np.maximum(second - mean * mean, 0.0)
    # The nodes lie at mean + u, for the roots u of u² − skew·u − variance. No skew exceeds the
    # width of its bin, except by roundoff where the variance is about 0.
    squares = np.square(edges / edges[-1])
    widths = np.diff(squares, append=1.0)
    skew = np.where(variance > 0, (third - mean * (3 * variance + mean * mean)) / variance, 0.0)
    skew = np.clip(skew, -widths, widths)
    far = (skew + np.copysign(np.sqrt(skew * skew + 4 * variance), skew)) / 2
    near = np.where(variance > 0, -variance / far, 0.0)
    far_weights = bin_weights * np.where(variance > 0, near / (near - far), 0.0)
    nodes = edges[-1] * np.sqrt(np.maximum(squares + mean + [near, far], 0.0))
    weights = np.concatenate([bin_weights - far_weights, far_weights])
    block = wrap_residuals(nodes.ravel(), weights, float(bin_weights.sum()))
    return Quadrature(edges=edges, bin_weights=bin_weights, nodes=block)
