"""The mean over queries: its groups, weights and intervals, and a comparison of two rankers."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from commands import table as command
from polars.testing import assert_frame_equal
from retrieval_oracles import EXACT
from scipy import stats
from support import ENGINES

import plmetrics as pm


def make_log(queries=40):
    rng = np.random.default_rng(0)
    q = np.repeat(np.arange(queries), rng.integers(1, 12, queries))
    rel = rng.choice([0, 0, 0, 1, 2], len(q))
    scores = {name: (rng.normal(size=len(q)) + skill * rel).round() for name, skill in (("old", 0.2), ("new", 1))}
    return pl.DataFrame({"q": q, "rel": rel, **scores}).with_columns(
        pl.when(pl.int_range(pl.len()) % 7 > 0).then("new"),
        market=pl.col("q") % 2,
        day=pl.date(2024, 1, 1 + pl.col("q") % 14),
        w=pl.col("q") % 3 + 1,
    )


LOG = make_log()


def each(rows, name="ndcg", score="new", k=3):
    """Each query's value by the definition, with NaN where it has none."""
    values = (EXACT[name](one["rel"].to_list(), one[score].to_list(), None, k) for one in rows.partition_by("q"))
    return np.array([np.nan if value is None else float(value) for value in values])


@pytest.mark.slow
def test_several_k_models_and_segments():
    found = LOG.eval.retrieval("rel", {"a": "old", "b": "new"}, query="q", k=[3, 1, None], by="market")
    assert found.columns == ["market", "model", "k", "n", "n_missing", "n_queries", "n_no_relevant", *found.columns[7:]]
    assert found.select("market", "model", "k").rows() == [
        (m, s, k) for m in (0, 1) for s in "ab" for k in (3, 1, None)
    ]
    assert set(found.columns[7:]) == set(EXACT)
    for row in found.to_dicts():
        rows = LOG.filter(market=row["market"])
        for name in EXACT:
            values = each(rows, name, {"a": "old", "b": "new"}[row["model"]], row["k"])
            assert row[name] == pytest.approx(np.nanmean(values))
        assert (row["n"], row["n_queries"], row["n_no_relevant"]) == (rows.height, 20, np.isnan(values).sum())
    assert found["n_no_relevant"].sum()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "query", ["q", pl.col("q").cast(pl.String), ["market", pl.col("q") // 2]], ids=["number", "text", "two"]
)
def test_the_layout_of_the_rows_changes_nothing(query, engine):
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    for rows in (LOG, shuffled, pl.concat([LOG[2:], LOG[:2]], rechunk=False)):
        found = rows.lazy().eval.retrieval("rel", "new", query=query, k=3).collect(engine=engine)
        assert found["ndcg"].item() == pytest.approx(np.nanmean(each(LOG)))


def test_slices_of_time_periods_and_the_overall_row():
    options = {"time": "day", "every": "1w", "period": "2w", "by": "market", "overall": True}
    found = LOG.eval.retrieval("rel", "new", query="q", k=3, **options).filter("overall")
    first = LOG.filter(pl.col("day") < date(2024, 1, 8))
    assert found["ndcg"].to_list() == pytest.approx([np.nanmean(each(first)), np.nanmean(each(LOG))])


def test_a_weight_is_the_querys_and_zero_division_counts_every_query():
    found = LOG.eval.retrieval("rel", "new", query="q", k=3, weight="w", zero_division=0)
    assert found["ndcg"].item() == pytest.approx(np.average(np.nan_to_num(each(LOG)), weights=np.arange(40) % 3 + 1))
    assert found["n_no_relevant"].item() == np.isnan(each(LOG)).sum()


def test_an_interval_is_over_queries():
    log = make_log(400)
    values = each(log)[~np.isnan(each(log))]
    found = log.eval.retrieval("rel", "new", query="q", k=3, metrics="ndcg", ci=0.95)
    wanted = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    assert found.select("ndcg_low", "ndcg_high").row(0) == pytest.approx(wanted, abs=0.1 * (wanted[1] - wanted[0]))


def test_two_rankers_are_paired_by_query_and_keep_what_one_did_not_retrieve():
    old, new = (each(LOG, score=score) for score in ("old", "new"))
    options = {"metrics": pm.metric("ndcg", k=3), "per": "q"}
    found = LOG.eval.compare("rel", "old", "new", **options).row(0, named=True)
    assert (found["baseline"], found["value"]) == pytest.approx((np.nanmean(old), np.nanmean(new)))
    assert found["p_value"] == pytest.approx(stats.ttest_rel(new, old, nan_policy="omit").pvalue, rel=0.05)
    assert (found["n"], found["n_missing"]) == (LOG.height, 0)
    weighted = LOG.eval.compare("rel", "old", "new", weight="w", **options)["value"].item()
    assert weighted == pytest.approx(np.ma.average(np.ma.masked_invalid(new), weights=np.arange(40) % 3 + 1))
    with pytest.raises(ValueError, match="per="):
        LOG.eval.compare("rel", "old", "new", metrics="ndcg")


def test_no_rows_and_missing_relevance():
    assert LOG.clear().eval.retrieval("rel", "new", query="q", metrics="ndcg").row(0) == (0, 0, 0, 0, None)
    assert LOG.clear().eval.retrieval("rel", "new", query="q", by="market").is_empty()
    blank = LOG.with_columns(pl.when(pl.col("q") > 0).then("rel")).eval.retrieval("rel", "new", query="q")
    assert blank.select("n_missing", "n_queries").row(0) == (LOG.filter(q=0).height, 39)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": [5, 0]}, "k must be at least 1"),
        ({"k": []}, "k is empty"),
        ({"k": "10"}, "k must be"),
        ({"query": None}, "query must name a column"),
        ({"query": "new"}, "query column 'new' has a null"),
        ({"query": "nowhere"}, "query column 'nowhere'"),
        ({"metrics": "roc_auc"}, "cannot hold roc_auc"),
        ({"metrics": ["ndcg", "ndcg"]}, "two output columns"),
        ({"metrics": pm.metric("ndcg", weight="w")}, "weight"),
        ({"weight": pl.col("rel") + 1}, "differs within a query"),
        ({"score": ["old", "new"]}, "Several models"),
        ({"score": pl.col("new").fill_null(np.nan)}, "'new'.* has NaN"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        LOG.eval.retrieval("rel", **{"score": "new", "query": "q", **options})


def test_the_command(tmp_path):
    LOG.write_csv(path := tmp_path / "log.csv")
    found = command("retrieval", path, "--relevance", "rel", "--score", "old,new", "--query", "q", "--k", "3,all")
    wanted = LOG.eval.retrieval("rel", {"old": "old", "new": "new"}, query="q", k=[3, None])
    assert_frame_equal(found, wanted, check_dtypes=False)
    flags = "--truth", "rel", "--score", "old,new", "--per", "q", "--metrics", "ndcg(k=3)"
    assert command("compare", path, *flags)["value"].item() == pytest.approx(np.nanmean(each(LOG)))


def test_the_chart_has_a_point_for_each_k():
    table = LOG.eval.retrieval("rel", "new", query="q", k=[1, None])
    (rows,) = (part for part in pm.plot.segments(table, "ndcg").to_dict()["datasets"].values())
    assert {row["name"]: row["y"] for row in rows} == dict(zip(["1", "all"], table["ndcg"], strict=True))
