import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pyrlm
from pyrlm.cli import main

PHONES = ("phones", "calls ~ year")


@pytest.fixture
def run_cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_cli(*argv):
        status = main([str(argument) for argument in argv])
        return (status, *capfd.readouterr())

    return run_cli


def test_fit_prints_the_summary(run_cli):
    fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
    assert run_cli("fit", *PHONES, "--method", "MM") == (0, f"{fit.summary()}\n", "")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--psi bisquare --c 4 --init lts", {"psi": "bisquare", "c": 4, "init": "lts"}),
        ("--scale-est Huber --k2 2 --acc 0.01", {"scale_est": "Huber", "k2": 2, "acc": 0.01}),
        ("--weights 1/dist --subset=-c(7,18)", {"weights": "1/dist", "subset": "-c(7,18)"}),
        ("--method tau --efficiency 0.9", {"method": "tau", "efficiency": 0.9}),
        (
            "--method MM --nsamp 9 --seed 3",
            {"method": "MM", "lqs_control": {"nsamp": 9}, "seed": 3},
        ),
        (
            "--contrasts ordered(round(dist/20))=sum",
            {"contrasts": {"ordered(round(dist/20))": "sum"}},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*small factor level:pyrlm.RDifferenceWarning")
def test_options_are_forwarded_and_json_has_full_precision(run_cli, flags, options):
    formula = "time ~ climb + ordered(round(dist/20))"
    status, stdout, _ = run_cli("fit", "hills", formula, "--json", "--maxit", 500, *flags.split())
    fit = pyrlm.rlm(formula, pyrlm.datasets.load("hills"), maxit=500, **options)
    record = json.loads(stdout)
    assert (status, record["sigma"], record["converged"]) == (0, fit.s, True)
    assert {row["term"]: row["estimate"] for row in record["coefficients"]} == dict(
        fit.coefficients
    )


def test_csv_file_matches_bundled_dataset(run_cli):
    pyrlm.datasets.load("hills").to_csv("hills.csv", sep=";", decimal=",")
    assert run_cli("fit", "hills.csv", "time ~ .") == run_cli("fit", "hills", "time ~ .")


@pytest.mark.parametrize("option", ["--subset=dose != 1.5", "--weights=1/dose"])
def test_mixed_type_column_in_weights_or_subset_is_rejected(run_cli, option):
    Path("data.csv").write_text("y,dose\n1,1.50\n2,2.50\n4,lost\n7,3.50\n")
    status, _, stderr = run_cli("fit", "data.csv", "y ~ 1", option)
    assert status == 2
    assert "column 'dose' holds numbers, but row 3 has 'lost'" in stderr


@pytest.mark.filterwarnings("default::pyrlm.ConvergenceWarning")
def test_warning_is_one_line_on_stderr(run_cli):
    status, stdout, stderr = run_cli("fit", *PHONES, "--json")
    assert (status, json.loads(stdout)["converged"]) == (0, False)
    assert stderr.startswith("pyrlm: warning: ")
    assert stderr.count("\n") == 1


def test_augment_escapes_spreadsheet_formulas(run_cli):
    rows = [f"@row{i},{-i * i},{['=1+1', '-a', 'b'][i % 3]}" for i in range(1, 10)]
    Path("data.csv").write_text("\n".join([",y,+g", *rows]))
    assert run_cli("fit", "data.csv", "y ~ .", "--augment", "out.csv", "--maxit", 200)[0] == 0
    header, *table = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[:4] == ["", "y", "'+g", ".fitted"]
    assert [row[:3] for row in table[:3]] == [
        ["'@row1", "-1.0", "'-a"],
        ["'@row2", "-4.0", "b"],
        ["'@row3", "-9.0", "'=1+1"],
    ]


def test_overwriting_requires_force(run_cli):
    command = ("fit", "hills", "time ~ dist", "--plot", "fit.png", "--augment", "fit.csv")
    Path("fit.csv").write_text("mine")
    status, _, stderr = run_cli(*command)
    assert (status, Path("fit.csv").read_text(), Path("fit.png").exists()) == (2, "mine", False)
    assert "--force" in stderr
    assert run_cli(*command, "--force")[0] == 0
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "never replaced"
        in run_cli("fit", "fit.csv", "time ~ 1", "--augment", "fit.csv", "--force")[2]
    )


def test_failed_write_keeps_the_existing_file(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "fit.csv").write_text("mine")
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            "pyrlm",
            "fit",
            "hills",
            "time ~ dist",
            "--force",
            "--augment=fit.csv",
        ],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (2, "pyrlm: error: fit.csv: File too large\n")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.csv", "mine")]


def test_replaced_file_keeps_its_mode_and_links(run_cli):
    Path("target.csv").touch(0o600)
    Path("link.csv").symlink_to("target.csv")
    assert run_cli("fit", "hills", "time ~ dist", "--augment", "link.csv", "--force")[0] == 0
    assert ".fitted" in Path("target.csv").read_text()
    assert Path("target.csv").stat().st_mode & 0o777 == 0o600


def test_internal_error_exits_2(run_cli, monkeypatch):
    monkeypatch.setattr(pyrlm.datasets, "load", {}.__getitem__)
    status, _, stderr = run_cli("fit", *PHONES)
    assert status == 2
    assert stderr.endswith("pyrlm: internal error: KeyError('phones')\n")


