"""Checks of one result of `lmrob` against its equations, in plain NumPy."""

from typing import Any

import numpy as np

from pyrlm.parity.case import Case, Result
from pyrlm.parity.checks import CHECK_TOLERANCE, require_conditions
from pyrlm.parity.equations import EPSILON
from pyrlm.parity.lmrob_equations import LmrobProblem
from pyrlm.parity.r_functions import replay_case
from pyrlm.parity.tolerances import ResultPair
from pyrlm.psi import Psi

_MAX_STEP = 1e-3  # in scales: the move of one more iteration from a converged estimate
_MAX_UNCONVERGED_LOSS_ERROR = 1e-2
# The search starts its refinements from a scale that is not the candidate's M-scale.
_MAX_CANDIDATE_RATIO = 1.05
OLD_ZERO_TOLERANCE = 1e-10
CONVERGENCE_CONDITIONS = (
    "the S scale solves its equation",
    "the S estimate is a fixed point",
    "the last slot is no better",
    "the M estimate is a fixed point",
)


def check_residuals(problem: LmrobProblem) -> ResultPair:
    """Check the residuals and fitted values. After an S stage they may be those of any slot."""
    case, result = problem.case, problem.result
    residuals = case.y - case.x @ np.nan_to_num(result["coefficients"])
    if "iter" not in result and result["s"] > 0:
        residuals[problem.rows] = result["start_residuals"] / problem.roots
    required = {"residuals": residuals, "fitted_values": case.y - residuals}
    required["rank"] = int(problem.is_kept.sum())
    bound = problem.roundoff + 4 * EPSILON * np.abs(case.y)
    return problem.build_check(required, residuals=bound, fitted_values=bound)


def check_s_stage(problem: LmrobProblem) -> ResultPair:
    """Check that a converged S estimate is a local minimum, and no worse than the last slot."""
    result, scale = problem.result, np.float64(problem.result["start_scale"])
    last_fit = problem.y - result["start_residuals"]
    q, _ = np.linalg.qr(problem.x)
    misfit = np.abs(last_fit - q @ (q.T @ last_fit)).max()
    roundoff = problem.roundoff + 1e3 * EPSILON * np.abs(problem.y).max()
    conditions = {
        "the S residuals are those of a fit": misfit <= CHECK_TOLERANCE * scale + roundoff
    }
    if "iter" not in result and not result["converged"]:
        return require_conditions(problem.case, conditions)
    slack = _MAX_STEP / 10 + problem.roundoff / scale + 1e3 * problem.estimator.control.refine_tol
    if any("find_scale() did not converge" in text for text in result["warnings"]):
        slack += _MAX_UNCONVERGED_LOSS_ERROR
    residuals = problem.compute_residuals(result["start_coefficients"])
    step = problem.measure_step(problem.estimator.chi_loss, residuals, scale)
    loss, last_loss = (
        problem.compute_mean_loss(each, scale) for each in (residuals, result["start_residuals"])
    )
    conditions["the S scale solves its equation"] = abs(loss - 1) <= slack
    conditions["the S estimate is a fixed point"] = step <= _MAX_STEP + slack
    conditions["the last slot is no better"] = 1 - slack <= last_loss
    return require_conditions(problem.case, conditions)


def check_s_search(problem: LmrobProblem) -> list[ResultPair]:
    """Check that no candidate of the search has a smaller scale than a converged S estimate."""
    result = problem.result
    if not (result.get("start_scale") and ("iter" in result or result["converged"])):
        return []
    scale = (result["start_scale"] - problem.roundoff) / _MAX_CANDIDATE_RATIO
    is_lowest = scale <= 0 or not any(
        problem.compute_mean_loss(each, scale) < 1 for each in problem.iterate_candidates()
    )
    return [require_conditions(problem.case, {"no subset has a smaller S scale": is_lowest})]


def check_final_scale(problem: LmrobProblem) -> ResultPair:
    """Check the scale, which only a D stage changes, and the standard errors of ``.vcov.w``."""
    result, method, tau = problem.result, problem.estimator.control.method, None
    required: Result = {"s": problem.start[1]}
    error = problem.roundoff / result["s"]
    if "D" in method and (result["converged"] or result["s"] != required["s"]):
        residuals = problem.residuals if method.endswith("D") else problem.repeat_m_stage()
        required["s"], tau = problem.repeat_d_stage(residuals)
        # A corrected default ends its first M stage by another criterion than R's.
        error += 10 * problem.estimator.control.rel_tol + _MAX_STEP * ("is_default" in result)
    if result["converged"] and not problem.uses_avar1:
        required["std_errors"] = problem.compute_weighted_errors(tau)
    return problem.build_check(required, **{name: error * required[name] for name in required})


