"""A state with fewer keys or longer time slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.time import check_duration, common_slice, slice_start
from plmetrics.states.contents import Contents, conformed, needed


def rollup(state: Contents, by: str | Sequence[str] | None, every: str | timedelta | None, time: bool) -> Contents:
    given = dict(state.specification.options)
    data, parts = state.specification.plan(pl.LazyFrame(schema=state.inputs)).data, conformed(state).parts
    segments = {data.names[key]: (key, source) for key, source in zip(data.segments, given.get("by", ()), strict=True)}
    with naming("rollup"):
        kept = list(segments) if by is None else [by] if isinstance(by, str) else list(by)
        for name in kept:
            if name not in segments:
                raise WrongValue(f"the state has no key {name!r}.", options.nearest(name, segments) if segments else "")
        keys = [pl.col(segments[name][0]) for name in kept]
        given["by"] = [segments[name][1] for name in kept]
        if not options.switch("time", time) or data.time is None:
            if every is not None:
                raise WrongValue(f"{opt('every')} needs a state that has a time, and keeps it.")
            given["time"] = given["every"] = given["period"] = None
        elif every is None:
            keys.append(pl.col(data.time))
        else:
            given["every"] = check_duration("every", every)
            kept_in = common_slice(given["every"], given["period"]) if "period" in given else given["every"]
            keys.append(_coarser(parts[0].rows[data.time], data.every, kept_in))
        keys += map(pl.col, data.keys[len(data.segments) + (data.time is not None) :])
    specification = replace(
        state.specification, options={k: v for k, v in sorted(given.items()) if v not in (None, [])}
    )
    inputs = needed(specification, pl.LazyFrame(schema=state.inputs)).collect_schema()
    names = specification.plan(pl.LazyFrame(schema=inputs)).data.keys
    rolled = []
    for part in parts:
        rows = part.rows.select(
            *(key.alias(name) for key, name in zip(keys, names, strict=True)), pl.exclude(data.keys)
        )
        rolled.append(
            replace(part, rows=rows, keys=(*names, *part.keys[len(data.keys) :])).compacted(exact=specification.exact)
        )
    return replace(state, specification=specification, inputs=inputs, parts=rolled)


def _coarser(starts: pl.Series, old: str | None, new: str) -> pl.Expr:
    """Each slice's new start, once it is seen that none would have to be split."""

    def start(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return slice_start(Column(value, dtype, "its time"), new)

    coarser = start(pl.col(starts.name), starts.dtype)
    if old is not None:
        # On the wall clock, no day lacks its midnight.
        first = starts.dt.replace_time_zone(None) if isinstance(starts.dtype, pl.Datetime) else starts
        value = pl.col(first.name)
        following = value + int(old[:-1]) if old.endswith("i") else value.dt.offset_by(old)
        last = (following.to_physical() - 1).cast(first.dtype)
        split = first.to_frame().filter(start(value, first.dtype) != start(last, first.dtype))
        if split.height:
            raise WrongValue(
                f"the slice of {old} from {split.item(0, 0)} lies in two slices of {new}, and cannot be split.",
                "Keep the state by a length that divides both, such as '1d'.",
            )
    return coarser
