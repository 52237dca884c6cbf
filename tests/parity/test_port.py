"""Verification of a Python port, on the R project in examples/migration."""

import dataclasses
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import pyrlm
from pyrlm.cli import main
from pyrlm.parity import (
    EXAMPLE,
    assert_matches_case,
    assert_matches_cases,
    case_tests,
    load,
    pairing,
    verify,
)
from pyrlm.parity.capture import capture_calls
from pyrlm.parity.python_fits import list_fits

pytestmark = pytest.mark.filterwarnings("ignore")

ROOT = Path(__file__).parents[2]
PROJECT, FIXTURES = ROOT / "examples" / "migration", ROOT / "fixtures" / "cases"
CASES = PROJECT / "cases"
PORT = (PROJECT / "port.py").read_text(encoding="utf-8")
MAIN, TREND, LTS, MM = (f"analysis.R:{line}" for line in (8, 9, 13, 14))
CLINICS = "R/models.R:2"
ARM = 'pd.Categorical(visits["arm"], ["placebo", "low", "high"])'
DATE = 'pd.to_datetime(visits["date"])'

# The text in port.py, its replacement, the R call site, the cause, and part of the report.
MISTAKES = {
    "dropna on all columns": (".copy()", ".dropna().copy()", TREND, "rows", "lacks R's rows"),
    "filter omitted": (">= 18", ">= 0", TREND, "rows", "R lacks Python's rows"),
    "missing code read as a number": (', na_values=["-99"]', "", MM, "rows", "with missing values"),
    "missing values filled": (".copy()", '.fillna({"weight_kg": 75})', LTS, "rows", "R dropped 2"),
    "not sorted": ('.sort_values("patient")', "", LTS, "row order", "another order"),
    "date in seconds": ("~ date", "~ as.POSIXct(date)", TREND, "rescaled", "times 86400"),
    "date from another origin": (
        DATE, f'({DATE} - pd.Timestamp("2024-01-01")).dt.days', TREND, "shifted", "plus -19723"
    ),
    "population deviation": (".std()", ".std(ddof=0)", MAIN, "rescaled", "ddof=1"),
    "not centered": (' - visits["age"].mean()', "", MAIN, "shifted", "'age_z' is R's plus"),
    "base 10": ("log(marker)", "log10(marker)", TREND, "rescaled", "natural logarithm"),
    "log1p": ("log(marker)", "log1p(marker)", TREND, "values", "'log(marker)' ('log1p(marker)')"),
    "response in other units": ('"pressure ~ date', '"I(pressure / 10) ~ date', TREND, "rescaled",
                                "the response is R's times 0.1"),
    "float32": ('["-99"]', '["-99"], dtype={"marker": "float32"}', TREND, "precision", "float32"),
    "term omitted": (" + age_z + weight_kg", " + weight_kg", MAIN, "missing column", "'age_z'"),
    "no intercept": ("log(marker)", "log(marker) - 1", TREND, "missing column", "no intercept"),
    "term added": ("log(marker)", "log(marker) + age", TREND, "extra column", "'age'"),
    "terms swapped": ("date + log(marker)", "log(marker) + date", TREND, "column order", "order"),
    "alphabetical levels": (ARM, 'visits["arm"]', MAIN, "baseline",
                            "the baseline of 'arm' is 'placebo' in R, and 'high' in Python"),
    "ordered labels": (ARM, f"{ARM}.as_ordered()", MAIN, "contrasts", "ordered factor"),
    "sum contrasts": ('weights="readings"', 'weights="readings", contrasts={"arm": "sum"}', MAIN,
                      "contrasts", "contrasts={'arm': 'treatment'}"),
    "factor as codes": (ARM, f"{ARM}.codes", MAIN, "factor", "'arm' is a factor in R"),
    "weights omitted": (', weights="readings"', "", MAIN, "weights", "Python has none"),
    "weights as variances": ('"readings"', '"1/readings"', MAIN, "weights", "reciprocals"),
    "weights as counts": ('"readings"', '"readings", wt_method="case"', MAIN, "option",
                          "remove wt_method="),
    "psi omitted": ('psi="bisquare", ', "", TREND, "option", "pass psi='bisquare'"),
    "method omitted": ('method="MM", ', "", MM, "option", "pass method='MM'"),
    "option in a batch": ('by="clinic"', 'by="clinic", k=1.5', CLINICS, "option", "k is 1.345"),
    "wrong seed": ("RRandom(42)", "RRandom(24)", LTS, "seed", "R has set.seed(42)"),
    "seed reused": ('"MM", seed=rng', '"MM", seed=42', MM, "stream position", "8,000 draws ahead"),
    "extra draws": ("(42)\n", "(42); rng.runif(3)\n", LTS, "stream position", "3 draws ahead of R"),
    "rlm for ltsreg": ("pyrlm.lqs", "pyrlm.rlm", LTS, "function", "call pyrlm.lqs"),
}  # fmt: skip


