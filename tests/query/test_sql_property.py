"""Generated queries. DuckDB runs each with a list of rows in place of a metric, and scikit-learn scores the lists."""

import random
from functools import cache

import duckdb
import polars as pl
import pytest
import sklearn
from sklearn import metrics as sk
from support import ENGINES, close

import plmetrics as pm

ODD = [
    "a b",
    'say "hi"',
    "it's",
    "p.q",
    "select",
    "Group",
    "MiXed",
    "größe",
    "分数",
    "roc_auc",
    "len",
    "1",
    "a,b",
    "x:y",
]
ROLES = ["id", "g", "h", "y", "s", "x", "w", "late", "kind"]

# For each: how SQL calls it, and what scikit-learn makes of the labels, scores and weights.
METRICS = {
    "roc_auc": ("", lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w) if len(set(y)) == 2 else None),
    "mae": ("", lambda y, s, w: sk.mean_absolute_error(y, s, sample_weight=w)),
    "brier": ("", lambda y, s, w: sk.mean_squared_error(y, s, sample_weight=w)),
    "precision": (
        ", threshold => 0.5",
        lambda y, s, w: sk.precision_score(y, [v >= 0.5 for v in s], sample_weight=w) if max(s) >= 0.5 else None,
    ),
}


@cache
def _score(name, rows):
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        return METRICS[name][1](*map(list, zip(*rows, strict=True))) if rows else None


def score(name, rows):
    return _score(name, tuple(sorted(tuple(row) for row in rows or () if None not in row)))


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1, "default_null_order": "nulls_last_on_asc_first_on_desc"}) as connection:
        connection.create_function("scored", score, ["VARCHAR", "DOUBLE[][]"], "DOUBLE", null_handling="special")
        yield connection


