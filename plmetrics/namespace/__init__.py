"""`df.eval`. Its methods only hand over to the tables."""

from __future__ import annotations

from plmetrics.namespace.base import Frame
from plmetrics.namespace.classes import Classes
from plmetrics.namespace.comparisons import Comparisons
from plmetrics.namespace.decisions import Decisions
from plmetrics.namespace.diagnostics import Diagnostics
from plmetrics.namespace.drift import Drift
from plmetrics.namespace.experiments import Experiments
from plmetrics.namespace.summaries import Summaries
from plmetrics.namespace.thresholds import Thresholds


class Tables(
    Summaries[Frame],
    Classes[Frame],
    Thresholds[Frame],
    Drift[Frame],
    Comparisons[Frame],
    Diagnostics[Frame],
    Decisions[Frame],
    Experiments[Frame],
):
    """Every table of a frame."""