def verify_in_process(source, *paths, **options):
    namespace = {"__name__": "__main__", "__file__": str(PROJECT / "port.py")}
    try:
        with assert_matches_cases(*paths or [CASES], **options) as port:
            exec(compile(source, "port.py", "exec"), namespace)
    except AssertionError as error:
        assert str(error) == str(port.verification)  # noqa: PT017
        assert not port.verification.ok
    return port.verification


def find_line(text):
    return next(number for number, line in enumerate(PORT.splitlines(), 1) if text in line)


def test_the_correct_port_agrees():
    verification = verify_in_process(PORT)
    assert verification.counts == {"agrees": 7}
    assert verification.extra_fits == ()
    sites = {each.source: each.python_source for each in verification.comparisons}
    assert sites[CLINICS] == f"port.py:{find_line('rlm_many')}"
    assert f"{CLINICS}: 3 agrees" in str(verification)


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_is_diagnosed_by_its_cause(name):
    old, new, site, cause, text = MISTAKES[name]
    assert PORT.count(old) == 1
    verification = verify_in_process(PORT.replace(old, new))
    assert "not ported" not in verification.counts
    comparison = next(each for each in verification.comparisons if each.source == site)
    assert (comparison.status, comparison.cause) == ("differs", cause), str(comparison)
    line = find_line({MAIN: "main = ", TREND: "trend = ", LTS: "resistant = ", MM: "efficient = ",
                      CLINICS: "clinics = "}[site])  # fmt: skip
    for part in (text, site, f"port.py:{line}", "to fix it: "):
        assert part in str(comparison)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('weights="readings"', 'weights="readings", maxit=90, na_action="exclude", strict_r=True'),
        ('psi="bisquare"', "psi=pyrlm.psi_bisquare, c=4.685, scale_est='M'"),
        ("log(marker)", "I(log10(marker) * log(10))"),
    ],
)
def test_equivalent_spelling_agrees(old, new):
    assert verify_in_process(PORT.replace(old, new)).counts == {"agrees": 7}


def test_missing_call_fails_and_extra_fits_are_listed():
    source = PORT.replace("trend = pyrlm.rlm(", "trend = print(").replace(', psi="bisquare"', "")
    source = source.replace('log(marker)", visits, maxit=50', '"')
    source += "    for _ in range(2): pyrlm.rlm('calls ~ year', pyrlm.datasets.load('phones'))\n"
    verification = verify_in_process(source)
    assert verification.counts == {"agrees": 6, "not ported": 1}
    assert f"port.py:{source.count('\n')}: 2 Python fits with no case" in str(verification)
    assert verify_in_process(source, skip=[TREND]).counts == {"agrees": 6, "skipped": 1}


def test_the_batch_numbers_are_verified_and_not_a_refit(monkeypatch):
    scales = pyrlm.Fits.s.fget
    monkeypatch.setattr(pyrlm.Fits, "s", property(lambda fits: 1.001 * scales(fits)))
    assert verify_in_process(PORT).counts == {"agrees": 4, "differs": 3}


def fit_case(case, **options):
    arguments = {"seed": case.rng()} | case.options | options
    arguments |= {} if case.weights is None else {"weights": case.weights}
    try:
        return getattr(pyrlm, case.function)(case.x, case.y, **arguments)
    except ValueError:
        return None


@pytest.mark.parametrize("feature", ["zero-weights", "lqs-s", "stopping", "exact-fits"])
def test_calls_pair_in_any_order_from_any_thread(feature):
    cases = [load(path) for path in sorted((FIXTURES / feature).iterdir())]
    with assert_matches_cases(FIXTURES / feature) as port:
        thread = threading.Thread(target=lambda: [fit_case(case) for case in reversed(cases)])
        thread.start()
        thread.join()
    assert port.verification.counts == verify(FIXTURES / feature).counts


def test_a_call_that_fails_in_both_languages_agrees():
    (path,) = FIXTURES.glob("errors/stackloss-x-cbind-x-0*")
    with assert_matches_cases(path) as port:
        assert fit_case(load(path)) is None
    assert port.verification.counts == {"agrees": 1}


