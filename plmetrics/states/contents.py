"""A state's contents, and the three steps on them: accumulate, merge and finish."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import polars as pl

from plmetrics.core import dtypes
from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.plan import collect, collect_all, guards_by_name
from plmetrics.states import format1, rankings
from plmetrics.states.gathering import SCORES, Wanted, gathered, wanted
from plmetrics.states.parts import Part, gridded, merged
from plmetrics.states.specification import Specification
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.plans import Plan

T = TypeVar("T")

CHUNK_ROWS = 4_000_000
"""Polars' own streaming `group_by` grows with the rows once there are many keys, so rows are summed in chunks."""
MERGE_ITEMS = 64
MERGE_BYTES = 96 << 20


@dataclass(frozen=True, eq=False)
class Contents:
    """`inputs` are the dtypes of the columns that were read, which finishing needs to rebuild the formulas."""

    specification: Specification
    inputs: pl.Schema
    parts: Sequence[Part]
    rows: int
    missing: int
    """The rows that were left out for a null, which not every table shows."""

    def __sizeof__(self) -> int:
        return int(sum(part.rows.estimated_size() for part in self.parts))


def needed(specification: Specification, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The columns that the table reads. This raises what the table would, and if a metric cannot merge."""
    plan = specification.plan(rows.clear())
    wanted(plan)
    plan.at_once()
    kept = rows.select(named(name) for name in plan.data.schema if name in plan.data.read)
    # A Categorical's codes would differ from part to part.
    return kept.with_columns(pl.selectors.categorical().cast(pl.String))


def chunks(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """There is always one. A short rest joins the chunk before it, which saves a merge."""
    held = None
    with guards_by_name():
        for chunk in rows.collect_batches(chunk_size=CHUNK_ROWS, maintain_order=False):
            if held is not None and 2 * chunk.height <= CHUNK_ROWS:
                chunk = pl.concat([held, chunk])
            elif held is not None:
                yield held
            held = chunk
    yield pl.DataFrame(schema=rows.collect_schema()) if held is None else held


def of_chunk(
    specification: Specification, chunk: pl.DataFrame, divert: Callable[[int, pl.DataFrame], None] | None = None
) -> Contents:
    """With `divert`, each ranking's number and rows go there, and its part holds only each group's totals."""
    plan = specification.plan(chunk.lazy())
    groups, each = tuple(plan.data.keys), wanted(plan)
    sums = iter(collect_all([one.sums.plan for one in each if one.ranking is None]))
    parts: list[Part] = []
    for one in each:
        if one.ranking is None:
            parts.append(_part(one, groups, next(sums)))
            continue
        rows, keys = rankings.signed(one.ranking, collect(one.sums.plan), groups), (*groups, *one.ranking.own_keys)
        if divert is not None:
            divert(sum(part.terms is None for part in parts), rows)
            rows = rankings.totals(rows, keys)
        parts.append(_part(one, groups, gridded(rows, keys, exact=specification.exact)))
    return Contents(specification, chunk.schema, parts, chunk.height, int(lacking(specification, chunk).sum()))


def lacking(specification: Specification, rows: pl.DataFrame) -> pl.Series:
    """Which rows have a null input."""
    inputs = TABLES[specification.table].inputs(specification.arguments())
    nulls = [named(name).is_null() for name in inputs]
    return rows.select(pl.any_horizontal(pl.repeat(False, pl.len()), *nulls)).to_series()


def _part(one: Wanted, groups: tuple[str, ...], rows: pl.DataFrame) -> Part:
    """`rows` have the columns of `one.sums`, which the part keeps under names that say what they are."""
    if one.ranking is not None:
        return Part(rows, (*groups, *one.ranking.own_keys), None, one.need, {SCORES: tuple(one.sums.names[SCORES])})
    keys, stored = (*groups, *one.sums.cells), _stored(one)
    rows = rows.select(*keys, *(pl.col(column).alias(name) for column, name in stored.items()))
    names = {name: tuple(one.sums.names[column]) for column, name in stored.items()}
    return Part(rows, keys, {name: one.sums.columns[column] for column, name in stored.items()}, one.need, names)


def _stored(one: Wanted) -> dict[str, str]:
    """Each column's name in a part: `tp` where that is free, and else with its owner, as in `value_recall.tp`."""
    stored: dict[str, str] = {}
    for column, (first, *_) in one.sums.names.items():
        choices = first.rpartition(".")[2], first, f"{first} {len(stored)}"
        stored[column] = next(name for name in choices if name not in (*stored.values(), *one.sums.cells))
    return stored


def accumulate(specification: Specification, rows: pl.LazyFrame) -> Contents:
    return merge_all(of_chunk(specification, chunk) for chunk in chunks(needed(specification, rows)))


class Tree(Generic[T]):
    """Merges as a tree while items arrive, so that few are held and none is merged many times.

    Small items are merged many at a time. The result waits for others of about its `size`, so states that no longer
    grow join the next merge. Items of unknown size are merged without delay.
    """

    def __init__(self, combine: Callable[..., T], size: Callable[[T], int] | None = sys.getsizeof) -> None:
        self._combine, self._size = combine, size
        self._waiting: list[tuple[int, T]] = []
        self._new = 0

    def add(self, item: T) -> None:
        self._waiting.append((self._size(item) if self._size else 1, item))
        self._new += 1
        size = sum(size for size, _ in self._waiting[-self._new :])
        if self._size and self._new < MERGE_ITEMS and size < MERGE_BYTES:
            return
        first = len(self._waiting) - self._new
        while first and self._waiting[first - 1][0] < 2 * size:
            first -= 1
            size += self._waiting[first][0]
        item = self._merged(first)
        self._waiting.append((self._size(item) if self._size else size, item))

    def root(self) -> T:
        return self._merged(0)

    def _merged(self, first: int) -> T:
        items = [item for _, item in self._waiting[first:]]
        del self._waiting[first:]
        self._new = 0
        return self._combine(*items) if items[1:] else items[0]


def merge_all(states: Iterable[Contents]) -> Contents:
    tree = Tree(merge)
    for state in states:
        tree.add(state)
    return tree.root()


def merge(*states: Contents) -> Contents:
    first, inputs = states[0], states[0].inputs
    for other in states[1:]:
        if difference := first.specification.difference(other.specification):
            raise WrongValue(f"These states cannot be merged: {difference}.", "Make both with the same arguments.")
        if other.inputs != inputs:
            inputs = pl.Schema({name: _common(name, dtype, other.inputs[name]) for name, dtype in inputs.items()})
    if any(_layout(other) != _layout(first) for other in states):
        # Another release, or another order in a formula, may have arranged the same terms otherwise.
        first, *_ = states = tuple(map(conformed, states))
    for other in states:
        if _layout(other) != _layout(first):
            unlike = [(name, dtype, other.inputs[name]) for name, dtype in first.inputs.items()]
            raise _unlike(*next((one for one in unlike if one[1] != one[2]), ("a term", "", "")))
    each = zip(*(state.parts for state in states), strict=True)
    parts = [merged(same, exact=first.specification.exact) for same in each]
    rows, missing = sum(state.rows for state in states), sum(state.missing for state in states)
    return replace(first, inputs=inputs, parts=parts, rows=rows, missing=missing)


def _layout(state: Contents) -> list[object]:
    return [part.layout() for part in state.parts]


def _unlike(name: str, first: object, second: object) -> ValueError:
    return WrongValue(
        f"These states cannot be merged: {name!r} is {first} in one and {second} in the other.",
        f"Give it one dtype, or in files of text, name it in {opt('text')}.",
    )


def _common(name: str, first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """Numbers may differ in width, as they do from file to file."""
    found = dtypes.common([first, second])
    if found is None or not (dtypes.widens(first, found) and dtypes.widens(second, found)):
        raise _unlike(name, first, second)
    return found


def conformed(state: Contents) -> Contents:
    """The state as this release would have made it: the terms found by name, and keys in the dtypes of its inputs."""
    plan = state.specification.plan(pl.LazyFrame(schema=state.inputs))
    return replace(state, parts=[_part(one, tuple(plan.data.keys), rows) for one, rows in _found(state, plan)])


def overlapping(state: Contents) -> Contents:
    """The conformed state in the groups that its table shows. If those overlap, it is fit only to be finished."""
    state, data = conformed(state), state.specification.plan(pl.LazyFrame(schema=state.inputs)).data
    if data.windows is None:
        return state
    groups, exact = state.parts[0].rows.lazy(), state.specification.exact
    spread = (replace(part, rows=collect(data.windows.spread(part.rows.lazy(), groups))) for part in state.parts)
    return replace(state, parts=[part.compacted(exact=exact) for part in spread])


def _found(state: Contents, plan: Plan) -> list[tuple[Wanted, pl.DataFrame]]:
    """Each part that the plan wants, with its rows."""
    each, parts, groups = wanted(plan), state.parts, plan.data.keys
    schema, found = plan.data.frame.collect_schema(), []
    try:
        if any(part.names is None for part in parts):
            parts = format1.named(parts, plan, each, state.specification.arguments())
        places = {
            (part.need, name): (part, column)
            for part in parts
            for column, names in (part.names or {}).items()
            for name in names
        }
        for one in each:
            own = {
                column: next(places[one.need, name] for name in names if (one.need, name) in places)
                for column, names in one.sums.names.items()
                if column not in one.sums.optional or any((one.need, name) in places for name in names)
            }
            (part,) = {part for part, _ in own.values()}
            adding = one.sums.columns
            if any((part.terms or {}).get(own[column][1]) != how for column, how in adding.items() if column in own):
                raise ValueError
            # Private names step aside for a user's column of the same name, so they are matched by position.
            rows = part.rows.rename(dict(zip(part.keys, groups, strict=False))).cast({k: schema[k] for k in groups})
            if one.ranking is None:
                rows = rows.select(*groups, *one.sums.cells, *(pl.col(old).alias(new) for new, (_, old) in own.items()))
                # Infinity stays through sums and maxima, so what is merged with this is unknown too.
                rows = rows.with_columns(pl.lit(math.inf).alias(column) for column in adding if column not in own)
            found.append((one, rows))
    except (ValueError, StopIteration, pl.exceptions.PolarsError):
        cause = "The state does not hold the terms that its specification needs."
        raise WrongValue(cause, "Make it again.") from None
    return found


def finish(state: Contents, values: Sequence[pl.DataFrame] | None = None) -> pl.DataFrame:
    """The table. `values` are those of each ranking, if they were computed exactly elsewhere."""
    plan, known = state.specification.plan(pl.LazyFrame(schema=state.inputs)), iter(values or ())
    state = overlapping(state) if plan.data.windows else state
    parts = [next(known) if values and one.ranking else rows for one, rows in _found(state, plan)]
    return collect(plan.finish(gathered(plan, parts, approximate=values is None and not state.specification.exact)))
