"""A state's contents, and the three steps on them: accumulate, merge and finish."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import polars as pl

from plmetrics.core import dtypes
from plmetrics.core.columns import IntoColumn, named
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import By, Every, Grouped
from plmetrics.core.plan import collect, collect_all, guards_by_name
from plmetrics.files.request import Request
from plmetrics.namespace import Tables
from plmetrics.states import rankings
from plmetrics.states.capture import Recording, Replaying, Wanted
from plmetrics.states.parts import Part, gridded, merged
from plmetrics.states.specification import Specification

T = TypeVar("T")

CHUNK_ROWS = 4_000_000
"""Polars' own streaming `group_by` grows with the rows once there are many keys, so rows are summed in chunks."""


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


class _Through(Tables[pl.LazyFrame]):
    """The tables, over a stand-in for their rows."""

    def __init__(self, rows: pl.LazyFrame, stand_in: Callable[..., Grouped]) -> None:
        super().__init__(rows)
        self._stand_in, self._eager = stand_in, True

    def _grouped(self, table: str, by: By = None, time: IntoColumn | None = None, every: Every = None) -> Grouped:
        return self._stand_in(table, self._frame, by, time, every)

    def _result(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        return plan


def recorded(specification: Specification, rows: pl.LazyFrame) -> tuple[list[Wanted], Recording]:
    """The parts that the table needs of these rows. This reads none, and raises if a metric cannot merge."""
    made: list[Recording] = []

    def stand_in(*arguments: Any) -> Grouped:
        made.append(Recording(*arguments))
        made[0].wanted = []
        return made[0]

    arguments = specification.arguments()
    arguments.pop("wide", None)
    getattr(_Through(rows, stand_in), specification.table)(**arguments)
    return made[0].wanted, made[0]


def needed(specification: Specification, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The columns that the table reads. A Categorical's codes would differ from part to part."""
    _, data = recorded(specification, rows.clear())
    kept = rows.select(named(name) for name in data.schema if name in data.read)
    return kept.with_columns(pl.selectors.categorical().cast(pl.String))


def chunks(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """There is always one."""
    empty = True
    with guards_by_name():
        for chunk in rows.collect_batches(chunk_size=CHUNK_ROWS, maintain_order=False):
            empty = False
            yield chunk
    if empty:
        yield pl.DataFrame(schema=rows.collect_schema())


def of_chunk(
    specification: Specification, chunk: pl.DataFrame, divert: Callable[[int, pl.DataFrame], None] | None = None
) -> Contents:
    """With `divert`, each ranking's number and rows go there, and its part holds only each group's totals."""
    wanted, _ = recorded(specification, chunk.lazy())
    sums = iter(collect_all([one.plan for one in wanted if one.ranking is None]))
    parts: list[Part] = []
    for one in wanted:
        if one.ranking is None:
            parts.append(Part(next(sums), (*one.groups, *one.cells), one.terms))
            continue
        rows = rankings.signed(one.ranking, collect(one.plan), one.groups)
        keys = rankings.own_keys(one.ranking, one.groups)
        if divert is not None:
            divert(sum(part.terms is None for part in parts), rows)
            rows = rankings.totals(rows, keys)
        parts.append(Part(gridded(rows, keys, exact=specification.exact), keys, None))
    inputs = Request(specification.table, specification.arguments()).inputs()
    missing = chunk.height - chunk.select(map(named, inputs)).drop_nulls().height if inputs else 0
    return Contents(specification, chunk.schema, parts, chunk.height, missing)


def accumulate(specification: Specification, rows: pl.LazyFrame) -> Contents:
    return merge_all(of_chunk(specification, chunk) for chunk in chunks(needed(specification, rows)))


class Tree(Generic[T]):
    """Merges as a binary tree while items arrive, so that few are held and none is merged many times.

    An item waits for another of about its `size`. States that no longer grow thus merge at once.
    """

    def __init__(self, combine: Callable[[T, T], T], size: Callable[[T], int] | None = sys.getsizeof) -> None:
        self._combine, self._size = combine, size
        self._waiting: list[tuple[int, T]] = []

    def add(self, item: T) -> None:
        size = self._size(item) if self._size else 1
        while self._waiting and self._waiting[-1][0] < 2 * size:
            earlier, other = self._waiting.pop()
            item = self._combine(other, item)
            size = self._size(item) if self._size else earlier + size
        self._waiting.append((size, item))

    def root(self) -> T:
        item = self._waiting.pop()[1]
        while self._waiting:
            item = self._combine(self._waiting.pop()[1], item)
        return item


def merge_all(states: Iterable[Contents]) -> Contents:
    tree = Tree(merge)
    for state in states:
        tree.add(state)
    return tree.root()


def merge(first: Contents, second: Contents) -> Contents:
    if difference := first.specification.difference(second.specification):
        raise WrongValue(f"These states cannot be merged: {difference}.", "Make both with the same arguments.")
    inputs = pl.Schema({name: _common(name, dtype, second.inputs[name]) for name, dtype in first.inputs.items()})
    if [part.layout() for part in first.parts] != [part.layout() for part in second.parts]:
        unlike = [name for name in inputs if first.inputs[name] != second.inputs[name]]
        raise _unlike(
            *((unlike[0], first.inputs[unlike[0]], second.inputs[unlike[0]]) if unlike else ("a term", "", ""))
        )
    exact = first.specification.exact
    parts = [merged(pair, exact=exact) for pair in zip(first.parts, second.parts, strict=True)]
    return replace(
        first, inputs=inputs, parts=parts, rows=first.rows + second.rows, missing=first.missing + second.missing
    )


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


def conformed(state: Contents) -> tuple[list[Wanted], list[Part]]:
    """The parts, with keys in the dtypes that the merged inputs give."""
    wanted, data = recorded(state.specification, pl.LazyFrame(schema=state.inputs))
    schema = data.frame.collect_schema()
    if [one.terms and list(one.terms.items()) for one in wanted] != [part.layout()[1] for part in state.parts]:
        raise WrongValue("The state does not hold the terms that its specification needs.", "Make it again.")
    parts = []
    for one, part in zip(wanted, state.parts, strict=True):
        # Private names step aside for a user's column of the same name, so they are matched by position.
        rows = part.rows.rename(dict(zip(part.keys, one.groups, strict=False)))
        rows = rows.cast({key: schema[key] for key in one.groups})
        parts.append(replace(part, rows=rows, keys=(*one.groups, *part.keys[len(one.groups) :])))
    return wanted, parts


def finish(state: Contents, values: Sequence[pl.DataFrame] | None = None) -> pl.DataFrame:
    """The table. `values` are those of each ranking, if they were computed exactly elsewhere."""
    known = iter(values or ())
    parts = [next(known) if values and part.terms is None else part for part in conformed(state)[1]]

    def stand_in(*arguments: Any) -> Grouped:
        data = Replaying(*arguments)
        data.replay(parts, approximate=values is None and not state.specification.exact)
        return data

    tables = _Through(pl.LazyFrame(schema=state.inputs), stand_in)
    return collect(getattr(tables, state.specification.table)(**state.specification.arguments()))
