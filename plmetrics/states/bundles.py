"""The states of many small frames from one plan, since a plan costs more than a small frame's rows do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.kernels.groups import Groups
from plmetrics.states.contents import Contents, lacking, needed, of_chunk
from plmetrics.states.specification import Specification


def of_frames(specification: Specification, frames: Sequence[pl.DataFrame]) -> tuple[Contents, list[Contents]]:
    """The state of all the frames, which share their schema, and that of each. A frame's number is one more key."""
    rows, heights = needed(specification, pl.concat(frames).lazy()).collect(), [frame.height for frame in frames]
    data, owners = specification.plan(rows.lazy()).data, Groups.of_lengths(np.array(heights))
    number = pl.Series(data.private("__frame"), owners.ids())
    by = [number.name, *specification.options.get("by", ())]
    finer = of_chunk(replace(specification, options={**specification.options, "by": by}), rows.with_columns(number))
    joined, apart = [], []
    for part in finer.parts:
        ordered = part.rows.sort(part.keys[0], maintain_order=True)
        edges = ordered.drop_in_place(part.keys[0]).to_numpy().searchsorted(np.arange(len(frames) + 1)).tolist()
        ordered = ordered.rename(dict(zip(part.keys[1:], data.keys, strict=False)))
        own = replace(part, rows=ordered, keys=(*data.keys, *part.keys[1 + len(data.keys) :]))
        joined.append(own.compacted(exact=specification.exact))
        apart.append([replace(own, rows=ordered.slice(start, end - start)) for start, end in pairwise(edges)])
    missing = owners.sum(lacking(specification, rows).to_numpy()).tolist()
    # Without keys, even a frame with no rows has its one group.
    empty = cache(lambda: of_chunk(specification, rows.clear()))
    whole = Contents(specification, rows.schema, joined, rows.height, finer.missing)
    return whole, [
        replace(whole, parts=parts, rows=height, missing=count) if height else empty()
        for height, count, *parts in zip(heights, missing, *apart, strict=True)
    ]
