"""The cut-off table and the two curves."""

from math import inf
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
TEXTBOOK = pl.DataFrame(
    {"y": [1, 1, 1, 0, 1, 0, 1, 0, 0, 0], "s": [0.9, 0.85, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4, 0.35, 0.3]}
)
COUNTS = ["threshold", "tp", "fp", "fn", "tn"]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(3)
    n = 200
    s = rng.integers(0, 11, n) / 10
    columns = {"g": rng.integers(0, 3, n), "y": rng.random(n) < s, "s": s, "w": rng.integers(1, 5, n) / 4}
    return pl.DataFrame(columns).with_columns(amount=pl.when(pl.int_range(n) % 9 > 0).then(rng.random(n) * 100))


def test_the_textbook_table():
    cuts = [0.75, 0.68, 0.63, 0.55, 0.45, 0.38, 0.32, 0.25]
    got = TEXTBOOK.eval.cutoffs("y", "s", thresholds=cuts)
    assert got["threshold"].to_list() == cuts
    assert got["fpr"].to_list() == pytest.approx([0, 0.2, 0.2, 0.4, 0.4, 0.6, 0.8, 1])
    assert got["tpr"].to_list() == pytest.approx([0.6, 0.6, 0.8, 0.8, 1, 1, 1, 1])
    area = pm.auc("fpr", "tpr")
    assert TEXTBOOK.eval.roc_curve("y", "s").select(area, pm.roc_grade(area)).row(0) == (pytest.approx(0.88), "B")


SCORES = st.sampled_from([-inf, -1.0, -0.0, 0.0, 0.5, 2.0, inf])
ROWS = st.tuples(st.integers(0, 1), st.none() | st.booleans(), st.none() | SCORES, st.none() | st.integers(0, 3))


@pytest.mark.slow
@given(st.lists(ROWS, max_size=15), st.none() | st.lists(SCORES, min_size=1, max_size=4), st.booleans())
def test_counts_equal_counting_by_hand(rows, thresholds, lower):
    df = pl.DataFrame(rows, schema={"g": pl.Int8, "y": pl.Boolean, "s": pl.Float64, "w": pl.Int8}, orient="row")
    expected = []
    for group in sorted({row[0] for row in rows}):
        used = [(y, s, w) for g, y, s, w in rows if g == group and y is not None and s is not None and w]
        for cut in sorted(set(thresholds or [s for _, s, _ in used]), reverse=not lower):
            cells = [(True, True), (False, True), (True, False), (False, False)]
            sums = [sum(w for y, s, w in used if (y, s <= cut if lower else s >= cut) == cell) for cell in cells]
            expected.append((group, cut, *sums))
    got = df.eval.cutoffs("y", "s", thresholds=thresholds, lower_is_positive=lower, weight="w", by="g")
    assert got.select("g", *COUNTS).rows() == expected


@pytest.mark.slow
@pytest.mark.parametrize("thresholds", [None, [0.3, 0.55, 0.7]])
@pytest.mark.parametrize(("weight", "lower"), [(None, False), ("w", True)])
def test_any_count_metric_equals_its_expression_at_the_threshold(log, thresholds, weight, lower):
    needed = {"beta": 0.5, "fp": -2.0, "fn": -pl.col("amount")}
    counted = {name: d for name, d in REGISTRY.items() if d.task == "classification" and "threshold" in d.options}
    calls = {name: (name, {k: v for k, v in needed.items() if k in d.options}) for name, d in counted.items()}
    calls["by_value"] = "recall", {"weight": "amount"}
    calls["large"] = "precision", {"where": pl.col("amount") > 50}
    calls["macro"] = "f1", {"average": "macro"}
    shared = {"weight": weight, "lower_is_positive": lower}
    specs = [pm.metric(name, alias=f"my_{alias}", **options) for alias, (name, options) in calls.items()]
    got = log.eval.cutoffs("y", "s", thresholds=thresholds, metrics=specs, by="g", **shared)
    for cut in (0.3, 0.7):
        exprs = {f"my_{a}": getattr(pm, n)("y", "s", threshold=cut, **shared | o) for a, (n, o) in calls.items()}
        expected = log.group_by("g").agg(**exprs).sort("g")
        assert_frame_equal(got.filter(threshold=cut).select(expected.columns), expected, rel_tol=1e-10)


