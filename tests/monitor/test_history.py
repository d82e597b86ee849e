"""A budget for the year, evidence that adds up, and what a monitor would have said in the past."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import call, run
from monitors import AUC_RULE, make_log, write
from polars import col
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score
from support import public_data

import plmetrics as pm

AUC, DRIFT = {"metric": "roc_auc", "max_drop": 0}, {"metric": "stability_index", "columns": "x", "max": 0}
MONDAY = date(2026, 1, 5)


def monday(week):
    return MONDAY + timedelta(weeks=week)


def rules(*listed, span="1y", until=monday(8), **data):  # noqa: B008
    data = {"truth": "y", "score": "s", "by": "g", "time": "ts", "every": "1w", **data}
    return {"false_alarms_per": span, "data": data, "reference": {"until": until}, "rule": list(listed or [AUC])}


def decayed(weeks, by, during, size=600):
    """Segment a has an AUC of 0.85 − `by` in these weeks, and its feature moves by 3 × `by`."""
    log, hit = make_log(weeks, size, seed=3), (col("g") == "a") & col("week").is_in(during)
    lost = (col("y") - 0.5) * np.sqrt(2) * (ndtri(0.85) - ndtri(0.85 - by)) * hit
    return log.with_columns(s=1 / (1 + (lost - (col("s") / (1 - col("s"))).log()).exp()), x=col("x") + 3 * by * hit)


SLOW = decayed(22, 0.05, range(12, 22))


@pytest.mark.parametrize(
    "rule", [AUC, DRIFT, {"metric": "roc_auc", "max_change": 0}, {"metric": "roc_auc", "min": 0.85}]
)
@pytest.mark.slow
def test_a_decay_too_small_for_one_slice_adds_up(rule):
    verdict = pm.check(rules(rule), data=SLOW)
    first = verdict.findings.row(0, named=True)
    assert (verdict.exit_code, first["segment"], first["slice"]) == (1, "g = a", str(monday(21)))
    assert first["slices"] > 1
    assert f"over the {first['slices']} slices from {monday(22 - first['slices'])}" in verdict.reasons[0]
    pooled = SLOW.filter(col("week") >= 22 - first["slices"], g="a")
    assert first["n"] == pooled.height
    if rule is not DRIFT:
        assert first["value"] == pytest.approx(roc_auc_score(pooled["y"], pooled["s"]), rel=1e-12)
    assert pm.check(rules(rule), data=SLOW, as_of=monday(12) - timedelta(1)).exit_code == 0


@pytest.mark.slow
def test_the_budget_is_split_over_slices_windows_and_checks():
    def spent(*listed, **options):
        return 1 - json.loads(pm.check(rules(*listed, **options), data=SLOW, as_of=monday(10)).to_json())["level"]

    overall, nulls = {**AUC, "by_segment": False}, {"metric": "missing_share", "max": 0.1, "by_segment": False}
    assert spent(overall) == pytest.approx(0.05 / 53 / 5)
    assert spent(overall, nulls, span="4w") == pytest.approx(0.05 / 4 / 6)
    assert spent(overall, span=None) == pytest.approx(0.05)
    assert spent(AUC) <= 0.05 / 53 / 5 / 4


@pytest.mark.slow
@pytest.mark.parametrize("rule", [AUC, DRIFT])
def test_a_fixed_incident_clears_at_once_and_pages_once(rule):
    table = pm.backtest(rules(rule), data=decayed(22, 0.3, [11, 12, 13], size=300))
    assert table["exit_code"].to_list() == [0] * 3 + [1] * 3 + [0] * 8
    assert table["new"].gt(0).arg_true()[0] == 3
    assert table["new"].sum() <= 2 < table["failed"].sum()


@pytest.mark.slow
@pytest.mark.parametrize("span", ["1y", None])
def test_a_finding_says_since_when(span):
    log = decayed(16, 0.3, [9, 12, 13, 14, 15], size=300).filter((col("week") != 13) | (col("g") != "a"))

    def said(week):
        found = pm.check(rules(span=span), data=log, as_of=monday(week + 1) - timedelta(1)).findings
        return found.filter(segment="g = a").select("since", "new").row(0)

    assert [said(week) for week in (9, 10, 12)] == [(str(monday(9)), True), (None, None), (str(monday(12)), True)]
    assert said(15) == (str(monday(12)), False), "a slice that is not judged does not end the run"


SHORT = decayed(13, 0.15, [10, 11], size=200)
HOURS = SHORT.with_columns(ts=datetime(2026, 3, 28, 20) + (col("ts") - datetime(2026, 1, 5)) / 168)
FORMS = {
    "weeks": (SHORT, {}),
    "for one run": (SHORT, {"span": None}),
    "late labels": (SHORT.with_columns(y=pl.when(col("week") < 12).then("y")), {"label_delay": "10d"}),
    "late labels, for one run": (SHORT, {"span": None, "label_delay": "1w"}),
    "dates": (SHORT.with_columns(col("ts").dt.date()), {}),
    "under way": (SHORT.filter(col("ts") < monday(12) + timedelta(3)), {}),
    "under way, for one run": (SHORT.filter(col("ts") < monday(12) + timedelta(3)), {"span": None}),
    "a gap and a new segment": (SHORT.filter(col("week") != 9, (col("g") != "c") | (col("week") > 10)), {}),
    "whole numbers": (SHORT, {"time": "week", "every": "1i", "until": 8, "span": "52i"}),
    "hours as the clocks change": (
        HOURS.with_columns(col("ts").dt.convert_time_zone("Europe/Berlin")),
        {"every": "1h", "until": "2026-03-29T04:00Z", "span": "1w"},
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_a_backtest_equals_the_check_at_the_end_of_each_slice(form):
    log, options = FORMS[form]
    given = rules(AUC, DRIFT, **options)
    table = pm.backtest(given, data=log)
    assert table.columns[:3] == ["as_of", "status", "exit_code"]
    assert table.height == log["week"].max() + 1 - 8
    assert {1} < set(table["exit_code"])
    for row in table.iter_rows(named=True):
        verdict = pm.check(given, data=log, as_of=row["as_of"])
        failed = verdict.findings.filter(status="fail")
        wanted = verdict.status, verdict.exit_code, failed.height, failed["new"].sum(), [*verdict.reasons, None][0]
        assert tuple(row[name] for name in ("status", "exit_code", "failed", "new", "reason")) == wanted
    assert pm.backtest(given, data=log, start=table["as_of"][2], end=table["as_of"][3]).equals(table[2:4])


@pytest.mark.slow
def test_the_command_writes_the_history_and_its_chart(tmp_path):
    pytest.importorskip("altair")
    path = write(tmp_path, make_log(drop=0.2, size=200))
    done = run("backtest", path, "--format", "json", "--plot", tmp_path / "history.svg")
    said = [(row["as_of"], row["exit_code"]) for row in json.loads(done.stdout)]
    assert (done.returncode, said) == (0, [("2026-02-08", 0), ("2026-02-15", 1)])
    assert "where 0 is allowed. This is new." in " ".join(run("check", path).stdout.split())
    assert "Of 2 slices: pass in 1, degraded in 1." in (tmp_path / "history.svg").read_text()
    assert "No slice ends between --start and --end" in run("backtest", path, "--start", "2030-01-01").stderr
    assert run("backtest", path, "--output", tmp_path / "log.parquet").returncode == 2


@pytest.mark.parametrize("hours", [2, 50, 6 * 24 + 2, 6 * 24 + 20])
@pytest.mark.slow
def test_runs_within_one_slice_repeat_one_verdict(hours):
    now = datetime(2026, 1, 5) + timedelta(weeks=10, hours=hours)
    whole = pm.check(rules(), data=SHORT.filter(col("week") < 10)).findings
    for verdict in pm.check(rules(), data=SHORT, as_of=now), pm.check(rules(), data=SHORT.filter(col("ts") < now)):
        assert verdict.findings.equals(whole)
        assert f"the last complete one is judged, from {monday(9)}" in verdict.notes[0]


@pytest.mark.parametrize(
    "kept", [col("ts").dt.weekday() < 6, col("ts").dt.weekday() == 1, col("ts").dt.hour().is_between(9, 16)]
)
def test_a_slice_that_ends_as_early_as_the_others_is_complete(kept):
    assert set(pm.check(rules(), data=SHORT.filter(kept)).findings["slice"]) == {str(monday(12))}


def test_without_a_complete_slice_nothing_passes():
    verdict = pm.check(rules(), data=SHORT, as_of=monday(8) + timedelta(3))
    assert (verdict.exit_code, "no complete slice" in verdict.reasons[0]) == (3, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"every": None}, "needs their length"),
        ({"span": "1d"}, "shorter than a slice"),
        ({"span": "52i"}, "mixes units"),
    ],
)
def test_a_span_that_cannot_count_slices_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        pm.check(rules(**options), data=SHORT)


@pytest.mark.parametrize(("factor", "way"), [(2, "down"), (0.5, "up")])
def test_a_change_fails_either_way_even_towards_the_ideal(factor, way):
    log = make_log().with_columns(col("s") / 2 * pl.when(col("week") == 5).then(factor).otherwise(1))
    rule = {"metric": "observed_expected", "max_change": 0.05, "by_segment": False}
    verdict = pm.check(rules(rule, until=monday(4)), data=log)
    ratios = [rows["y"].sum() / rows["s"].sum() for rows in (log.filter(week=5), log.filter(col("week") < 4))]
    assert verdict.findings["drop"].item() == pytest.approx(abs(ratios[0] - ratios[1]))
    assert (verdict.exit_code, f": {way} by " in verdict.reasons[0]) == (1, True)


def test_a_rule_can_warn_without_failing(tmp_path):
    unjudged = 'metric = "recall"\nmin = 0.5\nmin_rows = 100000\nwarn = true'
    path = write(tmp_path, make_log(drop=0.2), f"{AUC_RULE}\nwarn = true", unjudged)
    verdict = pm.check(path)
    assert (verdict.exit_code, verdict.reasons) == (0, [])
    assert verdict.findings.select("status", "segment", "new").row(0) == ("warn", "g = a", True)
    assert "worse by" in verdict.warnings[0]
    assert json.loads(verdict.to_json())["warnings"] == verdict.warnings


FLOOR = {"metric": "rows", "min": 100, "by_segment": False}


def test_an_outage_is_in_the_history_and_pages_once():
    log, given = make_log(14, 100).filter(~col("week").is_in([10, 11])), rules(FLOOR)
    table = pm.backtest(given, data=log)
    assert table["slice"].to_list() == [str(monday(week)) for week in range(8, 14)]
    assert table.select("exit_code", "new").rows() == [(0, 0), (0, 0), (1, 1), (1, 0), (0, 0), (0, 0)]
    # On the last of these days, rows have come again.
    for week, new in [(11, True), (12, False)]:
        for day in (-1, 2):
            found = pm.check(given, data=log, as_of=monday(week) + timedelta(day)).findings
            assert found.select("status", "since", "new").rows() == [("fail", str(monday(10)), new)]


def test_a_log_that_has_stopped_does_not_pass_unless_it_has_such_gaps():
    log, given = make_log(12, 100), rules({"metric": "missing_share", "max": 0.1})
    gappy = log.filter(col("week") != 3)
    codes = [[pm.check(given, data=one, as_of=monday(week)).exit_code for week in (12, 13, 15)] for one in (log, gappy)]
    assert codes == [[0, 3, 3], [0, 0, 3]]


@pytest.mark.parametrize(("month", "paged"), [(12, 1), (1, 3)])
def test_a_delay_in_days_neither_skips_a_month_nor_pages_twice(month, paged):
    """At the end of February, 30 days reach back to December again, and a month later to February."""
    days = pl.date_range(date(2025, 10, 1), date(2026, 4, 30), eager=True)
    log = pl.DataFrame({"ts": days}).join(pl.DataFrame({"y": [0, 1] * 3}), how="cross")
    log = log.with_columns(s=(col("y") == 1).xor(col("ts").dt.month() == month).cast(float))
    rule = {"metric": "accuracy", "min": 0.9, "point": True}
    given = rules(rule, until=date(2025, 11, 1), by=None, every="1mo", label_delay="30d")
    table = pm.backtest(given, data=log)
    assert table.filter(col("new") > 0)["as_of"].dt.month().to_list() == [paged]
    for as_of, new in table.filter(exit_code=1).select("as_of", "new").rows():
        assert pm.check(given, data=log, as_of=as_of).findings["new"].sum() == new
    unlabelled = log.with_columns(y=pl.when(col("ts").dt.month() != month).then("y"))
    assert 3 in pm.backtest(given, data=unlabelled, start="2026-01-31")["exit_code"]


@pytest.mark.slow
def test_a_century_of_football_forecasts_has_a_history_that_makes_sense(tmp_path):
    path, flags = (
        public_data("nfl_elo.csv"),
        ["--truth", "result1", "--score", "elo_prob1", "--where", "result1 != 0.5"],
    )
    assert call("init", str(path), *flags, cwd=tmp_path).returncode == 0
    table = pm.backtest(tmp_path / "monitor.toml").with_columns(year=col("as_of").dt.year())
    assert table["year"].to_list() == list(range(1974, 2022))
    assert table.filter(exit_code=1)["year"].min() == 1979
    assert set(table.filter(col("year") < 1979)["exit_code"]) == {0}
    assert set(table.filter(col("year") >= 1987)["exit_code"]) == {1}
    assert table["failed"].max() == 1
    assert table["reason"].str.contains("roc_auc").all()

    found = pm.check(tmp_path / "monitor.toml").findings.row(0, named=True)
    games, year = pl.read_csv(path, infer_schema_length=None).filter(col("result1") != 0.5), col("date").str.head(4)
    for name, first, last in [("reference", 1961, 1973), ("value", 2021 - found["slices"], 2020)]:
        own = games.filter(year.cast(int).is_between(first, last))
        assert found[name] == pytest.approx(roc_auc_score(own["result1"], own["elo_prob1"]), rel=1e-12)
    assert (found["since"], found["new"]) == ("1987-01-01", False)
