"""Charts show the numbers of their tables, say what they leave out, and keep users' text as text."""

import datetime as dt
import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import plmetrics as pm
from plmetrics.plot import saving
from plmetrics.plot.curves import thin

pytest.importorskip("altair")
vl_convert = pytest.importorskip("vl_convert")


def log(n=3_000, groups=("a", "b")):
    rng = np.random.default_rng(0)
    score = rng.random(n)
    columns = {"y": (rng.random(n) < score).astype(int), "s": score, "v": score + rng.normal(size=n)}
    keys = {"g": [groups[i % len(groups)] for i in range(n)], "day": rng.integers(0, 28, n)}
    return pl.DataFrame(columns | keys).with_columns(ts=pl.datetime(2026, 1, 5) + pl.duration(days="day"))


LOG = log()
WEEKLY = {"time": "ts", "every": "1w"}
TABLES = {
    "roc": lambda e, by: e.roc_curve("y", "s", by=by),
    "pr": lambda e, by: e.pr_curve("y", "s", by=by),
    "cutoffs": lambda e, by: e.cutoffs("y", "s", by=by),
    "score_distribution": lambda e, by: e.score_distribution("y", "s", by=by),
    "confusion": lambda e, by: e.confusion_matrix("y", "s", threshold=0.5, by=by),
    "calibration": lambda e, by: e.calibration("y", "s", by=by),
    "fairness": lambda e, by: e.fairness("y", "s", group=by or "g", ci=0.9),
    "gains": lambda e, by: e.gains("y", "s", by=by),
    "lift": lambda e, by: e.gains("y", "s", by=by),
    "residuals": lambda e, by: e.residuals("v", "s", by=by),
    "predicted": lambda e, by: e.residuals("v", "s", by=by),
    "over_time": lambda e, by: e.binary("y", "s", metrics="accuracy", ci=0.9, by=by, **WEEKLY),
    "segments": lambda e, by: e.binary("y", "s", metrics="accuracy", ci=0.9, by=by),
    "stability": lambda e, by: e.stability("s", reference="first", by=by, **WEEKLY),
    "explain_change": lambda e, by: e.explain_change(
        "y", "s", reference=LOG.drop("g"), columns="s", metric="accuracy", by=by
    ),
    "stability_bins": lambda e, by: e.stability_bins("s", reference=LOG.select("s"), by=by),
}
every_chart = pytest.mark.parametrize("name", TABLES)


def draw(name, table, **options):
    return getattr(pm.plot, name)(table, *(["accuracy"] if name in ("over_time", "segments") else []), **options)


def words(svg):
    return [
        node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith(("text", "tspan")) and node.text
    ]


def shown(chart):
    return words(saving.svg(chart))


def subtitle(chart):
    return " ".join(chart.to_dict()["title"].get("subtitle", []))


def test_every_chart_is_tested():
    assert set(pm.plot.__all__) == {*TABLES, "backtest", "estimate", "save", "slices"}


def test_a_backtest_shows_each_verdict_and_its_failures():
    history = pl.DataFrame({"as_of": [1, 2, 3], "status": ["pass", "degraded", "pass"], "failed": [0, 2, 0]})
    chart = pm.plot.backtest(history)
    assert chart.data.select("label", "y").rows() == [("pass", 0), ("degraded", 2), ("pass", 0)]
    assert "pass in 2" in subtitle(chart)


@every_chart
@pytest.mark.slow
def test_a_lazy_table_draws_as_an_eager_one_at_the_size_asked_for(name):
    options = {"title": "Mine", "width": 211, "height": 123}
    lazy, eager = (draw(name, TABLES[name](frame.eval, None), **options) for frame in (LOG.lazy(), LOG))
    assert lazy.data.shape == eager.data.shape
    svg = saving.svg(lazy)
    assert "Mine" in words(svg)
    assert "h211v123" in svg


