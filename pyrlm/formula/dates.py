"""R's Date, POSIXct and difftime: conversion, parsing and arithmetic.

Text and datetimes without a time zone are read in the zone of the value that they are combined
with, and otherwise in UTC. R uses the zone of its session, which depends on the machine.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.formula.values import (
    SECONDS_PER_UNIT,
    Argument,
    Factor,
    Numeric,
    Value,
    to_choice,
    to_string,
)

SECONDS_PER_DAY = SECONDS_PER_UNIT["days"]
_YEAR_FIRST_REGEX = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?=$|[ T])")
_FORMAT_ALIASES = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%e": "%d", "%OS": "%S"}


def convert_datetime64(array: Any) -> Numeric:
    """Convert a NumPy or pandas array. Without a time zone, midnights only are dates."""
    zone = str(getattr(array.dtype, "tz", ""))
    if zone.startswith("tzfile("):  # dateutil's zone, which pandas finds again by its file name
        zone = "dateutil/" + zone.split("'")[1]
    array = array.tz_convert(None).to_numpy() if zone else np.asarray(array)
    array = array.astype("M8[D]") if np.datetime_data(array.dtype)[0] in ("Y", "M") else array
    seconds = np.array((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"), ndmin=1)
    if zone or not _has_only_whole_days(seconds):
        return Numeric(seconds, kind="datetime", unit=zone)
    return Numeric(seconds / SECONDS_PER_DAY, kind="date")


def convert_timedelta64(array: Any) -> Numeric:
    """Convert to days if all are whole days, as differences of dates are, or else to seconds."""
    if np.datetime_data(array.dtype)[0] in ("Y", "M"):
        raise ValueError("a duration in months or years has no fixed length; convert it to numbers")
    seconds = np.array(array / np.timedelta64(1, "s"), ndmin=1)
    unit = "days" if _has_only_whole_days(seconds) else "secs"
    return Numeric(seconds / SECONDS_PER_UNIT[unit], kind="duration", unit=unit)


def _has_only_whole_days(seconds: FloatArray) -> bool:
    return not (np.abs(seconds - np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY) > 0).any()


def _localize_seconds(seconds: FloatArray, zone: str, to_utc: bool) -> FloatArray:
    """Convert wall-clock seconds in `zone` to seconds since 1970 UTC, or the reverse."""
    if zone in ("", "UTC"):
        return seconds
    naive = pd.DatetimeIndex(Numeric(np.floor(seconds), kind="datetime").to_pandas())
    source, target = (zone, "UTC") if to_utc else ("UTC", zone)
    converted = naive.tz_localize(source).tz_convert(target).tz_localize(None)
    return np.asarray(seconds + (converted - naive).total_seconds().to_numpy())


def _to_zone(tz: Argument) -> str:
    zone = to_string(tz, "tz")
    try:
        pd.Timestamp(0, tz=zone or None)
    except KeyError:
        raise ValueError(f"unknown time zone {zone!r}") from None
    return zone


def _parse_text(text: Factor, date_format: str = "") -> Numeric:
    """Parse each distinct string. R returns NA for one that does not match, which drops its row."""
    text = text.recode([level for level in text.get_used_levels() if level.strip()])
    strings = [level.strip() for level in text.levels]
    for alias, expansion in _FORMAT_ALIASES.items():
        date_format = date_format.replace(alias, expansion)
    if not date_format:
        strings = [s.replace("/", "-") if _YEAR_FIRST_REGEX.match(s) else "" for s in strings]
    has_offset = "%z" in date_format or any(re.search(r":.*[-+Z]", s) for s in strings)
    times = pd.to_datetime(
        strings, format=date_format or "ISO8601", errors="coerce", utc=has_offset
    )
    if times.hasnans:
        expected = date_format or 'year-month-day; give another as in format = "%d.%m.%Y"'
        raise ValueError(f"{text.levels[times.isna().argmax()]!r} is not in the format {expected}")
    parsed = convert_datetime64(times.array)
    return replace(parsed, values=text.map_levels(parsed.values.tolist(), np.nan))


def cast_time(value: Value, kind: str, unit: str) -> Numeric:
    """Express text or a time `value` as `kind`, in the time zone or duration unit `unit`.

    A time of day becomes a fraction of a day. Numbers are taken to be in that unit already.
    """
    if isinstance(value, Factor) and kind != "duration":
        value = _parse_text(value)
    values = value.to_number_vector()
    assert isinstance(value, Numeric)
    if value.kind in ("numeric", "logical") or (value.kind, value.unit) == (kind, unit):
        pass
    elif (value.kind == "duration") != (kind == "duration"):
        raise ValueError(f"cannot use a {value.kind} as a {kind}")
    elif kind == "duration":
        values = values * SECONDS_PER_UNIT[value.unit] / SECONDS_PER_UNIT[unit]
    elif kind == "date":
        values = _localize_seconds(values, value.unit, to_utc=False) / SECONDS_PER_DAY
    elif not value.unit:
        seconds = values * SECONDS_PER_DAY if value.kind == "date" else values
        values = _localize_seconds(seconds, unit, to_utc=True)
    return Numeric(values, kind=kind, unit=unit)  # type: ignore[arg-type]


def unify_times(*values: Value) -> tuple[Value, ...]:
    """Cast `values` to one type if any is a time: datetimes outrank dates, as seconds do days."""
    times = [value for value in values if isinstance(value, Numeric) and value.is_time]
    if not times:
        return values
    first = max(times, key=lambda time: (time.kind == "datetime", bool(time.unit)))
    has_mixed_units = first.kind == "duration" and any(time.unit != first.unit for time in times)
    unit = "secs" if has_mixed_units else first.unit
    if first.kind == "date" and any(isinstance(value, Factor) for value in values):
        # As in R, the time of day in a literal is ignored when it is compared with a date.
        values = tuple(as_date(value) if isinstance(value, Factor) else value for value in values)
    return tuple(cast_time(value, first.kind, unit) for value in values)


def _make_duration(seconds: FloatArray, unit: str = "auto") -> Numeric:
    """R's automatic unit is the largest, up to days, that no absolute value is below."""
    if unit == "auto":
        smallest = np.abs(seconds[np.isfinite(seconds)]).min(initial=np.inf)
        units = [u for u in ("mins", "hours", "days") if SECONDS_PER_UNIT[u] <= smallest < np.inf]
        unit = ["secs", *units][-1]
    return Numeric(seconds / SECONDS_PER_UNIT[unit], kind="duration", unit=unit)


