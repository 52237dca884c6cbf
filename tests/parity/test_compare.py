"""compare() and assert_matches_r(), through rpy2."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pyrlm
from pyrlm.parity import assert_matches_r, compare, load, verify
from tests.support import psi_cauchy, run_python

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("r")]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "my var": rng.uniform(1, 5, 40)})
    frame["g"] = np.resize(["b", "a", "c"], 40)
    frame["o"] = pd.Categorical(np.resize(["lo", "hi", "hi", "lo", "lo"], 40), ["lo", "hi"], True)
    frame["flag"] = rng.random(40) < 0.5
    frame["y"] = frame["x"] + rng.standard_t(2, 40)
    frame.loc[3, "x"] = frame.loc[5, "g"] = np.nan
    return frame.set_axis([f"row {i}" for i in range(40)])


@pytest.fixture
def xy():
    stackloss = pyrlm.datasets.load("stackloss")
    return stackloss.drop(columns="stack.loss").assign(one=1), stackloss["stack.loss"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "MM", "seed": 7, "lqs_control": {"nsamp": 100}, "n_jobs": 1},
        {"method": "MM", "seed": pyrlm.RRandom(3), "strict_r": True},
        {"psi": "bisquare", "c": 4, "init": "lts", "lqs_control": {}, "maxit": 60},
        {"psi": pyrlm.psi_hampel, "test_vec": None, "w": np.arange(1, 22)},
        {"weights": np.arange(1, 22), "wt_method": "c", "scale_est": "prop"},
        {"init": [1, 1, 0, -40]},
        {"c": 3},
        {"psi": lambda u: 1 / (1 + u**2)},
        {"psi": psi_cauchy, "k": 5**0.5},
    ],
)
def test_matrix_fits_agree(xy, options):
    assert assert_matches_r(*xy, **options).status == "agrees"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {}),
        ("y ~ x * g + flag", {"method": "MM", "contrasts": {"g": "sum"}}),
        ("y ~ poly(`my var`, 2) + o + offset(x)", {"na_action": "exclude"}),
        (
            "y ~ splines::ns(`my var`, 3)\n + I(x^2)",
            {"weights": "1/`my var`", "subset": "g != 'a'"},
        ),
        ("y ~ x", {"weights": np.arange(1, 41), "subset": np.arange(10, 40)}),
        ("y ~ x + g", {"subset": "g != 'a'", "wt_method": "case", "scale_est": "Huber"}),
    ],
)
def test_formula_fits_agree(data, formula, options):
    comparison = assert_matches_r(formula, data, **options)
    assert comparison.status == "agrees"
    assert {"model_matrix", "columns", "coefficients"} <= comparison.differences.keys()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(day - min(day)) + I(day > '2024-01-20') + I(time > '2024-01-10 12:00') + wait",
        "y[-1] ~ X[-1, 2] + d[-1, 'a'] + d[['g']][-1]",
        "y ~ cbind(X, rank(day)) + numbers",
    ],
)
def test_dates_and_indexing_agree(formula):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=40)
    data = {"y": rng.normal(size=40), "X": rng.normal(size=(40, 2)), "day": days}
    data["time"] = pd.date_range("2024-01-09", periods=40, freq="3h", tz="Asia/Tokyo")
    data["wait"] = pd.to_timedelta(rng.integers(9, size=40), "D")
    data["d"] = pd.DataFrame({"a": rng.normal(size=40), "g": list("uv") * 20})
    data["numbers"] = pd.DataFrame(rng.normal(size=(40, 2)), columns=["p", "q"])
    assert assert_matches_r(formula, data, maxit=99).status == "agrees"


@pytest.mark.parametrize("options", [{"method": "MM"}, {"init": "lts"}])
def test_a_wide_design_with_singular_subsets_agrees(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 70))
    x[4:, 3] = 0.0  # about half of the subsets miss this column
    y = x.sum(axis=1) + rng.standard_t(2, 400)
    comparison = assert_matches_r(x, y, lqs_control={"nsamp": 200}, maxit=200, **options)
    assert comparison.status == "agrees"


def test_library_path_is_restored_for_subprocesses():
    program = """
