"""A verdict for a terminal."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Sequence
from typing import TextIO

import polars as pl

from plmetrics.present.escaping import encodable, plain
from plmetrics.present.terminal import show

LINES = 10


def show_verdict(
    summary: str, reasons: Sequence[str], notes: Sequence[str], findings: pl.DataFrame, stream: TextIO
) -> None:
    """The verdict and its reasons, then each rule's tally."""
    width = shutil.get_terminal_size().columns if stream.isatty() else 80
    encoding = getattr(stream, "encoding", None) or "utf-8"

    def say(text: str, first: str = "") -> None:
        lines = textwrap.fill(
            plain(text), width, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
        )
        print(encodable(lines, encoding), file=stream)

    say(summary)
    given = set(reasons)
    unjudged = [text for text in findings.filter(status="not judged")["message"] if text not in given]
    for title, lines in (("Why", reasons), ("Not judged", unjudged), ("Notes", notes)):
        if lines:
            print(f"\n{title}:", file=stream)
            for line in lines[:LINES]:
                say(line, "- ")
            if lines[LINES:]:
                say(f"{len(lines) - LINES:,} more, which --format json lists.", "- ")
    print(file=stream)
    show(rule_tallies(findings), stream, keys=1)


def rule_tallies(findings: pl.DataFrame) -> pl.DataFrame:
    """How each rule fared, and for a drop, the smallest that it could detect in every group that it judged."""
    status = pl.col("status")
    drop = pl.when(pl.col("drop").is_not_null() & pl.col("n_reference").is_not_null()).then("detectable")
    return findings.group_by("rule", maintain_order=True).agg(
        passed=(status == "pass").sum(),
        failed=(status == "fail").sum(),
        undecided=(~status.is_in(["pass", "fail"])).sum(),
        detectable=drop.max(),
    )
