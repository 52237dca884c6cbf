"""The derived values and the warnings of one fit of `lmrob`."""

from functools import cached_property
from typing import Any

import numpy as np

from pyrlm.backends.blockwise import compute_linear_predictor
from pyrlm.errors import ConvergenceWarning, RDifferenceWarning, warn
from pyrlm.estimators.lmrob import LmrobEstimator
from pyrlm.fitting.warnings import STRICT_HINT
from pyrlm.inference.goodness_of_fit import compute_r_squared
from pyrlm.inference.local_breakdown import (
    OutlierStatistics,
    compute_outlier_statistics,
    describe_local_breakdown,
)
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import add_offset
from pyrlm.results.model_terms import has_intercept


def warn_of_departure(message: str) -> None:
    warn(f"{message}; {STRICT_HINT}", RDifferenceWarning)


class LmrobModel(FittedModel):
    @classmethod
    def from_model(cls, model: FittedModel) -> LmrobModel:
        return cls(data=model.data, result=model.result, options=model.options)

    @property
    def estimator(self) -> LmrobEstimator:
        assert isinstance(self.options.estimator, LmrobEstimator)
        return self.options.estimator

    @property
    def stages(self) -> str:
        """Those that ran, such as ``"SM"``. R writes "l" for a given `init`."""
        return str(self.result.details["stages"])

    @property
    def method(self) -> str:
        return "MM" if self.stages == "SM" else self.stages

    @cached_property
    def residuals(self) -> Any:
        """After an S stage, those of the fitted rows are one step older than the coefficients."""
        fitted = compute_linear_predictor(self.data.x, self.result.previous_coefficients)
        if self.result.is_used is not None:
            fitted = np.where(self.result.is_used, fitted, self.linear_predictor)
        return self.data.y - fitted

    @property
    def has_unequal_weights(self) -> bool:
        """Whether the prior weights change any row."""
        return self.data.weights is not None and bool((self.data.weights != 1).any())

    def get_prediction_rows(self) -> tuple[Any, Any]:
        x, values = super().get_prediction_rows()
        if not self.has_unequal_weights or self.result.is_used is not None:  # then R is right
            return x, values
        if self.estimator.irls.strict_r:
            roots = np.sqrt(np.asarray(self.data.weights))
            return x * roots[:, None], add_offset(self.data, roots * self.linear_predictor)
        warn_of_departure(
            "without new data, R multiplies each prediction by the root of its weight. These "
            "are the fitted values. In R: predict(fit, data)"
        )
        return x, values

    def get_term_rows(self) -> Any:
        if not self.has_unequal_weights or self.result.is_used is not None:  # then R is right
            return self.data.x
        roots, fitted = np.sqrt(np.asarray(self.data.weights)), self.linear_predictor
        if self.estimator.irls.strict_r:
            return self.data.x * roots[:, None]
        warn_of_departure(
            "for type='terms', R multiplies each fitted row by the root of its weight, which moves "
            f"the mean prediction from {fitted.mean():.4g} to {(roots * fitted).mean():.4g}. "
            "These terms and their constant sum to the predictions"
        )
        return self.data.x

    @cached_property
    def r_squared(self) -> float:
        return self.compute_r_squared(self.data.y if self.data.frame is None else self.data.frame.y)

    def compute_r_squared(self, y: Any) -> float:
        """Return R² of the response `y` under the robustness weights, which a D stage keeps."""
        inputs = self.inputs._replace(s=self.result.details["weight_scale"])
        return compute_r_squared(inputs, y, self.residuals, has_intercept(self.data))

    @property
    def adjusted_r_squared(self) -> float:
        constant_count, df = has_intercept(self.data), self.df_residual
        if self.rank == constant_count:
            return 0.0
        return 1 - (1 - self.r_squared) * (df + self.rank - constant_count) / df if df else np.nan

    @cached_property
    def outlier_statistics(self) -> OutlierStatistics:
        return compute_outlier_statistics(self.inputs, self.data.names, self.estimator.control)

    @property
    def checks_local_breakdown(self) -> bool:
        return self.stages == self.estimator.control.method

    def emit_warnings(self) -> None:
        """Emit those that R does, which include its covariance's, and the departures from R."""
        control, details = self.estimator.control, self.result.details
        for message in self.result.r_differences.values():
            warn_of_departure(message)
        for _ in range(details.get("unconverged_slot_count", 0)):
            warn(
                f"S refinements did not converge (to refine.tol={control.refine_tol:g}) in "
                f"{control.k_max} (= k.max) steps",
                ConvergenceWarning,
            )
        if not self.result.converged:
            warn(
                "initial estim. 'init' not converged -- will be return()ed basically unchanged"
                if self.stages == "S"
                else f"M-step did NOT converge. Returning unconverged {self.stages}-estimate",
                ConvergenceWarning,
            )
        if self.checks_local_breakdown and (
            message := describe_local_breakdown(self.outlier_statistics, control, self.stages)
        ):
            warn(message)
        if self.result.s > 0:
            for message in self.select_covariance().r_warnings:
                warn(message)
