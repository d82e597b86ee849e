"""A commented rule file for a log, to start from."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, time
from pathlib import Path
from typing import Any, get_args

import polars as pl

from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.errors import Message, WrongValue, col, opt
from plmetrics.core.labels import is_text
from plmetrics.core.options import one_of
from plmetrics.core.plan import collect
from plmetrics.core.saving import exists, refuse_folder, replacing
from plmetrics.core.time import check_duration
from plmetrics.core.urls import is_url, location
from plmetrics.files.log import Log
from plmetrics.files.model import ONLY_IN, Model, guessing, task_of
from plmetrics.files.names import spelled
from plmetrics.files.options import folded
from plmetrics.files.scratch import title
from plmetrics.monitor.baseline import Baseline, choose
from plmetrics.monitor.limits import drafts, main_metric, measured
from plmetrics.monitor.survey import Survey, survey
from plmetrics.monitor.wording import counted, instant, toml
from plmetrics.tables.catalogue import Task

_USUAL = {
    "truth": ("label", "y_true", "truth", "target", "actual", "outcome", "y"),
    "score": ("score", "y_score", "probability", "proba", "prediction", "pred", "y_pred", "p", "s"),
}
_ORDER = ("task", "truth", "score", "pred", "pos_label", "lower_is_positive", "weight", "by", "time", "every")
_HINTS = {
    "by": '# by = ["region"]     # Judge each segment too.',
    "label_delay": '# label_delay = "2w"  # Judge performance on the latest slice whose labels are due.',
    "max_age": '# max_age = "3d"      # Not enough data if the last row is older than this.',
}
_SLICE_ROWS, _CLASS_ROWS = 150, 25
"""What a slice should usually have, to be safely above the minimums of a rule."""
_SLICES_A_SPAN = 52

_TEMPLATE = """\
# Rules for `plmetrics check`. Exit codes: 0 pass, 1 degraded, 2 error, 3 not enough data.
version = 1

# At most a 5% chance of any false alarm over this span. Only complete slices are judged, and evidence adds up.
false_alarms_per = {span}

[data]
# Paths are relative to this file.
{data}

[reference]
# What healthy looks like: the rows before this time. Or name another file: path = "launch.parquet"
{reference}

{columns}

# Any rule also takes:
# warn = true              # Report it, without failing the run.
# min_rows = 100           # A segment with fewer rows is listed as not judged.
# require_segments = true  # Such a segment then gives exit code 3.

{rules}

