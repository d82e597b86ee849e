"""What the reports say. `test_report_browser.py` looks at them in a browser."""

import re
import sys

import numpy as np
import polars as pl
import pytest
from commands import refusal
from monitors import AUC_RULE, make_log, write
from pages import checked, reported
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.monitor import charts
from plmetrics.present import page as pages
from plmetrics.reports import saving
from plmetrics.tables.catalogue.entry import TABLES, Table

STABLE = 'metric = "stability_index"\nmax = 0.1\ncolumns = ["x"]'
UNTIMED = 'path = "log.parquet"\ntruth = "y"\nscore = "s"\nby = ["g"]'


@pytest.mark.slow
def test_the_verdict_comes_first_and_the_charts_agree_with_it(tmp_path, drawn):
    hit = (pl.col("g") == "a") & (pl.col("week") == 5)
    log = make_log(drop=0.2).with_columns(pl.col("x") + hit)
    verdict, text = checked(tmp_path, log, AUC_RULE, STABLE)
    assert text.index("Degraded") < text.index(verdict.reasons[0]) < text.index("How each rule fared")
    weeks = log.filter(g="a").sort("week").partition_by("week")
    expected = [sk.roc_auc_score(week["y"], week["s"]) for week in weeks]
    assert drawn["roc_auc in g = a (failed)"]["roc_auc"].to_list() == pytest.approx(expected)
    index = verdict.findings.filter(column="x", segment="g = a")["value"].item()
    assert drawn["Stability of x in g = a (failed)"]["stability_index"][-1] == pytest.approx(index)
    assert drawn["Bins of x in g = a"]["contribution"].sum() == pytest.approx(index)
    assert drawn["drop in roc_auc by g"]["segment"][0] == "a"


@pytest.mark.parametrize(
    ("task", "rule", "columns"),
    [
        ("regression", 'metric = "mae"\nmax_drop = 0', 'score = "s"'),
        ("multiclass", 'metric = "f1"\nmin = 0.1', 'pred = "p"'),
        ("binary", 'metric = "roc_auc"\nchallenger = "x"\nmargin = 0.01', 'score = "s"'),
    ],
)
def test_every_task_has_a_history(tmp_path, drawn, task, rule, columns):
    log = make_log(size=200).with_columns(p=(pl.col("s") > 0.5).cast(int))
    base = f'path = "log.parquet"\ntask = "{task}"\ntruth = "y"\n{columns}\ntime = "week"'
    checked(tmp_path, log, rule, base=base, reference="until = 3")
    (line,) = drawn.values()
    assert line["slice"].to_list() == list(range(6))


@pytest.mark.slow
def test_long_logs_get_bands_only_from_closed_forms(tmp_path, drawn, monkeypatch):
    monkeypatch.setattr(charts, "BOOTSTRAP_ROWS", 10)
    monkeypatch.setattr(charts, "HISTORY_SLICES", 4)
    names = ("roc_auc", "recall", "ks")
    _, text = checked(tmp_path, make_log(), *(f'metric = "{name}"\nmin = 0.1\nby_segment = false' for name in names))
    assert [f"{name}_low" in drawn[f"{name} overall"].columns for name in names] == [True, True, False]
    assert drawn["recall overall"].height == 4
    assert "latest 4 of 6 slices" in text


@pytest.mark.parametrize("by", [None, "g"])
def test_a_saved_reference_needs_no_time_or_labels(tmp_path, drawn, by):
    log = make_log().drop("y")
    log.eval.reference("x", by=by).save(tmp_path / "saved.json")
    moved = log.with_columns(pl.col("x") + (pl.col("g") == "b") * 2)
    base = UNTIMED.replace('truth = "y"\n', "")
    verdict, text = checked(tmp_path, moved, STABLE, base=base, reference='path = "saved.json"')
    (bins,) = drawn.values()
    assert bins["contribution"].sum() == pytest.approx(verdict.findings["value"][0])
    assert "saved bins" in text


def test_missing_values_are_charted_in_a_segment_without_a_name(tmp_path, drawn):
    gap = (pl.col("g") == "a") & (pl.col("week") == 5)
    log = make_log().with_columns(x=pl.when(~gap).then("x"), g=pl.col("g").replace("a", None))
    checked(tmp_path, log, 'metric = "missing_share"\nmax = 0.1\ncolumns = ["x"]')
    assert drawn["Missing share of x in g = (missing) (failed)"]["missing_share"].to_list() == [0] * 5 + [1]


