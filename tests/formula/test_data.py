"""Column types, row selection and new data."""

import decimal
import pickle
import string
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrlm.formula import ModelFrame, build_model_frame
from pyrlm.formula.deparse import sort_strings

Y = [1.0, 2.0, 3.0, 4.0]


@pytest.fixture
def data():
    columns = {"y": [1.0, 2, 4, 8, 9, 7], "x": [1.0, 2, np.nan, 4, 5, 9], "g": list("abcabc")}
    return pd.DataFrame(columns, index=list("uvwxyz"))


@pytest.mark.parametrize(
    "column",
    [
        [3, None, 1, 2],
        np.array([3, np.nan, 1, 2], dtype=np.float32),
        np.array([3, None, 1, 2.0], dtype=object),
        [decimal.Decimal(3), None, decimal.Decimal(1), decimal.Decimal(2)],
        np.ma.array([3, 99, 1, 2], mask=[0, 1, 0, 0]),
        np.array([[3], [np.nan], [1], [2]]),
        np.array([3, 0, np.nan, 0, 1, 0, 2, 0])[::2],
        pd.Series([3, None, 1, 2], dtype="Int64"),
        pd.Series([3, None, 1, 2], dtype="Float32"),
        pd.Series([3, None, 1, 2], dtype="int8[pyarrow]"),
        pd.Series([3, np.nan, 1, 2], dtype="Sparse[float]"),
        pd.Series([3, pd.NA, 1, 2], dtype=object),
        pl.Series([3, None, 1, 2]),
        pa.chunked_array([[3, None], [1, 2]]),
    ],
)
def test_numeric_column_types(column):
    frame = build_model_frame("y ~ I(x^2)", {"y": Y, "x": column})
    assert frame.x.tolist() == [[1, 9], [1, 1], [1, 4]]
    assert frame.row_indices.tolist() == [0, 2, 3]


TEXT = ["z", None, "B", "a"]
DICTIONARY = pa.DictionaryArray.from_arrays([0, None, 2, 1], ["z", "a", "B"], ordered=True)


@pytest.mark.parametrize(
    ("table", "names"),
    [
        (pd.DataFrame({"y": Y, "g": TEXT}), ("gB", "gz")),
        (pd.DataFrame({"y": Y, "g": TEXT}, dtype=object), ("gB", "gz")),
        (pd.DataFrame({"y": Y, "g": pd.Categorical(TEXT, ["z", "B", "a"])}), ("gB", "ga")),
        (pd.DataFrame({"y": Y, "g": pd.Categorical([10, None, 2, 2.5])}), ("g2.5", "g10")),
        (pd.DataFrame({"y": Y, "g": pd.array([True, None, False, True])}), ("gTRUE",)),
        (pd.DataFrame({"y": Y, "g": pd.arrays.ArrowExtensionArray(DICTIONARY)}), ("g.L", "g.Q")),
        (pl.DataFrame({"y": Y, "g": TEXT}), ("gB", "gz")),
        (pl.DataFrame({"y": Y, "g": pl.Series(TEXT, dtype=pl.Categorical)}), ("gB", "gz")),
        (pl.DataFrame({"y": Y, "g": pl.Series(TEXT, dtype=pl.Enum(list("zaB")))}), ("ga", "gB")),
        (pl.DataFrame({"y": Y, "g": [True, None, False, True]}), ("gTRUE",)),
        (pa.table({"y": Y, "g": TEXT}), ("gB", "gz")),
        (pa.table({"y": Y, "g": DICTIONARY}), ("g.L", "g.Q")),
    ],
)
def test_factor_column_types(table, names):
    frame = build_model_frame("y ~ .", table, subset=[0, 1, 2, 3, 3])
    assert frame.design.column_names[1:] == names
    assert frame.y.tolist() == [1, 3, 4, 4]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, "2", 3, 4], "x holds values of type int and str"),
        (np.array([1j, 2, 3, 4]), "x holds values of type complex"),
        (pd.period_range("2024", periods=4, freq="M"), "x holds values of type Period"),
        (np.zeros((4, 2, 2)), "3 dimensions"),
        ([1, 2, 3], "x has length 3, but the data has 4 rows"),
        ([1, 2, -np.inf, 4], "x is infinite in row 2"),
        ([None] * 4, "every one has a missing value, most of all in x"),
        (["a"] * 4, "only the level 'a'"),
        (list("abcd"), "If it is an ID"),
    ],
)
def test_invalid_column_error_names_the_column(column, message):
    with pytest.raises(ValueError, match=message):
        build_model_frame("y ~ x", {"y": Y, "x": column})


