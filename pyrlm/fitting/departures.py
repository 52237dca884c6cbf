"""The names and warning messages of a fit's departures from R."""

from pyrlm.backends.memory import adapt_to_loss
from pyrlm.estimators.base import EstimatorResult, Problem
from pyrlm.solvers.irls import IrlsResult
from pyrlm.solvers.iteration_limit import EXTENDED_MAXIT, R_MAXIT
from pyrlm.solvers.standardized_difference import measure_difference


def describe_departures(
    result: EstimatorResult, problem: Problem, dropped_count: int
) -> dict[str, str]:
    """Return the `r_differences` of a fit that dropped `dropped_count` rows which R would keep."""
    irls = result.irls
    false_iteration = irls.false_convergence_iteration
    departures = describe_flags(false_iteration, irls.has_tiny_units, dropped_count)
    if irls.has_exceeded_maxit:
        departures["iteration limit"] = (
            f"R fails to converge in {R_MAXIT} steps. This fit continued"
            f"{_describe_size(irls, problem)}{_describe_r_call(result)}"
        )
        if false_iteration:
            departures["false convergence"] = (
                f"with a larger maxit, {departures['false convergence']}"
            )
    elif false_iteration:
        departures["false convergence"] += _describe_size(irls, problem) + _describe_r_call(result)
    return departures | dict(result.departures) if result.departures else departures


def describe_flags(
    false_convergence_iteration: int, has_tiny_units: bool, dropped_count: int
) -> dict[str, str]:
    """Return the messages that need no residuals. Pickles of format 1 store these arguments."""
    departures = {}
    if false_convergence_iteration:
        departures["false convergence"] = (
            f"R would stop after iteration {false_convergence_iteration} and report convergence, "
            "while the estimates are still changing. This fit continued"
        )
    if has_tiny_units:
        departures["tiny units"] = (
            "these data are in tiny units. R's convergence criterion has a fixed floor of 1e-20, "
            "which would stop it too early"
        )
    if dropped_count:
        departures["zero weights"] = (
            f"{dropped_count} rows of weight 0 are excluded from this fit. R would keep them, "
            "which distorts the scale and the standard errors"
        )
    return departures


def _describe_size(irls: IrlsResult, problem: Problem) -> str:
    """Return a clause that compares `irls` with the iterate at which R stops."""
    if irls.scale == 0:
        return " to an exact fit"
    backend = adapt_to_loss(problem.backend, irls.loss)
    difference = measure_difference(backend, problem.prior_factor, irls, irls.r_coefficients)
    clause = f": a coefficient moved by {difference:.3g} standard errors"
    if irls.r_scale == irls.scale:
        return clause
    unit = problem.backend.column_scales[-1]
    return f"{clause}, and s from {irls.r_scale * unit:.4g} to {irls.scale * unit:.4g}"


def _describe_r_call(result: EstimatorResult) -> str:
    """Return a sentence with the arguments under which R ends at `result`, if there are any."""
    irls = result.irls
    if irls.scale == 0 or "small level" in result.departures:
        return ""
    if irls.has_restarted:
        return ". In R: acc = 0 and a large maxit approach it"
    if irls.false_convergence_iteration:
        return f". In R: acc = 0, maxit = {len(irls.conv)}"
    return f". In R: maxit = {EXTENDED_MAXIT}"
