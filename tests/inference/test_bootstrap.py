"""The bootstrap against SciPy's, and the laws that hold for the interval of every metric."""

import os
import subprocess
import sys
import tracemalloc
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support import CHANCES, GRADES, log, uses

import plmetrics as pm
from plmetrics.core.registry import BUILT_IN, REGISTRY

FAMILIES = {
    "binary": ("label", "score"),
    "multiclass": ("grade", "graded"),
    "regression": ("observed", "predicted"),
    "per_class": ("grade", "graded"),
    "means": ("label",),
}
TOTALS = ("true_", "false_", "sse", "profit", "detection_cost")
GROUPS = ["ordinary 1", "one row", "two rows", "all negative", "perfect"]
ORDINARY = log().head(101)


def metrics(family):
    """Every metric that the table takes, with two of a user's own."""
    if "overlap" not in REGISTRY:
        pm.define_metric("overlap", direction="higher", bounds=(0, 1))(lambda tp, fp, fn: tp / (tp + fp + fn))
        pm.define_metric("cubic", direction="lower", terms={"loss": lambda y, p: (y - p).abs() ** 3})(
            lambda loss, n: loss / n
        )
    if family == "per_class":
        return [pm.metric(name) for name in ("precision", "specificity", "f1", "overlap")]
    inputs = {
        "binary": [("label", "guess"), ("label", "score")],
        "multiclass": [("grade", "graded"), ("grade", CHANCES)],
        "regression": [("observed", "predicted")],
        "means": [("label", "predicted")],
    }[family]
    found = {}
    for name, definition in REGISTRY.items():
        if definition.task not in ("retrieval", "curve", "drift") and name != "confusion_counts":
            for use in uses(name):
                if tuple(c.partition(" in ")[0] if isinstance(c, str) else c for c in use.in_table) in inputs:
                    found.setdefault(name, pm.metric(name, **{k: v for k, v in use.options.items() if k != "labels"}))
    return list(found.values())


def table(family, rows, method, **options):
    more = {"y_score": CHANCES, "labels": GRADES} if family == "multiclass" else {}
    options = {"ci": 0.9, "ci_method": method, "resamples": 20, "metrics": metrics(family), **more, **options}
    # Above 0, which is in every domain.
    rows = rows.with_columns(pl.col("observed", "predicted", "least", "most") + 10)
    return getattr(rows.eval, family)(*FAMILIES[family], **options)


def bounds(found):
    return found.select(pl.selectors.ends_with("_low", "_high"))


def assert_same_bounds(actual, expected):
    assert_frame_equal(bounds(actual), bounds(expected), rel_tol=1e-7, abs_tol=1e-9)


@cache
def weighted(family, method):
    return table(family, log().filter(pl.col("group").is_in(GROUPS)), method, by="group", weight="weight")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("family", FAMILIES)
class TestEveryMetric:
    def test_bounds_hold_the_value_and_stay_in_range(self, family, method):
        found = weighted(family, method)
        for metric in metrics(family):
            name, (least, most) = metric.column, metric.definition.bounds
            for group, low, value, high in found.select("group", f"{name}_low", name, f"{name}_high").rows():
                if group == "one row" or value is None:
                    assert (low, high) == (None, None), (name, group)
                elif group.startswith("ordinary") or low is not None:
                    assert min(least, value) <= low <= value <= high <= max(most, value), (name, group)

    def test_a_group_equals_its_own_rows_shuffled_in_chunks_among_rows_that_do_not_count(self, family, method):
        rows = log().head(60)
        missing = rows.head(3).with_columns(pl.lit(None).alias(c) for c in ("label", "grade", "observed"))
        mixed = pl.concat([rows, missing, rows.tail(3).with_columns(weight=0.0)], how="vertical_relaxed")
        chunks = pl.concat(mixed.sample(fraction=1, shuffle=True, seed=1).iter_slices(25), rechunk=False)
        alone = table(family, chunks, method, weight="weight")
        assert_same_bounds(alone, weighted(family, method).filter(group="ordinary 1"))

    def test_the_scale_of_sampling_weights_changes_only_totals(self, family, method):
        # Tenths, whose products with the errors tie at one scale and differ by rounding at another.
        small, large = (table(family, ORDINARY, method, weight=pl.col("repeats") * k) for k in (0.1, 10.0))
        totals = [name for name in bounds(small).columns if name.startswith(TOTALS)]
        # These take the number of rows from the weights: to divide by it, to count pairs, or as a test's sample size.
        sized = pl.selectors.starts_with("residual_standard_error", "adjusted_rand", "spiegelhalter", "hosmer_lemeshow")
        assert_same_bounds(large.drop(sized), small.with_columns(pl.col(totals) * 100).drop(sized))

    def test_frequency_weights_equal_repeated_rows(self, family, method):
        rows = log().head(60).with_columns(pl.col("repeats") - 1)
        repeated = rows[np.repeat(np.arange(60), rows["repeats"])]
        found = table(family, rows, method, weight="repeats", weight_kind="frequency")
        assert_same_bounds(found, table(family, repeated, method))

    def test_no_rows_give_no_bounds(self, family, method):
        found = bounds(table(family, log().clear(), method))
        assert found.width and found.null_count().row(0) == (found.height,) * found.width


