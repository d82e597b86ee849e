"""The distinct terms and guards of one or more metrics."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import polars as pl

from plmetrics.core.plan import raise_if
from plmetrics.core.terms import Rows, Seen, Term, identity

T = TypeVar("T", bound=Term)


class Ledger:
    """Records the terms that formulas ask for, and hands back a reference to each.

    `refer` turns a term's name into that reference: a column of the aggregated table, by default.
    """

    def __init__(self, refer: Callable[[str], pl.Expr] = pl.col) -> None:
        self.refer = refer
        self.terms: dict[str, Term] = {}
        self.guards: dict[str, str] = {}
        self._names: dict[Hashable, str] = {}

    def name(self, term: Term) -> str:
        name = self._names.setdefault(identity(term), f"__term{len(self._names)}")
        self.terms.setdefault(name, term)
        return name

    def read(self, term: Term) -> pl.Expr:
        return self.refer(self.name(term))

    def shared(self, term: T) -> T:
        """The recorded term that equals this one."""
        return cast(T, self.terms[self.name(term)])

    def refuse(self, bad: pl.Expr, message: str) -> None:
        """Raise `message` when the plan runs, if any row is `bad`."""
        self.guards.setdefault(self.name(Seen(Rows(bad))), message)

    def aggregates(self) -> dict[str, pl.Expr]:
        return {name: term.aggregate() for name, term in self.terms.items()}

    def sound(self) -> pl.Expr:
        """True for every group, or the error of a guard that failed."""
        checks = [raise_if(self.refer(name), message) for name, message in self.guards.items()]
        return pl.all_horizontal(checks) if checks else pl.lit(True)
