"""Late labels that cover few rows and are nearly all of one class, wherever they are joined."""

from pathlib import Path

import polars as pl
import pytest

import plmetrics as pm
from tests.commands import call, refusal

COMMAND = [
    "binary",
    "log",
    "--truth",
    "y",
    "--score",
    "p",
    "--labels",
    "late.csv",
    "--on",
    "id",
    "--metrics",
    "precision",
]
LOG = pl.select(id=pl.int_range(400), p=pl.int_range(400) % 10 / 10)


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log").mkdir()
    for i, part in enumerate(LOG.iter_slices(200)):
        part.write_parquet(f"log/{i}.parquet")


def label(*labels):
    pl.DataFrame({"y": labels}).with_row_index("id").write_csv("late.csv")


def by_files(**options):
    given = {"label_file": "late.csv", "on": "id", "metrics": ["precision"], **options}
    return pm.evaluate_files("log", "binary", "y", "p", **given)


def by_rules(**keys):
    data = {"truth": "y", "score": "p", "labels": "late.csv", "on": "id", **keys}
    return pm.check({"data": data, "rule": [{"metric": "precision", "min": 0.5}]}, data=LOG)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ([1] * 27 + [0] * 3, []),
        ([True] * 196 + [False] * 3, []),
        ([0] * 97 + [1] * 3, ["--pos-label", "0"]),
        (["fraud"] * 97 + ["won", "ok", "ok"], ["--pos-label", "fraud"]),
        ([1] * 97 + [0] * 3 + [None] * 300, []),
        ([1] * 97 + [0] * 3, ["--where", "y IS NOT NULL"]),
        ([1] * 97 + [0] * 3, ["--where", "y IS NOT NULL", "--state-dir", "states"]),
    ],
)
def test_positives_with_a_few_reversals_are_refused(labels, flags):
    label(*labels)
    assert "--unlabelled negative" in refusal(*COMMAND, *flags)


@pytest.mark.slow
def test_every_front_end_refuses_them_and_so_do_saved_states():
    label(*[1] * 97, 0, 0, 0)
    for run in (by_files, lambda: by_files(state_dir="states"), lambda: by_files(state_dir="states"), by_rules):
        with pytest.raises(ValueError, match=r"only 100 of 400 rows have a label, and 97 of those.*unlabelled"):
            run()


@pytest.mark.slow
def test_no_report_is_written_of_them():
    label(*[1] * 97, 0, 0, 0)
    assert "--unlabelled" in refusal("report", *COMMAND[1:-2])
    assert not Path("report.html").exists()


@pytest.mark.parametrize(("unlabelled", "n"), [("missing", 100), ("negative", 400)])
def test_unlabelled_settles_it(unlabelled, n):
    label(*[1] * 97, 0, 0, 0)
    result = by_files(unlabelled=unlabelled)
    assert (result.table["n"].item(), result.notes) == (n, [])
    assert by_rules(unlabelled=unlabelled).findings["n"].item() == n


@pytest.mark.slow
def test_a_partly_labelled_log_of_a_rare_outcome_is_told():
    label(*[0] * 97, 1, 1, 1)
    done = call(*COMMAND)
    assert (done.returncode, "--unlabelled missing" in done.stderr) == (0, True)
    for result in (by_files(), by_files(state_dir="states"), by_files(state_dir="states"), by_rules()):
        assert sum("97 of those are of one class (0)" in note and "unlabelled" in note for note in result.notes) == 1


@pytest.mark.parametrize("labels", [[1] * 197 + [0] * 3, [1] * 80 + [0] * 20])
def test_half_of_the_rows_or_a_mix_of_classes_is_enough(labels):
    label(*labels)
    assert (call(*COMMAND).stderr, by_files().notes) == ("", [])


def test_the_logs_own_labels_count():
    for path in Path("log").iterdir():
        pl.read_parquet(path).with_columns(y=0).write_parquet(path)
    label(*[1] * 97, 0, 0, 0)
    assert (call(*COMMAND).stderr, by_files().notes) == ("", [])
