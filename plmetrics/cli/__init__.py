"""The `plmetrics` command: arguments and printing only."""

from typing import Annotated

import typer

from plmetrics import __version__
from plmetrics.cli.app import app, main

# isort: off
# Importing a module registers its commands, in the order of `--help`.
from plmetrics.cli import evaluating, drift, monitoring, reporting, other  # noqa: F401

__all__ = ["main"]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"plmetrics {__version__}")
        raise typer.Exit


@app.callback()
def _plmetrics(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_version)] = False,
) -> None:
    """Evaluate and monitor predictive models.

    \b
    Example:
      plmetrics binary log.csv --truth label --score p --by segment
    """
