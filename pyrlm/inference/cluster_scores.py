"""The meat of a cluster sandwich, and the directions in which the clusters give no variance.

Rows are whitened, so that M = XᵀWX is the identity. Z holds a cluster's rows times √W, and its part
of M is M_g = ZᵀZ.

References
----------
MacKinnon, Nielsen and Webb (2023), Fast and reliable jackknife and bootstrap methods for
cluster-robust inference. Journal of Applied Econometrics 38(5).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.blockwise import map_row_blocks
from pyrlm.inference.influence import FULL_LEVERAGE
from pyrlm.linalg.triangular import factor_stacked

_MAX_UNSORTED_FACTOR_ROWS = 512


class ClusterSums(NamedTuple):
    """Sums of outer products over clusters, each of shape (p, p)."""

    meat: FloatArray
    jackknife_meat: FloatArray
    """With each score replaced by (I − M_g)⁺·score."""
    exact_meat: FloatArray
    """With the scores of the exact weighted solve, so that no stopping error adds to its rank."""
    undefined_projection: FloatArray
    """The projection on the directions that a single cluster determines."""


def sum_cluster_scores(
    compute_rows: Callable[..., tuple[FloatArray, FloatArray]],
    total_score: FloatArray,
    clusters: IntArray,
    x: Any,
    *vectors: Any,
) -> ClusterSums:
    """Sum over the clusters of one fit.

    `compute_rows` maps a block of `x` and `vectors` to its scores and its Z, both of shape
    (rows, p). `total_score` is the sum of all scores, which is 0 but for the stopping error.
    """
    sizes = np.bincount(clusters)
    # Each block returns a factor for every cluster that extends beyond it.
    if len(sizes) * x.shape[1] > _MAX_UNSORTED_FACTOR_ROWS and (np.diff(clusters) < 0).any():
        order = np.argsort(clusters, kind="stable")
        x, clusters = x[order], clusters[order]
        vectors = tuple(None if vector is None else vector[order] for vector in vectors)

    def sum_block(x: Any, clusters: IntArray, cluster_sizes: IntArray, *vectors: Any) -> Any:
        scores, z = compute_rows(x, *vectors)
        sums = np.zeros((len(ClusterSums._fields), z.shape[1], z.shape[1]))
        parts: list[tuple[int, FloatArray, FloatArray]] = []
        for rows in _group_rows_by_cluster_size(clusters):
            totals = scores.T.take(rows, axis=1).sum(axis=2).T
            roots = _compress_rows(z.take(rows, axis=0))
            is_partial = cluster_sizes[rows[:, 0]] > rows.shape[1]
            if not is_partial.all():
                sums += _sum_complete_clusters(totals[~is_partial], roots[~is_partial], total_score)
            indices = clusters[rows[is_partial, 0]].tolist()
            parts += zip(indices, totals[is_partial], roots[is_partial], strict=True)
        return sums, parts

    blocks = map_row_blocks(sum_block, x, clusters, sizes[clusters], *vectors)
    sums, parts_by_cluster = np.sum([sums for sums, _ in blocks], axis=0), defaultdict(list)
    for index, *part in (*parts for _, parts in blocks):
        parts_by_cluster[index].append(part)
    merged_by_size = defaultdict(list)
    for parts in parts_by_cluster.values():
        totals, roots = zip(*parts, strict=True)
        root = _compress_rows(np.concatenate(roots))
        merged_by_size[len(root)].append((sum(totals), root))
    for merged in merged_by_size.values():
        all_totals, all_roots = map(np.array, zip(*merged, strict=True))
        sums += _sum_complete_clusters(all_totals, all_roots, total_score)
    return ClusterSums._make(sums)


def _group_rows_by_cluster_size(clusters: IntArray) -> Iterator[IntArray]:
    """Yield, for each size m, the (g, m) row indices of the g clusters of that size."""
    indices = clusters - clusters.min()
    sizes = np.bincount(indices)
    starts = sizes.cumsum() - sizes
    # NumPy sorts integers of at most 16 bits in linear time.
    order = np.argsort(indices.astype(np.min_scalar_type(len(sizes))), kind="stable")
    for size in sorted(set(sizes.tolist()) - {0}):
        yield order[starts[sizes == size, None] + np.arange(size)]


def _compress_rows(z: FloatArray) -> FloatArray:
    """Return at most p rows with the same ZᵀZ."""
    return factor_stacked(z) if z.shape[-2] > z.shape[-1] else z


def _sum_complete_clusters(scores: FloatArray, z: FloatArray, total_score: FloatArray) -> Any:
    """Return the stacked `ClusterSums` of g clusters, given (g, p) `scores` and (g, m, p) `z`."""
    # (I − ZᵀZ)⁻¹ = I + Zᵀ(I − ZZᵀ)⁻¹Z, which needs only an m × m solve.
    hat, projected = z @ z.mT, np.matvec(z, scores)
    # The traces sum to p, so about p clusters at most can be singular.
    is_regular, solved = np.linalg.trace(hat) < 0.99, np.empty_like(projected)
    complement = np.eye(z.shape[1]) - hat[is_regular]
    solved[is_regular] = np.linalg.solve(complement, projected[is_regular, :, None])[..., 0]

    undefined = scores[:0]
    if not is_regular.all():
        leverages, vectors = np.linalg.eigh(np.nan_to_num(hat[~is_regular]))
        is_undefined = leverages >= FULL_LEVERAGE
        multipliers = np.where(is_undefined, -1.0, 1 / (1 - leverages))  # −1 removes a component
        components = multipliers * np.vecmat(projected[~is_regular], vectors)
        solved[~is_regular] = np.matvec(vectors, components)
        undefined = (vectors.mT @ z[~is_regular])[is_undefined]

    jackknife, exact = scores + np.vecmat(solved, z), scores - np.vecmat(z @ total_score, z)
    return np.array([rows.T @ rows for rows in (scores, jackknife, exact, undefined)])
