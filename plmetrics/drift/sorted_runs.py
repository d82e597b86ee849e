"""The quantiles of one long column, from pieces that are sorted in cache. That takes half the time of a whole sort."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plmetrics.drift.quantiles import untied_cuts
from plmetrics.kernels.groups import Array
from plmetrics.kernels.threads import in_pieces

_STEP = 128
_SAMPLE = 2_000


def finite(ordered: Array) -> Array:
    return ordered[ordered.searchsorted(-np.inf, "right") : ordered.searchsorted(np.inf)]


def cut_in_runs(values: Array, bins: int, bits: int) -> tuple[Array, list[Array]] | None:
    """The column's cuts, and its values in sorted runs. None if ties or Float32 twins call for a whole sort."""
    # A sample finds most such columns before any time is spent on them.
    sample = finite(np.sort(values[:: len(values) // _SAMPLE + 1]))
    if not len(sample) or untied_cuts(len(sample), sample.take, bins, bits) is None:
        return None
    copy = np.empty_like(values)

    def sort(rows: slice) -> Array:
        run = copy[rows]
        run[:] = values[rows]
        run.sort()
        return run

    runs = in_pieces(sort, len(values))
    usable = [finite(run) for run in runs]
    cuts = untied_cuts(sum(map(len, usable)), lambda ranks: at_ranks(usable, ranks), bins, bits)
    return None if cuts is None else (cuts, runs)


def at_ranks(runs: Sequence[Array], ranks: Array) -> Array:
    """The values that would stand at these places if the sorted, finite `runs` were merged."""
    wanted, place = np.unique(ranks, return_inverse=True)
    # Each mark ends `_STEP` values of its run, so its place among the marks gives its rank to within a step a run.
    marks = np.sort(np.concatenate([[-np.inf, np.inf], *(run[_STEP - 1 :: _STEP] for run in runs)]))
    low, high = (marks.take(wanted // _STEP + shift, mode="clip") for shift in (-len(runs), 1))
    starts = np.array([run.searchsorted(low, "right") for run in runs]).T
    ends = np.array([run.searchsorted(high) for run in runs]).T
    found: Array = high.copy()
    for i, rank in enumerate(wanted - starts.sum(axis=1)):
        between = np.concatenate(
            [run[a:b] for run, a, b in zip(runs, starts[i].tolist(), ends[i].tolist(), strict=True)]
        )
        if rank < len(between):
            found[i] = low[i] if rank < 0 else np.partition(between, rank)[rank]
    return found.take(place)
