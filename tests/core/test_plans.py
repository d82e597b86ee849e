"""What a lazy plan does: when it reads, what it reads, what streams, and that its guards hold."""

import os
import re
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.core.registry import REGISTRY
from plmetrics.metrics.base.ranked import Ranked

# Each reads the columns y and s, and no other.
TABLES = {
    "metrics": lambda e, **o: e.metrics(pm.roc_auc("y", "s"), pm.mae("y", "s"), **o),
    "binary": lambda e, **o: e.binary("y", "s", **o),
    "binary, named label": lambda e, **o: e.binary("y", "s", pos_label=1, **o),
    "binary, two models": lambda e, **o: e.binary("y", {"a": "s", "b": 1 - pl.col("s")}, **o),
    "multiclass": lambda e, **o: e.multiclass("y", pl.col("s").round(), **o),
    "regression": lambda e, **o: e.regression("y", "s", **o),
    "retrieval": lambda e, **o: e.retrieval("y", "s", query=pl.col("s").fill_nan(0) * 1000 // 1 % 7, k=[1, 5], **o),
    "per_class": lambda e, **o: e.per_class("y", pl.col("s").round(), **o),
    "confusion_matrix": lambda e, **o: e.confusion_matrix("y", pl.col("s").round(), normalize="all", **o),
    "confusion_matrix, wide": lambda e, **o: e.confusion_matrix("y", "s", threshold=0.5, wide=True, **o),
    "cutoffs": lambda e, **o: e.cutoffs("y", "s", **o),
    "cutoffs, given": lambda e, **o: e.cutoffs("y", "s", thresholds=[0.2, 0.6], **o),
    "roc_curve": lambda e, **o: e.roc_curve("y", "s", **o),
    "pr_curve": lambda e, **o: e.pr_curve("y", "s", **o),
}
every_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
RANKED = [name for name, definition in REGISTRY.items() if "kernel" in definition.options]
NEEDED = {"k": 1, "beta": 2.0, "fp": 1.0, "fn": 5.0, "fpr": 0.1, "precision": 0.5, "share": 0.2}
NEED_THE_ROWS = {"median_absolute_error", "median_squared_error", "spearman", "normalized_gini"}
NEEDED |= {"power": 0, "level": 0.9, "scale": "w", "lower": 0, "upper": "s", "quantiles": {0.5: "s"}}


def needed(name):
    return {option: value for option, value in NEEDED.items() if option in REGISTRY[name].signature.parameters}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(4)
    n = 600
    s = rng.integers(0, 21, n) / 20
    return pl.DataFrame(
        {
            "g": rng.integers(0, 3, n),
            "ts": [datetime(2024, 1, 1) + timedelta(hours=i) for i in range(n)],
            "y": (rng.random(n) < s).astype(int),
            "s": s,
            "w": rng.random(n),
            "region": rng.integers(0, 4, n),
            "unused": rng.random(n),
        }
    )


@pytest.fixture(scope="module")
def path(log, tmp_path_factory):
    file = tmp_path_factory.mktemp("plans") / "log.parquet"
    log.write_parquet(file, row_group_size=100)
    return file


def physical(plan):
    return plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)


def assert_scans(plan, columns, condition):
    """Every Parquet scan in the plan reads this many columns, and applies the condition itself."""
    text = plan.explain()
    scans = re.findall(r"Parquet SCAN.*\n\s*PROJECT (\S+)/7 COLUMNS\n\s*SELECTION: (.*)", text)
    assert len(scans) == text.count("Parquet SCAN") > 0, text
    assert set(scans) == {(str(columns), condition)}, text


