"""Marginal means, the delta method, terms and model comparison, where R has no value to match."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm
from tests.support import make_regression_data, psi_cauchy

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.uniform(1, 9, 120), "z": rng.normal(size=120)})
    data["g"], data["site"] = list("abc") * 40, np.arange(120) // 10
    data["y"] = data["x"] + 2 * (data["g"] == "b") + rng.standard_t(4, 120)
    return data


@pytest.fixture(scope="module")
def model(data):
    return pyrlm.rlm("y ~ x + g + z", data)


@pytest.mark.parametrize("method", ["M", "MM", "S", "tau"])
@pytest.mark.parametrize("covariance", ["default", "HC3", "cluster"])
def test_all_tables_of_one_fit_agree(data, method, covariance):
    options = {"HC3": {"kind": "HC3"}, "cluster": {"cluster": data["site"]}}.get(covariance, {})
    fit, smaller = (pyrlm.rlm(f, data, method=method) for f in ("y ~ x + g", "y ~ x"))
    vcov, row = fit.vcov(**options), fit.coeftest(**options).loc["gb"].to_numpy()
    assert row[1] == pytest.approx(np.sqrt(vcov.loc["gb", "gb"]))
    pair = fit.emmeans("g", **options).pairs("none").iloc[0]
    assert_allclose([-pair["estimate"], pair["SE"], pair["p.value"]], row[[0, 1, 3]])
    delta = fit.delta_method("gb", **options).to_numpy()[0]
    assert_allclose(delta, [*row[:2], *fit.confint(**options).loc["gb"]])
    test, expected = pyrlm.anova(smaller, fit, **options).iloc[1], fit.wald_test("g", **options)
    assert_allclose(test[["F", "Df", "Pr(>F)"]], [expected.statistic, 2, expected.p_value])
    summary = fit.summary(p_values=True, **options).coefficients
    assert_allclose(summary["Pr(>|t|)"], fit.tidy(**options)["p.value"])
    correlation = vcov.loc["x", ["gb", "gc"]] @ np.linalg.solve(vcov.iloc[2:, 2:], vcov.iloc[2:, 1])
    assert fit.vif(**options).loc["x", "GVIF"] == pytest.approx(
        1 / (1 - correlation / vcov.loc["x", "x"])
    )
    terms = fit.predict(type="terms", **options)
    assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], fit.fitted_values)


def test_marginal_means_do_not_build_full_grid():
    rng = np.random.default_rng(0)
    factors = {f"f{j}": rng.choice(list("abcde"), 800) for j in range(20)}  # 5²⁰ cells
    fit = pyrlm.rlm("y ~ .", pd.DataFrame(factors).assign(y=rng.normal(size=800)))
    b = fit.coefficients.to_numpy()
    assert fit.emmeans("f0").to_frame()["emmean"][0] == pytest.approx(b[0] + b[5:].sum() / 5)
    with pytest.raises(ValueError, match="the reference grid would have"):
        fit.emmeans(list(factors))


def test_binned_covariate_is_averaged_equally_over_its_bins(data):
    fit = pyrlm.rlm("y ~ cut(x, c(0, 2, 5, 9)) + g", data)
    b = fit.coefficients.to_numpy()
    assert fit.emmeans("g").to_frame()["emmean"][0] == pytest.approx(b[0] + b[1:3].sum() / 3)
    assert fit.emmeans("x").to_frame()["x"].tolist() == ["(0,2]", "(2,5]", "(5,9]"]


def test_marginal_means_hold_dates_and_matrix_columns_at_their_means(data):
    matrix, days = data[["x", "z"]].to_numpy(), pd.date_range("2024-01-01", periods=120)
    columns = {"y": data["y"], "g": data["g"], "m": matrix, "day": days}
    for formula in ("y ~ g + m + day", "y ~ g + m[, 1] + m[, 2] + day"):
        fit = pyrlm.rlm(formula, columns)
        overall = fit.emmeans([]).to_frame()["emmean"].item()
        assert overall == pytest.approx(fit.fitted_values.mean())  # g is balanced


def test_mean_of_level_without_weight_is_not_estimable(data):
    data = data.assign(g=["rare"] * 2 + ["a", "b"] * 59, y=np.r_[-500, 500, data["y"][2:]])
    with pytest.warns(UserWarning, match="weight"):
        fit = pyrlm.rlm("y ~ g + x", data, psi="bisquare", contrasts={"g": "sum"}, strict_r=True)
    with pytest.warns(UserWarning, match="1 of 3 means are not estimable.*g2"):
        means = fit.emmeans("g")
    assert means.to_frame()["emmean"].isna().tolist() == [False, False, True]
    assert means.pairs("holm")["p.value"].isna().tolist() == [False, True, True]
    with pytest.raises(ValueError, match="'g2' in 'expression' was not estimated"):
        fit.delta_method("g1 + g2")


def test_marginal_means_print_escape_and_pickle(data):
    fit = pyrlm.rlm("log(y + 9) ~ g * h", data.assign(h=["<b>", "c"] * 60))
    means = fit.emmeans("h")
    assert "averaged over the levels of: g\nThe average is over an interaction" in repr(means)
    assert "on the scale of log(y + 9)" in repr(means)
    assert "&lt;b&gt;" in means._repr_html_()
    assert pickle.loads(pickle.dumps(means)).pairs().equals(means.pairs())


def test_predictor_may_share_name_with_result_column(data):
    fit = pyrlm.rlm("y ~ df + contrast", data.assign(df=data["g"], contrast=["u", "v"] * 60))
    means = fit.emmeans("df", by="contrast")
    assert list(means.to_frame())[:5] == ["df", "contrast", "emmean", "SE", "df_"]
    assert list(means.pairs())[:2] == ["contrast_", "contrast"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.emmeans("G"), "'G' in 'specs' is not a variable.*did you mean g"),
        (lambda fit: fit.emmeans("g", by=1), "'by' must name variables"),
        (lambda fit: fit.emmeans("g", at={"g": "d"}), "level 'd' was not in the fitted data"),
        (lambda fit: fit.emmeans("g", at={"x": "a"}), "'at' for 'x': needs numeric values"),
        (lambda fit: fit.emmeans("g", at={"x": np.nan}), "no missing value"),
        (lambda fit: fit.emmeans("x").pairs(), "give values in 'at'"),
        (lambda fit: fit.emmeans("x", at={"x": range(2000)}).pairs(), "not 1,999,000"),
        (lambda fit: fit.emmeans("g").pairs("sidak"), "'adjust' should be one of"),
        (lambda fit: fit.delta_method("gB"), "no coefficient gB; did you mean gb"),
        (lambda fit: fit.delta_method("abs(x)"), "abs cannot be differentiated"),
        (lambda fit: fit.delta_method("x:z"), "needs backticks"),
        (lambda fit: fit.delta_method("log(-x)"), "no finite real value"),
        (lambda fit: fit.delta_method("exp(1000 * x)"), "no finite real value"),
        (lambda fit: fit.delta_method("2 * pi"), "must contain a coefficient"),
        (lambda fit: fit.delta_method(["x"]), "'expression' must be text"),
        (lambda fit: fit.coeftest(df=0), "'df' must be positive"),
        (lambda fit: fit.rfpe(0), "'scale' must be positive"),
        (lambda fit: fit.predict(type="link"), "'type' should be one of"),
        (lambda fit: fit.predict(type="terms", interval="prediction"), "type='terms'"),
        (lambda fit: fit.summary("XtX", kind="HC0"), "either 'method' or 'kind'"),
        (lambda fit: pyrlm.anova(fit, "y ~ x"), "compares fits"),
        (lambda fit: fit.anova(fit), r"pyrlm.anova\(smaller, larger\)"),
    ],
)
def test_invalid_argument_is_named(model, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)


def test_delta_method_differentiates_every_function(model):
    b, se = model.coefficients["z"], model.std_errors["z"]
    derivatives = {
        "log(z + 2, 3)": 1 / ((b + 2) * np.log(3)), "log10(z + 2)": 1 / ((b + 2) * np.log(10)),
        "log2(z + 2)": 1 / ((b + 2) * np.log(2)), "(z - 2)^3": 3 * (b - 2) ** 2,
        "2^z": 2**b * np.log(2), "expm1(z)": np.exp(b), "sin(z)": np.cos(b), "cos(z)": np.sin(b),
        "tan(z)": np.cos(b) ** -2, "asin(z)": (1 - b * b) ** -0.5, "acos(z)": (1 - b * b) ** -0.5,
        "tanh(z)": np.cosh(b) ** -2, "asinh(z)": (1 + b * b) ** -0.5, "-pi * z": np.pi,
    }  # fmt: skip
    actual = [model.delta_method(expression)["SE"].item() for expression in derivatives]
    assert_allclose(actual, np.abs(list(derivatives.values())) * se, rtol=1e-12)


@pytest.mark.parametrize(
    ("smaller", "larger", "hypothesis"),
    [
        ("y ~ x", "y ~ poly(x, 3)", ["poly(x, 3)2", "poly(x, 3)3"]),
        ("y ~ I(x + z)", "y ~ x + z", "x = z"),
        ("y ~ z + offset(x)", "y ~ x + z", "x = 1"),
        ("y ~ z", "y ~ x + z + offset(x)", "x = -1"),
        ("y ~ 1", "y ~ g - 1", ["ga = gb", "gb = gc"]),
    ],
)
def test_nesting_is_found_from_column_spaces(data, smaller, larger, hypothesis):
    smaller_fit, larger_fit = pyrlm.rlm(smaller, data), pyrlm.rlm(larger, data)
    table = pyrlm.anova(smaller_fit, larger_fit)
    assert list(table.index) == [smaller, larger]
    assert table["F"].iloc[1] == pytest.approx(larger_fit.wald_test(hypothesis).statistic, rel=1e-9)


def test_anova_takes_sequence_in_either_order(data):
    fits = [pyrlm.rlm(formula, data) for formula in ("y ~ 1", "y ~ x", "y ~ x + g")]
    forward, backward = pyrlm.anova(*fits), pyrlm.anova(*fits[::-1])
    assert forward["Df"].tolist()[1:] == [1, 2]
    assert backward["Df"].tolist()[1:] == [-2, -1]
    assert forward["F"].tolist()[1:] == backward["F"].tolist()[:0:-1]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(x)", {}, r"not nested.*'log\(x\)'"),
        ("y ~ x + offset(x^2)", {}, "not nested.*its offset"),
        ("y ~ z + g + x", {}, "not nested: both have 5"),
        ("y ~ x", {"subset": "-1"}, "different rows: 119 and 120"),
        ("y ~ x", {"subset": "120:1"}, "different rows of the data"),
        ("I(2 * y) ~ x", {}, "different responses"),
        ("y ~ x", {"weights": "x"}, "different prior 'weights'"),
    ],
)
def test_anova_refuses_fits_that_are_not_comparable(data, model, formula, options, message):
    with pytest.raises(ValueError, match=message):
        pyrlm.anova(pyrlm.rlm(formula, data, **options), model)


def test_anova_compares_values_of_columns_with_equal_names(data, model):
    with pytest.raises(ValueError, match="not nested"):
        pyrlm.anova(pyrlm.rlm("y ~ x", data.assign(x=np.log(data["x"]))), model)


def test_matrix_and_dask_fits_agree():
    x, y = make_regression_data(20_000, 4, error_df=3)
    lazy_x = da.from_array(x, (7000, 4))
    fit, lazy_fit = pyrlm.rlm(x, y), pyrlm.rlm(lazy_x, y)
    assert lazy_fit.r_squared == pytest.approx(fit.r_squared)
    assert lazy_fit.rfpe() == pytest.approx(fit.rfpe())
    assert_allclose(lazy_fit.vif(), fit.vif())
    assert_allclose(lazy_fit.delta_method("X2 / X3"), fit.delta_method("X2 / X3"))
    expected = fit.wald_test(["X2", "X3"]).statistic
    for design, larger in ((x, fit), (lazy_x, lazy_fit)):
        table = pyrlm.anova(pyrlm.rlm(design[:, [0, 3]], y), larger)
        assert table["F"].iloc[1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs a fit from a formula"):
        fit.emmeans("X2")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"psi": "hampel"},
        {"psi": psi_cauchy},
        {"method": "MM"},
        {"method": "S"},
        {"method": "tau"},
    ],
)
def test_r_squared_is_consistent_for_each_psi(options):
    x, y = make_regression_data(20_000, 2)  # the signal and the errors have equal variances
    assert pyrlm.rlm(x, y, **options).r_squared == pytest.approx(0.5, abs=0.02)


def test_r_squared_of_degenerate_fits(data):
    assert pyrlm.rlm("y ~ 1", data).r_squared == 0
    exact = pyrlm.rlm(
        "y ~ x", {"x": np.arange(9.0), "y": [0, 1, 2, 3, 4, 5, 6, 7, 99]}, method="MM"
    )
    assert exact.r_squared == pytest.approx(1)
    with pytest.raises(ValueError, match="scale of this fit is 0"):
        exact.rfpe()
    expected = pyrlm.rlm("y ~ x", data).r_squared
    assert pyrlm.rlm("I(y * 1e200) ~ x", data).r_squared == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"psi": "bisquare"}, {"method": "tau"}, {"method": "tau", "psi": "optimal"}]
)
def test_criteria_of_builtin_psi_equal_those_of_same_python_function(data, options):
    fit = pyrlm.rlm("y ~ x", data, **options)
    start = fit.coefficients.to_numpy()
    custom = pyrlm.rlm(
        "y ~ x", data, psi=lambda u, deriv=0: fit.psi(u, deriv), init=start, maxit=500
    )
    t, step = np.linspace(0, 1, 20_001, retstep=True)
    for each in (fit, custom):
        u = each.wresid.to_numpy() / 0.9
        grid = np.outer(u, t)
        rho = u * np.trapezoid(grid * fit.psi(grid), dx=step)
        penalty = 2 * np.sum((u * fit.psi(u)) ** 2) / fit.psi(u, deriv=1).sum()
        assert each.rfpe(0.9) == pytest.approx(rho.sum() + penalty, rel=1e-7)


def test_rfpe_keeps_real_predictor_that_aic_drops():
    rfpe_count = aic_count = 0
    for seed in range(40):
        x, y = make_regression_data(100, 3, seed=seed, coefficients=[1, 1, 0.6])
        y[:5] += 100
        full, reduced = (pyrlm.rlm(columns, y, method="MM") for columns in (x, x[:, :2]))
        rfpe_count += full.rfpe() < reduced.rfpe(full.s)
        aic_count += full.glance()["AIC"].item() < reduced.glance()["AIC"].item()
    assert rfpe_count >= 39
    assert aic_count <= 8


def test_effects_of_rank_deficient_lmrob_fit():
    looms = pyrlm.datasets.load("warpbreaks").query("wool != 'B' or tension != 'H'")
    fit = pyrlm.lmrob("breaks ~ wool * tension", looms)
    with pytest.warns(UserWarning, match="1 of 6 means are not estimable.*woolB:tensionH"):
        means = fit.emmeans("tension", by="wool").to_frame()
    assert means["emmean"].isna().tolist() == [False] * 5 + [True]  # the empty cell
    assert_allclose(means["emmean"][:5], fit.fitted_values[::9])
    assert means["df"][0] == fit.df_residual
    with pytest.warns(UserWarning, match="1 of 2 means are not estimable"):
        means = fit.emmeans("wool")
    assert means.to_frame()["emmean"].isna().tolist() == [False, True]
    assert "not estimable" in repr(means)
