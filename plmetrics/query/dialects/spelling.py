"""A dialect's tree in Polars' words. Only what is known to keep its meaning is let through."""

from __future__ import annotations

from sqlglot import exp

from plmetrics.query.dialects import dates
from plmetrics.query.dialects.rules import Rules, refused, written
from plmetrics.query.functions import is_ours
from plmetrics.query.syntax import Node, parse
from plmetrics.query.table_calls import table_called

_SAME_SYNTAX = """
    select from where group having qualify order ordered limit offset fetch limitoptions distinct join with cte
    subquery union intersect except values table tablealias alias column identifier star dot literal null boolean
    placeholder var paren tuple array struct propertyeq kwarg and or not eq neq gt gte lt lte nullsafeeq nullsafeneq
    is in between exists any all case if add sub mul div intdiv mod neg dpipe window windowspec filter withingroup
    rollup cube groupingsets cast trycast datatype datatypeparam currentdate currenttimestamp strposition
""".split()  # noqa: SIM905
_SAME_FUNCTIONS = """
    count sum avg min max median stddev stddev_samp variance var_samp covar_pop covar_samp corr count_if countif
    bool_and bool_or quantile_cont percentile_cont grouping row_number rank dense_rank percent_rank cume_dist ntile
    lag lead coalesce nullif ifnull if abs sign floor ceil ceiling sqrt exp ln log10 log2 pi round mod lower upper
    length char_length replace starts_with ends_with strpos now current_date current_timestamp read_parquet read_csv
    read_ipc read_json read_ndjson
""".split()  # noqa: SIM905
_RENAMED = {"nvl": "coalesce", "iff": "if", "logical_and": "bool_and", "logical_or": "bool_or"}
_RENAMED |= {"startswith": "starts_with", "endswith": "ends_with"}
_POWER = "power(CAST(:a AS DOUBLE), CAST(:b AS DOUBLE))"
_OF_TWO = {
    "pow": _POWER,
    "power": _POWER,
    "safe_divide": ":a / NULLIF(:b, 0)",
    "try_divide": ":a / NULLIF(:b, 0)",
    "div0": "CASE WHEN :b = 0 AND :a IS NOT NULL THEN 0e0 ELSE :a / :b END",
    "div": ":a // :b",
}


def read(text: str, rules: Rules | None) -> Node:
    """The query as a tree. With a dialect, its nodes are marked as the user's, for `typed` to finish."""
    if rules is None:
        return parse(text)
    holder = exp.Paren(this=parse(text, rules.name))
    for node in reversed(list(holder.bfs())):
        if (new := _translated(node, rules)) is None:
            raise refused(rules, node.sql(rules.name, comments=False)[:80])
        if rules.integer_division and (wider := _result_type(node)):
            new = written(f"CAST(:x AS {wider})", x=new)
        if new is not node:
            node.replace(new)
    for node in holder.walk():
        node.meta["dialect"] = True
    tree: Node = holder.this.pop()
    return tree


def _result_type(node: Node) -> str | None:
    """In PostgreSQL, a part of a date is not an integer, so its quotient keeps its fraction."""
    if isinstance(node, exp.Extract | exp.DayOfWeek | exp.DayOfWeekIso):
        return "DECIMAL(38, 0)"
    return "DOUBLE" if isinstance(node, exp.Anonymous) and node.name.lower() == "date_part" else None


def _translated(node: Node, rules: Rules) -> Node | None:
    match node:
        case exp.Anonymous():
            return _call(node, rules)
        case exp.Extract():
            return dates.part(rules, [node.this, node.expression])
        case exp.DayOfWeek() | exp.DayOfWeekIso():
            # Newer versions of sqlglot read EXTRACT as these.
            return dates.part(rules, [exp.var(node.key), node.this])
        case exp.Interval():
            step = dates.interval(node)
            return step and exp.Interval(this=exp.Literal.string(step[0]), unit=exp.var(step[1]))
        case exp.Pow():
            return written(_POWER, a=node.left, b=node.right)
        case exp.RawString():
            return exp.Literal.string(node.name)
        case exp.Literal() if rules.float_literals and node.is_number and "." in node.name:
            return node if "e" in node.name.lower() else exp.Literal(this=f"{node.name}e0", is_string=False)
        case exp.Like() | exp.ILike():
            plain = node.right.is_string and "\\" not in node.right.name
            return node if plain or not rules.like_escapes else None
        case exp.Substring():
            return node if _from_the_start(node.args.get("start"), node.args.get("length")) else None
        case exp.Trim():
            # Polars would also take tabs and line ends away.
            if not node.expression and rules.name != "bigquery":
                node.set("expression", exp.Literal.string(" "))
            return node
        case exp.Div() | exp.DPipe():
            return type(node)(this=node.left, expression=node.right)
        case exp.Cast() if node.args.get("format"):
            return None
    return node if node.key in _SAME_SYNTAX or node.key == "weekstart" else None


def _from_the_start(start: Node | None, length: Node | None = None) -> bool:
    """Engines differ on positions below 1."""
    return all(isinstance(one, exp.Literal) and one.is_int and int(one.name) > 0 for one in (start, length or start))


def _is_wrapper(node: Node) -> bool:
    """Spark writes TABLE(...) around a table that is an argument, and Snowflake around a table function."""
    return isinstance(node, exp.Anonymous) and node.name.lower() == "table" and len(node.expressions) == 1


def _call(node: exp.Anonymous, rules: Rules) -> Node | None:
    name, given = node.name.lower(), list[Node](node.expressions)
    holder = node.parent.parent if node.parent and _is_wrapper(node.parent) else node.parent
    if is_ours(node) or (isinstance(holder, exp.Table) and table_called(node)):
        return node
    if _is_wrapper(node) and node.parent and (table_called(node.parent) or table_called(given[0])):
        return given[0]
    if name == "week" and rules.weeks_from_sunday:
        # WEEK(MONDAY) is a unit, which the call around it reads.
        return node if isinstance(node.parent, exp.Anonymous | exp.Extract) else None
    if name in dates.FUNCTIONS:
        if name == "to_timestamp" and rules.name in ("duckdb", "postgres"):
            return None
        return dates.FUNCTIONS[name](rules, given)
    if name in _OF_TWO:
        return written(_OF_TWO[name], a=given[0], b=given[1]) if len(given) == 2 else None
    if name == "array":
        return exp.Array(expressions=given)
    if name == "log":
        return written(f"{rules.log}(:x)", x=given[0]) if rules.log and len(given) == 1 else None
    if name in ("substr", "left", "right"):
        return node if len(given) in (2, 3) and _from_the_start(*given[1:]) else None
    if name in ("greatest", "least", "concat") and given:
        parts = {f"p{i}": one for i, one in enumerate(given)}
        marks = [f":{one}" for one in parts]
        if name == "concat":
            texts = [f"CAST({one} AS TEXT)" for one in marks]
            kept = [f"coalesce({one}, '')" for one in texts] if name in rules.skips_nulls else texts
            return written(" || ".join(kept), **parts)
        present = " AND ".join(f"{one} IS NOT NULL" for one in marks)
        strict = f"CASE WHEN {present} THEN {name}({', '.join(marks)}) END"
        return node if name in rules.skips_nulls else written(strict, **parts)
    if name in _RENAMED:
        return exp.Anonymous(this=_RENAMED[name], expressions=given)
    return node if name in _SAME_FUNCTIONS else None
