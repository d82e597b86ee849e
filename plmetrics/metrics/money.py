"""What predictions earn and cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias, Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, opt
from plmetrics.core.labels import Label, check_label, check_labels, check_pos_label, label_series, refuse_unlisted
from plmetrics.core.registry import ANY, Call, IntervalOptions, declared, define
from plmetrics.metrics.base.class_counts import CELLS
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold

Money: TypeAlias = float | IntoColumn


@declared(grows="a total")
@define("classification", "higher", ANY)
def profit(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    tp: Money | None = None,
    fp: Money | None = None,
    fn: Money | None = None,
    tn: Money | None = None,
    matrix: Mapping[tuple[Label, Label], Money] | None = None,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    lower_is_positive: bool = False,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The total of what each row's outcome is worth. Null for an empty group.

    Parameters
    ----------
    y_true, y_pred
        Actual and predicted labels. With `threshold`, `y_pred` holds scores.
    tp, fp, fn, tn
        What each outcome is worth, as a number or a per-row column. A cost is negative. One that is
        left out is worth 0.
    matrix
        For any number of classes, `{(actual, predicted): value}` instead. A cell that is left out is
        worth 0, but a label that is in no cell raises.
    weight, where, threshold, pos_label, lower_is_positive
        As for `true_positives`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 1], "amount": [50, 80, 30]})
    >>> df.select(pm.profit("y", "p", tp=100, fp=-5, fn=-pl.col("amount"))).item()
    15.0
    """
    values = {cell: value for cell, value in zip(CELLS, (tp, fp, fn, tn), strict=True) if value is not None}
    if bool(values) == (matrix is not None):
        raise WrongValue(
            f"Give the value of at least one of {opt('tp')}, {opt('fp')}, {opt('fn')} and {opt('tn')}, or else a "
            f"{opt('matrix')}."
        )
    if matrix is not None:
        cells, labels = _check_matrix(matrix)
        if threshold is None and pos_label is None:
            decision = Decision.of(None, None, lower_is_positive, labels)
            return _matrix_total(cells, labels, decision, y_true, y_pred, weight=weight, where=where)
        values = _as_outcomes(cells, labels, check_pos_label(pos_label))
    decision = Decision.of(threshold, pos_label, lower_is_positive, binary=True)
    return _outcome_total(values, decision, y_true, y_pred, weight=weight, where=where)


@declared(grows="a total")
@define("classification", "lower", ANY)
def detection_cost(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    fp: Money,
    fn: Money,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    lower_is_positive: bool = False,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The total cost of the mistakes: fp × FP + fn × FN. Null for an empty group.

    Parameters
    ----------
    y_true, y_pred
        Actual and predicted labels. With `threshold`, `y_pred` holds scores.
    fp, fn
        The cost of a false alarm and of a miss, as a number or a per-row column.
    weight, where, threshold, pos_label, lower_is_positive
        As for `true_positives`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 1]})
    >>> df.select(pm.detection_cost("y", "p", fp=1, fn=10)).item()
    11.0
    """
    decision = Decision.of(threshold, pos_label, lower_is_positive, binary=True)
    return _outcome_total({"fp": fp, "fn": fn}, decision, y_true, y_pred, weight=weight, where=where)


def _split(values: Mapping[str, Money]) -> tuple[dict[str, float], dict[str, IntoColumn]]:
    """The values that are numbers, and those that are further inputs."""
    per_row = {role: value for role, value in values.items() if isinstance(value, str | pl.Expr)}
    return {role: float(options.finite(role, v)) for role, v in values.items() if role not in per_row}, per_row


def _outcome_total(
    values: Mapping[str, Money], decision: Decision, y_true: IntoColumn, y_pred: IntoColumn, **rows: object
) -> Call:
    fixed, per_row = _split(values)

    def formula(p: Predictions) -> pl.Expr:
        parts = [p.outcome(cell) * value for cell, value in fixed.items()]
        parts += [p.outcome(cell, p.sample.finite(cell)) for cell in per_row]
        return p.sample.unless_empty(pl.sum_horizontal(parts))

    return decision.call(formula, y_true, y_pred, **per_row, **rows)


def _check_matrix(matrix: object) -> tuple[dict[tuple[Label, Label], Money], tuple[Label, ...]]:
    if not isinstance(matrix, Mapping) or not all(isinstance(k, tuple) and len(k) == 2 for k in matrix):
        raise WrongType("matrix must map each (actual, predicted) pair to its value.")
    cells = {(check_label("matrix", a), check_label("matrix", p)): value for (a, p), value in matrix.items()}
    return cells, check_labels(dict.fromkeys(label for cell in cells for label in cell), "matrix") or ()


def _as_outcomes(
    cells: Mapping[tuple[Label, Label], Money], labels: tuple[Label, ...], pos_label: Label | None
) -> dict[str, Money]:
    """A 2×2 matrix as the values of tp, fp, fn and tn."""
    named = pos_label is not None
    positive = pos_label if named else 1
    negatives = [label for label in labels if label != positive]
    if len(negatives) > 1 or (not named and any(label != 0 for label in negatives)):
        raise WrongValue(
            f"With {opt('threshold')} or {opt('pos_label')}, matrix must be of {positive!r} and one other label, but "
            f"it has {list(labels)!r}.",
            f"Name the positive one with {opt('pos_label')}.",
        )
    outcome = {classes: cell for cell, classes in CELLS.items()}
    return {outcome[a == positive, p == positive]: value for (a, p), value in cells.items()}


def _matrix_total(
    cells: Mapping[tuple[Label, Label], Money],
    labels: tuple[Label, ...],
    decision: Decision,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    **rows: object,
) -> Call:
    position = {label: i for i, label in enumerate(labels)}
    codes = {f"matrix[{a!r}, {p!r}]": position[a] * len(labels) + position[p] for a, p in cells}
    fixed, per_row = _split(dict(zip(codes, cells.values(), strict=True)))

    def formula(p: Predictions) -> pl.Expr:
        refuse_unlisted(p.sample, labels, "matrix")
        levels = label_series(labels, p.pair[0].dtype)
        actual, predicted = (
            column.expr.replace_strict(levels, range(len(labels)), default=0, return_dtype=pl.Int64)
            for column in p.pair
        )
        code = actual * len(labels) + predicted
        worth = [0.0] * len(labels) ** 2
        for role, value in fixed.items():
            worth[codes[role]] = value
        total = p.sample.sum(
            "worth", code.fill_null(0).replace_strict(range(len(worth)), worth, return_dtype=pl.Float64)
        )
        for role in per_row:
            total += p.sample.sum(role, p.sample.finite(role), among=code.eq_missing(codes[role]))
        return p.sample.unless_empty(total)

    return decision.call(formula, y_true, y_pred, **per_row, **rows)
