"""What `pm.sql` computes, and the plan that it builds."""

import re
from dataclasses import replace
from decimal import Decimal

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from support import EDGES, REFERENCE_SCORES, close, log, uses

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

ROWS = pl.DataFrame(
    {
        "g": ["a", "a", "b", "b", None, None, "c", "a"],
        "h": [1, 2, 1, None, 1, 2, 2, 1],
        "y": [1, 0, 1, 0, 1, 0, 1, 1],
        "s": [0.9, 0.2, 0.4, 0.6, 0.7, 0.1, 0.3, 0.5],
        "x": [1, None, None, None, 5, 5, -7, 3],
        "b": [True, None, None, None, False, True, True, True],
    }
)


def literal(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {item}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return f'"{value}"' if isinstance(value, str) and value in log().columns else repr(value)


def assert_equals_its_expression(use):
    arguments = [*map(literal, use.inputs)]
    arguments += [f"{o} => {':matrix' if o == 'matrix' else literal(value)}" for o, value in use.options.items()]
    arguments += ["reference => 'launch'"] * ("reference" in REGISTRY[use.name].arguments)
    call = f"{use.name.upper()}({', '.join(arguments)}"
    rows = log().filter(pl.col("group").is_in(["ordinary 1", "ordinary 2", "one row", "all negative"]))
    if REGISTRY[use.name].task == "retrieval":
        rows = rows.with_columns(pl.col("weight").max().over("day"))
    actual = pm.sql(
        f"SELECT day, {call}) AS a, {call}, weight => weight) FILTER (WHERE repeats > 1) AS b FROM log GROUP BY day",
        log=rows,
        params={"matrix": use.options["matrix"]} if "matrix" in use.options else None,
        references={"launch": pl.DataFrame({"score": REFERENCE_SCORES}).eval.reference("score", edges=EDGES)},
    )
    expected = rows.group_by("day").agg(a=use.expr(), b=use.expr(weight="weight", where=pl.col("repeats") > 1))
    assert_frame_equal(actual.collect().sort("day"), expected.sort("day"), rel_tol=1e-10)


@pytest.mark.parametrize("name", list(REGISTRY))
@pytest.mark.slow
def test_every_metric_equals_its_expression(name):
    first, *others = uses(name)
    for use in [first, *others[-1:]]:
        if "matrix" in use.options:
            with pytest.raises(ValueError, match="a column in matrix"):
                assert_equals_its_expression(use)
            use = replace(use, options={"matrix": use.options["matrix"] | {(5, 1): 9}})
        assert_equals_its_expression(use)


def test_an_own_metric_is_a_function():
    pm.define_metric("Overlap", direction="higher", bounds=(0, 1))(lambda tp, fp, fn: tp / (tp + fp + fn))

    @pm.define_metric(direction="lower", terms={"loss": lambda y, p, *, k: ((y + k).log() - (p + k).log()) ** 2})
    def msle(loss, n, *, k=1):
        return loss / n

    query = "SELECT overlap(y, s, threshold => 0.5), msle(y, s, k => 3) FROM t"
    overlap, loss = pm.sql(query, t=ROWS).collect().row(0)
    assert close(overlap, sk.jaccard_score(ROWS["y"], ROWS["s"] >= 0.5))
    assert close(loss, sk.mean_squared_log_error(ROWS["y"] + 2, ROWS["s"] + 2))


def test_each_reference_is_found_by_its_name():
    early, late = (part.eval.reference("s", edges=[0.45]) for part in (ROWS.head(3), ROWS.tail(5)))
    query = """SELECT stability_index(s, reference => 'early') AS a, stability_index(s, reference => :name) AS b,
                      stability_band(a) AS band FROM t"""
    actual = pm.sql(query, t=ROWS, references={"early": early, "late": late}, params={"name": "late"}).collect()
    expected = ROWS.select(a=pm.stability_index("s", early), b=pm.stability_index("s", late))
    assert_frame_equal(actual, expected.with_columns(band=pm.stability_band("a")))
    assert actual["a"].item() != actual["b"].item()


def test_a_grade_is_taken_of_a_metric_and_can_be_a_key():
    query = """SELECT roc_grade(auc) AS grade, count(*) AS n
               FROM (SELECT roc_auc(label, score) AS auc FROM log GROUP BY day) GROUP BY grade"""
    grades = log().group_by("day").agg(grade=pm.roc_grade(pm.roc_auc("label", "score")))
    assert dict(pm.sql(query, log=log()).collect().rows()) == dict(grades.group_by("grade").len().rows())


def test_a_split_takes_one_column_or_a_list():
    query = "SELECT kfold(group => [grade, label], k => 3) AS a, kfold(stratify => label, k => 2) AS b FROM log"
    expected = log().select(a=pm.kfold(group=["grade", "label"], k=3), b=pm.kfold(stratify="label", k=2))
    assert_frame_equal(pm.sql(query, log=log()).collect(), expected)
    with pytest.raises(ValueError, match="takes columns"):
        pm.sql("SELECT kfold(group => 'grade') FROM log", log=log())


def test_a_null_weight_or_condition_leaves_every_row_out():
    query = "SELECT mae(y, s, weight => NULL) AS a, mae(y, s, where => NULL) AS b FROM t"
    assert pm.sql(query, t=ROWS).collect().rows() == [(None, None)]


@pytest.fixture(scope="module")
def agrees():
    """Checks a query against DuckDB, in which `mae` and `residual` are macros."""

    def plain(rows, ordered):
        rows = [tuple(round(float(v), 9) + 0 if isinstance(v, int | float | Decimal) else v for v in r) for r in rows]
        return rows if ordered else sorted(rows, key=repr)

    def check(query, ordered=False):
        expected = database.execute(query).fetchall()
        assert plain(pm.sql(query, t=ROWS).collect().rows(), ordered) == plain(expected, ordered), query

    with duckdb.connect(config={"threads": 1, "default_null_order": "nulls_last_on_asc_first_on_desc"}) as database:
        database.register("t", ROWS.to_arrow())
        database.execute("CREATE MACRO mae(y, p) AS avg(abs(y - p)); CREATE MACRO residual(y, p) AS y - p")
        yield check


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [
        "count(*), count(1), count(NULL), count(x), count(DISTINCT x), count(DISTINCT 1), count(x) - count(*)",
        "sum(x), sum(1), sum(2.5), sum(DISTINCT x), avg(x), avg(3), min(x), max(g), max('k')",
        "median(x), stddev(x), variance(x), quantile_cont(x, 0.25), covar_samp(x, s), bool_and(b), bool_or(b)",
        "sum(x) FILTER (WHERE s > 0.45), count(*) FILTER (WHERE b), sum(1) FILTER (WHERE b)",
        "max(x) FILTER (WHERE false)",
        "array_agg(x ORDER BY s), percentile_cont(0.5) WITHIN GROUP (ORDER BY x)",
        "string_agg(g, '-' ORDER BY s)",
        "sum(CASE WHEN b THEN 1 ELSE 0 END), sum(x) / count(*), coalesce(sum(x), 0), sum(x - (SELECT min(x) FROM t))",
        "sum(sum(x)) OVER (), rank() OVER (ORDER BY mae(y, s)), count(*) OVER (), sum(1) OVER ()",
        "mae(1, 0.5), mae(y, 0.5), mae(y, NULL), 1, NULL, (SELECT max(x) FROM t)",
    ],
)
def test_aggregates_beside_a_metric(agrees, value):
    named = ", ".join(f"{part} AS v{i}" for i, part in enumerate(re.split(r", (?![^()]*\))", value)))
    for rest in ("", "GROUP BY g", "WHERE s > 5", "WHERE s > 5 GROUP BY g", "WHERE s > 5 GROUP BY ROLLUP (g)"):
        agrees(f"SELECT mae(y, s) AS m, {named} FROM t {rest}")


