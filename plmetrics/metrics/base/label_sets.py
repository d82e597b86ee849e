"""A set of labels for each row, as List columns of actual and predicted labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plmetrics.core.callback import weights
from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongType, WrongValue, opt, tab
from plmetrics.core.labels import alike, is_text, label_series
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import ratio
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Inputs, Rows
from plmetrics.kernels.classes import label_counts
from plmetrics.kernels.groups import Array, Groups
from plmetrics.metrics.base.class_counts import ClassCounts, Counts
from plmetrics.metrics.base.predictions import Predictions

_ROLES = ("y_true", "y_pred")
_FLAGS = (
    "List each row's labels. For a flag for each label, use list.eval((pl.element() == 1).arg_true()); for scores, "
    "compare with a threshold instead."
)


@dataclass(frozen=True, eq=False)
class LabelCounts(ClassCounts):
    """The same list, where `actual` and `predicted` are lists of distinct labels."""

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        pair = columns["actual"], columns["predicted"]
        levels, codes = self.coded(groups, [side.explode(empty_as_null=False, keep_nulls=False) for side in pair])
        rows = [np.arange(groups.rows).repeat(side.list.len().fill_null(0).to_numpy()) for side in pair]
        found = label_counts(groups, rows, codes, weights(columns), classes=len(levels), declared=bool(self.labels))
        return self.listed(levels, *found)

    def support(self, inputs: Inputs, class_sizes: Callable[[pl.Series], Array]) -> float:
        """The harmonic mean of the labels' sizes, counting units that have the same set only once."""
        sets = inputs["actual"]
        sizes = class_sizes(sets.rank("dense"))
        held = sets.drop_nulls().unique().sort().to_frame("label").with_columns(size=pl.Series(sizes))
        each = held.explode("label", empty_as_null=False).group_by("label").agg(pl.sum("size"))["size"].to_numpy()
        return float(len(each) ** 2 / (1 / each).sum()) if len(each) else float(sizes.sum())


def as_sets(p: Predictions, *, by_label: bool) -> Predictions:
    """The predictions as label sets, if both are lists. `by_label` is for a formula of each label's counts."""
    columns = p.sample.columns
    lists = all(role in columns and isinstance(columns[role].dtype, pl.List | pl.Array) for role in _ROLES)
    return LabelSets(p, by_label) if lists else p


