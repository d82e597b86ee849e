"""Rank terms in a state: from rows to cells, and from cells to values with their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import polars as pl

from plmetrics.core.callback import as_array
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.kernels.grid import bounded
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.ranked import Ranking
from plmetrics.states.parts import GRID, in_groups

SIZES = ("positives", "negatives")
ENDS = ("", "_min", "_max")


def refuse_long_scores(data: Grouped, term: Ranking, ledger: Ledger) -> None:
    """A state keeps scores as Float64, which must not make ties of its own."""
    if (too_long := term.too_long(data.frame)) is not None:
        cause = f"{data.table}: a score has over 15 digits, which a state cannot keep."
        ledger.refuse(term.rows.used & too_long, cause, "Cast it to Float64.")


def scored(term: Ranking, data: Grouped) -> pl.LazyFrame:
    """What `signed` reads."""
    weight = pl.lit(1.0) if term.rows.weight is None else term.rows.weight
    return (
        data.frame.filter(term.rows.used)
        .with_columns(__weight=weight, **{f"__{name}": value for name, value in term.columns().items()})
        .select(*data.keys, *(pl.col(f"__{name}").alias(name) for name in ("weight", *term.columns())))
    )


def signed(term: Ranking, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The ranking's own keys, `score`, and `weight` with a minus sign for a negative."""
    weight = pl.when("positive").then("weight").otherwise(-pl.col("weight"))
    return term.two_class_rows(rows).select(*keys, *term.own_keys, pl.col("score").cast(pl.Float64), weight=weight)


def totals(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Signed rows as one for each group and class, all tied."""
    sums = rows.lazy().group_by(*keys, __side=pl.col("weight") > 0).agg(pl.sum("weight"))
    return sums.with_columns(score=0.0).select(rows.columns).collect()


def evaluated(term: Ranking, cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The ranking's own keys, its `SIZES`, and a column for each formula and each of `ENDS`.

    The cells ascend in each group.
    """
    own = [*keys, *term.own_keys]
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
    structs = {
        name + end: pl.struct(*term.sizes, *(pl.col(f"{i}{end}").alias(str(i)) for i in range(len(term.formulas))))
        for end in ENDS
        if f"0{end}" in values.columns
    }
    if not term.own_keys:
        return values.lazy().select(*keys, **structs)
    rows = values.lazy().sort(term.own_keys)
    if keys:
        return rows.group_by(keys).agg(**structs)
    return rows.select(**{name: value.implode() for name, value in structs.items()})
