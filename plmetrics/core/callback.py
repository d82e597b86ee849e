"""The bridge to the NumPy kernels: one Python call for all groups, not one for each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.core.terms import Inputs, Piece, Reweigh, Rows, Sum, Term
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.threads import PARALLEL_ROWS, in_batches

Kernel = Callable[[Groups, Mapping[str, pl.Series]], pl.Series]


def per_group(
    kernel: Kernel, rows: Rows, columns: Mapping[str, pl.Expr], dtype: pl.DataType, guarded: Ledger | None = None
) -> pl.Expr:
    """An aggregate computed by `kernel` from the used rows of `columns`, and of `weight` if there is one.

    Each group's rows become one list, and an elementwise callback then sees many lists at once. It first raises
    the error of any guard of `guarded` that a row fails.
    """
    guards, check = (guarded.fault.guards, guarded.raising(pl.first())) if guarded and guarded.guards else ([], None)

    def call(lists: pl.Series) -> pl.Series:
        if check is not None:
            lists, *failed = lists.struct.unnest()
            for position, flags in enumerate(failed):
                if flags.any():
                    _fail(check, position)
        if len(lists) == 1:
            flat = lists[0].struct.unnest()
            return on_used_rows(kernel, Groups.one(flat.height), flat)
        groups = Groups.of_lengths(lists.list.len().to_numpy())
        return on_used_rows(kernel, groups, lists.explode(empty_as_null=False).struct.unnest())

    weight = {} if rows.weight is None else {"weight": rows.weight}
    # `maintain_order=False` streams, but takes minutes where this takes seconds on a million groups.
    lists = record({"used": rows.used, **columns, **weight}).implode()
    # Without each `first`, Polars combines a list or a result with other aggregates one group at a time.
    if guards:
        lists = record({"rows": lists.first(), **{str(i): bad.any() for i, bad in enumerate(guards)}})
    return lists.map_batches(call, dtype, is_elementwise=True).first()


def _fail(check: pl.Expr, position: int) -> None:
    try:
        pl.DataFrame({"fault": [position]}).select(check)
    except pl.exceptions.InvalidOperationError as error:
        # Polars adds the expression that failed, and will do so again for the callback.
        raise type(error)(str(error).partition("\n\nThis error occurred")[0]) from None


def on_used_rows(kernel: Kernel, groups: Groups, flat: pl.DataFrame) -> pl.Series:
    """The kernel's value for each group, from the rows that the column `used` marks."""
    used = flat.drop_in_place("used")
    if not used.all():
        groups = groups.take(np.flatnonzero(as_array(used)))
        flat = flat.filter(used)
    return kernel(groups, flat.to_dict())


def numerically(
    function: Callable[[dict[str, Array]], Sequence[Array]], inputs: Mapping[str, pl.Expr], outputs: Sequence[str]
) -> pl.Expr:
    """A struct of `outputs`, computed in NumPy from a table that is already small. NaN stands for null."""

    def call(packed: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            found = function({name: column.to_numpy() for name, column in packed.struct.unnest().to_dict().items()})
        return pl.DataFrame(dict(zip(outputs, found, strict=True)), nan_to_null=True).to_struct()

    packed = record({name: value.cast(pl.Float64) for name, value in inputs.items()})
    return packed.map_batches(call, pl.Struct(dict.fromkeys(outputs, pl.Float64)), is_elementwise=True)


def as_array(values: pl.Series) -> Array:
    """A column without nulls, or Booleans with null as False. NumPy unpacks their bits several times faster."""
    if values.dtype == pl.Boolean and values.has_nulls():
        values = values.fill_null(False)
    if values.dtype != pl.Boolean or len(values) < PARALLEL_ROWS:
        return values.to_numpy()
    packed = values.rechunk().to_arrow()
    bits = np.unpackbits(np.frombuffer(packed.buffers()[1], np.uint8), bitorder="little")
    return bits[packed.offset : packed.offset + len(values)].view(bool)


def weights(columns: Mapping[str, pl.Series]) -> Array | None:
    return columns["weight"].to_numpy() if "weight" in columns else None


def is_wide(dtype: pl.DataType) -> bool:
    """Whether NumPy has no type for these numbers."""
    return dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128)


