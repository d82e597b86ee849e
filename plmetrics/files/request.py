"""One table of `df.eval` and its arguments, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.labels import is_text
from plmetrics.core.spec import Metric
from plmetrics.files.log import Log
from plmetrics.files.names import label_in

_PREDICTIONS = ("y_pred", "baseline", "challengers")
_NUMBERS = ("y_score", "weight", "threshold")
_AMOUNTS = ("weight", "threshold", "tp", "fp", "fn", "tn")
_ROW_NAMES = ("model", "metric", "actual", "predicted", "label", "threshold", "column", "bin")


@dataclass(frozen=True)
class Request:
    """`table` names a method of `df.eval`, and `options` are its arguments, with columns given by name."""

    table: str
    options: Mapping[str, Any]

    def _named(self, *roles: str) -> list[str]:
        return [name for role in roles for name in _names(self.options.get(role))]

    def _in_metrics(self, *roles: str) -> list[str]:
        given = self.options.get("metrics")
        metrics = [one for one in (given if isinstance(given, list | tuple) else [given]) if isinstance(one, Metric)]
        return [name for one in metrics for role in roles for name in _names(one.options.get(role))]

    def inputs(self) -> list[str]:
        """The columns in which a missing value leaves a row out."""
        return list(dict.fromkeys(self._named("y_true", *_PREDICTIONS, *_NUMBERS)))

    def columns(self) -> list[str]:
        """Every column that the table reads."""
        others = [*self._named("by", "time", "cluster", "columns"), *self._in_metrics(*_AMOUNTS, "where")]
        return list(dict.fromkeys([*self.inputs(), *others]))

    def reading(self, log: Log) -> Log:
        """The log, told which columns must hold numbers and times, so that it can name a line that does not."""
        numbers = [*self._named(*_NUMBERS), *self._in_metrics(*_AMOUNTS)]
        if self.table == "regression":
            numbers += self._named("y_true", "y_pred")
        elif self.table == "confusion_matrix" and self.options.get("threshold") is not None:
            numbers += self._named("y_pred")
        elif self.table == "compare" and not self._compares_labels():
            numbers += self._named(*_PREDICTIONS)
        time = self.options.get("time") if self.options.get("every") else None
        return log.reads(*self.columns(), numbers=numbers, time=time)

    def _compares_labels(self) -> bool:
        tasks = {one.definition.task for one in self.options.get("metrics") or () if isinstance(one, Metric)}
        return bool(tasks) and tasks <= {"classification", "clustering"} and self.options.get("threshold") is None

    def fitted(self, schema: pl.Schema) -> dict[str, Any]:
        """The options, with typed labels in the dtype of the truth column."""
        options = dict(self.options)
        dtype = schema.get(options.get("y_true", ""))
        if dtype is not None and self.table != "regression":
            self._check_labels(dtype, schema)
        if dtype is not None and options.get("pos_label") is not None:
            options["pos_label"] = label_in(dtype, options["pos_label"])
        if dtype is not None and options.get("labels") is not None:
            options["labels"] = [label_in(dtype, label) for label in options["labels"]]
        return options

    def _check_labels(self, dtype: pl.DataType, schema: pl.Schema) -> None:
        """Each column of a file is typed alone, so labels that are spelled alike may still differ in dtype."""
        truth = self.options["y_true"]
        if self.options.get("threshold") is not None and not self._named("y_score"):
            if self.table == "confusion_matrix" and is_text(dtype) and self.options.get("pos_label") is None:
                raise WrongValue(
                    f"Column {col(truth)} holds text.", f"Name the positive class with {opt('pos_label')}."
                )
            return
        for name in self._named("y_pred"):
            kinds = dtype, schema[name]
            if is_text(kinds[0]) != is_text(kinds[1]) and pl.Null not in kinds and not kinds[1].is_float():
                text, other = (truth, name) if is_text(dtype) else (name, truth)
                raise WrongValue(
                    f"Column {col(text)} is read as text and {other!r} is not, so no label can match.",
                    f'If they spell their classes alike, pass text="{other}".',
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
        count = len(self._named("by", "time"))
        while count < table.width and table.columns[count] in _ROW_NAMES:
            count += 1
        return count


def _names(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _names(item)
