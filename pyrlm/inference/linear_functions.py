"""Estimates of linear functions Lβ + c, which every table of effects is built on."""

import math
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.blockwise import compute_r_factor
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.inputs import InferenceInputs, compute_total_weights
from pyrlm.inference.intervals import compute_critical_value
from pyrlm.inference.wald import compute_t_p_values

_ESTIMABILITY_TOLERANCE = 1e-7


class Estimates(NamedTuple):
    """Estimates with their standard errors, in arrays of one shape."""

    values: FloatArray
    std_errors: FloatArray
    df: Any
    """The degrees of freedom of Student's t; infinite for the normal distribution."""

    @property
    def statistic_name(self) -> str:
        return "z" if self.df == math.inf else "t"

    @np.errstate(all="ignore")
    def compute_statistics(self) -> FloatArray:
        return self.values / self.std_errors

    def compute_tests(self) -> tuple[FloatArray, FloatArray]:
        """Return the statistics and the two-sided p-values of the hypotheses that values are 0."""
        statistics = self.compute_statistics()
        return statistics, compute_t_p_values(statistics, self.df)

    @np.errstate(all="ignore")
    def compute_limits(self, level: float) -> tuple[FloatArray, FloatArray]:
        critical: Any
        if np.ndim(self.df):  # a batch has few distinct values
            distinct, inverse = np.unique(self.df, return_inverse=True)
            critical = np.array([compute_critical_value(level, df) for df in distinct])[inverse]
        else:
            critical = compute_critical_value(level, self.df)
        half_widths = critical * self.std_errors
        return self.values - half_widths, self.values + half_widths


class CoefficientDistribution(NamedTuple):
    """The coefficients of one fit, with 0 for an aliased column, and their covariance."""

    coefficients: FloatArray
    covariance: Covariance
    null_basis: FloatArray | None = None
    """The result of `compute_null_basis`."""

    def estimate_functions(self, matrix: FloatArray, constant: Any = 0.0) -> Estimates:
        """Estimate `matrix` @ β + `constant`, for shape (k, p). A row not estimable gives NaN."""
        values = matrix @ self.coefficients + constant
        std_errors = self.covariance.compute_linear_errors(matrix)
        if self.null_basis is not None:
            is_undefined = project_on_null_basis(matrix, self.null_basis).any(axis=1)
            values[is_undefined] = std_errors[is_undefined] = np.nan
        return Estimates(values=values, std_errors=std_errors, df=self.covariance.interval_df)

    @np.errstate(all="ignore")
    def estimate_parts(self, matrix: FloatArray, parts: list[list[int]], out: Any) -> Estimates:
        """Estimate `matrix`[:, part] @ β[part] for each of q runs of columns.

        The values and their errors, each of shape (q, k), are views of `out`[0] and `out`[1].
        """
        values, errors = out[:2]
        unit_errors = self.covariance._replace(is_aliased=None).compute_std_errors()
        for index, part in enumerate(parts):
            if len(part) == 1:
                column = matrix[:, part[0]]
                np.multiply(column, self.coefficients[part[0]], out=values[index])
                np.multiply(np.abs(column), unit_errors[part[0]], out=errors[index])
            else:
                block = matrix[:, part[0] : part[-1] + 1]
                estimates = self.select_columns(part).estimate_functions(block)
                values[index], errors[index] = estimates.values, estimates.std_errors
        return Estimates(values=values, std_errors=errors, df=self.covariance.interval_df)

    def for_prediction(self) -> CoefficientDistribution:
        """Return the distribution behind `predict`, for which R uses another scale."""
        if (scale := self.covariance.prediction_scale) is None:
            return self
        return self._replace(covariance=self.covariance._replace(scale=np.asarray(scale)))

    def select_columns(self, columns: list[int]) -> CoefficientDistribution:
        """Return the marginal distribution of some coefficients."""
        return CoefficientDistribution(
            coefficients=self.coefficients[columns],
            covariance=self.covariance._replace(r_inverse=self.covariance.r_inverse[columns]),
        )


def compute_null_basis(fit: InferenceInputs) -> FloatArray | None:
    """Return shape (p, k): for each aliased column, a change in β that no weighted row detects.

    lᵀβ is estimable if l is orthogonal to all of them (Searle 1971, Linear Models, section 5.4).
    """
    if fit.is_aliased is None:
        return None
    r_factor = compute_r_factor(fit.x, compute_total_weights(fit))
    norms = np.hypot.reduce(r_factor, axis=0)
    norms[norms == 0] = 1.0
    unit_columns, is_aliased = r_factor / norms, fit.is_aliased
    basis = np.eye(len(norms))[:, is_aliased]
    basis[~is_aliased] = -np.linalg.lstsq(
        unit_columns[:, ~is_aliased], unit_columns[:, is_aliased]
    )[0]
    basis[np.abs(basis) < _ESTIMABILITY_TOLERANCE] = 0.0
    return np.asarray(basis / norms[:, None])


def project_on_null_basis(matrix: FloatArray, null_basis: FloatArray) -> FloatArray:
    """Return `matrix` @ `null_basis` with roundoff set to 0, so that an estimable row is all 0."""
    products, magnitudes = matrix @ null_basis, np.abs(matrix) @ np.abs(null_basis)
    return np.where(np.abs(products) > _ESTIMABILITY_TOLERANCE * magnitudes, products, 0.0)


def find_estimable_combinations(
    matrix: FloatArray, null_basis: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return a basis, of shape (m, q), of the estimable combinations of the q rows of `matrix`.

    Also return the increasing index of the last row that each uses. Those whose index is under j
    are a basis for the first j rows.
    """
    remainders = project_on_null_basis(matrix, null_basis)
    norms = np.hypot.reduce(remainders, axis=1)
    norms[norms == 0] = 1.0
    remainders, combinations = remainders / norms[:, None], np.diag(1 / norms)
    is_estimable = np.ones(len(matrix), dtype=bool)
    for row, remainder in enumerate(remainders):  # modified Gram-Schmidt
        if (square := remainder @ remainder) > _ESTIMABILITY_TOLERANCE**2:
            is_estimable[row] = False
            multipliers = remainders[row + 1 :] @ remainder / square
            remainders[row + 1 :] -= np.outer(multipliers, remainder)
            combinations[row + 1 :] -= np.outer(multipliers, combinations[row])
    return combinations[is_estimable], np.flatnonzero(is_estimable)