@pytest.mark.parametrize(
    "value",
    [
        "count(*) OVER ()",
        "sum(1) OVER (PARTITION BY g)",
        "sum(x) OVER (PARTITION BY g)",
        "sum(y) OVER (ORDER BY h)",
        "avg(x) OVER (ORDER BY s ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)",
        "row_number() OVER (PARTITION BY g ORDER BY s DESC)",
        "dense_rank() OVER (ORDER BY x DESC NULLS LAST)",
        "lag(x) OVER (ORDER BY s)",
        "count(*) FILTER (WHERE b) OVER (PARTITION BY g)",
        "max(residual(y, s)) OVER (PARTITION BY h % 2, residual(y, s) > 0)",
    ],
)
def test_windows_beside_a_metric(agrees, value):
    for rest in ("", "WHERE s > 5"):
        agrees(f"SELECT s, avg(residual(y, s)) OVER (PARTITION BY g) AS m, {value} AS v FROM t {rest}")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT s, residual(y, s) * 2 AS r FROM t WHERE residual(y, s) > 0 AND b ORDER BY residual(s, y), s",
        "SELECT residual(y, s) > 0 AS k, avg(residual(y, s)) AS r FROM t GROUP BY residual(y, s) > 0 ORDER BY 1",
        "SELECT g FROM t GROUP BY g HAVING residual(max(y), mae(y, s)) > 0.35 ORDER BY g",
        "SELECT s FROM t QUALIFY residual(s, avg(s) OVER (PARTITION BY g)) > 0 ORDER BY s",
        "SELECT mae(residual(y, s), 0) AS m, sum(x) FILTER (WHERE residual(y, s) > 0) AS v FROM t",
    ],
)
def test_a_scalar_function_in_every_clause(agrees, query):
    agrees(query, ordered=True)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT h * 10 AS h, mae(y, s) AS m FROM t GROUP BY ROLLUP (h) HAVING h < 5 ORDER BY m",
        "SELECT h * 10 AS h, mae(y, s) AS m FROM t GROUP BY ALL HAVING h < 15",
        "SELECT g, mae(y, s) AS s FROM t GROUP BY g HAVING s > 0.3 ORDER BY s",
        "SELECT -s AS x, mae(y, s) OVER () AS m FROM t QUALIFY x > 0 ORDER BY x",
        "SELECT s, -s AS x, mae(y, s) OVER () AS m FROM t ORDER BY x + 0, s",
        "SELECT s, y AS h FROM t QUALIFY mae(y, s) OVER (PARTITION BY h) > 0.35 ORDER BY s",
        "SELECT -h, mae(a.y, u.s) AS m FROM t AS a JOIN t AS u USING (h) GROUP BY h ORDER BY h",
    ],
)
def test_an_alias_with_the_name_of_a_column(agrees, query):
    agrees(query, ordered=True)


