"""Rules that need no labels: the stability index, and the share of missing values."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core.columns import Column, named, nan_as_null
from plmetrics.core.errors import WrongValue
from plmetrics.core.options import nearest
from plmetrics.core.plan import collect
from plmetrics.drift.reference import Reference
from plmetrics.metrics.base.predictions import is_flagged
from plmetrics.monitor.config import PREDICTED, Monitor, Rule
from plmetrics.monitor.findings import Estimate, Finding, too_few
from plmetrics.monitor.scope import Scope, by_segment, private
from plmetrics.monitor.timeline import Slice, keys
from plmetrics.monitor.wording import Segment
from plmetrics.namespace import Eval

COLUMNS_A_PASS = 8
BINS_SHOWN = 3


def with_predicted(monitor: Monitor, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows with the column `PREDICTED`, if a rule watches it."""
    if not any(PREDICTED in rule.columns for rule in monitor.rules):
        return rows
    model, schema = monitor.model, rows.collect_schema()
    output = model.get("y_pred") or model["y_score"]
    if isinstance(output, list) or schema[output].is_nested():
        scores = pl.concat_list(map(named, output)) if isinstance(output, list) else named(output)
        scores = (
            pl.concat_list(scores.struct.unnest())
            if not isinstance(output, list) and schema[output] == pl.Struct
            else scores.cast(pl.List(pl.Float64))
        )
        names = model.get("labels") or (output if isinstance(output, list) else None)
        best = pl.when(~scores.list.contains(None)).then(scores.list.arg_max())
        value = best.replace_strict(dict(enumerate(map(str, names))), return_dtype=pl.String) if names else best
    elif "y_pred" in model:
        value = (
            named(output).cast(pl.Int64) if schema[output].is_float() or schema[output] == pl.Boolean else named(output)
        )
    else:
        cut, score = model.get("threshold"), nan_as_null(output, schema)
        if cut is None and collect(rows.select(((score < 0) | (score > 1)).any())).item():
            raise WrongValue(
                f"The scores in {output!r} are not probabilities, so predicted_class needs a threshold in [data]."
            )
        edge = named(cut) if isinstance(cut, str) else pl.lit(0.5 if cut is None else cut)
        flagged = is_flagged(Column(score, schema[output], output), edge, model.get("lower_is_positive", False))
        value = pl.when(flagged).then(pl.lit("positive")).when(~flagged).then(pl.lit("negative"))
    return rows.with_columns(value.cast(pl.String).alias(PREDICTED))


def missing(scope: Scope, rules: Sequence[Rule], judged: Slice) -> Iterator[Finding]:
    from scipy import special

    rows, tail = scope.timeline.rows_of(judged), (1 - scope.level) / 2
    schema = rows.collect_schema()
    columns = list(dict.fromkeys(name for rule in rules for name in rule.columns))
    absent = [nan_as_null(name, schema).null_count() for name in columns]
    counts = [pl.len().alias("n"), *(value.alias(str(i)) for i, value in enumerate(absent))]
    for by in scope.groupings(rules):
        groups = [key.alias(f"__by{i}") for i, key in enumerate(keys(by, schema))]
        table = by_segment(collect(rows.group_by(groups).agg(counts) if by else rows.select(counts)), len(by))
        for rule, column in [(one, name) for one in rules for name in one.columns]:
            for segment, blank in scope.blanks(rule, by, judged, column):
                n, k = (table.get(segment, {}).get(name, 0) for name in ("n", str(columns.index(column))))
                found = replace(blank, n=n, value=k / n if n else None)
                if reason := too_few(rule, n, None, "rows", "the slice"):
                    yield found.unjudged(reason)
                    continue
                # Clopper and Pearson's bounds, since a normal tail is far too thin for a few missing values.
                low = float(special.betaincinv(k, n - k + 1, tail)) if k else 0.0
                high = float(special.betaincinv(k + 1, n - k, 1 - tail)) if k < n else 1.0
                yield replace(found, interval=(low, high)).judged(Estimate(k / n, low, high), scope.level)


