"""Lists of labels, against scikit-learn on the same rows as indicator matrices."""

import json

import numpy as np
import polars as pl
import pytest
from commands import table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm

NAMES = np.array(["a", "b", "c", "d"])
rng = np.random.default_rng(0)
ACTUAL = rng.random((120, 4)) < [0.5, 0.3, 0.2, 0.1]
PREDICTED = ACTUAL ^ (rng.random((120, 4)) < 0.2)
WEIGHT = rng.integers(1, 4, 120)
LOG = pl.DataFrame(
    {
        "y": [NAMES[row].tolist() * 2 for row in ACTUAL],
        "p": [NAMES[row].tolist()[::-1] for row in PREDICTED],
        "w": WEIGHT,
        "g": np.arange(120) % 2,
    }
)
CODED = LOG.with_columns(pl.col("y", "p").list.eval(pl.element().replace_strict(NAMES.tolist(), range(4))))
RATES = {"jaccard": sk.jaccard_score, "precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples"])
@pytest.mark.parametrize(("weight", "zero_division"), [(None, 0), ("w", 1)])
def test_the_summary_equals_scikit_learns(average, weight, zero_division):
    holed = pl.concat([LOG, LOG.head(2).with_columns(y=pl.Series([None, ["a", None]]))])
    found = holed.eval.multilabel("y", "p", average=average, weight=weight, zero_division=zero_division, by="g")
    for g, row in enumerate(found.to_dicts()):
        pair, w = (ACTUAL[g::2], PREDICTED[g::2]), {"sample_weight": WEIGHT[g::2] if weight else None}
        wanted = {name: f(*pair, average=average, zero_division=zero_division, **w) for name, f in RATES.items()}
        wanted |= {"subset_accuracy": sk.accuracy_score(*pair, **w), "hamming_loss": sk.hamming_loss(*pair, **w)}
        assert {name: row[name] for name in wanted} == pytest.approx(wanted)
        assert (row["n"], row["n_missing"]) == (60, 1)


@pytest.mark.parametrize("options", [{}, {"ci": 0.9}, {"ci": 0.9, "ci_method": "bootstrap", "resamples": 20}])
def test_a_label_has_the_row_of_its_own_two_classes(options):
    found = LOG.eval.multilabel("y", "p", per_label=True, metrics=["f1", "specificity"], **options)
    assert found.select("label", "support").rows() == list(zip(NAMES, ACTUAL.sum(axis=0), strict=True))
    two = pl.DataFrame({"y": ACTUAL[:, 1], "p": PREDICTED[:, 1]})
    wanted = two.eval.per_class("y", "p", metrics=["f1", "specificity"], **options)
    assert_frame_equal(found[1].drop("label"), wanted[1].drop("label"))


def test_undefined_rows_and_listed_labels():
    rows = pl.DataFrame({"y": [[], ["a"], ["a"]], "p": [[], [], ["a"]]})
    found = rows.eval.multilabel("y", "p", average="samples", labels=["a", "b"]).row(0, named=True)
    assert (found["precision"], found["subset_accuracy"], found["hamming_loss"]) == pytest.approx((0.5, 2 / 3, 1 / 6))
    assert rows.head(1).eval.multilabel("y", "p").row(0) == (1, 0, 1.0, *[None] * 5)
    assert rows.clear().eval.multilabel("y", "p").row(0) == (0, 0, *[None] * 6)
    some = LOG.select(pm.f1("y", "p", average="macro", labels=["c", "a"])).item()
    assert some == pytest.approx(sk.f1_score(ACTUAL, PREDICTED, average="macro", labels=[2, 0]))


def test_intervals_resample_rows():
    found = LOG.eval.multilabel("y", "p", metrics=["f1", "hamming_loss"], ci=0.9, resamples=200).row(0, named=True)
    assert all(found[f"{name}_low"] < found[name] < found[f"{name}_high"] for name in ("f1", "hamming_loss"))
    wrong = (ACTUAL != PREDICTED).mean(axis=1)
    width = found["hamming_loss_high"] - found["hamming_loss_low"]
    assert width == pytest.approx(2 * 1.645 * wrong.std() / 120**0.5, rel=0.2)


def test_sql_and_compare_take_lists():
    wanted = sk.f1_score(ACTUAL, PREDICTED, average="micro")
    assert pm.sql("SELECT f1(y, p, average => 'micro') FROM t", t=LOG.lazy()).collect().item() == pytest.approx(wanted)
    found = LOG.with_columns(q="y").eval.compare("y", "p", "q", metrics=["f1"], average="micro")
    assert found["delta"].item() == pytest.approx(1 - wanted)


@pytest.mark.slow
@pytest.mark.parametrize("log", [LOG, CODED], ids=["text", "integers"])
def test_the_command_reads_json_lists_and_merges_files(log, tmp_path):
    text = log.with_columns(pl.Series(name, map(json.dumps, log[name].to_list())) for name in ("y", "p"))
    for i, part in enumerate(text.iter_slices(70)):
        part.write_csv(tmp_path / f"{i}.csv")
    wanted = LOG.eval.multilabel("y", "p")
    assert_frame_equal(table("multilabel", tmp_path, "--truth", "y", "--pred", "p"), wanted, check_dtypes=False)
    assert_frame_equal(pm.evaluate_files(tmp_path, "multilabel", "y", "p").table, wanted)


@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        ([[0, 1, 1]], [[0, 0, 1]], {}, "'y' has lists of only 0 and 1"),
        ([[True, False]], [[True, False]], {}, "'y' must be a list of integers or text"),
        ([[2]], [[0.3, 0.7]], {}, "'p' holds scores"),
        ([["a"]], [[1]], {}, "no label can match"),
        ([1], [[1]], {}, "'y' must be a list of labels"),
        ([["a"]], ["a"], {}, "'p'.* no JSON list"),
        ([["a"]], [["b"]], {"labels": ["a"]}, "'p' has a label that labels= does not list"),
        *(([["a"]], [["a"]], {"metrics": name}, "'y' must be one label") for name in ("mcc", "cohen_kappa")),
    ],
)
def test_wrong_lists_are_refused(y, p, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pl.DataFrame({"y": y, "p": p}).eval.multilabel("y", "p", **options)
