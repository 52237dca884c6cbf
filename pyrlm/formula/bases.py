"""``scale``, ``poly``, ``bs`` and ``ns``: transforms whose state depends on the fitted data."""

from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from pyrlm.array_types import FloatArray
from pyrlm.errors import warn
from pyrlm.formula.summaries import compute_mean
from pyrlm.formula.values import (
    Argument,
    Numeric,
    StateCache,
    Value,
    make_matrix,
    to_boolean,
    to_integer,
)
from pyrlm.limits import MAX_DEGREE, check_matrix_size


def scale(cache: StateCache, x: Value, center: Argument = None, scale: Argument = None) -> Numeric:
    values = x.to_numbers()

    def read_argument(argument: Argument, name: str, identity: float) -> Any:
        """Return the given numbers, `identity` for FALSE, or None if they must be estimated."""
        if argument is None or argument.kind == "logical":
            return None if to_boolean(argument, name, default=True) else identity
        if len(argument) != max(len(x.column_names), 1):
            raise ValueError(f"{name} must be TRUE, FALSE or one number for each column")
        return argument.to_number_vector()

    def fit_state() -> tuple[Any, Any]:
        count = (~np.isnan(values)).sum(axis=0)
        if (shift := read_argument(center, "center", 0.0)) is None:
            columns = np.atleast_2d(values.T)
            shift = np.array([compute_mean(column[~np.isnan(column)]) for column in columns])
        if (divisor := read_argument(scale, "scale", 1.0)) is None:
            # Deviations from `shift`, so without centering this is a root mean square.
            divisor = np.sqrt(np.nansum((values - shift) ** 2, axis=0) / np.maximum(count - 1, 1))
        if not np.all(np.isfinite(divisor) & (divisor != 0)):
            raise ValueError("the scale is zero or not finite")
        return shift, divisor

    shift, divisor = cache(fit_state)
    return make_matrix((values - shift) / divisor, x.column_names)


def _number_basis(columns: FloatArray) -> Numeric:
    return make_matrix(columns, range(1, columns.shape[1] + 1))


def _read_degree(degree: Argument, default: int) -> int:
    order = default if degree is None else to_integer(degree, "degree", 1)
    if order > MAX_DEGREE:
        raise ValueError(f"the degree is limited to {MAX_DEGREE}")
    return order


def _evaluate_polynomials(
    x: FloatArray, degree: int, recurrence: list[tuple[float, float]]
) -> FloatArray:
    """Return n × `degree` values of the three-term recurrence b₊ p₊ = (x − a) p − b p₋.

    Each pair (a, b₊) that `recurrence` lacks is estimated from `x` and appended, so that the
    polynomials are orthonormal (the Stieltjes procedure).
    """
    columns = np.empty((len(x), degree), order="F")
    previous, current, norm = np.zeros(len(x)), np.ones(len(x)), 0.0
    for power in range(degree):
        is_fitting = power == len(recurrence)
        shift = float(np.mean(x * current**2)) if is_fitting else recurrence[power][0]
        next_column = (x - shift) * current - norm * previous
        if is_fitting:
            recurrence.append((shift, float(np.sqrt(np.mean(next_column**2)))))
        norm = recurrence[power][1]
        previous, current = current, next_column / norm
        columns[:, power] = current
    return columns


def poly(cache: StateCache, x: Value, degree: Argument = None, *, raw: Argument = None) -> Numeric:
    values, order = x.to_number_vector(), _read_degree(degree, default=1)
    check_matrix_size(len(values), order, "the basis")
    if to_boolean(raw, "raw"):
        return _number_basis(values[:, None] ** np.arange(1.0, order + 1))

    def fit_state() -> tuple[float, float, int, list[tuple[float, float]]]:
        if not np.isfinite(values).all():
            raise ValueError("missing or infinite values are not allowed; drop those rows first")
        if order >= len(np.unique(values)):
            raise ValueError("the degree must be less than the number of distinct values")
        recurrence: list[tuple[float, float]] = []
        center, width = float(values.mean()), float(np.ptp(values))
        columns = _evaluate_polynomials((values - center) / width, order, recurrence)
        if not np.allclose(columns.T @ columns / len(values), np.eye(order), atol=1e-7):
            raise ValueError("the degree is too high to be computed accurately on these values")
        return center, width, len(values), recurrence

    center, width, count, recurrence = cache(fit_state)
    columns = _evaluate_polynomials((values - center) / width, order, recurrence)
    return _number_basis(columns / count**0.5)


