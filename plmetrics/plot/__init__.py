"""Charts of the tables of `df.eval`, on Altair. They need the `plot` extra.

Each function takes a table, eager or lazy, and draws a line or panel for each segment or model in it. `title` replaces
the chart's own. `width` and `height` are those of one panel in pixels, without axes and legend; by default they suit
the table. Whatever is left out of a chart is stated in its subtitle.
"""

from plmetrics.plot.binned import calibration, gains, lift, predicted, residuals, score_distribution
from plmetrics.plot.changes import explain_change
from plmetrics.plot.curves import cutoffs, pr, roc
from plmetrics.plot.drift import stability, stability_bins
from plmetrics.plot.estimates import estimate
from plmetrics.plot.fairness import fairness
from plmetrics.plot.matrix import confusion
from plmetrics.plot.saving import save
from plmetrics.plot.slices import slices
from plmetrics.plot.summaries import over_time, segments
from plmetrics.plot.verdicts import backtest

__all__ = [
    "backtest",
    "calibration",
    "confusion",
    "cutoffs",
    "estimate",
    "explain_change",
    "fairness",
    "gains",
    "lift",
    "over_time",
    "pr",
    "predicted",
    "residuals",
    "roc",
    "save",
    "score_distribution",
    "segments",
    "slices",
    "stability",
    "stability_bins",
]
