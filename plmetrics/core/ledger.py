"""The distinct terms and guards of one or more metrics."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TypeVar, cast

import polars as pl

from plmetrics.core.plan import raise_one_of
from plmetrics.core.terms import Fault, Rows, Term, identity

T = TypeVar("T", bound=Term)


class Ledger:
    """Records the terms that formulas ask for, and hands back a reference to each.

    `refer` turns a term's name into that reference: a column of the aggregated table, by default. A `bare`
    ledger is not asked for the terms that only check a formula's rounding.
    """

    def __init__(self, refer: Callable[[str], pl.Expr] = pl.col, *, bare: bool = False) -> None:
        self.bare = bare
        self.derived: dict[str, pl.Expr] = {}
        self.refer = refer
        self.terms: dict[str, Term] = {}
        self.guards: dict[Hashable, tuple[str, str]] = {}
        self.fault = Fault(Rows(pl.lit(True)))
        self.constants: dict[str, pl.Expr] = {}
        self._names: dict[Hashable, str] = {}

    @cached_property
    def earlier(self) -> Ledger:
        """The terms of the `constants`, which a table gathers in a pass of its own."""
        return Ledger()

    def constant(self, value: pl.Expr) -> pl.Expr:
        """A formula over the `earlier` terms, as a column that gives each row its group's value."""
        same = (name for name, other in self.constants.items() if other.meta.eq(value))
        name = next(same, f"__constant{len(self.constants)}")
        self.constants[name] = value
        return pl.col(name)

    def derive(self, value: pl.Expr) -> pl.Expr:
        """A column that a table adds to the gathered terms, for a value that is costly and read several times."""
        name = f"__derived{len(self.derived)}"
        self.derived[name] = value
        return pl.col(name)

    def name(self, term: Term) -> str:
        name = self._names.setdefault(identity(term), f"__term{len(self._names)}")
        self.terms.setdefault(name, term)
        return name

    def read(self, term: Term) -> pl.Expr:
        return self.refer(self.name(term))

    def shared(self, term: T) -> T:
        """The recorded term that equals this one."""
        return cast(T, self.terms[self.name(term)])

    def refuse(self, bad: pl.Expr, cause: str, cure: str) -> None:
        """Raise when the plan runs, if any row is `bad`."""
        if (key := identity(bad)) not in self.guards:
            self.guards[key] = cause, cure
            self.fault.guards.append(bad)
            self.name(self.fault)

    def aggregates(self) -> dict[str, pl.Expr]:
        return {name: term.aggregate() for name, term in self.terms.items()}

    def sound(self) -> pl.Expr:
        """True for every group, or the error of a guard that failed."""
        if not self.guards:
            return pl.lit(True)
        return raise_one_of(self.read(self.fault), list(self.guards.values()))
