"""The commands `sql`, `metrics` and `demo`."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from plmetrics.cli import flags as f
from plmetrics.cli.app import command
from plmetrics.core.errors import WrongValue


@command
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT.")],
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=]FILE...", help="Files without a NAME are the table `log`.", show_default=False),
    ] = None,
    *,
    param: Annotated[
        list[str] | None, f.flag("A value for :NAME. Put a number in quotes to keep it text.", "NAME=VALUE")
    ] = None,
    reference: Annotated[list[str] | None, f.flag("A saved reference, for reference => 'NAME'.", "NAME=FILE")] = None,
    allow_file_reads: Annotated[bool, f.switch("--allow-file-reads", "Let the query call read_parquet.")] = False,
    plugin: f.Plugin = None,
    output: f.Output,
    reading: f.Reading,
) -> None:
    """Run a query in which every metric is an aggregate function.

    Example:
      plmetrics sql "SELECT segment, roc_auc(label, p) FROM log GROUP BY 1" \\
        log=predictions.parquet
    """
    from plmetrics.cli import parsing, printing
    from plmetrics.cli.query import run

    parsing.plugins(plugin)
    logs, saved = parsing.tables(tables, reading), parsing.pairs("reference", reference)
    values = {name: parsing.parameter(text) for name, text in parsing.pairs("param", param).items()}
    inputs = [path for log in logs.values() for path in log.source] + list(saved.values())
    printing.deliver(lambda _: run(query, logs, values, saved, allow_file_reads), output, inputs)


@command
def metrics(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Show these in full.", show_default=False)
    ] = None,
    *,
    plugin: f.Plugin = None,
    output: f.Output,
) -> None:
    """List the metrics.

    Example:
      plmetrics metrics fbeta roc_auc
    """
    from plmetrics.cli import parsing, printing
    from plmetrics.cli.answers import Answer
    from plmetrics.cli.metric_list import catalogue

    parsing.plugins(plugin)
    table = catalogue(parsing.items(names))
    if not names and output.output is None and output.kind is None:
        table = table.select("name", "task", "better", "description")
    printing.deliver(lambda _: Answer(table, 1), output)


@command
def demo(
    folder: Annotated[Path, f.flag("Where to write its files; plmetrics-demo by default.", "DIR")] = Path(
        "plmetrics-demo"
    ),
    rows: Annotated[int, f.flag("Rows in the log.", "N", min=1_000, max=50_000_000)] = 120_000,
    seed: Annotated[int, f.flag("The same seed gives the same log.", "N", min=0)] = 0,
) -> None:
    """Make a log that decays, catch it, and write a report.

    Example:
      plmetrics demo --folder demo
    """
    from plmetrics.cli import demo as job
    from plmetrics.cli import printing
    from plmetrics.present.terminal import plain, show
    from plmetrics.present.verdicts import show_verdict

    def say(text: str) -> None:
        print(textwrap.fill(plain(text), 80, break_long_words=False, break_on_hyphens=False))

    try:
        job.refuse_other_rules(folder)
        result = job.run(folder, rows=rows, seed=seed)
        checked = job.monitor(folder)
    except OSError as error:
        raise WrongValue(f"Cannot write in {folder}: {error.strerror or error}.", "Pass another --folder.") from None
    with printing.to_stdout():
        print(plain(f"Wrote {result.rows:,} predictions to {result.path}."))
        print(f"Stability compares each week's scores with the segment's first {job.HEALTHY_WEEKS} weeks.\n")
        show(result.weekly, sys.stdout, keys=2)
        print()
        say(f"Checked the latest week by the rules in {checked.rules}.")
        verdict = checked.verdict
        show_verdict(verdict.summary, verdict.reasons, verdict.notes, verdict.findings, sys.stdout)
        print()
        say(f"Wrote {checked.report}. Open it in a browser." if checked.report else f"No report. {checked.lacking}")
