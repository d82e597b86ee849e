"""MkDocs hooks that add the README, the changelog, the menu and the list of public names to the site."""

from __future__ import annotations

import inspect
import re
from pathlib import Path

from mkdocs.structure.files import File

import plmetrics as pm

ROOT = Path(__file__).parent.parent
OUTSIDE = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "LICENSE": "licence.md"}
PUBLIC_NAMES = "<!-- The site lists the public names here. -->"


def relinked(text: str) -> str:
    """Text from the repository's root, with its links as the site needs them."""
    for source, page in OUTSIDE.items():
        text = text.replace(f"]({source})", f"]({page})")
    return re.sub(r'(\]\(|src=")docs/', r"\1", text)


def on_config(config):
    """The menu is the README's index, so a page that the index lacks fails the build."""
    index = relinked((ROOT / "README.md").read_text("utf-8")).split("\n## Docs\n")[1]
    config.nav = [{"Home": "index.md"}]
    for section in index.split("\n### ")[1:]:
        pages = re.findall(r"\[([^]]+)\]\(([^)#]+\.md)\)", section)
        config.nav.append({section.splitlines()[0]: [{title[0].upper() + title[1:]: page} for title, page in pages]})


def on_files(files, config):
    for source, page in OUTSIDE.items():
        files.append(File.generated(config, page, content=relinked((ROOT / source).read_text("utf-8"))))


def on_page_markdown(markdown, **_):
    if PUBLIC_NAMES not in markdown:
        return markdown
    sections = {"Classes": [], "Functions": [], "Metrics": [], "Charts": []}
    for name in pm.__all__:
        value = getattr(pm, name)
        if inspect.isclass(value):
            sections["Classes"].append(f"{value.__module__}.{name}")
        elif inspect.ismodule(value):
            sections["Charts"].append(value.__name__)
        else:
            kind = "Metrics" if value.__module__.startswith("plmetrics.metrics.") else "Functions"
            sections[kind].append(f"plmetrics.{name}")
    listed = (f"## {title}\n\n" + "".join(f"::: {path}\n\n" for path in paths) for title, paths in sections.items())
    return markdown.replace(PUBLIC_NAMES, "".join(listed))
