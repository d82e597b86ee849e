"""The per-class table and the confusion matrix."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

CLASSES = ["ant", "bee", "cat", "dog"]
SMALL = pl.DataFrame({"g": [1, 1, 1, 2, 3], "y": ["b", "b", "a", "c", None], "p": ["b", "a", "a", "a", "d"]})


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(2)
    n = 200
    actual = rng.choice(CLASSES, n)
    predicted = np.where(rng.random(n) < 0.5, actual, rng.choice(CLASSES, n))
    return pl.DataFrame({"g": rng.integers(0, 2, n), "y": actual, "p": predicted, "w": rng.integers(0, 5, n) / 4})


def arrays(part, weight):
    return part["y"].to_numpy(), part["p"].to_numpy(), part[weight].to_numpy() if weight else None


@pytest.mark.parametrize("weight", [None, "w"])
def test_per_class_agrees_with_scikit_learn(log, weight):
    got = log.eval.per_class("y", "p", by="g", weight=weight)
    assert got.select("g", "label").rows() == [(g, label) for g in (0, 1) for label in CLASSES]
    assert got.schema["support"] == (pl.Float64 if weight else pl.Int64)
    for g in (0, 1):
        y, p, w = arrays(log.filter(g=g), weight)
        table = got.filter(g=g).select("precision", "recall", "f1", "support").to_numpy().T
        np.testing.assert_allclose(table, sk.precision_recall_fscore_support(y, p, sample_weight=w), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
def test_any_count_metric_per_class_is_that_class_against_the_rest(log, weight):
    needed = {"beta": 0.5, "fp": -2.0, "fn": -3.0}
    counted = {name: d for name, d in REGISTRY.items() if d.task == "classification" and "threshold" in d.options}
    options = {name: {k: v for k, v in needed.items() if k in d.options} for name, d in counted.items()}
    got = log.eval.per_class("y", "p", weight=weight, metrics=[pm.metric(name, **o) for name, o in options.items()])
    for label in ("ant", "dog"):
        expected = log.select(getattr(pm, n)("y", "p", pos_label=label, weight=weight, **o) for n, o in options.items())
        assert_frame_equal(got.filter(label=label).drop("label", "support"), expected, rel_tol=1e-12)


def test_per_class_lists_each_groups_own_classes():
    assert SMALL.eval.per_class("y", "p", by="g").rows() == [
        (1, "a", 1, 0.5, 1.0, 2 / 3),
        (1, "b", 2, 1.0, 0.5, 2 / 3),
        (2, "a", 0, 0.0, None, 0.0),
        (2, "c", 1, None, 0.0, 0.0),
    ]


def test_per_class_labels_pick_and_order_the_rows_but_drop_no_data():
    got = SMALL.eval.per_class("y", "p", labels=["z", "a"], metrics="precision")
    assert got.rows() == [("z", 0, None), ("a", 1, 1 / 3)]
    got = SMALL.eval.per_class("y", "p", labels=["z"], zero_division=1, metrics="precision")
    assert got.rows() == [("z", 0, 1.0)]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("normalize", "theirs"), [(None, None), ("actual", "true"), ("predicted", "pred"), ("all", "all")]
)
def test_both_forms_of_the_matrix_agree_with_scikit_learn(log, weight, normalize, theirs):
    options = {"by": "g", "weight": weight, "normalize": normalize}
    long, wide = (
        log.eval.confusion_matrix("y", "p", **options),
        log.eval.confusion_matrix("y", "p", wide=True, **options),
    )
    assert long.drop("count").rows() == [(g, a, p) for g in (0, 1) for a in CLASSES for p in CLASSES]
    assert long.schema["count"] == (pl.Float64 if weight or normalize else pl.Int64)
    assert wide.columns == ["g", "actual", *CLASSES]
    for g in (0, 1):
        y, p, w = arrays(log.filter(g=g), weight)
        expected = sk.confusion_matrix(y, p, sample_weight=w, normalize=theirs)
        np.testing.assert_allclose(long.filter(g=g)["count"], expected.ravel(), rtol=1e-12)
        np.testing.assert_allclose(wide.filter(g=g).select(CLASSES), expected, rtol=1e-12)


def test_every_group_has_the_same_cells_and_an_empty_total_is_null():
    got = SMALL.eval.confusion_matrix("y", "p", by="g", normalize="actual", wide=True)
    empty = (None, None, None)
    assert got.columns == ["g", "actual", "a", "b", "c"]
    assert got.drop("g", "actual").rows() == [(1, 0, 0), (0.5, 0.5, 0), *[empty] * 3, (1, 0, 0), *[empty] * 3]


def test_a_null_key_keeps_its_counts():
    got = pl.DataFrame({"g": [None, 1], "y": [1, 1]}).eval.confusion_matrix("y", "y", by="g")
    assert got.rows() == [(None, 1, 1, 1), (1, 1, 1, 1)]


def test_labels_fix_the_order_and_let_a_wide_matrix_stay_lazy():
    got = SMALL.lazy().eval.confusion_matrix("y", "p", labels=["c", "z", "b", "a"], wide=True)
    assert got.collect_schema().names() == ["actual", "c", "z", "b", "a"]
    assert got.collect().rows() == [("c", 0, 0, 0, 1), ("z", 0, 0, 0, 0), ("b", 0, 0, 1, 1), ("a", 0, 0, 0, 1)]


def test_inputs_may_have_the_names_of_the_outputs():
    swapped = SMALL.rename({"y": "predicted", "p": "actual", "g": "count"})
    got = swapped.eval.confusion_matrix("predicted", "actual", weight="count")
    assert_frame_equal(got, SMALL.eval.confusion_matrix("y", "p", weight="g"))


@pytest.mark.parametrize(
    ("true_dtype", "pred_dtype", "low", "high"),
    [
        (pl.Boolean, pl.Boolean, False, True),
        (pl.Boolean, pl.Int8, 0, 1),
        (pl.Int8, pl.Int8, -3, 7),
        (pl.UInt8, pl.Int64, 2, 10),
        (pl.UInt64, pl.Int64, 2**62, 2**62 + 1),
        (pl.Float32, pl.Float64, 2, 10),
        (pl.Int32, pl.Float64, -1, 1),
        (pl.String, pl.String, "*", "^é.*$"),
        (pl.Categorical, pl.Categorical, "no", "yes"),
        (pl.Categorical, pl.String, "no", "yes"),
        (pl.Enum(["yes", "no"]), pl.Enum(["yes", "no"]), "yes", "no"),
        (pl.Enum(["yes", "no"]), pl.Enum(["no", "maybe", "yes"]), "no", "yes"),
    ],
    ids=str,
)
def test_labels_are_compared_by_value_in_any_dtype(true_dtype, pred_dtype, low, high):
    df = pl.DataFrame({"y": [high, high, high, low, None], "p": [high, low, low, low, high]})
    df = df.cast({"y": true_dtype, "p": pred_dtype})
    cells = [(low, low, 1), (low, high, 0), (high, low, 2), (high, high, 1)]
    assert df.eval.confusion_matrix("y", "p").rows() == cells
    assert df.eval.confusion_matrix("y", "p", labels=[high, low]).rows() == cells[::-1]
    assert df.eval.confusion_matrix("y", "p", wide=True).rows() == [(low, 1, 0), (high, 2, 1)]
    assert df.eval.per_class("y", "p").rows() == [(low, 1, 1 / 3, 1.0, 0.5), (high, 3, 1.0, 1 / 3, 0.5)]


@pytest.mark.parametrize(
    ("y", "options", "rows"),
    [
        ([1, 1, 0], {}, [(0, 1, 0), (1, 1, 1)]),
        ([1, 1, 0], {"lower_is_positive": True}, [(0, 0, 1), (1, 0, 2)]),
        (["x", "x", "z"], {"pos_label": "x"}, [(False, 1, 0), (True, 1, 1)]),
        (["x", "x", "z"], {"pos_label": "x", "labels": ["x", "z"]}, [("x", 1, 1), ("z", 0, 1)]),
    ],
)
def test_a_threshold_makes_two_classes(y, options, rows):
    plan = pl.LazyFrame({"y": y, "s": [0.5, 0.4, 0.1]}).eval.confusion_matrix(
        "y", "s", threshold=0.5, wide=True, **options
    )
    assert plan.collect().rows() == rows


@pytest.mark.parametrize("table", ["per_class", "confusion_matrix"])
def test_several_models(log, table):
    method = getattr(log.eval, table)
    got = method("y", {"real": "p", "perfect": "y"}, by="g")
    assert_frame_equal(got.filter(model="real").drop("model"), method("y", "p", by="g"))
    assert_frame_equal(got.filter(model="perfect").drop("model"), method("y", "y", by="g"))


def test_no_rows():
    none = SMALL.clear().eval
    assert_frame_equal(none.per_class("y", "p"), SMALL.eval.per_class("y", "p").clear())
    assert_frame_equal(none.confusion_matrix("y", "p"), SMALL.eval.confusion_matrix("y", "p").clear())
    assert none.confusion_matrix("y", "p", wide=True).to_dict(as_series=False) == {"actual": []}
    assert none.confusion_matrix("y", "p", labels=["a"]).rows() == [("a", "a", 0)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: df.lazy().eval.confusion_matrix("y", "p", wide=True), "needs labels="),
        (lambda df: df.eval.confusion_matrix("y", "p", labels=["a", "b"]), "'y' has a label that labels= does not"),
        (lambda df: df.eval.confusion_matrix("y", "p", normalize="true"), "'actual', 'predicted', 'all'"),
        (lambda df: df.eval.confusion_matrix("y", "p", pos_label="A"), "'A' occurs nowhere"),
        (lambda df: df.eval.confusion_matrix("y", "g", threshold=2, pos_label="A", by="g"), "'A' occurs nowhere"),
        (lambda df: df.eval.confusion_matrix("y", "p", pos_label="a", labels=list("abc")), "'a' and one other"),
        (lambda df: df.eval.confusion_matrix("g", pl.col("g") / 4), "holds scores"),
        (lambda df: df.eval.confusion_matrix(pl.lit("actual"), "p", wide=True), "wide=False"),
        (lambda df: df.eval.per_class("y", "p", metrics="roc_auc"), "cannot hold roc_auc"),
        (lambda df: df.eval.per_class("y", "p", metrics=pm.metric("f1", weight="g")), "each class's four counts"),
        (lambda df: df.eval.per_class("y", "p", metrics=pm.metric("f1", average="macro")), "each class's four counts"),
        (lambda df: df.eval.per_class("y", "p", metrics="mcc", zero_division=2), "zero_division must be"),
        (lambda df: pl.DataFrame({"id": range(5001)}).eval.confusion_matrix("id", "id"), "over 5,000 classes"),
    ],
)
def test_wrong_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(SMALL)
