"""Messages give advice that their interface can follow, and show control characters escaped."""

import json
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from statsmodels.robust.norms import TukeyBiweight

import pyrlm
from pyrlm.cli import main
from pyrlm.sklearn import RobustRegressor
from tests.support import make_batch_data, make_regression_data

ESCAPE_SEQUENCE = "\x1b[2J"


def test_statsmodels_norm_is_used_through_its_weights():
    x, y = make_regression_data(50, error_df=2)
    actual, expected = (pyrlm.rlm(x, y, psi=psi) for psi in (TukeyBiweight(), "bisquare"))
    np.testing.assert_allclose(actual.coefficients, expected.coefficients)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(actual)).std_errors, expected.std_errors)


@pytest.mark.parametrize("psi", [TukeyBiweight().rho, TukeyBiweight().psi, np.square])
@pytest.mark.parametrize(
    "fit",
    [
        pyrlm.rlm,
        lambda x, y, psi: pyrlm.rlm_many(x, y[:, None], psi=psi),
        lambda x, y, psi: RobustRegressor(psi=psi).fit(x, y),
    ],
)
def test_loss_function_as_psi_is_rejected(fit, psi):
    with pytest.raises(ValueError, match="psi is 0 at u = 0"):
        fit(*make_regression_data(50), psi=psi)


def test_attribute_of_another_library_names_ours():
    x, y = make_regression_data(30)
    fit, lqs_fit, fits = pyrlm.rlm(x, y), pyrlm.lqs(x[:, 1:], y), pyrlm.rlm_many(x, y[:, None])
    for result, name, message in [
        (fit, "params", r"; use \.coefficients$"),
        (fit, "resid", r"; use \.residuals$"),
        (lqs_fit, "coef", r"; use \.coefficients$"),
        (lqs_fit, "bse", "no attribute 'bse'$"),
        (fits, "bse", r"; use \.std_errors$"),
    ]:
        with pytest.raises(AttributeError, match=message):
            getattr(result, name)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        (["phones", "calls ~ year"], "raise --maxit"),
        (["hills", "time ~ dist", "--weights=1 * (dist < 20)"], "--strict-r gives R's numbers"),
        (["hills", "cbind(time, dist) ~ 1"], "fit one at a time"),
        (["hills", "time ~ dist", "--nsamp=9"], None),
        (["hills", "time ~ factor(dist)", "--init=lts"], "whose subsets are never singular"),
        (["hills", "time ~ factor(dist)", "--method=S"], "a lower --breakdown"),
    ],
)
def test_command_line_advice_names_its_options(arguments, ending, capsys):
    main(["fit", *arguments])
    message = capsys.readouterr().err.strip()
    assert message.endswith(ending) if ending else "--nsamp" in message
    assert "=" not in message
    assert "rlm_many" not in message


def test_regressor_offers_the_options_that_its_messages_name():
    x, y = make_regression_data(7, 4)
    with pytest.raises(ValueError, match="a lower 'breakdown'"):
        RobustRegressor("S").fit(x[:, 1:], y)
    assert RobustRegressor("S", breakdown=0.2).fit(x[:, 1:], y).scale_ > 0
    x, y = make_regression_data(50)
    with pytest.warns(pyrlm.RDifferenceWarning, match="strict_r=True"):
        RobustRegressor(maxit=99).fit(x[:, 1:], 1e-14 * y)
    assert not RobustRegressor(strict_r=True).fit(x[:, 1:], 1e-14 * y).fit_.r_differences


def test_batch_warning_names_maxit():
    with pytest.warns(pyrlm.ConvergenceWarning, match="raise 'maxit'"):
        pyrlm.rlm_many(*make_batch_data(), maxit=1)


@pytest.fixture
def escaped_data():
    x, y = make_regression_data(30, 2)
    y[0] = 50
    columns = {"y": y, f"x{ESCAPE_SEQUENCE}": x[:, 1], "g": ["a", f"b\n{ESCAPE_SEQUENCE}"] * 15}
    return pd.DataFrame(columns, index=[f"row{ESCAPE_SEQUENCE}{i}" for i in range(30)])


def test_printed_results_escape_control_characters(escaped_data):
    fit, lqs_fit = pyrlm.rlm("y ~ .", escaped_data), pyrlm.lqs("y ~ .", escaped_data)
    results = [fit, fit.summary(correlation=True), lqs_fit]
    texts = [*map(repr, [*results, fit.bootstrap(200)]), *(r._repr_html_() for r in results)]
    with pytest.raises(ValueError, match="did you mean") as error:
        pyrlm.rlm("y ~ `x[2J`", escaped_data)
    for text in [*texts, str(error.value)]:
        assert "\x1b" not in text
        assert r"\x1b[2J" in text


def test_svg_with_control_characters_is_valid_xml(escaped_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    escaped_data.to_csv("data.csv")
    assert main(["fit", "data.csv", "y ~ . - g", "--plot", "fit.svg"]) == 0
    assert ElementTree.parse("fit.svg").getroot().tag.endswith("svg")
    assert r"row\x1b[2J0" in Path("fit.svg").read_text()


def test_verify_escapes_the_call_of_a_case(tmp_path, capsys):
    case = json.loads(pyrlm.parity.EXAMPLE.read_text())
    case["call"] += ESCAPE_SEQUENCE
    case["result"]["coefficients"][0] *= 2
    (tmp_path / f"{ESCAPE_SEQUENCE}.json").write_text(json.dumps(case))
    (tmp_path / f"other{ESCAPE_SEQUENCE}.json").write_text("{}")
    assert main(["verify", str(tmp_path)]) == 1
    report = capsys.readouterr().out
    assert "\x1b" not in report
    assert r")\x1b[2J" in report
