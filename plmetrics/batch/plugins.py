"""Importing the modules that define a user's own metrics. Only the caller ever names one."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path


def located(plugins: Iterable[str] | str) -> tuple[str, ...]:
    """Module names, and files by their full paths, which workers in other folders can follow."""
    found = []
    for plugin in [plugins] if isinstance(plugins, str) else map(str, plugins):
        beside = f"{plugin}.py"
        name = beside if plugin not in sys.modules and Path(beside).is_file() else plugin
        found.append(str(Path(name).expanduser().resolve()) if name.endswith(".py") else name)
    return tuple(found)


def load(plugins: Iterable[str]) -> None:
    for plugin in plugins:
        try:
            _from_file(plugin) if plugin.endswith(".py") else importlib.import_module(plugin)
        except Exception as error:
            raise ImportError(
                f"The plugin {plugin} cannot be imported ({type(error).__name__}: {error}). Name an installed "
                "module, or a .py file that every worker can read."
            ) from error


def checksums(plugins: Iterable[str]) -> list[int]:
    """Of the loaded plugins' files, so that a forgotten change of version leaves no stale state."""
    files = (plugin if plugin.endswith(".py") else getattr(sys.modules[plugin], "__file__", None) for plugin in plugins)
    return [zlib.crc32(Path(file).read_bytes()) for file in files if file and Path(file).is_file()]


def _from_file(path: str) -> None:
    # A long-lived worker must not go on with the file's earlier text.
    name = f"_plmetrics_plugin_{zlib.crc32(Path(path).read_bytes() + path.encode()):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
