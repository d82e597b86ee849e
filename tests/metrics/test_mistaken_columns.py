"""Columns that could be taken for one another, and names from scikit-learn."""

import random
import re

import numpy as np
import polars as pl
import pytest
from commands import call, refusal, table
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import BUILT_IN

# 13 of the 16 pairs are in order.
Y, P, AUC = [1, 0, 1, 0, 1, 0, 0, 1], [0.9, 0.2, 0.6, 0.7, 0.8, 0.1, 0.4, 0.3], 0.8125
LOG = pl.DataFrame({"id": range(8), "y": Y, "p": P}).with_columns(q=1 - pl.col("p"), other=pl.col("p") ** 3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(("own", "words"), [("target", False), ("Target", False), ("target", True)])
def test_late_labels_leave_predictions_of_the_same_name_alone(own, words, folder):
    LOG.select("id", pl.col("p").alias(own)).write_csv("sub.csv")
    label = pl.col("y").replace_strict({0: "ham", 1: "spam"}) if words else pl.col("y")
    LOG.select("id", target=label).reverse().write_csv("sol.csv")
    positive = {"pos_label": "spam"} if words else {}
    flags = f"sub.csv --truth target --score {own} --labels sol.csv --on id".split() + ["--pos-label", "spam"] * words
    late = {"label_file": "sol.csv", "on": "id", **positive}
    data = f'path = "sub.csv"\ntruth = "target"\nscore = "{own}"\nlabels = "sol.csv"\non = "id"\n'
    rule = '[[rule]]\nmetric = "roc_auc"\nmin = 0.1\nmin_rows = 1\nmin_per_class = 1'
    (folder / "rules.toml").write_text("[data]\n" + data + 'pos_label = "spam"\n' * words + rule)
    found = [
        table("binary", *flags)["roc_auc"][0],
        table("binary", *flags, "--state-dir", "states")["roc_auc"][0],
        pm.evaluate_files("sub.csv", "binary", "target", own, **late).table["roc_auc"][0],
        pm.check("rules.toml").findings["value"][0],
    ]
    assert found == pytest.approx([AUC] * 4)
    assert call("report", *flags).returncode == 0
    assert re.search(r"0\.81[23]", (folder / "report.html").read_text("utf-8"))


def test_late_actuals_leave_a_forecast_of_the_same_name_alone(folder):
    pl.DataFrame({"id": [1, 2, 3], "price": [110, 180, 330]}).write_csv("sub.csv")
    pl.DataFrame({"id": [3, 1, 2], "price": [300, 100, 200]}).write_csv("sol.csv")
    assert (
        table(*["regression", "sub.csv", "--truth", "price", "--pred", "price", "--labels", "sol.csv", "--on", "id"])[
            "mae"
        ][0]
        == 20
    )
    assert (
        "both the truth and a prediction"
        in call(*["regression", "sub.csv", "--truth", "price", "--pred", "price"]).stderr
    )
    rules = '[data]\npath = "sub.csv"\ntask = "regression"\ntruth = "price"\npred = "price"\n'
    rules += '[[rule]]\nmetric = "mae"\nmax = 1'
    (folder / "rules.toml").write_text(rules)
    assert "model's own column" in refusal("check", "rules.toml")


NAMED = [
    *((form, list(range(12))) for form in ("prob_{}", "p{}", "{}_score", "P(y={})", "proba.{}.0", "column_{}", "{}")),
    *((form, [1, 2, 3]) for form in ("prob_{}", "class {} probability")),
    *((form, [-1, 0, 1]) for form in ("p_{}", "{}")),
    *((form, ["cat", "bat", "sea lion"]) for form in ("prob_{}", ".pred_{}", "{} score", "{}")),
    ("p{}", [10, 100, 1000]),
    ("prob{}", ["Cat", "Dog"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("form", "classes"), NAMED)
def test_class_scores_are_matched_by_their_names_in_any_order(form, classes):
    rng = np.random.default_rng(0)
    y, chances = rng.permutation(np.resize(classes, 60)), rng.dirichlet(np.ones(len(classes)), 60)
    frame = pl.DataFrame({"y": y, **{form.format(one): chances[:, k] for k, one in enumerate(classes)}})
    auc = np.mean([sk.roc_auc_score(y == one, chances[:, k]) for k, one in enumerate(classes)])
    accuracy = sk.accuracy_score(y, np.array(classes)[chances.argmax(axis=1)])
    names = frame.columns[1:]
    for order in (sorted(names), random.Random(0).sample(names, len(names)), names[::-1]):
        for rows, scores in ((frame, order), (frame.with_columns(s=pl.struct(map(frame.get_column, order))), "s")):
            found = rows.eval.multiclass("y", y_score=scores, metrics=["accuracy", "roc_auc"])
            assert found.row(0)[2:] == pytest.approx((accuracy, auc))
    with pytest.raises(ValueError, match="another order"):
        frame.select(pm.roc_auc("y", names[::-1], labels=classes))


@pytest.mark.parametrize("names", ["yes no", "Y N", "p_true p_false", "probYes probNo", "positive negative"])
@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int64, pl.Float64])
def test_words_for_true_name_their_class(names, dtype):
    frame = LOG.cast({"y": dtype}).rename(dict(zip("pq", names.split(), strict=True)))
    assert frame.select(pm.roc_auc("y", names.split())).item() == AUC


def test_columns_that_only_count_stand_for_the_classes_from_0():
    frame = LOG.rename({"q": "V1", "p": "V2"}).with_columns(p1="V1", p2="V2", a="V1", b="V2")
    for scores, labels in ((["V2", "V1"], None), (["a", "b"], None), (["p1", "p2"], [0, 1])):
        assert frame.select(pm.roc_auc("y", scores, labels=labels)).item() == AUC


@pytest.mark.parametrize("names", ["old new", "model_1 model_2", "m0 m1", "score1 score2", "xgb forest linear"])
def test_several_models_are_not_read_as_classes(names):
    names = names.split()
    frame = LOG.with_columns((pl.col("p") ** (i + 1)).alias(name) for i, name in enumerate(names))
    for run in (
        lambda: frame.eval.metrics(pm.roc_auc("y", names)),
        lambda: frame.eval.multiclass("y", y_score=names, metrics="roc_auc", by=pl.col("id") % 3),
        lambda: pm.sql(f"SELECT roc_auc(y, [{', '.join(names)}]) FROM t", t=frame).lazy().collect(),
    ):
        with pytest.raises((ValueError, pl.exceptions.InvalidOperationError), match=r"labels.*eval\.compare"):
            run()


def test_two_logits_are_classes_and_two_models_margins_are_not():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    frame = pl.DataFrame({"y": y, "a": rng.normal(2 * y), "b": rng.normal(2 * y)}).with_columns(c=-pl.col("b"))
    logits = frame.select(pm.roc_auc("y", ["c", "b"])).item()
    assert logits == pytest.approx(sk.roc_auc_score(y, frame["b"]))
    for run in (
        lambda: frame.eval.metrics(pm.roc_auc("y", ["a", "b"])),
        lambda: frame.eval.state("multiclass", "y", y_score=["a", "b"], metrics="roc_auc"),
    ):
        with pytest.raises((ValueError, pl.exceptions.InvalidOperationError), match=r"labels.*eval\.compare"):
            run()


def test_three_unnamed_scores_of_three_classes_need_not_add_up():
    frame = pl.DataFrame({"g": [0, 0, 1], "y": [0, 1, 2], "a": [0.9, 0.1, 0.2], "b": [0.5, 0.8, 0.1], "c": 0.4})
    options = {"y_score": ["a", "b", "c"], "metrics": ["accuracy", "roc_auc"], "by": "g"}
    assert frame.eval.multiclass("y", **options)["accuracy"].to_list() == [1, 1]
    assert frame.head(2).eval.state("multiclass", "y", **options).finish()["accuracy"].to_list() == [1]


def test_a_spark_vector_is_a_list_of_scores():
    vector = pl.struct(
        type=1, size=pl.lit(None, pl.Int32), indices=pl.lit(None, pl.List(int)), values=pl.concat_list("q", "p")
    )
    frame = LOG.with_columns(v=vector)
    assert frame.eval.multiclass("y", "v", labels=[0, 1]).select("n", "accuracy", "roc_auc").row(0) == (8, 0.75, AUC)


@pytest.mark.parametrize(
    "call_",
    ["auc(y, p)", "auc(p, y)", "auc(y = 1, p)", "auc(CAST(y AS DOUBLE), p)", "auc(y, round(p))", "auc(y, y + p / 2)"],
)
def test_auc_of_labels_and_scores_names_roc_auc(call_):
    with pytest.raises((ValueError, TypeError, pl.exceptions.PolarsError), match="use roc_auc"):
        pm.sql(f"SELECT {call_} FROM t", t=LOG).lazy().collect()


@pytest.mark.slow
@pytest.mark.parametrize("label", [0, 1])
def test_auc_still_takes_the_curves_of_one_positive_or_one_negative(label):
    for row in range(8):
        rows = LOG.with_columns(y=(pl.col("id") == row) == bool(label))
        found = rows.eval.roc_curve("y", "p").select(pm.auc("fpr", "tpr")).item()
        assert found == pytest.approx(sk.roc_auc_score(rows["y"], P))
        assert 0 < rows.eval.pr_curve("y", "p").select(pm.auc("recall", "precision")).item() <= 1


THEIRS = {
    **{f"{name}_score": name for name in ("jaccard", "top_k_accuracy")},
    **{f"{name}_score": name for name in ("accuracy", "precision", "recall", "f1", "fbeta", "r2", "roc_auc")},
    **{f"{name}_score": name for name in ("balanced_accuracy", "cohen_kappa", "average_precision", "v_measure")},
    **{f"{name}_score": name for name in ("adjusted_rand", "normalized_mutual_info", "ndcg")},
    **{"root_mean_squared_error": "rmse", "mean_squared_error": "mse", "mean_absolute_error": "mae"},
    **{"mean_absolute_percentage_error": "mape", "mean_pinball_loss": "pinball", "matthews_corrcoef": "mcc"},
    **{f"mean_{name}_deviance": "tweedie_deviance" for name in ("tweedie", "poisson", "gamma")},
    "root_mean_squared_log_error": "rmsle",
    **{"brier_score_loss": "brier", "zero_one_loss": "error_rate"},
}


def suggested(name):
    with pytest.raises(ValueError) as caught:
        pm.metric(name)
    return next(iter(re.findall(r"Did you mean '(\w+)'", caught.value.cure)), None)


def test_each_of_scikit_learns_names_points_to_its_equal_or_to_nothing():
    functions = [name for name in sk.__all__ if name not in BUILT_IN]
    assert {name: suggested(name) for name in functions if suggested(name)} == THEIRS
    scorers = {
        "neg_root_mean_squared_error": "rmse",
        "neg_brier_score": "brier",
        "f1_macro": "f1",
        "max_eror": "max_error",
    }
    assert {name: suggested(name) for name in scorers} == scorers
    assert suggested("neg_mean_squared_log_error") is suggested("median_absolute_percentage_error") is None


def test_every_front_end_points_there(folder):
    LOG.write_csv("log.csv")
    with pytest.raises(AttributeError, match="'rmse'"):
        _ = pm.root_mean_squared_error
    with pytest.raises(AttributeError, match=r"eval\.pr_curve"):
        _ = pm.precision_recall_curve
    with pytest.raises(ValueError, match="'rmse'"):
        pm.sql("SELECT neg_root_mean_squared_error(y, p) FROM t", t=LOG)
    assert "'rmse'" in refusal(
        *["regression", "log.csv", "--truth", "y", "--pred", "p", "--metrics", "root_mean_squared_error"]
    )


@pytest.mark.parametrize(("scores", "again"), [(["p0", "p1"], False), (["p1", "p0"], True)])
def test_states_that_matched_named_classes_by_position_are_made_again(scores, again, tmp_path, monkeypatch):
    LOG.rename({"q": "p0", "p": "p1"}).write_parquet(tmp_path / "log.parquet")

    def job():
        options = {"y_score": scores, "metrics": "roc_auc", "state_dir": tmp_path / "states"}
        return pm.evaluate_files(tmp_path / "log.parquet", "multiclass", "y", **options)

    with monkeypatch.context() as earlier:
        earlier.setattr("plmetrics.batch.folder._classes_by_name", lambda _: False)
        job()
    assert bool(job().read) == again