def test_a_key_repeated_in_having_is_that_key():
    query = "SELECT h + 1 AS h, mae(y, s) AS m FROM t GROUP BY h + 1 HAVING h + 1 > 2"
    assert pm.sql(query, t=ROWS).collect()["h"].to_list() == [3]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 2 AS k, mae(y, s) AS m FROM t GROUP BY k ORDER BY k",
        "SELECT 'a' AS k, mae(y, s) AS m FROM t GROUP BY ROLLUP (k) ORDER BY k",
        "SELECT g, mae(y, s) AS m FROM t GROUP BY g ORDER BY (2) DESC",
        "SELECT DISTINCT ON (1) g, h, mae(y, s) AS m FROM t GROUP BY g, h ORDER BY g, h DESC",
        "SELECT DISTINCT ON (h) g AS h, mae(y, s) AS m FROM t GROUP BY g, t.h ORDER BY h, m DESC",
        "SELECT * EXCLUDE (x), mae(y, x) OVER () AS m FROM t ORDER BY s",
        "SELECT DISTINCT ON (k) g AS k, s FROM t ORDER BY k, s",
        "SELECT * EXCLUDE (X) FROM t ORDER BY s",
        "SELECT * RENAME (x AS z), mae(y, x) OVER () AS m FROM t ORDER BY s",
        "SELECT z FROM (SELECT * RENAME (x AS z) FROM t) ORDER BY z",
        "SELECT * REPLACE (x + 1 AS x), mae(y, x) OVER () AS m FROM t ORDER BY s",
        "SELECT *, mae(y, s) AS m FROM t GROUP BY g, h, y, s, x, b ORDER BY s",
        "SELECT u.* EXCLUDE (x), mae(a.y, u.s) OVER () AS m FROM t AS a JOIN t AS u ON a.s = u.s ORDER BY u.s",
    ],
)
def test_constants_ordinals_and_stars(agrees, query):
    agrees(query, ordered=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("string_agg(x, g)", "not in GROUP BY|not one value"),
        ("(SELECT max(u.x) FROM t AS u WHERE u.g = t.g)", "outer column"),
        ("count(t.*)", "inside an expression"),
    ],
)
def test_what_cannot_stand_beside_a_metric_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        pm.sql(f"SELECT g, {value} AS v, mae(y, s) FROM t GROUP BY g", t=ROWS)


