"""URLs without their secrets."""

from __future__ import annotations

import re

# Azure writes a container's name where others write a user's. A library may have escaped the question mark.
_URL = re.compile(r"(?i)\b([a-z][a-z0-9+]+://?)(?:(?<!abfs://)(?<!abfss://)[^\s/]*@|[^\s/:]*:(?!\d+/)[^\s?@]*@)?(\S*)")
_QUERY = re.compile(r"(?i)(\?|%3F)\S*?(?=[.,:;'\")]*$)")
# An error may repeat the path and query alone, beside the whole URL.
_PATH = re.compile(r"(?i)(?<=\S)(\?|%3F)\w\S*")


def without_secrets(text: str) -> str:
    """The text, with no user, password or query in any URL."""
    text, urls = _URL.subn(lambda url: url[1] + _QUERY.sub("", url[2]), text)
    return _PATH.sub(lambda path: _QUERY.sub("", path[0]), text) if urls else text
