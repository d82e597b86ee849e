"""A commented rule file for a log, to start from."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, time
from pathlib import Path
from typing import Any, get_args

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.labels import is_text
from plmetrics.core.options import one_of
from plmetrics.core.plan import collect
from plmetrics.core.saving import replacing
from plmetrics.core.time import check_duration
from plmetrics.files.finding import is_url
from plmetrics.files.log import Log
from plmetrics.files.model import ONLY_IN, Model, guessing, task_of
from plmetrics.files.names import spelled
from plmetrics.files.scratch import title
from plmetrics.monitor.clock import Clock
from plmetrics.monitor.wording import toml
from plmetrics.tables.catalogue import Task

_USUAL = {
    "truth": ("label", "y_true", "truth", "target", "actual", "outcome", "y"),
    "score": ("score", "y_score", "probability", "proba", "prediction", "pred", "y_pred", "p", "s"),
}
_SAMPLE_ROWS = 10_000
_REFERENCE_SLICES = 4
_NEVER_STABLE = re.compile(r"(?i)(^|[_ ])(id|year|month|week|day|date)$")

_TEMPLATE = """\
# Rules for `plmetrics check`. Exit codes: 0 pass, 1 degraded, 2 error, 3 not enough data.
version = 1

[data]
# Paths are relative to this file.
{data}
# label_delay = "2w"  # Judge performance on the latest slice whose labels are due.
# max_age = "3d"      # Not enough data if the last row is older than this.

[reference]
# What healthy looks like: the rows before this time. Or name another file: path = "launch.parquet"
until = {until}

# Fails when the metric is worse than in the reference by more than max_drop, beyond noise.
[[rule]]
metric = "{metric}"
max_drop = 0.0
# min_rows = 100           # A segment with fewer labelled rows is listed as not judged.
# require_segments = true  # Such a segment then gives exit code 3.

# Fails when a column's distribution has moved. From 0.1 is worth a look, and above 0.25 calls for action.
[[rule]]
metric = "stability_index"
columns = {watched}
max = 0.25

# Fails when too many predictions are missing.
[[rule]]
metric = "missing_share"
columns = {outputs}
max = 0.05

