"""A table's needs as parts that add up, and the needs again from those parts."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import polars as pl

from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import Grouped, checked
from plmetrics.core.ledger import Ledger
from plmetrics.core.terms import Term, identity
from plmetrics.metrics.base.ranked import Ranking
from plmetrics.states import rankings
from plmetrics.tables.plans import Gathered, Plan, Sums

SCORES = "score"
"""The column under which a ranking's part has its names."""


class CannotMerge(WrongValue):
    """A metric that needs all its rows at once."""


@dataclass(frozen=True, eq=False)
class Wanted:
    """A part that is yet to be gathered, for the need called `need`: its `sums`, or else the rows of a `ranking`."""

    need: str
    sums: Sums
    ranking: Ranking | None = None


def wanted(plan: Plan) -> list[Wanted]:
    """The parts that a table needs. This reads no rows, and raises if a metric cannot merge."""
    found = []
    for name, need in plan.needs.items():
        if isinstance(need, Sums):
            found.append(Wanted(name, need))
            continue
        if need.obstacle or not all(term.merges for term in need.terms.values()):
            what, cure = need.obstacle or ("one of its columns", f"Leave it out of {opt('metrics')}.")
            raise CannotMerge(f"{plan.data.table}: {what} needs all the rows at once, so it cannot be merged.", cure)
        ranked = _rankings(need)
        for term in ranked.values():
            rankings.refuse_long_scores(plan.data, term, need)
        found += [Wanted(name, _sums(plan.data, need, terms)) for terms in passes(need)]
        for key, term in ranked.items():
            found.append(Wanted(name, Sums(rankings.scored(term, plan.data), names={SCORES: need.names(key)}), term))
    return found


def _rankings(ledger: Ledger) -> dict[str, Ranking]:
    return {key: term for key, term in ledger.terms.items() if isinstance(term, Ranking)}


def passes(ledger: Ledger) -> list[dict[str, Term]]:
    """The terms that share their keys, first those with none. Guards vary with the dtypes, and are not stored."""
    found: dict[Hashable, dict[str, Term]] = {identity({}): {}}
    ranked = _rankings(ledger)
    for key, term in ledger.terms.items():
        if key not in ranked and key not in ledger.unsaved and term is not ledger.fault:
            found.setdefault(identity(term.keys or {}), {})[key] = term
    return list(found.values())


def _cells(terms: Mapping[str, Term]) -> Mapping[str, pl.Expr]:
    return next((term.keys or {} for term in terms.values()), {})


def _sums(data: Grouped, ledger: Ledger, terms: Mapping[str, Term]) -> Sums:
    values, adding, names = {}, {}, {}
    for key, term in terms.items():
        for i, piece in enumerate(term.pieces()):
            column = f"{key} {i}"
            values[column], adding[column] = piece.value, piece.adding
            if piece.of:
                names[column] = [f"{term.name}/{name}" for other in piece.of for name in ledger.names(other)]
            else:
                names[column] = [f"{name}/{piece.name}" if piece.name else name for name in ledger.names(key)]
    if cells := _cells(terms):
        plan = data.reduce(data.frame, values, **{f"__{name}": key for name, key in cells.items()})
        return Sums(plan.rename({f"__{name}": name for name in cells}), tuple(cells), adding, names)
    # This pass lists every group, so it needs a column even if it has no term.
    values["rows"], adding["rows"], names["rows"] = pl.len().cast(pl.Int64), "sum", ["rows"]
    guards = {ledger.key(ledger.fault): ledger.fault.aggregate()} if ledger.guards else {}
    guards |= {key: ledger.terms[key].aggregate() for key in ledger.unsaved if ledger.doubts_of_parts}
    plan = checked(data.reduce(data.frame, values | guards), ledger).filter(True, *ledger.doubts_of_parts)
    optional = [f"{key} 0" for key in terms if ledger.refinements.issuperset(ledger.askers[key])]
    return Sums(plan.drop(guards), (), adding, names, optional)


def gathered(plan: Plan, parts: Sequence[pl.DataFrame], *, approximate: bool) -> list[Gathered]:
    """Each need, from the rows of its parts under the columns of `wanted`. A ranking's are its cells or its values."""
    remaining, found = iter(parts), []
    for need in plan.needs.values():
        if isinstance(need, Sums):
            schema = need.plan.collect_schema()
            found.append(Gathered(next(remaining).lazy().cast({name: schema[name] for name in need.cells})))
        else:
            one = _terms(plan.data, need, remaining)
            one = _with_bounds(one.frame, need) if approximate else one
            found.append(one._replace(frame=plan.data.completed(one.frame, need)))
    return found


def _terms(data: Grouped, ledger: Ledger, parts: Iterator[pl.DataFrame]) -> Gathered:
    frames = []
    for terms in passes(ledger):
        cells = _cells(terms)
        rows = next(parts).lazy().cast(data.frame.select(**cells).collect_schema())
        merged = {
            key: term.merge([pl.col(f"{key} {i}") for i, _ in enumerate(term.pieces())], [*map(pl.col, cells)])
            for key, term in terms.items()
        }
        frames.append(data.reduce(rows, merged or {"__rows": pl.len()}))
    for key, term in _rankings(ledger).items():
        found = next(parts)
        values = rankings.evaluated(term, found, data.keys) if "tied" in found.columns else found
        frames.append(rankings.as_term(key, term, values, data.keys))
    return Gathered(reduce(data.beside, frames) if data.keys else pl.concat(frames, how="horizontal_extend"))


def _with_bounds(terms: pl.LazyFrame, ledger: Ledger) -> Gathered:
    """The same formulas with each ranking at one bound. They only average rankings, which keeps a bound."""
    ranked = _rankings(ledger).keys()
    values = {name: value for name, value in ledger.values.items() if not ranked.isdisjoint(value.meta.root_names())}
    ends = rankings.ENDS[1:]
    for end in ends if values else ():
        swap = [pl.col(a).alias(b) for key in ranked for a, b in ((key, key + end), (key + end, key))]
        bounds = [value.alias(f"__bound{i}{end}") for i, value in enumerate(values.values())]
        terms = terms.with_columns(swap).with_columns(bounds).with_columns(swap)
    return Gathered(terms, {n: [(n + end, pl.col(f"__bound{i}{end}")) for end in ends] for i, n in enumerate(values)})
