"""Design matrices against R's: frozen, live, and on random formulas."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyrlm.formula import build_model_frame
from pyrlm.formula.deparse import sort_strings

ROOT = Path(__file__).parents[2]
FORMULAS = ROOT / "r_reference" / "formulas.txt"
FROZEN = json.loads((ROOT / "fixtures" / "formulas" / "matrices.json").read_bytes())

pytestmark = pytest.mark.filterwarnings("ignore:NaNs produced|bs.. is extrapolating|the response")


def convert_r_column(column):
    kind, values = column["class"][0], column["values"]
    if kind == "data.frame":
        return pd.DataFrame({name: convert_r_column(inner) for name, inner in values.items()})
    if kind == "matrix":
        array = np.array(values).T
        return pd.DataFrame(array, columns=column["names"]) if column["names"] else array
    if kind in ("factor", "ordered"):
        return pd.Categorical(values, column["levels"], ordered=kind == "ordered")
    if kind == "POSIXct":
        return pd.to_datetime(values, unit="s", utc=True).tz_convert(column["zone"][0])
    if kind == "difftime":
        return pd.to_timedelta(values, unit="D")
    types = {"character": object, "logical": bool, "integer": int, "Date": "M8[D]"}
    return np.array(values, dtype=types.get(kind, float))


def assert_matches(actual, r_values):
    assert (actual is None) == (r_values is None)
    if r_values is not None:
        expected = np.array(r_values, dtype=float).T.reshape(actual.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-12)


def check_case(line, reference):
    case = reference["cases"][line]
    formula, *arguments = line.split("; ")
    options = dict(argument.split(" = ", 1) for argument in arguments)
    options.pop("row", None)
    if case.get("contrasts"):
        options["contrasts"] = {
            name: choice[0] if isinstance(choice[0], str) else np.array(choice).T
            for name, choice in case["contrasts"].items()
        }
    names = reference["dot_columns"] if re.search(r" \.(\W|$)", formula) else reference["data"]
    data = {name: convert_r_column(reference["data"][name]) for name in names}
    assert "error" not in case
    frame = build_model_frame(formula, data, **options)

    assert list(frame.design.column_names) == case["names"]
    assert [frame.design.term_labels[term - 1] for term in frame.design.assign if term] == [
        case["terms"][term - 1] for term in case["assign"] if term
    ]
    assert frame.row_indices.tolist() == frame.index.tolist() == case["rows"]
    assert [frame.omitted_count] == case["omitted"]
    for field in ("x", "y", "offset", "weights"):
        assert_matches(getattr(frame, field), case[field])
    if case["new"]:
        new_data = {
            name: convert_r_column(column) for name, column in reference["new_data"].items()
        }
        x, offset, _ = frame.design.build_matrix(new_data)
        assert_matches(x, case["new"]["x"])
        assert_matches(offset, case["new"]["offset"])


def check_all_cases(reference):
    for line in reference["cases"]:
        try:
            check_case(line, reference)
        except (AssertionError, ValueError) as error:
            error.add_note(f"in the case {line}")
            raise


def run_r(formulas, output_directory):
    script, output_path = ROOT / "r_reference" / "formulas.R", output_directory / "matrices.json"
    subprocess.run(["Rscript", script, formulas, output_path], check=True)
    return json.loads(output_path.read_bytes())


@pytest.mark.parametrize("line", FROZEN["cases"])
def test_matrix_matches_frozen_r(line):
    check_case(line, FROZEN)


def test_every_listed_formula_is_frozen_and_most_are_predicted():
    lines = FORMULAS.read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line and line[0] != "#"] == list(FROZEN["cases"])
    assert sum(case["new"] is not None for case in FROZEN["cases"].values()) > 100


@pytest.mark.live
def test_matrices_match_live_r(tmp_path):
    check_all_cases(run_r(FORMULAS, tmp_path))


def draw_numeric_expression(rng, depth):
    if depth == 0:
        return rng.choice(["x", "z", "w", "k", "gap", "`my var`"])
    a, b = (
        draw_numeric_expression(rng, depth - 1),
        draw_numeric_expression(rng, rng.randrange(depth)),
    )
    constant = rng.choice(["2", "0.50", "1e-3", "10", "3L"])
    forms = [f"{a}+{b}", f"{a} * {b}", f"({a} - {b})/{constant}", f"-{a}", f"({a})^2", f"sin({a})"]
    forms += [f"log(abs({a})+{constant})", f"pmax({a},{b})", f"ifelse(L & z<w,{a},{constant})"]
    return rng.choice(forms)


def draw_terms(rng, depth):
    if depth == 0:
        number = draw_numeric_expression(rng, rng.randrange(3))
        columns = ["x", "z", "a", "b", "o", "L", "text", "holes"]
        calls = [
            f"I({number})",
            f"I({number} > 0.123)",
            f"scale({draw_numeric_expression(rng, 0)})",
            "M",
        ]
        calls += [
            "poly(x,2)",
            "ns(z,2)",
            "bs(w,degree=2)",
            "cut(x,c(-9,0,9))",
            "offset(w)",
            "1",
            "0",
        ]
        return rng.choice(columns * 3 + calls)
    a, b = draw_terms(rng, depth - 1), draw_terms(rng, rng.randrange(depth))
    operator = rng.choice(["+", "+", "+", "-", "*", "*", ":", ":", "/", "%in%"])
    forms = [f"{a} {operator} {b}"] * 3 + [f"({a}) {operator} ({b})"] * 2
    return rng.choice([*forms, f"({a} + {b})^{rng.choice([2, 3])}"])


@pytest.mark.live
def test_rounding_matches_live_r():
    x = np.random.default_rng(1).integers(-(10**6), 10**6, 2000) * 5 / 10.0 ** (np.arange(2000) % 8)
    script = 'x <- scan("stdin"); cat(sprintf("%a", outer(x, c(-2:6, 12), round)))'
    text = " ".join(map(float.hex, x))
    output = subprocess.check_output(["Rscript", "-e", script], input=text, text=True)
    actual = [
        *build_model_frame(f"round(x, {digits}) ~ 1", {"x": x}).y for digits in (*range(-2, 7), 12)
    ]
    assert actual == list(map(float.fromhex, output.split()))


@pytest.mark.live
def test_collation_matches_live_r():
    rng = random.Random(1)
    strings = list(
        {"".join(rng.choices("eéèêÉoøœæaåäßsłлёЯαά中あ€½ _-1", k=3)) for _ in range(999)}
    )
    script = (
        'icuSetCollate(locale = "en_US"); writeLines(sort(readLines("stdin", encoding = "UTF-8")))'
    )
    output = subprocess.check_output(
        ["Rscript", "-e", script], input="\n".join(strings) + "\n", encoding="utf-8"
    )
    assert list(sort_strings(strings)) == output.splitlines()


@pytest.mark.live
def test_random_formulas_match_live_r(tmp_path, draws):
    rng = random.Random(1)
    lines = {f"y ~ {draw_terms(rng, rng.randint(1, 3))}": None for _ in range(draws or 400)}
    (tmp_path / "formulas.txt").write_text("\n".join(lines) + "\n")
    reference = run_r(tmp_path / "formulas.txt", tmp_path)
    assert list(reference["cases"]) == list(lines)
    check_all_cases(reference)
