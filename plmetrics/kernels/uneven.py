"""Where a few rows carry a sum, a sample tends to lack its share of them, and so looks surer than it is."""

from __future__ import annotations

import numpy as np

from plmetrics.kernels.groups import Array

# Rows for each effective row: no allowance up to the first, and all from the second. Squared normal errors have 3.
_EVEN, _UNEVEN = 3.5, 5.0
# The heavy rows that a sample may lack, as effective rows.
_LACKING = 30.0


def unevenness(rows: Array, total: Array, squares: Array) -> Array:
    """From 0 for a sum that its rows share fairly, or of which nothing is known, to 1."""
    found: Array = np.nan_to_num(np.clip((rows * (squares / total) / total - _EVEN) / (_UNEVEN - _EVEN), 0, 1))
    return found


def lacking(seen: Array, spread: Array, rows: Array, weight: Array, squares: Array) -> Array:
    """The variance to add for heavy rows that are not in the sample.

    `seen` is Σ w²u² of the rows' influences u, and `spread` is Σ wu². If weights had nothing to do with influence,
    the variance would be `spread` at Kish's effective size. With enough effective rows, what was seen stands.
    """
    typical = squares / weight
    pooled = spread * typical
    extra = np.clip(pooled - seen, 0, pooled * _LACKING * typical / weight)
    found: Array = np.nan_to_num(unevenness(rows, weight, squares) * extra, posinf=0.0)
    return found
