"""Each row's influence on a rank metric, and the variance that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import in_order, order, ordinal
from plmetrics.kernels.ranking import ArraySteps, Steps, near_one
from plmetrics.kernels.threads import parallel_map
from plmetrics.kernels.uneven import lacking

Influence: TypeAlias = Callable[[Steps], tuple[Any, Any]]
"""Per step: how the metric moves with a unit of weight on a positive of that score, and on a negative."""

SIZES = ("df", "positives", "negatives", "outweighed")
"""Classes count rows or clusters. `outweighed` counts the positives by a negative's weight, if that is more."""


def on_area(c: Steps) -> tuple[Any, Any]:
    """A row's placement among the other class, about the mean of its own."""

    def centred(mass: Any, total: Any, placement: Any) -> Any:
        deviation = placement - c.each(c.sum(mass * placement) / c.sum(mass))
        # A perfect or a constant score must give no rounding dust.
        return c.where(abs(deviation) < 1e-13, 0.0, deviation) / c.each(total)

    negatives_ahead = (c.fp + c.fp_before) / (2 * c.each(c.negatives))
    positives_ahead = (c.tp + c.tp_before) / (2 * c.each(c.positives))
    return -centred(c.gain, c.positives, negatives_ahead), centred(c.fp - c.fp_before, c.negatives, positives_ahead)


def on_precision(c: Steps) -> tuple[Any, Any]:
    """A row changes the precision of every positive at or below it, and a positive adds its own to the average."""
    share, flagged = c.gain / c.each(c.positives), c.tp + c.fp
    precision = c.tp / flagged
    average = c.sum(share * precision)
    up, down = c.onwards(share * (c.fp / flagged) / flagged), c.onwards(share * precision / flagged)
    deviation = precision - c.each(average)
    return c.where(abs(deviation) < 1e-13, 0.0, deviation) / c.each(c.positives) + up, -down


def variances(
    groups: Groups,
    positive: Array,
    weight: Array | None,
    repeats: Array | None,
    cluster: Array | None,
    *scores: Array,
    descending: bool,
    influences: Sequence[Influence],
) -> list[Array]:
    """Per group: the `SIZES`, then for each metric its variance and what uneven weights may be `lacking`.

    With two scores it is that of the difference. `weight` is a sampling weight, `repeats` a frequency, and at most
    one is given.
    """
    mass = near_one(groups, weight) if weight is not None else np.ones(groups.rows) if repeats is None else repeats
    signed = np.where(positive, mass, -mass)
    found = parallel_map(lambda s: _of_rows(groups, s, signed, descending, influences), scores, rows=groups.rows)
    if len(scores) == 1 and cluster is None:
        ((_, signed, effects),) = found
        positive, mass = signed > 0, np.abs(signed)
    else:
        effects = np.zeros((len(influences), groups.rows))
        for sign, (rows, _, in_score_order) in zip((1, -1), found, strict=False):
            for effect, own in zip(effects, in_score_order, strict=True):
                effect[rows] += sign * own
    sides = positive, ~positive
    counts = [groups.sum(side if repeats is None else side * mass).astype(np.float64) for side in sides]
    masses = [] if weight is None else [side * mass for side in sides]
    totals = [(n, groups.sum(own), groups.sum(own * own)) for n, own in zip(counts, masses, strict=False)]
    relative = np.fmin(totals[0][1] / counts[0] / (totals[1][1] / counts[1]), 1.0) if totals else 1.0
    df, units = np.full(len(groups), np.inf), counts
    if cluster is not None:
        rows = order(cluster, groups)
        members = groups.runs(cluster.take(rows))
        clusters = groups.take(members.starts)
        df, units = clusters.lengths - 1.0, [clusters.sum(members.max(side.take(rows))) * 1.0 for side in sides]
    results = [df, *units, units[0] * relative]
    for effect in effects:
        spread = mass * effect * effect
        seen = [groups.sum((spread if repeats is not None else spread * mass) * side) for side in sides]
        if cluster is None:
            variance = np.where(np.equal(seen, 0), 0.0, np.multiply(seen, counts) / np.subtract(counts, 1)).sum(axis=0)
        else:
            variance = clusters.sum(members.sum((mass * effect).take(rows)) ** 2) * (df + 1) / df
        more = (lacking(own, groups.sum(spread * s), *sums) for own, s, sums in zip(seen, sides, totals, strict=False))
        results += [variance, sum(more, np.zeros(len(groups)))]
    return results


def _of_rows(
    groups: Groups, score: Array, signed: Array, descending: bool, influences: Sequence[Influence]
) -> tuple[Array, Array, Any]:
    """In score order: the row numbers, their signed weights, and each influence of a unit of that weight."""
    parts = in_order(ordinal(score, descending=descending), groups, lambda _, r, fresh: (r, signed.take(r), fresh))
    rows, signed, fresh = (np.concatenate(column) for column in zip(*parts, strict=True))
    tp, fp = (groups.cumsum(np.maximum(sign * signed, 0)) for sign in (1, -1))
    ties, steps = None if fresh.all() else Groups.of_edges(fresh), groups
    if ties is not None:
        tp, fp, steps = tp[ties.offsets[1:] - 1], fp[ties.offsets[1:] - 1], groups.take(ties.starts)
    curve = ArraySteps(steps, tp, fp, steps.previous(tp), steps.previous(fp), steps.last(tp), steps.last(fp))
    each = (influence(curve) for influence in influences)
    return rows, signed, [np.where(signed > 0, *(pair if ties is None else map(ties.each, pair))) for pair in each]