def _build_knot_vector(
    x: FloatArray, df: Argument, knots: Argument, boundary: Argument, degree: int, min_df: int
) -> FloatArray:
    """Return the interior knots, between the boundary knots repeated ``degree + 1`` times."""
    x = x[~np.isnan(x)]
    x_range = np.array([x.min(initial=np.inf), x.max(initial=-np.inf)])
    ends = x_range if boundary is None else np.sort(boundary.to_number_vector())
    interior_x = x[(x >= ends.min(initial=np.inf)) & (x <= ends.max(initial=-np.inf))]
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf or not len(interior_x):
        raise ValueError("needs two distinct, finite boundary knots with data between them")
    if knots is not None:
        interior = np.sort(knots.to_number_vector())
    else:
        count = 0 if df is None else to_integer(df, "df", min_df) - min_df
        check_matrix_size(len(x), count, "the basis")
        interior = np.quantile(interior_x, np.linspace(0, 1, count + 2)[1:-1])
    if not ((interior > ends[0]) & (interior < ends[1])).all():
        # Versions of R differ in this case.
        raise ValueError("a knot is not strictly inside the boundary; lower df or give knots")
    return np.concatenate([ends[:1].repeat(degree + 1), interior, ends[1:].repeat(degree + 1)])


def _build_b_splines(all_knots: FloatArray, degree: int, row_count: int) -> Any:
    count = len(all_knots) - degree - 1
    check_matrix_size(row_count, count, "the basis")
    return BSpline(all_knots, np.eye(count), degree)


def bs(
    cache: StateCache,
    x: Value,
    df: Argument = None,
    knots: Argument = None,
    degree: Argument = None,
    intercept: Argument = None,
    Boundary_knots: Argument = None,
) -> Numeric:
    values, order = x.to_number_vector(), _read_degree(degree, default=3)
    has_intercept = to_boolean(intercept, "intercept")
    all_knots = cache(
        lambda: _build_knot_vector(values, df, knots, Boundary_knots, order, order + has_intercept)
    )
    if ((values < all_knots[0]) | (values > all_knots[-1])).any():
        warn("bs() is extrapolating: some values lie beyond its boundary knots")
    return _number_basis(
        _build_b_splines(all_knots, order, len(values))(values)[:, 1 - has_intercept :]
    )


def ns(
    cache: StateCache,
    x: Value,
    df: Argument = None,
    knots: Argument = None,
    intercept: Argument = None,
    Boundary_knots: Argument = None,
) -> Numeric:
    values, has_intercept = x.to_number_vector(), to_boolean(intercept, "intercept")
    all_knots = cache(
        lambda: _build_knot_vector(values, df, knots, Boundary_knots, 3, 1 + has_intercept)
    )
    splines, boundary = _build_b_splines(all_knots, 3, len(values)), all_knots[[0, -1]]
    clipped = np.clip(values, *boundary)
    basis = splines(clipped) + (values - clipped)[:, None] * splines(clipped, nu=1)
    # Natural splines are the combinations with zero curvature at the boundary. The Householder
    # reflections of the QR factorization determine the basis, which equals R's.
    curvature = splines(boundary, nu=2)[:, 1 - has_intercept :]
    rotation, _ = np.linalg.qr(curvature.T + 0.0, mode="complete")
    return _number_basis(basis[:, 1 - has_intercept :] @ rotation[:, 2:])
