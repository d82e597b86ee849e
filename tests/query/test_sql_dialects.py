"""Dialects: DuckDB's against DuckDB itself, and the others against values worked out from their manuals' rules."""

import random
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import plmetrics as pm

T = pl.DataFrame(
    {
        "id": range(8),
        "a": [-7, 5, 0, None, 3, 12, -1, 5],
        "b": [2, -2, 3, 4, None, 5, 7, 2],
        "x": [-2.5, 0.5, 1.5, 2.5, None, 0.125, -0.375, 7.0],
        "s": ["ab", " a\t", None, "B_c", "", "it's", "é", "ab"],
        "ts": [datetime(2023, 12, 31, 23, 1, 2, 500_000) + timedelta(days=30 * i, hours=i) for i in range(7)] + [None],
    }
).with_columns(d=pl.col("ts").dt.date().reverse())
FORMS = {
    "I": """a; b; 3; (I + I); (I - I); (I * b); (I // I); (I % I); CAST(F AS INT); F::BIGINT; 2.5::INT; length(S);
        coalesce(I, I); greatest(I, I); extract(dow FROM D); week(D); dayofweek(T); month(T); second(ts); (D - D);
        date_diff('day', T, T); date_diff('month', D, D); datediff('quarter', D, D); date_part('doy', T); B::INT;
        CASE WHEN B THEN I END; nullif(I, I)""",
    "F": "x; (I / 4); (F / 2); (F + I); round(F); round(F, 2); abs(F); floor(F); (a / 8.0); F::DECIMAL(12, 2)::DOUBLE",
    "S": """s; 'it''s'; (S || S); concat(S, I); trim(S); upper(S); substr(S, 2, 2); substring(S, 1, 1); left(S, 1);
        I::VARCHAR; D::TEXT; strftime(T, '%Y-%m'); $$a'b$$""",
    "D": "d; DATE '2024-02-29'; T::DATE; (D + 3); CAST(date_trunc('week', D) AS DATE); d::TEXT::DATE",
    "T": """ts; TIMESTAMP '2024-03-31 01:02:03'; D::TIMESTAMP; (T + INTERVAL 1 MONTH); (D + INTERVAL '5 hours');
        (T - INTERVAL '-2' DAY); date_trunc('quarter', T); date_trunc('hour', T)""",
    "B": """(I < I); (F >= I); (S LIKE 'a%'); (I IS NOT NULL); (I IS DISTINCT FROM I); (D < T); (B AND B); (NOT B);
        (I NOT IN (5, NULL)); (I NOT BETWEEN 0 AND b); (a = b IS NULL)""",
}
SHAPES = [
    "SELECT {} AS v FROM t ORDER BY id",
    "SELECT id FROM t ORDER BY {} DESC, id",
    "SELECT {} AS v, sum(a) / count(*) AS m FROM t GROUP BY 1 ORDER BY 1",
    "SELECT rank() OVER (ORDER BY {} DESC) AS v FROM t ORDER BY id",
]


def generated(kind, pick, depth):
    forms = [one.strip() for one in FORMS[kind].split(";")]
    form = pick(forms) if depth else forms[0].replace("(I < I)", "(a < b)")
    return re.sub(r"(?<![%\w])[IFSDTB]\b", lambda found: generated(found[0], pick, depth - 1), form)


def plain(rows):
    return [tuple(round(float(v), 9) if isinstance(v, float | Decimal) else v for v in row) for row in rows]


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("t", T.to_arrow())
        yield connection


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_generated_queries_give_what_duckdb_gives(database, seed):
    pick = random.Random(seed).choice
    for kind in FORMS:
        value = generated(kind, pick, 2)
        # A constant key is another matter, so each value reads a column.
        query = pick(SHAPES).format(f"CASE WHEN id >= 0 THEN {value} END")
        try:
            expected = plain(database.sql(query).fetchall())
        except duckdb.InvalidInputException as error:
            assert "zero" in str(error).lower()
            continue
        assert plain(pm.sql(query, t=T, dialect="duckdb").collect().rows()) == expected, query


