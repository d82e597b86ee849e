"""Missing, undefined and wrong input, and every form that a right input may take."""

import math
import re
from datetime import date
from decimal import Decimal
from itertools import product

import numpy as np
import polars as pl
import pytest
from support import CONTEXTS, ENGINES, assert_same, close, evaluate, log, uses

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

ERRORS = (TypeError, ValueError, pl.exceptions.PolarsError)
GOOD = {"y": [1, 0, 1, 0], "p": [1, 1, 1, 0], "s": [0.9, 0.6, 0.4, 0.1], "w": [1.0, 2.0, 3.0, 4.0]}
TEXT = ["cat", "dog", "cat", "dog"]
NAN, INF = math.nan, math.inf

everywhere = pytest.mark.parametrize(("context", "engine"), list(product(CONTEXTS, ENGINES)))


def refused(*parts):
    """An error whose first line has each part, in order."""
    return pytest.raises(ERRORS, match="^.*" + ".*".join(map(re.escape, parts)))


def last(column, value):
    return {column: pl.Series([*GOOD[column][:3], value], strict=False)}


# The metric, its call, the changed columns, and then the column, the cause and the cure to be named.
WRONG = [
    ("roc_auc", "ys", {}, last("s", NAN), "y_score column 's'", "has NaN", "fill_nan(None)"),
    ("gini", "ys", {"kernel": "native"}, last("s", NAN), "'s'", "has NaN", "fill_nan(None)"),
    ("brier", "ys", {}, last("s", NAN), "'s'", "has NaN", "fill_nan(None)"),
    ("recall", "ys", {"threshold": "w"}, last("w", NAN), "threshold column 'w'", "has NaN", "fill_nan(None)"),
    ("mcc", "yp", {}, last("y", NAN), "y_true column 'y'", "has NaN", "fill_nan(None)"),
    ("spearman", "ys", {}, last("s", INF), "'s'", "infinite", "Filter those rows out"),
    ("mse", "ys", {}, last("y", -INF), "'y'", "infinite", "Filter those rows out"),
    ("auc", "sw", {}, last("w", INF), "y column 'w'", "infinite", "Filter those rows out"),
    ("profit", "yp", {"tp": "w"}, last("w", INF), "tp column 'w'", "infinite", "Filter those rows out"),
    ("mae", "ys", {"weight": "w"}, last("w", INF), "weight column 'w'", "infinite", "Filter those rows out"),
    ("brier", "ys", {"weight": "w"}, last("w", 1e308), "weight column 'w'", "above 1e+200", "scale the weights"),
    ("f1", "yp", {"weight": "w"}, last("w", NAN), "weight column 'w'", "has NaN", "fill_nan(None)"),
    ("roc_auc", "ys", {"weight": "w"}, last("w", -1.0), "weight column 'w'", "negative", "0 or more"),
    ("log_loss", "ys", {}, last("s", 1.01), "'s'", "outside [0, 1]", "not logits"),
    ("brier", "ys", {}, last("s", -0.01), "'s'", "outside [0, 1]", "not logits"),
    ("precision", "ys", {}, {}, "y_pred column 's'", "holds scores", "threshold="),
    ("accuracy", "ys", {}, {}, "y_pred column 's'", "holds scores", "threshold="),
    ("f1", "ys", {"average": "macro"}, {}, "y_pred column 's'", "holds scores", "threshold="),
    ("recall", "yp", {}, last("p", 80), "'p'", "other than 0 and 1", "threshold="),
    ("roc_auc", "ys", {}, last("y", -1), "'y'", "other than 0 and 1", "pos_label="),
    ("roc_auc", "ys", {"pos_label": 1}, last("y", 0.5), "'y'", "not a whole number", "Filter those rows out"),
    ("brier", "ys", {}, last("y", Decimal("0.5")), "'y'", "not a whole number", "Filter those rows out"),
    ("mcc", "yp", {"labels": [0, 1]}, last("p", 2), "'p'", "labels= does not list", "Add it"),
    ("profit", "yp", {"matrix": {(1, 0): 1}}, last("y", 2), "'y'", "matrix= does not list", "Add it"),
    ("roc_auc", "ys", {}, {"y": TEXT}, "'y'", "is String", "pos_label="),
]
WRONG_TYPES = [
    ("roc_auc", "ys", {}, {"s": TEXT}, "'s'", "must be numeric", "cast("),
    ("mae", "ys", {}, {"y": [date(2024, 1, 1)] * 4}, "'y'", "is Date", "cast("),
    ("mae", "ys", {"weight": "w"}, {"w": TEXT}, "weight column 'w'", "must be numeric", "cast("),
    ("mae", "ys", {"where": "p"}, {}, "where column 'p'", "must be Boolean", "Pass a condition"),
    ("accuracy", "yp", {}, {"y": [[1]] * 4}, "'y'", "is List", "Cast the labels"),
    ("accuracy", "yp", {}, {"y": TEXT}, "'y'", "no label can match", "Cast one"),
    ("recall", "yp", {"pos_label": "1"}, {}, "pos_label has '1'", "'y'", "own type"),
    ("recall", "yp", {"pos_label": 2}, {"y": [True] * 4}, "pos_label has 2", "Boolean", "own type"),
    ("f1", "yp", {"labels": ["a"], "average": "macro"}, {}, "labels has 'a'", "'y'", "own type"),
    ("f1", "ys", {"labels": ["a"], "average": "macro", "threshold": 0.5}, {}, "labels has 'a'", "'y'", "own type"),
    ("f1", "ys", {"labels": [7], "average": "macro", "threshold": 0.5}, {}, "0 and 1", "[7]", "pos_label="),
    ("f1", "yp", {"labels": [0, 1], "pos_label": 2}, {}, "pos_label 2", "not in labels", "Add it"),
    ("cohen_kappa", "yp", {"penalty": "linear"}, {"y": TEXT, "p": TEXT}, "'y'", "is String", "labels="),
    ("roc_auc", "ys", {"pos_label": "cta"}, {"y": pl.Series(TEXT, dtype=pl.Enum(TEXT[:2]))}, "'y'", "mean 'cat'"),
]


