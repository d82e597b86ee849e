"""Results whose size is a product are refused before they are built, on every route."""

import numpy as np
import polars as pl
import pytest
from commands import refusal

import plmetrics as pm

VARIABLE = "PLMETRICS_MAX_CELLS"
rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {"g": np.arange(200) % 20, "y": rng.integers(0, 2, 200), "s": rng.random(200), "a": np.arange(200) // 20}
).with_columns(p=pl.col("a").shuffle(0), x=pl.Series(rng.dirichlet(np.ones(10), 200)))
CUTS, LABELS = np.linspace(0, 1, 50).tolist(), list(range(30))
OVO = pm.metric("roc_auc", multi_class="ovo")
BOOTSTRAP = {"ci": 0.95, "ci_method": "bootstrap", "metrics": ["roc_auc"]}

CALLS = {
    "20 groups × 10 actual classes × 10 predicted": lambda e: e.confusion_matrix("a", "p", by="g"),
    "20 groups × 10 actual classes": lambda e: e.confusion_matrix("a", "p", time="g", every="1i", normalize="all"),
    "30 actual classes × 30 predicted": lambda e: e.confusion_matrix("a", "p", labels=LABELS, wide=True),
    "2 models × 20 groups × 10 actual": lambda e: e.confusion_matrix("a", {"m": "p", "n": "a"}, by="g"),
    "20 groups × 50 thresholds": lambda e: e.cutoffs("y", "s", by="g", thresholds=CUTS),
    "2 models × 20 groups × 50 thresholds": lambda e: e.cutoffs("y", {"m": "s", "n": "s"}, by="g", thresholds=CUTS),
    "20 groups × 40 bins": lambda e: e.gains("y", "s", by="g", bins=40),
    "20 groups × 30 labels": lambda e: e.per_class("a", "p", by="g", labels=LABELS),
    "20 groups × 31 labels": lambda e: e.multiclass("a", "p", by="g", labels=[*LABELS, 30]),
    "2,000 pairs of a row and a class": lambda e: e.per_class("a", "p", ci=0.95, cluster="g"),
    "20 groups × 90 pairs of classes": lambda e: e.multiclass("a", y_score="x", by="g", metrics=[OVO]),
    "1,000 rows .* × 100 resamples": lambda e: e.binary("y", "s", by="g", resamples=100, **BOOTSTRAP),
    "20 segments × 200 rows": lambda e: e.worst_segments("y", "s", by="g", metric="roc_auc"),
}


@pytest.mark.parametrize("sizes", CALLS)
def test_a_table_over_the_limit_is_refused_until_that_is_lifted(sizes, monkeypatch):
    monkeypatch.setenv(VARIABLE, "10")
    with pytest.raises(ValueError, match=rf"{sizes}.*the limit is .*{VARIABLE}\.$"):
        CALLS[sizes](ROWS.eval)
    plan = CALLS[sizes](ROWS.lazy().eval)
    with pytest.raises(ValueError, match=sizes):
        plan.collect()
    monkeypatch.setenv(VARIABLE, "inf")
    assert plan.collect().height


def test_a_result_no_larger_than_its_input_is_never_refused(monkeypatch):
    monkeypatch.setenv(VARIABLE, "1")
    assert ROWS.eval.confusion_matrix("a", "p").height == 100
    assert ROWS.eval.gains("y", "s", by="g", bins=10).height == 200
    assert ROWS.eval.cutoffs("y", "s", by="g", thresholds=[0.5]).height == 20
    assert ROWS.eval.cutoffs("y", "s").height == 200


def test_1200_classes_in_401_groups_are_refused_by_default(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    rows = pl.select(i=pl.int_range(30_000)).select(g=pl.col("i") % 401, a=pl.col("i") % 1200)
    with pytest.raises(ValueError, match="401 groups × 1,200 actual classes"):
        rows.eval.confusion_matrix("a", "a", by="g")


def test_expressions_sql_states_and_commands_have_the_same_limit(tmp_path, monkeypatch):
    ROWS.drop("x").write_parquet(tmp_path / "a.parquet")
    states = (
        ROWS.eval.state("confusion_matrix", "a", "p", by="g"),
        ROWS.eval.state("cutoffs", "y", "s", by="g", thresholds=CUTS),
    )
    monkeypatch.setenv(VARIABLE, "10")
    with pytest.raises(ValueError, match="groups × 30 labels"):
        ROWS.group_by("g").agg(pm.f1("a", "p", average="macro", labels=LABELS))
    with pytest.raises(ValueError, match="groups × 30 labels"):
        pm.sql(f"SELECT f1(a, p, average => 'macro', labels => {LABELS}) FROM t GROUP BY g", t=ROWS).collect()
    for state in states:
        with pytest.raises(ValueError, match=VARIABLE):
            state.finish()
    given = tmp_path / "a.parquet", "--by", "g"
    assert "`plmetrics per-class`" in refusal("confusion", *given, "--truth", "a", "--pred", "p")
    assert refusal("gains", *given, "--truth", "y", "--score", "s", "--bins", 40).endswith(f"{VARIABLE}.\n")
