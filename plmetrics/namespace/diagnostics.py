"""`df.eval` methods that show a model bin by bin."""

from __future__ import annotations

from plmetrics.namespace.base import Base, Frame


class Diagnostics(Base[Frame]):
    pass
