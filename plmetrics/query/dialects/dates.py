"""Each engine's date functions in Polars' SQL. A function gives None for a form that it cannot translate."""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlglot import exp

from plmetrics.query.dialects.rules import Rules, written
from plmetrics.query.syntax import Node

DAYS = ("year", "quarter", "month", "week", "day")
UNITS = (*DAYS, "hour", "minute", "second")
_SHORT = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}
_SHORT |= {"dayofmonth": "day", "dayofweek": "dow", "dayofyear": "doy", "weekofyear": "week", "weekiso": "isoweek"}
_SHORT |= {"dayofweekiso": "isodow", "dayofweek_iso": "isodow"}
Translation = Callable[[Rules, list[Node]], Node | None]


def _unit(node: Node, rules: Rules) -> str:
    """A week is "week" if it starts on Monday, and else "sunday"."""
    if not isinstance(node, exp.Literal | exp.Column | exp.Var | exp.Anonymous) and node.key != "weekstart":
        return ""
    name = node.name.lower()
    if isinstance(node, exp.Anonymous):
        name = node.expressions[0].name.lower() if name == "week" and len(node.expressions) == 1 else ""
    name = _SHORT.get(name, name.removesuffix("s"))
    if name == "week" and rules.weeks_from_sunday:
        return "sunday"
    return "week" if name == "isoweek" or name == "monday" else name


def interval(node: Node) -> tuple[int, str] | None:
    """A constant number of one unit."""
    if not isinstance(node, exp.Interval) or not node.this:
        return None
    amount = node.this.name if isinstance(node.this, exp.Literal) else node.this.sql()
    found = re.fullmatch(rf"\s*(-?\d+)\s*({'|'.join(UNITS)})s?\s*", f"{amount} {node.text('unit')}".lower())
    return (int(found[1]), found[2]) if found else None


def shifted(time: Node, amount: int, unit: str) -> Node:
    """Polars takes no sign in an interval."""
    return written(f":x {'-' if amount < 0 else '+'} INTERVAL '{abs(amount)} {unit}'", x=time)


def part(rules: Rules, given: list[Node]) -> Node | None:
    if len(given) != 2:
        return None
    unit, time = _unit(given[0], rules), given[1]
    if unit == "dow":
        return written(f"EXTRACT(dow FROM :x) + {rules.sunday}", x=time)
    if unit == "sunday":
        return written("(EXTRACT(doy FROM :x) + 6 - EXTRACT(dow FROM :x)) // 7", x=time)
    known = unit in (*UNITS, "doy", "isodow") and (unit != "second" or rules.whole_seconds)
    return written(f"EXTRACT({unit} FROM :x)", x=time) if known else None


def _field(name: str) -> Translation:
    def translate(rules: Rules, given: list[Node]) -> Node | None:
        if name == "second" and len(given) == 1:
            return written("EXTRACT(second FROM :x)", x=given[0])
        return part(rules, [exp.var(name), *given])

    return translate


def _truncated(rules: Rules, given: list[Node]) -> Node | None:
    if len(given) != 2:
        return None
    named, time = given[::-1] if rules.unit_last else given
    if (unit := _unit(named, rules)) == "sunday":
        week = written("date_trunc('week', :x)", x=_moved(time, 1, "day"))
        return _moved(week, -1, "day")
    return written(f"date_trunc('{unit}', :x)", x=time) if unit in UNITS else None


def _moved(time: Node, amount: int, unit: str) -> Node:
    """As a function does it: a date stays a date, unless the unit is shorter than a day."""
    moved = shifted(time, amount, unit)
    moved.this.meta["keeps_dates"] = True
    return moved


def _added(sign: int) -> Translation:
    def translate(rules: Rules, given: list[Node]) -> Node | None:
        if len(given) == 3 and sign > 0 and given[1].is_int and (unit := _unit(given[0], rules)) in UNITS:
            return _moved(given[2], int(given[1].sql()), unit) if rules.intervals_keep_dates else None
        if len(given) == 2 and (step := interval(given[1])):
            return (_moved if rules.unit_last else shifted)(given[0], sign * step[0], step[1])
        if len(given) == 2 and rules.name == "spark":
            return written(f"CAST(:x AS DATE) {'+' if sign > 0 else '-'} :n", x=given[0], n=given[1])
        return None

    return translate


