"""The tables of the coefficients, and broom's ``glance``."""

import math
from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.inference.covariance import Covariance
from pyrlm.inference.intervals import format_limit_labels
from pyrlm.inference.likelihood import compute_gaussian_likelihood
from pyrlm.inference.linear_functions import Estimates
from pyrlm.inference.multiplicity import adjust_p_values
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import label_columns, make_frame, make_table
from pyrlm.validation.scalars import validate_boolean, validate_positive


def validate_df(df: Any, default: Any) -> Any:
    return default if df is None else validate_positive("df", df)


def estimate_coefficients(model: FittedModel, covariance: Covariance, df: Any) -> Estimates:
    return Estimates(values=model.coefficients, std_errors=covariance.compute_std_errors(), df=df)


def build_limits_table(model: FittedModel, covariance: Covariance, level: float, df: Any) -> Any:
    estimates = estimate_coefficients(model, covariance, validate_df(df, covariance.interval_df))
    limits = np.array(estimates.compute_limits(level)).T
    return label_columns(model.data, limits, format_limit_labels(level))


def build_test_table(model: FittedModel, covariance: Covariance, df: Any) -> Any:
    estimates = estimate_coefficients(model, covariance, validate_df(df, covariance.interval_df))
    table = np.array([estimates.values, estimates.std_errors, *estimates.compute_tests()]).T
    name = estimates.statistic_name
    columns = ("Estimate", "Std. Error", f"{name} value", f"Pr(>|{name}|)")
    return make_frame(table, model.data.names, columns)


def list_tidy_columns(
    estimates: Estimates, interval_df: Any, conf_int: bool, level: float, df: Any
) -> dict[str, Any]:
    """Return broom's numeric columns. A given `df` replaces both degrees of freedom."""
    statistics, p_values = estimates._replace(df=validate_df(df, estimates.df)).compute_tests()
    columns = {"estimate": estimates.values, "std.error": estimates.std_errors}
    columns |= {"statistic": statistics, "p.value": p_values}
    if validate_boolean("conf_int", conf_int):
        limits = estimates._replace(df=validate_df(df, interval_df)).compute_limits(level)
        columns["conf.low"], columns["conf.high"] = limits
    return columns


def build_tidy_table(
    model: FittedModel, covariance: Covariance, conf_int: bool, level: float, df: Any
) -> Any:
    estimates = estimate_coefficients(model, covariance, covariance.df)
    columns = list_tidy_columns(estimates, covariance.interval_df, conf_int, level, df)
    return make_table({"term": model.data.names}, columns)


def build_long_table(
    labels: Any,
    baselines: dict[str, Any],
    names: tuple[str, ...],
    columns: dict[str, Any],
    adjust: str,
) -> Any:
    """Return a row for each of m fits and p terms, from `columns` of shape (m, p).

    `labels` is the pandas index of the fits, or None; `baselines` has columns of shape (m,).
    """
    m, p = columns["estimate"].shape
    labels = pd.RangeIndex(m) if labels is None else labels
    keys = {
        "fit" + str(level + 1) * (labels.nlevels > 1) if name is None else name: (
            labels.get_level_values(level).repeat(p).array
        )
        for level, name in enumerate(labels.names)
    }
    keys |= {name: np.repeat(levels, p) for name, levels in baselines.items()}
    keys["term" + "_" * ("term" in keys)] = pd.array(names, "str").take(np.tile(np.arange(p), m))
    columns = columns | {"p.adjusted": adjust_p_values(columns["p.value"].T, adjust).T}
    return make_table(keys, {name: values.ravel() for name, values in columns.items()})


def build_glance_table(model: FittedModel) -> Any:
    n, norm, log_likelihood = compute_gaussian_likelihood(model.residuals, model.data.weights)
    row = {
        "sigma": model.result.s,
        "converged": model.result.converged,
        "logLik": log_likelihood,
        "AIC": 2 * (model.rank + 1) - 2 * log_likelihood,
        "BIC": math.log(n) * (model.rank + 1) - 2 * log_likelihood,
        "deviance": norm * norm,
        "nobs": n,
    }
    return pd.DataFrame([row])
