"""Why a metric has become worse, and where, from the columns that the rules watch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import polars as pl

from plmetrics.core.columns import named
from plmetrics.drift.scales import ORDERED, clashes, scale_of
from plmetrics.files.log import Log
from plmetrics.monitor.charts import in_segment
from plmetrics.monitor.performance import Performance
from plmetrics.monitor.rule import Finding, Rule
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import AT
from plmetrics.monitor.wording import number, short
from plmetrics.namespace import Eval
from plmetrics.tables.slices.conditions import kind_of

MAX_ROWS = 500_000
"""Of each side. More are thinned, so that a diagnosis does not hold up the verdict."""
MAX_COLUMNS = 30
_NOTABLE = 0.1
"""The share of a change that a column's mix must explain to be named."""
_NEW = 0.5
"""With more rows unlike any of the reference, as in an id or a date, any change would pass for mix."""


@dataclass(frozen=True)
class Diagnosis:
    """Of one finding: the tables of `explain_change` and `find_slices`. Text says why one could not be made."""

    found: Finding
    columns: Sequence[str]
    explained: pl.DataFrame | str
    searched: pl.DataFrame | str | None
    clustered: bool
    apart: Sequence[str]
    """The columns whose values barely overlap with the reference's."""

    @property
    def changes(self) -> pl.DataFrame | None:
        if isinstance(self.explained, str):
            return None
        return self.explained.filter(~pl.col("column").is_in(self.apart))

    @property
    def slices(self) -> pl.DataFrame | None:
        return None if isinstance(self.searched, str) else self.searched

    @property
    def sentences(self) -> list[str]:
        return [*self._why(), *self._where()]

    def _why(self) -> Iterator[str]:
        if isinstance(self.explained, str):
            yield f"The change could not be explained: {self.explained}"
            return
        changes = self.changes
        assert changes is not None
        place, metric = f"In {self.found.place}" if self.found.place else "Overall", self.found.rule.metric
        for first in changes.filter(pl.col("mix").is_finite(), pl.col("change") != 0).head(1).iter_rows(named=True):
            change, part = f"the change of {number(first['change'])} in {metric}", first["mix"] / first["change"]
            if part < _NOTABLE:
                yield f"{place}, no shift in the mix of a watched column explains {change}."
            else:
                yield (
                    f"{place}, a shift in the mix of {short(first['column'])} explains {number(first['mix'])} of "
                    f"{change} ({part:.0%}), and {number(first['within'])} is within its levels."
                )
        if names := ", ".join(map(short, self.apart)):
            yield f"The values of {names} barely overlap with the reference's, so their mix is not judged."

    def _where(self) -> Iterator[str]:
        if isinstance(self.searched, str):
            yield f"No slices could be searched: {self.searched}"
        if (slices := self.slices) is None:
            return
        if slices.is_empty():
            yield "No slice of the watched columns is confirmed to have worsened more than the rest."
        for row in slices.head(1).iter_rows(named=True):
            rows = f"{row['n']:,} rows, one of each cluster" if self.clustered else f"those {row['n']:,} rows"
            yield (
                f"It worsened most where {row['slice']}: {_moved(row, 'value')} in {rows}, against "
                f"{_moved(row, 'rest')} in the rest."
            )


