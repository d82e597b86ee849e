import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from plmetrics.jobs import demo


def command(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "plmetrics", *arguments], cwd=cwd, capture_output=True, text=True)


def test_the_log_depends_only_on_the_seed():
    assert_frame_equal(demo.make_log(1000, 3), demo.make_log(1000, 3))
    assert not demo.make_log(1000, 3).equals(demo.make_log(1000, 4))


def test_only_the_decaying_segment_is_flagged(tmp_path):
    result = demo.run(tmp_path, rows=120_000, seed=0)
    assert result.weekly.height == len(demo.SEGMENTS) * demo.WEEKS
    assert set(result.weekly.filter(pl.col("band") != "ok")["segment"]) == {demo.DECAYING}
    worst = result.weekly.sort("roc_auc").row(0, named=True)
    rows = pl.read_parquet(result.path).filter(pl.col("ts") >= worst["week"], segment=demo.DECAYING)
    assert worst["roc_auc"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]), rel=1e-12)


def test_the_command_prints_a_table_that_fits_a_terminal(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "stability_index" in done.stdout
    assert "act" in done.stdout.split()
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert [path.name for path in (tmp_path / "plmetrics-demo").iterdir()] == ["log.parquet"]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").write_text("a file")
    done = command("demo", "--folder", "taken", cwd=tmp_path)
    assert done.returncode == 2
    assert "--folder" in done.stderr
    assert "Traceback" not in done.stderr
