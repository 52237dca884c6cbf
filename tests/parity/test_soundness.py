"""No excused status lets a wrong field pass, on R's side or on pyrlm's."""

import copy
import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest

from pyrlm.parity import load
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.departures import DEPARTURES
from pyrlm.parity.r_functions import replay_case
from r_reference.random_calls import make_near_exact_case, make_random_case

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
DEPARTURE_FEATURES = [name.replace(" ", "-") for name in DEPARTURES]
EXCUSED_FEATURES = ["exact-fits", "open-levels", "lost-columns", "ties", "stale-scale", "roundoff"]

# R's values of these fields are roundoff error or belong to other columns, and the data do not
# determine them. The report must list them as not compared.
UNVERIFIABLE_IN_R = {"exact fit": {"conv"}, "lost column": {"std_errors"}}


def parametrize_cases(features):
    paths = [path for feature in features for path in sorted((CASES / feature).glob("*.json"))]
    return pytest.mark.parametrize("path", paths, ids=[f"{p.parent.name}/{p.stem}" for p in paths])


def load_with_and_without_references(path):
    case = load(path)
    return [case] + [dataclasses.replace(case, references={})] * bool(case.references)


def corrupt(case, field, value):
    """Return a wrong value of the field's type, far outside any roundoff bound."""
    if field == "warnings":
        return [*value, "an unexpected warning"]
    if field == "error":
        return "an unexpected error"
    if field == "bestone":
        # Another subset of an exact fit is as right as this one, so include the largest residual.
        residuals = case.result.get("residuals", replay_case(case).get("residuals"))
        return [int(np.abs(np.nan_to_num(residuals)).argmax()) + 1] * len(value)
    if isinstance(value, bool | np.bool_):
        return not value
    if field in ("rank", "sing"):
        return value + 1
    if field == "next_uniform":
        return value / 2
    if np.size(value) == 0:
        return np.array([0.5])
    unit = 1 if field in ("w", "conv") else np.median(np.abs(case.y)) or 1
    return 3 * np.nan_to_num(value) + unit ** (2 if field == "crit" else 1) * 0.5 + 2 * unit


def replay_corrupted(case, field, only_default=False, **options):
    result = replay_case(case, **options)
    if field in result and not (only_default and options.get("strict_r")):
        result[field] = corrupt(case, field, result[field])
    return result


@parametrize_cases(EXCUSED_FEATURES + DEPARTURE_FEATURES)
def test_corrupting_any_field_of_r_fails(path):
    case = load(path)
    comparison = compare_case(case)
    assert comparison.ok
    unverifiable = UNVERIFIABLE_IN_R.get(comparison.status, set()) & {*comparison.not_compared}
    if "error" in case.result and comparison.status != "agrees":
        unverifiable = {"warnings"}
    passing = {
        field
        for field, value in case.result.items()
        if compare_case(
            dataclasses.replace(case, result=case.result | {field: corrupt(case, field, value)})
        )
    }
    assert passing <= unverifiable


@parametrize_cases(EXCUSED_FEATURES + DEPARTURE_FEATURES)
def test_corrupting_any_field_of_pyrlm_fails(path):
    case = load(path)
    comparison = compare_case(case)
    passing = {
        field
        for field in replay_case(case).keys() - {"r_differences"}
        if compare_case(case, functools.partial(replay_corrupted, case, field))
    }
    # Without R's value, nothing but the solver determines these.
    assert passing <= {"conv", "sing", "next_uniform", "warnings"} & {*comparison.not_compared}


@parametrize_cases(DEPARTURE_FEATURES)
def test_corrupting_any_field_of_the_default_alone_fails(path):
    for case in load_with_and_without_references(path):
        assert_corrupted_default_fails(case)


def assert_corrupted_default_fails(case):
    comparison = compare_case(case)
    assert comparison.ok
    assert comparison.independent_checks
    passing = {
        field
        for field in replay_case(case).keys() - {"r_differences"}
        if compare_case(case, functools.partial(replay_corrupted, case, field, only_default=True))
    }
    # The equations do not determine the history of a restart, or a search on other rows.
    unverifiable = {"conv"} - {name.split()[0] for name in comparison.independent_checks}
    if not case.references and not all(
        DEPARTURES[d].keeps_search for d in comparison.r_differences
    ):
        unverifiable |= {"sing", "next_uniform", "warnings"}
    assert passing <= unverifiable


