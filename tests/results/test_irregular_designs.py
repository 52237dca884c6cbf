"""Tests and effects under aliasing, nesting, offsets and prior weights, and row matching."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm


@pytest.fixture(scope="module")
def data():
    """k is nested in g, with 2, 3 and 1 levels; j numbers those levels within g."""
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.normal(size=90), "z": rng.uniform(1, 3, 90)})
    data = data.assign(g=list("aabbbc") * 15, k=list("pqrstu") * 15, j=list("ABABCA") * 15)
    return data.assign(y=data["x"] + np.tile([0, 1, 3, 2, 5, 4], 15) + rng.normal(size=90))


@pytest.mark.parametrize("levels", ["pqrstu", "utsrqp", "rupsqt"])
def test_only_estimable_part_of_term_is_tested(data, levels):
    fit = pyrlm.lmrob("y ~ x + g + k", data.assign(k=list(levels) * 15))
    equations = ["kq = 0", "kr = ks", "kr = kt"]
    expected = pyrlm.lmrob("y ~ x + k", data).wald_test(equations).statistic
    table = fit.anova()
    assert table["Df"].tolist()[:3] == [1, 0, 3]
    assert table.loc["g"].isna().tolist() == [False, True, True]
    assert_allclose([table.loc["k", "F"], fit.wald_test("k").statistic], expected, rtol=1e-4)
    assert_array_equal(fit.wald_test("g"), [np.nan, 0, 83, np.nan])
    assert (fit.wald_test(["g", "k"]).df, fit.wald_test().df) == (5, 6)
    with pytest.raises(ValueError, match="is aliased, so 'hypothesis' is not estimable"):
        fit.wald_test("gb = 0")


def test_type_2_table_with_empty_cell_does_not_depend_on_coding():
    looms = pyrlm.datasets.load("warpbreaks").query("wool != 'B' or tension != 'L'")
    expected, actual = (
        pyrlm.lmrob("breaks ~ wool * tension", looms, contrasts={"tension": coding}).anova()
        for coding in ("treatment", "sum")
    )
    assert expected["Df"].tolist() == [1, 2, 1, 40]
    assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("multiplier", [1e-9, 2, 1e9])
def test_collinear_column_is_named_as_aliased(data, multiplier):
    data = data.assign(copy=multiplier * data["x"])
    fit = pyrlm.lmrob("y ~ x + copy + z", data)
    assert fit.anova()["Df"].tolist()[:3] == [0, 0, 1]
    assert fit.wald_test(["x", "copy"]).statistic == pytest.approx(fit.tidy()["statistic"][1] ** 2)
    with pytest.warns(UserWarning, match="aliased.*'copy'"):
        fit.predict(data)
    for call in (fit.bootstrap, lambda: fit.wald_test("copy")):
        with pytest.raises(ValueError, match="column 'copy' is aliased"):
            call()


@pytest.mark.parametrize(("terms", "nested"), [("g/k", "k"), ("g + k", "k"), ("g/j", "j")])
def test_means_average_over_observed_levels_of_nested_factor(data, terms, nested):
    fit = pyrlm.lmrob(f"y ~ x + {terms}", data)
    cells = (fit.fitted_values - fit.coefficients["x"] * (data["x"] - data["x"].mean()))[:6]
    expected = cells.groupby(data["g"]).mean()
    assert_allclose(fit.emmeans("g").to_frame()["emmean"], expected)
    assert_allclose(fit.emmeans([]).to_frame()["emmean"], expected.mean())
    selected = fit.emmeans([], at={"g": ["c", "a"]})
    assert_allclose(selected.to_frame()["emmean"], expected[["a", "c"]].mean())
    table = fit.emmeans(nested).to_frame()
    assert table["g"].tolist() == list("aabbbc")
    assert_allclose(table["emmean"], cells)
    means = fit.emmeans(nested, by="g")
    pairs = means.pairs("none")
    assert pairs["g"].tolist() == list("abbb")
    assert_allclose(pairs["estimate"], cells.values[[0, 2, 2, 3]] - cells.values[[1, 3, 4, 4]])
    adjusted = np.minimum(pairs["p.value"] * [1, 3, 3, 3], 1)
    assert_allclose(means.pairs("bonferroni")["p.value"], adjusted)
    assert means.pairs()["p.value"][0] == pytest.approx(pairs["p.value"][0], abs=1e-7)
    assert f"{nested} is nested in g" in repr(means)


@pytest.mark.parametrize("offset", ["2 * z", "z^2 * x", "z * (g == 'b')"])
def test_offset_that_shares_variable_with_term_is_evaluated_on_grid(data, offset):
    fit = pyrlm.rlm(f"y ~ z + g + offset({offset})", data, maxit=100)
    rows = {"z": [0] * 3 + [1] * 3, "g": list("abc") * 2, "x": [data["x"].mean()] * 6}
    expected = fit.predict(rows).to_numpy().reshape(2, 3).mean(axis=1)
    means = fit.emmeans("z", at={"z": [0, 1]})
    assert_allclose(means.to_frame()["emmean"], expected)
    assert_allclose(means.pairs()["estimate"], expected[0] - expected[1])


def test_weighted_lmrob_terms_sum_to_fit_unless_strict():
    data, formula = pyrlm.datasets.load("stackloss"), "stack.loss ~ Air.Flow + Water.Temp"
    weights = np.tile([1, 2, 3], 7)
    fit = pyrlm.lmrob(formula, data, weights)
    for newdata in (None, data):
        with pytest.warns(pyrlm.RDifferenceWarning, match="for type='terms'"):
            terms = fit.predict(newdata, type="terms")
        assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], fit.fitted_values)
    # The expected values are those that robustbase 0.99-7 prints after set.seed(1).
    strict = pyrlm.lmrob(formula, data, weights, seed=1, strict_r=True)
    terms = strict.predict(data, type="terms")
    assert_allclose(terms.iloc[1], [-3.03584069619, -1.07953998189])
    assert_allclose(terms.attrs["constant"], 23.9692928478)
    terms = strict.predict(type="terms", se_fit=True)
    assert_allclose(terms["fit"].iloc[1], [25.08967771301, 4.70043702972])
    assert_allclose(terms["se_fit"].iloc[1], [6.345384648642, 1.578059945097])


@pytest.mark.parametrize(
    ("formula", "weights", "name"),
    [("y ~ log(z)", None, "z"), ("y ~ g", None, "g"), ("y ~ 1", "z", "z")],
)
def test_augment_refuses_rows_reordered_within_tied_response(data, formula, weights, name):
    frame = pl.from_pandas(data.assign(y=data["y"].round())).sort("y")
    fit = pyrlm.rlm(formula, frame, weights, maxit=100)
    assert_array_equal(fit.augment(data=frame)[".resid"], fit.residuals)
    with pytest.raises(ValueError, match=f"{name} in 'data' differs"):
        fit.augment(data=frame.sort("y", "x"))


def test_augment_matches_columns_of_matrix_fit_by_value(data):
    data = data.assign(y=data["y"].round(), one=1.0)
    fit = pyrlm.rlm(data[["one", "x"]].to_numpy(), data["y"].to_numpy())
    assert_array_equal(fit.augment(data=data)[".resid"], fit.residuals)
    with pytest.raises(ValueError, match="no column of 'data' equals the fitted 'y'"):
        fit.augment(data=data.sort_values("y"))
    rows, tied = np.arange(90), np.flatnonzero(data["y"] == 2)
    rows[tied] = tied[::-1]
    with pytest.raises(ValueError, match="'X2' in another row order"):
        fit.augment(data=data.iloc[rows])
    labeled = pyrlm.rlm(data[["one", "x"]], np.log(data["z"]))
    assert_array_equal(labeled.augment(data=data)[".resid"], labeled.residuals)
    with pytest.raises(ValueError, match="'x' in another row order"):
        labeled.augment(data=data.sort_values("y", ignore_index=True))


def test_augment_takes_data_of_formula_with_row_subscripts(data):
    fit = pyrlm.rlm("y[-1] ~ x[-90]", data)
    assert_array_equal(fit.augment(data=data)[".resid"][1:], fit.residuals)
