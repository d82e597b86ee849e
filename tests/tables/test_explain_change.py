"""`explain_change`, against Kitagawa's formula, scikit-learn under explicit weights, and the census figures."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import BUILT_IN, REGISTRY

CENSUS = Path(__file__).resolve().parents[3] / "shared" / "data" / "census_employment.parquet"


def log(n, shares, seed, worse=0.0):
    """The level `g` sets how noisy the score is. The other columns say nothing."""
    rng = np.random.default_rng(seed)
    g, y = rng.choice(len(shares), n, p=shares), rng.random(n) < 0.4
    s = 1 / (1 + np.exp(-(y - 0.5) * (np.array([3.0, 1.5, 0.3, 1.0])[g] - worse) - rng.normal(size=n)))
    noise = {"x": rng.normal(size=n), "h": rng.choice(["u", "v"], n), "w": rng.random(n) + 0.5}
    return pl.DataFrame({**noise, "g": np.array(list("abcd"))[g], "y": y, "s": s, "amount": 1 + y + noise["w"]})


OLD, NEW = log(900, [0.6, 0.3, 0.1], 0), log(700, [0.2, 0.3, 0.5], 1, 0.3)


def explain(new=NEW, old=OLD, y=("y", "s"), **options):
    return new.eval.explain_change(*y, reference=old, **{"columns": "g", "metric": "accuracy", **options})


def by_hand(score, old, new, weight):
    old, new = (rows.with_columns(k=weight) for rows in (old, new))

    def at(rows, other):
        shares = [dict(one.group_by("g").agg(pl.sum("k") / one["k"].sum()).rows()) for one in (rows, other)]
        return score(rows, rows["k"].to_numpy() * np.array([shares[1][g] / shares[0][g] for g in rows["g"]]))

    before, after = at(old, old), at(new, new)
    return before, after, (at(old, new) - before + after - at(new, old)) / 2


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("metric", "truth", "score"),
    [
        ("roc_auc", "y", lambda d, w: sk.roc_auc_score(d["y"], d["s"], sample_weight=w)),
        ("average_precision", "y", lambda d, w: sk.average_precision_score(d["y"], d["s"], sample_weight=w)),
        ("mcc", "y", lambda d, w: sk.matthews_corrcoef(d["y"], d["s"] >= 0.5, sample_weight=w)),
        ("r2", "amount", lambda d, w: sk.r2_score(d["amount"], d["s"], sample_weight=w)),
    ],
)
def test_it_equals_scikit_learn_under_explicit_weights(metric, truth, score, weight):
    row = explain(y=(truth, "s"), metric=metric, weight=weight).row(0, named=True)
    expected = by_hand(score, OLD, NEW, pl.col(weight) if weight else pl.lit(1.0))
    assert (row["reference"], row["value"], row["mix"]) == pytest.approx(expected, abs=1e-12)
    assert row["mix"] + row["within"] == pytest.approx(row["change"], abs=1e-15)


@pytest.mark.slow
def test_every_metric_is_explained_or_clearly_refused():
    explained = 0
    for name, definition in BUILT_IN.items():
        truth = "amount" if definition.task == "regression" else "y"
        output = pl.col("s") > 0.5 if definition.task in ("clustering", "classification") else "s"
        try:
            row = explain(y=(truth, output), metric=name, weight="w").row(0, named=True)
        except (ValueError, TypeError) as error:
            assert any(
                words in str(error)
                for words in ("number of rows", "no weights", "cannot hold", "required", "one number")
            ), error
            continue

        def score(rows, w, name=name, truth=truth, output=output):
            w = w * rows["w"].sum() / w.sum()
            return rows.with_columns(k=w).select(getattr(pm, name)(truth, output, weight="k")).item()

        assert (row["reference"], row["value"], row["mix"]) == pytest.approx(by_hand(score, OLD, NEW, pl.col("w"))), (
            name
        )
        explained += 1
    assert explained > 40


def test_a_users_own_metric(monkeypatch):
    monkeypatch.setitem(REGISTRY, "own_recall", None)
    del REGISTRY["own_recall"]

    @pm.define_metric(direction="higher", bounds=(0, 1))
    def own_recall(tp, fn):
        return tp / (tp + fn)

    assert_frame_equal(explain(metric="own_recall"), explain(metric="recall"))


def test_a_score_for_each_class():
    old, new = (d.with_columns(a=1 - pl.col("s"), b=pl.col("s") * 0.3, c=pl.col("s") * 0.7) for d in (OLD, NEW))
    row = explain(new, old, ("g", list("abc")), metric="roc_auc", columns="x").row(0, named=True)
    expected = [sk.roc_auc_score(d["g"], d["a", "b", "c"].to_numpy(), multi_class="ovr") for d in (old, new)]
    assert [row["reference"], row["value"]] == pytest.approx(expected)


def test_many_classes():
    old, new = (
        d.with_columns(y=(pl.col("amount") * 2).cast(int), s=(pl.col("s") * 3 + 3).cast(int)) for d in (OLD, NEW)
    )
    row = explain(new, old, metric="f1", average="macro").row(0, named=True)
    expected = by_hand(
        lambda d, w: sk.f1_score(d["y"], d["s"], average="macro", sample_weight=w), old, new, pl.lit(1.0)
    )
    assert (row["reference"], row["value"], row["mix"]) == pytest.approx(expected)


@pytest.mark.skipif(not CENSUS.is_file(), reason="the public data sets in ../shared/data are absent")
def test_census_chunk_27():
    rows = pl.scan_parquet(CENSUS).filter(pl.col("chunk").fill_null(27) == 27)
    columns = [pl.col(name).cast(pl.String) for name in ("SEX", "RELP")]
    table = explain(rows, pl.col("chunk").is_null(), ("employed", "prediction"), columns=columns).collect()
    assert table.select("column", pl.col("change", "mix", "within").round(4)).rows() == [
        ("RELP", -0.0610, -0.0656, 0.0046),
        ("SEX", -0.0610, 0.0013, -0.0623),
    ]


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_a_pure_change_of_mix_is_traced_to_its_column(metric):
    old, new = log(20_000, [0.6, 0.3, 0.1], 2), log(20_000, [0.2, 0.3, 0.5], 3)
    first = explain(new, old, columns=["x", "h", "g", "w"], metric=metric).row(0, named=True)
    assert first["column"] == "g"
    assert 0.85 < first["mix"] / first["change"] < 1.15


def test_levels_follow_kitagawa_and_one_sided_ones_are_mix():
    old = pl.DataFrame({"g": ["a"] * 4 + ["gone"] * 2 + [None] * 2, "y": 1, "s": [1, 1, 1, 0, 1, 1, 0, 1]})
    new = pl.DataFrame({"g": ["a"] * 2 + ["fresh"] * 5 + [None], "y": 1, "s": [1, 0, 0, 0, 0, 0, 1, 1]})
    p, q = np.array([4, 0, 2, 2]) / 8, np.array([2, 5, 0, 1]) / 8
    before, after = np.array([0.75, 0.2, 1, 0.5]), np.array([0.5, 0.2, 1, 1])
    middle = (before + after) / 2
    table, whole = explain(new, old, per_level=True), explain(new, old).row(0, named=True)
    assert table.select("level", "reference", "value", "n").rows() == [
        ("a", 0.75, 0.5, 2),
        ("fresh", None, 0.2, 5),
        ("gone", 1.0, None, 0),
        ("missing", 0.5, 1.0, 1),
    ]
    assert table["within"].to_numpy() == pytest.approx((p + q) / 2 * (after - before))
    assert table["mix"].to_numpy() == pytest.approx((q - p) * (middle - middle @ (p + q) / 2))
    assert (whole["mix"], whole["unmatched"]) == pytest.approx(((q - p) @ middle, 5 / 8))


def test_levels_are_the_bins_of_stability_and_add_up():
    options = {"columns": ["g", "x"], "by": "h", "bins": 4, "max_levels": 2}
    new = NEW.with_columns(x=pl.when(pl.col("w") > 0.6).then("x"))
    levels, whole = (explain(new, metric="roc_auc", per_level=each, **options) for each in (True, False))
    bins = new.eval.stability_bins(reference=OLD, **options).rename({"bin": "level"})
    shared_columns = ["h", "column", "level", "n", "n_reference", "share", "share_reference"]
    assert_frame_equal(levels.select(shared_columns), bins.select(shared_columns), check_row_order=False)
    sums = levels.group_by("h", "column", maintain_order=True).agg(pl.sum("mix", "within"))
    assert_frame_equal(sums, whole.select(sums.columns))


@pytest.mark.slow
def test_every_kind_of_reference_agrees_lazily_by_group():
    both = pl.concat([OLD.with_columns(t=0), NEW.with_columns(t=1)])
    expected = pl.concat(explain(NEW.filter(h=h), OLD.filter(h=h), columns=["g", "x"]) for h in "uv")
    for rows, reference in [(both.filter(t=1), OLD), (both, pl.col("t") == 0), (both, "first"), (both, "previous")]:
        table = explain(rows.lazy(), reference, columns=["g", "x"], by="h", time="t")
        assert table.collect_schema() == table.collect().schema
        assert_frame_equal(table.filter(t=1).drop("h", "t").collect(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"per_level": True, "ci": 0.9, "resamples": 10}])
def test_a_side_without_labelled_rows_gives_nulls(options):
    unlabelled = NEW.with_columns(y=pl.lit(None, pl.Boolean))
    for new, old in [
        (unlabelled, OLD),
        (NEW, unlabelled),
        (NEW, OLD.clear()),
        (NEW.clear(), OLD),
        (NEW.clear(), OLD.clear()),
    ]:
        row = explain(new, old, columns=["x", "g"], metric="roc_auc", **options).row(0, named=True)
        assert (row["mix"], row["within"], row["n"] * row["n_reference"]) == (None, None, 0)
    assert explain(NEW.clear(), by="h").is_empty()
    assert explain(old=OLD.filter(h="u"), by="h")["mix"].is_null().to_list() == [False, True]


@pytest.mark.slow
def test_intervals_match_the_binomial_error_and_ignore_row_order():
    table = explain(ci=0.95, resamples=400)
    row = table.row(0, named=True)
    error = np.hypot(
        *(np.sqrt(row[v] * (1 - row[v]) / row[n]) for v, n in (("value", "n"), ("reference", "n_reference")))
    )
    assert row["change_high"] - row["change"] == pytest.approx(1.96 * error, rel=0.1)
    assert row["mix_low"] < row["mix"] < row["mix_high"] < 0
    assert_frame_equal(explain(NEW.reverse(), OLD.reverse(), ci=0.95, resamples=400), table)


@pytest.mark.slow
def test_copies_of_a_row_narrow_an_interval_unless_they_are_a_cluster():
    def width(new, old, **options):
        return explain(new, old, ci=0.95, **options).select(pl.col("within_high") - pl.col("within_low")).item()

    plain, copies = width(NEW, OLD), [pl.concat([rows] * 4) for rows in (NEW, OLD)]
    assert width(*copies, cluster="x") == pytest.approx(plain, rel=0.2)
    assert width(NEW, OLD, weight=pl.lit(4), weight_kind="frequency") == pytest.approx(plain / 2, rel=0.2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "sse", "y": ("amount", "s")}, "is a total"),
        ({"metric": ["accuracy"]}, "one metric"),
        ({"old": OLD.eval.reference("g")}, "holds only bins"),
        ({"old": OLD.drop("y")}, "reference frame"),
        ({"old": OLD.with_columns(pl.col("y").cast(pl.String))}, "Cast one"),
        ({"old": OLD.with_columns(s=float("nan"))}, "NaN"),
        ({"old": OLD.with_columns(w=-1), "weight": "w"}, "negative"),
        ({"columns": []}, "empty"),
    ],
)
def test_wrong_input_is_refused(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        explain(**options)
