"""Time slices, against the standard library's calendar."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import plmetrics as pm

STEP = timedelta(minutes=10)
CLOCK_CHANGES = [
    ("America/New_York", date(2021, 3, 14)),  # 02:00 is missing
    ("America/New_York", date(2021, 11, 7)),  # 01:00 repeats
    ("Europe/Berlin", date(2021, 10, 31)),  # 02:00 repeats
    ("America/Sao_Paulo", date(2018, 11, 4)),  # midnight is missing
    ("America/Sao_Paulo", date(2018, 2, 18)),  # 23:00 repeats
    ("America/Asuncion", date(2017, 10, 1)),  # a month's first midnight is missing
    ("America/Havana", date(2020, 11, 1)),  # a month's first midnight repeats
    ("Atlantic/Azores", date(2021, 10, 31)),  # midnight repeats
    ("Asia/Kathmandu", date(2021, 6, 1)),  # no change, but 5:45 ahead of UTC
]
PERIODS = {
    "1d": lambda day: day,
    "1w": lambda day: day - timedelta(days=day.weekday()),
    "1mo": lambda day: day.replace(day=1),
    "1q": lambda day: date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
    "1y": lambda day: date(day.year, 1, 1),
}


def around(day):
    start = datetime.combine(day, time(), UTC) - timedelta(days=2)
    return [start + i * STEP for i in range(6 * 24 * 5)]


def slices(values, every, zone=None):
    """Each slice's start and size, from shuffled rows. Zoned starts come back in UTC, where none is ambiguous."""
    df = pl.DataFrame({"ts": values}).sample(fraction=1, shuffle=True, seed=0)
    if zone:
        df = df.with_columns(pl.col("ts").dt.convert_time_zone(zone))
    got = df.eval.metrics(pl.len(), time="ts", every=every)
    assert got.schema["ts"] == df.schema["ts"]
    return (got.with_columns(pl.col("ts").dt.convert_time_zone("UTC")) if zone else got).rows()


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
class TestClockChanges:
    @pytest.mark.parametrize("every", PERIODS)
    def test_a_calendar_period_is_one_slice_from_its_first_instant(self, zone, day, every):
        instants, tz = around(day), ZoneInfo(zone)
        first_days = [PERIODS[every](t.astimezone(tz).date()) for t in instants]
        expected = Counter(datetime.combine(first, time(), tz).astimezone(UTC) for first in first_days)
        assert slices(instants, every, zone) == sorted(expected.items())

    @pytest.mark.parametrize(("every", "minutes"), [("30m", 30), ("1h", 60), (timedelta(hours=1), 60)])
    def test_a_repeated_hour_is_two_slices_and_a_missing_one_none(self, zone, day, every, minutes):
        instants, tz = around(day), ZoneInfo(zone)
        expected = Counter(t - timedelta(minutes=t.astimezone(tz).minute % minutes) for t in instants)
        assert slices(instants, every, zone) == sorted(expected.items())


@pytest.mark.parametrize(
    ("day", "every", "hours"),
    [
        (date(2021, 3, 14), "2h", [2, 1, 2]),
        (date(2021, 3, 14), "6h", [5, 6, 6]),
        (date(2021, 11, 7), "2h", [3, 2, 2]),
        (date(2021, 11, 7), "6h", [7, 6, 6]),
    ],
)
def test_slices_of_several_hours_follow_the_wall_clock(day, every, hours):
    midnight = datetime.combine(day, time(), ZoneInfo("America/New_York")).astimezone(UTC)
    got = [row for row in slices(around(day), every, "America/New_York") if row[0] >= midnight][:3]
    assert got == [(midnight + timedelta(hours=sum(hours[:i])), 6 * h) for i, h in enumerate(hours)]


@pytest.mark.parametrize("every", ["1w", "7d", "0w7d", timedelta(days=7), timedelta(hours=168)])
@pytest.mark.parametrize("monday", [date(2024, 5, 13), date(1969, 12, 29), date(1920, 9, 27)])
@pytest.mark.parametrize("kind", [lambda day: day, lambda day: datetime.combine(day, time())], ids=["date", "datetime"])
def test_weeks_start_on_monday(every, monday, kind):
    def day(offset):
        return kind(monday + timedelta(days=offset))

    assert slices([day(i) for i in range(-1, 8)], every) == [(day(-7), 1), (day(0), 7), (day(7), 1)]


