"""Write the references of metrics and of tables. Run it after changing either; a test checks the result."""

from __future__ import annotations

import inspect
import math
import textwrap
from pathlib import Path

import plmetrics.api  # noqa: F401  (importing it fills the registry)
from plmetrics.core.registry import BUILT_IN, ROW_WISE, STATISTICS, Definition
from plmetrics.tables.catalogue import TABLES, Table

PAGE = Path(__file__).with_name("metrics.md")
TABLES_PAGE = PAGE.with_name("tables.md")
START, END = "<!-- From here, written by docs/generate.py. -->\n", "<!-- Up to here. -->\n"
BETTER = {"higher": "higher", "lower": "lower", "zero": "nearer 0", "one": "nearer 1", None: ""}

INTRO = """# Metric reference

<!-- Written by docs/generate.py. Edit the docstrings, not this page. -->

Each metric is `pm.NAME(...)`, a Polars expression whose output column is called `NAME`. Every one takes `weight=` and
`where=`, and follows [the rules](rules.md). `help(pm.NAME)` describes the options and gives an example. Options shown
without a default are required.
"""


def summary(doc: str) -> str:
    """A docstring's text up to its first section, as one table cell."""
    text = doc.split("\nParameters\n---")[0].split("\nExamples\n---")[0]
    return " ".join(text.split()).replace("|", "\\|")


def options(signature: inspect.Signature, shared: tuple[str, ...] = ("weight", "where")) -> str:
    own = [p for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY and p.name not in shared]
    return " ".join(f"`{p.name}`" if p.default is p.empty else f"`{p.name}={p.default!r}`" for p in own)


def limit(value: float) -> str:
    return (("∞" if value > 0 else "-∞") if math.isinf(value) else f"{value:g}").replace("-", "−")


def row(metric: Definition) -> str:
    call = f"`{metric.name}({', '.join(metric.arguments)})`"
    span = " to ".join(map(limit, metric.bounds))
    return f"| {call} | {summary(metric.doc)} | {BETTER[metric.direction]} | {span} | {options(metric.signature)} |"


def page() -> str:
    lines = [INTRO]
    built_in = BUILT_IN.values()
    for task in sorted({metric.task for metric in built_in}):
        lines += [f"## {task.capitalize()}\n", "| metric | definition | better | range | options |", "|---" * 5 + "|"]
        lines += [row(metric) for metric in built_in if metric.task == task]
        lines.append("")
    for heading, text, functions in (
        ("Other aggregates", "These describe the data, and take no weight.", STATISTICS),
        ("Row-wise", "These give a value for each row.", ROW_WISE),
    ):
        lines += [f"## {heading}\n", f"{text}\n", "| function | definition |", "|---|---|"]
        for name, function in sorted(functions.items()):
            inputs = [p.name for p in inspect.signature(function).parameters.values() if p.kind is not p.KEYWORD_ONLY]
            lines.append(f"| `{name}({', '.join(inputs)})` | {summary(inspect.getdoc(function) or '')} |")
        lines.append("")
    return "\n".join(lines)


def table_row(table: Table) -> str:
    per = ", ".join(f"`{name}`" for name in table.index) or "group"
    chart = f"`{table.chart}`" if table.chart else ""
    facts = f"`{table.command}`", per, ", ".join(table.tasks), "yes" * table.merges, chart
    return f"| [`{table.name}`](#{table.name}) | {' | '.join(facts)} |"


def table_section(table: Table) -> str:
    parameters = table.signature.parameters.values()
    inputs = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters if p.kind is not p.KEYWORD_ONLY)
    metrics = f" `metrics`: {table.described('metrics')}" if "metrics" in table.signature.parameters else ""
    named = textwrap.fill(f"Options: {options(table.signature, ())}.{metrics}", 120, break_on_hyphens=False)
    return f"### {table.name}\n\n`{table.name}({inputs})`: {table.summary}\n\n{named}\n"


def tables_page() -> str:
    """docs/tables.md, with the part between its two marks made from the catalogue."""
    text = TABLES_PAGE.read_text("utf-8")
    lines = ["| method | command | a row per | tasks | merges | chart |", "|---" * 6 + "|"]
    lines += [*map(table_row, TABLES.values()), "", *map(table_section, TABLES.values())]
    return text[: text.index(START)] + START + "\n" + "\n".join(lines) + "\n" + text[text.index(END) :]


if __name__ == "__main__":
    TABLES_PAGE.write_text(tables_page(), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
