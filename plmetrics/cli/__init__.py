"""The `plmetrics` command: arguments and printing only."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from plmetrics.jobs import demo as demo_job
from plmetrics.present.terminal import table

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _plmetrics() -> None:
    """Evaluate and monitor predictive models."""


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where to write the log.")] = Path("plmetrics-demo"),
    rows: Annotated[int, typer.Option(min=1_000, max=50_000_000, help="Rows in the log.")] = 120_000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same log.")] = 0,
) -> None:
    """Make a prediction log with one decaying segment, and evaluate it week by week.

    Example: plmetrics demo --folder demo
    """
    console = Console(markup=False, highlight=False)
    try:
        result = demo_job.run(folder, rows=rows, seed=seed)
    except OSError as error:
        typer.echo(f"Cannot write the log in {folder}: {error.strerror or error}. Pass another --folder.", err=True)
        raise typer.Exit(2) from None
    console.print(f"Wrote {result.rows:,} predictions to {result.path}.", soft_wrap=True)
    console.print(f"Stability compares each week's scores with the segment's first {demo_job.HEALTHY_WEEKS} weeks.\n")
    console.print(table(result.weekly))


def main() -> None:
    app(prog_name="plmetrics")