# In the first row a = -7, b = 2 and x = -2.5, and ts is late on Sunday, 31 December 2023.
@pytest.mark.parametrize(
    ("dialect", "value", "expected"),
    [
        ("postgres", "a / b", -3),
        ("postgres", "a / 2.0", -3.5),
        ("postgres", "a::float / b", -3.5),
        ("postgres", "a::numeric / b", -3.5),
        ("postgres", "(SELECT sum(b::int) / count(*) FROM t)", 2),
        ("postgres", "(SELECT sum(b) / count(*) FROM t)", 21 / 8),
        ("postgres", "(SELECT sum(CASE WHEN b > 0 THEN 1 ELSE 0 END) / count(*) FROM t)", 0),
        ("postgres", "sum(b) FILTER (WHERE id < 3) OVER () / 2", 1.5),
        ("postgres", "extract(month FROM ts) / 8 + date_part('day', ts) / 2", 17),
        ("postgres", "floor(a) / 2 + round(a, 1) / 2", -7),
        ("postgres", "TIMESTAMP '2024-03-31 01:02:03'::DATE", date(2024, 3, 31)),
        ("postgres", "x::int", -2),
        ("postgres", "2.5::int", 3),
        ("postgres", "round(x)", -2),
        ("postgres", "round(x::numeric)", -3),
        ("postgres", 'log("b" * 50) + 2 ^ 3', 10),
        ("postgres", "ts::date - '2023-12-01'::date", 30),
        ("spark", "CAST(x - 0.4 AS INT)", -2),
        ("spark", "a / `b` + a DIV b", -6.5),
        ("spark", r"concat('it\'s', a)", "it's-7"),
        ("spark", '"a" || s', "aab"),
        ("spark", "concat(s, NULL)", None),
        ("spark", "dayofweek(ts)", 1),
        ("spark", "date_trunc('WEEK', ts)", datetime(2023, 12, 25)),
        ("spark", "trunc(ts, 'MM')", date(2023, 12, 1)),
        ("spark", "datediff(date_add(ts, 3), to_date('2023-12-30'))", 4),
        ("spark", "CAST('2024-01-02' AS TIMESTAMP)", datetime(2024, 1, 2)),
        ("spark", "date_format(ts, 'yyyy-MM-dd HH:mm:ss')", "2023-12-31 23:01:02"),
        ("spark", "date_format(to_date(ts), 'yyyyMM')", "202312"),
        ("spark", "add_months(ts, -1)", date(2023, 11, 30)),
        ("spark", "add_months('2023-02-28', 1)", date(2023, 3, 28)),
        ("postgres", "to_char(ts, 'YYYY-MM-DD HH24:MI:SS')", "2023-12-31 23:01:02"),
        ("snowflake", "TO_CHAR(ts, 'YYYYMM')", "202312"),
        ("bigquery", "CAST(x AS INT64)", -3),
        ("bigquery", "SAFE_CAST(s AS INT64)", None),
        ("bigquery", "SAFE_DIVIDE(a, 0)", None),
        ("bigquery", "GREATEST(a, NULL)", None),
        ("bigquery", "DATE_TRUNC(DATE(ts), WEEK)", date(2023, 12, 31)),
        ("bigquery", "DATE_TRUNC(DATE(ts), WEEK(MONDAY))", date(2023, 12, 25)),
        ("bigquery", "TIMESTAMP_TRUNC(ts, ISOWEEK)", datetime(2023, 12, 25)),
        ("bigquery", "EXTRACT(WEEK FROM ts) * 10 + EXTRACT(DAYOFWEEK FROM ts)", 531),
        ("bigquery", "DATE_SUB(DATE(ts), INTERVAL 1 MONTH)", date(2023, 11, 30)),
        ("bigquery", "DATE_DIFF(DATE '2024-01-01', DATE(ts), MONTH)", 1),
        ("snowflake", "x::INT", -3),
        ("snowflake", "x::NUMBER", -3),
        ("snowflake", "0.1::FLOAT", 0.1),
        ("snowflake", "IFF(a < 0, DIV0(a, 0), 1)", 0),
        ("snowflake", "DATE_TRUNC(week, ts::DATE)", date(2023, 12, 25)),
        ("snowflake", "DATEADD(hour, -1, TO_DATE(ts))", datetime(2023, 12, 30, 23)),
        ("snowflake", "DATEDIFF(year, ts, '2024-01-01'::TIMESTAMP_NTZ)", 1),
    ],
)
def test_each_engines_meaning(dialect, value, expected):
    for beside in ("", ", mae(a, b) OVER () AS m"):
        assert (
            pm.sql(f"SELECT {value} AS v{beside} FROM t ORDER BY id", t=T, dialect=dialect).collect()[0, 0] == expected
        )


@pytest.mark.parametrize(
    ("dialect", "up", "down"),
    [("duckdb", -7, 12), ("postgres", -7, None), ("spark", None, 12), ("bigquery", None, 12), ("snowflake", -7, None)],
)
def test_the_order_of_nulls(dialect, up, down):
    for beside in ("", ", mae(a, b) OVER () AS m"):
        queries = (f"SELECT a{beside} FROM t ORDER BY a {way}" for way in ("", "DESC"))
        assert [pm.sql(query, t=T, dialect=dialect).collect()[0, 0] for query in queries] == [up, down]


def test_division_inside_and_beside_a_metric():
    query = "SELECT a / 2 AS k, sum(b::int) / 3 + a / 2 AS q, mae(a / 2, 0) AS m FROM t WHERE a = 5 GROUP BY a"
    assert pm.sql(query, t=T, dialect="postgres").collect().rows() == [(2, 2, 2.0)]
    query = "SELECT sum(b + 1) / 4 + a / 2 AS q, (count(b) + a) / 2 AS r{} FROM t WHERE a = 5 GROUP BY a"
    for beside in ("", ", mae(a, b)"):
        assert pm.sql(query.format(beside), t=T, dialect="postgres").collect().row(0)[:2] == (2.5, 3)