def test_computed_infinity_error_names_the_term(data):
    with pytest.raises(ValueError, match=r"log\(y - 1\) is infinite in row 'u'"):
        build_model_frame("log(y - 1) ~ x", data)
    with pytest.raises(ValueError, match="x:z is infinite in row 'u'"):
        build_model_frame("y ~ x:z", data.assign(x=1e200, z=1e200))


def test_computed_nan_warns(data):
    with pytest.warns(UserWarning, match=r"NaNs produced in sqrt\(y - 3\)"):
        assert build_model_frame("sqrt(y - 3) ~ 1", data).omitted_count == 2


def test_subtracted_column_may_have_any_type(data):
    extended = data.assign(id=list("123456"), note=[1, "a", {}, 2, 3, 4], big=np.inf)
    frame = build_model_frame("y ~ . - id - note - big - g", extended)
    assert frame.design.column_names == ("(Intercept)", "x")
    assert frame.design.predictors == ("x",)


def test_duplicate_column_name_raises_only_if_used(data):
    duplicated = pd.concat([data, data.x], axis=1)
    assert build_model_frame("y ~ g", duplicated).x.shape == (6, 3)
    with pytest.raises(ValueError, match="more than one column named 'x'"):
        build_model_frame("y ~ .", duplicated)


def test_oversized_model_raises_before_allocation():
    large_data = {"y": np.zeros(400_000), "id": np.arange(400_000)}
    with pytest.raises(ValueError, match="is this an ID"):
        build_model_frame("y ~ factor(id)", large_data)
    with pytest.raises(ValueError, match=r"1,000,000,000 cells.*widest term is factor\(id%%4000\)"):
        build_model_frame("y ~ factor(id %% 4000)", large_data)


def test_mismatched_indexes_raise(data):
    reversed_y = data.y[::-1]
    for options in ({"weights": reversed_y}, {"subset": reversed_y > 1}):
        with pytest.raises(ValueError, match=r"index of \w+ differs"):
            build_model_frame("y ~ x", data, **options)
    with pytest.raises(ValueError, match="index of z differs"):
        build_model_frame("d$y ~ z", {"d": data, "z": reversed_y})
    assert list(build_model_frame("y ~ z", {"y": data.y, "z": np.arange(6)}).index) == list(
        "uvwxyz"
    )


@pytest.mark.parametrize(
    "subset",
    [
        [1, 3, 4],
        np.array([0, 1, 0, 1, 1, 0], dtype=bool),
        ["v", "x", "y"],
        pd.Index(["v", "x", "y"]),
        "c(2, 4, 5)",
        "-c(1, 3, 6)",
        "y > 1 & g != 'c'",
    ],
)
def test_subset_forms_select_the_same_rows(data, subset):
    frame = build_model_frame("y ~ g", data, subset=subset)
    assert (frame.row_indices.tolist(), list(frame.index)) == ([1, 3, 4], ["v", "x", "y"])
    assert frame.design.levels == {"g": ("a", "b")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": [0, 1, 0, 1, 1, 0]}, "make it boolean"),
        ({"subset": [-1]}, "rows run from 0 to 5"),
        ({"subset": "0:3"}, "rows run from 1 to 6"),
        ({"subset": ["t"]}, "the row 't'"),
        ({"subset": "y > 99"}, "selects no rows"),
        ({"subset": []}, "selects no rows"),
        ({"weights": [1, 2]}, "has length 2"),
        ({"weights": "g"}, "weights needs numbers"),
        ({"na_action": "na.fail"}, "x is missing in row 'w'"),
        ({"na_action": "pass"}, "na_action must be"),
        ({"contrasts": {"G": "sum"}}, r"not a factor in the model; did you mean g\?"),
        ({"contrasts": {"g": "SAS"}}, "unknown contrast"),
        ({"contrasts": {"g": [1, -1]}}, "a row of numbers for each of 'a', 'b', 'c'"),
        ({"contrasts": {"g": pd.DataFrame([1, 0, 2], list("cba"))}}, "must be in the order"),
    ],
)
def test_invalid_option_raises(data, options, message):
    with pytest.raises(ValueError, match=message):
        build_model_frame("y ~ x + g", data, **options)