@pytest.fixture
def scan(tmp_path):
    ROWS.write_parquet(tmp_path / "log.parquet")
    return pl.scan_parquet(tmp_path / "log.parquet")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT g, roc_auc(y, s), brier(y, s / 2), count(*) FROM t WHERE h = 1 GROUP BY ALL HAVING count(*) > 1",
        "SELECT roc_auc(y, s) OVER (PARTITION BY g) FROM t WHERE h = 1",
        "WITH c AS (SELECT * FROM t) SELECT g, mae(y, s) FROM c WHERE h = 1 GROUP BY g ORDER BY 2",
    ],
)
def test_one_scan_takes_the_filter_and_reads_only_the_columns_used(scan, query):
    text = pm.sql(query, t=scan).explain()
    assert text.count("Parquet SCAN") == 1, text
    assert re.search(r'PROJECT 4/6 COLUMNS\n\s*SELECTION: .*col\("h"\)', text), text


@pytest.mark.parametrize("rest", ["", "GROUP BY g"])
def test_count_metrics_stream(scan, rest):
    def physical(calls):
        plan = pm.sql(f"SELECT {', '.join(calls)}, count(*) FROM t WHERE h = 1 {rest}", t=scan)
        return plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)

    counts = [use for name in REGISTRY for use in uses(name) if use.options.get("threshold")]
    options = [", ".join(f"{o} => 0.5" for o in use.options) for use in counts]
    calls = [f"{use.name}(y, s, {o}) FILTER (WHERE b)" for use, o in zip(counts, options, strict=True)]
    assert len(calls) > 10
    assert "in-memory-map" not in physical(calls)


def test_a_parameter_may_be_an_ordinary_aggregates_setting():
    rows = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.2, 0.4]})
    query = "SELECT quantile_cont(s, ?) AS middle, roc_auc(y, s) FROM t"
    assert pm.sql(query, t=rows, params=[0.5]).collect().row(0) == (0.4, 1.0)


@pytest.mark.slow
def test_many_computed_columns_do_not_make_a_step_each():
    rows = pl.DataFrame({"y": [1.0, 3.0], "s": [0.0, 0.0]})
    calls = ", ".join(f"abs(mae(y + {i}, s)) AS m{i}" for i in range(40))
    plan = pm.sql(f"SELECT {calls} FROM t", t=rows)
    assert plan.collect().row(0) == tuple(2.0 + i for i in range(40))
    assert len(plan.explain(optimized=False).split("FROM")) < 20
