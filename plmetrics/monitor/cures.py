"""The library's errors, with their cures in the terms of a rule file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from plmetrics.files.options import ReadOptions

_RENAMED = {"y_true": "truth", "y_score": "score", "y_pred": "pred", "labels": "classes"}
_DATA = {
    *_RENAMED,
    *("pos_label", "threshold", "lower_is_positive", "average", "weight", "weight_kind", "cluster", "by", "time"),
    *("every", "label_delay", "max_age", "where", "on", "unlabelled"),
    *(field.name for field in fields(ReadOptions)),
}
_PHRASES = {
    "Use fill_nan(None) to": "Set nan_as_missing = true in [data] to",
    "Filter those rows out": "Leave those rows out with where in [data]",
    "filter those rows out": "leave those rows out with where in [data]",
    "; for more than two classes, a rate takes average=": '; for more than two classes, set task = "multiclass"',
    "To compare a column that has another name, give it the reference's with alias.": "Or save it again with that one.",
}
_MISSING_OPTION = re.compile(r"(\w+): missing a required argument: '(\w+)'\. Pass \w+=\.$")
_WORD = re.compile(
    r"""(?<!\w)'(?:[^'\\]|\\.)*'"""  # A quoted name or value is the user's, and stays as it is.
    r"|\b\w+\([^()]*\)"  # So does a call or a data type.
    r"""|(?<![\w(./\\-])(?P<key>[a-z_]+)=(?P<value>"[^"]*"|'[^']*'|True|-?\d+(?:\.\d+)?)?"""
    r"|\b(?P<role>y_true|y_score|y_pred)(?= column)"
)


def in_keys(text: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        if found["role"]:
            return _RENAMED[found["role"]]
        if found["key"] not in _DATA:
            return found[0]
        key, value = _RENAMED.get(found["key"], found["key"]), found["value"]
        return f"{key} = {'true' if value == 'True' else value}" if value else f"{key} in [data]"

    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    text = _MISSING_OPTION.sub(r"\1 needs the option \2. Add options = { \2 = ... } to its rule.", text)
    return _WORD.sub(spelled, text)


@contextmanager
def errors_in_keys() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (in_keys(error.args[0]),)
        raise
