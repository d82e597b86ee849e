"""The commands by name, and running one so that any failure ends in a short message and exit code 2."""

import dataclasses
import inspect
import os
import sys
import warnings
from collections import UserDict
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from plmetrics import __version__
from plmetrics.cli.supervisor import supervise
from plmetrics.cli.table_commands import ALIASES, table_commands
from plmetrics.core import temporary

ERROR = 2

Command = Callable[..., None]
_OTHERS: dict[str, Command] = {}
_SETTINGS: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


def command(function: Command) -> Command:
    """Register a command. A parameter whose type is a dataclass stands for the flags that are its fields."""
    _OTHERS[function.__name__] = function
    return function


def _parser(name: str, function: Command) -> Any:
    given = inspect.signature(function).parameters.values()
    groups = {p.name: p.annotation for p in given if dataclasses.is_dataclass(p.annotation)}
    flat = [
        one.replace(kind=one.KEYWORD_ONLY)
        for p in given
        for one in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    def run(**values: Any) -> None:
        from plmetrics.cli.messages import FLAGS

        FLAGS.set({flag for parameter in parser.params for flag in parameter.opts})
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})  # type: ignore[operator]
            for name, group in groups.items()
        }
        function(**values, **built)

    run.__dict__["__signature__"] = inspect.Signature(flat)
    run.__annotations__ = {p.name: p.annotation for p in flat}
    alone = typer.Typer(**_SETTINGS)
    # The backspace keeps the example's line as it is written.
    alone.command(name, help=(inspect.getdoc(function) or "").replace("Example:", "\b\nExample:"))(run)
    parser = typer.main.get_command(alone)
    return parser


class _Parsers(UserDict[str, Any]):
    """Each command's function, made into a parser when it is asked for. Making them all would slow every start."""

    def __getitem__(self, name: str) -> Any:
        return _parser(name, self.data[name])


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._functions = table_commands() | _OTHERS
        self.commands = _Parsers(self._functions)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        about = {name: inspect.getdoc(one) or "" for name, one in self._functions.items() if name not in ALIASES}
        with formatter.section("Commands"):
            formatter.write_dl([(name, text.partition("\n")[0]) for name, text in about.items()])


app = typer.Typer(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]}, **_SETTINGS)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"plmetrics {__version__}")
        raise typer.Exit


@app.callback()
def _plmetrics(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_version)] = False,
) -> None:
    """Evaluate and monitor predictive models.

    \b
    Example:
      plmetrics binary log.csv --truth label --score p --by segment
    """


def _as_note(message: Warning | str, *_: Any, **__: Any) -> None:
    from plmetrics.cli.printing import tell

    tell(message.args[:1] if isinstance(message, Warning) else [message])


def main() -> None:
    supervise(ERROR)
    arguments = sys.argv[1:] or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _as_note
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
        if temporary.supervised:
            # A failed query's threads may still call Python, and abort the process if that is shutting down.
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
            os._exit(code)
    sys.exit(code or 0)