class LabelSets(Predictions):
    """Each label is a class against the rest. A row is right only if its whole set is."""

    def __init__(self, p: Predictions, by_label: bool) -> None:
        super().__init__(p.sample, p.decision)
        self.by_label, sample = by_label, p.sample
        if p.decision.binary:
            raise WrongType(
                f"{sample.metric}: {sample.columns['y_true'].title} has a list of labels for each row, so there is no "
                "one positive class.",
                f"Use {tab('multilabel')}, or pass {opt('average')} without {opt('threshold')} or {opt('pos_label')}.",
            )
        if sample.trivial:
            raise WrongValue(f"{sample.metric}: lists of labels have no baseline.", f"Leave {opt('baseline')} out.")

    @cached_property
    def sets(self) -> list[Column]:
        """The two lists, sorted and without repeats. Their `dtype` is that of a label."""
        sample, lists = self.sample, {role: self._list(role) for role in _ROLES}
        # The rules for single labels settle the common dtype.
        single = Sample(sample.metric, lists, Ledger())
        dtype = alike(single, self.decision.labels)[0].dtype
        dtype = pl.String() if is_text(dtype) else pl.Int64() if dtype == pl.Null else dtype
        if dtype.is_integer() and self.decision.labels is None:
            both = [column.expr.cast(pl.List(dtype), strict=False).list for column in lists.values()]
            beyond = sample.seen("beyond", pl.any_horizontal((one.min() < 0) | (one.max() > 1) for one in both))
            varied = sample.seen("varied", (both[0].len() != both[1].len()) | (both[0].len() < 2))
            long = sample.seen("repeats", pl.any_horizontal(one.n_unique() < one.len() for one in both))
            cause = "has lists of only 0 and 1 with repeats, which look like a flag for each label"
            sample.doubt("y_true", long.any() & ~beyond.any() & ~varied.any(), cause, _FLAGS)
        return [
            Column(column.expr.cast(pl.List(dtype), strict=False).list.unique().list.sort(), dtype, column.title)
            for column in lists.values()
        ]

    def _list(self, role: str) -> Column:
        sample, column = self.sample, self.sample.columns[role]
        assert isinstance(column.dtype, pl.List | pl.Array)
        expr, inner = column.expr.arr.to_list() if column.dtype == pl.Array else column.expr, column.dtype.inner
        assert isinstance(inner, pl.DataType)
        if inner.is_float() or inner.is_decimal():
            whole = pl.element().cast(pl.Int64, strict=False).cast(pl.Float64).eq_missing(pl.element())
            sample.refuse(role, expr.list.eval(~whole).list.any(), "holds scores, not labels", _FLAGS)
            expr, inner = expr.cast(pl.List(pl.Int64), strict=False), pl.Int64()
        if not (is_text(inner) or inner.is_integer() or inner == pl.Null):
            raise sample.wrong_dtype(role, "a list of integers or text", _FLAGS)
        return replace(column, expr=expr, dtype=inner)

    def _only_rates(self) -> WrongType:
        cure = "Use accuracy, hamming_loss, or an average of a rate such as f1."
        return self.sample.wrong_dtype("y_true", "one label for each row", cure)

    @cached_property
    def pair(self) -> list[Column]:
        raise self._only_rates()

    @property
    def right(self) -> pl.Expr:
        return self.sample.sum("right", among=self.sets[0].expr == self.sets[1].expr)

    @property
    def wrong(self) -> pl.Expr:
        return self.sample.sum("wrong", among=self.sets[0].expr != self.sets[1].expr)

    def sides(self, label: pl.Expr) -> list[pl.Expr]:
        return [column.expr.list.contains(label) for column in self.sets]

    def counted(self, rows: Rows) -> ClassCounts:
        actual, predicted = self.sets
        return LabelCounts(rows, actual.expr, predicted.expr, actual.dtype, self.decision.labels)

    def class_list(self) -> pl.Expr:
        if not self.by_label:
            raise self._only_rates()
        return super().class_list()

    def _listed(self, column: Column) -> pl.Expr:
        if self.decision.labels is None:
            return column.expr
        return column.expr.list.filter(pl.element().is_in(label_series(self.decision.labels, column.dtype).implode()))

    def refuse_unlisted(self) -> None:
        for role, column in zip(_ROLES, self.sets, strict=True) if self.decision.labels else ():
            unlisted = self._listed(column).list.len() < column.expr.list.len()
            self.sample.refuse(role, unlisted, f"has a label that {opt('labels')} does not list", "Add it.")

    @property
    def of_row(self) -> Counts:
        """Each row's own counts, over the labels."""
        actual, predicted = map(self._listed, self.sets)
        tp = actual.list.set_intersection(predicted).list.len().cast(pl.Float64)
        cells = {"tp": tp, "fp": predicted.list.len() - tp, "fn": actual.list.len() - tp}

        def cell(name: str) -> pl.Expr:
            if name == "tn" and self.decision.labels is None:
                raise WrongValue(f"{self.sample.metric}: a row's true negatives need {opt('labels')}.", "List them.")
            return cells[name] if name in cells else len(self.decision.labels or ()) - pl.sum_horizontal(cells.values())

        return Counts(cell)

    @property
    def pooled(self) -> Counts:
        """Plain sums where the rows can give them, since those stream and have a quick interval."""

        def cell(name: str) -> pl.Expr:
            if name == "tn" and self.decision.labels is None:
                return self.over_classes(lambda c: c.tn)
            return self.sample.sum(f"pooled_{name}", self.of_row.cell(name))

        return Counts(cell)

    @property
    def wrong_share(self) -> pl.Expr:
        labels = self.decision.labels
        count = len(labels) if labels else super().class_list().list.len()
        return ratio(self.pooled.fp + self.pooled.fn, self.sample.total * count)
