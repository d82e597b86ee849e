"""A one-off report gives no wrong idea to a reader who has not seen the command."""

import numpy as np
import polars as pl
import pytest
from commands import run
from monitors import make_log
from pages import reported, words
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.monitor.wording import short
from plmetrics.plot import text as labels
from plmetrics.reports.facts import file_names


def axis_titles(charts):
    parts = [part for chart in charts for part in getattr(chart, "spec", chart).layer]
    specs = [part.encoding[channel] for part in parts for channel in "xy"]
    return {spec["axis"]["title"] for spec in specs if isinstance(spec, dict) and "axis" in spec}


@pytest.mark.parametrize(("task", "metric", "ci"), [("binary", "roc_auc", 0.95), ("regression", "mae", None)])
def test_a_small_broken_segment_comes_before_the_large_and_the_unlucky(tmp_path, drawn, task, metric, ci):
    rng = np.random.default_rng(0)
    sizes = {**{f"large{i}": 200 for i in range(49)}, "broken": 40, **{f"tiny{i}": 2 for i in range(30)}}
    g = np.repeat(list(sizes), list(sizes.values()))
    y, tiny = np.arange(len(g)) % 2, np.char.startswith(g, "tiny")
    s = np.where(g == "broken", 3 - 4 * y, y) + rng.normal(size=len(g))
    # Each tiny segment has its two rows the wrong way round, and one of them far out.
    log = pl.DataFrame({"g": g, "y": y, "s": np.where(tiny, np.where(y, 1, 9), s)})
    text = reported(tmp_path, log, score="s", by="g", task=task, ci=ci)
    own, shown = log.filter(g="broken"), drawn[f"{metric} by g"]
    expected = (sk.roc_auc_score if task == "binary" else sk.mean_absolute_error)(own["y"], own["s"])
    assert (shown["segment"][0], shown[metric][0]) == ("broken", pytest.approx(expected))
    assert f"Allowing for noise, {metric} is worst in g = broken (40 rows)" in text
    assert "worst 25 of 80 segments" in text
    assert (f"{metric}_low" in shown.columns) == bool(ci)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.slow
def test_a_rare_class_that_is_never_right_leads_the_summary_and_the_table(tmp_path, drawn, weight):
    y = np.append(np.arange(39).repeat(100), [39] * 8)
    p = np.where(y == 39, 0, np.where(np.arange(len(y)) % 100 < np.where(y == 5, 30, 10), (y + 1) % 39, y))
    log = pl.DataFrame({"y": y, "p": p.astype(float), "w": 2})
    text = reported(tmp_path, log, pred="p", weight=weight)
    rare, pair = ("a weight of 16", "a weight of 60") if weight else ("8 rows", "30 rows")
    assert f"the worst class is y = 39, with {rare}" in text
    assert "Never predicted correctly: y = 39." in text
    assert f"most confused pair is y = 5 predicted as 6: {pair}, or 30.0% of that class" in text
    assert f"class {'sum of weights' if weight else 'rows'} precision recall f1 39 " in text
    assert f"precision (macro) {sk.precision_score(y, p, average='macro', zero_division=0):.3f}" in text
    assert "The macro average over the classes" in text


def test_the_matrix_is_shaded_by_the_share_of_each_class():
    log = pl.DataFrame({"y": ["a"] * 1000 + ["b"] * 4, "p": ["a"] * 1003 + ["b"]})
    assert pm.plot.confusion(log.eval.confusion_matrix("y", "p")).data["shade"].to_list() == [1, 0, 0.75, 0.25]


