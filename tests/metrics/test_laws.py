"""What holds for every metric. A metric is covered here as soon as it is registered."""

import math
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from oracles import EXACT, LIBRARIES, expected
from support import ENGINES, assert_same, log, uses

import plmetrics as pm
from plmetrics.core.options import interval
from plmetrics.core.registry import REGISTRY, ROW_WISE, STATISTICS, badness

every_metric = pytest.mark.parametrize("name", REGISTRY)


def expressions(name, thorough=False, **options):
    return [use.expr(**options) for use in uses(name, thorough)]


def entries(table, key="group"):
    """A table as {(key, column): value}."""
    return {(row[key], column): value for row in table.to_dicts() for column, value in row.items() if column != key}


def by_group(frame, exprs, engine="in-memory"):
    return entries(frame.lazy().group_by("group").agg(exprs).collect(engine=engine))


def groups():
    return {key: rows for (key,), rows in log().partition_by("group", as_dict=True).items()}


@cache
def exact(name, weight=None, thorough=False):
    """The definition, applied to each group's rows on their own."""
    ways = uses(name, thorough)
    return {(key, str(use)): expected(EXACT, use, rows, weight) for key, rows in groups().items() for use in ways}


@cache
def computed(name, weight=None):
    return by_group(log(), expressions(name, thorough=True, weight=weight))


def test_every_metric_has_an_oracle():
    assert EXACT.keys() == REGISTRY.keys()


@pytest.mark.parametrize("name", [*REGISTRY, *ROW_WISE, *STATISTICS])
def test_is_exported(name):
    assert name in pm.__all__
    assert getattr(pm, name).__name__ == name


@pytest.mark.slow
@every_metric
@pytest.mark.parametrize("weight", [None, "repeats"])
def test_equals_its_definition(name, weight):
    assert_same(computed(name, weight), exact(name, weight, thorough=True))


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("weight", [None, "repeats"])
def test_agrees_with_scikit_learn_or_scipy(name, weight):
    rows = groups()["ordinary 1"]
    theirs = {str(use): expected(LIBRARIES, use, rows, weight) for use in uses(name, thorough=True)}
    theirs = {use: value for use, value in theirs.items() if value is not NotImplemented}
    assert_same({use: computed(name, weight)["ordinary 1", use] for use in theirs}, theirs)


@pytest.mark.slow
@every_metric
def test_values_are_in_range_and_never_nan(name):
    low, high = REGISTRY[name].bounds
    results = [*computed(name, None).values(), *by_group(log(), expressions(name, weight="weight")).values()]
    values = [v for result in results for v in (result.values() if isinstance(result, dict) else [result])]
    assert any(value is not None for value in values)
    assert not [value for value in values if value is not None and not low <= value <= high]


@every_metric
def test_row_order_chunks_and_streaming_change_nothing(name):
    shuffled = log().sample(fraction=1, shuffle=True, seed=1)
    pieces = pl.concat(shuffled.iter_slices(50), rechunk=False)
    assert_same(by_group(pieces, expressions(name, weight="weight"), "streaming"), exact(name, "weight"))


@pytest.mark.parametrize("name", [name for name, metric in REGISTRY.items() if metric.task != "retrieval"])
def test_a_whole_weight_equals_repeating_the_row(name):
    repeated = log().select(pl.all().gather(pl.int_range(pl.len()).repeat_by("repeats").explode(empty_as_null=False)))
    assert_same(by_group(repeated, expressions(name), "streaming"), exact(name, "repeats"))


def spoiled():
    """The log's rows with values that would be refused if they were used."""
    bad = pl.Series([math.nan, math.inf, -7.5] * log().height).head(log().height)
    floats = dict.fromkeys(["score", "cut", "observed", "predicted", "amount", "weight", "p1"], bad)
    return log().with_columns(**floats, label=pl.lit(7, pl.Int64), guess=-pl.col("grade"), grade=pl.col("grade") + 90)


@every_metric
def test_zero_weight_null_weight_and_where_equal_removal(name):
    removed = [
        spoiled().with_columns(weight=0.0, keep=True),
        spoiled().with_columns(weight=None, keep=True),
        spoiled().with_columns(keep=False),
        spoiled().with_columns(keep=None),
    ]
    padded = pl.concat([*removed[:2], log().with_columns(keep=True), *removed[2:]], how="vertical_relaxed")
    assert_same(by_group(padded, expressions(name, weight="weight", where="keep")), exact(name, "weight"))


@pytest.mark.parametrize("name", [name for name, metric in REGISTRY.items() if metric.task != "drift"])
def test_a_null_in_any_input_equals_removal(name):
    results = {}
    for use in uses(name):
        removed = [spoiled().with_columns(pl.lit(None).alias(column)) for column in use.needed()]
        results |= by_group(pl.concat([*removed, log()], how="vertical_relaxed"), use.expr())
    assert_same(results, exact(name))


@pytest.mark.slow
@every_metric
def test_eager_and_lazy_select_equal_the_group(name):
    rows, exprs = groups()["ordinary 2"], expressions(name, weight="weight")
    wanted = {use: value for (key, use), value in exact(name, "weight").items() if key == "ordinary 2"}
    eager, lazy = rows.select(exprs), rows.lazy().select(exprs)
    assert lazy.collect_schema() == eager.schema
    assert_same(eager.row(0, named=True), wanted)
    assert_same(lazy.collect(engine="streaming").row(0, named=True), wanted)


