"""`pm.Eval`, which is also `df.eval`: the tables, and their mergeable states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.drift.binning import DEFAULT_BINS, DEFAULT_LEVELS, BinOptions, PerColumn
from plmetrics.drift.reference import Reference
from plmetrics.states.contents import accumulate
from plmetrics.states.specification import Specification
from plmetrics.states.state import State
from plmetrics.tables import stability
from plmetrics.tables.across_folds import across_folds
from plmetrics.tables.catalogue import TABLES, Frame, Rows, Tables


class AcrossFolds(Rows[Frame]):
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

    def means(self, *inputs: Any, **options: Any) -> Frame:
        """`eval.means`, across folds."""
        return self._across("means", inputs, options)

    def metrics(self, *exprs: Any, **options: Any) -> Frame:
        """`eval.metrics`, across folds."""
        return self._across("metrics", exprs, options)

    def _across(self, table: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Frame:
        if options.get("ci") is not None:
            raise WrongValue(f"across_folds: the spread over folds takes the place of {opt('ci')}.", "Leave it out.")
        for name in ("overall", "period", "long"):
            if not isinstance(value := options.get(name), pl.Expr) and value:
                raise WrongValue(f"across_folds: {opt(name)} does not apply.", "Leave it out.")
        plan = across_folds(
            self._frame,
            self._fold,
            lambda by: TABLES[table].plan(self._frame, {**options, "by": by}, *inputs).at_once(),
            by=options.get("by"),
            time=options.get("time"),
            every=options.get("every"),
            built_in=table != "metrics",
        )
        return self._result(plan)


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
        A column or several, such as the customer, whose rows are not independent of each other.

    The summaries also take these:

    overall
        Add a row over all segments, which a Boolean column `overall` marks.
    period
        With `every`: each row covers this length of time, such as `"28d"`, up to the end of its slice.

    The summaries, `per_class` and `estimate` also take this:

    long
        Give each metric a row, in the columns `metric`, `value`, `low`, `high` and `n`.

    The summaries and `compare` also take this:

    per
        A column or several that name a unit, such as a series or a question. Each metric is the mean of the
        units' own values, and the units are the observations of an interval or a test.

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

    def reference(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        bins: int = DEFAULT_BINS,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int = DEFAULT_LEVELS,
        by: By = None,
        weight: IntoColumn | None = None,
    ) -> Reference:
        """Freeze the bins and shares of some columns. This reads the data now, even from a lazy frame.

        Parameters
        ----------
        columns
            Names, expressions or selectors.
        bins
            Numbers and times are cut at their quantiles k / bins.
        edges
            Ascending edges to cut at instead: a list, or a mapping from column to list.
        special
            Values that each get a bin of their own, such as -999: a list, or a mapping from column to list.
        max_levels
            If a text column has more levels than this, the commonest keep their bins and the rest share one.
        by
            Give each segment its own bins and shares.

        Examples
        --------
        >>> pl.DataFrame({"g": ["a", "a", "b"], "x": [1, 2, 3]}).eval.reference("x", by="g")
        Reference(columns=['x'], by=['g'], n=3)
        """
        return stability.reference(
            Grouped("reference", self._frame, by), columns, weight, BinOptions(bins, edges, special, max_levels)
        )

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

    def state(self, table: str, /, *inputs: Any, exact: bool = False, **options: Any) -> State:
        """A table's mergeable state. This reads the data now, in chunks, even from a lazy frame.

        Parameters
        ----------
        table
            `"binary"`, `"multiclass"`, `"regression"`, `"means"`, `"per_class"`,
            `"confusion_matrix"`, `"cutoffs"` at given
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
