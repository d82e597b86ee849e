"""The installed command, against scikit-learn on the same rows."""

import io
import json
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import COMMAND, refusal, run, table
from sklearn import metrics as sk

from plmetrics.cli.app import commands as parsers

RNG = np.random.default_rng(0)
N = 600
Y = RNG.integers(0, 2, N)
LOG = pl.DataFrame(
    {
        "id": np.arange(N),
        "segment": RNG.choice(["web", "store"], N),
        "ts": [datetime(2026, 1, 5) + timedelta(hours=i) for i in range(N)],
        "y": Y,
        "p": 1 / (1 + np.exp(0.5 - Y - RNG.normal(size=N))),
        "q": RNG.random(N),
        "w": RNG.uniform(0.5, 2, N),
        "kind": RNG.choice(["a", "b", "c"], N),
        "guess": RNG.choice(["a", "b", "c"], N),
    }
)
SCORED = ("--truth", "y", "--score", "p")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")
    LOG.write_parquet("log.parquet")


@pytest.mark.slow
def test_binary_by_segment_and_week():
    found = table(
        "binary", "log.csv", *SCORED, "--by", "segment", "--time", "ts", "--every", "1w", "--weight", "w", by=run
    )
    assert found.height == 8
    for row in found.iter_rows(named=True):
        start = datetime.fromisoformat(row["ts"])
        rows = LOG.filter(pl.col("ts").is_between(start, start + timedelta(7), "left"), segment=row["segment"])
        assert row["roc_auc"] == pytest.approx(sk.roc_auc_score(rows["y"], rows["p"], sample_weight=rows["w"]), 1e-12)


def test_names_match_in_any_case_and_metrics_take_options():
    LOG.rename({"y": " Y ", "segment": "SEGMENT"}).write_csv("log.csv", separator=";", decimal_comma=True)
    chosen = "fbeta(beta=2),recall(weight=w, alias=by_value)"
    found = table("binary", "log.csv", *SCORED, "--by", "segment", "--where", "segment = 'web'", "--metrics", chosen)
    rows = LOG.filter(segment="web")
    assert found.select("segment", "fbeta", "by_value").row(0) == (
        "web",
        pytest.approx(sk.fbeta_score(rows["y"], rows["p"] >= 0.5, beta=2)),
        pytest.approx(sk.recall_score(rows["y"], rows["p"] >= 0.5, sample_weight=rows["w"])),
    )


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("good", "bad"), ("1", "2"), ("TRUE", "FALSE"), ("02", "01")])
def test_a_positive_label_is_typed_as_the_file_spells_it(no, yes):
    LOG.with_columns(pl.col("y").replace_strict({0: no, 1: yes})).write_csv("log.csv")
    found = table("binary", "log.csv", *SCORED, "--pos-label", yes)
    assert found["roc_auc"][0] == pytest.approx(sk.roc_auc_score(Y, LOG["p"]))


@pytest.mark.slow
def test_multiclass_regression_and_stdin():
    found = table("multiclass", "-", "--truth", "kind", "--pred", "guess", input=LOG.write_csv(), by=run)
    assert found["f1"][0] == pytest.approx(sk.f1_score(LOG["kind"], LOG["guess"], average="macro"))
    found = table("regression", "log.parquet", "--truth", "w", "--pred", "p,q")
    assert found["mae"].to_list() == pytest.approx([sk.mean_absolute_error(LOG["w"], LOG[c]) for c in "pq"])


@pytest.mark.slow
def test_confusion_cutoffs_and_compare():
    expected = sk.confusion_matrix(LOG["kind"], LOG["guess"])
    classes = ("confusion", "log.csv", "--truth", "kind", "--pred", "guess")
    assert table(*classes)["count"].to_list() == expected.ravel().tolist()
    assert table(*classes, "--wide").select("a", "b", "c").to_numpy().tolist() == expected.tolist()
    counts = sk.confusion_matrix(Y, LOG["p"] >= 0.5).ravel().tolist()
    assert table("confusion", "log.csv", *SCORED)["count"].to_list() == counts
    found = table("cutoffs", "log.csv", *SCORED, "--thresholds", "0.25,0.5")
    assert list(found.select("tn", "fp", "fn", "tp").row(0)) == counts
    found = table("compare", "log.csv", "--truth", "y", "--baseline", "q", "--score", "p", "--p-adjust", "none")
    assert found["delta"][0] == pytest.approx(sk.roc_auc_score(Y, LOG["p"]) - sk.roc_auc_score(Y, LOG["q"]))