def sortable(values: pl.Series) -> Array:
    """Numbers that sort and tie as `values` do."""
    return (values.rank("dense") if is_wide(values.dtype) else values).to_numpy()


def as_lists(groups: Groups, columns: Mapping[str, Array | pl.Series]) -> pl.Series:
    """One list of structs per group, without copying the columns."""
    import pyarrow as pa

    flat = pl.DataFrame(dict(columns)).to_struct().rechunk()
    offsets = pl.Series(groups.offsets, dtype=pl.Int64).to_arrow()
    lists = pa.LargeListArray.from_arrays(offsets, flat.to_arrow(compat_level=pl.CompatLevel.newest()))
    return pl.Series(lists)


@dataclass(frozen=True, eq=False)
class Computed(Term, ABC):
    """A term that a kernel computes from some columns of the rows."""

    threadsafe = False

    @property
    def scatters(self) -> bool:
        """Whether its kernel only sorts flat columns of numbers, so that NumPy may group its rows too."""
        return False

    @property
    @abstractmethod
    def result(self) -> pl.DataType: ...

    @abstractmethod
    def columns(self) -> dict[str, pl.Expr]: ...

    @abstractmethod
    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        """One value per group. `columns` also has `weight`, if there is one."""

    def aggregate(self) -> pl.Expr:
        return per_group(self.kernel, self.rows, self.columns(), self.result)

    def alone(self, value: pl.Expr, ledger: Ledger) -> pl.Expr | None:
        """The formula `value` with the ledger's guards, as one callback, if the kernel leaves nothing to finish."""
        return None

    def per_row(self) -> dict[str, pl.Expr]:
        return self.inputs()

    def inputs(self) -> dict[str, pl.Expr]:
        rows = self.rows
        return {"used": rows.used, **self.columns(), **({} if rows.weight is None else {"weight": rows.weight})}

    def reweighed(self, inputs: Inputs) -> Reweigh:
        used, weight = as_array(inputs["used"]), weights(inputs)

        def reweigh(times: Array) -> pl.Series:
            """Each weighting becomes a group of the rows that it counts, for the term's own kernel."""
            which, rows = np.nonzero(times * used)
            counted = times[which, rows] * (1.0 if weight is None else weight[rows])
            columns = {role: column.gather(rows) for role, column in inputs.items()} | {"weight": pl.Series(counted)}
            return self.kernel(Groups(np.searchsorted(which, np.arange(len(times) + 1))), columns)

        return reweigh


@dataclass(frozen=True, eq=False)
class Tabulated(Computed, ABC):
    """A term that needs only the weight of each distinct combination of its `columns`."""

    @property
    def keys(self) -> Mapping[str, pl.Expr]:
        return self.columns()

    def pieces(self) -> Sequence[Piece]:
        return [Piece(Sum(self.rows).aggregate())]

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        cells = Rows(pieces[0] > 0, pieces[0].cast(pl.Float64))
        return per_group(self.kernel, cells, dict(zip(self.columns(), keys, strict=True)), self.result)


@dataclass(frozen=True, eq=False)
class Ordered(Computed):
    """`statistic(groups, weight, *values)`, for what needs the rows in order: a median, for one."""

    statistic: Callable[..., Array]
    values: Sequence[pl.Expr]

    @property
    def scatters(self) -> bool:
        return True

    @property
    def result(self) -> pl.DataType:
        return pl.Float64()

    def columns(self) -> dict[str, pl.Expr]:
        return {str(i): value for i, value in enumerate(self.values)}

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        arrays = [sortable(columns[name]) for name in self.columns()]
        (result,) = in_batches(lambda *batch: [self.statistic(*batch)], groups, weights(columns), *arrays)
        return pl.Series(result, dtype=pl.Float64, nan_to_null=True)
