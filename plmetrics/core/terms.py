"""Terms: what is gathered from a group's rows before a formula finishes the metric."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from plmetrics.kernels.groups import Array

Adding: TypeAlias = Literal["sum", "min", "max", "moments"]
"""How pieces of a term become one piece. A saved state names these."""
Inputs: TypeAlias = Mapping[str, pl.Series]
Reweigh: TypeAlias = Callable[[Array], Array | pl.Series]
"""From how often each row counts, as a row for each weighting, to the term's value under each."""

_CHAIN = 32


class Piece(NamedTuple):
    """An aggregate of some rows that adds up with that of others. A term with several gives each a `name`."""

    value: pl.Expr
    adding: Adding = "sum"
    name: str = ""
    of: Sequence[str] = ()
    """The ledger's other terms that it is a part of, if any. A state then names it after them."""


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
    """A quantity of a group. Terms with equal fields are the same term, and are gathered once.

    `name` says what it is. States are saved under it, so a released name must never change its meaning.
    """

    rows: Rows
    name: str = field(default="", compare=False, kw_only=True)

    additive: ClassVar[bool] = False
    """Whether it doubles when every row counts twice."""
    smooth: ClassVar[bool] = False
    """Whether the delta method can take a formula of it."""
    threadsafe: ClassVar[bool] = True
    """False if re-weighting calls Polars, which a worker thread must not."""
    in_runs: ClassVar[bool] = False
    """Whether its groups are many and small, with the rows of each usually together."""
    sided: ClassVar[bool] = False
    """Whether it sums one side of a threshold, which a table may move."""

    @property
    def keys(self) -> Mapping[str, pl.Expr] | None:
        """What rows must share to be summed without changing the term, or None if they must be kept."""
        return None

    @property
    def streams(self) -> bool:
        """Whether `aggregate` runs without holding the rows."""
        return self.keys == {}

    @property
    def merges(self) -> bool:
        """Whether a state can hold it."""
        return self.streams or self.keys is not None

    def aggregate(self) -> pl.Expr:
        """The term, from a group's rows."""
        raise self._cannot("be aggregated")

    def in_any_context(self) -> pl.Expr:
        """The same, for an expression that may be put in a sliding window."""
        return self.aggregate()

    def sharing(self, column: Callable[[pl.Expr], pl.Expr]) -> Term:
        """The same term, reading from `column` what many terms would otherwise compute for each row."""
        return self

    def pieces(self) -> Sequence[Piece]:
        """What to keep of some rows that share the keys."""
        return [Piece(self.aggregate())]

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        """The term, from a group's pieces."""
        raise self._cannot("be merged")

    def per_row(self) -> dict[str, pl.Expr]:
        """What re-weighting needs of each row. Rows that it does not use are blank, so that they can be merged."""
        raise self._cannot("be re-weighted")

    def reweighed(self, inputs: Inputs) -> Reweigh:
        """The term under any weighting of one group's `per_row` columns."""
        raise self._cannot("be re-weighted")

    def adds(self, inputs: Inputs) -> Array | None:
        """Which of those rows add to it, if it is a plain sum."""
        return None

    def support(self, inputs: Inputs, class_sizes: Callable[[pl.Series], Array]) -> float:
        """How many independent units it rests on, if its classes make that fewer than all."""
        return math.inf

    def as_sum(self, mean: Callable[[Rows, pl.Expr], pl.Expr]) -> Sum | None:
        """The same quantity as a plain sum, given each group's `mean` of any value."""
        return None

    def _cannot(self, what: str) -> TypeError:
        return TypeError(f"A term of the kind {type(self).__name__} cannot {what}.")


def identity(value: object) -> Hashable:
    """A key that is equal for equal terms. An expression's own `==` builds another expression."""
    if isinstance(value, pl.Expr):
        # On its own, `meta` raises when it is compared with anything else.
        return "expression", value.meta
    if isinstance(value, tuple | list):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return identity(list(value.items()))
    if is_dataclass(value):
        return (id(type(value)), *(identity(getattr(value, f.name)) for f in fields(value) if f.compare))
    return value


@dataclass(frozen=True, eq=False)
class Streamed(Term):
    """A term that is one piece, which any rows of the group add to."""

    @property
    def adding(self) -> Adding:
        return "sum"

    @property
    def keys(self) -> Mapping[str, pl.Expr]:
        return {}

    def pieces(self) -> Sequence[Piece]:
        return [Piece(self.aggregate(), self.adding)]


@dataclass(frozen=True, eq=False)
class Sum(Streamed):
    """Σ weight × value. With neither, it is an Int64 count."""

    value: pl.Expr | None = None

    additive = smooth = True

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

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces[0].sum()

    def per_row(self) -> dict[str, pl.Expr]:
        # The weight stays apart: rounding would let its scale decide which products tie, and so the rows' order.
        rows = self.rows
        weight = {} if rows.weight is None else {"weight": rows.mask(rows.weight)}
        return {"amount": replace(self, rows=Rows(rows.used)).amount(), **weight}

    def reweighed(self, inputs: Inputs) -> Reweigh:
        amount = _numbers(inputs["amount"]) * (_numbers(inputs["weight"]) if "weight" in inputs else 1.0)
        return lambda times: _sums(times, amount)

    def adds(self, inputs: Inputs) -> Array:
        return _numbers(inputs["amount"]).astype(bool)

    def as_sum(self, mean: Callable[[Rows, pl.Expr], pl.Expr]) -> Sum:
        return self

    def disjoint(self, other: Sum) -> bool:
        """Whether no row can add to both."""
        return False

    def times(self, other: Sum) -> Sum:
        """The sum of the products of what each row adds to the two."""
        if self.counts and other.counts:
            return self if self is other else Sum(Rows(self.amount() & other.amount()))
        if self.counts or other.counts:
            count, rest = (self, other) if self.counts else (other, self)
            plain = not (count.sided or rest.sided) and count.rows.used.meta.eq(rest.rows.used)
            return rest if plain else Sum(Rows(count.amount()), rest.amount())
        return Sum(Rows(self.rows.used), self.amount() ** 2 if self is other else self.amount() * other.amount())


