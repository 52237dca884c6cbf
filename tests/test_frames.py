"""One table gives one result at every entry point, whichever library holds it."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import pyrlm
from pyrlm.sklearn import RobustRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT = 90
LEVELS = ["top", "low", "mid"]
FORMULA = "y ~ x + count + flag + text + level + day + time"
ID_OFFSET = 2**60


def make_tables(seed):
    """Return the same random table, with nulls in each column, in each library's types."""
    rng = np.random.default_rng(seed)

    def draw(values):
        return [
            None if rng.random() < 0.03 else values[i]
            for i in rng.integers(len(values), size=ROW_COUNT)
        ]

    start = pd.Timestamp("2024-03-01", tz="Europe/Berlin")
    columns = {
        "y": draw(rng.normal(size=999).tolist()),
        "x": draw(rng.normal(size=999).tolist()),
        "count": draw(range(9)),
        "flag": draw([True, False]),
        "text": draw(["pèche", "péche", "Zoo"]),
        "level": draw(LEVELS),
        "day": draw([datetime.date(2024, 1, 1 + i) for i in range(3)]),
        "time": draw([(start + pd.Timedelta(days=15 * i)).to_pydatetime() for i in range(4)]),
        "id": draw([ID_OFFSET + i for i in range(4)]),
    }
    nullable = {
        name: pd.array(columns[name], dtype)
        for name, dtype in [("count", "Int64"), ("id", "Int64"), ("flag", "boolean")]
    }
    pandas_table = pd.DataFrame(columns | nullable).assign(
        level=pd.Categorical(columns["level"], LEVELS), day=pd.to_datetime(columns["day"])
    )
    polars_table = pl.DataFrame(columns).with_columns(
        pl.col("level").cast(pl.Enum(LEVELS)), pl.col("text").cast(pl.Categorical)
    )
    codes = pa.array([level and LEVELS.index(level) for level in columns["level"]])
    arrow_table = pa.table(
        columns
        | {
            "level": pa.DictionaryArray.from_arrays(codes, LEVELS),
            "day": pa.array(columns["day"], pa.date64()),
        }
    )
    return pandas_table, {
        "polars": polars_table,
        "arrow": pa.concat_tables([arrow_table[:40], arrow_table[40:]]),
        "record batch": arrow_table.to_batches()[0],
        "arrow arrays": {name: arrow_table[name].chunk(0) for name in columns},
        "arrow dtypes": arrow_table.to_pandas(types_mapper=pd.ArrowDtype),
    }


def select_complete(table, names, is_complete):
    if isinstance(table, dict):
        table = pa.table(table)
    if isinstance(table, pd.DataFrame):
        return table.loc[is_complete, names]
    return table.select(names).filter(
        is_complete if isinstance(table, pl.DataFrame) else pa.array(is_complete)
    )


def collect_results(table, is_complete):
    fit = pyrlm.rlm(FORMULA, table, maxit=200)
    features = select_complete(table, ["x", "count", "flag"], is_complete)
    complete = select_complete(table, ["y", "x", "id", "level", "text"], is_complete)
    matrix_fit = pyrlm.rlm(features, complete["y"], maxit=200)
    simple_fit = pyrlm.rlm("y ~ x", complete, maxit=200)
    results = {
        "rlm": fit.coefficients,
        "lqs": pyrlm.lqs(FORMULA, table, nsamp=200).coefficients,
        "predict": fit.predict(table),
        "augment": fit.augment(table)[".resid"],
        "matrix": matrix_fit.coefficients,
        "matrix predict": matrix_fit.predict(table),
        "sklearn": pd.Series(
            RobustRegressor(maxit=200).fit(features, complete["y"]).predict(features)
        ),
    }
    for key in ("id", "level", "text"):
        results[f"cluster {key}"] = simple_fit.vcov("HC1", cluster=complete[key])
    for key in ("id", "level", "text", "flag", "day", "time"):
        results[f"by {key}"] = pyrlm.rlm_many("y ~ x", table, by=key, maxit=200).coefficients
    return results


@pytest.mark.parametrize("seed", range(4))
def test_every_library_gives_the_result_of_pandas(seed):
    pandas_table, other_tables = make_tables(seed)
    is_complete = pandas_table.notna().all(axis=1).to_numpy()
    expected = collect_results(pandas_table, is_complete)
    assert expected["by id"].index[:4].tolist() == [ID_OFFSET + i for i in range(4)]
    assert expected["by level"].index[:3].tolist() == LEVELS
    for library, table in other_tables.items():
        for name, actual in collect_results(table, is_complete).items():
            message = f"{name} on {library}"
            assert list(map(str, actual.index)) == list(map(str, expected[name].index)), message
            assert_allclose(actual, expected[name], rtol=1e-12, err_msg=message)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1, 2, None, 5, 7]).dictionary_encode(),
        pa.array([1, 2, 3, 5, 7]).dictionary_encode(),
        pa.array(np.arange(5).astype("M8[us]")),
        pa.array(np.arange(5).astype("m8[us]")),
    ],
)
def test_matrix_arguments_reject_categories_and_times(column):
    table, numbers = pa.table({"a": column}), np.arange(5.0)
    fitted = RobustRegressor().fit(pd.DataFrame({"a": numbers}), numbers)
    for data in (table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)):
        for function in (pyrlm.rlm, pyrlm.lqs, RobustRegressor().fit):
            with pytest.raises(TypeError, match=r"column 'a' of '.' must be numeric"):
                function(data, numbers)
            with pytest.raises(TypeError, match="'y' must be numeric"):
                function(numbers[:, None], data["a"])
        with pytest.raises(TypeError, match="must be numeric"):
            fitted.predict(data)


def test_estimator_rejects_an_array_of_datetimes():
    with pytest.raises(TypeError, match=r"datetime64.*OneHotEncoder"):
        RobustRegressor().fit(np.arange(5).astype("M8[us]")[:, None], np.arange(5))


def test_estimator_accepts_a_scalar_sample_weight():
    x, y = np.arange(9.0)[:, None], np.sin(np.arange(9))
    assert RobustRegressor().fit(x, y, 2).coef_ == RobustRegressor().fit(x, y, [2] * 9).coef_


def test_list_of_records_is_a_frame():
    records = [{"x": x, "y": 2 * x} for x in range(1, 6)]
    formula_fit = pyrlm.rlm("y ~ x", records)
    matrix_fit = pyrlm.rlm(pd.DataFrame(records)[["x"]], [2, 4, 6, 8, 10])
    for fit in (formula_fit, matrix_fit):
        assert_allclose(fit.predict([{"x": 10, "y": 0}, {"x": None}]), [20, np.nan])
        assert_allclose(fit.predict({"x": pa.array([10, None])}), [20, np.nan])


def test_augment_follows_rows_that_the_formula_indexes():
    data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [0, 4, 6, 8, 10]})
    augmented = pyrlm.rlm("y[-1] ~ x[-1]", data).augment(data)
    assert_allclose(augmented[".fitted"], augmented["y"])


def test_residuals_of_a_date_response_count_in_days():
    data = pd.DataFrame({"x": np.sin(np.arange(9)), "day": pd.date_range("2024-01-01", periods=9)})
    fit = pyrlm.rlm("day ~ x", data)
    assert_allclose(fit.augment(data)[".resid"], fit.residuals, atol=1e-9)
