"""Nightly jobs with their logs and states in an object store."""

import re
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import call
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import plmetrics as pm
from plmetrics.batch import tasks
from plmetrics.files import scratch

pytestmark = pytest.mark.slow
PAGE = Path(__file__).parents[2] / "docs" / "batch.md"
KILLED_AFTER_A_STATE = """
import os, sys
from plmetrics.cli.app import commands
from plmetrics.core import store
write = store.write
store.write = lambda *arguments: (write(*arguments), os.kill(os.getpid(), 9))
commands()(sys.argv[1:])
"""


def day(number):
    rng = np.random.default_rng(number)
    label = rng.integers(2, size=60)
    score = (10 + 20 * label + rng.integers(60, size=60)) / 100
    return pl.DataFrame({"id": number * 100 + np.arange(60), "shop": ["a", "b"] * 30, "label": label, "score": score})


class Lake:
    def __init__(self, s3, bucket):
        self.s3, self.bucket, self.days = s3, bucket, {}

    def url(self, number):
        return f"{self.bucket}/logs/{number}.csv"

    def put(self, number, rows=None):
        self.days[number] = day(number) if rows is None else rows
        self.s3.put(self.url(number), self.days[number].write_csv().encode())

    def run(self, states="states", **options):
        """A run, which must give the AUC of the rows that were there when it started."""
        rows = pl.concat(self.days.values())
        found = pm.evaluate_files(
            f"{self.bucket}/logs", "binary", "label", "score", state_dir=f"{self.bucket}/{states}", **options
        )
        expected = len(rows), pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=1e-12)
        assert found.table.select("n", "roc_auc").row(0) == expected
        return found


@pytest.fixture
def lake(s3, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Lake(s3, bucket)
    for number in (1, 2, 3):
        made.put(number)
    yield made
    assert list(tmp_path.iterdir()) == []


def once(start, action):
    """A progress callback that acts at the first line that starts so."""
    waiting = [action]
    return lambda line: line.startswith(start) and waiting and waiting.pop()()


def test_three_nights_of_the_job_in_the_docs(s3, bucket):
    job = re.search(r"plmetrics (binary s3://lake.*?)```", PAGE.read_text("utf-8"), re.S)[1]
    arguments = shlex.split(job.replace("\\\n", "").replace("s3://lake", bucket))
    days = {}

    def arrive(number, rows):
        days[number] = rows
        s3.put(f"{bucket}/logs/{number}.csv", rows.drop("label").write_csv().encode())
        s3.put(f"{bucket}/labels/{number}.csv", rows.select("id", "label").write_csv().encode())

    def night(read):
        done = call(*arguments)
        assert done.returncode == 0, done.stderr
        assert f"Read {read} of the files" in done.stderr
        fresh = pl.concat(days.values()).eval.binary("label", "score", by="shop", metrics=["recall", "roc_auc"])
        assert_frame_equal(pl.read_parquet(s3.get(arguments[-1])).select(fresh.columns), fresh)

    for number in (1, 2):
        arrive(number, day(number))
    night(read=2)
    days[5] = day(5).with_columns(label=pl.lit(None, pl.Int64))
    s3.put(f"{bucket}/logs/5.csv", day(5).drop("label").write_csv().encode())
    night(read=1)
    arrive(1, day(1).with_columns(label=1 - pl.col("label")))
    night(read=3)
    for number in (3, 4):
        arrive(number, day(number))
    before = s3.get(arguments[-1])
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_A_STATE, *arguments]).returncode == -signal.SIGKILL
    assert s3.get(arguments[-1]) == before
    night(read=4)
    assert len(s3.list(f"{bucket}/states/")) == 5 + 2


@pytest.mark.parametrize("states", ["states", "logs/states/"])
def test_a_rerun_fetches_only_what_changed(lake, s3, states):
    assert len(lake.run(states).read) == 3
    lake.put(4)
    lake.put(2, day(2).with_columns(label=1 - pl.col("label")))  # The same size.
    s3.delete(lake.url(1))
    del lake.days[1]
    s3.requests()
    found = lake.run(states)
    assert (found.read, found.reused, found.removed) == ([lake.url(2), lake.url(4)], [lake.url(3)], [lake.url(1)])
    assert sorted(line[-5:] for line in s3.requests() if line.endswith(".csv")) == ["2.csv", "4.csv"]
    assert lake.run(states).read == []
    assert [line for line in s3.requests() if re.search(r"\.csv|file-", line)] == []


@pytest.mark.parametrize("moment", ["Read 1 of", "Read 3 of"])
def test_a_run_that_overtakes_another_loses_nothing(lake, moment):
    def overtake():
        lake.put(4)
        lake.run()

    lake.run(progress=once(moment, overtake))
    assert len(lake.days) == 4
    assert lake.run().read == []


def test_states_that_another_job_deletes_or_that_are_damaged_are_rebuilt(lake, s3, bucket):
    lake.run()
    other = partial(lake.run, threshold=0.3)
    s3.put(s3.list(f"{bucket}/states/file-")[0], b"cut")
    assert len(lake.run().read) == 1
    s3.delete(s3.list(f"{bucket}/states/merged-")[0])
    assert len(lake.run(progress=once("Merged 1 of", other)).read) == 2
    lake.run()


def test_an_object_that_changes_after_the_listing_stops_the_run(lake):
    with pytest.raises(ValueError, match=r"3\.csv changed during the run"):
        lake.run(progress=once("Checked 0 of", lambda: lake.put(3, day(9))))
    lake.run()


def test_a_server_that_stops_is_no_bad_file(lake, s3, monkeypatch):
    from obstore import store

    monkeypatch.setattr(store, "from_url", partial(store.from_url, retry_config={"max_retries": 1}))
    for moment, verb in (("Checked 1 of", "read"), ("Read 1 of", "write")):
        with pytest.raises(OSError, match=f"Cannot {verb} s3://"):
            lake.run(progress=once(moment, s3.stop), skip_bad_files=True)
        s3.start()
    assert len(lake.run().reused) == 1


def test_large_objects_do_not_pile_up(lake, monkeypatch):
    monkeypatch.setattr(tasks, "_LARGE_BYTES", 0)
    for number in range(4, 9):
        lake.put(number)
    folder, counts = scratch.new_file().parent, []
    before = set(folder.iterdir())
    lake.run(progress=lambda _: counts.append(len(set(folder.iterdir()) - before)))
    assert max(counts) <= 3
    assert set(folder.iterdir()) == before
