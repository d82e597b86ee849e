"""URLs without their secrets."""

from __future__ import annotations

import re

# Azure writes a container's name where others write a user's. A library may have escaped the question mark.
_URL = re.compile(r"(?i)\b([a-z][a-z0-9+]+://?)(?:(?<!abfs://)(?<!abfss://)[^\s/]*@|[^\s/:]*:(?!\d+/)[^\s?@]*@)?(\S*)")
_QUERY = re.compile(r"(?i)(\?|%3F)\S*?(?=[.,:;'\")]*$)")


def without_secrets(text: str) -> str:
    """The text, with no user, password or query in any URL."""
    return _URL.sub(lambda url: url[1] + _QUERY.sub("", url[2]), text)
