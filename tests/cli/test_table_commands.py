"""Each table's command gives the numbers of `df.eval`."""

import io
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click
import numpy as np
import polars as pl
import pytest
from commands import call, refusal, table
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.cli.app import commands as parsers
from plmetrics.tables.catalogue import TABLES, entry

RNG = np.random.default_rng(1)
N = 400
Y = RNG.integers(0, 2, N)
LOG = pl.DataFrame(
    {
        "id": np.arange(N),
        "customer": RNG.integers(0, 300, N),
        "segment": RNG.choice(["web", "store", "app"], N),
        "ts": np.datetime64("2026-01-05") + np.arange(N) // 20,
        "part": RNG.choice(["train", "test"], N),
        "fold": np.arange(N) % 4,
        "label": Y,
        "p": 1 / (1 + np.exp(0.5 - Y - RNG.normal(size=N))),
        "old": RNG.random(N),
        "w": RNG.uniform(0.5, 2, N),
        "age": RNG.integers(18, 80, N),
        "species": RNG.choice(["a", "b", "c"], N),
        "guess": RNG.choice(["a", "b", "c"], N),
        "other": RNG.choice(["a", "b", "c"], N),
        "tags": np.where(Y, '["a", "b"]', "[]"),
        "tagged": np.where(np.arange(N) % 3, '["a"]', '["b"]'),
        "sold": RNG.normal(10, 2, N),
        "forecast": RNG.normal(10, 2, N),
    }
)
SCORED, MODELS = "--truth label --score p,old", {"p": "p", "old": "old"}
GROUPS = {"by": "segment", "weight": "w"}
BY = "--by segment --weight w"
CASES = {
    f"per-class --truth species --pred guess,other --classes c,a,b --zero-division 0 --ci 0.9 {BY}": lambda e: (
        e.per_class(
            "species", {"guess": "guess", "other": "other"}, labels=list("cab"), zero_division=0, ci=0.9, **GROUPS
        )
    ),
    f"confusion-matrix {SCORED} --threshold 0.3 {BY}": lambda e: e.confusion_matrix(
        "label", MODELS, threshold=0.3, **GROUPS
    ),
    f"roc-curve {SCORED} --pos-label 0 {BY}": lambda e: e.roc_curve("label", MODELS, pos_label=0, **GROUPS),
    f"pr-curve {SCORED} --lower-is-positive": lambda e: e.pr_curve("label", MODELS, lower_is_positive=True),
    f"best-cutoff {SCORED} --metric 'fbeta(beta=2)' --at-least precision=0.5,recall=0.1 --at-most alerts=150 "
    "--choose-on \"part = 'train'\" --report-on \"part = 'test'\"": lambda e: e.best_cutoff(
        "label",
        MODELS,
        pm.metric("fbeta", beta=2),
        at_least={"precision": 0.5, "recall": 0.1},
        at_most={"alerts": 150},
        choose_on=pl.col("part") == "train",
        report_on=pl.col("part") == "test",
    ),
    f"gains {SCORED} --bins 4 {BY}": lambda e: e.gains("label", MODELS, bins=4, **GROUPS),
    f"calibration {SCORED} --bins 3 --strategy quantile --time ts --every 1w": lambda e: e.calibration(
        "label", MODELS, bins=3, strategy="quantile", time="ts", every="1w"
    ),
    f"score-distribution {SCORED} {BY}": lambda e: e.score_distribution("label", MODELS, **GROUPS),
    "residuals --truth sold --pred forecast,p --feature age --bins 3": lambda e: e.residuals(
        "sold", {"forecast": "forecast", "p": "p"}, feature="age", bins=3
    ),
    "residuals --truth sold --score forecast --feature segment": lambda e: e.residuals(
        "sold", "forecast", feature="segment"
    ),
    f"worst-segments --truth label --score p --p-adjust none {BY}": lambda e: e.worst_segments(
        "label", "p", p_adjust=None, **GROUPS
    ),
    "worst-segments --truth sold --pred forecast --metric mae --by segment": lambda e: e.worst_segments(
        "sold", "forecast", metric="mae", by="segment"
    ),
    "worst-segments --truth species --pred guess --metric accuracy --by segment": lambda e: e.worst_segments(
        "species", "guess", metric="accuracy", by="segment"
    ),
    f"across-folds --fold fold {SCORED} {BY}": lambda e: e.across_folds("fold").binary("label", MODELS, **GROUPS),
    "across-folds --fold fold --task multiclass --truth species --pred guess --average micro": lambda e: e.across_folds(
        "fold"
    ).multiclass("species", "guess", average="micro"),
    "across-folds --fold fold --task regression --truth sold --pred forecast": lambda e: e.across_folds(
        "fold"
    ).regression("sold", "forecast"),
    "leakage --split part --id customer --time ts --columns age,species --examples 2": lambda e: e.leakage(
        "part", id="customer", time="ts", columns=["age", "species"], examples=2
    ),
    "stability-bins --columns p,species --reference-where 'id < 100' --bins 4 --epsilon 0.01": lambda e: (
        e.stability_bins(["p", "species"], reference=pl.col("id") < 100, bins=4, epsilon=0.01)
    ),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")


def written(line, *more, source="log.csv"):
    name, *flags = shlex.split(line)
    done = call(name, source, *flags, *more, "--output", "out.parquet")
    assert done.returncode == 0, done.stderr
    return pl.read_parquet("out.parquet")


def first_word(line):
    return line.split()[0]


@pytest.mark.slow
@pytest.mark.parametrize("line", CASES, ids=first_word)
def test_a_command_gives_its_table(line):
    assert_frame_equal(written(line), CASES[line](LOG.eval), check_dtypes=False)


@pytest.mark.parametrize("line", [line for line in CASES if "--truth" in line], ids=first_word)
@pytest.mark.slow
def test_with_late_labels_and_a_condition(line):
    truths = ["label", "species", "sold"]
    LOG.drop(truths).write_csv("log.csv")
    LOG.head(300).select("id", *truths).write_csv("late.csv")
    known = LOG.with_columns(pl.when(pl.col("id") < 300).then(pl.col(truths)).name.keep()).filter(pl.col("age") > 20)
    found = written(line, "--labels", "late.csv", "--on", "id", "--where", "age > 20")
    assert_frame_equal(found, CASES[line](known.eval), check_dtypes=False)


@pytest.mark.slow
@pytest.mark.parametrize("line", [line for line in CASES if first_word(line) in ("per-class", "confusion-matrix")])
def test_a_table_that_merges_takes_the_batch_flags(line):
    Path("logs").mkdir()
    for i, part in enumerate(LOG.iter_slices(200)):
        part.write_csv(f"logs/{i}.csv")
    line = line.replace(" --ci 0.9", "")
    assert_frame_equal(written(line, "--state-dir", "states", source="logs"), written(line))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*(t.command for t in TABLES.values()), "across-folds", "confusion", "reference"])
