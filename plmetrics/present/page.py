"""A report as one HTML file that runs nothing and fetches nothing."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias
from xml.etree import ElementTree

import polars as pl

from plmetrics.present.escaping import plain
from plmetrics.present.page_style import STYLE

MAX_BYTES = 1_400_000
MAX_CHART_BYTES = 200_000
MAX_LINES = 20
MAX_ROWS = 30
MAX_CHARACTERS = 500
_BROAD = 440
_BRIEF = 26
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_SHAPES = frozenset(
    ("g", "defs", "path", "line", "rect", "circle", "text", "tspan", "clipPath", "linearGradient", "stop")
)
# The per-mark labels repeat the data, and are most of a chart's size.
_UNUSED = re.compile(r"aria-.*|role|class|pointer-events|version|on.*|.*href")
_SMALLEST = 0.8
"""A chart that would shrink further than this scrolls in its own box instead, to stay legible."""
_LONG_DECIMALS = re.compile(r"(\.\d\d)\d+")


@dataclass(frozen=True)
class Lines:
    """`rest` says where to find those that do not fit."""

    items: Sequence[str]
    rest: str = ""
    most: int = MAX_LINES


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    rest: str = ""


@dataclass(frozen=True)
class Figure:
    """`draw` gives an SVG document, and what the chart adds to the caption."""

    title: str
    caption: str
    draw: Callable[[], tuple[str, str]]


Block: TypeAlias = str | Lines | Table | list[Figure]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """`headline` and `lead` stand first, in a box whose colour is the `tone`. All text is plain, never markup."""

    title: str
    about: str
    tone: Literal["good", "bad", "unsure", "neutral"]
    headline: str
    lead: Sequence[Block]
    sections: Sequence[Section]


def render(page: Page) -> bytes:
    """At most `MAX_BYTES`. What comes last is dropped first, and the page says so."""
    top = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">\n'
        f"<title>{_text(page.title)}</title>\n<style>{STYLE}</style>\n</head>\n<body>\n<main>\n"
        f'<header><h1>{_text(page.title)}</h1><p class="about">{_text(page.about)}</p></header>\n'
    )
    # The reserve is for the headings and the closing lines, which are short.
    body = _Body(MAX_BYTES - len(top.encode()) - 4_000 * (len(page.sections) + 2))
    parts = [body.section(page.headline, page.lead, f"lead {page.tone}")]
    parts += [body.section(one.title, one.blocks, "part") for one in page.sections if any(map(_filled, one.blocks))]
    if body.dropped:
        parts.append(f"<p>Charts, tables and lists left out to keep this file small: {body.dropped:,}.</p>\n")
    end = "<footer>Made by plmetrics. This file holds no rows of the log.</footer>\n"
    return f"{top}{''.join(parts)}{end}</main>\n</body>\n</html>\n".encode()


def _filled(block: Block) -> bool:
    return bool(block.items if isinstance(block, Lines) else block.frame.height if isinstance(block, Table) else block)


class _Body:
    def __init__(self, room: int) -> None:
        self.room, self.dropped, self.charts = room, 0, 0

    def section(self, title: str, blocks: Sequence[Block], kind: str) -> str:
        inner = "".join(piece for block in blocks if _filled(block) for piece in self._pieces(block))
        return f'<section class="{kind}"><h2>{_text(title)}</h2>\n{inner}</section>\n'

    def _fitted(self, piece: str, around: int = 0) -> str:
        size = len(piece.encode()) + around
        if size > self.room:
            self.dropped += 1
            return ""
        self.room -= size
        return piece

    def _pieces(self, block: Block) -> Iterator[str]:
        if isinstance(block, str):
            yield self._fitted(f"<p>{_text(block)}</p>\n")
        elif isinstance(block, Lines):
            items = "".join(f"<li>{_text(item)}</li>" for item in block.items[: block.most])
            yield self._fitted(f"<ul>{items}</ul>\n{_more(len(block.items) - block.most, block.rest)}")
        elif isinstance(block, Table):
            yield self._fitted(_table(block.frame.head(MAX_ROWS)) + _more(block.frame.height - MAX_ROWS, block.rest))
        elif figures := "".join(self._fitted(self._figure(one), 30) for one in block):
            yield f'<div class="charts">{figures}</div>\n'

    def _figure(self, figure: Figure) -> str:
        self.charts += 1
        svg, notes = figure.draw()
        drawn, width = _inline(svg, f"c{self.charts}-", _clipped(figure.title))
        if len(drawn.encode()) > MAX_CHART_BYTES:
            drawn = '<p class="about">This chart is left out: it has too many marks.</p>'
        kind = ' class="broad"' * (width > _BROAD)
        caption = f"<figcaption>{_text(figure.caption)} {_text(notes)}</figcaption>"
        return f'<figure{kind}><h3>{_text(figure.title)}</h3><div class="chart">{drawn}</div>{caption}</figure>\n'


def _inline(svg: str, prefix: str, label: str) -> tuple[str, float]:
    """A chart's shapes and text, and its width. Ids start with `prefix`, since all charts of a page share one set."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if child.tag.rpartition("}")[2] in _SHAPES]
        element.attrib = {
            name: _attribute(name, value, prefix)
            for name, value in element.attrib.items()
            if not _UNUSED.fullmatch(name)
        }
    width = float(root.attrib["width"])
    root.attrib |= {"role": "img", "aria-label": label, "style": f"min-width:{width * _SMALLEST:.0f}px"}
    return ElementTree.tostring(root, encoding="unicode"), width


def _attribute(name: str, value: str, prefix: str) -> str:
    if name == "id":
        return prefix + value
    return _LONG_DECIMALS.sub(r"\1", value) if name in ("d", "transform") else value.replace("url(#", f"url(#{prefix}")


def _clipped(text: str) -> str:
    text = plain(text[: MAX_CHARACTERS + 1])
    return text if len(text) <= MAX_CHARACTERS else f"{text[: MAX_CHARACTERS - 3]}..."


def _text(text: str) -> str:
    return html.escape(_clipped(text))


def _more(count: int, rest: str) -> str:
    return f'<p class="about">{count:,} more left out. {_text(rest)}</p>\n' if count > 0 else ""


def _table(frame: pl.DataFrame) -> str:
    """On a narrow screen each row becomes a card, whose cells show their `data-name`."""
    from plmetrics.present import cells  # It loads Rich, which `import plmetrics` does not.

    columns = cells.columns(frame, 1, "utf-8")
    names = [_text(column.name) for column in columns]
    kinds = ["number" if not column.text else "brief" if column.cell_width <= _BRIEF else "text" for column in columns]
    head = "".join(f'<th scope="col" class="{kind}">{name}</th>' for name, kind in zip(names, kinds, strict=True))
    rows = [
        "".join(
            f'<td class="{kind}" data-name="{name}">{_text(cell)}</td>'
            for name, kind, cell in zip(names, kinds, row, strict=True)
        )
        for row in zip(*(column.cells for column in columns), strict=True)
    ]
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    kind = "table wide" if len(columns) > 3 else "table"
    return f'<div class="{kind}"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>\n'
