"""One log is cut into the same days however its times are stored, and on every route."""

from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import call, refusal, run, table

import plmetrics as pm
from plmetrics.batch import folder
from plmetrics.core.sources import as_frame

TIMES = [datetime(2024, 3, 29, 0, 10, tzinfo=UTC) + timedelta(minutes=97 * i) for i in range(60)]
ROWS = {"y": [i % 2 for i in range(60)], "p": [0.2 + 0.6 * (i % 2) for i in range(60)]}
ZONES = {name: ZoneInfo(name) for name in ("Europe/Paris", "America/Los_Angeles")} | {
    name: timezone(timedelta(minutes=minutes))
    for name, minutes in {"+05:30": 330, "-03:30": -210, "+05:45": 345, "-08:00": -480}.items()
}
FLAGS = ("--truth", "y", "--score", "p")
DAILY = (*FLAGS, "--time", "t", "--every", "1d")
RULES = '[data]\npath = "{}"\ntruth = "y"\nscore = "p"\ntime = "t"\nevery = "1d"\n{}\n[reference]\n{}\n'
RULES += '[[rule]]\nmetric = "roc_auc"\nmax_drop = 0.1\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def days(zone):
    return sorted(Counter(str(time.astimezone(zone).date()) for time in TIMES).items())


def found(result):
    return [(str(time)[:10], n) for time, n in result.select("t", "n").rows()]


def stored(zone, unit="us"):
    return pa.table({**ROWS, "t": pa.array(TIMES, pa.timestamp(unit, zone))})


def write(data, name):
    if name.endswith(".parquet"):
        pq.write_table(data, name)
    elif name.endswith(".csv"):
        pl.DataFrame({**ROWS, "t": [time.isoformat() for time in TIMES]}).write_csv(name)
    else:
        with (pa.ipc.new_stream if name.endswith("s") else pa.ipc.new_file)(name, data.schema) as writer:
            writer.write_table(data, max_chunksize=25)
    return name


@pytest.mark.slow
@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(("name", "own"), [("a.csv", "UTC"), ("a.parquet", "Asia/Tokyo"), ("a.arrow", "-03:30")])
def test_a_time_zone_cuts_every_format_into_the_same_days(name, own, zone):
    write(stored(own, "ns"), name)
    expected = days(ZONES[zone])
    assert found(pm.scan(name, time_zone=zone).eval.binary("y", "p", time="t", every="1d").collect()) == expected
    assert found(table("binary", name, *DAILY, "--time-zone", zone)) == expected
    options = {"time": "t", "every": "1d", "read_options": {"time_zone": zone}, "state_dir": "states"}
    assert found(pm.evaluate_files(name, "binary", "y", "p", **options).table) == expected


@pytest.mark.parametrize("zone", ZONES)
def test_a_stored_zone_or_offset_gives_its_own_days(zone):
    data = stored(zone)
    files = [pm.scan(write(data, name)).collect() for name in ("a.parquet", "a.arrow", "a.arrows")]
    for source in (data, data.to_pandas(), *files):
        assert found(pm.Eval(source).binary("y", "p", time="t", every="1d")) == days(ZONES[zone])


def test_states_that_were_made_of_misread_times_are_not_reused(monkeypatch):
    hashed, digest = [], folder.digest
    monkeypatch.setattr(folder, "digest", lambda *facts: hashed.append(facts[0]) or digest(*facts))
    write(stored("UTC"), "a.parquet")
    for options, as_released in [
        ({}, True),
        ({"read_options": {"time_zone": "Asia/Tokyo"}}, False),
        ({"where": "t < '9999-01-01'"}, False),
    ]:
        hashed.clear()
        pm.evaluate_files("a.parquet", "binary", "y", "p", state_dir="states", **options)
        assert (("0.1.0", []) in hashed) == as_released


@pytest.mark.slow
def test_named_zones_need_no_zone_database_of_the_system():
    write(stored("+05:30"), "a.parquet")
    Path("r.toml").write_text(RULES.format("a.parquet", "", "until = 2024-03-31"))
    done = run("check", "r.toml", "--format", "json", env={"PYTHONTZPATH": ""})
    assert done.returncode in (0, 3), done.stderr
    assert "2024-04-02" in done.stdout


