"""Segments against the rest of the data."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.multitest import multipletests
from support import CHANCES, ENGINES, GRADES, close, log

import plmetrics as pm


def scored(sizes, skills, seed=0):
    """Segments 0, 1, ... whose scores separate the classes by `skills` standard deviations."""
    rng = np.random.default_rng(seed)
    segment = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.integers(0, 2, len(segment))
    logit = (y - 0.5) * np.repeat(skills, sizes) + rng.normal(size=len(y))
    return pl.DataFrame({"g": segment, "y": y, "s": 1 / (1 + np.exp(-logit))})


def check_rest(rows, found, keys, expr, within=()):
    assert found.height == rows.n_unique([*keys, *within])
    for row in found.to_dicts():
        part = rows.filter(True, *(pl.col(key).eq_missing(row[key]) for key in within))
        own = pl.all_horizontal(pl.col(key).eq_missing(row[key]) for key in keys)
        assert close(row["value"], part.filter(own).select(expr).item()), row
        assert close(row["rest"], part.filter(~own).select(expr).item()), row


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "inputs", "options"),
    [
        ("roc_auc", ("label", "score"), {}),
        ("roc_auc", ("label", "score"), {"weight": "weight", "lower_is_positive": True}),
        ("roc_auc", ("grade", CHANCES), {"labels": GRADES}),
        ("average_precision", ("animal", "score"), {"pos_label": "cat"}),
        ("precision", ("label", "score"), {"threshold": "cut"}),
        ("f1", ("animal", "sighted"), {"average": "macro"}),
        ("log_loss", ("label", "score"), {}),
        ("r2", ("observed", "predicted"), {"weight": "weight"}),
        ("bias", ("observed", "predicted"), {}),
        ("median_absolute_error", ("observed", "predicted"), {}),
        ("adjusted_rand", ("grade", "graded"), {}),
    ],
)
def test_rest_is_the_metric_on_the_other_rows(name, inputs, options):
    rows = log().with_columns(pl.when(pl.int_range(pl.len()) % 17 > 0).then(inputs[0]))
    found = rows.eval.worst_segments(*inputs, by="group", metric=name, resamples=10, **options)
    check_rest(rows, found, ["group"], getattr(pm, name)(*inputs, **options))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Categorical])
def test_several_keys_with_nulls(dtype):
    rng = np.random.default_rng(0)
    keys = (
        pl.Series(key, rng.integers(0, 4, log().height)).replace(3, None).cast(pl.String).cast(dtype) for key in "ab"
    )
    rows = log().with_columns(keys)
    found = rows.eval.worst_segments("label", "score", by=["a", "b"], metric="brier")
    check_rest(rows, found, ["a", "b"], pm.brier("label", "score"))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_rest_is_that_of_the_same_time_slice(engine):
    rows = log().with_columns(day=pl.when(pl.col("repeats") > 1).then(pl.col("day").dt.truncate("2d")))
    plan = rows.lazy().eval.worst_segments("label", "score", by="animal", time="day", every="1d", metric="brier")
    check_rest(rows, plan.collect(engine=engine), ["animal"], pm.brier("label", "score"), ["day"])


def test_keys_as_expressions_or_an_iterator():
    expected = log().eval.worst_segments("label", "score", by="flagged")
    for by in ((pl.col("guess") == 1).alias("flagged"), pl.col("^flag.*$"), iter(["flagged"])):
        assert_frame_equal(log().eval.worst_segments("label", "score", by=by), expected)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "log_loss", "ks"])
def test_a_large_worse_segment_outranks_small_unlucky_ones(metric):
    rows = scored([1000, 1000, 1000] + [12] * 30, [0.9] + [1.5] * 32)
    found = rows.eval.worst_segments("y", "s", by="g", metric=metric, resamples=50)
    assert found.filter("worse")["g"].to_list() == [0] == found["g"][:1].to_list()
    assert found.sort("value", descending=metric == "log_loss", nulls_last=True)["n"][0] == 12


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "log_loss"])
def test_healthy_data_is_rarely_flagged(metric):
    sizes, runs = [300, 100, 50, 25, 12, 12, 12, 5], 200
    rows = pl.concat(scored(sizes, [1.5] * 8, seed).with_columns(run=seed) for seed in range(runs))
    found = rows.eval.worst_segments("y", "s", by="g", time="run", metric=metric, p_adjust=None)
    # Holm flags a run exactly when its least p-value passes Bonferroni's bound.
    flagged = found.group_by("run").agg(hit=pl.col("p_value").min() * pl.col("p_value").count() < 0.05)
    assert flagged["hit"].mean() <= 0.075


def test_p_values_are_corrected_and_ordered():
    found = scored([200] * 4 + [1], [0.5, 1, 1.5, 1.5, 1.5]).eval.worst_segments("y", "s", by="g")
    assert found.select("g", "p_value", "low").row(-1) == (4, None, None)
    tests = found[:4]
    assert tests["p_value"].is_sorted()
    assert tests["p_adjusted"].to_list() == pytest.approx(multipletests(tests["p_value"], method="holm")[1])
    assert ((tests["low"] < tests["delta"]) & (tests["delta"] < tests["high"])).all()


def test_bias_is_worse_on_either_side_of_zero():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"g": np.repeat(range(6), 200), "y": 0.0, "p": rng.normal(np.repeat([1, -1, 0, 0, 0, 0], 200))})
    assert set(rows.eval.worst_segments("y", "p", by="g", metric="bias").filter("worse")["g"]) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["roc_auc", "brier"])
def test_what_a_weight_means(metric):
    def run(rows, **options):
        return rows.eval.worst_segments("label", "score", by="animal", metric=metric, **options).drop("n")

    rows = log()
    assert_frame_equal(run(rows, weight="weight"), run(rows, weight=pl.col("weight") * 100))
    repeated = rows[np.repeat(np.arange(rows.height), rows["repeats"])]
    assert_frame_equal(run(rows, weight="repeats", weight_kind="frequency"), run(repeated))


def test_copies_within_a_cluster_add_no_evidence():
    rows = scored([200] * 3, [1, 1.5, 1.5]).with_row_index("id")
    once, copied = (
        pl.concat([rows] * k).eval.worst_segments("y", "s", by="g", metric="brier", cluster="id") for k in (1, 5)
    )
    assert_frame_equal(once.drop("n"), copied.drop("n"))


@pytest.mark.parametrize("metric", ["roc_auc", "brier", "ks"])
def test_no_rows_or_no_rest(metric):
    def run(rows):
        return rows.eval.worst_segments("label", "score", by="group", metric=metric, resamples=10)

    alone = run(log().filter(group="ordinary 1"))
    assert alone.select("n", "rest", "p_value").rows() == [(60, None, None)]
    assert_frame_equal(run(log().clear()), alone.clear())
    assert set(run(log().with_columns(score=pl.lit(None, pl.Float64))).select("n", "p_value").rows()) == {(0, None)}


def test_a_lazy_frame_is_not_read():
    def fail(_):
        raise AssertionError("read")

    plan = log().lazy().map_batches(fail, schema=log().schema).eval.worst_segments("label", "score", by="group")
    assert plan.collect_schema() == log().eval.worst_segments("label", "score", by="group").schema


def test_inputs_may_be_named_like_working_columns():
    renamed = log().rename({"label": "value", "score": "rest", "group": "code"})
    found = renamed.eval.worst_segments("value", "rest", by="code").rename({"code": "group"})
    assert_frame_equal(found, log().eval.worst_segments("label", "score", by="group"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": []}, "by= is empty"),
        ({"by": pl.col("group").alias("rest")}, "Rename the key"),
        ({"ci": 0}, "ci must be"),
        ({"p_adjust": "sidak"}, "p_adjust"),
        ({"metric": "mae", "ci_method": "delong"}, "not for mae"),
        ({"metric": "max_error"}, "is an extreme"),
        ({"metric": "sse"}, "is a total"),
        ({"metric": "false_positives"}, "is a total"),
        ({"metric": pm.metric("profit", tp=1, fp=-1, fn="amount", tn=0)}, "is a total"),
        ({"metric": pm.metric("profit", matrix={(1, 1): 4, (0, 1): -1}), "y_pred": "guess"}, "is a total"),
        ({"metric": pm.metric("detection_cost", fp=1, fn=5)}, "is a total"),
        ({"metric": "confusion_counts"}, "no better or worse"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        log().eval.worst_segments(**{"y_true": "label", "y_pred": "score", "by": "group"} | options)


def test_a_list_of_metrics_is_refused():
    with pytest.raises(TypeError, match="one metric, not a list"):
        log().eval.worst_segments("label", "score", by="group", metric=["brier", "ks"])


def test_too_many_segments_are_refused():
    with pytest.raises(ValueError, match="over 10,000 segments"):
        scored([1] * 10_001, [1] * 10_001).eval.worst_segments("y", "s", by="g", metric="brier")