def test_a_metric_with_its_own_weight_keeps_rows_that_the_table_leaves_out():
    df = pl.DataFrame({"y": [1, 1], "s": [0.9, 0.2], "w": [1, 0], "amount": [10, 30]})
    for thresholds in (None, [0.9]):
        got = df.eval.cutoffs("y", "s", thresholds=thresholds, weight="w", metrics=pm.metric("recall", weight="amount"))
        assert got.select("tpr", "recall").row(0) == (1.0, 0.25)


def test_a_column_that_is_always_there_is_not_added_twice():
    got = TEXTBOOK.eval.cutoffs("y", "s", metrics=["precision", "mcc"])
    assert got.columns == [*COUNTS, "tpr", "fpr", "precision", "mcc"]


@pytest.mark.parametrize("thresholds", [[0.5, 0.8, 0.5], (0.8, 0.5), np.array([0.5, 0.8]), pl.Series([0.5, 0.8])])
def test_thresholds_are_sorted_and_listed_once(thresholds):
    assert TEXTBOOK.eval.cutoffs("y", "s", thresholds=thresholds).select(COUNTS[:3]).rows() == [
        (0.8, 3, 0),
        (0.5, 5, 2),
    ]


@pytest.mark.parametrize(
    ("scores", "dtype", "thresholds", "lower", "flagged"),
    [
        ([0.7, 0.1], pl.Float32, [0.7, 0.1], False, [1, 2]),
        ([0.7, 0.1], pl.Float32, [0.1, 0.7], True, [1, 2]),
        ([0.7, 0.1], pl.Float32, [0.7 + 1e-12, 0.7], False, [1, 1]),
        ([0.7, 0.1], pl.Float64, [0.7 + 1e-12, 0.7], False, [0, 1]),
        ([0.7, 0.1], pl.Decimal(3, 2), [0.7, 0.1], False, [1, 2]),
        ([600, 700], pl.Int16, [700.5, 700, 600.5], False, [0, 1, 1]),
        ([600, 700], pl.Int16, [599.5, 600, 699.5], True, [0, 1, 1]),
        ([0, 255], pl.UInt8, [1000, 255, -1], False, [0, 1, 2]),
        ([2**60, 2**60 + 1], pl.Int64, [2**60 + 1, 2**60], False, [1, 2]),
        ([2**60, 2**60 + 1], pl.UInt64, [2**60 + 1, 2**60], False, [1, 2]),
        ([2**60, 2**60 + 1], pl.Int64, [inf, 2**60 + 1, 0.5], False, [0, 1, 2]),
        ([2**60, 2**60 + 1], pl.Int64, None, False, [1, 2]),
        ([False, True], pl.Boolean, 0.5, False, [1]),
    ],
)
def test_scores_meet_thresholds_in_their_own_dtype(scores, dtype, thresholds, lower, flagged):
    df = pl.DataFrame({"y": [1, 1], "s": scores}).cast({"s": dtype})
    assert df.eval.cutoffs("y", "s", thresholds=thresholds, lower_is_positive=lower)["tp"].to_list() == flagged


def test_the_thresholds_found_in_float32_scores_give_the_same_table_back(log):
    narrow = log.cast({"s": pl.Float32})
    found = narrow.eval.cutoffs("y", "s")
    assert_frame_equal(narrow.eval.cutoffs("y", "s", thresholds=found["threshold"]), found)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("sign", [1, -1])
