"""`eval.estimate` against scikit-learn's isotonic regression and weighted metrics, and against real labels."""

import numpy as np
import polars as pl
import pytest
from commands import run, table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from support import public_data

import plmetrics as pm


def log(n, seed, shift=0.0, base=-1.0):
    """The score ranks well, and is not the chance itself."""
    rng = np.random.default_rng(seed)
    z = rng.normal(shift, 1, n)
    y = rng.random(n) < 1 / (1 + np.exp(-(1.8 * z + base)))
    return pl.DataFrame(
        {"y": y.astype(int), "s": 1 / (1 + np.exp(-z)), "w": rng.lognormal(size=n), "g": np.arange(n) % 2}
    )


OLD, NEW = log(600, 0), log(300, 1, 0.4).drop("y")


def doubled(rows, weight=None):
    curve = IsotonicRegression(out_of_bounds="clip").fit(OLD["s"], OLD["y"], OLD[weight] if weight else None)
    chance, w = curve.predict(rows["s"]), rows[weight].to_numpy() if weight else 1
    return np.repeat([1, 0], len(rows)), np.tile(rows["s"], 2), np.concatenate([chance * w, (1 - chance) * w])


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_segment_has_the_metrics_of_its_expected_outcomes(weight):
    asked = ["roc_auc", "average_precision", "f1", "log_loss"]
    plan = NEW.lazy().eval.estimate("y", "s", reference=OLD, threshold=0.6, metrics=asked, by="g", weight=weight)
    found = plan.collect()
    assert found.schema == plan.collect_schema() and found.columns == ["g", "n", *asked]
    for g, n, *values in found.rows():
        y, s, w = doubled(NEW.filter(g=g), weight)
        of_scores = [f(y, s, sample_weight=w) for f in (sk.roc_auc_score, sk.average_precision_score, sk.log_loss)]
        of_scores.insert(2, sk.f1_score(y, s >= 0.6, sample_weight=w))
        assert (n, values) == (150, pytest.approx(of_scores))


def test_a_users_metric_and_a_metrics_own_weight():
    @pm.define_metric(direction="higher", bounds=(0, 1))
    def estimated_threat(tp, fp, fn):
        return tp / (tp + fp + fn)

    asked = ["estimated_threat", pm.metric("recall", weight="w")]
    found = NEW.eval.estimate("y", "s", reference=OLD, metrics=asked, ci=0.9).row(0, named=True)
    y, s, w = doubled(NEW)
    assert found["estimated_threat"] == pytest.approx(sk.jaccard_score(y, s >= 0.5, sample_weight=w))
    assert found["recall"] == pytest.approx(sk.recall_score(y, s >= 0.5, sample_weight=w * np.tile(NEW["w"], 2)))
    assert found["recall_low"] < found["recall"] < found["recall_high"]


def test_text_labels_low_scores_and_a_condition_change_nothing():
    wanted = NEW.eval.estimate("y", "s", reference=OLD, metrics=["roc_auc", "recall"])
    # The later rows' labels are wrong, and must not be read.
    rows = pl.concat([OLD.with_columns(old=True), NEW.with_columns(y=1, old=False)], how="diagonal_relaxed")
    rows = rows.with_columns(y=pl.col("y").replace_strict({0: "good", 1: "bad"}), s=-pl.col("s"))
    turned = {"pos_label": "bad", "lower_is_positive": True, "threshold": -0.5, "metrics": ["roc_auc", "recall"]}
    found = rows.eval.estimate("y", "s", reference=pl.col("old"), by="old", **turned)
    assert_frame_equal(found.filter(~pl.col("old")).drop("old"), wanted)


def test_an_interval_hangs_neither_on_row_order_nor_on_other_groups():
    rows = NEW.with_columns(s=pl.when(pl.col("w") < 3).then(pl.col("s").round(1)))
    options = {"reference": OLD, "ci": 1 - 1e-9, "metrics": "accuracy", "by": "g", "weight": "w"}
    whole = rows.eval.estimate("y", "s", **options).filter(g=1)
    assert_frame_equal(rows.filter(g=1).reverse().eval.estimate("y", "s", **options), whole)
    _, n, value, low, high = whole.row(0)
    assert n == rows.filter(g=1)["s"].count() and 0 < low < value < high < 1


