"""A frame being evaluated: its groups, its inputs, and the steps that every table shares."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, KeysView, Mapping, Sequence, Set
from datetime import timedelta
from functools import cached_property, reduce
from typing import TypeAlias

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn, as_expression, one_by_one, require, title
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt, phrase
from plmetrics.core.held import can_scatter, gather_held, ride_along
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import aliased, collect
from plmetrics.core.registry import Call
from plmetrics.core.runs import gather_runs
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Piece, Term, add_up, identity
from plmetrics.core.time import check_duration, common_slice, slice_start
from plmetrics.core.windows import Windows

By: TypeAlias = IntoColumn | Sequence[IntoColumn] | None
Every: TypeAlias = str | timedelta | None


class Grouped:
    """A lazy frame with its `by` and time keys.

    Keys and computed inputs are added to `frame` under private names, so that no name of the user's
    can collide with a term. `finish` gives the keys their own names back.
    """

    def __init__(
        self,
        table: str,
        frame: pl.LazyFrame,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        period: Every = None,
        overall: bool = False,
    ) -> None:
        self.table = table
        self.frame = self.source = frame
        self.schema = frame.collect_schema()
        self._computed: dict[Hashable, tuple[pl.Expr, pl.DataType]] = {}
        self.read: set[str] = set()
        """The frame's own columns that the table has asked for."""
        self._inputs: dict[str, pl.Expr] = {}
        self._keys: dict[str, pl.Expr] = {}
        with naming(table):
            if every is not None and time is None:
                raise WrongValue(f"{opt('every')} needs {opt('time')}, the column to slice.")
            if period is not None and every is None:
                raise WrongValue(
                    f"{opt('period')} needs {opt('time')} and {opt('every')}, the slices that it ends with."
                )
            every, period = (
                None if d is None else check_duration(n, d) for n, d in (("every", every), ("period", period))
            )
            self.every = common_slice(every, period) if every and period else every
            """The slices that rows are summed in, which a period may make shorter than the table's."""
            self.by, self._time = self.expand("by", by), time
            keys = [(name, self._resolve("by", key).expr) for name, key in self.by]
            self.segments = [self.private(f"__key{i}") for i in range(len(keys))]
            self.time = None if time is None else self.private(f"__key{len(keys)}")
            if time is not None:
                column = self._resolve("time", time)
                name = self.expand("time", time)[0][0]
                keys.append((name, column.expr if self.every is None else slice_start(column, self.every)))
            if options.switch("overall", overall):
                keys.append(("overall", pl.lit(False)))
        self.names = {self.private(f"__key{i}"): name for i, (name, _) in enumerate(keys)}
        self.keys = list(self.names)
        self.overall = self.keys[-1] if overall else None
        self.windows = Windows(self.segments, self.overall, self.time, every, period) if overall or period else None
        self._keys = {key: expr for key, (_, expr) in zip(self.keys, keys, strict=True)}
        self.units: list[str] = []
        """The last of the `keys`, which split each group further and are not shown."""
        self._extend()

    def split(self, role: str, source: IntoColumn, *, shown: bool = False) -> None:
        """Gather the terms apart for each value of this column too. If `shown`, it is a key of the table."""
        key = self.private(f"__key{len(self.keys)}")
        self._keys[key] = self.column(role, source).expr
        self.keys.append(key)
        if shown:
            self.names[key] = self.expand(role, source)[0][0]
        else:
            self.units.append(key)
        self._extend()

    def use(self, rows: pl.LazyFrame) -> None:
        """Evaluate these rows instead. They have all the frame's own columns."""
        self.source, self.schema = rows, rows.collect_schema()
        vars(self).pop("_blank", None)
        self._extend()

    def _extend(self) -> None:
        """Compute all inputs in one step from the user's frame, so that no selector matches a private column."""
        self.frame = self.source
        for added in filter(None, (self._inputs, self._keys)):
            self.frame = self.frame.with_columns(**added)

    def without_segments(self) -> Grouped:
        """The same frame and time slices."""
        return Grouped(self.table, self.source, None, self._time, self.every)

    def own_columns(self) -> pl.LazyFrame:
        """`frame` without the computed inputs, for expressions that may hold selectors."""
        return self.frame.drop(list(self._inputs)) if self._inputs else self.frame

    @cached_property
    def _blank(self) -> pl.LazyFrame:
        return pl.LazyFrame(schema=self.schema)

    def private(self, name: str) -> str:
        while name in self.schema:
            name += "_"
        return name

    def outputs(self, role: str, expr: pl.Expr) -> pl.Schema:
        """What an expression gives. Using the user's own columns keeps private ones out of messages."""
        for name in expr.meta.root_names():
            require(role, name, self.schema)
        return self._blank.select(expr).collect_schema()

    def expand(self, role: str, columns: By) -> list[tuple[str, IntoColumn]]:
        """One or several names, expressions or selectors, as single columns with their output names."""
        if columns is None:
            return []
        # A set has no order to sort the result by, and a mapping would lose its values.
        several = isinstance(columns, Iterable) and not isinstance(columns, str | pl.Expr | pl.Series | Set | Mapping)
        several = several or isinstance(columns, KeysView)
        out: list[tuple[str, IntoColumn]] = []
        for column in columns if several else [columns]:  # type: ignore[union-attr]
            if isinstance(column, str):
                out.append((column, column))
            elif not isinstance(column, pl.Expr):
                raise WrongType(
                    f"{arg(role)} takes a column name, an expression or a list of them, not {type(column).__name__}."
                )
            elif column.meta.is_column_selection():
                out += [(name, name) for name in self.outputs(role, column)]
            elif len(names := self.outputs(role, column).names()) == 1:
                out.append((names[0], column))
            else:
                raise WrongType(f"{arg(role)} has an expression with several outputs.", "List them one by one.")
        return out

    def column(self, role: str, source: object) -> Column:
        """An input. An expression is computed over the whole frame, before any grouping."""
        with naming(self.table):
            return self._resolve(role, source)

    def _resolve(self, role: str, source: object) -> Column:
        expr = as_expression(role, source)
        self.read.update([source] if isinstance(source, str) else expr.meta.root_names())
        if isinstance(source, str):
            require(role, source, self.schema)
            if expr.meta.is_column():
                return Column(expr, self.schema[source], title(role, source))
        key = identity(expr)
        if key not in self._computed:
            outputs = self.outputs(role, expr)
            if len(outputs) != 1:
                raise WrongType(
                    f"{arg(role)} must be one column, but its expression gives {outputs.names()}.", "Pick one."
                )
            name = self.private(f"__input{len(self._computed)}")
            self._inputs[name] = expr
            self._extend()
            self._computed[key] = pl.col(name), outputs.dtypes()[0]
        return Column(*self._computed[key], title(role, source))

    def columns(self, inputs: Mapping[str, object]) -> dict[str, Column]:
        return {role: self.column(role, source) for role, source in inputs.items()}

    def sample(self, ledger: Ledger, **inputs: object) -> Sample:
        """The table's own view of its inputs, for the columns that are not metrics."""
        given = {role: source for role, source in inputs.items() if source is not None}
        return Sample(self.table, self.columns(one_by_one(given)), ledger)

    def evaluate(self, call: Call, ledger: Ledger, *, trivial: bool = False) -> pl.Expr:
        return call.evaluate(self.columns(call.given()), ledger, trivial=trivial)

    def reduce(self, frame: pl.LazyFrame, values: Mapping[str, pl.Expr], **keys: pl.Expr) -> pl.LazyFrame:
        """One row per group and further key. Without any key, that is one row even for no data."""
        if self.keys or keys:
            return frame.group_by(*self.keys, *aliased(keys)).agg(**values)
        return frame.select(**values)

    def gather(self, ledger: Ledger) -> pl.LazyFrame:
        """The ledger's terms, one row per group in key order, with the guards checked."""
        terms, rows, windows = ledger.terms, self.frame, self.windows
        if ledger.constants:
            rows, windows = self.spread(rows), None
            earlier = self.gather(ledger.earlier).select(*self.keys, **ledger.constants)
            # In one plan, Polars would share the scan by keeping every row until the earlier pass ends.
            rows = self.beside(rows, pl.defer(lambda: collect(earlier), schema=earlier.collect_schema()))
        passes: dict[Hashable, dict[str, Term]] = {}
        for name, term in terms.items():
            passes.setdefault("streams" if term.streams else identity(term.keys), {})[name] = term
        # Sums join another pass to save a scan, but beside held rows Polars takes far longer over each.
        if len(passes) > 1 and not windows and (plain := passes.get("streams")):
            cells = [key for key in passes if key not in ("streams", None)]
            if cells and all(term.keys == {} for term in plain.values()):
                passes[cells[0]] |= passes.pop("streams")
            elif None in passes and self._joins(plain, passes[None]):
                passes[None] |= passes.pop("streams")
        if self.keys and any(term.in_runs for term in terms.values()):
            gathered = gather_runs(windows.spread(rows) if windows else rows, self.keys, terms)
        else:
            gathered = reduce(self.beside, (self._pass(rows, part, windows) for part in passes.values()))
        gathered = checked(gathered, ledger)
        return self.completed(gathered.filter(ledger.doubts) if ledger.doubts else gathered, ledger)

    def _joins(self, plain: Mapping[str, Term], held: Mapping[str, Term]) -> bool:
        if self.keys and all(map(can_scatter, held.values())):
            return ride_along(plain.values(), held.values())
        return not self.keys or len(plain) <= 2

    def completed(self, gathered: pl.LazyFrame, ledger: Ledger) -> pl.LazyFrame:
        """Gathered terms in key order, with the ledger's checks and derived columns."""
        # Each step costs as much as the table has columns, so those that do not read each other share one.
        depths: dict[str, int] = {}
        for name, value in ledger.derived.items():
            depths[name] = 1 + max((depths.get(read, 0) for read in value.meta.root_names()), default=0)
        for depth in sorted(set(depths.values())):
            gathered = gathered.with_columns(**{n: v for n, v in ledger.derived.items() if depths[n] == depth})
        return (
            self.ordered(gathered).filter(pl.all_horizontal(ledger.checks)) if ledger.checks else self.ordered(gathered)
        )

    def _pass(self, rows: pl.LazyFrame, terms: Mapping[str, Term], windows: Windows | None) -> pl.LazyFrame:
        rows, terms = self._sharing(rows, terms)
        cell = (first := next(iter(terms.values()))).keys or {}
        if not (cell or (windows and first.streams)):
            rows = windows.spread(rows) if windows else rows
            held = [term for term in terms.values() if not term.streams]
            if self.keys and held and all(map(can_scatter, held)):
                return gather_held(rows, self.keys, terms)
            return self.reduce(rows, {name: term.aggregate() for name, term in terms.items()})
        # Summing the rows that share the terms' keys first lets the scan stream.
        keys = {f"__{name}": key for name, key in cell.items()}
        # Metrics have many pieces in common, and each is a column with a row for every cluster.
        distinct: dict[Hashable, tuple[str, Piece]] = {}
        pieces = {
            name: [
                distinct.setdefault((identity(piece.value), piece.adding), (f"{name} {i}", piece))[0]
                for i, piece in enumerate(term.pieces())
            ]
            for name, term in terms.items()
        }
        every = dict(distinct.values())
        summed = self.reduce(rows, {name: piece.value for name, piece in every.items()}, **keys)
        summed = windows.spread(summed) if windows else summed
        if windows and keys:
            schema = summed.collect_schema()
            added = {name: add_up(piece.adding, pl.col(name), schema[name]) for name, piece in every.items()}
            summed = self.reduce(summed, added, **{key: pl.col(key) for key in keys})
        columns = [pl.col(key) for key in keys]
        return self.reduce(summed, {n: term.merge([*map(pl.col, pieces[n])], columns) for n, term in terms.items()})

    def _sharing(self, rows: pl.LazyFrame, terms: Mapping[str, Term]) -> tuple[pl.LazyFrame, dict[str, Term]]:
        """Test each row once for each condition, not once for each count. Polars shares nothing between reductions."""
        shared: dict[Hashable, tuple[str, pl.Expr]] = {}

        def column(value: pl.Expr) -> pl.Expr:
            return pl.col(shared.setdefault(identity(value), (self.private(f"__flag{len(shared)}"), value))[0])

        terms = {name: term.sharing(column) for name, term in terms.items()}
        return rows.with_columns(**dict(shared.values())) if shared else rows, terms

    def spread(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Each row once for each group that covers it."""
        return self.windows.spread(rows) if self.windows else rows

    def beside(self, rows: pl.LazyFrame, per_group: pl.LazyFrame) -> pl.LazyFrame:
        """Each row with its group's columns. The rows' order is not kept."""
        if not self.keys:
            return rows.join(per_group, how="cross")
        return rows.join(per_group, on=self.keys, how="left", nulls_equal=True, build_side="force_right")

    def ordered(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        first = [~pl.col(self.overall)] if self.overall else []
        return frame.sort(*first, *self.names, maintain_order=True) if self.names else frame

    def within(self, value: pl.Expr, *keys: str) -> pl.Expr:
        """A window over each group and further key."""
        return value.over([*self.keys, *keys]) if self.keys or keys else value

    def finish(self, frame: pl.LazyFrame, columns: Sequence[tuple[str, pl.Expr]]) -> pl.LazyFrame:
        """The keys under their own names, then `columns`."""
        self.check_names(name for name, _ in columns)
        keys = [pl.col(key).alias(name) for key, name in self.names.items()]
        # `with_columns` keeps one row per group even where every column is a constant.
        values = {f"__out{i}": value for i, (_, value) in enumerate(columns)}
        outputs = [pl.col(private).alias(name) for private, (name, _) in zip(values, columns, strict=True)]
        return frame.with_columns(**values).select(*keys, *outputs)

    def check_names(self, outputs: Iterable[str]) -> None:
        seen: set[str] = set()
        for name in (*self.names.values(), *outputs):
            if name in seen:
                cure = (
                    phrase("rename_key", f"Rename the key, as in by=pl.col({name!r}).alias({name + '_key'!r}).")
                    if name in self.names.values()
                    else "Give one of them another name with alias."
                )
                raise WrongValue(f"{self.table}: two output columns would be called {name!r}.", cure)
            seen.add(name)


def checked(terms: pl.LazyFrame, ledger: Ledger) -> pl.LazyFrame:
    """Run the guards in a filter, which no later `select` can optimise away."""
    return terms.filter(ledger.sound()) if ledger.guards else terms
