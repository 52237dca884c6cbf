"""robustbase's summary of a fit of `lmrob`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pyrlm import r_format
from pyrlm.array_types import FloatArray
from pyrlm.linalg.triangular import EPSILON
from pyrlm.results import lmrob_printing, printing
from pyrlm.results.labels import label_columns, make_read_only
from pyrlm.results.lmrob_model import LmrobModel
from pyrlm.results.lmrob_printing import DIGITS
from pyrlm.results.summary import Summary

_HEADINGS = ("Estimate", "Std. Error", "t value", "Pr(>|t|)")
_QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = ["---", "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"]
_MIN_PRINTED_P_VALUE = EPSILON


class LmrobSummary(Summary):
    """What `LmrobFit.summary` returns. It prints as robustbase's does.

    Examples
    --------
    >>> import pyrlm
    >>> summary = pyrlm.lmrob("stack.loss ~ .", pyrlm.datasets.load("stackloss")).summary()
    >>> round(summary.r_squared, 4), round(summary.adj_r_squared, 4)
    (0.9593, 0.9521)
    """

    _model: LmrobModel

    @property
    def coefficients(self) -> Any:
        """A row for each coefficient: its estimate, standard error, t statistic and p-value."""
        headings = _HEADINGS[: self._table.shape[1]]
        return label_columns(self._model.data, make_read_only(self._table), headings)

    @property
    def r_squared(self) -> float:
        """The fit's robust R²."""
        return self._model.r_squared

    @property
    def adj_r_squared(self) -> float:
        """That R², adjusted for the number of coefficients."""
        return self._model.adjusted_r_squared

    def __repr__(self) -> str:
        model, columns = self._model, self._format_coefficients()
        heading = lmrob_printing.format_heading(model)
        if aliased_count := len(model.data.names) - model.rank:
            heading[-1] += f" ({aliased_count} not defined because of singularities)"
        lines = [
            "",
            "Call:",
            lmrob_printing.format_call(model),
            lmrob_printing.format_method(model),
        ]
        lines += [*self._format_residuals(), "", *heading]
        lines += r_format.format_matrix(model.data.names, columns)
        lines += _LEGEND * (len(columns) > len(_HEADINGS))
        if footer := self._format_footer():
            lines += ["", *footer]
        lines += ["", *lmrob_printing.format_weights(model), *lmrob_printing.format_controls(model)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        model = self._model
        table = printing.format_html_table(model.data.names, self._format_coefficients())
        footer = lmrob_printing.format_heading(model)[:-2] + self._format_footer()
        return printing.format_html_page(lmrob_printing.format_call(model), [table], footer)

    def __reduce__(self) -> tuple[Any, ...]:
        restore, (_, *arguments) = super().__reduce__()
        return restore, ("LmrobSummary", *arguments)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Summary:
        summary = super().from_state(state)
        return replace(summary, _model=LmrobModel.from_model(summary._model))

    def _format_residuals(self) -> list[str]:
        data, residuals = self._model.data, self._model.residuals
        is_weighted = data.weights is not None and np.ptp(data.weights) > 0
        residuals = residuals if data.weights is None else residuals * np.sqrt(data.weights)
        heading = "Weighted " * bool(is_weighted) + "Residuals:"
        if self._model.df_residual <= 5:
            return [heading, *lmrob_printing.format_vector(residuals, data.labels)]
        quartiles = np.quantile(residuals, np.arange(5) / 4)
        return [heading, *lmrob_printing.format_vector(quartiles, _QUARTILES)]

    def _format_coefficients(self) -> list[list[str]]:
        """Return the columns of R's ``printCoefmat``."""
        table = self._table.copy()
        if not self._model.result.converged:
            table[:, 2:] = math.nan
        sizes = np.abs(table[:, :2])
        smallest = np.min(sizes, where=np.isfinite(sizes) & (sizes > 0), initial=1e300)
        decimals = max(1, DIGITS - 1 - math.floor(math.log10(smallest)))
        estimates = _format_rounded(table[:, :2].ravel(), decimals)
        columns = [estimates[::2], estimates[1::2], _format_rounded(table[:, 2], DIGITS - 1)]
        columns += [_format_p_values(table[:, 3])] if self._has_p_values else []
        columns = [r_format.pad_to_width([h, *c]) for h, c in zip(_HEADINGS, columns, strict=False)]
        if self._has_p_values and (table[:, 3] < 0.1).any():
            stars = [next((s for limit, s in _STARS if p <= limit), "") for p in table[:, 3]]
            columns.append(["", *stars])
        return columns

    def _format_footer(self) -> list[str]:
        model = self._model
        if not model.result.converged:
            return []
        lines = [
            f"Robust residual standard error: {r_format.format_significant(self.sigma, DIGITS)} "
        ]
        lines += printing.format_missingness(model.data)
        if self.r_squared != 0:
            lines.append(
                f"Multiple R-squared:  {self.r_squared:5.4g},\t"
                f"Adjusted R-squared:  {self.adj_r_squared:5.4g} "
            )
        if correlations := self._format_correlations(decimals=2):
            lines += ["", "Correlation of Coefficients:"]
            lines += r_format.format_matrix(model.data.names[1:], correlations)
        if count := model.result.details.get("iter"):
            lines.append(f"Convergence in {count} IRWLS iterations")
        return [*lines, *filter(None, [self._covariance.note])]


def _format_rounded(values: FloatArray, decimals: int) -> list[str]:
    rounded = [round(value, decimals) for value in values.tolist()]
    return r_format.pad_to_width(r_format.format_numbers(rounded, DIGITS, missing="NA"))


def _format_p_values(p_values: FloatArray) -> list[str]:
    """R's ``format.pval``: those below 1e-4 share one layout, and the larger ones another."""
    texts = np.full(len(p_values), "NA", dtype=object)
    is_tiny, is_large = p_values < _MIN_PRINTED_P_VALUE, p_values >= 1e-4
    width = 0
    for group in (is_large, (p_values < 1e-4) & ~is_tiny):
        texts[group] = formatted = r_format.format_numbers(p_values[group], DIGITS - 1)
        width = max([width, *map(len, formatted)])
    texts[is_tiny] = "<2e-16" if width <= 6 else "< 2e-16"
    return list(texts)
