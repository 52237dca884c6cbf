"""`lmrob` without R: its options, its departures from R, and the interfaces that it shares."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from pyrlm.cli import main
from pyrlm.kernels import candidate_screening

STACKLOSS = pyrlm.datasets.load("stackloss")


def make_data(n=100, p=2, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return x, x @ np.arange(1, p + 1) + rng.normal(size=n) + 9 * (np.arange(n) % 10 == 0)


def fit_quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return pyrlm.lmrob(*arguments, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": "M-S"}, "M-S' is not implemented"),
        ({"psi": "ggw"}, "ggw' is not implemented"),
        ({"psi": "huber"}, "'psi' should be one of"),
        ({"psi": pyrlm.psi_bisquare}, "name of a loss"),
        ({"method": "SD"}, "'method' should be one of"),
        ({"setting": "KS2020"}, "'setting' should be one of"),
        ({"compute_rd": True}, "does not take 'compute_rd'"),
        ({"cov_resid": "trick"}, "does not take 'cov_resid'"),
        ({"nResample": 5}, "write 'n_resample'"),
        ({"wt_method": "case"}, "unknown argument 'wt_method'"),
        ({"n_resample": 0}, "'n_resample' must be at least 1"),
        ({"best_r_s": 10**5}, "'best_r_s' must be at most"),
        ({"numpoints": 1000}, "'numpoints' must be at most"),
        ({"bb": 1}, "'bb' must lie between"),
        ({"tuning_psi": [1, 2]}, "must have 1 values"),
        ({"tuning_psi": -1}, "'tuning_psi' must be positive"),
        ({"psi": "lqq", "tuning_psi": [0.5, 1.5, 0.9, None]}, "minimal slope"),
        ({"psi": "lqq", "tuning_psi": [-0.5, 1.5, 0.01, None]}, "no value of lqq's constant"),
        ({"init": {"coefficients": [0, 1], "scale": 0}}, "must be positive"),
        ({"init": {"coefficients": [0], "scale": 1}}, "init"),
        ({"init": [0, 1]}, "'init' must be 'S', a fit, or a dict"),
        ({"method": "SMD", "k_max": 1, "refine_tol": 0.5}, "D-step did NOT converge"),
    ],
)
def test_invalid_option_raises_error_that_names_it(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pyrlm.lmrob(*make_data(), **options)


def test_psi_ignores_case_and_accepts_prefixes_and_synonyms():
    for psi, expected in {"LQ": "lqq", "Tukey": "bisquare", "biweight": "bisquare"}.items():
        assert pyrlm.lmrob(*make_data(), psi=psi).control["psi"] == expected


@pytest.mark.parametrize(("n", "p"), [(25, 3), (101, 2), (300, 7), (2500, 4)])
@pytest.mark.parametrize("options", [{}, {"setting": "KS2014", "n_resample": 300}])
def test_screening_changes_no_result(monkeypatch, n, p, options):
    x, y = make_data(n, p)
    problems = [(x, y), (np.round(2 * x), np.round(y)), (x + 1e4 * (x != 1), y + 1e6)]
    problems.append((np.column_stack([x, np.arange(n)[:, None] % 4 == [1, 2, 3]]), y))
    screened = [fit_quietly(*problem, **options) for problem in problems]
    monkeypatch.setattr(candidate_screening, "_MAX_PRODUCT_CELLS", 0)
    for problem, fit in zip(problems, screened, strict=True):
        expected = fit_quietly(*problem, **options).init_s.slot_coefficients
        assert_array_equal(fit.init_s.slot_coefficients, expected)


def test_solve_tol_decides_which_columns_are_aliased():
    x, y = make_data(p=3)
    x[:, 2] = x[:, 1] + 3e-8 * x[:, 2]
    assert [fit_quietly(x, y, solve_tol=tol).rank for tol in (1e-7, 1e-10)] == [2, 3]


def test_search_consumes_n_uniforms_for_each_subset():
    rng, expected = pyrlm.RRandom(5), pyrlm.RRandom(5)
    pyrlm.lmrob(*make_data(78), n_resample=16, seed=rng)
    expected.runif(78 * 16)  # exactly two states of the generator
    assert_array_equal(rng.random_seed, expected.random_seed)


def test_random_seed_vector_equals_its_generator():
    fits = [pyrlm.lmrob(*make_data(), seed=seed) for seed in (7, pyrlm.RRandom(7).random_seed)]
    assert_array_equal(fits[0].coefficients, fits[1].coefficients)


def test_one_huge_response_is_not_an_exact_fit():
    x, y = make_data()
    expected = pyrlm.lmrob(x, np.where(np.arange(100) == 0, 1e3, y))
    y[0] = 1e12
    assert fit_quietly(x, y, strict_r=True).scale == 0
    with pytest.warns(pyrlm.RDifferenceWarning, match="would report an exact fit"):
        fit = pyrlm.lmrob(x, y)
    assert fit.r_differences == ("false exact fit",)
    assert_allclose([*fit.coefficients, fit.scale], [*expected.coefficients, expected.scale], 1e-6)


def test_fewer_than_2p_rows_have_a_positive_scale():
    x, y = make_data(9, 5)
    assert fit_quietly(x, y, strict_r=True).scale == 0
    assert fit_quietly(x, y).scale > 0.1


@pytest.mark.parametrize("setting", [None, "KS2011"])
@pytest.mark.parametrize(
    ("shift", "unit"), [(1e9, 1), (1e10, 1), (0, 1e-15), (0, 1e-200), (0, 1e200)]
)
def test_fit_does_not_depend_on_origin_or_unit(shift, unit, setting):
    x, y = make_data()
    expected = pyrlm.lmrob(x, y, setting=setting)
    fit = fit_quietly(x, y * unit + shift, setting=setting)
    assert fit.converged
    assert_allclose((fit.coefficients - [shift, 0]) / unit, expected.coefficients, atol=1e-4)
    assert_allclose(fit.std_errors / unit, expected.std_errors, rtol=1e-3)


@pytest.mark.parametrize("n", [12, 2500])
def test_exact_fit_gives_weight_1_to_each_row_on_it(n):
    x, _ = make_data(n)
    is_off = np.arange(n) < 2
    fit = fit_quietly(x, x @ [0.1, 1 / 3] + 1e-3 * is_off, setting="KS2011")
    assert fit.scale == 0
    assert_array_equal(fit.rweights, ~is_off)


def test_local_breakdown_names_the_only_column_with_zeros():
    x, y = make_data(40)
    data = pd.DataFrame({"x": x[:, 1], "g": np.arange(40) < 4, "y": y})
    data.loc[:3, "y"] = [0, 50, -70, 200]
    with pytest.warns(UserWarning, match="local breakdown of SM-estimate in coefficient 'gTRUE'"):
        fit_result = pyrlm.lmrob("y ~ x + g", data, cov=".vcov.w")
    assert fit_result.ostats.loc["gTRUE", "N.rejected"] == 3


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
def test_anova_ignores_aliased_columns_and_tests_three_fits_pairwise():
    terms = ["Air.Flow", "Air.Flow + Water.Temp", "Air.Flow + Water.Temp + Acid.Conc."]
    fits = [pyrlm.lmrob(f"stack.loss ~ {each}", STACKLOSS) for each in terms]
    aliased = [
        pyrlm.lmrob(f"stack.loss ~ {each}".replace("Flow", "Flow + I(2 * Air.Flow)"), STACKLOSS)
        for each in terms
    ]
    for test in ("Wald", "Deviance"):
        table = pyrlm.anova(*fits, test=test)
        assert_allclose(pyrlm.anova(*aliased, test=test), table)
        assert_allclose(table.iloc[2], pyrlm.anova(*fits[:2], test=test).iloc[1])
    with pytest.raises(ValueError, match="Models are not nested!"):
        pyrlm.anova(pyrlm.lmrob("stack.loss ~ Acid.Conc.", STACKLOSS), fits[1])
    with pytest.raises(TypeError, match="all be of rlm or all of lmrob"):
        pyrlm.anova(pyrlm.rlm("stack.loss ~ Air.Flow", STACKLOSS), fits[1])


def test_result_does_not_depend_on_thread_count():
    x, y = make_data(60_000, 6)
    first, second = (pyrlm.lmrob(x, y, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(first.coefficients, second.coefficients)
    assert_allclose(first.coefficients, np.arange(1, 7), atol=0.03)


@pytest.mark.parametrize("options", [{}, {"setting": "KS2011"}, {"stages": "S", "psi": "welsh"}])
def test_batch_equals_single_fits(options):
    x, _ = make_data(40, 3)
    responses = np.column_stack([make_data(40, 3)[1] ** power for power in (1, 2)])
    fits = pyrlm.rlm_many(x, responses, method="lmrob", **options)
    single_options = {key.replace("stages", "method"): value for key, value in options.items()}
    for index, y in enumerate(responses.T):
        expected = pyrlm.lmrob(x, y, **single_options)
        assert_array_equal(fits.coefficients[index], expected.coefficients)
        assert_allclose(fits.std_errors[index], expected.std_errors)
        assert_array_equal(pickle.loads(pickle.dumps(fits))[index].rweights, expected.rweights)


def test_fit_and_summary_pickle():
    start = pyrlm.lmrob("stack.loss ~ .", STACKLOSS, setting="KS2014")
    for result in (
        start,
        start.summary(),
        pyrlm.lmrob("stack.loss ~ .", STACKLOSS, init=start, method="M"),
    ):
        content = pickle.dumps(result)
        assert repr(pickle.loads(content)) == repr(result)
        assert b"lmrob_" not in content  # no private module is named


def test_shared_tables_use_its_covariance():
    data = pyrlm.datasets.load("warpbreaks")
    fit = pyrlm.lmrob("breaks ~ wool + tension", data, setting="KS2014")
    assert_allclose(fit.tidy()["p.value"], fit.summary().coefficients["Pr(>|t|)"])
    assert_allclose(fit.coeftest(), fit.summary().coefficients)
    assert_allclose(fit.emmeans("wool").pairs()["SE"], fit.std_errors["woolB"])
    assert_allclose(fit.anova().loc["wool", "F"], fit.tidy()["statistic"][1] ** 2)
    assert_allclose(fit.augment()[".resid"], fit.residuals)
    assert_allclose(fit.std_errors, fit.bootstrap(30, by="residuals").std_errors, rtol=0.6)
    assert len(fit.plot()) >= 4
    assert "woolB" in fit._repr_html_() + fit.summary()._repr_html_()


@pytest.mark.parametrize("setting", [None, "KS2011"])
def test_hc0_equals_its_formula(setting):
    x, y = make_data(60, 3)
    fit = pyrlm.lmrob(x, y, setting=setting)
    u = fit.residuals / fit.scale
    influence = fit.scale * np.linalg.solve(x.T * fit.psi(u, deriv=1) @ x, x.T * u * fit.psi(u))
    assert_allclose(fit.vcov("HC0"), influence @ influence.T, rtol=1e-10)


def test_command_line_prints_the_summary(capsys):
    arguments = ["fit", "stackloss", "stack.loss ~ .", "--method", "lmrob"]
    assert main([*arguments, "--setting", "KS2014", "--control", "n_resample=200"]) == 0
    assert "Robust residual standard error: 2.881" in capsys.readouterr().out
    assert main([*arguments, "--json"]) == 0
    assert main([*arguments, "--k", "2"]) == 2
    assert main([*arguments[:3], "--setting", "KS2014"]) == 2


def test_rlm_imports_no_module_of_lmrob():
    program = """
import sys, pyrlm
pyrlm.rlm([1, 2, 3, 4, 5], [1, 3, 2, 5, 9], maxit=99).summary()
parts = ("lmrob", "fast_s", "shortlist", "twister", "candidate_screening")
print([name for name in sys.modules if any(part in name for part in parts)])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