# Passes only once a second model is shown to be no worse than the first by the margin.
# [[rule]]
# metric = "{metric}"
# challenger = "new_score"
# margin = 0.01
"""


def write_starter(log: Log, given: dict[str, Any], path: str | os.PathLike[str]) -> list[str]:
    """`given` holds the keys of [data] that the user chose. The others are guessed, and the notes say how."""
    refuse_folder(path, "monitor.toml")
    if exists(path):
        raise WrongValue(
            f"{path} already exists, and may hold rules of yours.", f"Delete it, or pass another {opt('output')}."
        )
    if "-" in log.source:
        raise WrongValue("A rule file names its log, so that cannot be standard input.", "Save it first.")
    one_of("task", given.get("task", "binary"), get_args(Task))
    notes: list[str] = []
    if "label_delay" in given:
        given = given | {"label_delay": check_duration("label_delay", given["label_delay"])}
    # A NaN that comes later is then a finding on missing values, and not an error.
    log = replace(log, nan_as_missing=True)
    log = log.reads(given.get("truth"), *given.get("score", ()), given.get("weight"))
    log = log.reads(*given.get("by", ()), keys=given.get("by", ()))
    text = log.reads(time=given.get("time"), every=given.get("every")).run(
        lambda rows: _text(log, rows, {**given}, location(path), notes), notes
    )
    with replacing(path) as file:
        file.write(text.encode())
    return notes


def _text(log: Log, rows: pl.LazyFrame, given: dict[str, Any], file: str, notes: list[str]) -> str:
    log.require_rows(rows)
    schema, chosen = rows.collect_schema(), set(given)
    model, by = _model(rows, given), given.get("by", ())
    baseline = choose(rows, given["time"], given.get("every"), given.get("label_delay"), _rows_needed(rows, model))
    given["every"] = baseline.every
    with guessing(None if "task" in chosen else model.task, model.options):
        model, turned = _directed(baseline, model)
        given |= model.only("lower_is_positive")
        used = [given["truth"], given["time"], given.get("weight", ""), *model.outputs, *by]
        others = [name for name in schema if folded(name) not in map(folded, used)]
        found = survey(rows, baseline, others, given["truth"])
        rules = [
            _block(*draft) for draft in drafts(baseline, model, by, found, late="label_delay" in given) if draft.rules
        ]
    columns = list(_columns([*model.outputs, *by], found))
    notes[:] = [f"Guessed {key} = {toml(value)}." for key, value in given.items() if key not in chosen]
    size = f"{counted(sum(baseline.sizes.values()), 'rows')} in {len(baseline.sizes)} of the slices"
    start = "before" if baseline.start is None else f"from {instant(baseline.start)} until"
    notes += [*turned, f"The reference is {start} {instant(baseline.until)}: {size}.", *columns]
    notes += [] if "label_delay" in given else _late_labels(rows, baseline, given["truth"])
    if any(is_url(path) and title(path) != path for path in (*log.source, *(log.labels.source if log.labels else ()))):
        notes.append("The URL's password or query was left out of the rule file. Add it to path if it is needed.")
    if model.task == "binary" and "y_pred" in model.options:
        given["pred"] = given.pop("score")
    data, period = _data(log, given, file), {"from": baseline.start, "until": baseline.until}
    whole = baseline.clock.dtype.is_integer()
    return _TEMPLATE.format(
        span=toml(f"{_SLICES_A_SPAN * int(baseline.every[:-1])}i" if whole else "1y"),
        data="\n".join([*_lines(data), *(hint for key, hint in _HINTS.items() if key not in data)]),
        reference="\n".join(f"{key} = {_moment(value)}" for key, value in period.items() if value is not None),
        columns="\n".join(map(_comment, columns)),
        rules="\n\n".join(rules),
        metric=main_metric(model),
    )


def _model(rows: pl.LazyFrame, given: dict[str, Any]) -> Model:
    """Adds what it guesses to `given`."""
    schema, guessed = rows.collect_schema(), "task" not in given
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
    if given["task"] == "binary" and len(outputs) == 1 and is_text(schema[outputs[0]]):
        options |= {"y_score": None, "y_pred": outputs[0]}
    with guessing(given["task"] if guessed else None, options):
        model = Model.of(given["task"], options)
        _check_labels(rows, model.fitted(schema))
    return model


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


def _rows_needed(rows: pl.LazyFrame, model: Model) -> float:
    """The rows that give a slice enough of both classes."""
    if model.task != "binary":
        return _SLICE_ROWS
    given = model.fitted(rows.collect_schema()).options
    label = named(given["y_true"])
    label = label == given["pos_label"] if "pos_label" in given else label
    counts = collect(rows.group_by(label.alias("label")).len()).drop_nulls()["len"].to_list()
    return max(_SLICE_ROWS, _CLASS_ROWS * sum(counts) / min(counts, default=1))


def _directed(baseline: Baseline, model: Model) -> tuple[Model, list[str]]:
    """The model with its score the right way round, and a note if that turned it."""
    if model.task != "binary" or "y_score" not in model.options:
        return model, []
    found = measured(baseline.rows, model, "roc_auc")
    if not found or found[0][2] >= 0.5:
        return model, []
    auc = f"{col(model.outputs[0])} has an AUC of {found[0][0]:.3f} in the reference, which is worse than chance."
    if model.options.get("lower_is_positive"):
        raise WrongValue(f"With {opt('lower_is_positive')}, {auc}", f"Leave that out, or check {opt('pos_label')}.")
    note = f"As it stands, {auc} So low scores are taken to be positive. If they are not, check {opt('pos_label')}."
    return replace(model, options={**model.options, "lower_is_positive": True}), [Message(note)]


def _late_labels(rows: pl.LazyFrame, baseline: Baseline, truth: str) -> list[str]:
    """A delay is never guessed, as it would hide labels that have stopped."""
    clock = baseline.clock
    known = clock.expr.filter(nan_as_null(truth, rows.collect_schema()).is_not_null()).max()
    last, waiting = collect(rows.select(last=known, waiting=(clock.expr > known).sum())).row(0)
    if waiting < min(baseline.whole.values()) / 10:
        return []
    cure = f"If labels always take that long, pass {opt('label_delay')}, or set label_delay in the file."
    return [Message(f"The {counted(waiting, 'rows')} after {instant(last)} have no label. {cure}")]


def _columns(own: Sequence[str], found: Survey) -> Iterator[str]:
    """What is watched and what is left out, in sentences."""

    def listed(names: Sequence[str]) -> str:
        return ", ".join(map(repr, names))

    yield f"Watching {listed([*own, *found.features])}."
    if found.ids:
        yield f"Watching {listed(found.ids)} for repeats."
    for reason in dict.fromkeys(found.left_out.values()):
        names = [name for name, why in found.left_out.items() if why == reason]
        yield f"Left out of drift ({reason}): {listed(names)}."


def _data(log: Log, given: Mapping[str, Any], file: str) -> dict[str, Any]:
    """The keys of [data]."""

    def from_rules(path: Path) -> str:
        return str(path.absolute()) if is_url(file) else os.path.relpath(path, Path(file).expanduser().parent)

    def located(source: Sequence[str]) -> str | list[str]:
        paths = [title(path) if is_url(path) else from_rules(Path(path).expanduser()) for path in source]
        return paths[0] if len(paths) == 1 else paths

    data = {"path": located(log.source), **{key: given.get(key) for key in (*_ORDER, "label_delay")}}
    if late := log.labels:
        data |= {"truth": late.truth, "labels": located(late.source), "on": late.on, "unlabelled": late.unlabelled}
    reading = asdict(replace(log.reading, numbers=(), times=(), keys=()))
    data |= {"where": log.where, "nan_as_missing": log.nan_as_missing, **reading}
    return {key: value for key, value in data.items() if value not in (None, ())}


def _moment(value: Any) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    return str(value)


def _lines(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {toml(value)}" for key, value in keys.items()]


def _comment(text: str) -> str:
    return textwrap.fill(text, 118, initial_indent="# ", subsequent_indent="#   ")


def _block(comment: str, rules: Sequence[Mapping[str, Any]], active: bool) -> str:
    text = "\n\n".join("\n".join(["[[rule]]", *_lines(rule)]) for rule in rules)
    return _comment(comment) + "\n" + textwrap.indent(text, "" if active else "# ")
