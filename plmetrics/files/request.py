"""One table of `df.eval` and its arguments, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.labels import is_text
from plmetrics.core.spec import Metric
from plmetrics.files.late_labels import LateLabels
from plmetrics.files.log import Log
from plmetrics.files.names import label_in
from plmetrics.files.options import folded
from plmetrics.tables.catalogue.entry import TABLES, Table, names_in

_AMOUNTS = ("weight", "threshold", "tp", "fp", "fn", "tn")
_KEYS = ("by", "cluster", "per", "query", "split", "model", "id", "group", "grade")


@dataclass(frozen=True)
class Request:
    """`table` names a method of `df.eval`, and `options` are its arguments, with columns given by name."""

    table: str
    options: Mapping[str, Any]

    @property
    def entry(self) -> Table:
        return TABLES[self.table]

    def _metrics(self) -> list[Metric]:
        given = [self.options.get(name) for name in ("metrics", "metric")]
        listed = [one for value in given for one in (value if isinstance(value, list | tuple) else [value])]
        return [one for one in listed if isinstance(one, Metric)]

    def _metric_tasks(self) -> set[str]:
        return {one.definition.task for one in self._metrics()}

    def _in_metrics(self, *options: str) -> list[str]:
        return [name for one in self._metrics() for option in options for name in names_in(one.options.get(option))]

    def _further(self) -> list[str]:
        return [name for one in self._metrics() for name in names_in(one.further)]

    def inputs(self) -> list[str]:
        """The columns in which a missing value leaves a row out."""
        return list(dict.fromkeys([*self.entry.inputs(self.options), *self._further()]))

    def columns(self) -> list[str]:
        """Every column that the table reads."""
        others = [*self.entry.named(self.options, "key"), *self._in_metrics(*_AMOUNTS, "where")]
        return list(dict.fromkeys([*self.inputs(), *others]))

    def reading(self, log: Log) -> Log:
        """The log, told which columns must hold numbers and times, so that it can name a line that does not."""
        entry = self.entry
        numbers = [*entry.named(self.options, "number"), *self._in_metrics(*_AMOUNTS), *self._further()]
        # Where a table takes scores apart, its predictions are labels whatever the threshold.
        cut = self.options.get("threshold") is not None and "y_score" not in entry.roles
        of_labels = set() < self._metric_tasks() <= {"classification", "clustering"}
        if entry.tasks == ("regression",):
            numbers += entry.named(self.options, "truth", "prediction")
        elif cut or ("regression" in entry.tasks and not of_labels):
            numbers += entry.named(self.options, "prediction")
        every = self.options.get("every")
        time = self.options.get("time") if every or log.reading.epoch else None
        inputs = dict.fromkeys(self.inputs())
        if self.options.get("y_true") and (self.options.get("y_pred") is None or cut):
            inputs[self.options["y_true"]] = self.options.get("pos_label")
        keys = [name for role in _KEYS for name in names_in(self.options.get(role)) if name not in inputs]
        return log.reads(
            *self.columns(), numbers=numbers, keys=keys, time=time, every=every, inputs=tuple(inputs.items())
        )

    def late_labels(self, source: tuple[str, ...], on: tuple[str, ...], unlabelled: Any) -> LateLabels:
        """A label file for this table. If that serves several tasks, the options say which this is."""
        tasks, given = self.entry.tasks, self.options
        if given.get("y_true") is None:
            raise WrongValue(f"{opt('label_file')} needs the name of their column.", f"Pass {opt('y_true')}.")
        if unlabelled == "negative" and "binary" in tasks:
            tasks = ("binary",)
        elif "regression" in tasks and self._metric_tasks() == {"regression"}:
            tasks = ("regression",)
        elif "multiclass" in tasks and (given.get("average") or len(given.get("labels") or ()) > 2):
            tasks = ("multiclass",)
        return LateLabels(
            source, on, given["y_true"], unlabelled, tasks[0], given.get("pos_label"), self.predicts_itself()
        )

    def predicts_itself(self) -> bool:
        """Whether a model's column has the name of the truth."""
        outputs = [*self.entry.named(self.options, "prediction"), *names_in(self.options.get("y_score"))]
        return self.options.get("y_true") is not None and folded(self.options["y_true"]) in map(folded, outputs)

    def beside(self, labels: LateLabels | None) -> Request:
        """The request, with the truth where these labels put it."""
        return self if labels is None else Request(self.table, {**self.options, "y_true": labels.column})

    def unlabelled(self) -> Request:
        """What an estimate reads of the rows that it is about."""
        return Request(self.table, {name: value for name, value in self.options.items() if name != "y_true"})

    def calibration(self) -> Request:
        """What it reads of its reference."""
        kept = ("y_true", "y_score", "weight", "pos_label")
        return Request(self.table, {name: value for name, value in self.options.items() if name in kept})

    def fitted(self, schema: pl.Schema) -> dict[str, Any]:
        """The options, with typed labels in the dtype of the truth column."""
        options = dict(self.options)
        if (dtype := schema.get(options.get("y_true", ""))) is None or self.entry.tasks == ("regression",):
            return options
        self._check_labels(dtype, schema)
        if isinstance(dtype, pl.List | pl.Array) and isinstance(dtype.inner, pl.DataType):
            dtype = dtype.inner
        if options.get("pos_label") is not None:
            options["pos_label"] = label_in(dtype, options["pos_label"])
        if options.get("labels") is not None:
            options["labels"] = [label_in(dtype, label) for label in options["labels"]]
        return options

    def _check_labels(self, dtype: pl.DataType, schema: pl.Schema) -> None:
        """Each column of a file is typed alone, so labels that are spelled alike may still differ in dtype."""
        truth = self.options["y_true"]
        if self.options.get("threshold") is not None and "y_score" not in self.options:
            if self.table == "confusion_matrix" and is_text(dtype) and self.options.get("pos_label") is None:
                raise WrongValue(
                    f"Column {col(truth)} holds text.", f"Name the positive class with {opt('pos_label')}."
                )
            return
        for name in names_in(self.options.get("y_pred")):
            kinds = dtype, schema[name]
            if any(kind.is_nested() for kind in kinds):
                continue
            if is_text(kinds[0]) != is_text(kinds[1]) and pl.Null not in kinds and not kinds[1].is_float():
                text, other = (truth, name) if is_text(dtype) else (name, truth)
                raise WrongValue(
                    f"Column {col(text)} is read as text and {other!r} is not, so no label can match.",
                    f"If they spell their classes alike, pass {opt('text', other)}.",
                )

    def nothing_to_measure(self) -> str:
        return f"Every row lacks {' or '.join(self.inputs())}, so there is nothing to measure."

    def left_out(self, table: pl.DataFrame, missing: int) -> list[str]:
        """A note on the rows with a missing input, unless the table counts them."""
        if not missing or "n_missing" in table.columns:
            return []
        return [f"Rows left out for a missing {' or '.join(self.inputs())}: {missing:,}."]

    def keys(self, table: pl.DataFrame) -> int:
        """How many of a result's first columns identify its row."""
        count = len([*names_in(self.options.get("by")), *names_in(self.options.get("time"))])
        count += self.options.get("overall") is True
        # An option in the index stands for the column that it names.
        index = ["model", *self.entry.index, *names_in([self.options.get(name) for name in self.entry.index])]
        while count < table.width and table.columns[count] in index:
            count += 1
        return count + (self.options.get("long") is True)
