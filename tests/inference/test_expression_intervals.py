"""`ci=` on an expression and in SQL, several columns as one cluster, and the metrics of totals."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.proportion import proportion_confint

import plmetrics as pm
from plmetrics.core import progress

RNG, N = np.random.default_rng(8), 300
SIGNAL = RNG.normal(size=N)
LOG = pl.DataFrame(
    {
        "g": RNG.integers(0, 3, N),
        "y": (SIGNAL + RNG.normal(size=N) > 0).astype(int),
        "s": 1 / (1 + np.exp(-SIGNAL)),
        "w": RNG.integers(1, 4, N),
        "shop": RNG.choice(["a", "b"], N),
        "till": RNG.integers(0, 20, N),
    }
)
CALLS = [("binary", "recall", {"threshold": 0.5}), *(("binary", m, {}) for m in ("roc_auc", "average_precision", "ks"))]
CALLS += [
    ("binary", "true_positives", {"threshold": 0.5}),
    ("regression", "r2", {}),
    ("binary", "observed_expected", {}),
]
DESIGNS = [{}, {"weight": "w", "weight_kind": "frequency"}, {"weight": "w", "cluster": ["shop", "till"]}]


def in_sql(option, value):
    text = f"[{', '.join(value)}]" if isinstance(value, list) else repr(value) if option == "weight_kind" else value
    return f"{option} => {text}"


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS, ids=["plain", "frequency", "clustered"])
@pytest.mark.parametrize(("table", "name", "own"), CALLS)
def test_expression_and_sql_equal_the_table(table, name, own, design):
    options = {"ci": 0.9, "resamples": 30, **design}
    columns = ["g", name, f"{name}_low", f"{name}_high"]
    wanted = getattr(LOG.eval, table)("y", "s", metrics=name, by="g", **options).select(columns)
    value = getattr(pm, name)("y", "s", **own, **options)
    grouped = LOG.group_by("g").agg(value).sort("g").unnest(name)
    assert grouped.columns == ["g", "value", "low", "high"]
    arguments = ", ".join(in_sql(*pair) for pair in (own | options).items())
    query = pm.sql(f"SELECT g, {name}(y, s, {arguments}) FROM t GROUP BY g ORDER BY g", t=LOG).lazy().collect()
    for found in (
        grouped.rename(dict(zip(grouped.columns, columns, strict=True))),
        LOG.eval.metrics(value, by="g"),
        query,
    ):
        assert_frame_equal(found, wanted, rel_tol=1e-9)


def test_it_works_in_windows_on_no_rows_and_with_where():
    value = pm.roc_auc("y", "s", ci=0.95)
    per_group = LOG.group_by("g").agg(value).sort("g")
    assert_frame_equal(LOG.select("g", value.over("g")).unique().sort("g"), per_group)
    assert LOG.clear().select(value).item() == dict.fromkeys(("value", "low", "high"))
    first = pl.col("g") == 0
    filtered = pm.roc_auc(pl.col("y").filter(first), pl.col("s").filter(first), ci=0.95)
    assert LOG.select(pm.roc_auc("y", "s", where=first, ci=0.95)).item() == per_group["roc_auc"][0]
    assert LOG.select(pm.roc_auc("y", "s", ci=None)).item() == LOG.select(pm.roc_auc("y", "s")).item()
    assert LOG.select(filtered).item() == per_group["roc_auc"][0]


def test_sql_can_name_the_bounds_in_later_clauses():
    table = LOG.eval.metrics(auc=pm.roc_auc("y", "s", ci=0.95), by="g")
    cut = table["auc_low"].min()
    query = "SELECT g, roc_auc(y, s, ci => $level) AS auc FROM t GROUP BY ALL HAVING auc_low > $cut ORDER BY auc DESC"
    found = pm.sql(query, t=LOG, params={"level": 0.95, "cut": cut}).lazy().collect()
    assert_frame_equal(found, table.filter(pl.col("auc_low") > cut).sort("auc", descending=True))
    query = (
        "SELECT DISTINCT g, roc_auc(y, s, ci => 0.95) FILTER (WHERE s > 0) OVER (PARTITION BY g) auc FROM t ORDER BY g"
    )
    assert_frame_equal(pm.sql(query, t=LOG).lazy().collect(), table)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT round(roc_auc(y, s, ci => 0.9), 2) FROM t", "m_low and m_high"),
        ("SELECT 1 - (roc_auc(y, s, ci => 0.9) OVER (PARTITION BY g)) FROM t", "m_low and m_high"),
        ("SELECT g FROM t GROUP BY g HAVING roc_auc(y, s, ci => 0.9) FILTER (WHERE w > 1) > 0.5", "m_low and m_high"),
        ("SELECT roc_auc(y, s, ci => 0.9, cluster => ['shop', 'till']) FROM t", "single quotes"),
    ],
)
def test_sql_says_how_to_use_an_interval(query, words):
    with pytest.raises(ValueError, match=words):
        pm.sql(query, t=LOG)


@pytest.mark.parametrize("key", ["[shop, till]", "(shop, till)"])
def test_sql_takes_several_columns_as_a_cluster(key):
    found = pm.sql(f"SELECT roc_auc(y, s, ci => 0.9, cluster => {key}) FROM t", t=LOG).lazy().collect()
    assert_frame_equal(found, LOG.eval.metrics(pm.roc_auc("y", "s", ci=0.9, cluster=["shop", "till"])))


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.Int128])
def test_whole_numbers_cluster_as_their_text_does(dtype):
    key = (pl.col("till").cast(pl.Int64) - 3).cast(dtype)
    of_numbers, of_text = (LOG.eval.binary("y", "s", ci=0.9, cluster=one) for one in (key, key.cast(pl.String)))
    assert_frame_equal(of_numbers, of_text)


def test_a_users_own_struct_stays_whole():
    own = pl.struct(value=pm.roc_auc("y", "s"), low=pl.lit(0.0), high=pl.lit(1.0))
    assert LOG.eval.metrics(own=own).columns == ["own"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"ci": level}, "above 0 and below 1") for level in (0, 1, 95)),
        ({"cluster": "till"}, "need a level"),
        ({"ci": 0.9, "weight": pl.col("w") - 2}, "negative"),
        ({"ci": 0.9, "cluster": ["shop", pl.col("till").replace(3, None)]}, "has a null"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        LOG.eval.metrics(pm.roc_auc("y", "s", **options))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["recall", "roc_auc", "average_precision"])
def test_several_columns_are_one_cluster(metric):
    key = pl.format("{} {}", "shop", "till")
    for table in (
        lambda cluster: LOG.eval.binary("y", "s", metrics=metric, ci=0.95, cluster=cluster),
        lambda cluster: LOG.eval.compare("y", "s", pl.col("s") * pl.col("w") / 3, metrics=metric, cluster=cluster),
        lambda cluster: LOG.eval.worst_segments("y", "s", by="g", metric=metric, cluster=cluster),
        lambda cluster: LOG.eval.per_class("y", pl.col("w") % 2, ci=0.95, cluster=cluster),
    ):
        assert_frame_equal(table(["shop", "till"]), table(key), rel_tol=1e-9)


def test_a_selector_picks_the_columns_of_a_cluster():
    options = {"metrics": "recall", "ci": 0.9}
    listed, both = LOG.eval.binary("y", "s", cluster=["shop", "till"], **options), pl.col("shop", "till")
    assert_frame_equal(LOG.eval.binary("y", "s", cluster=both, **options), listed)
    assert_frame_equal(LOG.eval.state("binary", "y", "s", cluster=both, **options).finish(), listed)
    with pytest.raises(ValueError, match="matches no column"):
        LOG.eval.binary("y", "s", cluster=pl.selectors.starts_with("?"), **options)


def test_the_bootstrap_says_how_far_it_is(monkeypatch):
    stages = []
    monkeypatch.setattr(progress, "LISTENERS", [stages.append])
    LOG.eval.binary("y", "s", metrics="ks", by="g", ci=0.95, resamples=20)
    assert stages[-1].startswith("Bootstrap of ks: group ")


def test_shares_have_wilsons_interval():
    row = LOG.eval.binary("y", "s", metrics=["prevalence", "selection_rate"], ci=0.95).row(0, named=True)
    for name, hits in (("prevalence", LOG["y"].sum()), ("selection_rate", (LOG["s"] >= 0.5).sum())):
        found = row[name], row[f"{name}_low"], row[f"{name}_high"]
        assert found == pytest.approx((hits / N, *proportion_confint(hits, N, 0.05, "wilson")))
    assert pm.sql("SELECT prevalence(y) FROM t", t=LOG).lazy().collect().item() == row["prevalence"]


def test_observed_expected_takes_labels_and_amounts():
    wanted = pytest.approx((LOG["y"] * LOG["w"]).sum() / (LOG["s"] * LOG["w"]).sum())
    options = {"metrics": "observed_expected", "weight": "w"}
    words = pl.col("y").replace_strict({0: "good", 1: "bad"})
    assert LOG.eval.binary(words, "s", pos_label="bad", **options)["observed_expected"].item() == wanted
    assert LOG.eval.regression(pl.col("y") * 40, pl.col("s") * 40, **options)["observed_expected"].item() == wanted
    with pytest.raises(ValueError, match="two classes or amounts"):
        LOG.eval.multiclass("g", "w", **options)


def test_observed_expected_finds_the_one_grade_that_is_off():
    rng = np.random.default_rng(0)
    chance = np.repeat([0.0002, 0.01, 0.03, 0.1, 0.3], 2000)
    rows = pl.DataFrame({"p": chance, "y": rng.random(chance.size) < chance * np.where(chance == 0.03, 2, 1)})
    # No default at all in the best grade is no surprise.
    rows = rows.with_columns(pl.col("y") & (pl.col("p") > 0.001))
    table = rows.eval.worst_segments("y", "p", by=pl.col("p").alias("grade"), metric="observed_expected")
    assert table.filter("worse")["grade"].to_list() == [0.03]
