"""Verdicts on logs whose faults are known by construction."""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import refusal, run
from monitors import AUC_RULE, DATA, make_log, verdict, write
from scipy import stats
from sklearn import metrics as sk

import plmetrics as pm

WEEK, LAST = pl.col("week"), pl.col("week") == 5
IN_A = LAST & (pl.col("g") == "a")
STABLE = 'metric = "stability_index"\ncolumns = ["s", "x"]\nmax = 0.1'


def failed(found, *columns):
    return found.findings.filter(status="fail").select("segment", *columns).rows()


def test_a_decayed_segment_is_named_with_its_numbers(tmp_path):
    log = make_log(drop=0.12)
    found = verdict(tmp_path, log)
    assert (found.status, found.exit_code) == ("degraded", 1)
    worst, now, then = found.findings.row(0, named=True), log.filter(IN_A), log.filter(WEEK < 4, g="a")
    assert (worst["segment"], worst["slice"], worst["n"], worst["n_reference"]) == ("g = a", "2026-02-09", 600, 2400)
    assert (worst["value"], worst["reference"]) == pytest.approx(
        [sk.roc_auc_score(r["y"], r["s"]) for r in (now, then)]
    )
    assert 0 < worst["drop_low"] < 0.12 < worst["drop_high"]
    assert {"g = b", "g = c"}.isdisjoint(segment for (segment,) in failed(found))


def test_earlier_slices_are_history_and_a_pass_says_what_it_could_see(tmp_path):
    found = verdict(tmp_path, make_log(drop=0.3, week=4))
    assert found.exit_code == 0
    overall, *segments = found.findings.sort("segment")["detectable"]
    assert 0 < overall < min(segments) <= max(segments) < 0.1


@pytest.mark.slow
def test_healthy_logs_seldom_alarm_where_points_do(tmp_path):
    segments = tuple("abcdefghijklmnopqrst")
    rules = AUC_RULE, 'metric = "log_loss"\nmax_drop = 0', STABLE.replace("0.1", "0.0")
    runs = [verdict(tmp_path, make_log(5, 120, seed, segments=segments), *rules) for seed in range(40)]
    assert sum(found.exit_code == 1 for found in runs) <= 2
    assert verdict(tmp_path, make_log(5, 120, segments=segments), AUC_RULE + "\npoint = true").exit_code == 1


def test_a_lucky_small_reference_is_noise_too(tmp_path):
    log = make_log(size=3000)
    lucky = max(
        (log.filter(WEEK < 4).sample(100, seed=i) for i in range(20)), key=lambda r: sk.roc_auc_score(r["y"], r["s"])
    )
    found = verdict(tmp_path, pl.concat([lucky, log.filter(LAST)]), AUC_RULE + "\nby_segment = false")
    assert found.findings["drop"].item() > 0.04
    assert found.findings["low"].item() > 0.83
    assert found.exit_code == 0


@pytest.mark.parametrize(
    ("metric", "change", "code"), [("mae", 1, 1), ("mae", 0, 0), ("bias", -1, 1), ("bias", 1, 1), ("r2", 2, 1)]
)
def test_a_drop_follows_the_direction(metric, change, code, tmp_path):
    noise = pl.when(LAST).then(0.5 * pl.col("x") + change).otherwise("x")
    log = make_log().with_columns(y=10 * pl.col("s")).with_columns(s=pl.col("y") + noise)
    assert verdict(tmp_path, log, f'metric = "{metric}"\nmax_drop = 0', data='task = "regression"').exit_code == code


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("min = 0.95", 1),
        ("min = 0.86", 0),
        ("min = 0.86\npoint = true", 1),
        ("max = 0.7", 1),
        ("min = 0.7\nmax = 0.9", 0),
    ],
)
def test_floors_and_ceilings_need_no_reference(limit, code, tmp_path):
    assert verdict(tmp_path, make_log(), f'metric = "roc_auc"\n{limit}', reference=None).exit_code == code