@parametrize_cases(DEPARTURE_FEATURES)
def test_a_self_consistent_wrong_default_fails(path):
    for case in load_with_and_without_references(path):
        assert_self_consistent_wrong_default_fails(case)


def assert_self_consistent_wrong_default_fails(case):
    """The right fit of 100 y + 1000 scale units, and R's own wrong result, are not the default."""
    default, strict = replay_case(case), replay_case(case, strict_r=True)
    shifted = replay_case(case, y=100 * case.y + 1000 * strict.get("s", default["s"]))
    candidates = [shifted]
    r_coefficients = strict.get("coefficients", default["coefficients"])  # R may give an error
    if not np.allclose(r_coefficients, default["coefficients"], rtol=1e-3, atol=0):
        candidates.append(strict)
    for wrong in candidates:
        wrong = wrong | {"r_differences": default["r_differences"]}

        def refit(wrong=wrong, **options):
            return replay_case(case, **options) if options else copy.deepcopy(wrong)

        assert compare_case(case, refit).status == "differs"


@pytest.mark.parametrize(
    ("field", "factor"), [("s", 1.001), ("std_errors", 1.01), ("w", 0.99), ("converged", False)]
)
def test_a_large_offset_excuses_only_its_roundoff(field, factor):
    """With y near 1.7e9 and s near 1, roundoff explains a relative error of 4e-5."""
    (path,) = CASES.glob("roundoff/*method-M.json")
    case = load(path)
    comparison = compare_case(case)
    assert comparison.status == "exact fit"
    assert 1e-5 < comparison.tolerances["s"] < 1e-4
    case.result[field] = factor and case.result[field] * factor
    assert compare_case(case).status == "differs"


@pytest.mark.live
@pytest.mark.usefixtures("r")
@pytest.mark.parametrize(
    ("make_case", "index"),
    [(make_near_exact_case, 312), (make_random_case, 7851), (make_random_case, 10463)],
    ids=["tied S starts", "chaotic path", "R stops at a lost column"],
)
def test_corrupting_a_rare_excused_case_fails(make_case, index):
    case = make_case(index)
    assert compare_case(case)
    for field in ("coefficients", "s", "scale", "std_errors", "residuals", "w"):
        if field in replay_case(case):
            assert not compare_case(case, functools.partial(replay_corrupted, case, field)), field
        if field in case.result:
            result = case.result | {field: corrupt(case, field, case.result[field])}
            assert not compare_case(dataclasses.replace(case, result=result)), field


def test_a_departure_without_an_independent_check_fails():
    case = load(CASES / "huber/stackloss.json")
    comparison = compare_case(case, lambda **_: replay_case(case) | {"r_differences": ("new",)})
    assert comparison.status == "differs"
    assert "'new' from R has no independent check" in str(comparison)


def test_an_error_by_default_needs_too_few_rows_of_positive_weight():
    case = dataclasses.replace(load(min((CASES / "zero-weights").iterdir())), references={})

    def refit(**options):
        return replay_case(case, **options) if options else {"error": "singular", "warnings": []}

    assert compare_case(case, refit).status == "differs"


def test_an_exact_fit_with_a_departure_reports_both_results():
    (path,) = (CASES / "stale-scale").iterdir()
    comparison = compare_case(load(path))
    assert comparison.status == "exact fit"
    assert comparison.r_differences == ("false convergence", "zero scale")
    assert comparison.differences["s"] < 1e-8 < comparison.default_differences["s"]
    assert "The default against R" in str(comparison)


def test_fields_that_were_not_compared_are_shown():
    comparison = compare_case(load(CASES / "exact-fits/line-huber.json"))
    assert "std_errors" in comparison.not_compared
    assert "std_errors" not in comparison.differences
    assert "std_errors            not compared" in str(comparison)
