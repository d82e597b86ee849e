"""`pm.State`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from plmetrics.core.errors import WrongType
from plmetrics.core.saving import load, replacing
from plmetrics.core.urls import without_secrets
from plmetrics.states import saved
from plmetrics.states.contents import Contents, finish, merge_all
from plmetrics.states.rollup import rollup


class State:
    """What a table needs of some rows. States of separate rows merge, in any order, into the state of them all.

    Make one with `frame.eval.state(...)` or `State.load`. A state never changes: each method gives a new one.

    Examples
    --------
    >>> monday, tuesday = pl.DataFrame({"y": [1, 0], "p": [1, 1]}), pl.DataFrame({"y": [1], "p": [0]})
    >>> a, b = (day.eval.state("multiclass", "y", "p", metrics="error_rate") for day in (monday, tuesday))
    >>> a.merge(b).finish().row(0)
    (3, 0, 0.6666666666666666)
    """

    __slots__ = ("_contents",)

    def __init__(self, contents: Contents, /) -> None:
        if not isinstance(contents, Contents):
            raise WrongType("Make a State with frame.eval.state(table, ...), or with State.load(path).")
        self._contents = contents

    def merge(self, *others: State) -> State:
        """The state of all their rows together. States with different arguments are refused."""
        if not all(isinstance(state, State) for state in (self, *others)):
            raise WrongType("merge takes states.", "For a list of them, write pm.State.merge(*states).")
        return State(merge_all(state._contents for state in (self, *others)))

    def rollup(
        self, *, by: str | Sequence[str] | None = None, every: str | timedelta | None = None, time: bool = True
    ) -> State:
        """The same rows in larger groups.

        Parameters
        ----------
        by
            The keys to keep. By default all, and `[]` gives the total.
        every
            A longer slice, such as `"1mo"` for a state by day. No slice can be split, so weeks make no months.
        time
            False joins all the slices.
        """
        return State(rollup(self._contents, by, every, time))

    def finish(self, *, long: bool = False) -> pl.DataFrame:
        """The table that `eval` gives. Unless the state is exact, each rank metric has `NAME_min` and `NAME_max`.

        With `long`, a summary has a row for each metric, even if its state was made without that option.
        """
        state = self._contents
        if long is not False:
            options = {**state.specification.options, "long": long}
            state = replace(state, specification=replace(state.specification, options=options))
        return finish(state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one Parquet file. An existing file is replaced only once the new one is complete."""
        content = saved.to_bytes(self._contents)
        with replacing(path) as file:
            file.write(content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> State:
        """Read a saved state. A damaged, foreign or newer file raises `ValueError`."""
        return cls(saved.from_bytes(load(path), without_secrets(os.fspath(path))))

    def __repr__(self) -> str:
        specification = self._contents.specification
        return f"State({specification.table!r}, columns={self._contents.inputs.names()}, exact={specification.exact})"
