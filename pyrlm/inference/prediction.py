"""Standard errors and intervals of predictions."""

from typing import Any

import numpy as np

from pyrlm.backends.blockwise import map_rows
from pyrlm.inference.covariance import Covariance


def compute_prediction_columns(
    covariance: Covariance, x: Any, values: Any, interval: str, level: float, precisions: Any = None
) -> dict[str, Any]:
    """Return the predicted `values` for the rows `x`, their errors, and any interval's limits.

    `interval` is "none", "confidence" or "prediction"; `precisions` are those of new responses.
    """
    s, scale = covariance.response_scale, covariance.prediction_scale
    errors = total_errors = map_rows(lambda x: covariance.compute_linear_errors(x, scale), x)
    if interval == "none":
        return {"fit": values, "se_fit": errors}

    def add_response_error(_: None, errors: Any, precisions: Any) -> Any:
        return np.hypot(errors, s if precisions is None else s / np.sqrt(precisions))

    if interval == "prediction":
        total_errors = map_rows(add_response_error, None, errors, precisions)
    with np.errstate(all="ignore"):
        half_width = covariance.compute_critical_value(level) * total_errors
        return {
            "fit": values,
            "se_fit": errors,
            "lwr": values - half_width,
            "upr": values + half_width,
        }