def test_fortnights_start_on_monday_however_they_are_written():
    days = [date(2024, 1, 1) + timedelta(days=i) for i in range(60)]
    got = slices(days, "14d")
    assert got == slices(days, "2w") == slices(days, "1w7d")
    assert {start.weekday() for start, _ in got} == {0}
    assert {size for _, size in got[1:-1]} == {14}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_slice_holds_its_start_and_not_its_end(unit):
    noon = datetime(2024, 1, 1, 12)
    values = pl.Series([noon - timedelta(milliseconds=1), noon], dtype=pl.Datetime(unit))
    assert slices(values, timedelta(minutes=90)) == [(datetime(2024, 1, 1, 10, 30), 1), (noon, 1)]


def test_integers_are_floored():
    assert slices([-11, -10, -1, 0, 9, 10], "10i") == [(-20, 1), (-10, 2), (0, 2), (10, 1)]


def test_without_every_each_value_is_a_slice():
    assert slices(["2024-02", "2024-01", "2024-02"], None) == [("2024-01", 1), ("2024-02", 2)]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_rows_without_a_time_form_a_slice_of_their_own(zone):
    got = slices([datetime(2024, 1, 1, 12, tzinfo=UTC), None, None], "1d", zone)
    assert [(start is None, size) for start, size in got] == [(True, 2), (False, 1)]


LOG = pl.DataFrame(
    {
        "g": list("babaabab"),
        "day": [date(2024, 1, d) for d in (9, 2, 3, 14, 7, 8, 8, 1)],
        "y": [1, 0, 1, 0, 1, 0, 1, 0],
        "p": [1, 1, 0, 0, 1, 0, 1, 1],
    }
)


@pytest.mark.parametrize(
    "table", ["binary", "multiclass", "regression", "per_class", "confusion_matrix", "cutoffs", "roc_curve", "pr_curve"]
)
def test_every_table_gives_a_slice_what_it_gives_those_rows_alone(table):
    got = getattr(LOG.eval, table)("y", "p", by="g", time="day", every="1w")
    parts = []
    for g in "ab":
        for monday in (date(2024, 1, 1), date(2024, 1, 8)):
            rows = LOG.filter(pl.col("day").is_between(monday, monday + timedelta(days=6)), g=g)
            parts.append(
                getattr(rows.eval, table)("y", "p").select(pl.lit(g).alias("g"), pl.lit(monday).alias("day"), pl.all())
            )
    assert_frame_equal(got, pl.concat(parts))


def test_time_may_be_an_expression():
    got = LOG.cast({"day": pl.String}).eval.metrics(pm.accuracy("y", "p"), time=pl.col("day").str.to_date(), every="1w")
    assert got.to_dict(as_series=False) == {"day": [date(2024, 1, 1), date(2024, 1, 8)], "accuracy": [0.25, 1.0]}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"every": "1w"}, ValueError, "every= needs time="),
        ({"time": "dya"}, ValueError, "Did you mean 'day'"),
        ({"time": cs.integer()}, TypeError, "time must be one column"),
        ({"time": 3}, TypeError, "time takes a column name"),
        ({"time": "day", "by": "day"}, ValueError, "called 'day'"),
        ({"time": "day", "every": 7}, TypeError, "text such as '1w'"),
        ({"time": "day", "every": "weekly"}, ValueError, "not a positive duration"),
        ({"time": "day", "every": "0d"}, ValueError, "not a positive duration"),
        ({"time": "day", "every": timedelta(days=-1)}, ValueError, "not a positive duration"),
        ({"time": "day", "every": "1mo15d"}, ValueError, "one unit"),
        ({"time": "day", "every": "9999999y"}, ValueError, "longer than 200 years"),
        ({"time": "day", "every": "1m"}, TypeError, "needs a Datetime, but time column 'day' is Date"),
        ({"time": "g", "every": "1d"}, TypeError, "str.to_datetime"),
        ({"time": "y", "every": "1d"}, TypeError, "'10i'"),
    ],
)
def test_wrong_slices_are_refused_at_the_call(options, error, message):
    with pytest.raises(error, match=f"binary: .*{message}"):
        LOG.lazy().eval.binary("y", "p", **options)
