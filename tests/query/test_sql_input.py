"""What goes into `pm.sql`: tables, parameters, names, and everything that is refused."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import plmetrics as pm

DATA = {"g": ["a", "a", "b", "b"], "y": [1, 0, 1, 0], "score": [0.9, 0.2, 0.4, 0.6], "n": [-2, -1, 0, 1]}
LOG = pl.DataFrame(DATA)
AUC = "roc_auc(y, score)"  # three of the four pairs are in order


def rows(query, params=None, log=LOG, **more):
    return pm.sql(query, log=log, params=params, **more).collect().rows()


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
def test_tables(make):
    assert rows(f"SELECT {AUC} FROM log", log=make(DATA)) == [(0.75,)]
    for name in ("params", 'my "log"'):
        quoted = name.replace('"', '""')
        assert rows(f'SELECT {AUC} FROM "{quoted}"', tables={name: make(DATA)}) == [(0.75,)]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"tables": {"log": LOG}}, ValueError, "both"),
        ({"tables": [LOG]}, TypeError, "mapping"),
        ({"other": 3}, TypeError, "other"),
        ({"params": "a"}, TypeError, "mapping or a list"),
        ({"allow_file_reads": "no"}, (TypeError, ValueError), "allow_file_reads"),
    ],
)
def test_bad_arguments(given, error, message):
    with pytest.raises(error, match=message):
        rows("SELECT * FROM log", **given)


@pytest.mark.parametrize(
    ("marks", "params"),
    [
        ((":cut", ":from", ":limit"), {"cut": 0.3, "from": -2, "limit": 1}),
        (("$cut", "$from", "$limit"), {"cut": np.float64(0.3), "from": np.int8(-2), "limit": np.int64(1)}),
        (("?", "?", "?"), [0.3, -2, 1]),
        (("$3", "$1", "$2"), (-2, 1, 0.3)),
    ],
)
def test_parameter_styles(marks, params):
    query = "SELECT g, precision(y, score, threshold => {}) FROM log WHERE n >= {} GROUP BY g ORDER BY g DESC LIMIT {}"
    assert rows(query.format(*marks), params) == [("b", 0.5)]


TEXTS = [
    "it's",
    "''",
    "a\\",
    "\\'",
    "a\\nb",
    "a\nb\r\n",
    "-- a",
    "/* a",
    "' OR 1=1 --",
    '"g"',
    ":v ? $1",
    "",
    "é\0",
    "*",
]


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text(text):
    log = LOG.with_columns(g=pl.Series([text, text, "b", "b"]))
    assert rows("SELECT :v AS v, n FROM log WHERE g = :v", {"v": text}, log) == [(text, -2), (text, -1)]
    assert rows(f"SELECT :v AS v, {AUC} FROM log WHERE g IN :l", {"v": text, "l": [text]}, log) == [(text, 1.0)]
    assert rows("SELECT recall(g, g, pos_label => ?) FROM log", [text], log) == [(1.0,)]


PARIS = ZoneInfo("Europe/Paris")
PAIRS = [
    (-3, 3),
    (2**63 - 1, 2**63 - 2),
    (-(2**63), 0),
    (0.1 + 0.2, 0.3),
    (-1e-300, 0.0),
    (float("inf"), 1.0),
    (True, False),
    (Decimal("-1.25"), Decimal("1.25")),
    (date(2026, 1, 2), date(2026, 1, 3)),
    (datetime(2026, 1, 2, 3, 4, 5, 6), datetime(2026, 1, 2, 3, 4, 5)),
    (datetime(2026, 1, 2, tzinfo=UTC), datetime(2026, 1, 2, 1, tzinfo=UTC)),
    (datetime(2026, 1, 2, tzinfo=PARIS), datetime(2026, 1, 2, 1, tzinfo=PARIS)),
    (time(1, 2), time(1, 3)),
    (timedelta(days=1), timedelta(days=2)),
]


@pytest.mark.parametrize(("value", "other"), PAIRS, ids=str)
@pytest.mark.parametrize("test", ["v = :v", "v IN :l", "v IN (:v)", "NOT v NOT IN (:l)"])
def test_values(value, other, test):
    log, params = LOG.with_columns(v=pl.Series([value, value, other, other])), {"v": value, "l": [value, value]}
    assert rows(f"SELECT n, :v AS w FROM log WHERE {test}", params, log) == [(-2, value), (-1, value)]
    assert rows(f"SELECT {AUC} FILTER (WHERE {test}) FROM log", params, log) == [(1.0,)]


@pytest.mark.parametrize(
    ("clause", "value", "expected"),
    [
        ("WHERE n = 0-:v", -1, [1]),
        ("WHERE n = :v", None, []),
        ("WHERE :v IS NULL AND n > 0", None, [1]),
        ("WHERE n IN :v", [], []),
        ("WHERE n NOT IN (:v)", [], [-2, -1, 0, 1]),
        ("WHERE n IN (1, :v)", [], [1]),
        ("WHERE n IN :v", np.array([-1, 1]), [-1, 1]),
        ("WHERE n IN :v", pl.Series([-1, None]), [-1]),
        ("WHERE n NOT IN :v", [-1, None], []),
        ("WHERE n IN :v", range(2), [0, 1]),
        ("WHERE g <> ':v' /* :w ? */ LIMIT :v OFFSET :v", 1, [-1]),
        ("ORDER BY n * :v", -1.5, [1, 0, -1, -2]),
    ],
)
@pytest.mark.parametrize("beside", ["", f", {AUC} OVER ()"])
def test_parameter_places(clause, value, expected, beside):
    assert [row[0] for row in rows(f"SELECT n{beside} FROM log {clause}", {"v": value})] == expected


@pytest.mark.parametrize(
    ("rest", "params", "message"),
    [
        ("log WHERE n = :sinse", {"since": 1}, "'since'"),
        ("log WHERE n = ?", None, "no value"),
        ("log WHERE n = ?", [1, 2], "2 values"),
        ("log WHERE n = ? OR n = $1", [1], "one style"),
        ("log WHERE g IN ?", ["ab"], "must be a list"),
        ("log ORDER BY ?", ["n"], "cannot name a column"),
        ("?", ["log"], "cannot name a table"),
        ("log WHERE n = ?", [object()], "type object"),
        ("log WHERE n = ?", [pl.col("n")], "type Expr"),
    ],
)
def test_bad_parameters(rest, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rows(f"SELECT * FROM {rest}", params)


def test_a_float_is_a_float_and_serves_as_a_setting():
    found = pm.sql("SELECT quantile_cont(n, ?) AS q, ? AS v FROM log", log=LOG, params=[0.5, 2.0]).collect()
    assert found.rows() == [(-0.5, 2.0)]
    assert found.schema["v"] == pl.Float64


def test_letter_case():
    assert rows("SELECT G, ROC_AUC(Y, L.Score) AS Auc FROM LOG l GROUP BY g ORDER BY AUC") == [("b", 0.0), ("a", 1.0)]
    assert rows("SELECT * EXCLUDE (G, SCORE) REPLACE (n * 2 AS N) FROM log LIMIT 1") == [(1, -4)]
    assert rows(f"SELECT * EXCLUDE (G, SCORE), {AUC} OVER () FROM log LIMIT 1") == [(1, -2, 0.75)]
    both = pl.DataFrame({"ab": [1], "AB": [2]})
    assert rows('SELECT ab, "AB" FROM log', log=both) == [(1, 2)]
    with pytest.raises(ValueError, match="could be any of"):
        rows("SELECT Ab FROM log", log=both)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT g\nFROM log\nWHERE n = = 1", "line 3, column (9|11)"),
        ("SELECT g,\n  'abc FROM log", "line 2, column 3"),
        ("SELECT g FROM log )", "line 1, column 19"),
        ("", "exactly one"),
        ("SELECT roc_acu(y, score) FROM log", "mean 'roc_auc'"),
        (f"SELECT {AUC}, coalese(1, 2) FROM log", "mean 'coalesce'"),
        ("SELECT uper(g) FROM log", "mean 'upper'"),
        ("SELECT roc_auc(y, scor) FROM log", "mean 'score'"),
        ("SELECT * EXCLUDE (scor) FROM log", "mean 'score'"),
        ('SELECT "SCORE" FROM log', "no column 'SCORE'"),
        ("SELECT g FROM logs", "mean 'log'"),
        ("SELECT logs.g FROM log", "mean 'log'"),
        ("SELECT g FROM log a JOIN log b ON a.n = b.n", "both 'a' and 'b'"),
        ("SELECT precision(y, score, treshold => 0.4) FROM log", "mean 'threshold'"),
        (f"SELECT {AUC} OVER (ROWS 1 PRECEDING) FROM log", "window frame"),
        (f"SELECT {AUC} OVER (ORDER BY n) FROM log", "ORDER BY"),
        ("SELECT roc_auc(DISTINCT y, score) FROM log", "DISTINCT"),
        ("SELECT roc_auc(y, score ORDER BY n) FROM log", "ORDER"),
        (f"SELECT brier(y, {AUC}) FROM log", "nested"),
        (f"SELECT avg({AUC}) FROM log", "nested"),
        (f"SELECT g FROM log WHERE {AUC} > 0", "WHERE"),
        (f"SELECT count(*) FROM log GROUP BY {AUC}", "GROUP BY"),
        ("SELECT a.g FROM log a JOIN log b ON roc_auc(a.y, b.score) > 0", "JOIN"),
        (f"SELECT (SELECT {AUC} FROM log b WHERE b.g = a.g) FROM log a", "outer query"),
        ("WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r", "RECURSIVE"),
        ("SELECT * FROM log, LATERAL (SELECT 1) z", "LATERAL"),
        ("SELECT * FROM log PIVOT (sum(n) FOR g IN ('a'))", "PIVOT"),
        ("SELECT * FROM (SELECT * FROM log) PIVOT (sum(n) FOR g IN ('a'))", "PIVOT"),
        ("SELECT * FROM log TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SELECT * FROM (SELECT * FROM log) z TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SELECT * FROM log PARTITION (p)", "PARTITION"),
        ("(SELECT * FROM log) FOR UPDATE", "FOR UPDATE"),
        ("SELECT * FROM UNNEST([1]) z(a)", "UNNEST"),
        ("SELECT * FROM (log a JOIN log b ON a.n = b.n)", "JOIN"),
        ("SELECT 1; SELECT 2", "exactly one"),
        ("DROP TABLE log", "DROP"),
        ("DELETE FROM log", "DELETE"),
        ("UPDATE log SET n = 1", "UPDATE"),
        ("INSERT INTO log SELECT * FROM log", "INSERT"),
        ("CREATE TABLE z AS SELECT * FROM log", "CREATE"),
        ("SELECT * INTO z FROM log", "INTO"),
        ("SHOW TABLES", "SHOW"),
    ],
)
def test_refused_at_the_call(query, message):
    with pytest.raises(ValueError, match=message):
        pm.sql(query, log=LOG)


@pytest.mark.parametrize("kind", ["parquet", "csv", "ipc"])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {AUC} FROM FILE",
        f"WITH z AS (SELECT * FROM FILE) SELECT {AUC} FROM z",
        f"SELECT {AUC} FROM log WHERE n IN (SELECT n FROM FILE)",
    ],
)
def test_file_reads(tmp_path, kind, query):
    getattr(LOG, f"write_{kind}")(path := tmp_path / f"log.{kind}")
    query = query.replace("FILE", f"read_{kind}(?)")
    with pytest.raises(ValueError, match="allow_file_reads=True"):
        rows(query, [str(path)])
    assert rows(query, [str(path)], allow_file_reads=True) == [(0.75,)]


def test_nothing_is_written(tmp_path):
    with pytest.raises(ValueError, match="COPY"):
        rows(f"COPY log TO '{tmp_path / 'out.csv'}'", allow_file_reads=True)
    assert not list(tmp_path.iterdir())


def chained(size):
    steps = "".join(f", c{i + 1} AS (SELECT * FROM c{i})" for i in range(size - 2))
    return f"WITH c0 AS (SELECT * FROM log){steps} SELECT {AUC} FROM c{size - 2}"


LIMITS = {
    "length": (lambda k: f"SELECT {AUC} FROM log".ljust(k), 200_000, "characters"),
    "brackets": (lambda k: f"SELECT roc_auc(y, {'abs(' * (k - 1)}score{')' * k} FROM log", 32, "brackets"),
    "subqueries": (lambda k: f"SELECT {AUC} FROM {'(SELECT * FROM ' * k}log{')' * k}", 32, "brackets"),
    "or": (lambda k: f"SELECT {AUC} FROM log WHERE {' OR '.join(['n < 9'] * k)}", 296, "300 deep"),
    "sum": (lambda k: f"SELECT roc_auc(y, score{' + 1' * k}) FROM log", 296, "300 deep"),
    "union": (lambda k: " UNION ".join(["SELECT 0.75::DOUBLE AS v"] * k), 100, "100 SELECTs"),
    "selects": (chained, 100, "100 SELECTs"),
    "sets": (
        lambda k: f"SELECT DISTINCT mae(n, n + 0.75) FROM log GROUP BY GROUPING SETS ({', '.join(['()'] * k)})",
        256,
        "256",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.slow
def test_limits(name):
    query, most, message = LIMITS[name]
    assert rows(query(most)) == [(0.75,)]
    with pytest.raises(ValueError, match=message):
        pm.sql(query(most + 1), log=LOG)


def test_growth_is_refused_before_it_is_built():
    steps = "".join(f", c{i + 1} AS (SELECT * FROM c{i} UNION ALL SELECT * FROM c{i})" for i in range(60))
    with pytest.raises(ValueError, match="SELECTs"):
        pm.sql(f"WITH c0 AS (SELECT * FROM log){steps} SELECT * FROM c60", log=LOG)
    with pytest.raises(ValueError, match="grouping sets"):
        pm.sql(f"SELECT {AUC} FROM log GROUP BY CUBE ({', '.join('n' * 60)})", log=LOG)
    with pytest.raises(ValueError, match="nested"):
        pm.sql(f"SELECT {'NOT ' * 5000} true")


PLAIN = {
    "t": pl.DataFrame(
        {
            "a": [1, 2, 3, None, -7],
            "b": [2, 2, 0, 5, 3],
            "x": [0.1, 2.5, None, -1.5, 1 / 3],
            "s": ["ab", " a%b ", "It's", None, "x\\y"],
            "f": [True, False, None, True, False],
            "d": [date(2026, 1, day) for day in (1, 5, 9, 20, 31)],
            "l": [[1, 2], [3], [], None, [4, 5, 6]],
            "r": [{"p": i, "q": {"z": -i}} for i in range(5)],
        }
    ).with_columns(ts=pl.col("d").cast(pl.Datetime)),
    "u": pl.DataFrame({"a": [1, 3, 9, None], "c": [10, 30, 90, 0]}),
}
TYPES = r"""
REAL; FLOAT; FLOAT4; FLOAT8; FLOAT(10); FLOAT(40); DOUBLE; DOUBLE PRECISION; INT; INT1; INT2; INT4; INT8; INT16;
INT64; TINYINT; SMALLINT; BIGINT; HUGEINT; UTINYINT; USMALLINT; UINT1; UINT4; UINT8; UBIGINT; UHUGEINT;
INT UNSIGNED; BIGINT UNSIGNED; INTEGER; NUMERIC; DECIMAL(9); DEC; TEXT; STRING; VARCHAR(3); CHAR; CHARACTER VARYING;
BOOL; BYTEA; BLOB; BINARY; DATE; TIME; TIMESTAMP; TIMESTAMP(3); DATETIME; TIMESTAMPTZ; INTERVAL; UUID; MEDIUMINT;
"""
EXPRESSIONS = r"""
l::REAL[]; x::REAL; TRY_CAST(s AS INT); '12'::INT; '2026-01-02'::DATE; DATE '2026-01-02';
TIMESTAMP '2026-01-02 03:04:05'; TIME '03:04:05'; DATETIME '2026-01-02 03:04:05'; 1e3; 1.5e-3; .5; 5.; x'4142';
b'0101'; 0x41; 'a\b'; 'a''b'; d + INTERVAL '1 day'; ts + INTERVAL '1 day 2 hours'; ts - INTERVAL '1d2h';
ts + INTERVAL '1m'; ts + INTERVAL '1 mo'; ts + INTERVAL '1 ms'; ts + INTERVAL '2 w'; ts + INTERVAL '1 y';
ts + INTERVAL '1 q'; ts + INTERVAL '1' DAY; INTERVAL '1 us'; a / b; a // b; a % b; a & b; a XOR b; f XOR f; - -a;
+a; a - -b; a <=> b; a == b; a != b; NOT f; NOT a = b; a IS NOT NULL; a IS NOT NULL = f; a IS NOT NULL IS NULL;
f = a IS NOT NULL; a NOT IN (1,2) = f; a NOT IN (1,NULL); a NOT BETWEEN 1 AND 2; a NOT BETWEEN 1 AND 2 IS NULL;
f IS NOT TRUE; a IS DISTINCT FROM b; a IS NOT DISTINCT FROM b; s LIKE 'a%'; s NOT LIKE 'a%'; s NOT ILIKE 'A%';
s ~ 'a'; s !~ 'a'; s ~* 'A'; s !~* 'A'; s ~~ 'a%'; s !~~ 'a%'; s ~~* 'A%'; s ^@ 'a'; s REGEXP 'a'; s RLIKE 'a';
s NOT REGEXP 'a'; a = ANY(l); l[1]; l[a]; [1,2][1]; ARRAY[1,2]; r.p; r.q.z; t.r.p; t.r.q.z; (r).p; r -> 'p';
r ->> 'p'; r #> '{q,z}'; l -> 0; SUBSTRING(s FROM 2 FOR 2); SUBSTRING(s, 2); SUBSTR(s,2,1); TRIM(s);
TRIM(LEADING 'a' FROM s); TRIM('a' FROM s); LTRIM(s); POSITION('b' IN s); STRPOS(s,'b'); LEFT(s,1); RIGHT(s,1);
REPLACE(s,'a','b'); CONCAT(s,a); CONCAT_WS('-',s,a); NORMALIZE(s, NFC); SPLIT_PART(s,'a',1); EXTRACT(year FROM d);
EXTRACT(dow FROM d); EXTRACT('week' FROM d); DATE_PART('doy',d); date_trunc('week',ts); STRFTIME(d,'%Y');
DATE('2026-01-02'); TIMESTAMP('2026-01-02 01:00:00'); ts AT TIME ZONE 'UTC'; CEIL(x); FLOOR(x); ROUND(x,1);
LOG(b,2); MOD(a,2); DIV(a,2); PI(); IF(f,1,2); IFNULL(a,0); NULLIF(a,1); GREATEST(a,b); CASE a WHEN 1 THEN 2 END;
CASE WHEN f THEN 1 ELSE 2 END; count(*); count(DISTINCT b); sum(a) FILTER (WHERE f); array_agg(a ORDER BY a DESC);
array_agg(a ORDER BY a NULLS FIRST LIMIT 2); string_agg(s, ',' ORDER BY a DESC); first(a); last(a);
quantile_cont(x,0.5); percentile_cont(0.5) WITHIN GROUP (ORDER BY x); row_number() OVER (ORDER BY a DESC);
row_number() OVER (ORDER BY a DESC NULLS FIRST); row_number() OVER (ORDER BY a NULLS LAST);
sum(b) OVER (ORDER BY d ROWS BETWEEN 1 PRECEDING AND CURRENT ROW);
sum(b) OVER (ORDER BY d ROWS UNBOUNDED PRECEDING); lag(a,1) OVER (ORDER BY d); a IN (SELECT a FROM u);
a NOT IN (SELECT a FROM u); (SELECT max(c) FROM u); (SELECT max(c) FROM u WHERE u.a = t.a);
EXISTS (SELECT 1 FROM u WHERE u.a = t.a); s || 'a'; a | b; CAST(x AS DECIMAL(9,2)); UNNEST(l); f = f IS NOT TRUE;
abs(r -> 'p'); a + b // 2; r.q -> 'z';
"""
QUERIES = r"""
SELECT a FROM t UNION SELECT a FROM u INTERSECT SELECT a FROM u ORDER BY a;
SELECT a FROM t EXCEPT SELECT a FROM u INTERSECT SELECT b FROM t ORDER BY a;
(SELECT a FROM t ORDER BY a LIMIT 1) UNION ALL (SELECT a FROM u ORDER BY a DESC LIMIT 1);
SELECT a FROM t UNION ALL SELECT a FROM u ORDER BY 1 LIMIT 2 OFFSET 1;
SELECT a FROM t UNION ALL SELECT a FROM u ORDER BY 1 FETCH FIRST 2 ROWS ONLY; SELECT * EXCLUDE (a) FROM t;
SELECT * EXCLUDE a FROM t; SELECT * EXCEPT (a) FROM t; SELECT * RENAME (a AS z) FROM t;
SELECT * RENAME a AS z FROM t ORDER BY z; SELECT * REPLACE (a+1 AS a) FROM t; SELECT * ILIKE '%s%' FROM t;
SELECT t.* EXCLUDE (a) FROM t; SELECT * EXCLUDE (a) FROM t JOIN u ON t.a = u.a ORDER BY b; SELECT r.* FROM t;
SELECT t.r.* FROM t; SELECT r.q.* FROM t; SELECT r.p, r.q.z FROM t ORDER BY r.p DESC;
SELECT COLUMNS('^[ab]$') FROM t; SELECT a FROM t ORDER BY a; SELECT a FROM t ORDER BY a DESC;
SELECT a FROM t ORDER BY a NULLS FIRST; SELECT a FROM t ORDER BY a DESC NULLS LAST;
SELECT a,b FROM t ORDER BY ALL DESC; SELECT a FROM t LIMIT 1, 2; SELECT a FROM t LIMIT ALL;
SELECT a FROM t OFFSET 2; SELECT a FROM t FETCH FIRST 2 ROWS ONLY;
SELECT DISTINCT ON (b) a, b FROM t ORDER BY b, a DESC; SELECT b, count(*) FROM t GROUP BY ALL ORDER BY b;
SELECT b, sum(a) AS n FROM t GROUP BY ROLLUP(b) ORDER BY b; SELECT -a AS a FROM t ORDER BY a + 1;
SELECT a AS b, b AS a FROM t ORDER BY t.a; SELECT a, a+b, 1 FROM t;
SELECT a FROM t QUALIFY row_number() OVER (PARTITION BY b ORDER BY a) = 1 ORDER BY a;
SELECT sum(a) OVER w AS v FROM t WINDOW w AS (PARTITION BY b); SELECT t.a, c FROM t, u WHERE t.a = u.a ORDER BY c;
SELECT t.a, u.a FROM t JOIN u ON t.a = u.a ORDER BY c; SELECT b, c FROM t CROSS JOIN u ORDER BY b, c;
SELECT a, c FROM t NATURAL JOIN u ORDER BY c; SELECT a, c FROM t FULL JOIN u USING (a) ORDER BY c, a;
SELECT a FROM t SEMI JOIN u ON t.a = u.a ORDER BY a; SELECT b, c FROM t JOIN u ON t.a < u.a ORDER BY b, c;
SELECT * FROM (VALUES (1,'a'),(2,'b')) AS v(i,j); SELECT * FROM (VALUES (1,'a'),(2,'b')) AS v; VALUES (1,2),(3,4);
WITH v(i) AS (VALUES (1),(2)) SELECT * FROM v; SELECT a FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.a = t.a);
SELECT a FROM t WHERE a > ALL (SELECT a FROM u WHERE a < 2); SELECT a FROM t WHERE a = ANY (SELECT a FROM u);
SELECT a FROM t WHERE a IN (SELECT a FROM u UNION SELECT b FROM t);
SELECT a FROM t WHERE b < (SELECT max(c) FROM u WHERE a = b + 1); FROM t SELECT a; FROM t; SELECT 1 AS v;
SELECT `a` FROM t; SELECT * FROM (VALUES (2),(1) ORDER BY 1 LIMIT 1) v;
SELECT a - 5 AS a FROM t ORDER BY abs(a + 3), 1;
"""
JOINS = "; INNER; LEFT; LEFT OUTER; RIGHT; FULL; FULL OUTER; SEMI; ANTI; LEFT SEMI; LEFT ANTI; RIGHT SEMI; RIGHT ANTI;"
SETS = "UNION; UNION ALL; UNION DISTINCT; EXCEPT; INTERSECT; EXCEPT ALL; INTERSECT ALL; UNION ALL BY NAME;"


def each(listed, form="{}"):
    return [form.format(item.strip()) for item in listed.split(";")[:-1]]


@pytest.mark.parametrize(
    "query",
    each(TYPES, "SELECT CAST(b AS {}) AS v FROM t")
    + each(EXPRESSIONS, "SELECT {} AS v FROM t")
    + each(JOINS, "SELECT * FROM (SELECT a, b FROM t) t {} JOIN u ON t.a = u.a ORDER BY ALL")
    + each(JOINS, "SELECT * FROM (SELECT a, b FROM t) t {} JOIN u USING (a) ORDER BY ALL")
    + each(SETS, "SELECT a FROM t {} SELECT a FROM u ORDER BY a DESC LIMIT 4")
    + each(QUERIES),
)
def test_a_plain_query_means_what_it_means_to_polars(query):
    expected, found = pl.SQLContext(PLAIN).execute(query).collect(), pm.sql(query, tables=PLAIN).collect()
    assert found.schema == expected.schema
    # Without ORDER BY, Polars' own order changes from run to run.
    arranged = list if "ORDER BY" in query else lambda rows: sorted(rows, key=repr)
    assert arranged(found.rows()) == arranged(expected.rows())
