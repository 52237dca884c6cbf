"""The backend for rows in memory: one work array, split into blocks for a thread pool."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrlm import workspace
from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.backends.protocol import AnyBackend, Backend
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.kernels import order_statistics, residuals
from pyrlm.kernels.prior_weights import apply_inverse_variances, attach_case_weights
from pyrlm.kernels.residuals import Change
from pyrlm.linalg import batched
from pyrlm.linalg.equilibration import compute_column_max_abs, divide_columns
from pyrlm.linalg.wls import NormalEquations
from pyrlm.losses import STORED_WEIGHTS, Loss
from pyrlm.psi import PythonPsi
from pyrlm.workspace import RESIDUAL, STORED_WEIGHT, WEIGHT, Block, X, pad_length

_COST_PER_BLOCK = 4_000_000  # about 0.2 ms an iteration, well above the cost of waking a thread
_MIN_CHOLESKY_COST = 1_000_000
_MIN_THREADED_CELLS = 500_000
_MIN_NARROWED_ROWS = 8192
_MAX_BLOCKS = 64
_CELLS_PER_COPY = 2**15  # a conversion to float64 stays in the cache
_SUBSETS_PER_TASK = 256


def estimate_iteration_cost(n: int, p: int) -> int:
    """Return the cost of one IRLS iteration, in units of about 10⁻¹⁰ seconds on one core."""
    return n * (p + 1) * (p + 9)


def is_large(n: int, p: int) -> bool:
    """Return whether the normal equations save more time than interpreting a solver costs."""
    return estimate_iteration_cost(n, p) >= _MIN_CHOLESKY_COST


def count_blocks(n: int, p: int) -> int:
    """The count depends only on the shape, so that no result depends on the number of threads."""
    count = min(estimate_iteration_cost(n, p) // _COST_PER_BLOCK, n // (8 * (p + 1)), _MAX_BLOCKS)
    return count - count % 2 or 1


def split_block(block: Block) -> list[Block]:
    n, count = block.n, count_blocks(block.n, block.p)
    if count == 1:
        return [block]
    size = pad_length(-(-n // count))
    return [block._replace(start=start, n=min(size, n - start)) for start in range(0, n, size)]


def load_block(x: NDArray[Any], y: NDArray[Any], pool: ThreadPool) -> Block:
    """Copy `x` (n, p) and `y` (n,) into a new work array, and compute `column_max_abs`."""
    n, p = x.shape
    # NumPy requests huge pages, which numba's allocator does not.
    block = workspace.create_block(np.empty(workspace.compute_buffer_size(n, p)), n, p)
    if not is_large(n, p):
        block.array[X:-1, :n], block.array[-1, :n] = x.T, y
        block.column_max_abs[:] = compute_column_max_abs(block)
        return block
    step = n if x.dtype == np.float64 and x.flags.forc else _CELLS_PER_COPY // p + 1

    def copy_and_scan(part: Block) -> FloatArray:
        stop = part.start + part.n
        part.array[-1, part.start : stop] = y[part.start : stop]
        for start in range(part.start, stop, step):
            rows = x[start : min(start + step, stop)]
            if abs(x.strides[0]) <= abs(x.strides[1]):  # already stored by columns
                part.array[X:-1, start : start + len(rows)] = rows.T
            else:
                rows = np.ascontiguousarray(rows, dtype=np.float64)
                rows.setflags(write=False)  # one signature, whether or not `x` is writable
                workspace.transpose_into(part, rows, start)
        return compute_column_max_abs(part)

    block.column_max_abs[:] = np.maximum.reduce(pool.map(copy_and_scan, split_block(block)))
    return block


def _weight_and_scan(block: Block, weights: FloatArray) -> FloatArray:
    apply_inverse_variances(block, weights)
    return compute_column_max_abs(block)


def store_python_weights(block: Block, loss: Loss | PythonPsi, scale: float) -> Loss:
    """Return the loss to pass to a kernel. For a Python psi, store its weights in `block`."""
    if not isinstance(loss, PythonPsi):
        return loss
    block.array[STORED_WEIGHT, : block.n] = loss(block.array[RESIDUAL, : block.n] / scale)
    return STORED_WEIGHTS


def scatter_rows(values: FloatArray, is_used: BoolArray) -> FloatArray:
    """Return a vector with `values` at the mask `is_used`, and zeros elsewhere."""
    scattered = np.zeros(len(is_used))
    scattered[is_used] = values
    return scattered


class MemoryBackend:
    """Implements `Backend` for one work array. Solvers run interpreted on it."""

    def __init__(self, block: Block, pool: ThreadPool) -> None:
        self.block, self.pool, self._parts = block, pool, split_block(block)
        self.n, self.p, self.has_case_weights = block.n, block.p, block.has_case_weights
        self.weight_sum, self.column_max_abs = block.weight_sum, block.column_max_abs
        self.column_scales = block.column_scales
        self.normal_equations = NormalEquations(block.p, is_large(block.n, block.p))

    def _map(self, cost_per_row: float, operation: Callable[..., Any], *args: Any) -> list[Any]:
        # A cheap pass ends before a thread could wake for it.
        if len(self._parts) == 1 or self.n * cost_per_row < _MIN_THREADED_CELLS:
            return [operation(self.block, *args)]
        return self.pool.map(lambda part: operation(part, *args), self._parts)

    def map_blocks(self, operation: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._map(self.p + 1, operation, *arguments)

    def map_residuals(self, operation: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._map(1, operation, *arguments)

    def update_residuals(self, coefficients: FloatArray) -> list[Change]:
        return self._map(self.p + 1, residuals.update_residuals, coefficients)

    def map_reweighting(self, operation: Any, loss: Any, scale: float, *args: Any) -> list[Any]:
        loss = store_python_weights(self.block, loss, scale)
        return self._map(np.inf, operation, loss, scale, *args)

    def sum_losses(self, family: int, cutoff: float) -> list[tuple[float, float]]:
        return self.map_residuals(residuals.sum_losses, family, cutoff)

    def select_order_statistic(self, target: float, guess: float) -> tuple[float, float]:
        block = self.block
        if self.n >= _MIN_NARROWED_ROWS:
            block, target = order_statistics.narrow_selection(block, target, guess)
        return order_statistics.select_order_statistic(block, target, guess)

    def take_rows(self, indices: IntArray) -> Block:
        return workspace.take_rows(self.block, indices)

    def fit_subsets(self, subsets: IntArray) -> FloatArray:
        tasks = np.split(subsets, range(_SUBSETS_PER_TASK, len(subsets), _SUBSETS_PER_TASK))
        fit_subsets = functools.partial(batched.fit_subsets, self.block)
        return np.concatenate(self.pool.map(fit_subsets, tasks))

    def create_screen(self, sample: Block) -> Block:
        return sample

    def drop_case_weights(self) -> Backend:
        if not self.has_case_weights:
            return self
        block = self.block._replace(has_case_weights=False, weight_sum=float(self.n))
        return MemoryBackend(block, self.pool)

    def set_hints(self, *, needs_median: bool, needs_weight_change: bool) -> None:
        """In memory, every pass is equally cheap."""


def adapt_to_loss(backend: AnyBackend, loss: Loss | PythonPsi) -> AnyBackend:
    """Return a backend on the same rows that can evaluate `loss`. Kernels cannot call Python."""
    if isinstance(loss, PythonPsi) and isinstance(backend, Block):
        return MemoryBackend(backend, ThreadPool(1))
    return backend


def unwrap_single_block(backend: AnyBackend) -> AnyBackend:
    """Return the `Block` of a large backend that uses no threads, so that a solver compiles.

    Only for a solver that factors nothing, since a `Block` has no normal equations.
    """
    is_in_memory = isinstance(backend, MemoryBackend)
    if is_in_memory and is_large(backend.n, backend.p) and count_blocks(backend.n, backend.p) == 1:
        return get_block(backend)
    return backend


def get_block(backend: AnyBackend) -> Block:
    """Return the rows of an in-memory backend as one block."""
    block = backend.block if isinstance(backend, MemoryBackend) else backend
    assert isinstance(block, Block)
    return block


def select_columns(backend: AnyBackend, columns: IntArray) -> AnyBackend:
    """Return a backend with only these `columns` of X; `backend` itself if that is all of them."""
    if len(columns) == backend.p:
        return backend
    values = workspace.get_columns(get_block(backend))
    pool = backend.pool if isinstance(backend, MemoryBackend) else ThreadPool(1)
    block = load_block(values[columns].T, values[-1], pool)
    block.column_scales[:] = backend.column_scales[[*columns, -1]]
    return MemoryBackend(block, pool) if isinstance(backend, MemoryBackend) else block


class MemoryStorage:
    """Implements `Storage`. Until they are scaled, `x` and `y` are views of the work array."""

    def __init__(
        self, x: Any, y: Any, weights: Any, w: Any, pool: ThreadPool, is_interpreted: bool = False
    ) -> None:
        self._is_interpreted = is_interpreted
        self._block = block = load_block(x, y, pool)
        self.x, self.y = block.array[X:-1, : block.n].T, block.array[-1, : block.n]
        self.weights, self.w, self._pool = weights, w, pool
        self._unscaled: tuple[Any, Any] | None = x, y
        self._is_used: BoolArray | None = None

    def get_column_max_abs(self) -> FloatArray:
        return self._block.column_max_abs

    def rescale_columns(self, divisors: FloatArray) -> None:
        if self._unscaled is not None:
            self.x, self.y = (np.array(values, dtype=np.float64) for values in self._unscaled)
        block, self._unscaled = self._block, None
        divide_columns(block, divisors)
        block.column_max_abs[:] /= divisors
        block.column_scales[:] *= divisors

    @np.errstate(over="ignore")
    def sum_prior_weights(self) -> tuple[float, int]:
        return float(self.weights.sum()), int(np.count_nonzero(self.weights))

    def apply_prior_weights(self, is_used: BoolArray | None, are_case_weights: bool) -> None:
        block, self._is_used = self._block, is_used
        weights = self.weights if is_used is None else self.weights[is_used]
        if is_used is not None or not are_case_weights:  # a second array, as `x` may view the first
            columns = workspace.get_columns(block)
            columns = columns if is_used is None else columns[:, is_used]
            block, self._unscaled = load_block(columns[:-1].T, columns[-1], self._pool), None
            block.column_scales[:] = self._block.column_scales
        if are_case_weights:
            block = attach_case_weights(block, weights)
        else:
            maxima = MemoryBackend(block, self._pool).map_blocks(_weight_and_scan, weights)
            block.column_max_abs[:] = np.maximum.reduce(maxima)
        self._block = block

    def create_backend(self) -> AnyBackend:
        block, is_used = self._block, self._is_used
        if self.w is not None:
            block.array[STORED_WEIGHT, : block.n] = self.w if is_used is None else self.w[is_used]
        is_interpreted = self._is_interpreted or is_large(block.n, block.p)
        return MemoryBackend(block, self._pool) if is_interpreted else block

    def get_residuals_and_weights(self, backend: Any) -> tuple[Any, Any]:
        array, n = self._block.array, self._block.n
        wresid, w = array[RESIDUAL, :n], array[WEIGHT, :n]
        if self._is_used is not None:
            return scatter_rows(wresid, self._is_used), scatter_rows(w, self._is_used)
        # Copies let a second work array be freed.
        return (wresid, w) if self.weights is None else (wresid.copy(), w.copy())

    def get_row_indices(self, used_indices: IntArray) -> IntArray:
        assert self._is_used is not None
        return np.flatnonzero(self._is_used)[used_indices]
