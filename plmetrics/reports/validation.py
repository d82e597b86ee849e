"""The validation form of a report: discrimination, calibration, stability and fairness, on a page that can be filed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongType, WrongValue, opt
from plmetrics.core.labels import Label
from plmetrics.core.plan import collect
from plmetrics.core.registry import BOUNDS
from plmetrics.core.sources import as_frame
from plmetrics.core.spec import built_in
from plmetrics.drift.reference import Reference
from plmetrics.files.finding import saved_reference
from plmetrics.files.log import Log, flagged
from plmetrics.files.model import Model
from plmetrics.files.names import as_typed
from plmetrics.monitor.charts import SLICE, Chart, Recent
from plmetrics.monitor.wording import instant, listing, number, segment_name, share, short
from plmetrics.namespace import Eval
from plmetrics.present.page import Block, Table
from plmetrics.present.rounding import p_values
from plmetrics.reports import facts
from plmetrics.reports.saving import figure
from plmetrics.tables.catalogue.entry import names_in

DISCRIMINATION = ("roc_auc", "gini", "ks")
Part: TypeAlias = tuple[list[Block], list[str]]
"""The blocks of a section, and sentences for the summary."""

_IN_REFERENCE = "__reference"
_MOST_ROWS = 400
_SIZES = {"n": "rows", "n_positive": "positives", "n_reference": "reference rows", "weight_sum": "sum of weights"}


@dataclass(frozen=True)
class Validation:
    """The options that only this form has. `reference` is paths, a frame or a `Reference`."""

    grade: str | None = None
    edges: Sequence[float] | None = None
    group: str | Sequence[str] | None = None
    reference_group: Label | None = None
    columns: str | Sequence[str] | None = None
    reference: Any = None
    reference_where: str | None = None

    def __post_init__(self) -> None:
        for name in ("grade", "group", "columns", "reference_where"):
            value = getattr(self, name)
            several = name in ("group", "columns") and isinstance(value, list | tuple)
            if not all(isinstance(one, str | None) for one in (value if several else [value])):
                raise WrongType(f"A report takes {opt(name)} as text, not as {type(value).__name__}.")
        if self.reference_group is not None and len(self.groups) != 1:
            raise WrongValue(f"{opt('reference_group')} needs exactly one column in {opt('group')}.")

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(names_in(self.group)))

    @property
    def keys(self) -> list[str]:
        return [*names_in(self.grade), *self.groups]

    @property
    def read(self) -> list[str]:
        return [*self.keys, *names_in(self.columns)]

    @property
    def paths(self) -> list[str]:
        places = self.reference if isinstance(self.reference, list | tuple) else [self.reference]
        return [os.fspath(one) for one in places if isinstance(one, str | os.PathLike) and one != "first"]

    def settings(self) -> dict[str, Any]:
        """In full, as the page is filed. Its section on stability names any other reference."""
        lists = {name: ", ".join(map(str, one)) for name, one in vars(self).items() if isinstance(one, list | tuple)}
        return {**vars(self), **lists, "reference": facts.file_names(self.paths) or None}


@dataclass(frozen=True)
class Review:
    """Each public method gives one `Part`."""

    rows: pl.LazyFrame
    log: Log | None
    model: Model
    asked: Validation
    level: float
    notes: list[str]
    """On the files that are read."""

    @property
    def _inputs(self) -> dict[str, Any]:
        return self.model.only("y_true", "y_score", "pos_label", "weight")

    def calibration(self) -> Part:
        if not self.model.gives_probabilities(self.rows):
            return _skipped("Calibration", "the scores are not probabilities of the positive class")
        grade, edges, alpha = self.asked.grade, self.asked.edges, 1 - self.level
        binning: dict[str, Any] = {"grade": grade, "edges": edges}
        binning |= {"strategy": "quantile"} if grade is None and edges is None else {}
        table, whole = (
            collect(Eval(self.rows).calibration(**self._inputs, **how, ci=self.level)) for how in (binning, {"bins": 1})
        )
        table, unit = table.sort("predicted_mean", maintain_order=True), "bin" if grade is None else "grade"
        key = (
            pl.col("grade") if grade else pl.format("{} to {}", *(pl.col(e).round_sig_figs(4) for e in ("low", "high")))
        )
        shown = table.select(key.alias(unit), pl.exclude("grade", "bin", "low", "high"))
        shown = shown.with_columns(prediction=pl.when(pl.col("p_value") < alpha).then(pl.lit("too low")))
        failed = [short(one) for one in shown.filter(pl.col("p_value") < alpha)[unit]]
        overall = whole.row(0, named=True)
        lines = [
            f"The mean prediction is {share(overall['predicted_mean'])}, and the observed rate "
            f"{share(overall['observed_rate'])}. At the {alpha * 100:g}% level, Jeffreys' test finds the prediction "
            f"too low in {len(failed):,} of {table.height:,} {unit}s{f': {listing(failed)}' * bool(failed)}."
        ]
        tests = [("Jeffreys, on all rows", None, "one-sided: the rate is above the prediction", overall["p_value"])]
        unweighted = "weight" not in self.model.options
        tests += self._tests() if unweighted else []
        rejected = [f"{name} (p = {p_values([p])[0]})" for name, _, _, p in tests if p is not None and p < alpha]
        lines.append(
            f"Calibration as a whole is rejected by {'; '.join(rejected)}."
            if rejected
            else "No test of calibration as a whole rejects it. With few positives, that is weak evidence."
        )
        schema = {"test": pl.String, "statistic": pl.Float64, "basis": pl.String, "p_value": pl.Float64}
        what = f"grade in {short(grade)}" if grade else "decile of the score" if edges is None else "range of the score"
        return [
            f"Each {what}, in the order of its mean prediction. The interval and the one-sided p-value are Jeffreys'. "
            "They take rows to be independent, and are not corrected for the number of tests.",
            Table(shown.rename(_SIZES, strict=False), "`plmetrics calibration` lists them all.", _MOST_ROWS),
            Table(pl.DataFrame(tests, schema, orient="row")),
            "The tests of Spiegelhalter and of Hosmer and Lemeshow count rows, so weights leave them out."
            * (not unweighted),
            [figure(Chart(f"Calibration by {unit}", "", "calibration", table.head(_MOST_ROWS)).weighted(self.model))],
        ], lines

    def _tests(self) -> list[tuple[str, Any, str, Any]]:
        names = ["spiegelhalter_z", "spiegelhalter_p", "hosmer_lemeshow", "hosmer_lemeshow_p"]
        found = collect(Eval(self.rows).binary(**self._inputs, metrics=list(map(built_in, names))))
        z, z_p, statistic, p = found.select(names).row(0)
        bins = collect(Eval(self.rows).calibration(**self._inputs, strategy="quantile"))
        certain = pl.col("predicted_mean").is_in([0.0, 1.0]) & (pl.col("predicted_mean") == pl.col("observed_rate"))
        df = bins.filter(~certain).height
        basis = f"deciles; {df} degrees of freedom, as for a model that was not fitted on these rows"
        return [("Spiegelhalter", z, "two-sided, normal", z_p), ("Hosmer-Lemeshow", statistic, basis, p)]

    def fairness(self, cut: float | str | None) -> Part:
        given = self.model.options
        if not self.asked.groups:
            return _skipped("Fairness", "no column of groups is named")
        if cut is None and "y_pred" not in given:
            return _skipped("Fairness", "these scores need a threshold")
        options = self.model.only("y_true", "pos_label", "weight")
        if "y_pred" in given:
            options["y_pred"] = given["y_pred"]
        else:
            options |= {"y_pred": given["y_score"], "threshold": cut, **self.model.only("lower_is_positive")}
        decision = f"the labels in {short(given['y_pred'])}" if "y_pred" in given else f"the threshold {short(cut)}"
        options |= {"reference_group": self.asked.reference_group, "ci": self.level}
        blocks: list[Block] = [
            f"Rows are selected by {decision}. Each group is compared with the reference group, with "
            f"{self.level * 100:g}% intervals that are not corrected for the number of comparisons."
        ]
        lines = []
        for name in self.asked.groups:
            table = collect(Eval(self.rows).fairness(**options, group=named(name).alias("group")))
            if not (selected := table.filter(metric="selection_rate")["value"]).sum() or selected.min() == 1:
                return _skipped("Fairness", f"{'every' if selected.sum() else 'no'} row is selected by {decision}")
            bases = table.filter("is_reference")["group"]
            base = segment_name([name], (bases[0],)) if len(bases) else f"no group, as {short(name)} is always missing"
            others = table.filter(~pl.col("is_reference")).drop_nulls("difference")
            clear = others.filter((pl.col("difference_low") > 0) | (pl.col("difference_high") < 0))
            line = f"Against {base}, {clear.height:,} of {others.height:,} differences are clear of 0."
            if clear.height:
                top = clear.sort(pl.col("difference").abs(), maintain_order=True).row(-1, named=True)
                line += (
                    f" The largest is {top['metric']} for {segment_name([name], (top['group'],))}: "
                    + "{} ({} to {}).".format(*(number(top[f"difference{end}"]) for end in BOUNDS.values()))
                )
            lines.append(line)
            chart = Chart(f"Differences by {short(name)}", "", "fairness", table, width=230, height=None)
            blocks += [
                f"By {short(name)}, against {base}.",
                Table(
                    table.drop("n_missing", "is_reference").rename(_SIZES, strict=False),
                    "`plmetrics fairness` lists them all.",
                    _MOST_ROWS,
                ),
                [figure(chart.weighted(self.model))],
            ]
        return blocks, lines

    def stability(self, recent: Recent | None) -> Part:
        log, asked, where, given = self.log, self.asked, self.asked.reference_where, self.model.options
        columns = list(dict.fromkeys(names_in([given["y_score"], asked.grade, asked.columns])))
        read = [*columns, *names_in(given.get("weight"))]
        saved = asked.reference if isinstance(asked.reference, Reference) else None
        saved = saved_reference(asked.paths) if asked.paths else saved
        source = facts.file_names(asked.paths) if asked.paths else "the given reference"
        first = isinstance(asked.reference, str | list) and list(names_in(asked.reference)) == ["first"]
        if where is not None and (saved or first):
            raise WrongValue(f"{opt('reference_where')} picks rows, which this reference does not have.")

        def mark(rows: pl.LazyFrame) -> pl.LazyFrame:
            return flagged(rows, where or "", _IN_REFERENCE, "reference_where")

        def against(other: pl.LazyFrame | Reference) -> Part:
            what = source + (f", where {where}" if where else "")
            return self._drift(columns, self.rows, other, what, recent)

        if saved:
            return against(saved)
        if asked.paths:
            files = Log(tuple(asked.paths), where=where, nan_as_missing=bool(log and log.nan_as_missing))
            files = replace(files, reading=replace(log.reading, numbers=(), times=(), keys=())) if log else files
            numbers = [given["y_score"], given.get("weight")]
            return files.reads(*read, numbers=numbers, keys=list(names_in(asked.grade))).run(against, self.notes)
        if asked.reference is not None and not first:
            other = as_typed(as_frame(asked.reference).lazy(), read, "The reference")
            return against(other if where is None else mark(other).filter(_IN_REFERENCE))
        if where is not None:
            what = f"the rows where {where}, which the other sections include"
            marked, picked = mark(self.rows), pl.col(_IN_REFERENCE).fill_null(False)
            return self._drift(columns, marked.filter(~picked), marked.filter(picked), what, recent)
        if not recent or recent.count < 2:
            return _skipped("Stability", "there is neither a reference nor a second slice of time")
        earliest = recent.start == pl.lit(recent.starts.slice(-1)).first()
        what = f"the slice that starts {instant(recent.starts[-1])}"
        return self._drift(columns, recent.rows.filter(~earliest), recent.rows.filter(earliest), what, recent)

    def _drift(
        self,
        columns: list[str],
        rows: pl.LazyFrame,
        reference: pl.LazyFrame | Reference,
        what: str,
        recent: Recent | None,
    ) -> Part:
        options = {"reference": reference, **self.model.only("weight")}
        table = collect(Eval(rows).stability(columns, **options)).drop_nulls("stability_index")
        if table.is_empty():
            return _skipped("Stability", f"there are no rows to compare with the reference, or none in it ({what})")
        table = table.sort("stability_index", descending=True, maintain_order=True)
        top = table.row(0, named=True)
        line = (
            f"The highest stability index is {number(top['stability_index'])}, of {short(top['column'])}, which is in "
            f"the band '{top['band']}'."
        )
        blocks: list[Block] = [
            f"{'All' if rows is self.rows else 'The other'} rows against {what}. "
            "The index (PSI) is 'ok' below 0.1, and 'act' above 0.25.",
            Table(table.drop("expected_index").rename(_SIZES, strict=False), most=_MOST_ROWS),
        ]
        if recent and recent.count > 1:
            shown = rows.filter(recent.start.is_in(recent.starts.implode()))
            slices = collect(Eval(shown).stability(columns, time=recent.start, **options))
            if (known := slices.drop_nulls("stability_index").sort(SLICE, "stability_index")).height:
                last = known.row(-1, named=True)
                line += (
                    f" In the latest slice it is {number(last['stability_index'])}, of {short(last['column'])} "
                    f"('{last['band']}')."
                )
            chart = Chart("Stability over time", "", "stability", slices, time=SLICE)
            blocks.append([figure(chart.weighted(self.model).timed(recent))])
        return blocks, [line]


def _skipped(title: str, why: str) -> Part:
    """A filed page must not pass over a section in silence."""
    return [f"Not assessed: {why}."], [f"{title} is not assessed: {why}."]