def test_the_example_in_the_help_runs(name):
    LOG.eval.reference(["p", "age"]).save("launch.json")
    example = call(name, "--help").stdout.partition("Example:")[2].partition("\n\n")[0]
    done = call(*shlex.split(example.replace("\\\n", ""))[1:])
    assert done.returncode == 0, done.stderr


def test_every_flag_has_help():
    for name, one in parsers().commands.items():
        for flag in one.params:
            text = flag.help if flag.param_type_name == "option" else one.help.partition(f"{flag.metavar}  ")[2]
            assert text, (name, flag.name)


def test_leakage_leaves_out_the_split_and_id_however_they_are_typed():
    Path("log.csv").write_text("Part,ID,x\ntrain,1,5\ntest,2,5\ntest,3,6\n")
    found = table("leakage", "log.csv", "--split", "part", "--id", "id")
    assert found.select("check", "n_leaked").rows() == [("shared_id", 0), ("duplicate_row", 1)]
    printed = call("leakage", "log.csv", "--split", "part", "--id", "id", "--format", "csv").stdout
    assert pl.read_csv(io.StringIO(printed))["example_rows"].to_list() == ["[]", "[1]"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("roc-curve --truth species --score p", "--pos-label"),
        ("pr-curve --truth label --score segment", "line 2"),
        ("per-class --truth species --pred gess", "Did you mean 'guess'"),
        ("gains --truth label --score p --bins 0", "--bins must be from 1"),
        ("gains --truth label --score p --state-dir states", "No such option"),
        ("calibration --truth label --score p --strategy equal", "--strategy equal is not allowed"),
        ("calibration --truth label --score age", "probabilities"),
        ("score-distribution --truth label --score p --where 'p > 2'", "No row of log.csv meets --where"),
        ("residuals --truth species --pred forecast", "line 2"),
        ("best-cutoff --truth label --score p", "--metric"),
        ("best-cutoff --truth label --score p --metric f1,mcc", "--metric takes one metric"),
        ("best-cutoff --truth label --score p --metric f1 --at-least 0.9", "--at-least takes NAME=VALUE"),
        ("best-cutoff --truth label --score p --metric f1 --at-least recall=high", "'high'"),
        ("best-cutoff --truth label --score p --metric f1 --choose-on 'id<9'", "--report-on"),
        ("best-cutoff --truth label --score p --metric f1 --choose-on p --report-on p", "--choose-on must be a cond"),
        ("gains --truth label --score p --time ts --every 1x", "--every 1x is not"),
        ("per-class --truth species --pred guess --ci 95", "--ci must be"),
        ("stability-bins --columns p --reference first", "--reference first needs --time"),
        ("worst-segments --truth label --score p", "--by"),
        ("leakage --split parts", "Did you mean 'part'"),
        ("leakage --split part --where 'id < 0'", "No row"),
        ("stability-bins --columns p", "--reference"),
        (
            "stability --columns p --reference first --time ts --per-bin --weight-kind frequency",
            "--weight-kind does not",
        ),
        ("across-folds --fold part --truth label --score p", "training rows"),
        ("across-folds --fold fold --truth label --score p --task ranking", "--task ranking is not allowed"),
        ("across-folds --fold fold --truth label --score p --average micro", "--average does not apply"),
    ],
)
def test_bad_input(line, words):
    name, *flags = shlex.split(line)
    assert words in refusal(name, "log.csv", *flags)


