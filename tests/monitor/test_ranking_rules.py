"""Rules on the mean over queries."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import plmetrics as pm

RNG = np.random.default_rng(0)
GRADE = RNG.choice(3, (900, 10), p=[0.6, 0.3, 0.1])
GRADE[:, 0] = 1
GOOD = RNG.normal(GRADE)
SCORES = {"good": GOOD, "decayed": np.where(np.arange(900)[:, None] < 600, GOOD, RNG.normal(size=GRADE.shape))}
LOG = pl.DataFrame({"q": np.arange(9000) // 10, "grade": GRADE.ravel()} | {n: s.ravel() for n, s in SCORES.items()})
LOG = LOG.with_columns(day=pl.date(2024, 1, 1 + pl.col("q") // 300), click=pl.col("grade") > 0)
NDCG = {"metric": "ndcg", "options": {"k": 5}}


def check(*rules, log=LOG, **data):
    given = {"truth": "grade", "score": "good", "per": "q", "time": "day", "every": "1d", **data}
    given = {name: value for name, value in given.items() if value is not None}
    return pm.check({"data": given, "reference": {"until": date(2024, 1, 3)}, "rule": list(rules)}, data=log)


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize(("score", "status"), [("good", "pass"), ("decayed", "fail")])
def test_a_drop_in_ndcg(score, status, task):
    (found,) = check(NDCG | {"max_drop": 0.05}, score=score, task=task).findings.filter(metric="ndcg").to_dicts()
    assert found["status"] == status
    assert found["value"] == pytest.approx(ndcg_score(GRADE[600:], SCORES[score][600:], k=5))
    assert found["reference"] == pytest.approx(ndcg_score(GRADE[:600], GOOD[:600], k=5))


def test_what_is_no_longer_retrieved_lowers_recall_beside_a_rule_on_rows():
    log = LOG.with_columns(good=pl.when((pl.col("q") < 600) | (pl.int_range(pl.len()) % 10 > 1)).then("good"))
    rules = {"metric": "recall_at_k", "min": 0.9}, {"metric": "roc_auc", "min": 0.6}
    found = check(*rules, log=log, truth="click").findings.filter(pl.col("metric").is_in(["recall_at_k", "roc_auc"]))
    assert dict(found.select("metric", "status").rows()) == {"recall_at_k": "fail", "roc_auc": "pass"}
    wanted = np.mean((GRADE[600:, 2:] > 0).sum(1) / (GRADE[600:] > 0).sum(1))
    assert found.filter(metric="recall_at_k")["value"].item() == pytest.approx(wanted)


def test_a_challenger():
    assert check(NDCG | {"challenger": "decayed", "margin": 0.02}).status == "degraded"
    assert check(NDCG | {"challenger": "good", "margin": 0.02}, score="decayed").exit_code == 0


@pytest.mark.parametrize(
    ("data", "words"),
    [({"per": None}, "per in"), ({"lower_is_positive": True}, "does not apply"), ({"pos_label": 0}, "does not apply")],
)
def test_what_cannot_apply_is_refused(data, words):
    with pytest.raises(ValueError, match=words):
        check(NDCG | {"min": 0.5}, **data)
