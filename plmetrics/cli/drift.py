"""The commands on stability, which need no labels."""

import sys
from functools import partial
from typing import Annotated

from plmetrics.cli import flags as f
from plmetrics.cli.app import command


@command
def reference(
    files: f.Files,
    *,
    columns: f.Columns,
    bins: f.Bins,
    weight: f.Weight = None,
    by: f.By = None,
    rows: f.Rows,
    output: Annotated[str | None, f.flag("Where to save it; stdout by default.", "FILE", "--output", "-o")] = None,
    reading: f.Reading,
) -> None:
    """Freeze the bins and shares of some columns as JSON, for `stability`.

    Example:
      plmetrics reference january.parquet --columns p,age --output launch.json
    """
    from plmetrics.cli import drift_jobs as drift
    from plmetrics.cli import parsing, printing
    from plmetrics.files.writing import check_destination, refuse_overwriting

    if output is not None:
        check_destination(output, kind="json")
        refuse_overwriting(output, files)
    request = parsing.request("stability", bins, columns=parsing.items(columns), weight=weight, by=by)
    notes: list[str] = []
    with printing.progress():
        made = drift.reference(parsing.log(files, rows, reading), request, notes)
    if output is None:
        with printing.to_stdout():
            sys.stdout.buffer.write(made.to_json().encode())
    else:
        made.save(output)
    printing.tell(notes)


@command
def stability(
    files: f.Files,
    *,
    columns: f.Columns = None,
    reference: Annotated[
        list[str] | None, f.flag("A saved reference, a file of rows, first or previous.", "FILE")
    ] = None,
    reference_where: Annotated[str | None, f.flag("The condition that picks the reference rows.", "SQL")] = None,
    per_bin: Annotated[bool, f.switch("--per-bin", "Give each bin a row.")] = False,
    bins: f.Bins,
    groups: f.Groups,
    rows: f.Rows,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """How far scores and features have moved from a reference.

    Example:
      plmetrics stability log.parquet --reference launch.json --time ts --every 1w
    """
    from plmetrics.cli import drift_jobs as drift
    from plmetrics.cli import parsing, printing
    from plmetrics.cli.picture import Picture

    table = "stability_bins" if per_bin else "stability"
    request = parsing.request(table, bins, groups, columns=parsing.items(columns))
    log, against = parsing.log(files, rows, reading), reference or []
    job = partial(drift.stability, log, request, against, reference_where, parsing.batch(batch))
    printing.deliver(job, output, [*files, *against], picture=None if plot is None else Picture(plot, request))
