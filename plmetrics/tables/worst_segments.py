"""Groups against the rest of the data, ranked by the evidence that they are worse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plmetrics.core import spec
from plmetrics.core.callback import Computed, as_lists, numerically
from plmetrics.core.columns import as_expression
from plmetrics.core.errors import WrongType, WrongValue, naming, opt
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import require_time
from plmetrics.core.plan import raise_if
from plmetrics.core.registry import IDEAL, Direction, badness
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Extreme, Rows, Sum
from plmetrics.inference import bounds
from plmetrics.inference.choice import measure
from plmetrics.inference.estimand import Estimand
from plmetrics.inference.multiple import Adjustment, adjusted
from plmetrics.inference.reweighing import Layout, Reweighed
from plmetrics.kernels.groups import Array, Groups
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.tables.evaluation import TASKS, Evaluation
from plmetrics.tables.summary import sizes
from plmetrics.tables.two_classes import require_positives

MAX_SEGMENTS = 10_000
"""The rest is computed anew for each segment, so the work is segments × rows."""

COLUMNS = ("n", "n_missing", "metric", "value", "rest", "delta", "low", "high", "p_value", "p_adjusted", "worse")
_CODE = "code"
_DFS = ("df", "df_low", "df_high")


@dataclass(frozen=True, eq=False)
class Rest(Computed):
    """A list with each unit's code, and the metric on all rows but that unit's."""

    layout: Layout

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct({_CODE: pl.UInt64, "rest": pl.Float64}))

    def columns(self) -> dict[str, pl.Expr]:
        return self.layout.columns

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        samples = list(self.layout.samples(groups, columns))
        codes = [sample.table["unit"].unique(maintain_order=True).to_numpy() for sample in samples]
        # More segments than that are refused by their number.
        heights = [(len(code), one.table.height) for code, one in zip(codes, samples, strict=True)]
        segments = sum(count for count, _ in heights if count <= MAX_SEGMENTS)
        steps = sum(count * rows for count, rows in heights if count <= MAX_SEGMENTS)
        require_time(
            "worst_segments", {"segments": segments, "rows": steps // max(segments, 1)}, "Use coarser segments"
        )
        with np.errstate(all="ignore"):
            values = [_without_each(sample, len(code)) for sample, code in zip(samples, codes, strict=True)]
        rest = pl.Series(np.concatenate([[], *values]), nan_to_null=True)
        lists = Groups.of_lengths(np.array([len(code) for code in codes]))
        return as_lists(lists, {_CODE: np.concatenate([np.empty(0, np.uint64), *codes]), "rest": rest})


def _without_each(sample: Reweighed, count: int) -> Array:
    if not 1 < count <= MAX_SEGMENTS:
        return np.full(count, np.nan)
    counts, units = sample.counts, sample.units
    return sample.values(count, lambda _, left: (counts * (np.array(left)[:, None] != units), np.ones(len(left))))


def comparable(table: str, metric: str | Metric) -> Metric:
    """One metric by which some rows can be worse than others."""
    if isinstance(metric, list | tuple):
        raise WrongType(f"{table}: metric takes one metric, not a list.", "Make one call for each.")
    (chosen,) = spec.chosen([metric], TASKS, table)
    with naming(table):
        if chosen.definition.direction is None:
            raise WrongValue(f"{chosen.name} has no better or worse direction.", "Choose a metric that has one.")
        if chosen.grows:
            # Any small segment would look worse than the rest, or better.
            raise WrongValue(f"{chosen.name} is {chosen.grows}, which grows with the rows.", "Use a rate or a mean.")
    return chosen


def worst_segments(
    data: Evaluation, y_pred: object, metric: str | Metric, threshold: Threshold, p_adjust: Adjustment
) -> pl.LazyFrame:
    whole, uncertainty = data.without_segments(), data.testing
    chosen = comparable(data.table, metric)
    definition = chosen.definition
    with naming(data.table):
        if not data.segments:
            raise WrongValue(f"{opt('by')} is empty.", "Name the columns whose values are the segments.")
        p_adjusted = adjusted(pl.col("p_value"), p_adjust)
        keys = [as_expression("by", source).alias(str(i)) for i, (_, source) in enumerate(data.by)]
    code = pl.struct(keys).hash()
    call = data.call(chosen, y_pred, threshold)
    level = replace(uncertainty, level=0.95)

    ledger = Ledger()
    value = data.evaluate(call, ledger)
    error = measure(data, ledger, definition, [call], level)
    interval = ledger.derive(error.interval(value))
    sample = data.sample(ledger, **call.given())
    columns = dict(sizes(sample)[:2]) | {
        _CODE: ledger.read(
            Extreme(Rows(sample.complete | ~sample.complete), data.column("by", code).expr, True), _CODE
        ),
        "size": ledger.read(Sum(sample.rows if uncertainty.frequency else Rows(sample.rows.used)), "size").cast(
            pl.Float64
        ),
        "value": value.cast(pl.Float64),
        "own_low": interval.struct.field("low"),
        "own_high": interval.struct.field("high"),
        "se": error.fields["se"].fill_nan(None),
        **{name: error.fields[name] for name in _DFS},
    }
    require_positives(sample, data.pos_label, [chosen])
    segments = data.gather(ledger).select(*data.keys, **columns)

    ledger = Ledger()
    whole.evaluate(call, ledger)
    overall = measure(whole, ledger, definition, [call], level).fields["se"]
    estimand = Estimand.of(whole, ledger, definition, [call], level)
    rest = ledger.read(Rest(Rows(estimand.rows.used), Layout(estimand, whole.column("by", code).expr)), "rest")
    slices = [] if data.time is None else [data.time]
    others = whole.gather(ledger).select(*(pl.col(whole.keys).alias(key) for key in slices), overall=overall, rest=rest)
    others = others.explode("rest").unnest("rest")

    def in_slice(total: pl.Expr) -> pl.Expr:
        return total.over(slices) if slices else total

    too_many = f"{data.table}: there are over {MAX_SEGMENTS:,} segments."
    table = segments.filter(
        raise_if(in_slice(pl.len()) > MAX_SEGMENTS, too_many, "Use coarser ones, or filter the data.")
    )
    table = table.join(others, on=[*slices, _CODE], how="left", nulls_equal=True, maintain_order="left")
    size, weighed = pl.col("size"), (pl.col("size") * pl.col("se")) ** 2
    given = {name: pl.col(name) for name in ("value", "rest", "own_low", "own_high", "se", *_DFS, "overall", "size")}
    table = table.with_columns(total=in_slice(size.sum()), elsewhere=in_slice(weighed.sum()) - weighed)
    given |= {"total": pl.col("total"), "elsewhere": pl.col("elsewhere")}
    outputs = ("low", "high", "p_value", "evidence")
    test = numerically(lambda arrays: _test(arrays, definition.direction, uncertainty.level), given, outputs)
    table = (
        table.with_columns(test=test, delta=pl.col("value") - pl.col("rest"), metric=pl.lit(chosen.column))
        .unnest("test")
        .with_columns(p_adjusted=p_adjusted)
        .with_columns(worse=pl.col("p_adjusted") < 1 - uncertainty.level)
        .sort(pl.col("evidence").round_sig_figs(10), descending=True, nulls_last=True, maintain_order=True)
    )
    return data.finish(table, [(name, pl.col(name)) for name in COLUMNS])


def _test(given: dict[str, Array], direction: Direction, level: float) -> Sequence[Array]:
    """A segment's standard error is the largest of three, since a small one can look certain by luck."""
    value, rest, size, others = given["value"], given["rest"], given["size"], given["total"] - given["size"]
    per_row = given["overall"] * np.sqrt(given["total"])
    toward_rest = np.where(rest > value, given["own_high"] - value, value - given["own_low"])
    own = np.maximum(
        given["se"], toward_rest / bounds.critical(0.95, np.where(rest > value, given["df_high"], given["df_low"]))
    )
    own = np.maximum(own, per_row / np.sqrt(size))
    se = np.hypot(own, np.fmax(per_row / np.sqrt(others), np.sqrt(given["elsewhere"]) / others))
    gap = value - rest
    shortfall = badness(value, direction) - badness(rest, direction)
    evidence = np.where(shortfall == 0, 0.0 * se, shortfall / se)
    p = bounds.upper_tail(evidence, given["df"])
    half = bounds.critical(level, given["df"]) * se
    # Ranking by the p-value allows for few degrees of freedom, until it underflows.
    rank = np.where(p > 0, -np.log(p), 1000 + evidence)
    return gap - half, gap + half, np.minimum(2 * p, 1.0) if direction in IDEAL else p, rank
