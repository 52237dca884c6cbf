"""The printed output and the inference of `lmrob`, against r_reference/lmrob_inference.R."""

import json
import re
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm

ROOT = Path(__file__).parents[2]
FROZEN = json.loads((ROOT / "fixtures/lmrob_inference.json").read_text())
CONVERGED = [name for name, call in FROZEN["calls"].items() if "values" in call]


@pytest.fixture(scope="module", params=["frozen", pytest.param("live", marks=pytest.mark.live)])
def reference(request, tmp_path_factory):
    if request.param == "frozen":
        return FROZEN
    path = tmp_path_factory.mktemp("r") / "lmrob.json"
    subprocess.run(["Rscript", "r_reference/lmrob_inference.R", path], check=True, cwd=ROOT)
    return json.loads(path.read_text())


def fit_call(reference, name, key="formula", strict_r=True):
    """Return the fit, its data with R's row names, and its warning messages."""
    call = reference["calls"][name]
    data = pd.DataFrame(reference["datasets"][call["data"]])
    data.index += 1
    options = {
        option.replace(".", "_"): np.inf if value == "Inf" else value
        for option, value in dict(call["options"]).items()
    }
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = pyrlm.lmrob(call[key], data, strict_r=strict_r, **options)
    return fit, data, [str(each.message) for each in caught]


def remove_call(lines):
    return re.sub(r"(?s)Call:\nlmrob.*?\)(?=\n( \\|\n))", "Call:", "\n".join(lines)).splitlines()


@pytest.mark.parametrize("name", FROZEN["calls"])
def test_printed_output_and_warnings_match_r(reference, name):
    if reference["version"] < "0.99":
        pytest.skip("before 0.99-0 the summary has other residuals, controls and warnings")
    call, (fit, _, messages) = reference["calls"][name], fit_call(reference, name)
    assert messages == [text.replace("\n", " ") for text in call["warnings"]]
    assert remove_call(f"{fit}\n".splitlines()) == remove_call(call["print"])
    summary = fit.summary(correlation=name == "default")
    assert remove_call(str(summary).splitlines()) == remove_call(call["summary"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CONVERGED)
def test_inference_matches_r(reference, name):
    call, (fit, data, _) = reference["calls"][name], fit_call(reference, name)
    is_kept = fit.coefficients.notna()
    is_used = fit.weights > 0
    new_rows = fit.predict(data[:3], interval="prediction", weights=[1, 2, 3])
    actual = {
        "vcov": fit.vcov(),
        "vcov_w": fit.vcov(".vcov.w"),
        "confint": fit.confint(0.9),
        "p_values": fit.summary().coefficients["Pr(>|t|)"][is_kept],
        "r_squared": [fit.r_squared, fit.adj_r_squared],
        "hatvalues": fit.hatvalues()[is_used],
        "predict": new_rows[["fit", "lwr", "upr", "se_fit"]],
        "fitted_rows": fit.predict(interval="confidence")[["fit", "lwr", "upr"]],
        "ostats": fit.ostats,
    }
    if call["smaller"]:
        smaller, _, _ = fit_call(reference, name, "smaller")
        actual["wald"] = pyrlm.anova(smaller, fit).iloc[1]
        actual["deviance"] = pyrlm.anova(smaller, fit, test="Deviance").iloc[1]
    for field, values in call["values"].items():
        expected = np.array(values, dtype=float)
        floor = 1e-10 * np.nanmax(np.abs(expected))
        assert_allclose(np.ravel(actual[field], "F"), expected, 1e-8, floor, err_msg=field)


def test_weighted_inference_by_default_equals_that_of_transformed_data():
    fit, data, _ = fit_call(FROZEN, "weights", strict_r=False)
    smaller, _, _ = fit_call(FROZEN, "weights", "smaller", strict_r=False)
    roots = np.sqrt(data["w"].to_numpy())
    x, y = fit.x.to_numpy() * roots[:, None], data["loss"].to_numpy() * roots
    expected, expected_smaller = pyrlm.lmrob(x, y), pyrlm.lmrob(x[:, :2], y)
    with pytest.warns(pyrlm.RDifferenceWarning, match="root of its weight"):
        assert_allclose(fit.predict(), fit.predict(data))
    with pytest.warns(pyrlm.RDifferenceWarning, match="unweighted residuals"):
        assert_allclose(fit.vcov(".vcov.w"), pyrlm.lmrob(x, y, cov=".vcov.w").vcov())
    with pytest.warns(pyrlm.RDifferenceWarning, match="deviance"):
        table = pyrlm.anova(smaller, fit, test="Deviance")
    assert_allclose(table, pyrlm.anova(expected_smaller, expected, test="Deviance"))
