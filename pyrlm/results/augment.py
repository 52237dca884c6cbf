"""broom's ``augment``: the rows of a model, of its data or of new data, with the fit's columns."""

from typing import Any

import numpy as np
lazy import narwhals
lazy import pandas as pd

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.frames import Frame, is_frame
from pyrlm.inference.influence import compute_cooks_distances, compute_deletion_sigmas
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import make_frame
from pyrlm.results.new_data import NewData, read_new_data
from pyrlm.results.predictions import PredictionOptions, predict_columns
from pyrlm.results.row_matching import locate_fitted_rows

_BROOM_NAMES = {"fit": ".fitted", "lwr": ".lower", "upr": ".upper", "se_fit": ".se.fit"}


def build_augmented_table(
    model: FittedModel, newdata: Any, original: Any, options: PredictionOptions
) -> Any:
    """Implement `Fit.augment`, whose argument `data` is `original`."""
    data = model.data
    if newdata is not None and original is not None:
        raise TypeError("give either 'newdata', for new rows, or 'data', for the fitted frame")
    rows = None if newdata is None else read_new_data(data, newdata)
    if any_dask_array(data.x if rows is None else rows.x):
        raise TypeError("augment() would gather a Dask array; predict() and the rest stay lazy")
    predicted = predict_columns(model, rows, options)
    names = [n for n in _BROOM_NAMES if n in predicted and (options.se_fit or n != "se_fit")]
    columns = {_BROOM_NAMES[name]: predicted[name] for name in names}
    if rows is not None:
        table = _convert_to_pandas(model, newdata, rows)
        if data.frame is not None and data.frame.design.response in table:
            observed = data.frame.design.read_response(table)
            columns[".resid"] = observed - predicted["fit"]
        return _append_columns(table, columns)

    hat, standardized = model.hat_values, model.standardize_residuals()
    columns |= {
        ".resid": model.residuals,
        ".hat": hat,
        ".sigma": compute_deletion_sigmas(model.residuals, data.weights, hat, model.rank),
        ".cooksd": compute_cooks_distances(model.inputs, hat, standardized),
        ".std.resid": standardized,
        ".weight": model.robustness_weights,
    }
    if original is not None:
        return _append_to_original(model, original, columns)
    if data.frame is not None:
        return _append_columns(data.frame.to_pandas(), columns)
    names = [".y" if "y" in data.names else "y", *data.names]
    return _append_columns(
        make_frame(np.column_stack([data.y, data.x]), data.labels, names), columns
    )


def _append_columns(table: Any, columns: dict[str, FloatArray]) -> Any:
    """As ``table.assign(**columns)``, which is slower since it inserts one column at a time."""
    if repeated := [name for name in table.columns.tolist() if name in columns]:
        table = table.drop(columns=repeated)
    added = make_frame(np.array(list(columns.values())).T, table.index, tuple(columns))
    result = pd.concat([table, added], axis=1)
    result.index = added.index  # a view, so that renaming it does not rename the fit's
    return result


def _append_to_original(model: FittedModel, original: Any, columns: dict[str, FloatArray]) -> Any:
    """Return a frame of the type of `original`, with missing values in the rows not fitted."""
    if not is_frame(original):
        name = type(original).__name__
        raise TypeError(f"'data' must be a pandas, Polars or Arrow frame, not {name}")
    indices = locate_fitted_rows(model.data, Frame(original))
    if indices is not None:
        padded = np.full((len(columns), len(original)), np.nan)
        for row, values in zip(padded, columns.values(), strict=True):
            row[indices] = values
        columns = dict(zip(columns, padded, strict=True))
    if isinstance(original, pd.DataFrame):
        return _append_columns(original, columns)
    table = narwhals.from_native(original, eager_only=True)
    added = narwhals.from_dict(
        {k: v.copy() for k, v in columns.items()}, backend=table.implementation
    )
    return table.with_columns(
        *added.select(narwhals.all().fill_nan(None)).iter_columns()
    ).to_native()


def _convert_to_pandas(model: FittedModel, newdata: Any, rows: NewData) -> Any:
    if model.data.frame is None and not isinstance(newdata, pd.DataFrame):
        return make_frame(rows.x.copy(), rows.labels, model.data.names)
    table = newdata if isinstance(newdata, pd.DataFrame) else Frame(newdata).to_pandas()
    if len(table) != len(rows.x):  # the formula indexes rows, as in x[ok]
        return table.loc[rows.labels]
    return table if table is newdata else table.set_axis(rows.labels)
