"""The values of a result's plug-in attributes for maketables, which is never imported."""

from typing import Any

import numpy as np

from pyrlm.inference.covariance import Covariance
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import make_frame
from pyrlm.results.tables import estimate_coefficients

_COLUMNS = ("b", "se", "t", "p", "ci95l", "ci95u", "ci90l", "ci90u")
_STATISTICS = {
    "N": lambda model: model.df_residual + model.rank,
    "df_resid": lambda model: model.df_residual,
    "r2": lambda model: model.r_squared,
    "scale": lambda model: model.result.s,
    "method": lambda model: model.options.estimator.name,
}
STATISTIC_LABELS = {"r2": "Robust R²", "scale": "Scale", "method": "Method"}
DEFAULT_STATISTICS = ("N", "r2", "scale", "se_type")


def build_coefficient_table(model: FittedModel, covariance: Covariance) -> Any:
    """The p-values and the limits both come from t on the covariance's degrees of freedom."""
    estimates = estimate_coefficients(model, covariance, covariance.df)
    columns = [estimates.values, estimates.std_errors, *estimates.compute_tests()]
    columns += [*estimates.compute_limits(0.95), *estimates.compute_limits(0.9)]
    names = tuple(name.replace("(Intercept)", "Intercept") for name in model.data.names)
    return make_frame(np.array(columns).T, names, _COLUMNS).rename_axis("Coefficient")


def get_statistic(model: FittedModel, covariance: Covariance, key: str) -> Any:
    if key in _STATISTICS:
        return _STATISTICS[key](model)
    return {"se_type": covariance.name, "n_clusters": covariance.cluster_count}.get(key)


def get_response_name(model: FittedModel) -> str:
    frame = model.data.frame
    return "y" if frame is None else frame.design.response.replace("`", "")


def describe_covariance(covariance: Covariance) -> dict[str, Any]:
    return {"vcov_type": covariance.name, "clustervar": None}
