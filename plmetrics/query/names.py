"""Matching the names in a query to tables, columns and aliases."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from plmetrics.core.columns import UnknownColumnError
from plmetrics.core.errors import col
from plmetrics.core.options import nearest
from plmetrics.query.syntax import Node, SQLError, quoted, text_of


def match(name: exp.Identifier, known: Collection[str]) -> str | None:
    """The name itself or, if it is not quoted, the only one that differs from it in letter case alone."""
    if name.name in known:
        return name.name
    alike = [] if name.quoted else sorted({other for other in known if other.casefold() == name.name.casefold()})
    if len(alike) > 1:
        raise SQLError(f"{name.name!r} could be any of {alike}.", "Write one exactly, in double quotes.")
    return alike[0] if alike else None


class UnknownName(SQLError):
    name: str


class _UnknownColumn(UnknownName, UnknownColumnError):
    pass


def unknown(kind: str, name: str, known: Collection[str]) -> SQLError:
    refusal, shown = (_UnknownColumn, col(name)) if kind == "column" else (UnknownName, repr(name))
    error = refusal(f"there is no {kind} {shown}.", nearest(name, known) if known else "None was passed.")
    error.name = name
    return error


def exactly(kind: str, name: exp.Identifier, known: Collection[str]) -> str:
    """The `match` of a name that must have one."""
    if (found := match(name, known)) is None:
        raise unknown(kind, name.name, known)
    return found


@dataclass(frozen=True)
class Scope:
    """The columns of each source of a SELECT. `merged` are those that USING or NATURAL makes one."""

    sources: Mapping[str, Sequence[str]]
    merged: Collection[str] = ()
    outer: Scope | None = None

    @property
    def columns(self) -> list[str]:
        return [name for names in self.sources.values() for name in names]

    def has(self, node: exp.Column) -> bool:
        return isinstance(node.this, exp.Identifier) and match(node.this, self.columns) is not None

    def resolve(self, node: exp.Column, aliases: Collection[str] = ()) -> None:
        """Spell the column exactly. Among several sources it is qualified, so one column has one spelling."""
        first, *rest = [part for part in node.parts if isinstance(part, exp.Identifier)]
        source = match(first, self.sources) if len(node.parts) > 1 else None
        if source is not None and not rest:
            node.set("table", quoted(source))
            return
        part, known = (first, self.columns) if source is None else (rest[0], self.sources[source])
        name = match(part, known)
        if name is None:
            if self.outer is not None and source is None:
                self.outer.resolve(node, [*aliases, *self.columns])
                return
            if source is None and rest:
                raise unknown("table", first.name, self.sources)
            raise unknown("column", part.name, dict.fromkeys([*known, *aliases] if source is None else known))
        if len(node.parts) > 1 + (source is not None):
            # A field of a struct.
            part.replace(quoted(name))
            return
        if source is None and name not in self.merged:
            source, *others = [alias for alias, names in self.sources.items() if name in names]
            if others:
                raise SQLError(
                    f"{col(name)} is in both {source!r} and {others[0]!r}.", f"Qualify it, as {source}.{name}."
                )
        node.set("this", quoted(name))
        node.set("table", None if source is None else quoted(source))


def resolve_star(star: exp.Star, scope: Scope) -> list[str]:
    """Spell the names in EXCLUDE, RENAME and REPLACE, which Polars reads only unqualified. Gives RENAME's new names."""
    table = star.parent.args.get("table") if isinstance(star.parent, exp.Column) else None
    source = match(table, scope.sources) if table else None
    if table and source is None:
        return []
    columns = scope.columns if source is None else scope.sources[source]
    renames = star.args.get("rename") or []
    replaced = [item.args.get("alias") or item for item in star.args.get("replace") or ()]
    for node in [*(star.args.get("except_") or ()), *(item.unalias() for item in renames), *replaced]:
        name = node.this if is_bare(node) else node
        if not isinstance(name, exp.Identifier):
            raise SQLError(f"EXCLUDE, RENAME and REPLACE take plain column names, not {text_of(node)}.")
        node.replace(quoted(exactly("column", name, columns)))
    return [item.alias for item in renames]


def is_star(node: Node) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))


def is_bare(node: Node) -> bool:
    return isinstance(node, exp.Column) and not node.table and isinstance(node.this, exp.Identifier)
