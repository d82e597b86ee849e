"""Challengers against a baseline."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from support import CHANCES, ENGINES, GRADES, close, log, uses

import plmetrics as pm
from plmetrics.core.registry import BUILT_IN, REGISTRY
from plmetrics.inference.multiple import adjusted
from plmetrics.tables.evaluation import TASKS

OUTPUTS = ("guess", "score", "graded", "predicted", "sighted", *CHANCES)
FITTING = [
    name for name, d in BUILT_IN.items() if d.task in TASKS and name != "confusion_counts" and not d.own_predictions
]


@cache
def rivals(*groups):
    """The log with a second model, `NAME_2`, and a copy of the first, `NAME_copy`."""
    rows = log().filter(pl.col("group").is_in(groups)) if groups else log()
    outputs = pl.col(*OUTPUTS, *(column for column in rows.columns if column.startswith("predicted in")))
    other = outputs.reverse().over("group")
    mixed = pl.when(pl.int_range(pl.len()) % 2 == 0).then(outputs).otherwise(other)
    return rows.with_columns(mixed.name.suffix("_2"), outputs.name.suffix("_copy"))


@pytest.fixture
def df():
    return rivals("ordinary 1", "ordinary 2")


def one(table):
    (row,) = table.to_dicts()
    return row


@pytest.mark.parametrize(("metric", "scale"), [("roc_auc", 1), ("gini", 2)])
def test_paired_delong_equals_the_direct_sum_with_ties(df, metric, scale):
    positive = df["happened"].to_numpy()
    old, new = (
        (np.sign(s[positive, None] - s[~positive]) + 1) / 2 for s in (df["score"].to_numpy(), df["score_2"].to_numpy())
    )
    gap = scale * (new - old)
    se = np.sqrt(sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1)))
    row = one(df.eval.compare("label", "score", "score_2", metrics=metric, ci=0.9))
    assert row["method"] == "delong"
    expected = (gap.mean(), *stats.norm.interval(0.9, gap.mean(), se), 2 * stats.norm.sf(abs(gap.mean()) / se))
    assert (row["delta"], row["low"], row["high"], row["p_value"]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("weight", [None, "repeats"])
@pytest.mark.parametrize(
    ("truth", "model", "metric"), [("label", "guess", "error_rate"), ("animal", "sighted", "accuracy")]
)
def test_mcnemar_equals_statsmodels(truth, model, weight, metric):
    rows = rivals().filter(pl.col("group") != "one row")
    found = rows.eval.compare(
        truth, model, f"{model}_2", metrics=metric, by="group", weight=weight, weight_kind="frequency"
    )
    assert set(found["method"]) == {"mcnemar"}
    for group, p in found.select("group", "p_value").rows():
        part = rows.filter(group=group)
        old, new = ((part[truth] == part[name]).to_numpy() for name in (model, f"{model}_2"))
        times = part[weight].to_numpy() if weight else 1
        table = [[0, np.sum(times * (old & ~new))], [np.sum(times * (new & ~old)), 0]]
        assert p == pytest.approx(mcnemar(table).pvalue, rel=1e-9), group


def test_mcnemar_counts_exactly_among_many_rows():
    counts = pl.DataFrame({"y": 1, "a": [1, 0, 1, 0], "b": [1, 0, 0, 1], "w": [9_000_000, 500_000, 40_000, 40_500]})
    row = one(counts.eval.compare("y", "a", "b", metrics="accuracy", weight="w", weight_kind="frequency"))
    assert row["p_value"] == pytest.approx(mcnemar([[0, 40_000], [40_500, 0]]).pvalue, rel=1e-8)


@pytest.mark.parametrize("options", [{"weight": "weight"}, {"cluster": "amount"}])
def test_mcnemar_is_not_used_for_sampling_weights_or_clusters(df, options):
    assert one(df.eval.compare("label", "guess", "guess_2", metrics="accuracy", **options))["method"] == "delta"


@pytest.mark.parametrize(("metric", "loss"), [("mae", np.abs), ("mse", np.square)])
def test_a_paired_mean_is_the_paired_t_test(df, metric, loss):
    test = stats.ttest_rel(*(loss((df["observed"] - df[name]).to_numpy()) for name in ("predicted_2", "predicted")))
    row = one(df.eval.compare("observed", "predicted", "predicted_2", metrics=metric))
    assert (row["low"], row["high"], row["p_value"]) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_nearly_equal_models_are_still_the_paired_t_test(df):
    df = df.with_columns(near=pl.col("predicted") + pl.col("weight") * 1e-4)
    test = stats.ttest_rel(*((df["observed"] - df[name]).abs() for name in ("near", "predicted")))
    row = one(df.eval.compare("observed", "predicted", "near", metrics="mae"))
    assert row["p_value"] == pytest.approx(test.pvalue, rel=1e-3)


@pytest.mark.parametrize("metric", ["roc_auc", "mse"])
def test_the_paired_bootstrap_is_near_the_closed_form(df, metric):
    rows = (
        one(df.eval.compare("label", "score", "score_2", metrics=metric, ci_method=m)) for m in ("auto", "bootstrap")
    )
    closed, resampled = rows
    assert resampled["method"] == "bootstrap"
    assert resampled["high"] - resampled["low"] == pytest.approx(closed["high"] - closed["low"], rel=0.1)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("bh", "fdr_bh")])
def test_corrections_equal_statsmodels_with_nulls_and_ties(ours, theirs, engine):
    def correct(p):
        plan = pl.LazyFrame({"p": pl.Series(p, dtype=pl.Float64)}).with_columns(q=adjusted(pl.col("p"), ours))
        return plan.collect(engine=engine)["q"].to_list()

    p = [0.04, None, 0.01, 0.01, 0.9, 0.0, None, 0.04, 1.0, 0.011, 0.3]
    expected = iter(multipletests([v for v in p if v is not None], method=theirs)[1])
    assert correct(p) == pytest.approx([None if v is None else next(expected) for v in p])
    assert [correct(few) for few in ([], [None], [None, None], [0.2])] == [[], [None], [None, None], [0.2]]


@pytest.mark.parametrize(("options", "theirs"), [({}, "holm"), ({"p_adjust": "bh"}, "fdr_bh")])
def test_the_correction_spans_the_whole_table(options, theirs):
    found = rivals().eval.compare(
        "label", "score", ["score_2", "cut"], metrics=["roc_auc", "brier"], by="group", **options
    )
    tests = found.drop_nulls("p_value")
    assert tests.height < found.height
    assert found["p_adjusted"].count() == tests.height
    assert tests["p_adjusted"].to_list() == pytest.approx(multipletests(tests["p_value"], method=theirs)[1])


def check_metric(name):
    rows = rivals("ordinary 1")
    routes = uses(name)
    for use in routes[:1] + routes[1:][-1:]:
        truth, model = use.inputs
        models = {s: tuple(c + s for c in model) if isinstance(model, tuple) else model + s for s in ("_2", "_copy")}
        other, copy = rows.eval.compare(
            truth, model, models, metrics=pm.metric(name, **use.options), resamples=10
        ).to_dicts()
        function = REGISTRY[name].function()
        old, new = (rows.select(function(truth, m, **use.options)).item() for m in (model, models["_2"]))
        assert close(other["baseline"], old) and close(other["value"], new), use
        assert close(other["delta"], new - old), use
        assert other["low"] <= other["delta"] <= other["high"] and 0 <= other["p_value"] <= 1, use
        assert (copy["delta"], copy["p_value"]) == (0, 1), use


@pytest.mark.parametrize("name", FITTING)
@pytest.mark.slow
def test_every_metric_equals_its_expression_and_ties_with_a_copy(name):
    check_metric(name)


def test_a_users_own_metric():
    @pm.define_metric(direction="higher", bounds=(0, 1))
    def threat(tp, fp, fn):
        return tp / (tp + fp + fn)

    try:
        check_metric("threat")
    finally:
        REGISTRY.pop("threat")


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}, {"cluster": "amount"}])
@pytest.mark.parametrize("method", ["auto", "bootstrap", "delong"])
def test_identical_models_do_not_differ(df, method, options):
    metrics = ["roc_auc"] if method == "delong" else ["roc_auc", "accuracy", "r2"]
    found = df.eval.compare(
        "label", "score", ["score", "score_copy"], metrics=metrics, ci_method=method, resamples=10, **options
    )
    assert set(found.select("delta", "low", "high", "p_value", "p_adjusted").rows()) == {(0, 0, 0, 1, 1)}


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_a_row_missing_for_one_model_is_left_out_for_all(df, method):
    holes = {"label": 0, "score": 1, "score_2": 2, "cut": 3, "weight": 4}
    holed = df.with_columns(pl.when(pl.int_range(pl.len()) % 20 != at).then(name) for name, at in holes.items())
    options = {"metrics": ["roc_auc", "f1"], "weight": "weight", "ci_method": method, "resamples": 10}
    found, expected = (
        rows.eval.compare("label", "score", ["score_2", "cut"], **options) for rows in (holed, holed.drop_nulls())
    )
    assert set(found.select("n", "n_missing").rows()) == {(75, 26)}
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"))


def test_class_scores_as_columns_or_one_nested_column(df):
    second = [f"{name}_2" for name in CHANCES]
    df = df.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("p3_2")).with_columns(nested=pl.concat_list(second))
    found = df.eval.compare("grade", CHANCES, {"a": second, "b": "nested"}, metrics="log_loss", labels=GRADES)
    assert found.drop("model").row(0) == pytest.approx(found.drop("model").row(1))
    assert found["n_missing"].to_list() == [3, 3]
    assert close(found["baseline"][0], df[3:].select(pm.log_loss("grade", CHANCES, labels=GRADES)).item())


def test_ways_to_give_challengers(df):
    expected = df.eval.compare("label", "score", "score_2")
    for given in (["score_2"], {"score_2": pl.col("score_2") * 2}, pl.col("^score_2$"), [pl.col("score_2") + 1]):
        assert_frame_equal(df.eval.compare("label", pl.col("score") - 1, given), expected)


def test_thresholds_and_text_labels(df):
    df = df.with_columns(text=pl.when("happened").then(pl.lit("bad")).otherwise(pl.lit("good")))
    for threshold, cuts in [(None, (0.5, 0.5)), ("cut", ("cut", "cut")), ({"baseline": 0.3, "new": 0.7}, (0.3, 0.7))]:
        row = one(
            df.eval.compare("text", "score", {"new": "score_2"}, metrics="f1", threshold=threshold, pos_label="bad")
        )
        pairs = zip(("score", "score_2"), cuts, strict=True)
        expected = [df.select(pm.f1("label", name, threshold=cut)).item() for name, cut in pairs]
        assert [row["baseline"], row["value"]] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_each_group_and_slice_equals_its_own_table(df, engine):
    options = {"metrics": ["roc_auc", "brier", "ks"], "weight": "weight", "cluster": "amount", "resamples": 20}
    plan = df.lazy().eval.compare("label", "score", "score_2", by="flagged", time="day", every="1d", **options)
    found = plan.collect(engine=engine)
    assert found.height == 12
    for (flagged, day), part in found.group_by("flagged", "day"):
        alone = df.filter(flagged=flagged, day=day).eval.compare("label", "score", "score_2", **options)
        assert_frame_equal(part.drop("flagged", "day", "p_adjusted"), alone.drop("p_adjusted"))


@pytest.mark.slow
def test_what_a_weight_means(df):
    def run(rows, **options):
        found = rows.eval.compare("label", "score", "score_2", metrics=["roc_auc", "f1", "brier"], **options)
        return found.drop("n")

    assert_frame_equal(run(df, weight="weight"), run(df, weight=pl.col("weight") * 100))
    repeated = df[np.repeat(np.arange(df.height), df["repeats"])]
    assert_frame_equal(run(df, weight="repeats", weight_kind="frequency"), run(repeated))


def test_a_lazy_frame_is_not_read(df):
    def fail(_):
        raise AssertionError("read")

    plan = df.lazy().map_batches(fail, schema=df.schema).eval.compare("label", "score", "score_2", metrics=["ks", "f1"])
    assert plan.collect_schema() == df.eval.compare("label", "score", "score_2").schema


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_tiny_and_empty_groups(method):
    def run(rows, **options):
        metrics = ["roc_auc", "accuracy", "mae"]
        return rows.eval.compare("label", "score", "cut", metrics=metrics, ci_method=method, resamples=10, **options)

    found = run(log(), by="group")
    assert set(found.filter(group="one row").select("low", "high").rows()) == {(None, None)}
    assert not found.select(pl.any_horizontal(pl.col(pl.Float64).is_nan()).any()).item()
    assert run(log().clear(), by="group").schema == found.schema
    for rows in (log().clear(), log().with_columns(cut=pl.lit(None, pl.Float64))):
        assert run(rows).select("n", "delta", "low", "p_value", "p_adjusted").rows() == [(0, *[None] * 4)] * 3


def test_a_model_of_the_wrong_type_is_refused(df):
    with pytest.raises(TypeError, match="must be a column name or a Polars expression, not NoneType"):
        df.eval.compare("label", "score", {"new": None})
    with pytest.raises(TypeError, match="class scores, which mae does not take"):
        df.eval.compare("grade", CHANCES, {"new": CHANCES}, metrics="mae")


def test_inputs_may_be_named_like_outputs(df):
    renamed = df.rename({"label": "value", "score": "baseline", "score_2": "p_value", "group": "__rows"})
    found = renamed.eval.compare("value", "baseline", {"score_2": "p_value"}, by="__rows")
    assert_frame_equal(found.rename({"__rows": "group"}), df.eval.compare("label", "score", "score_2", by="group"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci": 95}, "ci must be above 0 and below 1"),
        ({"p_adjust": "sidak"}, "p_adjust"),
        ({"ci_method": "delong", "metrics": "f1"}, "not for f1"),
        ({"challengers": []}, "at least one model"),
        ({"baseline": CHANCES, "challengers": CHANCES, "labels": GRADES}, "give challengers as"),
        ({"challengers": ["cut", "cut"]}, "alias"),
        ({"challengers": "scor"}, "'scor' is not in the data"),
        ({"metrics": ["f1", "f1"]}, "alias"),
        ({"metrics": "confusion_counts"}, "not one number"),
        ({"metrics": "stability_index"}, "cannot hold"),
        ({"metrics": "f1", "threshold": {"score_2": 0.5}}, "exactly the keys"),
        ({"metrics": "mae", "lower_is_positive": True}, "does not apply"),
        ({"by": pl.col("group").alias("model")}, "Rename the key"),
        ({"y_true": "animal", "pos_label": "Cat"}, "occurs nowhere"),
        ({"challengers": pl.col("score") * float("nan")}, "has NaN"),
    ],
)
def test_refusals(df, options, message):
    with pytest.raises(ValueError, match=message):
        df.eval.compare(**{"y_true": "label", "baseline": "score", "challengers": "score_2"} | options)


def test_mcnemar_refuses_frequencies_that_are_not_whole():
    df = pl.DataFrame({"y": 1, "a": [1, 0, 1], "b": [1, 1, 0], "w": [20.0, 5.4, 0.4]})
    with pytest.raises(ValueError, match="not whole"):
        df.eval.compare("y", "a", "b", metrics="accuracy", weight="w", weight_kind="frequency")
