"""The registered metrics as a table."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from plmetrics.core.registry import REGISTRY, Definition, lookup


def catalogue(names: Sequence[str] = ()) -> pl.DataFrame:
    chosen = [lookup(name) for name in names] or sorted(REGISTRY.values(), key=lambda metric: metric.task)
    return pl.DataFrame([_row(metric) for metric in chosen])


def _row(metric: Definition) -> dict[str, object]:
    return {
        "name": metric.name,
        "task": metric.task,
        "better": metric.direction,
        "min": float(metric.bounds[0]),
        "max": float(metric.bounds[1]),
        "options": " ".join(metric.options),
        "description": " ".join(metric.doc.split("\n\n")[0].split()),
    }
