"""The page of a check gives the verdict, then since when, and draws each rule's own limit."""

import numpy as np
import polars as pl
import pytest
from monitors import AUC_RULE, DATA, make_log, write
from pages import checked, words
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.monitor import charts

OVERALL = DATA.replace('by = ["g"]\n', "")
STABLE = 'metric = "stability_index"\nmax = 0.6\ncolumns = ["x"]'


def red_lines(chart):
    ends = [part.encoding[channel] for part in chart.layer if part.mark.color == "#bd1f01" for channel in "xy"]
    return [end["datum"] for end in ends if isinstance(end, dict)]


def inverted(log, weeks):
    return log.with_columns(
        s=pl.when(pl.col("week").is_in(weeks), pl.col("g") == "a").then(1 - pl.col("s")).otherwise("s")
    )


@pytest.mark.parametrize(("weeks", "since", "new"), [([4, 5], "2026-02-02", ""), ([5], "2026-02-09", " (new)")])
@pytest.mark.slow
def test_the_verdict_is_followed_by_since_when(tmp_path, built, weeks, since, new):
    verdict, text = checked(tmp_path, inverted(make_log(size=200), weeks), data='where = "x > -9"')
    assert text.index("Degraded") < text.index(f"failed since the slice from {since}") < text.index(verdict.reasons[0])
    assert f"{verdict.reasons[0]} Since {since}{new}." in text
    assert "Source log.parquet Filter only rows where x > -9 Period by ts, the slice of 1 week from 2026-02-09" in text
    assert "Reference the rows of the log before 2026-02-02" in text
    assert "5% of runs" in text


@pytest.mark.parametrize(
    ("rule", "measure", "limits"),
    [
        ('"roc_auc"\nmin = 0.7', sk.roc_auc_score, lambda _: [0.7]),
        ('"brier"\nmax = 0.3', sk.brier_score_loss, lambda _: [0.3]),
        ('"roc_auc"\nmax_drop = 0.05', sk.roc_auc_score, lambda before: [before - 0.05]),
        ('"brier"\nmax_drop = 0.05', sk.brier_score_loss, lambda before: [before + 0.05]),
        ('"roc_auc"\nmax_change = 0.05', sk.roc_auc_score, lambda before: [before - 0.05, before + 0.05]),
        ('"observed_expected"\nmax_drop = 0.1', lambda y, s: y.sum() / s.sum(), lambda low: [low - 0.1, 2.1 - low]),
        ('"roc_auc"\nchallenger = "x"\nmargin = 0.02', sk.roc_auc_score, lambda _: [-0.02]),
    ],
)
@pytest.mark.slow
def test_a_chart_over_time_draws_the_limit(tmp_path, built, rule, measure, limits):
    log = make_log(size=100)
    checked(tmp_path, log, f"metric = {rule}", base=OVERALL)
    before = log.filter(pl.col("week") < 4)
    (chart,) = built
    assert red_lines(chart) == pytest.approx(limits(measure(before["y"], before["s"])))


@pytest.mark.parametrize("rows", [10, 10**6])
@pytest.mark.slow
def test_a_challenger_is_drawn_as_its_difference(tmp_path, drawn, monkeypatch, rows):
    monkeypatch.setattr(charts, "BOOTSTRAP_ROWS", rows)
    log = make_log(size=40)
    checked(tmp_path, log, 'metric = "ks"\nchallenger = "x"\nmargin = 0.02', base=OVERALL)

    def ks(week, score):
        fpr, tpr, _ = sk.roc_curve(week["y"], week[score])
        return np.abs(tpr - fpr).max()

    (line,) = drawn.values()
    expected = [ks(week, "x") - ks(week, "s") for week in log.partition_by("week")]
    assert line["challenger minus champion"].to_list() == pytest.approx(expected)


def test_drift_that_passes_lies_below_its_own_limit_on_no_bands(tmp_path, built):
    log = make_log().with_columns(pl.col("x") + 0.6 * (pl.col("week") == 5))
    verdict, _ = checked(tmp_path, log, STABLE, base=OVERALL)
    assert verdict.status == "pass"
    assert 0.25 < built[0].data["y"].max() < 0.6
    assert red_lines(built[0]) == [0.6]
    assert "rect" not in [part.mark.type for part in built[0].layer]


def test_a_warning_is_shown_beside_a_pass(tmp_path, drawn):
    rules = write(tmp_path, inverted(make_log(size=200), [5]), f"{AUC_RULE}\nwarn = true")
    rules.write_text(f'false_alarms_per = "1y"\n{rules.read_text()}')
    verdict, text = pm.check(rules, report=tmp_path / "r.html"), words(tmp_path / "r.html")
    assert "Pass No rule that can fail the check is broken" in text
    assert text.index(f"{verdict.warnings[0]} Since 2026-02-09 (new).") < text.index("What warned")
    assert "roc_auc in g = a (warning)" in drawn
    assert "5% of years" in text


@pytest.mark.parametrize("size", [95, 300])
def test_long_names_stay_apart_in_the_sentences_of_a_frame(tmp_path, built, size):
    names = [f"{'x' * (size // 2)}{mark}{'x' * (size // 2)}" for mark in "AB"]
    data = {"truth": "y", "score": "s", "by": ["g"]}
    rules = {"data": data, "rule": [{"metric": "roc_auc", "min": 0.99}]}
    verdict = pm.check(rules, data=make_log(size=50, segments=names), report=tmp_path / "r.html")
    places = verdict.findings["segment"].drop_nulls()
    assert places.n_unique() == 2
    assert all(f"In {place}, roc_auc" in words(tmp_path / "r.html") for place in places)
    assert "Source a data frame" in words(tmp_path / "r.html")


@pytest.mark.slow
def test_a_finding_that_adds_up_slices_says_so_and_has_their_bins(tmp_path, drawn):
    log = make_log(weeks=12, size=300).with_columns(pl.col("x") + 0.17 * (pl.col("week") >= 4))
    rules = write(tmp_path, log, STABLE.replace("0.6", "0"), base=OVERALL)
    rules.write_text(f'false_alarms_per = "1y"\n{rules.read_text()}')
    (found,) = pm.check(rules, report=tmp_path / "r.html").findings.to_dicts()
    assert found["slices"] > 1
    assert f"The verdict rests on the {found['slices']} slices from" in words(tmp_path / "r.html")
    assert drawn["Bins of x overall"]["contribution"].sum() == pytest.approx(found["value"])


def test_a_slice_in_which_a_segment_has_no_rows_is_a_gap(tmp_path, drawn):
    own, week = pl.col("g") == "a", pl.col("week")
    log = make_log(size=120).filter(~own | (week != 2)).with_columns(x=pl.when(~own | (week < 5)).then("x"))
    checked(tmp_path, log, 'metric = "missing_share"\nmax = 0.1\ncolumns = ["x"]')
    assert drawn["Missing share of x in g = a (failed)"]["missing_share"].to_list() == [0, 0, None, 0, 0, 1]
