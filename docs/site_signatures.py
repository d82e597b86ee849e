"""A Griffe extension. A metric's decorator builds its signature and docstring, so the source does not show them."""

from __future__ import annotations

import inspect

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


class PublicFunctions(griffe.Extension):
    """Describes each public function as `help` does."""

    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **_: object) -> None:
        for name in pm.__all__ if pkg.name == pm.__name__ else ():
            value = getattr(pm, name)
            if inspect.isclass(value) or inspect.ismodule(value):
                continue
            signature = inspect.signature(value)
            function = griffe.Function(
                name,
                parameters=griffe.Parameters(*map(parameter, signature.parameters.values())),
                returns=written(signature.return_annotation),
            )
            function.docstring = griffe.Docstring(
                inspect.getdoc(value) or "",
                parent=function,
                parser=loader.docstring_parser,
                parser_options=loader.docstring_options,
            )
            pkg.set_member(name, function)