class Generator:
    """One text holds both queries: each metric is in our SQL and in DuckDB's, between control characters."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names = dict(zip(ROLES, rng.sample(ODD, len(ROLES)) if seed % 2 else ROLES, strict=True))
        size = rng.choice([0, 1, 12, 30, 30, 30, 30, 30])
        values = {
            "g": ["a", "b", "", None],
            "h": [1, 2, None],
            "y": [0, 1] * 4 + [None],
            "s": [*(i / 8 for i in range(9)), None],
            "x": [-3, 0, 2, 7, None],
            "w": [0.5, 1.0, 2.0],
        }
        log = {"id": pl.Series(range(size), dtype=pl.Int64)}
        log |= {role: pl.Series(pool).gather(rng.choices(range(len(pool)), k=size)) for role, pool in values.items()}
        labels = {
            "id": rng.choices(range(36), k=28),
            "late": rng.choices([0, 1], k=28),
            "kind": ["u", *rng.choices(["u", "v", None], k=27)],
            "x": rng.choices([1, 5], k=28),
        }
        self.tables = {
            table: pl.DataFrame({self.names[role]: column for role, column in columns.items()})
            for table, columns in (("log", log), ("labels", labels))
        }

    def maybe(self, text, chance=0.3):
        return text if self.rng.random() < chance else ""

    def pick(self, *choices):
        return self.rng.choice(choices)

    def spell(self, role):
        name = self.names[role]
        return self.pick(name, name.upper()) if name == role else '"' + name.replace('"', '""') + '"'

    def col(self, role):
        table = "o." if role in ("late", "kind") else self.pick("p.", "o.") if role == "x" and self.joined else "p."
        return (table if self.joined and role in ("id", "x") else self.maybe(table, 0.5)) + self.spell(role)

    def condition(self):
        col = self.col
        return self.pick(f"{col('x')} > 0", f"{col('g')} <> 'a'", f"{col('h')} IS NOT NULL", f"{col('s')} < 0.8")

    def metric(self, over=""):
        name = self.pick(*METRICS)
        y = self.pick(self.col("late" if self.joined else "y"), f"1 - {self.col('y')}")
        s = self.pick(self.col("s"), self.col("s"), f"coalesce({self.col('s')}, 0.25)", f"{self.col('s')} / 2")
        weight = self.maybe(self.col("w"))
        rest = self.maybe(f" FILTER (WHERE {self.condition()})") + over
        ours = f"{self.pick(name, name.upper())}({y}, {s}{METRICS[name][0]}{weight and ', weight => ' + weight}){rest}"
        return f"\1{ours}\2scored('{name}', list([{y}, {s}, {weight or 1}]::DOUBLE[]){rest})\3"

    def ordinary(self, over=""):
        x = self.col("x")
        call = self.pick("count(*)", f"count({x})", f"sum({x})", f"avg({x})", f"max({x})", f"count(DISTINCT {x})")
        # Polars refuses DISTINCT, FILTER and OVER in one call.
        return (
            call + self.maybe(f" FILTER (WHERE {self.condition()})", 0 if over and "DISTINCT" in call else 0.3) + over
        )

    def value(self, over):
        a, b, n = self.metric(over()), self.metric(over()), self.ordinary(over())
        return self.pick(a, a, f"{a} - {b}", f"2 * {a} + {n}", f"CASE WHEN {n} > 2 THEN {a} ELSE -{b} END")

    def keys(self, count):
        col = self.col
        pool = [col("g"), col("h"), f"{col('x')} % 2", f"({col('s')} > 0.4)", col("kind" if self.joined else "w")]
        return self.rng.sample(pool, count)

    def window(self):
        keys = self.keys(self.pick(0, 1, 1, 2))
        return f" OVER (PARTITION BY {', '.join(keys)})" if keys else " OVER ()"

    def source(self):
        self.joined = False
        kept = f"SELECT * FROM log AS p WHERE {self.condition()}"
        text = self.pick("log", "log", f"({kept})", f"(SELECT * FROM log UNION ALL {kept})") + " AS p"
        self.joined = self.rng.random() < 0.4
        if self.joined:
            key = self.spell("id")
            how = self.pick(f"ON p.{key} = o.{key}", f"USING ({key})")
            text += f" {self.pick('INNER', 'LEFT', 'RIGHT', 'FULL')} JOIN labels AS o {how}"
        return f"FROM {text} {self.maybe('WHERE ' + self.condition())}"

    def grouping(self, keys):
        written = [self.pick(key, f"k{i}", str(i + 1)) for i, key in enumerate(keys)]
        listed, (first, *others) = ", ".join(written), written
        return self.pick(
            listed,
            listed,
            "ALL",
            f"ROLLUP ({listed})",
            f"CUBE ({listed})",
            f"GROUPING SETS (({listed}), ({first}), ())",
            f"{first}, ROLLUP ({', '.join(others)})" if others else listed,
        )

    def select(self, width, coarse):
        """A SELECT of the keys k0, k1, ..., and then v and n. Also a further value that could order it."""
        source, keys, windowed = self.source(), self.keys(width), self.rng.random() < 0.3
        over = self.window if windowed else str
        value = f"floor(3 * ({self.value(over)}) + 0.137)" if coarse else self.value(over)
        outputs = [*(f"{key} AS k{i}" for i, key in enumerate(keys)), f"{value} AS v"]
        n = self.ordinary(over())
        # No metric of this data comes within rounding of the bar.
        test = f"{self.pick('v', self.metric(over()))} {self.pick('<', '>')} 0.4137"
        if windowed:
            rest = self.maybe(f"QUALIFY {test}", 0.5)
        else:
            group = self.grouping(keys) if keys else ""
            rest = (group and f"GROUP BY {group} ") + self.maybe(f"HAVING {test} OR {self.ordinary()} > 6")
            if keys and group != "ALL":
                n = self.pick(n, n, f"GROUPING({', '.join(keys)})")
                if "HAVING" not in rest:
                    rest += self.maybe(f" QUALIFY rank() OVER (ORDER BY round({self.metric()}, 7) DESC) <= 3", 0.2)
        return f"{', '.join(outputs)}, {n} AS n {source} {rest}", self.metric(over())

    def query(self):
        """The text, and whether it fixes the order of its rows."""
        width = self.pick(0, 1, 1, 2, 2, 3)
        keys = [f"k{i}" for i in range(width)]
        shape = self.pick("plain", "plain", "ordered", "ordered", "distinct", "cte", "subquery", "union")
        # Values that differ by rounding alone would be distinct in one engine and not in the other.
        body, further = self.select(width, coarse=shape == "distinct")
        if shape == "ordered":
            first = f"round({further}, 7) {self.pick('', 'DESC', 'NULLS FIRST', 'DESC NULLS LAST')}"
            limit = self.maybe(f"LIMIT {self.pick(1, 4)} {self.maybe('OFFSET 1')}", 0.6)
            return f"SELECT {body} ORDER BY {', '.join([first, *keys, 'n', 'round(v, 7)'])} {limit}", True
        if shape == "union":
            total = f"{self.source()} {self.maybe('GROUP BY ' + self.col('g'))}"
            return f"SELECT v FROM (SELECT {body}) AS a UNION ALL SELECT {self.value(str)} AS v {total}", False
        return {
            "plain": f"SELECT {body}",
            "distinct": f"SELECT DISTINCT {body}",
            "cte": f"WITH c AS (SELECT {body}) SELECT * FROM c WHERE {self.pick(*keys, 'v')} IS NOT NULL",
            "subquery": f"SELECT count(*) AS n, \1mae(v, n)\2avg(abs(v - n))\3 AS gap FROM (SELECT {body}) AS c",
        }[shape], False


def both(text):
    start, *calls = text.split("\1")
    parts = [call.replace("\3", "\2").split("\2") for call in calls]
    return [start + "".join(part[side] + part[2] for part in parts) for side in (0, 1)]


def in_order(rows):
    return sorted(rows, key=lambda row: [(v is None, v if isinstance(v, str) else round(v or 0, 7)) for v in row])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(80))
def test_a_generated_query_agrees_with_duckdb_and_scikit_learn(database, seed):
    generator = Generator(seed)
    text, ordered = generator.query()
    ours, theirs = both(text)
    for name, table in generator.tables.items():
        database.register(name, table.to_arrow())
    expected = database.execute(theirs).fetchall()
    result = pm.sql(ours, tables=generator.tables).collect(engine=ENGINES[seed // 2 % 2])
    assert result.columns == [column[0] for column in database.description], ours
    actual, expected = (result.rows(), expected) if ordered else (in_order(result.rows()), in_order(expected))
    assert len(actual) == len(expected), ours
    for row, wanted in zip(actual, expected, strict=True):
        assert all(a == b or close(a, b) for a, b in zip(row, wanted, strict=True)), f"{ours}\n{row} != {wanted}"
