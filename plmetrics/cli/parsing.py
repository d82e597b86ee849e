"""From the text of flags to the library's arguments."""

from __future__ import annotations

import ast
import csv
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from plmetrics.cli import flags
from plmetrics.core.errors import WrongValue, opt

if TYPE_CHECKING:
    from plmetrics.core.spec import Metric
    from plmetrics.files.late_labels import LateLabels
    from plmetrics.files.log import Log
    from plmetrics.files.request import Request

MAX_METRICS_LENGTH = 10_000


def items(given: Sequence[str] | None) -> list[str]:
    """A repeated flag, each with values between commas. Double quotes keep a comma in a value."""
    return [item.strip() for line in csv.reader(given or (), skipinitialspace=True) for item in line if item.strip()]


def number_or_text(text: str) -> int | float | str:
    """A number, unless a leading zero says that it is a code."""
    if not re.match(r"[-+]?0\d|.*_", text):
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
    return text


def parameter(text: str) -> int | float | str:
    quoted = re.fullmatch(r"""(['"])(.*)\1""", text, re.DOTALL)
    return quoted[2] if quoted else number_or_text(text)


def numbers(option: str, given: Sequence[str] | None) -> list[float] | None:
    values = [number_or_text(item) for item in items(given)]
    if wrong := [value for value in values if isinstance(value, str)]:
        raise WrongValue(f"{opt(option)} has {wrong[0]!r}, which is not a number.", "Write them as 0.25,0.5.")
    return [value for value in values if not isinstance(value, str)] or None


def depths(option: str, given: Sequence[str] | None) -> list[float | None]:
    """Numbers, with None for `all`."""
    return [one for item in items(given) for one in ([None] if item == "all" else numbers(option, [item]) or ())]


def keys(given: Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(items(given)))


def threshold(text: str | None) -> float | str | None:
    if text is not None and re.fullmatch(r"-?\d+,\d+", text):
        raise WrongValue(f"{opt('threshold')} takes one number with a decimal point, such as {text.replace(',', '.')}.")
    return None if text is None else number_or_text(text)


def models(given: Sequence[str] | None) -> str | dict[str, str] | None:
    names = items(given)
    return {name: name for name in names} if len(names) > 1 else next(iter(names), None)


def class_scores(given: Sequence[str] | None) -> str | list[str]:
    names = items(given)
    return names[0] if len(names) == 1 else names


def metrics(option: str, given: Sequence[str]) -> list[Metric]:
    """Names, each with any options in brackets. The text is parsed, never run."""
    import plmetrics.api

    text = ",".join(part.strip(" ,") for part in given)
    cure = WrongValue(f"{opt(option)} cannot be read: {text[:80]!r}.", "Write it as 'precision,fbeta(beta=2)'.")
    if len(text) > MAX_METRICS_LENGTH:
        raise cure
    try:
        parsed = ast.parse(f"{text},", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise cure from None
    chosen = []
    for node in parsed.elts if isinstance(parsed, ast.Tuple) else [parsed]:
        name, keywords = (node.func, node.keywords) if isinstance(node, ast.Call) and not node.args else (node, [])
        if not isinstance(name, ast.Name):
            raise cure
        try:
            options = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
        except (ValueError, TypeError):
            raise cure from None
        built_in = name.id.lower() in dir(plmetrics.api)
        chosen.append(plmetrics.api.metric(name.id.lower() if built_in else name.id, **options))
    return chosen


def metric(option: str, given: str) -> Metric:
    first, *others = metrics(option, [given])
    if others:
        raise WrongValue(f"{opt(option)} takes one metric, not {given!r}.")
    return first


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    if isinstance(node, ast.Dict):
        return {ast.literal_eval(key or ""): _value(item) for key, item in zip(node.keys, node.values, strict=True)}
    return ast.literal_eval(node)


def pairs(option: str, given: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in given or ():
        name, equals, value = item.partition("=")
        if not equals or name in found:
            raise WrongValue(f"{opt(option)} takes NAME=VALUE, with each name once, not {item!r}.")
        found[name] = value
    return found


def bounds(option: str, given: Sequence[str]) -> dict[str, int | float | str]:
    return {name.strip(): number_or_text(value) for name, value in pairs(option, items(given)).items()}


def log(files: Sequence[str], reading: flags.Reading, **more: Any) -> Log:
    from plmetrics.files.log import Log
    from plmetrics.files.options import ReadOptions

    given: dict[str, Any] = {**vars(reading), "text": items(reading.text)}
    return Log(tuple(files), ReadOptions(**given), **more)


def plugins(given: Sequence[str] | None) -> tuple[str, ...]:
    """Import them. That must come before any metric is looked up."""
    from plmetrics.batch.plugins import load, located

    load(found := located(given or ()))
    return found


def late_labels(late: flags.Late, request: Request) -> LateLabels | None:
    if not late.labels:
        if late.on or late.unlabelled:
            raise WrongValue("--on and --unlabelled describe a label file.", "Name it with --labels FILE.")
        return None
    return request.late_labels(tuple(late.labels), tuple(items(late.on)), late.unlabelled)
