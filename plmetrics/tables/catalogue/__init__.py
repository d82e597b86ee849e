"""The catalogue: each table's signature, docstring and facts. Every front end reads `TABLES`."""

from __future__ import annotations

from plmetrics.tables.catalogue.entry import TABLES, Frame, Role, Rows, Table, Task

# isort: off
# The order of these is that of the catalogue.
from plmetrics.tables.catalogue.summaries import Summaries
from plmetrics.tables.catalogue.classes import Classes
from plmetrics.tables.catalogue.thresholds import Thresholds
from plmetrics.tables.catalogue.diagnostics import Diagnostics
from plmetrics.tables.catalogue.comparisons import Comparisons
from plmetrics.tables.catalogue.drift import Drift
from plmetrics.tables.catalogue.changes import Changes
from plmetrics.tables.catalogue.estimates import Estimates
from plmetrics.tables.catalogue.slices import Slices
from plmetrics.tables.catalogue.fairness import Fairness
from plmetrics.tables.catalogue.retrieval import Retrieval

__all__ = ["TABLES", "Frame", "Role", "Rows", "Table", "Tables", "Task"]


class Tables(
    Summaries[Frame],
    Classes[Frame],
    Thresholds[Frame],
    Diagnostics[Frame],
    Comparisons[Frame],
    Drift[Frame],
    Changes[Frame],
    Estimates[Frame],
    Slices[Frame],
    Fairness[Frame],
    Retrieval[Frame],
):
    """Every table of a frame."""
