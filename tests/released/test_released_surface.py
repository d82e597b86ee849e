"""The public surface of release 0.1.0 may grow, and may change in no other way."""

import copy
import pickle

import polars as pl
import pytest

import plmetrics as pm
from plmetrics.cli import app

from . import cases, surface
from .stored import FIXTURES, assert_same, assert_table, command, expected, plain

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")


def keeps(now, then):
    """Whether the old parameters are as they were and in their order, and no old call meets a new one."""
    if now is None or then is None:
        return now is then
    names = {parameter[0] for parameter in then}
    positional = [parameter for parameter in then if parameter[1] in POSITIONAL]
    return (
        [parameter for parameter in now if parameter[0] in names] == then
        and now[: len(positional)] == positional
        and all(default or kind.startswith("VAR") for name, kind, *default in now if name not in names)
    )


def test_every_name_keeps_its_parameters():
    now = surface.signatures()
    then = expected("signatures")
    assert [name for name in then if name not in now] == []
    assert {name: now[name] for name in then if not keeps(now[name], then[name])} == {}


@pytest.mark.parametrize(
    ("now", "allowed"),
    [
        (lambda a, b=1, *, new=None, c=2, d=3: None, True),
        (lambda a, b=1, new=None, *, c=2, d=3: None, True),
        (lambda a, new=None, b=1, *, c=2, d=3: None, False),
        (lambda a, b=1, *, new, c=2, d=3: None, False),
        (lambda a, b=1, *, d=3, c=2: None, False),
        (lambda a, b=0, *, c=2, d=3: None, False),
        (lambda a, *, b=1, c=2, d=3: None, False),
        (lambda a, b=1, *, c=2: None, False),
    ],
)
def test_only_growth_of_a_signature_passes(now, allowed):
    assert keeps(surface.parameters(now), surface.parameters(lambda a, b=1, *, c=2, d=3: None)) is allowed


def test_every_command_keeps_its_arguments_and_flags():
    now, then = surface.commands(app.commands()), expected("commands")
    # A flag may come to take several values.
    kept = {name: {**now[name], "many": now[name]["many"] and was["many"]} for name, was in then.items()}
    assert kept == then
    old = {name.split()[0] for name in then}
    assert [name for name in now.keys() - then.keys() if name.split()[0] in old and now[name]["required"]] == []


@pytest.mark.parametrize("name", surface.TABLES)
def test_a_table_keeps_its_columns(name):
    assert_same(surface.columns(surface.TABLES[name]()), expected("columns")[name])


@pytest.mark.parametrize("name", surface.OUTPUTS)
def test_a_command_keeps_its_columns(name):
    assert_same(surface.output(name), expected("outputs")[name])


def test_sql_keeps_its_functions():
    for name, then in expected("sql").items():
        assert surface.sql_columns(then["call"]) == then["columns"], name


@pytest.mark.parametrize("name", surface.ERRORS)
def test_an_error_is_caught_as_before(name):
    assert set(expected("errors")[name]) <= set(surface.catchable(surface.raised(name)))


def test_splits_give_pairs():
    rows = cases.rows()
    pairs, validator = list(pm.folds(rows, "times")), pm.cv(rows, "times")
    assert len(pairs) == validator.get_n_splits() == 4
    for fold, ((train, test), (inside, held)) in enumerate(zip(pairs, validator.split(rows), strict=True)):
        assert isinstance(train, pl.LazyFrame)
        assert test.collect()["id"].to_list() == held.tolist() == rows.filter(times=fold)["id"].to_list()
        assert train.collect()["id"].to_list() == inside.tolist()


@pytest.mark.parametrize(
    "again", [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy], ids=["pickle", "copy"]
)
def test_objects_survive_a_round_trip(again):
    rows, frozen = cases.rows(), cases.reference("full")
    assert again(frozen).to_json() == frozen.to_json()
    assert_table(again(cases.STATES[0].load()).finish(), expected("states")[cases.STATES[0].name]["finished"])
    metric = pm.metric("fbeta", beta=2, alias="f2")
    assert_table(rows.eval.binary(*cases.YS, metrics=again(metric)), plain(rows.eval.binary(*cases.YS, metrics=metric)))
    verdict = pm.check(FIXTURES / "rules" / "stale.toml", as_of="2026-06-01")
    assert again(verdict).to_json() == verdict.to_json()
    result = pm.evaluate_files(surface.LOG, "regression", *cases.NUMBERS, metrics="mae")
    assert again(result).table.equals(result.table)
    assert again(pm.cv(rows, "times")).get_n_splits() == 4


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--help"], 0),
        (["binary", "-h"], 0),
        (["--version"], 0),
        (["regression", surface.LOG, "--truth", "amount", "--pred", "forecast"], 0),
        (["absent"], 2),
        (["binary", surface.LOG, "--absent"], 2),
        (["binary", surface.LOG], 2),
        (["binary", surface.LOG, "--truth", "y", "--score", "absent"], 2),
        (["binary", surface.LOG, "--truth", "y", "--score", "score", "--where", "id < 0"], 2),
        (["binary", FIXTURES / "absent.parquet", "--truth", "y", "--score", "score"], 2),
        (["check", FIXTURES / "absent.toml"], 2),
        (["check", FIXTURES / "rules" / "positives.csv"], 2),
    ],
)
def test_exit_codes(arguments, code):
    """Those of the verdicts are tested with the rule files. Only a result goes to stdout."""
    found, out = command(*arguments)
    assert (found, bool(out)) == (code, code == 0)


def test_an_interrupt_exits_with_130(monkeypatch):
    class Interrupted:
        def __getattr__(self, name):
            raise KeyboardInterrupt

    monkeypatch.setattr("sys.stdin", Interrupted())
    assert command("binary", "-", "--truth", "y", "--score", "score") == (130, "")
