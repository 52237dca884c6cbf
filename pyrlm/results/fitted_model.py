"""The data, result and options of a fit, with the derived arrays that its methods share."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.backends.blockwise import compute_linear_predictor, compute_r_factor
from pyrlm.errors import MissingDerivativeError
from pyrlm.fitting.result import FitResult
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.goodness_of_fit import compute_r_squared
from pyrlm.inference.influence import compute_hat_values, standardize_residuals
from pyrlm.inference.inputs import InferenceInputs, collect_inference_inputs, compute_total_weights
from pyrlm.inference.linear_functions import CoefficientDistribution, compute_null_basis
from pyrlm.inference.selection import (
    SANDWICH_KINDS,
    compute_covariance,
    emit_departure_warning,
    validate_kind,
)
from pyrlm.linalg.triangular import compute_signed_qr
from pyrlm.model_data.single import ModelData
from pyrlm.options import FitOptions
from pyrlm.psi import add_numeric_derivative
from pyrlm.results.clusters import read_cluster_indices
from pyrlm.results.labels import add_offset
from pyrlm.results.model_terms import has_intercept


@dataclass(eq=False, repr=False, kw_only=True)
class FittedModel:
    """Its values are unlabeled arrays, each computed on first use. `Fit` labels them."""

    data: ModelData
    result: FitResult
    options: FitOptions
    _emitted_messages: set[str] = field(default_factory=set, init=False)

    @property
    def coefficients(self) -> FloatArray:
        """With NaN for an aliased column."""
        if True not in self.result.is_aliased.tolist():
            return self.result.coefficients
        return np.where(self.result.is_aliased, np.nan, self.result.coefficients)

    @property
    def aliased_names(self) -> list[str]:
        return list(compress(self.data.names, self.result.is_aliased))

    @property
    def rank(self) -> int:
        return self.result.is_aliased.tolist().count(False)  # type: ignore[no-any-return]

    @property
    def df_residual(self) -> float:
        counts = self.inputs.counts
        case_count = float(len(self.data.y) if counts is None else counts.sum())
        return (int(case_count) if case_count.is_integer() else case_count) - self.rank

    @cached_property
    def linear_predictor(self) -> Any:
        return compute_linear_predictor(self.data.x, self.result.coefficients)

    @cached_property
    def residuals(self) -> Any:
        return self.data.y - self.linear_predictor

    @cached_property
    def inputs(self) -> InferenceInputs:
        return collect_inference_inputs(self.data, self.result, self.options)

    @cached_property
    def _default_covariance(self) -> Covariance:
        return compute_covariance(self.inputs, self.options.estimator.default_covariance)

    @cached_property
    def hat_values(self) -> Any:
        return compute_hat_values(self.inputs)

    @cached_property
    def last_qr(self) -> tuple[FloatArray, FloatArray]:
        """R and Qᵀy of the last solve, without the aliased columns."""
        x, kept = self.data.x, np.flatnonzero(~self.result.is_aliased)
        x, weights = (
            x if len(kept) == x.shape[1] else x[:, kept],
            compute_total_weights(self.inputs),
        )
        if not any_dask_array(x, weights):
            return compute_signed_qr(x, self.data.y, weights)
        # R's signs depend on the first rows and on every reflection, which blocks do not keep.
        r_factor = compute_r_factor(x, weights)
        r_factor = r_factor * np.sign(np.diagonal(r_factor))[:, None]
        return r_factor, r_factor @ self.result.coefficients[kept]

    @property
    def used_rows(self) -> Any:
        """An index of the rows that were fitted, which leaves out those of prior weight 0."""
        return slice(None) if self.result.is_used is None else np.asarray(self.result.is_used)

    @cached_property
    def robustness_weights(self) -> Any:
        """Those of the last solve, without the case weights."""
        counts = self.inputs.counts
        return self.result.w if counts is None else self.result.w / np.where(counts > 0, counts, 1)

    @cached_property
    def r_squared(self) -> float:
        data = self.data
        y = data.y if data.frame is None else data.frame.y
        residuals = self.result.wresid if self.inputs.precisions is None else self.residuals
        return compute_r_squared(self.inputs, y, residuals, has_intercept(data))

    def select_distribution(self, kind: str | None, cluster: Any) -> CoefficientDistribution:
        """Return the coefficients together with the covariance of `select_covariance`."""
        return CoefficientDistribution(
            coefficients=self.result.coefficients,
            covariance=self.select_covariance(kind, cluster),
            null_basis=compute_null_basis(self.inputs),
        )

    def get_prediction_rows(self) -> tuple[Any, Any]:
        """Return X and the predictions for a call without new data."""
        return self.data.x, add_offset(self.data, self.linear_predictor).copy()

    def get_term_rows(self) -> Any:
        """Return the X that ``predict(type="terms")`` centers on, and uses without new data."""
        return self.data.x

    def standardize_residuals(self) -> Any:
        return standardize_residuals(self.inputs, self.hat_values)

    @cached_property
    def _prediction_covariance(self) -> Covariance:
        """The default, also for a psi without a derivative: R's `predict` needs none."""
        try:
            return self._default_covariance
        except MissingDerivativeError:
            inputs = self.inputs._replace(psi=add_numeric_derivative(self.result.psi))
            return compute_covariance(inputs, self.options.estimator.default_covariance)

    @property
    def departure_names(self) -> tuple[str, ...]:
        """The departures from R of the estimates, and then of the default covariance."""
        has_r_result = self.options.estimator.has_r_result
        names = self._prediction_covariance.warning_messages if has_r_result else {}
        return (*self.result.r_differences, *names)

    def select_covariance(
        self, kind: str | None = None, cluster: Any = None, *, for_prediction: bool = False
    ) -> Covariance:
        """Return the covariance for the arguments `kind` and `cluster` of `Fit.vcov`.

        Each departure from R gives a warning, the first time that this fit uses it.
        """
        if kind is None and cluster is None:
            covariance = self._prediction_covariance if for_prediction else self._default_covariance
        else:
            covariance = self._compute_covariance(kind, cluster)
        for message in covariance.warning_messages.values():
            if message not in self._emitted_messages:
                emit_departure_warning(self.options.estimator, message)
                self._emitted_messages.add(message)
        return covariance

    def _compute_covariance(self, kind: str | None, cluster: Any) -> Covariance:
        kind = validate_kind(self.options.estimator, kind, cluster is not None)
        clusters = None if cluster is None else read_cluster_indices(self.data, cluster)
        covariance = compute_covariance(self.inputs, kind, clusters)
        is_sandwich = kind in SANDWICH_KINDS or cluster is not None
        is_expected = is_sandwich and self.df_residual > 0 and not np.isnan(covariance.scale)
        if is_expected and covariance.core is not None and not np.isfinite(covariance.core).all():
            raise ValueError(
                f"this fit has no {kind} covariance: some coefficient depends only on rows where "
                "psi is flat, or on one cluster, or (for HC3) on one row. kind='XtX' still applies"
            )
        return covariance