def diagnosed(scope: Scope, rules: Sequence[Rule], found: Sequence[Finding]) -> Diagnosis | None:
    """That of the worst failure of a measured metric, if there are reference rows and columns to look at."""
    worst = next((one for one in found if one.failed and _explicable(one.rule)), None)
    if worst is None or worst.window is None or scope.reference is None or not scope.monitor.diagnose:
        return None
    rule, known = worst.rule, scope.reference.collect_schema()
    assert isinstance(rule, Performance)
    inputs = rule.reading(Log(())).columns
    # The score is left out, as a narrow range of it says nothing of a cause.
    watched = [*scope.monitor.by, *(name for one in rules if one.watches for name in one.columns)]
    others = {*inputs, *(worst.segment or ()), scope.monitor.time}
    drifting = [one.column for one in found if one.broken]
    columns = [name for name in dict.fromkeys(watched) if name in known and name not in others]
    columns = [name for name in columns if _comparable(scope.schema[name], known[name])]
    columns = sorted(columns, key=lambda name: name not in drifting)[:MAX_COLUMNS]
    if not columns or not set(inputs) <= set(known):
        return None
    model = scope.monitor.model
    cluster, sides = model.options.get("cluster"), (scope.timeline.rows_in([worst.window]), scope.reference)

    @cache
    def held() -> list[pl.DataFrame]:
        whole = (scope.held(in_segment(rows, worst.segment), [*inputs, *columns]) for rows in sides)
        return [_thinned(rows.drop(AT, strict=False)) for rows in whole]

    def table(method: Callable[..., Any], names: Sequence[str], units: Sequence[str] | None) -> pl.DataFrame:
        now, then = (_one_of_each(rows, units) for rows in held())
        given = rule.of_any_task(model.fitted(scope.schema), scope.schema)
        given = {name: value for name, value in given.items() if name not in ("cluster", "weight_kind")}
        return cast(pl.DataFrame, method(Eval(now), **given, metric=rule.spec, reference=then, columns=names))

    def explained() -> pl.DataFrame:
        apart.extend(name for name in columns if _is_new(*(rows[name] for rows in held())))
        return table(Eval.explain_change, columns, None)

    apart, searched = list[str](), [name for name in columns if rule.direction and kind_of(scope.schema[name])]
    # The search takes its rows to be independent.
    slices = _tried(lambda: table(Eval.find_slices, searched, cluster)) if searched else None
    return Diagnosis(worst, columns, _tried(explained), slices, bool(cluster), apart)


def _tried(make: Callable[[], pl.DataFrame]) -> pl.DataFrame | str:
    try:
        return make()
    except (Exception, pl.exceptions.PanicException) as error:
        # Whatever goes wrong here, the verdict stands.
        return str(error).partition("\n")[0] or type(error).__name__


def _is_new(now: pl.Series, then: pl.Series) -> bool:
    """Whether most values are beyond the reference's range or levels. A population that only narrows is not new."""
    now, then = _plain(now.alias("x")), _plain(then.alias("x"))
    if not (now.count() and then.count()):
        known = now.is_null() & then.has_nulls()
    elif now.dtype == pl.String:
        known = now.is_in(then.drop_nulls().implode()).fill_null(then.has_nulls())
    else:
        known = now.is_between(then.min(), then.max()).fill_null(then.has_nulls())
    return (~known).sum() > _NEW * len(now)


def _plain(values: pl.Series) -> pl.Series:
    """Text, or numbers in one unit whatever that of the column."""
    if scale_of(values.dtype) not in ORDERED:
        return values.cast(pl.String)
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
    if values.dtype == pl.Duration:
        return values.dt.total_milliseconds()
    return values.to_physical() if values.dtype == pl.Time else values.dt.epoch("ms")


def _comparable(now: pl.DataType, then: pl.DataType) -> bool:
    one, other = scale_of(now), scale_of(then)
    return one is not None and other is not None and not clashes(one, other)


def _one_of_each(rows: pl.DataFrame, cluster: Sequence[str] | None) -> pl.DataFrame:
    if not cluster:
        return rows
    return rows.sample(fraction=1, shuffle=True, seed=0).filter(pl.struct(map(named, cluster)).is_first_distinct())


def _moved(row: Mapping[str, Any], name: str) -> str:
    return f"{number(row[f'{name}_reference'])} to {number(row[name])}"


def _explicable(rule: Rule) -> bool:
    if not isinstance(rule, Performance) or "per" in rule.model.options:
        return False
    return rule.of_champion and rule.needs_labels and not rule.spec.grows


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.gather_every(math.ceil(max(rows.height, 1) / MAX_ROWS))
