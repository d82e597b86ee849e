"""Evaluate and monitor predictive models inside Polars query plans."""

import importlib as _importlib
import sys as _sys
import typing as _typing
from pathlib import PurePath as _Path

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from plmetrics.api import *  # noqa: F403
else:
    # Loading the rest on first use keeps the import light.
    def __getattr__(name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        api = _importlib.import_module("plmetrics.api")
        if name == "__all__" or name in api.__all__:
            return globals().setdefault(name, getattr(api, name))
        from plmetrics.core.registry import suggestion

        raise AttributeError(f"plmetrics has no {name!r}. {suggestion(name, api.__all__)}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]

    def _add_namespace() -> None:
        import polars as pl

        # Polars' own registration caches the namespace on the frame. That would go stale after `extend` or any
        # other change in place, and the reference cycle would keep a large frame alive.
        pl.DataFrame.eval = pl.LazyFrame.eval = property(
            lambda frame: __getattr__("Eval")(frame), doc="Evaluation tables. See `plmetrics.Eval`."
        )

    # Importing Polars would double the time of `plmetrics --help`, which runs nothing else.
    _program = _sys.orig_argv[-len(_sys.argv)] if 0 < len(_sys.argv) <= len(_sys.orig_argv) else ""
    if not (_Path(_program).stem == "plmetrics" and _sys.argv[-1] in ("-h", "--help")):
        _add_namespace()
