"""The numbers of one fit, converted back to the units and rows of the data."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.protocol import AnyBackend, Storage
from pyrlm.errors import OVERFLOW
from pyrlm.estimators.base import Estimator, EstimatorResult, Problem
from pyrlm.fitting.departures import describe_departures
from pyrlm.psi import Psi, PythonPsi
from pyrlm.solvers.subset_search import SubsetSearchResult


class FitResult(NamedTuple):
    coefficients: FloatArray
    """With 0 for an aliased column."""
    previous_coefficients: FloatArray
    """The coefficients whose residuals gave `w`."""
    is_aliased: BoolArray
    """The columns that lost all their weight."""
    s: float
    wresid: FloatArray
    w: FloatArray
    is_used: BoolArray | None
    """The rows that were fitted, if any were not. The others have 0 in `wresid` and `w`."""
    prior_r_factor: FloatArray
    """The upper triangular R with RᵀR = XᵀWX, for the prior weights W."""
    psi: Psi | PythonPsi
    conv: FloatArray
    scale_path: FloatArray
    converged: bool
    subset_search: SubsetSearchResult | None
    other_scales: Mapping[str, Any]
    r_differences: Mapping[str, str]
    """The warning message of each departure from R, by name."""
    details: Mapping[str, Any] = {}
    """As in `EstimatorResult`."""


def convert_result(
    result: EstimatorResult, estimator: Estimator, problem: Problem, storage: Storage, is_used: Any
) -> FitResult:
    """Build the `FitResult`. Raises ValueError if its numbers are not usable."""
    if False not in result.irls.is_aliased.tolist():
        raise ValueError(
            "every row has weight 0: the tuning constant of psi is too small, "
            "'init' is too far from the data, or the weighted data are too large or small to square"
        )
    backend, r_factor = problem.backend, problem.prior_factor[:, :-1]
    wresid, w = storage.get_residuals_and_weights(backend)
    dropped_count = len(wresid) - backend.n if estimator.follows_mass else 0
    r_differences = describe_departures(result, problem, dropped_count)
    if set(backend.column_scales.tolist()) != {1.0}:
        wresid, r_factor = wresid * backend.column_scales[-1], r_factor * backend.column_scales[:-1]
        if not np.isfinite(r_factor).all():  # the standard errors would be 0
            raise ValueError(OVERFLOW)
        result = _undo_equilibration(result, backend)
    irls, search = result.irls, result.subset_search
    if not all(map(math.isfinite, [*irls.coefficients.tolist(), irls.scale])):
        raise ValueError(OVERFLOW)
    if search and is_used is not None:
        search = search._replace(bestone=storage.get_row_indices(search.bestone))
    return FitResult(
        coefficients=irls.coefficients,
        previous_coefficients=irls.previous_coefficients,
        is_aliased=irls.is_aliased,
        s=float(irls.scale),
        wresid=wresid,
        w=w,
        is_used=is_used,
        prior_r_factor=r_factor,
        psi=irls.loss if isinstance(irls.loss, PythonPsi) else Psi(loss=irls.loss),
        conv=irls.conv,
        scale_path=irls.scale_path,
        converged=bool(irls.converged),
        subset_search=search,
        other_scales=result.other_scales,
        r_differences=r_differences,
        details=result.details,
    )


def _undo_equilibration(result: EstimatorResult, backend: AnyBackend) -> EstimatorResult:
    irls, search, y_scale = result.irls, result.subset_search, float(backend.column_scales[-1])
    multipliers = y_scale / backend.column_scales[:-1]
    terms = np.abs(irls.coefficients) * backend.column_max_abs[:-1]
    is_significant = terms > 1e-12 * terms.max()  # the others are the roundoff of zeros
    if np.any(is_significant & (np.abs(irls.coefficients * multipliers) < np.finfo(float).tiny)):
        raise ValueError("a coefficient is too small for a double: rescale 'x' or 'y'")
    irls = irls._replace(
        coefficients=irls.coefficients * multipliers,
        previous_coefficients=irls.previous_coefficients * multipliers,
        scale=irls.scale * y_scale,
        scale_path=irls.scale_path * y_scale,
    )
    search = search and search._replace(
        coefficients=search.coefficients * multipliers,
        refined_coefficients=search.refined_coefficients * multipliers,
        crit=search.crit * y_scale * (y_scale if math.isnan(search.scale) else 1.0),  # a square
        scale=search.scale * y_scale,
    )
    other_scales = {name: scale * y_scale for name, scale in result.other_scales.items()}
    return result._replace(irls=irls, subset_search=search, other_scales=other_scales)
