"""The list of cases and random calls, run in the R that is installed now."""

import contextlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pyrlm.parity import Verification, load
from pyrlm.parity.case import parse_case
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.tolerances import TOLERANCE, ResultPair
from r_reference.random_calls import draw_call, make_near_exact_case, make_r_case, make_random_case
from tests.parity.expected_statuses import INCIDENTAL_DEPARTURES, STATUSES

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[2]
CASES = ROOT / "fixtures" / "cases"
NAMES = sorted(path.relative_to(CASES).as_posix() for path in CASES.rglob("*.json"))
# Which exclusion applies to these changes with the BLAS and the processor.
ROUNDOFF_DEPENDENT_FEATURES = ("exact-", "open-", "stale-", "roundoff", "ties", "lost-columns")


@pytest.fixture(scope="module")
def live_cases(r):
    with contextlib.chdir(ROOT):
        texts = r('source("r_reference/build_cases.R", chdir = TRUE)$value')
    return {name: parse_case(text.encode(), name) for name, text in texts.items()}


def test_the_fixtures_are_the_listed_cases(live_cases):
    assert sorted(live_cases) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_live_r_agrees_with_the_fixture_and_with_pyrlm(live_cases, name):
    frozen, case = load(CASES / name), live_cases[name]
    for part in ("function", "call", "x", "y", "weights", "columns", "options", "seed"):
        np.testing.assert_equal(getattr(frozen, part), getattr(case, part), err_msg=part)

    def refit_in_r(**options):
        arguments = {"seed": case.seed or 1} | case.options | options
        if not options:
            return dict(case.result)
        if case.weights is not None:
            arguments["weights"] = case.weights
        return make_r_case(case.function, case.x, case.y, **arguments).result

    # Among subsets that tie, R's own choice changes with the BLAS and the processor.
    is_other_subset = not np.array_equal(frozen.result.get("bestone"), case.result.get("bestone"))
    allowed = {"agrees", "tied subsets"} if is_other_subset else {"agrees"}
    allowed |= STATUSES.get(name.split("/")[0], set())
    if name.removesuffix(".json") in INCIDENTAL_DEPARTURES:
        allowed.add("R is wrong")
    for comparison in (compare_case(frozen, refit_in_r), compare_case(case)):
        if not name.startswith(ROUNDOFF_DEPENDENT_FEATURES):
            assert comparison.status in allowed, str(comparison)
        assert comparison.ok, str(comparison)


@pytest.mark.usefixtures("r")
@pytest.mark.parametrize("index", [7851, 8517, 16011])
def test_chaotic_iteration_amplifies_one_ulp_in_r(index):
    function, x, y, options = draw_call(index)
    case, perturbed = (
        make_r_case(function, x, each, **options) for each in (y, np.nextafter(y, 0))
    )
    assert (
        ResultPair(case=case, expected=case.result, actual=perturbed.result)
        .compare()
        .differences["coefficients"]
        > TOLERANCE
    )
    assert compare_case(case).status == "chaotic path"
    case.result["conv"][3] += 1e-6
    assert compare_case(case).status == "differs"


@pytest.mark.usefixtures("r")
@pytest.mark.parametrize("index", [249, 398, 725, 2986])
def test_mm_with_case_weights_on_few_rows_passes_its_checks(index):
    comparison = compare_case(make_random_case(index))
    assert comparison.ok, str(comparison)


@pytest.mark.usefixtures("r")
def test_column_aliased_for_one_iteration_stops_r():
    assert compare_case(make_random_case(10463)).status == "lost column"


@pytest.mark.usefixtures("r")
def test_tied_s_fits_require_equal_criterion():
    case = make_near_exact_case(312)
    assert compare_case(case).ok
    case.result["crit"] *= 1 + 1e-6
    assert not compare_case(case)


@pytest.mark.usefixtures("r")
def test_fitted_values_that_are_all_zero_agree():
    case = make_near_exact_case(3640)
    assert compare_case(case).status == "agrees"
    case.result["fitted_values"][0] += 1e-12 * case.result["scale"][0]
    assert not compare_case(case)


@pytest.mark.usefixtures("r")
def test_random_calls_agree_with_r(draws, capsys):
    verification = Verification(
        tuple(compare_case(make_random_case(index)) for index in range(draws or 400))
    )
    counts, total = Counter(verification.counts), len(verification.comparisons)
    with capsys.disabled():
        print(f"\n{total} random calls: {verification.counts}")
    assert verification.ok, "\n".join(str(each) for each in verification.comparisons if not each)
    # An exclusion that grew into a catch-all would show here.
    assert counts["agrees"] + counts["R is wrong"] >= 0.97 * total - 5
    # So would a departure from R that fires on ordinary data.
    assert counts["R is wrong"] <= 0.12 * total + 10


@pytest.mark.usefixtures("r")
def test_near_exact_fits_agree_with_r(draws):
    verification = Verification(
        tuple(compare_case(make_near_exact_case(index)) for index in range(draws or 300))
    )
    assert verification.ok, "\n".join(str(each) for each in verification.comparisons if not each)
    assert verification.counts["agrees"] >= 0.2 * len(verification.comparisons)
