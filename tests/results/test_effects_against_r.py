"""Tables, comparisons and effects against r_reference/effects.R, frozen and in a live R."""

import contextlib
import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROOT = Path(__file__).parents[2]
FROZEN = json.loads((ROOT / "fixtures/inference/effects.json").read_text())
for_each_case = pytest.mark.parametrize("name", list(FROZEN["fits"]))


@pytest.fixture(
    scope="module",
    params=["frozen", pytest.param("live", marks=[pytest.mark.live, pytest.mark.r_packages])],
)
def reference(request):
    if request.param == "frozen":
        return FROZEN
    code = 'local({source("r_reference/effects.R", local = TRUE); effect_answers()})'
    with contextlib.chdir(ROOT):
        return json.loads(request.getfixturevalue("r")(code)[0])


def load_data(name):
    return pd.DataFrame(FROZEN["data"][name])


def fit_case(name, formula_key="formula"):
    case = FROZEN["fits"][name]
    return pyrlm.rlm(case[formula_key], load_data(case["data"]), **case["options"])


def assert_close(actual, expected, atol=1e-10):
    actual = np.asarray(actual, dtype=float).ravel()
    assert_allclose(actual, np.ravel(np.array(expected, dtype=float)), rtol=1e-8, atol=atol)


def assert_table_matches(actual, expected, p_value_atol=0.0):
    """Assert equal column names, equal labels and close numbers, in the same order."""
    assert list(actual) == list(expected)
    for column, values in expected.items():
        if column == "df":  # for the normal distribution, emmeans has NA or Inf
            df = np.nan_to_num(np.array(values, dtype=float), nan=np.inf, posinf=np.inf)
            assert actual[column].tolist() == df.tolist()
        elif actual[column].dtype.kind == "f":
            is_p_value = column.startswith(("p.", "Pr("))
            assert_close(actual[column], values, p_value_atol if is_p_value else 1e-10)
        else:
            assert [str(value).upper() for value in actual[column]] == [v.upper() for v in values]


def assert_means_match(means, expected):
    assert_table_matches(means.to_frame(0.9), expected["means"])
    for adjust, table in expected["pairs"].items():
        # R's ptukey has an absolute error of up to 1e-8; test_multiplicity.py checks the tail.
        assert_table_matches(means.pairs(adjust), table, 1e-8 if adjust == "tukey" else 0.0)


@for_each_case
def test_coeftest_and_limits_match_lmtest(reference, name):
    fit, expected = fit_case(name), reference["fits"][name]
    assert_table_matches(fit.coeftest(), expected["coeftest"])
    assert_table_matches(fit.coeftest(df=7), expected["coeftest_t"])
    assert_close(fit.confint(0.9, df=7), expected["coefci_t"])
    tidy = fit.tidy(conf_int=True, conf_level=0.9, df=7)
    assert_close(tidy[["conf.low", "conf.high"]], expected["coefci_t"])
    assert_close(tidy["p.value"], expected["coeftest_t"]["Pr(>|t|)"], atol=0)


@for_each_case
def test_nested_test_matches_waldtest(reference, name):
    table = pyrlm.anova(fit_case(name, "smaller"), fit_case(name))
    assert_table_matches(table, reference["fits"][name]["waldtest"])


@for_each_case
def test_vif_matches_car(reference, name):
    expected, lacks_intercept = reference["fits"][name]["vif"], name == "no_intercept"
    with pytest.warns(match="no intercept") if lacks_intercept else contextlib.nullcontext():
        actual = fit_case(name).vif()
    assert list(actual.index) == expected["labels"]
    assert list(getattr(actual, "columns", [])) == expected["columns"]
    assert_close(actual, expected["values"])


@for_each_case
def test_delta_method_matches_car(reference, name):
    expected = reference["fits"][name]
    actual = fit_case(name).delta_method(expected["delta"], level=0.9)
    assert_table_matches(actual, expected["delta_method"])


@for_each_case
def test_marginal_means_match_emmeans(reference, name):
    fit, case = fit_case(name), reference["fits"][name]
    for request, expected in zip(case["means"], case["emmeans"], strict=True):
        assert_means_match(fit.emmeans(**request), expected)


@for_each_case
def test_criteria_match_their_definitions_in_r(reference, name):
    fit, expected = fit_case(name), reference["fits"][name]["criteria"]
    assert_close(fit.r_squared, expected["r_squared"])
    assert_close([fit.rfpe(), fit.rfpe(3)], [expected["rfpe"], expected["rfpe_at_3"]])


def test_r_squared_matches_robustbase(reference):
    expected = reference["lmrob"]
    fit = pyrlm.rlm("stack.loss ~ .", load_data("stack"), psi="bisquare", c=expected["c"])
    model = fit.to_fitted_model()
    residuals = model.data.y - model.data.x @ expected["coefficients"]
    result = model.result._replace(wresid=residuals, s=expected["scale"])
    # robustbase rounds its correction to 7 digits.
    actual = dataclasses.replace(model, result=result).r_squared
    assert actual == pytest.approx(expected["r_squared"], abs=5e-8)


@for_each_case
def test_term_predictions_match_r(reference, name):
    fit, case = fit_case(name), reference["fits"][name]
    for key, newdata in (("terms", None), ("new_terms", load_data(case["data"]).iloc[[4, 1, 13]])):
        terms, expected = fit.predict(newdata, type="terms"), case[key]
        assert list(terms) == expected["labels"]
        assert_close(terms, expected["fit"])
        assert_close(terms.attrs["constant"], expected["constant"])
        assert_close(fit.predict(newdata, se_fit=True, type="terms")["se_fit"], expected["se_fit"])


@pytest.mark.parametrize("key", ["rows", "clusters"])
def test_every_table_uses_the_given_sandwich(reference, key):
    fit, case, expected = (
        fit_case("interaction"),
        FROZEN["fits"]["interaction"],
        reference["sandwich"][key],
    )
    cluster = np.arange(1, len(fit.w) + 1) % 9
    options = {"kind": "HC3"} if key == "rows" else {"kind": "HC1", "cluster": cluster}
    assert_table_matches(fit.coeftest(**options), expected["coeftest"])
    assert_close(
        fit.summary(**options).coefficients["Std. Error"], expected["coeftest"]["Std. Error"]
    )
    smaller = fit_case("interaction", "smaller")
    assert_close(pyrlm.anova(smaller, fit, **options)["F"].iloc[1], expected["f"])
    assert_close(fit.delta_method(case["delta"], **options)["SE"], expected["delta_se"])
    assert_means_match(fit.emmeans(**case["means"][0], **options), expected["emmeans"])
    assert_close(fit.predict(se_fit=True, **options)["se_fit"], expected["se_fit"])


@pytest.mark.parametrize("adjust", ["BH", "holm", "bonferroni"])
def test_batch_table_matches_p_adjust(reference, adjust):
    cars, expected = load_data("cars"), reference["batch"]
    x = cars[["wt", "am"]].assign(one=1.0)[["one", "wt", "am"]]
    table = pyrlm.rlm_many(x, cars[expected["responses"]], maxit=200).tidy(adjust=adjust)
    assert table["fit"].tolist() == np.repeat(expected["responses"], 3).tolist()
    assert table["term"].tolist() == ["one", "wt", "am"] * 6
    assert_close(table["p.value"], expected["p_values"], atol=0)
    assert_close(table["p.adjusted"], expected["adjusted"][adjust], atol=0)