@pytest.mark.slow
@every_metric
def test_over_gives_each_row_its_group(name):
    exprs = [expr.over("group") for expr in expressions(name)]
    table = log().sample(fraction=1, shuffle=True, seed=2).lazy().select("group", *exprs).collect()
    assert table.height == log().height
    assert table.n_unique() == len(groups())
    assert_same(entries(table), exact(name))


@pytest.mark.slow
@every_metric
def test_overlapping_windows_equal_filtering(name):
    frame, span = log().filter(pl.col("day") >= pl.col("day").min() + timedelta(2)), timedelta(2)
    exprs = expressions(name, weight="weight")

    def filtered(start):
        rows = frame.filter(pl.col("day").is_between(start, start + span, closed="left"))
        return {str(use): expected(EXACT, use, rows, "weight") for use in uses(name)}

    days = frame["day"].unique()
    dynamic = frame.lazy().group_by_dynamic("day", every="1d", period=span).agg(exprs).collect()
    rolling = frame.rolling("day", period=span, offset="0d", closed="left").agg(exprs)
    wanted = {(day, use): value for day in days for use, value in filtered(day).items()}
    assert_same(entries(dynamic, "day"), wanted)
    assert_same(entries(rolling, "day"), wanted)


@pytest.mark.slow
@every_metric
@pytest.mark.parametrize("engine", ENGINES)
def test_an_empty_group_is_null_or_counts_nothing(name, engine):
    def nothing(value):
        counts = name.endswith(("_positives", "_negatives", "_counts"))
        return ({0} if counts else {None}) == set(value.values() if isinstance(value, dict) else [value])

    exprs = expressions(name, where=pl.col("group") != "five rows")
    results = by_group(log(), exprs, engine)
    assert all(nothing(value) for (key, _), value in results.items() if key == "five rows")
    assert_same(
        *({k: v for k, v in table.items() if k[0] != "five rows"} for table in (results, exact(name))),
    )
    assert all(map(nothing, log().clear().lazy().select(exprs).collect(engine=engine).row(0)))


@pytest.mark.slow
@every_metric
def test_the_scale_of_the_weights_does_not_overflow(name):
    scale = pl.when(pl.col("group") == "ordinary 1").then(2.0**600).otherwise(2.0**-600)
    frame = log().filter(pl.col("group").is_in(["ordinary 1", "five rows"])).with_columns(pl.col("weight") * scale)
    parts = frame.partition_by("group", as_dict=True).items()
    wanted = {(key, str(use)): expected(EXACT, use, rows, "weight") for (key,), rows in parts for use in uses(name)}
    assert_same(by_group(frame, expressions(name, weight="weight")), wanted)


def domains(name):
    """The metric's first use, and each of its columns that has a domain."""
    metric, use = REGISTRY[name], uses(name)[0]
    spans = {**metric.family_domain, **metric.spans(use.options)}
    return use, {
        column: spans[role] for role, column in zip(metric.arguments, use.inputs, strict=False) if role in spans
    }


with_a_domain = pytest.mark.parametrize("name", [name for name in REGISTRY if domains(name)[1]])


@with_a_domain
def test_equals_its_definition_across_its_domain(name):
    (use, spans), rng, rows = domains(name), np.random.default_rng(0), groups()["ordinary 1"]
    for column, span in spans.items():
        low, high, closed = interval("domain", span)
        ends = [end for end, side in ((low, "left"), (high, "right")) if closed in (side, "both")]
        inside = np.linspace(max(low, min(high, 0) - 64), min(high, max(low, 0) + 64), 33)[1:-1]
        rows = rows.with_columns(pl.Series(column, [*ends, *rng.choice(inside, rows.height - len(ends))]))
    assert_same(rows.select(use.expr()).row(0, named=True), {str(use): expected(EXACT, use, rows, None)})


@with_a_domain
def test_a_value_outside_its_domain_is_refused(name):
    use, spans = domains(name)
    for column, span in spans.items():
        low, high, closed = interval("domain", span)
        outside = []
        for end, away, side in ((low, -math.inf, "left"), (high, math.inf, "right")):
            outside += [end] if closed not in (side, "both") else [math.nextafter(end, away)] * (end != away)
        for value in (*outside, math.nan):
            with pytest.raises(ValueError) as caught:
                log().with_columns(pl.lit(value).alias(column)).eval.metrics(use.expr())
            assert caught.value.column == column


@every_metric
def test_it_is_declared_a_total_if_it_doubles_with_the_rows(name):
    use, rows = uses(name)[0], groups()["ordinary 1"].with_columns(once=1e6, twice=2e6)
    if REGISTRY[name].grows == "evidence":
        once, twice = (rows.select(use.expr(weight=pl.lit(times))).item() for times in (1, 2))
        assert badness(twice, REGISTRY[name].direction) > badness(once, REGISTRY[name].direction)
        return
    once, twice = (rows.select(use.expr(weight=weight)).item() for weight in ("once", "twice"))
    once, twice = (sum(value.values()) if isinstance(value, dict) else value for value in (once, twice))
    assert twice == pytest.approx(once * (2 if REGISTRY[name].grows == "a total" else 1), rel=1e-5)
