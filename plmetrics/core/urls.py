"""Telling URLs from paths, and URLs without their secrets."""

from __future__ import annotations

import os
import re
from pathlib import Path

from plmetrics.core.errors import WrongValue

STORES = ("s3", "s3a", "gs", "az", "adl", "azure", "abfs", "abfss")
WEB = ("http", "https")

# Azure writes a container's name where others write a user's. A library may have escaped the question mark.
_URL = re.compile(r"(?i)\b([a-z][a-z0-9+]+://?)(?:(?<!abfs://)(?<!abfss://)[^\s/]*@|[^\s/:]*:(?!\d+/)[^\s?@]*@)?(\S*)")
_QUERY = re.compile(r"(?i)(\?|%3F)\S*?(?=[.,:;'\")]*$)")
# An error may repeat the path and query alone, beside the whole URL.
_PATH = re.compile(r"(?i)(?<=\S)(\?|%3F)\w\S*")


def scheme(path: str) -> str:
    """In lower case, and empty for a path."""
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", path)
    return found[1].lower() if found else ""


def is_url(path: str) -> bool:
    return bool(scheme(path))


def location(path: str | os.PathLike[str]) -> str:
    """A path or a URL as text, with a file: URL as the path that it is."""
    text = os.fspath(path)
    if local := re.match(r"(?i)file:(?://(?:localhost)?|(?!//))(/.*)", text):
        from urllib.request import url2pathname

        return url2pathname(local[1])
    if re.match(rf"(?i)({'|'.join(STORES + WEB)}):[/\\](?!/)", text):
        raise WrongValue(
            f"{without_secrets(text)} is a URL that has lost a slash.", "Write ://, and pass it as text, not as a Path."
        )
    # Such as dbfs:/logs or zip::s3://logs, which would make a folder of that name here.
    if not is_url(text) and (other := re.match(r"\s*[A-Za-z][\w+.:-]+:(?=/)", text)) and not Path(other[0]).exists():
        raise WrongValue(
            f"{without_secrets(text)!r} looks like a URL, but {other[0]!r} is not a supported scheme.",
            "Use a path, or s3://, gs:// or az://.",
        )
    return text


def real(path: str | os.PathLike[str]) -> str:
    """The one name of a file, from any working folder."""
    return text if is_url(text := location(path)) else os.path.realpath(os.path.expanduser(text))  # noqa: PTH111


def without_secrets(text: str) -> str:
    """The text, with no user, password or query in any URL."""
    text, urls = _URL.subn(lambda url: url[1] + _QUERY.sub("", url[2]), text)
    return _PATH.sub(lambda path: _QUERY.sub("", path[0]), text) if urls else text