@pytest.mark.slow
@every_chart
def test_names_stay_text(name):
    names = ["</script>", "<b>", '"]\\', "a\x00\n", "<!--<script>", "__proto__", "'+datum.x+'", None]
    key = 'k.[0]"\\</script>'
    table = TABLES[name](log(groups=names).rename({"g": key}).eval, key)
    chart = draw(name, table, title="</SCRIPT>&")
    text = shown(chart)
    for label in [*names[:3], "a\\x00\\n", *names[4:7], "(missing)", "</SCRIPT>&"]:
        assert any(word.removesuffix(" · s") == label for word in text), label
    assert any(key in word for word in text)
    harmless = draw(name, TABLES[name](LOG.eval, "g"))
    for html in (lambda c: c.to_html(), lambda c: c._repr_mimebundle_()["text/html"]):
        for markup in ("</script", "<!--"):
            assert html(chart).lower().count(markup) == html(harmless).lower().count(markup)
    vega = json.dumps(vl_convert.vegalite_to_vega(chart.to_dict()))
    code = re.findall(r'"(?:signal|expr|test|update)": "((?:[^"\\]|\\.)*)"', vega)
    assert code
    assert [line for line in code if "script" in line.lower() or "<b>" in line] == []


@pytest.mark.slow
@every_chart
def test_an_empty_table_says_so(name):
    assert "Nothing to draw" in shown(draw(name, TABLES[name](LOG.eval, "g").clear()))


@pytest.mark.slow
@every_chart
def test_a_single_row_of_data_draws(name):
    assert "One" in shown(draw(name, TABLES[name](LOG.head(1).eval, "g"), title="One"))


@pytest.mark.slow
@every_chart
def test_too_many_groups_are_cut_and_counted(name):
    chart = draw(name, TABLES[name](log(6_000, range(50)).eval, "g"))
    count = chart.data["name"].n_unique()
    assert 1 < count <= 40
    assert f"Showing the {count} of 50 groups" in subtitle(chart)


@every_chart
def test_a_table_of_another_kind_names_the_method(name):
    other = LOG.eval.gains("y", "s") if name in ("roc", "cutoffs") else LOG.eval.roc_curve("y", "s")
    with pytest.raises(
        ValueError, match=rf"plot\.{name} takes the table of eval\.\w+.* is from eval\.(gains|roc_curve)"
    ):
        draw(name, other)
    with pytest.raises(TypeError, match="not dict"):
        draw(name, {})


def distances(points, line):
    """From each point to the nearest place on a polyline."""
    start, step = line[:-1], np.diff(line, axis=0)
    offset = points[:, None] - start
    along = np.clip((offset * step).sum(-1) / np.maximum((step**2).sum(-1), 1e-30), 0, 1)
    return np.linalg.norm(offset - along[..., None] * step, axis=-1).min(axis=1)


@pytest.mark.parametrize(
    ("name", "axes", "area"),
    [("roc", ("fpr", "tpr"), roc_auc_score), ("pr", ("recall", "precision"), average_precision_score)],
)
def test_a_thinned_curve_is_within_a_pixel_and_keeps_its_ends(name, axes, area):
    rows = log(100_000)
    table = TABLES[name](rows.eval, None)
    line = draw(name, table, width=300, height=300).data.select("x", "y").to_numpy()
    points = table.select(axes).to_numpy()
    assert len(line) < 1_000
    assert (line[[0, -1]] == points[[0, -1]]).all()
    assert distances(300 * np.vstack([points[:2_000], points[::37]]), 300 * line).max() <= 1
    assert np.trapezoid(line[:, 1], line[:, 0]) == pytest.approx(area(rows["y"], rows["s"]), abs=1 / 300)


def test_precision_is_drawn_in_steps():
    rows = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.5] * 4})
    line = pm.plot.pr(rows.eval.pr_curve("y", "s")).data
    assert line.select("x", "y").rows() == [(0, 1), (0, 0.25), (1, 0.25)]


