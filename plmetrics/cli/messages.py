"""Errors and notes for stderr, in the command line's own terms."""

from __future__ import annotations

import re
import sys
from contextlib import suppress

import polars as pl
import typer

from plmetrics.cli.app import app
from plmetrics.present.terminal import plain

MAX_LENGTH = 700

_FLAGS = {"y_true": "truth", "y_score": "score", "y_pred": "pred", "labels": "classes", "plugins": "plugin"}
_PHRASES = {
    "Use fill_nan(None) to": "Pass --nan-as-missing to",
    "Filter those rows out": "Leave those rows out with --where",
    "filter those rows out": "leave those rows out with --where",
    "a pm.Reference": "a saved reference",
    "Write the label in the column's own type, or cast the column.": "Write the label as the file spells it.",
    "For two classes, pass threshold=, or use eval.binary.": "For two classes, pass it as --score to eval.binary.",
    " To compare a column that has another name, give it the reference's with alias.": "",
    "ci must be": "--ci must be",
}
_AVERAGE = "; for more than two classes, a rate takes average="
_RENAME = re.compile(r"Rename the key, as in .*")
_MISSING_OPTION = re.compile(r"^(\w+): missing a required argument: '(\w+)'\. Pass \w+=\.$")
_SYNTAX = re.compile(r"(sql: syntax error at [^\n]*):\n([^\n]*)\n( *)\^\n(.*)")
_WORD = re.compile(
    r"""(?<!\w)'(?:[^'\\]|\\.)*'"""  # A quoted name or value is the user's, and stays as it is.
    r"""|(?<![\w(.-])(?P<option>[a-z_]+)=(?:"(?P<text>[^"]*)"|'(?P<single>[^']*)'|(?P<true>True)|(?P<number>-?\d))?"""
    r"|\b(?P<role>y_true|y_score|y_pred|pos_label)\b|\beval\.(?P<table>binary|multiclass|regression|reference)\b"
)


def say(text: str) -> None:
    with suppress(OSError):
        print("\n".join(plain(line) for line in text.split("\n")[:2]), file=sys.stderr, flush=True)


def why(error: BaseException) -> str:
    """At most two lines."""
    if isinstance(error, typer.TyperException):
        path = getattr(getattr(error, "ctx", None), "command_path", "plmetrics")
        text = error.format_message() if hasattr(error, "format_message") else str(error)
        return f"{' '.join(text.split())} See `{path} --help`."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}. Check the path." if error.filename else f"{error.strerror}."
    if found := _SYNTAX.match(str(error)):
        return f"{found[1]}, at {found[2][len(found[3]) :]!r}. {found[4]}"
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        text = "\n".join(lines[:2])
    elif isinstance(error, pl.exceptions.PolarsError):
        text = lines[0]
    elif isinstance(error, MemoryError):
        text = "There is not enough memory. Evaluate fewer rows or groups at a time."
    else:
        text = f"{type(error).__name__}: {lines[0]}\nThis is a fault in plmetrics. PLMETRICS_DEBUG=1 shows where."
    text = in_flags(text)
    return text if len(text) <= MAX_LENGTH else f"{text[: MAX_LENGTH // 2]} ... {text[-MAX_LENGTH // 2 :]}"


def in_flags(text: str) -> str:
    """The library's message, with each of its options spelled as the flag that sets it."""
    if text.startswith("sql: ") or (sys.argv[1:2] == ["sql"] and "=>" in text):
        return text
    commands = getattr(typer.main.get_command(app), "commands", {})
    running = [commands[name] for name in sys.argv[1:2] if name in commands] or commands.values()
    flags = {name for one in running for parameter in one.params for name in parameter.opts}
    if "--average" not in flags:
        text = text.replace(_AVERAGE, "; for more than two classes, use eval.multiclass")
    text = _RENAME.sub("Rename the column in the file, or with `plmetrics sql`.", text)
    text = _MISSING_OPTION.sub(r"\1 needs the option \2. Give it in brackets, as in --metrics '\1(\2=...)'.", text)

    def spelled(found: re.Match[str]) -> str:
        if found["table"]:
            return f"`plmetrics {found['table']}`"
        name = found["option"] or found["role"] or ""
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if flag not in flags:
            return found[0]
        value = found["text"] or found["single"] or found["number"] or ""
        return f"{flag} {value if re.fullmatch(r'[-+.,/_0-9A-Za-z]*', value) else repr(value)}".rstrip()

    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    return _WORD.sub(spelled, text)
