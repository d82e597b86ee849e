"""A row per class, against the rest, with its intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core import spec
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import has_room
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Rows, Sum
from plmetrics.inference import delta
from plmetrics.inference.choice import StandardError, bound_columns, measure, require_number
from plmetrics.inference.estimand import require_clusters
from plmetrics.inference.settings import Uncertainty
from plmetrics.metrics.base.class_counts import CELLS, Counts
from plmetrics.metrics.base.label_sets import as_sets
from plmetrics.metrics.base.predictions import Decision, Predictions
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import ClassModels, Draft, Output, Plan, per_model
from plmetrics.tables.summary import predicted_class

PER_CLASS = ("precision", "recall", "f1")
_COLUMNS = 4
"""For each pair of a row and a class, working columns included."""
_SQUARES, _UNITS, _TYPICAL, _LABEL = "__squares", "__units", "__typical", "__label"


def per_class(data: Evaluation, y_pred: ClassModels) -> Plan:
    return of_each_class(data, y_pred, PER_CLASS)


def of_each_class(
    data: Evaluation,
    y_pred: ClassModels,
    default: Sequence[str],
    read: Callable[[IntoColumn], IntoColumn] | None = None,
) -> Plan:
    """`read` makes lists of labels of a model's column."""
    specs, uncertainty, zero_division = data.specs(default, "classification"), data.uncertainty, data.zero_division
    if uncertainty is not None and uncertainty.method == "delong":
        raise WrongValue(
            f"per_class: {opt('ci_method', 'delong')} is for roc_auc, not for count metrics.", "Use 'auto'."
        )

    def table(y_pred: IntoColumn) -> Draft:
        ledger = Ledger()
        sample = data.labelled(ledger, y_pred=read(y_pred) if read else predicted_class(data, ledger, y_pred))
        p = as_sets(Predictions(sample, Decision.of(None, None, False, data.labels)), by_label=True)
        intervals = None if uncertainty is None else ClassIntervals(data, p, specs, uncertainty)
        lists, whole = ({}, {}) if intervals is None else intervals.terms()
        lists["__classes"] = p.class_list()
        counts = Counts(lambda cell: pl.col(cell).cast(pl.Int64 if data.weight is None else pl.Float64))
        columns = [("label", pl.col("label")), ("support", counts.cell("tp") + counts.cell("fn"))]
        for i, metric in enumerate(specs):
            columns.append((metric.column, of_counts(metric, counts, "per_class", zero_division)))
            if intervals is not None:
                columns += bound_columns(metric.column, pl.col(intervals.name(i)))

        def finish(groups: pl.LazyFrame) -> Output:
            frame = groups.select(*data.keys, **lists, **whole).explode(list(lists)).unnest("__classes")
            if intervals is not None:
                formulas = [of_counts(metric, Counts(pl.col), "per_class", zero_division) for metric in specs]
                frame = intervals.add(frame, formulas, {"zero_division": zero_division})
            return frame, columns

        return Draft(p.sample.ledger, finish)

    return per_model(data, table, takes_classes=read is None, y_pred=y_pred)


