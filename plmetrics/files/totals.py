"""A last row that adds up the others, with no word to say so."""

from __future__ import annotations

import math

import polars as pl

from plmetrics.files.kinds import Kind, Number
from plmetrics.files.parts import Part, column
from plmetrics.files.problems import FileError

# Among fewer values, a sum may be chance.
_FEWEST = 4


def refuse_bare_total(part: Part, own: dict[str, Kind]) -> None:
    """The file is read through only if its last row is all numbers, and larger ones than those at its top."""
    filled = {name: cell for name, cell in part.last.items() if cell and name in own}
    kinds = {name: kind for name in filled if isinstance(kind := own[name], Number)}
    if not filled or len(kinds) < len(filled):
        return
    # A sum or mean may have decimals that its column lacks.
    kinds = {name: Number(kind.mark or part.decimal, whole=False) for name, kind in kinds.items()}

    def numbers(name: str, text: pl.Series) -> pl.Series:
        return kinds[name].read(text)[0]

    last = {name: numbers(name, pl.Series([cell]))[0] for name, cell in filled.items()}
    if None in last.values():
        return
    large = [(numbers(n, pl.Series(part.seen[n], dtype=pl.String)).abs() <= abs(v)).all() for n, v in last.items()]
    unnamed = not next(iter(part.last.values()))
    if not (any(large) if unnamed else all(large) and len(large) > 1):
        return
    sums, counts, nonzero, rows = {n: -v for n, v in last.items()}, dict.fromkeys(last, -1), dict.fromkeys(last, -1), 0
    for batch in part.frame.select(map(column, last)).collect_batches(engine="streaming"):
        rows += batch.height
        for name in last:
            values = numbers(name, batch[name])
            sums[name] += values.sum()
            counts[name] += values.count()
            nonzero[name] += int((values != 0).sum())

    def is_last(name: str, value: float) -> bool:
        # As rounded in the file.
        decimals = len(filled[name].partition(kinds[name].mark or ".")[2])
        return math.isclose(last[name], value, rel_tol=1e-9, abs_tol=0.5 * 10.0**-decimals)

    added = [name for name in last if nonzero[name] >= _FEWEST and last[name] and is_last(name, sums[name])]
    rest = all(is_last(name, sums[name]) or is_last(name, sums[name] / max(counts[name], 1)) for name in last)
    if rest and len(added) >= (1 if unnamed else 2):
        raise FileError(
            f"{part.place(rows - 1)}: this last row is the sum of those above, so it looks like a total.",
            "Delete it, or move it up if it is data.",
        )
