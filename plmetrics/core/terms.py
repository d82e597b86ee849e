"""Terms: what is gathered from a group's rows before a formula finishes the metric."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Literal, TypeAlias

import polars as pl

from plmetrics.core.errors import WrongType

Adding: TypeAlias = Literal["sum", "min", "max", "moments"]
"""How pieces of a term become one piece. A saved state names these."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows count, and for how much. `used` is never null."""

    used: pl.Expr
    weight: pl.Expr | None = None

    def among(self, condition: pl.Expr) -> Rows:
        return Rows(self.used & condition, self.weight)

    def mask(self, value: pl.Expr) -> pl.Expr:
        return pl.when(self.used).then(value)


@dataclass(frozen=True, eq=False)
class Term:
    """A quantity of a group. Terms with equal fields are the same term, and are gathered once."""

    rows: Rows

    @property
    def keys(self) -> Sequence[pl.Expr] | None:
        """What rows must share to be summed without changing the term, or None if they must be kept."""
        return None

    @property
    def streams(self) -> bool:
        """Whether `aggregate` runs without holding the rows."""
        return self.keys == ()

    @property
    def adding(self) -> Adding | None:
        """How its pieces add up, or None if it has none."""
        return None if self.keys is None else "sum"

    def aggregate(self) -> pl.Expr:
        """The term, from a group's rows."""
        raise WrongType(f"{type(self).__name__} is not a quantity that can be aggregated.")

    def in_any_context(self) -> pl.Expr:
        """The same, for an expression that may be put in a sliding window."""
        return self.aggregate()

    def partial(self) -> pl.Expr:
        """A mergeable piece, from some rows that share the keys."""
        return self.aggregate()

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        """The term, from a group's pieces."""
        raise WrongType(f"{type(self).__name__} needs the rows themselves, so it cannot be merged.")


def identity(value: object) -> Hashable:
    """A key that is equal for equal terms. An expression's own `==` builds another expression."""
    if isinstance(value, pl.Expr):
        # On its own, `meta` raises when it is compared with anything else.
        return "expression", value.meta
    if isinstance(value, tuple | list):
        return tuple(map(identity, value))
    if is_dataclass(value):
        return (id(type(value)), *(identity(getattr(value, f.name)) for f in fields(value) if f.compare))
    return value


@dataclass(frozen=True, eq=False)
class Sum(Term):
    """Σ weight × value. With neither, it is an Int64 count."""

    value: pl.Expr | None = None

    @property
    def keys(self) -> Sequence[pl.Expr]:
        return ()

    @property
    def counts(self) -> bool:
        return self.value is None and self.rows.weight is None

    def amount(self) -> pl.Expr:
        """What each row adds: Boolean for a count, otherwise Float64. Never null."""
        return self._amount(self.rows)

    def _amount(self, rows: Rows) -> pl.Expr:
        factors = [factor for factor in (self.value, rows.weight) if factor is not None]
        if not factors:
            return rows.used
        product = factors[0] if len(factors) == 1 else factors[0] * factors[1]
        return pl.when(rows.used).then(product).otherwise(0.0)

    def aggregate(self) -> pl.Expr:
        if not self.counts:
            return self.amount().sum()
        # A Boolean sum wraps in silence at 2**32 rows. `len` raises there, and names the 64-bit Polars.
        return pl.min_horizontal(self.amount().sum(), pl.len()).cast(pl.Int64)

    def in_any_context(self) -> pl.Expr:
        if self.counts:
            return self.aggregate()
        # `rolling` subtracts the rows that leave a window, which leaves dust where the sum is 0.
        return pl.when((self.amount() != 0).any()).then(self.aggregate()).otherwise(0.0)

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces.sum()


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Sum):
    """A sum over the rows whose `flag` equals `flagged`. A cut-off table moves the flag itself."""

    flag: pl.Expr
    flagged: bool
    actual: bool
    """Which class its rows are of."""

    def amount(self) -> pl.Expr:
        return self._amount(self.rows.among(self.flag if self.flagged else ~self.flag))

    def unsided(self) -> Sum:
        """What a row adds once it is on this term's side of the threshold."""
        return Sum(self.rows, self.value)


