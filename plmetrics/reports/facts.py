"""What a page rests on: its source, filter, period and settings. Its reader has not seen the command."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from importlib import import_module
from itertools import dropwhile
from typing import Any

import polars as pl

from plmetrics.core.urls import is_url
from plmetrics.files.finding import is_pattern
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.files.scratch import STDIN, title
from plmetrics.monitor.wording import listing, short

_ROLES = {"y_true": "actual values in", "y_score": "scores in", "y_pred": "predictions in", "weight": "weighted by"}


def file_names(paths: Sequence[str]) -> str:
    """Without folders, hosts, passwords or signed queries. A pattern keeps all that follows its first wildcard."""
    names = []
    for path in paths:
        bare = re.sub(r"^\w+://[^/]*", "", title(path)).partition("#")[0] if is_url(path) else title(path)
        parts = [part for part in re.split(r"[/\\]", bare) if part.strip(".")] or ["a folder"]
        pattern = list(dropwhile(lambda part: not re.search(r"[*?]", part), parts)) if is_pattern(path) else []
        names.append(STDIN if path == "-" else short("/".join(pattern or parts[-1:])))
    return listing(names)


def _source(log: Log | None) -> str:
    return file_names(log.source) if log and log.source else "a data frame"


def about(log: Log | None, model: Model) -> str:
    """The line under the title, and at the foot of each printed page."""
    subset = f" · only rows where {_condition(log)}" if log and log.where else ""
    return f"{model.task.capitalize()} model · {_source(log)}{subset}"


def _condition(log: Log) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", log.where or "").strip()


def facts(log: Log | None, model: Model, period: str, settings: Mapping[str, Any], **more: str) -> dict[str, str]:
    """`settings` are those beyond the model's and the log's own. One that is None is not shown."""
    source, given = _source(log), {**model.options, **settings}
    if log and log.labels:
        source += f", with labels from {file_names(log.labels.source)} joined on {_value(log.labels.on)}"
        given["unlabelled"] = log.labels.unlabelled
    if log:
        # The reader's lists of columns are filled in by the job, not by the user.
        read = {one.name: getattr(log.reading, one.name) for one in fields(log.reading)}
        given |= {name: value for name, value in read.items() if not isinstance(value, tuple)}
        given["nan_as_missing"] = log.nan_as_missing or None
    columns = [f"{role} {_value(given.pop(name))}" for name, role in _ROLES.items() if name in given]
    others = [f"{name} = {_value(value)}" for name, value in given.items() if value not in (None, (), [])]
    unfiltered = "none" if log and log.source else "none, beyond any that made the frame"
    return {
        "Source": source,
        "Filter": f"only rows where {_condition(log)}" if log and log.where else unfiltered,
        "Period": period,
        **more,
        "Columns": "; ".join(columns),
        "Settings": "; ".join(others),
    }


def made() -> dict[str, str]:
    """For a page that is filed."""
    versions = f"plmetrics {import_module('plmetrics').__version__} on Polars {pl.__version__}"
    return {"Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by {versions}"}


def _value(value: object) -> str:
    return listing([short(one) for one in value]) if isinstance(value, list | tuple) else short(value)
