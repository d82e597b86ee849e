"""The commands on one model in a log: `check`, `backtest`, `init` and `report`."""

import sys
from typing import Annotated

import click

from plmetrics.cli import flags as f
from plmetrics.cli import parsing
from plmetrics.cli.app import command
from plmetrics.tables.catalogue.entry import ANY_TASK

Task = Annotated[str | None, f.flag("By default, what the columns suggest.", "|".join(ANY_TASK))]


@command
def check(
    rules: Annotated[str, f.argument("RULES.toml", "`plmetrics init` writes one.")],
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
    from plmetrics.files import writing
    from plmetrics.present.verdicts import as_markdown, show_verdict
    from plmetrics.reports.check import checked

    kind = output.kind
    if output.output is not None:
        writing.check_destination(output.output, kind=kind)
    with printing.progress():
        verdict = checked(rules, report, as_of, plugin or (), output.output)
    if output.output is not None and output.output.lower().endswith(".json"):
        writing.write_text(verdict.to_json(), output.output)
    elif output.output is not None and kind == "markdown":
        writing.write_text(as_markdown(verdict), output.output)
    elif output.output is not None:
        writing.write(verdict.findings, output.output, kind=kind)
    with printing.to_stdout():
        if kind is None or output.output is not None:
            show_verdict(verdict, sys.stdout)
        elif kind == "markdown":
            writing.dump_text(as_markdown(verdict), sys.stdout.buffer)
        elif kind == "json":
            sys.stdout.write(verdict.to_json())
        else:
            writing.dump(verdict.findings, sys.stdout.buffer, "csv")
            printing.tell([verdict.summary, *verdict.notes])
    click.get_current_context().exit(verdict.exit_code)


@command
def backtest(
    rules: Annotated[str, f.argument("RULES.toml", "`plmetrics init` writes one.")],
    *,
    start: Annotated[str | None, f.flag("Leave out the slices that end before this.", "TIME")] = None,
    end: Annotated[str | None, f.flag("And those that end after this.", "TIME")] = None,
    plugin: f.Plugin = None,
    plot: f.Plot = None,
    output: f.Output,
) -> None:
    """Show what the rules would have said at the end of each past slice.

    The exit code is 0 whatever they said.

    Example:
      plmetrics backtest monitor.toml --plot history.png
    """
    from plmetrics.cli import printing
    from plmetrics.cli.evaluation import Answer
    from plmetrics.plot import backtest as chart
    from plmetrics.reports.backtest import backtested

    def job(_: object) -> Answer:
        table, notes = backtested(rules, start, end, plugin or (), [*filter(None, [output.output, plot])])
        return Answer(table, 1, notes)

    printing.deliver(job, output, plot=plot, chart=lambda answer: chart(answer.table))


@command
def init(
    files: f.Files,
    *,
    truth: Annotated[str | None, f.SHARED["y_true"]] = None,
    score: Annotated[
        list[str] | None, f.flag("The model's column, or one for each class.", "COLUMNS", "--score", "--pred")
    ] = None,
    task: Task = None,
    pos_label: f.PosLabel = None,
    lower_is_positive: Annotated[bool, f.SHARED["lower_is_positive"]] = False,
    groups: f.Groups,
    label_delay: Annotated[str | None, f.flag("How long labels take to arrive, such as 2w.", "LENGTH")] = None,
    output: Annotated[str, f.destination("Where to write it; monitor.toml by default.")] = "monitor.toml",
    where: f.Where = None,
    late: f.Late,
    reading: f.Reading,
) -> None:
    """Write a commented rule file for a log, to start from.

    Example:
      plmetrics init log.parquet --truth label --score p --by segment
    """
    from plmetrics.cli import printing
    from plmetrics.files.request import Request
    from plmetrics.monitor.starter import write_starter

    given = {**vars(groups), "truth": truth, "score": parsing.items(score), "task": task, "pos_label": pos_label}
    given |= {"by": parsing.keys(groups.by), "lower_is_positive": lower_is_positive, "label_delay": label_delay}
    model = {"y_true": truth or "label", "y_score": given["score"], "pos_label": pos_label}
    labels = parsing.late_labels(late, Request(task if task in ANY_TASK else "binary", model))
    given |= {"truth": labels.column} if labels else {}
    log = parsing.log(files, reading, labels=labels, where=where)
    with printing.progress():
        notes = write_starter(log, {k: v for k, v in given.items() if v}, output)
    printing.tell([*notes, f"Wrote {output}. Read it, and then run: plmetrics check {output}"])


@command
def report(
    files: f.Files,
    *,
    truth: Annotated[str, f.SHARED["y_true"]],
    score: Annotated[list[str] | None, f.flag("The column of scores, or one for each class.", "COLUMNS")] = None,
    pred: Annotated[str | None, f.flag("The column of predictions.", "COLUMN")] = None,
    task: Task = None,
    threshold: f.Threshold = None,
    pos_label: f.PosLabel = None,
    lower_is_positive: Annotated[bool, f.SHARED["lower_is_positive"]] = False,
    classes: Annotated[list[str] | None, f.SHARED["labels"]] = None,
    groups: f.Groups,
    ci: Annotated[float, f.flag("The level of the intervals; 0.95 by default.", "LEVEL")] = 0.95,
    title: Annotated[str | None, f.flag("The page's heading.", "TEXT")] = None,
    form: Annotated[str, f.flag("A validation is a page to be filed.", "evaluation|validation")] = "evaluation",
    grade: Annotated[str | None, f.flag("Validation: the column of rating grades.", "COLUMN")] = None,
    edges: Annotated[list[str] | None, f.flag("Validation: or probabilities to cut at.", "NUMBERS")] = None,
    group: Annotated[list[str] | None, f.flag("Validation: the groups, for fairness.", "COLUMNS")] = None,
    reference_group: Annotated[str | None, f.flag("Validation: by default the largest.", "LABEL")] = None,
    columns: Annotated[list[str] | None, f.flag("Validation: features, for stability.", "COLUMNS")] = None,
    reference: Annotated[list[str] | None, f.flag("Validation: rows or a saved reference.", "FILE")] = None,
    reference_where: Annotated[str | None, f.flag("Validation: what picks the reference rows.", "SQL")] = None,
    output: Annotated[str, f.destination("Where to write it; report.html by default.")] = "report.html",
    rows: f.Rows,
    late: f.Late,
    reading: f.Reading,
) -> None:
    """Write a model's figures and charts as one HTML file.

    Example:
      plmetrics report log.parquet --truth label --score p --by segment
    """
    from plmetrics.cli import printing
    from plmetrics.files.request import Request
    from plmetrics.reports.one_off import write_report
    from plmetrics.reports.validation import Validation

    given = {**vars(groups), "by": parsing.items(groups.by), "labels": parsing.items(classes) or None}
    given |= {"y_true": truth, "y_score": parsing.items(score), "y_pred": pred, "pos_label": pos_label}
    given |= {"threshold": parsing.threshold(threshold), "lower_is_positive": lower_is_positive or None}
    labels = parsing.late_labels(late, Request(task if task in ANY_TASK else "binary", given))
    given |= {"y_true": labels.column} if labels else {}
    cuts = parsing.numbers("edges", edges) if edges else None
    group, columns = parsing.items(group) or None, parsing.items(columns) or None
    asked = Validation(grade, cuts, group, reference_group, columns, reference or None, reference_where)
    with printing.progress():
        notes = write_report(
            parsing.log(files, reading, labels=labels, **vars(rows)), output, given, task, ci, title, form, asked
        )
    printing.tell([*notes, f"Wrote {output}."])
