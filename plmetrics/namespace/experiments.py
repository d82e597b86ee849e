"""`df.eval` methods on experiment design."""

from __future__ import annotations

from plmetrics.namespace.base import Base, Frame


class Experiments(Base[Frame]):
    pass
