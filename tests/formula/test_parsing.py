"""The parser, its limits, and its errors."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyrlm.formula import build_model_frame, parse_restrictions
from pyrlm.formula.parser import parse_expression

DATA = {
    "y": np.arange(1.0, 9),
    "Air.Flow": np.arange(8.0) ** 2,
    "x": np.sin(np.arange(8)),
    "g": ["a", "b"] * 4,
    "M": np.arange(16.0).reshape(8, 2),
}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + air.flow", r"character 9 .* no column air.flow; did you mean Air.Flow\?"),
        ("y ~ lgo(x)", r"character 5 .* unknown function lgo; did you mean log\?"),
        ("y ~ np.log(x)", r"unknown function np.log; did you mean log\?"),
        ("y ~ system('ls')", "unknown function system"),
        ("y ~ __import__('os')", "unexpected '_'"),
        ("y ~ other::log(x)", "unknown function other::log"),
        ("cbind(y, x) ~ g", "rlm_many"),
        ("M ~ x", "rlm_many"),
        ("g ~ x", "response g must be numbers"),
        ("y ~ d$x", "write just x"),
        ("y ~ x$z", "x is not a frame"),
        ("y ~ my var", "backticks"),
        ("y ~ x[1]", "length 1, but the data has 8 rows"),
        ("y[-1] ~ x", "x has length 8, but the data has 7 rows"),
        ("y ~ M[, 3]", "index 3 is out of bounds for length 2"),
        ("y ~ M[, 'a']", "no column 'a'"),
        ("y ~ M[, 0]", "at least one column"),
        ("y ~ x[c(1, -2)]", "mixes positive and negative"),
        ("y ~ x[c(TRUE, FALSE)]", "logical index has length 2, not 8"),
        ("y ~ x[factor(g)]", "factor's codes"),
        ("y ~ x[[1:8]]", "exactly one"),
        ("y ~ M[1, 2, 3]", "one or two indices"),
        ("y ~ x[1", "ends too early"),
        ("y ~ d[['x']]", "write just x"),
        ("y ~ cbind(x, g)", "needs numbers, but got text"),
        ("y ~ rank(x, ties.method = 'random')", "should be one of"),
        ("y ~ lag(x)", r"does not shift.*shift\(\)"),
        ("y ~ I(x<-1)", "x < -1"),
        ("y ~ (x", "ends too early"),
        ("y ~ `x", "never closed"),
        ("", "ends too early"),
        ("~ x", "a response, a ~ and terms"),
        ("y ~ x ~ g", "unexpected '~'"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x^0.5", r"a power goes inside I\(\)"),
        ("y ~ log(g)", "needs numbers, but got text"),
        ("y ~ I(g < 'b')", "can only be compared with =="),
        ("y ~ as.numeric(g)", "'a' is not a number"),
        ("y ~ I(x * c(1, 2))", "lengths differ: 2 and 8"),
        ("y ~ I(M * bs(x))", "different numbers of columns"),
        ("y ~ I(1)", "length 1, but the data has 8 rows"),
        ("y ~ poly(x, y)", "degree must be one integer"),
        ("y ~ poly(x, 8)", "less than the number of distinct values"),
        ("y ~ poly(x, 2, rae = TRUE)", r"rae is not supported; did you mean raw\?"),
        ("y ~ log()", "argument x is missing"),
        ("y ~ bs(x, knots = 7)", "knot is not strictly inside"),
        ("y ~ relevel(g, 'c')", "ref must name or number one of the levels 'a', 'b'"),
        ("y ~ scale(0 * x)", "scale is zero"),
    ],
)
def test_invalid_formula_error_names_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        build_model_frame(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        pytest.param("y ~ " + "(" * 5000 + "x" + ")" * 5000, "more than 100 deep", id="brackets"),
        pytest.param("y ~ " + "-" * 5000 + "x", "more than 100 deep", id="signs"),
        pytest.param("y ~ " + "(" * 40 + "x" + ":x*x+x)" * 40, "more than 100 deep", id="left"),
        pytest.param("y ~ x" + " + x" * 60_000, "limit is 200,000", id="length"),
        pytest.param("y ~ " + "*".join(f"x{i}" for i in range(60)), "5,000 terms", id="terms"),
        pytest.param("y ~ " + ":".join(f"I(M + {i})" for i in range(40)), "is 5,000", id="columns"),
        pytest.param("y ~ x" + "[]" * 50_000, "more than 100 deep", id="indexing"),
        ("y ~ M[, (1:9999) %% 2 + 1]", "limit is 5,000"),
        ("y ~ interaction(1:999, 1:999)", "combinations exceed"),
        ("y ~ bs(x, df = 1e12)", "limit is 5,000"),
        ("y ~ poly(x, 1e9, raw = TRUE)", "degree is limited"),
        ("y ~ I(x %in% 1:1e12)", "a range must have"),
    ],
)
def test_formula_beyond_a_limit_raises(formula, message):
    with pytest.raises(ValueError, match=message):
        build_model_frame(formula, DATA)


def test_long_sum_is_within_the_depth_limit():
    data = {f"x{i}": [i, 0.0, 1.0] for i in range(2000)}
    frame = build_model_frame("x0 ~ " + " + ".join(list(data)[1:]), data)
    np.testing.assert_array_equal(frame.x[0, 1:], np.arange(1, 2000))


DAYS = np.datetime64("2024-01-01") + np.arange(8)
TIMES = {"day": DAYS, "stamp": DAYS + np.timedelta64(90, "m")}
TOKENS = [*DATA, *"+-*/:^(),=<!&|.$~[] 012`'", "%in%", "I(", "log(", "poly(", "cut(", "ns(", "NA"]
ATOMS = st.sampled_from([*DATA, "0", "1", "2", "NA", "NULL", "'a'", "1e308", ".", "day", "stamp"])
TEMPLATES = [
    "{}+{}",
    "{}-{}",
    "{}:{}",
    "{}^{}",
    "({}*{})",
    "I({}/{})",
    "I({}>{})",
    "-{}/{}",
    "c({},{})",
    "{}[{}]",
    "{}[,{}]",
    "{}[[{}]]",
    "I({}-{})",
]
TEMPLATES += [
    f"{name}({{}},{{}})" for name in ("poly", "cut", "bs", "ns", "factor", "scale", "log")
]
TEMPLATES += [f"{name}({{}},{{}})" for name in ("cbind", "interaction", "round", "rank", "plogis")]
TEMPLATES += [f"{name}({{}},{{}})" for name in ("as.Date", "as.POSIXct", "difftime", "pmin")]
TEMPLATES += [f"{name}({{}})+{{}}" for name in ("t", "rowMeans", "as.vector", "mean", "seq_along")]
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(str.format, st.sampled_from(TEMPLATES), inner, inner),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    EXPRESSIONS | st.lists(st.sampled_from(TOKENS), max_size=8).map("".join) | st.text(max_size=8)
)
def test_any_text_gives_a_finite_matrix_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        frame = build_model_frame(f"y ~ {text}", DATA | TIMES)
        assert np.isfinite(frame.x).all()
        assert frame.x.shape == (len(frame.y), len(frame.design.column_names))


@settings(derandomize=True, deadline=None)
@given(EXPRESSIONS)
def test_label_round_trips_through_the_parser(text):
    label = parse_expression(text).label
    assert parse_expression(label).label == label


NAMES = ["(Intercept)", "x1", "x12", "woolB", "woolB:tensionM", "I(a - b == 1)", "7"]


@pytest.mark.parametrize(
    ("text", "multipliers", "rhs"),
    [
        ("x1", {1: 1}, 0),
        ("(Intercept) = 3", {0: 1}, 3),
        ("2*x1 - x12 = 1", {1: 2, 2: -1}, 1),
        ("2 x1 + 1 = -x12/4 - 1e-1", {1: 2, 2: 0.25}, -1.1),
        ("woolB:tensionM == woolB", {4: 1, 3: -1}, 0),
        ("-I(a-b==1) * 3 = x1 + x1", {5: -3, 1: -2}, 0),
        ("`7` = 7", {6: 1}, 7),
    ],
)
def test_restriction_gives_row_and_rhs(text, multipliers, rhs):
    rows, actual_rhs = parse_restrictions([text], NAMES)
    assert rows.tolist() == [[multipliers.get(i, 0) for i in range(len(NAMES))]]
    assert actual_rhs.tolist() == [rhs]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("woolb = 0", r"no coefficient woolb; did you mean woolB\?"),
        ("x123", "no coefficient x123"),
        ("x1 - x1", "must involve a coefficient"),
        *[(text, "one linear equation") for text in ("x1 * x12", "1/x1", "x1 = 1 = 2", "x1 =", "")],
    ],
)
def test_invalid_restriction_raises(text, message):
    with pytest.raises(ValueError, match=message):
        parse_restrictions(text, NAMES)
