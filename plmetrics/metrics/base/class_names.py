"""Which class each column of scores is for, as far as the columns' names say."""

from __future__ import annotations

import re
from collections.abc import Sequence

from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.labels import Label

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "positive", "pos"), 1)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "negative", "neg"), 0)
_CHANCE = re.compile(r"p|pr|prob[a-z]*|pred[a-z]*|scores?|logits?|conf[a-z]*", re.IGNORECASE)
# Libraries number unnamed columns so, and people their models. The number is then a place, not a class.
_PLACE = re.compile(r"[\W_]*(c|col|column|f|field|unnamed|x|v|version|m|model\w*|run|fold)[\W_]*", re.IGNORECASE)
_EDGE = re.compile(r"(?=.)(?:(?<=[\W_])|(?=[\W_])|(?<=\d)(?=\D)|(?<=\D)(?=\d)|(?<=[a-z])(?=[A-Z]))")


def _split(names: Sequence[str]) -> tuple[str, list[str]]:
    """What all the names start and end with, up to the edge of a word or number, and what lies between."""

    def edge(at: int, side: Sequence[str]) -> bool:
        return all(_EDGE.match(name, at) for name in side)

    def shared(side: Sequence[str]) -> int:
        first, last = min(side), max(side)
        return next((at for at in range(len(first), 0, -1) if last.startswith(first[:at]) and edge(at, side)), 0)

    start = shared(names)
    end = shared([name[start:][::-1] for name in names])
    return f"{names[0][:start]} {names[0][len(names[0]) - end :]}", [name[start : len(name) - end] for name in names]


def _number(word: str) -> int | None:
    whole = re.fullmatch(r"(-?[0-9]+)(\.0*)?", word)
    return int(whole[1]) if whole else _TRUTH.get(word.lower())


def numbered(names: Sequence[str]) -> tuple[list[int], bool] | None:
    """The classes that names such as `prob_2` or `yes` spell, and whether they only number the columns."""
    for around, words in (("", names), _split(names)):
        numbers = [number for word in words if (number := _number(word)) is not None]
        if len(set(numbers)) == len(names):
            places = {number: i for i, number in enumerate(sorted(numbers))}
            return ([places[number] for number in numbers], True) if _PLACE.fullmatch(around) else (numbers, False)
    return None


def worded(names: Sequence[str]) -> Sequence[str]:
    """The text classes that names such as `cat` or `prob_cat` spell."""
    around, words = _split(names)
    return (
        words
        if any(map(_CHANCE.fullmatch, re.findall("[A-Za-z]+", around))) and len(set(words)) == len(names)
        else names
    )


def spelt(names: Sequence[str], labels: Sequence[Label]) -> Sequence[Label | None]:
    """For each name, the one of these labels that it spells, if any."""
    text = isinstance(labels[0], str)
    known = {str(label).casefold(): label for label in labels} | {label: label for label in labels}

    def found(word: str) -> Label | None:
        return known.get(word, known.get(word.casefold())) if text else known.get(_number(word))  # type: ignore[arg-type]

    readings = [[found(word) for word in words] for words in (names, _split(names)[1])]
    return min(readings, key=lambda reading: reading.count(None))


def check_order(names: Sequence[str] | None, labels: Sequence[Label] | None) -> None:
    """A score that is named after one class must not stand in the place of another."""
    if not names or not labels or len(names) != len(labels):
        return
    own, numbers = spelt(names, labels), [_number(word) for word in _split(names)[1]]
    # Columns 1, 2, 3 may well be for the classes 0, 1, 2.
    counted = None in own and any(numbers == list(range(first, first + len(names))) for first in (0, 1))
    if not counted and any(one is not None and one != label for one, label in zip(own, labels, strict=True)):
        raise WrongValue(
            f"the scores {list(names)[:12]!r} are in another order than {opt('labels', list(labels)[:12])}.",
            "List both in the same order.",
        )
