import numpy as np
import polars as pl
import pytest
from commands import table
from sklearn import metrics as sk
from support import CHANCES, CONTEXTS, GRADES, close, evaluate, log

import plmetrics as pm


@pytest.fixture
def jaccard():
    return pm.define_metric("jaccard", direction="higher", bounds=(0, 1))(lambda tp, fp, fn: tp / (tp + fp + fn))


@pytest.fixture
def msle():
    @pm.define_metric(direction="lower", terms={"loss": lambda y, p, *, k: ((y + k).log() - (p + k).log()) ** 2})
    def msle(loss, n, *, k=1):
        return loss / n

    return msle


@pytest.mark.parametrize("context", CONTEXTS)
def test_a_count_formula_is_an_expression_with_weights_and_averages(jaccard, context):
    rows = log()
    wanted = sk.jaccard_score(rows["label"], rows["guess"], sample_weight=rows["weight"])
    assert close(evaluate(rows, jaccard("label", "guess", weight="weight"), context), wanted)
    wanted = sk.jaccard_score(rows["animal"], rows["sighted"], average="macro")
    assert close(evaluate(rows, jaccard("animal", "sighted", average="macro"), context), wanted)
    assert evaluate({"y": [0], "p": [0]}, jaccard("y", "p"), context) is None


def test_a_count_formula_is_in_every_table(jaccard):
    rows = log()
    y, s = rows["label"], rows["score"]
    assert close(rows.eval.binary("label", "score", metrics="jaccard")["jaccard"].item(), sk.jaccard_score(y, s >= 0.5))
    each = rows.eval.per_class("grade", "graded", metrics="jaccard")["jaccard"]
    np.testing.assert_allclose(each, sk.jaccard_score(rows["grade"], rows["graded"], average=None))
    table = rows.eval.cutoffs("label", "score", metrics="jaccard")
    np.testing.assert_allclose(table["jaccard"], [sk.jaccard_score(y, s >= t) for t in table["threshold"]])


def test_terms_are_weighted_and_take_options(msle):
    rows = log().with_columns(pl.col("observed", "predicted").abs())
    y, p, w = rows["observed"], rows["predicted"], rows["weight"]
    assert close(
        evaluate(rows, msle("observed", "predicted", weight="weight")), sk.mean_squared_log_error(y, p, sample_weight=w)
    )
    table = rows.eval.regression("observed", "predicted", metrics=[pm.metric("msle", k=3)], baseline=True)
    assert close(table["msle"].item(), sk.mean_squared_log_error(y + 2, p + 2))
    assert close(table["msle_baseline"].item(), sk.mean_squared_log_error(y + 2, np.full(len(y), y.mean() + 2)))
    assert evaluate(rows.clear(), msle("observed", "predicted")) is None


def test_a_term_that_is_nan_raises(msle):
    with pytest.raises(ValueError, match=r"msle: .*'loss' is NaN"):
        pl.DataFrame({"y": [1.0], "p": [-5.0]}).eval.regression("y", "p", metrics="msle")


def test_probability_terms():
    terms = {"observed": lambda y, p: y, "expected": lambda y, p: p}
    ratio = pm.define_metric("o_to_e", direction=None, terms=terms, task="probability")(
        lambda observed, expected: observed / expected
    )
    table = log().eval.binary("animal", "score", pos_label="cat", metrics="o_to_e")
    assert close(table["o_to_e"].item(), (log()["animal"] == "cat").sum() / log()["score"].sum())
    with pytest.raises(TypeError, match="one probability"):
        evaluate(log(), ratio("grade", CHANCES, labels=GRADES))


def test_a_users_name_wins_but_leaves_built_in_columns_alone():
    df = pl.DataFrame({"y": [1, 1, 0], "s": [0.9, 0.8, 0.7]})
    pm.define_metric("precision", direction="higher")(lambda tp: 100 * tp)
    assert df.eval.binary("y", "s", metrics="precision")["precision"].item() == 200
    assert df.eval.binary("y", "s")["precision"].item() == 2 / 3
    assert df.select(pm.precision("y", "s", threshold=0.5)).item() == 2 / 3
    assert df.eval.pr_curve("y", "s")["precision"][-1] == 2 / 3
    assert df.eval.cutoffs("y", "s")["precision"][-1] == 2 / 3


