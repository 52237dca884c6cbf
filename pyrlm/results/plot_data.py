"""The `PlotData` of a fit."""

import numpy as np

from pyrlm.inference.influence import compute_inclusive_leverages
from pyrlm.plotting.diagnostics import PlotData
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import add_offset


def build_plot_data(model: FittedModel) -> PlotData:
    data, rows = model.data, model.used_rows
    indices = np.arange(len(data.y))[rows]
    return PlotData(
        indices=indices,
        labels=indices if data.labels is None else data.labels[rows],
        fitted_values=np.asarray(add_offset(data, model.linear_predictor))[rows],
        residuals=np.asarray(model.residuals)[rows],
        standardized=np.asarray(model.standardize_residuals())[rows],
        weights=np.asarray(model.robustness_weights)[rows],
        leverages=np.asarray(compute_inclusive_leverages(model.inputs, model.robustness_weights))[
            rows
        ],
        mean_leverage=model.rank / (model.rank + model.df_residual),
    )