@dataclass(frozen=True, eq=False)
class Events(Sum):
    """A sum of rare things, so that one of 0 is no more certain than a count of 0."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Sum):
    """A sum over the rows whose `flag` equals `flagged`. A cut-off table moves the flag itself."""

    flag: pl.Expr
    flagged: bool
    actual: bool
    """Which class its rows are of."""

    sided = True

    def amount(self) -> pl.Expr:
        return self._amount(self.rows.among(self.flag if self.flagged else ~self.flag))

    def unsided(self) -> Sum:
        """What a row adds once it is on this term's side of the threshold."""
        name = self.name if self.value is not None else "positives" if self.actual else "negatives"
        return Sum(self.rows, self.value, name=name)

    def sharing(self, column: Callable[[pl.Expr], pl.Expr]) -> Term:
        return replace(self, rows=replace(self.rows, used=column(self.rows.used)), flag=column(self.flag))

    def disjoint(self, other: Sum) -> bool:
        if not isinstance(other, Outcome):
            return False
        return self.actual != other.actual or (self.flagged != other.flagged and self.flag.meta.eq(other.flag))


@dataclass(frozen=True, eq=False)
class Seen(Streamed):
    """Whether there is any such row."""

    def aggregate(self) -> pl.Expr:
        return self.rows.used.any()

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces[0].any()


@dataclass(frozen=True, eq=False)
class Fault(Streamed):
    """The position of a guard that some row fails, or null. All guards share this one aggregate."""

    guards: list[pl.Expr] = field(default_factory=list, compare=False)

    def of_row(self) -> pl.Expr:
        """The first guard that each row fails, so a later guard need not exclude an earlier one's rows."""
        # The time that Polars takes to plan a chain of `when` grows with the square of its length.
        chains = [pl.lit(None, pl.UInt16)] * (len(self.guards) // _CHAIN + 1)
        for i, bad in reversed(list(enumerate(self.guards))):
            chains[i // _CHAIN] = pl.when(bad).then(pl.lit(i, pl.UInt16)).otherwise(chains[i // _CHAIN])
        return chains[0] if len(chains) == 1 else pl.min_horizontal(chains)

    def aggregate(self) -> pl.Expr:
        return self.of_row().min()

    def sharing(self, column: Callable[[pl.Expr], pl.Expr]) -> Term:
        return replace(self, guards=[*map(column, self.guards)])

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces[0].min()


@dataclass(frozen=True, eq=False)
class Extreme(Streamed):
    """The largest or smallest value."""

    value: pl.Expr
    largest: bool

    # It serves only to tell whether a column is constant, unless the metric says otherwise.
    smooth = True

    @property
    def adding(self) -> Adding:
        return "max" if self.largest else "min"

    def aggregate(self) -> pl.Expr:
        return self.merge([self.rows.mask(self.value)], ())

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        return pieces[0].max() if self.largest else pieces[0].min()

    def per_row(self) -> dict[str, pl.Expr]:
        return {"value": self.rows.mask(self.value)}

    def reweighed(self, inputs: Inputs) -> Reweigh:
        sign = 1 if self.largest else -1
        value = sign * _numbers(inputs["value"], np.nan)
        return lambda times: sign * np.fmax.reduce(np.where(times > 0, value, np.nan), axis=1)


@dataclass(frozen=True, eq=False)
class Comoment(Term):
    """Σ w (x − mean x)(y − mean y), with weighted means."""

    x: pl.Expr
    y: pl.Expr

    additive = smooth = True

    @property
    def streams(self) -> bool:
        return True

    def pieces(self) -> Sequence[Piece]:
        weight = Sum(self.rows).aggregate().cast(pl.Float64)
        x, y = (Sum(self.rows, value).aggregate() / weight for value in (self.x, self.y))
        return [Piece(pl.struct(weight=weight, x=x, y=y, product=self.aggregate()), "moments")]

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        return _pooled(pieces[0]).struct.field("product")

    def per_row(self) -> dict[str, pl.Expr]:
        return {"weight": Sum(self.rows).amount(), "x": self.rows.mask(self.x), "y": self.rows.mask(self.y)}

    def reweighed(self, inputs: Inputs) -> Reweigh:
        w = _numbers(inputs["weight"])
        x, y = (v - (w * v).sum() / w.sum() for v in (_numbers(inputs["x"]), _numbers(inputs["y"])))
        wx, wy, wxy = w * x, w * y, w * x * y
        return lambda times: _sums(times, wxy) - _sums(times, wx) * (_sums(times, wy) / _sums(times, w))

    def as_sum(self, mean: Callable[[Rows, pl.Expr], pl.Expr]) -> Sum:
        product = (self.x - mean(self.rows, self.x)) * (self.y - mean(self.rows, self.y))
        return Sum(self.rows, product, name=self.name)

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


def _numbers(column: pl.Series, blank: float = 0.0) -> Array:
    return column.cast(pl.Float64).fill_null(blank).to_numpy()


def _sums(times: Array, amount: Array) -> Array:
    # A matrix product could round differently with the number of threads.
    sums: Array = np.einsum("bn,n->b", times, amount)
    return sums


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
