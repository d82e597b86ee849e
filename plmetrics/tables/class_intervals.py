"""Intervals for the rows of `per_class`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core import spec
from plmetrics.core.errors import opt
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Rows, Sum
from plmetrics.inference import delta
from plmetrics.inference.choice import StandardError, measure, require_number
from plmetrics.inference.settings import Uncertainty
from plmetrics.metrics.base.class_counts import CELLS, ClassCounts
from plmetrics.metrics.base.predictions import Predictions

_SQUARES, _UNITS, _TYPICAL, _LABEL = "__squares", "__units", "__typical", "__label"


class ClassIntervals:
    """Adds a struct of `low` and `high` for each metric, under `name(i)`, to the table of class counts."""

    def __init__(self, data: Grouped, p: Predictions, specs: Sequence[Metric], settings: Uncertainty) -> None:
        self.data, self.p, self.specs, self.settings = data, p, specs, settings
        self.cluster = None if settings.cluster is None else data.column("cluster", settings.cluster)
        self.closed = settings.method == "auto" and self.cluster is None

    @staticmethod
    def name(i: int) -> str:
        return f"__interval{i}"

    def terms(self) -> tuple[dict[str, pl.Expr], dict[str, pl.Expr]]:
        """What else to gather: lists that go with the classes, and values of the whole group."""
        sample = self.p.sample
        rows, ledger = sample.rows, sample.ledger
        if self.cluster is not None:
            cure = "Give each such row a cluster of its own, or filter them out."
            ledger.refuse(rows.used & self.cluster.expr.is_null(), f"per_class: {self.cluster.title} has a null.", cure)
        if not self.closed:
            self.data.check_mergeable(
                None, f"an interval with {opt('cluster')} or the bootstrap", "Leave those options out."
            )
            return {}, {}
        if rows.weight is None or self.settings.frequency:
            return {_SQUARES: self.p.class_list()}, {_UNITS: sample.total, _TYPICAL: pl.lit(1.0)}
        actual, predicted = self.p.pair
        squared = Rows(rows.used, (rows.weight**2).clip(lower_bound=1e-300))
        squares = ledger.read(ClassCounts(squared, actual.expr, predicted.expr, actual.dtype, self.p.decision.labels))
        units = ledger.read(Sum(Rows(rows.used)))
        return {_SQUARES: squares}, {_UNITS: units, _TYPICAL: delta.typical_weight(rows, ledger)}

    def add(self, classes: pl.LazyFrame, formulas: Sequence[pl.Expr], shared: Mapping[str, object]) -> pl.LazyFrame:
        for metric, formula in zip(self.specs, formulas, strict=True):
            require_number("per_class", metric.name, formula)
        if not self.closed:
            return self._from_rows(classes, shared)
        intervals = {}
        for i, (metric, formula) in enumerate(zip(self.specs, formulas, strict=True)):
            cells = [cell for cell in CELLS if cell in formula.meta.root_names()]
            squares = {(cell, cell): pl.col(_SQUARES).struct.field(cell) for cell in cells}
            linear = delta.Linear(formula, self.settings.level, counted=True)
            error = linear.standard_error(
                {c: pl.col(c) for c in cells}, squares, pl.col(_UNITS), pl.col(_UNITS), pl.col(_TYPICAL)
            )
            classes = classes.with_columns(error.alias(self.name(i)))
            intervals[self.name(i)] = StandardError(
                pl.col(self.name(i)), "delta", self.settings, metric.definition.bounds
            ).interval(formula)
        return classes.with_columns(**intervals)

    def _from_rows(self, classes: pl.LazyFrame, shared: Mapping[str, object]) -> pl.LazyFrame:
        """Each class becomes a two-class group of all its group's rows, so the work is classes × rows."""
        data, rows, keys = self.data, self.p.sample.rows, self.data.keys
        labels = classes.select(*keys, pl.col("label").alias(_LABEL))
        used = data.frame.filter(rows.used)
        paired = used.join(labels, on=keys, nulls_equal=True) if keys else used.join(labels, how="cross")
        each, ledger = Grouped("per_class", paired, [*keys, _LABEL]), Ledger()
        sides = [column.expr == pl.col(_LABEL) for column in self.p.pair]
        settings = replace(self.settings, cluster=None if self.cluster is None else self.cluster.expr)
        intervals = {}
        for i, metric in enumerate(self.specs):
            call = spec.call(metric, *sides, weight=rows.weight, **shared)
            error = measure(each, ledger, metric.definition, [call], settings)
            intervals[self.name(i)] = error.interval(each.evaluate(call, ledger))
        found = each.finish(each.gather(ledger), list(intervals.items())).rename({_LABEL: "label"})
        return classes.join(found, on=[*keys, "label"], how="left", nulls_equal=True, maintain_order="left")
