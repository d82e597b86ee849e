"""`eval.fairness`, against published gaps, scikit-learn and statsmodels."""

import math

import numpy as np
import polars as pl
import pytest
from commands import run, table
from polars.testing import assert_frame_equal
from scipy.optimize import brentq
from sklearn.metrics import precision_score, recall_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint
from support import ENGINES, log, public_data

from plmetrics.inference.bounds import of_ratio


def people(**groups):
    """Each group as (selected, size)."""
    rows = [(name, 1, int(i < hits)) for name, (hits, size) in groups.items() for i in range(size)]
    return pl.DataFrame(rows, ["g", "y", "p"], orient="row")


def rates(rows, **options):
    found = rows.eval.fairness("y", "p", group="g", metrics="selection_rate", **options)
    return found.rows_by_key("g", named=True, unique=True)


def test_the_largest_gaps_are_fairlearns():
    rows = pl.read_csv(public_data("hpc_cv.csv"))
    found = rows.eval.fairness("obs", "pred", group="Resample", pos_label="VF")
    gaps = dict(found.group_by("metric").agg(pl.max("difference") - pl.min("difference")).rows())
    assert (gaps["selection_rate"], gaps["recall"]) == pytest.approx((0.03003448, 0.06214689), abs=1e-8)


@pytest.mark.parametrize("engine", ENGINES)
def test_weighted_values_are_scikit_learns(engine):
    options = {"group": "animal", "reference_group": "cat", "weight": "weight", "metrics": ["recall", "precision"]}
    found = log().lazy().eval.fairness("label", "score", threshold=0.6, **options).collect(engine=engine)

    def value(animal, metric):
        rows, score = log().filter(animal=animal), {"recall": recall_score, "precision": precision_score}[metric]
        return score(rows["label"], rows["score"] >= 0.6, sample_weight=rows["weight"])

    assert found.height == 8
    for animal, metric, *got in found.select("animal", "metric", "value", "difference", "ratio").rows():
        own, base = value(animal, metric), value("cat", metric)
        assert got == pytest.approx([own, own - base, own / base])


@pytest.mark.parametrize(("hits", "size"), [(56, 70), (0, 10), (3, 3), (1, 2)])
def test_a_difference_has_newcombes_interval(hits, size):
    found = rates(people(a=(hits, size), b=(48, 80)), ci=0.9)
    wanted = confint_proportions_2indep(hits, size, 48, 80, method="newcomb", alpha=0.1)
    assert (found["a"]["difference_low"], found["a"]["difference_high"]) == pytest.approx(wanted, abs=1e-6)
    assert [found["b"][name] for name in ("difference_low", "difference_high", "ratio_low", "ratio_high")] == [
        0,
        0,
        1,
        1,
    ]


def test_a_ratios_bounds_are_where_the_difference_from_a_multiple_reaches_0():
    found = rates(people(a=(7, 30), b=(48, 80)), ci=0.95)["a"]
    (a, (a0, a1)), (b, (b0, b1)) = ((k / n, proportion_confint(k, n, method="wilson")) for k, n in ((7, 30), (48, 80)))
    low = brentq(lambda r: a - r * b - math.hypot(a - a0, r * (b1 - b)), 0, 9)
    high = brentq(lambda r: a - r * b + math.hypot(a1 - a, r * (b - b0)), 0, 9)
    assert (found["ratio_low"], found["ratio_high"]) == pytest.approx((low, high), abs=1e-6)


@pytest.mark.parametrize(("a", "b"), [(1, 5), (-1, 5), (4, -5), (-4, -5), (0, 5)])
def test_a_ratio_of_signed_values_has_fiellers_interval(a, b):
    found = of_ratio(*np.array([[a, a - 2, a + 2, b, b - 1, b + 1]], float).T)
    assert np.ravel(found) == pytest.approx(np.sort(np.roots([b**2 - 1, -2 * a * b, a**2 - 4])))


