"""Which of a log's other columns `init` watches, which are ids, and why it leaves out the rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect
from plmetrics.monitor.baseline import REFERENCE_SLICES, START, Baseline, thinned
from plmetrics.monitor.health import repeated_share
from plmetrics.namespace import Eval

_ID, _DATE, _COUNTER = "an id", "a date or time", "rises or falls with time"
_ID_NAME = re.compile(r"(^| )(id|uuid|guid|key)$|^id ")
_DATE_NAME = re.compile(r"(^| )(date|timestamp)$")
_CALENDAR_NAME = re.compile(r"\b(year|yr|season|quarter|month|week|day|period|cohort|vintage)\b")
_LABEL_NAME = re.compile(r"\b(label|labell?ed|outcome)\b")
_MOST_CODES = 50
_MOVED = 0.1
_UNLABELLED_ROWS = 20, 10_000
_RETRIES = 0.001


@dataclass(frozen=True)
class Survey:
    """`ids` have one row each in a slice. `left_out` gives the reason for each column that is no feature."""

    features: list[str]
    ids: list[str]
    left_out: dict[str, str]


def survey(rows: pl.LazyFrame, baseline: Baseline, names: Sequence[str], truth: str) -> Survey:
    """Of these columns. All is judged on the reference, but for what is missing along with the newest labels."""
    sample = baseline.sample
    times = sample.select(baseline.clock.expr).to_series()
    reasons = {name: _unfit(sample.select(nan_as_null(name, sample.schema)).to_series(), times) for name in names}
    if fit := [name for name in names if not reasons[name]]:
        reasons |= dict.fromkeys(_moving(baseline, fit), "already moves within the reference")
        reasons |= dict.fromkeys(_follow_labels(rows, baseline, fit, truth), "arrives with the label")
    keys = [name for name in names if reasons[name] in (_ID, _COUNTER) and _is_discrete(sample[name])]
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return Survey([name for name in names if name not in left_out], _row_ids(baseline, keys), left_out)


def has_levels(values: pl.Series) -> bool:
    """Whether it holds text, or a few whole numbers that may be codes."""
    return is_text(values.dtype) or (_is_discrete(values) and values.n_unique() <= _MOST_CODES)


def drift(now: pl.DataFrame, then: pl.DataFrame, names: Sequence[str], *by: str) -> dict[str, float]:
    """Each column's largest stability index in any group, less what noise can explain."""
    table = Eval(now).stability(list(names), reference=Eval(then).reference(list(names)), by=list(by))
    net = (pl.col("stability_index") - 3 * pl.col("expected_index")).max().fill_null(0)
    return dict(collect(table.lazy().group_by("column").agg(net)).iter_rows())


def _is_discrete(values: pl.Series) -> bool:
    if not values.dtype.is_numeric():
        return is_text(values.dtype)
    return bool((values.cast(pl.Float64).fill_nan(None) % 1 == 0).all())


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _unfit(column: pl.Series, times: pl.Series) -> str | None:
    """Why the column is no feature, by its name and its values."""
    dtype, name, values = column.dtype, _words(column.name), column.drop_nulls()
    if dtype.is_temporal() or _DATE_NAME.search(name):
        return _DATE
    if values.is_empty():
        return "empty in the reference"
    if not (dtype.is_numeric() or dtype == pl.Boolean or is_text(dtype)):
        return "not a number or a category"
    if _ID_NAME.search(name):
        return _ID
    pairs = pl.DataFrame({"x": column, "time": times}).drop_nulls()
    if _CALENDAR_NAME.search(name) and dtype != pl.Boolean:
        days = pairs.select("x", pl.col("time") if times.dtype.is_integer() else pl.col("time").dt.date())
        # Unlike an income a month, a part of the date has one value a day, but for a zone's offset.
        if days.n_unique() < 1.5 * days["time"].n_unique():
            return _DATE
    if is_text(dtype):
        return _unfit_text(values.cast(pl.String))
    if dtype == pl.Boolean:
        return None
    return _unfit_number(values.cast(pl.Float64), values.n_unique(), pairs)


