"""K-class scores in each of their forms. The law suite holds the list of columns to the definitions."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from support import CHANCES, CONTEXTS, ENGINES, GRADES, close, evaluate, log

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

SCORED = [name for name, metric in REGISTRY.items() if metric.arguments[-1] == "y_score"]
NEEDS = {"recall_at_fpr": {"fpr": 0.3}, "recall_at_precision": {"precision": 0.5}, "lift_at": {"share": 0.2}}
NEEDS["top_k_accuracy"] = {"k": 2}
PACKED = {"list": pl.concat_list(CHANCES), "array": pl.concat_arr(CHANCES), "struct": pl.struct(CHANCES)}
PETS = {"y": ["cat", "dog", "owl", "dog"], "cat": [0.5, 0.5, 0.1, 0.2], "dog": [0.3, 0.4, 0.1, 0.7]}
PETS["owl"] = [0.2, 0.1, 0.8, 0.1]
NAMES = ["cat", "dog", "owl"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SCORED)
@pytest.mark.parametrize("form", PACKED)
def test_a_nested_column_equals_the_columns_and_a_null_inside_it_is_missing(name, form):
    holed = log().with_columns(p2=pl.when(pl.int_range(pl.len()) % 7 > 0).then("p2"))
    packed = holed.with_columns(scores=pl.when(pl.col("repeats") > 1).then(PACKED[form]))
    kept = holed.filter(pl.col("repeats") > 1).drop_nulls("p2")
    options = {"labels": GRADES, "weight": "weight", **NEEDS.get(name, {})}
    wanted = evaluate(kept, getattr(pm, name)("grade", CHANCES, **options))
    assert wanted is not None
    for context, engine in zip(CONTEXTS, [*ENGINES, "streaming"], strict=True):
        assert close(evaluate(packed, getattr(pm, name)("grade", "scores", **options), context, engine), wanted)


def test_classes_are_found_from_names_or_positions():
    wanted = sk.log_loss(PETS["y"], np.array([PETS[name] for name in NAMES]).T)
    codes = pl.col("y").replace_strict(NAMES, [0, 1, 2])
    for expr in (
        pm.log_loss("y", ["owl", "cat", "dog"]),
        pm.log_loss(pl.col("y").cast(pl.Enum(NAMES[::-1])), NAMES),
        pm.log_loss("y", pl.struct("owl", "cat", "dog")),
        pm.log_loss("y", pl.struct("owl", "cat", "dog"), labels=NAMES),
        pm.log_loss(codes, NAMES),
        pm.log_loss(codes, pl.concat_arr(NAMES)),
    ):
        assert close(evaluate(PETS, expr), wanted)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pm.roc_auc("y", NAMES, labels=NAMES[:2]), "3 class scores, but labels= lists 2"),
        (lambda: pm.roc_auc("y", NAMES, labels=NAMES[::-1]), "another order"),
        (lambda: pm.roc_auc("y", ["cat"]), "without a list"),
        (lambda: pm.roc_auc("y", ["cat", "dog"]), "label other than .*labels="),
        (lambda: pm.roc_auc("y", NAMES, labels=["cat", "dog", "elk"]), "labels= does not list"),
        (lambda: pm.roc_auc("y", pl.concat_list(NAMES)), "Pass labels="),
        (lambda: pm.roc_auc("y", pl.concat_arr(NAMES)), "with labels="),
        (lambda: pm.roc_auc("y", pl.concat_arr("cat", "dog"), labels=NAMES), "2 class scores"),
        (lambda: pm.roc_auc("y", pl.concat_list(*NAMES, "cat"), labels=NAMES), "length is not 3"),
        (lambda: pm.roc_auc("y", pl.concat_list("cat", "dog"), labels=NAMES), "length is not 3"),
        (lambda: pm.roc_auc("y", NAMES, pos_label="cat"), "score of the positive class"),
        (lambda: pm.roc_auc("y", "cat", labels=NAMES), "pos_label="),
        (lambda: pm.roc_auc("y", NAMES, multi_class="ovo", average="micro"), "average='micro'"),
        (lambda: pm.roc_auc("y", [0.2, 0.4]), "names a column for each class"),
        (lambda: pm.log_loss("y", ["cat", "dog", pl.col("owl") / 2], labels=NAMES), "do not sum to 1"),
        (lambda: pm.brier("y", ["cat", "dog", pl.col("owl") / 2], labels=NAMES), "do not sum to 1"),
        (lambda: pm.brier("y", ["cat", "dog", pl.col("owl") * np.nan], labels=NAMES), "'owl'.* has NaN"),
    ],
)
@pytest.mark.parametrize("context", ["select", "agg"])
def test_wrong_class_scores_are_refused(make, message, context):
    with pytest.raises((ValueError, TypeError, pl.exceptions.PolarsError), match=message):
        evaluate(PETS, make(), context)


def test_rank_metrics_take_logits_and_probabilities_may_be_rounded():
    logits = [pl.col(name).log() for name in NAMES]
    assert evaluate(PETS, pm.roc_auc("y", logits, labels=NAMES)) == evaluate(PETS, pm.roc_auc("y", NAMES))
    thirds = {"y": [0], "a": [0.333], "b": [0.333], "c": [0.333]}
    assert close(evaluate(thirds, pm.log_loss("y", ["a", "b", "c"])), -np.log(0.333))


@pytest.mark.parametrize("scores", [list(CHANCES), *PACKED.values()], ids=["columns", *PACKED])
def test_the_summary_predicts_the_likeliest_class(scores):
    rows = log().filter(pl.col("group").str.starts_with("ordinary"))
    table = rows.eval.multiclass("grade", scores, labels=GRADES, by="group", weight="weight")
    for line in table.to_dicts():
        part = rows.filter(group=line["group"])
        y, p, w = part["grade"], part.select(CHANCES).to_numpy(), part["weight"]
        assert line["n"] == part.height
        assert close(line["f1"], sk.f1_score(y, np.take(GRADES, p.argmax(1)), average="macro", sample_weight=w))
        assert close(line["roc_auc"], sk.roc_auc_score(y, p, multi_class="ovr", sample_weight=w))


def test_summaries_say_which_of_them_takes_class_scores():
    with pytest.raises(TypeError, match=r"eval\.multiclass"):
        pl.DataFrame(PETS).eval.binary("y", NAMES)
    with pytest.raises(ValueError, match="Pass y_score="):
        log().eval.multiclass("grade", "graded", metrics="log_loss")


def test_pr_auc_points_to_average_precision():
    with pytest.raises(AttributeError, match="average_precision"):
        _ = pm.pr_auc
    with pytest.raises(ValueError, match="average_precision"):
        log().eval.binary("label", "score", metrics=["pr_auc"])


@pytest.mark.slow
def test_many_class_columns():
    rng = np.random.default_rng(0)
    y, p = np.arange(400) % 40, rng.dirichlet(np.ones(40), 400)
    df = pl.DataFrame(p).with_columns(y=y)
    scores = df.columns[:-1]
    assert close(evaluate(df, pm.roc_auc("y", scores, multi_class="ovo")), sk.roc_auc_score(y, p, multi_class="ovo"))
    assert close(evaluate(df, pm.brier("y", scores)), sk.brier_score_loss(y, p))
    with pytest.raises(pl.exceptions.PolarsError, match="has NaN"):
        evaluate(df.with_columns(column_33=np.nan), pm.roc_auc("y", scores))


def test_names_that_spell_labels_are_never_overridden_in_silence():
    low, high = [0.9, 0.2], [0.1, 0.8]
    df = pl.DataFrame({"y": [0, 1], "b": [False, True], "t": ["cat", "dog"], "owl": [0.0, 0.0]}).with_columns(
        **dict.fromkeys(["0", "0.0", "false", "cat"], pl.Series(low)),
        **dict.fromkeys(["1", "1.0", "true", "dog"], pl.Series(high)),
    )
    for expr in (
        pm.roc_auc("y", [pl.col("1"), pl.col("0").fill_nan(None)]),
        pm.roc_auc("y", ["1.0", "0.0"]),
        pm.roc_auc("b", pl.struct("true", "false")),
        pm.roc_auc("b", pl.struct("true", "false"), labels=[False, True]),
        pm.roc_auc(pl.col("y") + 1, ["0", "1"], labels=[1, 2]),
    ):
        assert evaluate(df, expr) == 1
    for y, scores, labels in (
        ("y", ["1", "0"], [0, 1]),
        ("t", [pl.col("dog"), pl.col("cat")], ["cat", "dog"]),
        ("t", pl.struct("dog", "cat", "owl"), ["cat", "dog", "bird"]),
    ):
        with pytest.raises(ValueError, match="another order"):
            evaluate(df, pm.roc_auc(y, scores, labels=labels))
    with pytest.raises(TypeError, match="list a column for each class"):
        pm.roc_auc("t", pl.col("cat", "dog"))