def test_assert_matches_case_names_the_cause():
    phones = pyrlm.datasets.load("phones")
    assert assert_matches_case(pyrlm.rlm("calls ~ year", phones, method="MM"), load(EXAMPLE))
    with pytest.raises(AssertionError, match="shifted: the column 'year' is R's plus 1900"):
        assert_matches_case(
            pyrlm.rlm("calls ~ year", phones.assign(year=phones.year + 1900)), EXAMPLE
        )
    path = FIXTURES / "mm/stackloss-method-MM.json"
    with pytest.raises(AssertionError, match="pass seed=1"):
        assert_matches_case(fit_case(load(path), seed=2), path)
    with pytest.raises(TypeError, match="one fit"):
        assert_matches_case(pyrlm.rlm_many(np.ones((5, 1)), np.eye(5)), EXAMPLE)


def test_similar_calls_are_paired_without_comparing_all_pairs(monkeypatch):
    template, count = load(FIXTURES / "huber/stackloss.json"), 300
    responses = template.y + np.random.default_rng(0).normal(size=(count, len(template.y)))
    cases = [dataclasses.replace(template, y=y) for y in responses]
    with capture_calls() as calls:
        pyrlm.rlm_many(template.x, 1000 * responses[::-1].T, maxit=50)
    comparisons, features = [], pairing._Call.features.func
    counted = property(lambda call: comparisons.append(call) or features(call))
    monkeypatch.setattr(pairing._Call, "features", counted)
    assert pairing.pair_calls(cases, list(list_fits(calls))) == {
        index: count - 1 - index for index in range(count)
    }
    assert len(comparisons) < 100 * count


def test_the_command_runs_a_script_and_its_workers(tmp_path, monkeypatch, capfd):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("parallel.py").write_text(
        "import sys, concurrent.futures, port\n"
        "if __name__ == '__main__':\n"
        "    with concurrent.futures.ProcessPoolExecutor(1) as pool:\n"
        "        pool.submit(port.run_analysis, port.read_visits(sys.argv[1])).result()\n"
        "    print('finished')\n"
    )
    assert main(["verify", "cases", "--json", "--script", "parallel.py", "--", "visits.csv"]) == 0
    output = capfd.readouterr()
    report = json.loads(output.out)
    assert report["counts"] == {"agrees": 7}
    assert report["cases"][0]["python_source"] == f"port.py:{find_line('main = ')}"
    assert "finished" in output.err


@pytest.mark.parametrize(
    ("source", "status", "text"),
    [("pass", 1, "1 not ported"), ("raise SystemExit(3)", 2, "failed with status 3")],
)
def test_exit_status_of_the_command(tmp_path, capfd, source, status, text):
    (tmp_path / "port.py").write_text(source)
    assert main(["verify", str(EXAMPLE), "--script", str(tmp_path / "port.py")]) == status
    assert text in "".join(capfd.readouterr())


def test_formulas_are_rebuilt_and_printed():
    verification = verify(CASES)
    assert verification.counts == {"agrees": 7}
    assert "rlm('pressure ~ date + log(marker)', case.data, psi=" in str(verification)
    for comparison in verification.comparisons:
        assert comparison.differences["model_matrix"] < 1e-14
        namespace = {}
        exec(comparison.python_call, namespace)
        assert_matches_case(namespace["fit"], comparison.name)


def edit_main_case(tmp_path, old, new):
    text = (CASES / "analysis-0001.json").read_text()
    assert old in text
    (tmp_path / "edited.json").write_text(text.replace(old, new))
    return tmp_path / "edited.json"


def test_a_formula_that_gives_another_matrix_fails(tmp_path):
    verification = verify(edit_main_case(tmp_path, "contr.treatment", "contr.sum"))
    assert verification.counts == {"differs": 1}
    assert "they differ in arm" in str(verification)


def test_a_formula_that_cannot_be_evaluated_is_reported_and_its_matrix_verified(tmp_path):
    verification = verify(edit_main_case(tmp_path, '+ weight_kg",\n  "t', '+ f(weight_kg)",\n  "t'))
    assert verification.counts == {"agrees": 1}
    assert "cannot evaluate the formula" in str(verification)
    assert verification.comparisons[0].not_compared == ("model_matrix",)


def test_skipped_and_capped_cases_are_counted():
    verification = verify(CASES, skip=["analysis-0001", "analysis.R:1?"], max_per_site=1)
    assert verification.counts == {"agrees": 2, "skipped": 5}
    assert "OK: 2 of 2 cases pass, and 5 were skipped." in str(verification)
    with pytest.raises(ValueError, match="no case has the name or call site 'typo'"):
        verify(CASES, skip=["typo"])
    with pytest.raises(ValueError, match="every case is skipped"):
        verify(CASES, skip=["*"])


def test_pytest_ids_start_with_the_call_site():
    params = case_tests(CASES, skip=[TREND]).pytestmark[0].args[1]
    assert [param.id for param in params[1:3]] == [
        f"{TREND}/analysis-0002",
        f"{CLINICS}/analysis-0003",
    ]
    assert [bool(param.marks) for param in params[:3]] == [False, True, False]
