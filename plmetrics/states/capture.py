"""Stopping a table once it has asked for its terms, and resuming it from terms that were gathered elsewhere.

A table reads its rows only through `Grouped`, so these two stand-ins serve every table and metric.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import cycle

import polars as pl

from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import Grouped, checked
from plmetrics.core.ledger import Ledger
from plmetrics.core.terms import Adding, Fault, Term, identity
from plmetrics.metrics.base.class_ranking import RankedClasses
from plmetrics.metrics.base.ranked import Ranked
from plmetrics.states import rankings
from plmetrics.states.parts import Part
from plmetrics.states.rankings import Ranking


class CannotMerge(WrongValue):
    """A metric that needs all its rows at once."""


@dataclass(frozen=True, eq=False)
class Wanted:
    """A part that is yet to be gathered: sums that `plan` gives, or the rows of a `ranking`."""

    plan: pl.LazyFrame
    groups: tuple[str, ...]
    cells: tuple[str, ...] = ()
    terms: Mapping[str, Adding] | None = None
    ranking: Ranking | None = None


@dataclass
class Pass:
    """Terms that share their keys, each under the name that it is stored by."""

    keys: Sequence[pl.Expr] = ()
    terms: dict[str, tuple[str, Term]] = field(default_factory=dict)

    @property
    def cells(self) -> dict[str, pl.Expr]:
        return {f"cell{i}": key for i, key in enumerate(self.keys)}


def _passes(ledger: Ledger) -> tuple[list[Pass], dict[str, Ranking]]:
    """Guards are checked as rows are read, and not stored: which there are depends on the dtypes."""
    passes, ranked = {identity(()): Pass()}, {}
    for name, term in ledger.terms.items():
        if isinstance(term, Ranked | RankedClasses):
            ranked[name] = term
        elif not isinstance(term, Fault):
            keys = term.keys or ()
            found = passes.setdefault(identity(keys), Pass(keys))
            found.terms[f"term{len(found.terms)}"] = name, term
    return list(passes.values()), ranked


def _merges(term: Term) -> bool:
    return term.adding is not None or (isinstance(term, Ranked | RankedClasses) and not getattr(term, "pooled", ()))


class Recording(Grouped):
    """Notes the plans of a table's parts. The table itself is never run."""

    wanted: list[Wanted]

    def check_mergeable(self, ledger: Ledger | None, what: str, cure: str) -> None:
        if ledger is None or ledger.constants or not all(map(_merges, ledger.terms.values())):
            raise CannotMerge(f"{self.table}: {what} needs all the rows at once, so it cannot be merged.", cure)

    def gather(self, ledger: Ledger) -> pl.LazyFrame:
        self.check_mergeable(ledger, "a row for every distinct score", f"List the cut-offs in {opt('thresholds')}.")
        passes, ranked = _passes(ledger)
        for term in ranked.values():
            rankings.refuse_long_scores(self.table, term, self.frame, ledger)
        keys = tuple(self.keys)
        for one in passes:
            sums = {stored: term.partial() for stored, (_, term) in one.terms.items()}
            adding = {stored: term.adding or "sum" for stored, (_, term) in one.terms.items()}
            if one is passes[0]:
                # This pass lists every group, so it needs a column even if it has no term.
                sums["rows"], adding["rows"] = pl.len().cast(pl.Int64), "sum"
                guards = {ledger.name(ledger.fault): ledger.fault.aggregate()} if ledger.guards else {}
                plan = checked(self.reduce(self.frame, sums | guards), ledger).drop(guards)
            else:
                plan = self.reduce(self.frame, sums, **{f"__{name}": key for name, key in one.cells.items()})
                plan = plan.rename({f"__{name}": name for name in one.cells})
            self.wanted.append(Wanted(plan, keys, tuple(one.cells), adding))
        self.wanted += [Wanted(rankings.scored(term, self.frame, keys), keys, ranking=term) for term in ranked.values()]
        return super().gather(ledger)

    def summed(self, sums: pl.LazyFrame, cells: Sequence[str], terms: Mapping[str, Adding]) -> pl.LazyFrame:
        self.wanted.append(Wanted(sums.select(*self.keys, *cells, *terms), tuple(self.keys), tuple(cells), terms))
        return sums.clear()


class Replaying(Grouped):
    """Answers a table from stored parts. In a ranking's place stand its cells, or its values if they are known."""

    parts: Iterator[Part | pl.DataFrame]
    approximate: bool

    def replay(self, parts: Sequence[Part | pl.DataFrame], *, approximate: bool) -> None:
        # A wide confusion matrix reads its cells twice.
        self.parts, self.approximate = cycle(parts), approximate
        self._bounds: dict[str, tuple[pl.Expr, str]] = {}

    def bounds(self, name: str, value: pl.Expr, ledger: Ledger) -> list[tuple[str, pl.Expr]]:
        if not self.approximate or _passes(ledger)[1].keys().isdisjoint(value.meta.root_names()):
            return []
        columns = {end: f"__bound{len(self._bounds)}{end}" for end in rankings.ENDS[1:]}
        self._bounds |= {column: (value, end) for end, column in columns.items()}
        return [(name + end, pl.col(column)) for end, column in columns.items()]

    def _next(self) -> pl.DataFrame:
        part = next(self.parts)
        return part.rows if isinstance(part, Part) else part

    def gather(self, ledger: Ledger) -> pl.LazyFrame:
        passes, ranked = _passes(ledger)
        frames = []
        for one in passes:
            rows, cells = self._next().lazy(), [pl.col(name) for name in one.cells]
            dtypes = self.frame.select(**one.cells).collect_schema()
            terms = {name: term.merge(pl.col(stored), cells) for stored, (name, term) in one.terms.items()}
            frames.append(self.reduce(rows.cast(dtypes), terms or {"__rows": pl.len()}))
        for name, term in ranked.items():
            found = self._next()
            values = rankings.evaluated(term, found, self.keys) if "tied" in found.columns else found
            frames.append(rankings.as_term(name, term, values, self.keys))
        gathered = reduce(self._alongside, frames)
        for end in rankings.ENDS[1:]:
            if bounds := {column: value for column, (value, side) in self._bounds.items() if side == end}:
                gathered = self._at_bound(gathered, list(ranked), end, bounds)
        self._bounds = {}
        return self.derived(gathered, ledger)

    def _alongside(self, groups: pl.LazyFrame, more: pl.LazyFrame) -> pl.LazyFrame:
        return self.beside(groups, more) if self.keys else pl.concat([groups, more], how="horizontal_extend")

    @staticmethod
    def _at_bound(terms: pl.LazyFrame, ranked: list[str], end: str, values: Mapping[str, pl.Expr]) -> pl.LazyFrame:
        """The same formulas with each ranking at one bound. They only average rankings, which keeps a bound."""
        swap = [pl.col(a).alias(b) for name in ranked for a, b in ((name, name + end), (name + end, name))]
        return terms.with_columns(swap).with_columns(**values).with_columns(swap)

    def summed(self, sums: pl.LazyFrame, cells: Sequence[str], terms: Mapping[str, Adding]) -> pl.LazyFrame:
        schema = sums.collect_schema()
        return self._next().lazy().cast({name: schema[name] for name in cells})