@pytest.mark.slow
def test_a_week_without_labels_cannot_pass_but_drift_still_counts(tmp_path):
    log = make_log().with_columns(y=pl.when(~LAST).then("y"))
    found = verdict(tmp_path, log, AUC_RULE, STABLE)
    assert found.exit_code == 3
    assert "no labelled rows" in found.reasons[0]
    moved = verdict(tmp_path, log.with_columns(x=pl.col("x") + 2 * IN_A), AUC_RULE, STABLE)
    assert (moved.exit_code, failed(moved, "column")[0]) == (1, ("g = a", "x"))
    assert moved.findings["bins"][0][0]["bin"].endswith("inf)")
    assert verdict(tmp_path, log.drop("y"), STABLE).exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("as_of", [None, "2026-02-17"])
def test_a_label_delay_judges_the_latest_mature_slice(as_of, tmp_path):
    log = make_log(drop=0.2, week=4).with_columns(y=pl.when(~LAST).then("y"))
    found = verdict(tmp_path, log, AUC_RULE, STABLE, data='label_delay = "1w"', as_of=as_of)
    assert found.exit_code == 1
    assert dict(found.findings.select("metric", "slice").rows()) == {
        "roc_auc": "2026-02-02",
        "stability_index": "2026-02-09",
    }
    assert verdict(tmp_path, log, data='label_delay = "3w"', as_of=as_of).exit_code == 3


@pytest.mark.slow
def test_a_log_that_has_stopped_cannot_pass(tmp_path):
    codes = [
        verdict(tmp_path, make_log(), data='max_age = "3d"', as_of=day).exit_code
        for day in ("2026-02-18", "2026-02-19", None)
    ]
    assert codes == [0, 3, 3]
    assert verdict(tmp_path, make_log(drop=0.2), data='max_age = "3d"').exit_code == 1
    assert verdict(tmp_path, make_log(drop=0.2), as_of=date(2026, 2, 8)).exit_code == 0
    assert verdict(tmp_path, make_log(weeks=4)).exit_code == 3


@pytest.mark.slow
def test_small_new_and_vanished_segments_and_a_partial_slice_are_reported(tmp_path):
    g = pl.when(LAST & (pl.col("g") == "c")).then(pl.lit("new")).otherwise("g")
    log = (
        make_log()
        .with_columns(g=g)
        .filter(pl.col("ts") < date(2026, 2, 13), ~IN_A | (pl.col("y") == 0) | (pl.col("x") > 2))
    )
    found = verdict(tmp_path, log)
    assert found.exit_code == 0
    assert set(found.findings.filter(status="not judged")["segment"]) == {"g = a", "g = c", "g = new"}
    notes = " ".join(found.notes)
    assert all(words in notes for words in ("is partial", "New segments: g = new", "vanished: g = c"))
    assert verdict(tmp_path, log, AUC_RULE + "\nrequire_segments = true").exit_code == 3
    assert verdict(tmp_path, make_log()).notes == []


@pytest.mark.parametrize(("noise", "margin", "code"), [(0.01, 0.02, 0), (1.0, 0.02, 1), (0.1, 0.02, 3), (0.0, 0.0, 0)])
def test_a_challenger_needs_proof(noise, margin, code, tmp_path):
    log = make_log().with_columns(new=pl.col("s") + noise * pl.col("x"))
    assert (
        verdict(tmp_path, log, f'metric = "roc_auc"\nchallenger = "new"\nmargin = {margin}', reference=None).exit_code
        == code
    )


@pytest.mark.slow
def test_missing_values_and_predicted_classes(tmp_path):
    log = make_log().with_columns(
        x=pl.when(IN_A & (pl.col("x") > 1)).then(float("nan")).otherwise("x"),
        s=pl.when(IN_A).then(pl.col("s") / 2).otherwise("s"),
    )
    found = verdict(
        tmp_path,
        log,
        'metric = "missing_share"\ncolumns = "x"\nmax = 0.08',
        'metric = "stability_index"\npredicted_class = true\nmax = 0.25',
    )
    assert failed(found, "column") == [("g = a", "x"), ("g = a", "predicted class")]
    exact = stats.binomtest(log["x"].is_nan().sum(), 600).proportion_ci(1 - 0.05 / 8)
    assert found.findings.select("low", "high").row(0) == pytest.approx(tuple(exact))


