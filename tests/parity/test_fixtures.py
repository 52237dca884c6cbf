"""pyrlm against R's frozen results."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

from pyrlm.parity import EXAMPLE, load, verify
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.r_functions import R_FUNCTIONS, replay_case
from tests.parity.expected_statuses import INCIDENTAL_DEPARTURES, STATUSES

ROOT = Path(__file__).parents[2]
CASES = {
    f"{path.parent.name}/{path.stem}": load(path)
    for path in sorted(ROOT.glob("fixtures/cases/*/*.json"))
}


def select_names(*features):
    return [name for name in CASES if name.startswith(features)]


@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    feature = name.split("/")[0]
    comparison = compare_case(CASES[name])
    if name in INCIDENTAL_DEPARTURES:
        assert comparison.status == "R is wrong", str(comparison)
        assert comparison.r_differences == INCIDENTAL_DEPARTURES[name]
        return
    assert comparison.status in STATUSES.get(feature, {"agrees"}), str(comparison)
    if comparison.status == "R is wrong":
        assert comparison.r_differences == (feature.replace("-", " "),)


def test_strict_r_changes_nothing_where_r_is_right():
    for name in select_names(
        "huber/", "mm/", "weights/", "stopping/", "exact-fits/", "lost-columns/"
    ):
        case = CASES[name]
        if case.function == "rlm" and name not in INCIDENTAL_DEPARTURES:
            strict, default = replay_case(case, strict_r=True), replay_case(case)
            if default.get("r_differences") == ("zero scale",):
                assert np.isnan(default.pop("std_errors", np.nan)).all()
                assert not np.any(strict.pop("std_errors", 0))
                default["r_differences"] = ()
            np.testing.assert_equal(strict, default, err_msg=name)


def test_exact_fit_in_last_iteration_excludes_only_std_errors():
    (name,) = select_names("stale-scale/")
    for field in ("coefficients", "s", "w", "conv"):
        case = load(CASES[name].name)
        case.result[field] *= 1 + 1e-6
        assert compare_case(case).status == "differs"


def huber(u, deriv=0, k=1.345):
    return np.abs(u) <= k if deriv else k / np.maximum(np.abs(u), k)


def bisquare(u, deriv=0, c=4.685):
    t = np.minimum(1, (u / c) ** 2)
    return (1 - t) * (1 - 5 * t) if deriv else (1 - t) ** 2


@pytest.mark.parametrize("psi", [huber, bisquare])
def test_python_psi_matches_r(psi):
    for name in select_names(f"{psi.__name__}/"):
        if CASES[name].options.get("k") != np.inf:
            comparison = compare_case(
                CASES[name], functools.partial(replay_case, CASES[name], psi=psi)
            )
            assert comparison.status == "agrees", str(comparison)


def test_the_fixtures_cover_every_option():
    for function in ("rlm", "lqs"):  # lmrob has its own cases
        used = {key for case in CASES.values() if case.function == function for key in case.options}
        assert used == set(R_FUNCTIONS[function].options)


def test_fixture_count_and_size():
    real = (ROOT / "r_reference/problems.R").read_text().split("\n)\n")[0]
    names = set(re.findall(r"^  (\w+) = make_problem", real, re.MULTILINE))
    assert len(names & {re.split(r"\W", case.call)[1] for case in CASES.values()}) >= 15
    assert len(CASES) >= 400
    assert sum(Path(case.name).stat().st_size for case in CASES.values()) < 4e6
    assert all(case.versions.keys() == {"R", "MASS"} for case in CASES.values())


def test_version_1_files_still_verify():
    paths = sorted((ROOT / "fixtures/cases-version-1").glob("*.json"))
    assert all('"pyrlm_case": 1,' in path.read_text() for path in paths)
    assert verify(*paths).counts == {"agrees": 3, "R is wrong": 2, "exact fit": 1}


def test_the_example_matches_r():
    assert compare_case(load(EXAMPLE)).status == "agrees"
