"""The gains table: the rows in score order, cut into equal shares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import as_lists, per_group, sortable
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import naming
from plmetrics.core.labels import positive
from plmetrics.core.limits import require_room
from plmetrics.core.plan import ratio
from plmetrics.core.terms import Rows, Sum, Term
from plmetrics.kernels.choosing import resolution
from plmetrics.kernels.gains import at_edges, two_steps
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.ranking import captured
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Plan, count_models, per_model
from plmetrics.tables.two_classes import require_positives

MAX_BINS = 1000
_COLUMNS = 32
"""For each bin, working columns included."""
_FIELDS = ("bin", "share", "min_score", "max_score", "rows", "positives", "capture", "all_positives")


@dataclass(frozen=True, eq=False)
class Gains(Term):
    """A list with a struct of `_FIELDS` for each bin, from one sort."""

    positive: pl.Expr
    score: pl.Expr
    descending: bool
    bins: int
    models: int
    """How many such terms the table holds."""

    def aggregate(self) -> pl.Expr:
        tp, fp = (Sum(self.rows.among(side)).amount() for side in (self.positive, ~self.positive))
        dtype = pl.List(pl.Struct({f"__{name}": pl.Float64 for name in _FIELDS}))
        return per_group(self._kernel, Rows(self.rows.used), {"score": self.score, "tp": tp, "fp": fp}, dtype)

    def _kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        sizes = {"models": self.models, "groups": len(groups), "bins": self.bins}
        require_room("gains", sizes, "Use fewer groups or bins", columns=_COLUMNS, given=groups.rows * self.models)
        numbers = np.arange(1.0, self.bins + 1)
        shares = numbers / self.bins
        kernel = partial(at_edges, shares=shares, descending=self.descending)
        score = columns["score"]
        keys = sortable(score)
        first, last, *running = in_batches(kernel, groups, keys, columns["tp"].to_numpy(), columns["fp"].to_numpy())
        if pl.Series(keys[:0]).dtype != score.dtype:
            # The keys are ranks, because NumPy has no type for these scores.
            levels = np.append(np.nan, score.unique().sort().cast(pl.Float64).to_numpy())
            first, last = (levels[np.nan_to_num(ranks).astype(np.intp)] for ranks in (first, last))
        positives, negatives = (totals[:, -1] for totals in running[2:])
        total = (positives + negatives)[:, None]
        with np.errstate(all="ignore"):
            curves = (two_steps([r[:, i] for r in running], positives, negatives) for i in range(self.bins))
            capture = np.column_stack([captured(curve, share) for curve, share in zip(curves, shares, strict=True)])
            found = self._tidy(np.nan_to_num(capture) * positives[:, None], total)
            capture = found / positives[:, None]
        rows = total / self.bins
        gained = np.minimum(np.diff(found, prepend=0.0), rows)
        low, high = (last, first) if self.descending else (first, last)
        values = numbers, shares, low, high, rows, gained, capture, positives[:, None]
        flat = {
            f"__{name}": pl.Series(np.broadcast_to(value, capture.shape).flatten(), nan_to_null=True)
            for name, value in zip(_FIELDS, values, strict=True)
        }
        return as_lists(Groups(np.arange(len(groups) + 1) * self.bins), flat)

    def _tidy(self, found: Array, total: Array) -> Array:
        """Running positives without the dust of rounding: they never fall, and whole counts stay whole."""
        if self.rows.weight is None:
            whole = np.rint(found)
            found = np.where(np.abs(found - whole) <= total * resolution(np.zeros(1)), whole, found)
        return np.maximum.accumulate(found, axis=1)


def gains(data: Evaluation, y_score: Models, bins: int) -> Plan:
    label, descending, models = data.pos_label, not data.lower_is_positive, count_models(y_score)
    with naming(data.table):
        bins = options.whole("bins", bins, 1, MAX_BINS)

    def table(y_score: IntoColumn) -> Draft:
        sample = data.labelled(y_score=y_score)
        term = Gains(sample.rows, positive(sample, "y_true", label), sample.exact("y_score"), descending, bins, models)
        key = sample.ledger.key(term, "gains")
        number, share, low, high, rows, positives, capture, everyone = (pl.col(f"__{field}") for field in _FIELDS)
        columns = {
            "bin": number.cast(pl.Int64),
            "min_score": low,
            "max_score": high,
            "rows": rows,
            "positives": positives,
            "positive_rate": ratio(positives, rows),
            "lift": ratio(positives * bins, everyone),
            "cumulative_share": share,
            "cumulative_capture": capture,
            "cumulative_lift": capture / share,
        }
        require_positives(sample, label)
        return Draft.of(sample.ledger, list(columns.items()), key)

    return per_model(data, table, y_score=y_score)
