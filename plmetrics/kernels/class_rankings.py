"""The two-class rankings that a matrix of class scores holds."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Literal, TypeAlias

import numpy as np

from plmetrics.kernels.groups import Array

Scheme: TypeAlias = Literal["ovr", "ovo", "micro"]


def rankings(scheme: Scheme, position: Array, scores: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each ranking: its ascending row numbers, their scores, and which of them are positive.

    `position` is the column of `scores` that belongs to each row's actual class.
    """
    rows, classes = np.arange(len(scores)), range(scores.shape[1])
    if scheme == "micro":
        yield rows.repeat(len(classes)), scores.ravel(), (position[:, None] == np.array(classes)).ravel()
    elif scheme == "ovr":
        for j in classes:
            yield rows, np.ascontiguousarray(scores[:, j]), position == j
    else:
        members = [position == j for j in classes]
        for j, k in permutations(classes, 2):
            pair = np.flatnonzero(members[j] | members[k])
            yield pair, scores[pair, j], members[j][pair]