def test_a_small_group_shows_in_its_interval():
    found = rates(people(one=(1, 1), none=(0, 4), many=(400, 800)), ci=0.95)
    one, none = found["one"], found["none"]
    assert (one["difference"], one["ratio"], none["ratio"], none["ratio_low"]) == (0.5, 2, 0, 0)
    assert one["difference_low"] < 0 < one["difference_high"] and one["ratio_low"] < 1 < one["ratio_high"]
    assert 0.9 < none["ratio_high"] < 1.1


def test_only_what_is_undefined_is_null():
    found = rates(people(a=(1, 2), b=(0, 9)), ci=0.95)["a"]
    assert (found["difference"], found["ratio"], found["ratio_low"], found["ratio_high"]) == (0.5, None, None, None)
    assert people(a=(1, 2)).clear().eval.fairness("y", "p", group="g", reference_group="a", ci=0.9).is_empty()


def test_the_reference_is_the_heaviest_group_that_has_a_name():
    rows = people(a=(1, 2), b=(1, 3), c=(1, 3), z=(1, 9)).with_columns(pl.col("g").replace("z", None))
    heavy = pl.when(g="a").then(5).otherwise(1)
    for weight, wanted in ((None, "b"), (heavy, "a")):
        assert {name: row["is_reference"] for name, row in rates(rows, weight=weight).items()} == {
            name: name == wanted for name in (None, "a", "b", "c")
        }


def test_each_segment_and_model_is_compared_within_itself():
    options = {"group": "animal", "metrics": ["accuracy", "roc_auc"], "ci": 0.9}
    found = log().eval.fairness("label", {"a": "cut", "b": "score"}, by="group", **options)
    alone = log().filter(group="ordinary 2").eval.fairness("label", "score", **options)
    assert_frame_equal(found.filter(group="ordinary 2", model="b").drop("group", "model"), alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_group": "Cat"}, "'Cat' occurs nowhere in .*animal"),
        ({"group": ["animal", "grade"]}, "one column"),
        ({"group": "anymal"}, "Did you mean 'animal'"),
        ({"metrics": "confusion_counts"}, "not one number"),
        ({"metrics": ["recall", "recall"]}, "twice"),
        ({"by": "animal"}, "two output columns"),
    ],
)
def test_wrong_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        log().eval.fairness("label", "guess", **{"group": "animal", **options})


@pytest.mark.parametrize(("group", "typed", "label"), [("grade", "2", 2), ("flagged", "true", True)])
@pytest.mark.slow
def test_the_command_reads_the_reference_in_the_columns_type(tmp_path, group, typed, label):
    log().write_csv(path := tmp_path / "log.csv")
    flags = ["--truth", "label", "--score", "score", "--group", group, "--reference-group", typed]
    found = table("fairness", path, *flags, by=run)
    assert set(found.filter("is_reference")[group]) == {label}
    assert_frame_equal(found, log().eval.fairness("label", "score", group=group, reference_group=label))


@pytest.mark.parametrize("group", ["animal", pl.col("grade") > 2], ids=["name", "expression"])
@pytest.mark.slow
def test_states_merge_and_roll_up_to_the_same_table(tmp_path, group):
    options = {"group": group, "weight": "weight", "ci": 0.9}
    first, second = (
        rows.eval.state("fairness", "label", "score", by="day", **options) for rows in (log()[:50], log()[50:])
    )
    first.save(tmp_path / "first")
    merged = type(first).load(tmp_path / "first").merge(second)
    assert_frame_equal(merged.finish(), log().eval.fairness("label", "score", by="day", **options))
    assert_frame_equal(merged.rollup(by=[]).finish(), log().eval.fairness("label", "score", **options))


def test_a_state_refuses_what_it_could_only_approximate():
    with pytest.raises(ValueError, match="roc_auc needs all the rows"):
        log().eval.state("fairness", "label", "score", group="animal", metrics="roc_auc")
