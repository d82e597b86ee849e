"""Tables of stability."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plmetrics.tables.catalogue.entry import Frame, Rows, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.drift.binning import PerColumn
    from plmetrics.inference.settings import WeightKind
    from plmetrics.tables.stability import Against


class Drift(Rows[Frame]):
    @Table(
        "stability.stability",
        merges=True,
        chart="stability",
        index=["column"],
        columns=["column", "n_reference", "stability_index"],
        example="--reference launch.json --time ts --every 1w",
    )
    def stability(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        reference: Against,
        epsilon: float = 1e-4,
        bins: int | None = None,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        weight_kind: WeightKind = "sampling",
        measures: str | Sequence[str] | None = None,
    ) -> Frame:
        """How far scores and features have moved from a reference.

        A row per group and column: `column n n_reference stability_index band p_value expected_index`.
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
        measures
            Distances to add as columns: `"jensen_shannon"` on the bins, or `"kolmogorov_smirnov"`, `"wasserstein"`
            and `"wasserstein_normed"`, which are exact, and need the reference's rows.

        Examples
        --------
        >>> df = pl.DataFrame({"week": [1, 1, 2, 2], "x": ["a", "b", "a", "a"]})
        >>> df.eval.stability("x", reference="first", time="week").select("week", "band").rows()
        [(1, 'ok'), (2, 'act')]
        """

    @Table(
        "stability.stability_bins",
        merges=True,
        chart="stability_bins",
        index=["column", "bin"],
        columns=["column", "bin", "share", "share_reference", "contribution"],
        example="--reference launch.json",
    )
    def stability_bins(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        reference: Against,
        epsilon: float = 1e-4,
        bins: int | None = None,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Each bin's contribution to the index of `stability`.

        The columns are `column bin kind lower upper n n_reference share share_reference contribution`.
        The options are those of `stability`, without `weight_kind` and `measures`.

        Examples
        --------
        >>> old, new = pl.DataFrame({"x": [1, 2, 3, 4]}), pl.DataFrame({"x": [1, 3, 4, 9]})
        >>> new.eval.stability_bins("x", reference=old, bins=2).select("bin", "share", "share_reference").rows()
        [('(-inf, 2.5]', 0.25, 0.5), ('(2.5, inf)', 0.75, 0.5)]
        """