@dataclass(frozen=True, eq=False)
class Seen(Term):
    """Whether there is any such row."""

    @property
    def keys(self) -> Sequence[pl.Expr]:
        return ()

    def aggregate(self) -> pl.Expr:
        return self.rows.used.any()

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces.any()


@dataclass(frozen=True, eq=False)
class Fault(Term):
    """The position of a guard that some row fails, or null. All guards share this one aggregate."""

    guards: list[pl.Expr] = field(default_factory=list, compare=False)

    @property
    def keys(self) -> Sequence[pl.Expr]:
        return ()

    def of_row(self) -> pl.Expr:
        """The first guard that each row fails, so a later guard need not exclude an earlier one's rows."""
        position = pl.lit(None, pl.UInt16)
        for i, bad in reversed(list(enumerate(self.guards))):
            position = pl.when(bad).then(pl.lit(i, pl.UInt16)).otherwise(position)
        return position

    def aggregate(self) -> pl.Expr:
        return self.of_row().min()

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces.min()


@dataclass(frozen=True, eq=False)
class Extreme(Term):
    """The largest or smallest value."""

    value: pl.Expr
    largest: bool

    @property
    def keys(self) -> Sequence[pl.Expr]:
        return ()

    @property
    def adding(self) -> Adding:
        return "max" if self.largest else "min"

    def aggregate(self) -> pl.Expr:
        return self.merge(self.rows.mask(self.value), ())

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces.max() if self.largest else pieces.min()


@dataclass(frozen=True, eq=False)
class Comoment(Term):
    """Σ w (x − mean x)(y − mean y), with weighted means."""

    x: pl.Expr
    y: pl.Expr

    @property
    def streams(self) -> bool:
        return True

    @property
    def adding(self) -> Adding:
        return "moments"

    def partial(self) -> pl.Expr:
        weight = Sum(self.rows).aggregate().cast(pl.Float64)
        x, y = (Sum(self.rows, value).aggregate() / weight for value in (self.x, self.y))
        return pl.struct(weight=weight, x=x, y=y, product=self.aggregate())

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return _pooled(pieces).struct.field("product")

    def aggregate(self) -> pl.Expr:
        rows = self.rows
        n = rows.used.sum().cast(pl.Float64)
        x, y = rows.mask(self.x), rows.mask(self.y)
        if rows.weight is None:
            same = self.x.meta.eq(self.y)
            return n * (x.var(ddof=0) if same else pl.cov(x, y, ddof=0))
        # Subtracting a group's mean would hold its rows. Polars' unweighted covariances are centred
        # and stream, and the weighted one follows from three of them.
        w = rows.mask(rows.weight)
        tilt_x, tilt_y = n * pl.cov(w, x, ddof=0), n * pl.cov(w, y, ddof=0)
        return n * pl.cov(w * x, y, ddof=0) - x.mean() * tilt_y - tilt_x * (tilt_y / w.sum())


def _pooled(pieces: pl.Expr) -> pl.Expr:
    """Co-moments about each piece's own means, as one about the common means. No raw square is ever formed."""
    weight, x, y, product = (pieces.filter(pieces.struct.field("weight") > 0).struct.field(name) for name in _MOMENTS)
    share = weight / weight.sum()
    # Measuring from one piece's mean keeps the digits of values that are far from 0.
    dx, dy = x - x.first(), y - y.first()
    mean_x, mean_y = (share * dx).sum(), (share * dy).sum()
    pooled = product.sum() + (weight * (dx - mean_x) * (dy - mean_y)).sum()
    return pl.struct(weight=weight.sum(), x=x.first() + mean_x, y=y.first() + mean_y, product=pooled)


_MOMENTS = ("weight", "x", "y", "product")


def add_up(how: Adding, pieces: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Pieces that share their keys, as one piece."""
    if how == "moments":
        return _pooled(pieces)
    if isinstance(dtype, pl.Struct):
        fields = dtype.to_schema().items()
        return pl.struct(add_up(how, pieces.struct.field(name), inner).alias(name) for name, inner in fields)  # type: ignore[arg-type]
    if how == "sum":
        return pieces.any() if dtype == pl.Boolean else pieces.sum()
    return pieces.max() if how == "max" else pieces.min()
