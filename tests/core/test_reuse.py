"""A call that repeats an earlier one reuses its plan, and must answer as if it were the first."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core import plan, reuse
from plmetrics.core.registry import Call

ROWS = pl.DataFrame({"y": [1, 0, 1, 0, 1], "s": [0.9, 0.7, 0.7, 0.2, 0.1], "g": [1, 1, 2, 2, 2]})
FRONT_ENDS = {
    "expression": lambda rows, name, **options: rows.select(getattr(pm, name)("y", "s", **options)).item(),
    "table": lambda rows, name, pos_label=None, **options: rows.eval.binary(
        "y", "s", pos_label=pos_label, metrics=pm.metric(name, **options)
    )[name].item(),
}
both = pytest.mark.parametrize("value", FRONT_ENDS.values(), ids=FRONT_ENDS)


@both
def test_a_repeated_call_is_planned_once_and_reads_its_own_rows(monkeypatch, value):
    built, evaluate = [], Call.evaluate
    monkeypatch.setattr(Call, "evaluate", lambda *given, **options: built.append(1) or evaluate(*given, **options))
    for rows in (ROWS, ROWS.head(3), ROWS.tail(3)):
        assert value(rows, "roc_auc") == pytest.approx(sk.roc_auc_score(rows["y"], rows["s"]))
    assert len(built) == 1


@both
def test_each_dtype_has_its_own_plan(value):
    for dtype in (pl.Float64, pl.Float32, pl.Float64):
        assert value(ROWS.cast({"s": dtype}), "recall", threshold=0.7) == pytest.approx(2 / 3)
    assert value(ROWS.cast({"y": pl.Boolean}), "recall", threshold=0.7) == pytest.approx(2 / 3)
    with pytest.raises(TypeError, match="Boolean or 0/1"):
        value(ROWS.cast({"y": pl.String}), "recall", threshold=0.7)


@both
def test_the_levels_of_labels_are_part_of_their_dtype(value):
    text = ROWS.cast({"y": pl.String})
    kinds = pl.Enum(["0", "1"]), pl.Enum(["1", "0"]), pl.Categorical(), pl.Categorical("other"), pl.String
    for dtype in kinds:
        found = value(text.cast({"y": dtype}), "roc_auc", pos_label="1")
        assert found == pytest.approx(sk.roc_auc_score(ROWS["y"], ROWS["s"]))
    renamed = text.with_columns(pl.col("y").replace("1", "2").cast(pl.Enum(["0", "2"])))
    with pytest.raises(ValueError, match="is not a level"):
        value(renamed, "roc_auc", pos_label="1")


@both
def test_options_that_are_equal_but_of_another_type_are_checked_again(value):
    value(ROWS, "recall", threshold=1)
    with pytest.raises(TypeError, match="must be a number"):
        value(ROWS, "recall", threshold=True)
    value(ROWS, "roc_auc", lower_is_positive=True)
    with pytest.raises(TypeError, match="True or False"):
        value(ROWS, "roc_auc", lower_is_positive=1)


def test_keys_tell_apart_what_python_calls_equal():
    values = [1, True, 1.0, "1", 0.0, -0.0, None, [1], (1,), {"a": 1, "b": 2}, {"b": 2, "a": 1}, "s", pl.col("s")]
    values += [pl.Datetime("us"), pl.Datetime("ns"), pl.Datetime("us", "UTC"), pl.Decimal(9, 2), pl.Decimal(9, 3)]
    keys = {reuse.key_of(value) for value in values}
    assert len(keys - {None}) == len(values)


def test_what_could_change_or_is_large_has_no_key():
    endless = []
    endless.append(endless)
    for value in (pl.col("s") + 1, pl.col("^s$"), pl.lit(1), np.ones(2), iter([1]), {1}, [0] * 1000, endless, len):
        assert reuse.key_of({"option": [value]}) is None


@both
def test_expressions_as_arguments(value):
    for weight in (pl.col("g"), pl.col("g") * pl.col("g"), pl.col("s"), 3 - pl.col("g")):
        wanted = sk.roc_auc_score(ROWS["y"], ROWS["s"], sample_weight=ROWS.select(weight).to_series())
        assert value(ROWS, "roc_auc", weight=weight) == pytest.approx(wanted)


def test_a_list_that_changes_after_the_call_changes_no_other_call():
    rows = pl.DataFrame({"y": [0, 1, 2, 2], "s": [0, 1, 1, 2]})
    labels = [0, 1]
    for given in (labels, labels, [0, 1]):
        wanted = pytest.approx(sk.f1_score(rows["y"], rows["s"], labels=given, average="macro"))
        assert rows.select(pm.f1("y", "s", labels=given, average="macro")).item() == wanted
        assert rows.eval.multiclass("y", "s", labels=given, metrics="f1")["f1"].item() == wanted
        labels[:] = [0, 2]


def test_a_users_metric_is_never_reused():
    factor = 1

    def own(name):
        return pm.define_metric(name, direction="higher")(lambda tp: tp * factor)

    def table():
        return ROWS.eval.binary("y", "s", metrics="recall")["recall"].item()

    assert table() == pytest.approx(2 / 3)
    metric = own("recall")
    for factor in (1, 5):
        assert table() == ROWS.select(metric("y", "s", threshold=0.5)).item() == 2 * factor


def test_a_column_named_like_a_private_one_is_left_alone():
    wanted = ROWS.eval.binary("y", "s", by="g")
    crowded = ROWS.with_columns(pl.lit(0).alias(name) for name in ("__key0", "__flag0", "__terms"))
    assert_frame_equal(crowded.eval.binary("y", "s", by="g"), wanted)
    assert_frame_equal(ROWS.rename({"s": "__flag0"}).eval.binary("y", "__flag0", by="g"), wanted)


def test_a_guard_raises_each_time_with_its_cure_even_after_many_other_messages(monkeypatch):
    monkeypatch.setattr(plan, "_guards", type(plan._guards)())
    monkeypatch.setattr(plan, "_REMEMBERED", 20)
    for turn in range(3):
        with pytest.raises(ValueError, match="has NaN") as caught:
            ROWS.with_columns(s=float("nan")).eval.binary("y", "s")
        assert "fill_nan" in caught.value.cure
        for i in range(30 * turn):
            plan.raise_if(pl.lit(False), f"Cause {i}.", "")


def test_the_cache_is_bounded_and_holds_no_rows():
    scores = np.array([0.9, 0.1])
    alive = weakref.ref(scores)
    assert pl.DataFrame({"y": [1, 0], "s": scores}).eval.binary("y", "s")["roc_auc"].item() == 1
    del scores
    gc.collect()
    assert alive() is None
    for i in range(reuse.ENTRIES + 10):
        pm.recall("y", "s", threshold=i)
    assert len(reuse._built) == reuse.ENTRIES


@both
def test_threads_that_share_a_plan_get_their_own_answers(value):
    rng = np.random.default_rng(0)
    frames = [pl.DataFrame({"y": [0, 1] * 10, "s": rng.random(20)}) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: value(rows, "roc_auc"), frames))
    assert found == pytest.approx([sk.roc_auc_score(rows["y"], rows["s"]) for rows in frames])