def test_contrast_frame_names_the_columns(data):
    contrast = pd.DataFrame({".trend": [-1, 0, 1]})
    frame = build_model_frame("y ~ g", data, contrasts={"g": contrast})
    assert frame.design.column_names == ("(Intercept)", "g.trend")
    assert frame.x[:, 1].tolist() == [-1, 0, 1] * 2


def test_na_exclude_records_padding(data):
    index, row_indices = build_model_frame("y ~ x", data, subset="-1", na_action="exclude").padding
    assert (list(index), row_indices.tolist()) == (list("vwxyz"), [0, 2, 3, 4])
    assert build_model_frame("y ~ x", data).padding is None


def test_model_frame_copies_its_input_and_pickles():
    y, x = np.array(Y), np.array(Y)
    frame = build_model_frame("y ~ 0 + x + offset(x)", {"y": y, "x": x}, weights=x)
    y[:] = x[:] = 0
    assert frame.x.flags.f_contiguous
    for array in (frame.x[:, 0], frame.y, frame.offset, frame.weights):
        assert array.tolist() == Y
        array[:] = -1
    variables = pickle.loads(pickle.dumps(frame)).to_pandas()
    assert variables.to_dict("list") == dict.fromkeys(["y", "x", "offset(x)", "(weights)"], Y)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - mean(x, na.rm = TRUE))",
        "I(scale(x)^2)",
        "cut(x, 2)",
        "rank(x)",
        "I(x - x[1])",
        "as.numeric(factor(g))",
        "relevel(g, 'b')",
        "factor(g, labels = c('A', 'B', 'C'))",
        "ns(x, knots = at)",
    ],
)
def test_new_data_reuses_fitted_transform_state(data, term):
    frame = build_model_frame(f"y ~ {term}", {**data, "at": 3})
    design = pickle.loads(pickle.dumps(frame.design))
    x, _, index = design.build_matrix(data.tail(1)[list(design.predictors)])
    assert_allclose(x, frame.x[-1:])
    assert list(index) == ["z"]


def test_missing_values_in_new_data_give_nan(data):
    design = build_model_frame("y ~ x + g", data).design
    x, _, _ = design.build_matrix({"x": [None, 2, 3], "g": ["b", None, "c"]})
    assert_array_equal(x, [[1, np.nan, 1, 0], [1, 2, np.nan, np.nan], [1, 3, 0, 1]])


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ g", {"g": ["a", "d"]}, "in g: the level 'd' was not in the fitted data"),
        ("y ~ factor(x > 3) + factor(x %% 2)", {"x": [0.5]}, "level '0.5' was not"),
        ("y ~ x", {"x": ["a"]}, "x held numbers"),
        ("y ~ x", {"X": [1]}, "no column x"),
        ("y ~ M", {"M": np.ones((2, 3))}, "M had the columns 'p', 'q'"),
        ("y ~ M", {"M": pd.DataFrame({"q": [1], "p": [2]})}, "now has 'q', 'p'"),
    ],
)
def test_invalid_new_data_raises(data, formula, new, message):
    design = build_model_frame(
        formula, {**data, "M": pd.DataFrame({"p": data.x, "q": data.y})}
    ).design
    with pytest.raises(ValueError, match=message):
        design.build_matrix(new)


def test_design_spec_describes_its_terms(data):
    design = build_model_frame("log(y)~g*log(x)", data).design
    assert (design.formula, design.response) == ("log(y) ~ g * log(x)", "log(y)")
    assert design.assign == (0, 1, 1, 2, 3, 3)
    assert design.term_variables == ({"g"}, {"log(x)"}, {"g", "log(x)"})
    assert design.predictors == ("g", "x")


