"""Tables that show what is wrong with a model or its test set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from plmetrics.tables.catalogue.entry import Frame, Rows, Shown, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.inference.settings import WeightKind
    from plmetrics.metrics.base.unit_bins import Strategy
    from plmetrics.tables.plans import Models


class Diagnostics(Rows[Frame]):
    @Table(
        "diagnostics.calibration",
        known_as=["calibration_curve"],
        tasks=["binary"],
        chart="calibration",
        roles={"grade": "key"},
        index=["bin", "grade"],
        columns=["n", "predicted_mean", "observed_rate"],
        report=[
            Shown(
                6, "Calibration", "On the diagonal, a score of 0.3 comes true 30% of the time.", of_probabilities=True
            )
        ],
    )
    def calibration(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        bins: int = 10,
        strategy: Strategy = "uniform",
        edges: Sequence[float] | None = None,
        grade: IntoColumn | None = None,
        pos_label: Label | None = None,
        ci: float | None = None,
        weight_kind: WeightKind = "sampling",
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Predicted and observed rates in bins of the score.

        A row per bin that has rows: `bin low high n n_positive predicted_mean observed_rate`.
        These are the bins of `pm.calibration_error`. A weight adds `weight_sum`. `ci` adds Jeffreys'
        interval, `observed_rate_low observed_rate_high`, and his one-sided `p_value`, which is small where the
        rate exceeds its prediction.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and the probability of the positive class.
        bins
            How many bins, from 1 to 1,000. They are numbered from 0.
        strategy
            `"uniform"` gives right-closed bins with edges k / bins, and streams. `"quantile"` gives each
            group bins of equal weight, as far as ties allow; `low` and `high` are then the smallest and
            largest value in the bin.
        edges
            Ascending probabilities to cut at, in place of `bins`. The bins are right-closed, and reach 0 and 1.
        grade
            A column of rating grades, in place of bins. Each value has a row, null too, with `grade` in place of
            `bin low high`.
        pos_label, ci, weight_kind
            As for `binary`.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [0, 0, 1, 0], "s": [0.25, 0.25, 0.75, 0.75]})
        >>> df.eval.calibration("y", "s", bins=2).select("high", "predicted_mean", "observed_rate").rows()
        [(0.5, 0.25, 0.0), (1.0, 0.75, 0.5)]
        """

    @Table(
        "diagnostics.score_distribution",
        tasks=["binary"],
        chart="score_distribution",
        index=["bin"],
        columns=["bin", "low", "high", "n", "share_of_positives", "share_of_negatives"],
        report=[Shown(4, "Scores by class", "The less the two classes overlap, the better.")],
        report_options={"bins": 20},
    )
    def score_distribution(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        bins: int = 10,
        strategy: Strategy = "uniform",
        pos_label: Label | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """How each class's scores are spread.

        A row per bin that has rows: `bin low high n n_positive n_negative share_of_positives share_of_negatives`.
        Each class's shares sum to 1 in a group. A weight applies to the shares, and adds `weight_sum`.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and scores on any scale. Infinite scores fall in the end bins.
        bins, strategy, pos_label
            As for `calibration`. Uniform bins span [0, 1] if a group's finite scores lie within it, and
            otherwise the range of those scores.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "s": [300, 400, 450, 700]})
        >>> df.eval.score_distribution("y", "s", bins=2).select("low", "high", "share_of_positives").rows()
        [(300.0, 500.0, 0.5), (500.0, 700.0, 0.5)]
        """

    @Table(
        "diagnostics.residuals",
        tasks=["regression"],
        roles={"feature": "key"},
        chart="residuals",
        index=["bin", "level"],
        columns=["n", "observed_mean", "predicted_mean", "residual_mean", "residual_std"],
        report=[
            Shown(1, "Predicted against observed", "Rows are binned by their prediction.", "predicted"),
            Shown(
                2,
                "Residuals",
                "A residual is observed minus predicted, so above 0 the model predicts too little. Bias has the "
                "opposite sign. Rows are binned by their prediction.",
            ),
        ],
        report_options={"bins": 20},
    )
    def residuals(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        feature: IntoColumn | None = None,
        bins: int = 10,
        strategy: Strategy = "quantile",
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Errors in bins of the prediction, or of a feature.

        A row per bin that has rows: `bin low high n observed_mean predicted_mean residual_mean residual_std`.
        A residual is observed minus predicted, and `residual_std` divides by the bin's size, with no
        correction. A weight adds `weight_sum`.

        Parameters
        ----------
        y_true, y_pred
            Observed and predicted numbers.
        feature
            What to bin, by default the prediction. Text, categorical and Boolean features have a row per
            value, and `level` in place of `bin low high`. Rows where it is null are left out.
        bins, strategy
            As for `calibration`, but uniform bins span each group's finite range.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 2, 5, 8], "p": [1, 2, 3, 4]})
        >>> df.eval.residuals("y", "p", bins=2).select("low", "high", "residual_mean", "residual_std").rows()
        [(1.0, 2.0, 0.0, 0.0), (3.0, 4.0, 3.0, 1.0)]
        """

    @Table(
        "leakage.leakage",
        roles={"split": "key", "id": "key"},
        index=["part", "check"],
        example="--split part --id customer --time ts",
    )
    def leakage(
        self, split: Any, *, id: By = None, time: IntoColumn | None = None, columns: By = None, examples: int = 3
    ) -> Frame:
        """Whether held-out rows have leaked into training.

        It counts those that share an id with training, repeat a row of it, or do not come after it.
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
