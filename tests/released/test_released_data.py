"""References, states, state folders and rule files of release 0.1.0 still give what they gave."""

import json
import shutil

import polars as pl
import pytest

import plmetrics as pm

from . import cases
from .stored import FIXTURES, assert_same, assert_table, command, expected, plain


def each(states):
    return pytest.mark.parametrize("case", states, ids=lambda case: case.name)


@pytest.mark.parametrize("name", cases.REFERENCES)
@pytest.mark.parametrize("route", ["loaded", "saved again", "made anew"])
def test_a_reference_gives_the_same_drift(name, route, tmp_path):
    frozen = cases.reference(name)
    if route == "saved again":
        frozen.save(tmp_path / "again.json")
        frozen = pm.Reference.load(tmp_path / "again.json")
    elif route == "made anew":
        frozen = cases.rows().head(250).eval.reference(**cases.REFERENCES[name])
    for table, found in cases.drift(name, frozen).items():
        assert_table(found, expected("references")[name][table])


@each(cases.STATES)
def test_a_state_finishes_also_once_saved_again(case, tmp_path):
    state, then = case.load(), expected("states")[case.name]["finished"]
    assert_table(state.finish(), then)
    state.save(tmp_path / "again.parquet")
    if (tmp_path / "again.parquet").read_bytes() != case.path.read_bytes():
        assert_table(pm.State.load(tmp_path / "again.parquet").finish(), then)


@pytest.mark.slow
@each(cases.STATES)
def test_a_state_merges_with_a_new_one(case):
    if case.name == "binary_expression" and pl.__version__ != expected("states")["polars"]:
        pytest.skip("An expression's hash holds for one version of Polars.")
    old, new = case.load(), case.state(case.halves()[1])
    # Either may come first, so the cases take turns.
    merged = old.merge(new) if len(case.name) % 2 else new.merge(old)
    assert_table(merged.finish(), expected("states")[case.name]["merged"])


@each([case for case in cases.STATES if case.rollups])
def test_a_state_rolls_up(case):
    for name, how in case.rollups.items():
        assert_table(case.load().rollup(**how).finish(), expected("states")[case.name][name])


def test_the_states_in_a_folder_open_and_merge():
    folder = FIXTURES / "folder" / "states"
    (total,) = folder.glob("merged-*.parquet")
    assert_table(pm.State.load(total).finish(), expected("folder"))
    assert_table(pm.State.merge(*map(pm.State.load, folder.glob("file-*.parquet"))).finish(), expected("folder"))


def test_a_job_runs_on_in_a_copied_folder(tmp_path):
    """A copy has other paths and change times, so its files are read again, and the old states make way."""
    shutil.copytree(FIXTURES / "folder", tmp_path, dirs_exist_ok=True)
    logs, states = tmp_path / "logs", tmp_path / "states"
    for read, reused in ((3, 0), (0, 3)):
        result = pm.evaluate_files(logs, "binary", "y", "score", state_dir=states, **cases.FOLDER_JOB)
        assert_table(result.table, expected("folder"))
        assert (len(result.read), len(result.reused)) == (read, reused)
    assert len(list(states.glob("file-*.parquet"))) == 3


def without_prose(verdict):
    """Sentences may be reworded."""
    findings = [{**one, "message": bool(one["message"])} for one in verdict["findings"]]
    return {**verdict, "summary": None, "reasons": len(verdict["reasons"]), "notes": None, "findings": findings}


@pytest.mark.parametrize(("name", "as_of"), cases.RULES.items())
def test_a_rule_file_gives_the_same_verdict(name, as_of):
    rules, then = FIXTURES / "rules" / f"{name}.toml", expected("verdicts")[name]
    verdict = pm.check(rules, as_of=as_of)
    assert (verdict.status, verdict.exit_code) == (then["json"]["status"], then["json"]["exit_code"])
    assert_same({**plain(verdict.findings), "message": None}, {**then["findings"], "message": None})
    assert_same(without_prose(json.loads(verdict.to_json())), without_prose(then["json"]))
    code, out = command("check", rules, "--format", "json", *(["--as-of", as_of] if as_of else []))
    assert code == then["json"]["exit_code"]
    assert_same(without_prose(json.loads(out)), without_prose(then["json"]))
