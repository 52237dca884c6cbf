"""The arguments and the output of `Fit.predict`."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import any_dask_array
from pyrlm.errors import warn
from pyrlm.inference.prediction import compute_prediction_columns
from pyrlm.results.effects import split_terms
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import label_data_rows, make_frame, pad_excluded_rows
from pyrlm.results.model_terms import has_intercept
from pyrlm.results.new_data import NewData, read_new_data
from pyrlm.validation.arrays import (
    LabeledArray,
    get_shared_index,
    read_numeric_array,
    read_vector,
    validate_weights,
)
from pyrlm.validation.scalars import validate_boolean, validate_choice

_INTERVALS = ("none", "confidence", "prediction")


class PredictionOptions(NamedTuple):
    """The arguments of `Fit.predict` that decide its errors and intervals."""

    se_fit: bool
    interval: Any
    level: float
    kind: str | None
    cluster: Any
    weights: Any = None

    def validate(self) -> PredictionOptions:
        interval = "none" if self.interval is None else self.interval
        interval = validate_choice("interval", interval, _INTERVALS, abbreviated=True)
        if self.weights is not None and interval != "prediction":
            raise ValueError("'weights' is for interval='prediction' alone")
        return self._replace(interval=interval, se_fit=validate_boolean("se_fit", self.se_fit))

    @property
    def needs_errors(self) -> bool:
        return self.se_fit or self.interval != "none"


def build_predictions(
    model: FittedModel, newdata: Any, type: str, options: PredictionOptions
) -> Any:
    rows = None if newdata is None else read_new_data(model.data, newdata)
    if validate_choice("type", type, ("response", "terms"), abbreviated=True) == "terms":
        return _predict_terms(model, rows, options.validate())
    columns = predict_columns(model, rows, options)
    if len(columns) == 1:
        values = columns["fit"]
        return label_data_rows(model.data, values) if rows is None else rows.label_rows(values)
    if any_dask_array(columns["fit"]):
        return columns
    return _label_table(model, rows, np.array(list(columns.values())).T, tuple(columns))


def predict_columns(
    model: FittedModel, rows: NewData | None, options: PredictionOptions
) -> dict[str, Any]:
    """Return the columns of a prediction for the new `rows`, or for the fitted rows."""
    options = options.validate()
    if rows is None:
        x, values = model.get_prediction_rows()
    else:
        x, values = rows.x, rows.predict(model.result.coefficients)
        if True in model.result.is_aliased.tolist():
            names = ", ".join(map(repr, model.aliased_names))
            warn(f"predictions take each aliased column's coefficient to be 0: {names}")
    if not options.needs_errors:
        return {"fit": values}
    is_prediction = options.interval == "prediction"
    precisions = _read_precisions(model, rows, options.weights) if is_prediction else None
    covariance = model.select_covariance(options.kind, options.cluster, for_prediction=True)
    return compute_prediction_columns(
        covariance, x, values, options.interval, options.level, precisions
    )


def _predict_terms(model: FittedModel, rows: NewData | None, options: PredictionOptions) -> Any:
    """Return a column for each term; with errors, a group of such columns for each quantity."""
    if options.interval == "prediction":
        raise ValueError("type='terms' has only interval='confidence': a term is not a response")
    uses_fitted_rows = rows is None or has_intercept(model.data)
    fitted_x = model.get_term_rows() if uses_fitted_rows else model.data.x
    x, coefficients = fitted_x if rows is None else rows.x, model.result.coefficients
    if any_dask_array(x):
        raise TypeError("type='terms' needs rows in memory, not a Dask array")
    terms, center = split_terms(model, fitted_x)
    labels, centered = tuple(term.label for term in terms), x - center
    headings: tuple[Any, ...] = labels
    if options.needs_errors:
        distribution = model.select_distribution(options.kind, options.cluster).for_prediction()
        names = ("fit", "se_fit", "lwr", "upr")[: 2 if options.interval == "none" else 4]
        blocks = np.empty((len(names), len(terms), len(x)))
        estimates = distribution.estimate_parts(centered, [term.columns for term in terms], blocks)
        if options.interval != "none":
            blocks[2], blocks[3] = estimates.compute_limits(options.level)
        headings = tuple(product(names, labels))
        table = blocks.reshape(len(headings), len(x))
    else:
        table = np.empty((len(terms), len(x)))
        for row, term in zip(table, terms, strict=True):
            columns = slice(term.columns[0], term.columns[-1] + 1)
            np.dot(centered[:, columns], coefficients[columns], out=row)
    result = _label_table(model, rows, table.T, headings)
    result.attrs["constant"] = float(center @ coefficients)
    return result


def _label_table(model: FittedModel, rows: NewData | None, table: Any, columns: Any) -> Any:
    table, labels = pad_excluded_rows(model.data, table) if rows is None else (table, rows.labels)
    return make_frame(table, labels, columns)


def _read_precisions(model: FittedModel, rows: NewData | None, weights: Any) -> Any:
    """Return the inverse variances of the predicted responses, or None if all are 1."""
    if weights is not None:
        target = model.data if rows is None else rows
        if (scalar := read_numeric_array("weights", weights).values).ndim == 0:
            return validate_weights("weights", np.full(len(target.x), scalar))
        vector = read_vector("weights", weights, len(target.x))
        get_shared_index(
            data=LabeledArray(values=target.x, row_labels=target.labels), weights=vector
        )
        return validate_weights("weights", vector.values)
    if rows is None:
        return model.inputs.precisions
    if model.inputs.precisions is not None:
        warn(
            "Assuming constant prediction variance even though model fit is weighted: "
            "give the new rows' 'weights'"
        )
    return None
