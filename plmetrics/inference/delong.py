"""DeLong's variance of an AUC, or of the difference of two on the same rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, as_array, sortable, weights
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.placements import placement_variance
from plmetrics.kernels.ranking import Steps
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.ranked import Ranked, read_ranked


def applies(estimand: Estimand) -> bool:
    return estimand.definition.interval == "delong" and len(_rankings(estimand)) == len(estimand.terms)


def _rankings(estimand: Estimand) -> list[Ranked]:
    return [term for term in estimand.terms.values() if isinstance(term, Ranked)]


def standard_error(estimand: Estimand, ledger: Ledger) -> pl.Expr:
    terms = _rankings(estimand)
    low, high = estimand.definition.bounds
    # A ranking's steps rescale their weights, so they cannot tell how many rows a frequency stands for.
    weighted = estimand.rows.weight is not None or estimand.repeats is not None
    if estimand.paired or estimand.cluster is not None or weighted:
        # A model that is compared with itself has one term.
        pair = [terms[0], terms[-1]] if estimand.paired else terms
        scores = [term.score for term in pair]
        extras = estimand.repeats, estimand.cluster
        found = ledger.read(
            Placements(estimand.rows, terms[0].positive, scores, terms[0].descending, *extras), "placements"
        )
        variance, df, support = (found.struct.field(name) for name in ("variance", "df", "support"))
    else:
        # This reads the sort that the value itself comes from.
        term = replace(terms[0], formulas=[])
        variance, support = (read_ranked(ledger, term, formula) for formula in (_variance, _rarer_class))
        df = pl.lit(math.inf)
    se = pl.when(support >= 2).then(variance.sqrt() * (high - low))
    return record({"se": se, "df": df, "support": support, "low": pl.lit(None), "high": pl.lit(None)}).cast(
        STANDARD_ERROR
    )


def _rarer_class(c: Steps) -> Any:
    return c.where(c.positives < c.negatives, c.positives, c.negatives)


def _variance(c: Steps) -> Any:
    """The sample variance of each class's placements among the other, over that class's size."""
    gain, area = c.gain, (c.fp + c.fp_before) / (2 * c.each(c.negatives))
    missed = c.sum(gain * area) / c.positives
    of_positives = c.sum(gain * (area - c.each(missed)) ** 2) / c.positives
    # Each step raises the placement of the negatives after it, and by half that of those tied with it.
    before, middle, after = (tp / c.each(c.positives) for tp in (c.tp_before, c.tp_before + gain / 2, c.tp))
    raised = (c.each(c.negatives) - c.fp) * (after**2 - before**2) + (c.fp - c.fp_before) * (middle**2 - before**2)
    of_negatives = c.sum(raised) / c.negatives - (1 - missed) ** 2
    return of_positives / (c.positives - 1) + c.where(of_negatives > 1e-14, of_negatives, 0.0) / (c.negatives - 1)


@dataclass(frozen=True, eq=False)
class Placements(Computed):
    """The variance from each row's own placement, which weights, clusters and pairs all need."""

    positive: pl.Expr
    scores: Sequence[pl.Expr]
    descending: bool
    repeats: pl.Expr | None
    cluster: pl.Expr | None

    @property
    def result(self) -> pl.DataType:
        return pl.Struct(dict.fromkeys(("variance", "df", "support"), pl.Float64))

    def columns(self) -> dict[str, pl.Expr]:
        given = {"positive": self.positive, "repeats": self.repeats, "cluster": self.cluster}
        return {str(i): score for i, score in enumerate(self.scores)} | {
            k: v for k, v in given.items() if v is not None
        }

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        def run(part: Groups, *arrays: Array) -> Sequence[Array]:
            return placement_variance(part, *arrays, descending=self.descending)

        repeats = columns["repeats"].to_numpy() if "repeats" in columns else None
        cluster = None
        if "cluster" in columns:
            cluster = columns["cluster"].rank("dense").fill_null(0).to_numpy().astype(np.uint64)
        scores = [sortable(columns[str(i)]) for i in range(len(self.scores))]
        positive = as_array(columns["positive"].fill_null(False))
        found = in_batches(run, groups, positive, weights(columns), repeats, cluster, *scores)
        return pl.DataFrame(dict(zip(("variance", "df", "support"), found, strict=True)), nan_to_null=True).to_struct()
