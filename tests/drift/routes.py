"""One comparison, made on every route that Python has."""

import math

import polars as pl
import pytest

import plmetrics as pm

WHOLE_MOVE = 2 * (1 - 1e-4) * math.log(1e4)


def frame(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def psi(now, before):
    return sum((a - b) * math.log(a / b) for a, b in zip(now, before, strict=True))


def index(current, old, weight=None, **options):
    """The index of the column x, which all routes must agree on."""
    made = old.eval.reference("x", weight=weight, **options)
    saved = pm.Reference.from_json(made.to_json())
    assert saved == made
    frozen, fitted = {"reference": saved, "weight": weight}, {"weight": weight, **options}
    halves = current.gather_every(2), current.gather_every(2, 1)
    tables = [
        current.eval.stability("x", reference=old, **fitted),
        current.lazy().eval.stability("x", by=pl.lit(1), **frozen).collect(),
        current.select(pm.stability_index("x", saved, weight=weight)),
        pm.State.merge(*(half.eval.state("stability", "x", **frozen) for half in halves)).finish(),
        current.eval.stability_bins("x", **frozen).select(stability_index=pl.sum("contribution")),
    ]
    if current.schema == old.schema:
        log = pl.concat([old.with_columns(t=0), current.with_columns(t=1)])
        periods = "first", "previous", pl.col("t") == 0
        tables += [log.eval.stability("x", reference=one, time="t", **fitted).tail(1) for one in periods]
    first, *others = (table["stability_index"].item() for table in tables)
    assert others == pytest.approx([first] * len(others), abs=1e-10)
    return first
