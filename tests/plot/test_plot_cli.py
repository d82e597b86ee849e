"""`--plot` draws the table that a command prints."""

import subprocess
import sys
from pathlib import Path

import pytest
from commands import call, refusal, run
from test_plot import LOG, words

SCORED = "log.parquet --truth y --score s"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.with_columns(p=(LOG["s"] > 0.5).cast(int), t=LOG["s"] * LOG["day"] / 28).write_parquet("log.parquet")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"binary {SCORED} --ci 0.9 --baseline", ["Metrics", "roc_auc", "f1"]),
        (
            f"binary {SCORED} --by g --time ts --every 1w --metrics f1,ks",
            ["f1 over time", "ks over time", "2026-01-05"],
        ),
        (f"binary {SCORED},t --metrics f1", ["f1 by model", "s", "t"]),
        ("multiclass log.parquet --truth y --pred p --by day --metrics mcc", ["mcc by day"]),
        ("regression log.parquet --truth v --pred s", ["rmse", "r2"]),
        (f"confusion {SCORED}", ["Confusion matrix"]),
        (f"cutoffs {SCORED} --thresholds 0.2,0.5 --metrics profit(tp=9,fp=-2)", ["Rates", "profit"]),
        (f"compare {SCORED},t", ["roc_auc, difference from the baseline, by model"]),
        ("per-class log.parquet --truth y --pred p --ci 0.9", ["precision by label", "f1 by label"]),
        ("per-class log.parquet --truth y --pred p --time day --metrics recall", ["recall over time"]),
        (f"roc-curve {SCORED},t", ["ROC curve", "s", "t"]),
        (f"pr-curve {SCORED}", ["Precision against recall"]),
        (f"gains {SCORED} --by g", ["Cumulative gains"]),
        (f"calibration {SCORED}", ["Calibration"]),
        (f"score-distribution {SCORED}", ["Scores of each class"]),
        ("residuals log.parquet --truth v --pred s --feature g", ["Residuals"]),
        (f"worst-segments {SCORED} --by g", ["roc_auc, difference from the rest, by g"]),
        (f"worst-segments {SCORED} --by g --time ts --every 1w", ["roc_auc, difference from the rest, over time"]),
        ("stability-bins log.parquet --columns s --reference-where day<7", ["Share of each bin"]),
        ("stability log.parquet --columns s --reference first --time day", ["Stability over time"]),
        ("stability log.parquet --columns s --reference-where day<7 --per-bin", ["Reference", "Current"]),
    ],
)
@pytest.mark.slow
def test_each_command_draws_its_table(command, expected):
    done = call(*command.split(), "--plot", "out.svg")
    assert done.returncode == 0, done.stderr
    assert done.stdout
    assert set(expected) <= set(words(Path("out.svg").read_text("utf-8")))


@pytest.mark.slow
def test_the_printed_table_is_the_same():
    command = f"confusion {SCORED}".split()
    assert run(*command, "--plot", "out.png").stdout == run(*command).stdout != ""
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--plot out.pdf", ".png or .svg"),
        ("--plot no/out.png", "no folder"),
        ("--plot out.svg --output out.svg --format csv", "a file each"),
        ("--plot out.svg", "absent.csv"),
    ],
)
def test_the_picture_is_checked_before_the_log_and_survives_a_failure(flags, message):
    Path("out.svg").write_text("old")
    assert message in refusal(*f"binary absent.csv --truth y --score s {flags}".split())
    assert Path("out.svg").read_text() == "old"


@pytest.mark.slow
def test_without_the_extra_nothing_is_read():
    script = "import sys; sys.modules['altair'] = None; from plmetrics.cli import main; main()"
    flags = ["binary", "absent.csv", "--truth", "y", "--score", "s", "--plot", "out.png"]
    done = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[plot]"' in done.stderr