def test_an_unknown_option_becomes_a_flag_from_its_annotation_default_and_docstring(monkeypatch):

    def toy(
        self,
        y_true: str,
        *,
        depth: int = 2,
        gain: Literal["linear", "exponential"] = "linear",
        k: int | Sequence[int] | None = None,
        confirm: bool = True,
    ):
        """A toy.

        Parameters
        ----------
        depth
            How deep to look.
        """

    seen = []
    monkeypatch.setitem(TABLES, "toy", None)
    entry.Table("toy.toy")(toy)
    monkeypatch.setattr(pm.Eval, "toy", lambda _, **given: seen.append(given) or pl.LazyFrame({"n": [1]}), False)
    shown = " ".join(call("toy", "--help").stdout.split())
    assert "--depth N How deep to look. Default: 2. --gain linear|exponential" in shown
    table("toy", "log.csv", "--truth", "label")
    table("toy", "log.csv", "--truth", "label", "--depth", "3", "--gain", "exponential", "--k", "1,5", "--no-confirm")
    assert seen == [
        {"y_true": "label"},
        {"y_true": "label", "depth": 3, "gain": "exponential", "k": [1, 5], "confirm": False},
    ]


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["--reference before.csv", "--reference-where \"part = 'train'\""])
def test_explain_change(reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = LOG.filter(part="train"), LOG.filter(part="test")
    old.write_csv("before.csv")
    (LOG if "where" in reference else new).write_csv("after.csv")
    flags = f"--truth species --pred guess --columns segment,age --metric accuracy --weight w --per-level {reference}"
    options = {"columns": ["segment", "age"], "metric": "accuracy", "weight": "w", "per_level": True}
    found = table("explain-change", "after.csv", *shlex.split(flags))
    assert_frame_equal(found, new.eval.explain_change("species", "guess", reference=old, **options))


def test_a_reference_file_reads_its_labels_as_the_log_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("train", "test"):
        LOG.filter(part=part).with_columns(pl.col("label").replace_strict({0: "no", 1: "yes"})).write_csv(f"{part}.csv")
    flags = "test.csv --reference train.csv --truth label --score p --columns age --metric roc_auc --by segment"
    options = {"reference": LOG.filter(part="train"), "columns": "age", "metric": "roc_auc", "by": "segment"}
    expected = LOG.filter(part="test").eval.explain_change("label", "p", **options)
    assert_frame_equal(table("explain-change", *flags.split()), expected)


def test_a_whole_number_may_end_in_point_zero():
    Path("log.csv").write_text("y,p\n0,0.1\n1,0.4\n0,0.6\n1,0.9\n")
    line = ["calibration", "log.csv", "--truth", "y", "--score", "p", "--bins"]
    assert table(*line, "2.0").height == 2
    refused = call(*line, "2.5")
    assert refused.returncode == 2
    assert "'--bins': '2.5' is not a whole number" in refused.stderr


def test_a_value_may_be_negative():
    Path("log.csv").write_text("y,logit\n1,2\n0,-3\n1,-0.5\n1,-2\n")
    found = table("binary", "log.csv", "--truth", "y", "--score", "logit", "--threshold", "-1")
    assert found["recall"].item() == pytest.approx(2 / 3)


@pytest.mark.parametrize("name", sorted(parsers().commands))
def test_no_flag_can_do_without_its_value(name):
    parser = parsers().commands[name]
    for option in parser.params:
        if isinstance(option, click.Option) and not option.is_flag:
            with pytest.raises(click.BadOptionUsage, match="requires an argument"):
                parser.make_context(name, [option.opts[0]])
