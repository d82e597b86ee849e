"""Errors and notes as data, which each front end words in its own terms.

A message names options, columns and tables through `opt`, `arg`, `col` and `tab`, inside an ordinary f-string. It is
kept as parts, so `threshold=` in Python becomes `--threshold` on the command line, and users' text stays as it is.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, NamedTuple, Self

# Python before 3.14 has no template strings, so a mention crosses its f-string between marks that no data can hold.
_MARK = f"\0{os.urandom(8).hex()}"


class Mention(NamedTuple):
    """`kind` names the method of `Spelling` that words it."""

    kind: Literal["option", "argument", "column", "table", "phrase"]
    name: str
    detail: Any = None

    def __str__(self) -> str:
        return f"{_MARK}{json.dumps(self)}{_MARK}"


def opt(name: str, value: object = None) -> str:
    """An option to pass, with or without a value: `every=`, `ci=0.95`."""
    if not isinstance(value, str | int | float | None):
        return f"{arg(name)}={value!r}"
    return str(Mention("option", name, value))


def arg(name: str) -> str:
    """An argument by its bare name: `y_true`."""
    return str(Mention("argument", name))


def col(name: str) -> str:
    """A column of the user's data."""
    return str(Mention("column", name))


def tab(name: str) -> str:
    """A table of the catalogue: `eval.binary`."""
    return str(Mention("table", name))


def phrase(name: str, text: str, **values: str) -> str:
    """Words that hold only in Python. A front end may have its own under this name, which can use the `values`."""
    return str(Mention("phrase", name, {"text": text, **values}))


class Spelling:
    """Python's words for each kind of mention. Other front ends override them."""

    phrases: ClassVar[Mapping[str, str]] = {}

    def option(self, name: str, value: str | float | None) -> str:
        return f"{name}=" if value is None else f"{name}={value!r}"

    def argument(self, name: str, _: None = None) -> str:
        return name

    def column(self, name: str, _: None = None) -> str:
        return repr(name)

    def table(self, name: str, _: None = None) -> str:
        return f"eval.{name}"

    def phrase(self, name: str, values: Mapping[str, str]) -> str:
        if name not in self.phrases:
            return Message(values["text"]).spelled(self)
        text = self.phrases[name].format(**values)
        return text[:1].lower() + text[1:] if values["text"][:1].islower() else text


PYTHON = Spelling()
FILTER = phrase("filter", "Filter those rows out")


class Message(str):
    """Text in Python's spelling that keeps its `parts`."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, text: str) -> Self:
        pieces = enumerate(marked(text).split(_MARK))
        parts = tuple(Mention(*json.loads(piece)) if i % 2 else piece for i, piece in pieces)
        message = super().__new__(cls, _joined(parts, PYTHON))
        message.parts = parts
        return message

    def spelled(self, spelling: Spelling) -> str:
        return _joined(self.parts, spelling)

    def first(self, *kinds: str) -> str | None:
        return next((part.name for part in self.parts if isinstance(part, Mention) and part.kind in kinds), None)


def _joined(parts: tuple[str | Mention, ...], spelling: Spelling) -> str:
    return "".join(p if isinstance(p, str) else getattr(spelling, p.kind)(p.name, p.detail) for p in parts)


def marked(text: object) -> str:
    """A message or an error, to put in another message with its mentions."""
    text = text.message if isinstance(text, Problem) else text
    return "".join(map(str, text.parts)) if isinstance(text, Message) else str(text)


def spelled(text: object, spelling: Spelling) -> str:
    """A message or an error in a front end's words. Any other text stays as it is."""
    return Message(marked(text)).spelled(spelling)


class Problem(Exception):
    """Wrong input: its `cause`, its `cure`, and the `column` and `option` at fault, where it has them."""

    spelling = PYTHON

    def __init__(self, cause: str, cure: str = "") -> None:
        self.cause, self.cure = Message(cause), Message(cure)
        super().__init__(str(self.message))

    @property
    def message(self) -> Message:
        return Message(" ".join(map(marked, filter(None, (self.cause, self.cure)))))

    @property
    def column(self) -> str | None:
        return self.cause.first("column")

    @property
    def option(self) -> str | None:
        """The option that the cause names, or else the one that cures it."""
        return self.cause.first("option") or self.cure.first("option") or self.message.first("argument")

    def within(self, place: str) -> Self:
        """This error, starting with where it arose."""
        self.cause = Message(f"{place}: {marked(self.cause)}")
        return self.spell(self.spelling)

    def spell(self, spelling: Spelling) -> Self:
        """This error, with its text in a front end's words."""
        self.spelling, self.args = spelling, (self.message.spelled(spelling),)
        return self


class WrongValue(Problem, ValueError):
    """An option or input that has a value which cannot be used."""


class WrongType(Problem, TypeError):
    """An option or column of a type that cannot be used."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Start the message of an error in the options with the name of what was called."""
    try:
        yield
    except Problem as error:
        error.within(name)
        raise
    except (TypeError, ValueError) as error:
        error.args = (f"{name}: {error}",)
        raise