def case_id(case):
    return f"{case[0]}-{case[5]}"


@everywhere
@pytest.mark.parametrize("case", WRONG, ids=case_id)
def test_wrong_values_raise_with_metric_column_cause_and_cure(case, context, engine):
    name, inputs, options, changed, *parts = case
    with refused(f"{name}: ", *parts):
        evaluate(GOOD | changed, getattr(pm, name)(*inputs, **options), context, engine)


@pytest.mark.parametrize("case", WRONG_TYPES, ids=case_id)
def test_wrong_dtypes_raise_when_the_plan_is_resolved(case):
    name, inputs, options, changed, *parts = case
    frame, expr = pl.LazyFrame(GOOD | changed).with_columns(g=0), getattr(pm, name)(*inputs, **options)
    for plan in (frame.select(expr), frame.group_by("g").agg(expr), frame.select(expr.over("g"))):
        with refused(f"{name}: ", *parts):
            plan.collect_schema()


@pytest.mark.parametrize("name", REGISTRY)
def test_every_metric_refuses_nan_and_negative_weights(name):
    def with_one(column, value):
        return log().with_columns(pl.when(pl.int_range(pl.len()) == 3).then(value).otherwise(column).alias(column))

    use = uses(name)[0]
    with refused(f"{name}: ", "'weight'", "negative"):
        with_one("weight", -0.5).group_by("group").agg(use.expr(weight="weight"))
    for column in [] if REGISTRY[name].task == "drift" else use.columns():
        with refused(f"{name}: ", repr(column), "has NaN"):
            with_one(column, NAN).select(use.expr())


@pytest.mark.parametrize("engine", ENGINES)
def test_a_guard_survives_taking_one_field(engine):
    counts = pl.LazyFrame(GOOD | last("y", 5)).select(pm.confusion_counts("y", "p").struct.field("tp"))
    with refused("confusion_counts: ", "other than 0 and 1"):
        counts.collect(engine=engine)


@pytest.mark.parametrize(
    ("expr", "parts"),
    [
        (pm.residual("y", "s"), ["residual: ", "'s'", "infinite"]),
        (pm.roc_grade("w"), ["roc_grade: ", "'w'", "not a percentage"]),
        (pm.mae("y", pl.col("s") * pl.col("w")), ["mae: ", "computed from 's', 'w'", "infinite"]),
    ],
)
def test_row_wise_functions_and_computed_inputs_are_named(expr, parts):
    with refused(*parts):
        evaluate(GOOD | last("s", INF), expr)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("recall", {"treshold": 0.5}, "Did you mean 'threshold'?"),
        ("recall", {"threshold": NAN}, "threshold must be a number"),
        ("recall", {"threshold": True}, "threshold must be a number"),
        ("recall", {"threshold": 10**400}, "threshold is too large"),
        ("recall", {"lower_is_positive": True}, "needs threshold="),
        ("recall", {"average": "rows"}, "Use one of 'binary'"),
        ("recall", {"zero_division": "warn"}, "must be 0 or 1"),
        ("recall", {"pos_label": 0.5}, "cannot be fractional"),
        ("recall", {"labels": "ab"}, "must be a list"),
        ("recall", {"labels": []}, "labels is empty"),
        ("recall", {"labels": [1, 1.0]}, "twice"),
        ("recall", {"labels": [1, "a"]}, "mixes text and numbers"),
        ("recall", {"weight": [1, 2]}, "column name or a Polars expression"),
        ("fbeta", {}, "'beta'"),
        ("fbeta", {"beta": -1}, "beta must be from 0"),
        ("fbeta", {"beta": 1e200}, "beta must be from 0"),
        ("cohen_kappa", {"penalty": "cubic"}, "'quadratic'"),
        ("roc_auc", {"kernel": "fast"}, "'native'"),
        ("log_loss", {"eps": 0.6}, "from 0 to 0.5"),
        ("pinball", {"quantile": 90}, "from 0 to 1"),
        ("sse", {"half": 1}, "True or False"),
        ("profit", {}, "at least one"),
        ("profit", {"tp": 1, "matrix": {(1, 1): 1}}, "or else a matrix="),
        ("profit", {"tp": INF}, "tp must be finite"),
        ("profit", {"matrix": [[1, 0], [0, 1]]}, "(actual, predicted)"),
        ("profit", {"matrix": {(1, 2): 1, (3, 3): 1}, "threshold": 0.5}, "one other label"),
    ],
)
def test_wrong_options_raise_at_the_call(name, options, message):
    with pytest.raises((TypeError, ValueError), match=f"^{name}: .*{re.escape(message)}"):
        getattr(pm, name)("y", "p", **options)


