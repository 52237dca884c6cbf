"""For each name in ``fit.r_differences``: how the default result is verified without the solver.

To add a departure, add an entry to `DEPARTURES`. A name that has none fails verification.

If the case holds R's result of a corrected call under that name (`reference_calls` in
recorder.R), the default must equal it. Otherwise it must satisfy the equations of `Model`.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyrlm.parity import checks, departure_checks
from pyrlm.parity.case import Case, Result
from pyrlm.parity.equations import Model
from pyrlm.parity.tolerances import ROW_FIELDS, SEARCH_FIELDS, ResultPair


class Departure(NamedTuple):
    """One way in which the default differs from R."""

    description: str
    model_changes: Mapping[str, Any] = {}
    """The fields of `Model` that differ from R's, such as ``{"covariance": "XtWX"}``."""
    keeps_search: bool = True
    """Whether the subset search, and so the random stream, equal those of ``strict_r=True``."""
    max_step: float | None = None
    """None if the default runs R's iterations to R's stopping rule. Otherwise one more iteration
    may move the fitted values by this times the scale, or by 10 `acc` times it if that is more."""
    check: Callable[[Model, Result, Result], Sequence[ResultPair]] | None = None
    """Further checks of the default and strict results, made with `checks.build_check`."""
    select_rows: Callable[[Case], Any] | None = None
    """The indices of the rows that R's corrected call fits, if not all."""
    may_raise: Callable[[Model], bool] | None = None
    """Whether the data justify an error by default, where R returns a fit."""
    options: Mapping[str, Any] = {}
    """The options that R's corrected call adds."""
    restate: Callable[[Case, Result], tuple[Case, Callable[[Result], Result]] | None] | None = None
    """Given the default result: a case without this departure that has the same result, with R's
    result if that is known, and a converter to its rows. None if there is no such case."""


def _is_underdetermined(model: Model) -> bool:
    """Whether too few rows remain for the estimator. MM needs two for each coefficient."""
    n, p = model.x.shape
    if n <= max(p * (1 + model.is_mm), model.search["quantile"]) or model.case_weights.sum() <= p:
        return True
    return bool(model.invert_factor(np.ones(n))[0].shape[1] < p)


