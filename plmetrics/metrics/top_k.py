"""Whether the actual class is among those with the highest scores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label, positive
from plmetrics.core.plan import bound, ratio, record
from plmetrics.core.registry import UNIT, Call, IntervalOptions, define
from plmetrics.core.sample import Sample
from plmetrics.kernels.classes import chance_in_top
from plmetrics.metrics.base.class_counts import ClassCounts
from plmetrics.metrics.base.class_scores import Scoring, as_matrix, width

_SCORES_AT_ONCE = 2**20


@define("probability", "higher", UNIT)
def top_k_accuracy(
    y_true: IntoColumn,
    y_score: IntoColumn | Sequence[IntoColumn],
    *,
    k: int,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
    labels: Iterable[Label] | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The share of rows whose actual class is among the `k` with the highest scores.

    Tied classes share the places that are left: if three tie for the last place, each counts as 1/3. That is
    the mean over all orders of the tie, so the order of the classes never matters.

    Parameters
    ----------
    y_true, y_score
        Actual labels, and scores on any scale: a list of K columns, or one List, Array or Struct column.
        A single number is the probability of the positive one of two classes.
    k
        How many classes count, from 1. With K or more, every row is right.
    weight, where
        Each row's weight, and a condition that picks the rows.
    pos_label
        The positive label. Needed for a single probability, unless labels are Boolean or 0 and 1.
    labels
        The class of each of K scores. By default their names for text labels, and 0 to K − 1 for integers.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2], "p": [[0.5, 0.3, 0.2], [0.6, 0.2, 0.2]]})
    >>> df.select(pm.top_k_accuracy("y", "p", k=2)).item()
    0.75
    """
    k, scoring = options.whole("k", k, low=1, high=2**31), Scoring.of(y_score, pos_label, labels)

    def credit(rows: pl.Series) -> pl.Series:
        """In slices, because Polars would copy all the scores to compare them with a column."""
        position, scores = rows.struct.unnest()
        parts = pl.DataFrame([position.fill_null(0), scores]).iter_slices(max(_SCORES_AT_ONCE // width(scores), 1))
        found = [pl.Series(chance_in_top(at.to_numpy(), as_matrix(part), k)) for at, part in parts]
        return pl.concat([pl.Series(dtype=pl.Float64), *found], rechunk=True)

    def value(sample: Sample) -> pl.Expr:
        if classes := scoring.classes(sample):
            position, scores = classes.position, classes.stored
        else:
            position, p = positive(sample, "y_true", scoring.pos_label).cast(pl.Int64), sample.probability("y_score")
            scores = pl.concat_arr(1 - p, p)
        if sample.trivial:
            sizes = sample.ledger.read(ClassCounts(sample.rows, position, position, pl.Int64(), None), "class_sizes")
            return sizes.list.agg(ratio(bound("tp").top_k(k).sum(), bound("tp").sum()))
        rows = record({"position": position, "scores": scores})
        return sample.mean("hits", rows.map_batches(credit, pl.Float64, is_elementwise=True)).clip(upper_bound=1.0)

    return Call({"y_true": y_true, "y_score": y_score, "weight": weight, "where": where}, value)
