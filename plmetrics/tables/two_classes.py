"""The check that only a whole table can make: a `pos_label` that occurs nowhere is a typo."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from plmetrics.core.errors import arg
from plmetrics.core.labels import Label, check_pos_label, equals, is_text, label_column
from plmetrics.core.plan import raise_if
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Seen


def require_positives(sample: Sample, pos_label: Label | None, specs: Iterable[Metric] = ()) -> None:
    """Raise if the table's `pos_label`, or one that `specs` have of their own, is absent among two or more labels."""
    own = [check_pos_label(one.options.get("pos_label")) for one in specs]
    for label in dict.fromkeys([pos_label, *own]):
        if label is not None:
            with sample.ledger.asking(f"pos_label={label!r}"):
                sample.ledger.checks.append(_absent(sample, label))


def _absent(sample: Sample, label: Label) -> pl.Expr:
    columns = {role: label_column(sample, role) for role in ("y_true", "y_pred") if role in sample.columns}
    found = [
        sample.read(Seen(sample.rows.among(equals(sample, column, label)), name=f"seen_in_{role}"))
        for role, column in columns.items()
    ]
    truth = columns["y_true"]
    # Hashes are cheaper to compare than text. A number's would differ with its width, from one state to the next.
    code = truth.expr.hash() if is_text(truth.dtype) else truth.expr.cast(pl.Float64)
    several = sample.min("label", code).min() != sample.max("label", code).max()
    cause = (
        f"{sample.metric}: {arg('pos_label')} {label!r} occurs nowhere in {truth.title}, which has two or more other "
        "labels."
    )
    return raise_if(several & ~pl.any_horizontal(found).any(), cause, "Check its spelling and letter case.")
