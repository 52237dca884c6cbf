"""The interfaces through which the pipeline and the solvers access the rows of a fit."""

from collections.abc import Callable
from typing import Any, Protocol

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.kernels.residuals import Change
from pyrlm.kernels.screening import RejectionBound
from pyrlm.linalg.wls import NormalEquations
from pyrlm.losses import Loss
from pyrlm.psi import PythonPsi
from pyrlm.workspace import Block


class Screen(Protocol):
    """Rejects fits of the subset search, as the kernel of this name does with a sample of rows."""

    def find_next_candidate(self, fits: FloatArray, start: int, bound: RejectionBound) -> int: ...


class Backend(Protocol):
    """Rows in several blocks. Most attributes are those of a `Block`, for all rows together.

    Solvers call the functions of `dispatch`, which merge the lists that these methods return.
    """

    n: int
    p: int
    has_case_weights: bool
    weight_sum: float
    column_max_abs: FloatArray
    column_scales: FloatArray
    normal_equations: NormalEquations

    def map_blocks[Result](self, operation: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return ``operation(block, *arguments)`` for each block. It must not modify the block."""

    def map_residuals[Result](self, operation: Callable[..., Result], *args: Any) -> list[Result]:
        """As `map_blocks`, for an `operation` that reads only residuals and case weights."""

    def update_residuals(self, coefficients: FloatArray) -> list[Change]: ...

    def map_reweighting(
        self, operation: Callable[..., Any], loss: Loss | PythonPsi, scale: float, *arguments: Any
    ) -> list[tuple[FloatArray, Change]]:
        """Return ``operation(block, loss, scale, *arguments)``, which runs `update_weights`."""

    def sum_losses(self, family: int, cutoff: float) -> list[tuple[float, float]]: ...

    def select_order_statistic(self, target: float, guess: float) -> tuple[float, float]: ...

    def take_rows(self, indices: IntArray) -> Block: ...

    def fit_subsets(self, subsets: IntArray) -> FloatArray: ...

    def create_screen(self, sample: Block) -> Block | Screen:
        """Return `sample`, or a screen that rejects more fits before each costs a pass."""

    def drop_case_weights(self) -> Backend:
        """Return a view without case weights, which shares the residuals and weights."""

    def set_hints(self, *, needs_median: bool, needs_weight_change: bool) -> None:
        """Declare what the coming iterations need, so that no pass is wasted."""


type AnyBackend = Block | Backend
"""A `Block` is the backend of compiled code."""


class Storage(Protocol):
    """The rows of one fit during preprocessing. The attributes are the fit's own copies."""

    x: Any
    y: Any
    weights: Any
    w: Any

    def get_column_max_abs(self) -> FloatArray:
        """Return shape (p + 1,), with NaN for a column of [X | y] that is not finite."""

    def rescale_columns(self, divisors: FloatArray) -> None:
        """Divide the columns of [X | y] by `divisors`. The attributes `x` and `y` do not change."""

    def sum_prior_weights(self) -> tuple[float, int]:
        """Return the sum of the prior weights, and the number that are positive."""

    def apply_prior_weights(self, is_used: Any, are_case_weights: bool) -> None:
        """Keep the rows in the mask `is_used` (None for all), and apply their prior weights."""

    def create_backend(self) -> AnyBackend: ...

    def get_residuals_and_weights(self, backend: Any) -> tuple[Any, Any]:
        """Return the vectors that `backend` holds, with zeros for the rows that are not used."""

    def get_row_indices(self, used_indices: IntArray) -> IntArray:
        """Convert indices among the used rows to indices among all rows."""
