"""Each group's metrics against those of a reference group."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from plmetrics.core.callback import numerically
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.labels import Label, check_label
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import raise_if, ratio, record, undefined_as_null
from plmetrics.core.registry import BOUNDS
from plmetrics.inference import bounds
from plmetrics.inference.choice import measure
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.tables.evaluation import TASKS, Evaluation
from plmetrics.tables.plans import Draft, Models, Output, Plan, per_model
from plmetrics.tables.summary import sizes
from plmetrics.tables.two_classes import require_positives

DEFAULT = ("selection_rate", "recall", "fpr", "precision")
_GAPS = ("difference_low", "difference_high", "ratio_low", "ratio_high")


def fairness(
    data: Evaluation, y_pred: Models, group: IntoColumn, reference_group: Label | None, threshold: Threshold
) -> Plan:
    specs, outer, uncertainty = data.specs(DEFAULT, *TASKS), list(data.keys), data.uncertainty
    with naming(data.table):
        if isinstance(group, list | tuple):
            cure = "Make a table for each, or join them with pl.concat_str."
            raise WrongType(f"{arg('group')} must be one column name or expression.", cure)
        if len({metric.column for metric in specs}) < len(specs):
            raise WrongValue(f"{arg('metrics')} lists a name twice.", "Name them with alias.")
        label = None if reference_group is None else check_label("reference_group", reference_group)
    data.split("group", group, shown=True)
    key, column = pl.col(data.keys[-1]), data.column("group", group)
    ends = list(BOUNDS.values()) if uncertainty else [""]

    def mark_reference(groups: pl.LazyFrame) -> pl.LazyFrame:
        if label is None:
            size = pl.when(key.is_not_null()).then(pl.col("size")).round_sig_figs(12)
            first = (size.rank("ordinal", descending=True) == 1).fill_null(False)
            return groups.with_columns(is_reference=first.over(outer) if outer else first)
        cause = f"{data.table}: {arg('reference_group')} {label!r} occurs nowhere in {column.title}."
        absent = raise_if(~pl.col("is_reference").any() & (pl.len() > 0), cause, "Check its spelling and letter case.")
        return groups.with_columns(is_reference=_is(key, column.dtype, label).fill_null(False)).filter(absent)

    def draft(y_pred: IntoColumn, threshold: Threshold) -> Draft:
        ledger, rows, leave_out = Ledger(), [], f"Leave it out of {opt('metrics')}."
        for metric in specs:
            call = data.call(metric, y_pred, threshold)
            with ledger.asking(metric.column, metric.name, leave_out):
                value = data.evaluate(call, ledger)
            with ledger.asking(f"{metric.column}.rows"):
                counted = dict(sizes(data.sample(ledger, **call.given()))[:2])
            if metric.definition.task == "ranking":
                # A state ranks on a grid, and the bounds of that error have no place in a difference or ratio.
                ledger.obstacle = ledger.obstacle or (metric.name, leave_out)
            found = {"metric": pl.lit(metric.column), **counted, "value": value}
            if uncertainty:
                with ledger.asking(f"{metric.column}.interval", f"the interval of {metric.name}", leave_out):
                    error = measure(data, ledger, metric.definition, [call], uncertainty)
                interval = ledger.derive(error.interval(value))
                # A group too small for an interval could be anywhere in the metric's range.
                for end, limit in zip(("low", "high"), error.limits, strict=True):
                    found[f"value_{end}"] = pl.when(value.is_not_null()).then(interval.struct[end].fill_null(limit))
            rows.append(found)
        sample = data.labelled(ledger, y_pred=y_pred)
        size = sample.total
        require_positives(sample, data.pos_label, specs)

        def finish(terms: pl.LazyFrame) -> Output:
            for metric, row in zip(specs, rows, strict=True):
                if terms.select(row["value"]).collect_schema().dtypes()[0].is_nested():
                    raise WrongValue(f"{data.table}: {metric.name} is not one number.", "List its parts instead.")
            listed = pl.concat_list(record(row | {"value": row["value"].cast(pl.Float64)}) for row in rows)
            table = mark_reference(terms.select(*data.keys, size=size, rows=listed)).explode("rows").unnest("rows")
            table = table.with_columns(
                pl.when("is_reference").then(f"value{end}").max().over(*outer, "metric").alias(f"base{end}")
                for end in ends
            )
            value, base = pl.col("value"), pl.col("base")
            table = table.with_columns(
                difference=undefined_as_null(value - base), ratio=undefined_as_null(ratio(value, base))
            )
            compared = [name + end for name in ("value", "difference", "ratio") for end in ends]
            if uncertainty:
                given = [*(name + end for name in ("value", "base") for end in ends), "difference", "ratio"]
                gaps = numerically(_gaps, {name: pl.col(name) for name in (*given, "is_reference")}, _GAPS)
                table = table.with_columns(gaps=gaps).unnest("gaps")
            return table, [(name, pl.col(name)) for name in ("metric", "n", "n_missing", *compared, "is_reference")]

        return Draft(ledger, finish)

    return per_model(data, draft, y_pred=y_pred, threshold=threshold)


def _is(key: pl.Expr, dtype: pl.DataType, label: Label) -> pl.Expr:
    """The command line has only text, which may spell a number, a Boolean or a date."""
    if dtype == pl.Boolean:
        return key.cast(pl.String) == {"0": "false", "1": "true"}.get(str(label), str(label).lower())
    if dtype.is_numeric():
        return key == pl.lit(label).cast(dtype, strict=False)
    return key.cast(pl.String) == str(label)


def _gaps(given: dict[str, Array]) -> Sequence[Array]:
    own, base = ([given[name + end] for end in BOUNDS.values()] for name in ("value", "base"))
    found = [*bounds.of_difference(*own, *base), *bounds.of_ratio(*own, *base)]
    points = [given[name.partition("_")[0]] for name in _GAPS]
    # The reference differs from itself by exactly nothing.
    return [
        np.where(np.isnan(at) | (given["is_reference"] == 1), at, end) for at, end in zip(points, found, strict=True)
    ]
