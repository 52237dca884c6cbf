"""The data of `rlm_many` on arrays: many responses, with a shared or a stacked design matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.model_data.single import ModelData
from pyrlm.validation.arrays import validate_weights

_CELLS_PER_GATHER = 2**18


class BatchInputArrays(NamedTuple):
    """The rows of m problems in flat arrays, which they may share. NaN marks a missing row."""

    x: FloatArray
    y: FloatArray
    weights: FloatArray
    """Empty if there are none."""
    starts: IntArray
    """Shape (m, 3): the index of each problem's first row in `x`, `y` and `weights`."""
    row_counts: IntArray


class BatchData(Protocol):
    """The problems of one `rlm_many` call."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of problems, and of columns."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the columns, if they have any."""

    @property
    def labels(self) -> Any:
        """A pandas index of the problems, if they have names."""

    def get_problem(self, index: int) -> ModelData:
        """Return one problem as `rlm` would read it."""

    def expand_columns(self, values: FloatArray) -> FloatArray:
        """Convert results of shape (m, p) or (m, p, p) to the columns in `names`, with NaN."""

    def map[Result](self, task: Callable[[MemoryBatch, int], Result]) -> list[Result]:
        """Return ``task(batch, first_index)`` for consecutive batches, run where their data are."""


@dataclass(frozen=True, kw_only=True)
class MemoryBatch:
    """Implements `BatchData` for problems in memory."""

    arrays: BatchInputArrays
    names: tuple[str, ...] | None = None
    labels: Any = None
    row_labels: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays.row_counts), int(self.arrays.x.shape[1])

    def map[Result](self, task: Callable[[MemoryBatch, int], Result]) -> list[Result]:
        return [task(self, 0)]

    def get_problem(self, index: int) -> ModelData:
        return self.get_columns(index)[0]

    def get_columns(self, index: int) -> tuple[ModelData, slice | IntArray]:
        """Return the data of one problem, and the indices of its columns in `arrays.x`.

        A column is dropped if its nonzero rows are all incomplete, as an unused level would be.
        """
        data, dropped_x = self._read_complete_rows(index)
        is_absent = (
            (np.abs(dropped_x) > 0).any(axis=0) & ~data.x.any(axis=0) if len(dropped_x) else False
        )
        if not np.any(is_absent) or np.all(is_absent):
            return data, slice(None)
        columns, names = np.flatnonzero(~np.asarray(is_absent)), data.names
        given_names = tuple(names[j] for j in columns)
        return data._replace(x=data.x[:, columns], given_names=given_names), columns

    def split_by_width(self) -> Iterator[BatchInputArrays]:
        """Yield `arrays` once for each column count, with no rows in the problems of another."""
        yield self.arrays

    def count_padding_columns(self) -> IntArray | int:
        """Return, for each problem, how many columns of `arrays.x` are not part of its model."""
        return 0

    def expand_columns(self, values: FloatArray) -> FloatArray:
        return values

    def _read_complete_rows(self, index: int) -> tuple[ModelData, FloatArray]:
        """Return a problem's complete rows, and the X of the others."""
        x, y, weights = self.gather_problems(np.array([index]))
        x, y, labels = x.reshape(x.shape[-2:]), y[0], self.row_labels
        weights, dropped_x = None if weights is None else weights[0], x[:0]
        if not (is_complete := find_complete_rows(x, y, weights)).all():
            x, y, dropped_x = x[is_complete], y[is_complete], x[~is_complete]
            weights, labels = (a if a is None else a[is_complete] for a in (weights, labels))
        return ModelData(
            x=x, y=y, weights=weights, given_names=self.names, labels=labels
        ), dropped_x

    def gather_problems(
        self, indices: IntArray
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Return X (k, n, p), or (n, p) if shared, and y and weights (k, n), for equal sizes n."""
        arrays, n = self.arrays, self.arrays.row_counts[indices[0]]
        x_starts, y_starts, weight_starts = arrays.starts[indices].T[:, :, None]
        rows, start = np.arange(n), x_starts[0, 0]
        x = arrays.x[start : start + n] if (x_starts == start).all() else arrays.x[x_starts + rows]
        weights = arrays.weights[weight_starts + rows] if arrays.weights.size else None
        return x, arrays.y[y_starts + rows], weights

    def group_by_size(self, indices: IntArray) -> Iterator[IntArray]:
        """Split `indices` into sets of problems of equal size, each small enough to gather."""
        row_counts = self.arrays.row_counts[indices]
        for n in np.unique(row_counts):
            selected = indices[row_counts == n]
            step = max(1, _CELLS_PER_GATHER // (n * self.arrays.x.shape[1]))
            yield from np.split(selected, range(step, len(selected), step))


def find_complete_rows(x: FloatArray, y: FloatArray, weights: FloatArray | None) -> Any:
    is_missing, is_nan = np.isnan(y), np.isnan(x)
    if is_nan.any():  # a reduction along the short axis is slow
        is_missing = is_missing | is_nan.any(axis=-1)
    return ~is_missing if weights is None else ~(is_missing | np.isnan(weights))


def flatten_problems(x: Any, responses: Any, weights: Any) -> BatchInputArrays:
    """Copy `x`, (n, p) or (m, n, p); `responses`, (n, m); and `weights`, None, (n,) or (n, m)."""
    n, m = responses.shape
    starts, flat_weights = np.arange(m) * n, np.empty(0)
    if weights is not None:
        validate_weights("weights", np.where(np.isnan(weights), 0, weights))
        flat_weights = np.array(weights.T, dtype=np.float64, order="C").ravel()
    return BatchInputArrays(
        x=np.array(x, dtype=np.float64, order="C").reshape(-1, x.shape[-1]),
        y=np.array(responses.T, dtype=np.float64, order="C").ravel(),
        weights=flat_weights,
        starts=np.column_stack([starts * (x.ndim == 3), starts, starts * (np.ndim(weights) == 2)]),
        row_counts=np.full(m, n),
    )
