"""Errors and notes for stderr, in the command line's own terms."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import ClassVar

import click
import polars as pl

from plmetrics.cli.flags import flag_of
from plmetrics.core.errors import PYTHON, Problem, Spelling, spelled
from plmetrics.core.urls import without_secrets
from plmetrics.present.escaping import plain
from plmetrics.tables.catalogue import TABLES

MAX_LENGTH = 700
FLAGS: ContextVar[Collection[str]] = ContextVar("flags", default=())
"""Those of the running command."""


class FlagSpelling(Spelling):
    """An option that the running command has no flag for is a metric's, which is written in brackets as in Python."""

    phrases: ClassVar[Mapping[str, str]] = {
        "nan": "Pass --nan-as-missing to",
        "filter": "Leave those rows out with --where",
        "reference": "a saved reference",
        "label_type": "Write the label as the file spells it.",
        "scores_as_labels": "For two classes, pass it as --score to `plmetrics binary`.",
        "many_classes": "use `plmetrics multiclass`",
        "other_name": "",
        "to_time": "Choose another column or duration.",
        "rename_key": "Rename the column in the file, or with `plmetrics sql`.",
        "metric_option": "Give it in brackets, as in --metrics '{metric}({option}=...)'.",
        "pointer": ", at {rest!r}. ",
    }

    def option(self, name: str, value: str | float | None) -> str:
        if (flag := flag_of(name)) not in FLAGS.get():
            return super().option(name, value)
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"

    def argument(self, name: str, _: None = None) -> str:
        return flag_of(name) if flag_of(name) in FLAGS.get() else name

    def table(self, name: str, _: None = None) -> str:
        return f"`plmetrics {TABLES[name].command if name in TABLES else name.replace('_', '-')}`"

    def phrase(self, name: str, values: Mapping[str, str]) -> str:
        if name == "many_classes" and flag_of("average") in FLAGS.get():
            return spelled(values["text"], self)
        return super().phrase(name, values)


def in_flags(text: object) -> str:
    """A note or an error in the command's words, unless it already has those of SQL or of a rule file."""
    return str(text) if isinstance(text, Problem) and text.spelling is not PYTHON else spelled(text, FlagSpelling())


def say(text: str) -> None:
    with suppress(OSError):
        print("\n".join(plain(line) for line in text.split("\n")[:2]), file=sys.stderr, flush=True)


def why(error: BaseException) -> str:
    """At most two lines."""
    if isinstance(error, click.ClickException):
        path = getattr(getattr(error, "ctx", None), "command_path", "plmetrics")
        return f"{without_secrets(' '.join(error.format_message().split()))} See `{path} --help`."
    if isinstance(error, OSError) and error.strerror:
        place = without_secrets(str(error.filename))
        return f"{place}: {error.strerror}. Check the path." if error.filename else f"{error.strerror}."
    lines = [line.strip() for line in without_secrets(in_flags(error)).splitlines() if line.strip()] or [
        type(error).__name__
    ]
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        text = "\n".join(lines[:2])
    elif isinstance(error, pl.exceptions.PolarsError):
        text = lines[0]
    elif isinstance(error, MemoryError):
        text = "There is not enough memory. Evaluate fewer rows or groups at a time."
    else:
        text = f"{type(error).__name__}: {lines[0]}\nThis is a fault in plmetrics. PLMETRICS_DEBUG=1 shows where."
    return text if len(text) <= MAX_LENGTH else f"{text[: MAX_LENGTH // 2]} ... {text[-MAX_LENGTH // 2 :]}"
