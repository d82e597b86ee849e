"""Each row's influence on an AUC, and the variance that follows from it."""

from __future__ import annotations

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import in_order, order, ordinal
from plmetrics.kernels.ranking import near_one
from plmetrics.kernels.threads import parallel_map


def placement_variance(
    groups: Groups,
    positive: Array,
    weight: Array | None,
    repeats: Array | None,
    cluster: Array | None,
    *scores: Array,
    descending: bool,
) -> tuple[Array, Array, Array]:
    """Per group: the variance of the AUC, or of the second minus the first; its degrees of freedom; and the
    units in the rarer class. `weight` is a sampling weight, `repeats` a frequency, and at most one is given.
    """
    mass = near_one(groups, weight) if weight is not None else np.ones(groups.rows) if repeats is None else repeats
    signed = np.where(positive, mass, -mass)
    found = parallel_map(lambda s: _influence(groups, s, signed, descending), scores, rows=groups.rows)
    if len(scores) == 1 and cluster is None:
        ((_, signed, influence),) = found
        positive, mass = signed > 0, np.abs(signed)
    else:
        influence = np.zeros(groups.rows)
        for sign, (rows, _, sorted_influence) in zip((1, -1), found, strict=False):
            influence[rows] += sign * sorted_influence
    if cluster is not None:
        rows = order(cluster, groups)
        members = groups.runs(cluster.take(rows))
        clusters = groups.take(members.starts)
        count = clusters.lengths.astype(np.float64)
        squares = clusters.sum(members.sum(influence.take(rows)) ** 2)
        sides = [clusters.sum(members.max(side.take(rows))) for side in (positive, ~positive)]
        return squares * count / (count - 1), count - 1, np.minimum(*sides).astype(np.float64)
    squares = influence**2 if repeats is None else influence**2 / mass
    sizes = [groups.sum(side if repeats is None else side * mass) for side in (positive, ~positive)]
    variances = [groups.sum(squares * side) * m / (m - 1) for side, m in zip((positive, ~positive), sizes, strict=True)]
    return variances[0] + variances[1], np.full(len(groups), np.inf), np.minimum(*sizes).astype(np.float64)


def _influence(groups: Groups, score: Array, signed: Array, descending: bool) -> tuple[Array, Array, Array]:
    """In score order: the row numbers, their signed weights, and what each adds to the AUC's error."""
    parts = in_order(ordinal(score, descending=descending), groups, lambda _, r, fresh: (r, signed.take(r), fresh))
    rows, signed, fresh = (np.concatenate(column) for column in zip(*parts, strict=True))
    ties = None if fresh.all() else Groups.of_edges(fresh)

    def ahead(mass: Array) -> tuple[Array, Array]:
        """Each row's share of its class, and the share of that class ahead of each row, ties counting half."""
        running = groups.cumsum(mass)
        total = groups.each(groups.max(running))
        if ties is not None:
            running = ties.each((running[ties.offsets[1:] - 1] + groups.previous(running)[ties.starts]) / 2)
        return mass / total, running / total

    (gains, positives_ahead), (losses, negatives_ahead) = parallel_map(
        lambda sign: ahead(np.maximum(sign * signed, 0)), (1, -1), rows=groups.rows
    )
    # Each class is centred on its own mean, so a perfect or a constant score gives no rounding dust.
    influence = np.zeros(groups.rows)
    for share, placement, sign in ((gains, negatives_ahead, -1), (losses, positives_ahead, 1)):
        deviation = placement - groups.each(groups.sum(share * placement) / groups.sum(share))
        deviation[np.abs(deviation) < 1e-13] = 0
        influence += sign * share * deviation
    return rows, signed, influence
