"""Input containers: equal values give equal fits, invalid ones raise, and input is copied."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pyrlm


def to_dataframe(values):
    return pd.DataFrame(values).rename(columns=str)


CONVERTERS = {
    "int16": lambda a: a.astype(np.int16),
    "float32": lambda a: a.astype(np.float32),
    "longdouble": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "Decimal": np.vectorize(Decimal, otypes=[object]),
    "tuple of lists": lambda a: tuple(a.tolist()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "strided": lambda a: np.repeat(a[::-1], 2, axis=0)[::-2],
    "masked": np.ma.masked_array,
    "np.matrix": lambda a: a.reshape(40, -1).view(np.matrix),
    "sparse": lambda a: sparse.csr_array(a.reshape(40, -1)),
    "nullable": lambda a: to_dataframe(a).astype("Int64"),
    "duplicate index": lambda a: to_dataframe(a).set_axis([0] * 40),
    "MultiIndex": lambda a: to_dataframe(a).set_axis(
        pd.MultiIndex.from_product([range(20), [0, 1]])
    ),
    "Polars": lambda a: pl.from_pandas(to_dataframe(a)),
    "Arrow table": lambda a: pa.table(to_dataframe(a)),
    "Arrow batch": lambda a: pa.record_batch(to_dataframe(a)),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_fit_is_independent_of_container_type(convert, x, y):
    x, y, weights = np.round(8 * x), np.round(8 * y), np.arange(40.0) % 3 + 1
    expected = pyrlm.rlm(x, y, weights)
    assert_array_equal(pyrlm.rlm(convert(x), convert(y), convert(weights)).wresid, expected.wresid)
    assert_allclose(expected.predict(convert(x)), expected.fitted_values)
    fits = pyrlm.rlm_many(convert(x), convert(np.column_stack([y, y])), convert(weights))
    assert_allclose(np.asarray(fits.std_errors)[1], expected.std_errors)
    assert pyrlm.lqs(convert(x[:, 1:]), convert(y)).crit == pyrlm.lqs(x[:, 1:], y).crit


def test_boolean_predictors_are_converted_to_zero_and_one(method, x, y):
    mask = x > 0
    assert pyrlm.rlm(mask, y, method=method).s == pyrlm.rlm(mask * 1.0, y, method=method).s


NON_FINITE_INSERTERS = {
    "NaN": lambda a: np.where(np.arange(40) == 5, np.nan, a),
    "infinity": lambda a: np.where(np.arange(40) == 5, np.inf, a),
    "None": lambda a: [*a[:5], None, *a[6:]],
    "pd.NA": lambda a: [*a[:5], pd.NA, *a[6:]],
    "nullable": lambda a: pd.Series([*a[:5], None, *a[6:]], dtype="Float64"),
    "Polars null": lambda a: pl.Series([*a[:5], None, *a[6:]]),
    "masked": lambda a: np.ma.masked_where(np.arange(40) == 5, a),
    "masked rows in a list": lambda a: list(np.ma.masked_where(np.arange(40) == 5, a)[:, None]),
}


@pytest.mark.parametrize(
    "insert_non_finite", NON_FINITE_INSERTERS.values(), ids=NON_FINITE_INSERTERS
)
def test_non_finite_value_error_names_argument_and_row(insert_non_finite, x, y):
    with pytest.raises(ValueError, match=r"in 'y'.*row 5"):
        pyrlm.rlm(x, insert_non_finite(y))
    with pytest.raises(ValueError, match=r"in 'x'.*row 5 of column 'X1'"):
        pyrlm.lqs(insert_non_finite(x[:, 1]), y)
    with pytest.raises(ValueError, match=r"'weights'.*row 5"):
        pyrlm.rlm(x, y, insert_non_finite(np.ones(40)))


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda x, y: (1.0, 2.0), "must be a matrix"),
        (lambda x, y: (x[:, :0], y), "between 1 and 5000 columns, not 0"),
        (lambda x, y: (pl.DataFrame(), []), "between 1 and 5000 columns, not 0"),
        (lambda x, y: (sparse.eye_array(30_000), y), "between 1 and 5000 columns"),
        (lambda x, y: (sparse.eye_array(10**6, 2000), y), "over 1e9 cells"),
        (lambda x, y: (x, y[1:]), r"40 rows and 'y' has shape \(39,\)"),
        (lambda x, y: (x, x), "use rlm_many"),
        (lambda x, y: ([[1, 2], [1]], [1, 2]), "rows of 'x' differ in length"),
        (lambda x, y: (x + 1j, y), "complex"),
        (lambda x, y: (x.astype(str), y), "holds the text"),
        (lambda x, y: ([np.datetime64("2020"), 1], [1, 2]), "must be numeric.*2020"),
        (lambda x, y: (to_dataframe(x).assign(t=pd.Timestamp(0)), y), "column 't'.*datetime"),
        (lambda x, y: (x, [10**400] * 40), "beyond the range of a double"),
        (lambda x, y: ({"a": y}, y), "not a dict"),
        (lambda x, y: (pl.LazyFrame({"a": y}), y), r"x\.collect\(\)"),
        (lambda x, y: (to_dataframe(x), "y ~ x"), "a formula goes first"),
        (lambda x, y: (pd.DataFrame(x, columns=list("aba")), y), "more than one column named 'a'"),
        (lambda x, y: (pa.table([y, y], names=["a", "a"]), y), "more than one column named 'a'"),
        (lambda x, y: (to_dataframe(x), pd.Series(y)[::-1]), "indexes of 'x' and 'y' disagree"),
    ],
)
def test_invalid_x_or_y_raises_with_cause(make_arguments, message, x, y):
    with pytest.raises((ValueError, TypeError), match=message):
        pyrlm.rlm(*make_arguments(x, y))


def test_longdouble_outside_float64_range_raises(x, y):
    limits = np.finfo(np.longdouble)
    if limits.max > np.finfo(float).max:  # on some platforms longdouble is float64
        for multiplier in (limits.max / 100, limits.tiny):
            with pytest.raises(ValueError, match="'y' holds a value beyond the range"):
                pyrlm.rlm(x, y * multiplier)


def test_mismatched_index_raises_in_fit_and_predict(x, y):
    data, reversed_weights = (
        pd.DataFrame({"a": x[:, 1], "y": y}),
        pd.Series(np.arange(1.0, 41))[::-1],
    )
    with pytest.raises(ValueError, match="'data' and 'w' disagree"):
        pyrlm.rlm("y ~ a", data, weights="0 * y + 1", w=reversed_weights)
    with pytest.raises(ValueError, match="'data' and 'weights' disagree"):
        pyrlm.rlm("y ~ a", data).predict(data, interval="prediction", weights=reversed_weights)


def test_dict_init_and_newdata_are_matched_by_key(x, y):
    frame = pd.DataFrame(x, columns=list("abc"))
    result = pyrlm.rlm(frame, y, init={"c": 3, "b": 2, "a": 1})
    assert_array_equal(result.conv, pyrlm.rlm(x, y, init=[1, 2, 3]).conv)
    assert_allclose(result.predict({"c": [3], "b": [2], "a": 1}), result.predict([1, 2, 3]))


@pytest.mark.parametrize("x_scale", [1, 1e200])
def test_input_arrays_are_neither_modified_nor_aliased(fit_model, x, y, x_scale):
    inputs = np.asfortranarray(x * x_scale), y.copy()
    result, expected = fit_model(*inputs), fit_model(np.asfortranarray(x * x_scale), y)
    assert_array_equal(np.column_stack(inputs), np.column_stack([x * x_scale, y]))
    for array in inputs:
        array[:] = 0
    assert_array_equal(result.fitted_values, expected.fitted_values)
    assert_array_equal(result.residuals, expected.residuals)


def test_mutating_dataframe_after_fit_does_not_change_results(x, y):
    data = pd.DataFrame({"a": x[:, 1], "y": y})
    fits = [pyrlm.rlm("y ~ a - 1", data, weights="abs(a)"), pyrlm.rlm(data, y + x[:, 2])]
    expected_tables = [fit.augment().copy() for fit in fits]
    data.iloc[:, :], data.index.name = 0.0, "renamed"
    for fit, expected in zip(fits, expected_tables, strict=True):
        assert fit.residuals.index.name is None
        assert fit.augment().equals(expected)
