"""From a rule file to a monitor and its rules. What is not understood is an error, so no typo turns a rule off."""

from __future__ import annotations

import os
import posixpath
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, get_args

from plmetrics.core import saving
from plmetrics.core.errors import Spelling, WrongType, WrongValue, marked
from plmetrics.core.registry import REGISTRY, suggestion
from plmetrics.core.store import split
from plmetrics.core.time import slices_in
from plmetrics.core.urls import is_url, location, without_secrets
from plmetrics.files.finding import saved_reference
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.files.options import ReadOptions
from plmetrics.monitor.estimated import as_asked
from plmetrics.monitor.monitor import Monitor, Period
from plmetrics.monitor.rule import KINDS, Rule
from plmetrics.monitor.sections import Section, as_document
from plmetrics.monitor.values import OfValues, for_values
from plmetrics.monitor.wording import toml
from plmetrics.tables.catalogue import Task

from plmetrics.monitor import performance, drift, distances, health  # isort: skip  # noqa: F401  (their kinds, which register on import)
from dataclasses import replace

Rules: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

VERSION = 1
MAX_BYTES = 1 << 20
MAX_RULES = 1000

_READING = [field.name for field in fields(ReadOptions) if field.name not in ("numbers", "times", "keys")]
_BINS = ("bins", "edges", "special", "max_levels")
_OF_ANY_RULE = ("name", "metric", "point", "warn", "min_rows", "by_segment", "require_segments")
_DATA = (
    *("path", "task", "truth", "score", "pred", "weight", "weight_kind", "cluster", "by", "time", "every", "where"),
    *("per", "label_delay", "max_age", "labels", "on", "unlabelled", "nan_as_missing"),
    *("pos_label", "threshold", "lower_is_positive", "classes", "average", *_READING),
)
_RENAMED = {"y_true": "truth", "y_score": "score", "y_pred": "pred", "labels": "classes", "label_file": "labels"}


class Keys(Spelling):
    """Options as the keys of a rule file."""

    phrases: ClassVar[Mapping[str, str]] = {
        "nan": "Set nan_as_missing = true in [data] to",
        "filter": "Leave those rows out with where in [data]",
        "many_classes": 'set task = "multiclass"',
        "second_model": "A second model is a challenger.",
        "to_time": "Choose another column or duration.",
        "other_name": "Or save it again with that one.",
        "metric_option": "Add options = {{ {option} = ... }} to its rule.",
    }

    def option(self, name: str, value: str | float | None) -> str:
        if (key := _RENAMED.get(name, name)) not in _DATA:
            return super().option(name, value)
        return f"{key} in [data]" if value is None else f"{key} = {toml(value)}"

    def argument(self, name: str, _: None = None) -> str:
        return _RENAMED.get(name, name)


KEYS = Keys()


def load(rules: Rules, data: object = None) -> tuple[Monitor, list[Rule]]:
    """`data` is a frame, a path or a list of paths, in place of the path in [data]."""
    if not isinstance(rules, str | os.PathLike | Mapping):
        raise WrongType(
            f"The rules must be the path of a rule file, or a mapping of the same shape, not {type(rules).__name__}.",
            "A frame goes in data=.",
        )
    given = None if data is None else Log(()).of(data)
    # A mapping counts as a file of this name in the working folder.
    path = "rules" if isinstance(rules, Mapping) else rules
    file = location(path)
    try:
        return _monitor(as_document(rules) if isinstance(rules, Mapping) else _parsed(file), file, given)
    except (ValueError, TypeError) as error:
        cause, cure = getattr(error, "cause", error), getattr(error, "cure", "")
        raise WrongValue(f"{without_secrets(os.fspath(path))}: {marked(cause)}", marked(cure)).spell(KEYS) from None


