"""The commands `check` and `init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from plmetrics.cli import flags as f
from plmetrics.cli.app import command


@command
def check(
    rules: Annotated[str, typer.Argument(metavar="RULES.toml", help="`plmetrics init` writes one.")],
    *,
    report: Annotated[str | None, f.flag("Write the verdict and its charts as one HTML file.", "FILE")] = None,
    as_of: Annotated[str | None, f.flag("The present, such as 2026-03-02. Later rows are left out.", "TIME")] = None,
    plugin: f.Plugin = None,
    output: f.Output,
) -> None:
    """Judge a log's latest slice by the rules in a file.

    The exit code is 0 for a pass, 1 if degraded, 2 for an error, and 3 for not enough data.

    Example:
      plmetrics check monitor.toml --report report.html
    """
    from plmetrics.cli import printing
    from plmetrics.core.saving import replacing
    from plmetrics.files import writing
    from plmetrics.present.verdicts import show_verdict
    from plmetrics.reports.check import checked

    kind = output.kind
    if output.output is not None:
        writing.check_destination(output.output, kind=kind)
    with printing.progress():
        verdict = checked(rules, report, as_of, plugin or (), output.output)
    if output.output is not None and output.output.lower().endswith(".json"):
        with replacing(output.output) as file:
            file.write(verdict.to_json().encode())
    elif output.output is not None:
        writing.write(verdict.findings, output.output, kind=kind)
    with printing.to_stdout():
        if kind is None or output.output is not None:
            show_verdict(verdict.summary, verdict.reasons, verdict.notes, verdict.findings, sys.stdout)
        elif kind == "json":
            sys.stdout.write(verdict.to_json())
        else:
            writing.dump(verdict.findings, sys.stdout.buffer, "csv")
            printing.tell([verdict.summary, *verdict.notes])
    raise typer.Exit(verdict.exit_code)


@command
def init(
    files: f.Files,
    *,
    truth: Annotated[str | None, f.flag("The column of actual labels or values.", "COLUMN")] = None,
    score: Annotated[
        list[str] | None, f.flag("The model's column, or one for each class.", "COLUMNS", "--score", "--pred")
    ] = None,
    task: Annotated[str | None, f.flag("By default, what the columns suggest.", "binary|multiclass|regression")] = None,
    pos_label: Annotated[str | None, f.flag("The positive label, unless it is 1, true or yes.", "LABEL")] = None,
    groups: f.Groups,
    output: Annotated[
        str, f.flag("Where to write it; monitor.toml by default.", "FILE", "--output", "-o")
    ] = "monitor.toml",
    reading: f.Reading,
) -> None:
    """Write a commented rule file for a log, to start from.

    Example:
      plmetrics init log.parquet --truth label --score p --by segment
    """
    from plmetrics.cli import parsing, printing
    from plmetrics.monitor.starter import write_starter

    given = {**vars(groups), "truth": truth, "score": parsing.items(score), "task": task, "pos_label": pos_label}
    given["by"] = parsing.items(groups.by)
    with printing.progress():
        notes = write_starter(
            parsing.log(files, f.Rows(), reading), {k: v for k, v in given.items() if v}, Path(output)
        )
    printing.tell([*notes, f"Wrote {output}. Read it, and then run: plmetrics check {output}"])
