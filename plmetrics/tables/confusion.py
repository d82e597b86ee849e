"""The confusion matrix, with a row per cell or per actual class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, naming, opt, tab
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Default, alike, label_series
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import has_room
from plmetrics.core.plan import collect, raise_if, ratio
from plmetrics.core.terms import Sum
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import ClassModels, Draft, Gathered, Output, Plan, Sums, count_models, per_model
from plmetrics.tables.summary import predicted_class
from plmetrics.tables.two_classes import require_positives

Normalize: TypeAlias = Literal["actual", "predicted", "all"] | None

MAX_CLASSES = 5_000
"""Undeclared classes in a confusion matrix. More is an id column passed by mistake."""


def confusion_matrix(
    data: Evaluation, y_pred: ClassModels, normalize: Normalize, threshold: Threshold, wide: bool
) -> Plan:
    if isinstance(threshold, Default) and isinstance(y_pred, str) and data.column("y_pred", y_pred).dtype.is_nested():
        threshold = None
    with naming("confusion_matrix"):
        options.one_of("normalize", normalize, (None, "actual", "predicted", "all"))
        options.switch("wide", wide)
        decision = Decision.of(threshold, data.pos_label, data.lower_is_positive, data.labels)
        if wide and decision.labels is None and not (decision.binary or data.eager):
            raise WrongValue(
                f"a lazy plan must know its columns, so {opt('wide', True)} needs {opt('labels')}. Or collect first."
            )

    found: list[pl.Series] = []
    models = count_models(y_pred)

    def table(y_pred: IntoColumn) -> Draft:
        ledger, lengths = Ledger(), Ledger()
        if threshold is None:
            y_pred = predicted_class(data, lengths, y_pred)
        p = Predictions(data.sample(ledger, **decision.inputs(data.y_true, y_pred), weight=data.weight), decision)
        p.refuse_unlisted()
        actual, predicted, listed = _two_sides(p) if decision.binary else _classes(p)
        rows = p.sample.rows
        value = ledger.read(Sum(rows, name="count")).fill_null(0)
        given = value.sum() if rows.weight is None else pl.len()
        if normalize is not None:
            value = ratio(value, data.within(value.sum(), *(() if normalize == "all" else (normalize,))))
        keys = {"actual": rows.mask(actual), "predicted": rows.mask(predicted)}
        require_positives(p.sample, decision.pos_label)

        def finish(cells: pl.LazyFrame) -> Output:
            cells = cells.filter(*ledger.checks) if ledger.checks else cells
            classes = found[0] if found else listed
            cells = cells.cast(dict.fromkeys(keys, found[0].dtype)) if found else cells
            labels = _found(cells) if classes is None else classes.to_frame().lazy()
            grid = _grid(data, cells, _fitting(data, cells, labels, models, given))
            frame = grid.join(cells, on=[*data.keys, *keys], how="left", nulls_equal=True, maintain_order="left")
            if wide and classes is not None:
                return _widened(data, frame.with_columns(count=value), classes)
            return frame, [("actual", pl.col("actual")), ("predicted", pl.col("predicted")), ("count", value)]

        sums = Sums.by_cell(data, ledger, keys)
        if lengths.doubts:
            # The cells cannot show lists of unequal length, so those have a pass of their own.
            same = data.frame.select(**lengths.aggregates()).select(pl.all_horizontal(lengths.doubts).alias("__alike"))
            sums = replace(sums, plan=sums.plan.join(same, how="cross").filter("__alike").drop("__alike"))
        return Draft(sums, finish)

    plan = per_model(data, table, takes_classes=threshold is None, y_pred=y_pred)

    def with_classes(gathered: Sequence[Gathered]) -> pl.LazyFrame:
        """Only the cells of all the models can tell what the columns are."""
        models = [collect(one.frame).lazy() for one in gathered]
        found[:] = [collect(_found(pl.concat(models, how="diagonal_relaxed"))).to_series()]
        return plan.finish([Gathered(cells) for cells in models])

    return replace(plan, finish=with_classes) if wide and decision.labels is None and not decision.binary else plan


def _widened(data: Grouped, cells: pl.LazyFrame, classes: pl.Series) -> Output:
    names = classes.cast(pl.String)
    if "actual" in names:
        raise WrongValue(
            "confusion_matrix: a class is called 'actual', like the first column.", f"Use {opt('wide', False)}."
        )
    lines = cells.group_by(*data.keys, "actual", maintain_order=True).agg("count")
    return lines, [("actual", pl.col("actual")), *((name, pl.col("count").list.get(i)) for i, name in enumerate(names))]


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


def _fitting(data: Grouped, cells: pl.LazyFrame, classes: pl.LazyFrame, models: int, given: pl.Expr) -> pl.LazyFrame:
    """The classes, if there is room for every group's matrix of them."""
    groups = pl.struct(data.keys).n_unique() if data.keys else pl.lit(1)
    sized = classes.join(cells.select(groups=groups, given=given), how="cross", maintain_order="left")
    sizes: dict[str, pl.Expr | int] = {"models": models, "groups": pl.first("groups")}
    sizes |= {"actual classes": pl.len(), "predicted classes": pl.len()}
    cure = f"Use fewer groups or classes, or {tab('per_class')}"
    room = has_room(
        data.table, sizes, cure, columns=len(data.keys) + 3, given=pl.first("given").cast(pl.Int64) * models
    )
    return sized.filter(room).select("label")


def _grid(data: Grouped, cells: pl.LazyFrame, classes: pl.LazyFrame) -> pl.LazyFrame:
    sides = [classes.select(pl.col("label").alias(side)) for side in ("actual", "predicted")]
    grid = sides[0].join(sides[1], how="cross", maintain_order="left_right")
    if not data.keys:
        return grid
    return data.ordered(cells.select(data.keys).unique()).join(grid, how="cross", maintain_order="left_right")
