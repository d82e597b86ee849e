"""Matching the names and labels that a user typed to what a file holds."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress

import polars as pl

from plmetrics.core.columns import UnknownColumnError, named
from plmetrics.core.errors import col
from plmetrics.core.labels import Label, is_text
from plmetrics.core.options import nearest
from plmetrics.files.column_types import BITS, TRUTH
from plmetrics.files.options import folded


def spelled(name: str, known: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it in letter case or outer spaces."""
    if name in known:
        return name
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def required(name: str, known: Collection[str], place: str) -> str:
    if (found := spelled(name, known)) is None:
        raise UnknownColumnError(f"{place} has no column {col(name)}.", nearest(name, known))
    return found


def as_typed(frame: pl.LazyFrame, names: Iterable[str], place: str) -> pl.LazyFrame:
    """The frame with a column under each of `names`, however its own header spells them."""
    known = frame.collect_schema().names()
    copies = {name: named(required(name, known, place)) for name in names if name not in known}
    return frame.with_columns(**copies) if copies else frame


def label_in(dtype: pl.DataType, label: Label) -> Label:
    """A typed label as a value of its column, where `yes` may have been read as true and `1` as a number."""
    text = str(label).strip()
    if is_text(dtype):
        return label if isinstance(label, str) else text
    for number in () if dtype == pl.Boolean else (int, float):
        with suppress(ValueError):
            return number(text)
    return (TRUTH | BITS).get(text.casefold(), label)
