"""A Griffe extension. A metric's decorator builds its signature and docstring, so the source does not show them."""

from __future__ import annotations

import inspect
from types import ModuleType

import griffe

import plmetrics as pm


def written(annotation: object) -> str | None:
    if annotation is inspect.Parameter.empty:
        return None
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def parameter(one: inspect.Parameter) -> griffe.Parameter:
    kind = griffe.ParameterKind[one.kind.name.lower()]
    default = None if one.default is one.empty else repr(one.default)
    return griffe.Parameter(one.name, annotation=written(one.annotation), kind=kind, default=default)


def describe(module: ModuleType, entry: griffe.Module, loader: griffe.GriffeLoader) -> None:
    """Enter each public function as `help` shows it, also in public modules such as `plot`."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            describe(value, entry[name], loader)
        elif not inspect.isclass(value):
            signature = inspect.signature(value)
            parameters = griffe.Parameters(*map(parameter, signature.parameters.values()))
            function = griffe.Function(name, parameters=parameters, returns=written(signature.return_annotation))
            style = {"parser": loader.docstring_parser, "parser_options": loader.docstring_options}
            function.docstring = griffe.Docstring(inspect.getdoc(value) or "", parent=function, **style)
            # Assignment also replaces a submodule of the same name, such as `plot.slices`.
            entry[name] = function


class PublicFunctions(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **_: object) -> None:
        if pkg.name == pm.__name__:
            describe(pm, pkg, loader)
