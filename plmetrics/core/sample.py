"""A metric's inputs, with the rules on missing rows, weights and wrong numbers applied once."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, present
from plmetrics.core.errors import FILTER, WrongType, phrase
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import raise_if, ratio
from plmetrics.core.terms import Comoment, Extreme, Rows, Seen, Sum, Term

NAN_CURE = phrase("nan", "Use fill_nan(None) to") + " leave those rows out."
NOT_LOGITS = "Pass probabilities, not logits or percentages."

# Below this share of the terms that cancel in it, a weighted variance has fewer than four good digits.
_RESOLUTION = 1e-12
# Sums of heavier weights could overflow, and a mean would then read 0.
_HEAVIEST = 1e200


class Sample:
    """The rows that one metric uses, and the terms that can be asked of them.

    Inputs are looked up by role. The roles `weight` and `where` are applied here. A null in any other
    input leaves the row out, unless `keep_nulls` is set or the input is `nullable`.
    """

    def __init__(
        self,
        metric: str,
        columns: Mapping[str, Column],
        ledger: Ledger,
        *,
        keep_nulls: bool = False,
        nullable: tuple[str, ...] = (),
        trivial: bool = False,
    ) -> None:
        self.metric = metric
        self.columns = dict(columns)
        self.trivial = trivial
        self.ledger = ledger
        needed = [role for role in columns if role == "weight" or not (keep_nulls or role in ("where", *nullable))]
        known = [present(columns[role]) for role in needed]
        if keep_nulls:
            first = next(iter(columns.values())).expr
            known.append(first.is_null() | first.is_not_null())
        self.complete: pl.Expr = reduce(operator.and_, known) if len(known) < 8 else pl.all_horizontal(known)
        self.rows = Rows(self.complete)
        if "where" in columns:
            if columns["where"].dtype not in (pl.Boolean, pl.Null):
                raise self.wrong_dtype("where", "Boolean", "Pass a condition, such as pl.col('age') > 30.")
            self.rows = self.rows.among(columns["where"].expr.cast(pl.Boolean).fill_null(False))
        if "weight" in columns:
            weight = self.numeric("weight").expr.cast(pl.Float64)
            self.rows = Rows(self.rows.used & (weight != 0), weight)
            self.score("weight")
            cure = f"{FILTER}, or scale the weights down."
            self.refuse("weight", weight > _HEAVIEST, f"has an infinite value, or one above {_HEAVIEST:g}", cure)
            self.refuse("weight", weight < 0, "has a negative value", "Weights must be 0 or more.")

    def wrong_dtype(self, role: str, wanted: str, cure: str) -> WrongType:
        column = self.columns[role]
        return WrongType(f"{self.metric}: {column.title} must be {wanted}, but is {column.dtype}.", cure)

    def refuse(self, role: str, bad: pl.Expr, cause: str, cure: str) -> None:
        """Raise when the plan runs, if a row that is used is `bad`."""
        self.ledger.refuse(self.rows.used & bad, f"{self.metric}: {self.columns[role].title} {cause}.", cure)

    def seen(self, name: str, condition: pl.Expr) -> pl.Expr:
        """Whether any row of the group meets the condition, for a `doubt`."""
        return self.unsaved(Seen(self.rows.among(condition.fill_null(False)), name=name))

    def unsaved(self, term: Term) -> pl.Expr:
        """A term for a `doubt`, which no formula may share."""
        self.ledger.unsaved.add(key := self.ledger.key(term))
        return self.ledger.refer(key)

    def doubt(self, role: str, bad: pl.Expr, cause: str, cure: str, *, in_parts: bool = False) -> None:
        """Raise if the gathered terms are `bad`. With `in_parts`, so may those of a part that is to be merged."""
        self.ledger.doubts.append(check := raise_if(bad, f"{self.metric}: {self.columns[role].title} {cause}.", cure))
        self.ledger.doubts_of_parts += [check] * in_parts

    def numeric(self, role: str) -> Column:
        """The input as a native integer or float, with its values unchecked."""
        column = self.columns[role]
        dtype = column.dtype
        if dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
            return column
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return Column(column.expr.cast(pl.Float64), pl.Float64(), column.title)
        raise self.wrong_dtype(role, "numeric", "Convert it first, for example with cast(pl.Float64).")

    def score(self, role: str) -> Column:
        """A number to rank or to compare with a threshold. It keeps its dtype, and may be infinite."""
        column = self.numeric(role)
        if self.columns[role].dtype.is_float():
            self.refuse(role, column.expr.is_nan(), "has NaN", NAN_CURE)
        return column

    def exact(self, role: str) -> pl.Expr:
        """A number that is only ever sorted. It keeps every digit, even of a Decimal or a 128-bit integer."""
        checked, given = self.score(role), self.columns[role]
        return given.expr if given.dtype.is_numeric() else checked.expr

    def finite(self, role: str) -> pl.Expr:
        """A number to calculate with, as Float64."""
        column = self.score(role)
        if self.columns[role].dtype.is_float():
            cure = f"{FILTER}, or set them to null."
            # `is_infinite` takes three times as long.
            self.refuse(role, column.expr.abs() == math.inf, "has an infinite value", cure)
        return column.expr.cast(pl.Float64)

    def probability(self, role: str, cure: str = NOT_LOGITS) -> pl.Expr:
        """A number from 0 to 1, as Float64."""
        value = self.score(role).expr.cast(pl.Float64)
        self.refuse(role, outside_unit_interval(value), "has a value outside [0, 1]", cure)
        return value

    def confine(self, role: str, span: str) -> None:
        """Refuse values outside an interval such as `"[0, inf)"`."""
        value = self.score(role).expr.cast(pl.Float64)
        inside = value.is_between(*options.interval("domain", span))
        self.refuse(role, ~inside, f"has a value outside {span}", f"{FILTER}, or correct them.")

    def prediction(self, model: pl.Expr, constant: Callable[[Sample], pl.Expr]) -> pl.Expr:
        """The model's prediction or, in a trivial sample, the `constant` that each group's own rows give."""
        if not self.trivial:
            return model
        return self.ledger.constant(constant(Sample(self.metric, self.columns, self.ledger.earlier)))

    def read(self, term: Term) -> pl.Expr:
        return self.ledger.read(term)

    def sum(self, name: str, value: pl.Expr | None = None, *, among: pl.Expr | None = None) -> pl.Expr:
        """Σ weight × value, as Float64. Like every term, it has a name that says what it is."""
        return self.read(Sum(self.rows if among is None else self.rows.among(among), value, name=name)).cast(pl.Float64)

    def count(self, name: str, among: pl.Expr | None = None) -> pl.Expr:
        """The rows used, unweighted."""
        rows = Rows(self.rows.used)
        return self.read(Sum(rows if among is None else rows.among(among), name=name))

    @property
    def total(self) -> pl.Expr:
        """The sum of the weights, or the number of rows."""
        return self.sum("total")

    def mean(self, name: str, value: pl.Expr) -> pl.Expr:
        return ratio(self.sum(name, value), self.total)

    def max(self, name: str, value: pl.Expr) -> pl.Expr:
        return self.read(Extreme(self.rows, value, largest=True, name=f"max_{name}"))

    def min(self, name: str, value: pl.Expr) -> pl.Expr:
        return self.read(Extreme(self.rows, value, largest=False, name=f"min_{name}"))

    def comoment(self, name: str, x: pl.Expr, y: pl.Expr) -> pl.Expr:
        """Σ w (x − mean x)(y − mean y)."""
        return self.read(Comoment(self.rows, x, y, name=name))

    def spread(self, name: str, value: pl.Expr) -> pl.Expr:
        """Σ w (x − mean x)², which is exactly 0 for a constant, and null if overflow or rounding destroys it."""
        width, spread = self.max(name, value) - self.min(name, value), self.comoment(f"spread_{name}", value, value)
        sound = spread.is_finite()
        if self.rows.weight is not None and not self.ledger.bare:
            # The streaming form is centred on the unweighted mean, which lopsided weights leave far behind.
            centre = self.read(Sum(Rows(self.rows.used), value, name=f"unweighted_{name}")) / self.count(f"n_{name}")
            size, weighted = self.sum(f"absolute_{name}", value.abs()), self.sum(f"weighted_{name}", value)
            cancelled = width * size + (centre * (weighted - centre * self.sum(f"weight_{name}"))).abs()
            sound &= spread > _RESOLUTION * cancelled
        return pl.when(width == 0).then(0.0).when(sound).then(spread)

    def unless_empty(self, value: pl.Expr) -> pl.Expr:
        return pl.when(self.total > 0).then(value)


def outside_unit_interval(value: pl.Expr) -> pl.Expr:
    return (value < 0) | (value > 1)