@pytest.mark.parametrize("columns", [{"score": "s"}, {"score": "points", "threshold": 50}, {"pred": "p"}])
@pytest.mark.slow
def test_weighted_figures_share_one_basis(tmp_path, built, columns):
    log = make_log(size=30).with_columns(w=10 - 9 * pl.col("y"), points=100 * pl.col("s"), p=pl.col("s") >= 0.5)
    text = reported(tmp_path, log.with_columns(pl.col("p").cast(int)), weight="w", **columns)
    assert f"of which {log['y'].sum()} are positive" in text
    assert f"Positives are {np.average(log['y'], weights=log['w']):.1%} of the weight" in text
    assert f"{sk.precision_score(log['y'], log['p'], sample_weight=log['w']):.1%} of the weight that it flags" in text
    assert "Each cell is a sum of weights" in text
    assert text.count("Weighted by w.") == len(built)
    assert not [title for title in axis_titles(built) if "rows" in (title or "")]


@pytest.mark.parametrize("by", ["playoff", "n"])
@pytest.mark.slow
def test_segments_and_slices_go_by_their_columns(tmp_path, built, by):
    log = make_log(size=60).with_columns((pl.col("g") == "a").cast(int).alias(by))
    text = reported(tmp_path, log, truth="x", score="s", by=by, time="ts", every="2w")
    assert f"in {by} = 1 (360 rows)" in text
    assert {by, "ts, slices of 2 weeks"} <= axis_titles(built)
    assert not {"segment", "slice"} & axis_titles(built)
    assert f"Period ts from {log['ts'].min():%F %T} to {log['ts'].max():%F %T}" in text


@pytest.mark.parametrize(("shift", "said"), [(2, "too high by 2.000"), (-2, "too low by 2.000")])
def test_bias_and_residuals_each_say_their_sign(tmp_path, drawn, shift, said):
    text = reported(tmp_path, make_log(size=20).with_columns(s=pl.col("x") + shift), truth="x", score="s")
    assert f"{said} on average: the bias, which is predicted minus observed, is {shift:.3f}" in text
    assert "A residual is observed minus predicted" in text
    assert drawn["Residuals"]["residual_mean"].to_numpy() == pytest.approx(-shift)


@pytest.mark.slow
def test_the_page_names_its_source_filter_and_settings(tmp_path):
    make_log(size=50).write_csv(tmp_path / "log.csv")
    where = "g = 'a'\nOR g = '</style>\"'"
    done = run("report", tmp_path / "log.csv", "--truth", "x", "--score", "s", "--where", where, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "taken to be regression" in done.stderr
    text, page = words(tmp_path / "report.html"), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert text.index("log.csv · only rows where g = 'a' OR g = '</style>\"'") < text.index("300 rows were evaluated")
    assert "Columns actual values in x; predictions in s Settings ci = 0.95" in text
    assert page.count("</style>") == 1
    assert tmp_path.name not in page


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/data/team/log.csv", "log.csv"),
        ("../team/logs/", "logs"),
        ("/data/team/day=*/part.parquet", "day=*/part.parquet"),
        ("https://user:secret@example.org/team/log.csv?key=a/b#c", "log.csv"),
        ("s3://user:secret@bucket", "a folder"),
    ],
)
def test_a_source_is_named_without_folders_or_secrets(path, name):
    assert file_names([path]) == name


@pytest.mark.parametrize("size", [60, 95, 400])
def test_long_names_keep_the_part_that_differs(size):
    base = ("abcdefghij" * 40)[:size]
    for place in (0, size // 3, size // 2, size - 1):
        names = [f"{base[:place]}{mark}{base[place + 1 :]}" for mark in "XYZ"]
        shown = labels.names([name] for name in names)
        assert [mark in one and len(one) <= labels.MAX_LENGTH for mark, one in zip("XYZ", shown, strict=True)] == [
            1
        ] * 3
        assert len(set(map(short, names))) == 3
    twice = [f"{base[:15]}{a}{base[15:-25]}{b}{base[-25:]}" for a in "XY" for b in "VW"]
    assert ["".join(filter(str.isupper, one)) for one in labels.names([name] for name in twice)] == [
        "XV",
        "XW",
        "YV",
        "YW",
    ]
