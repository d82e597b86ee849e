"""A report as one HTML file that runs nothing and fetches nothing."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias
from xml.etree import ElementTree

import polars as pl

from plmetrics.present.escaping import plain

MAX_BYTES = 1_400_000
MAX_CHART_BYTES = 200_000
MAX_LINES = 20
MAX_ROWS = 30
MAX_CHARACTERS = 1_500
_FOOT = 240
_BROAD = 440
_BRIEF = 26
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_SHAPES = frozenset(
    ("g", "defs", "path", "line", "rect", "circle", "text", "tspan", "clipPath", "linearGradient", "stop")
)
# The per-mark labels repeat the data, and are most of a chart's size.
_UNUSED = re.compile(r"aria-.*|role|class|pointer-events|version|on.*|.*href")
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
    most: int = MAX_ROWS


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
    facts: Mapping[str, str] = field(default_factory=dict)
    """What it rests on, which follows the lead."""


def render(page: Page) -> bytes:
    """At most `MAX_BYTES`. What comes last is dropped first, and the page says so."""
    top = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">\n'
        f"<title>{_text(page.title)}</title>\n<style>{_STYLE}{_foot(page.about)}</style>\n</head>\n<body>\n<main>\n"
        f'<header><h1>{_text(page.title)}</h1><p class="about">{_text(page.about)}</p></header>\n'
    )
    # The reserve is for the headings and the closing lines, which are short.
    body = _Body(MAX_BYTES - len(top.encode()) - 4_000 * (len(page.sections) + 2))
    parts = [body.section(page.headline, page.lead, f"lead {page.tone}"), body.facts(page.facts)]
    parts += [body.section(one.title, one.blocks, "part") for one in page.sections if any(map(_filled, one.blocks))]
    if body.dropped:
        parts.append(f"<p>Charts, tables and lists left out to keep this file small: {body.dropped:,}.</p>\n")
    end = "<footer>Made by plmetrics. This file holds no rows of the log.</footer>\n"
    return f"{top}{''.join(parts)}{end}</main>\n</body>\n</html>\n".encode()


def _foot(text: str) -> str:
    """The style that repeats `text` on each printed page. It is escaped, so it can end neither string nor element."""
    brief = plain(text) if len(text) <= _FOOT else f"{plain(text[:_FOOT])}..."
    escaped = re.sub(r"[^A-Za-z0-9]", lambda found: f"\\{ord(found[0]):x} ", brief)
    font = "font:8pt sans-serif;color:#566072"
    return f'@page{{@bottom-left{{content:"{escaped}";{font}}}@bottom-right{{content:counter(page);{font}}}}}\n'


def _filled(block: Block) -> bool:
    return bool(block.items if isinstance(block, Lines) else block.frame.height if isinstance(block, Table) else block)


class _Body:
    def __init__(self, room: int) -> None:
        self.room, self.dropped, self.charts = room, 0, 0

    def section(self, title: str, blocks: Sequence[Block], kind: str) -> str:
        inner = "".join(piece for block in blocks if _filled(block) for piece in self._pieces(block))
        return f'<section class="{kind}"><h2>{_text(title)}</h2>\n{inner}</section>\n'

    def facts(self, facts: Mapping[str, str]) -> str:
        items = "".join(f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>" for name, value in facts.items() if value)
        return self._fitted(f"<dl>{items}</dl>\n") if items else ""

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
            yield self._fitted(
                _table(block.frame.head(block.most)) + _more(block.frame.height - block.most, block.rest)
            )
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
        return f"<figure{kind}><h3>{_text(figure.title)}</h3>{drawn}{caption}</figure>\n"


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
    root.attrib |= {"role": "img", "aria-label": label}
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
    starts = [f'<td class="{kind}" data-name="{name}">' for name, kind in zip(names, kinds, strict=True)]
    filled = [[f"{start}{_text(cell)}</td>" for cell in one.cells] for start, one in zip(starts, columns, strict=True)]
    body = "".join(f"<tr>{''.join(row)}</tr>\n" for row in zip(*filled, strict=True))
    kind = "table wide" if len(columns) > 3 else "table"
    return f'<div class="{kind}"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>\n'


_STYLE = """
*{box-sizing:border-box}
html{color-scheme:light;-webkit-text-size-adjust:100%}
body{margin:0;background:#fff;color:#1c2330;font:16px/1.5 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif}
main{max-width:1240px;margin:0 auto;padding:24px;overflow-wrap:anywhere}
h1{font-size:1.6rem;line-height:1.2;margin:0}
h2{font-size:1.2rem;margin:28px 0 8px}
h3{font-size:.95rem;line-height:1.3;margin:0 0 8px}
p,ul{margin:6px 0}
ul{padding-left:20px}
li{margin:3px 0}
dl{display:grid;grid-template-columns:auto 1fr;gap:2px 14px;margin:14px 0}
dt{font-weight:600;white-space:nowrap}
dd{margin:0}
.about,dl,figcaption,footer{color:#566072;font-size:.875rem}
footer{margin-top:32px;padding-top:12px;border-top:1px solid #dde1e8}
.lead{margin-top:16px;padding:14px 18px;border-left:6px solid var(--ink);border-radius:6px;background:var(--wash)}
.lead h2{margin:0;font-size:1.4rem;color:var(--ink)}
.good{--ink:#17663a;--wash:#edf8f1}
.bad{--ink:#ab1f1f;--wash:#fdf0ef}
.unsure{--ink:#7d5200;--wash:#fdf6e3}
.neutral{--ink:#24507f;--wash:#eff4fa}
.table{overflow-x:auto;margin:8px 0}
table{border-collapse:collapse;font-size:.925rem;font-variant-numeric:tabular-nums}
th,td{padding:5px 24px 5px 0;border-bottom:1px solid #dde1e8;text-align:left;vertical-align:top}
th{color:#566072;font-weight:600;overflow-wrap:normal}
@media screen and (min-width:641px){td.text{min-width:11em}td.brief{white-space:nowrap}}
.number{text-align:right}
td.number{white-space:nowrap}
.charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(350px,100%),1fr));gap:14px;margin:14px 0}
figure{margin:0;padding:12px;min-width:0;border:1px solid #dde1e8;border-radius:6px;break-inside:avoid}
figure svg{display:block;max-width:100%;height:auto;overflow:visible}
/* Charts are laid out for the width of Arial. */
svg text{font-family:Arial,"Liberation Sans",Helvetica,sans-serif;font-size-adjust:ch-width .556}
@media print,(min-width:800px){.broad{grid-column:span 2}}
figcaption{margin-top:6px;line-height:1.35}
@media screen and (max-width:640px){
main{padding:16px 10px}
.lead{padding:12px}
figure{padding:10px 6px}
th,td{padding-right:10px}
.wide table,.wide tbody,.wide tr{display:block}
.wide thead{display:none}
.wide tr{padding:6px 0;border-bottom:1px solid #dde1e8}
.wide td{display:flex;justify-content:space-between;gap:16px;padding:0;border:0}
.wide td::before{content:attr(data-name);color:#566072;flex:none}
.wide td:first-child{font-weight:600}
.wide td:first-child::before{content:none}
td.number{white-space:normal}
}
@page{margin:14mm 12mm 18mm}
@media print{
html{font-size:13px;-webkit-print-color-adjust:exact;print-color-adjust:exact}
body{font-size:1rem}
main{max-width:none;padding:0}
h2,h2+p{break-after:avoid}
tr,li,dl{break-inside:avoid}
th,td{padding:3px 10px 3px 0}
td.brief{overflow-wrap:normal}
.table{overflow:visible}
.charts{display:block;margin:6px 0}
figure{display:inline-block;width:48%;margin:0 1% 8px 0;vertical-align:top}
.broad{width:98%}
figure svg{max-height:210mm}
}
"""
