"""Rules on an estimate, which warn while labels are on their way."""

import tomllib

import numpy as np
import polars as pl
import pytest
from commands import run
from monitors import AUC_RULE, verdict, write

import plmetrics as pm

EARLY, DELAY = AUC_RULE + "\nestimated = true", 'label_delay = "2w"'


def make_log(harder=(7,), size=1200, seed=0):
    """Eight weeks, the last two without labels. In the `harder` ones, segment a's cases lie near the boundary."""
    rng = np.random.default_rng(seed)
    week, g = np.arange(8).repeat(size), np.resize(["a", "b"], 8 * size)
    s = 1 / (1 + np.exp(-rng.normal(0, np.where(np.isin(week, harder) & (g == "a"), 0.6, 2.0))))
    ts = np.datetime64("2026-01-05", "us") + ((week + rng.random(8 * size)) * 7 * 86_400e6).astype("timedelta64[us]")
    rows = pl.DataFrame({"ts": ts, "week": week, "g": g, "s": s, "y": rng.random(8 * size) < s})
    return rows.with_columns(y=pl.when(pl.col("week") < 6).then("y"))


LOG = make_log()


@pytest.mark.slow
def test_the_estimate_warns_of_a_slice_that_labels_have_not_reached(tmp_path):
    found = verdict(tmp_path, LOG, AUC_RULE, EARLY + "\nwarn = true", data=DELAY)
    assert found.exit_code == 0 and found.warnings[0].startswith("In g = a, the estimated roc_auc went from 0.8")
    rows = found.findings.filter("estimated")
    assert rows["slice"].unique().to_list() == ["2026-02-23"] and rows.filter(segment="g = b")["status"][0] == "pass"
    wanted = LOG.filter(week=7, g="a").eval.estimate("y", "s", reference=LOG.filter(pl.col("week") < 4))
    assert rows["value"][0] == pytest.approx(wanted["roc_auc"].item())


@pytest.mark.slow
def test_floors_and_ceilings_judge_the_estimate(tmp_path):
    rules = 'metric = "accuracy"\nmin = 0.7\nestimated = true', 'metric = "log_loss"\nmax = 0.6\nestimated = true'
    failed = verdict(tmp_path, LOG, *rules, data=DELAY).findings.filter(status="fail")
    assert failed["segment"].to_list() == ["g = a"] * 2 and failed["message"].str.contains("estimated").all()


def test_a_metric_that_no_label_moves_still_has_noise(tmp_path):
    rule = 'metric = "selection_rate"\nmax_change = 0.0\nestimated = true'
    assert verdict(tmp_path, make_log(harder=()), rule, data=DELAY).exit_code == 0


def test_a_reference_without_labels_is_no_pass(tmp_path):
    found = verdict(tmp_path, LOG.with_columns(y=pl.when(pl.col("week") > 3).then("y")), EARLY, data=DELAY)
    assert found.exit_code == 3 and "the reference has too few rows with a label" in found.reasons[0]


@pytest.mark.parametrize(
    ("rule", "sections", "message"),
    [
        ('metric = "roc_auc"\nmin = 0.5\nestimated = true', {"reference": ""}, r"needs a \[reference\]"),
        ('metric = "roc_auc"\nchallenger = "s"\nmargin = 0.1\nestimated = true', {}, "needs labels"),
        ('metric = "missing_share"\nmax = 0.1\nestimated = true', {}, "estimated"),
        ('metric = "mae"\nmax = 1\nestimated = true', {"data": 'task = "regression"'}, "binary or multiclass"),
        (EARLY, {"data": 'cluster = "week"'}, "no cluster"),
    ],
)
def test_what_cannot_be_estimated_is_refused(rule, sections, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        verdict(tmp_path, LOG, rule, **sections)


@pytest.mark.slow
@pytest.mark.parametrize("top", ["", 'false_alarms_per = "1y"\n'])
def test_a_backtest_says_what_each_check_would_have(top, tmp_path):
    path = write(tmp_path, make_log(harder=(6, 7)), EARLY, data=DELAY)
    path.write_text(top + path.read_text())
    history = pm.backtest(path)
    assert history["exit_code"].to_list()[:3] == [0, 0, 1]
    assert history["exit_code"].to_list() == [pm.check(path, as_of=day).exit_code for day in history["as_of"]]


@pytest.mark.slow
def test_a_log_needs_no_labels_beside_a_reference_that_has_them(tmp_path):
    launch = LOG.filter(pl.col("week") < 4).with_columns(y=pl.col("y").replace_strict({True: "yes", False: "no"}))
    launch.write_csv(tmp_path / "launch.csv")
    later = LOG.filter(pl.col("week") >= 4).drop("y")
    path = write(tmp_path, later, EARLY, data='pos_label = "yes"', reference='path = "launch.csv"')
    assert pm.check(path, report=tmp_path / "page.html").reasons[0].startswith("In g = a, the estimated roc_auc")
    assert ">measured<" not in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.slow
def test_many_classes_are_estimated_from_their_scores(tmp_path):
    log = LOG.with_columns(p_0=1 - pl.col("s"), p_1="s", y=pl.col("y").cast(pl.Int8))
    base = 'path = "log.parquet"\ntask = "multiclass"\ntruth = "y"\nscore = ["p_0", "p_1"]\ntime = "ts"\nevery = "1w"'
    found = verdict(tmp_path, log, 'metric = "accuracy"\nmax_drop = 0.0\nestimated = true', base=base, data=DELAY)
    assert found.exit_code == 1 and "the estimated accuracy" in found.reasons[0]


@pytest.mark.slow
def test_init_writes_the_warning_and_the_page_shows_both_lines(tmp_path):
    LOG.drop("week").write_parquet(tmp_path / "log.parquet")

    def written(name, *flags):
        run("init", tmp_path / "log.parquet", "--by", "g", "--output", tmp_path / name, *flags)
        return [rule for rule in tomllib.loads((tmp_path / name).read_text())["rule"] if "estimated" in rule]

    assert written("plain.toml") == [] and "# estimated = true" in (tmp_path / "plain.toml").read_text()
    wanted = {"metric": "roc_auc", "estimated": True, "max_drop": 0.0, "warn": True}
    assert written("late.toml", "--label-delay", "2w") == [wanted]
    assert "estimated" in pm.check(tmp_path / "late.toml", report=tmp_path / "page.html").warnings[0]
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "estimated roc_auc in g = a (warning)" in page and "blind to a change" in page
    assert ">estimated<" in page and ">measured<" in page
