"""Names for the array types that the package passes around."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]


def any_dask_array(*values: Any) -> bool:
    """Whether any of the values is a Dask array. If Dask is not loaded, none can be."""
    array = getattr(sys.modules.get("dask.array"), "Array", None)
    return array is not None and any(isinstance(value, array) for value in values)
