"""Evaluate and monitor predictive models inside Polars query plans."""

import importlib as _importlib
import sys as _sys
import typing as _typing

__version__ = "0.2.0"

if _typing.TYPE_CHECKING:
    from plmetrics.api import *  # noqa: F403
else:
    # Loading the rest on first use keeps the import light.
    def __getattr__(name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        api = _importlib.import_module("plmetrics.api")
        public = [one for one in dir(api) if not one.startswith("_")]
        if name == "__all__" or name in public:
            return globals().setdefault(name, getattr(api, name, public))
        from plmetrics.core.registry import suggestion
        from plmetrics.tables.catalogue import TABLES

        tables = [f"Did you mean df.eval.{one.name}?" for one in TABLES.values() if name in (one.name, *one.known_as)]
        raise AttributeError(f"plmetrics has no {name!r}. {tables[0] if tables else suggestion(name, public)}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]

    def _add_namespace(polars: _typing.Any) -> None:
        # Polars' own registration caches the namespace on the frame. That would go stale after `extend` or any
        # other change in place, and the reference cycle would keep a large frame alive.
        polars.DataFrame.eval = polars.LazyFrame.eval = property(
            lambda frame: __getattr__("Eval")(frame), doc="Evaluation tables. See `plmetrics.Eval`."
        )

    class _AfterPolars:
        """Adds `df.eval` once Polars is imported. Importing it here would double the time of `plmetrics --help`."""

        def find_spec(self, name: str, *where: object) -> object:
            if name != "polars":
                return None
            later = _sys.meta_path[_sys.meta_path.index(self) + 1 :]
            spec = next(filter(None, (one.find_spec(name, *where) for one in later if hasattr(one, "find_spec"))), None)
            if spec is not None and spec.loader is not None:
                load = spec.loader.exec_module

                def load_and_add(module: _typing.Any) -> None:
                    load(module)
                    # A loader, such as that of a zip file, may serve other modules too.
                    if module.__name__ == name:
                        _add_namespace(module)

                spec.loader.exec_module = load_and_add
            return spec

    if "polars" in _sys.modules:
        _add_namespace(_importlib.import_module("polars"))
    else:
        _sys.meta_path.insert(0, _AfterPolars())
