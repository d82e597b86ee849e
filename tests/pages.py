"""Reports as the text that a reader sees."""

import html
import re

from monitors import write

import plmetrics as pm


def words(path):
    body = re.sub(r"<(svg|style)\b.*?</\1>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def checked(folder, log, *rules, **sections):
    verdict = pm.check(write(folder, log, *rules, **sections), report=folder / "r.html")
    return verdict, words(folder / "r.html")


def reported(folder, source, **options):
    pm.report(source, folder / "r.html", **{"truth": "y", **options})
    return words(folder / "r.html")
