"""Fewer points that draw the same line."""

from __future__ import annotations

import heapq
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

STRIP = 0.5
TOLERANCE = 0.25
"""In pixels. With the width of a strip, it bounds how far the thinned line strays."""


def outline(x: Floats, y: Floats, strip: float) -> Indices:
    """The first, last, lowest and highest point in each upright strip. `x` must not decrease."""
    if len(x) < 3:
        return np.arange(len(x))
    edges = np.unique([0, *np.searchsorted(x, np.arange(x[0], x[-1] + strip, strip)), len(x)])
    return np.unique([(a, a + y[a:b].argmin(), a + y[a:b].argmax(), b - 1) for a, b in pairwise(edges)])


def corners(x: Floats, y: Floats, limit: int) -> tuple[Indices, float]:
    """At most `limit` points by Douglas-Peucker, and how far the farthest other point is from their line."""
    points = x + 1j * y
    kept, spans = {0, len(x) - 1}, list[tuple[float, int, int, int]]()

    def add(a: int, b: int) -> None:
        if b - a > 1:
            inner, chord = points[a + 1 : b] - points[a], points[b] - points[a]
            along = np.clip((inner / chord).real, 0, 1) if chord else 0
            distance = np.abs(inner - along * chord)
            heapq.heappush(spans, (-float(distance.max()), a, a + 1 + int(distance.argmax()), b))

    add(0, len(x) - 1)
    while spans and -spans[0][0] > TOLERANCE and len(kept) < limit:
        _, a, corner, b = heapq.heappop(spans)
        kept.add(corner)
        add(a, corner)
        add(corner, b)
    return np.array(sorted(kept)), -spans[0][0] if spans else 0.0


def thin(
    x: Floats, y: Floats, pixel: tuple[float, float], limit: int, *, steps: bool = False
) -> tuple[Floats, Floats, float]:
    """The line in at most `limit` points, and a bound in pixels on how far it strays.

    `pixel` is a pixel's size on each axis. With `steps`, each y holds from the x before it.
    """
    kept = outline(x, y, STRIP * pixel[0])
    x, y = x[kept], y[kept]
    if steps:
        x, y = np.repeat(x, 2)[:-1], np.repeat(y, 2)[1:]
    kept, error = corners(x / pixel[0], y / pixel[1], limit)
    return x[kept], y[kept], error + STRIP
