"""The departure "iteration limit": IRLS continues where R's default `maxit` ends it too early."""

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import restore_iteration
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee
from pyrlm.solvers.irls import IrlsOptions, IrlsResult, run_irls
from pyrlm.solvers.standardized_difference import measure_difference

R_MAXIT, EXTENDED_MAXIT = 20, 500
_MAX_IMMATERIAL_DIFFERENCE = 0.5  # standard errors


def make_continuation_options(options: IrlsOptions) -> IrlsOptions:
    """Return the options of the iterations after R's. `maxit` is 0 if none are allowed."""
    return options._replace(maxit=(EXTENDED_MAXIT - options.maxit) * options.can_exceed_maxit)


def extend_default_maxit(options: IrlsOptions) -> IrlsOptions:
    """Return the options of a run that R has no counterpart to. A given `maxit` still holds."""
    maxit = EXTENDED_MAXIT if options.can_exceed_maxit else options.maxit
    return options._replace(maxit=maxit, can_exceed_maxit=False)


@jit_callee
def is_material_continuation(
    backend: AnyBackend, prior_factor: FloatArray, stopped: IrlsResult, continued: IrlsResult
) -> bool:
    """Return whether `continued`, whose residuals `backend` holds, should replace `stopped`."""
    if not (continued.converged or continued.false_convergence_iteration):
        return False
    difference = measure_difference(backend, prior_factor, continued, stopped.coefficients)
    return difference > _MAX_IMMATERIAL_DIFFERENCE


def continue_past_maxit(
    backend: AnyBackend, options: IrlsOptions, prior_factor: FloatArray, stopped: IrlsResult
) -> IrlsResult:
    """Continue the unconverged `stopped`. Return it unchanged unless the difference is material.

    After a false convergence the result is not R's in any case, so it always continues.
    """
    options, count = make_continuation_options(options), len(stopped.conv)
    options = options._replace(false_convergence_iteration=stopped.false_convergence_iteration)
    has_departed = stopped.false_convergence_iteration > 0
    fit, scale = stopped.coefficients, stopped.scale
    continued = run_irls(backend, options, fit, scale, fit)
    if not (has_departed or is_material_continuation(backend, prior_factor, stopped, continued)):
        restore_iteration(backend, stopped.loss, scale, stopped.previous_coefficients, fit)
        return stopped
    false_iteration = continued.false_convergence_iteration
    return continued._replace(
        is_aliased=continued.is_aliased if len(continued.conv) else stopped.is_aliased,
        conv=np.concatenate([stopped.conv, continued.conv]),
        scale_path=np.concatenate([stopped.scale_path, continued.scale_path]),
        false_convergence_iteration=stopped.false_convergence_iteration
        or (false_iteration and count + false_iteration),
        has_tiny_units=stopped.has_tiny_units or continued.has_tiny_units,
        has_exceeded_maxit=not has_departed,
        r_coefficients=stopped.r_coefficients,
        r_scale=stopped.r_scale,
    )
