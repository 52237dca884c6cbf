"""Compare the fits of the user's Python program with the recorded R calls."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyrlm.parity.case import Case, Result, load
from pyrlm.parity.causes import find_call_cause, find_data_cause
from pyrlm.parity.comparison import Comparison, compare_case, make_comparison
from pyrlm.parity.pairing import pair_calls
from pyrlm.parity.python_fits import PythonFit, describe_fit
from pyrlm.parity.r_functions import find_function, find_obstacle, replay_case
from pyrlm.parity.tolerances import ResultPair

# These are effects of the call, and a fit does not keep them.
UNOBSERVED_FIELDS = ("warnings", "next_uniform")


def compare_port(
    cases: Sequence[Case], fits: Sequence[PythonFit], advance: Callable[[int], Any]
) -> tuple[list[Comparison], tuple[str, ...]]:
    """Return a comparison for each case, and the call site of each fit that has no case."""
    pairs, comparisons = pair_calls(cases, fits), []
    for index, case in enumerate(cases):
        if index in pairs:
            comparisons.append(compare_fit(case, fits[pairs[index]]))
        elif obstacle := find_obstacle(case):
            comparisons.append(make_comparison(case, "not replayed", notes=(obstacle,)))
        else:
            advice = "port this call, or skip its case by name"
            comparisons.append(make_comparison(case, "not ported", notes=(f"to fix it: {advice}",)))
        advance(1)
    paired = set(pairs.values())
    extra_fits = (fit for index, fit in enumerate(fits) if index not in paired)
    return comparisons, tuple(str(fit.source or "an unknown line") for fit in extra_fits)


def compare_fit(case: Case, fit: PythonFit) -> Comparison:
    """Compare the user's own result with R's, and name the first cause if they differ."""

    def refit(**options: Any) -> Result:
        return replay_case(case, **options) if options else fit.read_result(case)

    python_source = str(fit.source) if fit.source else None
    with np.errstate(all="ignore"):
        cause = None if find_obstacle(case) else find_data_cause(case, fit)
        if cause is None:
            comparison = compare_case(case, refit, UNOBSERVED_FIELDS)
            if _is_due_to_call(case, fit, comparison):
                cause = find_call_cause(case, fit)
    if cause is None:
        return dataclasses.replace(comparison, python_source=python_source)
    notes = f"{cause.kind}: {cause.description}", f"to fix it: {cause.advice}"
    return make_comparison(
        case, "differs", notes=notes, cause=cause.kind, python_source=python_source
    )


def _is_due_to_call(case: Case, fit: PythonFit, comparison: Comparison) -> bool:
    """Whether `fit` fails or needs an exclusion, where R's options and seed do not."""
    if comparison.status in ("agrees", "R is wrong", "not replayed"):
        return False
    baseline = compare_case(case)
    if not baseline.ok or baseline.status == comparison.status:
        return False
    if not comparison.ok:
        return True
    # Roundoff in the user's data can also require an exclusion, so repeat R's call on those data.
    x = fit.x[:, fit.x.shape[1] - case.x.shape[1] :]  # without the intercept that lqs adds
    repeated = replay_case(case, x=x, y=fit.y)
    pair = ResultPair(case=case, expected=repeated, actual=fit.read_result(case))
    return not pair.drop(*UNOBSERVED_FIELDS).compare().ok


def assert_matches_case(fit: Any, case: Case | str | os.PathLike[str]) -> Comparison:
    """Raise an ``AssertionError`` that names the cause, unless `fit` has R's inputs and result.

    Parameters
    ----------
    fit : Fit, LqsFit or LmrobFit
        Your own fit, from your own data.
    case : Case or path
        The recorded R call.

    Examples
    --------
    >>> import pyrlm.parity
    >>> phones = pyrlm.datasets.load("phones")
    >>> fit = pyrlm.rlm("calls ~ year", phones, method="MM")
    >>> pyrlm.parity.assert_matches_case(fit, pyrlm.parity.EXAMPLE).status
    'agrees'
    """
    __tracebackhide__ = True
    if (function := find_function(fit)) is None:
        raise TypeError(f"'fit' must be one fit, such as fits[0], not a {type(fit).__name__}")
    python_fit = describe_fit(function, fit.get_inputs(), None, None, fit, {})
    comparison = compare_fit(case if isinstance(case, Case) else load(case), python_fit)
    if not comparison.ok:
        raise AssertionError(str(comparison))
    return comparison
