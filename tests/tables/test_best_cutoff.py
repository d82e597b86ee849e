"""`eval.best_cutoff`, against a search over every threshold in exact arithmetic."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_curve

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

CELLS = ["tp", "fp", "fn", "tn"]
PROFIT = pm.metric("profit", tp="amount", fp=-1)
SMALL = pl.DataFrame({"y": [0, 1, 1, 0, 1], "s": [0.9, 0.8, 0.6, 0.4, 0.2]})


def over(top, bottom):
    return top / bottom if bottom else None


def exact(rows, threshold, lower):
    tp = fp = fn = tn = money = Fraction(0)
    for y, score, weight, amount, *_ in rows:
        if score <= threshold if lower else score >= threshold:
            tp, fp, money = tp + weight * y, fp + weight * (1 - y), money + weight * (amount if y else -1)
        else:
            fn, tn = fn + weight * y, tn + weight * (1 - y)
    recall, fpr = over(tp, tp + fn), over(fp, fp + tn)
    return {
        **dict(zip(CELLS, (tp, fp, fn, tn), strict=True)),
        "alerts": tp + fp,
        "precision": over(tp, tp + fp),
        "recall": recall,
        "fpr": fpr,
        "f1": over(2 * tp, 2 * tp + fp + fn),
        "error_rate": over(fp + fn, tp + fp + fn + tn),
        "youden_j": None if None in (recall, fpr) else recall - fpr,
        "profit": money if tp + fp + fn + tn else None,
    }


def brute_force(rows, goal, at_least, at_most, lower):
    rows = [row for row in rows if row[2]]
    ranked = []
    for threshold in {row[1] for row in rows} | {-inf if lower else inf} if rows else ():
        at = exact(rows, threshold, lower)
        if any(at[name] is None for name in (goal, *at_least, *at_most)):
            continue
        if all(at[name] >= b for name, b in at_least.items()) and all(at[name] <= b for name, b in at_most.items()):
            loss = at[goal] if goal in ("fpr", "error_rate") else -at[goal]
            ranked.append((loss, at["fp"] + at["fn"], threshold if lower else -threshold, threshold))
    return min(ranked)[-1] if ranked else None


def tenths(low, high):
    return st.integers(low, high).map(lambda n: Fraction(n, 10))


ROW = st.tuples(
    st.integers(0, 1),
    st.sampled_from([-inf, -1.5, 0.0, 0.1, 0.2, 0.3, 0.7, 2.0, inf]),
    tenths(0, 4),
    st.integers(-1, 3),
    st.integers(0, 2),
    st.booleans(),
)
# A bound on alerts between 0 and 1 is refused, as it was likely meant as a share.
ALERTS = tenths(0, 30).filter(lambda bound: not 0 < bound < 1)
AT_LEAST = {"precision": tenths(0, 10), "recall": tenths(0, 10), "alerts": ALERTS, "profit": tenths(-3, 3)}
AT_MOST = {"fpr": tenths(0, 10), "alerts": ALERTS}


def some(bounds):
    names = st.lists(st.sampled_from(sorted(bounds)), max_size=2, unique=True)
    return names.flatmap(lambda chosen: st.fixed_dictionaries({name: bounds[name] for name in chosen}))


@pytest.mark.slow
@settings(max_examples=200)
@given(
    rows=st.lists(ROW, min_size=4, max_size=40),
    goal=st.sampled_from(["f1", "profit", "recall", "precision", "fpr", "error_rate", "youden_j"]),
    at_least=some(AT_LEAST),
    at_most=some(AT_MOST),
    weighted=st.booleans(),
    lower=st.booleans(),
    split=st.booleans(),
)
def test_equals_a_brute_force_search(rows, goal, at_least, at_most, weighted, lower, split):
    rows = rows if weighted else [(y, s, Fraction(1), *rest) for y, s, _, *rest in rows]
    floats = [(y, s, float(w), *rest) for y, s, w, *rest in rows]
    df = pl.DataFrame(floats, schema=["y", "s", "w", "amount", "g", "test"], orient="row")
    table = df.eval.best_cutoff(
        "y",
        "s",
        PROFIT if goal == "profit" else goal,
        at_least={name: float(bound) for name, bound in at_least.items()},
        at_most={name: float(bound) for name, bound in at_most.items()},
        metrics=PROFIT,
        weight="w" if weighted else None,
        lower_is_positive=lower,
        by="g",
        **({"choose_on": ~pl.col("test"), "report_on": "test"} if split else {}),
    )
    assert table["g"].to_list() == sorted({row[4] for row in rows})
    for found in table.iter_rows(named=True):
        group = [row for row in rows if row[4] == found["g"]]
        threshold = brute_force([row for row in group if not (split and row[5])], goal, at_least, at_most, lower)
        assert found["threshold"] == threshold
        assert (found["reason"] is None) == (threshold is not None)
        expected = {} if threshold is None else exact([r for r in group if r[5] or not split], threshold, lower)
        for name in (*CELLS, "alerts", "profit", goal, *at_least, *at_most):
            value = expected.get(name)
            assert found[name] == (None if value is None else pytest.approx(float(value), abs=1e-12))


@pytest.mark.slow
def test_many_groups_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 600_000)
    df = pl.DataFrame({"y": y, "s": rng.normal(y), "w": rng.random(len(y)), "g": rng.integers(0, 7, len(y))})
    table = df.eval.best_cutoff("y", "s", "youden_j", at_most={"fpr": 0.1}, by="g", weight="w")
    assert table.height == 7
    for group, threshold in table.select("g", "threshold").rows():
        part = df.filter(g=group)
        fpr, tpr, thresholds = roc_curve(part["y"], part["s"], sample_weight=part["w"], drop_intermediate=False)
        assert threshold == thresholds[np.argmax((tpr - fpr)[fpr <= 0.1])]


COUNTED = [n for n, d in REGISTRY.items() if d.task == "classification" and d.direction in ("higher", "lower")]


@pytest.mark.parametrize("name", COUNTED)
def test_every_count_metric_is_optimised_in_its_own_direction(name):
    options = {"profit": {"tp": 3, "fp": -2}, "detection_cost": {"fp": 1, "fn": 2}, "fbeta": {"beta": 2}}.get(name, {})
    values = [SMALL.select(getattr(pm, name)("y", "s", threshold=t, **options)).item() for t in (inf, *SMALL["s"])]
    best = (max if REGISTRY[name].direction == "higher" else min)(value for value in values if value is not None)
    assert SMALL.eval.best_cutoff("y", "s", pm.metric(name, **options))[name].item() == pytest.approx(best)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    "scores",
    [
        pl.Series([0.1, 0.3, 0.7, 0.9], dtype=pl.Float32),
        pl.Series([-inf, 0.3, 0.7, inf]),
        pl.Series([-128, 0, 1, 127], dtype=pl.Int8),
        pl.Series([2**53, 2**53 + 1, 2**53 + 3, 2**63 - 1]),
        pl.Series([0, 2**63, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([Decimal(text) for text in ("0.1", "0.3", "0.30000000000000000001", "0.7")]),
    ],
    ids=lambda scores: str(scores.dtype),
)
@pytest.mark.parametrize("goal", ["accuracy", "specificity"])
def test_thresholds_joined_back_reproduce_the_counts(scores, lower, goal):
    rng = np.random.default_rng(1)
    df = pl.DataFrame(
        {"y": rng.integers(0, 2, 400), "s": scores.gather(rng.integers(0, 4, 400)), "g": np.arange(400) // 5}
    )
    best = df.eval.best_cutoff("y", "s", goal, by="g", lower_is_positive=lower).filter(pl.col("reason").is_null())
    counts = pm.confusion_counts("y", "s", threshold="threshold", lower_is_positive=lower)
    again = df.join(best, on="g").eval.metrics(counts, by="g").unnest("confusion_counts")
    assert best["threshold"].n_unique() > 2
    assert_frame_equal(again, best.select("g", *CELLS))


@pytest.mark.parametrize(("scores", "alerts"), [([0.9, 0.1], 0), ([inf, 0.1], 1)])
def test_nothing_is_flagged_unless_a_score_is_infinite(scores, alerts):
    best = pl.DataFrame({"y": [0, 0], "s": scores}).eval.best_cutoff("y", "s", "accuracy")
    assert best.select("threshold", "alerts").row(0) == (inf, alerts)


def test_rounding_decides_neither_a_tie_nor_a_constraint():
    df = pl.DataFrame({"y": [1, 1, 0], "s": [0.5, 0.5, 0.5], "w": [0.1, 0.2, 0.3]})
    assert df.eval.best_cutoff("y", "s", pm.metric("profit", tp=1, fp=-1), weight="w")["threshold"].item() == inf
    assert df.head(2).eval.best_cutoff("y", "s", "recall", at_most={"alerts": 0.3}, weight="w")["recall"].item() == 1


def test_a_real_difference_is_not_taken_for_rounding():
    df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.5, 0.5, 0.5], "amount": [1e9, 2.01, 0, 0]})
    assert df.eval.best_cutoff("y", "s", PROFIT)["threshold"].item() == 0.5


@pytest.mark.parametrize(
    ("df", "options", "reason"),
    [
        (SMALL, {"at_least": {"precision": 0.9}}, "precision >= 0.9 cannot be met: the best attainable is 0.666667"),
        (
            SMALL,
            {"at_least": {"precision": 0.6666667}},
            "precision >= 0.6666667 cannot be met: the best attainable is 0.6666666666666666",
        ),
        (
            SMALL,
            {"at_least": {"tp": 2}, "at_most": {"alerts": 2}},
            "tp >= 2 cannot be met with alerts <= 2: the best attainable is 1",
        ),
        (SMALL.filter(y=1), {"at_most": {"fpr": 0.1}}, "fpr <= 0.1 cannot be met: fpr is undefined"),
        (SMALL.filter(y=0), {}, "recall is undefined at every threshold"),
        (SMALL.clear(), {}, "no rows to choose on"),
        (SMALL.with_columns(s=None), {}, "no rows to choose on"),
    ],
)
def test_an_infeasible_group_is_null_with_the_reason(df, options, reason):
    *values, found = df.eval.best_cutoff("y", "s", "recall", **options).row(0)
    assert (set(values), found) == ({None}, reason)


def test_a_constraint_may_name_an_alias():
    df = SMALL.with_columns(amount=pl.Series([1, 10, 10, 1, 80]))
    by_value = pm.metric("recall", weight="amount", alias="value_recall")
    best = df.eval.best_cutoff("y", "s", "precision", at_least={"value_recall": 0.5}, metrics=by_value)
    assert best.select("threshold", "value_recall").row(0) == (0.2, 1.0)


@pytest.fixture
def own_metrics():
    before = dict(REGISTRY)
    yield
    REGISTRY.clear()
    REGISTRY.update(before)


def test_an_own_metric_may_aim_at_zero_or_be_a_constraint(own_metrics):
    pm.define_metric("surplus", direction="zero")(lambda fp, fn: fp - fn)
    assert SMALL.eval.best_cutoff("y", "s", "surplus").select("threshold", "surplus").row(0) == (0.6, 0)
    assert SMALL.eval.best_cutoff("y", "s", "recall", at_most={"surplus": -1})["threshold"].item() == 0.8


def test_an_own_metric_is_never_mistaken_for_a_fixed_column(own_metrics):
    before = SMALL.eval.cutoffs("y", "s"), SMALL.eval.pr_curve("y", "s")
    for name in ("precision", "f1"):
        pm.define_metric(name, direction="higher")(lambda tn: tn)
    assert_frame_equal(SMALL.eval.cutoffs("y", "s"), before[0])
    assert_frame_equal(SMALL.eval.pr_curve("y", "s"), before[1])
    assert SMALL.eval.best_cutoff("y", "s", "f1").select("threshold", "f1").row(0) == (inf, 2)
    with pytest.raises(ValueError, match="two output columns"):
        SMALL.eval.best_cutoff("y", "s", "precision")
    with pytest.raises(ValueError, match="both your own metric and a column"):
        SMALL.eval.best_cutoff("y", "s", "recall", at_least={"precision": 0.5})


def test_rows_outside_both_conditions_are_not_read():
    df = pl.DataFrame({"y": [7, 1, 0, 1], "s": [float("nan"), 0.8, 0.4, 0.6], "part": [0, 1, 1, 2]})
    best = df.eval.best_cutoff("y", "s", "f1", choose_on=pl.col("part") == 1, report_on=pl.col("part") == 2)
    assert best.select("threshold", *CELLS).row(0) == (0.8, 0, 0, 1, 0)


def test_models_slices_and_labels_in_a_lazy_plan():
    df = SMALL.with_columns(y=pl.col("y").replace_strict({0: "ok", 1: "bad"}), day=date(2024, 1, 3))
    models = {"a": "s", "b": 1 - pl.col("s")}
    plan = df.lazy().eval.best_cutoff("y", models, "accuracy", pos_label="bad", time="day", every="1mo")
    names = ["day", "model", "threshold", "alerts", *CELLS, "tpr", "fpr", "precision", "accuracy", "reason"]
    assert plan.collect_schema().names() == names
    for engine in ("streaming", "in-memory"):
        rows = plan.collect(engine=engine).select("day", "model", "alerts", "accuracy").rows()
        assert rows == [(date(2024, 1, 1), "a", 3, 0.6), (date(2024, 1, 1), "b", 4, 0.8)]
    assert df.clear().eval.best_cutoff("y", "s", "f1", pos_label="bad", by="day").height == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "roc_auc"}, ValueError, "cannot hold roc_auc"),
        ({"metric": "confusion_counts"}, ValueError, "cannot be optimised"),
        ({"metric": ["f1", "mcc"]}, TypeError, "metric must be one name"),
        ({"metric": pm.metric("f1", threshold=0.5)}, ValueError, "its own threshold"),
        ({"at_least": {"precison": 0.9}}, ValueError, "Did you mean 'precision'"),
        ({"at_least": {"confusion_counts": 1}}, TypeError, "not one number"),
        ({"at_least": 0.9}, TypeError, "must map names to numbers"),
        ({"at_most": {"fpr": 5}}, ValueError, "fpr must be from 0 to 1"),
        ({"at_most": {"alerts": float("nan")}}, ValueError, "must be a number"),
        ({"choose_on": pl.col("s") > 0}, ValueError, "go together"),
        ({"choose_on": "y", "report_on": "y"}, TypeError, "choose_on column 'y' must be Boolean"),
        ({"by": pl.col("y").alias("reason")}, ValueError, "two output columns"),
    ],
)
def test_wrong_options_are_refused_at_the_call(options, error, message):
    with pytest.raises(error, match=message):
        SMALL.lazy().eval.best_cutoff("y", "s", **{"metric": "f1", **options})


def test_wrong_data_is_refused():
    with pytest.raises(ValueError, match="best_cutoff: y_score column 's' has NaN"):
        SMALL.with_columns(s=float("nan")).eval.best_cutoff("y", "s", "f1")
