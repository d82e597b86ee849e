"""Files that differ, change or vanish give the table of all their rows, or a refusal."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from commands import COMMAND, run
from test_batch import FLAGS, day, is_right, logs, names, nightly, write  # noqa: F401

import plmetrics as pm
from plmetrics.batch import folder, runner

either_way = pytest.mark.parametrize("state_dir", ["states", None])


def worded(i, positive, negative):
    return day(i).with_columns(y=pl.col("y").replace_strict({1: positive, 0: negative}))


@pytest.mark.parametrize("where", ["s > (SELECT avg(s) FROM log)", "s > avg(s) OVER ()"])
def test_a_condition_on_other_rows_is_refused(where):
    with pytest.raises(ValueError, match="each file alone"):
        nightly(where=where)


@pytest.mark.slow
@either_way
def test_a_file_without_labels_joins_those_with_text(state_dir):
    frames = [day(0).with_columns(y=None), worded(1, "yes", "no"), worded(2, "yes", "no")]
    for i, frame in enumerate(frames):
        frame.write_parquet(f"logs/{i:03}.parquet")
    rows = pl.concat(frames, how="vertical_relaxed")
    is_right(nightly(pos_label="yes", state_dir=state_dir).table, rows, pos_label="yes")


@either_way
def test_stored_numbers_are_not_taken_for_text_labels(state_dir):
    worded(3, "fraud", "fine").write_csv("logs/003.csv")
    with pytest.raises(ValueError, match="'y'"):
        nightly(pos_label="1", state_dir=state_dir)


@pytest.mark.slow
def test_a_column_is_text_only_while_a_file_calls_for_it():
    for i in range(3):
        day(i).with_columns(g=9 + i).write_parquet(f"logs/{i:03}.parquet")
    write(3)
    assert nightly().table["g"].to_list() == ["10", "11", "9", "a", "b"]
    assert nightly().read == []
    Path("logs/003.parquet").unlink()
    assert nightly().table["g"].to_list() == [9, 10, 11]


@pytest.mark.slow
@either_way
def test_a_file_of_text_need_not_show_every_label(state_dir):
    shutil.rmtree("logs")
    Path("logs").mkdir()
    frames = [worded(0, "no", "no"), worded(1, "maybe", "no"), worded(2, "yes", "no")]
    for i, frame in enumerate(frames):
        frame.write_csv(f"logs/{i}.csv")
    is_right(nightly(pos_label="maybe", state_dir=state_dir).table, pl.concat(frames), pos_label="maybe")


@either_way
@pytest.mark.parametrize(("when", "every"), [(datetime(2026, 1, 1, 3, tzinfo=UTC), "1h"), (17, "10i")])
@pytest.mark.slow
def test_a_file_may_have_no_times(state_dir, when, every):
    frames = [day(0).with_columns(t=None), day(1).with_columns(t=when), day(2).with_columns(t=when)]
    frames[0].write_parquet("logs/000.parquet")
    alone = pm.evaluate_files("logs/000.parquet", "binary", "y", "s", time="t", every=every, state_dir=state_dir)
    assert alone.table.select("t", "n").rows() == [(None, 300)]
    for i, frame in enumerate(frames):
        frame.write_parquet(f"logs/{i:03}.parquet")
    frames[1].clear().write_csv("logs/003.csv")
    found = nightly(time="t", every=every, state_dir=state_dir).table
    is_right(found, pl.concat(frames, how="vertical_relaxed"), time="t", every=every)


def test_files_may_have_different_enums():
    for i, levels in enumerate(["ab", "ba", "cab"]):
        day(i).with_columns(pl.col("g").cast(pl.Enum(list(levels)))).write_parquet(f"logs/{i:03}.parquet")
    is_right(nightly().table, pl.concat(map(day, range(3))))


@pytest.mark.slow
def test_ctrl_c_stops_a_cluster_quietly():
    pytest.importorskip("distributed")
    write(*range(3, 60), rows=10)
    command = [COMMAND, "binary", "logs", *FLAGS, "--state-dir", "states", "--workers", "1"]
    restore = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, preexec_fn=restore) as process:
        while not list(Path().glob("states/file-*")) and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130


def test_dates_merge_with_times():
    for i, when in enumerate([date(2026, 1, 1), datetime(2026, 1, 1, 3), date(2026, 1, 2)]):
        day(i).with_columns(t=when).write_parquet(f"logs/{i:03}.parquet")
    is_right(nightly(time="t", every="1d").table, time="t", every="1d")


@pytest.mark.slow
@either_way
@pytest.mark.parametrize("event", [os.remove, lambda path: day(9, 50).write_parquet(path)])
def test_a_file_that_vanishes_or_changes_during_a_run_is_a_bad_file(state_dir, event):
    def disturb(line):
        if line.startswith("Read 0 "):
            event("logs/001.parquet")

    with pytest.raises(ValueError, match=r"001\.parquet (is gone|changed)"):
        nightly(state_dir=state_dir, progress=disturb)
    write(1)
    found = nightly(state_dir=state_dir, progress=disturb, skip_bad_files=True)
    assert names(found.skipped) == [1]
    is_right(found.table, pl.concat([day(0), day(2)]))


@pytest.mark.slow
def test_a_repeated_task_does_not_read_a_file_that_has_changed():
    pytest.importorskip("distributed")
    with runner.local_cluster(1) as cluster, cluster.get_client() as client:
        victims = list(client.run(os.getpid).values())

        def disturb(line):
            if victims and line.startswith("Ranked 0 "):
                day(9, 200).write_parquet("logs/001.parquet")
                os.kill(victims.pop(), signal.SIGKILL)

        with pytest.raises(ValueError, match=r"001\.parquet changed"):
            nightly(state_dir=None, client=client, progress=disturb)


@pytest.mark.slow
def test_a_corrected_reader_reads_the_files_again(monkeypatch):
    nightly()
    monkeypatch.setattr(folder, "READER", "99")
    assert names(nightly().read) == [0, 1, 2]


@pytest.mark.slow
def test_python_and_the_command_share_their_states():
    nightly(metrics=["roc_auc"])
    assert "Read 0 " in run("binary", "logs", *FLAGS, "--metrics", "roc_auc", "--state-dir", "states").stderr


@pytest.mark.slow
def test_wide_bounds_and_absent_labels_get_a_note():
    assert nightly().notes == []
    rows = day(3, 100_000)
    rows.with_columns(s=pl.when(pl.col("w") < 0.3).then(0.6137).otherwise("s")).write_parquet("logs/003.parquet")
    assert nightly().notes == []
    # The cell that holds the pile is undivided in this file's state.
    day(4, 300_000).write_parquet("logs/004.parquet")
    assert "bounds of roc_auc" in nightly().notes[0]
    day(0).with_columns(y=None).write_parquet("empty.parquet")
    assert "nothing to measure" in pm.evaluate_files("empty.parquet", "binary", "y", "s").notes[0]


@pytest.mark.slow
def test_the_runs_of_a_killed_process_are_deleted_by_the_next(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    monkeypatch.setattr(tempfile, "tempdir", None)
    script = (
        "import os, plmetrics as pm; from plmetrics.batch import exact; exact.RANGE_ROWS = 100; "
        "pm.evaluate_files('logs', 'binary', 'y', 's', "
        "progress=lambda line: line.startswith('Ranked') and os.kill(os.getpid(), 9))"
    )
    subprocess.run([sys.executable, "-c", script], check=False)
    assert list(Path("temporary").glob("*/*.parquet"))
    with runner.here() as living:
        nightly(state_dir=None)
        assert [one.name for one in Path("temporary").iterdir()] == [Path(living.spill).name]
