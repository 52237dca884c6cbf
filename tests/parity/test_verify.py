"""verify() must fail when it should, and say why."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from pyrlm.parity import EXAMPLE, case_tests, load, record, verify
from pyrlm.parity.comparison import compare_case
from tests.support import run_python

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
MM = "mm/stackloss-method-MM"
LTS = "lqs-lts/stackloss-x-x-m1-method-lts"

test_directory_is_parametrized = case_tests(CASES / "shapes")


def list_fields(*names):
    return [
        (name, field)
        for name in names
        for field in load(CASES / f"{name}.json").result
        if field != "warnings"
    ]


def perturb_value(value):
    """Change a number's seventh digit, or make the smallest change to another type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, str):
        return value.replace("20", "21")
    if isinstance(value, list):
        index = max(range(len(value)), key=lambda i: abs(value[i]))
        return [perturb_value(float(each)) if i == index else each for i, each in enumerate(value)]
    return value * (1 + 1e-6)


@pytest.mark.parametrize(
    ("name", "field"),
    list_fields(
        MM,
        LTS,
        "lqs-s/stackloss-x-x-m1-method-S",
        "starts/hills-init-lts-huber",
        "tiny-units/stackloss-y-y-1em12-method-M",
        "errors/stackloss-x-x-m1-quantile-21",
    ),
)
def test_a_changed_digit_in_any_field_fails(write_edited_case, name, field):
    def change(case):
        result = case["result"]
        if field == "bestone":
            result[field][0] += 1
        else:
            result[field] = perturb_value(result[field])

    verification = verify(write_edited_case(name, change))
    assert not verification.ok
    assert verification.differences[field] > 1e-8
    assert f"{field}" in verification.comparisons[0].notes[0]


@pytest.mark.parametrize("warnings", [[], ["'rlm' failed to converge in 21 steps"], [""]])
def test_changed_warnings_fail(write_edited_case, warnings):
    path = write_edited_case("huber/phones", lambda case: case["result"].update(warnings=warnings))
    assert verify(path).counts == {"differs": 1}


def test_changed_data_options_or_seed_fail(write_edited_case):
    assert not verify(write_edited_case(MM, lambda case: case["y"].__setitem__(5, 18.001)))
    assert not verify(write_edited_case(MM, lambda case: case["options"].update(c=4.68501)))
    assert not verify(write_edited_case(MM, lambda case: case.update(seed=2)))


def test_report_has_diverging_iteration_and_runnable_call(write_edited_case):
    path = write_edited_case(MM, lambda case: case["result"]["conv"].__setitem__(2, 0.01))
    (comparison,) = verify(path).comparisons
    assert comparison.parting_step == 3
    assert "conv diverges at iteration 3" in str(verify(path))
    assert "FAILED: 0 of 1 cases pass" in str(verify(path))
    namespace = {}
    exec(comparison.python_call, namespace)
    np.testing.assert_allclose(namespace["fit"].w, load(path).result["w"], atol=1e-10)


def test_shorter_history_diverges_after_its_end(write_edited_case):
    verification = verify(write_edited_case(MM, lambda case: case["result"]["conv"].pop()))
    assert verification.comparisons[0].parting_step == 12
    assert "steps: 11 from R, 12 from pyrlm" in str(verification)
    report = json.loads(json.dumps(verification.to_dict(), allow_nan=False))
    assert (report["ok"], report["differences"]["steps"]) == (False, "Inf")


def test_the_report_says_where_r_is_wrong():
    verification = verify(CASES / "zero-weights")
    assert verification.ok
    assert "strict_r=True gives R's numbers" in str(verification)
    assert "zero weights: R counts" in str(verification)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda case: case.update(result=None, obstacle="psi is odd"), "psi is odd"),
        (lambda case: case["options"].update(foo=1), "no argument 'foo'"),
        (lambda case: case["options"].update(strict_r=True), "no argument 'strict_r'"),
    ],
)
def test_a_case_that_cannot_be_replayed_does_not_pass(write_edited_case, change, reason):
    verification = verify(write_edited_case(MM, change), EXAMPLE)
    assert not verification.ok
    assert verification.counts == {"agrees": 1, "not replayed": 1}
    assert reason in str(verification)


