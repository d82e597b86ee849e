"""What every part of the namespace shares: the frame, and whether results are collected."""

from __future__ import annotations

from typing import Any, Generic, TypeVar, cast

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.groups import By, Every, Grouped
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class Base(Generic[Frame]):
    def __init__(self, frame: Any) -> None:
        source = as_frame(frame)
        self._eager = isinstance(source, pl.DataFrame)
        # Even for a DataFrame: the streaming engine groups several times faster.
        self._frame = source.lazy()

    def _grouped(self, table: str, by: By = None, time: IntoColumn | None = None, every: Every = None) -> Grouped:
        return Grouped(table, self._frame, by, time, every)

    def _result(self, plan: pl.LazyFrame) -> Frame:
        return cast(Frame, collect(plan) if self._eager else plan)
