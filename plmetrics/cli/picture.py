"""The picture that goes with a command's table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

import plmetrics.plot as plot
from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import replacing
from plmetrics.files.request import Request
from plmetrics.files.writing import refuse_overwriting
from plmetrics.plot import saving
from plmetrics.plot.overview import overview

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True)
class Picture:
    path: str
    request: Request

    def check(self, inputs: Sequence[str], output: str | None) -> None:
        saving.check_destination(self.path)
        refuse_overwriting(self.path, inputs)
        if output is not None and Path(output).expanduser().resolve() == Path(self.path).expanduser().resolve():
            raise WrongValue(f"{self.path} cannot hold both the table and its chart.", "Give them a file each.")

    def chart(self, table: pl.DataFrame) -> alt.TopLevelMixin:
        time = self.request.options.get("time")
        match self.request.table:
            case "confusion_matrix":
                return plot.confusion(table)
            case "cutoffs":
                return plot.cutoffs(table)
            case "stability":
                return plot.stability(table, time=time)
            case "stability_bins":
                return plot.stability_bins(table)
        return overview(table, time)

    def draw(self, table: pl.DataFrame) -> bytes:
        return saving.picture(self.chart(table), self.path)

    def save(self, content: bytes) -> None:
        with replacing(self.path) as file:
            file.write(content)
