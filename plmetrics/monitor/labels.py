"""Labels that no rule can be judged by: those that have stopped, and those that the score ranks backwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.plan import collect
from plmetrics.monitor.rule import Rule
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import Slice, private
from plmetrics.monitor.wording import Segment, instant, number, segment_name
from plmetrics.namespace import Eval

_CLEARLY = 0.999
_EXPECTED = 20
"""With fewer labels expected than this, their absence may be chance."""
_TAIL = 0.1
"""Labels have stopped if the rows after the last of them are this much more of the slice than is usual."""
_TRICKLE = 0.25
"""Or if there are under this share of the usual number."""


def refuse_backwards(scope: Scope, rules: Sequence[Rule]) -> None:
    """Against a reference that is worse than chance, a model that has become noise would read as better."""
    monitor, compared = scope.monitor, [rule for rule in rules if rule.needs_labels and not rule.of_queries]
    # A reference in other files need have labels only if a rule compares with them.
    apart = monitor.reference and monitor.reference.files and not any(rule.needs_reference for rule in compared)
    if scope.reference is None or monitor.model.task != "binary" or not compared or apart:
        return
    rows, (output,) = scope.reference, monitor.model.outputs
    given = monitor.model.fitted(rows.collect_schema()).options
    metric = "roc_auc" if "y_score" in given else "balanced_accuracy"
    ((value, high),) = collect(Eval(rows).binary(**given, metrics=metric, ci=_CLEARLY))[metric, f"{metric}_high"].rows()
    if high is not None and high < 0.5:
        turn = "Remove" if given.get("lower_is_positive") else "If a low score means a positive, set"
        raise WrongValue(
            f"In the reference, {col(output)} is clearly worse than chance, with a {metric} of {number(value)}.",
            f"{turn} {opt('lower_is_positive', True)}, or check {opt('pos_label')}."
            if "y_score" in given
            else f"Check how it and {opt('y_true')} name the classes.",
        )


def assumes_negatives(scope: Scope) -> bool:
    """Whether a row without a label counts as a negative, so that only positives show that labels arrive."""
    labels = scope.monitor.log.labels
    return labels is not None and labels.unlabelled == "negative"


def stopped(scope: Scope, judged: Slice, *, by_segment: bool) -> dict[Segment, str]:
    """Where the labels of this slice have stopped: overall, or else in some segments."""
    for by in [(), scope.monitor.by] if by_segment and scope.monitor.by else [()]:
        rows = scope.once(("labels", by), lambda by=by: _arrivals(scope, by)).get(judged.start, ())  # type: ignore[misc]
        if found := {key: _sentence(scope, judged, by, key, counts) for key, counts in rows}:
            return found
    return {}


def _arrivals(scope: Scope, by: Sequence[str]) -> dict[Any, list[tuple[Segment, Mapping[str, Any]]]]:
    """By the start of their slice, the groups that have far fewer labels than the log's earlier slices promise."""
    clock, given = scope.timeline.clock, scope.monitor.model.fitted(scope.schema).options
    assert clock is not None
    arrived, keys = nan_as_null(given["y_true"], scope.schema).is_not_null(), private(by, scope.schema)
    if assumes_negatives(scope):
        truth = named(given["y_true"])
        arrived = (truth == given["pos_label"] if "pos_label" in given else truth.cast(pl.Float64) == 1).fill_null(
            False
        )
    names, time = [key.meta.output_name() for key in keys], pl.col("time")
    rows = scope.timeline.rows.select(*keys, start=clock.start(scope.monitor.every), time=clock.expr, arrived=arrived)
    last = time.filter("arrived").max()
    counts = rows.drop_nulls("start").group_by(*names, "start")
    table = counts.agg(n=pl.len(), labels=pl.sum("arrived"), tail=(time > last).fill_null(True).sum(), last=last)

    def usual(name: str) -> pl.Expr:
        share = pl.col(name).cast(pl.Int64).cum_sum().shift() / pl.col("n").cast(pl.Int64).cum_sum().shift()
        return share.over(names) if names else share

    n, labels, tail = pl.col("n"), pl.col("labels"), pl.col("tail")
    rate = usual("labels").fill_null((labels / (n - tail)).fill_nan(0))
    ended = (tail * rate >= _EXPECTED) & (tail / n >= usual("tail").fill_null(0) + _TAIL)
    thin = (n * rate >= 2 * _EXPECTED) & (labels < _TRICKLE * n * rate) & (not assumes_negatives(scope))
    found: dict[Any, list[tuple[Segment, Mapping[str, Any]]]] = {}
    for row in collect(table.sort("start").with_columns(rate=rate).filter(ended | thin)).iter_rows(named=True):
        found.setdefault(row["start"], []).append((tuple(row[name] for name in names), row))
    return found


def _sentence(scope: Scope, judged: Slice, by: Sequence[str], key: Segment, row: Mapping[str, Any]) -> str:
    place = f" in {segment_name(by, key)}" if by else ""
    what = "are listed as positive" if assumes_negatives(scope) else "have one"
    last = "" if row["last"] is None else f", the last of {instant(row['last'])}"
    return (
        f"Labels have stopped arriving{place}: {row['labels']:,} of the {row['n']:,} rows from {judged.label} {what}"
        f"{last}, where {row['rate'] * row['n']:,.0f} would be usual. If they are only late, set a longer label_delay."
    )
