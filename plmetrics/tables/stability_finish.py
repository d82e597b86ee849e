"""From counts to the two stability tables. Nothing here sees a row of data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.limits import has_room
from plmetrics.core.plan import ratio
from plmetrics.drift.bins import BIN_CELLS, BIN_COUNTS, FEWER_BINS, KIND, SEGMENT, Profile, contribution, stacked
from plmetrics.drift.distances import ON_BINS
from plmetrics.drift.new_levels import clearly_more
from plmetrics.drift.scales import ORDERED, written
from plmetrics.inference.homogeneity import chance
from plmetrics.metrics.drift import stability_band

_FROZEN = {name: f"{name}_reference" for name in BIN_COUNTS}


@dataclass(frozen=True, eq=False)
class Finish:
    """What a table needs besides the counts, which may be those of several parts laid end to end."""

    table: str
    keys: Sequence[str]
    profiles: Mapping[str, Profile]
    columns: int
    """How many the table has. `profiles` are those of this pass."""
    epsilon: float
    weighted: bool
    frequency: bool = False
    measures: Sequence[str] = ()
    """Those that need the rows are left null."""

    def summary(self, counts: pl.LazyFrame) -> pl.LazyFrame:
        """A row per group and column."""
        # Sparse bins are pooled with their neighbours, so their order matters.
        sums = self._paired(counts).sort("kind_order", "level", "bin").group_by(*self.keys, "column")
        bins = pl.struct(
            "weight",
            "weight_reference",
            "squares",
            "squares_reference",
            kept=pl.col("kind").eq_missing("level") & (pl.col("n_reference") > 0),
            other=pl.col("kind").eq_missing("other"),
        )
        shares = pl.col("share"), pl.col("share_reference")
        more = {name: ON_BINS[name](*shares) if name in ON_BINS else pl.lit(None, pl.Float64) for name in self.measures}
        table = sums.agg(pl.col("n", "n_reference", "weight", "contribution").sum(), bins=bins, **more)
        table = table.with_columns(chance=chance(pl.col("bins"), self.epsilon, frequency=self.frequency))
        compared = pl.col("n_reference") > 0
        table = table.with_columns(stability_index=pl.when(compared & (pl.col("n") > 0)).then("contribution"))
        return table.sort(*self.keys, "column").select(
            *self.keys,
            self._name(),
            "n",
            "n_reference",
            "stability_index",
            stability_band("stability_index").alias("band"),
            pl.col("chance").struct.field("p_value", "expected_index"),
            *([pl.col("weight").alias("weight_sum")] if self.weighted else []),
            *(pl.when(pl.col("stability_index").is_not_null()).then(name) for name in self.measures),
        )

    def bins(self, counts: pl.LazyFrame) -> pl.LazyFrame:
        """A row per group, column and bin. A group with no reference has one row, with no bin."""
        kind = pl.col("kind")
        labels = pl.concat(labelled(profile, i) for i, profile in enumerate(self.profiles.values()))
        table = self._paired(counts).join(labels, on=["column", "bin"], how="left")
        occupied = (pl.col("n") > 0) | (pl.col("n_reference") > 0)
        table = table.filter(occupied | (kind == "range") | pl.col("share_reference").is_null())
        return table.sort(*self.keys, "column", "kind_order", "level", "bin").select(
            *self.keys,
            self._name(),
            pl.coalesce("label", "level").alias("bin"),
            kind.cast(pl.String),
            "lower",
            "upper",
            "n",
            "n_reference",
            "share",
            "share_reference",
            "contribution",
        )

    def _paired(self, counts: pl.LazyFrame) -> pl.LazyFrame:
        """Both sides' sums and shares in every bin that either has."""
        frozen = stacked(list(self.profiles.values())).lazy()
        expected = frozen.select(SEGMENT, "column", "bin", *(pl.col(a).alias(b) for a, b in _FROZEN.items()))
        if self.keys:
            counts = counts.cache()
            groups = counts.select(*self.keys, SEGMENT).unique()
            sizes: dict[str, pl.Expr | int] = {"groups": pl.len(), "bins": self._bins_a_group()}
            groups = groups.filter(has_room(self.table, sizes, FEWER_BINS, columns=BIN_CELLS))
            expected = groups.join(expected, on=SEGMENT)
        sides = [counts, expected]
        if empty := [i for i, profile in enumerate(self.profiles.values()) if not (self.keys or profile.bins.height)]:
            # Without keys a column has a row even if both sides are empty.
            sides.append(pl.LazyFrame({"column": empty}))
        group = [*self.keys, "column"]
        sums = (
            pl.concat(sides, how="diagonal")
            .group_by(*group, "bin", "level")
            .agg(pl.col(*BIN_COUNTS, *_FROZEN.values()).sum())
        )
        kinds = frozen.select("column", "bin", "kind", known="level")
        if any(profile.remembered.height for profile in self.profiles.values()):
            sums = _new_as_other(sums, kinds, group)
        kind = pl.when(pl.col("level").is_not_null()).then(pl.lit("level", KIND)).otherwise("kind")
        share, reference = (ratio(pl.col(w), pl.col(w).sum().over(group)) for w in ("weight", "weight_reference"))
        return (
            sums.join(kinds, on=["column", "bin"], how="left")
            .with_columns(kind=kind, level=pl.coalesce("level", "known"), share=share, share_reference=reference)
            .with_columns(
                contribution=contribution(pl.col("share"), pl.col("share_reference"), self.epsilon),
                kind_order=pl.col("kind").to_physical().clip(lower_bound=1),
            )
        )

    def _bins_a_group(self) -> int:
        """The bins of all the columns in a segment of average size, if the other passes are like this one."""
        filled = [profile.bins for profile in self.profiles.values() if profile.bins.height]
        own = sum(bins.height / (bins[SEGMENT][-1] + 1) for bins in filled)
        return round(own * self.columns / len(self.profiles))

    def _name(self) -> pl.Expr:
        return pl.col("column").replace_strict(dict(enumerate(self.profiles)), return_dtype=pl.String)