@pytest.mark.parametrize("header", ["Unnamed: 0", ""])
def test_dot_raises_for_csv_row_name_column(header):
    data = pd.DataFrame({header: [1, 2, 3], "x": [1, 4, 2], "y": [3, 1, 2]})
    with pytest.raises(ValueError, match="index_col=0"):
        build_model_frame("y ~ .", data)
    assert build_model_frame("y ~ x", data).design.column_names == ("(Intercept)", "x")


def test_subset_without_true_values_raises():
    with pytest.raises(ValueError, match="subset selects no rows"):
        build_model_frame("y ~ x", {"x": [1, None, 2], "y": [3, 1, 2]}, subset="x == 3")


def test_new_data_recycles_scalars():
    design = build_model_frame(
        "y ~ g + x", {"g": list("abab"), "x": [1, 4, 2, 0], "y": range(4)}
    ).design
    assert design.build_matrix({"g": "b", "x": [5, 6]})[0].tolist() == [[1, 1, 5], [1, 1, 6]]


def test_indexed_response_keeps_the_labels_of_its_rows(data):
    frame = build_model_frame("y[g != 'b'] ~ x[g != 'b']", data, weights=data.y[data.g != "b"])
    assert (list(frame.index), frame.row_indices.tolist()) == (list("uxz"), [0, 3, 5])
    assert (frame.weights.tolist(), list(frame.data_index)) == ([1, 8, 7], list("uvwxyz"))
    x, _, index = frame.design.build_matrix(data.tail(2))
    assert (x.tolist(), list(index)) == ([[1, 9]], ["z"])


def test_transposed_matrix_is_read_from_new_data():
    design = build_model_frame("y ~ 0 + t(X)", {"y": Y, "X": np.eye(2, 4)}).design
    assert design.build_matrix({"X": np.array([[1, 2, 3], [4, 5, 6]])})[0].tolist() == [
        [1, 4],
        [2, 5],
        [3, 6],
    ]


def test_rank_of_a_new_value_lies_between_the_fitted_ranks():
    design = build_model_frame("y ~ 0 + rank(x)", {"y": Y, "x": [10, 20, 20, 40]}).design
    assert design.build_matrix({"x": [20, 15, 99]})[0].ravel().tolist() == [2.5, 1.5, 4.5]


@pytest.mark.parametrize("values", [[0.1, 0.2, 0.3], [0.7, 0.8, 0.9]])
@pytest.mark.parametrize("count", [4, 7, 1000])
def test_mean_is_correctly_rounded(values, count):
    x = values * count
    expected = float(sum(map(Fraction, x)) / len(x))
    assert build_model_frame("0 * x + mean(x) ~ 1", {"x": x}).y[0] == expected


def test_sum_has_no_cancellation_error():
    assert build_model_frame("0 * x + sum(x) ~ 1", {"x": [1e200, 1e-200, -1e200]}).y[0] == 1e-200


def test_long_integer_ids_do_not_merge_as_levels():
    frame = build_model_frame("y ~ factor(id)", {"y": Y, "id": [2**52 + 1, 2**52 + 2] * 2})
    assert frame.x[:, 1].tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="convert to text"):
        build_model_frame("y ~ factor(id)", {"y": Y, "id": [2**60 + 1, 2**60 + 2] * 2})


def test_ascii_collation_agrees_with_the_full_table():
    rng = np.random.default_rng(1)
    strings = list({"".join(rng.choice(list(string.printable), 2)) for _ in range(3000)})
    assert sort_strings(strings) == sort_strings([*strings, "я"])[:-1]


def test_frame_keeps_the_columns_inside_calls_on_the_fitted_rows(data):
    frame = build_model_frame("y ~ log(x) + g", data, subset="-1")
    columns = ModelFrame.from_state(frame.to_state()).column_values
    assert {label: value.values.tolist() for label, value in columns.items()} == {"x": [2, 4, 5, 9]}
