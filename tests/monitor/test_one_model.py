"""`report`, `init`, `check` and late labels describe the model in a log alike."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from commands import call, refusal
from monitors import DATA, make_log, verdict

import plmetrics as pm
from plmetrics.files.log import Log
from plmetrics.files.request import Request
from plmetrics.monitor.starter import write_starter

LOG = make_log(size=60).with_row_index("id")
Y, S, X = pl.col("y"), pl.col("s"), pl.col("x")
THREE = (X > -0.5).cast(int) + (X > 0.5)
WORDS = THREE.replace_strict({0: "a", 1: "b", 2: "c"})
SHARES = {"a": S / 2, "b": S / 2 - 0.01, "c": 1.01 - S}
PREDICTED = 'metric = "stability_index"\npredicted_class = true\nmax = 0.25\nby_segment = false'


@pytest.fixture(autouse=True)
def unrendered(monkeypatch):
    monkeypatch.setattr("plmetrics.plot.saving.svg", lambda chart: '<svg width="300"/>')


def by_report(folder, **options):
    pm.report(folder / "log.parquet", folder / "r.html", truth="y", ci=None, **options)
    return (folder / "r.html").read_text(encoding="utf-8")


def by_init(folder, **options):
    write_starter(Log((str(folder / "log.parquet"),)), {"truth": "y", **options}, folder / "m.toml")
    return tomllib.loads((folder / "m.toml").read_text())["data"]


@pytest.mark.parametrize(
    ("columns", "options", "task"),
    [
        ({}, {}, "binary"),
        ({"y": pl.when(X < 2).then(Y).otherwise(float("nan"))}, {}, "binary"),
        ({"y": Y.replace_strict({0: "ok", 1: "bad"})}, {"pos_label": "bad"}, "binary"),
        ({"y": THREE}, {"pos_label": "2"}, "binary"),
        ({"y": WORDS, "s": WORDS.shift()}, {}, "multiclass"),
        ({"y": THREE, "s": THREE.shift().cast(float)}, {}, "multiclass"),
        ({"y": WORDS, **SHARES}, {"score": list(SHARES)}, "multiclass"),
        ({"t": 1 - S}, {"score": ["t", "s"]}, "multiclass"),
        ({"t": X - 5 * S, "s": 5 * S}, {"score": ["t", "s"]}, "multiclass"),
        ({"t": pl.lit(0.0), "s": 5 * S - 2}, {"score": ["t", "s"]}, "multiclass"),
        ({"s": pl.concat_arr(1 - S, S)}, {}, "multiclass"),
        ({"y": (X * 2).abs().cast(int), "s": 4 * S}, {}, "regression"),
        ({"y": (X * 200).cast(int), "s": (S * 200).cast(int)}, {}, "regression"),
        ({"y": Y + 0.5}, {}, "regression"),
    ],
)
@pytest.mark.slow
def test_all_take_the_same_task(columns, options, task, tmp_path):
    log, options = LOG.with_columns(**columns), {"score": ["s"], **options}
    log.write_parquet(tmp_path / "log.parquet")
    assert by_init(tmp_path, **options)["task"] == task
    assert pm.check(tmp_path / "m.toml").findings["value"].is_not_null().all()
    log.fill_nan(None).write_parquet(tmp_path / "log.parquet")
    if log["s"].dtype == pl.String:  # To `init`, --score and --pred are one flag.
        options = {"pred": "s"}
    assert f"taken to be {task}" in by_report(tmp_path, **options)


@pytest.mark.parametrize(
    ("columns", "score", "words"),
    [
        ({"y": WORDS}, ["s"], "over two classes"),
        ({}, ["s", "x"], "one model"),
        ({"t": S**2}, ["s", "t"], "one model"),
    ],
)
def test_all_refuse_the_same_logs(columns, score, words, tmp_path):
    LOG.with_columns(**columns).write_parquet(tmp_path / "log.parquet")
    for front_end in (by_init, by_report):
        with pytest.raises(ValueError, match=words):
            front_end(tmp_path, score=score)


def test_rare_counts_are_a_guess_that_only_init_makes(tmp_path):
    LOG.with_columns(y=THREE).write_parquet(tmp_path / "log.parquet")
    assert by_init(tmp_path, score=["s"])["task"] == "regression"
    with pytest.raises(ValueError, match="task is unclear"):
        by_report(tmp_path, score="s")


@pytest.mark.slow
def test_a_report_names_its_own_arguments(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    with pytest.raises(ValueError, match=r"^score= names one"):
        by_report(tmp_path, score=["s", "x"], task="binary")
    line = ("report", "log.parquet", "--truth", "y", "--score", "s")
    assert "since --pos-label is given" in call(*line, "--pos-label", "1", cwd=tmp_path).stderr
    assert "None" not in refusal(*line, "--task", "other", cwd=tmp_path)


@pytest.mark.slow
def test_predicted_words_are_no_score(tmp_path):
    words = {0: "ok", 1: "bad"}
    LOG.with_columns(y=Y.replace_strict(words), s=(S > 0.5).cast(int).replace_strict(words)).write_parquet(
        tmp_path / "log.parquet"
    )
    assert by_init(tmp_path, pos_label="bad")["pred"] == "s"
    assert pm.check(tmp_path / "m.toml").findings["value"].is_not_null().all()


def shares(found):
    return {one["bin"]: one["share"] for one in found.findings["bins"][0]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "options", "flagged"),
    [
        ("lower_is_positive = true", {"lower_is_positive": True}, S <= 0.5),
        ("threshold = 0.7", {"threshold": 0.7}, S >= 0.7),
        ('pred = "p"', {"pred": "p"}, X > 1),
    ],
)
def test_all_flag_the_same_rows(keys, options, flagged, tmp_path):
    log = LOG.with_columns(p=X > 1)
    last = log.filter(week=5)
    watched = shares(verdict(tmp_path, log, PREDICTED, data=keys))
    assert watched.get("positive", watched.get("1")) == pytest.approx(last.select(flagged.mean()).item())
    recall = log.filter(y=1).select(flagged.mean()).item()
    assert f"finds {recall:.1%} of the positives" in by_report(tmp_path, score="s", **options)


@pytest.mark.parametrize(
    ("column", "keys", "names"),
    [
        (pl.struct("c", "a", "b"), 'classes = ["a", "b", "c"]', "abc"),
        (pl.struct("a", "b", "c"), "", "abc"),
        (pl.concat_list("a", "b", "c"), "", "012"),
        (pl.concat_arr("a", "b", "c"), 'classes = ["x", "y", "z"]', "xyz"),
    ],
)
def test_the_likeliest_class_needs_no_labels(column, keys, names, tmp_path):
    scores = np.random.default_rng(0).dirichlet([1, 2, 3], LOG.height)
    log = LOG.drop("y").hstack(pl.DataFrame(scores, list("abc"))).with_columns(s=column)
    base = re.sub("truth.*", 'task = "multiclass"', DATA)
    expected = np.bincount(scores[-180:].argmax(1)) / 180
    assert shares(verdict(tmp_path, log, PREDICTED, base=base, data=keys)) == pytest.approx(
        dict(zip(names, expected, strict=True))
    )


@pytest.mark.parametrize(
    ("table", "options", "unlabelled", "task"),
    [
        ("per_class", {}, None, "multiclass"),
        ("residuals", {}, None, "regression"),
        ("compare", {"metrics": [pm.metric("mae")]}, None, "regression"),
        ("confusion_matrix", {"labels": [0, 1, 2]}, None, "multiclass"),
        ("confusion_matrix", {}, "negative", "binary"),
    ],
)
def test_late_labels_take_the_task_of_their_table(table, options, unlabelled, task):
    assert Request(table, {"y_true": "y", **options}).late_labels(("late.csv",), ("id",), unlabelled).task == task


def test_a_report_counts_unlisted_amounts_as_0_but_makes_up_no_class(tmp_path):
    LOG.drop("y").with_columns(word=WORDS).write_parquet(tmp_path / "log.parquet")
    LOG.select("id", y=X, kind=WORDS).head(500).write_parquet(tmp_path / "late.parquet")
    line = ("report", "log.parquet", "--labels", "late.parquet", "--on", "id", "--unlabelled", "negative")
    assert "counts as 0" in call(*line, "--truth", "y", "--score", "s", cwd=tmp_path).stderr
    error = np.abs(np.where(LOG["id"] < 500, LOG["x"], 0) - LOG["s"].to_numpy()).mean()
    assert f"off by {error:.3f}" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "no negative class" in refusal(*line, "--truth", "kind", "--pred", "word", cwd=tmp_path)
    assert "no negative class" in refusal(*line, "--truth", "y", "--pred", "s", "--task", "regression", cwd=tmp_path)


def test_an_error_keeps_its_fields_in_the_words_of_a_rule_file(tmp_path):
    with pytest.raises(ValueError, match=r"Set threshold in \[data\]") as raised:
        verdict(tmp_path, LOG.with_columns(s=100 * S), PREDICTED)
    assert (raised.value.column, raised.value.option) == ("s", "threshold")
    assert "--as-of must be" in refusal("check", tmp_path / "monitor.toml", "--as-of", "5")