def stability(scope: Scope, rules: Sequence[Rule], judged: Slice) -> Iterator[Finding]:
    monitor, period = scope.monitor, scope.monitor.reference
    assert period is not None
    rows = with_predicted(monitor, scope.timeline.rows_of(judged))
    earlier = None if period.saved or scope.reference is None else with_predicted(monitor, scope.reference)
    weight = monitor.model.get("weight")
    columns = list(dict.fromkeys(name for rule in rules for name in rule.columns))
    _check_bin_options(period.bins or {}, columns)
    for start in range(0, len(columns), COLUMNS_A_PASS):
        some = columns[start : start + COLUMNS_A_PASS]
        now = scope.held(rows, [*some, *filter(None, [weight])])
        then = None if earlier is None else scope.held(earlier, now.columns)
        for by in [tuple(period.saved.by)] if period.saved else scope.groupings(rules):
            frozen = period.saved or fitted(monitor, then, some, by)
            indices, bins = _tables(now, some, frozen, by, monitor)
            for rule, column in [(one, name) for one in rules for name in one.columns if name in some]:
                asked = replace(rule, by_segment=True) if period.saved else rule
                for segment, blank in scope.blanks(asked, by, judged, column):
                    key = (*segment, column)
                    yield _stable(replace(blank, rule=rule), indices.get(key), bins.get(key), scope.level)


def _check_bin_options(given: Mapping[str, Any], columns: Sequence[str]) -> None:
    for key, value in given.items():
        for name in value.keys() - set(columns) if isinstance(value, dict) else ():
            raise WrongValue(
                f"[reference]: {key} names {name!r}, which no stability rule watches.", nearest(name, columns)
            )


def fitted(
    monitor: Monitor, rows: pl.DataFrame | pl.LazyFrame | None, columns: Sequence[str], by: Sequence[str]
) -> Reference:
    """The bins of these columns in the reference's rows."""
    assert monitor.reference is not None
    given: dict[str, Any] = {
        key: ({name: own for name, own in value.items() if name in columns} or None)
        if isinstance(value, dict)
        else value
        for key, value in (monitor.reference.bins or {}).items()
    }
    return Eval(rows).reference(columns, by=private(by), weight=monitor.model.get("weight"), **given)


def _tables(
    rows: pl.DataFrame, columns: Sequence[str], frozen: Reference, by: Sequence[str], monitor: Monitor
) -> tuple[Mapping[Segment, Any], Mapping[Segment, Any]]:
    """The index, and the bins, by segment and column."""
    groups = [named(name).alias(own) for name, own in zip(by, frozen.by, strict=True)]
    shared: dict[str, Any] = {"reference": frozen, "by": groups, "weight": monitor.model.get("weight")}
    indices = Eval(rows).stability(columns, weight_kind=monitor.model.get("weight_kind", "sampling"), **shared)
    bins = defaultdict(list)
    table = Eval(rows).stability_bins(columns, **shared).filter((pl.col("n") > 0) | (pl.col("n_reference") > 0))
    for row in table.select(
        *map(named, frozen.by), "column", pl.struct("bin", "share_reference", "share", "contribution")
    ).iter_rows():
        bins[row[:-1]].append(row[-1])
    return by_segment(indices, len(by) + 1), bins


def _stable(
    blank: Finding, row: Mapping[str, Any] | None, bins: Sequence[Mapping[str, Any]] | None, level: float
) -> Finding:
    row, rule = row or {}, blank.rule
    found = replace(blank, n=row.get("n", 0), n_reference=row.get("n_reference", 0), value=row.get("stability_index"))
    reason = too_few(rule, found.n, None, "rows", "the slice") or too_few(
        rule, row["n_reference"], None, "rows", "the reference"
    )
    if reason or found.value is None or not bins:
        return found.unjudged(reason or "its rows have no weight")
    if len(bins) == 1 and bins[0]["bin"] == "missing":
        return found.unjudged("it is missing in every row of both the slice and the reference")
    low, high = _index_bounds(found.value, row["expected_index"], len(bins) - 1, level)
    # In thin bins the index has a heavier tail than that, so the test of any change at all must agree.
    low = low if (row["p_value"] or 0) < (1 - level) / 2 else 0.0
    moved = sorted((one for one in bins if one["contribution"]), key=lambda one: -one["contribution"])[:BINS_SHOWN]
    return replace(found, interval=(low, high), bins=moved).judged(Estimate(found.value, low, high), level)


def _index_bounds(index: float, expected: float | None, df: int, level: float) -> tuple[float, float]:
    """The index is a scaled noncentral chi-square, whose mean is `expected` if nothing moved."""
    from scipy import special

    if not df or not expected:
        return index, index
    unit, tail = expected / df, (1 - level) / 2
    seen = index / unit
    if seen > 1e4:
        reach = -2 * special.ndtri(tail) * math.sqrt(seen)
        low, high = seen - df - reach, seen - df + reach
    else:
        low, high = (special.chndtrinc(seen, df, p) if special.chdtr(df, seen) > p else 0.0 for p in (1 - tail, tail))
    return min(max(float(low) * unit, 0.0), index), max(float(high) * unit, index)
