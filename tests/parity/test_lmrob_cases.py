"""`lmrob` against robustbase's frozen results, and the soundness of each excused status."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest

import pyrlm
from pyrlm.parity import assert_matches_case, load, verify
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.lmrob_rules import DEPARTURES
from pyrlm.parity.r_functions import R_FUNCTIONS, replay_case

DIRECTORY = Path(__file__).parents[2] / "fixtures/cases-lmrob"
CASES = {f"{path.parent.name}/{path.stem}": load(path) for path in sorted(DIRECTORY.glob("*/*"))}

# Which of two tied candidates comes last depends on the processor, in R too.
ORDINARY_STATUSES = {"agrees", "slot order"}
STATUSES = {
    "unstable": {*ORDINARY_STATUSES, "equal minima", "ill-conditioned covariance", "R is wrong"},
    "exact-fits": {"agrees", "exact fit", "R is wrong"},
    "false-exact-fit": {"exact fit", "R is wrong"},
    "s-residuals": {"R is wrong", "slot order"},
    "false-convergence": {"exact fit", "R is wrong"},
}
EXCUSED = [name for name in CASES if name.split("/")[0] in STATUSES]


@functools.cache
def compare(name):
    return compare_case(CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    comparison, statuses = compare(name), STATUSES.get(name.split("/")[0], ORDINARY_STATUSES)
    if comparison.r_differences == ("S residuals",):
        statuses = {*statuses, "R is wrong"}
    assert comparison.status in statuses, str(comparison)


def test_cases_cover_every_option_and_departure():
    assert len(CASES) >= 150
    assert {key for case in CASES.values() for key in case.options} == {
        *R_FUNCTIONS["lmrob"].options
    }
    assert {each for name in CASES for each in compare(name).r_differences} == {*DEPARTURES}
    assert sum(compare(name).status == "agrees" for name in CASES) >= 150


def corrupt(field, value):
    if field == "warnings":
        return [*value, "an unexpected warning"]
    if isinstance(value, bool | np.bool_):
        return not value
    if field in ("rank", "iter", "k_iter"):
        return value + 1
    return value / 2 if field == "next_uniform" else 1.5 * np.nan_to_num(value) + 0.5


def list_unverifiable_fields(comparison):
    """Return the fields that only the search determines, or that are undefined at a zero scale."""
    fields = {"k_iter", "warnings"} if comparison.status == "equal minima" else {"k_iter"}
    return {*comparison.not_compared} & (
        fields | {"r_squared"} if "exact" in comparison.status else fields
    )


@pytest.mark.parametrize("name", EXCUSED)
def test_corrupting_any_field_of_r_fails(name):
    case = CASES[name]
    passing = {
        field
        for field, value in case.result.items()
        if compare_case(
            dataclasses.replace(case, result=case.result | {field: corrupt(field, value)})
        )
    }
    assert passing <= list_unverifiable_fields(compare(name))


@pytest.mark.parametrize("name", EXCUSED)
@pytest.mark.parametrize("only_default", [False, True])
def test_corrupting_any_field_of_pyrlm_fails(name, only_default):
    case, comparison = CASES[name], compare(name)

    def refit(field, **options):
        result = replay_case(case, **options)
        if field in result and not (only_default and options):
            result[field] = corrupt(field, result[field])
        return result

    fields = replay_case(case).keys() - {"r_differences"}
    passing = {field for field in fields if compare_case(case, functools.partial(refit, field))}
    # R has no value for the search of a corrected fit.
    search = (
        {"k_iter", "warnings", "next_uniform", "start_residuals"}
        if comparison.r_differences
        else set()
    )
    assert passing <= list_unverifiable_fields(comparison) | search


@pytest.mark.parametrize("name", [n for n in CASES if n.startswith(("false-", "s-res"))])
def test_r_result_does_not_pass_as_the_default(name):
    case = CASES[name]
    wrong = replay_case(case, strict_r=True) | {"r_differences": compare(name).r_differences}
    comparison = compare_case(case, lambda **o: replay_case(case, **o) if o else dict(wrong))
    assert comparison.status == "differs"


def test_case_from_another_version_says_so():
    case = CASES["warnings/stackloss-k.max-3"]
    messages = [text for text in case.result["warnings"] if "initial estim" not in text]
    case = dataclasses.replace(case, result=case.result | {"warnings": messages})
    assert compare_case(case).status == "differs"
    comparison = compare_case(dataclasses.replace(case, versions={"robustbase": "0.95-0"}))
    assert comparison.status == "older robustbase"
    assert "from robustbase 0.95-0" in str(comparison)


def test_port_is_paired_with_its_case_and_a_wrong_option_is_named(tmp_path):
    data, path = (
        pyrlm.datasets.load("stackloss"),
        DIRECTORY / "settings/stackloss-setting-KS2014.json",
    )
    assert_matches_case(pyrlm.lmrob("stack.loss ~ .", data, setting="KS2014"), path)
    with pytest.raises(AssertionError, match="setting is 'KS2014' in R"):
        assert_matches_case(pyrlm.lmrob("stack.loss ~ .", data), path)
    script = tmp_path / "port.py"
    script.write_text(
        "import pyrlm\n"
        "pyrlm.lmrob('stack.loss ~ .', pyrlm.datasets.load('stackloss'), setting='KS2014')"
    )
    assert verify(path, script=script).counts == {"agrees": 1}
