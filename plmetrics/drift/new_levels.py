"""Telling levels that the reference never had from the rare ones that it pooled.

A reference remembers its pooled levels. Rows of those are `other`, and any others are `new`. Healthy data has new
levels too, as often as a row of the reference is the only one of its level (Good and Turing). So those rows are the
reference's own `new`, and the two bins count as one unless the current share of `new` is clearly larger.
"""

from __future__ import annotations

import math

import polars as pl

# A column remembers this many levels in all its segments together, and each segment within these bounds.
_IN_ALL, _FEWEST, _MOST = 200_000, 200, 20_000
_STANDARD_ERRORS = 4
# A share that is estimated from lone rows has up to this many times the usual variance.
_NOISIER = 3
FEWEST_ROWS = _NOISIER * (_STANDARD_ERRORS / math.pi) ** 2
"""Against fewer reference rows no share is clearly more, so there is nothing to remember."""


def room(segments: int) -> int:
    """How many pooled levels each segment remembers."""
    return min(max(_IN_ALL // segments, _FEWEST), _MOST)


def clearly_more(share: pl.Expr, size: pl.Expr, reference: pl.Expr, reference_size: pl.Expr) -> pl.Expr:
    """Whether the share of `new` is above the reference's by more than chance, given the effective sizes."""
    # On this scale a share has the variance 1 / size.
    now, then = (2 * part.clip(0, 1).sqrt().arcsin() for part in (share, reference))
    return (now - then > _STANDARD_ERRORS * (1 / size + _NOISIER / reference_size).sqrt()).fill_null(False)
