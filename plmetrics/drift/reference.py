"""`pm.Reference`: frozen bins and shares."""

from __future__ import annotations

import os

from plmetrics.core.errors import WrongType
from plmetrics.core.saving import load, replacing
from plmetrics.core.urls import without_secrets
from plmetrics.drift import reference_json
from plmetrics.drift.bins import Baseline


class Reference:
    """The bins of some columns and the share of rows in each, frozen for later comparison.

    Make one with `frame.eval.reference(...)`, `Reference.load` or `Reference.from_json`. Two are equal
    if their columns, segments, bins and sums are exactly equal.

    Examples
    --------
    >>> reference = pl.DataFrame({"x": [1, 2, 3, 4]}).eval.reference("x", bins=2)
    >>> reference
    Reference(columns=['x'], by=[], n=4)
    >>> pm.Reference.from_json(reference.to_json()) == reference
    True
    """

    __slots__ = ("_baseline",)

    def __init__(self, baseline: Baseline, /) -> None:
        if not isinstance(baseline, Baseline):
            raise WrongType("Make a Reference with frame.eval.reference(columns), or with Reference.load(path).")
        self._baseline = baseline

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return list(self._baseline.profiles)

    @property
    def by(self) -> list[str]:
        """The names of the keys of its segments."""
        return list(self._baseline.by)

    @property
    def n(self) -> int:
        """The number of rows that it was made from, unweighted."""
        return int(next(iter(self._baseline.profiles.values())).bins["n"].sum())

    def to_json(self) -> str:
        """Strict, versioned JSON, with a line for each bin."""
        return reference_json.write(self._baseline)

    @classmethod
    def from_json(cls, text: str | bytes) -> Reference:
        """Read what `to_json` wrote. Anything else raises `ValueError`."""
        if not isinstance(text, str | bytes):
            raise WrongType(f"from_json takes JSON text, not {type(text).__name__}.", "For a file, use Reference.load.")
        return cls(reference_json.read(text, "The text"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON as UTF-8. An existing file is replaced only once the new one is complete."""
        content = self.to_json().encode()
        with replacing(path) as file:
            file.write(content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Reference:
        """Read a saved reference of at most 64 MiB. A damaged, foreign or newer file raises `ValueError`."""
        content = load(path, reference_json.MAX_BYTES + 1)
        return cls(reference_json.read(content, repr(without_secrets(os.fspath(path)))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Reference):
            return NotImplemented
        a, b = self._baseline, other._baseline
        return (
            (a.by, a.weighted, self.columns, a.segments.schema) == (b.by, b.weighted, other.columns, b.segments.schema)
            and a.segments.equals(b.segments)
            and all(
                (p.scale, p.bits) == (q.scale, q.bits) and p.bins.equals(q.bins) and p.remembered.equals(q.remembered)
                for p, q in zip(a.profiles.values(), b.profiles.values(), strict=True)
            )
        )

    def __hash__(self) -> int:
        return hash((*self.columns, *self.by, self.n))

    def __repr__(self) -> str:
        return f"Reference(columns={self.columns!r}, by={self.by!r}, n={self.n})"


def baseline_of(reference: Reference) -> Baseline:
    """A reference's contents, which are not public."""
    return reference._baseline
