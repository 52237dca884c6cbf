"""R's results from r_reference/inference.R, frozen and live, and pyrlm's fits of those cases."""

import contextlib
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyrlm

ROOT = Path(__file__).parents[2]
FROZEN = {
    source: json.loads((ROOT / f"fixtures/inference/{source}.json").read_text())
    for source in ("mass", "packages")
}


@pytest.fixture(scope="session")
def call_r(r):
    """A function that evaluates a call to the reference script in R, and parses its JSON."""

    def call(expression):
        with contextlib.chdir(ROOT):
            code = f'local({{source("r_reference/inference.R", local = TRUE); {expression}}})'
            return json.loads(r(code)[0])

    return call


@pytest.fixture(scope="session", params=["frozen", pytest.param("live", marks=pytest.mark.live)])
def mass_results(request):
    if request.param == "frozen":
        return FROZEN["mass"]
    return request.getfixturevalue("call_r")("mass_answers(formats = 3000)")


@pytest.fixture(
    scope="session",
    params=["frozen", pytest.param("live", marks=[pytest.mark.live, pytest.mark.r_packages])],
)
def package_results(request):
    if request.param == "frozen":
        return FROZEN["packages"]
    return request.getfixturevalue("call_r")("package_answers()")


def pytest_generate_tests(metafunc):
    """Parametrize over the cases, limited to those with the test's `required_result` if set."""
    if "case_name" in metafunc.fixturenames:
        source, key = getattr(metafunc.function, "required_result", ("mass", "print"))
        case_names = [
            case_name for case_name, results in FROZEN[source]["fits"].items() if results[key]
        ]
        metafunc.parametrize("case_name", case_names)
    if "lqs_case_name" in metafunc.fixturenames:
        metafunc.parametrize("lqs_case_name", list(FROZEN["mass"]["lqs"]))


def _fit_case(function, case):
    data = pd.DataFrame(FROZEN["mass"]["data"][case["data"]])
    with warnings.catch_warnings(action="ignore", category=pyrlm.ConvergenceWarning):
        return function(case["formula"], data, **dict(case["options"])), data.iloc[[4, 1, 13]]


@pytest.fixture
def fit_and_newdata(case_name):
    return _fit_case(pyrlm.rlm, FROZEN["mass"]["fits"][case_name])


@pytest.fixture
def fit(fit_and_newdata):
    return fit_and_newdata[0]


@pytest.fixture
def lqs_fit_and_newdata(lqs_case_name):
    return _fit_case(pyrlm.lqs, FROZEN["mass"]["lqs"][lqs_case_name])


@pytest.fixture
def stackloss():
    return pyrlm.datasets.load("stackloss")


@pytest.fixture
def xy(stackloss):
    """The design matrix and response of the stackloss data."""
    values = stackloss.to_numpy()
    return np.column_stack([np.ones(21), values[:, :3]]), values[:, 3]
