"""The commands `reference`, `sql`, `metrics` and `demo`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

from plmetrics.cli import flags as f
from plmetrics.cli import parsing
from plmetrics.cli.app import command
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.urls import is_url, location

MAX_TABLES = 50


@command
def reference(
    files: f.Files,
    *,
    columns: Annotated[list[str], f.SHARED["columns"]],
    bins: Annotated[int | None, f.SHARED["bins"]] = None,
    edges: Annotated[list[str] | None, f.SHARED["edges"]] = None,
    special: Annotated[list[str] | None, f.SHARED["special"]] = None,
    max_levels: Annotated[int | None, f.SHARED["max_levels"]] = None,
    weight: f.Weight = None,
    by: f.By = None,
    rows: f.Rows,
    output: Annotated[str | None, f.destination("Where to save it; stdout by default.")] = None,
    reading: f.Reading,
) -> None:
    """Freeze the bins and shares of some columns as JSON, for `stability`.

    Example:
      plmetrics reference log.csv --columns p,age --output launch.json
    """
    from plmetrics.cli import printing
    from plmetrics.files.writing import check_destination, refuse_overwriting
    from plmetrics.namespace import Eval

    if output is not None:
        check_destination(output, kind="json")
        refuse_overwriting(output, files)
    names, keys, notes = parsing.items(columns), parsing.keys(by), list[str]()
    cuts = {"edges": parsing.numbers("edges", edges), "special": parsing.numbers("special", special)}
    given = {"bins": bins, "max_levels": max_levels, "weight": weight, "by": keys or None, **cuts}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    with printing.progress():
        log = parsing.log(files, reading, **vars(rows)).reads(*keys, *names, numbers=[weight], keys=keys)
        made = log.run(lambda frame: Eval(frame).reference(names, **options), notes)
    if not made.n:
        raise WrongValue(
            f"{', '.join(files)} gives no rows for the reference.", f"Check the file and any {opt('where')}."
        )
    if output is None:
        with printing.to_stdout():
            sys.stdout.buffer.write(made.to_json().encode())
    else:
        made.save(output)
    printing.tell(notes)


@command
def sql(
    query: Annotated[str, f.argument("QUERY", "One SELECT.")],
    tables: Annotated[list[str] | None, f.argument("[NAME=]FILE...", "Without a NAME, the table is `log`.")] = None,
    *,
    param: Annotated[
        list[str] | None, f.flag("A value for :NAME. Put a number in quotes to keep it text.", "NAME=VALUE")
    ] = None,
    reference: Annotated[list[str] | None, f.flag("A saved reference, for reference => 'NAME'.", "NAME=FILE")] = None,
    allow_file_reads: Annotated[bool, f.switch("--allow-file-reads", "Let the query call read_parquet.")] = False,
    dialect: Annotated[str | None, f.flag("Read it as duckdb, postgres, spark, bigquery or snowflake.", "NAME")] = None,
    plugin: f.Plugin = None,
    output: f.Output,
    reading: f.Reading,
) -> None:
    """Run a query in which every metric is an aggregate function.

    Example:
      plmetrics sql "SELECT segment, roc_auc(label, p) FROM log GROUP BY 1" \\
        log=log.csv
    """
    from plmetrics.cli import evaluation, printing

    parsing.plugins(plugin)
    files: dict[str, list[str]] = {}
    for item in tables or ():
        found = re.fullmatch(r"([A-Za-z_]\w*)=(.+)", item, re.DOTALL)
        files.setdefault(found[1] if found else "log", []).append(found[2] if found else item)
    if len(files) > MAX_TABLES:
        raise WrongValue(
            f"A query takes up to {MAX_TABLES} tables.", 'Give many files one name, as in log="*.parquet".'
        )
    logs = {name: parsing.log(paths, reading) for name, paths in files.items()}
    saved = parsing.pairs("reference", reference)
    values = {name: parsing.parameter(text) for name, text in parsing.pairs("param", param).items()}
    inputs = [path for paths in files.values() for path in paths] + list(saved.values())
    printing.deliver(
        lambda _: evaluation.queried(query, logs, values, saved, allow_file_reads, dialect), output, inputs
    )


@command
def metrics(
    names: Annotated[list[str] | None, f.argument("[NAME]...", "Show these in full.")] = None,
    *,
    plugin: f.Plugin = None,
    output: f.Output,
) -> None:
    """List the metrics.

    Example:
      plmetrics metrics fbeta roc_auc
    """
    import polars as pl

    from plmetrics.cli import printing
    from plmetrics.cli.evaluation import Answer
    from plmetrics.core.registry import REGISTRY, lookup

    parsing.plugins(plugin)
    table = pl.DataFrame(
        {
            "name": metric.name,
            "task": metric.task,
            "better": metric.direction,
            "min": float(metric.bounds[0]),
            "max": float(metric.bounds[1]),
            "options": " ".join(metric.options),
            "description": " ".join(metric.doc.split("\n\n")[0].split()),
        }
        for metric in [*map(lookup, parsing.items(names))] or sorted(REGISTRY.values(), key=lambda one: one.task)
    )
    if not names and output.output is None and output.kind is None:
        table = table.select("name", "task", "better", "description")
    printing.deliver(lambda _: Answer(table, 1), output)


@command
def demo(
    folder: Annotated[str, f.flag("Where to write its files; plmetrics-demo by default.", "DIR")] = "plmetrics-demo",
    rows: Annotated[int, f.flag("Rows in the log, from 1000.", "N", bounds=(1_000, 50_000_000))] = 120_000,
    seed: Annotated[int, f.flag("The same seed gives the same log.", "N", bounds=(0, None))] = 0,
) -> None:
    """Make a log that decays, catch it, and write a report.

    Example:
      plmetrics demo --folder demo
    """
    from plmetrics.cli.demo import show_demo

    if is_url(folder := location(folder)):
        raise WrongValue("The demo writes to a folder on this machine, not to a URL.", "Give it a path.")
    show_demo(Path(folder), rows, seed)
