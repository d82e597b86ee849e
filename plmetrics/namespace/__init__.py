"""`df.eval`. Its methods only hand over to the tables."""

from __future__ import annotations

from typing import Any, overload

import polars as pl

from plmetrics.namespace.base import Frame
from plmetrics.namespace.classes import Classes
from plmetrics.namespace.comparisons import Comparisons
from plmetrics.namespace.decisions import Decisions
from plmetrics.namespace.diagnostics import Diagnostics
from plmetrics.namespace.drift import Drift
from plmetrics.namespace.experiments import Experiments
from plmetrics.namespace.summaries import Summaries
from plmetrics.namespace.thresholds import Thresholds


class Eval(
    Summaries[Frame],
    Classes[Frame],
    Thresholds[Frame],
    Drift[Frame],
    Comparisons[Frame],
    Diagnostics[Frame],
    Decisions[Frame],
    Experiments[Frame],
):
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