@pytest.mark.parametrize(
    ("options", "formula", "message"),
    [
        ({"direction": "up"}, lambda tp: tp, "direction='up'"),
        ({"bounds": (1, 0)}, lambda tp: tp, "least, greatest"),
        ({"name": "my metric"}, lambda tp: tp, "cannot be a metric's name"),
        ({}, lambda tp, total: tp, "reads 'total'"),
        ({}, lambda tp, *, weight: tp, "'weight' is an option"),
        ({}, lambda tp: 1.0, "must return a Polars expression"),
        ({}, lambda tp: tp / tp.sum(), "element by element"),
        ({"terms": {"a": lambda y, p: y - y.mean()}}, lambda a: a, "element by element"),
        ({"terms": {"n": lambda y, p: y}}, lambda n: n, "Rename"),
        ({}, lambda tp: np.sqrt(tp), r"x\.sqrt"),
        ({"terms": {"a": lambda y, p: np.abs(y - p)}}, lambda a: a, r"x\.sqrt"),
        ({}, lambda tp, *, cost="amount": cost * tp, "reads the column 'amount'"),
        ({}, lambda tp, *, cost=pl.col("amount"): cost * tp, "plain value"),  # noqa: B008
        ({"task": "probability"}, lambda tp: tp, "goes with terms="),
    ],
)
def test_a_wrong_definition_is_refused(options, formula, message):
    with pytest.raises((TypeError, ValueError), match=message):
        own = pm.define_metric(**{"name": "mine", "direction": "higher", **options})(formula)
        evaluate(log(), own("label", "guess"))


def test_terms_read_further_columns_in_every_front_end(tmp_path):
    terms = {"lost": lambda y, p, price: (y - p).clip(0) * price, "sold": lambda y, p, *, price, tax: y * price * tax}

    @pm.define_metric(direction="lower", terms=terms, columns=["price"], domain={"price": "(0, inf)"})
    def lost_share(lost, sold, *, tax=1):
        return lost / sold

    rows = pl.DataFrame({"y": [4, 2, 9], "p": [1, 5, 0], "cost": [2.0, 1.0, None]})
    rows.write_csv(path := tmp_path / "log.csv")
    metrics = [pm.metric("lost_share", price="cost")]
    states = [part.eval.state("regression", "y", "p", metrics=metrics) for part in rows.iter_slices(1)]
    rule = {"metric": "lost_share", "options": {"price": "cost"}, "max": 0.1, "min_rows": 1}
    found = [
        rows.select(lost_share("y", "p", price="cost")),
        rows.eval.regression("y", "p", metrics=metrics, ci=0.9),
        pm.sql("SELECT lost_share(y, p, price => cost) AS lost_share FROM t", t=rows).collect(),
        states[0].merge(states[1]).merge(states[2]).finish(),
        pm.evaluate_files(path, "regression", "y", "p", metrics=metrics).table,
        table("regression", path, "--truth", "y", "--pred", "p", "--metrics", "lost_share(price=cost)"),
        pm.check(
            {"data": {"path": str(path), "truth": "y", "pred": "p", "task": "regression"}, "rule": [rule]}
        ).findings.select(lost_share="value"),
    ]
    assert [one["lost_share"].item() for one in found] == pytest.approx([0.6] * len(found))
    assert found[1].select("n", "n_missing").row(0) == (2, 1)
    with pytest.raises(ValueError, match=r"'cost'.*outside"):
        rows.with_columns(cost=0).eval.regression("y", "p", metrics=metrics)


def test_a_probability_metric_reads_a_further_column():
    terms = {"loss": lambda y, p, stake: (y - p).abs() * stake}
    pm.define_metric("at_stake", direction="lower", terms=terms, task="probability", columns=["stake"])(
        lambda loss: loss
    )
    rows = pl.DataFrame({"y": [1, 0, 1], "s": [0.75, 0.5, 0.5], "amount": [8, 2, None]})
    found = rows.eval.binary("y", "s", metrics=[pm.metric("at_stake", stake="amount")])
    assert found.select("n", "n_missing", "at_stake").row(0) == (2, 1, 3)


@pytest.mark.parametrize(
    ("columns", "words"), [("price", "must be a list"), (["cost"], "no term takes"), (["threshold"], "other metrics")]
)
def test_wrong_further_columns_are_refused(columns, words):
    with pytest.raises((TypeError, ValueError), match=words):
        pm.define_metric(direction="lower", terms={"loss": lambda y, p, price, threshold: y}, columns=columns)
