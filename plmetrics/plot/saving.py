"""Charts as PNG and SVG, without a network."""

from __future__ import annotations

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from plmetrics.core.errors import WrongType, WrongValue
from plmetrics.core.saving import refuse_folder, replacing, require_writable
from plmetrics.plot.text import JOINER

if TYPE_CHECKING:
    import altair as alt

PNG_SCALE = 2


def require() -> None:
    for module, package in (("altair", "altair"), ("vl_convert", "vl-convert-python")):
        if find_spec(module) is None:
            raise ImportError(f'Charts need {package}. Run pip install ".[plot]" in the checkout.')


def check_destination(path: str | os.PathLike[str]) -> None:
    """Raise at once if `save` could not write to `path`."""
    require()
    refuse_folder(path, "chart.png")
    if Path(path).suffix.lower() not in (".png", ".svg"):
        raise WrongValue(f"Cannot tell which kind of picture to write to {path}.", "End its name with .png or .svg.")
    require_writable(path)


def svg(chart: alt.TopLevelMixin) -> str:
    require()
    import altair as alt
    import vl_convert

    if not isinstance(chart, alt.TopLevelMixin):
        raise WrongType(f"A chart is needed, such as pm.plot.roc(table), not {type(chart).__name__}.")
    # Whatever the session has enabled, the data must be inside the chart.
    with alt.data_transformers.enable("default", max_rows=None):
        spec = json.dumps(chart.to_dict())
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).replace(JOINER, "")


def picture(chart: alt.TopLevelMixin, path: str | os.PathLike[str]) -> bytes:
    """The content of the file that `path` names."""
    drawn = svg(chart)
    import vl_convert

    return drawn.encode() if Path(path).suffix.lower() == ".svg" else vl_convert.svg_to_png(drawn, scale=PNG_SCALE)


def save(chart: alt.TopLevelMixin, path: str | os.PathLike[str]) -> None:
    """Write a chart as `.png` or `.svg`, with no browser and no network. A failure leaves an existing file as it was.

    A PNG has two dots for each pixel of the chart.
    """
    check_destination(path)
    content = picture(chart, path)
    with replacing(path) as file:
        file.write(content)
