"""R's summary of a fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrlm import r_format
from pyrlm.array_types import FloatArray
from pyrlm.inference.covariance import Covariance
from pyrlm.pickling import reduce_result
from pyrlm.results import maketables_plugin, printing
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import label_columns, label_fitted_rows, make_read_only
from pyrlm.results.state import decode_model, encode_model
from pyrlm.results.tables import estimate_coefficients

_HEADINGS = ("Value", "Std. Error", "t value")
_P_HEADING = "Pr(>|t|)"
_QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
_DIGITS = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """What `Fit.summary` returns. It prints as R's does.

    Examples
    --------
    >>> import pyrlm
    >>> summary = pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).summary()
    >>> round(summary.sigma, 3), round(summary.stddev, 3), summary.df
    (2.441, 2.674, (4, 17, 4))
    """

    _model: FittedModel
    _covariance: Covariance
    _has_correlation: bool
    _has_p_values: bool

    @cached_property
    def _table(self) -> FloatArray:
        estimates = estimate_coefficients(self._model, self._covariance, self._covariance.df)
        tests = (
            estimates.compute_tests() if self._has_p_values else [estimates.compute_statistics()]
        )
        return np.array([estimates.values, estimates.std_errors, *tests]).T

    @property
    def coefficients(self) -> Any:
        """A row for each coefficient: its value, its standard error, their ratio, any p-value."""
        headings = _HEADINGS + (_P_HEADING,) * self._has_p_values
        return label_columns(self._model.data, make_read_only(self._table), headings)

    @property
    def residuals(self) -> Any:
        """The fit's ``wresid``."""
        return label_fitted_rows(self._model.data, make_read_only(self._model.result.wresid))

    @property
    def sigma(self) -> float:
        """The residual standard error: the fit's ``s``, corrected for an S or τ fit."""
        return float(self._covariance.residual_scale)

    @property
    def stddev(self) -> float:
        """The scale behind the standard errors."""
        return float(self._covariance.scale)

    @property
    def df(self) -> tuple[int, float, int]:
        """The rank, the residual degrees of freedom and the number of columns."""
        return self._model.rank, self._model.df_residual, len(self._table)

    @property
    def cov_unscaled(self) -> Any:
        """The covariance of the coefficients, over ``stddev`` squared."""
        return self._label_matrix(self._covariance._replace(scale=np.ones(())).compute_matrix())

    @property
    def correlation(self) -> Any:
        """The correlations of the coefficients, if they were requested; otherwise None."""
        return (
            self._label_matrix(self._covariance.compute_correlation())
            if self._has_correlation
            else None
        )

    def __repr__(self) -> str:
        names = self._model.data.names
        aliased_count = len(names) - self._model.rank
        lines = [
            "",
            f"Call: {printing.format_rlm_call(self._model)}",
            "Residuals:",
            *self._format_residuals(),
            "",
            "Coefficients:"
            + f" ({aliased_count} not defined because of singularities)" * (aliased_count > 0),
            *r_format.format_matrix(names, self._format_coefficients()),
            "",
            *self._format_footer(),
        ]
        if columns := self._format_correlations():
            lines += [
                "",
                "Correlation of Coefficients:",
                *r_format.format_matrix(names[1:], columns),
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        names = self._model.data.names
        quartiles = zip(_QUARTILES, self._format_quartiles(), strict=True)
        tables = [
            printing.format_html_table(["Residuals"], quartiles),
            printing.format_html_table(names, self._format_coefficients()),
        ]
        if columns := self._format_correlations():
            tables.append(printing.format_html_table(names[1:], columns))
        return printing.format_html_page(
            printing.format_rlm_call(self._model), tables, self._format_footer()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"covariance": self._covariance._asdict(), "has_correlation": self._has_correlation}
        state["has_p_values"] = self._has_p_values
        return reduce_result("Summary", state | encode_model(self._model))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Summary:
        model, covariance = decode_model(state), Covariance(**state["covariance"])
        return cls(
            _model=model,
            _covariance=covariance,
            _has_correlation=state["has_correlation"],
            _has_p_values=state.get("has_p_values", False),
        )

    @property
    def __maketables_coef_table__(self) -> Any:
        return maketables_plugin.build_coefficient_table(self._model, self._covariance)

    def __maketables_stat__(self, key: str) -> Any:
        return maketables_plugin.get_statistic(self._model, self._covariance, key)

    @property
    def __maketables_depvar__(self) -> str:
        return maketables_plugin.get_response_name(self._model)

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return maketables_plugin.describe_covariance(self._covariance)

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return dict(maketables_plugin.STATISTIC_LABELS)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return list(maketables_plugin.DEFAULT_STATISTICS)

    def _label_matrix(self, matrix: FloatArray) -> Any:
        return label_columns(self._model.data, matrix, self._model.data.names)

    def _select_used_rows(self, values: Any) -> Any:
        is_used = self._model.result.is_used
        return np.asarray(values) if is_used is None else np.asarray(values)[np.asarray(is_used)]

    @np.errstate(all="ignore")
    def _format_quartiles(self) -> list[str]:
        ordered = np.sort(self._select_used_rows(self._model.result.wresid))
        below, fraction = np.divmod(np.arange(5) * (len(ordered) - 1), 4)
        low, high = ordered[below], ordered[below + (fraction > 0)]
        return r_format.format_numbers((1 - fraction / 4) * low + fraction / 4 * high, _DIGITS)

    def _format_residuals(self) -> list[str]:
        if self._model.df_residual > 5:
            return r_format.format_named_vector(_QUARTILES, self._format_quartiles())
        if self._model.df_residual <= 0:
            return []
        texts = r_format.format_numbers(self._select_used_rows(self._model.result.wresid), _DIGITS)
        labels = self._model.data.labels
        if labels is None:
            return r_format.format_plain_vector(texts)
        return r_format.format_named_vector(list(map(str, self._select_used_rows(labels))), texts)

    def _format_coefficients(self) -> list[list[str]]:
        missing = "NaN" if self._covariance.is_aliased is None else "NA"
        texts = r_format.format_rounded(self._table[:, :3].ravel(), _DIGITS, missing)
        columns = [[heading, *texts[j::3]] for j, heading in enumerate(_HEADINGS)]
        if self._has_p_values:
            p_values = [_format_p_value(value, missing) for value in self._table[:, 3].tolist()]
            columns.append(r_format.pad_to_width([_P_HEADING, *p_values]))
        return columns

    def _format_correlations(self, decimals: int = _DIGITS) -> list[list[str]]:
        """Return the strictly lower triangular part, if it was requested."""
        names = self._model.data.names
        if not self._has_correlation or len(names) < 2:
            return []
        below = self._covariance.compute_correlation().T[np.triu_indices(len(names), 1)]
        texts = iter(r_format.format_rounded(below, decimals, "NA"))
        return [
            [name, *[next(texts) if i > j else "" for i in range(1, len(names))]]
            for j, name in enumerate(names[:-1])
        ]

    def _format_footer(self) -> list[str]:
        sigma, df = r_format.format_significant(self.sigma, _DIGITS), float(self._model.df_residual)
        count = r_format.format_numbers([df], scientific=self._model.options.are_case_weights)[0]
        return [
            f"Residual standard error: {sigma} on {count} degrees of freedom",
            *printing.format_missingness(self._model.data),
            *filter(None, [self._covariance.note]),
        ]


def _format_p_value(value: float, missing: str) -> str:
    if math.isnan(value):
        return missing
    return "<2e-16" if value < 2e-16 else f"{value:.4f}" if value >= 1e-3 else f"{value:.2e}"
