"""The `plmetrics` command. The library loads only once a command runs, to keep `--help` quick."""

from plmetrics.cli.app import main

# isort: off
# Importing a module registers its commands, in the order of `--help`.
from plmetrics.cli import model_commands, other_commands  # noqa: F401

__all__ = ["main"]
