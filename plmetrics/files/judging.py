"""One kind for each text column of each file, such that the files agree."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from plmetrics.files import kinds
from plmetrics.files.kinds import Kind, Number, Refused, Text, Truth
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import Part, column, distinct
from plmetrics.files.times import Time, not_time, time_kind


def kind_of(values: Sequence[str], name: str, mark: str | None, options: ReadOptions) -> Kind:
    wanted = options.wanted(name)
    given = kinds.present(values)
    if wanted == "text" or (values and not given and not wanted):
        return Text()
    if not given:
        return {"numbers": Number(None, False), "times": Time(("%Y-%m-%d",), None)}.get(wanted or "", Kind())
    if wanted != "times" and (truth := kinds.truth_kind(given)):
        return truth
    number = kinds.number_kind(given, mark, options, forced=wanted is not None)
    if wanted == "numbers":
        return number or kinds.not_number(given, options)
    if wanted == "times":
        whole = number if isinstance(number, Number) and number.whole else None
        return whole or time_kind(given, options) or not_time(given)
    return number or time_kind(given, options) or Text()


def _mark(part: Part, name: str, shown: set[str]) -> str | None:
    """The decimal mark for a column whose own values fit both."""
    if shown:
        return next(iter(shown)) if len(shown) == 1 else None
    # Commas between cells vouch for 1.234, but not for "1,234".
    return None if any("," in value for value in part.seen[name]) else part.decimal


def _shown_marks(part: Part, options: ReadOptions) -> set[str]:
    columns = (kinds.present(values) for name, values in part.seen.items() if options.wanted(name) != "text")
    return {marks[0] for marks in map(kinds.marks_of, columns) if len(marks) == 1}


def judge(parts: Sequence[Part], options: ReadOptions) -> list[dict[str, Kind]]:
    shown = [_shown_marks(part, options) for part in parts]
    judged: list[dict[str, Kind]] = [{} for _ in parts]
    for name in dict.fromkeys(name for part in parts for name in part.seen):
        marks = {at: _mark(part, name, shown[at]) for at, part in enumerate(parts) if name in part.seen}
        pooled = distinct([value for at in marks for value in parts[at].seen[name]])
        hints = set(marks.values())
        joint = kind_of(pooled, name, hints.pop() if len(hints) == 1 else None, options)
        chosen = dict.fromkeys(marks, joint)
        if len(marks) > 1 and not isinstance(joint, Time | Truth):
            # Each file may have its own decimal mark or date order, where it shows it.
            own = {
                at: kind_of(parts[at].seen[name], name, mark, options)
                for at, mark in marks.items()
                if kinds.present(parts[at].seen[name])
            }
            families = {_family(kind) for kind in own.values()}
            if families in ({Number}, {Time}):
                for at in marks:
                    kind = own.get(at, Number(None, True) if families == {Number} else next(iter(own.values())))
                    borrows = isinstance(kind, Refused) and isinstance(joint, Number) and not shown[at]
                    same = len({parts[other].decimal for other in marks}) == 1
                    chosen[at] = joint if borrows and same else kind
        for at, kind in chosen.items():
            judged[at][name] = kind
    return judged


def _family(kind: Kind) -> type[Kind]:
    return type(kind.readings[0] if isinstance(kind, Refused) and kind.readings else kind)


def settle(parts: Sequence[Part], options: ReadOptions) -> list[dict[str, Kind]]:
    """The kinds of the whole files: judge, look for values that do not fit, and judge again."""
    proven: set[tuple[int, str, Kind]] = set()
    while True:
        judged, grown = judge(parts, options), False
        for at, (part, own) in enumerate(zip(parts, judged, strict=True)):
            doubtful = {n: k for n, k in own.items() if (at, n, k) not in proven and _may_change(part, n, k, options)}
            for name, values in _misfits(part, doubtful).items():
                if new := [value for value in values if value not in part.seen[name]]:
                    part.seen[name] += new
                    grown = True
                else:
                    proven.add((at, name, own[name]))
        if not grown:
            return judged


def is_provisional(part: Part, name: str, options: ReadOptions) -> bool:
    """Whether a text column has shown nothing but words for missing, and so may yet hold numbers."""
    return options.wanted(name) is None and not kinds.present(part.seen[name])


def _may_change(part: Part, name: str, kind: Kind, options: ReadOptions) -> bool:
    if isinstance(kind, Text):
        return is_provisional(part, name, options)
    return bool(kind.readings) if isinstance(kind, Refused) else True


def _misfits(part: Part, doubtful: dict[str, Kind]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in doubtful}
    if doubtful:
        for batch in part.frame.select(map(column, doubtful)).collect_batches(engine="streaming"):
            for name, kind in doubtful.items():
                if len(found[name]) < 100:
                    found[name] += kind.read(batch[name])[1].unique(maintain_order=True).head(100).to_list()
    return found


def place_of(parts: Sequence[Part], name: str, value: str) -> str:
    """The file and line where a column first has this value."""
    for part in parts:
        if value in part.seen.get(name, ()):
            rows = part.frame.select(cell=column(name)).with_row_index()
            first = rows.filter(pl.col("cell").str.strip_chars() == value).head(1).collect(engine="streaming")
            return part.place(first["index"][0]) if first.height else part.name
    return parts[0].name
