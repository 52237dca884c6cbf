"""The reader gives a case or a ValueError that names the file, and nothing else."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyrlm.parity import EXAMPLE, load
from pyrlm.parity.case import parse_case
from pyrlm.parity.comparison import compare_case

TEXT = EXAMPLE.read_bytes()
quick_settings = settings(derandomize=True, deadline=None, max_examples=300, database=None)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 30)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["NaN", "Inf", "-Inf", "lqs", "rlm", "error", "MM", "lts", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


def test_na_nan_and_infinity_are_distinguished(write_edited_case):
    def change(case):
        case["y"][:5] = [None, "NaN", "Inf", "-Inf", -0.0]

    y = load(write_edited_case("huber/stackloss", change)).y
    assert np.isnan(y[:2]).all()
    assert (y[:2].view(np.uint64) & 0xFFFFFFFF).tolist() == [1954, 0]
    assert y[2:4].tolist() == [np.inf, -np.inf]
    assert np.signbit(y[4])


def test_byte_order_mark_and_crlf_are_accepted():
    case = parse_case(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"), "case")
    np.testing.assert_equal(case.result, load(EXAMPLE).result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda case: case.update(pyrlm_case=3, new=1), "format 3.*needs a newer pyrlm"),
        (lambda case: case.pop("pyrlm_case"), "is not a case"),
        (lambda case: case.update(weihgts=[1]), "unknown field `weihgts`"),
        (lambda case: case.pop("result"), "'result' or an 'obstacle'"),
        (lambda case: case["result"].pop("wresid"), "missing required field `wresid`"),
        (lambda case: case["x"][1].pop(), "differ in length"),
        (lambda case: case["y"].pop(), "'y' has 20 entries instead of 21"),
        (lambda case: case["y"].__setitem__(3, "12"), r"at `\$.y\[3\]`"),
        (lambda case: case["y"].__setitem__(3, True), r"at `\$.y\[3\]`"),
        (lambda case: case.update(seed=[1, 2]), "626 integers"),
        (lambda case: case.update(function="eval"), "function"),
        (lambda case: case.update(function="lqs"), "not one of lqs"),
        (lambda case: case["result"].update(bestone=[0, 1, 2, 3]), "outside 1 to 21"),
    ],
)
def test_invalid_case_raises_value_error(write_edited_case, change, message):
    with pytest.raises(ValueError, match=f"edited.json.*{message}"):
        load(write_edited_case("mm/stackloss-method-MM", change))


@pytest.mark.parametrize("content", [b"", TEXT[:500], b"\xff\xfe{\0", b'{"a":' * 10**5])
def test_corrupt_file_raises_value_error(content):
    with pytest.raises(ValueError, match="it is a damaged case"):
        parse_case(content, "it")


@quick_settings
@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=4))
def test_any_bytes_give_a_case_or_a_value_error(start, deleted_count, inserted):
    try:
        outcome = parse_case(
            TEXT[:start] + inserted + TEXT[start + deleted_count :], "the file"
        ).name
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith("the file")


@quick_settings
@given(st.data())
def test_any_loadable_case_can_be_compared(data):
    content = json.loads(TEXT)
    container = data.draw(st.sampled_from([content, content["options"], content["result"]]))
    container[data.draw(st.sampled_from(sorted(container)))] = data.draw(json_values)
    case = None
    with contextlib.suppress(ValueError):
        case = parse_case(json.dumps(content).encode(), "the file")
    if case is not None:
        comparison = compare_case(case)
        assert str(comparison).startswith("the file")
        assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["ok"] == comparison.ok