def _unfit_text(values: pl.Series) -> str | None:
    distinct = values.n_unique()
    if values.str.contains(r"^(\d{4}-\d\d(-\d\d|$)|\d\d?[/.]\d\d?[/.]\d{4})").all():
        return _DATE
    mostly_distinct = distinct > max(len(values) / 2, _MOST_CODES)
    spaces = values.str.count_matches(" ").sum() / len(values)
    if (mostly_distinct and spaces >= 1) or (distinct > _MOST_CODES and spaces >= 4):
        return "free text"
    return _ID if mostly_distinct else None


def _unfit_number(values: pl.Series, distinct: int, pairs: pl.DataFrame) -> str | None:
    # Seconds, or finer units, from 1970 to between 1998 and 2039; and dates such as 20260202.
    epoch = any(values.is_between(9e8 * unit, 2.2e9 * unit).all() for unit in (1, 1e3, 1e6, 1e9))
    if epoch or (values.is_between(19000101, 21001231) & (values % 10_000).is_between(101, 1231)).all():
        return _DATE
    trend = pairs.select(pl.corr(pl.col("x").rank(), pl.col("time").rank()).fill_nan(0)).item()
    if abs(trend or 0) > 0.8:
        return _COUNTER
    # An amount may be all distinct too, but it does not fill its range evenly.
    if distinct >= (1 - _RETRIES) * len(values) > _MOST_CODES and _is_discrete(values):
        low, middle, high = (values.quantile(share) or 0.0 for share in (0, 0.25, 1))
        if abs(middle - low - (high - low) / 4) < (high - low) / 20:
            return _ID
    return None


def _follow_labels(rows: pl.LazyFrame, baseline: Baseline, names: Sequence[str], truth: str) -> list[str]:
    """Columns that are named after the label, or that have one value wherever it is missing and others elsewhere."""
    found = [name for name in names if _LABEL_NAME.search(_words(name))]
    label, (fewest, most) = nan_as_null(truth, baseline.sample.schema), _UNLABELLED_ROWS
    waiting = rows.filter(label.is_null()).select(map(named, names))
    if (count := collect(waiting.select(pl.len())).item()) >= fewest:
        newest = rows.filter(label.is_not_null()).top_k(10 * fewest, by=baseline.clock.expr)
        labelled = baseline.sample.filter(label.is_not_null()), collect(newest)
        for column in collect(thinned(waiting, count // most)):
            rare = (one[column.name].eq_missing(column[:1]).sum() < len(one) / 2 for one in labelled)
            if column.n_unique() == 1 and all(rare):
                found.append(column.name)
    return found


def _moving(baseline: Baseline, names: Sequence[str]) -> list[str]:
    """Columns that differ between the halves of the reference, and so would soon fail for good."""
    starts = list(baseline.sizes)
    early = pl.col(START) < baseline.clock.literal(starts[len(starts) // 2])
    then, now = baseline.sample.filter(early), baseline.sample.filter(~early)
    # The halves of a week differ anyway.
    if len(starts) < (REFERENCE_SLICES if baseline.every == "1d" else 3) or then.is_empty():
        return []
    return [name for name, index in drift(now, then, names).items() if index > _MOVED]


def _row_ids(baseline: Baseline, names: Sequence[str]) -> list[str]:
    """Those that never repeat in the reference, or else those that never repeat within a slice."""
    names = [name for name in names if baseline.sample[name].n_unique() > _MOST_CODES]
    if not names:
        return []
    shares = {str(i): repeated_share(named(name)) for i, name in enumerate(names)}
    for table in (collect(baseline.rows.select(**shares)), baseline.per_slice(**shares)):
        if found := [name for i, name in enumerate(names) if (table[str(i)] <= _RETRIES).all()]:
            return found
    return []
