"""Moving the threshold: any count metric's terms, summed on each side of every cut-off."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from plmetrics.core.callback import as_array, as_lists, per_group
from plmetrics.core.columns import Column
from plmetrics.core.limits import require_room
from plmetrics.core.plan import bin_index
from plmetrics.core.terms import Outcome, Piece, Rows, Sum, Term, identity
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.running import running_totals
from plmetrics.kernels.threads import in_batches

THRESHOLD = "__threshold"
_COLUMNS = 16
"""For each cut-off besides its outcomes, working columns included."""


@dataclass(frozen=True, eq=False)
class CutoffCounts(Term):
    """A list with the threshold and each outcome's total, from the strictest cut-off to the loosest.

    The cut-offs are the given `thresholds`, in that order, or else every distinct score. With `start`,
    a cut-off that flags nothing comes first.
    """

    score: Column
    descending: bool
    outcomes: dict[str, Outcome]
    """By their keys in the ledger."""
    thresholds: tuple[float, ...] | None = None
    start: bool = False
    models: int = 1
    """How many such terms the table holds."""

    @property
    def keys(self) -> Mapping[str, pl.Expr] | None:
        return None if self.thresholds is None else {"bin": self._bin()}

    def _edges(self) -> pl.Series:
        """The thresholds as the scores meet them. Two may become one in a narrow float."""
        dtype = self.score.dtype
        if dtype.is_integer():
            # Floats would merge large integers. The nearest whole number on the flagged side flags the same rows.
            whole = math.ceil if self.descending else math.floor
            edges = [whole(min(max(t, -(2**64)), 2**64)) for t in self.thresholds or ()]
            narrow = dtype != pl.UInt64 and all(abs(edge) < 2**63 for edge in edges)
            return pl.Series(edges, dtype=pl.Int64 if narrow else pl.Int128)
        return pl.Series(self.thresholds, dtype=pl.Float64).cast(dtype if dtype.is_float() else pl.Float64) + 0.0

    def _bin(self) -> pl.Expr:
        edges = self._edges().unique().sort()
        return bin_index(self.score.expr.cast(edges.dtype), edges, right_closed=not self.descending)

    @cached_property
    def _amounts(self) -> tuple[dict[str, Sum], list[int]]:
        """The distinct amounts, and which is each outcome's. TP and FN, for one, are two sides of the same."""
        distinct = {identity(outcome.unsided()): outcome.unsided() for outcome in self.outcomes.values()}
        places = [list(distinct).index(identity(outcome.unsided())) for outcome in self.outcomes.values()]
        return {str(i): amount for i, amount in enumerate(distinct.values())}, places

    def pieces(self) -> Sequence[Piece]:
        amounts, places = self._amounts
        owners = [[key for key, place in zip(self.outcomes, places, strict=True) if place == int(i)] for i in amounts]
        return [Piece(one.aggregate(), name=one.name, of=of) for one, of in zip(amounts.values(), owners, strict=True)]

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        columns = dict(zip(self._amounts[0], pieces, strict=True))
        return per_group(self._at_thresholds, Rows(keys[0].is_not_null()), {"bin": keys[0], **columns}, self._result)

    def aggregate(self) -> pl.Expr:
        amounts = {name: amount.amount() for name, amount in self._amounts[0].items()}
        rows = Rows(self.rows.used)
        if self.thresholds is None:
            return per_group(self._at_scores, rows, {"score": self.score.expr, **amounts}, self._result)
        return per_group(self._at_thresholds, rows, {"bin": self._bin(), **amounts}, self._result)

    @property
    def _result(self) -> pl.DataType:
        totals = {n: pl.Int64 if o.counts else pl.Float64 for n, o in self.outcomes.items()}
        return pl.List(pl.Struct({THRESHOLD: pl.Float64, **totals}))

    def _at_scores(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        amounts, places = self._amounts
        sides = [(place, outcome.flagged) for place, outcome in zip(places, self.outcomes.values(), strict=True)]
        kernel = partial(running_totals, sides=sides, descending=self.descending, start=self.start)
        arrays = [as_array(columns[name]) for name in ("score", *amounts)]
        lengths, thresholds, *totals = in_batches(kernel, groups, *arrays)
        return as_lists(
            Groups.of_lengths(lengths),
            {THRESHOLD: thresholds, **dict(zip(self.outcomes, totals, strict=True))},
        )

    def _at_thresholds(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        given = self._edges()
        sizes = {"models": self.models, "groups": len(groups), "thresholds": len(given)}
        cure, width = "Use fewer groups or thresholds", _COLUMNS + len(self.outcomes)
        require_room("cutoffs", sizes, cure, columns=width, given=groups.rows * self.models)
        edges = given.unique().sort()
        places = edges.search_sorted(given).to_numpy().astype(np.intp)
        cell = groups.ids(), columns["bin"].to_numpy()
        out: dict[str, Array] = {THRESHOLD: np.tile(np.array(self.thresholds, dtype=np.float64), len(groups))}
        for (name, outcome), amount in zip(self.outcomes.items(), self._amounts[1], strict=True):
            bins = np.zeros((len(groups), len(edges) + 1), dtype=np.int64 if outcome.counts else np.float64)
            np.add.at(bins, cell, columns[str(amount)].to_numpy())
            if outcome.flagged == self.descending:
                out[name] = np.cumsum(bins[:, ::-1], axis=1)[:, len(edges) - 1 - places].ravel()
            else:
                out[name] = np.cumsum(bins, axis=1)[:, places].ravel()
        return as_lists(Groups(np.arange(len(groups) + 1) * len(given)), out)
