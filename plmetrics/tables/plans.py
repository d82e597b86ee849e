"""A table as what it needs of the rows and how it is finished, so that the caller chooses how to gather."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import polars as pl

import plmetrics.metrics  # noqa: F401  (tables look metrics up by name)
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, tab
from plmetrics.core.groups import Grouped, checked
from plmetrics.core.ledger import Ledger
from plmetrics.core.terms import Adding

Models: TypeAlias = IntoColumn | Mapping[str, IntoColumn]
ClassModels: TypeAlias = IntoColumn | Sequence[IntoColumn] | Mapping[str, IntoColumn | Sequence[IntoColumn]]
Columns: TypeAlias = list[tuple[str, pl.Expr]]
Output: TypeAlias = tuple[pl.LazyFrame, Columns]
"""A plan in key order, and the columns to take from it."""


@dataclass(frozen=True, eq=False)
class Sums:
    """A plan whose `columns` add up, each in its own way, over rows that share the group and the `cells`."""

    plan: pl.LazyFrame
    cells: tuple[str, ...] = ()
    columns: Mapping[str, Adding] = field(default_factory=dict)
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each column is, under every name that it was asked for by."""
    optional: Collection[str] = ()
    """The columns that an older state may lack."""

    @classmethod
    def by_cell(cls, data: Grouped, ledger: Ledger, cells: Mapping[str, pl.Expr]) -> Sums:
        """A ledger's terms of one piece each, for every group and cell that has rows."""
        plan = checked(data.reduce(data.frame, ledger.aggregates(), **cells), ledger)
        adding = {key: term.pieces()[0].adding for key, term in ledger.terms.items() if term is not ledger.fault}
        return cls(plan, tuple(cells), adding, {key: ledger.names(key) for key in adding})


class Gathered(NamedTuple):
    """A ledger's terms or a plan's sums. `beside` has the bounds of each value that is approximate."""

    frame: pl.LazyFrame
    beside: Mapping[str, Columns] = {}


@dataclass(frozen=True, eq=False)
class Plan:
    """`needs` are named after their model or columns, and `finish` takes each of them gathered, in order."""

    data: Grouped
    needs: Mapping[str, Ledger | Sums]
    finish: Callable[[Sequence[Gathered]], pl.LazyFrame]

    def at_once(self) -> pl.LazyFrame:
        """The table, as one lazy plan over the rows."""
        needs = self.needs.values()
        return self.finish([Gathered(one.plan if isinstance(one, Sums) else self.data.gather(one)) for one in needs])


class Draft(NamedTuple):
    """One model's part of a table."""

    need: Ledger | Sums
    finish: Callable[[pl.LazyFrame], Output]
    then: Callable[[pl.LazyFrame, Columns], Output] = lambda frame, columns: (frame, columns)
    """A last step, which also gets the bounds of values that are approximate."""

    @classmethod
    def of(cls, need: Ledger | Sums, columns: Columns, lists: str | None = None) -> Draft:
        """These columns of each group or, with `lists`, of each item of that term."""
        return cls(need, lambda frame: (frame if lists is None else frame.explode(lists).unnest(lists), columns))


def count_models(given: object) -> int:
    return len(given) if isinstance(given, Mapping) else 1


def per_model(
    data: Grouped, draft: Callable[..., Draft], *, takes_classes: bool = False, key: str = "model", **inputs: Any
) -> Plan:
    """The plan of `draft(**inputs)`. An input that is a mapping gives each model its own value.

    The models' names go in the column `key`.
    """
    for role, value in inputs.items():
        if role in ("y_score", "y_pred") and isinstance(value, list | tuple) and not takes_classes:
            raise WrongType(
                f"{data.table}: {arg(role)} must be one column name or expression, not a list.",
                f"Several models are given as {{'name': column, ...}}, and a score for each class goes to "
                f"{tab('multiclass')}.",
            )
    mappings = {role: value for role, value in inputs.items() if isinstance(value, Mapping)}
    models = list(next(iter(mappings.values()), [""]))
    if not models or not all(isinstance(model, str) for model in models):
        raise WrongValue(f"{data.table}: several models are given as {{'name': column, ...}}, with text names.")
    if any(set(mapping) != set(models) for mapping in mappings.values()):
        raise WrongValue(f"{data.table}: {' and '.join(mappings)} must name the same models.")
    drafts = {model: draft(**inputs | {role: own[model] for role, own in mappings.items()}) for model in models}

    def finish(gathered: Sequence[Gathered]) -> pl.LazyFrame:
        parts = []
        for (model, one), (terms, beside) in zip(drafts.items(), gathered, strict=True):
            frame, own = one.finish(terms)
            columns = [column for name, value in own for column in ((name, value), *beside.get(name, ()))]
            frame, columns = one.then(frame, columns)
            if not mappings:
                return data.finish(frame, columns)
            columns.insert(0, (key, pl.lit(model)))
            values = {f"__value{i}": value for i, (_, value) in enumerate(columns)}
            parts.append(frame.with_columns(**values).select(*data.names, *values))
        stacked = data.ordered(pl.concat(parts, how="vertical_relaxed"))
        return data.finish(stacked, [(name, pl.col(f"__value{i}")) for i, (name, _) in enumerate(columns)])

    return Plan(data, {model: one.need for model, one in drafts.items()}, finish)
