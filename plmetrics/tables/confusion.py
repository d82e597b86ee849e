"""Tables with a row per class, or per cell of the confusion matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.groups import Grouped, checked
from plmetrics.core.labels import Label, alike, label_series
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect, raise_if, ratio
from plmetrics.core.spec import Metrics
from plmetrics.core.terms import Sum
from plmetrics.inference.choice import bound_columns
from plmetrics.inference.settings import Uncertainty
from plmetrics.metrics.base.averages import check_average
from plmetrics.metrics.base.class_counts import CELLS, Counts
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold
from plmetrics.tables.class_intervals import ClassIntervals
from plmetrics.tables.models import Models, Table, per_model
from plmetrics.tables.two_classes import absent_label_check

Normalize: TypeAlias = Literal["actual", "predicted", "all"] | None

PER_CLASS = ("precision", "recall", "f1")
MAX_CLASSES = 5_000
"""Undeclared classes in a confusion matrix. More is an id column passed by mistake."""


def per_class(
    data: Grouped,
    y_true: IntoColumn,
    y_pred: Models,
    *,
    labels: Iterable[Label] | None,
    metrics: Metrics | None,
    zero_division: float | None,
    uncertainty: Uncertainty | None,
    weight: IntoColumn | None,
) -> pl.LazyFrame:
    specs = spec.chosen(map(spec.built_in, PER_CLASS) if metrics is None else metrics, ("classification",), "per_class")
    with naming("per_class"):
        decision = Decision.of(None, None, False, labels)
        check_average("binary", zero_division)
        if uncertainty is not None and uncertainty.method == "delong":
            raise WrongValue(f"{opt('ci_method', 'delong')} is for roc_auc, not for count metrics.", "Use 'auto'.")

    def table(y_pred: IntoColumn) -> Table:
        ledger = Ledger()
        sample = data.sample(ledger, y_true=y_true, y_pred=y_pred, weight=weight)
        p = Predictions(sample, decision)
        intervals = None if uncertainty is None else ClassIntervals(data, p, specs, uncertainty)
        lists, whole = ({}, {}) if intervals is None else intervals.terms()
        lists["__classes"] = p.class_list()
        frame = data.gather(ledger).select(*data.keys, **lists, **whole).explode(list(lists)).unnest("__classes")
        counts = Counts(lambda cell: pl.col(cell).cast(pl.Int64 if weight is None else pl.Float64))
        columns = [("label", pl.col("label")), ("support", counts.cell("tp") + counts.cell("fn"))]
        for i, metric in enumerate(specs):
            columns.append((metric.column, of_counts(metric, counts, "per_class", zero_division)))
            if intervals is not None:
                columns += bound_columns(metric.column, pl.col(intervals.name(i)))
        if intervals is not None:
            formulas = [of_counts(metric, Counts(pl.col), "per_class", zero_division) for metric in specs]
            frame = intervals.add(frame, formulas, {"zero_division": zero_division})
        return frame, columns

    return per_model(data, table, y_pred=y_pred)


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


def confusion_matrix(
    data: Grouped,
    y_true: IntoColumn,
    y_pred: Models,
    *,
    labels: Iterable[Label] | None,
    normalize: Normalize,
    threshold: Threshold,
    pos_label: Label | None,
    lower_is_positive: bool,
    wide: bool,
    weight: IntoColumn | None,
    eager: bool,
) -> pl.LazyFrame:
    with naming("confusion_matrix"):
        options.one_of("normalize", normalize, (None, "actual", "predicted", "all"))
        options.switch("wide", wide)
        decision = Decision.of(threshold, pos_label, lower_is_positive, labels)
        if wide and decision.labels is None and not (decision.binary or eager):
            raise WrongValue(
                f"a lazy plan must know its columns, so {opt('wide', True)} needs {opt('labels')}. Or collect first."
            )

    def table(y_pred: IntoColumn, decision: Decision = decision, wide: bool = wide) -> Table:
        ledger = Ledger()
        p = Predictions(data.sample(ledger, **decision.inputs(y_true, y_pred), weight=weight), decision)
        p.refuse_unlisted()
        actual, predicted, classes = _two_sides(p) if decision.binary else _classes(p)
        rows = p.sample.rows
        count = ledger.name(Sum(rows))
        keys = {"actual": rows.mask(actual), "predicted": rows.mask(predicted)}
        typo = None if decision.pos_label is None else absent_label_check(p.sample, decision.pos_label)
        cells = checked(data.reduce(data.frame, ledger.aggregates(), **keys), ledger)
        # Guards come and go with the dtypes, so the sums get names of their own.
        terms = {name: term for name, term in ledger.terms.items() if term is not ledger.fault}
        stored = {name: f"term{i}" for i, name in enumerate(terms)}
        adding = {stored[name]: term.adding or "sum" for name, term in terms.items()}
        cells = data.summed(cells.rename(stored), list(keys), adding).rename({b: a for a, b in stored.items()})
        if typo is not None:
            cells = cells.filter(typo)
        grid = _grid(data, cells, _found(cells) if classes is None else classes.to_frame().lazy())
        frame = grid.join(cells, on=[*data.keys, *keys], how="left", nulls_equal=True, maintain_order="left")
        value = pl.col(count).fill_null(0)
        if normalize is not None:
            value = ratio(value, data.within(value.sum(), *(() if normalize == "all" else (normalize,))))
        if wide and classes is None:
            # No row has a class, so there is no column for one.
            return frame, [("actual", pl.col("actual"))]
        if not wide or classes is None:
            return frame, [("actual", pl.col("actual")), ("predicted", pl.col("predicted")), ("count", value)]
        lines = frame.with_columns(count=value).group_by(*data.keys, "actual", maintain_order=True).agg("count")
        names = classes.cast(pl.String)
        if "actual" in names:
            raise WrongValue(
                "confusion_matrix: a class is called 'actual', like the first column.", f"Use {opt('wide', False)}."
            )
        return lines, [
            ("actual", pl.col("actual")),
            *((name, pl.col("count").list.get(i)) for i, name in enumerate(names)),
        ]

    if wide and decision.labels is None and not decision.binary:
        long = collect(per_model(data, table, y_pred=y_pred, wide=False))
        found = tuple(long["actual"].unique().sort())
        return per_model(data, table, y_pred=y_pred, decision=replace(decision, labels=found or None))
    return per_model(data, table, y_pred=y_pred)


def _classes(p: Predictions) -> tuple[pl.Expr, pl.Expr, pl.Series | None]:
    actual, predicted = p.pair
    labels = p.decision.labels
    return actual.expr, predicted.expr, None if labels is None else label_series(labels, actual.dtype)


def _two_sides(p: Predictions) -> tuple[pl.Expr, pl.Expr, pl.Series]:
    """Positive against negative, in the user's labels if both are known, and otherwise as Booleans."""
    pos_label, labels = p.decision.pos_label, p.decision.labels
    if labels is None and pos_label is None:
        labels = (0, 1)
    positive = 1 if pos_label is None else pos_label
    if labels is None:
        return p.positive, p.flagged, pl.Series("label", [False, True])
    if len(labels) != 2 or positive not in labels:
        raise WrongValue(
            f"confusion_matrix: with {opt('threshold')} or {opt('pos_label')}, labels must be {positive!r} and one "
            "other."
        )
    classes = label_series(labels, alike(p.sample, labels, ("y_true",))[0].dtype)
    yes, no = (pl.lit(classes[i], classes.dtype) for i in (labels.index(positive), 1 - labels.index(positive)))
    return pl.when(p.positive).then(yes).otherwise(no), pl.when(p.flagged).then(yes).otherwise(no), classes


def _found(cells: pl.LazyFrame) -> pl.LazyFrame:
    """The labels of the whole frame, so that every group's matrix has one shape."""
    found = cells.select(label=pl.col("actual").append(pl.col("predicted")).drop_nulls().unique().sort())
    cause = f"confusion_matrix: there are over {MAX_CLASSES:,} classes."
    return found.filter(raise_if(pl.len() > MAX_CLASSES, cause, f"Check the columns, or pass {opt('labels')}."))


def _grid(data: Grouped, cells: pl.LazyFrame, classes: pl.LazyFrame) -> pl.LazyFrame:
    sides = [classes.select(pl.col("label").alias(side)) for side in ("actual", "predicted")]
    grid = sides[0].join(sides[1], how="cross", maintain_order="left_right")
    if not data.keys:
        return grid
    return data.ordered(cells.select(data.keys).unique()).join(grid, how="cross", maintain_order="left_right")
