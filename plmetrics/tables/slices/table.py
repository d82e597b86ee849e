"""The table of slices: its options, the rows of each group and of its reference, and the limit on the work."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import named
from plmetrics.core.errors import WrongType, WrongValue, arg, col, naming, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import require_time
from plmetrics.core.plan import collect
from plmetrics.core.registry import Call
from plmetrics.core.sources import as_frame
from plmetrics.core.spec import Metric
from plmetrics.inference.multiple import adjusted
from plmetrics.inference.settings import check_level
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.tables.catalogue.entry import names_in
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.explain_change import common_input
from plmetrics.tables.slices.conditions import kind_of
from plmetrics.tables.slices.group import Group, Search
from plmetrics.tables.slices.judge import Judge
from plmetrics.tables.two_classes import require_positives
from plmetrics.tables.worst_segments import comparable

_COLUMNS: dict[str, Any] = {"slice": pl.String, "n": pl.Int64} | dict.fromkeys(
    ("value", "rest", "delta", "low", "high", "p_adjusted"), pl.Float64
)
_OF_REFERENCE = {"n_reference": pl.Int64, "value_reference": pl.Float64, "rest_reference": pl.Float64}
_LEAST_PAIRS, _LEAST_ROWS = 100, 250_000
"""A group's search takes about as long as one of this size, however small it is."""