@pytest.mark.slow
def test_the_worst_of_many_features_come_first(tmp_path):
    log, rng = make_log(size=400), np.random.default_rng(1)
    log = log.with_columns(
        **{f"f{i}": pl.Series(rng.normal(size=log.height)) + LAST * {7: 1, 13: 2}.get(i, 0) for i in range(20)}
    )
    found = verdict(tmp_path, log, f'metric = "stability_index"\ncolumns = {log.columns[-20:]}\nmax = 0.1')
    assert [column for _, column in failed(found, "column")] == ["f13"] * 4 + ["f7"] * 4


@pytest.mark.slow
def test_a_reference_may_be_another_file_or_saved_bins(tmp_path):
    log = make_log(drop=0.2).with_columns(x=pl.col("x") + IN_A)
    log.filter(WEEK < 4).drop("ts").write_csv(tmp_path / "launch.csv")
    log.filter(WEEK < 4).eval.reference(["s", "x"], by="g").save(tmp_path / "launch.json")
    own = verdict(tmp_path, log, AUC_RULE, STABLE).findings.drop_nulls("segment").sort("metric", "column", "segment")
    for name, rules in (("launch.csv", [AUC_RULE, STABLE]), ("launch.json", [STABLE])):
        other = verdict(tmp_path, log, *rules, reference=f'path = "{name}"').findings.drop_nulls("segment")
        expected = own.filter(pl.col("metric").is_in(other["metric"].implode()))
        assert other.sort("metric", "column", "segment")["value"].to_list() == pytest.approx(
            expected["value"].to_list()
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "every", "until"),
    [
        (pl.col("ts").dt.date(), "1w", "2026-02-02"),
        (pl.col("ts").dt.replace_time_zone("Asia/Tokyo"), "1w", "2026-02-02"),
        (pl.col("ts").dt.replace_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"), "1w", "2026-02-01T15:00:00Z"),
        (pl.col("ts").dt.to_string("%Y-%m-%d %H:%M:%S"), "1w", '"2026-02-02"'),
        (WEEK, "1i", "4"),
    ],
)
def test_every_kind_of_time(time, every, until, tmp_path):
    found = verdict(
        tmp_path, make_log(drop=0.2).with_columns(ts=time), base=DATA.replace("1w", every), reference=f"until = {until}"
    )
    assert found.findings.select("status", "n", "n_reference").row(0) == ("fail", 600, 2400)
    assert found.notes == []


@pytest.mark.slow
def test_multiclass_by_labels_or_scores(tmp_path):
    kind = (pl.col("x") > 0.5).cast(int) + (pl.col("x") > -0.5)
    log = make_log().with_columns(y=kind).with_columns(s=pl.when(pl.col("s") > 0.9 - 0.5 * IN_A).then(0).otherwise("y"))
    log = log.with_columns(**{f"p{k}": 0.1 + 0.7 * (pl.col("s") == k) for k in range(3)})
    rules = 'metric = "f1"\nmax_drop = 0.1', 'metric = "stability_index"\npredicted_class = true\nmax = 0.25'
    for base in (DATA, DATA.replace('"s"', '["p0", "p1", "p2"]')):
        found = verdict(tmp_path, log, *rules, base=base, data='task = "multiclass"')
        assert {("g = a", "f1"), ("g = a", "stability_index")} <= set(failed(found, "metric"))
        now = log.filter(IN_A)
        assert found.findings["value"][0] == pytest.approx(sk.f1_score(now["y"], now["s"], average="macro"))


@pytest.mark.slow
def test_a_rule_file_of_version_1(tmp_path):
    make_log().write_parquet(tmp_path / "log.parquet")
    path = shutil.copy(Path(__file__).parents[1] / "fixtures" / "monitor_v1.toml", tmp_path)
    found = pm.check(path, as_of="2026-02-16")
    assert (found.exit_code, found.findings.height) == (0, 4 + 2 + 12 + 4 + 4)


