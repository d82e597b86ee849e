"""`pm.scorer` against scikit-learn's own scorers."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

X, THREE = make_classification(150, n_informative=4, n_classes=3, random_state=0)
TWO, AMOUNT = (THREE == 0).astype(int), X[:, 0] ** 2 + X[:, 1] + 9
TEXT, TEXTS = np.array(["ok", "fraud"], object)[TWO], np.array(["c", "a", "b"])[THREE]
WEIGHT = np.random.default_rng(0).random(150)


def of_fraud(function, method="predict"):
    return sk.make_scorer(function, response_method=method, pos_label="fraud")


def f1_at(y, p, sample_weight=None):
    return sk.f1_score(y, p >= 0.3, sample_weight=sample_weight)


def bias(y, p, sample_weight=None):
    return -abs(np.average(p - y, weights=sample_weight))


def ratio(y, p, sample_weight=None):
    return -abs(np.average(y, weights=sample_weight) / np.average(p, weights=sample_weight) - 1)


SEARCHES = {
    "two": (
        TWO,
        [
            (pm.scorer("roc_auc"), "roc_auc"),
            (pm.scorer("log_loss"), "neg_log_loss"),
            (pm.scorer(pm.metric("f1", threshold=0.3)), sk.make_scorer(f1_at, response_method="predict_proba")),
            (pm.scorer("observed_expected"), sk.make_scorer(ratio, response_method="predict_proba")),
        ],
    ),
    "text": (
        TEXT,
        [
            (pm.scorer("recall", pos_label="fraud"), of_fraud(sk.recall_score)),
            (
                pm.scorer("average_precision", pos_label="fraud"),
                of_fraud(sk.average_precision_score, "decision_function"),
            ),
            (pm.scorer("log_loss"), "neg_log_loss"),
        ],
    ),
    "three": (
        TEXTS,
        [
            (pm.scorer("f1", average="macro"), "f1_macro"),
            (pm.scorer("roc_auc", average="macro"), "roc_auc_ovr"),
            (pm.scorer("log_loss"), "neg_log_loss"),
        ],
    ),
    "amount": (
        AMOUNT,
        [
            (pm.scorer("rmse"), "neg_root_mean_squared_error"),
            (pm.scorer("r2"), "r2"),
            (pm.scorer("bias"), sk.make_scorer(bias)),
        ],
    ),
}


@pytest.mark.parametrize("weights", [{}, pytest.param({"sample_weight": WEIGHT}, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_scores_as_with_scikit_learns_own(name, weights):
    y, pairs = SEARCHES[name]
    model, grid = (Ridge(), {"alpha": [1, 100]}) if y is AMOUNT else (LogisticRegression(), {"C": [0.01, 1]})
    scoring = {f"{side}{i}": one for i, pair in enumerate(pairs) for side, one in zip("ab", pair, strict=True)}
    search = GridSearchCV(model, grid, scoring=scoring, cv=2, refit=False, error_score="raise")
    found = search.fit(X, y, **weights).cv_results_
    for i in range(len(pairs)):
        np.testing.assert_allclose(found[f"mean_test_a{i}"], found[f"mean_test_b{i}"], rtol=1e-9, equal_nan=False)


def test_rows_that_lack_a_class_use_the_estimators_classes():
    model, rows = LogisticRegression().fit(X, TEXTS), TEXTS != "a"
    expected = sk.log_loss(TEXTS[rows], model.predict_proba(X[rows]), labels=model.classes_)
    assert pm.scorer("log_loss")(model, X[rows], TEXTS[rows]) == pytest.approx(-expected)
    assert np.isnan(pm.scorer("roc_auc", pos_label="a")(model, X[rows], TEXTS[rows]))


def test_only_a_symmetric_metric_does_without_the_positive_label():
    model = RidgeClassifier().fit(X, TEXT)
    assert pm.scorer("roc_auc")(model, X, TEXT) == pytest.approx(sk.get_scorer("roc_auc")(model, X, TEXT))
    for one in (pm.scorer("average_precision"), pm.scorer("recall_at_fpr", fpr=0.1), pm.scorer("f1")):
        with pytest.raises((ValueError, TypeError), match="pos_label"):
            one(model, X, TEXT)
    with pytest.raises(TypeError, match="needs predict_proba"):
        pm.scorer("brier")(model, X, TEXT)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("selection_rate", {}, "direction"),
        ("ndcg", {}, "reads relevance"),
        ("mae", {"weight": "w"}, "sample_weight"),
        ("f1", {"treshold": 1}, "threshold"),
        ("f1", {"response_method": "proba"}, "predict_proba"),
    ],
)
def test_what_cannot_score_is_refused_at_once(name, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pm.scorer(name, **options)


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=False)
        both = {"a": pm.scorer("r2"), "b": sk.get_scorer("r2")}
        scoring = {name: one.set_score_request(sample_weight=True) for name, one in both.items()}
        found = cross_validate(model, X, AMOUNT, scoring=scoring, cv=2, params={"sample_weight": WEIGHT})
    np.testing.assert_allclose(found["test_a"], found["test_b"], equal_nan=False)


@pytest.mark.slow
def test_scorers_pickle_and_reach_workers():
    @pm.define_metric(direction="higher")
    def scored_threat(tp, fp, fn):
        return tp / (tp + fp + fn)

    own = pm.scorer("scored_threat")
    del REGISTRY["scored_threat"]
    scoring = pickle.loads(pickle.dumps({"own": own, "ours": pm.scorer("jaccard"), "theirs": "jaccard"}))
    search = GridSearchCV(LogisticRegression(), {"C": [1, 9]}, scoring=scoring, cv=2, refit="own", n_jobs=2)
    found = pickle.loads(pickle.dumps(search.fit(X, TWO))).cv_results_
    for name in ("own", "ours"):
        np.testing.assert_allclose(found[f"mean_test_{name}"], found["mean_test_theirs"], equal_nan=False)
