"""Dates in SQL mean the days of a zoned column's own clock."""

from datetime import date, datetime

import polars as pl
import pytest

import plmetrics as pm


@pytest.fixture(params=["UTC", "Asia/Tokyo", "America/New_York"])
def log(request):
    """Three whole days, with a row for each hour."""
    hours = pl.datetime_range(datetime(2026, 1, 1), datetime(2026, 1, 3, 23), "1h", time_zone=request.param, eager=True)
    return pl.DataFrame({"t": hours, "y": 1.0, "p": [1.0] * 24 + [3.0] * 48}).with_columns(d=date(2026, 1, 2))


@pytest.mark.parametrize(
    "condition",
    [
        "t >= DATE '2026-01-02'",
        "TIMESTAMP '2026-01-02 00:00:00' <= log.t",
        "t >= :day",
        "t >= :midnight",
        "t >= d",
        "t >= date('2026-01-02')",
        "t >= DATE '2026-01-03' - INTERVAL '1 day'",
        "t BETWEEN DATE '2026-01-02' AND DATE '9999-12-31'",
        "t BETWEEN d AND '2026-01-05'",
        "t::date >= '2026-01-02'",
        "date_trunc('day', t) >= DATE '2026-01-02'",
        "date_trunc('day', t) IN (DATE '2026-01-02', DATE '2026-01-03')",
    ],
)
def test_a_date_is_midnight_on_the_columns_clock(log, condition):
    params = {"day": date(2026, 1, 2), "midnight": datetime(2026, 1, 2)}
    for query, expected in [
        (f"SELECT count(*) FROM log WHERE {condition}", (48,)),
        (f"SELECT count(*), mae(y, p) FROM log WHERE {condition}", (48, 2.0)),
        (f"SELECT mae(y, p) FILTER (WHERE {condition}) FROM log", (2.0,)),
    ]:
        assert pm.sql(query, log=log, params=params).collect().rows() == [expected]


@pytest.mark.parametrize(("value", "expected"), [("count(*)", [24, 24, 24]), ("mae(y, p)", [0, 2, 2])])
def test_a_cast_gives_the_columns_own_days(log, value, expected):
    days = pm.sql(f"SELECT CAST(t AS DATE), {value} FROM log GROUP BY 1 ORDER BY 1", log=log).collect()
    assert days.rows() == [(date(2026, 1, day), one) for day, one in enumerate(expected, 1)]


def test_a_cast_gives_the_columns_own_hours(log):
    assert pm.sql("SELECT t::time FROM log", log=log).collect()["t"].dt.hour().to_list() == [*range(24)] * 3


def test_a_day_may_have_no_midnight():
    hours = pl.datetime_range(
        datetime(2026, 3, 7), datetime(2026, 3, 8, 23), "1h", time_zone="America/Havana", eager=True
    )
    assert (
        pm.sql("SELECT count(*) FROM log WHERE t >= DATE '2026-03-08'", log=pl.DataFrame({"t": hours})).collect().item()
        == 23
    )
