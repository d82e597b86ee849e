"""Forms that repeat an operand are linear, or refused before Polars plans them."""

import polars as pl
import pytest

import plmetrics as pm

T = pl.DataFrame({"x": [1, 29, 50, None], "y": [1, 0, 1, 0], "s": ["abc", "d", "e", None], "b": [True] * 4})


def nested(form, seed="x", levels=30):
    for i in range(levels):
        seed = form.format(seed, i=i)
    return seed


def values(query):
    return pm.sql(query, t=T).collect()["v"].to_list()


@pytest.mark.slow
def test_a_chain_of_nullif_has_its_value_at_any_depth():
    for levels in (2, 9, 16, 30):
        expected = [None if x is None or x < levels else x for x in T["x"]]
        assert values(f"SELECT {nested('NULLIF({}, {i})', levels=levels)} AS v FROM t") == expected
    chain = nested("nullif({}, {i})")
    assert values(f"SELECT x AS v FROM t WHERE {chain} IS NOT NULL") == [50]
    assert values(f"SELECT mae(y, {chain}) AS v FROM t") == [49]
    assert values(f"SELECT {nested('NULLIF({}, y + {i} - 1)', levels=29)} AS v FROM t") == [None, 29, 50, None]
    assert values(f"SELECT {nested('NULLIF({}, NULL)')} AS v FROM t") == T["x"].to_list()
    aliases = ", ".join(f"NULLIF(a{i}, {i}) AS a{i + 1}" for i in range(30))
    assert values(f"SELECT x AS a0, {aliases}, a30 AS v FROM t") == [None, None, 50, None]


@pytest.mark.parametrize("form", ["COALESCE({}, x)", "IFNULL({}, x)", "GREATEST({}, x)", "NULLIF(x, -{})", "ABS({})"])
def test_forms_that_repeat_nothing_may_be_nested(form):
    assert values(f"SELECT {nested(form)} AS v FROM t") == T["x"].to_list()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "seed"),
    [
        ("NULLIF({} + 1, {i})", "x"),
        ("({} BETWEEN b AND b)", "b"),
        ("({} IN (b, NOT b))", "b"),
        ("CASE {} WHEN 1 THEN 2 WHEN 2 THEN 3 ELSE 1 END", "x"),
        ("LEFT({}, x)", "s"),
        ("SPLIT_PART({}, 'a', 1)", "s"),
        ("SUM({}) OVER ()", "x"),
    ],
)
@pytest.mark.parametrize(
    "query", ["SELECT {} AS v FROM t", "SELECT mae(x, y) AS v FROM t GROUP BY y HAVING count({}) > 0"]
)
def test_forms_that_double_are_refused(form, seed, query):
    with pytest.raises(ValueError, match=r"repeat their operands.*PLMETRICS_MAX_CELLS"):
        pm.sql(query.format(nested(form, seed, 24)), t=T)


def test_aliases_that_double_are_refused():
    aliases = ", ".join(f"NULLIF(a{i} + 1, 0) AS a{i + 1}" for i in range(24))
    with pytest.raises(ValueError, match="repeat their operands"):
        pm.sql(f"SELECT x AS a0, {aliases} FROM t", t=T)


def test_the_limit_is_lifted_with_the_others(monkeypatch):
    monkeypatch.setattr("plmetrics.query.repeats.MAX_REPEATS", 100)
    query = f"SELECT {nested('NULLIF({} + 1, 0)', levels=8)} AS v FROM t"
    with pytest.raises(ValueError, match="the limit is 100"):
        values(query)
    monkeypatch.setenv("PLMETRICS_MAX_CELLS", "inf")
    assert values(query) == [9, 37, 58, None]


@pytest.mark.slow
@pytest.mark.parametrize("value", ["max(v)", "mae(v, v)"])
@pytest.mark.parametrize("sets", ["ROLLUP (x, y)", "CUBE (x, y)", "x, GROUPING SETS ((y), ())"])
def test_grouping_sets_that_multiply_from_step_to_step_are_refused(value, sets):
    def query(levels):
        steps = (f"t{i + 1} AS (SELECT x, y, {value} AS v FROM t{i} GROUP BY {sets})" for i in range(levels))
        return f"WITH t0 AS (SELECT x, y, y AS v FROM t), {', '.join(steps)} SELECT v FROM t{levels}"

    assert set(values(query(2))) <= {0, 1}
    with pytest.raises(ValueError, match=r"grouping sets would make .* 2,500.*PLMETRICS_MAX_CELLS"):
        pm.sql(query(20), t=T)
