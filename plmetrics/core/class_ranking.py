"""A rank metric of K classes, as an average of two-class ones."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import polars as pl

from plmetrics.core.class_scores import ClassScores
from plmetrics.core.plan import ratio
from plmetrics.core.ranked import Ranked, RankFormula, read_ranked, score_to_rank
from plmetrics.core.sample import Sample

MAX_PAIRED_CLASSES = 50
"""One against one sorts every ordered pair of classes."""


def over_classes(
    sample: Sample,
    classes: ClassScores,
    formula: RankFormula,
    *,
    average: str,
    paired: bool,
    descending: bool,
    native: bool,
) -> pl.Expr:
    """A class, or a pair of them, whose value is undefined takes no part in the average."""
    scores = [score_to_rank(sample, role) for role in classes.roles]
    members = classes.members
    against_rest = [Ranked(sample.rows, m, s, descending, native) for m, s in zip(members, scores, strict=True)]
    if average == "micro":
        if len({sample.columns[role].dtype for role in classes.roles}) > 1:
            scores = [score.cast(pl.Float64) for score in scores]
        first, *others = zip(members, scores, strict=True)
        return read_ranked(sample, Ranked(sample.rows, *first, descending, native, pooled=tuple(others)), formula)
    sizes = [sample.sum(among=member) for member in members]
    if not paired:
        parts = [(read_ranked(sample, term, formula), size) for term, size in zip(against_rest, sizes, strict=True)]
    elif len(members) > MAX_PAIRED_CLASSES:
        raise ValueError(f"{sample.metric}: multi_class='ovo' takes up to {MAX_PAIRED_CLASSES} classes. Use 'ovr'.")
    else:
        parts = []
        for j, k in permutations(range(len(members)), 2):
            pair = replace(against_rest[j], rows=sample.rows.among(members[j] | members[k]), few=True, formulas=[])
            parts.append((pl.when(sizes[k] > 0).then(read_ranked(sample, pair, formula)), sizes[j] + sizes[k]))
    if average == "macro":
        return pl.mean_horizontal(value for value, _ in parts)
    defined = pl.sum_horizontal(pl.when(value.is_not_null()).then(size) for value, size in parts)
    return ratio(pl.sum_horizontal(value * size for value, size in parts), defined)
