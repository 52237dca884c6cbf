"""The argument `cluster`, aligned to the fitted rows and converted to indices."""

from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.array_types import IntArray
from pyrlm.frames import is_arrow_column, read_column
from pyrlm.model_data.single import ModelData


def read_cluster_indices(data: ModelData, cluster: Any) -> IntArray:
    labels = _align_to_fitted_rows(data, cluster)
    codes, unique_labels = pd.factorize(labels)
    if codes.min() < 0:
        row = int(codes.argmin())
        label = row if data.labels is None else data.labels[row]
        raise ValueError(f"'cluster' has no value for row {label}")
    if len(unique_labels) < 2:
        raise ValueError("'cluster' must have at least 2 different values")
    return np.asarray(codes, dtype=np.int64)


def _align_to_fitted_rows(data: ModelData, cluster: Any) -> Any:
    if isinstance(cluster, str):
        variables: Any = {} if data.frame is None else data.frame.to_pandas()
        if cluster not in variables:
            raise ValueError(
                f"a fit keeps only its model's variables, and {cluster!r} is not one: "
                f"pass the column itself, as cluster=data[{cluster!r}]"
            )
        return variables[cluster]
    n, frame = len(data.y), data.frame
    if isinstance(cluster, pd.Series) and data.labels is not None:
        if frame and cluster.index.equals(frame.data_index):
            return cluster.iloc[frame.row_indices]
        if cluster.index.equals(data.labels):
            return cluster
        if cluster.index.is_unique:
            return cluster.reindex(data.labels)
    is_column = isinstance(cluster, list | tuple | pd.Series) or is_arrow_column(cluster)
    labels = read_column(cluster) if is_column else np.asarray(cluster)
    if frame and labels.shape == frame.data_index.shape:
        if len(labels) in (n, n + frame.omitted_count) and (np.diff(frame.row_indices) <= 0).any():
            raise ValueError(
                "'subset' reorders or repeats rows, so 'cluster' could follow either the data or "
                "the subset: pass a pandas Series with the data's index"
            )
        return labels[frame.row_indices]
    if labels.shape != (n,):
        alternative = f", or for each of the data's {len(frame.data_index)}" if frame else ""
        raise ValueError(
            f"'cluster' must have one label for each of the {n} fitted rows{alternative}, "
            f"but it has shape {labels.shape}"
        )
    return labels