def test_many_classes_share_out_each_row():
    rng = np.random.default_rng(0)
    p = rng.dirichlet([1, 1, 1], 900)
    rows = pl.DataFrame(p, ["a", "b", "c"]).with_columns(y=pl.Series([rng.choice(list("abc"), p=one) for one in p]))
    old, new = rows.head(600), rows.tail(300).drop("y")
    fits = [IsotonicRegression(out_of_bounds="clip").fit(old[k], old["y"] == k).predict(new[k]) for k in "abc"]
    shares, guess = (np.array(fits) / np.sum(fits, axis=0)).ravel(), np.tile(p[600:].argmax(axis=1), 3)
    wanted = sk.f1_score(np.repeat([0, 1, 2], 300), guess, sample_weight=shares, average="macro")
    assert new.eval.estimate("y", ["a", "b", "c"], reference=old, metrics="f1").row(0) == (300, pytest.approx(wanted))
    packed = [one.with_columns(p=pl.struct("a", "b", "c")) for one in (new, old)]
    _, value, low, high = packed[0].eval.estimate("y", "p", reference=packed[1], metrics="f1", ci=0.9).row(0)
    assert low < value == pytest.approx(wanted) and value < high


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (OLD.head(20), "too few rows with a label"),
        (OLD.with_columns(y=None), "too few rows with a label"),
        (OLD.filter(y=0), "only one class"),
        (pl.concat([OLD.filter(y=0), OLD.filter(y=1).head(2)]), "too few labels of a second class: 2"),
        (OLD.with_columns(y=1 - pl.col("y")), "worse than chance"),
        (OLD.with_columns(y=2 * pl.col("y")), "labels other than 0 and 1"),
        (OLD.with_columns(s=float("nan")), "has NaN"),
        (OLD.drop("y"), "'y' is not in the data"),
        ("first", "must hold rows with labels"),
        (pl.col("s"), "must be a condition"),
    ],
)
def test_a_reference_that_cannot_serve_is_refused(reference, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NEW.eval.estimate("y", "s", reference=reference)


@pytest.mark.slow
def test_the_census_is_estimated_closely():
    rows, asked = pl.read_parquet(public_data("census_employment.parquet")), ["roc_auc", "accuracy"]
    later, model = rows.filter(pl.col("chunk") <= 40), ("employed", "predicted_probability")
    options = {"y_pred": "prediction", "by": "chunk", "metrics": asked}
    found = later.drop("employed").eval.estimate(*model, reference=rows.filter(pl.col("chunk").is_null()), **options)
    errors = (found[asked] - later.eval.binary(*model, **options)[asked]).select(pl.all().abs().mean())
    assert found.height == 41 and errors["roc_auc"].item() <= 0.0042 and errors["accuracy"].item() <= 0.0053


@pytest.mark.slow
def test_the_interval_covers_what_labels_give_though_the_reference_is_small():
    """The reference is a fifth of the slice, so the outcomes' noise alone would cover about half."""
    asked, hits = ["roc_auc", "accuracy"], []
    for seed in range(40):
        new = log(2500, 100 + seed, 0.3)
        found = new.eval.estimate("y", "s", reference=log(500, seed), metrics=asked, ci=0.9).row(0, named=True)
        true = sk.roc_auc_score(new["y"], new["s"]), sk.accuracy_score(new["y"], new["s"] >= 0.5)
        hits += [found[f"{m}_low"] <= one <= found[f"{m}_high"] for m, one in zip(asked, true, strict=True)]
    assert 0.78 <= np.mean(hits) < 0.99


@pytest.mark.slow
def test_the_command_needs_no_labels_in_the_log(tmp_path):
    OLD.with_columns(y=pl.col("y").replace_strict({0: "no", 1: "yes"})).drop("g").write_csv(tmp_path / "old.csv")
    NEW.write_csv(tmp_path / "new.csv")
    flags = ["--truth", "y", "--score", "s", "--pos-label", "yes", "--by", "g", "--reference", tmp_path / "old.csv"]
    found = table("estimate", tmp_path / "new.csv", *flags, by=run)
    assert found["roc_auc"].to_list() == pytest.approx(NEW.eval.estimate("y", "s", reference=OLD, by="g")["roc_auc"])


@pytest.mark.slow
def test_the_chart_says_what_is_estimated():
    options = {"time": "g", "metrics": "f1"}
    found = OLD.eval.estimate("y", "s", reference=OLD, **options)
    assert "Estimated f1" in pm.plot.estimate(found).to_json()
    both = pm.plot.estimate(found, measured=OLD.eval.binary("y", "s", **options), time="g").to_json()
    assert '"estimated"' in both and '"measured"' in both
