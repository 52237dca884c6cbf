"""Where the default departs from R, it gives what R gives to a call that avoids the fault.

That strict_r=True gives R's own numbers is tested with the other fixtures.
"""

import warnings
from pathlib import Path

import numpy as np
import pytest

import pyrlm
from pyrlm.parity import load
from pyrlm.parity.r_functions import replay_case
from pyrlm.parity.tolerances import TOLERANCE, ResultPair

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
REFERENCE_CASES = [load(path) for path in sorted((CASES / "right-answers").iterdir())]


def parametrize_cases(feature, pattern="*"):
    paths = sorted((CASES / feature).glob(pattern))
    assert paths
    return pytest.mark.parametrize("case", [*map(load, paths)], ids=[path.stem for path in paths])


def find_reference_case(case, y, *options):
    (reference,) = (
        other
        for other in REFERENCE_CASES
        if other.y.shape == y.shape
        and np.allclose(other.y, y, rtol=1e-12, atol=0)
        and all(other.options.get(name) == case.options.get(name) for name in options)
    )
    return reference


def fit_with_warning(case, **options):
    with pytest.warns(pyrlm.RDifferenceWarning, match="strict_r=True"):
        return pyrlm.rlm(case.x, case.y, case.weights, **case.options | options)


@pytest.fixture(autouse=True)
def _allow_other_warnings():
    warnings.filterwarnings("ignore", ".*has no effect")


@parametrize_cases("false-convergence", "*swamped*")
def test_false_convergence_continues_to_converged_r_result(case):
    limit = find_reference_case(case, case.y, "method", "psi", "scale_est").result
    fit = fit_with_warning(case)
    assert fit.converged
    assert limit["converged"]
    actual, r_error = (
        np.abs((coefficients - limit["coefficients"]) / limit["std_errors"]).max()
        for coefficients in (fit.coefficients, case.result["coefficients"])
    )
    assert actual < 2e-3
    assert r_error > 100 * actual
    assert fit.s == pytest.approx(limit["s"], rel=1e-3)


@parametrize_cases("stale-scale")
def test_decreasing_scale_converges_to_zero(case):
    fit = fit_with_warning(case)
    assert case.result["s"] > 0.01
    assert (fit.s, fit.converged) == (0, True)
    np.testing.assert_allclose(fit.coefficients, case.result["coefficients"], rtol=1e-12)


@parametrize_cases("tiny-units")
def test_tiny_units_give_rs_fit_in_ordinary_units(case):
    unit = case.y[0] / 42
    ordinary = find_reference_case(case, case.y / unit, "method")
    fit_with_warning(case)
    actual = replay_case(case)
    assert actual.pop("r_differences") == ("tiny units",)
    for field in actual.keys() - {"w", "conv", "converged", "rank", "bestone", "sing"}:
        if field not in ("warnings", "next_uniform"):
            actual[field] = actual[field] / unit
    differences = (
        ResultPair(case=ordinary, expected=ordinary.result, actual=actual).compare().differences
    )
    assert max(differences.values()) <= TOLERANCE, differences


@parametrize_cases("zero-weights")
def test_zero_weights_give_rs_fit_without_those_rows(case):
    kept = case.weights > 0
    dropped = find_reference_case(case, case.y[kept], "method", "wt_method", "scale_est")
    fit = fit_with_warning(case)
    np.testing.assert_allclose(fit.fitted_values, case.x @ fit.coefficients, rtol=1e-12)
    np.testing.assert_allclose(fit.residuals + fit.fitted_values, case.y, rtol=1e-12)

    actual = replay_case(dropped, x=case.x, y=case.y, weights=case.weights)
    assert actual.pop("r_differences") == ("zero weights",)
    for field in ("residuals", "wresid", "fitted_values", "w"):
        actual[field] = actual[field][kept]
    if "bestone" in actual:
        actual["bestone"] = np.cumsum(kept)[np.array(actual["bestone"]) - 1].tolist()
    differences = (
        ResultPair(case=dropped, expected=dropped.result, actual=actual).compare().differences
    )
    assert max(differences.values()) <= TOLERANCE, differences


@pytest.mark.parametrize("feature", ["false-convergence", "tiny-units", "zero-weights"])
def test_strict_r_does_not_warn_of_a_difference(feature):
    for path in (CASES / feature).iterdir():
        case = load(path)
        with warnings.catch_warnings(action="ignore", category=pyrlm.ConvergenceWarning):
            fit = pyrlm.rlm(case.x, case.y, case.weights, **case.options, strict_r=True)
        assert fit.r_differences == ()


@pytest.mark.parametrize("strict_r", [False, True])
class TestWhereRHasNoUsableNumber:
    @parametrize_cases("exact-fits", "*line-method-MM*")
    def test_exact_fit_returns_exact_coefficients(self, case, strict_r):
        assert "error" in case.result
        fit = pyrlm.rlm(case.x, case.y, **case.options, strict_r=strict_r)
        np.testing.assert_allclose(fit.coefficients, [2, 3], rtol=1e-13)
        assert (fit.s, fit.converged) == (0, True)

    @parametrize_cases("exact-fits", "line-[hb]*")
    def test_scale_at_roundoff_level_is_zero(self, case, strict_r):
        assert 0 < case.result["s"] < 1e-13
        fit = pyrlm.rlm(case.x, case.y, **case.options, strict_r=strict_r)
        assert (fit.s, fit.converged) == (0, True)

    @parametrize_cases("lost-columns", "*resid*")
    def test_aliased_column_leaves_finite_fitted_values(self, case, strict_r):
        assert np.isnan(case.result["fitted_values"]).all()
        with pytest.warns(UserWarning, match="lost all its weight") as caught:
            fit = pyrlm.rlm(case.x, case.y, **case.options, strict_r=strict_r)
        assert "X3" in str(caught[0].message)
        expected = case.x @ np.nan_to_num(case.result["coefficients"])
        np.testing.assert_allclose(fit.fitted_values, expected, rtol=1e-9)
        np.testing.assert_allclose(fit.residuals, case.result["wresid"], rtol=1e-9)

    @pytest.mark.parametrize("unit", [1e-200, 1e200])
    def test_standard_errors_do_not_overflow_as_rs_do(self, unit, strict_r):
        case = load(CASES / "huber/stackloss.json")
        fit = pyrlm.rlm(case.x * unit, case.y, strict_r=strict_r)
        np.testing.assert_allclose(fit.coefficients * unit, case.result["coefficients"], rtol=1e-10)
        np.testing.assert_allclose(fit.std_errors * unit, case.result["std_errors"], rtol=1e-10)

    @parametrize_cases("mm", "*init-lts*")
    def test_an_argument_without_effect_gets_a_warning(self, case, strict_r):
        assert case.result["warnings"] == []
        with pytest.warns(UserWarning, match="has no effect") as caught:
            pyrlm.rlm(case.x, case.y, **case.options, strict_r=strict_r)
        assert {str(each.message).split("'")[1] for each in caught} == {"psi", "scale_est", "init"}

    @pytest.mark.parametrize(
        ("options", "expected_name"),
        [
            ({"foo": 1}, "foo"),
            ({"maxit": 0}, "maxit"),
            ({"weights": np.full(21, 0.1), "wt_method": "case"}, "weights"),
        ],
    )
    def test_invalid_input_that_r_accepts_raises(self, options, expected_name, strict_r):
        case = load(CASES / "huber/stackloss.json")
        with pytest.raises((ValueError, TypeError), match=expected_name):
            pyrlm.rlm(case.x, case.y, **options, strict_r=strict_r)
