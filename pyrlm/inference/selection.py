"""The covariance formulas by name, and the choice among them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyrlm.array_types import IntArray
from pyrlm.errors import RDifferenceWarning, warn
from pyrlm.estimators.base import IrlsEstimator
from pyrlm.fitting.warnings import STRICT_HINT
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.departures import (
    compute_checked_sandwich,
    compute_default_covariance,
    mask_zero_scale,
)
from pyrlm.inference.inputs import InferenceInputs
from pyrlm.inference.model_covariance import compute_model_covariance
from pyrlm.inference.refit_covariance import compute_refit_covariance
from pyrlm.inference.sandwich import compute_sandwich
from pyrlm.validation.scalars import validate_choice
lazy from pyrlm.inference.lmrob_covariance import compute_lmrob_covariance

SANDWICH_KINDS = ("HC0", "HC1", "HC3")
BATCH_KINDS = ("XtX", "XtWX", "XtX or XtWX", *SANDWICH_KINDS)
"""The formulas that are vectorized over a batch. The others take one fit."""
RESIDUAL_KINDS = ("refit",)
"""Those of the others that do not read `InferenceInputs.result`, which a batch must refit for."""

_FORMULAS: dict[str, Callable[[InferenceInputs], Covariance]] = {
    "XtX": partial(compute_model_covariance, kind="XtX"),
    "XtWX": partial(compute_model_covariance, kind="XtWX"),
    "XtX or XtWX": compute_default_covariance,
    "refit": compute_refit_covariance,
    ".vcov.avar1": lambda fit: compute_lmrob_covariance(fit, ".vcov.avar1"),
    ".vcov.w": lambda fit: compute_lmrob_covariance(fit, ".vcov.w"),
}
"""Those that an estimator can name in `covariance_kinds` or as its `default_covariance`."""
_CLUSTER_FORMULAS: dict[str, Callable[[InferenceInputs, IntArray], Covariance]] = {
    "CR3": lambda fit, clusters: compute_sandwich(fit, "CR3", clusters),
    "refit": compute_refit_covariance,
}


def validate_kind(estimator: IrlsEstimator, kind: Any, has_clusters: bool = False) -> str:
    """Return the name of the formula for the argument `kind`, which may be None."""
    if kind is None:
        return (
            estimator.default_cluster_covariance if has_clusters else estimator.default_covariance
        )
    name = validate_choice("kind", kind, (*estimator.covariance_kinds, *SANDWICH_KINDS, "CR3"))
    if has_clusters and name not in ("HC0", "HC1", *_CLUSTER_FORMULAS):
        raise ValueError(f"with 'cluster', 'kind' must be 'CR3', 'HC0' or 'HC1', not {name!r}")
    if name == "CR3" and not has_clusters:
        raise ValueError("kind='CR3' needs 'cluster'; for independent rows use 'HC3'")
    return name


def compute_covariance(
    fit: InferenceInputs, kind: str, clusters: IntArray | None = None
) -> Covariance:
    """Return the covariance for a result of `validate_kind`. `clusters` has an index per row."""
    is_strict = fit.estimator.irls.strict_r
    if kind not in SANDWICH_KINDS and clusters is not None:
        covariance = _CLUSTER_FORMULAS[kind](fit, clusters)
    elif kind not in SANDWICH_KINDS:
        covariance = _FORMULAS[kind](fit)
    elif fit.estimator.follows_mass and not is_strict:
        covariance = compute_checked_sandwich(fit, kind, clusters)
    else:
        covariance = compute_sandwich(fit, kind, clusters, follows_r=fit.estimator.follows_mass)
    has_zero_scale = fit.s == 0 if isinstance(fit.s, float) else np.any(fit.s == 0)
    return mask_zero_scale(fit, covariance) if has_zero_scale and not is_strict else covariance


def emit_departure_warning(estimator: IrlsEstimator, message: str) -> None:
    if estimator.has_r_result:
        warn(f"{message}; {STRICT_HINT}", RDifferenceWarning)
    else:
        warn(message)
