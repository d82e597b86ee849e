"""Small files that share a task give the states, tables and errors that each gives alone."""

import os
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from test_batch import day, is_right, logs, names, nightly, write  # noqa: F401

import plmetrics as pm
from plmetrics.batch import dispatch, runner, tasks

either_way = pytest.mark.parametrize("state_dir", ["states", None])


@pytest.fixture(autouse=True)
def submitted(logs, monkeypatch):  # noqa: F811
    """Six files, in bundles of three."""
    write(3, 4, 5)
    monkeypatch.setattr(dispatch, "_TASKS_A_THREAD", 2)
    submit, found = runner.Runner.submit, []
    monkeypatch.setattr(runner.Runner, "submit", lambda self, *task: found.extend(task[:2]) or submit(self, *task))
    return lambda task: sum(one is task for one in found)


@either_way
@pytest.mark.slow
def test_files_of_any_format_are_read_together(state_dir, submitted):
    Path("logs/001.parquet").unlink()
    day(1).select("w", "s", "y", "g", "id").write_csv("logs/001.csv")
    day(2).with_columns(y=None).write_parquet("logs/002.parquet")
    day(3).clear().write_parquet("logs/003.parquet")
    found = nightly(state_dir=state_dir, weight="w", where="id % 3 > 0")
    assert (submitted(tasks.read_bundle), submitted(tasks.read), submitted(tasks.survey)) == (2, 0, 0)
    assert names(found.read) == [*range(6)]
    is_right(found.table, pm.scan("logs").filter(pl.col("id") % 3 > 0), weight="w")


@pytest.mark.slow
def test_each_file_keeps_its_own_state():
    nightly()
    for gone in (0, 4):
        Path(f"logs/{gone:03}.parquet").unlink()
        found = nightly()
        assert found.read == []
        is_right(found.table)


@either_way
@pytest.mark.parametrize("moment", ["Checked 0 ", "Read 0 "])
@pytest.mark.parametrize("event", [os.remove, lambda path: Path(path).write_text("PAR1 no")])
@pytest.mark.slow
def test_a_bad_file_leaves_the_rest_of_its_bundle(state_dir, moment, event):
    found = nightly(
        state_dir=state_dir,
        skip_bad_files=True,
        progress=lambda line: line.startswith(moment) and event("logs/001.parquet"),
    )
    assert names(found.skipped) == [1]
    is_right(found.table, pl.concat(map(day, (0, 2, 3, 4, 5))))


@pytest.mark.slow
@either_way
def test_a_wrong_value_is_traced_to_its_file(state_dir):
    day(4).with_columns(w=-1.0).write_parquet("logs/004.parquet")
    with pytest.raises(ValueError, match=r"(?s)negative.*found in logs/004\.parquet"):
        nightly(state_dir=state_dir, weight="w")
    assert len(list(Path().glob("states/file-*"))) == (4 if state_dir else 0)


@either_way
@pytest.mark.slow
def test_small_files_with_many_rows_are_read_alone(state_dir, submitted, monkeypatch):
    monkeypatch.setattr(tasks, "BUNDLE_ROWS", 899)
    is_right(nightly(state_dir=state_dir).table)
    assert submitted(tasks.read) == 6


@pytest.mark.slow
def test_workers_read_bundles():
    pytest.importorskip("distributed")
    Path("logs/006.parquet").write_text("PAR1 no")
    with runner.local_cluster(1) as cluster, cluster.get_client() as client:
        bounded, ranked = (nightly(client=client, skip_bad_files=True, state_dir=one) for one in ("states", None))
    assert_frame_equal(bounded.table.select(ranked.table.columns), ranked.table)
    is_right(ranked.table, pl.concat(map(day, range(6))))
