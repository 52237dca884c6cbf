"""Reading the array arguments of `rlm_many`."""

from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.array_types import any_dask_array
from pyrlm.model_data.batch import BatchData, MemoryBatch, flatten_problems
from pyrlm.validation.arrays import get_shared_index, read_matrix, read_numeric_array
lazy from pyrlm.model_data.batch_dask import DaskBatch


def build_batch_data(x: Any, y: Any, weights: Any) -> BatchData:
    design, responses = read_matrix(x, allows_stack=True), read_numeric_array("y", y)
    shape = responses.values.shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"'y' must be n × m, a column for each response, but has shape {shape}")
    n, m = shape
    if design.values.shape[:-1] not in ((n,), (m, n)) or not design.values.shape[-1]:
        raise ValueError(
            f"incompatible dimensions: 'y' is {n} × {m}, so 'x' must be {n} × p or "
            f"{m} × {n} × p, but has shape {design.values.shape}"
        )
    prior = None if weights is None else read_numeric_array("weights", weights)
    if prior is not None and prior.values.shape == (n, 1):
        prior = prior._replace(values=prior.values[:, 0])
    if prior is not None and prior.values.shape not in ((n,), (n, m)):
        raise ValueError(f"'weights' must have shape ({n},) or {shape}, not {prior.values.shape}")
    weight_names = prior and prior.values.ndim == 2 and prior.names
    if weight_names and responses.names and weight_names != responses.names:
        raise ValueError("the columns of 'weights' and 'y' must have the same names, in order")
    row_labels = get_shared_index(x=design, y=responses, weights=prior)

    inputs, labels = [design.values, responses.values, prior and prior.values], None
    if any_dask_array(responses.values):
        x, y, weights = (each if each is None else each.copy() for each in inputs)
        return DaskBatch(x=x, responses=y, weights=weights, names=design.names)
    if responses.names:
        labels = y.columns if isinstance(y, pd.DataFrame) else pd.Index(responses.names)
    arrays = flatten_problems(*(each if each is None else np.asarray(each) for each in inputs))
    return MemoryBatch(arrays=arrays, names=design.names, labels=labels, row_labels=row_labels)
