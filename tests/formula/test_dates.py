"""Dates, datetimes and durations in the types of Python. test_against_r.py checks R's rules."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from pyrlm.formula import build_model_frame

Y = [1.0, 2.0, 3.0, 4.0]
DAYS = [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 4), datetime.date(1970, 2, 1)]
MIDNIGHTS = pd.Series(pd.to_datetime(DAYS))
NOONS = MIDNIGHTS + pd.Timedelta(hours=12)
TOKYO = MIDNIGHTS.dt.tz_localize("Asia/Tokyo")


def build_frame(column, term="t", **options):
    return build_model_frame(f"y ~ 0 + {term}", {"y": Y, "t": column}, **options)


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        MIDNIGHTS,
        MIDNIGHTS.astype("M8[ns]"),
        list(MIDNIGHTS),
        np.array(DAYS, dtype="M8[D]"),
        pl.Series(DAYS),
        pl.Series(MIDNIGHTS),
        pa.array(DAYS, pa.date32()),
        pa.array(DAYS, pa.date64()),
        pd.Series(DAYS, dtype="date64[pyarrow]"),
        MIDNIGHTS - pd.Timestamp(0),
        pl.Series(MIDNIGHTS - pd.Timestamp(0)),
        list(MIDNIGHTS - pd.Timestamp(0)),
    ],
)
def test_midnights_and_whole_days_count_in_days(column):
    assert build_frame(column).x.ravel().tolist() == [1, 3, 31]


@pytest.mark.parametrize(
    ("column", "term", "hour"),
    [
        (NOONS, "t", 12),
        (NOONS - pd.Timestamp(0), "t", 12),
        (MIDNIGHTS, "as.POSIXct(t)", 0),
        (MIDNIGHTS.dt.tz_localize("UTC"), "t", 0),
        (TOKYO, "t", -9),
        (list(TOKYO), "t", -9),
        (pl.Series(TOKYO), "t", -9),
        (pa.array(TOKYO), "t", -9),
        (["1970-01-02T06:00", "", "1970/1/4 06:00:00", "1970-02-01 06:00"], "as.POSIXct(t)", 6),
    ],
)
def test_other_times_count_in_seconds(column, term, hour):
    expected = [86400 * day + 3600 * hour for day in (1, 3, 31)]
    assert build_frame(column, term).x.ravel().tolist() == expected


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp("1970-01-11"),
        datetime.date(1970, 1, 11),
        datetime.datetime(1970, 1, 11),
        np.datetime64("1970-01-11"),
        "1970-01-11",
        pl.Series([datetime.date(1970, 1, 11)]),
    ],
)
@pytest.mark.parametrize(
    ("column", "expected"), [(MIDNIGHTS, 10), (NOONS, 864000), (TOKYO, 864000 - 9 * 3600)]
)
def test_new_value_is_converted_to_the_fitted_unit_and_zone(column, expected, value):
    assert build_frame(column).design.build_matrix({"t": value})[0].tolist() == [[expected]]


def test_time_of_day_in_new_data_is_a_fraction_of_a_day():
    assert_allclose(
        build_frame(DAYS).design.build_matrix({"t": NOONS})[0].ravel(), [1.5, np.nan, 3.5, 31.5]
    )


def test_automatic_unit_of_a_difference_is_fixed_at_the_fit():
    frame = build_frame(NOONS, "I(t - as.POSIXct('1970-01-01'))")
    assert frame.x.ravel().tolist() == [1.5, 3.5, 31.5]
    assert frame.design.build_matrix({"t": "1970-01-01 06:00"})[0].tolist() == [[0.25]]


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        NOONS,
        TOKYO,
        pl.Series(TOKYO),
        TOKYO.dt.tz_convert("dateutil/Asia/Tokyo"),
        MIDNIGHTS.dt.tz_localize("+09:00"),
    ],
)
def test_literal_is_read_in_the_zone_of_its_column(column):
    assert build_frame(column, subset='t >= "1970-01-04"').y.tolist() == [3, 4]


@pytest.mark.parametrize("column", [MIDNIGHTS, NOONS, TOKYO, NOONS - pd.Timestamp(0)])
def test_variables_keep_their_times(column):
    assert build_frame(column).to_pandas()["t"].tolist() == column.dropna().tolist()


@pytest.mark.parametrize(
    ("column", "term", "message"),
    [
        (DAYS, "log(t)", r"got dates; as.numeric\(\) converts"),
        (DAYS, "I(t * 2)", "dates allow only"),
        (DAYS, "I(t + t)", "dates allow only"),
        (DAYS, "I(t - '1970-01-01')", r"needs as.Date\(\)"),
        (DAYS, "I(t > '01/02/1970')", "'01/02/1970' is not in the format year-month-day"),
        (DAYS, "as.numeric(t, units = 'days')", "only to a difference"),
        (["2024-01-01", "2024-02-30"] * 2, "as.Date(t)", "'2024-02-30' is not in the format"),
        (["1.2.2024"] * 4, "as.Date(t, '%d.%m.%y')", "is not in the format %d.%m.%y"),
        (["2024-01-01"] * 4, "as.POSIXct(t, 'Asia/Nowhere')", "unknown time zone"),
    ],
)
def test_invalid_use_of_a_date_raises(column, term, message):
    with pytest.raises(ValueError, match=message):
        build_frame(column, term)


def test_numbers_and_dates_are_not_interchanged_in_new_data():
    with pytest.raises(ValueError, match="held date values in the fit, not numeric"):
        build_frame(DAYS).design.build_matrix({"t": [1]})
    with pytest.raises(ValueError, match="held plain values in the fit, not date"):
        build_frame(Y).design.build_matrix({"t": DAYS})
