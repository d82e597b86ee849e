"""`df.eval` methods that choose where to act."""

from __future__ import annotations

from plmetrics.namespace.base import Base, Frame


class Decisions(Base[Frame]):
    pass