@pytest.mark.parametrize("limit", [10, 100, 5_000])
def test_thinning_owns_up_to_its_error(limit):
    x, y = np.linspace(0, 100, 2_000), np.random.default_rng(1).normal(size=2_000).cumsum()
    *line, error = thin(x, y, (1, 1), limit)
    assert len(line[0]) <= limit
    assert distances(np.column_stack([x, y]), np.column_stack(line)).max() <= error
    assert (error <= 1) == (limit == 5_000)


def test_a_curve_in_another_order_draws_the_same():
    table = LOG.eval.roc_curve("y", "s")
    assert pm.plot.roc(table.reverse()).data.equals(pm.plot.roc(table).data)


def test_a_group_without_a_curve_is_named():
    rows = LOG.with_columns(y=pl.when(pl.col("g") == "b").then(0).otherwise("y"))
    assert "with all of b." in subtitle(pm.plot.roc(rows.eval.roc_curve("y", "s", by="g")))


def test_profit_has_its_own_panel_and_an_infinite_threshold_is_counted():
    rows = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.4]})
    table = rows.eval.cutoffs("y", "s", thresholds=[0.3, 0.7, np.inf], metrics=pm.metric("profit", tp=0.5, fp=-0.25))
    chart = pm.plot.cutoffs(table, ["tpr", "profit"])
    expected = [("Rates", 0.3, 1), ("Rates", 0.7, 0.5), ("profit", 0.3, 0.75), ("profit", 0.7, 0.5)]
    assert chart.data.select("panel", "x", "y").rows() == expected
    assert "infinite: 1." in subtitle(chart)
    with pytest.raises(ValueError, match=r"no metric 'profi'.*'profit'"):
        pm.plot.cutoffs(table, "profi")


@pytest.mark.slow
def test_a_hundred_lines_fit_in_one_chart():
    table = log(20_000, range(10)).eval.cutoffs(
        "y", "s", by="g", metrics=["f1", "mcc", "npv", "fnr", "tnr", "accuracy", "youden_j"]
    )
    chart = pm.plot.cutoffs(table)
    assert chart.data.select("name", "label").n_unique() == 100
    assert chart.data.height <= 5_000


@pytest.mark.parametrize(("metric", "order"), [("mae", "cab"), ("bias", "cab"), ("r2", "cab"), ("mine", "bac")])
def test_segments_come_worst_first(metric, order):
    rows = pl.DataFrame({"g": list("aabbcc"), "y": [0.0, 1] * 3, "p": [2.0, 3, 1, 2, -5, -4]})
    table = rows.eval.regression("y", "p", by="g", metrics=["mae", "bias", "r2", pm.metric("mae", alias="mine")])
    text = shown(pm.plot.segments(table, metric))
    assert "".join(word for word in text if word in "abc") == order
    assert ("Lowest first." if metric == "mine" else "Worst first.") in text


def test_the_worst_of_many_segments_are_kept_and_alike_names_stay_apart():
    names = [f"{'x' * 30}{i}{'x' * 30}" for i in range(100)]
    chart = pm.plot.segments(pl.DataFrame({"g": names, "n": 1, "f1": np.arange(100)[::-1] / 100}), "f1")
    assert sorted(chart.data["y"]) == [i / 100 for i in range(40)]
    assert chart.data["name"].n_unique() == 40


def test_a_lone_value_is_not_rounded_on_its_axis_and_a_null_is_undefined():
    text = shown(pm.plot.segments(pl.DataFrame({"g": ["a", "b"], "n": 1, "f1": [0.625, None]}), "f1"))
    assert text.count("0.625") == 2
    assert "undefined" in text


def test_differences_are_drawn_with_their_intervals():
    compared = LOG.with_columns(t=1 - pl.col("s")).eval.compare("y", "s", "t", by="g")
    for table in (compared, LOG.eval.worst_segments("y", "s", metric="roc_auc", by="g")):
        drawn = pm.plot.segments(table, "roc_auc").data
        assert drawn.select("y", "low", "high").rows() == table.select("delta", "low", "high").rows()


