"""A verdict for a terminal, and as Markdown."""

from __future__ import annotations

import shutil
import textwrap
from typing import TextIO

import polars as pl

from plmetrics.monitor.verdict import Verdict
from plmetrics.present import markdown
from plmetrics.present.escaping import encodable, plain
from plmetrics.present.terminal import show

LINES = 10
# With these, Markdown stays under 40,000 characters, which a comment or a chat message can hold.
_RULES, _LINE_LENGTH, _CELL_LENGTH = 25, 700, 150


def show_verdict(verdict: Verdict, stream: TextIO) -> None:
    """The verdict and its reasons, then each rule's tally."""
    width = shutil.get_terminal_size().columns if stream.isatty() else 80
    encoding = getattr(stream, "encoding", None) or "utf-8"

    def say(text: str, first: str = "") -> None:
        lines = textwrap.fill(
            plain(text), width, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
        )
        print(encodable(lines, encoding), file=stream)

    say(verdict.summary)
    for title, lines in _lists(verdict).items():
        print(f"\n{title}:", file=stream)
        for line in lines:
            say(line, "- ")
    print(file=stream)
    show(rule_tallies(verdict.findings), stream, keys=1)


def as_markdown(verdict: Verdict) -> str:
    """The same for a pull request or a chat message."""
    status, _, rest = verdict.summary.partition(". ")
    blocks = [f"**{markdown.line(status)}.** {markdown.escaped(rest, _LINE_LENGTH)}"]
    for title, lines in _lists(verdict).items():
        blocks += [f"**{title}**", "\n".join(f"- {markdown.line(line, _LINE_LENGTH)}" for line in lines)]
    tallies = rule_tallies(verdict.findings)
    blocks.append(markdown.table(tallies.head(_RULES), 1, _CELL_LENGTH).rstrip())
    return "\n\n".join([*blocks, *_more(tallies.height - _RULES)]) + "\n"


def _lists(verdict: Verdict) -> dict[str, list[str]]:
    """The first sentences under each title."""
    given, findings = set(verdict.reasons), verdict.findings
    broken = findings.drop_nulls("since").select("message", "since", "new").iter_rows()
    dated = {
        text: f"{text} {'This is new.' if new else f'It has been so since {since}.'}" for text, since, new in broken
    }
    lists = {
        "Why": [dated.get(text, text) for text in verdict.reasons],
        "Diagnosis": verdict.diagnosis,
        "Warnings": [dated.get(text, text) for text in verdict.warnings],
        "Not judged": [text for text in findings.filter(status="not judged")["message"] if text not in given],
        "Notes": verdict.notes,
    }
    return {title: [*lines[:LINES], *_more(len(lines) - LINES)] for title, lines in lists.items() if lines}


def _more(count: int) -> list[str]:
    return [f"{count:,} more, which --format json lists."] if count > 0 else []


def rule_tallies(findings: pl.DataFrame) -> pl.DataFrame:
    """How each rule fared, and for a drop, the smallest that it could detect in every group that it judged."""
    status = pl.col("status")
    drop = pl.when(pl.col("drop").is_not_null() & pl.col("n_reference").is_not_null()).then("detectable")
    return findings.group_by("rule", maintain_order=True).agg(
        passed=(status == "pass").sum(),
        failed=(status == "fail").sum(),
        **({"warned": (status == "warn").sum()} if "warn" in findings["status"] else {}),
        undecided=(~status.is_in(["pass", "fail", "warn"])).sum(),
        detectable=drop.max(),
    )
