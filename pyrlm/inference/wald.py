"""Wald tests of linear restrictions on one fit."""

from typing import Any

import numpy as np
lazy from scipy.special import fdtrc, stdtr

from pyrlm.array_types import FloatArray
from pyrlm.inference.covariance import RANK_TOLERANCE, Covariance


def compute_f_p_value(statistic: Any, df: Any, df_residual: float) -> Any:
    return fdtrc(df, df_residual, statistic)


def compute_t_p_values(statistic: FloatArray, df_residual: float) -> Any:
    return 2 * stdtr(df_residual, -np.abs(statistic))


@np.errstate(all="ignore")
def compute_f_statistic(
    covariance: Covariance, matrix: FloatArray, residuals: FloatArray, adjusted_count: int = 0
) -> float:
    """Return F for Lβ = rhs, given the (q, p) `matrix` L and the `residuals` Lβ − rhs.

    The first `adjusted_count` restrictions are not tested but adjusted for, as in a type II table.
    """
    directions = matrix @ covariance.r_inverse
    norms = np.hypot.reduce(directions, axis=1)
    unit_columns = (directions / norms[:, None]).T
    r_factor = np.linalg.qr(unit_columns, mode="r")
    if len(matrix) > len(unit_columns) or not np.abs(np.diagonal(r_factor)).min() > RANK_TOLERANCE:
        raise ValueError("the restrictions are not independent: one follows from the others")
    covariance.check_testable(matrix)
    # Element i of the solution is what restriction i adds to those before it.
    whitened = np.linalg.solve(r_factor.T, residuals / norms)
    if covariance.core is not None:
        q_factor = np.linalg.qr(unit_columns).Q
        core = q_factor.T @ covariance.core @ q_factor
        if not abs(covariance.scale) > 0 or np.isnan(core).any():
            core = np.eye(len(core))
        if np.linalg.matrix_rank(core, hermitian=True, rtol=RANK_TOLERANCE) < len(core):
            raise ValueError(
                f"this sandwich covariance is singular for the {len(core)} restrictions: "
                "there are too few clusters, or a single row determines a coefficient"
            )
        whitened = np.linalg.solve(np.linalg.cholesky(core), whitened)
    tested = whitened[adjusted_count:] / covariance.scale
    statistic = tested @ tested / len(tested)
    return float(statistic) if covariance.df > 0 else np.nan
