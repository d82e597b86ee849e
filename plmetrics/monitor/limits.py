"""The rules that `init` writes, with limits that allow for all that the reference itself does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from plmetrics.core import spec
from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.plan import collect
from plmetrics.files.model import Model
from plmetrics.monitor import estimated
from plmetrics.monitor.baseline import START, Baseline
from plmetrics.monitor.charts import summary
from plmetrics.monitor.health import missing_share, repeated_share, segment_text, whole_row
from plmetrics.monitor.survey import Survey, drift, has_levels
from plmetrics.monitor.timeline import private

_CHANGE = 0.05
_SHARE = 0.01
"""A share of rows that is too small to be paged for."""
_FEWEST_ROWS, _MIN_ROWS = 20, 100


class Draft(NamedTuple):
    """Rules that share a comment, each as its keys."""

    comment: str
    rules: list[dict[str, Any]]
    active: bool = True
    """If not, the rules stand in the file as a comment."""


def drafts(
    baseline: Baseline, model: Model, by: Sequence[str], found: Survey, *, late: bool = False
) -> Iterator[Draft]:
    """The log's health comes first, since a fault there explains what follows from it."""
    sample, outputs = baseline.sample, model.outputs
    # Small slices are judged all the same: the intervals allow for their noise.
    least = max(min(baseline.whole.values()) // 2, _FEWEST_ROWS)
    small = {"min_rows": least} if least < _MIN_ROWS else {}
    overall = {"by_segment": False} if by else {}

    def rules(metric: str, limits: Mapping[str, float], **more: Any) -> list[dict[str, Any]]:
        """One for the columns of each limit."""
        return [
            {"metric": metric, "columns": [name for name in limits if limits[name] == limit], "max": limit}
            | more
            | small
            for limit in sorted(set(limits.values()))
        ]

    low, high = min(baseline.whole.values()), max(baseline.whole.values())
    yield Draft(
        f"Fails when a slice has far fewer or far more rows than the reference's {low:,} to {high:,}.",
        [{"metric": "rows", **_volume(baseline), **overall}],
    )
    if regular := _regular_segments(baseline, by):
        yield Draft(
            "Fails when one of these segments vanishes. Delete any that you retire.",
            [{"metric": "rows", "name": "no segment vanishes", "min": 1, "segments": regular}],
        )
    if (repeats := _repeats(baseline, found.ids)) is not None:
        yield Draft(
            f"Fails when rows are loaded twice, so that {'ids' if found.ids else 'whole rows'} repeat within a slice.",
            [
                {"metric": "repeated_share", **({"columns": found.ids} if found.ids else {}), "max": repeats}
                | overall
                | small
            ],
        )
    inputs = [*by, *found.features]
    yield Draft("Fails when predictions are missing.", rules("missing_share", _missing(baseline, outputs)))
    yield Draft(
        "Fails when more of a column is missing than in the reference.",
        rules("missing_share", _missing(baseline, inputs), **overall),
    )
    coded = [name for name in inputs if name in by or has_levels(sample[name])]
    yield Draft(
        "Fails when a column takes levels that the reference does not have.",
        rules("new_level_share", {name: _new_levels(baseline, name) for name in coded}, **overall),
    )
    yield Draft(
        "Fails when the mix of segments has moved.", rules("stability_index", _drift(baseline, by, 0.1), **overall)
    )
    nested = sample.schema[outputs[0]].is_nested()
    yield Draft(
        "Fails when a column's distribution has moved. From 0.1 is worth a look, and above 0.25 calls for action.",
        [{"metric": "stability_index", "predicted_class": True, "max": 0.25} | small] * nested
        + rules("stability_index", _drift(baseline, [*([] if nested else outputs), *found.features], 0.25)),
    )
    # Accuracy needs no rows of a rare class.
    rare = {"min_per_class": 0} if model.task == "multiclass" else {}
    yield Draft(
        "Fails when the metric is worse than in the reference by more than max_drop, beyond noise.",
        [{"metric": main_metric(model), "max_drop": 0.0} | small | rare],
    )
    lacking = estimated.obstacle(model, sample.schema)
    yield Draft(
        "Warns before labels arrive, when the metric's estimate from the scores is worse than in the reference. "
        + (f"It needs {lacking}." if lacking else estimated.BLIND),
        [{"metric": main_metric(model), "estimated": True, "max_drop": 0.0, "warn": True} | small]
        * (late or not lacking),
        active=late and not lacking,
    )
    if change := _change(baseline, model):
        yield Draft(
            "Fails when outcomes have moved either way from the reference, even if the ranking is as good as before.",
            [change | small],
        )


def main_metric(model: Model) -> str:
    binary = "roc_auc" if "y_score" in model.options else "f1"
    return {"binary": binary, "multiclass": "accuracy", "regression": "mae"}[model.task]


def measured(rows: pl.LazyFrame, model: Model, metric: str, **groups: Any) -> list[tuple[float, float, float]]:
    """A metric in each group where it is defined, with bounds that noise seldom passes."""
    table = summary(model.fitted(rows.collect_schema()), rows, [spec.metric(metric)], 0.999, 0, **groups)
    return table.select(metric, f"{metric}_low", f"{metric}_high").fill_nan(None).drop_nulls().rows()


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _volume(baseline: Baseline) -> dict[str, int]:
    """No floor if the reference has empty slices, or is too short to show a weekend."""
    sizes = baseline.whole.values()
    low, ceiling = min(sizes), {"max": int(_rounded(4 * max(sizes)))}
    if not baseline.clock.dtype.is_integer() and (baseline.until - min(baseline.sizes)).days < 7:
        return {"max": 5 * ceiling["max"]}
    floor = min(max(0.5 * low, 0.4 * median(sizes)), 0.65 * low, low - 4 * math.sqrt(low))
    return ceiling if baseline.has_gaps or floor < 1 else {"min": int(_rounded(floor)), **ceiling}


def _regular_segments(baseline: Baseline, by: Sequence[str]) -> list[str]:
    """Those that every slice of the reference has, with too many rows to be absent by chance."""
    if not by:
        return []
    keys, n = private(by, baseline.sample.schema), pl.col("__n")
    table = baseline.per_slice(*keys)
    regular = (pl.len() == len(baseline.whole)) & (n.min() >= 3) & (n.mean() >= 12)
    segments = table.group_by(key.meta.output_name() for key in keys).agg(regular=regular).filter("regular")
    return sorted(segment_text(row[:-1]) for row in segments.iter_rows())


def _repeats(baseline: Baseline, ids: Sequence[str]) -> float | None:
    """None if rows are often equal anyway."""
    keys = [named(name) for name in ids] or [whole_row(baseline.sample.schema)]
    worst = baseline.per_slice(share=pl.max_horizontal(map(repeated_share, keys))).select(pl.max("share")).item()
    return _rounded(3 * worst + _SHARE) if worst < 0.05 else None


def _share_limit(shares: Sequence[float], sizes: Sequence[int]) -> float:
    """A little above the usual share, or above the highest if the slices differ by more than noise."""
    usual = sum(share * n for share, n in zip(shares, sizes, strict=True)) / sum(sizes)
    spread = math.sqrt(max(usual * (1 - usual), 0))
    uneven = any(abs(share - usual) > 4 * spread / math.sqrt(n) + 2 / n for share, n in zip(shares, sizes, strict=True))
    if uneven:
        return min(round(max(shares) + (max(shares) - usual) / 2 + _SHARE, 3), 1.0)
    # The rule allows for the slice's noise, and the limit for the reference's. Where there is little, it adds room.
    noise = spread / math.sqrt(median(sizes))
    room = max(_SHARE - 2 * noise, 4.5 * (math.hypot(noise, spread / math.sqrt(sum(sizes))) - noise))
    return min(math.ceil(round((usual + room) * 1000, 6)) / 1000, 1.0)


def _missing(baseline: Baseline, names: Sequence[str]) -> dict[str, float]:
    table = baseline.per_slice(**{str(i): missing_share(name, baseline.sample.schema) for i, name in enumerate(names)})
    return {name: _share_limit(table[str(i)].to_list(), table["__n"].to_list()) for i, name in enumerate(names)}


def _new_levels(baseline: Baseline, name: str) -> float:
    """From each slice's share of levels that no other slice has."""
    level = nan_as_null(name, baseline.sample.schema).alias("level")
    counts = baseline.rows.group_by(START, level).len().filter(pl.col("level").is_not_null())
    # With one slice, the levels that occur once stand in for them (Good and Turing).
    own = counts.filter((pl.len().over("level") if len(baseline.sizes) > 1 else pl.col("len")) == 1)
    new = dict(collect(own.group_by(START).agg(pl.sum("len"))).iter_rows())
    return _share_limit([new.get(start, 0) / n for start, n in baseline.whole.items()], list(baseline.whole.values()))


def _drift(baseline: Baseline, names: Sequence[str], usual: float) -> dict[str, float]:
    """The `usual` limit, or twice what a slice of the reference reaches, as a weekend may."""
    sample = baseline.sample
    whole = sample.filter(pl.col(START) >= baseline.clock.literal(min(baseline.whole)))
    own = drift(whole, sample, names, START) if names else {}
    return {name: max(usual, _rounded(2 * own.get(name, 0))) for name in names}


def _change(baseline: Baseline, model: Model) -> dict[str, Any] | None:
    """A two-sided rule on the level of the outcomes."""
    rows, truth = baseline.rows, named(model.options["y_true"])
    if model.task == "multiclass":
        return None
    if model.task == "binary":
        metric = "observed_expected" if model.gives_probabilities(rows) else "prevalence"
    else:
        amounts = (truth.min() >= 0) & (truth.max() > 0) & (named(model.outputs[0]).mean() > 0)
        metric = "observed_expected" if collect(rows.select(amounts)).item() else "bias"
    if not (overall := measured(rows, model, metric)):
        return None
    value = overall[0][0]
    scale = collect(rows.select(truth.cast(pl.Float64).std())).item() if metric == "bias" else value
    slices = measured(rows, model, metric, by=START)
    own = max((max(low - value, value - high) for _, low, high in slices), default=0)
    # Slices that differ beyond noise, as weekends may, need room.
    room = max(abs(one - value) for one, _, _ in slices) if own > _CHANGE * (scale or 0) / 2 else 0
    return {"metric": metric, "max_change": _rounded(_CHANGE * (scale or 0) + room)}
