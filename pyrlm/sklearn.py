"""Robust regression as a scikit-learn estimator. Needs the ``sklearn`` extra."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from pyrlm.api import rlm
from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.blockwise import factor_arrays
from pyrlm.errors import import_extra
from pyrlm.frames import is_arrow_column, is_frame
from pyrlm.linalg.wls import drop_aliased_columns
from pyrlm.validation.arrays import read_numeric_array, read_vector, validate_weights
from pyrlm.validation.scalars import validate_boolean

__all__ = ["RobustRegressor"]

_base = import_extra("sklearn.base", "sklearn")
_validation = import_extra("sklearn.utils.validation", "sklearn")


def _find_independent(x: FloatArray) -> BoolArray:
    max_abs, ones = np.abs(x).max(axis=0), np.ones(len(x))
    return ~drop_aliased_columns(factor_arrays(x / np.where(max_abs > 0, max_abs, 1.0), ones, ones))


def _check_feature_variation(x: FloatArray, is_kept: BoolArray) -> None:
    """A feature that only its large mean makes dependent must not get the coefficient 0."""
    centered = np.column_stack([x[:, 0], x[:, 1:] - x[0, 1:]])
    is_varying = np.abs(centered).max(axis=0) > 1e-13 * np.abs(x[0])
    for column in np.flatnonzero(~is_kept & is_varying & _find_independent(centered)):
        raise ValueError(f"feature {column - 1} varies too little about its large mean: centre it")


def _read_input(name: str, data: Any) -> Any:
    """Read frames and times as `rlm` does. scikit-learn casts dates and categories to numbers."""
    is_time = getattr(getattr(data, "dtype", None), "kind", "") in ("M", "m")
    if not (is_time or is_frame(data) or is_arrow_column(data) or hasattr(data, "cat")):
        return data
    try:
        array = read_numeric_array(name, data)
    except TypeError as error:  # a formula is not offered here
        raise TypeError(str(error).replace("use a formula for", "use OneHotEncoder for")) from None
    if not is_frame(data):
        return array.values
    columns = data.columns if isinstance(data, pd.DataFrame) else array.names
    return pd.DataFrame(array.values, columns=columns, copy=False)


class RobustRegressor(_base.RegressorMixin, _base.BaseEstimator):  # type: ignore[misc, name-defined]
    """A linear model fitted by `rlm`.

    Unlike `rlm`, it adds an intercept, and gives the coefficient 0 to a column that depends on
    earlier ones, such as the last of a one-hot encoding. S and τ raise an error on tiny samples.

    Parameters
    ----------
    method, psi, k, a, b, c, efficiency, breakdown, scale_est, maxit, acc, seed, strict_r, n_jobs
        As for `rlm`.
    wt_method
        What ``sample_weight`` means: ``"case"``, as elsewhere in scikit-learn, or ``"inv.var"``.
        Case weights too small to be counts, such as proportions, are scaled to a mean of 1.
    fit_intercept
        Whether to put a column of ones first.

    Attributes
    ----------
    coef_, intercept_
        The coefficients.
    scale_
        The robust scale of the residuals.
    n_iter_
        The number of iterations.
    fit_
        The `Fit` behind them, on the independent columns and the rows of positive weight.

    Examples
    --------
    >>> import pyrlm
    >>> from pyrlm.sklearn import RobustRegressor
    >>> phones = pyrlm.datasets.load("phones")
    >>> RobustRegressor(method="MM").fit(phones[["year"]], phones["calls"]).coef_.round(4)
    array([1.1009])
    """

    breakdown: float | None = None  # for the pickles of 0.1.0, which lack these two
    strict_r = False

    def __init__(
        self,
        method: str = "M",
        *,
        psi: str | Callable[..., Any] | None = None,
        k: float | None = None,
        a: float | None = None,
        b: float | None = None,
        c: float | None = None,
        efficiency: float | None = None,
        breakdown: float | None = None,
        scale_est: str | None = None,
        maxit: int | None = None,
        acc: float | None = None,
        seed: int = 1,
        strict_r: bool = False,
        n_jobs: int | None = None,
        wt_method: str = "case",
        fit_intercept: bool = True,
    ) -> None:
        self.method, self.psi, self.efficiency = method, psi, efficiency
        self.k, self.a, self.b, self.c = k, a, b, c
        self.scale_est, self.maxit, self.acc = scale_est, maxit, acc
        self.breakdown, self.strict_r = breakdown, strict_r
        self.seed, self.n_jobs = seed, n_jobs
        self.wt_method, self.fit_intercept = wt_method, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            The features, n × p, and the target.
        sample_weight
            A weight for each row, or one for all; see `wt_method`.

        Examples
        --------
        >>> RobustRegressor(method="MM").fit([[1], [2], [3], [4], [5]], [2, 4, 6, 8, 99]).coef_
        array([2.])
        """
        x, y = _validation.validate_data(
            self, _read_input("X", X), _read_input("y", y), dtype=np.float64, y_numeric=True
        )
        options = self.get_params(deep=False)
        offset = int(validate_boolean("fit_intercept", options.pop("fit_intercept")))
        x, weights = np.column_stack([np.ones((len(x), offset)), x]), None
        if sample_weight is not None:
            if isinstance(sample_weight, Real):
                sample_weight = np.full(len(y), sample_weight)
            weights = validate_weights(
                "weights", read_vector("weights", sample_weight, len(y)).values
            )
            if not weights.any():
                raise ValueError("'sample_weight' is zero for every row")
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        is_kept = _find_independent(x)
        if offset and not is_kept.all():
            _check_feature_variation(x, is_kept)
        if len(y) == is_kept.sum():  # the fit passes through every row, whatever the weights
            weights = None
        elif weights is not None and self.wt_method == "case":
            is_too_small = weights.max() <= is_kept.sum() and weights.sum() <= is_kept.sum()
            weights = weights / weights.mean() if is_too_small else weights

        self.fit_ = rlm(x if is_kept.all() else x[:, is_kept], y, weights, **options)
        coefficients = np.zeros(len(is_kept))
        coefficients[is_kept] = np.nan_to_num(self.fit_.coefficients)
        self.coef_, self.intercept_ = coefficients[offset:], float(coefficients[:offset].sum())
        self.scale_, self.n_iter_ = self.fit_.s, len(self.fit_.conv)
        return self

    def predict(self, X: Any) -> FloatArray:
        """Predict the target.

        Parameters
        ----------
        X
            Rows with the features that were fitted.

        Examples
        --------
        >>> RobustRegressor().fit([[1], [2], [3]], [2, 4, 6]).predict([[10]])
        array([20.])
        """
        _validation.check_is_fitted(self)
        x = _validation.validate_data(self, _read_input("X", X), dtype=np.float64, reset=False)
        predictions: FloatArray = x @ self.coef_ + self.intercept_
        return predictions