class TestExclusionsNeedEvidence:
    def test_an_error_in_r_is_no_exact_fit(self, write_edited_case):
        error = {"kind": "error", "error": "incompatible dimensions", "warnings": []}
        assert not verify(write_edited_case(MM, lambda case: case.update(result=error)))

    def test_a_zero_scale_in_r_alone_is_no_exact_fit(self, write_edited_case):
        assert not verify(write_edited_case(MM, lambda case: case["result"].update(s=0)))

    def test_an_exact_fit_still_needs_rs_coefficients(self, write_edited_case):
        def change(case):
            case["result"]["coefficients"][0] += 1e-6

        assert not verify(write_edited_case("exact-fits/line-huber", change))

    @pytest.mark.parametrize("column", [0, 1])
    def test_wrong_coefficient_is_not_another_exact_fit(self, write_edited_case, column):
        def change(case):
            case["result"]["coefficients"][column] += 1e-4

        assert not verify(
            write_edited_case("exact-fits/most_on_line-y-y-7-x-x-3-method-MM", change)
        )

    def test_gross_response_does_not_raise_the_roundoff_level(self, write_edited_case):
        name = "false-convergence/stackloss-y-swamped-y-method-MM-maxit-99"
        assert not verify(write_edited_case(name, lambda case: case["result"].update(s=2)))

    def test_aliased_column_still_compares_weights(self, write_edited_case):
        name = "lost-columns/lost_level-bisquare-test.vec-resid"
        assert not verify(
            write_edited_case(name, lambda case: case["result"]["w"].__setitem__(0, 0.5))
        )

    def test_slow_convergence_is_not_chaotic(self, write_edited_case):
        assert not verify(
            write_edited_case("huber/phones", lambda case: case["result"].update(s=9.8548))
        )

    def test_a_worse_subset_is_no_tie(self):
        case = load(CASES / f"{LTS}.json")
        other = load(CASES / "lqs-lms/stackloss-x-x-m1-method-lms.json").result
        other |= {"coefficients": other["coefficients"] + [1, 0, 0, 0], "crit": case.result["crit"]}
        assert compare_case(case, lambda: other).status == "differs"

    @pytest.mark.parametrize(("separation", "status"), [(1e-5, "singular count"), (1, "differs")])
    def test_another_count_of_singular_subsets_needs_a_nearly_singular_design(
        self, separation, status
    ):
        case = load(CASES / f"{LTS}.json")
        case.x[:, 1] = case.x[:, 0] + separation * case.x[:, 1]
        assert compare_case(case, lambda: case.result | {"sing": 89}).status == status


def test_finding_no_case_is_an_error(tmp_path):
    (tmp_path / "settings.json").write_text('{"colour": "red"}')
    for find in (verify, case_tests):
        with pytest.raises(ValueError, match="no cases were found"):
            find(EXAMPLE, tmp_path)
    with pytest.raises(ValueError, match="is not a case"):
        verify(tmp_path / "settings.json")
    with pytest.raises(FileNotFoundError, match="nothing"):
        verify(tmp_path / "nothing")
    with pytest.raises(ValueError, match="at least one"):
        verify()


def test_other_json_is_listed_and_corrupt_json_raises(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "list.json").write_text("[1]")
    (tmp_path / "._example.json").write_bytes(b"\0\5")
    assert "list.json: not a case" in str(verify(tmp_path))
    (tmp_path / "cut.json").write_text(EXAMPLE.read_text()[:99])
    with pytest.raises(ValueError, match=r"cut\.json is a damaged case"):
        verify(tmp_path)


def test_the_test_of_a_failing_case_fails(write_edited_case):
    path = write_edited_case(MM, lambda case: case["result"].update(s=2))
    with pytest.raises(pytest.fail.Exception, match=r"s: 2.0 from R"):
        case_tests(path)(path)


def test_verify_loads_neither_pandas_nor_rpy2():
    code = (
        "import sys, pyrlm.parity as p; print({'numba'} & set(sys.modules));"
        "print(p.verify(p.EXAMPLE).counts); print({'pandas', 'rpy2'} & set(sys.modules))"
    )
    assert run_python("-c", code).splitlines() == ["set()", "{'agrees': 1}", "set()"]


def test_record_rejects_a_file_as_output_directory(tmp_path):
    script = tmp_path / "analysis.R"
    script.write_text("1")
    with pytest.raises(NotADirectoryError, match="need a directory"):
        record(script, script, rscript=sys.executable)


def test_record_without_r_names_the_fix(tmp_path):
    (tmp_path / "analysis.R").write_text("1")
    with pytest.raises(FileNotFoundError, match=r"Install R.*recorder\.R"):
        record(tmp_path / "analysis.R", tmp_path / "cases", rscript=tmp_path / "Rscript")
    assert not (tmp_path / "cases").exists()
