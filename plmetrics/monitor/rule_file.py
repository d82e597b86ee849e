"""From a rule file to a `Monitor`. Whatever is not understood is an error, so that no typo turns a rule off."""

from __future__ import annotations

import os
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from plmetrics.core import spec
from plmetrics.core.errors import WrongValue
from plmetrics.core.registry import REGISTRY, suggestion
from plmetrics.files.finding import is_url, saved_reference
from plmetrics.files.late_labels import LateLabels
from plmetrics.files.log import Log
from plmetrics.files.options import ReadOptions
from plmetrics.monitor.config import MISSING, PREDICTED, STABILITY, Limit, Monitor, Period, Rule, Task
from plmetrics.monitor.cures import in_keys
from plmetrics.monitor.sections import Section

VERSION = 1
MAX_BYTES = 1 << 20
MAX_RULES = 1000

_READING = [field.name for field in fields(ReadOptions) if field.name not in ("numbers", "times")]
_ONLY_IN = {
    "binary": ("pos_label", "threshold", "lower_is_positive"),
    "multiclass": ("classes", "average"),
    "regression": (),
}
_BINS = ("bins", "edges", "special", "max_levels")
_KEYS = {
    "the top of the file": ("version", "title", "false_alarms", "data", "reference", "rule"),
    "[data]": (
        *("path", "task", "truth", "score", "pred", "weight", "weight_kind", "cluster", "by", "time", "every", "where"),
        *("label_delay", "max_age", "labels", "on", "unlabelled", "nan_as_missing"),
        *(key for keys in _ONLY_IN.values() for key in keys),
        *_READING,
    ),
    "[reference]": ("from", "until", "path", *_BINS),
    "[[rule]]": (
        *("name", "metric", "options", *get_args(Limit), "challenger", "columns", "predicted_class"),
        *("point", "min_rows", "min_per_class", "by_segment", "require_segments"),
    ),
}
_HOMES = {key: home for home, keys in reversed(_KEYS.items()) for key in keys}
_TASKS = {
    "binary": ("classification", "ranking", "probability"),
    "multiclass": ("classification", "ranking", "probability", "clustering"),
    "regression": ("regression",),
}
_LARGEST = sys.float_info.max


def load(path: str | os.PathLike[str]) -> Monitor:
    file = Path(path).expanduser()
    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    try:
        return _monitor(_parsed(content), file)
    except (ValueError, TypeError) as error:
        raise WrongValue(f"{path}: {in_keys(str(error))}") from None