def _difference(rules: Rules, given: list[Node]) -> Node | None:
    """The boundaries that lie between two times. Spark's form with a unit counts whole units, so it is not read."""
    if rules.name == "spark":
        given = [exp.var("day"), *given[::-1]]
    if len(given) != 3:
        return None
    named, start, end = given[::-1] if rules.unit_last else given
    if (unit := _unit(named, rules)) == "day":
        return written("date_diff('day', CAST(:a AS DATE), CAST(:b AS DATE))", a=start, b=end)
    years = "(EXTRACT(year FROM :b) - EXTRACT(year FROM :a))"
    if each := {"quarter": 4, "month": 12}.get(unit):
        return written(f"{years} * {each} + EXTRACT({unit} FROM :b) - EXTRACT({unit} FROM :a)", a=start, b=end)
    return written(years, a=start, b=end) if unit == "year" else None


def _date(rules: Rules, given: list[Node]) -> Node | None:
    if len(given) == 3:
        return written("make_date(:y, :m, :d)", y=given[0], m=given[1], d=given[2])
    return written("CAST(:x AS DATE)", x=given[0]) if len(given) == 1 else None


def _timestamp(rules: Rules, given: list[Node]) -> Node | None:
    return written("CAST(:x AS TIMESTAMP)", x=given[0]) if len(given) == 1 else None


def _first_day(rules: Rules, given: list[Node]) -> Node | None:
    if len(given) == 2 and given[1].is_string and (unit := _unit(given[1], rules)) in DAYS[:-1]:
        return written(f"CAST(date_trunc('{unit}', :x) AS DATE)", x=given[0])
    return None


def _formatted(rules: Rules, given: list[Node]) -> Node | None:
    if len(given) != 2:
        return None
    time, form = given[::-1] if given[0].is_string else given
    plain = form.is_string and re.fullmatch(r"(?:%[YmdHMS]|[^%])*", form.name)
    return written("strftime(:x, :form)", x=time, form=form) if plain else None


def _formatted_by(fields: str, *dialects: str) -> Translation:
    """`fields` are the dialects' spellings of the year, month, day, hour, minute and second."""
    codes = dict(zip(fields.split(), "YmdHMS", strict=True))

    def translate(rules: Rules, given: list[Node]) -> Node | None:
        if rules.name not in dialects or len(given) != 2 or not given[1].is_string:
            return None
        # Spark reads a run of one letter as one field, so MMMM is not MM twice.
        words = [found[0] for found in re.finditer(r"HH24|MI|(.)\1*", given[1].name, re.DOTALL)]
        if not all(word in codes or word[0] in "-/:. " for word in words):
            return None
        form = "".join(f"%{codes[word]}" if word in codes else word for word in words)
        return _formatted(rules, [given[0], exp.Literal.string(form)])

    return translate


def _months_later(rules: Rules, given: list[Node]) -> Node | None:
    """Snowflake's keeps the end of a month at the end, so it is not read."""
    if rules.name != "spark" or len(given) != 2 or not given[1].is_int:
        return None
    return _moved(written("CAST(:x AS DATE)", x=given[0]), int(given[1].sql()), "month")


def _each(translation: Translation, *names: str) -> dict[str, Translation]:
    return dict.fromkeys(names, translation)


FUNCTIONS: dict[str, Translation] = {
    **{name: _field(name) for name in (*UNITS, "isodow", *_SHORT) if name in (*UNITS, "isodow") or len(name) > 4},
    **_each(part, "date_part", "datepart"),
    **_each(_truncated, "date_trunc", "datetrunc", "timestamp_trunc", "datetime_trunc"),
    **_each(_added(1), "date_add", "dateadd", "timestamp_add", "timestampadd", "datetime_add"),
    **_each(_added(-1), "date_sub", "timestamp_sub", "datetime_sub"),
    **_each(_difference, "date_diff", "datediff"),
    **_each(_date, "date", "to_date", "make_date"),
    **_each(_timestamp, "timestamp", "datetime", "to_timestamp"),
    **_each(_formatted, "strftime", "format_date", "format_datetime", "format_timestamp"),
    "date_format": _formatted_by("yyyy MM dd HH mm ss", "spark"),
    "to_char": _formatted_by("YYYY MM DD HH24 MI SS", "postgres", "snowflake"),
    "add_months": _months_later,
    "trunc": _first_day,
}
