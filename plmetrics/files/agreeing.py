"""How each file must read each column, so that all files give it one type.

Every route decides here, from the same `Evidence` of each file. Text is typed as if all its rows were in one file,
except that a file may have its own decimal mark, date order or words for true. The types meet in `dtypes.common`.
"""

from __future__ import annotations

import functools
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import polars as pl

from plmetrics.core import dtypes
from plmetrics.core.errors import Message, col, opt
from plmetrics.core.labels import Label, is_text
from plmetrics.files import column_types as types
from plmetrics.files.column_types import ColumnType, Missing, Number, Refused, Text, Truth, present
from plmetrics.files.names import label_in
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.parts import Part, distinct, named_twice, spellings
from plmetrics.files.problems import ClashError, FileError
from plmetrics.files.times import Time, not_time, time_type

Labels: TypeAlias = Mapping[str, Label | None]
"""The columns that hold classes, by their folded names, each with a label that it must be able to hold."""


class Evidence(NamedTuple):
    """What one file shows of a column: its stored `dtype`, or else some of its text. Manifests keep these fields."""

    dtype: pl.DataType | None
    values: Sequence[str] = ()
    # The decimal marks that the file's columns show, and the one that its format suggests.
    marks: Sequence[str] = ()
    decimal: str | None = "."
    # Folder names, and text in a format with types, count as one file.
    pooled: bool = False
    # Whether other files had to settle the date order or decimal mark. Only `condensed` finds out.
    unclear: bool = False

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the values fit both."""
        if self.marks:
            return self.marks[0] if len(self.marks) == 1 else None
        # Commas between cells vouch for 1.234, but not for "1,234".
        return None if any("," in value for value in self.values) else self.decimal


class Reading(NamedTuple):
    """One file's column is parsed as `type`, unless it is stored, which gives `own`, and is then cast to `dtype`."""

    name: str
    type: ColumnType | None
    own: pl.DataType
    dtype: pl.DataType
    clash: FileError | None = None


def evidence_of(part: Part, options: ReadOptions) -> dict[str, Evidence]:
    fitting = (types.marks_of(present(seen)) for name, seen in part.seen.items() if options.wanted(name) != "text")
    marks = sorted({found[0] for found in fitting if len(found) == 1})
    found = {name: Evidence(dtype) for name, dtype in part.schema.items()}
    found |= {name: Evidence(None, seen, marks, part.decimal, bool(part.paths)) for name, seen in part.seen.items()}
    return found | {key: Evidence(None, distinct(values), ["."], pooled=True) for key, values in part.folders.items()}


def condensed(name: str, found: Evidence, options: ReadOptions) -> Evidence:
    """The evidence, with only as many values as it takes to have the same effect beside any other file."""

    def effect(values: list[str]) -> tuple[object, ...]:
        one, given = found._replace(values=values), present(values)
        return _type_of(name, [one], options), types.may_be_truth(given), types.marks_of(given), one.mark, not values

    rest, kept = list(found.values), list[str]()
    whole = effect(rest)
    # The first few usually do, which saves a search through them all.
    rest = rest[:4] if effect(rest[:4]) == whole else rest
    while effect(kept) != whole:
        # The last value of the shortest start that will do is needed.
        last = bisect_left(range(len(rest) - 1), True, key=lambda at: effect(rest[: at + 1] + kept) == whole)
        rest, kept = rest[:last], [rest[last], *kept]
    return found._replace(values=kept, unclear=isinstance(whole[0], Refused))


def agree(
    files: Sequence[tuple[str, Mapping[str, Evidence]]], options: ReadOptions, labels: Labels, notes: list[str]
) -> list[dict[str, Reading]]:
    """For each named file, the reading of each of its columns."""
    readings: list[dict[str, Reading]] = [{} for _ in files]
    places: dict[str, list[tuple[int, str]]] = {}
    for at, names in enumerate(spellings([list(columns) for _, columns in files])):
        for own, name in names.items():
            if places.setdefault(name, []) and places[name][-1][0] == at:
                raise named_twice(name, files[at][0])
            places[name].append((at, own))
    for name, holders in places.items():
        titles, found = [files[at][0] for at, _ in holders], [files[at][1][own] for at, own in holders]
        chosen = _readings(name, titles, found, options, labels, notes)
        for (at, own), reading in zip(holders, chosen, strict=True):
            readings[at][own] = reading
    return readings


