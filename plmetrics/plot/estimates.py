"""An estimated metric, beside the measured one where there are labels."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import collect
from plmetrics.core.registry import BOUNDS
from plmetrics.plot import inputs, text
from plmetrics.plot.figure import Chart
from plmetrics.plot.inputs import Table
from plmetrics.plot.summaries import over_time, segments


def estimate(
    table: Table,
    metric: str | None = None,
    *,
    measured: Table | None = None,
    time: str | None = None,
    reference: float | None = None,
    limits: Sequence[float] = (),
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Chart:
    """One metric of `eval.estimate`, over time or by segment, marked as estimated. By default AUC, or else the first.

    `measured` is a summary with the same keys, which is drawn beside it where it has a value. `time`, `reference` and
    `limits` are as for `over_time`.
    """
    columns = inputs.columns_of("estimate", table, "eval.estimate")
    if "n" not in columns[:-1] or "n_missing" in columns:
        raise WrongValue("plot.estimate takes the table of eval.estimate.", "A summary goes in measured=.")
    keys, values = columns[: columns.index("n")], columns[columns.index("n") + 1 :]
    name = inputs.pick("estimate", "metric", metric or ("roc_auc" if "roc_auc" in values else values[0]), values)
    source = "value"
    while source in columns:
        source += " "

    def marked(rows: Table, word: str) -> pl.DataFrame:
        known = inputs.columns_of("estimate", rows, "eval.binary or eval.multiclass")
        own = [inputs.pick("estimate", "column", one, known) for one in (*keys, "n", name)]
        own += [name + end for end in BOUNDS.values() if end and name + end in known]
        return collect(rows.lazy().select(pl.lit(word).alias(source), *map(named, own)))

    rows, words = marked(table, "estimated"), f"Estimated {text.name(name)}"
    if measured is not None and (seen := marked(measured, "measured").filter(named(name).is_not_null())).height:
        rows, words = pl.concat([rows, seen], how="diagonal_relaxed"), f"Estimated and measured {text.name(name)}"
    if time is None and not any(rows.schema[key] in (pl.Date, pl.Datetime) for key in keys):
        return segments(rows, name, limits=limits, title=title or words, width=width, height=height)
    title = title or f"{words} over time"
    return over_time(rows, name, time=time, reference=reference, limits=limits, title=title, width=width, height=height)
