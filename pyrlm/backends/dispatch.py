"""The operations of a solver: a kernel call on a `Block`, and a method call on a `Backend`.

A small problem is one `Block`, on which a whole solver compiles to one call. On any other backend
the same solver source is interpreted, and each operation merges the results of the blocks.
The kernels document the operations.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from pyrlm import workspace
from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.protocol import AnyBackend, Backend, Screen
from pyrlm.jit.decorators import jit_callee, jit_kernel, register_jit_implementation
from pyrlm.kernels import leverage, order_statistics, residuals, screening
from pyrlm.kernels.leverage import ImportantRows
from pyrlm.kernels.residuals import Change
from pyrlm.kernels.screening import RejectionBound
from pyrlm.linalg import batched
from pyrlm.linalg.wls import merge_factors
from pyrlm.losses import LEAST_SQUARES, STEP, Loss
from pyrlm.psi import PythonPsi
from pyrlm.workspace import Block

type _Pair = tuple[float, float]
_ZERO: float = np.float64(0)  # NumPy's floats divide by zero as compiled code does


def _use_on_block[Result](kernel: Any) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Decorate a function of a `Backend`, so that a call with a `Block` runs `kernel` instead."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def operation(backend: AnyBackend, *arguments: Any) -> Any:
            return (kernel if type(backend) is Block else function)(backend, *arguments)

        return register_jit_implementation(kernel, operation)

    return decorate


def jit_on_block[Function: Callable[..., Any]](function: Function) -> Function:
    """Run `function` compiled if its first argument is a `Block`, and interpreted otherwise."""
    return cast(Function, _use_on_block(jit_kernel(function))(function))


def add_pairs(pairs: Iterable[_Pair]) -> _Pair:
    first_sum = second_sum = _ZERO
    for first, second in pairs:
        first_sum, second_sum = first_sum + first, second_sum + second
    return first_sum, second_sum


@_use_on_block(residuals.update_residuals)
def update_residuals(backend: Backend, coefficients: FloatArray) -> Change:
    backend.normal_equations.coefficients = coefficients
    return add_pairs(backend.update_residuals(coefficients))


@_use_on_block(residuals.update_weights_and_factor)
def update_weights_and_qr(
    backend: Backend, loss: Loss | PythonPsi, scale: float
) -> tuple[FloatArray, Change]:
    results = backend.map_reweighting(update_weights_and_qr, loss, scale)
    if len(results) == 1:
        return results[0]
    factors, changes = zip(*results, strict=True)
    return merge_factors(factors), add_pairs(changes)


@_use_on_block(residuals.update_weights_and_gram)
def update_weights_and_gram(backend: Backend, *arguments: Any) -> tuple[FloatArray, Change]:
    grams, changes = zip(*backend.map_reweighting(update_weights_and_gram, *arguments), strict=True)
    return functools.reduce(operator.iadd, grams), add_pairs(changes)


@_use_on_block(residuals.update_weights_and_factor)
def update_weights_and_factor(
    backend: Backend, loss: Loss | PythonPsi, scale: float
) -> tuple[FloatArray, Change]:
    if not backend.normal_equations.is_enabled:
        return update_weights_and_qr(backend, loss, scale)
    changes = []

    def accumulate(response: int, is_downdate: bool) -> FloatArray:
        gram, change = update_weights_and_gram(backend, loss, scale, response, is_downdate)
        changes.append(change)
        return gram

    family = loss.family if isinstance(loss, Loss) else None
    if (factor := backend.normal_equations.factor(family, accumulate)) is None:
        factor, _ = update_weights_and_qr(backend, loss, scale)
    return factor, changes[0]


@_use_on_block(residuals.sum_losses)
def sum_losses(backend: Backend, family: int, cutoff: float) -> _Pair:
    return add_pairs(backend.sum_losses(family, cutoff))


@_use_on_block(residuals.sum_psi_terms)
def sum_psi_terms(backend: Backend, loss: Loss | PythonPsi, scale: float) -> Any:
    operation = _sum_python_psi_terms if isinstance(loss, PythonPsi) else sum_psi_terms
    return tuple(np.sum(backend.map_residuals(operation, loss, scale), axis=0))


def _sum_python_psi_terms(block: Block, psi: PythonPsi, scale: float) -> Any:
    u = block.array[workspace.RESIDUAL, block.start : block.start + block.n] / scale
    weights = (psi(u * (1.0 + sign * residuals.DIFFERENCE_STEP)) for sign in (0, -1, 1))
    square, slope = residuals.compute_psi_terms(u, *weights)
    return np.array([square, slope, slope * slope]) @ workspace.get_case_weights(block)


@_use_on_block(residuals.sum_bounded_rho)
def sum_bounded_rho(backend: Backend, loss: Loss, scale: float) -> float:
    return sum(backend.map_residuals(sum_bounded_rho, loss, scale), _ZERO)


@_use_on_block(residuals.sum_scores)
def sum_scores(backend: Backend) -> FloatArray:
    return cast(FloatArray, np.sum(backend.map_blocks(sum_scores), axis=0))


@_use_on_block(residuals.sum_inlier_terms)
def sum_inlier_terms(backend: Backend, coefficients: FloatArray, cutoff: float) -> _Pair:
    return add_pairs(backend.map_blocks(sum_inlier_terms, coefficients, cutoff))


@_use_on_block(residuals.count_large_terms)
def count_large_terms(backend: Backend, coefficients: FloatArray, bound: float) -> _Pair:
    return add_pairs(backend.map_blocks(count_large_terms, coefficients, bound))


@_use_on_block(residuals.sum_inverse_responses)
def sum_inverse_responses(backend: Backend) -> _Pair:
    return add_pairs(backend.map_blocks(sum_inverse_responses))


@_use_on_block(leverage.find_important_rows)
def find_important_rows(backend: Backend, whitening: FloatArray, threshold: float) -> ImportantRows:
    return _merge_selected_rows(backend.map_blocks(find_important_rows, whitening, threshold))


@_use_on_block(leverage.find_high_leverage_rows)
def find_high_leverage_rows(
    backend: Backend, factor: FloatArray, threshold: float, is_rejected_only: bool
) -> ImportantRows:
    arguments = factor, threshold, is_rejected_only
    return _merge_selected_rows(backend.map_blocks(find_high_leverage_rows, *arguments))


def _merge_selected_rows(results: list[ImportantRows]) -> ImportantRows:
    row_counts, local_indices, importances = zip(*results, strict=True)
    indices = map(np.add, local_indices, np.cumsum([0, *row_counts[:-1]]), strict=True)
    return sum(row_counts), np.concatenate(list(indices)), np.concatenate(importances)


@_use_on_block(order_statistics.select_order_statistic)
def select_order_statistic(backend: Backend, target: float, guess: float) -> _Pair:
    return backend.select_order_statistic(target, guess)


@_use_on_block(workspace.take_rows)
def take_rows(backend: Backend, indices: IntArray) -> Block:
    return backend.take_rows(indices)


def fit_subsets(backend: AnyBackend, subsets: IntArray) -> FloatArray:
    if isinstance(backend, Block):
        return batched.fit_subsets(backend, subsets)
    return backend.fit_subsets(subsets)


def create_screen(backend: AnyBackend, sample: Block) -> Block | Screen:
    return sample if isinstance(backend, Block) else backend.create_screen(sample)


@_use_on_block(screening.find_next_candidate)
def find_next_candidate(screen: Screen, fits: FloatArray, start: int, bound: RejectionBound) -> int:
    return screen.find_next_candidate(fits, start, bound)


def drop_case_weights(backend: AnyBackend) -> AnyBackend:
    if isinstance(backend, Block):
        return backend._replace(has_case_weights=False, weight_sum=float(backend.n))
    return backend.drop_case_weights()


def reweight_and_factor(
    backend: AnyBackend, loss: Loss | PythonPsi = LEAST_SQUARES, scale: float = 1.0
) -> FloatArray:
    """Store the weights of `loss`, by default the prior weights, and return their factor."""
    factor, _ = update_weights_and_factor(backend, loss, scale)
    return factor


@jit_callee
def restore_iteration(
    backend: AnyBackend, loss: Loss, scale: float, previous: FloatArray, coefficients: FloatArray
) -> FloatArray:
    """Store the weights at `previous` and the residuals of `coefficients`; return the factor."""
    update_residuals(backend, previous)
    factor, _ = update_weights_and_factor(backend, loss, scale)
    update_residuals(backend, coefficients)
    return factor


def fall_back_to_qr(backend: AnyBackend, scale: float) -> bool:
    """If `scale` may be the error of the normal equations, disable them and return True."""
    if isinstance(backend, Block):
        return False
    equations = backend.normal_equations
    if not scale * math.sqrt(backend.weight_sum) < 1e4 * equations.max_error:
        return False
    equations.is_enabled, equations.max_error = False, 0.0
    return True


def count_outliers(backend: AnyBackend, cutoff: float) -> float:
    """Return the case-weighted number of rows with |r| ≥ `cutoff`."""
    count, _ = sum_losses(backend, STEP, cutoff)
    return float(count)
