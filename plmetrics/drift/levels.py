"""Each row's bin as a number, for tables that hold the rows."""

from __future__ import annotations

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.plan import collect
from plmetrics.drift.bins import SEGMENT, Profile
from plmetrics.drift.ruler import Ruler
from plmetrics.drift.scales import ORDERED, measure
from plmetrics.kernels.groups import Array


def bin_codes(rows: pl.DataFrame, column: Column, profile: Profile) -> Array:
    """On an ordered scale, each row's bin as a row number of the profile. A row with no `SEGMENT` gets any."""
    assert profile.scale in ORDERED
    ruler = Ruler(profile, column)
    pieces = collect(rows.lazy().select(ruler.piece(pl.col(SEGMENT).fill_null(0))))
    codes: Array = ruler.bins.astype(np.int32).take(pieces.to_series().to_numpy())
    return codes


def level_codes(rows: pl.DataFrame, column: Column, profile: Profile) -> tuple[Array, list[str]]:
    """Each row's level as a position among their names. What its segment pooled, or would have, is `other`."""
    values = rows.select(measure(column, profile.scale)).to_series()
    pools = profile.bins[SEGMENT].filter(profile.where("other")).to_numpy()
    segment, kept = rows[SEGMENT].fill_null(-1).to_numpy(), profile.bins.drop_nulls("level")
    pooling = np.isin(segment, pools)
    levels = pl.Enum(pl.concat([values.filter(~pooling).unique().drop_nulls(), kept["level"]]).unique().sort())
    other = len(levels.categories)

    def coded(texts: pl.Series) -> Array:
        return texts.cast(levels, strict=False).to_physical().cast(pl.Int32).fill_null(other).to_numpy()

    codes, width = coded(values), other + 1
    if len(pools):
        known = np.isin(segment * width + codes, kept[SEGMENT].to_numpy() * width + coded(kept["level"]))
        codes = np.where(pooling & ~known, other, codes)
    return np.where(values.is_null().to_numpy(), other + 1, codes), [*levels.categories, "other", "missing"]
