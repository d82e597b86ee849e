"""`df.eval` methods on stability."""

from __future__ import annotations

from collections.abc import Sequence

from plmetrics.core.columns import IntoColumn
from plmetrics.core.groups import By, Every
from plmetrics.drift.binning import DEFAULT_BINS, DEFAULT_LEVELS, BinOptions, PerColumn
from plmetrics.drift.bins import EPSILON
from plmetrics.drift.reference import Reference
from plmetrics.inference.settings import WeightKind
from plmetrics.namespace.base import Base, Frame
from plmetrics.tables import stability as tables
from plmetrics.tables.stability import Against
from plmetrics.tables.stability_finish import Finish


class Drift(Base[Frame]):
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
        data = self._grouped("reference", by)
        return tables.reference(data, columns, weight, BinOptions(bins, edges, special, max_levels))

    def stability(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        reference: Against,
        epsilon: float = EPSILON,
        bins: int | None = None,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        weight_kind: WeightKind = "sampling",
    ) -> Frame:
        """A row per group and column: `column n n_reference stability_index band p_value expected_index`.

        `p_value` tests whether both sides have one distribution, and `expected_index` is the mean index if
        they do. All are null for a group that has no rows, or no reference.

        Parameters
        ----------
        columns
            Names, expressions or selectors.
        reference
            A `pm.Reference`, another frame, a condition that picks rows of this frame, `"first"` for
            each segment's earliest slice, or `"previous"` for the slice just before.
        epsilon
            What stands in for a zero share.
        bins, edges, special, max_levels
            As for `reference`, with the same defaults. A `pm.Reference` takes none of them.
        weight_kind
            `"sampling"` weights count by their effective size, and `"frequency"` weights as repeated rows.

        Examples
        --------
        >>> df = pl.DataFrame({"week": [1, 1, 2, 2], "x": ["a", "b", "a", "a"]})
        >>> df.eval.stability("x", reference="first", time="week").select("week", "band").rows()
        [(1, 'ok'), (2, 'act')]
        """
        data = self._grouped("stability", by, time, every)
        given = BinOptions(bins, edges, special, max_levels)
        comparison = tables.Comparison(data, by, columns, reference, weight, epsilon, given, weight_kind)
        return self._result(comparison.plan(Finish.summary, eager=self._eager))

    def stability_bins(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        reference: Against,
        epsilon: float = EPSILON,
        bins: int | None = None,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """A row per group, column and bin, whose contributions sum to the index of `stability`.

        The columns are `column bin kind lower upper n n_reference share share_reference contribution`.
        The options are those of `stability`, without `weight_kind`.

        Examples
        --------
        >>> old, new = pl.DataFrame({"x": [1, 2, 3, 4]}), pl.DataFrame({"x": [1, 3, 4, 9]})
        >>> new.eval.stability_bins("x", reference=old, bins=2).select("bin", "share", "share_reference").rows()
        [('(-inf, 2.5]', 0.25, 0.5), ('(2.5, inf)', 0.75, 0.5)]
        """
        data = self._grouped("stability_bins", by, time, every)
        given = BinOptions(bins, edges, special, max_levels)
        comparison = tables.Comparison(data, by, columns, reference, weight, epsilon, given)
        return self._result(comparison.plan(Finish.bins, eager=self._eager))
