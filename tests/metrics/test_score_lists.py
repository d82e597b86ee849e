"""One List or Array column of class scores, whose classes are its positions."""

import numpy as np
import polars as pl
import pytest
from commands import table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm

rng = np.random.default_rng(0)
Y, P = rng.integers(0, 4, 90), rng.dirichlet(np.ones(4), 90)
COLUMNS = ["p0", "p1", "p2", "p3"]
LOG = pl.DataFrame({"y": Y, "list": P.tolist(), "array": P, **dict(zip(COLUMNS, P.T, strict=True)), "g": Y % 2})
TOP = pm.metric("top_k_accuracy", k=2)
packed = pytest.mark.parametrize("column", ["list", "array"])


@packed
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_top_k_equals_scikit_learns_across_slices(column, dtype, monkeypatch):
    monkeypatch.setattr("plmetrics.metrics.top_k._SCORES_AT_ONCE", 50)
    scores = pl.col(column).cast(pl.List(dtype) if column == "list" else pl.Array(dtype, 4))
    found = LOG.select(pm.top_k_accuracy("y", scores, k=k).alias(str(k)) for k in (1, 2, 3)).row(0)
    assert found == pytest.approx([sk.top_k_accuracy_score(Y, P, k=k) for k in (1, 2, 3)])


@pytest.mark.slow
@packed
def test_the_summary_equals_that_of_the_columns(column):
    holed = pl.concat(
        [LOG, LOG.head(1).with_columns(pl.lit(None).alias(c) for c in (column, "p0"))], how="vertical_relaxed"
    )
    for options in ({}, {"metrics": [TOP, "log_loss", "brier", "calibration_error"], "ci": 0.9, "resamples": 10}):
        assert_frame_equal(*(holed.eval.multiclass("y", scores, **options) for scores in (column, COLUMNS)))


@pytest.mark.slow
@packed
def test_compare_estimate_and_rules_take_lists(column):
    rows = LOG.with_columns(other=pl.Series(P[::-1].tolist()), early=pl.int_range(90) < 60)
    found = rows.eval.compare("y", column, "other", metrics=["accuracy", TOP])["delta"].to_list()
    wanted = [sk.top_k_accuracy_score(Y, P[::-1], k=k) - sk.top_k_accuracy_score(Y, P, k=k) for k in (1, 2)]
    assert found == pytest.approx(wanted)
    assert_frame_equal(*(rows.eval.estimate("y", scores, reference=pl.col("early")) for scores in (column, COLUMNS)))
    rule = {"metric": "top_k_accuracy", "options": {"k": 2}, "min": 0.9}
    verdict = pm.check(
        {"data": {"truth": "y", "score": column, "task": "multiclass"}, "rule": [rule]}, data=pl.concat([rows] * 5)
    )
    assert verdict.exit_code == 1


def test_the_baseline_of_top_k_names_the_commonest_classes():
    found = LOG.eval.multiclass("y", "list", metrics=[TOP, "roc_auc"], baseline=True)
    assert found["top_k_accuracy_baseline"].item() == pytest.approx(np.sort(np.bincount(Y))[-2:].sum() / 90)
    assert found["roc_auc_baseline"].item() == 0.5


@pytest.mark.parametrize("column", ["list", "array", COLUMNS])
@pytest.mark.parametrize("name", ["per_class", "confusion_matrix"])
def test_class_tables_take_the_largest(name, column):
    make = getattr(LOG.with_columns(best=P.argmax(axis=1)).eval, name)
    assert_frame_equal(make("y", column, by="g"), make("y", "best", by="g"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multiclass", "per_class", "confusion_matrix"])
def test_commands_and_states_take_lists(name, tmp_path):
    for i, part in enumerate(LOG.iter_slices(50)):
        part.write_parquet(tmp_path / f"{i}.parquet")
    wanted = getattr(LOG.eval, name)("y", "array")
    found = table(name.replace("_", "-"), tmp_path, "--truth", "y", "--score", "list")
    assert_frame_equal(found, wanted, check_dtypes=False)
    assert_frame_equal(pm.evaluate_files(tmp_path, name, "y", "list").table.select(wanted.columns), wanted)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.eval.metrics(pm.top_k_accuracy("y", "p", k=1)),
        lambda rows: rows.eval.multiclass("y", "p", metrics="accuracy", by="y"),
        lambda rows: rows.eval.multiclass("y", "p"),
        lambda rows: rows.eval.per_class("y", "p"),
        lambda rows: rows.eval.confusion_matrix("y", "p"),
    ],
)
def test_lists_of_unequal_length_are_refused(make):
    with pytest.raises(ValueError, match="'p' has lists of unequal length"):
        make(pl.DataFrame({"y": [0, 1], "p": [[0.5, 0.5], [0.2, 0.3, 0.5]]}))


@pytest.mark.parametrize(("name", "options"), [("multiclass", {"metrics": TOP}), ("per_class", {})])
def test_states_whose_lists_differ_in_length_are_refused(name, options):
    rows = pl.DataFrame({"y": [0, 1], "p": [[0.5, 0.5], [0.2, 0.3, 0.5]]})
    first, second = (part.eval.state(name, "y", "p", **options) for part in rows.iter_slices(1))
    with pytest.raises(ValueError, match="'p' has lists of unequal length"):
        first.merge(second).finish()


def test_a_column_for_each_class_predicts_the_likeliest():
    earlier, right = pl.col("g") == 0, P.argmax(axis=1) == Y
    found = LOG.with_columns(all=1).eval.explain_change(
        "y", COLUMNS, reference=earlier, columns="all", metric="accuracy"
    )
    assert found.select("reference", "value").row(0) == pytest.approx([right[g == Y % 2].mean() for g in (0, 1)])
    with pytest.raises(ValueError, match="several models"):
        LOG.with_columns(old="p0", new="p1").eval.worst_segments("g", ["old", "new"], by="y", metric="accuracy")


def test_a_wrong_k_or_label_is_refused():
    with pytest.raises(ValueError, match="k must be from 1"):
        pm.top_k_accuracy("y", "list", k=0)
    with pytest.raises(ValueError, match="'y' has a label that is no position"):
        LOG.with_columns(pl.col("y") + 1).eval.multiclass("y", "list", metrics=TOP)
