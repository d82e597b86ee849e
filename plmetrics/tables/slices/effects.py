"""How much each row moves a metric, found by re-weighting its own formula.

The mean effect of some rows is roughly their metric minus that of all rows. It only guides the search.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from plmetrics.inference.estimand import Estimand
from plmetrics.inference.reweighing import Layout, Reweighed
from plmetrics.kernels.groups import Array

_KINDS = 256
_STEPS = 48
"""The most quantiles of one number."""
_SAMPLE = 64
"""This many rows stand for their kind."""
_CHANGE = 0.25


def effects(estimand: Estimand, rows: pl.DataFrame) -> tuple[float, Array]:
    """The metric, and each row's effect. The rows are in random order.

    Rows that are alike in what the terms read are of one kind, and share their effect per unit of weight.
    """
    layout = Layout(estimand, None)
    table = rows.with_columns(**layout.columns).select(list(layout.columns))
    weight = table["sampling"].to_numpy() if "sampling" in table.columns else np.ones(rows.height)
    weight = weight / weight.max()
    read = dict.fromkeys(name for own in layout.roles.values() for role, name in own.items() if role != "weight")
    kind = _kinds(table.select(list(read)))
    mass, order = np.bincount(kind, weight), np.argsort(kind, kind="stable")
    chosen = order[np.arange(len(kind)) - np.searchsorted(kind[order], kind[order]) < _SAMPLE]
    own, count = kind[chosen], len(mass)
    times = (mass / np.bincount(own, weight[chosen]))[own]
    sample = Reweighed(layout, table[chosen])

    def under(factors: Array) -> Array:
        """The metric with each kind's weight multiplied by its factor in turn."""

        def block(_: int, which: range) -> tuple[Array, Array]:
            changed = np.array(which)[:, None]
            return times * np.where(own == changed, factors[changed], 1.0), np.ones(len(which))

        return sample.values(len(factors), block)

    value = float(under(np.ones(1))[0])
    slope = (under(np.full(count, 1 + _CHANGE)) - under(np.full(count, 1 - _CHANGE))) / (2 * _CHANGE * mass)
    if not np.any(np.abs(slope) > 0):
        # A median of tied values moves only under a large change.
        slope = (under(1 + mass.sum() / mass) - value) / mass.sum()
    effect = np.where(np.isfinite(slope), slope, 0.0)[kind] * weight * len(kind)
    return value, effect - effect.sum() * weight / weight.sum()


def _kinds(table: pl.DataFrame) -> Array:
    """Rows that share their labels and, among those, the quantile of each number. The rarest kinds are pooled."""
    columns: list[pl.Series] = []
    for column in table:
        if isinstance(column.dtype, pl.Array | pl.List):
            # Of a score for each class, the top class stands for all.
            column = column.cast(pl.List(pl.Float64)).list.arg_max()
        if not any(column.equals(other) for other in columns):
            columns.append(column)
    numbers = [one for one in columns if one.dtype.is_numeric() and one.head(10_000).n_unique() > _STEPS]
    labels = [one for one in columns if not any(one is number for number in numbers)]
    kind = pl.DataFrame(labels).to_struct().rank("dense") if labels else pl.zeros(table.height, pl.UInt32, eager=True)
    steps = int(np.clip((_KINDS / kind.n_unique()) ** (1 / max(len(numbers), 1)), 2, _STEPS))
    for number in numbers:
        step = (pl.col("x").rank("min").cast(pl.Int64) - 1) * steps // pl.len()
        finer = pl.col("kind").cast(pl.Int64) * (steps + 1) + step.over("kind").fill_null(steps)
        kind = pl.DataFrame({"kind": kind, "x": number}).select(finer.rank("dense")).to_series()
    codes = kind.to_numpy()
    place = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    found: Array = np.minimum(place, _KINDS).astype(np.uint16)[codes]
    return found
