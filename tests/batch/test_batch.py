"""Files evaluated one at a time give the table of all their rows, whatever happens between and during runs."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import COMMAND, refusal, run, table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from support import CHANCES, GRADES, log, uses

import plmetrics as pm
from plmetrics.batch import exact, tasks
from plmetrics.cli import evaluation
from plmetrics.core.registry import REGISTRY
from plmetrics.files.log import Log
from plmetrics.files.request import Request
from plmetrics.states import contents

FLAGS = ("--truth", "y", "--score", "s", "--by", "g")


def day(i, rows=300):
    rng = np.random.default_rng(i)
    y = rng.integers(0, 2, rows)
    columns = {"id": np.arange(rows) + i * rows, "g": rng.choice(["a", "b"], rows), "y": y}
    return pl.DataFrame({**columns, "s": 1 / (1 + np.exp(-y - rng.normal(size=rows))), "w": rng.random(rows)})


def write(*days, **options):
    for i in days:
        day(i, **options).write_parquet(f"logs/{i:03}.parquet")


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    write(0, 1, 2)


def nightly(**options):
    return pm.evaluate_files("logs", "binary", "y", "s", **{"by": "g", "state_dir": "states", **options})


def names(paths):
    return [int(Path(path).stem) for path in paths]


def is_right(found, rows=None, **options):
    whole = (pm.scan("logs") if rows is None else rows.lazy()).eval.binary("y", "s", **{"by": "g", **options}).collect()
    assert_frame_equal(found.select(whole.columns), whole, rel_tol=1e-10, check_dtypes=False)


@pytest.mark.slow
def test_a_rerun_reads_only_what_is_new_or_changed():
    assert names(nightly().read) == [0, 1, 2]
    again = nightly()
    assert (again.read, names(again.reused)) == ([], [0, 1, 2])
    write(3)
    assert names(nightly().read) == [3]
    Path("logs/000.parquet").unlink()
    day(9).write_parquet("logs/001.parquet")
    last = nightly()
    assert [names(paths) for paths in (last.read, last.reused, last.removed)] == [[1], [2, 3], [0]]
    is_right(last.table)
    assert len(list(Path("states").glob("*.parquet"))) == 4


@pytest.mark.slow
def test_a_change_that_keeps_the_size_and_time_is_seen():
    file = Path("logs/003.csv")
    file.write_text("id,g,y,s,w\n1,a,1,0.25,1\n")
    before = file.stat()
    nightly()
    file.write_text("id,g,y,s,w\n1,a,0,0.25,1\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    is_right(nightly().table)


@pytest.mark.slow
def test_a_changed_specification_or_label_file_leaves_nothing_stale():
    rows = pl.read_parquet("logs")
    nightly()
    is_right(nightly(threshold=0.7).table, threshold=0.7)
    is_right(nightly(threshold=0.7, where="w > 0.5").table, rows.filter(pl.col("w") > 0.5), threshold=0.7)
    for i in range(3):
        day(i).drop("y").write_parquet(f"logs/{i:03}.parquet")
    for known in (400, 800):
        rows.head(known).select("id", "y").write_csv("late.csv")
        found = nightly(label_file="late.csv", on="id").table
        is_right(found, rows.with_columns(y=pl.when(pl.col("id") < known).then("y")))


@pytest.mark.slow
@pytest.mark.parametrize("state_dir", ["states", None])
def test_files_that_differ_are_read_as_they_would_be_together(state_dir):
    day(3).with_columns(s=pl.lit(0.7, pl.Float32), y=pl.col("y") == 1).write_parquet("logs/003.parquet")
    day(4).with_columns(g=7).write_csv("logs/004.csv")
    day(5).with_columns(y=None).write_csv("logs/005.csv")
    day(6).clear().write_csv("logs/006.csv")
    rows = pl.concat(
        [
            day(0),
            day(1),
            day(2),
            day(3).with_columns(s=float(np.float32(0.7))),
            day(4).with_columns(g=pl.lit("7")),
            day(5).with_columns(y=None),
        ],
        how="vertical_relaxed",
    )
    found = nightly(threshold=0.7, state_dir=state_dir)
    is_right(found.table, rows, threshold=0.7)
    assert any("widened" in note for note in found.notes)
    if state_dir:
        assert nightly(threshold=0.7).read == []
        for i in (0, 1, 2, 4, 5, 6):
            next(Path("logs").glob(f"{i:03}.*")).unlink()
        is_right(nightly(threshold=0.7).table, threshold=0.7)


@pytest.mark.slow
def test_a_corrupt_file_is_named_and_the_finished_states_are_kept():
    Path("logs/002.parquet").write_bytes(Path("logs/002.parquet").read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"002\.parquet"):
        nightly()
    skipping = nightly(skip_bad_files=True)
    assert (skipping.read, names(skipping.skipped)) == ([], [2])
    is_right(skipping.table, pl.concat([day(0), day(1)]))
    write(2)
    assert names(nightly().read) == [2]
    with pytest.raises(ValueError, match="No file matches"):
        pm.evaluate_files("logs/*.csv", "binary", "y", "s", state_dir="states")


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["file-*", "merged-*", "_manifest.json"])
def test_damage_in_the_folder_is_mended(pattern):
    nightly()
    for file in Path("states").glob(pattern):
        content = file.read_bytes()
        file.write_bytes(content[:200] + b"12345678" + content[208:])
    found = nightly()
    assert len(found.read) == (3 if pattern == "file-*" else 0)
    is_right(found.table)


def test_a_newer_folder_is_refused_and_left_alone():
    nightly()
    manifest = Path("states/_manifest.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        nightly()
    assert len(list(Path("states").glob("*.parquet"))) == 4


def test_a_manifest_of_format_1_names_the_files_that_are_gone():
    Path("states").mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "manifest_v1.json", "states/_manifest.json")
    assert nightly().removed == ["/logs/monday.parquet"]


def test_states_inside_the_log_folder_are_not_data():
    for _ in range(2):
        found = nightly(state_dir="logs/states")
    is_right(found.table, pl.concat(map(day, range(3))))


@pytest.mark.slow
def test_a_full_disk_loses_nothing(monkeypatch):
    nightly()
    write(3, 4)
    real = os.fsync
    for allowed in range(3):
        calls = iter(range(allowed))
        with monkeypatch.context() as patch:

            def fsync(file, calls=calls):
                if next(calls, None) is None:
                    raise OSError(28, "No space left on device")
                real(file)

            patch.setattr(os, "fsync", fsync)
            with pytest.raises(OSError, match="No space left"):
                nightly()
    is_right(nightly().table)


@pytest.mark.slow
def test_a_killed_run_resumes_and_two_at_once_agree():
    write(*range(3, 40), rows=100)
    command = [COMMAND, "binary", "logs", *FLAGS, "--state-dir", "states", "--format", "csv"]
    for finished in (2, 12):
        with subprocess.Popen(command) as process:
            while len(list(Path().glob("states/file-*"))) < finished and process.poll() is None:
                time.sleep(0.005)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    kept = len(list(Path().glob("states/file-*")))
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    outputs = [process.communicate() for process in both]
    for printed, _ in outputs:
        is_right(pl.read_csv(printed))
    notes = b"".join(notes for _, notes in outputs).decode()
    assert f"Read {40 - kept} " in notes
    assert "Read 0 " in notes


RANKED = [use for name, metric in REGISTRY.items() if metric.task == "ranking" for use in uses(name, True)]


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(exact, "RANGE_ROWS", 25)
    monkeypatch.setattr(exact, "_ROW_GROUP", 10)
    monkeypatch.setattr(contents, "CHUNK_ROWS", 50)


@pytest.mark.parametrize("options", [{}, {"by": "group", "weight": "weight"}, {"by": "guess", "weight": "huge"}])
@pytest.mark.slow
def test_every_rank_metric_is_exact_one_range_at_a_time(options, small_ranges):
    rows = log().with_columns(huge=pl.col("weight") * 1e190)
    rows.head(70).write_parquet("a.parquet")
    rows.slice(70).write_parquet("b.parquet")
    for name, inputs, more in [
        ("binary", ("label", "score"), {}),
        ("multiclass", ("grade", CHANCES), {"labels": GRADES}),
    ]:
        chosen = [use for use in RANKED if use.inputs == inputs and use.options.get("kernel") != "native"]
        given = {"metrics": [pm.metric(use.name, alias=str(use), **use.options) for use in chosen], **options, **more}
        found = pm.evaluate_files("?.parquet", name, inputs[0], y_score=inputs[1], **given).table
        assert_frame_equal(found, getattr(rows.eval, name)(inputs[0], y_score=inputs[1], **given), rel_tol=1e-10)


@pytest.mark.parametrize("score", [pl.col("s"), pl.col("s") ** 200, pl.col("s").clip(0.7), pl.lit(0.5)])
@pytest.mark.slow
def test_skewed_and_tied_scores_fill_no_range_and_keep_their_interval(score, small_ranges, monkeypatch):
    sizes, assemble = [], exact._assemble
    monkeypatch.setattr(exact, "_assemble", lambda *given: sizes.append(sum(map(len, given[3:]))) or assemble(*given))
    rows = day(0).with_columns(s=score)
    rows.write_parquet("a.parquet")
    found = pm.evaluate_files("a.parquet", "binary", "y", "s", metrics=["roc_auc", "gini"], ci=0.9).table
    assert found["roc_auc"][0] == pytest.approx(sk.roc_auc_score(rows["y"], rows["s"]), rel=1e-12)
    assert_frame_equal(found, rows.eval.binary("y", "s", metrics=["roc_auc", "gini"], ci=0.9), rel_tol=1e-9)
    assert max(sizes) <= 40


@pytest.mark.parametrize("room", [0, 400, 10**6])
@pytest.mark.parametrize("score", [pl.col("s").round(2), (pl.col("s") - 0.5) * np.inf, pl.col("s") - 0.5])
@pytest.mark.slow
def test_scores_may_be_held_or_written_or_both(room, score, small_ranges, monkeypatch):
    monkeypatch.setattr("plmetrics.batch.run.room_for", lambda _: room)
    monkeypatch.setattr(contents, "CHUNK_ROWS", 300)
    monkeypatch.setattr(exact, "_GLANCE_ROWS", 40)
    written, run = [], exact._run
    monkeypatch.setattr(exact, "_run", lambda rows: written.append(rows.height) or run(rows))
    frames = [day(i).with_columns(s=score) for i in range(3)]
    for i, frame in enumerate(frames):
        frame.write_parquet(f"logs/{i:03}.parquet")
    found = nightly(state_dir=None, metrics="roc_auc", weight="w").table
    for g, value in found.select("g", "roc_auc").rows():
        own = pl.concat(frames).filter(g=g)
        assert value == pytest.approx(sk.roc_auc_score(own["y"], own["s"].rank(), sample_weight=own["w"]), rel=1e-12)
    assert sum(written) == {0: 900, 400: 600}.get(room, 0)


@pytest.mark.slow
def test_the_command_ranks_a_long_log_in_ranges_unless_a_metric_cannot(small_ranges, monkeypatch):
    monkeypatch.setattr(evaluation, "LONG_ROWS", 100)
    for options, ranged in [({}, True), ({"ci": 0.9}, True), ({"ci": 0.9, "metrics": "ks", "resamples": 10}, False)]:
        said = []
        found = evaluation.evaluate(
            Log(("logs",)),
            Request("binary", {"y_true": "y", "y_score": "s", "by": ["g"], **options}),
            progress=said.append,
        )
        is_right(found.table, **options)
        assert any("score ranges" in line for line in said) == ranged


PLUGIN = """
import plmetrics as pm

