"""Odd logs and rules: no pass where nothing is known, and no alarm where nothing is wrong."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from commands import run
from monitors import AUC_RULE, DATA, make_log, verdict, write

import plmetrics as pm
from plmetrics.files.log import Log
from plmetrics.monitor.starter import write_starter

WEEK, LAST = pl.col("week"), pl.col("week") == 5
STABLE = 'metric = "stability_index"\ncolumns = ["x"]\nmax = 0.1'
REGRESSION = 'task = "regression"'
LOG = make_log(size=300)


def drop(metric):
    return f'metric = "{metric}"\nmax_drop = 0'


@pytest.mark.slow
def test_a_slice_is_never_its_own_reference(tmp_path):
    for reference in ('path = "log.parquet"', 'path = "log*.parquet"\nuntil = 2026-02-12'):
        found = verdict(tmp_path, LOG, reference=reference)
        assert found.exit_code == 3
        assert "reference holds rows of the slice" in found.reasons[0]
    assert verdict(tmp_path, LOG, reference='path = "log.parquet"\nuntil = 2026-02-02').exit_code == 0
    LOG.filter(WEEK < 4).write_parquet(tmp_path / "log_first.parquet")
    both = DATA.replace("log.parquet", "log*.parquet")
    assert verdict(tmp_path, LOG.filter(WEEK >= 4), base=both, reference='path = "log_first.parquet"').exit_code == 0


@pytest.mark.slow
def test_rows_in_the_future_do_not_keep_a_log_fresh(tmp_path):
    log = pl.concat([LOG, LOG.head(900).with_columns(ts=datetime(2999, 1, 1))])
    found = verdict(tmp_path, log, data='max_age = "3d"')
    assert (found.exit_code, "in the future" in found.reasons[0]) == (3, True)
    assert "in the future" in " ".join(verdict(tmp_path, log).notes)
    assert verdict(tmp_path, log, data='max_age = "3d"', as_of="2026-02-16").exit_code == 0


@pytest.mark.slow
def test_a_feature_that_is_always_missing_is_not_stable(tmp_path):
    assert verdict(tmp_path, LOG.with_columns(x=pl.lit(None, pl.Float64)), STABLE).exit_code == 3
    assert verdict(tmp_path, LOG.with_columns(x=1.0), STABLE).exit_code == 0


@pytest.mark.parametrize(("week", "code", "words"), [(5, 1, "to inf"), (0, 3, "infinite on the rows of the reference")])
def test_an_infinite_metric(week, code, words, tmp_path):
    log = LOG.with_columns(y=pl.when(pl.col("week") == week).then(0.0).otherwise(pl.col("s") + 1))
    found = verdict(tmp_path, log, drop("mape"), data=REGRESSION)
    assert (found.exit_code, words in found.reasons[0]) == (code, True)


@pytest.mark.parametrize(
    ("log", "sections", "words"),
    [
        (
            LOG.with_columns(y=pl.when(~LAST | (pl.int_range(pl.len()) % 2 == 0)).then("y")),
            {},
            "450 of the slice's 900",
        ),
        (LOG.filter(WEEK != 4), {"data": 'label_delay = "1w"', "reference": "until = 2026-01-19"}, "from 2026-02-02"),
        (LOG, {"base": DATA.replace('every = "1w"', "")}, "add every"),
    ],
)
def test_what_limits_a_verdict_is_noted(log, sections, words, tmp_path):
    assert words in " ".join(verdict(tmp_path, log, **sections).notes)


@pytest.mark.slow
@pytest.mark.parametrize("every", ["", 'every = "1d"'])
def test_a_date_is_a_whole_day(every, tmp_path):
    log, base = LOG.with_columns(pl.col("ts").dt.date()), DATA.replace('every = "1w"', every)
    found = verdict(tmp_path, log, base=base, data='label_delay = "2d"', as_of="2026-02-15")
    assert set(found.findings["slice"]) == {"2026-02-12"}
    found = verdict(tmp_path, log.filter(pl.col("ts") <= date(2026, 2, 2)), base=base)
    assert "partial" not in " ".join(found.notes)


@pytest.mark.slow
def test_heavy_tails_seldom_alarm_but_a_real_decay_does(tmp_path):
    def judged(seed, scale=1):
        log, rng = make_log(5, 150, seed, segments=tuple("abcdefghij")), np.random.default_rng(seed + 99)
        truth = pl.Series(rng.lognormal(0, 1.5, log.height))
        error = pl.Series(rng.standard_t(3, log.height)) * pl.when(WEEK == 4).then(scale).otherwise(1)
        return verdict(tmp_path, log.with_columns(s=truth, y=truth + error), drop("r2"), drop("mae"), data=REGRESSION)

    assert sum(judged(seed).exit_code == 1 for seed in range(10)) <= 1
    assert judged(0, scale=1.5).exit_code == 1


def test_a_model_that_challenges_itself_is_noted(tmp_path):
    assert "champion's own" in verdict(tmp_path, LOG, 'metric = "roc_auc"\nchallenger = "s"\nmargin = 0').notes[0]


def test_one_heavy_row_is_no_evidence(tmp_path):
    heavy = LAST & (pl.col("y") == 1) & (pl.col("s") == pl.col("s").min().over("week", "y"))
    log = LOG.with_columns(w=pl.when(heavy).then(500.0).otherwise(1.0))
    found = verdict(tmp_path, log, data='weight = "w"')
    assert (found.exit_code, "has 2 effective positives" in found.reasons[0]) == (3, True)


@pytest.mark.parametrize(("by", "key"), [(None, "require_segments = true"), ("g", "by_segment = false")])
def test_saved_bins_refuse_groups_that_they_lack(by, key, tmp_path):
    LOG.eval.reference(["x"], by=by).save(tmp_path / "launch.json")
    with pytest.raises(ValueError, match=key.split()[0]):
        verdict(tmp_path, LOG, f"{STABLE}\n{key}", reference='path = "launch.json"')


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        ({"s": float("nan")}, AUC_RULE, r"score column 's' has NaN. Set nan_as_missing = true in \[data\]"),
        ({"y": pl.col("y") - 1}, AUC_RULE, r'pos_label in \[data\]; .* task = "multiclass"'),
        ({"s": pl.col("s") * 100}, drop("f1"), r"threshold in \[data\]"),
        ({}, drop("fbeta"), r"options = \{ beta"),
        ({"g": pl.concat_list("g")}, AUC_RULE, "one value a row"),
        ({"ts": pl.when(LAST).then(datetime(9999, 12, 31)).otherwise("ts")}, AUC_RULE, "9999 or later"),
    ],
)
def test_an_error_names_the_key_that_cures_it(change, rule, words, tmp_path):
    with pytest.raises((ValueError, TypeError), match=words):
        verdict(tmp_path, LOG.with_columns(**change), rule)


def test_a_data_type_in_an_error_is_not_taken_for_a_key(tmp_path):
    with pytest.raises(ValueError, match=r"time_zone=None\)"):
        verdict(tmp_path, LOG, as_of=5)


def start(folder, log):
    log.write_parquet(folder / "log.parquet")
    write_starter(Log((str(folder / "log.parquet"),)), {}, folder / "monitor.toml")
    return pm.check(folder / "monitor.toml")


@pytest.mark.slow
def test_a_starter_file_copes_with_nan_an_empty_column_and_a_short_first_week(tmp_path):
    log = LOG.with_columns(s=pl.when(pl.col("x") > 2).then(float("nan")).otherwise("s"), z=pl.lit(None, pl.Float64))
    assert start(tmp_path, log.filter(pl.col("ts") > datetime(2026, 1, 11, 23), WEEK < 3)).exit_code == 0


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (LOG.clear(), "no rows"),
        (LOG.with_columns(y=2 * pl.col("y") - 1), "pos_label"),
        (LOG.with_columns(y="g"), "each"),
    ],
)
def test_no_starter_file_is_written_that_could_not_run(log, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        start(tmp_path, log)
    assert not (tmp_path / "monitor.toml").exists()


@pytest.mark.slow
def test_a_rule_on_a_metric_from_a_plugin(tmp_path):
    plugin = tmp_path / "own.py"
    plugin.write_text(
        "import plmetrics as pm\n@pm.define_metric(direction='higher', bounds=(0, 1))\n"
        "def threat(tp, fp, fn):\n    return tp / (tp + fp + fn)\n"
    )
    done = run("check", write(tmp_path, make_log(drop=0.3), drop("threat")), "--plugin", plugin)
    assert (done.returncode, "In g = a, threat" in done.stdout) == (1, True)
