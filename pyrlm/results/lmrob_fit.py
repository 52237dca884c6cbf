"""The result of `lmrob`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyrlm.inference.local_breakdown import HEADINGS
from pyrlm.pickling import reduce_result
from pyrlm.results import lmrob_printing
from pyrlm.results.fit import Fit
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import (
    add_offset,
    label_columns,
    label_data_rows,
    label_fitted_rows,
    make_frame,
)
from pyrlm.results.lmrob_comparison import build_lmrob_comparison
from pyrlm.results.lmrob_model import LmrobModel
from pyrlm.results.lmrob_summary import LmrobSummary
from pyrlm.results.state import encode_model
from pyrlm.validation.scalars import validate_boolean


class SStage(NamedTuple):
    """R's ``init.S``."""

    coefficients: Any
    scale: float
    k_iter: int
    converged: bool
    slot_coefficients: Any
    """A row for each refined candidate. The last gives the residuals of R's ``init.S``."""


class LmrobFit(Fit):
    """What `lmrob` returns: a `Fit` with robustbase's covariances, printing and names.

    Its tests and intervals use t on `df_residual`. The values of `kind` are ``".vcov.avar1"``,
    ``".vcov.w"`` and the sandwiches.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.lmrob("stack.loss ~ .", pyrlm.datasets.load("stackloss"))
    >>> round(fit.scale, 3), fit.iter, fit.init_s.k_iter
    (1.912, 17, 21)
    """

    _model: LmrobModel

    @property
    def method(self) -> str:
        """The stages that ran: ``"S"``, ``"MM"``, ``"SMD"`` or ``"SMDM"``; "l" is `init`"""
        return self._model.method

    @property
    def scale(self) -> float:
        """R's name for `s`."""
        return self.s

    @property
    def rweights(self) -> Any:
        """R's name for `w`: the robustness weights at the final residuals."""
        return self.w

    @property
    def working_weights(self) -> Any:
        """The robustness weights times the prior weights."""
        data, w = self._model.data, self._model.result.w
        return label_fitted_rows(data, w * (1.0 if data.weights is None else data.weights))

    @property
    def fitted_values(self) -> Any:
        """The response less the residuals."""
        data = self._model.data
        return label_data_rows(data, add_offset(data, data.y - self._model.residuals))

    @property
    def iter(self) -> int | None:
        """The steps of the last M stage, or ``max_it`` if it failed; None if there was none."""
        return self._model.result.details.get("iter")

    @property
    def scale_path(self) -> None:
        """None: the M stages keep their scale."""

    @property
    def init_s(self) -> SStage | None:
        """The S stage's ``coefficients``, ``scale``, ``k_iter`` and ``converged``, if it ran."""
        model, details = self._model, self._model.result.details
        if "s_scale" not in details:
            return None
        rows = np.vstack([details["s_coefficients"], details["slot_coefficients"]])
        expanded = np.full((len(rows), len(model.result.is_aliased)), np.nan)
        expanded[:, ~model.result.is_aliased] = rows
        return SStage(
            coefficients=label_columns(model.data, expanded[0]),
            scale=details["s_scale"],
            k_iter=details["k_iter"],
            converged=details["s_converged"],
            slot_coefficients=expanded[1:],
        )

    @property
    def control(self) -> dict[str, Any]:
        """The value of every control."""
        return self._model.estimator.control._asdict()

    @property
    def ostats(self) -> Any:
        """A frame of the rejected rows: overall, and where each column with zeros is not zero."""
        statistics = self._model.outlier_statistics
        return make_frame(np.array(statistics.table, dtype=float), statistics.names, HEADINGS)

    @property
    def adj_r_squared(self) -> float:
        """`r_squared`, adjusted for the number of coefficients."""
        return self._model.adjusted_r_squared

    def summary(
        self,
        method: str | None = None,
        correlation: bool = False,
        *,
        kind: str | None = None,
        cluster: Any = None,
        p_values: bool = True,
    ) -> LmrobSummary:
        """robustbase's summary, with R², the robustness weights and the controls.

        Parameters
        ----------
        method, correlation, kind, cluster, p_values
            As for `Fit.summary`, but p-values are the default.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.lmrob("stack.loss ~ Air.Flow", pyrlm.datasets.load("stackloss"))
        >>> list(fit.summary().coefficients)
        ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
        """
        if method is not None and kind is not None:
            raise TypeError("give either 'method' or 'kind': both choose the covariance")
        return LmrobSummary(
            _model=self._model,
            _covariance=self._model.select_covariance(method or kind, cluster),
            _has_correlation=validate_boolean("correlation", correlation),
            _has_p_values=validate_boolean("p_values", p_values),
        )

    @staticmethod
    def compare_models(
        models: Sequence[FittedModel], test: Any, kind: str | None, cluster: Any
    ) -> Any:
        return build_lmrob_comparison([*map(LmrobModel.from_model, models)], test, kind, cluster)

    def __repr__(self) -> str:
        return lmrob_printing.format_fit(self._model)

    def _repr_html_(self) -> str:
        return lmrob_printing.format_fit_html(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_result("LmrobFit", encode_model(self._model))

    @classmethod
    def from_model(cls, model: FittedModel) -> LmrobFit:
        return cls(LmrobModel.from_model(model))
