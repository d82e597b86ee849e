"""The area under a table of points."""

from __future__ import annotations

import polars as pl

from plmetrics.core.callback import Ordered
from plmetrics.core.columns import IntoColumn
from plmetrics.core.registry import ANY, Call, define
from plmetrics.core.sample import Sample
from plmetrics.kernels.order_statistics import trapezoid


@define("curve", None, ANY)
def auc(x: IntoColumn, y: IntoColumn, *, weight: IntoColumn | None = None, where: IntoColumn | None = None) -> Call:
    """The trapezoid area under points, joined in order of x. Null unless there are two distinct x.

    Rows may come in any order. Points that share an x are joined upwards if the curve ends higher than
    it starts, like a ROC curve, and otherwise downwards, like a precision-recall curve.

    Parameters
    ----------
    x, y
        The points, which must be finite. No end points are added.
    weight, where
        A point with zero weight, or outside `where`, is left out. Other weights change nothing.

    Examples
    --------
    >>> points = pl.DataFrame({"fpr": [0, 0, 1], "tpr": [0.0, 0.5, 1.0]})
    >>> points.select(pm.auc("fpr", "tpr")).item()
    0.75
    """

    def area(sample: Sample) -> pl.Expr:
        return sample.read(Ordered(sample.rows, trapezoid, (sample.finite("x"), sample.finite("y")), name="area"))

    return Call({"x": x, "y": y, "weight": weight, "where": where}, area)
