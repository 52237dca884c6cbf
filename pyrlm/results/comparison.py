"""Tests of nested fits, and the variance inflation of the terms of one fit."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.blockwise import compute_r_factor
from pyrlm.errors import warn
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.wald import compute_f_p_value, compute_f_statistic
from pyrlm.linalg.triangular import invert_matrices
from pyrlm.model_data.single import ModelData
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import make_frame, make_series
from pyrlm.results.model_terms import get_model_terms

_SPAN_TOLERANCE = 1e-9
_MAX_INFLATION = 1e14


def build_comparison_table(models: Sequence[FittedModel], kind: str | None, cluster: Any) -> Any:
    """Return a row for each model. Each but the first tests it against the model before it."""
    table = np.full((len(models), 4), np.nan)
    table[:, 0] = [model.df_residual for model in models]
    for row, pair in zip(table[1:], pairwise(models), strict=True):
        smaller, larger = sorted(pair, key=lambda model: model.rank)
        matrix, right_side = find_restrictions(smaller, larger)
        covariance = larger.select_covariance(kind, cluster)
        residuals = matrix @ larger.result.coefficients - right_side
        statistic = compute_f_statistic(covariance, matrix, residuals)
        p_value = compute_f_p_value(statistic, len(matrix), covariance.df)
        row[1:] = pair[1].rank - pair[0].rank, statistic, p_value
    return make_frame(table, label_models(models), ("Res.Df", "Df", "F", "Pr(>F)"))


def label_models(models: Sequence[FittedModel]) -> tuple[str, ...]:
    frames = enumerate((model.data.frame for model in models), start=1)
    return tuple(f"Model {i}" if frame is None else frame.design.formula for i, frame in frames)


def find_restrictions(smaller: FittedModel, larger: FittedModel) -> tuple[FloatArray, FloatArray]:
    """Return L, of shape (q, p), and c such that Lβ = c reduces `larger` to `smaller`.

    Raises ValueError unless the fits have the same rows, response and weights, and are nested.
    """
    _check_same_rows(smaller, larger)
    if smaller.rank == larger.rank:
        raise ValueError(f"the fits are not nested: both have {larger.rank} coefficients")
    small, large = smaller.data, larger.data
    small_columns, large_columns = (
        [j for j, is_aliased in enumerate(model.result.is_aliased.tolist()) if not is_aliased]
        for model in (smaller, larger)
    )
    small_names, large_names = small.names, large.names
    by_name = {large_names[j]: j for j in large_columns}
    matches = {by_name[name]: j for j in small_columns if (name := small_names[j]) in by_name}
    if (
        len(matches) == len(small_columns)
        and _are_equal(small.y, large.y)
        and all(_are_equal(small.x[:, j], large.x[:, k]) for k, j in matches.items())
    ):
        matrix = np.eye(large.x.shape[1])[[k for k in large_columns if k not in matches]]
        return matrix, np.zeros(len(matrix))
    return _solve_restrictions(small, large, small_columns, large_columns)


def _solve_restrictions(
    small: ModelData, large: ModelData, small_columns: list[int], large_columns: list[int]
) -> tuple[FloatArray, FloatArray]:
    """Find the restrictions from the column spaces, as for ``x`` within ``poly(x, 3)``."""
    p = len(large_columns)
    # The last column is the difference of the offsets, which fixes some coefficients.
    parts = [large.x[:, large_columns], small.x[:, small_columns], (large.y - small.y)[:, None]]
    r_factor = compute_r_factor(np.concatenate(parts, axis=1), np.ones_like(large.y))
    norms = np.hypot.reduce(r_factor, axis=0)
    outside = np.hypot.reduce(r_factor[p:, p:], axis=0, initial=0.0) > _SPAN_TOLERANCE * norms[p:]
    if outside.any():
        names = [*(f"its column {small.names[j]!r}" for j in small_columns), "its offset"]
        raise ValueError(
            f"the fits are not nested: for the smaller fit, {names[outside.argmax()]} is not a "
            "linear combination of the columns of the larger fit"
        )
    # In the orthonormal basis of the larger X, the smaller model is the span of these columns.
    basis, _ = np.linalg.qr(r_factor[:p, p:-1], mode="complete")
    complement = basis[:, len(small_columns) :].T
    matrix = np.zeros((len(complement), large.x.shape[1]))
    matrix[:, large_columns] = complement @ r_factor[:p, :p]
    return matrix, complement @ r_factor[:p, -1]


def _check_same_rows(first: FittedModel, second: FittedModel) -> None:
    a, b = first.data, second.data
    hint = ". Drop the rows with missing values before fitting either model"
    if len(a.y) != len(b.y):
        raise ValueError(f"the fits are on different rows: {len(a.y)} and {len(b.y)} of them{hint}")
    if (
        a.frame
        and b.frame
        and not _are_equal(a.frame.row_indices, b.frame.row_indices)
        and a.frame.data_index.equals(b.frame.data_index)
    ):
        raise ValueError(f"the fits are on different rows of the data{hint}")
    if not _are_equal(*(data.y if data.frame is None else data.frame.y for data in (a, b))):
        raise ValueError("the fits have different responses, or are on different rows")
    a_inputs, b_inputs = first.inputs, second.inputs
    if not (
        _are_equal(a_inputs.counts, b_inputs.counts)
        and _are_equal(a_inputs.precisions, b_inputs.precisions)
    ):
        raise ValueError("the fits have different prior 'weights'")


def _are_equal(a: Any, b: Any) -> bool:
    """Compare two vectors, of which None stands for ones."""
    return a is b or not np.count_nonzero((1 if a is None else a) != (1 if b is None else b))


def build_vif_table(model: FittedModel, covariance: Covariance) -> Any:
    """Return the generalized variance inflation factors of Fox and Monette (1992), JASA 87(417)."""
    all_terms = get_model_terms(model.data)
    terms = [term for term in all_terms if term.variables]
    if len(terms) < 2:
        raise ValueError(f"vif needs a model of at least 2 terms, not {len(terms)}")
    if len(terms) == len(all_terms):
        warn("the model has no intercept, so its variance inflation factors may not be sensible")
    columns = [j for term in terms for j in term.columns]
    correlation = covariance.compute_correlation().take(columns, 0).take(columns, 1)
    inverse, labels = invert_matrices(correlation), tuple(term.label for term in terms)
    factors = inverse.diagonal().tolist()
    has_few_clusters = (covariance.cluster_count or math.inf) <= len(columns)
    if has_few_clusters or not all(0 < factor < _MAX_INFLATION for factor in factors):
        raise ValueError(
            "vif needs a covariance of full rank, but a coefficient is aliased or has no variance, "
            "or there are too few clusters"
        )
    if len(columns) == len(terms):
        return make_series(np.array(factors), labels)
    table, stop = [], 0
    for term in terms:
        start, stop = stop, stop + (size := len(term.columns))
        block, factor = np.s_[start:stop, start:stop], factors[start]
        if size > 1:  # det(R₁₁)·det(R₂₂)/det(R) = det(R₁₁·(R⁻¹)₁₁)
            factor = float(np.linalg.det(correlation[block] @ inverse[block]))
        table.append((factor, size, factor ** (0.5 / size)))
    return make_frame(np.array(table), labels, ("GVIF", "Df", "GVIF^(1/(2*Df))"))
