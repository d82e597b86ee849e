"""What a state is a state of: a table and its arguments, as plain data."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import named
from plmetrics.core.errors import WrongType, WrongValue, naming, opt, tab
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Default
from plmetrics.core.registry import BUILT_IN, REGISTRY
from plmetrics.core.spec import Metric, metric
from plmetrics.core.time import check_duration
from plmetrics.drift.reference import Reference
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.plans import Plan

_LISTS = ("by", "per", "columns")


@dataclass(frozen=True)
class Specification:
    """`options` hold only what JSON can, and only what differs from the table's defaults."""

    table: str
    options: Mapping[str, Any]
    exact: bool

    @classmethod
    def of(
        cls, rows: pl.LazyFrame, table: str, inputs: Sequence[Any], given: Mapping[str, Any], exact: bool
    ) -> tuple[Specification, dict[str, pl.Expr]]:
        """The specification, and the columns to compute for its expressions. It keeps only their text and hash."""
        arguments = bound(table, inputs, given)
        data, computed = Grouped(table, rows), dict[str, pl.Expr]()
        with naming(table):
            options.switch("exact", exact)
            if "reference" in arguments and not isinstance(arguments["reference"], Reference):
                raise WrongValue("a state needs frozen bins.", f"Pass a saved reference, as {tab('reference')} makes.")
            for name in arguments.keys() & _LISTS:
                arguments[name] = [source for _, source in data.expand(name, arguments[name])] or None
            if isinstance(scores := arguments.get("y_score"), pl.Expr) and scores.meta.has_multiple_outputs():
                found = [source for _, source in data.expand("y_score", scores)]
                arguments["y_score"] = found[0] if len(found) == 1 else found
            found = [source for _, source in data.expand("cluster", arguments.get("cluster"))]
            # One expression stays as it was given, since saved states know it by its text.
            if len(found) > 1 or isinstance(arguments.get("cluster"), list | tuple):
                arguments["cluster"] = found if len(found) > 1 else next(iter(found), None)
            for name in arguments.keys() & ("every", "period"):
                arguments[name] = check_duration(name, arguments[name])
            if (chosen := arguments.get("metrics")) is not None and not isinstance(chosen, Mapping):
                listed = [chosen] if isinstance(chosen, str | Metric) else options.listed("metrics", chosen)
                arguments["metrics"] = [one if isinstance(one, Metric) else metric(one) for one in listed]
            plain = {name: _encode(value, computed) for name, value in sorted(arguments.items()) if value is not None}
        return cls(table, plain, exact), computed

    def arguments(self) -> dict[str, Any]:
        return {name: _decode(value) for name, value in self.options.items()}

    def plan(self, rows: pl.LazyFrame) -> Plan:
        return TABLES[self.table].plan(rows, self.arguments(), eager=True)

    def difference(self, other: Specification) -> str | None:
        ours, theirs = ({"table": one.table, "exact": one.exact, **one.options} for one in (self, other))
        for name in dict.fromkeys([*ours, *theirs]):
            if ours.get(name) != theirs.get(name):
                if name == "reference":
                    return "they have different references"
                return f"{name} is {_shown(ours.get(name))} in one and {_shown(theirs.get(name))} in the other"
        return None

    def to_json(self) -> str:
        return json.dumps({"table": self.table, "options": self.options, "exact": self.exact}, allow_nan=False)


def bound(table: str, inputs: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A table's arguments by name, without those that are at their defaults."""
    merging = [name for name, entry in TABLES.items() if entry.merges]
    if not isinstance(table, str) or table not in merging:
        raise WrongValue(f"There is no mergeable table {table!r}.", options.nearest(table, merging))
    arguments = TABLES[table].bind(inputs, given).arguments
    defaults = {name: TABLES[table].signature.parameters[name].default for name in arguments}
    return {
        name: value
        for name, value in arguments.items()
        if value is not None and not (type(value) is type(defaults[name]) and value == defaults[name])
    }


def _encode(value: Any, computed: dict[str, pl.Expr]) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, pl.Expr):
        if value.meta.is_column():
            return value.meta.output_name()
        text = _identified(value.meta.undo_aliases())
        computed[text] = value
        return {"expression": text, "name": value.meta.output_name()}
    if isinstance(value, Metric):
        own = {name: _encode(option, computed) for name, option in sorted(value.options.items())}
        return {"metric": value.name, "alias": value.alias, "options": own, "version": value.definition.version}
    if isinstance(value, Reference):
        return {"reference": value.to_json()}
    if isinstance(value, Default):
        return {"default": value.name}
    if isinstance(value, Mapping):
        return {"mapping": [[_encode(key, computed), _encode(item, computed)] for key, item in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, bytes | timedelta):
        return [
            _encode(item, computed) for item in (options.listed("a list", value) if isinstance(value, set) else value)
        ]
    raise WrongType(f"a state cannot keep the option {value!r}.", "Use numbers, text, and lists or mappings of them.")


def _identified(expr: pl.Expr) -> str:
    """An expression's text leaves out most of a long list, so its hash goes with it. A Python function has neither."""
    refusal = WrongType(
        f"a state cannot tell {expr} from other expressions.", "Pass it as a column, from with_columns."
    )
    if ".python_udf(" in str(expr):
        raise refusal
    try:
        content = expr.meta.serialize()
    except (pl.exceptions.PolarsError, ImportError):
        raise refusal from None
    return f"{expr} #{hashlib.sha256(content).hexdigest()[:12]}"


def _decode(value: Any) -> Any:
    match value:
        case list():
            return [_decode(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"expression": text, "name": name}:
            return named(text).alias(name)
        case {"metric": name, "alias": alias, "options": own, "version": version}:
            _check_version(name, version)
            return Metric(name, {key: _decode(item) for key, item in own.items()}, alias, built_in=version is None)
        case {"reference": text}:
            return Reference.from_json(text)
        case {"default": name}:
            return Default[name]
        case {"mapping": pairs}:
            return {tuple(key) if isinstance(key, list) else key: _decode(item) for key, item in pairs}
    return value


def _check_version(name: str, version: int | None) -> None:
    if version is None:
        if name not in BUILT_IN:
            raise WrongValue(f"The state has the metric {name!r}, which this release lacks.", "Upgrade plmetrics.")
    elif name not in REGISTRY or REGISTRY[name].version is None:
        raise WrongValue(
            f"The metric {name!r} is a user's own, and is not defined in this process.",
            f"Import its module first, or name it in {opt('plugins')}.",
        )
    elif REGISTRY[name].version != version:
        raise WrongValue(
            f"The state has version {version} of the metric {name!r}, but version {REGISTRY[name].version} is defined "
            "here.",
            "Make the state again.",
        )


def _shown(value: Any) -> str:
    match value:
        case None:
            return "the default"
        case list():
            return f"[{', '.join(map(_shown, value))}]"
        case {"metric": name, "alias": alias, "options": own, "version": version}:
            notes = {**own, "alias": alias, "version": version}
            inside = ", ".join(f"{key}={_shown(item)}" for key, item in notes.items() if item is not None)
            return f"{name}({inside})" if inside else str(name)
        case {"expression": text} | {"float": text}:
            return str(text)
        case {"mapping": pairs}:
            return "{" + ", ".join(f"{_shown(key)}: {_shown(item)}" for key, item in pairs) + "}"
    return repr(value)
