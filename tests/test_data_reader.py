"""`read_data` on the files that r_reference/data_files.R wrote, and on workbooks and Parquet."""

import shutil
import sys
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import pyrlm

DATA_DIRECTORY = Path(__file__).with_name("data_files")
FORMULA = "y ~ x + count + site + dose + grade + day + time"
pytestmark = pytest.mark.filterwarnings("error")


def assert_matches_r(data, expected_file):
    expected = pd.read_csv(DATA_DIRECTORY / expected_file, index_col="term").estimate
    actual = pyrlm.rlm(FORMULA, data, maxit=200).coefficients
    assert actual.to_dict() == pytest.approx(expected.to_dict(), rel=1e-8, abs=0)


@pytest.fixture
def trial():
    return pyrlm.read_data(DATA_DIRECTORY / "trial.rds")


@pytest.mark.parametrize(
    ("name", "expected_file"),
    [
        ("trial.rds", "expected_r.csv"),
        ("trial.RData", "expected_r.csv"),
        ("trial.dta", "expected_stata.csv"),
    ],
)
def test_fit_matches_r(name, expected_file):
    assert_matches_r(pyrlm.read_data(DATA_DIRECTORY / name), expected_file)


def test_r_column_types_are_preserved(trial):
    assert list(trial.index) == list(range(1, 25))
    assert list(trial.dose.cat.categories) == ["low", "mid", "high", "unused"]
    assert (trial.dose.cat.ordered, trial.grade.cat.ordered) == (False, True)
    assert (trial.treated[1], trial.treated[2], trial["count"][1]) == (True, pd.NA, pd.NA)
    assert trial.day.isna().tolist() == [False] * 23 + [True]


def test_unusual_r_columns():
    data = pyrlm.read_data(DATA_DIRECTORY / "unusual.rds")
    assert data.loc["p"].to_dict() == {
        "level": "a",
        "scaled": -1,
        "m.a": 1,
        "m.b": 4,
        "berlin": pd.Timestamp("2024-07-01 10:00", tz="Europe/Berlin"),
        "big": 2**53 + 1,
    }
    assert data.level["q"] == "NA"
    assert data.loc["q", ["m.b", "big"]].isna().all()


@pytest.mark.parametrize(
    ("name", "options", "dataset"),
    [
        ("list.rds", {}, "phones"),
        ("matrix.rds", {}, "hills"),
        ("two.RData", {"table": "hills"}, "hills"),
    ],
)
def test_other_r_tables(name, options, dataset):
    actual = pyrlm.read_data(DATA_DIRECTORY / name, **options)
    assert actual.to_dict("list") == pyrlm.datasets.load(dataset).to_dict("list")


def test_stata_labels_become_unordered_factors_if_complete():
    data = pyrlm.read_data(DATA_DIRECTORY / "trial.dta")
    assert list(data.grade.cat.categories) == ["poor", "fair", "good"]
    assert not data.grade.cat.ordered
    assert data.age.tolist()[:2] == [99, 21]


def test_parquet_from_pandas(trial, tmp_path):
    trial.reset_index(drop=True).to_parquet(tmp_path / "trial.parquet")
    data = pyrlm.read_data(tmp_path / "trial.parquet")
    assert data.index[0] == 1
    assert_matches_r(data, "expected_r.csv")


def test_parquet_from_polars_fits_as_its_frame(trial, tmp_path):
    frame = pl.from_pandas(trial).with_columns(
        pl.col("dose").cast(pl.String).cast(pl.Enum(["mid", "low", "high"])),
        pl.col("site").cast(pl.Categorical),
        pl.col("day").cast(pl.Date),
    )
    frame.write_parquet(tmp_path / "trial.parquet")
    actual, expected = (
        pyrlm.rlm("y ~ x + dose + site + day", data, maxit=200).coefficients.to_dict()
        for data in (pyrlm.read_data(tmp_path / "trial.parquet"), frame)
    )
    assert actual == expected


@pytest.fixture
def workbook_path(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [
        ["Trial 3, March"],
        [],
        ["id", "day", "treated", "y"],
        ["a", date(2024, 2, 1), True, 1 / 3],
        ["b", date(2024, 1, 2), False, "NA"],
        ["c", None, True, 1.234],
        ["Total", None, None, 1 / 3 + 1.234],
        ["Source: lab"],
    ]:
        workbook.active.append(row)
    second_sheet = workbook.create_sheet("second")
    for row in [["x"], [7]]:
        second_sheet.append(row)
    workbook.save(tmp_path / "trial.xlsx")
    return tmp_path / "trial.xlsx"


def test_spreadsheet_with_title_total_and_note(workbook_path):
    with pytest.warns(UserWarning, match=r"row 4 \(Total\)"):
        data = pyrlm.read_data(workbook_path)
    assert data.y.dropna().to_dict() == {1: 1 / 3, 3: 1.234}
    assert data.day.dropna().tolist() == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 1, 2)]
    assert data.treated.tolist() == [True, False, True]


def test_sheet_is_selected_by_name(workbook_path):
    assert pyrlm.read_data(workbook_path, table="second").x.tolist() == [7]
    with pytest.raises(ValueError, match=r"sheets \['Sheet', 'second'\]"):
        pyrlm.read_data(workbook_path, table="third")


def test_suffix_is_case_insensitive(trial, tmp_path):
    path = shutil.copy(DATA_DIRECTORY / "trial.rds", tmp_path / "TRIAL.RDS")
    pd.testing.assert_frame_equal(pyrlm.read_data(path), trial)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("two.RData", {}, ValueError, r"tables \['trial', 'hills'\]; choose one with table="),
        ("vector.rds", {}, ValueError, "holds no data frame"),
        ("trial.rds", {"sep": ";"}, TypeError, "sep= does not apply to a .rds file"),
        ("expected_r.csv", {"table": "a"}, TypeError, "table= does not apply"),
        ("absent.dta", {}, FileNotFoundError, "absent.dta"),
    ],
)
def test_error_names_the_cause(name, options, error, message):
    with pytest.raises(error, match=message):
        pyrlm.read_data(DATA_DIRECTORY / name, **options)


@pytest.mark.parametrize("suffix", [".rds", ".RData", ".dta", ".xlsx", ".parquet"])
@pytest.mark.parametrize("length", [0, 200])
def test_truncated_file_is_a_value_error(suffix, length, tmp_path):
    path = tmp_path / f"damaged{suffix}"
    path.write_bytes((DATA_DIRECTORY / "trial.rds").read_bytes()[:length])
    with pytest.raises(ValueError, match=f"cannot be read as a {suffix} file"):
        pyrlm.read_data(path)


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match=r"\[io\]"):
        pyrlm.read_data(DATA_DIRECTORY / "trial.rds")
