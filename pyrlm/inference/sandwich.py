"""Sandwich covariances, with or without clusters.

References
----------
Zeileis (2006), Object-oriented computation of sandwich estimators. Journal of Statistical
Software 16(9).
"""

from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.blockwise import compute_r_factor, sum_row_blocks
from pyrlm.elementwise import multiply_optional
from pyrlm.inference.cluster_scores import sum_cluster_scores
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.influence import compute_case_leverage
from pyrlm.inference.inputs import (
    InferenceInputs,
    compute_total_weights,
    count_cases,
    make_standardizer,
)
from pyrlm.linalg.triangular import compute_leverages, invert_matrices, invert_r_factor

_MAX_INVERSE_BREAD = 1e10


@np.errstate(all="ignore")
def compute_sandwich(
    fit: InferenceInputs, kind: str, clusters: IntArray | None, follows_r: bool = False
) -> Covariance:
    """Return s² · A⁻¹BA⁻¹, for the bread A = Σ ψ′(u)·xxᵀ and the meat B = Σ ψ(u)²·xxᵀ.

    `clusters` has each row's cluster index, for one fit. `follows_r` gives the result of R's
    sandwich package: it uses |ψ′| and unweighted residuals, and multiplies x by the prior weight.
    """
    psi, standardize, weights = fit.psi, make_standardizer(fit.s), compute_total_weights(fit)
    # In this basis A is near the identity, even with a rejected row of huge leverage.
    r_inverse = invert_r_factor(compute_r_factor(fit.x, weights), fit.is_aliased)

    def compute_terms(x: Any, wresid: Any, counts: Any, precisions: Any) -> tuple[Any, ...]:
        """Return the whitened rows as columns, ψ(u), ψ′(u), and how often each row counts."""
        multipliers = None if precisions is None else np.sqrt(precisions)
        if follows_r and multipliers is not None:
            wresid = np.where(multipliers > 0, wresid / multipliers, 1.0)
        u, z = standardize(wresid, counts), r_inverse.mT @ x.mT
        slope = psi(u, deriv=1)
        if follows_r:
            multipliers, slope = multiply_optional(counts, precisions), np.abs(slope)
            counts = None
        return (
            z if multipliers is None else z * multipliers[..., None, :],
            u * psi(u),
            slope,
            counts,
        )

    def sum_block(x: Any, w: Any, *rows: Any) -> tuple[Any, ...]:
        z, score, slope, counts = compute_terms(x, *rows)
        if kind == "HC3":
            score = score / (1 - compute_case_leverage(compute_leverages(x, w, r_inverse), counts))
        n, bread = count_cases(score, counts), (z * multiply_optional(slope, counts)[..., None, :])
        if has_clusters:  # the total score replaces the meat
            return n, bread @ z.mT, z @ multiply_optional(score, counts)
        scores = z * (score if counts is None else score * np.sqrt(counts))[..., None, :]
        return n, bread @ z.mT, scores @ scores.mT

    def compute_cluster_rows(x: Any, w: Any, *rows: Any) -> tuple[FloatArray, FloatArray]:
        z, score, _, counts = compute_terms(x, *rows)
        return (z * multiply_optional(score, counts)).T, (x * np.sqrt(w)[:, None]) @ r_inverse

    arrays = fit.x, weights, fit.wresid, fit.counts, fit.precisions
    has_clusters = clusters is not None
    n, bread, meat = sum_row_blocks(sum_block, *arrays)
    if follows_r and fit.is_used is not None:
        n = np.asarray(fit.is_used.sum(axis=-1))
    df = n - fit.rank
    correction = np.divide(n - has_clusters, df) if kind == "HC1" else np.ones(())
    # R's bread grows with the prior weights.
    unit = np.abs(bread).max(axis=(-2, -1), keepdims=True) if follows_r else 1.0
    if fit.is_aliased is not None:
        bread = bread + unit * np.eye(r_inverse.shape[-1]) * fit.is_aliased[..., None]
    covariance = Covariance(
        name=kind,
        scale=np.asarray(fit.s),
        r_inverse=r_inverse,
        is_aliased=fit.is_aliased,
        df=df,
        residual_scale=fit.s,
        response_scale=fit.s,
        note=f"Standard errors: {kind}",
    )
    if clusters is not None:
        sums = sum_cluster_scores(compute_cluster_rows, meat, clusters, *arrays)
        used = clusters if fit.is_used is None else clusters[np.asarray(fit.is_used)]
        count = int(np.count_nonzero(np.bincount(used)))
        ratio = np.divide(count, count - 1)
        meat = sums.jackknife_meat / ratio if kind == "CR3" else sums.meat * ratio
        covariance = covariance._replace(note=f"Standard errors: {kind}, {count} clusters")
        if not follows_r:
            basis = _find_undefined_basis(sums.undefined_projection)
            bread = bread if basis is None else _regularize_bread(bread, basis)
            inverse = invert_matrices(bread)
            covariance = covariance._replace(
                df=count - 1,
                interval_df=count - 1,
                cluster_count=count,
                undefined_basis=basis,
                exact_core=inverse @ sums.exact_meat @ inverse,
                note=covariance.note + "; NaN where one cluster decides" * (basis is not None),
            )
    inverse = invert_matrices(bread)
    is_defined = (np.abs(inverse * unit).max(axis=(-2, -1)) < _MAX_INVERSE_BREAD) & (df > 0)
    multiplier = np.where(is_defined, correction, np.nan)[..., None, None]
    return covariance._replace(core=inverse @ meat @ inverse * multiplier)


def _find_undefined_basis(projection: FloatArray) -> FloatArray | None:
    if not np.trace(projection) > 0.5:
        return None
    values, vectors = np.linalg.eigh(projection)
    return vectors[:, values > 0.5]


def _regularize_bread(bread: FloatArray, undefined_basis: FloatArray) -> Any:
    """Make `bread` regular along undefined directions, such as a cluster where ψ is flat."""
    values, vectors = np.linalg.eigh(bread)
    is_undefined = np.square(vectors.T @ undefined_basis).sum(axis=1) > 0.99
    null_vectors = vectors[:, is_undefined & (np.abs(values) < 1 / _MAX_INVERSE_BREAD)]
    return bread + null_vectors @ null_vectors.T
