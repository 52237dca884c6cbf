"""`lmrob` against the robustbase that is installed now."""

from collections import Counter

import numpy as np
import pytest

import pyrlm
from pyrlm.cli import main
from pyrlm.parity import compare, load, record, verify
from r_reference.random_lmrob_calls import verify_random_calls

pytestmark = pytest.mark.live

ANALYSIS = """
library(robustbase)
d <- transform(warpbreaks, w = rep(1:3, 18))
set.seed(3)
a <- lmrob(breaks ~ wool * tension, d, setting = "KS2014")
b <- lmrob(breaks ~ tension + offset(w), d, weights = w, control = lmrob.control(nResample = 99))
c <- lmrob(breaks ~ wool, d, init = "S", psi = "hampel", tuning.psi = c(1, 2.5, 6))
e <- lmrob(breaks ~ wool, d, init = list(coefficients = coef(c), scale = 9), method = "SMDM")
f <- robustbase::lmrob(breaks ~ wool, d, method = "S")
anova(a, lmrob(breaks ~ wool, d, setting = "KS2014"), test = "Deviance")
cat(runif(1), file = "uniform.txt")
"""
PORT = """
import numpy as np, pyrlm
d = pyrlm.datasets.load("warpbreaks").assign(w=np.resize([1, 2, 3], 54))
rng = pyrlm.RRandom(3)
pyrlm.lmrob("breaks ~ wool * tension", d, setting="KS2014", seed=rng)
pyrlm.lmrob("breaks ~ tension + offset(w)", d, "w", n_resample=99, seed=rng)
c = pyrlm.lmrob("breaks ~ wool", d, psi="hampel", tuning_psi=(1, 2.5, 6), seed=rng)
pyrlm.lmrob("breaks ~ wool", d, init={"coefficients": c.coefficients, "scale": 9}, method="SMDM")
pyrlm.lmrob("breaks ~ wool", d, method="S", seed=rng)
pyrlm.lmrob("breaks ~ wool", d, setting="KS2014", seed=rng)
assert abs(rng.runif(1)[0] - float(open("uniform.txt").read())) < 1e-6
"""


@pytest.mark.usefixtures("r")
def test_random_calls_agree_with_r(draws, capsys):
    verification = verify_random_calls(range(draws or 200))
    with capsys.disabled():
        print(f"\nrandom calls of lmrob: {verification.counts}")
    assert verification.ok, "\n".join(str(each) for each in verification.comparisons if not each)
    assert Counter(verification.counts)["agrees"] >= 0.85 * len(verification.comparisons) - 5


@pytest.mark.usefixtures("r")
@pytest.mark.parametrize("options", [{}, {"setting": "KS2011"}, {"psi": "optimal"}])
def test_data_large_enough_for_the_normal_equations_agree(options):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(9000), rng.normal(5, size=(9000, 7))])
    y = x.sum(axis=1) + rng.standard_t(2, 9000)
    aliased, weights = np.column_stack([x, x[:, 1]]), rng.integers(30, size=9000)
    for comparison in (
        compare(x, y, method="lmrob", **options),
        compare(aliased, y, weights, method="lmrob", **options),
    ):
        assert comparison.status == "agrees", str(comparison)


def test_recorded_script_verifies_against_its_port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "analysis.R").write_text(ANALYSIS)
    (tmp_path / "port.py").write_text(PORT)
    recording = record("analysis.R", "cases")
    assert (recording.returncode, len(recording.cases)) == (0, 6)
    assert load(recording.cases[1]).options == {"n_resample": 99}
    assert load(recording.cases[0]).model.variables
    for verification in (verify("cases"), verify("cases", script="port.py")):
        assert verification.ok, str(verification)


def test_help_examples_of_lmrob_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topics = ("lmrob", "summary.lmrob", "anova.lmrob", "predict.lmrob", "lmrob.control")
    lines = [f'example("{topic}", "robustbase", echo = FALSE)' for topic in topics]
    (tmp_path / "examples.R").write_text("\n".join(["pdf(NULL)", "set.seed(1)", *lines]))
    assert record("examples.R", "cases").returncode == 0
    comparisons = verify("cases").comparisons
    unsupported = ("ggw", "compute_rd", "lmrob.M.S")
    for comparison in comparisons:
        is_refused = comparison.status == "not replayed"
        assert comparison or (
            is_refused and any(map(comparison.notes[0].__contains__, unsupported))
        ), str(comparison)
    assert sum(map(bool, comparisons)) >= 15


@pytest.mark.usefixtures("r")
def test_compare_and_check_run_lmrob(tmp_path):
    data, path = pyrlm.datasets.load("hills"), tmp_path / "case.json"
    options = {"weights": "1/dist", "stages": "SMD", "tuning_psi": (-0.5, 1.5, 0.9, None)}
    comparison = compare("time ~ dist + offset(climb/100)", data, method="lmrob", **options)
    assert comparison, str(comparison)
    comparison.freeze(path)
    assert verify(path).ok
    start = pyrlm.lmrob("time ~ dist", data)
    assert compare(start.x, data["time"], method="lmrob", init=start).status == "agrees"
    assert main(["check", "hills", "time ~ .", "--method", "lmrob", "--setting", "KS2011"]) == 0