@pytest.mark.parametrize(
    ("dialect", "value"),
    [
        ("duckdb", "x // 2"),
        ("duckdb", "x::TEXT"),
        ("duckdb", "TRY_CAST(s AS INT)"),
        ("duckdb", "'2024-01-01 00:00:00+02'::TIMESTAMP"),
        ("duckdb", "[1, 2][0]"),
        ("duckdb", "substr(s, -1)"),
        ("postgres", "extract(second FROM ts)"),
        ("postgres", "s::varchar(1)"),
        ("postgres", "s LIKE 'B\\_c'"),
        ("postgres", "ts AT TIME ZONE 'Asia/Tokyo'"),
        ("spark", "datediff(DAY, ts, ts)"),
        ("spark", "date_format(ts, 'YYYY')"),
        ("spark", "date_format(ts, 'MMMM')"),
        ("postgres", "to_char(ts, 'HH:MI')"),
        ("postgres", "to_char(ts, 'DDD')"),
        ("snowflake", "add_months(d, 1)"),
        ("bigquery", "DATE_TRUNC(d, WEEK(FRIDAY))"),
        ("bigquery", "TIMESTAMP_DIFF(ts, ts, DAY)"),
        ("snowflake", "TO_DATE(s, 'DD/MM/YYYY')"),
    ],
)
def test_refused(dialect, value):
    with pytest.raises(ValueError, match=f"meaning that it has in {dialect}"):
        pm.sql(f"SELECT {value} FROM t", t=T, dialect=dialect)


def test_rare_escapes_are_refused():
    with pytest.raises(ValueError, match="escape"):
        pm.sql(r"SELECT '\u0041'", dialect="spark")


def test_a_subquery_that_reads_the_outer_query(database):
    query = "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.a = t.b + 1 AND u.a - t.id > 0) ORDER BY 1"
    assert pm.sql(query, t=T, dialect="duckdb").collect().rows() == database.sql(query).fetchall()


def test_the_option():
    assert pm.sql("SELECT count(*) FROM dialect", dialect=T).collect().item() == 8
    with pytest.raises(ValueError, match="duckdb"):
        pm.sql("SELECT 1", dialect="duck")


NARROW = pl.DataFrame(
    {"g": [1, 1, 2], "yes": [True, False, False], "i": [2**31 - 1] * 3, "u": [1, 2, 3], "f": [2.0**24, 1, 1]},
    schema_overrides={"i": pl.Int32, "u": pl.UInt32, "f": pl.Float32},
)


@pytest.mark.parametrize("dialect", [None, "duckdb", "postgres", "spark"])
@pytest.mark.parametrize("beside", ["", ", mae(g, u) AS m"])
def test_sums_of_narrow_columns_do_not_wrap_around(dialect, beside):
    values = "sum(yes) - sum(NOT yes) AS a, sum(i) AS b, sum(u) - 9 AS c, sum(DISTINCT i) + 1 AS d"
    values += ", sum(g > 1) FILTER (WHERE u > 1) - 5 AS e, sum(sum(yes)) OVER () - 2 AS h"
    query = f"SELECT {values}{beside} FROM t GROUP BY g HAVING sum(yes) - 2 < 0 ORDER BY g"
    found = pm.sql(query, t=NARROW, dialect=dialect).collect()[:, :6].rows()
    assert found == [(0, 2**32 - 2, -6, 2**31, -5, -1), (-1, 2**31 - 1, -6, 2**31, -4, -1)]


@pytest.mark.parametrize("dialect", [None, "postgres"])
def test_nor_do_they_in_a_table_function(dialect):
    query = "SELECT a - 2 AS a, i, g FROM metrics(t, sum(YES) AS a, sum(i), sum(g))"
    assert pm.sql(query, t=NARROW, dialect=dialect).collect().row(0) == (-1, 3 * (2**31 - 1), 4)


def test_a_dialect_sums_floats_and_unsigned_integers_as_its_engine_does():
    query = "SELECT sum(f) AS a, avg(f + f) AS b, sum(u) - 9 AS c FROM t"
    rows = NARROW.cast({"u": pl.UInt64}).head(2)
    assert pm.sql(query, t=rows, dialect="duckdb").collect().row(0) == (2**24 + 1, 2**24 + 1, -6)


@pytest.mark.parametrize("dialect", ["postgres", "spark", "bigquery", "snowflake"])
@pytest.mark.parametrize("beside", ["", ", mae(k, u) OVER () AS m"])
def test_narrow_integers_are_widened_as_the_engine_does(dialect, beside):
    rows = pl.DataFrame([[100], [0], [2**31 - 1]], {"k": pl.Int8, "u": pl.UInt8, "i": pl.Int32})
    values = {"k * 100": 10_000, "100 + k + k": 300, "u - 1": -1, "(k + 100) * k": 20_000, "k * 0.5": 50}
    if dialect in ("bigquery", "snowflake"):
        values |= {"i * 2": 2**32 - 2, "k + 1 + i": 2**31 + 100}
    listed = ", ".join(f"{value} AS v{n}" for n, value in enumerate(values))
    found = pm.sql(f"SELECT {listed}{beside} FROM t", t=rows, dialect=dialect).collect()
    assert found.row(0)[: len(values)] == tuple(values.values())
