"""Map and reduce over blocks of rows: in memory to stay in the cache, on Dask to stay lazy.

A mapped function takes a block of X, of shape (…, rows, p), and the same rows of some vectors, of
shape (…, rows). Any of these may be None.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as da

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.backends.dispatch import update_weights_and_qr
from pyrlm.backends.memory import MemoryStorage
from pyrlm.backends.protocol import Storage
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.linalg.equilibration import choose_column_divisors
from pyrlm.linalg.triangular import factor_stacked
from pyrlm.losses import STORED_WEIGHTS

_ROWS_PER_BLOCK = 8192
_MAX_LAPACK_CELLS = 2048  # below this, loading a work array takes longer than LAPACK's QR


def map_row_blocks[Result](function: Callable[..., Result], x: Any, *vectors: Any) -> list[Result]:
    """Return the result of `function` for each block, computed with NumPy's warnings off."""
    if any_dask_array(x, *vectors):
        chunks = [a if a is None else a.to_delayed().ravel() for a in _align_chunks(x, vectors)]
        count = max(len(each) for each in chunks if each is not None)
        task = dask.delayed(map_row_blocks)  # type: ignore[attr-defined]
        tasks = [task(function, *[c if c is None else c[i] for c in chunks]) for i in range(count)]
        return [*chunk for chunk in dask.compute(*tasks)]  # type: ignore[attr-defined, no-untyped-call]

    n = vectors[0].shape[-1] if x is None else x.shape[-2]
    with np.errstate(all="ignore"):
        if n <= _ROWS_PER_BLOCK:
            return [function(x, *vectors)]
        return [
            function(
                x if x is None else x[..., start : start + _ROWS_PER_BLOCK, :],
                *[v if v is None else v[..., start : start + _ROWS_PER_BLOCK] for v in vectors],
            )
            for start in range(0, n, _ROWS_PER_BLOCK)
        ]


def sum_row_blocks(function: Callable[..., Any], x: Any, *vectors: Any) -> tuple[Any, ...]:
    """Sum each element of the tuple that `function` returns, over the blocks."""
    results = map_row_blocks(function, x, *vectors)
    return results[0] if len(results) == 1 else tuple(map(sum, zip(*results, strict=True)))


def map_rows(function: Callable[..., Any], x: Any, *vectors: Any) -> Any:
    """Concatenate the vectors that `function` returns. The result is lazy if any input is."""
    if any_dask_array(x, *vectors):
        arguments: list[Any] = [function, None]
        for array in _align_chunks(x, vectors):
            arguments += [array, None if array is None else "ij"[: array.ndim]]
        return da.blockwise(map_rows, "i", *arguments, concatenate=True, meta=np.empty(0))
    results = map_row_blocks(function, x, *vectors)
    return results[0] if len(results) == 1 else np.concatenate(results, axis=-1)


def _align_chunks(x: Any, vectors: tuple[Any, ...]) -> list[Any]:
    """Return Dask arrays with the same complete rows in each chunk."""
    rows = next(array for array in (x, *vectors) if any_dask_array(array)).chunks[0]
    return [a if a is None else da.asarray(a).rechunk((rows, -1)[: a.ndim]) for a in (x, *vectors)]


def compute_linear_predictor(x: Any, coefficients: FloatArray) -> Any:
    return map_rows(lambda x: x @ coefficients, x)


def equilibrate(storage: Storage) -> bool:
    """Rescale the columns whose squares could overflow or underflow; return whether any did."""
    column_max_abs = storage.get_column_max_abs()
    divisors = np.empty(len(column_max_abs))
    if needs_scaling := choose_column_divisors(column_max_abs, divisors):
        storage.rescale_columns(divisors)
    return needs_scaling


def factor_arrays(x: FloatArray, y: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the augmented factor [R | Qᵀy] of √W·[X | y], for NumPy arrays."""
    with ThreadPool(None) as pool:
        storage = MemoryStorage(x, y, None, weights, pool)
        equilibrate(storage)
        backend = storage.create_backend()
        factor, _ = update_weights_and_qr(backend, STORED_WEIGHTS, 1.0)
    return factor * backend.column_scales


def compute_r_factor(x: Any, weights: Any) -> FloatArray:
    """Return the upper triangular R with RᵀR = XᵀWX. Its diagonal may have either sign."""

    def factor_block(x: FloatArray, weights: FloatArray) -> FloatArray:
        weighted = x * np.sqrt(weights)[..., None]
        is_small = len(weighted) >= weighted.shape[-1] and weighted.size <= _MAX_LAPACK_CELLS
        if weighted.ndim > 2 or is_small:
            return factor_stacked(weighted)
        ones = np.ones(len(weighted))
        return factor_arrays(weighted, ones, ones)[:, :-1]

    factors = map_row_blocks(factor_block, x, weights)
    return factors[0] if len(factors) == 1 else factor_stacked(*factors)
