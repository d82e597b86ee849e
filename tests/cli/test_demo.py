import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from plmetrics.cli import demo


def command(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "plmetrics", *arguments], cwd=cwd, capture_output=True, text=True)


def test_the_log_depends_only_on_the_seed():
    assert_frame_equal(demo.make_log(1000, 3), demo.make_log(1000, 3))
    assert not demo.make_log(1000, 3).equals(demo.make_log(1000, 4))


@pytest.mark.slow
def test_only_the_decaying_segment_is_flagged(tmp_path):
    demo.make_log(120_000, 0).write_parquet(path := tmp_path / "log.parquet")
    weekly = demo.weekly(path)
    assert weekly.height == len(demo.SEGMENTS) * demo.WEEKS
    assert set(weekly.filter(pl.col("band") != "ok")["segment"]) == {demo.DECAYING}
    worst = weekly.sort("roc_auc").row(0, named=True)
    rows = pl.read_parquet(path).filter(pl.col("ts") >= worst["week"], segment=demo.DECAYING)
    assert worst["roc_auc"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]), rel=1e-12)


@pytest.mark.slow
def test_the_command_prints_a_table_that_fits_a_terminal(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "stability_index" in done.stdout
    assert "act" in done.stdout.split()
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "Degraded." in done.stdout
    assert f"In segment = {demo.DECAYING}, roc_auc went from" in done.stdout
    story = ["Pass.", "the estimated roc_auc went", "Degraded.", "the mix of customer", "AND system = 'android'"]
    places = [" ".join(done.stdout.split()).index(words) for words in story]
    assert places == sorted(places)
    folder = tmp_path / "plmetrics-demo"
    assert sorted(path.name for path in folder.iterdir()) == ["log.parquet", "monitor.toml", "report.html"]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("<h2>Degraded</h2>", "Mix or performance", "Where roc_auc worsened most"))


@pytest.mark.slow
def test_without_the_plot_extra_there_is_still_a_verdict(tmp_path):
    script = "import sys; sys.modules['altair'] = None; from plmetrics.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Degraded." in done.stdout
    assert 'pip install ".[plot]"' in done.stdout
    assert not (tmp_path / "plmetrics-demo" / "report.html").exists()


@pytest.mark.slow
def test_rules_of_the_user_are_kept(tmp_path):
    (tmp_path / "monitor.toml").write_text("# mine")
    done = command("demo", "--folder", ".", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "monitor.toml").read_text()) == (2, "# mine")
    assert not (tmp_path / "log.parquet").exists()


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").write_text("a file")
    done = command("demo", "--folder", "taken", cwd=tmp_path)
    assert done.returncode == 2
    assert "--folder" in done.stderr
    assert "Traceback" not in done.stderr