def apply_time_arithmetic(operation: np.ufunc, left: Numeric, right: Numeric) -> Numeric:
    """Apply an arithmetic operator to two vectors, of which at least one is a time."""
    if operation is np.add and right.kind in ("date", "datetime"):
        left, right = right, left
    if right.kind in ("date", "datetime"):
        if operation is np.subtract and left.kind in ("date", "datetime"):
            a, b = unify_times(left, right)
            difference = a.to_numbers() - b.to_numbers()
            if a.kind == "date":
                return Numeric(difference, kind="duration", unit="days")
            return _make_duration(difference)
    elif left.kind in ("date", "datetime"):
        if operation in (np.add, np.subtract):
            shift = cast_time(right, "duration", "days" if left.kind == "date" else "secs").values
            if left.kind == "date" and right.kind == "duration":
                shift = np.rint(shift)
            return replace(left, values=operation(left.values, shift))
    else:
        is_ratio = left.kind == right.kind and operation is np.divide
        a, b = unify_times(left, right)
        result = operation(a.to_numbers(), b.to_numbers())
        assert isinstance(a, Numeric)
        return Numeric(result) if is_ratio else replace(a, values=result)
    raise ValueError(
        "dates allow only date + number, date - number and date - date; use as.numeric()"
    )


def as_date(
    x: Value, format: Argument = None, *, origin: Argument = None, tz: Argument = None
) -> Numeric:
    """As in R, the second argument is the format of text, the origin of numbers, or the zone."""
    if x.kind in ("numeric", "logical"):
        origin = format if origin is None else origin
        start = 0.0 if origin is None else as_date(origin).values
        return Numeric(x.to_vector() + start, kind="date")
    if isinstance(x, Factor):
        x, format = _parse_text(x, to_string(format, "format")), None
    if x.kind == "datetime" and (x.unit or tz is not None):
        x = replace(x, unit=_to_zone(format if tz is None else tz))
    return Numeric(np.floor(cast_time(x, "date", "").values), kind="date")


def as_posixct(
    x: Value, tz: Argument = None, format: Argument = None, *, origin: Argument = None
) -> Numeric:
    zone = _to_zone(tz)
    if isinstance(x, Factor):
        return cast_time(_parse_text(x, to_string(format, "format")), "datetime", zone)
    # In R, a date and an origin are midnight in UTC whatever `tz` is.
    start = 0.0 if origin is None or x.is_time else as_posixct(origin).values
    seconds = x.values if x.kind == "datetime" else cast_time(x, "datetime", "").values + start
    return Numeric(
        seconds, kind="datetime", unit=zone or (x.unit if x.kind == "datetime" else "UTC")
    )


def difftime(time1: Value, time2: Value, tz: Argument = None, units: Argument = None) -> Numeric:
    end, start = unify_times(as_posixct(time1, tz), as_posixct(time2, tz))
    unit = to_choice(units, "units", ("auto", *SECONDS_PER_UNIT))
    return _make_duration(end.to_numbers() - start.to_numbers(), unit)
