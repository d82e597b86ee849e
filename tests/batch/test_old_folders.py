"""A state folder of release 0.1.0 is reused where it lies."""

import hashlib
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pytest
from released import cases
from released.stored import FIXTURES, assert_table, expected

import plmetrics as pm
from plmetrics.batch import folder
from plmetrics.batch.folder import Folder
from plmetrics.batch.places import Disk
from plmetrics.batch.tasks import Job
from plmetrics.files.agreeing import Evidence
from plmetrics.files.log import Log
from plmetrics.states.specification import Specification


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def digest(*facts):
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def stamp(path):
    found = Path(path).stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def as_released(job, states, text=()):
    """The folder that 0.1.0 would hold, given each file's state as bytes. This is a frozen copy of its naming."""
    Path("states").mkdir()
    files, shared = {}, digest(job, [], sorted(text))
    for path, content in states.items():
        real = str(Path(path).resolve())
        state = Path("states", f"file-{digest(shared, real, [], stamp(path))}.parquet")
        state.write_bytes(content)
        files[real] = {"stamp": stamp(path), "state": state.name, "written": stamp(state), "wide": []}
    content = {"job": job, "files": files, "widened": [], "text": dict.fromkeys(text, real)}
    record = {"format": "plmetrics.states", "version": 1, "digest": digest(content), "content": content}
    Path("states/_manifest.json").write_text(json.dumps(record))


def test_no_file_is_read_again_and_a_new_one_is_read_alone():
    shutil.copytree(FIXTURES / "folder" / "logs", "logs")
    then = json.loads((FIXTURES / "folder" / "states" / "_manifest.json").read_text())["content"]
    saved = {
        Path("logs", Path(path).name): FIXTURES / "folder/states" / one["state"] for path, one in then["files"].items()
    }
    as_released(then["job"], {path: state.read_bytes() for path, state in saved.items()})

    def nightly():
        return pm.evaluate_files("logs", "binary", "y", "score", state_dir="states", **cases.FOLDER_JOB)

    for _ in range(2):
        found = nightly()
        assert found.read == []
        assert_table(found.table, expected("folder"))
    shutil.copy("logs/0.parquet", "logs/3.parquet")
    found = nightly()
    assert found.read == ["logs/3.parquet"]
    assert (found.table["n"] + found.table["n_missing"]).sum() == pl.read_parquet("logs").height


@pytest.mark.parametrize(
    ("cells", "then", "text", "read", "keys"),
    [
        (["yes", "2"], [True, 2], [], [0, 1], ["2", "yes"]),
        (["NA", "46"], ["NA", "46"], ["g"], [0, 1], [None, 46]),
        (["7", "a"], ["7", "a"], ["g"], [0, 1], ["7", "a"]),
        (["", "a"], [None, "a"], [], [0, 1], [None, "a"]),
    ],
)
@pytest.mark.slow
def test_states_of_text_files_are_made_again(cells, then, text, read, keys):
    states = {}
    for at, (cell, key) in enumerate(zip(cells, then, strict=True)):
        Path(f"{at}.csv").write_text(f"g,y,s\n{cell},1,0.5\n")
        pl.DataFrame({"g": [key], "y": 1, "s": 0.5}).eval.state("binary", "y", "s", by="g").save("state")
        states[f"{at}.csv"] = Path("state").read_bytes()
    pm.evaluate_files("*.csv", "binary", "y", "s", by="g", state_dir="other")
    as_released(Folder(Disk(Path("other"))).manifest().job, states, text)
    found = pm.evaluate_files("*.csv", "binary", "y", "s", by="g", state_dir="states")
    assert (found.read, found.table["g"].to_list()) == ([f"{at}.csv" for at in read], keys)


@pytest.mark.slow
def test_a_repeated_header_leaves_the_states_and_parquet_beside_it_is_reused():
    rows = pl.DataFrame({"y": ["oak", "y", "elm"], "g": ["oak", "g", "elm"]})
    rows.write_csv("a.csv")
    rows.head(1).write_parquet("b.parquet")
    states = {}
    for path, then in (("a.csv", rows), ("b.parquet", rows.head(1))):
        then.eval.state("multiclass", "y", y_pred="g").save("state")
        states[path] = Path("state").read_bytes()

    def nightly(place):
        return pm.evaluate_files(list(states), "multiclass", y_true="y", y_pred="g", state_dir=place)

    nightly("other")
    as_released(Folder(Disk(Path("other"))).manifest().job, states)
    for read in (["a.csv"], []):
        found = nightly("states")
        assert (found.read, found.table.select("n", "accuracy").row(0)) == (read, (3, 1.0))


def test_a_job_with_late_labels_and_options_keeps_the_hash_that_the_release_gave_it(monkeypatch):
    Path("log.csv").write_text("g,y,s,t,id\na,1,0.9,2026-01-01,1\n")
    Path("late.csv").write_text("id,y\n1,0\n")
    hashes, identity = [], folder.identity
    monkeypatch.setattr(folder, "identity", lambda job: hashes.append(identity(replace(job, label_stamps=()))) or "")
    late = {"label_file": "late.csv", "on": "id", "unlabelled": "missing", "pos_label": 1}
    rows = {"where": "g = 'a'", "read_options": {"date_order": "dmy"}, "weight": "id"}
    pm.evaluate_files("log.csv", "binary", "y", "s", by="g", time="t", every="1d", state_dir="states", **late, **rows)
    assert hashes == ["1dd6011bad6a5b490db0ec519bef8809"]


def test_a_new_field_of_a_log_counts_only_where_it_is_set():
    @dataclass(frozen=True)
    class Later(Log):
        more: str | None = None

    logs = Log(("a",)), Later(("a",)), Later(("a",), more="x")
    now, unset, used = (folder.identity(Job(log, Specification("binary", {}, False))) for log in logs)
    assert now == unset != used


def test_a_manifest_of_format_2_keeps_what_each_file_showed():
    Path("states").mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "manifest_v2.json", "states/_manifest.json")
    files = Folder(Disk(Path("states"))).manifest().files
    assert files["/logs/a.csv"].columns["t"] == Evidence(None, ["2026-04-03T09:00Z"], ["."])
    assert files["/logs/b.parquet"].columns["t"].dtype == pl.Datetime("ms", "Asia/Tokyo")
    assert files["/logs/b.parquet"].used["t"] == (pl.Datetime("us", "UTC"), "")
