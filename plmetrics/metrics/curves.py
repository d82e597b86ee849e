"""The area under a table of points."""

from __future__ import annotations

import polars as pl

from plmetrics.core.callback import Ordered
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import is_text
from plmetrics.core.registry import ANY, Call, define
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Extreme
from plmetrics.kernels.order_statistics import trapezoid

_CURE = "For the area under the ROC curve of labels and scores, use roc_auc."


@define("curve", None, ANY)
def auc(x: IntoColumn, y: IntoColumn, *, weight: IntoColumn | None = None, where: IntoColumn | None = None) -> Call:
    """The trapezoid area under points, joined in order of x. Null unless there are two distinct x.

    Rows may come in any order. Points that share an x are joined upwards if the curve ends higher than
    it starts, like a ROC curve, and otherwise downwards, like a precision-recall curve. For the AUC of labels
    and scores, use `roc_auc`: those raise here.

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
        _refuse_labels(sample, "x", "y")
        _refuse_labels(sample, "y", "x")
        return sample.read(Ordered(sample.rows, trapezoid, (sample.finite("x"), sample.finite("y")), name="area"))

    return Call({"x": x, "y": y, "weight": weight, "where": where}, area)


def _refuse_labels(sample: Sample, role: str, other: str) -> None:
    """A curve of one positive or one negative also has only 0 and 1 on an axis, but as floats, and with a start."""
    dtype = sample.columns[role].dtype
    if dtype == pl.Boolean or is_text(dtype):
        raise sample.wrong_dtype(role, "a curve's coordinate", _CURE)
    if role == "y" and not dtype.is_integer():
        return
    label, value = sample.finite(role), sample.numeric(other).expr.cast(pl.Float64)
    sides = [sample.rows.among(label.eq_missing(side)) for side in (0, 1)]
    (low0, high0), (low1, high1) = (
        [sample.read(Extreme(rows, value, largest, name="end")) for largest in (False, True)] for rows in sides
    )
    labels = ~sample.seen("other", ~label.is_in([0.0, 1.0])) & (low0 + low1).is_not_null()
    mixed = (high0 > low1) & (high1 > low0) if dtype.is_integer() else pl.lit(False)
    unstarted = ~sample.seen("start", (label == 0) & value.is_in([0.0, 1.0])) if role == "x" else pl.lit(False)
    # A few points of a table of floats may lie on 0 and 1 by chance, unless the others look like probabilities.
    chances = dtype.is_integer() | ~sample.seen("beyond", ~value.is_between(0, 1))
    labels &= sample.count("n") > pl.when(chances).then(2).otherwise(100)
    sample.doubt(role, labels & (mixed | unstarted), "holds labels, not the points of a curve", _CURE)
