"""The command `report`."""

from typing import Annotated

from plmetrics.cli import flags as f
from plmetrics.cli.app import command
from plmetrics.tables.catalogue.entry import ANY_TASK


@command
def report(
    files: f.Files,
    *,
    truth: f.Truth,
    score: Annotated[list[str] | None, f.flag("The column of scores, or one for each class.", "COLUMNS")] = None,
    pred: Annotated[str | None, f.flag("The column of predictions.", "COLUMN")] = None,
    task: Annotated[
        str | None, f.flag("Needed unless the columns make it plain.", "binary|multiclass|regression")
    ] = None,
    threshold: f.Threshold = None,
    positive: f.Positive,
    classes: f.Classes = None,
    groups: f.Groups,
    ci: Annotated[float, f.flag("The level of the intervals; 0.95 by default.", "LEVEL")] = 0.95,
    title: Annotated[str | None, f.flag("The page's heading.", "TEXT")] = None,
    output: Annotated[
        str, f.flag("Where to write it; report.html by default.", "FILE", "--output", "-o")
    ] = "report.html",
    rows: f.Rows,
    late: f.Late,
    reading: f.Reading,
) -> None:
    """Write a model's figures and charts as one HTML file.

    Example:
      plmetrics report log.parquet --truth label --score p --by segment
    """
    from plmetrics.cli import parsing, printing
    from plmetrics.reports.one_off import write_report

    request = parsing.request(
        task if task in ANY_TASK else "binary",
        positive,
        groups,
        y_true=truth,
        y_score=parsing.items(score) or None,
        y_pred=pred,
        threshold=parsing.threshold(threshold),
        labels=parsing.items(classes) or None,
    )
    log = parsing.log(files, rows, reading, parsing.late_labels(late, request))
    with printing.progress():
        notes = write_report(log, output, request.options, task, ci, title)
    printing.tell([*notes, f"Wrote {output}."])
