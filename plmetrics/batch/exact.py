"""Exact rank metrics without holding the scores: runs in order of score, then one range of scores at a time."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plmetrics.batch.runner import Handle, Progress, Runner, Spill, here
from plmetrics.core.plan import bin_index
from plmetrics.core.windows import Windows
from plmetrics.kernels import ranges
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.scattering import Codes
from plmetrics.kernels.threads import in_batches, parallel_map
from plmetrics.metrics.base.ranked import Ranking
from plmetrics.states.contents import Contents, chunks, conformed, finish, merge_all, needed, of_chunk, overlapping
from plmetrics.states.gathering import CannotMerge, wanted
from plmetrics.states.parts import in_groups, in_order
from plmetrics.states.specification import Specification

Run = bytes | str | pl.DataFrame
Runs = Sequence[Sequence[Run]]

RANGE_ROWS = 4_000_000
_HELD_RANGES = 6
_BYTES_A_SCORE = 10
_SAMPLES_A_RANGE = 1024
_ROW_GROUP = 65_536
_GLANCE_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Gathered:
    """A state whose rankings hold only their totals, with each ranking's rows as Parquet runs.

    Or else a bounded state. If that is of several files, `saved` has the bytes of each one's own.
    """

    state: Contents
    runs: Runs = ()
    samples: Sequence[Array] = field(default_factory=list)
    saved: Sequence[bytes] = ()

    def __sizeof__(self) -> int:
        return self.state.__sizeof__() + sum(map(len, chain(self.saved, *self.runs)))


def room_for(size: float) -> int:
    """How many scores to hold in memory for files of this many bytes. A long log would gain nothing by holding any."""
    rows = _HELD_RANGES * RANGE_ROWS
    return rows if size <= rows * _BYTES_A_SCORE else 0


def gather(specification: Specification, rows: pl.LazyFrame, spill: Spill | None) -> Gathered:
    """Runs go to files in `spill`, or without one stay as bytes, which Dask moves to disk as it sees fit."""
    rows = needed(specification, rows)
    count = len(_terms(specification, rows.collect_schema()))
    runs: list[list[Run]] = [[] for _ in range(count)]
    samples: list[list[Array]] = [[] for _ in range(count)]

    def keep(ranking: int, scored: pl.DataFrame) -> None:
        # Windows would repeat each row several times over.
        if spill and scored.height < spill.room and not specification.options.keys() & {"period", "overall"}:
            spill.room -= scored.height
            # Each range has to look through all that is held, so those scores make at most two.
            samples[ranking].append(_sample(scored, _HELD_RANGES * RANGE_ROWS // 2))
            runs[ranking].append(scored)
            return
        samples[ranking].append(_sample(run := _run(scored), RANGE_ROWS))
        target = io.BytesIO() if spill is None else Path(spill, f"{os.urandom(8).hex()}.parquet")
        try:
            run.write_parquet(target, compression="uncompressed", row_group_size=_ROW_GROUP)
        except (OSError, pl.exceptions.ComputeError):
            raise OSError(
                f"Sorted scores cannot be written to {spill and spill.folder}. Free some space, or set TMPDIR."
            ) from None
        runs[ranking].append(target.getvalue() if isinstance(target, io.BytesIO) else str(target))

    state = merge_all(of_chunk(specification, chunk, keep) for chunk in chunks(rows))
    return Gathered(state, runs, [np.concatenate(found) for found in samples])


def _sample(run: pl.DataFrame, range_rows: int) -> Array:
    stride = max(range_rows // _SAMPLES_A_RANGE, 1)
    # Small runs would otherwise all be sampled at their first row.
    start = zlib.crc32(run["score"].head(64).to_numpy().tobytes()) % stride
    return run["score"].gather_every(stride, start).to_numpy().copy()


def _run(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows in ascending bands of scores, so that a range reads only a few row groups.

    A frequent score keeps one row for each group and class, since no range can be narrower than one score.
    """
    score, some = pl.col("score"), rows["score"]
    if rows.height > _GLANCE_ROWS:
        some = some.gather(np.random.default_rng(0).choice(rows.height, _GLANCE_ROWS, replace=False))
    seen, times = np.unique(some.to_numpy(), return_counts=True)
    if (times > 1).any():
        frequent = rows["score"].is_in(pl.Series(seen[times > 1]).implode())
        keys = [name for name in rows.columns if name != "weight"]
        summed = rows.lazy().filter(frequent).group_by(*keys, __side=pl.col("weight") > 0).agg(pl.sum("weight"))
        rows = pl.concat([rows.filter(~frequent), summed.select(rows.columns).collect()])
    if rows.height <= _ROW_GROUP:
        return rows
    seen = seen[np.isfinite(seen)]
    edges = pl.Series(seen[:: len(seen) // 255 + 1])
    bands = rows.lazy().select(bin_index(score, edges, right_closed=False).cast(pl.UInt8)).collect()
    return in_order(rows, Codes(bands.to_series().to_numpy(), len(edges) + 1))


def joined(parts: Sequence[Runs]) -> Runs:
    """The runs of several tasks as one task's."""
    return [list(chain(*runs)) for runs in zip(*parts, strict=True)]


def _cut(runs: Runs, ranking: int, low: float | None, high: float | None, keys: pl.Schema) -> pl.DataFrame:
    score = pl.col("score")
    inside = [*([] if low is None else [score >= low]), *([] if high is None else [score < high])]
    scans = [run.lazy() if isinstance(run, pl.DataFrame) else pl.scan_parquet(run, glob=False) for run in runs[ranking]]
    return pl.concat(scan.filter(*inside or [pl.lit(True)]).cast(keys) for scan in scans).collect()


@dataclass(frozen=True, eq=False)
class _Range:
    """The rows of one range, group by group. `ids` are those groups' places among all."""

    ids: Array
    groups: Groups
    score: Array
    signed: Array

    def __sizeof__(self) -> int:
        return self.score.nbytes + self.signed.nbytes


def _assemble(known: pl.DataFrame, windows: Windows | None, slices: pl.DataFrame, *cuts: pl.DataFrame) -> _Range:
    keys = known.drop("__id", "__scale").columns
    rows = pl.concat(cuts) if windows is None else windows.spread(pl.concat(cuts).lazy(), slices.lazy()).collect()
    found, groups, flat = in_groups(rows, keys)
    found = found.join(known, on=keys, how="left", nulls_equal=True, maintain_order="left") if keys else known
    signed, scale = flat["weight"].to_numpy(), found["__scale"].to_numpy()
    signed = signed if (scale == 1).all() else signed * groups.each(scale)
    return _Range(found["__id"].to_numpy(), groups, flat["score"].to_numpy(), signed)


def _sides(part: _Range) -> tuple[Array, Array]:
    def sums(groups: Groups, signed: Array) -> list[Array]:
        return [groups.sum(np.maximum(signed, 0)), -groups.sum(np.minimum(signed, 0))]

    return part.ids, np.column_stack(in_batches(sums, part.groups, part.signed))


def _terms(specification: Specification, inputs: pl.Schema) -> list[Ranking]:
    return [one.ranking for one in wanted(specification.plan(pl.LazyFrame(schema=inputs))) if one.ranking]


def _reductions(
    prepare: Callable[[], None],
    source: tuple[Specification, pl.Schema, int],
    part: _Range,
    before: Array,
    totals: Array,
    known: Sequence[Sequence[Array]],
) -> list[list[Array]]:
    """The formulas are rebuilt from the specification, so that no code travels."""
    prepare()
    term = _terms(*source[:2])[source[2]]
    batches = list(part.groups.batches())
    ends = list(accumulate((len(groups) for _, groups in batches), initial=0))

    def run(i: int) -> list[list[Array]]:
        (rows, groups), own = batches[i], slice(ends[i], ends[i + 1])
        formulas = [(f, [one[own] for one in k]) for f, k in zip(term.formulas, known, strict=True)]
        arrays = part.score[rows], part.signed[rows], before[own], totals[own]
        return ranges.reductions(groups, *arrays, formulas, descending=term.descending)

    found = parallel_map(run, range(len(batches)), rows=part.groups.rows)
    return [[np.concatenate(one) for one in zip(*formula, strict=True)] for formula in zip(*found, strict=True)]


@dataclass(frozen=True, eq=False)
class InRanges:
    """Finishes the merged `state` of some parts from their `Runs`. `prepare` defines the user's metrics on a worker."""

    runner: Runner
    state: Contents
    parts: Sequence[Handle]
    samples: Sequence[Sequence[Array]]
    prepare: Callable[[], None]
    progress: Progress

    def table(self) -> pl.DataFrame:
        terms = _terms(self.state.specification, self.state.inputs)
        ranked = zip(terms, (part for part in overlapping(self.state).parts if part.terms is None), strict=True)
        return finish(
            self.state, [self._values(i, term, part.rows, part.keys) for i, (term, part) in enumerate(ranked)]
        )

    def _values(self, ranking: int, term: Ranking, cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        formulas = term.formulas
        totals = np.column_stack([cells["positive"].to_numpy(), cells["negative"].to_numpy()])
        exponent = np.frexp(totals.max(axis=1))[1]
        # A power of two rounds nothing, and keeps products of extreme weights in range.
        scale = np.ldexp(1.0, np.where(np.abs(exponent) > 64, -exponent, 0))
        totals = totals * scale[:, None]
        groups = pl.DataFrame(
            [*cells.select(keys), pl.Series("__id", np.arange(len(scale))), pl.Series("__scale", scale)]
        )
        known: list[list[ranges.Reduction]] = [[] for _ in formulas]
        while any(asked := [ranges.next_round(f, totals, k) for f, k in zip(formulas, known, strict=True)]):
            self._round(ranking, term, groups, totals, known, asked)
            for so_far, more in zip(known, asked, strict=True):
                so_far += more
        values = {str(i): ranges.finished(f, totals, known[i]) for i, f in enumerate(formulas)}
        return groups.with_columns(positives=cells["positive"], negatives=cells["negative"], **values).drop(
            "__id", "__scale"
        )

    def _ranges(self, ranking: int, descending: bool) -> list[tuple[float | None, float | None]]:
        sample = np.sort(np.concatenate([found[ranking] for found in self.samples]))
        step = min(_SAMPLES_A_RANGE, RANGE_ROWS)
        # Several workers share the scores even if one could hold them all.
        step = max(min(step, -(-len(sample) // self.runner.width())), 1)
        edges = list(pairwise([None, *np.unique(sample[step::step]).tolist(), None]))
        return edges[::-1] if descending else edges

    def _round(
        self,
        ranking: int,
        term: Ranking,
        groups: pl.DataFrame,
        totals: Array,
        known: Sequence[Sequence[ranges.Reduction]],
        asked: Sequence[Sequence[ranges.Reduction]],
    ) -> None:
        """Fill what is `asked` in one visit to every range, a few at a time."""
        runner, keys = self.runner, groups.drop("__id", "__scale").schema
        edges, before = self._ranges(ranking, term.descending) if len(totals) else [], np.zeros_like(totals)
        source, width = (self.state.specification, self.state.inputs, ranking), runner.width()
        data = self.state.specification.plan(pl.LazyFrame(schema=self.state.inputs)).data
        overlap = data.windows, conformed(self.state).parts[0].rows.select(data.keys if data.windows else [])
        for start in range(0, len(edges), width):
            self.progress(f"Ranked {start} of {len(edges)} score ranges")
            held = [
                runner.submit(
                    _assemble,
                    groups,
                    *overlap,
                    *(runner.submit(_cut, part, ranking, *ends, keys) for part in self.parts),
                )
                for ends in edges[start : start + width]
            ]
            started = []
            weighed = [runner.submit(_sides, part) for part in held]
            for number, (part, sides) in enumerate(zip(held, weighed, strict=True), start):
                ids, weights = runner.get(sides)
                if len(ids):
                    own = before[ids], totals[ids], [[one.given_to(number, ids) for one in k] for k in known]
                    started.append((number, ids, runner.submit(_reductions, self.prepare, source, part, *own)))
                    before[ids] += weights
            for number, ids, handle in started:
                for reduction, value in zip(chain(*asked), chain(*runner.get(handle)), strict=True):
                    reduction.add(number, ids, value)


def in_ranges(rows: pl.LazyFrame, table: str, options: Mapping[str, Any], progress: Progress) -> pl.DataFrame | None:
    """A table of one frame, in this process. None if it ranks nothing, or has a metric that needs all the rows."""
    specification, _ = Specification.of(rows, table, (), options, exact=False)
    try:
        if not _terms(specification, rows.collect_schema()):
            return None
    except CannotMerge:
        return None
    with here() as runner:
        progress("Sorting the scores")
        found = gather(specification, rows, runner.spill)
        return InRanges(runner, found.state, [found.runs], [found.samples], lambda: None, progress).table()