@pm.define_metric(direction="higher", version=3)
def threat(tp, fp, fn):
    return tp / (tp + fp + fn)
"""


@pytest.mark.slow
def test_the_command_takes_states_workers_and_plugins():
    Path("own.py").write_text(PLUGIN)
    flags = ("binary", "logs", *FLAGS, "--metrics", "threat,roc_auc")
    assert "no metric 'threat'" in refusal(*flags, "--state-dir", "states")
    found = table(*flags, "--plugin", "own", "--state-dir", "states", "--workers", "2", by=run)
    rows = pl.read_parquet("logs").filter(g="a")
    assert found["threat"][0] == pytest.approx(sk.jaccard_score(rows["y"], rows["s"] >= 0.5))
    assert found["roc_auc_min"][0] == pytest.approx(sk.roc_auc_score(rows["y"], rows["s"]))
    with pytest.raises(ValueError, match="not defined in this process"):
        pm.State.load(next(Path("states").glob("merged-*"))).finish()
    write(3)
    assert "003.parquet" in run(*flags, "--plugin", "own", "--state-dir", "states").stderr
    assert "spearman needs all the rows" in refusal(
        "regression", "logs", "--truth", "w", "--pred", "s", "--metrics", "spearman", "--workers", "2"
    )


@pytest.mark.slow
def test_a_cluster_stays_on_loopback_and_survives_a_killed_worker(monkeypatch):
    psutil = pytest.importorskip("psutil")
    from plmetrics.batch.runner import local_cluster

    write(*range(3, 12))
    day(12, rows=1000).write_parquet("logs/012.parquet", row_group_size=100)
    Path("logs/013.parquet").write_text("PAR1 no")
    monkeypatch.setattr(tasks, "TASK_ROWS", 300)
    with local_cluster(2) as cluster, cluster.get_client() as client:
        first = set(client.run(os.getpid).values())
        processes = [psutil.Process(), *map(psutil.Process, first)]
        listening = {one.laddr.ip for p in processes for one in p.net_connections() if one.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        victims = sorted(first)

        def kill(line):
            if victims and line.startswith(("Read 6 ", "Ranked 0 ")):
                os.kill(victims.pop(), signal.SIGKILL)

        found = nightly(state_dir=None, client=client, weight="w", progress=kill, skip_bad_files=True)
        assert victims == []
        assert names(found.skipped) == [13]
        Path("logs/013.parquet").unlink()
        is_right(found.table, weight="w")
        is_right(nightly(client=cluster.scheduler_address).table)
    assert os.environ.get("POLARS_MAX_THREADS") is None