def test_tables_of_classes_and_of_expressions_have_keys_too():
    per_class = LOG.with_columns(p=(pl.col("s") > 0.5).cast(int)).eval.per_class("y", "p")
    assert sorted(pm.plot.segments(per_class, "f1").data["name"]) == ["0", "1"]
    own = LOG.eval.metrics(pm.brier("y", "s"), pm.roc_auc("y", "s"), by="g")
    assert sorted(pm.plot.segments(own, "roc_auc").data["name"]) == ["a", "b"]


@pytest.mark.slow
def test_times_show_their_own_wall_clock_in_any_zone():
    script = """if True:
        import datetime as dt, polars as pl, plmetrics.plot as plot
        times = pl.Series([dt.datetime(2026, 3, 8, hour) for hour in (2, 3)]).dt.replace_time_zone("Asia/Tokyo")
        for t in (times, pl.Series([dt.date(2026, 3, 8), dt.date(2026, 3, 9)])):
            print(plot.saving.svg(plot.over_time(pl.DataFrame({"t": t, "n": 1, "f1": [0.1, 0.2]}), "f1")))
    """
    env = {**os.environ, "TZ": "America/New_York", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, encoding="utf-8", check=True)
    zoned, dates = map(words, done.stdout.splitlines())
    assert zoned[:3] == ["2026-03-08 02:00", "2026-03-08 03:00", "t (Asia/Tokyo)"]
    assert dates[:2] == ["2026-03-08", "2026-03-09"]


def test_integer_time_with_gaps_and_a_reference():
    table = pl.DataFrame({"year": [None, 2024, 2025, 2026], "n": 1, "f1": [0.5, 0.5, None, 0.6]})
    chart = pm.plot.over_time(table, "f1", reference=2)
    assert {"2024", "2025", "2026", "2"} <= set(shown(chart))
    assert all(note in subtitle(chart) for note in ("no time: 1.", "values: 1.", "reference, 2."))


def test_a_long_history_keeps_its_spikes():
    values = np.full(50_000, 0.5)
    values[[12_345, 40_001]] = 0.1, 0.9
    chart = pm.plot.over_time(pl.DataFrame({"t": range(50_000), "n": 1, "f1": values}), "f1")
    assert {(0, 0.5), (12_345, 0.1), (40_001, 0.9), (49_999, 0.5)} <= set(chart.data.select("x", "y").rows())
    assert "too many slices" in subtitle(chart)


def test_stability_is_bars_without_a_time_and_lines_with_one():
    table = LOG.eval.stability("s", reference="first", time="day")
    assert pm.plot.stability(table).data["name"].n_unique() == 28
    drawn = pm.plot.stability(table, time="day").data
    assert drawn.select("x", "y").rows() == table.select("day", "stability_index").rows()


def test_the_bands_are_those_of_the_table():
    from plmetrics.plot.drift import ACT, MONITOR

    edges = pl.DataFrame({"x": [np.nextafter(MONITOR, 0), MONITOR, ACT, np.nextafter(ACT, 1)]})
    assert edges.select(pm.stability_band("x")).to_series().to_list() == ["ok", "monitor", "monitor", "act"]


def test_bins_show_both_shares_under_short_distinct_names():
    old, new = pl.DataFrame({"x": [0.0, 1.00015, 2, 3]}), pl.DataFrame({"x": [0.0, 0, 0, 3]})
    drawn = pm.plot.stability_bins(new.eval.stability_bins("x", reference=old, edges=[1.000111, 1.000222])).data
    assert drawn["label"].to_list() == ["(-inf, 1.0001]", "(1.0001, 1.0002]", "(1.0002, inf)"] * 2
    assert drawn["y"].to_list() == [0.25, 0.25, 0.5, 0.75, 0, 0.25]


