"""Click's options and arguments, from a command's annotated parameters."""

import re
from inspect import Parameter
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import click


class Flag(NamedTuple):
    """Without `names`, an option is called after its parameter. `bounds` limit a whole number."""

    help: str
    metavar: str | None = None
    names: tuple[str, ...] = ()
    bounds: tuple[int | None, int | None] = (None, None)
    positional: bool = False


def _whole(bounds: tuple[int | None, int | None], given: object) -> int:
    # Scripts also write 10 as 10.0.
    if not (digits := re.fullmatch(r"\s*([-+]?\d+(?:_\d+)*)(?:\.0+)?\s*", str(given))):
        raise click.BadParameter(f"{given!r} is not a whole number.")
    return int(click.IntRange(*bounds).convert(int(digits[1]), None, None))


def flag_in(parameter: Parameter) -> Flag:
    found: Flag = get_args(parameter.annotation)[1]
    return found


def as_click(parameter: Parameter) -> click.Parameter:
    """The parameter is `Annotated` with a `Flag`. A list takes several values, and is None without any."""
    kind, flag = get_args(parameter.annotation)[0], flag_in(parameter)
    kind = get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind
    many, required = get_origin(kind) is list, parameter.default is parameter.empty
    settings: dict[str, Any] = {"required": required, "metavar": flag.metavar}
    if not required and parameter.default is not None:
        settings["default"] = parameter.default
    if many:
        settings["callback"] = lambda _, __, values: list(values) or None
    elif get_origin(kind) is Literal:
        settings["type"] = click.Choice(get_args(kind))
    else:
        settings["type"] = (lambda given: _whole(flag.bounds, given)) if kind is int else kind
    if flag.positional:
        return click.Argument([parameter.name], nargs=-1 if many else 1, **settings)
    names = flag.names or ["--" + parameter.name.replace("_", "-")]
    # To Click, False would mean that the value may be left out.
    is_flag = kind is bool or None
    return click.Option([*names, parameter.name], help=flag.help, multiple=many, is_flag=is_flag, **settings)