def test_r_file_gives_the_fit_of_its_table(run_cli):
    path = Path(__file__).with_name("data_files") / "two.RData"
    assert "choose one with --table" in run_cli("fit", path, "time ~ .")[2]
    assert run_cli("fit", path, "time ~ .", "--table=hills") == run_cli("fit", "hills", "time ~ .")


@pytest.mark.parametrize(
    "cells",
    [
        ["2.538", "987", "1.975", "3.988"],
        ["1", "2", "7", "it's $(lost)"],
        ["1", "2", "7", "-?"],
        ["01/02/2024", "01/02/2024", "03/04/2024", "03/04/2024"],
    ],
)
def test_suggested_option_can_be_pasted_into_a_shell(run_cli, cells):
    rows = [f"{y};{cell}" for y, cell in zip([1, 5, 3, 4], cells, strict=True)]
    Path("data.csv").write_text("\n".join(["y;weights", *rows]))
    command = ("fit", "data.csv", "y ~ weights", "--maxit=500")
    status, _, stderr = run_cli(*command)
    assert (status, "column 'weights'" in stderr) == (2, True)
    suggestion = re.search(r"pass (--.*?)(?: or |;)", stderr)[1]
    assert run_cli(*command, *shlex.split(suggestion))[0] == 0


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "required: COMMAND"),
        (["fit", *PHONES, "--method", "X"], "invalid choice"),
        (["fit", "phone", "y ~ x"], "neither a file nor one of stackloss"),
        (["fit", ".", "y ~ x"], ".: "),
        (["fit", "phones", "calls ~\nyaer"], "did you mean year?"),
        (["fit", *PHONES, "--psi", "none"], "psi"),
        (["fit", *PHONES, "--contrasts", "sum"], "FACTOR=CODING"),
        (["fit", "hills", "time ~ dist", "--plot", "a.txt", "--augment", "a.csv"], "'txt'"),
        (["fit", *PHONES, "--plot", "nowhere/a.png"], "nowhere does not exist"),
        (["fit", *PHONES, "--plot", "a.png", "--augment", ".", "--force"], "is a directory"),
        (["fit", *PHONES, "--na", "119"], "--na is for files"),
        (["verify", "."], "case"),
        (["record", "absent.R", "--out", "cases"], "absent.R"),
    ],
)
def test_errors_are_one_line_and_write_no_files(run_cli, argv, message):
    status, stdout, stderr = run_cli(*argv)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert stderr.startswith("pyrlm: error: ")
    assert message in stderr
    assert not list(Path().iterdir())


def test_verify_exits_1_on_changed_coefficient(run_cli):
    status, stdout, _ = run_cli("verify", pyrlm.parity.EXAMPLE, "--json")
    assert (status, json.loads(stdout)["ok"]) == (0, True)
    case = json.loads(pyrlm.parity.EXAMPLE.read_text())
    case["result"]["coefficients"][0] *= 1.001
    Path("changed.json").write_text(json.dumps(case))
    status, stdout, _ = run_cli("verify", "changed.json")
    assert status == 1
    assert "coefficients" in stdout


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_does_not_import_numerical_libraries(flag):
    command = [sys.executable, "-X", "importtime", "-m", "pyrlm", flag]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pyrlm" in result.stdout
    assert "pyrlm.cli.arguments" in loaded
    assert not loaded & {"numba", "pandas", "numpy"}


@pytest.mark.live
def test_check_and_freeze(run_cli):
    command = ("check", *PHONES, "--method", "MM", "--freeze", "case.json", "--json")
    status, stdout, _ = run_cli(*command)
    assert (status, json.loads(stdout)["ok"]) == (0, True)
    assert run_cli("verify", "case.json")[0] == 0
    assert "never overwritten" in run_cli(*command)[2]


@pytest.mark.live
def test_check_reports_all_call_arguments(run_cli):
    options = ("--weights", "1/dist^2", "--subset=-18", "--scale-est", "Huber", "--k", 2)
    report = json.loads(run_cli("check", "hills", "time ~ dist", "--json", *options)[1])
    assert report["call"] == (
        'rlm(time ~ dist, weights = 1/dist^2, subset = -18, k = 2.0, scale.est = "Huber")'
    )


@pytest.mark.live
def test_record_saves_cases_and_reports_script_failure(run_cli):
    fit = "fit <- MASS::rlm(stack.loss ~ ., stackloss)\n"
    Path("good.R").write_text(fit + "cat(commandArgs(TRUE))")
    status, stdout, stderr = run_cli("record", "good.R", "--out", "good", "--", "--year", "1999")
    assert (status, stdout, stderr) == (0, "--year 1999", "pyrlm: saved 1 case in good\n")
    assert run_cli("verify", "good")[0] == 0

    Path("bad.R").write_text(fit + "stop('broken')")
    status, _, stderr = run_cli("record", "bad.R", "--out", "bad")
    assert status == 2
    assert "failed with status 1; saved 1 case in bad" in stderr


@pytest.mark.parametrize("date_format", ["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
def test_date_spellings_give_the_same_fit(run_cli, date_format):
    data = pyrlm.read_data(Path(__file__).with_name("data_files") / "trial.rds")[["day", "y"]]
    data.to_csv("iso.csv")
    data.to_csv("local.csv", sep=";", decimal=",", date_format=date_format)
    expected = run_cli("fit", "iso.csv", "y ~ as.Date(day)")
    assert expected[0] == 0
    assert run_cli("fit", "local.csv", "y ~ as.Date(day)") == expected