@pytest.mark.slow
def test_a_table_without_n_missing_says_what_it_left_out():
    LOG.with_columns(y=pl.when(pl.col("id") >= 7).then("y")).write_csv("log.csv")
    assert "missing y or p: 7" in run("confusion", "log.csv", *SCORED).stderr


@pytest.mark.slow
def test_every_kind_of_reference_gives_the_textbook_index():
    old, new = LOG.head(168), LOG.slice(168, 168)
    a, b = (rows["kind"].value_counts(normalize=True).sort("kind")["proportion"].to_numpy() for rows in (old, new))
    old.write_csv("old.csv")
    assert run("reference", "old.csv", "--columns", "kind", "--output", "old.json").returncode == 0
    weekly = ("stability", "log.parquet", "--columns", "kind", "--time", "ts", "--every", "1w")
    others = [("--reference", one) for one in ("old.json", "old.csv", "first", "previous")]
    for against in [*others, ("--reference-where", "ts < '2026-01-12'")]:
        assert table(*weekly, *against)["stability_index"][1] == pytest.approx(((a - b) * np.log(a / b)).sum())


@pytest.mark.slow
def test_sql_and_the_catalogue():
    query = "SELECT roc_auc(y, p) AS auc FROM log JOIN more USING (id) WHERE more.segment = :s"
    LOG.select("id", "segment").write_csv("more.csv")
    rows = LOG.filter(segment="web")
    found = table("sql", query, "log.parquet", "more=more.csv", "--param", "s=web", by=run)
    assert found.item() == pytest.approx(sk.roc_auc_score(rows["y"], rows["p"]))
    assert {"roc_auc", "mae"} <= set(table("metrics")["name"])


@pytest.mark.slow
def test_late_labels_count_unlabelled_rows_as_missing():
    LOG.drop("y").write_parquet("log.parquet")
    late = LOG.head(400).select(pl.col("id").cast(pl.Float64), "y").vstack(pl.DataFrame({"id": [9e3], "y": [1]}))
    late.write_parquet("late.parquet")
    done = run("binary", "log.parquet", *SCORED, "--labels", "late.parquet", "--on", "id", "--format", "json")
    (row,) = json.loads(done.stdout)
    assert (row["n"], row["n_missing"]) == (400, 200)
    assert row["roc_auc"] == pytest.approx(sk.roc_auc_score(Y[:400], LOG["p"][:400]))
    assert "1 of 401 ids" in done.stderr
    pl.concat([late, late.head(1)]).write_parquet("late.parquet")
    assert "duplicate ids" in refusal("binary", "log.parquet", *SCORED, "--labels", "late.parquet", "--on", "id")


@pytest.mark.slow
@pytest.mark.parametrize(("label", "more"), [(1, ()), ("yes", ()), ("fraud", ("--pos-label", "fraud")), (None, ())])
def test_a_feed_of_one_class_must_say_what_the_other_rows_are(label, more):
    LOG.drop("y").write_csv("log.csv")
    LOG.filter(y=1).select("id", *([] if label is None else [pl.lit(label).alias("y")])).write_csv("feed.csv")
    command = ("binary", "log.csv", *SCORED, "--labels", "feed.csv", "--on", "id", *more)
    assert "--unlabelled negative" in refusal(*command)
    found = table(*command, "--unlabelled", "negative")
    assert found["precision"][0] == pytest.approx(sk.precision_score(Y, LOG["p"] >= 0.5))
    assert table(*command, "--unlabelled", "missing")["n_missing"][0] == (Y == 0).sum()


def test_late_labels_fill_in_a_column_that_the_log_has():
    for known in (0, 100):
        LOG.with_columns(y=pl.when(pl.col("id") < known).then("y")).write_csv("log.csv")
        LOG.slice(known).select("id", "y").write_csv("late.csv")
        found = table("binary", "log.csv", *SCORED, "--labels", "late.csv", "--on", "id")
        assert found["roc_auc"][0] == pytest.approx(sk.roc_auc_score(Y, LOG["p"]))


