"""A state's terms are found by name, so no change in the order of a formula can swap them."""

import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import log, uses
from test_states import IN_SUMMARIES, NEED_ROWS, stored_rows, stored_tables, summary_of

import plmetrics as pm
from plmetrics.core.registry import BUILT_IN, REGISTRY
from plmetrics.metrics.rates import rate
from plmetrics.tables.catalogue import TABLES

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = pl.DataFrame({"y": [1, 1, 1, 0, 1, 0], "p": [1, 1, 1, 1, 0, 0], "c": [1, 1, 2, 2, 3, 3]})


def header(path):
    return json.loads(pl.read_parquet_metadata(path)["plmetrics.state"])


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("binary", {}),
        ("binary", {"ci": 0.9}),
        ("binary", {"ci": 0.9, "cluster": "c"}),
        ("cutoffs", {"thresholds": [1]}),
    ],
)
def test_reordering_a_formula_changes_no_saved_state(table, options, tmp_path):
    pm.define_metric("hit", direction="higher")(lambda tp, fp: tp / (tp + fp))
    ROWS.eval.state(table, "y", "p", metrics="hit", **options).save(tmp_path / "state")
    pm.define_metric("hit", direction="higher")(lambda fp, tp: tp / (tp + fp))
    old = pm.State.load(tmp_path / "state")
    assert old.finish()["hit"].item() == 0.75
    both = old.merge(ROWS.head(5).eval.state(table, "y", "p", metrics="hit", **options))
    whole = getattr(pl.concat([ROWS, ROWS.head(5)]).eval, table)("y", "p", metrics="hit", **options)
    assert_frame_equal(both.finish(), whole)


def test_reordering_a_formula_over_terms_changes_no_saved_state():
    terms = {"total": lambda y, p: y, "rows": lambda y, p: 3 * p}
    pm.define_metric("share", direction="higher", terms=terms)(lambda total, rows: total / rows)
    state = ROWS.eval.state("regression", "y", "p", metrics="share", ci=0.9)
    pm.define_metric("share", direction="higher", terms=terms)(lambda rows, total: total / rows)
    assert state.finish()["share"].item() == 4 / 12
    assert_frame_equal(state.finish(), ROWS.eval.regression("y", "p", metrics="share", ci=0.9))


def test_a_formula_that_reads_a_term_the_state_lacks_is_refused():
    pm.define_metric("own", direction="lower", terms={"a": lambda y, p: y})(lambda a: a)
    state = ROWS.eval.state("regression", "y", "p", metrics="own")
    pm.define_metric("own", direction="lower", terms={"b": lambda y, p: p})(lambda b: b)
    with pytest.raises(ValueError, match="does not hold the terms"):
        state.finish()


@pytest.mark.parametrize("name", ["binary", "binary_with_intervals", "cutoffs"])
def test_format_1_survives_a_release_that_reorders_its_formulas(name, monkeypatch):
    path = FIXTURES / f"state_v1_{name}.parquet"
    before = pm.State.load(path).finish()
    backwards = {
        "precision": lambda c: (1 / (c.fp + c.tp)) * c.tp,
        "tpr": lambda c: (1 / (c.fn + c.tp)) * c.tp,
        "f1": lambda c: (1 / (c.fn + c.fp + 2 * c.tp)) * 2 * c.tp,
    }
    for metric, formula in backwards.items():
        REGISTRY[metric] = replace(BUILT_IN[metric], build=rate.define(formula, "higher", (0, 1), {}).build)
        monkeypatch.setitem(BUILT_IN, metric, REGISTRY[metric])
    assert_frame_equal(pm.State.load(path).finish(), before)
    monkeypatch.undo()


def test_format_1_becomes_format_2_when_saved(tmp_path):
    old = pm.State.load(FIXTURES / "state_v1_binary.parquet")
    old.save(tmp_path / "state")
    assert (header(FIXTURES / "state_v1_binary.parquet")["version"], header(tmp_path / "state")["version"]) == (1, 2)
    assert {"0.tp", "0.fp", "0.fn", "0.tn", "0.n"} <= set(pl.read_parquet_schema(tmp_path / "state"))
    assert_frame_equal(pm.State.load(tmp_path / "state").finish(), old.finish())


@pytest.mark.parametrize("name", stored_tables())
def test_states_of_format_2_finish_and_merge_with_new_ones(name):
    path = FIXTURES / f"state_v2_{name.replace(' ', '_')}.parquet"
    stored, rows = pm.State.load(path), stored_rows()
    table, arguments = name.split()[0], stored._contents.specification.arguments()
    whole = getattr(pl.concat([rows, rows]).eval, table)(**arguments)
    found = stored.merge(rows.eval.state(table, **arguments)).finish()
    assert header(path)["version"] == 2
    assert_frame_equal(found.select(whole.columns), whole, rel_tol=1e-7)


@pytest.mark.parametrize("name", [name for name in IN_SUMMARIES if name not in NEED_ROWS])
def test_no_name_stands_for_two_terms(name):
    for use in uses(name):
        (table, *inputs), options = summary_of(use)
        (ledger,) = TABLES[table].plan(log().lazy(), {**options, "weight": "weight"}, *inputs).needs.values()
        askers = [asker for own in ledger.askers.values() for asker in own]
        assert len(set(askers)) == len(askers)
        assert all(name for _, name in askers)
