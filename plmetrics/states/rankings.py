"""Rank terms in a state: from rows to cells, and from cells to values with their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import polars as pl

from plmetrics.core.callback import as_array
from plmetrics.core.ledger import Ledger
from plmetrics.kernels.class_rankings import rankings
from plmetrics.kernels.grid import bounded
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.class_ranking import RankedClasses
from plmetrics.metrics.base.ranked import Ranked
from plmetrics.states.parts import GRID, in_groups

Ranking: TypeAlias = Ranked | RankedClasses

RANKING = "ranking"
"""A further key: which of the rankings of K classes a row is in."""
SIZES = ("positives", "negatives")
ENDS = ("", "_min", "_max")


def own_keys(term: Ranking, keys: Sequence[str]) -> tuple[str, ...]:
    return (*keys, RANKING) if isinstance(term, RankedClasses) else tuple(keys)


def refuse_long_scores(table: str, term: Ranking, rows: pl.LazyFrame, ledger: Ledger) -> None:
    """A state keeps scores as Float64, which must not make ties of its own."""
    if isinstance(term, Ranked) and not (dtype := rows.select(term.score).collect_schema().dtypes()[0]).is_float():
        limit = 1e15 if dtype.is_decimal() else 2.0**53
        too_long = term.rows.used & (term.score.to_physical().cast(pl.Float64).abs() >= limit)
        ledger.refuse(
            too_long, f"{table}: a score has over 15 digits, which a state cannot keep.", "Cast it to Float64."
        )


def scored(term: Ranking, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """What `signed` reads."""
    weight = pl.lit(1.0) if term.rows.weight is None else term.rows.weight
    return (
        rows.filter(term.rows.used)
        .with_columns(__weight=weight, **{f"__{name}": value for name, value in term.columns().items()})
        .select(*keys, *(pl.col(f"__{name}").alias(name) for name in ("weight", *term.columns())))
    )


def signed(term: Ranking, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The ranking's own keys, `score`, and `weight` with a minus sign for a negative."""
    weight = pl.when("positive").then("weight").otherwise(-pl.col("weight"))
    if isinstance(term, RankedClasses):
        each = rankings(term.scheme, rows["position"].to_numpy(), rows["scores"].to_numpy())
        kept = rows.select(*keys, "weight")
        rows = pl.concat(
            kept[taken].with_columns(pl.lit(i, pl.Int32).alias(RANKING), score=score, positive=positive)
            for i, (taken, score, positive) in enumerate(each)
        )
    return rows.select(*own_keys(term, keys), pl.col("score").cast(pl.Float64), weight=weight)


def totals(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Signed rows as one for each group and class, all tied."""
    sums = rows.lazy().group_by(*keys, __side=pl.col("weight") > 0).agg(pl.sum("weight"))
    return sums.with_columns(score=0.0).select(rows.columns).collect()


def evaluated(term: Ranking, cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The ranking's own keys, its `SIZES`, and a column for each formula and each of `ENDS`.

    The cells ascend in each group.
    """
    own = own_keys(term, keys)
    names = [*SIZES, *(f"{i}{end}" for i in range(len(term.formulas)) for end in ENDS)]
    if cells.is_empty():
        return cells.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names).drop(GRID)
    found, groups, flat = in_groups(cells.reverse() if term.descending else cells, own)
    tied, *sides = (as_array(flat[name]) for name in ("tied", "positive", "negative"))
    columns = [*map(groups.sum, sides), *in_batches(partial(bounded, formulas=term.formulas), groups, tied, *sides)]
    values = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return found.hstack(values) if own else values


def as_term(name: str, term: Ranking, values: pl.DataFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """A row per group, with the term as `aggregate` gives it, and its bounds under the name with each of `ENDS`."""
    sizes = SIZES if isinstance(term, RankedClasses) else ()
    structs = {
        name + end: pl.struct(*sizes, *(pl.col(f"{i}{end}").alias(str(i)) for i in range(len(term.formulas))))
        for end in ENDS
        if f"0{end}" in values.columns
    }
    if isinstance(term, Ranked):
        return values.lazy().select(*keys, **structs)
    rows = values.lazy().sort(RANKING)
    if keys:
        return rows.group_by(keys).agg(**structs)
    return rows.select(**{name: value.implode() for name, value in structs.items()})
