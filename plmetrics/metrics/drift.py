"""How far a column's distribution has moved from a reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from plmetrics.core.callback import as_lists, per_group
from plmetrics.core.columns import Column, IntoColumn, as_expression
from plmetrics.core.errors import WrongType, WrongValue, naming, opt, tab
from plmetrics.core.registry import NON_NEGATIVE, Call, define, rowwise
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Term
from plmetrics.drift.bins import EPSILON, Profile, check_epsilon, contribution
from plmetrics.drift.new_levels import clearly_more
from plmetrics.drift.reference import Reference, baseline_of
from plmetrics.drift.ruler import Ruler
from plmetrics.drift.scales import ORDERED, clash, clashes, column_scale, has_value, measure, untyped
from plmetrics.kernels.groups import Groups


@define("drift", "lower", NON_NEGATIVE)
def stability_index(
    column: IntoColumn,
    reference: Reference,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    epsilon: float = EPSILON,
) -> Call:
    """The population stability index: Σ (a − b) ln(a / b), over the shares a and b of the reference's bins.

    Null and NaN are not left out: they share a bin. Null if either side has no rows.

    Parameters
    ----------
    column
        The values. They meet the reference's column of the same name.
    reference
        A `pm.Reference` made without `by`. For one with segments, use `eval.stability`.
    weight, where
        Each row's weight, and a condition that picks the rows.
    epsilon
        What stands in for a zero share.

    Examples
    --------
    >>> reference = pl.DataFrame({"x": [1, 2, 3, 4]}).eval.reference("x", bins=2)
    >>> pl.DataFrame({"x": [1, 3, 4, 9]}).select(pm.stability_index("x", reference)).item()
    0.2746...
    """
    if not isinstance(reference, Reference):
        raise WrongType(
            f"reference must be a pm.Reference, not {type(reference).__name__}.",
            f"Make one with frame.eval.reference(columns), or use {tab('stability')}, which also takes frames and "
            "periods.",
        )
    if reference.by:
        raise WrongValue(
            f"the reference has segments by {reference.by!r}, and an expression cannot see its group.",
            f"Use eval.stability(..., {opt('by', reference.by)}), or a reference made without {opt('by')}.",
        )
    floor = check_epsilon(epsilon)
    name = column if isinstance(column, str) else as_expression("column", column).meta.output_name()
    frozen = baseline_of(reference).profile(name)

    def index(sample: Sample) -> pl.Expr:
        values, fits = sample.columns["column"], None
        with naming(sample.metric):
            profile = frozen.facing(values)
            if clashes(column_scale(values), profile.scale):
                # Only the rows can tell whether the type is just a guess, for a column with no values.
                found = sample.count("values", among=has_value(values))
                refuse = partial(_refuse_any, sample.metric, clash(name, values, profile.scale))
                fits = found.map_batches(refuse, pl.Boolean, is_elementwise=True)
                values = untyped(values)
            profile = profile.meeting(name, values)
        if not profile.bins.height:
            return pl.when(sample.total < 0).then(0.0)
        members, unseen = _members(sample, values, profile)
        now = [sample.sum(f"bin {i}", among=member) / sample.total for i, member in enumerate(members)]
        then = [pl.lit(share) for share in profile.bins["weight"] / profile.bins["weight"].sum()]
        parts = [contribution(*pair, floor) for pair in zip(now, then, strict=True)]
        if profile.remembered.height:
            # The last bins are `other`, `new` and missing.
            size = sample.total**2 / sample.sum("squares", sample.rows.weight)
            frozen_size = profile.bins.select(pl.sum("weight") ** 2 / pl.sum("squares")).item()
            apart = clearly_more(now[-2], size, then[-2], pl.lit(frozen_size))
            as_one = contribution(now[-3] + now[-2], then[-3] + then[-2], floor)
            parts[-3:-1] = [pl.when(apart).then(parts[-3] + parts[-2]).otherwise(as_one)]
        if unseen is not None:
            weights = sample.read(unseen).list.eval(pl.element().struct.field("weight"))
            parts.append((weights / sample.total).list.eval(contribution(pl.element(), pl.lit(0.0), floor)).list.sum())
        value = sample.unless_empty(pl.sum_horizontal(parts))
        return value if fits is None else pl.when(fits).then(value)

    return Call({"column": column, "weight": weight, "where": where}, index, keep_nulls=True)


def _refuse_any(metric: str, problem: tuple[str, str], counts: pl.Series) -> pl.Series:
    """A guard would raise a Polars error, and a wrong type is a `TypeError`."""
    if counts.sum():
        raise WrongType(*problem).within(metric)
    return counts == 0


@dataclass(frozen=True, eq=False)
class LevelWeights(Term):
    """A list with the weight of each distinct level."""

    level: pl.Expr

    def aggregate(self) -> pl.Expr:
        def kernel(groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
            weight = pl.sum("weight") if "weight" in columns else pl.len().cast(pl.Float64)
            rows = pl.DataFrame({**columns, "group": groups.ids()})
            sums = rows.group_by("group", "level", maintain_order=True).agg(weight=weight)
            lengths = np.bincount(sums["group"].to_numpy(), minlength=len(groups))
            return as_lists(Groups.of_lengths(lengths), {"weight": sums["weight"]})

        return per_group(kernel, self.rows, {"level": self.level}, pl.List(pl.Struct({"weight": pl.Float64})))


def _members(sample: Sample, column: Column, profile: Profile) -> tuple[list[pl.Expr], Term | None]:
    """Whether a row is in each of the profile's bins, and the levels that need bins of their own."""
    if profile.scale in ORDERED:
        return Ruler(profile, column).members(), None
    value = measure(column, profile.scale)
    new = (~value.is_in(profile.bins["level"].drop_nulls().implode())).fill_null(False)
    kinds = profile.bins.select("kind", "level").rows()
    pools = {"other": new}
    if profile.remembered.height:
        remembered = profile.remembers(pl.lit(0), value)
        pools = {"other": remembered, "new": new & ~remembered}
    members = [pools.get(kind, value.eq_missing(pl.lit(level, pl.String))) for kind, level in kinds]
    return members, None if profile.where("other").any() else LevelWeights(
        sample.rows.among(new), value, name="new_levels"
    )


@rowwise
def stability_band(index: IntoColumn | float) -> pl.Expr:
    """A stability index as a word: `"ok"` below 0.1, `"monitor"` up to 0.25, and `"act"` above that.

    Null stays null.

    Examples
    --------
    >>> pl.DataFrame({"psi": [0.05, 0.25, 0.3]}).select(pm.stability_band("psi")).to_series().to_list()
    ['ok', 'monitor', 'act']
    """

    def band(sample: Sample) -> pl.Expr:
        value = sample.score("index").expr.cast(pl.Float64)
        sample.refuse("index", value < 0, "has a negative value", "A stability index is 0 or more.")
        words = pl.when(value < 0.1).then(pl.lit("ok")).when(value <= 0.25).then(pl.lit("monitor"))
        return words.when(sample.complete).then(pl.lit("act"))

    return Call({"index": index}, band, name="stability_band").per_row()
