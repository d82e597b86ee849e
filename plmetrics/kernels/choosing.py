"""Narrowing each group's candidates down to one, without letting rounding decide."""

from __future__ import annotations

import numpy as np

from plmetrics.kernels.groups import Array, Groups

_EPSILON = 2.0**-52
_COARSEST = 1e-9


def resolution(additions: Array) -> Array:
    """The relative error that so many rounded additions, and a short formula after them, can leave."""
    error: Array = np.minimum((additions + 16) * _EPSILON, _COARSEST)
    return error


def highest(groups: Groups, values: Array, among: Array) -> Array:
    """Each group's highest value `among` its rows, or NaN if it has none. No group may be empty."""
    top: Array = np.fmax.reduceat(np.where(among, values, np.nan), groups.starts)
    return top


def reaching(values: Array, floor: Array | float, slack: Array) -> Array:
    """Whether each value is at least `floor`, but for `slack`. NaN never is."""
    reached: Array = values + slack >= floor
    return reached


def leading(groups: Groups, values: Array, slack: Array, among: Array) -> Array:
    """The rows `among` those of each group that tie for the highest value."""
    tied: Array = among & reaching(values, groups.each(highest(groups, values, among)), slack)
    return tied


def first(groups: Groups, among: Array) -> Array:
    """The position in each group of its first row `among` them, or -1."""
    rows = np.flatnonzero(among)
    left = groups.take(rows)
    filled = left.lengths > 0
    positions = np.full(len(groups), -1)
    positions[filled] = rows[left.starts] - groups.offsets[:-1][filled]
    return positions