def _parsed(file: str) -> dict[str, Any]:
    content = saving.load(file, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise WrongValue(f"a rule file may have up to {MAX_BYTES >> 20} MB.", "Is this the log?")
    try:
        return tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError:
        raise WrongValue("this is not UTF-8 text.", "Save the rules as UTF-8.") from None
    except RecursionError:
        raise WrongValue("its lists are nested too deeply.", "A rule file needs two levels at most.") from None
    except tomllib.TOMLDecodeError as error:
        escaped = "scape" in str(error) or "hex" in str(error)  # All that tomllib gives is its text.
        cure = "Write a Windows path in single quotes." if escaped else "Text goes in quotes."
        raise WrongValue(f"this is not valid TOML: {error}.", cure) from None


def _section(home: str, values: object, title: str | None = None) -> Section:
    keys = {
        "the top of the file": (
            "version",
            "title",
            "false_alarms",
            "false_alarms_per",
            "diagnose",
            "data",
            "reference",
            "rule",
        ),
        "[data]": _DATA,
        "[reference]": ("from", "until", "path", *_BINS),
        "[[rule]]": (
            *_OF_ANY_RULE,
            *OfValues.keys,
            *(key for kind in KINDS.values() for key in (kind.key, *kind.keys)),
        ),
    }
    return Section(title or home, values, keys[home], {key: one for one in reversed(keys) for key in keys[one]})


def _monitor(document: dict[str, Any], file: str, given: Log | None) -> tuple[Monitor, list[Rule]]:
    if type(version := document.get("version", VERSION)) is not int or not 1 <= version <= VERSION:
        raise WrongValue(f"it has version {version!r}, and this release reads version {VERSION}.", "Upgrade plmetrics.")
    top = _section("the top of the file", document)
    data = _section("[data]", document.get("data", {}))
    if not (paths := _paths(data, "path", file)) and given is None:
        raise WrongValue('[data] needs the log: add path = "log.parquet".')
    model, listed = _model(data), document.get("rule", [])
    if not isinstance(listed, list):
        raise WrongValue("each rule starts with [[rule]], in double brackets.")
    if not 0 < len(listed) <= MAX_RULES:
        raise WrongValue(
            f"it has {len(listed) or 'no'} rules, and needs 1 to {MAX_RULES:,}.", "Start each with [[rule]]."
        )
    log = _log(data, given or Log(paths), model, file)
    if log.labels is None and model.request().predicts_itself():
        raise WrongValue("[data]: the truth is the model's own column, which is never wrong.", "Name another.")
    model = replace(model, options=model.request().beside(log.labels).options)
    sections = [_section("[[rule]]", one, f"rule {i}") for i, one in enumerate(listed, 1)]
    rules = [rule for section in sections for rule in _rules(section, model)]
    monitor = Monitor(
        top.get("title", str, default=Path(without_secrets(file)).stem),
        log,
        model,
        data.names("by"),
        data.get("time", str),
        data.duration("every"),
        _period(_section("[reference]", document["reference"]), file) if "reference" in top else None,
        data.duration("label_delay"),
        data.duration("max_age"),
        top.number("false_alarms", 1e-6, 0.5, 0.05),
        top.duration("false_alarms_per"),
        top.get("diagnose", bool, default=True),
    )
    timed = [key for key in ("every", "label_delay", "max_age") if key in data]
    timed += [key for key in ("until", "from") if key in document.get("reference", ())]
    if timed and monitor.time is None:
        raise WrongValue(f"{timed[0]} needs the column of times.", 'Add time = "..." to [data].')
    if monitor.false_alarms_per is not None:
        if monitor.every is None:
            raise WrongValue("false_alarms_per counts slices, and needs their length.", 'Add every = "1w" to [data].')
        slices_in("false_alarms_per", monitor.false_alarms_per, monitor.every)
    for rule in rules:
        rule.check(monitor)
    return monitor, rules


def _paths(section: Section, key: str, file: str) -> tuple[str, ...]:
    """Relative to the rule file."""
    return tuple(_beside(file, location(one)) for one in section.names(key))


def _beside(file: str, path: str) -> str:
    if is_url(path) or path == "-" or path.startswith("~"):
        return path
    if not is_url(file) or Path(path).is_absolute():
        return str(Path(file).expanduser().parent / path)
    root, key = split(file.partition("?")[0])
    return root + posixpath.normpath(posixpath.join("/", posixpath.dirname(key), path))


def _model(data: Section) -> Model:
    if not isinstance(classes := data.values.get("classes"), list | None):
        raise data.wrong("classes", "a list of labels")
    options = {
        "y_true": data.get("truth", str),
        "y_score": data.names("score"),
        "y_pred": data.get("pred", str),
        "weight": data.get("weight", str),
        "weight_kind": data.choice("weight_kind", ("sampling", "frequency")),
        "cluster": list(data.names("cluster")) or None,
        "per": list(data.names("per")) or None,
        "pos_label": data.get("pos_label", str, int, bool),
        "threshold": data.get("threshold", float, str),
        "lower_is_positive": data.get("lower_is_positive", bool),
        "labels": classes,
        "average": data.choice("average", ("macro", "micro", "weighted")),
    }
    return Model.of(data.choice("task", get_args(Task), "binary"), options)


def _log(data: Section, log: Log, model: Model, file: str) -> Log:
    labels = None
    if "labels" in data:
        if "y_true" not in model.options:
            raise WrongValue("[data]: labels needs the name of their column.", 'Add truth = "...".')
        unlabelled = data.choice("unlabelled", ("negative", "missing"))
        labels = model.request().late_labels(_paths(data, "labels", file), data.names("on"), unlabelled)
    elif "on" in data or "unlabelled" in data:
        raise WrongValue("[data]: on and unlabelled describe late labels.", 'Name their file: labels = "...".')
    reading: dict[str, Any] = {
        key: data.names(key) if key == "text" else data.get(key, int if key == "header_line" else str)
        for key in _READING
    }
    where, nan = data.get("where", str), data.get("nan_as_missing", bool, default=False)
    return replace(log, reading=ReadOptions(**reading), where=where, labels=labels, nan_as_missing=nan)


def _period(section: Section, file: str) -> Period:
    if "until" not in section and "path" not in section:
        raise WrongValue("[reference] needs until = 2026-02-02, or the path of other rows or of a saved reference.")
    bins = {key: section.values[key] for key in _BINS if key in section}
    files = _paths(section, "path", file)
    saved = saved_reference(files) if files else None
    if saved is not None and (bins or ("from" in section and "until" not in section)):
        raise WrongValue(f"[reference]: {next(iter(bins), 'from')} cannot change a saved reference.", "Remove it.")
    return Period(section.moment("from"), section.moment("until"), () if saved else files, bins, saved)


def _rules(section: Section, model: Model) -> list[Rule]:
    """A rule for each of its limits."""
    if (metric := section.get("metric", str)) is None:
        raise WrongValue(f'{section.title} needs a metric, such as metric = "roc_auc".')
    measures = [measure for measure, _ in KINDS if measure]
    if metric not in (known := dict.fromkeys([*REGISTRY, *measures])):
        raise WrongValue(f"{section.title}: there is no metric {metric!r}.", suggestion(metric, list(known)))
    family = [kind for kind in KINDS.values() if kind.measure == (metric if metric in measures else None)]
    offered = {kind.key: kind for kind in for_values(family, metric) if kind.fits(section)}
    limits = list(dict.fromkeys(key for _, key in KINDS if key in section))
    if not limits or not set(limits) <= set(offered):
        given = f"not {' and '.join(limits)}" if limits else "and has none"
        raise WrongValue(f"{section.title} ({metric}) takes its limit as {' or '.join(offered)}, {given}.")
    for key in section.values:
        if key not in (*_OF_ANY_RULE, *limits, *(own for limit in limits for own in offered[limit].keys)):
            section.refuse(key, metric)
    return [as_asked(offered[limit], section)(section, model) for limit in limits]