def of_counts(metric: spec.Metric, counts: Counts, table: str, zero_division: float | None = None) -> pl.Expr:
    """A two-class metric's own formula, applied to counts that are already gathered."""
    fixed = ("weight", "where", "threshold", "pos_label", "labels", "average", "lower_is_positive")
    call = spec.call(metric, "y_true", "y_pred", zero_division=zero_division)
    if any(name in fixed for name in metric.options) or len(call.given()) > 2 or "matrix" in metric.options:
        raise WrongValue(
            f"{table}: {metric.name} is computed from each class's four counts here, so it takes no column, matrix or "
            f"{', '.join(fixed)} of its own.",
            "Give the option to the table, or use a summary.",
        )
    # Run on the four possible rows, a term shows which of the cells it adds up.
    cells = pl.DataFrame(list(CELLS.values()), schema=["y_true", "y_pred"], orient="row")

    def from_cells(name: str) -> pl.Expr:
        term = ledger.terms[name]
        assert isinstance(term, Sum)
        amounts = cells.select(term.amount()).to_series()
        parts = [
            counts.cell(cell) * a if term.value is not None else counts.cell(cell)
            for cell, a in zip(CELLS, amounts, strict=True)
            if a
        ]
        return pl.sum_horizontal(parts) if parts else pl.lit(0.0)

    ledger = Ledger(from_cells)
    return call.evaluate({role: Column(pl.col(role), pl.Boolean(), role) for role in cells.columns}, ledger)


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
            require_clusters(self.data, self.cluster, rows, ledger)
        if not self.closed:
            ledger.obstacle = f"an interval with {opt('cluster')} or the bootstrap", "Leave those options out."
            return {}, {_UNITS: sample.count("units")}
        if rows.weight is None or self.settings.frequency:
            return {_SQUARES: self.p.class_list()}, {_UNITS: sample.total, _TYPICAL: pl.lit(1.0)}
        squared = Rows(rows.used, (rows.weight**2).clip(lower_bound=1e-300))
        squares = ledger.read(self.p.counted(squared), "squared_class_counts")
        units = sample.count("units")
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
            linear = delta.Linear(formula, self.settings.level, counted=True, classes=[*self._classes(cells)])
            error = linear.standard_error(
                {c: pl.col(c) for c in cells}, squares, pl.col(_UNITS), pl.col(_UNITS), pl.col(_TYPICAL)
            )
            classes = classes.with_columns(error.alias(self.name(i)))
            intervals[self.name(i)] = StandardError(
                pl.col(self.name(i)), "delta", self.settings, metric.definition.bounds
            ).interval(formula)
        return classes.with_columns(**intervals)

    def _classes(self, cells: Sequence[str]) -> Iterator[delta.Weights]:
        """A label's rows and the others. Their number is not kept, so it is taken to go with their weight."""
        if self.p.sample.rows.weight is None or self.settings.frequency:
            return
        squares = {cell: pl.col(_SQUARES).struct.field(cell) for cell in CELLS}
        for actual in (True, False):
            own = [cell for cell, (side, _) in CELLS.items() if side == actual]
            if read := [cell for cell in own if cell in cells]:
                weight = pl.sum_horizontal(own)
                rows = pl.col(_UNITS) * weight / pl.sum_horizontal(*CELLS)
                sizes = rows, weight, pl.sum_horizontal(squares[cell] for cell in own)
                yield delta.Weights({(c, c): squares[c] for c in read}, {(c, c): pl.col(c) for c in read}, sizes)

    def _from_rows(self, classes: pl.LazyFrame, shared: Mapping[str, object]) -> pl.LazyFrame:
        """Each class becomes a two-class group of all its group's rows, so the work is classes × rows."""
        data, rows, keys = self.data, self.p.sample.rows, self.data.keys
        sizes = {"pairs of a row and a class": pl.col(_UNITS).cast(pl.Int64).sum()}
        cure = f"Leave out {opt('cluster')} and {opt('ci_method')}"
        labels = classes.filter(has_room("per_class", sizes, cure, columns=_COLUMNS)).select(
            *keys, pl.col("label").alias(_LABEL)
        )
        used = data.frame.filter(rows.used)
        paired = used.join(labels, on=keys, nulls_equal=True) if keys else used.join(labels, how="cross")
        each, ledger = Grouped("per_class", paired, [*keys, _LABEL]), Ledger()
        sides = self.p.sides(pl.col(_LABEL))
        settings = replace(self.settings, cluster=None if self.cluster is None else self.cluster.expr)
        intervals = {}
        for i, metric in enumerate(self.specs):
            call = spec.call(metric, *sides, weight=rows.weight, **shared)
            error = measure(each, ledger, metric.definition, [call], settings)
            intervals[self.name(i)] = error.interval(each.evaluate(call, ledger))
        found = each.finish(each.gather(ledger), list(intervals.items())).rename({_LABEL: "label"})
        return classes.join(found, on=[*keys, "label"], how="left", nulls_equal=True, maintain_order="left")
