"""The result of `lqs`."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrlm import r_format
from pyrlm.array_types import IntArray
from pyrlm.backends.blockwise import compute_linear_predictor
from pyrlm.estimators.lqs import LqsEstimator
from pyrlm.fitting.result import FitResult
from pyrlm.model_data.single import ModelData
from pyrlm.pickling import reduce_result
from pyrlm.results import printing
from pyrlm.results.aliases import suggest_attribute
from pyrlm.results.labels import add_offset, label_columns, label_data_rows, make_read_only
from pyrlm.results.new_data import read_new_data
from pyrlm.results.state import decode_fit, encode_fit
from pyrlm.solvers.subset_search import SubsetSearchResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LqsFit:
    """A resistant fit. It is immutable, can be pickled, and prints as R's does.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.lqs("calls ~ year", pyrlm.datasets.load("phones"))
    >>> fit.scale.round(3)
    array([1.249, 1.131])
    """

    _data: ModelData
    _result: FitResult
    _estimator: LqsEstimator

    @property
    def _search(self) -> SubsetSearchResult:
        assert self._result.subset_search is not None
        return self._result.subset_search

    @property
    def method(self) -> str:
        """``"lts"``, ``"lqs"``, ``"lms"`` or ``"S"``."""
        return self._estimator.method

    @property
    def coefficients(self) -> Any:
        """Those of the best subset. For S, R returns these beside the refined residuals."""
        return label_columns(self._data, make_read_only(self._search.coefficients))

    @property
    def refined_coefficients(self) -> Any:
        """Those behind the residuals and fitted values, which differ only for S."""
        return label_columns(self._data, make_read_only(self._result.coefficients))

    @property
    def residuals(self) -> Any:
        """The response less the fitted values."""
        return label_data_rows(self._data, make_read_only(self._result.wresid))

    @property
    def fitted_values(self) -> Any:
        """X times the refined coefficients, plus any offset."""
        values = compute_linear_predictor(self._data.x, self._result.coefficients)
        return label_data_rows(self._data, make_read_only(add_offset(self._data, values)))

    @property
    def scale(self) -> Any:
        """For S, its scale. Otherwise two: from the criterion, and from the rows near the fit."""
        return make_read_only(self._result.other_scales["lqs"])

    @property
    def crit(self) -> float:
        """The criterion of the best subset."""
        return self._search.crit

    @property
    def bestone(self) -> IntArray:
        """The rows of the best subset, counted from 0 among those fitted."""
        return make_read_only(self._search.bestone)  # type: ignore[no-any-return]

    @property
    def sing(self) -> int:
        """How many of the subsets were singular."""
        return self._search.sing

    def predict(self, newdata: Any = None) -> Any:
        """Predict the response from `coefficients`; without new data, give the fitted values.

        Parameters
        ----------
        newdata
            For a formula, a frame with its variables. For a matrix, rows with the same columns.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.lqs("calls ~ year", pyrlm.datasets.load("phones"))
        >>> fit.predict({"year": [74]}).round(2).tolist()
        [29.59]
        """
        if newdata is None:
            return self.fitted_values.copy()
        rows = read_new_data(self._data, newdata)
        return rows.label_rows(rows.predict(self._search.coefficients))

    if not TYPE_CHECKING:  # a type checker would accept any attribute
        __getattr__ = suggest_attribute

    def get_inputs(self) -> tuple[ModelData, dict[str, Any]]:
        # The data and options, which `parity` compares with those of an R call
        return self._data, vars(self._estimator).copy()

    def __repr__(self) -> str:
        call, texts, scales = self._format_parts()
        lines = r_format.format_named_vector(self._data.names, texts, gap=2)
        return "\n".join(["Call:", call, "", "Coefficients:", *lines, "", scales, ""])

    def _repr_html_(self) -> str:
        call, texts, scales = self._format_parts()
        table = printing.format_html_table(self._data.names, [["Value", *texts]])
        return printing.format_html_page(call, [table], [scales])

    def _format_parts(self) -> tuple[str, list[str], str]:
        """Return the call, the coefficients and the scales, as text."""
        defaults = asdict(LqsEstimator(adjust=self._estimator.adjust))
        options = {k: value for k, value in asdict(self._estimator).items() if value != defaults[k]}
        scales = r_format.pad_to_width(r_format.format_numbers(np.atleast_1d(self.scale), 4))
        return (
            printing.format_call("lqs", self._data, options),
            r_format.format_numbers(self._search.coefficients, 4),
            f"Scale estimates {' '.join(scales)} ",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # `w` is the unused part of the work array.
        state = encode_fit(self._data, self._result._replace(w=np.empty(0)))
        return reduce_result("LqsFit", state | {"options": asdict(self._estimator)})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> LqsFit:
        data, result = decode_fit(state)
        return cls(_data=data, _result=result, _estimator=LqsEstimator(**state["options"]))