def check_later_stages(problem: LmrobProblem) -> list[ResultPair]:
    """Check the weights, the estimating equation, and what follows from the S estimate."""
    result, case = problem.result, problem.case
    scale, loss, noise = result["s"], problem.final_loss, problem.roundoff / result["s"]
    residuals = problem.residuals if "iter" in result else result["start_residuals"]
    if "iter" in result and problem.estimator.control.method.endswith("D"):
        # A final D stage keeps the weights of the M stage.
        scale = problem.start[1]
    weights = problem.expand_rows(Psi(loss=loss)(residuals / scale))
    checks = [problem.build_check({"w": weights}, w=noise)]
    if result["converged"] and "r_squared" in result:
        r_squared = {"r_squared": problem.compute_r_squared()}
        checks.append(problem.build_check(r_squared, r_squared=noise))
    if "iter" not in result:
        start = {"coefficients": result["start_coefficients"], "s": result["start_scale"]}
        if not result["converged"]:
            start["std_errors"] = np.full(len(problem.is_kept), np.nan)
        else:
            start["std_errors"] = problem.compute_weighted_errors()
        return [*checks, problem.build_check(start)]
    if result["converged"]:
        max_step = _MAX_STEP + noise + 1e4 * problem.estimator.control.rel_tol * (noise < 1e-9)
        is_fixed = problem.measure_step(loss, residuals, scale) <= max_step
        checks.append(
            require_conditions(problem.case, {"the M estimate is a fixed point": is_fixed})
        )
    checks.append(check_final_scale(problem))
    if "start_scale" not in result:
        return checks
    # The equations do not determine the iteration count, or the fields of an unconverged chain.
    fields = ["coefficients", "s", "iter", "converged"]
    if problem.uses_avar1 and result["converged"]:
        errors = {"std_errors": problem.compute_avar1_errors(result["start_residuals"])}
        bound = problem.bound_std_errors() + noise * result["std_errors"]
        checks.append(problem.build_check(errors, std_errors=bound))
    else:
        fields.append("std_errors")
    init = {
        "coefficients": np.nan_to_num(result["start_coefficients"]),
        "scale": result["start_scale"],
    }
    repeated = replay_case(case, init=init, cov=None, strict_r=not result.get("is_default"))
    required = {name: repeated.get(name) for name in fields if name in result}
    return [
        *checks,
        problem.build_check(required if "error" not in repeated else {"error": "none"}),
    ]


def check_exact_fit(problem: LmrobProblem) -> ResultPair:
    """Check that over half the residuals are 0, by R's tolerance, and that no other has weight."""
    result = problem.result
    tolerance = problem.estimator.control.zero_tol * np.abs(problem.y).mean()
    is_zero, w = np.abs(problem.residuals) <= 10 * tolerance, result["w"][problem.rows]
    errors = result["std_errors"]
    return require_conditions(problem.case, {
        "half the residuals are 0": 2 * is_zero.sum() > len(is_zero),
        "only zero residuals have weight": ((w == 0) | ((w == 1) & is_zero)).all(),
        "the standard errors are 0 or NaN": not np.nan_to_num(errors).any(),
    })  # fmt: skip


def find_old_zeros(problem: LmrobProblem) -> Any:
    """Return which residuals of the coefficients are 0 by the test of robustbase before 0.99-0."""
    residuals = problem.compute_residuals(problem.result["coefficients"])
    return np.abs(residuals) <= OLD_ZERO_TOLERANCE + problem.roundoff


def check_old_result(case: Case, result: Result) -> list[ResultPair]:
    """As `check_result`, for a result of robustbase before 0.99-0."""
    problem = LmrobProblem(case=case, result=result)
    if result["s"] > 0:
        return check_result(case, result)
    conditions = {
        "half the residuals are 0": find_old_zeros(problem).mean() > 0.5,
        "the standard errors are 0 or NaN": not np.nan_to_num(result["std_errors"]).any(),
    }
    return [check_residuals(problem), require_conditions(case, conditions)]


def check_result(case: Case, result: Result) -> list[ResultPair]:
    """Check every field that the equations determine."""
    problem = LmrobProblem(case=case, result=result)
    if result["s"] == 0:
        return [check_residuals(problem), check_exact_fit(problem)]
    checks = [check_residuals(problem), *check_later_stages(problem)]
    return [*checks, check_s_stage(problem)] if "start_scale" in result else checks