def _check_rejected_leverage(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that XtWX exceeds XtX by the factor that justifies it."""
    if "std_errors" not in default:
        return []
    arguments = default["wresid"][model.rows], default["s"], np.isnan(default["coefficients"])
    r_errors = dataclasses.replace(model, covariance="XtX").compute_std_errors(*arguments)
    is_material = np.nanmax(default["std_errors"] / r_errors) > 1.5 * (1 - 1e-6)
    return [] if is_material else [checks.build_check(model, default, {"std_errors": r_errors})]


def _check_zero_scale(model: Model, default: Result, strict: Result) -> list[ResultPair]:
    """Check that the scale is 0, and that the standard errors are NaN for a nonzero residual."""
    coefficients, required = default["coefficients"], dict[str, Any](s=0.0)
    if "std_errors" in default:
        largest = np.abs(model.compute_residuals(coefficients)).max()
        is_exact = largest <= model.compute_roundoff(coefficients)
        required["std_errors"] = np.full(len(coefficients), 0.0 if is_exact else np.nan)
    return [checks.build_check(model, default, required)]


DEPARTURES = {
    "rejected leverage": Departure(
        description="R's standard errors count rows of high leverage that the fit rejected",
        model_changes={"covariance": "XtWX"},
        check=_check_rejected_leverage,
    ),
    "zero scale": Departure(
        description="R's standard errors are about 0, although some residuals are not",
        check=_check_zero_scale,
    ),
    "false convergence": Departure(
        description="R reports convergence while its estimates are still changing",
        max_step=0.0,
    ),
    "iteration limit": Departure(
        description="R's 20 iterations end over half a standard error from the solution",
        max_step=0.0,
        check=departure_checks.check_iteration_limit,
        options={"maxit": 500},
    ),
    "small level": Departure(
        description="R's MM fits a small factor level to its outliers",
        max_step=0.0,
        check=departure_checks.check_lower_loss,
    ),
    "case weights": Departure(
        description="R's start and scale of MM ignore the case weights",
        model_changes={"has_weighted_start": True},
        keeps_search=False,
        max_step=0.0,
        check=departure_checks.check_s_start,
        restate=departure_checks.repeat_rows,
    ),
    "singular subsets": Departure(
        description="R stops, as all the subsets of its search are singular",
        keeps_search=False,
        max_step=0.0,
        check=departure_checks.check_singular_search,
    ),
    "tiny units": Departure(
        description="R stops early, as the residuals are under the floor of its stopping criterion",
        model_changes={"conv_floor": 0.0},
    ),
    "zero weights": Departure(
        description="R counts rows of weight zero as perfect fits",
        model_changes={"drops_zero_weights": True},
        keeps_search=False,
        select_rows=lambda case: Model(case=case, drops_zero_weights=True).rows,
        may_raise=_is_underdetermined,
    ),
}


def build_model(case: Case, names: Sequence[str]) -> Model:
    changes = {k: v for name in names for k, v in DEPARTURES[name].model_changes.items()}
    return Model(case=case, **changes)


def check_default(
    case: Case, names: Sequence[str], default: Result, strict: Result
) -> list[ResultPair]:
    """Check the `default` result, which has the departures `names`, against the equations."""
    model, departures = build_model(case, names), [DEPARTURES[name] for name in names]
    if "error" in default:
        if any(departure.may_raise and departure.may_raise(model) for departure in departures):
            return []
        return [ResultPair(case=case, expected={}, actual=default, labels=("R", "pyrlm"))]
    max_steps = [departure.max_step for departure in departures if departure.max_step is not None]
    if max_steps and default["s"] != 0:
        pairs = _check_continued_fit(model, default, max(max_steps))
    else:
        pairs = checks.check_result(model, default)
    if "error" not in strict and all(departure.keeps_search for departure in departures):
        pairs.append(compare_with_strict(case, default, strict).select(*SEARCH_FIELDS, "warnings"))
    for departure in departures:
        pairs += departure.check(model, default, strict) if departure.check else []
    return pairs


def compare_with_strict(case: Case, default: Result, strict: Result) -> ResultPair:
    """Pair both results, without the warnings about convergence, which the default may reach."""
    expected, actual = (
        result | {"warnings": [text for text in result["warnings"] if "converge" not in text]}
        for result in (strict, default)
    )
    labels = ("strict_r=True", "the default")
    return ResultPair(case=case, expected=expected, actual=actual, labels=labels)


def _check_continued_fit(model: Model, result: Result, max_step: float) -> list[ResultPair]:
    """Check a fit that went past R's stopping rule, from R's start or after a restart."""
    pairs = [checks.check_derived_fields(model, result), checks.check_last_solve(model, result)]
    if "crit" in result:
        pairs.append(checks.check_search(model, result))
    iterations = checks.check_iterations(model, result)
    if is_continued := iterations.compare().ok:
        pairs.append(iterations)
    if result["converged"] or not is_continued:
        max_step = max(max_step, 10 * model.case.options.get("acc", 1e-4))
        # After a restart, `conv` holds the moves of the fitted values in units of the scale.
        if not is_continued:
            last = {"conv": result["conv"][-1:]}
            max_last = max_step if result["converged"] else 1.0
            required = {"conv": np.zeros_like(last["conv"])}
            pairs.append(checks.build_check(model, result | last, required, conv=max_last))
            max_step = max_step if result["converged"] else 10 * last["conv"].max(initial=max_step)
        pairs.append(checks.check_estimating_equations(model, result, max_step))
    return pairs


def build_reference_case(case: Case, name: str) -> tuple[Case, Callable[[Result], Result]]:
    """Return the case of R's corrected call, and a function that maps a result to its rows."""
    case = dataclasses.replace(case, options=case.options | dict(DEPARTURES[name].options))
    reference = dataclasses.replace(case, result=case.references[name], references={})
    select_rows = DEPARTURES[name].select_rows
    if select_rows is None:
        return reference, dict
    rows = select_rows(case)

    def select_result_rows(result: Result) -> Result:
        selected = result | {field: result[field][rows] for field in ROW_FIELDS if field in result}
        if "bestone" in result:
            positions = {row + 1: position + 1 for position, row in enumerate(rows)}
            selected["bestone"] = [positions.get(row, 0) for row in result["bestone"]]
        return selected

    options = case.options | ({"w": case.options["w"][rows]} if "w" in case.options else {})
    weights = None if case.weights is None else case.weights[rows]
    data = {"x": case.x[rows], "y": case.y[rows], "weights": weights, "options": options}
    return dataclasses.replace(reference, **data), select_result_rows