@pytest.mark.slow
def test_a_wide_table_fits_and_other_formats_keep_every_digit():
    command = ("binary", "log.csv", *SCORED, "--by", "segment", "--time", "ts", "--every", "1w", "--ci", "0.95")
    shown = run(*command).stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert "average_precision" in shown
    assert run(*command, "--output", "out.parquet").stdout == ""
    printed = pl.read_csv(io.StringIO(run(*command, "--format", "csv").stdout), try_parse_dates=True)
    assert printed.equals(pl.read_parquet("out.parquet"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("binary", "nothing.csv", *SCORED), ["nothing.csv"]),
        (("binary", "log.csv", "--truth", "y", "--score", "pp"), ["log.csv", "'pp'", "Did you mean 'p'"]),
        (("binary", "log.csv", "--truth", "y", "--score", "kind"), ["log.csv", "'kind'", "line 2"]),
        (("binary", "log.csv", "--truth", "kind", "--score", "p"), ["--truth", "--pos-label"]),
        (("binary", "log.csv", "--truth", "y", "--score", "w"), ["--threshold"]),
        (("binary", "log.csv", "--score", "p"), ["--truth"]),
        (("binary", "log.csv", *SCORED, "--metrics", "presicion"), ["'precision'"]),
        (("binary", "log.csv", *SCORED, "--metrics", "f1(weight=print(1))"), ["--metrics"]),
        (("binary", "log.csv", *SCORED, "--where", "segmnt = 'a'"), ["--where", "'segment'"]),
        (("binary", "log.csv", *SCORED, "--where", "y = 1) OR (y = 0"), ["--where", "brackets"]),
        (("binary", "log.csv", *SCORED, "--where", "p"), ["--where", "condition"]),
        (("binary", "log.csv", *SCORED, "--every", "1w"), ["--time"]),
        (("binary", "log.csv", *SCORED, "--ci", "95"), ["0.95"]),
        (("binary", "log.csv", *SCORED, "--on", "id"), ["--labels"]),
        (("stability", "log.csv", "--columns", "p"), ["--reference"]),
        (("sql", "SELECT roc_acu(y, p) FROM log", "log.csv"), ["roc_auc"]),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_output_alone(arguments, words, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    message = refusal(*arguments, "--output", "out.csv")
    assert [word for word in words if word not in message] == []
    assert (tmp_path / "out.csv").read_text() == "earlier"


@pytest.mark.slow
def test_the_output_never_replaces_an_input():
    assert "also an input" in refusal("binary", "log.csv", *SCORED, "--output", "./log.csv", by=run)


@pytest.mark.slow
def test_nan_names_the_flag_that_leaves_it_out():
    LOG.with_columns(p=pl.when(pl.col("id") < 3).then(float("nan")).otherwise("p")).write_parquet("log.parquet")
    assert "--nan-as-missing" in refusal("binary", "log.parquet", *SCORED, by=run)
    assert table("binary", "log.parquet", *SCORED, "--nan-as-missing")["n_missing"][0] == 3


@pytest.mark.slow
def test_escape_codes_in_data_reach_neither_stream():
    LOG.with_columns(segment=pl.lit("\x1b[31m[bold]x")).rename({"q": "\x1b]0;q"}).write_parquet("log.parquet")
    shown = run("binary", "log.parquet", *SCORED, "--by", "segment", env={"NO_COLOR": "1"}).stdout
    assert "[bold]x" in shown
    assert "\x1b" not in shown + refusal("binary", "log.parquet", *SCORED, "--by", "zzz", by=run)


@pytest.mark.parametrize("kind", ["table", "csv", "json"])
@pytest.mark.slow
def test_a_closed_pipe_is_no_error(kind):
    command = [COMMAND, "cutoffs", "log.csv", *SCORED, "--format", kind]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", *parsers().commands])
def test_help_has_an_example_and_loads_no_heavy_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "plmetrics", *name.split(), "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"plmetrics {name}" in done.stdout.partition("Example:")[2]
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"polars", "numpy", "pyarrow", "sqlglot", "rich", "plmetrics.api"} == set()
