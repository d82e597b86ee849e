"""Registering commands, and running one so that any failure ends in a short message and exit code 2."""

import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

ERROR = 2

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command. A parameter whose type is a dataclass stands for the flags that are its fields."""
    given = inspect.signature(function).parameters.values()
    groups = {p.name: p.annotation for p in given if dataclasses.is_dataclass(p.annotation)}
    flat = [
        one.replace(kind=one.KEYWORD_ONLY)
        for p in given
        for one in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    @functools.wraps(function)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})  # type: ignore[operator]
            for name, group in groups.items()
        }
        function(**values, **built)

    run.__dict__["__signature__"] = inspect.Signature(flat)
    run.__annotations__ = {p.name: p.annotation for p in flat}
    # The backspace keeps the example's line as it is written.
    app.command(help=inspect.getdoc(function).replace("Example:", "\b\nExample:"))(run)  # type: ignore[union-attr]
    return function


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    try:
        code = app(arguments, prog_name="plmetrics", standalone_mode=False, windows_expand_args=False)
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except SystemExit as stop:
        # Typer exits with 1 on a closed pipe, which a scheduler would read as a verdict.
        code = 0 if isinstance(stop.__context__, BrokenPipeError) else ERROR
    except BaseException as error:  # A panic in Polars is not an Exception.
        if os.environ.get("PLMETRICS_DEBUG"):
            import traceback

            traceback.print_exc()
        code = ERROR
        try:
            from plmetrics.cli.messages import say, why

            say(f"Error: {why(error)}")
        except Exception:  # Python's own exit code would read as a verdict.
            print(f"Error: {error!a}", file=sys.stderr)
    sys.exit(code or 0)