@pytest.mark.parametrize(
    ("rule", "sections", "words"),
    [
        ('metric = "roc_auc"\nmax_dorp = 0.1', {}, "'max_dorp'. Did you mean 'max_drop'"),
        ('metric = "roc_acu"\nmax_drop = 0.1', {}, "Did you mean 'roc_auc'"),
        ('metric = "roc_auc"', {}, "has none"),
        ('metric = "roc_auc"\nmin = 80', {}, "from 0 to 1"),
        ('metric = "roc_auc"\nmax_drop = nan', {}, "max_drop must be"),
        ('metric = "roc_auc"\nmax_drop = "0.1"', {}, "must be a number"),
        ('metric = "roc_auc"\nmargin = 0.1', {}, "not margin"),
        ('metric = "roc_auc"\nmin = 0.1\ncolumns = ["x"]', {}, "does not apply"),
        ('metric = "rmse"\nmax = 1', {}, "cannot hold rmse"),
        ('metric = "false_positives"\nmax_drop = 1', {}, "grows with the rows"),
        ('metric = "missing_share"\ncolumns = ["xx"]\nmax = 0.1', {}, "Did you mean 'x'"),
        ('metric = "missing_share"\ncolumns = []\nmax = 0.1', {}, "nothing to watch"),
        (AUC_RULE + '\nlabel_delay = "1w"', {}, r"belongs in \[data\]"),
        (AUC_RULE + '\n[[rules]]\nmetric = "f1"', {}, "Did you mean 'rule'"),
        (AUC_RULE + "\nx = " + "[" * 5000, {}, "nested too deeply|not valid TOML"),
        (AUC_RULE, {"reference": None}, r"needs a \[reference\]"),
        (AUC_RULE, {"reference": "until = 2020-01-01"}, "reference is empty"),
        (AUC_RULE, {"data": 'task = "binray"'}, "Did you mean 'binary'"),
    ],
)
def test_a_mistake_in_the_rules_is_named(rule, sections, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        verdict(tmp_path, make_log(size=50), rule, **sections)


@pytest.mark.parametrize(("text", "words"), [(f"[data]\n{DATA}", "no rules"), ("version = 2\nnew = 1", "Upgrade")])
def test_no_rules_or_a_newer_version(text, words, tmp_path):
    (tmp_path / "rules.toml").write_text(text)
    assert words in refusal("check", tmp_path / "rules.toml")


@pytest.mark.slow
def test_the_command_gives_the_verdict_as_its_exit_code(tmp_path):
    rules = write(tmp_path, make_log(drop=0.2, segments=("\x1b[1m<b>", "b")))
    shown = run("check", rules)
    assert (shown.returncode, shown.stdout.split()[0]) == (1, "Degraded.")
    assert "\x1b" not in shown.stdout
    assert max(map(len, shown.stdout.splitlines())) <= 80
    done = run("check", rules, "--format", "json", "--as-of", "2026-02-01")
    assert done.returncode == json.loads(done.stdout)["exit_code"] == 3
    first = json.loads(run("check", rules, "--format", "json").stdout)["findings"][0]
    assert (first["segment"], first["n"]) == ({"g": "\x1b[1m<b>"}, 600)
    assert "also an input" in refusal("check", rules, "--output", tmp_path / "log.parquet")


@pytest.mark.slow
def test_a_starter_file_runs_as_it_is_and_is_never_overwritten(tmp_path):
    make_log(weeks=8, drop=0.2).with_row_index("id").write_csv(tmp_path / "log.csv")
    (tmp_path / "rules").mkdir()
    command = ("init", "log.csv", "--by", "g", "--output", "rules/monitor.toml")
    assert 'Guessed truth = "y"' in run(*command, cwd=tmp_path).stderr
    found = pm.check(tmp_path / "rules" / "monitor.toml")
    assert failed(found, "metric")[0] == ("g = a", "roc_auc")
    assert set(found.findings["column"]) == {None, "id", "g", "s", "x"}
    assert "already exists" in refusal(*command, cwd=tmp_path)