@pytest.mark.parametrize("change", [{"y": pl.lit(None, pl.Int64)}, {"ts": pl.datetime(2026, 1, 6)}])
def test_a_report_says_when_nothing_could_be_judged(tmp_path, drawn, change):
    verdict, text = checked(tmp_path, make_log().with_columns(**change))
    assert "Not enough data" in text
    assert verdict.reasons[0] in text
    assert not drawn


def test_notes_name_files_without_their_folders(tmp_path, drawn):
    log = make_log().with_row_index("id")
    log.select(pl.col("id") + 5, "y").write_parquet(tmp_path / "late.parquet")
    verdict, text = checked(tmp_path, log.drop("y"), data='labels = "late.parquet"\non = "id"\nunlabelled = "missing"')
    assert str(tmp_path) in " ".join(verdict.notes)
    assert "late.parquet" in text
    assert tmp_path.name not in text
    assert saving.without_folders(["In s3://bucket/a/log.csv?key=1 too"], []) == ["In log.csv too"]


@pytest.mark.slow
def test_many_segments_and_columns_are_capped(tmp_path, drawn):
    log = make_log(size=120, segments=[f"{i}" for i in range(40)])
    log = log.with_columns((pl.col("x") + 3 * (pl.col("week") == 5)).alias(f"x{i}") for i in range(4))
    _, text = checked(tmp_path, log, AUC_RULE, STABLE.replace('"x"', '"x0", "x1", "x2", "x3"'))
    assert f"{4 * 41 - pages.MAX_ROWS} more left out" in text
    assert "worst 3 of 4 columns" in text
    assert "worst 25 of 40" in text


def test_a_page_keeps_to_its_budget():
    chart = pages.Figure("c", "", lambda: (f'<svg width="300"><text>{"a" * 150_000}</text></svg>', ""))
    wide = pages.Table(pl.DataFrame({name: ["<" * 9000] * 50 for name in "abcdef"}))
    sections = [pages.Section("s", [wide, [chart] * 3])] * 5
    content = pages.render(pages.Page("&" * 10**6, "", "bad", "Degraded", ["why"], sections))
    assert 1_000_000 < len(content) < 1_500_000
    assert b"<p>why</p>" in content
    assert b"left out to keep this file small" in content


def test_charts_share_no_ids_and_carry_only_shapes():
    svg = '<svg width="9"><clipPath id="k"/><g clip-path="url(#k)"><image href="a.png"/></g></svg>'
    chart = pages.Figure("c", "", lambda: (svg, ""))
    content = pages.render(pages.Page("t", "", "good", "Pass", [[chart, chart]], [])).decode()
    ids = re.findall(r' id="(.*?)"', content)
    assert len(set(ids)) == 2
    assert re.findall(r"url\(#(.*?)\)", content) == ids
    assert "a.png" not in content


@pytest.mark.slow
def test_a_binary_evaluation_matches_scikit_learn(tmp_path, drawn):
    log = make_log(size=200)
    text = reported(tmp_path, log, score="s", by="g", time="ts", every="1w")
    auc = sk.roc_auc_score(log["y"], log["s"])
    assert text.index(f"(AUC {auc:.3f})") < text.index("95% interval")
    assert f"finds {sk.recall_score(log['y'], log['s'] >= 0.5):.1%} of the positives" in text
    assert "taken to be binary" in text
    assert sk.auc(drawn["ROC curve"]["fpr"], drawn["ROC curve"]["tpr"]) == pytest.approx(auc, abs=1e-3)
    assert drawn["Confusion matrix"]["count"].to_list() == list(sk.confusion_matrix(log["y"], log["s"] >= 0.5).flat)
    assert {"Calibration", "Gains", "Lift", "roc_auc by g", "roc_auc over time"} <= drawn.keys()


@pytest.mark.slow
def test_scores_that_are_not_probabilities_get_no_made_up_threshold(tmp_path, drawn):
    log = make_log(size=100).with_columns(
        y=pl.col("y").replace_strict({0: "good", 1: "bad"}), s=800 - 500 * pl.col("s")
    )
    text = reported(tmp_path, log, score="s", pos_label="bad", lower_is_positive=True, ci=None)
    auc = sk.roc_auc_score(log["y"] == "bad", -log["s"])
    assert sk.auc(drawn["ROC curve"]["fpr"], drawn["ROC curve"]["tpr"]) == pytest.approx(auc, abs=1e-3)
    assert "need a threshold" in text
    assert not {"Calibration", "Confusion matrix"} & drawn.keys()