# Passes only once a second model is shown to be no worse than the first by the margin.
# [[rule]]
# metric = "{metric}"
# challenger = "new_score"
# margin = 0.01
"""


def write_starter(log: Log, given: dict[str, Any], path: Path) -> list[str]:
    """`given` holds the keys of [data] that the user chose. The others are guessed, and the notes say how."""
    if path.exists():
        raise WrongValue(
            f"{path} already exists, and may hold rules of yours.", f"Delete it, or pass another {opt('output')}."
        )
    if "-" in log.source:
        raise WrongValue("A rule file names its log, so that cannot be standard input.", "Save it first.")
    one_of("task", given.get("task", "binary"), get_args(Task))
    notes: list[str] = []
    log = log.reads(given.get("truth"), *given.get("score", ()), *given.get("by", ()), given.get("weight"))
    text = log.reads(time=given.get("time"), every=given.get("every")).run(
        lambda rows: _text(log, rows, {**given}, path.parent, notes), notes
    )
    with replacing(path) as file:
        file.write(text.encode())
    return notes


def _text(log: Log, rows: pl.LazyFrame, given: dict[str, Any], folder: Path, notes: list[str]) -> str:
    log.require_rows(rows)
    schema, chosen = rows.collect_schema(), set(given)
    for key, names in _USUAL.items():
        if not given.setdefault(key, next(filter(None, (spelled(name, schema) for name in names)), None)):
            raise WrongValue(f"No column is clearly the {key}.", f"Name it with {opt(key)}.")
    dated = [name for name, dtype in schema.items() if isinstance(dtype, pl.Date | pl.Datetime)]
    if not given.setdefault("time", next(iter(dated), None)):
        raise WrongValue(
            "The log has no column of dates or times to take a reference period from.", f"Name it with {opt('time')}."
        )
    outputs = [given["score"]] if isinstance(given["score"], str) else given["score"]
    given["score"] = outputs[0] if len(outputs) == 1 else outputs
    options = {"y_true": given["truth"], "y_score": outputs} | {k: v for k, v in given.items() if k in ONLY_IN}
    given["task"] = given.get("task") or task_of(rows, options, guess=True)[0]
    with guessing(None if "task" in chosen else given["task"], options):
        _check_labels(rows, Model.of(given["task"], options).fitted(schema))
    floats = [named(name).is_nan().any() for name in (given["truth"], *outputs) if schema[name].is_float()]
    if floats and collect(rows.select(pl.any_horizontal(floats))).item():
        given["nan_as_missing"] = True
    until = _until(rows, given)
    notes[:] = [f"Guessed {key} = {toml(value)}." for key, value in given.items() if key not in chosen]
    used = [given["truth"], given["time"], given.get("weight", ""), *outputs, *given.get("by", ())]
    features = _features(rows, [name for name in schema if name.casefold() not in map(str.casefold, used)])
    paths = [title(path) if is_url(path) else os.path.relpath(Path(path).expanduser(), folder) for path in log.source]
    if any(is_url(path) and title(path) != path for path in log.source):
        notes.append("The URL's password or query was left out of the rule file. Add it to path if it is needed.")
    reading = {key: value for key, value in asdict(replace(log.reading, numbers=(), times=())).items() if value}
    if given["task"] == "binary" and is_text(schema[outputs[0]]):
        given["pred"] = given.pop("score")
    order = ("task", "truth", "score", "pred", "pos_label", "weight", "by", "time", "every", "nan_as_missing")
    data = {"path": paths[0] if len(paths) == 1 else paths, **{k: given[k] for k in order if k in given}, **reading}
    lines = [f"{key} = {toml(value)}" for key, value in data.items()]
    lines += [] if "by" in given else ['# by = ["region"]    # Judge each segment too.']
    ranked = "roc_auc" if schema[outputs[0]].is_numeric() else "f1"
    metric = {"binary": ranked, "multiclass": "accuracy", "regression": "mae"}[given["task"]]
    watched = toml([*outputs, *features])
    if schema[outputs[0]].is_nested():
        watched = f"{toml(features)}\npredicted_class = true"
    return _TEMPLATE.format(data="\n".join(lines), until=until, metric=metric, watched=watched, outputs=toml(outputs))


def _check_labels(rows: pl.LazyFrame, model: Model) -> None:
    """Ask now for what the check would ask for."""
    schema, name = rows.collect_schema(), model.options["y_true"]
    if model.task == "binary" and "pos_label" not in model.options:
        odd = ~named(name).cast(pl.Float64).fill_nan(None).is_in([0.0, 1.0])
        if is_text(schema[name]) or collect(rows.select(odd.any())).item():
            raise WrongValue(
                f"Column {col(name)} has labels other than 0 and 1.",
                f"Name the positive class with {opt('pos_label')}.",
            )


def _until(rows: pl.LazyFrame, given: dict[str, Any]) -> str:
    """The end of the first few slices, or of half of them. Weeks serve unless the log is too short."""
    clock = Clock(given["time"], rows.collect_schema())
    for every in [given["every"]] if "every" in given else ["1i"] if clock.dtype.is_integer() else ["1w", "1d"]:
        starts = collect(rows.select(clock.start(check_duration("every", every))).drop_nulls().unique()).to_series()
        if len(starts) > 2:
            break
    if len(starts) < 2:
        raise WrongValue(
            f"The log has only one slice of {every}, and needs one before it as a reference.",
            f"Pass a shorter {opt('every')}.",
        )
    given["every"] = every
    until = starts.sort()[min(_REFERENCE_SLICES, (len(starts) + 1) // 2)]
    if isinstance(until, datetime):
        return until.date().isoformat() if until.time() == time() else until.isoformat()
    return str(until)


def _features(rows: pl.LazyFrame, names: Sequence[str]) -> list[str]:
    """Numbers and categories, without what is empty, or looks like an id or a date, which always drifts."""
    schema = rows.collect_schema()
    plain = [name for name in names if schema[name].is_numeric() or schema[name] == pl.Boolean or is_text(schema[name])]
    sample = collect(rows.select(map(named, plain)).head(_SAMPLE_ROWS))
    return [
        column.name
        for column in sample
        if not _NEVER_STABLE.search(column.name)
        and column.count()
        and (column.dtype.is_float() or column.n_unique() <= 0.9 * len(column))
    ]
