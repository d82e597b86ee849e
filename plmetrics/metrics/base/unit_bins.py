"""The option `strategy`, and the equal-width bins of probabilities."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.kernels.binning import as_stored, edge
from plmetrics.kernels.groups import Array

Strategy: TypeAlias = Literal["uniform", "quantile"]


def check_strategy(option: str, value: Strategy) -> Strategy:
    return options.one_of(option, value, ("uniform", "quantile"))


def stored_bits(*dtypes: object) -> int:
    """The width of the narrowest float among these dtypes or inside them, or 64."""

    def bits(dtype: object) -> int:
        if isinstance(dtype, pl.List | pl.Array):
            return bits(dtype.inner)
        if isinstance(dtype, pl.Struct):
            return stored_bits(*(field.dtype for field in dtype.fields))
        return 16 if dtype == pl.Float16 else 32 if dtype == pl.Float32 else 64

    return min(map(bits, dtypes), default=64)


def unit_edges(bins: int, bits: int = 64) -> Array:
    """The edges k / bins from 0 to 1, as floats of that width hold them."""
    return as_stored(edge(np.arange(bins + 1), 0.0, 1.0, bins), bits)
