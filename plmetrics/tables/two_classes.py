"""The check that only a whole table can make: a `pos_label` that occurs nowhere is a typo."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from plmetrics.core.errors import arg
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Label, check_pos_label, equals, is_text, label_column
from plmetrics.core.plan import raise_if
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Seen


def absent_label_check(sample: Sample, pos_label: Label) -> pl.Expr:
    """A filter for the gathered terms. It raises if `pos_label` is absent among two or more labels."""
    columns = [label_column(sample, role) for role in ("y_true", "y_pred") if role in sample.columns]
    found = [sample.read(Seen(sample.rows.among(equals(sample, column, pos_label)))) for column in columns]
    # Hashes are cheaper to compare than text. A number's would differ with its width, from one state to the next.
    code = columns[0].expr.hash() if is_text(columns[0].dtype) else columns[0].expr.cast(pl.Float64)
    several = sample.min(code).min() != sample.max(code).max()
    cause = (
        f"{sample.metric}: {arg('pos_label')} {pos_label!r} occurs nowhere in {columns[0].title}, which has two or "
        "more other labels."
    )
    return raise_if(several & ~pl.any_horizontal(found).any(), cause, "Check its spelling and letter case.")


def gather_two_classes(
    data: Grouped, sample: Sample, pos_label: Label | None, specs: Iterable[Metric] = ()
) -> pl.LazyFrame:
    """The gathered terms, with the table's `pos_label` checked, and those that `specs` have of their own."""
    own = [check_pos_label(one.options.get("pos_label")) for one in specs]
    checks = [absent_label_check(sample, label) for label in dict.fromkeys([pos_label, *own]) if label is not None]
    gathered = data.gather(sample.ledger)
    return gathered.filter(pl.all_horizontal(checks)) if checks else gathered
