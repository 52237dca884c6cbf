"""Parity with R when every fit tries the normal equations first, as large fits do."""

from pathlib import Path

import numpy as np
import pytest

from pyrlm.parity import load
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.r_functions import replay_case
from r_reference.conditioning_calls import make_conditioning_case
from r_reference.random_calls import make_random_case

CASE_PATHS = sorted((Path(__file__).parents[2] / "fixtures" / "cases").glob("*/*.json"))


def compute_smallest_pivot(x):
    """Return the ratio that R's rank rule compares with 1e-7."""
    return np.min(np.abs(np.diag(np.linalg.qr(x, "r"))) / np.linalg.norm(x, axis=0))


@pytest.mark.parametrize("path", CASE_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_frozen_case_keeps_its_status(path, request):
    case = load(path)
    expected = compare_case(case).status
    request.getfixturevalue("force_normal_equations")
    comparison = compare_case(case)
    assert comparison.status == expected, str(comparison)


@pytest.mark.live
@pytest.mark.usefixtures("r", "force_normal_equations")
def test_random_calls_agree_with_r(draws):
    comparisons = [compare_case(make_random_case(index)) for index in range(draws or 150)]
    assert all(comparisons), "\n".join(str(each) for each in comparisons if not each)


@pytest.mark.live
@pytest.mark.usefixtures("r", "force_normal_equations")
def test_ill_conditioned_calls_agree_with_r_up_to_the_roundoff_of_qr(draws, monkeypatch, capsys):
    """Above a condition number of 1e6, two QR factorizations can differ by more than 1e-8."""
    cases = [make_conditioning_case(index) for index in range(draws or 250)]
    differing = [(case, each) for case in cases if not (each := compare_case(case))]
    with capsys.disabled():
        print(f"\n{len(differing)} of {len(cases)} ill-conditioned calls differ from R")
    monkeypatch.setattr("pyrlm.backends.memory._MIN_CHOLESKY_COST", np.inf)
    for case, comparison in differing:
        condition = np.linalg.cond(case.x)
        assert condition > 1e6, str(comparison)
        assert comparison.differences == compare_case(case).differences, str(comparison)
        if comparison.differences.get("bestone"):
            # R's rank test estimates a pivot to a few percent, so it can admit another subset.
            start = replay_case(case, strict_r=True)
            subsets = case.result["bestone"], start["bestone"]
            pivots = [compute_smallest_pivot(case.x[np.array(rows) - 1]) for rows in subsets]
            assert min(pivots) == pytest.approx(1e-7, rel=0.05), str(comparison)
            assert comparison.differences["coefficients"] < 1e-4, str(comparison)
        else:
            roundoff = 1e3 * 2.0**-52 * condition
            assert max(comparison.differences.values()) < roundoff, str(comparison)