def test_a_misspelt_column_suggests_the_nearest():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match='Did you mean "score"'):
        log().select(pm.roc_auc("label", "scor"))


@everywhere
def test_rows_that_are_left_out_are_not_checked(context, engine):
    data = {
        "y": [1, 0, 0, None, 7, 7, 7, 7],
        "s": [0.5, 0.5, 0.25, NAN, None, NAN, 9.0, NAN],
        "w": [1.0, 1.0, 1.0, -1.0, NAN, 0.0, None, -INF],
        "keep": [True] * 7 + [False],
    }
    for metric, wanted in ((pm.roc_auc, 0.75), (pm.brier, 0.1875), (pm.max_error, 0.5)):
        assert evaluate(data, metric("y", "s", weight="w", where="keep"), context, engine) == wanted


@everywhere
def test_undefined_is_null(context, engine):
    data = {"y": [0, 0, 0], "s": [0.7, 0.7, 0.7], "x": [1, 2, 4]}
    exprs = [pm.roc_auc("y", "x"), pm.precision("y", "y"), pm.mcc("y", "x"), pm.r2("s", "x"), pm.wape("y", "s")]
    assert set(evaluate(data, pl.struct(exprs), context, engine).values()) == {None}


@pytest.mark.parametrize("average", ["binary", "macro", "micro", "weighted"])
def test_zero_division_leaves_an_empty_group_null(average):
    assert evaluate(GOOD, pm.recall("y", "p", where=pl.col("w") > 9, average=average, zero_division=1)) is None


@pytest.mark.parametrize("name", [name for name, metric in REGISTRY.items() if metric.task == "regression"])
def test_overflow_never_gives_nan(name):
    use, huge = uses(name)[0], {"observed": [1e308, -1e308, 1.0], "predicted": [-1e308, 1e308, 2.0]}
    rows = {column: huge.get(column, huge["predicted"]) for column in use.columns()} | {"amount": [1e-308, 1.0, 1e308]}
    rows |= {c: [1e308, 1e-308, 1.0] if "observed" in c else [1e-308, 1e308, 2.0] for c in rows if " in " in c}
    value = evaluate(rows, use.expr())
    assert value is None or not math.isnan(value)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, metric in REGISTRY.items() if metric.task != "drift"])
def test_a_column_of_nothing_but_nulls_is_an_empty_group(name):
    use = uses(name)[-1]
    empty = evaluate(log().clear(), use.expr())
    for column in use.needed():
        assert evaluate(log().with_columns(pl.lit(None).alias(column)), use.expr()) == empty


NUMBERS = [pl.Boolean, pl.Int8, pl.UInt64, pl.Int128, pl.UInt128, pl.Float32, pl.Decimal(5, 2)]
TEXTS = [pl.String, pl.Categorical, pl.Enum(["0", "1"]), pl.Enum(["2", "1", "0"])]


@pytest.mark.parametrize(("left", "right"), [*product(NUMBERS, repeat=2), *product(TEXTS, repeat=2)], ids=str)
def test_labels_are_compared_by_value(left, right):
    text = left in TEXTS
    frame = pl.DataFrame({"y": [1, 1, 1, 0, 0], "p": [1, 1, 0, 0, 0]}).cast(pl.String if text else pl.Int64)
    zero, one = ("0", "1") if text else (0, 1)
    result = frame.cast({"y": left, "p": right}).select(
        pm.accuracy("y", "p"),
        pm.recall("y", "p", pos_label=one if text else None),
        pm.precision("y", "p", average="macro"),
        pm.cohen_kappa("y", "p", labels=[one, zero], penalty="linear"),
        pm.profit("y", "p", matrix={(one, one): 5, (one, zero): -1}),
    )
    wanted = {"accuracy": 4 / 5, "recall": 2 / 3, "precision": 5 / 6, "cohen_kappa": 8 / 13, "profit": 9}
    assert_same(result.row(0, named=True), wanted)