def test_curves_agree_with_scikit_learn(log, weight, sign):
    options = {"by": "g", "weight": weight, "lower_is_positive": sign < 0}
    roc, pr = log.eval.roc_curve("y", "s", **options), log.eval.pr_curve("y", "s", **options)
    for g in range(3):
        part = log.filter(g=g)
        y, s, w = part["y"].to_numpy(), sign * part["s"].to_numpy(), part[weight].to_numpy() if weight else None
        fpr, tpr, cuts = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
        np.testing.assert_allclose(roc.filter(g=g).drop("g").to_numpy().T, [sign * cuts, fpr, tpr], rtol=1e-12)
        precision, recall, cuts = sk.precision_recall_curve(y, s, sample_weight=w)
        expected = np.array([sign * np.append(cuts, inf), recall, precision])[:, ::-1]
        np.testing.assert_allclose(pr.filter(g=g).drop("g").to_numpy().T, expected, rtol=1e-12)


def test_a_curve_of_one_class_has_null_rates():
    df = pl.DataFrame({"y": [0], "s": [0.3]})
    assert df.eval.roc_curve("y", "s").rows() == [(inf, 0.0, None), (0.3, 1.0, None)]
    assert df.eval.pr_curve("y", "s").rows() == [(inf, None, 1.0), (0.3, None, 0.0)]


def test_no_rows():
    none = TEXTBOOK.clear().eval
    assert_frame_equal(none.cutoffs("y", "s"), TEXTBOOK.eval.cutoffs("y", "s").clear())
    assert none.cutoffs("y", "s", thresholds=0.5).rows() == [(0.5, 0, 0, 0, 0, *[None] * 5)]
    assert none.roc_curve("y", "s").rows() == [(inf, None, None)]


@pytest.mark.parametrize("table", ["cutoffs", "roc_curve", "pr_curve"])
def test_several_models_keep_their_rows_in_order(log, table):
    method = getattr(log.eval, table)
    models = {"z": pl.col("s"), "a": pl.col("amount").cast(pl.Int32)}
    parts = [method("y", s, by="g").select("g", pl.lit(m).alias("model"), pl.exclude("g")) for m, s in models.items()]
    assert_frame_equal(method("y", models, by="g"), pl.concat(parts).sort("g", maintain_order=True))


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets in ../shared/data are absent")
class TestPublishedCurves:
    def curve(self, table):
        example = pl.read_csv(DATA / "two_class_example.csv")
        ours = getattr(example.eval, table)("truth", "Class1", pos_label="Class1")
        return ours, pl.read_csv(DATA / f"two_class_example_{table}.csv")

    def test_roc(self):
        ours, theirs = self.curve("roc_curve")
        points = theirs.select(fpr=1 - pl.col("specificity"), tpr="sensitivity").unique().sort("fpr", "tpr")
        assert_frame_equal(ours.drop("threshold"), points, rel_tol=0, abs_tol=1e-12)

    def test_precision_recall(self):
        assert_frame_equal(*self.curve("pr_curve"), rel_tol=0, abs_tol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"thresholds": []}, ValueError, "cutoffs: thresholds is empty"),
        ({"thresholds": [float("nan")]}, ValueError, "must be a number"),
        ({"thresholds": "s"}, TypeError, "must be a list"),
        ({"metrics": "roc_auc"}, ValueError, "cannot hold roc_auc"),
        ({"metrics": pm.metric("f1", threshold=0.5)}, ValueError, "The table sets it"),
        ({"metrics": pm.metric("f1", pos_label=2)}, ValueError, "pos_label 2 occurs nowhere"),
        ({"pos_label": 2}, ValueError, "pos_label 2 occurs nowhere"),
        ({"pos_label": 2, "thresholds": 0.5}, ValueError, "pos_label 2 occurs nowhere"),
        ({"weight": -pl.col("s")}, ValueError, "cutoffs: weight .* has a negative value"),
        ({"y_score": pl.col("s").replace(0.9, float("nan"))}, ValueError, r"cutoffs: y_score .* has NaN.*fill_nan"),
        ({"y_true": "s"}, ValueError, "not a class label"),
    ],
)
def test_wrong_input_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        TEXTBOOK.eval.cutoffs(**{"y_true": "y", "y_score": "s", **options})
