"""One small, regular M fit in one compiled call, where Python would take most of the time."""

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray
from pyrlm.backends.memory import store_python_weights
from pyrlm.fitting.batch_kernel import is_regular_result, preprocess_block
from pyrlm.fitting.result import FitResult
from pyrlm.jit.callback import Callback
from pyrlm.jit.decorators import jit_kernel
from pyrlm.losses import CALLBACK, Loss
from pyrlm.model_data.single import ModelData
from pyrlm.psi import Psi, PythonPsi
from pyrlm.solvers.irls import IrlsOptions, run_irls
from pyrlm.workspace import RESIDUAL, WEIGHT, X, compute_buffer_size, create_block

_NO_WEIGHTS = np.empty(0)


@jit_kernel
def _load_and_fit(
    buffer: FloatArray,
    columns: FloatArray,
    y: FloatArray,
    weights: FloatArray,
    are_case_weights: bool,
    options: IrlsOptions,
) -> tuple[float, BoolArray, tuple[FloatArray, ...]] | None:
    """Fit X, given as its `columns` (p, n). Returns None unless the fit is regular, and R's."""
    p, n = columns.shape
    block = create_block(buffer, n, p)
    for j in range(p + 1):
        for i in range(n):
            block.array[X + j, i] = columns[j, i] if j < p else y[i]
    for i in range(len(weights)):
        if weights[i] == 0.0:
            return None
    is_regular, block, prior_factor, start = preprocess_block(block, weights, are_case_weights)
    if not is_regular:
        return None
    fit = run_irls(block, options, start, 0.0, start)
    has_departed = fit.has_tiny_units or fit.false_convergence_iteration > 0
    if has_departed or not (fit.converged and is_regular_result(fit)):
        return None
    wresid, w = block.array[RESIDUAL, :n], block.array[WEIGHT, :n]
    iterates = fit.coefficients, fit.previous_coefficients, fit.conv, fit.scale_path
    return fit.scale, fit.is_aliased, (*iterates, prior_factor, wresid, w)


def fit_small_problem(
    data: ModelData, options: IrlsOptions, are_case_weights: bool
) -> tuple[ModelData, FitResult] | None:
    """Return what `fit_model` would for IRLS from least squares, or None for any irregular fit."""
    x, y = np.array(data.x, np.float64, order="F"), np.array(data.y, np.float64)
    buffer, loss = np.empty(compute_buffer_size(*x.shape)), options.loss
    weights = _NO_WEIGHTS if data.weights is None else data.weights
    if isinstance(loss, PythonPsi):
        block = create_block(buffer, *x.shape)
        callback = Callback(lambda scale: store_python_weights(block, loss, scale))
        options = options._replace(loss=Loss(family=CALLBACK, c=callback.address))
        with np.errstate(all="ignore"):
            values = _load_and_fit(buffer, x.T, y, weights, are_case_weights, options)
        if callback.errors:
            raise callback.errors.pop()
    else:
        values = _load_and_fit(buffer, x.T, y, weights, are_case_weights, options)
    if values is None:
        return None
    s, is_aliased, (coefficients, previous, conv, scale_path, prior_factor, wresid, w) = values
    result = FitResult(
        coefficients=coefficients,
        previous_coefficients=previous,
        is_aliased=is_aliased,
        s=s,
        wresid=wresid,
        w=w,
        is_used=None,
        prior_r_factor=prior_factor[:, :-1],
        psi=loss if isinstance(loss, PythonPsi) else Psi(loss=loss),
        conv=conv,
        scale_path=scale_path,
        converged=True,
        subset_search=None,
        other_scales={},
        r_differences={},
    )
    return data._replace(x=x, y=y), result
