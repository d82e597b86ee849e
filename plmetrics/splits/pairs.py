"""From a column of parts or folds to (train, test) pairs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn, as_expression, title
from plmetrics.core.errors import Message, WrongValue, naming, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.splits.inputs import PART, PART_NAMES, windows_of

Held: TypeAlias = Literal["validation", "test"] | None
Rows: TypeAlias = NDArray[np.intp]


def folds(frame: Any, split: IntoColumn, *, test: Held = None) -> Iterator[tuple[pl.LazyFrame, pl.LazyFrame]]:
    """Lazy (train, test) pairs: one for each fold in ascending order, for each cut, or for a hold-out.

    The split is read once at the call, to find the folds and to refuse an empty side. Each pair is a filter
    of `frame`.

    Parameters
    ----------
    frame
        Anything that `pm.Eval` takes.
    split
        A split such as `pm.kfold("id")`, or a column that holds one. In any other column, each value is a fold.
    test
        The part to pair with "train": "validation" or "test". Needed if a hold-out has both.

    Examples
    --------
    >>> df = pl.DataFrame({"x": range(6)})
    >>> [(train.collect().height, test.collect().height) for train, test in pm.folds(df, pm.kfold(k=3))]
    [(4, 2), (4, 2), (4, 2)]
    """
    rows = as_frame(frame).lazy()
    column = _resolve("folds", rows, split)
    values = collect(rows.select(column.expr.alias("split")).unique()).to_series()
    with naming("folds"):
        sides = _Sides(values, column.title, test)
    conditions = (sides.conditions(column.expr, i) for i in range(len(sides)))
    return ((rows.filter(train), rows.filter(held)) for train, held in conditions)


def cv(frame: Any, split: IntoColumn, *, test: Held = None) -> CrossValidator:
    """A split in the form that scikit-learn takes as `cv=`.

    The arguments are those of `folds`. The split is computed now and kept by row number, so `X` must have
    the rows of `frame` in the same order.

    Examples
    --------
    >>> splitter = pm.cv(pl.DataFrame({"day": [1, 2, 3]}), pm.out_of_time("day", cut=[2, 3]))
    >>> [(train.tolist(), test.tolist()) for train, test in splitter.split()]
    [([0], [1]), ([0, 1], [2])]
    """
    rows = as_frame(frame).lazy()
    column = _resolve("cv", rows, split)
    labels = collect(rows.select(column.expr.alias("split")))
    with naming("cv"):
        return CrossValidator(labels, _Sides(labels.to_series().unique(), column.title, test))


class CrossValidator:
    """What `pm.cv` returns."""

    def __init__(self, labels: pl.DataFrame, sides: _Sides) -> None:
        self._labels, self._sides = labels, sides

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of pairs."""
        return len(self._sides)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """The row numbers of each (train, test) pair. `y` and `groups` are not used."""
        if X is not None and (n := X.shape[0] if hasattr(X, "shape") else len(X)) != self._labels.height:
            raise WrongValue(
                f"cv: X has {n} rows, but the split was made on {self._labels.height}.",
                "Call pm.cv on the very rows that the model is given.",
            )
        return (self._pair(i) for i in range(len(self._sides)))

    def _pair(self, i: int) -> tuple[Rows, Rows]:
        train, test = self._sides.conditions(pl.col("split"), i)
        masks = self._labels.select(train=train, test=test).fill_null(False)
        return np.flatnonzero(masks["train"].to_numpy()), np.flatnonzero(masks["test"].to_numpy())

    def __repr__(self) -> str:
        return f"CrossValidator(n_splits={len(self._sides)}, n_rows={self._labels.height})"


def _resolve(name: str, rows: pl.LazyFrame, split: IntoColumn) -> Column:
    dtype = Grouped(name, rows).column("split", split).dtype
    return Column(as_expression("split", split), dtype, title("split", split))


class _Sides:
    """The pairs that a split's distinct values stand for. It holds only data, so it can be pickled."""

    def __init__(self, values: pl.Series, about: str, test: Held) -> None:
        options.one_of("test", test, (None, "validation", "test"))
        self.windows = list(windows_of(Column(pl.col("split"), values.dtype, about)))
        self.held: str | None = None
        self.values = values.clear()
        if self.windows:
            for window in self.windows:
                self.held = _held(values.struct.field(window).unique().to_list(), f"the window at {window}", test)
        elif values.dtype == PART or (is_text(values.dtype) and "train" in values.cast(pl.String)):
            self.held = _held(values.to_list(), about, test)
        elif test is not None:
            raise WrongValue(f"{opt('test')} picks a part of a hold-out, but {about} holds folds.", "Leave it out.")
        elif values.has_nulls() or (values.dtype.is_float() and values.is_nan().any()):
            raise WrongValue(f"{about} has a null or NaN, which is in no fold.", "Filter those rows out.")
        elif len(values) < 2:
            raise WrongValue(f"{about} has fewer than two folds, which leaves nothing to train on.", "Use more rows.")
        else:
            self.values = values.sort()

    def __len__(self) -> int:
        return len(self.windows) or len(self.values) or 1

    def conditions(self, split: pl.Expr, i: int) -> tuple[pl.Expr, pl.Expr]:
        if self.held is None:
            tested = split == pl.lit(self.values.slice(i, 1)).first()
            return ~tested, tested
        parts = split.struct.field(self.windows[i]) if self.windows else split
        return parts == "train", parts == self.held


def _held(found: Sequence[str | None], about: str, test: Held) -> str:
    if unknown := sorted(name for name in found if name is not None and name not in PART_NAMES):
        raise WrongValue(f"{about} has the part {unknown[0]!r}.", "Call the parts 'train', 'validation' and 'test'.")
    if test is None and "validation" in found and "test" in found:
        raise WrongValue(
            f"{about} has three parts.",
            f"Pass {opt('test', 'validation')} to tune, or {opt('test', 'test')} to report.",
        )
    held = test or ("validation" if "validation" in found else "test")
    for name in ("train", held):
        if name not in found:
            raise WrongValue(f"{about} has no {name} rows.", "Change the shares or the cut, or use more rows.")
    if test is None and held == "validation":
        cure = f"Change the shares or the seed, or pass {opt('test', 'validation')}."
        warnings.warn(Message(f"{about} has no test rows, so its validation rows are used. {cure}"), stacklevel=4)
    return held
