"""How far labels may fall from an estimate, by simulating them. Like rows are drawn together, so size costs little."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np
import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.registry import Bounds
from plmetrics.inference import bounds
from plmetrics.inference.calibration import Isotonic, chances
from plmetrics.kernels.groups import Array

DRAWS = 200
_FINENESS = 6.0
"""Over the number of classes: the cells in each unit of the logit of a row's rank."""
_ROWS, _UNITS = "__rows", "__units"


class Noise(enum.Flag):
    """What an interval allows for."""

    LABELS = enum.auto()
    """The outcomes of these very rows, and the calibration's error."""
    ROWS = enum.auto()
    """Which rows happened to come."""


def magnitude(amount: pl.Expr) -> pl.Expr:
    """Equal for amounts that one row can stand for."""
    amount = amount.cast(pl.Float64)
    return pl.struct(sign=amount.sign(), size=amount.abs().log(2).floor())


def cells(
    rows: pl.DataFrame,
    group: str,
    apart: Sequence[pl.Expr],
    order: Sequence[pl.Expr],
    weight: str | None,
    classes: int,
    *,
    frequency: bool,
) -> pl.DataFrame:
    """The middle row of each run of like rows, with their mean weight. Runs are short where scores are extreme."""
    keys = {f"__apart{i}": key for i, key in enumerate(apart)}
    rows, parts = rows.with_columns(**keys).sort(group, *keys, *order), [group, *keys]
    rank = (pl.int_range(pl.len()) + 0.5) / pl.len()
    cell = ((rank / (1 - rank)).log() * max(_FINENESS / classes, 1)).floor().over(parts)
    mass = pl.lit(1.0) if weight is None else named(weight).cast(pl.Float64)
    own = rows.select(*parts, cell=cell, at=pl.int_range(pl.len()), mass=mass)
    mass, share = pl.col("mass"), pl.col("mass") / pl.col("mass").max()
    units = mass.sum() if frequency else share.sum() ** 2 / (share**2).sum()
    runs = own.group_by(*parts, "cell").agg(pl.col("at").median().cast(pl.Int64), mass.mean(), n=pl.len(), units=units)
    runs = runs.sort("at")
    found = rows[runs["at"]].with_columns(runs["n"].alias(_ROWS), runs["units"].round().clip(1, 1e18).alias(_UNITS))
    return found if weight is None else found.with_columns(runs["mass"].alias(weight))


class Simulation:
    """A group's draws hang on its own rows alone, so the other groups of a table never change its interval."""

    def __init__(self, curves: Sequence[Isotonic], noise: Noise) -> None:
        rng = np.random.default_rng(0)
        self.curves, self.noise, self.rates = curves, noise, [curve.plausible(DRAWS, rng) for curve in curves]

    def counts(self, cells: pl.DataFrame, scores: Array) -> Array:
        """By draw, cell and class, how many rows there are. The first draw holds the expected numbers."""
        rng, rows, units = np.random.default_rng(1), cells[_ROWS].to_numpy(), cells[_UNITS].to_numpy().astype(np.int64)
        expected, came = chances(self.curves, scores), np.tile(units, (DRAWS, 1))
        if Noise.ROWS in self.noise:
            came = rng.multinomial(units.sum(), units / units.sum(), DRAWS)
        if Noise.LABELS in self.noise:
            drawn = rng.multinomial(came, chances(self.curves, scores, self.rates).clip(0, 1))
        else:
            drawn = came[..., None] * expected
        counts: Array = np.concatenate([expected[None], drawn / units[:, None]]) * rows[:, None]
        return counts


def interval(value: Array, drawn: Array, level: float, limits: Bounds) -> tuple[Array, Array]:
    """From each group's draws. Their spread carries the interval to levels that no percentile reaches."""
    with np.errstate(all="ignore"):
        gaps = drawn[:, 1:] - drawn[:, :1]
        defined = np.isfinite(gaps)
        known = (2 * defined.sum(axis=1) >= DRAWS) & np.isfinite(value)
        gaps = np.where(known[:, None], np.where(defined, gaps, np.nan), 0.0)
        # Noise alone raises some metrics, such as a calibration error.
        centre, df = np.clip(value + np.nanmean(gaps, axis=1), *limits), defined.sum(axis=1) - 1.0
        error = {"se": np.nanstd(gaps, axis=1, ddof=1), "df": df, "df_low": df, "df_high": df}
        low, high = bounds.interval(centre, error, level, limits, "natural", never_empty=False)
        # Few rows can give the very end of the range, which that shape never reaches.
        least, most = value + np.nanquantile(gaps, [(1 - level) / 2, (1 + level) / 2], axis=1).reshape(2, -1)
        ends = np.fmin.reduce([low, least, value]), np.fmax.reduce([high, most, value])
    low, high = (np.where(known, np.clip(end, *limits), np.nan) for end in ends)
    return np.minimum(low, value), np.maximum(high, value)
