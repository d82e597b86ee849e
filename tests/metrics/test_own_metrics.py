import numpy as np
import polars as pl
import pytest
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
