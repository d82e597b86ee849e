"""A chart's SVG, made fit to stand in a page beside others."""

from __future__ import annotations

import re
from xml.etree import ElementTree

_SHAPES = frozenset(
    ("g", "defs", "path", "line", "rect", "circle", "text", "tspan", "clipPath", "linearGradient", "stop")
)
# The per-mark labels repeat the data, and are most of a chart's size.
_UNUSED = re.compile(r"aria-.*|role|class|pointer-events|version|on.*|.*href")
_SMALLEST = 0.8
"""A chart that would shrink further than this scrolls in its own box instead, to stay legible."""
_LONG_DECIMALS = re.compile(r"(\.\d\d)\d+")


def inline(svg: str, prefix: str, label: str) -> tuple[str, float]:
    """Its shapes and text, and its width. Ids start with `prefix`, since all charts of a page share one set."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if child.tag.rpartition("}")[2] in _SHAPES]
        element.attrib = {
            name: _value(name, value, prefix) for name, value in element.attrib.items() if not _UNUSED.fullmatch(name)
        }
    width = float(root.attrib["width"])
    root.attrib |= {"role": "img", "aria-label": label, "style": f"min-width:{width * _SMALLEST:.0f}px"}
    return ElementTree.tostring(root, encoding="unicode"), width


def _value(name: str, value: str, prefix: str) -> str:
    if name == "id":
        return prefix + value
    return _LONG_DECIMALS.sub(r"\1", value) if name in ("d", "transform") else value.replace("url(#", f"url(#{prefix}")