import os, subprocess, pyrlm, pyrlm.parity
path = lambda: subprocess.check_output("echo ${LD_LIBRARY_PATH-unset}", shell=True)
before = path()
pyrlm.parity.compare("calls ~ year", pyrlm.datasets.load("phones"), maxit=99)
assert path() == before, path()
"""
    run_python("-c", program)


@pytest.mark.parametrize("name", ["pandas2ri", "numpy2ri"])
def test_the_callers_conversion_rules_have_no_effect(data, xy, robjects, name):
    rules = importlib.import_module(f"rpy2.robjects.{name}").converter
    with (robjects.default_converter + rules).context():
        assert compare("y ~ x + g", data).status == compare(*xy).status == "agrees"


def test_compare_runs_in_other_threads(data):
    with ThreadPoolExecutor(2) as pool:
        comparisons = pool.map(lambda k: compare("y ~ x + g", data, k=k, maxit=99), [1, 1.5, 2, 3])
        assert [comparison.status for comparison in comparisons] == ["agrees"] * 4


def test_a_mapping_may_hold_frames_and_matrices(data):
    mapping = {"d": data, "m": data[["x", "my var"]].to_numpy(), "unused": object()}
    assert_matches_r("d$y ~ m + d$g", data=mapping)


def test_r_builds_its_own_matrix(data, r):
    r("saved <- options(contrasts = c('contr.sum', 'contr.poly'))")
    try:
        with pytest.raises(AssertionError, match=r"model matrix: R has .*'g1'.*pyrlm .*'gb'"):
            assert_matches_r("y ~ g", data)
    finally:
        r("options(saved)")


def test_names_and_levels_reach_r_as_values(r):
    code = "assign('ran', 1, globalenv())"
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.normal(size=20), f"a + {code}": rng.normal(size=20)})
    data["g"] = ["a", f'b"); {code}; ("é'] * 10
    assert_matches_r("y ~ .", data)
    with pytest.raises(ValueError, match="assign"):
        compare(f"y ~ I({code})", data)
    assert not r("exists('ran')")[0]


def test_r_random_state_is_unchanged(xy, r):
    before = list(r("set.seed(5); .Random.seed"))
    compare(*xy, method="MM")
    assert list(r(".Random.seed")) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tau"}, "R's rlm has no method 'tau'"),
        ({"efficiency": 0.9}, "R's rlm has no 'efficiency'"),
        ({"method": "mm"}, "should be one of"),
        ({"maxiter": 3}, "maxiter"),
    ],
)
def test_a_call_that_r_cannot_make_is_an_error(xy, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(*xy, **options)


def test_matching_errors_agree_and_are_reported(xy):
    comparison = compare(xy[0].assign(two=2), xy[1])
    assert comparison.ok
    assert "R stops with: 'x' is singular" in str(comparison)


def test_departure_from_r_is_reported(xy):
    comparison = compare(*xy, np.arange(21))
    assert (comparison.status, comparison.r_differences) == ("R is wrong", ("zero weights",))


def test_a_frozen_comparison_verifies_and_is_never_overwritten(data, tmp_path):
    path = tmp_path / "new" / "case.json"
    compare("y ~ x + g + offset(x)", data, method="MM", seed=pyrlm.RRandom(4)).freeze(path)
    saved = path.read_bytes()
    assert verify(path).counts == {"agrees": 1}
    with pytest.raises(FileExistsError, match="never overwritten"):
        compare("y ~ x", data).freeze(path)
    assert path.read_bytes() == saved
    assert list(path.parent.iterdir()) == [path]


def test_doubles_round_trip_exactly(tmp_path):
    rng = np.random.default_rng(2)
    bits = rng.integers(0, 2**64, 5000, dtype=np.uint64).view(np.float64)
    decimals = rng.integers(-(10**15), 10**15, 20000) / 10.0 ** rng.integers(0, 16, 20000)
    y = np.concatenate([bits[np.isfinite(bits)], decimals, [0.1, -0.0, 5e-324, np.inf, np.nan]])
    compare(np.ones(len(y)), y).freeze(tmp_path / "case.json")
    assert load(tmp_path / "case.json").y.tobytes() == y.tobytes()


def test_r_startup_failure_names_the_fix(tmp_path):
    code = "import pyrlm.parity; pyrlm.parity.compare([1, 2, 3], [1, 2, 4])"
    environment = os.environ | {"R_HOME": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"MissingExtraError: rpy2 could not start R" in run.stderr
    assert b"R_HOME" in run.stderr