def _readings(
    name: str, files: Sequence[str], found: Sequence[Evidence], options: ReadOptions, labels: Labels, notes: list[str]
) -> list[Reading]:
    stored = {at: one.dtype for at, one in enumerate(found) if one.dtype is not None}
    filled = {at: one for at, one in enumerate(found) if present(one.values)}
    if any(one.is_numeric() for one in stored.values()):
        # A stored 1.1 has no spelling to keep apart from 1.10.
        options = replace(options, keys=())
    parsed = dict(zip(filled, _text_types(name, list(filled.values()), options), strict=True))
    own = {**stored, **{at: one.dtype for at, one in parsed.items() if not isinstance(one, Refused)}}
    holders = {own[at]: files[at] for at in sorted(own, reverse=True) if own[at] != pl.Null}
    # On a night without "fraud", the labels may all be "no" or "0".
    word = labels.get(folded(name))
    if any(is_text(one) or (word and isinstance(label_in(one, word), str)) for one in holders):
        parsed = dict.fromkeys(parsed, Text())
    met = dict.fromkeys(own[at] for at in sorted(own) if own[at] != pl.Null)
    dtype = dtypes.common(
        [pl.String() if at in parsed and isinstance(parsed[at], Text) else own[at] for at in own], options.time_zone
    )
    if blank := [at for at in range(len(found)) if at not in stored and at not in filled]:
        # NA is missing among numbers and text among text. A file with nothing else follows the others.
        if met:
            choice: ColumnType = Text() if dtype is not None and is_text(dtype) else Missing()
        else:
            choice = _type_of(name, [found[at] for at in blank], options)
            dtype = choice.dtype
        parsed |= dict.fromkeys(blank, choice)
    clash = None
    # A stored 1 has no spelling of its own, so as a label it would match none of the other files' words.
    respelled = dtype == pl.String and any(not is_text(one) and one != pl.Null for one in stored.values())
    if dtype is None or (respelled and folded(name) in labels):
        listed = " but ".join(f"{one} in {holders[one]}" for one in list(met)[:3])
        clash = ClashError(f"Column {col(name)} is {listed}.", f"Write it one way, or pass {opt('text', name)}.")
    elif dtype == pl.Float64 and pl.Float32() in met:
        widened = f"Column {col(name)} is Float32 in {holders[pl.Float32()]} and was widened to Float64."
        notes.append(Message(f"{widened} Scores that were equal in the two widths may no longer tie."))
    elif dtype == pl.String and len(found) > 1 and any(map(is_text, met)):
        alone = {**stored, **{at: _type_of(name, [one], options).dtype for at, one in filled.items() if not one.pooled}}
        if respelled or any(not is_text(one) and one != pl.Null for one in alone.values()):
            words = next((f"is text in {files[at]}" for at in sorted(alone) if is_text(alone[at])), "differs in type")
            doubt = " As labels, its stored values match only the same spelling." * respelled
            notes.append(Message(f"Column {col(name)} {words}, so it is read as text in all files.{doubt}"))

    def reading(at: int) -> Reading:
        one, problem = parsed.get(at), clash
        mine = stored[at] if one is None else one.dtype
        if isinstance(one, Refused) and one.value not in found[at].values:
            origin = next(files[other] for other in filled if one.value in found[other].values)
            problem, one = ClashError(*one.worded(origin, name)), None
        return Reading(name, one, mine, next(iter(met), mine) if dtype in (None, pl.Null) else dtype, problem)

    return list(map(reading, range(len(found))))


def _text_types(name: str, found: Sequence[Evidence], options: ReadOptions) -> list[ColumnType]:
    """The type of each file's text."""
    of = functools.partial(_folder_or_file_type, name, options=options)
    joint = of(found)
    if len(found) < 2 or isinstance(joint, Time | Truth):
        return [joint] * len(found)
    own = [of([one]) for one in found]
    if isinstance(joint, Refused) and Refused in map(_family, own):
        return own
    pool = [one for one in found if one.pooled]
    shared, pooled = of(pool), [value for one in pool for value in one.values]
    own = [shared if one.pooled else alone for one, alone in zip(found, own, strict=True)]
    families = set(map(_family, own))
    if Truth in families:
        # One system writes yes and no, and the next 1 and 0.
        fits = [types.may_be_truth(present(pooled if one.pooled else one.values)) for one in found]
        if all(map(any, fits)):
            return [Truth(digits=not as_words) for as_words, _ in fits]
    if families not in ({Number}, {Time}):
        return [Text() if Text in families else joint] * len(found)
    lends = isinstance(joint, Number) and len({one.decimal for one in found}) == 1
    return [
        joint if lends and isinstance(t, Refused) and not one.marks else t for one, t in zip(found, own, strict=True)
    ]


def _family(one: ColumnType) -> type[ColumnType]:
    return type(one.readings[0] if isinstance(one, Refused) and one.readings else one)


def _folder_or_file_type(name: str, found: Sequence[Evidence], options: ReadOptions) -> ColumnType:
    """Folder names that are open to doubt stay text."""
    one = _type_of(name, found, options)
    return Text() if isinstance(one, Refused) and all(f.pooled for f in found) and not options.wanted(name) else one


def _type_of(name: str, found: Sequence[Evidence], options: ReadOptions) -> ColumnType:
    """The type of all this text as one column."""
    values, wanted = distinct([value for one in found for value in one.values]), options.wanted(name)
    given, hints = present(values), {one.mark for one in found}
    if wanted == "text" or (values and not given and not wanted):
        return Text()
    if not given:
        return {"numbers": Number(None, False), "times": Missing()}.get(wanted or "", ColumnType())
    if wanted != "times" and (truth := types.truth_type(given)):
        return truth
    keyed = options.is_key(name) or (not wanted and all(one.pooled for one in found))
    if not keyed and wanted != "times" and (lists := types.list_type(given)):
        return lists
    hint = hints.pop() if len(hints) == 1 else None
    number = types.number_type(given, hint, options, forced=wanted is not None, keyed=keyed)
    if wanted == "numbers":
        return number or types.not_number(given, options)
    if wanted == "times":
        whole = number if isinstance(number, Number) and number.whole else None
        return whole or time_type(given, options) or not_time(given)
    return number or time_type(given, options) or Text()