def test_a_regression_is_read_from_a_file(tmp_path, drawn):
    log = make_log(size=100)
    log.write_csv(tmp_path / "log.csv")
    text = reported(tmp_path, tmp_path / "log.csv", truth="x", score="s")
    assert f"off by {sk.mean_absolute_error(log['x'], log['s']):.3f}" in text
    assert "taken to be regression" in text
    assert drawn.keys() == {"Predicted against observed", "Residuals"}


@pytest.mark.slow
def test_class_scores_give_a_confusion_matrix(tmp_path, drawn):
    rng = np.random.default_rng(0)
    scores, truth = rng.dirichlet([1, 1, 1], 200), rng.choice(list("abc"), 200)
    reported(tmp_path, pl.DataFrame(scores, list("abc")).with_columns(y=pl.Series(truth)), score=list("abc"))
    expected = sk.confusion_matrix(truth, np.array(list("abc"))[scores.argmax(1)])
    assert drawn["Confusion matrix"]["count"].to_list() == list(expected.flat)


def test_many_classes_and_segments_are_capped(tmp_path, drawn):
    log = pl.DataFrame({"y": np.arange(600) % 50, "p": np.arange(600) % 25, "g": np.arange(600) % 60})
    text = reported(tmp_path, log, pred="p", task="multiclass", by="g", ci=None)
    assert "confusion matrix is left out" in text
    assert "20 more left out" in text
    assert "worst 25 of 60 segments" in text
    assert drawn["accuracy by g"].height == 25


@pytest.mark.parametrize(("value", "said"), [(None, "nothing to measure"), (1, "Only one class occurs")])
def test_an_evaluation_says_what_it_cannot_measure(tmp_path, drawn, value, said):
    assert said in reported(tmp_path, make_log(size=10).with_columns(y=pl.lit(value, pl.Int64)), score="s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "week"}, "task is unclear"),
        ({"score": ["s", "x"]}, "one model"),
        ({"score": None}, "Name the model's column"),
        ({"score": "ss"}, "no column 'ss'"),
        ({"task": "binery"}, "task"),
        ({"task": "regression", "threshold": 0.5}, "threshold= is for a binary task"),
        ({"every": "1w"}, "Pass time="),
        ({"time": "ts"}, "Slice them"),
        ({"ci": 95}, "ci"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        reported(tmp_path, make_log(size=100), **{"score": "s", **options})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("target", "message"),
    [("log.parquet", "also an input"), ("monitor.toml", "also an input"), ("no/r.html", "no folder"), (".", "folder")],
)
def test_the_target_is_checked_before_the_log_is_read(tmp_path, target, message):
    with pytest.raises(ValueError, match=message):
        pm.check(write(tmp_path, pl.DataFrame({"other": [1]})), report=tmp_path / target)


def test_the_extra_is_asked_for_before_the_log_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        pm.check(write(tmp_path, pl.DataFrame({"other": [1]})), report=tmp_path / "r.html")
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        reported(tmp_path, "absent.parquet", score="s")


def test_a_report_that_cannot_be_written_is_an_error_not_a_verdict(tmp_path):
    rules = write(tmp_path, make_log(drop=0.2), 'metric = "missing_share"\nmax = 0.1')
    assert "too long" in refusal("check", rules, "--report", "r" * 300 + ".html", cwd=tmp_path)


@pytest.mark.slow
def test_a_new_table_with_a_chart_reaches_the_reports_of_its_task(tmp_path, drawn, monkeypatch):
    @Table("diagnostics.score_distribution", tasks=["binary"], chart="score_distribution")
    def toy_spread(self, y_true, y_score, *, bins=3, strategy="uniform", pos_label=None, weight=None):
        """Scores in three bins."""

    monkeypatch.setitem(TABLES, "toy_spread", TABLES.pop("toy_spread"))
    monkeypatch.setattr(pm.Eval, "toy_spread", toy_spread, raising=False)
    log = make_log(size=50)
    assert "Toy spread Scores in three bins." in reported(tmp_path, log, score="s")
    assert drawn["Toy spread"]["n"].to_list() == list(np.histogram(log["s"], 3, (0, 1))[0])
    assert "Toy spread" not in reported(tmp_path, log, truth="x", score="s")
