"""`df.eval` methods on stability."""

from __future__ import annotations

from plmetrics.namespace.base import Base, Frame


class Drift(Base[Frame]):
    pass
