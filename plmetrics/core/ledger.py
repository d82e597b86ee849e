"""The distinct terms and guards of one or more metrics."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar, cast

import polars as pl

from plmetrics.core.plan import raise_one_of
from plmetrics.core.terms import Fault, Rows, Term, identity

T = TypeVar("T", bound=Term)


class Ledger:
    """Records the terms that formulas ask for, and hands back a reference to each.

    `refer` turns a term's key into that reference: a column of the aggregated table, by default. A `bare`
    ledger is not asked for the terms that only check a formula's rounding.
    """

    def __init__(self, refer: Callable[[str], pl.Expr] = pl.col, *, bare: bool = False) -> None:
        self.bare = bare
        self.derived: dict[str, pl.Expr] = {}
        self.refer = refer
        self.terms: dict[str, Term] = {}
        self.guards: dict[Hashable, tuple[str, str]] = {}
        self.fault = Fault(Rows(pl.lit(True)), name="fault")
        self.constants: dict[str, pl.Expr] = {}
        self.checks: list[pl.Expr] = []
        """Filters of the gathered terms that raise for what only all the groups together can show."""
        self.doubts: list[pl.Expr] = []
        """The same for input that only looks wrong. They read the `unsaved` terms, which a state does not keep."""
        self.doubts_of_parts: list[pl.Expr] = []
        self.unsaved: set[str] = set()
        self.refinements: set[tuple[str, str]] = set()
        """The `askers` that can do without their term, which a state of an earlier release may lack."""
        self.values: dict[str, pl.Expr] = {}
        """Each metric's formula, by its column."""
        self.askers: dict[str, list[tuple[str, str]]] = {}
        """For each term, every owner that asked for it, and under which name."""
        self.obstacle: tuple[str, str] | None = None
        """The first thing that keeps the terms from merging, and its cure."""
        self._owner = ""
        self._keys: dict[Hashable, str] = {}

    @contextmanager
    def asking(self, owner: str, what: str = "", cure: str = "") -> Iterator[None]:
        """Terms asked for in this block belong to `owner`, such as a metric's column, and not to the table."""
        outer, self._owner = self._owner, owner
        yield
        self._owner = outer
        if what and not self.obstacle and (self.constants or not all(t.merges for t in self.terms.values())):
            self.obstacle = what, cure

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

    def key(self, term: Term, name: str | None = None) -> str:
        """The column that the term is gathered in. `name` is what the asker calls it, if not by its own name."""
        name = name or term.name
        key = self._keys.setdefault(identity(term), f"{name}#{len(self._keys)}")
        self.terms.setdefault(key, term)
        if (self._owner, name) not in (askers := self.askers.setdefault(key, [])):
            askers.append((self._owner, name))
        return key

    def read(self, term: Term, name: str | None = None) -> pl.Expr:
        return self.refer(self.key(term, name))

    def refinement(self, term: Term, name: str) -> pl.Expr:
        """Read a float that is not finite where a state lacks it."""
        self.refinements.add((self._owner, name))
        return self.read(term, name)

    def names(self, key: str) -> list[str]:
        """What a term is, to each that asked for it: `precision.tp`, `recall.tp`."""
        return [f"{owner}.{name}" if owner else name for owner, name in self.askers[key]]

    def shared(self, term: T) -> T:
        """The recorded term that equals this one."""
        return cast(T, self.terms[self.key(term)])

    def refuse(self, bad: pl.Expr, cause: str, cure: str) -> None:
        """Raise when the plan runs, if any row is `bad`."""
        if (key := identity(bad)) not in self.guards:
            self.guards[key] = cause, cure
            self.fault.guards.append(bad)
            self.key(self.fault)

    def aggregates(self) -> dict[str, pl.Expr]:
        return {name: term.aggregate() for name, term in self.terms.items()}

    def sound(self) -> pl.Expr:
        """True for every group, or the error of a guard that failed."""
        if not self.guards:
            return pl.lit(True)
        return self.raising(self.read(self.fault))

    def raising(self, position: pl.Expr) -> pl.Expr:
        """True where `position` is null, and otherwise the error of that guard."""
        return raise_one_of(position, list(self.guards.values()))
