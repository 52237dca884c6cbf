"""Contrast matrices: the numeric coding of the levels of a factor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.formula.deparse import format_names
from pyrlm.limits import MAX_POLYNOMIAL_LEVELS


class FactorCoding(NamedTuple):
    """A levels × columns matrix, and the suffix of each column's name."""

    matrix: FloatArray
    suffixes: tuple[str, ...]


def _number_columns(matrix: FloatArray) -> FactorCoding:
    return FactorCoding(
        matrix=matrix, suffixes=tuple(str(column + 1) for column in range(matrix.shape[1]))
    )


def is_treatment(contrast: Any) -> bool:
    """Whether `contrast` names treatment contrasts, which are indicators and need no matrix."""
    return isinstance(contrast, str) and contrast.removeprefix("contr.").lower() == "treatment"


def _build_sum(levels: tuple[str, ...]) -> FactorCoding:
    matrix = np.eye(len(levels), len(levels) - 1)
    matrix[-1] = -1
    return _number_columns(matrix)


def _build_helmert(levels: tuple[str, ...]) -> FactorCoding:
    level_count = len(levels)
    return _number_columns((np.diag(np.arange(level_count)) - np.tri(level_count, k=-1).T)[:, 1:])


def _build_poly(levels: tuple[str, ...]) -> FactorCoding:
    level_count = len(levels)
    if level_count > MAX_POLYNOMIAL_LEVELS:
        raise ValueError(f"polynomial contrasts are limited to {MAX_POLYNOMIAL_LEVELS} levels")
    # The orthonormal polynomials on equally spaced points are the eigenvectors of their Jacobi
    # matrix (Golub and Welsch, 1969). Unlike the recurrence, these are accurate at high degrees.
    degree = np.arange(1.0, level_count)
    recurrence = np.sqrt(degree**2 * (level_count**2 - degree**2) / (4 * degree**2 - 1))
    eigenvectors = np.linalg.eigh(np.diag(recurrence, k=-1)).eigenvectors
    suffixes = (".L", ".Q", ".C", *(f"^{power}" for power in range(4, level_count)))
    matrix = (eigenvectors * np.sign(eigenvectors[0]))[1:].T
    return FactorCoding(matrix=matrix, suffixes=suffixes[: level_count - 1])


_CONTRAST_BUILDERS: dict[str, Callable[[tuple[str, ...]], FactorCoding]] = {
    "sum": _build_sum,
    "helmert": _build_helmert,
    "poly": _build_poly,
}


def build_contrasts(contrast: Any, levels: tuple[str, ...]) -> FactorCoding:
    """Code ``levels`` by a contrast's name, with or without R's "contr.", or by a matrix."""
    if isinstance(contrast, str):
        name = contrast.removeprefix("contr.").lower()
        if name not in _CONTRAST_BUILDERS:
            raise ValueError(
                f"unknown contrast {contrast!r}: use treatment, sum, helmert, poly or a matrix"
            )
        return _CONTRAST_BUILDERS[name](levels)
    if callable(contrast):
        raise ValueError("a contrast must be a name or a matrix, not a function")
    matrix = np.array(contrast, dtype=np.float64, ndmin=1)
    matrix = matrix.reshape(len(matrix), -1)
    if len(matrix) != len(levels) or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(
            f"a contrast matrix needs a row of numbers for each of {format_names(levels)}"
        )
    # R ignores columns beyond the first len(levels) - 1.
    matrix = matrix[:, : len(levels) - 1]
    if not isinstance(contrast, pd.DataFrame):
        return _number_columns(matrix)
    row_names = tuple(map(str, contrast.index))
    if row_names != levels and set(row_names) == set(levels):
        raise ValueError(
            f"the rows of the contrast matrix must be in the order {format_names(levels)}"
        )
    if isinstance(contrast.columns, pd.RangeIndex):
        return _number_columns(matrix)
    return FactorCoding(
        matrix=matrix, suffixes=tuple(map(str, contrast.columns[: matrix.shape[1]]))
    )
