"""`df.eval` methods on experiment design."""

from __future__ import annotations

from typing import Any

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import By
from plmetrics.namespace.base import Base, Frame
from plmetrics.namespace.summaries import Summaries
from plmetrics.tables.across_folds import across_folds
from plmetrics.tables.leakage import leakage


class AcrossFolds(Base[Frame]):
    """What `eval.across_folds` returns."""

    def __init__(self, frame: Frame, fold: IntoColumn) -> None:
        super().__init__(frame)
        self._fold = fold

    def binary(self, *inputs: Any, **options: Any) -> Frame:
        """`eval.binary`, across folds."""
        return self._across("binary", inputs, options)

    def multiclass(self, *inputs: Any, **options: Any) -> Frame:
        """`eval.multiclass`, across folds."""
        return self._across("multiclass", inputs, options)

    def regression(self, *inputs: Any, **options: Any) -> Frame:
        """`eval.regression`, across folds."""
        return self._across("regression", inputs, options)

    def metrics(self, *exprs: Any, **options: Any) -> Frame:
        """`eval.metrics`, across folds."""
        return self._across("metrics", exprs, options)

    def _across(self, table: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Frame:
        if options.get("ci") is not None:
            raise WrongValue(f"across_folds: the spread over folds takes the place of {opt('ci')}.", "Leave it out.")
        method = getattr(Summaries[pl.LazyFrame](self._frame), table)
        plan = across_folds(
            self._frame,
            self._fold,
            lambda by: method(*inputs, **{**options, "by": by}),
            by=options.get("by"),
            time=options.get("time"),
            every=options.get("every"),
            built_in=table != "metrics",
        )
        return self._result(plan)


class Experiments(Base[Frame]):
    def across_folds(self, fold: IntoColumn) -> AcrossFolds[Frame]:
        """Summarise out-of-fold predictions. Follow it with `binary`, `multiclass`, `regression` or `metrics`.

        Those take their usual arguments, and give a row for each group and metric: `metric`, `n`, `n_missing`,
        `n_folds`, `mean`, `std`, `min`, `max` and `pooled`. `metrics` has no `n` or `n_missing`.

        `n_folds` counts the folds in which the metric is defined. They count equally, and `std` divides by
        `n_folds` − 1. `pooled` is the metric of all rows together.

        Examples
        --------
        >>> df = pl.DataFrame({"fold": [0, 0, 0, 1], "y": [1, 2, 3, 4], "p": [2, 3, 4, 7]})
        >>> df.eval.across_folds("fold").regression("y", "p", metrics=["mae"]).select("mean", "pooled").row(0)
        (2.0, 1.5)
        """
        across: AcrossFolds[Any] = AcrossFolds(self._frame, fold)
        across._eager = self._eager
        return across

    def leakage(
        self, split: Any, *, id: By = None, time: IntoColumn | None = None, columns: By = None, examples: int = 3
    ) -> Frame:
        """Count the held-out rows that share an id with training, repeat a row of it, or do not come after it.

        There is a row for each held-out part and check: `part`, `check`, `n`, `n_leaked`, `share`,
        `example_rows` (row numbers from 0) and, with `id`, `example_ids`. A clean check has `n_leaked` 0.

        Parameters
        ----------
        split
            A split or its column, as for `pm.folds`. Or the test frame, if this is the training frame.
        id
            Checks `shared_id`: the id is also in an earlier part (train, then validation) or in another fold.
        time
            Checks `before_training_end`: the time is at or before the last time in training.
        columns
            What `duplicate_row` compares, in the same way as ids. By default all columns but `split` and `id`.
        examples
            How many rows and ids to list.

        Examples
        --------
        >>> df = pl.DataFrame({"part": ["train", "test", "test"], "customer": [7, 7, 8], "x": [1, 2, 3]})
        >>> df.eval.leakage("part", id="customer").select("check", "n_leaked", "example_ids").rows()
        [('shared_id', 1, [7]), ('duplicate_row', 0, [])]
        """
        return self._result(leakage(self._frame, split, id=id, time=time, columns=columns, examples=examples))