def test_the_laws_cover_the_registry():
    covered = {metric.name for family in FAMILIES for metric in metrics(family)}
    wanted = {name for name, definition in BUILT_IN.items() if definition.task not in ("retrieval", "curve", "drift")}
    assert covered == wanted - {"confusion_counts"} | {"overlap", "cubic"}


@pytest.mark.parametrize("method", ["auto", "bootstrap", "delong"])
@pytest.mark.parametrize("route", [{}, {"weight": "weight"}, {"cluster": "repeats"}])
def test_one_class_or_no_row_gives_an_auc_no_bounds(method, route):
    rows = log().with_columns(score=pl.when(pl.col("group") != "five rows").then("score"))
    found = rows.eval.binary("label", "score", by="group", metrics="roc_auc", ci=0.9, ci_method=method, **route)
    absent = set(found.filter(pl.col("roc_auc_low").is_null(), pl.col("roc_auc_high").is_null())["group"])
    assert absent >= {"all negative", "all positive", "one row", "two rows", "five rows"}
    assert "ordinary 1" not in absent


@cache
def sample(n=400):
    rng = np.random.default_rng(3)
    y, observed = rng.integers(0, 2, n), rng.normal(size=n)
    score = 1 / (1 + np.exp(-(rng.normal(size=n) + y - 0.5)))
    columns = {"label": y, "score": score, "observed": observed, "predicted": observed + rng.normal(size=n)}
    return pl.DataFrame(columns).with_columns(grade="label", graded=(pl.col("score") > 0.5).cast(pl.Int64))


def auc(y, score, axis):
    positives = y.sum(axis)
    ranks = (stats.rankdata(score, axis=axis) * y).sum(axis)
    return (ranks - positives * (positives + 1) / 2) / (positives * (y.shape[axis] - positives))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "name", "statistic"),
    [
        ("binary", "roc_auc", auc),
        ("binary", "brier", lambda y, p, axis: ((y - p) ** 2).mean(axis)),
        ("regression", "sse", lambda y, p, axis: ((y - p) ** 2).sum(axis)),
        ("regression", "pearson", lambda y, p, axis: stats.pearsonr(y, p, axis=axis).statistic),
    ],
)
def test_the_bootstrap_is_near_scipys(family, name, statistic):
    data = [sample()[column].to_numpy() for column in FAMILIES[family]]
    low, high = stats.bootstrap(data, statistic, paired=True, n_resamples=4000, rng=0).confidence_interval
    found = getattr(sample().eval, family)(
        *FAMILIES[family], metrics=name, ci=0.95, ci_method="bootstrap", resamples=4000
    )
    assert bounds(found).row(0) == pytest.approx((low, high), abs=0.07 * (high - low))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("family", FAMILIES)
def test_clusters_of_copies_give_about_the_interval_of_the_single_rows(family, method):
    rows = sample().with_row_index("customer")
    options = {"ci": 0.9, "ci_method": method, "resamples": 1000}
    single = bounds(getattr(rows.eval, family)(*FAMILIES[family], **options)).to_numpy()
    copies = getattr(pl.concat([rows] * 3).eval, family)(*FAMILIES[family], cluster="customer", **options)
    widths = np.repeat(single[:, 1::2] - single[:, ::2], 2, axis=1)
    assert (np.abs(bounds(copies).to_numpy() - single) / widths).max() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("family", FAMILIES)
def test_clusters_ignore_row_order_and_take_frequency_weights(family, method):
    rows = ORDINARY.with_columns(c=pl.format("customer {}", pl.int_range(101) % 17))
    repeated = rows[np.random.default_rng(0).permutation(np.repeat(np.arange(101), rows["repeats"]))]
    options = {"ci": 0.9, "ci_method": method, "resamples": 20, "cluster": "c"}
    found = getattr(rows.eval, family)(*FAMILIES[family], weight="repeats", weight_kind="frequency", **options)
    assert_same_bounds(found, getattr(repeated.eval, family)(*FAMILIES[family], **options))


def test_the_seed_decides_the_resamples():
    def found(seed):
        return sample().eval.binary("label", "score", metrics="ks", ci=0.9, resamples=50, seed=seed).row(0)

    assert found(1) == found(1) != found(2)


@pytest.mark.slow
def test_the_number_of_threads_changes_nothing():
    script = """
import numpy as np, polars as pl, plmetrics
rng = np.random.default_rng(0)
df = pl.DataFrame({"y": rng.integers(0, 2, 20_000), "s": rng.random(20_000), "w": rng.random(20_000)})
options = {"weight": "w", "ci": 0.9, "ci_method": "bootstrap", "resamples": 40}
table = df.eval.binary("y", "s", metrics=["roc_auc", "brier", "f1"], **options)
print(table.select(pl.selectors.ends_with("_low", "_high")).row(0))
"""
    one, several = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"POLARS_MAX_THREADS": n}, text=True)
        for n in "13"
    )
    assert one == several
    assert one.count("0.") == 6


@pytest.mark.slow
@pytest.mark.parametrize(("family", "name"), [("binary", "roc_auc"), ("regression", "r2")])
def test_memory_does_not_grow_with_the_resamples(monkeypatch, family, name):
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")

    def peak(resamples):
        tracemalloc.start()
        try:
            options = {"metrics": name, "ci": 0.9, "ci_method": "bootstrap", "resamples": resamples}
            getattr(sample(4000).eval, family)(*FAMILIES[family], **options)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert 1e6 < peak(3000) < 1.25 * peak(100)
