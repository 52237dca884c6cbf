"""The departures from R that change estimates. tests/parity compares them with R's own results."""

import re
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq

import pyrlm
from benchmarks.studies.departure_counts import count_clean_departures
from pyrlm.errors import SingularError
from pyrlm.parity import load
from pyrlm.sklearn import RobustRegressor
from tests.support import make_regression_data, psi_cauchy, run_python

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
PATTERNS = {
    "false convergence": "false-convergence/stackloss-y-replace*huber*",
    "iteration limit": "iteration-limit/cpus*",
    "small level": "small-level/small_level*",
    "case weights": "case-weights/*seed-1*",
    "singular subsets": "singular-subsets/rare2*",
}
NOT_CONVERGED = "'rlm' failed to converge in 20 steps; raise 'maxit'"
pytestmark = pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
each_departure = pytest.mark.parametrize("name", PATTERNS)


def load_arguments(name):
    (path,) = CASES.glob(PATTERNS[name])
    case = load(path)
    return {"x": case.x, "y": case.y, "weights": case.weights} | case.options


def fit_with_messages(**arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = pyrlm.rlm(**arguments)
    return fit, [str(each.message) for each in caught]


def get_estimate_departures(fit):
    return tuple(name for name in fit.r_differences if name in PATTERNS)


def to_dask(arguments):
    return {k: da.from_array(v, 32) if type(v) is np.ndarray else v for k, v in arguments.items()}


def sum_loss(residuals, cutoff, counts=1):
    return np.sum(counts * (1 - (1 - np.minimum(1, (residuals / cutoff) ** 2)) ** 3))


def make_small_level_data(seed, outlier_count=1, covariate_count=0):
    """The last 2·`outlier_count` + 1 rows are the baseline level. Its effect is 0."""
    rng, level_size = np.random.default_rng(seed), 2 * outlier_count + 1
    dummies = np.eye(4)[np.repeat([1, 2, 3, 0], [15, 15, 15, level_size])]
    dummies[:, 0] = 1
    y = rng.normal(size=len(dummies))
    y[-outlier_count:] += 50
    return np.column_stack([dummies, rng.normal(size=(len(y), covariate_count))]), y


class TestEntryPoints:
    @each_departure
    def test_rlm_warns_once(self, name):
        fit, (message,) = fit_with_messages(**load_arguments(name))
        assert (get_estimate_departures(fit), fit.converged) == ((name,), True)
        assert "strict_r=True" in message

    @each_departure
    @pytest.mark.parametrize("unit", [1e-8, 1e200])
    def test_result_does_not_depend_on_units(self, name, unit):
        arguments = load_arguments(name)
        fit, scaled = pyrlm.rlm(**arguments), pyrlm.rlm(**arguments | {"y": arguments["y"] * unit})
        assert get_estimate_departures(scaled) == (name,)
        assert_allclose(scaled.fitted_values / unit, fit.fitted_values, atol=1e-7 * fit.s)

    @each_departure
    def test_batch_flags_each_fit_and_warns_once(self, name):
        arguments = load_arguments(name)
        fit, x, y = pyrlm.rlm(**arguments), arguments["x"], arguments["y"]
        clean = np.random.default_rng(1).normal(size=len(y))
        clean_fit = pyrlm.rlm(**arguments | {"y": clean})
        with pytest.warns(pyrlm.RDifferenceWarning, match="of 3 fits differ") as caught:
            fits = pyrlm.rlm_many(**arguments | {"x": x, "y": np.column_stack([y, clean, y])})
        assert [each.category for each in caught].count(pyrlm.RDifferenceWarning) == 1
        assert fits.differs_from_r.tolist() == [
            True,
            bool(get_estimate_departures(clean_fit)),
            True,
        ]
        assert_array_equal(fits.coefficients[:2], [fit.coefficients, clean_fit.coefficients])
        assert (fits.s[0], fits.steps[0]) == (fit.s, len(fit.conv))

    @each_departure
    def test_dask_matches_memory(self, name):
        arguments = load_arguments(name)
        fit, actual = pyrlm.rlm(**arguments), pyrlm.rlm(**to_dask(arguments))
        assert get_estimate_departures(actual) == (name,)
        assert_allclose(actual.wresid, fit.wresid, atol=1e-7 * fit.s)
        assert_allclose(actual.w, fit.w, atol=1e-6)

    @each_departure
    def test_sklearn_matches_rlm(self, name):
        arguments = load_arguments(name)
        fit = pyrlm.rlm(**arguments)
        options = {
            key: arguments[key] for key in ("method", "psi", "wt_method") if key in arguments
        }
        model = RobustRegressor(**{"method": "M"} | options)
        model.fit(arguments["x"][:, 1:], arguments["y"], arguments["weights"])
        assert_allclose([model.intercept_, *model.coef_], fit.coefficients, rtol=1e-8)

    def test_command_line_departs_unless_strict(self, tmp_path):
        arguments, path = load_arguments("small level"), tmp_path / "levels.csv"
        levels = np.array(list("abcd"))[(arguments["x"][:, 1:] @ [1, 2, 3]).astype(int)]
        pd.DataFrame({"g": levels, "y": arguments["y"]}).to_csv(path, index=False)
        command = "-m", "pyrlm", "fit", str(path), "y ~ g", "--method", "MM"
        outputs = run_python(*command), run_python(*command, "--strict-r")
        intercepts = [float(re.search(r"\(Intercept\) +(\S+)", text)[1]) for text in outputs]
        assert intercepts == pytest.approx([0.165, 49.64], abs=0.01)

    def test_bootstrap_draws_depart_too(self):
        arguments = load_arguments("singular subsets")
        assert pyrlm.rlm(**arguments).bootstrap(10, by="residuals").failed == 0


@pytest.mark.filterwarnings("ignore::pyrlm.ConvergenceWarning")
@pytest.mark.parametrize("method", ["M", "MM"])
def test_clean_samples_seldom_depart(method):
    assert count_clean_departures(method, n=30, p=3, trial_count=200)["any"] <= 2


def test_least_squares_solution_is_not_false_convergence_under_proposal_2():
    samples = (make_regression_data(30, seed=seed) for seed in range(200))
    fits = [fit_with_messages(x=x, y=y, psi="hampel", scale_est="Huber")[0] for x, y in samples]
    assert sum(len(fit.conv) == 1 for fit in fits) > 20
    assert sum(bool(fit.r_differences) for fit in fits) <= 2


class TestIterationLimit:
    @pytest.mark.parametrize("wt_method", ["inv.var", "case"])
    def test_default_equals_maxit_500_and_reports_the_distance(self, wt_method):
        arguments = load_arguments("iteration limit")
        arguments |= {"weights": np.resize([1, 1.01], 209), "wt_method": wt_method}
        fit, (message,) = fit_with_messages(**arguments)
        expected = pyrlm.rlm(**arguments, maxit=500)
        for field in ("coefficients", "s", "w", "conv"):
            assert_array_equal(getattr(fit, field), getattr(expected, field))
        stopped, _ = fit_with_messages(**arguments, strict_r=True)
        errors = np.sqrt(np.diag(fit.vcov("XtX")))
        distance = np.abs((fit.coefficients - stopped.coefficients) / errors).max()
        assert re.search(f"in 20 steps.* {distance:.3g} standard errors.*maxit = 500", message)

    def test_given_maxit_is_obeyed(self):
        fit, messages = fit_with_messages(**load_arguments("iteration limit"), maxit=20)
        assert (len(fit.conv), get_estimate_departures(fit)) == (20, ())
        assert messages == [NOT_CONVERGED]

    @pytest.mark.parametrize("convert", [dict, to_dask])
    def test_immaterial_distance_keeps_r_result(self, convert):
        case = load(CASES / "huber/phones.json")
        fit, messages = fit_with_messages(**convert({"x": case.x, "y": case.y}))
        assert (fit.r_differences, messages) == ((), [NOT_CONVERGED])
        assert_allclose(fit.w, case.result["w"], rtol=1e-9)
        assert_allclose(fit.wresid, case.result["wresid"], rtol=1e-9)

    def test_python_psi_needs_no_derivative(self):
        arguments = load_arguments("iteration limit")
        _, expected = fit_with_messages(**arguments)
        _, actual = fit_with_messages(**arguments | {"psi": lambda u: pyrlm.psi_bisquare(u)})
        assert actual == expected


@pytest.mark.parametrize("options", [{}, {"scale_est": "Huber"}, {"psi": psi_cauchy}])
def test_scale_is_near_its_limit_after_a_moderate_outlier(options):
    r_errors, errors = [], []
    for seed in range(60):
        x, y = make_regression_data(20, 2, seed=seed)
        y[0] += 3e3
        limit = pyrlm.rlm(x, y, **options, maxit=2000, acc=1e-12, test_vec="coef").s
        errors.append(pyrlm.rlm(x, y, **options, maxit=500).s / limit - 1)
        r_errors.append(pyrlm.rlm(x, y, **options, maxit=500, strict_r=True).s / limit - 1)
    assert np.abs(errors).max() < 0.03 < np.abs(r_errors).max()


def test_false_convergence_is_caught_within_a_standard_error_on_many_rows():
    x, y = make_regression_data(100_000)
    for outlier in np.logspace(5, 9, 9):
        y[0] = outlier
        limit = pyrlm.rlm(x, y, test_vec="coef", acc=1e-8, maxit=99)
        assert np.all(
            abs(pyrlm.rlm(x, y).coefficients - limit.coefficients) < 0.6 * limit.std_errors
        )


class TestSmallLevel:
    @pytest.mark.parametrize(("outlier_count", "covariate_count"), [(1, 0), (2, 3), (3, 1)])
    @pytest.mark.parametrize("wt_method", [None, "inv.var", "case"])
    def test_level_follows_its_majority(self, outlier_count, covariate_count, wt_method):
        wrong_counts = np.zeros(2)
        for seed in range(40):
            x, y = make_small_level_data(seed, outlier_count, covariate_count)
            weights = None if wt_method is None else np.resize([1, 1.2, 0.9], len(y))
            fits = [
                fit_with_messages(
                    x=x, y=y, weights=weights, wt_method=wt_method, method="MM", strict_r=strict_r
                )[0]
                for strict_r in (True, False)
            ]
            wrong_counts += [fit.coefficients[0] > 25 for fit in fits]
            if "small level" in fits[1].r_differences:
                assert fits[1].s == fits[0].s
                counts = weights if wt_method == "case" else 1
                r_loss, loss = (sum_loss(fit.wresid, 4.685 * fit.s, counts) for fit in fits)
                assert loss < r_loss - 0.25
        assert wrong_counts[0] >= 4
        assert wrong_counts[1] <= wrong_counts[0] / 3

    def test_earlier_departures_are_kept_without_their_r_call(self):
        arguments = load_arguments("small level")
        fit, messages = fit_with_messages(**arguments | {"y": np.r_[1e8, arguments["y"][1:]]})
        assert get_estimate_departures(fit) == ("false convergence", "small level")
        assert not any("In R:" in message for message in messages)

    def test_any_coding_gives_the_same_fit(self):
        arguments = load_arguments("small level")
        recoded = arguments["x"] @ np.random.default_rng(0).normal(size=(4, 4))
        fit = pyrlm.rlm(**arguments | {"x": recoded})
        assert fit.r_differences == ("small level",)
        assert_allclose(fit.fitted_values, pyrlm.rlm(**arguments).fitted_values, atol=1e-8)

    @pytest.mark.parametrize("convert", [dict, to_dask])
    def test_zero_and_unequal_inverse_variances(self, convert):
        arguments = load_arguments("small level")
        x, y = np.vstack([arguments["x"][:1], arguments["x"]]), np.r_[9, arguments["y"]]
        weights = np.r_[0, np.ones(60), 0.5, 0.01, 1]
        fit = pyrlm.rlm(**convert({"x": x, "y": y, "weights": weights}), method="MM")
        assert abs(fit.coefficients[0]) < 1

    @pytest.mark.parametrize("leverage", [20, 1e5, 1e12])
    def test_bad_leverage_point_is_not_a_level(self, leverage):
        for seed in range(15):
            x, y = make_regression_data(30, 2, seed=seed, coefficients=[0, 0.4])
            x[0, 1], y[0] = leverage, -leverage / 10
            fit, _ = fit_with_messages(x=x, y=y, method="MM")
            assert "small level" not in fit.r_differences


class TestCaseWeights:
    def test_integer_weights_equal_repeated_rows(self):
        arguments = load_arguments("case weights")
        counts = arguments["weights"].astype(int)
        fit, (message,) = fit_with_messages(**arguments)
        x, y = arguments["x"].repeat(counts, 0), arguments["y"].repeat(counts)
        expected = pyrlm.rlm(x, y, method="MM")
        assert_allclose(
            [*fit.coefficients, fit.s], [*expected.coefficients, expected.s], rtol=1e-12
        )
        assert_allclose(fit.std_errors, expected.std_errors, rtol=1e-9)
        assert f"s = {fit.s:.4g}. In R: the same call with each row repeated" in message

    @pytest.mark.parametrize("factor", [0.7, 1e9])
    def test_other_weights_start_from_weighted_s(self, factor):
        arguments = load_arguments("case weights")
        fit, (message,) = fit_with_messages(
            **arguments | {"weights": arguments["weights"] * factor}
        )
        assert fit.s == pytest.approx(pyrlm.rlm(**arguments).s, rel=0.03)
        assert "In R:" not in message

    def test_majority_of_cases_wins_at_the_same_scale(self):
        x, y = make_regression_data(60, 2)
        y[20:] += 40
        fit = pyrlm.rlm(x, y, np.repeat([4, 1], [20, 40]), method="MM", wt_method="case")
        assert_allclose(fit.coefficients, [1, 1], atol=0.6)

    def test_counts_on_few_clean_rows_seldom_depart(self):
        departure_count = 0
        for seed in range(100):
            x, y = make_regression_data(30, seed=seed)
            counts = np.random.default_rng(seed).integers(1, 6, 30)
            fit, _ = fit_with_messages(x=x, y=y, weights=counts, method="MM", wt_method="case")
            departure_count += "case weights" in fit.r_differences
        assert departure_count <= 2

    @pytest.mark.parametrize(("multiplier", "is_exact"), [(1, False), (100, True)])
    def test_exact_fit_of_p_rows_needs_many_cases(self, multiplier, is_exact):
        x, y = make_regression_data(7, 2)
        counts = multiplier * np.array([4, 4, 1, 1, 1, 1, 1])
        assert (pyrlm.rlm(x, y, counts, method="MM", wt_method="case").s == 0) == is_exact

    def test_exhaustive_search_is_not_run_on_repeated_rows(self):
        arguments = load_arguments("case weights")
        counts, control = arguments["weights"] * 400, {"nsamp": "exact"}
        fit = pyrlm.rlm(**arguments | {"weights": counts}, lqs_control=control)
        assert fit.s == pytest.approx(pyrlm.rlm(**arguments).s, rel=0.03)

    def test_few_rows_with_many_cases_equal_repeated_rows(self):
        x, y = make_regression_data(5, 3)
        fit = pyrlm.rlm(x, y, np.full(5, 10), method="MM", wt_method="case")
        expected = pyrlm.rlm(x.repeat(10, 0), y.repeat(10), method="MM")
        assert_allclose([*fit.coefficients, fit.s], [*expected.coefficients, expected.s])

    def test_immaterial_weights_keep_r_result_and_stream(self):
        x, y = make_regression_data(150)
        arguments = {"x": x, "y": y, "weights": np.resize([1, 2], 150), "wt_method": "case"}
        streams = pyrlm.RRandom(1), pyrlm.RRandom(1)
        fit, messages = fit_with_messages(**arguments, method="MM", seed=streams[0])
        with pytest.warns(UserWarning, match="a case weight has no effect"):
            strict = pyrlm.rlm(**arguments, method="MM", seed=streams[1], strict_r=True)
        assert messages == []
        assert_array_equal(fit.coefficients, strict.coefficients)
        assert streams[0].runif(1) == streams[1].runif(1)


class TestSStart:
    X = np.eye(20).repeat(3, axis=0)

    def test_singular_subsets_equal_init_from_s(self):
        y = self.X @ np.arange(20) + np.random.default_rng(0).normal(0, 0.1, 60)
        y[::6] += 30
        with pytest.raises(SingularError, match="all the samples were singular"):
            pyrlm.rlm(self.X, y, method="MM", strict_r=True)
        fit = pyrlm.rlm(self.X, y, method="MM")
        expected = pyrlm.rlm(self.X, y, method="MM", init=pyrlm.rlm(self.X, y, method="S"))
        assert (fit.r_differences, expected.r_differences) == (("singular subsets",), ())
        assert_allclose(fit.coefficients, expected.coefficients, atol=1e-9)
        assert_allclose(fit.coefficients, np.arange(20), atol=0.3)

    def test_too_few_rows_for_s_raise(self):
        x = np.eye(20).repeat(2, axis=0)
        with pytest.raises(SingularError, match="singular, and an S start needs more than 40 rows"):
            pyrlm.rlm(x, np.sin(np.arange(40)), method="MM")

    @pytest.mark.parametrize("method", ["S", "tau"])
    def test_scale_minimizes_the_equation_with_n_minus_p(self, method):
        x, y = make_regression_data(30, 4)
        fit = pyrlm.rlm(x, y, method="MM", init=pyrlm.rlm(x, y, method=method))
        residuals = pyrlm.rlm(x, y, method="S", c0=1.547, breakdown=0.5 * 26 / 30).residuals
        expected = brentq(lambda s: sum_loss(residuals, 1.547 * s) - 13, 0.01, 10)
        assert fit.s == pytest.approx(expected, rel=1e-5)

    def test_scale_and_coverage_in_groups_of_three(self):
        samples = np.random.default_rng(0).normal(size=(25, 60))
        fits = [pyrlm.rlm(self.X, y, method="MM") for y in samples]
        assert np.mean([fit.s for fit in fits]) == pytest.approx(1, abs=0.12)
        assert np.mean([np.abs(fit.coefficients) < 2 * fit.std_errors for fit in fits]) > 0.9
