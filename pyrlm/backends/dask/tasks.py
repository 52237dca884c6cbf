"""What a Dask task does with one chunk, which it must not modify.

A chunk holds the last variables of a work array: X and y, after the weights if there are any.
Kernels write to their work array, so a task copies its chunk, one cache-sized tile at a time, and
recomputes the residuals and weights in the copy.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.memory import load_block, store_python_weights
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.kernels import residuals
from pyrlm.kernels.prior_weights import apply_inverse_variances
from pyrlm.linalg.equilibration import divide_columns
from pyrlm.losses import Loss
from pyrlm.psi import PythonPsi
from pyrlm.workspace import CASE_WEIGHT, STORED_WEIGHT, Block, X, allocate_aligned, pad_length

_CELLS_PER_TILE = 3 * 2**16
_idle_tile_arrays: deque[FloatArray] = deque(maxlen=16)
"""A worker returns each large array to the system, and would fault it in again for every chunk."""


class ChunkTransform(NamedTuple):
    """The metadata of a chunk's `Block`, and the scalings that turn the chunk into that block."""

    p: int
    has_case_weights: bool
    weight_sum: float
    column_max_abs: FloatArray
    column_scales: FloatArray
    scalings: tuple[FloatArray | None, ...] = ()
    """In order: divisors of the columns, or None to apply inverse-variance weights."""


class WeightState(NamedTuple):
    """The arguments that determine the weights of the rows."""

    coefficients: FloatArray | None
    loss: Loss | PythonPsi
    scale: float
    has_case_weights: bool


class IterationState(NamedTuple):
    """The state from which a task recomputes the residuals and weights of its chunk."""

    transform: ChunkTransform
    coefficients: FloatArray | None = None
    weight_state: WeightState | None = None


def build_chunk(x: Any, y: Any, weights: Any, w: Any) -> FloatArray:
    with np.errstate(over="ignore"):
        array = load_block(np.asarray(x), np.asarray(y), ThreadPool(1)).array[:, : len(y)]
    if weights is None and w is None:
        return array[X:]
    array[CASE_WEIGHT] = 1.0 if weights is None else weights
    array[STORED_WEIGHT] = 1.0 if w is None else w
    return array[CASE_WEIGHT:]


def load_tile(columns: FloatArray, transform: ChunkTransform, array: Any = None) -> Block:
    """Copy `columns` of a chunk into the work `array`, or a new one, and apply `transform`."""
    (height, n), metadata = columns.shape, transform._asdict()
    array = allocate_aligned(X + transform.p + 1, n) if array is None else array
    array[-height:, :n], array[:, n : pad_length(n)] = columns, 0.0
    scalings = metadata.pop("scalings")
    block = Block(array=array, start=0, n=n, **metadata)
    for divisors in scalings:
        if divisors is None:
            apply_inverse_variances(block, array[CASE_WEIGHT])
        else:
            divide_columns(block, divisors)
    return block


def iterate_tiles(chunk: FloatArray, state: IterationState) -> Iterator[Block]:
    """Yield the tiles of `chunk`, with the residuals and weights of `state`, in one buffer."""
    n, p, weight_state = chunk.shape[1], state.transform.p, state.weight_state
    step = pad_length(max(_CELLS_PER_TILE // (X + p + 1), 8 * p))
    array = _acquire_tile_array(X + p + 1, min(step, n))
    array[:X] = 0.0
    for start in range(0, n, step):
        tile = load_tile(chunk[:, start : start + step], state.transform, array)
        if weight_state is not None:
            if weight_state.coefficients is not None:
                residuals.update_residuals(tile, weight_state.coefficients)
            with np.errstate(all="ignore"):
                loss = store_python_weights(tile, weight_state.loss, weight_state.scale)
            view = tile._replace(has_case_weights=weight_state.has_case_weights)
            residuals.update_weights(view, loss, weight_state.scale)
        if state.coefficients is not None:
            residuals.update_residuals(tile, state.coefficients)
        yield tile
    if array.size <= 2 * _CELLS_PER_TILE:
        _idle_tile_arrays.append(array)


def _acquire_tile_array(height: int, width: int) -> FloatArray:
    with suppress(IndexError):
        array = _idle_tile_arrays.pop()
        if len(array) == height and array.shape[1] >= pad_length(width):
            return array
    return allocate_aligned(height, width)


class ChunkBackend(NamedTuple):
    """The part of `Backend` with which the functions of `dispatch` merge the tiles of a chunk."""

    tiles: Iterator[Block]

    def map_blocks(self, operation: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [operation(tile, *arguments) for tile in self.tiles]

    @np.errstate(all="ignore")
    def map_reweighting(self, operation: Any, loss: Any, scale: float, *args: Any) -> list[Any]:
        return [
            operation(t, store_python_weights(t, loss, scale), scale, *args) for t in self.tiles
        ]


def run_operation(chunk: FloatArray, state: IterationState, operation: Any, *arguments: Any) -> Any:
    """Run an `operation` of `dispatch`. A worker would recompile a kernel that was pickled."""
    return operation(ChunkBackend(tiles=iterate_tiles(chunk, state)), *arguments)


def compute_variable(chunk: FloatArray, state: IterationState, variable: int) -> FloatArray:
    """Return the chunk's residuals or weights, for `variable` = RESIDUAL or WEIGHT."""
    parts = [tile.array[variable, : tile.n].copy() for tile in iterate_tiles(chunk, state)]
    return np.concatenate([np.empty(0), *parts])