def _parsed(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise WrongValue(f"a rule file may have up to {MAX_BYTES >> 20} MB. Is this the log?")
    try:
        return tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError:
        raise WrongValue("this is not UTF-8 text.", "Save the rules as UTF-8.") from None
    except RecursionError:
        raise WrongValue("its lists are nested too deeply. A rule file needs two levels at most.") from None
    except tomllib.TOMLDecodeError as error:
        cure = (
            "Write a Windows path in single quotes."
            if "scape" in str(error) or "hex" in str(error)
            else "Text goes in quotes."
        )
        raise WrongValue(f"this is not valid TOML: {error}.", cure) from None


def _section(home: str, values: object, title: str | None = None) -> Section:
    return Section(title or home, values, _KEYS[home], _HOMES)


def _monitor(document: dict[str, Any], file: Path) -> Monitor:
    if type(version := document.get("version", VERSION)) is not int or not 1 <= version <= VERSION:
        raise WrongValue(f"it has version {version!r}, and this release reads version {VERSION}.", "Upgrade plmetrics.")
    top = _section("the top of the file", document)
    data = _section("[data]", document.get("data", {}))
    if not (paths := _paths(data, "path", file)):
        raise WrongValue('[data] needs the log: add path = "log.parquet".')
    task: Task = data.choice("task", get_args(Task), "binary")
    model = _model(data, task)
    listed = document.get("rule", [])
    if not isinstance(listed, list):
        raise WrongValue("each rule starts with [[rule]], in double brackets.")
    if not 0 < len(listed) <= MAX_RULES:
        raise WrongValue(
            f"it has {len(listed) or 'no'} rules, and needs 1 to {MAX_RULES:,}.", "Start each with [[rule]]."
        )
    sections = [_section("[[rule]]", one, f"rule {i}") for i, one in enumerate(listed, 1)]
    rules = [rule for section in sections for rule in _rules(section, task, model)]
    monitor = Monitor(
        top.get("title", str, default=file.stem),
        _log(data, paths, task, model, file),
        task,
        model,
        data.names("by"),
        data.get("time", str),
        data.duration("every"),
        _period(_section("[reference]", document["reference"]), file) if "reference" in top else None,
        rules,
        data.duration("label_delay"),
        data.duration("max_age"),
        top.number("false_alarms", 1e-6, 0.5, 0.05),
    )
    _check_needs(monitor, data)
    return monitor


def _check_needs(monitor: Monitor, data: Section) -> None:
    period = monitor.reference
    timed = [key for key in ("every", "label_delay", "max_age") if key in data]
    timed += (
        ["until"] if period and period.until is not None else ["from"] if period and period.start is not None else []
    )
    if timed and monitor.time is None:
        raise WrongValue(f'{timed[0]} needs the column of times: add time = "..." to [data].')
    for rule in monitor.rules:
        if period is None and (rule.kind == "max_drop" or rule.metric == STABILITY):
            raise WrongValue(f"the rule {rule.name!r} needs a [reference], with until = 2026-02-02 or a path.")
        if period and period.saved and period.until is None and rule.kind == "max_drop":
            raise WrongValue(
                f"the rule {rule.name!r} needs reference rows, and a saved reference has only bins.", "Add until."
            )
        if rule.require_segments and not (monitor.by and rule.by_segment):
            raise WrongValue(f"the rule {rule.name!r} has require_segments, but no segments.", "Add by to [data].")
        if period and period.saved and rule.metric == STABILITY:
            _check_saved(rule, period.saved.by, monitor.by)


def _check_saved(rule: Rule, saved_by: Sequence[str], by: Sequence[str]) -> None:
    """Saved bins can judge only the groups that they were made for."""
    if rule.require_segments and (absent := [name for name in by if name not in saved_by]):
        raise WrongValue(
            f"the rule {rule.name!r} has require_segments, but the saved reference has no bins for each {absent[0]!r}.",
            "Save it again, grouped by that.",
        )
    if saved_by and not rule.by_segment:
        raise WrongValue(
            f"the rule {rule.name!r} has by_segment = false, but the saved reference has bins only for each "
            f"{saved_by[0]!r}.",
            "Save it again without groups.",
        )


def _paths(section: Section, key: str, file: Path) -> tuple[str, ...]:
    """Relative to the rule file."""
    given = section.names(key)
    return tuple(one if is_url(one) or one == "-" or one.startswith("~") else str(file.parent / one) for one in given)


def _model(data: Section, task: Task) -> dict[str, Any]:
    for other, keys in _ONLY_IN.items():
        if other != task and (key := next((key for key in keys if key in data), None)):
            raise WrongValue(f'[data]: {key} is for task = "{other}", and this is {task!r}.', "Remove it.")
    scores, pred = data.names("score"), data.get("pred", str)
    score: object = list(scores) if len(scores) > 1 else next(iter(scores), None)
    if len(scores) > 1 and task != "multiclass":
        raise WrongValue(
            "[data]: score names one column, unless the task is multiclass. A second model is a challenger."
        )
    if task == "regression" and score and pred:
        raise WrongValue("[data]: a regression has one column of predictions.", "Keep score or pred.")
    if task != "binary" and len(scores) == 1 and pred is None:
        score, pred = None, score
    classes = data.values.get("classes")
    if not isinstance(classes, list | None):
        raise data.wrong("classes", "a list of labels")
    model = {
        "y_true": data.get("truth", str),
        "y_score": score,
        "y_pred": pred,
        "weight": data.get("weight", str),
        "weight_kind": data.choice("weight_kind", ("sampling", "frequency")),
        "cluster": data.get("cluster", str),
        "pos_label": data.get("pos_label", str, int, bool),
        "threshold": data.get("threshold", float, str),
        "lower_is_positive": data.get("lower_is_positive", bool),
        "labels": classes,
        "average": data.choice("average", ("macro", "micro", "weighted")),
    }
    return {name: value for name, value in model.items() if value is not None}


def _log(data: Section, paths: tuple[str, ...], task: Task, model: Mapping[str, Any], file: Path) -> Log:
    labels = None
    if "labels" in data:
        if "y_true" not in model:
            raise WrongValue("[data]: labels needs the name of their column.", 'Add truth = "...".')
        unlabelled = data.choice("unlabelled", ("negative", "missing"))
        source = _paths(data, "labels", file)
        labels = LateLabels(source, data.names("on"), model["y_true"], unlabelled, task, model.get("pos_label"))
    elif "on" in data or "unlabelled" in data:
        raise WrongValue("[data]: on and unlabelled describe late labels.", 'Name their file: labels = "...".')
    reading: dict[str, Any] = {
        key: data.names(key) if key == "text" else data.get(key, int if key == "header_line" else str)
        for key in _READING
    }
    where, nan = data.get("where", str), data.get("nan_as_missing", bool, default=False)
    return Log(paths, ReadOptions(**reading), where=where, labels=labels, nan_as_missing=nan)


def _period(section: Section, file: Path) -> Period:
    if "until" not in section and "path" not in section:
        raise WrongValue("[reference] needs until = 2026-02-02, or the path of other rows or of a saved reference.")
    bins = {key: section.values[key] for key in _BINS if key in section}
    files = _paths(section, "path", file)
    saved = saved_reference(files) if files else None
    if saved is not None and (bins or ("from" in section and "until" not in section)):
        raise WrongValue(f"[reference]: {next(iter(bins), 'from')} cannot change a saved reference.", "Remove it.")
    return Period(section.moment("from"), section.moment("until"), () if saved else files, bins, saved)


def _rules(section: Section, task: Task, model: Mapping[str, Any]) -> Iterator[Rule]:
    """A rule for each of its limits."""
    if (metric := section.get("metric", str)) is None:
        raise WrongValue(f'{section.title} needs a metric, such as metric = "roc_auc".')
    if metric not in (*REGISTRY, MISSING):
        raise WrongValue(f"{section.title}: there is no metric {metric!r}.", suggestion(metric, [*REGISTRY, MISSING]))
    allowed, own = (
        _drift(section, metric, task, model)
        if metric in (STABILITY, MISSING)
        else _performance(section, metric, task, model)
    )
    kinds: list[Limit] = [kind for kind in get_args(Limit) if kind in section]
    if not kinds or not set(kinds) <= set(allowed):
        given = f"not {' and '.join(kinds)}" if kinds else "and has none"
        raise WrongValue(f"{section.title} ({metric}) takes its limit as {' or '.join(allowed)}, {given}.")
    low, high = (0.0, 1.0) if metric == MISSING else REGISTRY[metric].bounds
    for kind in kinds:
        ends = (low, high) if kind in ("min", "max") else (0, high - low)
        limit = section.number(kind, max(ends[0], -_LARGEST), min(ends[1], _LARGEST))
        words = {
            "max_drop": f"worsens by at most {limit:g}",
            "min": f"is at least {limit:g}",
            "max": f"is at most {limit:g}",
            "margin": f"of the challenger is no worse by over {limit:g}",
        }
        subject = f"{metric} of the predicted classes" if own.get("columns") == (PREDICTED,) else metric
        yield Rule(
            section.get("name", str, default=f"{subject} {words[kind]}"),
            metric,
            kind,
            limit,
            point=section.get("point", bool, default=False),
            min_rows=max(section.count("min_rows", Rule.min_rows), 1),
            min_per_class=section.count("min_per_class", Rule.min_per_class),
            by_segment=section.get("by_segment", bool, default=True),
            require_segments=section.get("require_segments", bool, default=False),
            **own,
        )


def _refuse(section: Section, metric: str, *keys: str) -> None:
    for key in keys:
        if key in section:
            raise WrongValue(
                f"{section.title}: {key} does not apply to {metric}.", "Remove it, or give it a rule of its own."
            )


def _drift(section: Section, metric: str, task: Task, model: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    _refuse(
        section,
        metric,
        "options",
        "challenger",
        "min_per_class",
        *(["predicted_class"] if metric == MISSING or task == "regression" else []),
    )
    output = model.get("y_score") or model.get("y_pred") or ()
    columns = section.names("columns")
    if section.get("predicted_class", bool) and output:
        columns = (*columns, PREDICTED)
    elif "columns" not in section:
        columns = (output,) if isinstance(output, str) else tuple(output)
    if not columns:
        raise WrongValue(f"{section.title} has nothing to watch.", "List its columns, or name the score in [data].")
    return ["max"], {"columns": columns}


def _performance(
    section: Section, metric: str, task: Task, model: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    _refuse(section, metric, "columns", "predicted_class")
    if "y_true" not in model or not model.keys() & {"y_score", "y_pred"}:
        raise WrongValue(f"{section.title} ({metric}) needs truth, and score or pred, in [data].")
    given = spec.metric(metric, **section.get("options", dict, default={}))
    (chosen,) = spec.chosen([given], _TASKS[task], f"{section.title}: a {task} task")  # type: ignore[arg-type]
    direction, names = chosen.definition.direction, section.names("challenger")
    if not names:
        return [*(["max_drop"] if direction else []), "min", "max"], {"spec": chosen}
    if direction not in ("higher", "lower"):
        raise WrongValue(
            f"{section.title}: a challenger needs a metric that is better if higher or lower, unlike {metric}."
        )
    return ["margin"], {"spec": chosen, "challenger": names[0] if len(names) == 1 else names}