@pytest.mark.parametrize("frequency", "Y Y-MAR Q Q-JAN M 2M W W-MON W-SAT D h min s ms us ns".split())  # noqa: SIM905
def test_a_period_is_its_start(frequency):
    periods = pd.PeriodIndex(["1965-02-03 04:05:06", "2024-12-31 23:59:58", None, "2025-01-01"], freq=frequency)
    frame = pd.DataFrame({"t": periods})
    frame.to_parquet("a.parquet")
    expected = [None if period is pd.NaT else period.start_time for period in periods]
    for read in (as_frame(frame), as_frame(pl.from_pandas(frame)), pm.scan("a.parquet").collect()):
        assert read["t"].cast(pl.Datetime("us")).to_list() == expected


@pytest.mark.parametrize("far", [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2300, 1, 1), datetime(2030, 1, 1)])
@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_holds_any_date(far, store_schema):
    times = [datetime(2024, 1, 1), None, far]
    data = pa.table({"t": pa.array(times, pa.timestamp("us"))})
    pq.write_table(data, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert pm.scan("a.parquet").collect()["t"].to_list() == times


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("condition", "n"),
    [
        ("t >= '9999-01-01'", 0),
        ("t < '9999-12-31 23:59:59'", 60),
        ("t > '1000-01-01'", 60),
        ("t < DATE '2300-01-01'", 60),
        ("t BETWEEN '2000-01-01' AND '9999-01-01'", 60),
    ],
)
def test_far_dates_compare_with_nanoseconds(zone, condition, n):
    data = stored(zone, "ns")
    assert pm.sql(f"SELECT * FROM log WHERE {condition}", log=data).collect().height == n
    arguments = "binary", write(data, "a.parquet"), *FLAGS, "--where", condition
    assert table(*arguments)["n"].item() == n if n else "No row" in refusal(*arguments)


def test_a_date_in_where_is_on_the_clock_of_its_column():
    write(stored("Europe/Paris"), "a.parquet")
    n = table("binary", "a.parquet", *FLAGS, "--where", "t < '2024-03-31'", "--time-zone", "America/Los_Angeles")["n"]
    assert n.item() == sum(n for day, n in days(ZONES["America/Los_Angeles"]) if day < "2024-03-31")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/Los_Angeles"])
def test_a_reference_period_may_have_far_ends(zone):
    write(stored(zone, "ns"), "a.parquet")
    write(stored(zone, "ns"), "b.parquet")
    verdicts = []
    for period in ("", "from = 0001-01-01\nuntil = 9999-12-31T23:00:00"):
        Path("r.toml").write_text(RULES.format("a.parquet", "", f'path = "b.parquet"\n{period}'))
        verdicts.append(pm.check("r.toml").findings)
    assert verdicts[0].height
    assert verdicts[0].equals(verdicts[1])


@pytest.mark.parametrize("ticks", [1, 1.0, 10**3, 10**6, 10**9])
@pytest.mark.slow
def test_numbers_since_1970_show_their_unit(ticks):
    rows = pl.DataFrame({**ROWS, "t": [int(time.timestamp()) * ticks + ticks / 4 * (ticks == 1.0) for time in TIMES]})
    rows = rows if isinstance(ticks, float) else rows.cast({"t": pl.Int64})
    rows.write_csv("a.csv")
    rows.write_parquet("a.parquet")
    assert found(table("binary", "a.csv", *DAILY)) == days(UTC)
    assert found(table("binary", "a.parquet", *DAILY, "--time-zone", "+05:30")) == days(ZONES["+05:30"])
    assert found(pm.evaluate_files("a.csv", "binary", "y", "p", time="t", every="1d").table) == days(UTC)
    Path("r.toml").write_text(RULES.format("a.csv", "", "until = 2024-03-31"))
    assert f"from {days(UTC)[-1][0]}" in call("check", "r.toml", "--format", "json").stdout


@pytest.mark.parametrize("times", [[20240101, 20240102], [2024010100, 2024010200], [1704067200, 0]])
def test_other_numbers_need_their_unit(times):
    pl.DataFrame({"y": [0, 1], "p": [0.1, 0.9], "t": times}).write_csv("a.csv")
    assert "--epoch s" in refusal("binary", "a.csv", *DAILY)
    Path("r.toml").write_text(RULES.format("a.csv", "", "until = 2024-03-31"))
    assert 'epoch = "s"' in refusal("check", "r.toml")
    expected = Counter(str(datetime.fromtimestamp(time, UTC).date()) for time in times)
    assert found(table("binary", "a.csv", *DAILY, "--epoch", "s")) == sorted(expected.items())
