"""The flags that commands share, in groups."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from plmetrics.cli.parameters import Flag


def flag(help: str, metavar: str | None = None, *names: str, **more: Any) -> Flag:
    return Flag(help, metavar, names, **more)


def switch(name: str, help: str) -> Flag:
    return flag(help, None, name)


def destination(help: str) -> Flag:
    return flag(help, "FILE", "--output", "-o")


def argument(metavar: str, help: str) -> Flag:
    return Flag(help, metavar, positional=True)


Files = Annotated[list[str], argument("FILE...", "Files, folders, quoted patterns, URLs, or - for stdin.")]

INTERVALS = {
    "ci": flag("Add intervals at this level, such as 0.95.", "LEVEL"),
    "ci_method": flag("How to compute them.", "auto|bootstrap|delong"),
    "resamples": flag("For the bootstrap; 1000 by default.", "N"),
    "seed": flag("For the bootstrap.", "N"),
    "weight_kind": flag("What a weight means.", "sampling|frequency"),
    "cluster": flag("Rows that share these columns are not independent.", "COLUMNS"),
}
WINDOWS = {
    "period": flag("Cover this long up to each slice's end, such as 28d.", "LENGTH"),
    "overall": switch("--overall", "Add a row over all segments."),
}
SHARED = {
    "y_true": flag("The column of actual labels or values.", "COLUMN"),
    "y_score": flag("The column of scores.", "COLUMNS"),
    "y_pred": flag("The column of predictions.", "COLUMNS"),
    "threshold": flag("Positive from this score on: a number, or a column.", "NUMBER"),
    "thresholds": flag("By default, every distinct score.", "NUMBERS", "--thresholds", "--threshold"),
    "pos_label": flag("The positive label, unless it is 1, true or yes.", "LABEL"),
    "lower_is_positive": switch("--lower-is-positive", "Low scores mean the positive class."),
    "labels": flag("Every class, in order.", "LABELS"),
    "average": flag("Over the classes.", "macro|micro|weighted"),
    "zero_division": flag("The value of a rate that is undefined.", "0|1"),
    "normalize": flag("Give shares of this total.", "actual|predicted|all"),
    "metrics": flag("Such as 'f1,fbeta(beta=2)'. See `plmetrics metrics`.", "NAMES"),
    "metric": flag("Such as f1 or 'fbeta(beta=2)'. See `plmetrics metrics`.", "NAME"),
    "baseline": switch("--baseline", "Add each metric of a model that knows nothing."),
    **INTERVALS,
    "p_adjust": flag("The correction for many tests; holm by default.", "holm|bh|none"),
    "columns": flag("The scores and features.", "COLUMNS", "--columns", "--score"),
    "bins": flag("How many bins; 10 by default.", "N"),
    "strategy": flag("Bins of equal width, or of equal size.", "uniform|quantile"),
    "edges": flag("Cut numbers here, not at quantiles.", "NUMBERS"),
    "special": flag("Values with a bin of their own, such as -999.", "NUMBERS"),
    "max_levels": flag("The most bins of a text column; 50 by default.", "N"),
    "weight": flag("Each row's weight.", "COLUMN"),
    "by": flag("Give each segment its own rows.", "COLUMNS"),
    "per": flag("Average the metric over these units, such as series.", "COLUMNS"),
    "time": flag("The column of times.", "COLUMN"),
    "every": flag("The length of a slice of time, such as 1d, 1w or 1mo.", "LENGTH"),
    **WINDOWS,
}
"""The help of options that several tables have. Any other takes its help from its table's docstring."""

RENAMED = {"y_true": "truth", "y_score": "score", "y_pred": "pred", "challengers": "score", "labels": "classes"}
RENAMED |= {"plugins": "plugin", "params": "param", "label_file": "labels", "client": "scheduler"}


def flag_of(option: str) -> str:
    return "--" + RENAMED.get(option, option).replace("_", "-")


Threshold = Annotated[str | None, SHARED["threshold"]]
PosLabel = Annotated[str | None, SHARED["pos_label"]]
By = Annotated[list[str] | None, SHARED["by"]]
Weight = Annotated[str | None, SHARED["weight"]]
Where = Annotated[str | None, flag("Keep the rows that meet this condition in SQL.", "SQL")]


@dataclass(frozen=True)
class Groups:
    weight: Weight = None
    by: By = None
    time: Annotated[str | None, SHARED["time"]] = None
    every: Annotated[str | None, SHARED["every"]] = None


@dataclass(frozen=True)
class Late:
    labels: Annotated[list[str] | None, flag("A file of labels that arrived later.", "FILE")] = None
    on: Annotated[list[str] | None, flag("The id that it shares with the log.", "COLUMNS")] = None
    unlabelled: Annotated[str | None, flag("What a row is that it does not list.", "negative|missing")] = None


@dataclass(frozen=True)
class Rows:
    where: Where = None
    nan_as_missing: Annotated[bool, switch("--nan-as-missing", "Read NaN as a missing value.")] = False


@dataclass(frozen=True)
class Reading:
    input_format: Annotated[str | None, flag("parquet, ipc, csv, tsv, ndjson, json or xlsx.", "NAME")] = None
    separator: Annotated[str | None, flag("Between the fields of a line.", "CHAR")] = None
    decimal: Annotated[str | None, flag("The decimal mark: . or ,", "CHAR")] = None
    encoding: Annotated[str | None, flag("Such as utf-8 or cp1252.", "NAME")] = None
    header_line: Annotated[int | None, flag("The line with the column names, from 1.", "N")] = None
    date_order: Annotated[str | None, flag("How to read a date such as 03/04/2026.", "dmy|mdy")] = None
    time_zone: Annotated[str | None, flag("Such as Europe/Paris, for times with offsets.", "ZONE")] = None
    epoch: Annotated[str | None, flag("The unit of a time column of numbers since 1970.", "s|ms|us|ns")] = None
    sheet: Annotated[str | None, flag("The sheet of a workbook.", "NAME")] = None
    text: Annotated[list[str] | None, flag("Columns to keep as text.", "COLUMNS")] = None


Plugin = Annotated[list[str] | None, flag("A module or .py file that defines your own metrics.", "MODULE")]


@dataclass(frozen=True)
class Batch:
    state_dir: Annotated[str | None, flag("Keep each file's state here, and read only new files.", "DIR")] = None
    workers: Annotated[int | None, flag("Start this many Dask workers on this machine.", "N")] = None
    scheduler: Annotated[str | None, flag("Use this Dask cluster.", "ADDRESS")] = None
    skip_bad_files: Annotated[bool, switch("--skip-bad-files", "List unreadable files and go on.")] = False


@dataclass(frozen=True)
class Output:
    format: Annotated[
        Literal["table", "csv", "json", "markdown"] | None, flag("table (the default), csv, json or markdown.", "NAME")
    ] = None
    output: Annotated[str | None, destination("Write a .csv, .json, .md, .parquet or .xlsx file.")] = None

    @property
    def kind(self) -> str | None:
        """`csv`, `json` or `markdown`, or None for a table, or for a file whose suffix the writer knows."""
        if self.format not in (None, "table"):
            return self.format
        return "markdown" if (self.output or "").lower().endswith((".md", ".markdown")) else None


Plot = Annotated[str | None, flag("Also draw the table, as a .png or .svg file.", "FILE")]