@pytest.mark.parametrize(
    ("normalize", "cells"), [(None, ["1", "3", "0", "1"]), ("actual", ["25.0%", "75.0%", "0", "100.0%"])]
)
def test_confusion_cells(normalize, cells):
    rows = pl.DataFrame({"y": list("aaaab"), "p": list("abbbb")})
    drawn = pm.plot.confusion(rows.eval.confusion_matrix("y", "p", normalize=normalize)).data
    assert drawn.select("down", "across", "label").rows() == list(zip("aabb", "abab", cells, strict=True))


def test_many_classes_keep_the_most_confused():
    rows = pl.DataFrame({"y": [*range(100), 98], "p": [*range(100), 99]})
    chart = pm.plot.confusion(rows.eval.confusion_matrix("y", "p"))
    assert ("98", "99", "1") in chart.data.select("down", "across", "label").rows()
    assert "20 of 100 classes" in subtitle(chart)


@pytest.mark.slow
def test_residuals_name_what_was_binned():
    assert "Predicted value" in shown(pm.plot.residuals(LOG.eval.residuals("v", "s")))
    assert "Feature, at the middle of each bin" in shown(pm.plot.residuals(LOG.eval.residuals("v", "s", feature="day")))
    levels = log(groups=[f"g{i}" for i in range(60)]).eval.residuals("v", "s", feature="g")
    for chart in (pm.plot.residuals(levels), pm.plot.predicted(levels)):
        assert any("40 of 60 levels" in word for word in shown(chart))


def test_an_infinite_score_keeps_its_bin():
    rows = pl.DataFrame({"y": [0, 1, 1], "s": [0.2, 0.9, np.inf]})
    chart = pm.plot.score_distribution(rows.eval.score_distribution("y", "s", bins=2))
    assert chart.data.filter(label="Positives").select("low", "high", "share").rows() == [(0, 0.5, 0), (0.5, 1, 1)]


SUMMARY = pl.DataFrame({"g": ["a"], "n": 1, "f1": 0.5})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pm.plot.segments(SUMMARY, "f11"), "no metric 'f11'.*'f1'"),
        (lambda: pm.plot.segments(pl.concat([SUMMARY] * 2), "f1"), "several rows for the same keys"),
        (lambda: pm.plot.segments(SUMMARY, "f1", width=0), "width must be whole pixels"),
        (lambda: pm.plot.over_time(SUMMARY, "f1"), "Make the table with time="),
        (lambda: pm.plot.over_time(SUMMARY, "f1", time="ts"), "no key 'ts'"),
        (lambda: pm.plot.over_time(SUMMARY, "f1", reference=dt.date.min), "finite number"),
        (lambda: pm.plot.confusion(LOG.eval.confusion_matrix("y", "y", wide=True)), "without wide=True"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_saving(tmp_path):
    chart = pm.plot.segments(SUMMARY, "f1")
    pm.plot.save(chart, tmp_path / "a.PNG")
    pm.plot.save(chart | chart, str(tmp_path / "a.svg"))
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    before = (tmp_path / "a.svg").read_text("utf-8")
    assert words(before).count("f1 by g") == 2
    for path, message in (("a.html", ".png or .svg"), ("no/a.png", "no folder"), ("", "names a folder")):
        with pytest.raises(ValueError, match=message):
            pm.plot.save(chart, tmp_path / path)
    with pytest.raises(TypeError, match="A chart is needed"):
        pm.plot.save(SUMMARY, tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text("utf-8") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.PNG", "a.svg"]


@pytest.mark.parametrize("module", ["altair", "vl_convert"])
def test_without_the_extra(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[plot]"')):
        pm.plot.segments(SUMMARY, "f1")


@pytest.mark.slow
def test_altair_loads_only_to_draw():
    script = "import sys, plmetrics as pm, plmetrics.plot; pm.plot.saving.require(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"altair", "vl_convert", "plmetrics.plot"} & set(loaded) == {"plmetrics.plot"}