@pytest.mark.parametrize(("number", "text"), list(product(NUMBERS, TEXTS[:3])), ids=str)
def test_text_never_matches_a_number(number, text):
    frame = pl.DataFrame({"a": pl.Series([0, 1]).cast(number), "b": pl.Series(["0", "1"], dtype=text)})
    for pair in ("ab", "ba"):
        with refused("accuracy: ", "no label can match"):
            frame.select(pm.accuracy(*pair))


def test_large_labels_stay_distinct():
    data = {"y": [2**63 - 1, 2**63 - 2], "p": pl.Series([2**63 - 1, 2**64 - 1], dtype=pl.UInt64)}
    assert evaluate(data, pm.recall("y", "p", average="macro")) == 0.5
    assert evaluate(data, pm.recall("y", "p", pos_label=Decimal(2**63 - 1))) == 1
    assert evaluate(data, pm.accuracy("y", "y", labels=[2**63 - 1, 2**63 - 2, 2**70])) == 1


def test_numpy_scalars_serve_as_options():
    data, matrix = {"y": [2, 0], "s": [0.9, 0.9]}, {(2, 2): 1, (0, 2): -5}
    assert evaluate(data, pm.profit("y", "s", threshold=np.float32(0.5), pos_label=np.int64(2), matrix=matrix)) == -4


@everywhere
@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        (pl.Series([0.7, 0.6], dtype=pl.Float32), 0.7),
        (pl.Series([0.7, 0.6], dtype=pl.Float32), pl.lit(0.7, pl.Float64)),
        (pl.Series([0.1, 0.09], dtype=pl.Float16), 0.1),
        (pl.Series([Decimal("0.70"), Decimal("0.69")]), 0.7),
        (pl.Series([3, 2], dtype=pl.UInt8), 2.5),
        (pl.Series([2**62 + 1, 2**62]), 2**62 + 1),
        (pl.Series([-0.0, -5e-324]), 0.0),
        (pl.Series([INF, 1e308]), INF),
    ],
)
def test_a_score_at_the_threshold_is_positive(scores, threshold, context, engine):
    counts = evaluate({"y": [1, 0], "s": scores}, pm.confusion_counts("y", "s", threshold=threshold), context, engine)
    assert counts == {"tp": 1, "fp": 0, "fn": 0, "tn": 1}


@everywhere
@pytest.mark.parametrize(
    ("expr", "wanted"),
    [
        (pm.mae("y", 0.25), 0.5),
        (pm.r2("w", pl.col("w").mean()), 0),
        (pm.roc_auc("y", pl.lit(0.5)), 0.5),
        (pm.roc_auc("y", pl.lit(0.5), kernel="native"), 0.5),
        (pm.f1("y", pl.col("y").max(), average="macro"), 1 / 3),
        (pm.recall("y", "s", threshold=pl.col("s").median()), 0.5),
        (pm.true_positives("y", "p", weight=2, where=pl.lit(True)), 4),
        (pm.true_positives(1, 1), 4),
        (pm.sse(pl.col("w").max(), pl.lit(1), weight=0.5), 18),
    ],
)
def test_literals_and_aggregates_stand_for_every_row(expr, wanted, context, engine):
    assert close(evaluate(GOOD, expr, context, engine), wanted)


@pytest.mark.parametrize("name", ["", "*", "^y.*$", "a b", 'say "hi"', "naïve", "used", "weight", "__term0", "literal"])
def test_any_column_name_serves(name):
    exprs = pl.struct(pm.roc_auc("y", name), pm.mae("y", name), pm.accuracy("y", "p", weight=name))
    data = {"y": GOOD["y"], "p": GOOD["p"], name: GOOD["s"]}
    assert close(evaluate(data, exprs, "agg"), {"roc_auc": 0.75, "mae": 0.35, "accuracy": 0.7})
    with refused("mae: ", "has NaN"):
        evaluate(data | {name: [NAN] * 4}, pm.mae("y", name))


@pytest.mark.parametrize("spoilt", [0, 10, 11, 24])
def test_among_many_guards_the_error_names_the_right_column(spoilt):
    weights = {f"w{i}": [1.0, -1.0 if i >= spoilt else 1.0] for i in range(25)}
    metrics = [pm.metric("recall", weight=name, alias=name) for name in weights]
    with pytest.raises(ValueError, match=f"column 'w{spoilt}' has a negative value"):
        pl.DataFrame({"y": [1, 0], "s": [0.9, 0.1], **weights}).eval.binary("y", "s", metrics=metrics)
