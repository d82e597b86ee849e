"""The commands by name, and running one so that any failure ends in a short message and exit code 2."""

import dataclasses
import gc
import importlib
import inspect
import os
import sys
import warnings
from collections import UserDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from plmetrics import __version__
from plmetrics.cli.parameters import as_click, flag_in
from plmetrics.cli.supervisor import supervise
from plmetrics.cli.table_commands import ALIASES, table_commands
from plmetrics.core import temporary

ERROR = 2

Command = Callable[..., None]
_OTHERS: dict[str, Command] = {}
_ABOUT = """Evaluate and monitor predictive models.

Example:
  plmetrics binary log.csv --truth label --score p --by segment"""


def command(function: Command) -> Command:
    """Register a command. A parameter whose type is a dataclass stands for the flags that are its fields."""
    _OTHERS[function.__name__] = function
    return function


def _parser(name: str, function: Command) -> click.Command:
    given = inspect.signature(function).parameters.values()
    groups = {p.name: p.annotation for p in given if dataclasses.is_dataclass(p.annotation)}
    flat = [
        one for p in given for one in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    def run(**values: Any) -> None:
        _load_library()
        from plmetrics.cli.messages import FLAGS

        FLAGS.set({flag for parameter in parser.params for flag in parameter.opts})
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})  # type: ignore[operator]
            for name, group in groups.items()
        }
        function(**values, **built)

    arguments = [f"{flag.metavar}  {flag.help}" for flag in map(flag_in, flat) if flag.positional]
    text = "\n\n".join([_help(inspect.getdoc(function) or ""), *arguments])
    parser = click.Command(name, callback=run, params=[*map(as_click, flat)], help=text)
    return parser


def _load_library() -> None:
    """Modules are never garbage, and searching them for it, also at exit, takes a fifth of a short run."""
    if temporary.supervised:
        gc.disable()
        importlib.import_module("plmetrics.cli.printing")
        gc.freeze()
        gc.enable()


def _help(doc: str) -> str:
    # The backspace keeps the example's line as it is written.
    return doc.replace("Example:", "\b\nExample:")


class _Parsers(UserDict[str, Any]):
    """Each command's function, made into a parser when it is asked for. Making them all would slow every start."""

    def __getitem__(self, name: str) -> click.Command:
        return _parser(name, self.data[name])


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        about = {name: inspect.getdoc(one) or "" for name, one in _functions().items() if name not in ALIASES}
        with formatter.section("Commands"):
            formatter.write_dl([(name, text.partition("\n")[0]) for name, text in about.items()])


def _functions() -> dict[str, Command]:
    return table_commands() | _OTHERS


def commands() -> click.Group:
    group = _Commands("plmetrics", _Parsers(_functions()), help=_help(_ABOUT))
    group.context_settings["help_option_names"] = ["-h", "--help"]
    version = click.version_option(
        __version__, message="plmetrics %(version)s", help="Show the version.", default=False
    )
    return version(group)


def _as_note(message: Warning | str, *_: Any, **__: Any) -> None:
    from plmetrics.cli.printing import tell

    tell(message.args[:1] if isinstance(message, Warning) else [message])


def main() -> None:
    supervise(ERROR)
    arguments = sys.argv[1:] or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _as_note
            code = commands().main(arguments, prog_name="plmetrics", standalone_mode=False, windows_expand_args=False)
    except (KeyboardInterrupt, click.Abort):
        code = 130
    except SystemExit as stop:
        # Click exits with 1 on a closed pipe, which a scheduler would read as a verdict.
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