def _new_as_other(sums: pl.LazyFrame, kinds: pl.LazyFrame, group: Sequence[str]) -> pl.LazyFrame:
    """The sums, with `new` added to `other`, the bin before it, unless it has clearly grown."""
    sides = []
    for weight, squares in (("weight", "squares"), (_FROZEN["weight"], _FROZEN["squares"])):
        total = pl.col(weight).sum().over(group)
        sides += [ratio(pl.col(weight), total), total**2 / pl.col(squares).sum().over(group)]
    joins = pl.col("kind").eq_missing("new") & ~clearly_more(*sides)
    sums = sums.join(kinds, on=["column", "bin"], how="left").with_columns(pl.col("bin") - joins.cast(pl.Int64))
    return sums.group_by(*group, "bin", "level").agg(pl.col(*BIN_COUNTS, *_FROZEN.values()).sum())


def labelled(profile: Profile, position: int) -> pl.LazyFrame:
    """Each bin's ends, and its label unless it is a level."""
    kind, upper = pl.col("kind"), pl.col("value")
    below = pl.when(kind.shift().is_in(["range", "point"])).then(upper.shift()).otherwise(float("-inf"))
    lower = pl.when(kind == "range").then(below).otherwise(upper)
    label: pl.Expr = pl.when(kind.is_in(["other", "new", "missing"])).then(kind.cast(pl.String))
    if profile.scale in ORDERED:
        low, high = written(lower, profile.scale, profile.bits), written(upper, profile.scale, profile.bits)
        end = pl.when((kind.shift(-1) == "point") | upper.is_infinite()).then(pl.lit(")")).otherwise(pl.lit("]"))
        span = pl.when(kind == "range").then(pl.format("({}, {}{}", low, high, end))
        label = pl.coalesce(label, span, high)
    bins = stacked([profile]).lazy()
    return bins.select(pl.lit(position, pl.Int64).alias("column"), "bin", label=label, lower=lower, upper=upper)