class Side:
    """The rows that the metric uses, of the log or of its reference."""

    def __init__(self, data: Grouped, call: Call, names: Sequence[str], among: pl.Expr | None = None) -> None:
        self.data, self.ledger = data, Ledger()
        data.evaluate(call, self.ledger)
        self.sample = data.sample(self.ledger, **call.given())
        self.dtypes = {name: data.column("columns", name).dtype for name in names}
        self.rows = data.frame.filter(self.sample.rows.used, True if among is None else among)

    def groups(self, keys: Sequence[str], roles: pl.Schema) -> dict[tuple[Any, ...], pl.DataFrame]:
        """Each group's keys, inputs and searched columns, in key order. Wrong values are refused first."""
        collect(self.data.gather(self.ledger))
        inputs = {role: column.expr.cast(roles[role]) for role, column in self.sample.columns.items()}
        searched = {str(i): named(name) for i, name in enumerate(self.dtypes)}
        rows = collect(self.rows.select(*keys, **inputs, **searched))
        if not keys:
            return {(): rows}
        parts = rows.partition_by(keys)
        order = pl.concat([rows.clear(), *(part.head(1) for part in parts)]).select(pl.arg_sort_by(keys)).to_series()
        # NaN is a key like any other, but does not equal itself.
        return {tuple(k if k == k else np.nan for k in parts[i].select(keys).row(0)): parts[i] for i in order}

    def split(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        searched = [rows[str(i)].alias(name) for i, name in enumerate(self.dtypes)]
        return rows.select(map(named, self.sample.columns)), pl.DataFrame({one.name: one for one in searched})


def find_slices(
    data: Evaluation,
    y_pred: object,
    columns: By,
    metric: str | Metric,
    threshold: Threshold,
    reference: object,
    depth: int,
    min_rows: int,
    max_slices: int,
    ci: float,
    seed: int,
) -> pl.LazyFrame:
    chosen = comparable(data.table, metric)
    call = data.call(chosen, y_pred, threshold)
    data.columns(call.given())
    with naming(data.table):
        depth, min_rows = options.whole("depth", depth, 1, 2), options.whole("min_rows", min_rows, 2)
        max_slices = options.whole("max_slices", max_slices, 1, 100)
        level, seed, names = check_level(ci), options.whole("seed", seed), _searched(data, columns)
    sides = _sides(data, call, names, reference)
    require_positives(sides[0].sample, data.pos_label, [chosen])
    now, then, cut = sides[0].sample.columns, sides[-1].sample.columns, "threshold" in chosen.definition.options
    with naming(data.table):
        roles = pl.Schema({role: common_input(role, then[role], now[role], cut=cut).dtype for role in now})
    judge = Judge(data.table, chosen.definition, call, roles, seed)
    how = Search(judge, depth, min_rows, max_slices, level, seed)
    own = _COLUMNS | (_OF_REFERENCE if sides[1:] else {})
    keys = data.frame.select(data.keys).collect_schema()
    schema = pl.Schema({**keys, **own})
    pairs = len(names) * (len(names) + 1) // 2 if depth > 1 else len(names)
    _require_time(data.table, pairs, [0])

    def run() -> pl.DataFrame:
        sizes = [collect(side.data.reduce(side.rows, {"n": pl.len()}))["n"].to_numpy() for side in sides]
        # Each group is compared with a reference of its own.
        rows = sizes[0][sizes[0] >= 2 * min_rows].astype(np.int64) + sum(int(n.mean()) for n in sizes[1:] if len(n))
        _require_time(data.table, pairs, rows.tolist())
        with np.errstate(all="ignore"):
            return _table(how, sides, roles, schema)

    frame = run().lazy() if data.eager else pl.defer(run, schema=schema)
    return data.finish(frame, [(name, pl.col(name)) for name in own])


def _table(how: Search, sides: Sequence[Side], roles: pl.Schema, schema: pl.Schema) -> pl.DataFrame:
    keys, groups = sides[0].data.keys, []
    references = [(side, side.data.segments, side.groups(side.data.segments, roles)) for side in sides[1:]]
    for key, rows in sides[0].groups(keys, roles).items():
        parts = [(sides[0], rows), *((side, own.get(key[: len(by)], rows.clear())) for side, by, own in references)]
        if all(part.height >= 2 * how.min_rows for _, part in parts):
            groups.append((rows.head(1).select(keys), Group(how, [side.split(part) for side, part in parts])))
    p = pl.Series("p", [test.p for _, group in groups for test in group.tests], pl.Float64)
    corrected = iter(p.to_frame().select(adjusted(pl.col("p"), "holm")).to_series())
    tables, own = [pl.DataFrame(schema=schema)], {name: schema[name] for name in schema if name not in keys}
    for first, group in groups:
        found = pl.DataFrame(group.confirmed(list(islice(corrected, len(group.tests)))), own, orient="row")
        tables.append(first.join(found, how="cross", maintain_order="right") if keys else found)
    return pl.concat(tables)


def _require_time(table: str, pairs: int, rows: Sequence[int]) -> None:
    sizes = {
        f"pairs of columns (at least {_LEAST_PAIRS})": max(pairs, _LEAST_PAIRS),
        f"rows (at least {_LEAST_ROWS:,} for each group)": sum(max(n, _LEAST_ROWS) for n in rows),
        "sums": 3,
    }
    require_time(table, sizes, f"Use {opt('depth', 1)}, fewer columns, fewer groups or a sample of the rows")


def _searched(data: Grouped, columns: By) -> list[str]:
    inputs, listed = data.read - set(names_in(columns)), data.expand("columns", columns)
    for name, source in listed:
        if not isinstance(source, str):
            raise WrongType(
                f"{arg('columns')} computes {name!r}, but a slice can only name the frame's own columns.",
                "Add it with with_columns first.",
            )
    # Sorted, so that their order cannot change the halves or decide a tie.
    if not (names := sorted({name for name, _ in listed} - inputs)):
        raise WrongValue(f"{arg('columns')} is empty.", "Name at least one column to search.")
    return names


def _sides(data: Evaluation, call: Call, names: Sequence[str], reference: object) -> list[Side]:
    if isinstance(reference, pl.Expr):
        flag = data.column("reference", reference)
        if flag.dtype != pl.Boolean:
            raise WrongType(f"{data.table}: {flag.title} must be a condition, but is {flag.dtype}.")
        sides = [Side(data, call, names, among) for among in (~flag.expr.fill_null(False), flag.expr)]
    elif reference is None:
        sides = [Side(data, call, names)]
    else:
        try:
            rows = as_frame(reference).lazy()
        except WrongType:
            raise WrongType(
                f"{data.table}: {arg('reference')} must be rows with their labels.", "Pass the rows, or a condition."
            ) from None
        # A reference without the segments' columns serves them all.
        by, has = [source for _, source in data.by], rows.collect_schema()
        read = (name for one in by for name in ([one] if isinstance(one, str) else one.meta.root_names()))
        other = Grouped(f"{data.table}'s reference", rows, by if any(name in has for name in read) else None)
        sides = [Side(data, call, names), Side(other, call, names)]
    for name, dtype in sides[0].dtypes.items():
        kinds = [kind_of(side.dtypes[name]) for side in sides]
        if kinds[0] is None:
            raise WrongType(
                f"{data.table}: column {col(name)} is {dtype}, which cannot be searched.",
                "Turn it into numbers, text or dates, or leave it out.",
            )
        if kinds[-1] not in (kinds[0], "nothing") and kinds[0] != "nothing":
            other_dtype = sides[-1].dtypes[name]
            raise WrongType(
                f"{data.table}: column {col(name)} is {dtype}, but {other_dtype} in the reference.", "Cast one."
            )
    return sides
