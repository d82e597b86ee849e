"""`pm.Eval`, which is also `df.eval`: the tables, and their mergeable states."""

from __future__ import annotations

from typing import Any, overload

import polars as pl

from plmetrics.namespace import Tables
from plmetrics.namespace.base import Frame
from plmetrics.states.contents import accumulate
from plmetrics.states.specification import Specification
from plmetrics.states.state import State


class Eval(Tables[Frame]):
    """Evaluation tables of a frame. `df.eval` is the same object, in a form that type checkers cannot see.

    An eager frame gives eager tables, and a lazy one gives lazy plans. Every table takes these options:

    by
        Columns or expressions to group by. They start the result, which is sorted by them.
    time, every
        A time column, and the length of its slices, such as `"1w"`. Without `every`, each distinct
        value is a slice.
    weight
        Each row's weight.

    The summaries, `per_class`, `compare` and `worst_segments` also take these:

    ci
        A confidence level, such as 0.95. It adds `NAME_low` and `NAME_high`.
    ci_method
        `"auto"` takes a closed form where there is a good one. `"bootstrap"` always resamples. `"delong"` is
        the plain symmetric interval of an AUC.
    resamples, seed
        For the bootstrap.
    weight_kind
        `"sampling"` weights say how much a row matters, and `"frequency"` weights how often it occurred.
    cluster
        A column, such as the customer, whose rows are not independent of each other.

    In place of a column of scores or predictions, `{"name": column, ...}` evaluates several models and
    adds a `model` column.

    Parameters
    ----------
    frame
        A Polars or pandas frame, or a pyarrow table, dataset or reader. A dataset gives lazy plans.
    """

    @overload
    def __init__(self: Eval[pl.DataFrame], frame: pl.DataFrame) -> None: ...

    @overload
    def __init__(self: Eval[pl.LazyFrame], frame: pl.LazyFrame) -> None: ...

    @overload
    def __init__(self: Eval[Any], frame: Any) -> None: ...

    def __init__(self, frame: Any) -> None:
        super().__init__(frame)

    def state(self, table: str, /, *inputs: Any, exact: bool = False, **options: Any) -> State:
        """A table's mergeable state. This reads the data now, in chunks, even from a lazy frame.

        Parameters
        ----------
        table
            `"binary"`, `"multiclass"`, `"regression"`, `"per_class"`, `"confusion_matrix"`, `"cutoffs"` at given
            thresholds, or `"stability"` or `"stability_bins"` against a `pm.Reference`.
        *inputs, **options
            That table's own arguments. A metric that cannot merge is refused before any row is read.
        exact
            Keep every distinct score. By default a group keeps some 16,000 counts, and rank metrics get bounds.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.4, 0.4]})
        >>> df.eval.state("binary", "y", "s", metrics="roc_auc").finish().select("^roc_auc.*$").row(0, named=True)
        {'roc_auc': 0.75, 'roc_auc_min': 0.75, 'roc_auc_max': 0.75}
        """
        specification, computed = Specification.of(self._frame, table, inputs, options, exact)
        return State(accumulate(specification, self._frame.with_columns(**computed)))