@every_table
def test_nothing_is_read_until_the_plan_is_collected(log, table):
    reads = []

    def source(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        rows = log if predicate is None else log.filter(predicate)
        yield rows if columns is None else rows.select(columns)

    options = {"by": "g", "time": "ts", "every": "1w"}
    plan = table(register_io_source(source, schema=log.schema).eval, **options)
    schema = plan.collect_schema()
    assert not reads
    got = plan.collect()
    assert reads
    assert got.schema == schema
    assert_frame_equal(got, table(log.eval, **options))


@every_table
def test_filters_and_columns_reach_the_scan_of_a_table(path, table):
    scan = pl.scan_parquet(path).filter(pl.col("region") > 1)
    assert_scans(table(scan.eval), 3, 'col("region") > 1')
    assert_scans(table(scan.eval, by="g", time="ts", every="1w"), 5, 'col("region") > 1')


@pytest.mark.parametrize(
    "metric",
    [
        pm.precision("y", "s", threshold=0.5, weight="w"),
        pm.roc_auc("y", "s", weight="w"),
        pm.roc_auc("y", "s", weight="w", kernel="native"),
        pm.r2("y", "s", weight="w"),
    ],
)
def test_filters_and_columns_reach_the_scan_of_an_expression(path, metric):
    scan = pl.scan_parquet(path)
    assert_scans(scan.filter(pl.col("region") > 1).select(metric), 4, 'col("region") > 1')
    assert_scans(scan.group_by("g").agg(metric).filter(pl.col("g") > 1), 4, 'col("g") > 1')


def test_a_later_filter_on_a_key_reaches_the_scan(path):
    assert_scans(pl.scan_parquet(path).eval.binary("y", "s", by="g").filter(pl.col("g") > 1), 3, 'col("g") > 1')


@pytest.mark.slow
@every_table
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_later_steps_see_the_finished_table(log, path, table, engine):
    plan, whole = table(pl.scan_parquet(path).eval, by="g"), table(log.eval, by="g")
    second, last = pl.nth(1), pl.col(whole.columns[-1])
    for step in (
        lambda t: t.filter(pl.col("g") == 1),
        lambda t: t.filter(second.cast(pl.String).str.contains("^(1|0.6|b)$")),
        lambda t: t.slice(1, 2).select(last),
        lambda t: t.select(pl.len()),
    ):
        assert_frame_equal(step(plan).collect(engine=engine), step(whole))


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("weight", [None, "w"])
class TestStreaming:
    def check(self, scan, table, names, by, weight, **options):
        exprs = [
            getattr(pm, name)(
                *("y", "s")[: 1 if REGISTRY[name].own_predictions else 2], weight=weight, **options, **needed(name)
            )
            for name in names
        ]
        specs = [pm.metric(name, **needed(name)) for name in names]
        assert "in-memory-map" not in physical(scan.group_by(by).agg(exprs) if by else scan.select(exprs))
        assert "in-memory-map" not in physical(getattr(scan.eval, table)("y", "s", metrics=specs, by=by, weight=weight))

    def test_counts(self, path, by, weight):
        names = [name for name, d in REGISTRY.items() if "threshold" in d.options]
        self.check(pl.scan_parquet(path), "binary", names, by, weight, threshold=0.5)

    def test_regression_errors(self, path, by, weight):
        names = [name for name, d in REGISTRY.items() if d.task == "regression" and name not in NEED_THE_ROWS]
        self.check(pl.scan_parquet(path), "regression", names, by, weight)


# Nodes that pass rows on, a few at a time, without keeping them.
PASS_ROWS_ON = {"multi-scan[parquet]", "select", "with-columns", "filter"}
FLAT_MEMORY = {
    "binary": lambda e, _, **o: e.binary("y", "s", metrics=["precision", "mcc", "log_loss"], weight="w", **o),
    "regression": lambda e, _, **o: e.regression("y", "s", metrics=["rmse", "r2", "pearson"], weight="w", **o),
    "cutoffs": lambda e, _, **o: e.cutoffs("y", "s", thresholds=np.arange(100) / 100, **o),
    "stability": lambda e, saved, **o: e.stability("s", reference=pm.Reference.load(saved), **o),
}


def first_to_keep_rows(plan):
    """The kinds of node at which the scanned rows stop flowing. Later nodes see only what these give out."""
    graph = physical(plan)
    labels = dict(re.findall(r'^(\d+) \[label="(.*)', graph, re.MULTILINE))
    kinds = {node: re.match(r'[^\\"]*', label)[0] for node, label in labels.items()}
    edges = re.findall(r"^(\d+) -> (\d+)", graph, re.MULTILINE)

    def stops(node):
        if kinds[node] not in PASS_ROWS_ON:
            return {kinds[node]}
        return set().union(*(stops(after) for before, after in edges if before == node))

    return set().union(*(stops(node) for node, kind in kinds.items() if kind == "multi-scan[parquet]"))


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("job", FLAT_MEMORY)
def test_rows_are_reduced_to_cells_before_anything_holds_them(log, path, tmp_path, job, by):
    saved = tmp_path / "reference.json"
    log.eval.reference("s").save(saved)
    kinds = first_to_keep_rows(FLAT_MEMORY[job](pl.scan_parquet(path).eval, saved, by=by))
    assert kinds == {"group-by"} or (by is None and kinds == {"reduce"})


def test_rows_that_are_held_before_they_are_reduced_do_show_as_such(path):
    scan = pl.scan_parquet(path)
    assert first_to_keep_rows(scan.group_by("g").agg(pm.roc_auc("y", "s"))) == {"in-memory-map"}
    assert first_to_keep_rows(scan.eval.cutoffs("y", "s", by="g")) == {"in-memory-map"}
    assert first_to_keep_rows(scan.sort("s").group_by("g").agg(pl.col("y").first())) == {"sort"}


def test_a_plan_that_holds_the_rows_does_show_as_such(path):
    assert "in-memory-map" in physical(pl.scan_parquet(path).group_by("g").agg(pl.col("s").rank().sum()))


@pytest.mark.parametrize("name", RANKED)
@pytest.mark.parametrize(("kernel", "calls_python"), [("native", False), ("numpy", True)])
def test_only_the_numpy_kernel_leaves_python_in_the_plan(log, name, kernel, calls_python):
    options = {"kernel": kernel, "weight": "w", **needed(name)}
    expression = log.lazy().group_by("g").agg(getattr(pm, name)("y", "s", **options))
    table = log.lazy().eval.binary("y", "s", metrics=pm.metric(name, **options), by="g")
    assert ["python" in plan.explain().lower() for plan in (expression, table)] == [calls_python] * 2


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows.group_by("g").agg(pm.roc_auc("y", "s")),
        lambda rows: rows.select(pm.roc_auc("y", "s").over("g")),
        lambda rows: rows.eval.binary("y", "s", by="g", metrics=["roc_auc", "gini", "average_precision"]),
    ],
    ids=["agg", "over", "three metrics in a table"],
)
def test_the_numpy_kernel_sees_each_group_once_and_many_at_a_time(monkeypatch, engine, query):
    sizes, kernel = [], Ranked.kernel

    def counted(self, groups, columns):
        sizes.append(len(groups))
        return kernel(self, groups, columns)

    monkeypatch.setattr(Ranked, "kernel", counted)
    row = pl.int_range(20_000, eager=True)
    got = query(pl.LazyFrame({"g": row // 2, "y": row % 2, "s": row})).collect(engine=engine)
    assert set(got["roc_auc"]) == {1.0}
    assert sum(sizes) == 10_000
    # The streaming engine deals the groups out to its threads, in a few parts each.
    assert len(sizes) <= (1 if engine == "in-memory" else 4 * pl.thread_pool_size())


@pytest.mark.parametrize("name", [name for name in TABLES if name != "metrics"])
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_guards_survive_later_steps(log, name, engine):
    spoilt = log.with_columns(s=pl.when(pl.col("g") == 2, pl.col("region") == 0).then(float("nan")).otherwise("s"))
    plan = TABLES[name](spoilt.lazy().eval, by="g")
    for later in (plan.select("g"), plan.select(pl.len()), plan.head(1), plan.filter(pl.last() < -1), plan.filter(g=2)):
        with pytest.raises(pl.exceptions.PolarsError, match="has NaN"):
            later.collect(engine=engine)


def test_a_later_filter_does_not_make_a_label_look_misspelt():
    plan = pl.LazyFrame({"g": [1, 1, 2], "y": list("abc"), "s": [0.1, 0.2, 0.9]}).eval.binary
    assert plan("y", "s", pos_label="c", by="g").filter(g=1).collect()["accuracy"].item() == 1.0
    with pytest.raises(pl.exceptions.PolarsError, match="occurs nowhere"):
        plan("y", "s", pos_label="C", by="g").filter(g=2).select("n").collect()


@pytest.mark.slow
def test_one_thread_gives_the_same_tables(log, path, tmp_path):
    script = (
        "import runpy, sys, polars as pl\n"
        "assert pl.thread_pool_size() == 1\n"
        "for i, table in enumerate(runpy.run_path(sys.argv[1])['TABLES'].values()):\n"
        "    table(pl.scan_parquet(sys.argv[2]).eval, by='g').sink_parquet(f'{sys.argv[3]}/{i}.parquet')\n"
    )
    environment = {**os.environ, "POLARS_MAX_THREADS": "1"}
    # A callback that waits for Polars' only thread would hang, so the run has a deadline.
    subprocess.run([sys.executable, "-c", script, __file__, path, tmp_path], env=environment, check=True, timeout=120)
    for i, table in enumerate(TABLES.values()):
        assert_frame_equal(pl.read_parquet(tmp_path / f"{i}.parquet"), table(log.eval, by="g"))


def test_a_table_that_reads_the_data_twice_holds_no_rows_in_between(path):
    scan = pl.scan_parquet(path)
    plans = [
        scan.eval.regression("y", "s", metrics="r2", ci=0.95, by="g"),
        scan.eval.binary("y", "s", metrics="brier", baseline=True, by="g"),
    ]
    for plan in plans:
        graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
        assert "multiplexer" not in graph
        assert "in-memory-map" not in graph
