"""A failed check says why and where."""

import json
from datetime import date

import polars as pl
import pytest
from monitors import make_log
from polars import col
from sklearn.metrics import roc_auc_score

import plmetrics as pm

LAST = col("week") == 5
BROKEN = make_log(size=1500).with_columns(kind=pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("it's")))
BROKEN = BROKEN.with_columns(s=pl.when(LAST & (col("kind") == "it's")).then(1 - col("s")).otherwise("s"))


def check(log, metric="roc_auc", columns=("s", "x", "kind"), data=(), rule=(), **top):
    watching = {"metric": "missing_share", "columns": columns, "max": 1, "warn": True}
    rules = {
        "data": {"truth": "y", "score": "s", "time": "ts", "every": "1w", **dict(data)},
        "reference": {"until": date(2026, 2, 2)},
        "rule": [{"metric": metric, **dict(rule or {"max_drop": 0})}, watching],
    }
    return pm.check(rules | top, data=log)


@pytest.mark.slow
def test_a_broken_slice_is_named_and_no_mix_is_blamed():
    verdict = check(BROKEN)
    why, where = verdict.diagnosis
    assert why.startswith("Overall, no shift in the mix of a watched column explains the change of -0.")
    inside = BROKEN.filter(LAST, kind="it's")
    assert where.startswith("It worsened most where kind = 'it''s': 0.8")
    assert f"to {roc_auc_score(inside['y'], inside['s']):.3f} in those {inside.height:,} rows" in where
    assert json.loads(verdict.to_json())["diagnosis"] == verdict.diagnosis


@pytest.mark.slow
def test_a_change_of_mix_is_named():
    hard = pl.int_range(pl.len()) % 10 < pl.when(LAST).then(6).otherwise(1)
    log = make_log(size=1500).with_columns(kind=hard, s=pl.when(hard).then(1 - col("s")).otherwise("s"))
    why, _ = check(log, "accuracy").diagnosis
    assert "a shift in the mix of kind explains" in why
    assert 85 <= int(why.partition("(")[2].partition("%")[0]) <= 115


@pytest.mark.parametrize("options", [{"diagnose": False}, {"columns": ["s"]}])
def test_it_can_be_left_out_and_never_looks_at_the_score(options):
    verdict = check(BROKEN, **options)
    assert (verdict.exit_code, verdict.diagnosis) == (1, [])


ROW = pl.int_range(pl.len())
ODD = BROKEN.with_columns(
    row=ROW, pair=ROW // 2, times=ROW % 3 + 1, clock=col("ts").dt.time(), no=1 - col("s"), yes="s"
).with_columns(both=pl.concat_list("no", "yes"), word=col("y").replace_strict({0: "no", 1: "yes"}))
CLASSES = {"task": "multiclass", "truth": "word", "classes": ["no", "yes"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        {"weight": "times", "weight_kind": "frequency"},
        {"cluster": "pair"},
        CLASSES | {"score": ["no", "yes"]},
        CLASSES | {"score": "both"},
    ],
)
def test_any_model_is_diagnosed(data):
    why, where = check(ODD, "accuracy", ["kind"], data).diagnosis
    assert why.startswith("Overall, no shift in the mix")
    assert where.startswith("It worsened most where kind = 'it''s'")
    assert ("one of each cluster" in where) == ("cluster" in data)


@pytest.mark.slow
def test_odd_columns_are_not_blamed_and_spoil_nothing():
    log = ODD.with_columns(nan=float("nan"), gone=pl.when(~LAST).then("x"))
    why, apart, where = check(log, columns=["both", "clock", "nan", "row", "gone", "kind"]).diagnosis
    assert why.startswith("Overall, no shift in the mix")
    assert set(apart.removeprefix("The values of ").partition(" barely overlap")[0].split(", ")) == {"row", "gone"}
    assert where.startswith("It worsened most where kind = 'it''s'")


def test_a_metric_with_no_direction_is_still_explained():
    (why,) = check(ODD, "prevalence", rule={"max_change": 0, "point": True}).diagnosis
    assert "in prevalence" in why


@pytest.mark.slow
def test_a_fault_in_one_half_leaves_the_other_and_the_verdict(monkeypatch):
    monkeypatch.setattr("plmetrics.tables.explain_change.Change.run", lambda _: 1 / 0)
    verdict = check(BROKEN)
    assert (verdict.exit_code, verdict.diagnosis[0]) == (1, "The change could not be explained: division by zero")
    assert verdict.diagnosis[1].startswith("It worsened most")


def test_a_challenger_may_give_a_score_for_each_class():
    log, rule = ODD.with_columns(other=col("both").list.reverse()), {"challenger": "other", "margin": 0.01}
    found = check(log, "accuracy", data=CLASSES | {"score": ["no", "yes"]}, rule=rule).findings.row(0, named=True)
    right = log.filter(LAST).select(((col("s") > 0.5) == col("y")).mean()).item()
    assert (found["reference"], found["value"]) == pytest.approx((right, 1 - right))


def test_a_population_that_narrows_to_one_level_is_a_change_of_mix():
    log = make_log(size=1500).with_columns(kind=LAST | (ROW % 4 == 0))
    why, _ = check(log.with_columns(s=pl.when("kind").then(1 - col("s")).otherwise("s")), "accuracy").diagnosis
    assert "a shift in the mix of kind explains" in why
