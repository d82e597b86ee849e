"""SQL text to a tree and back, changing nothing that Polars would read differently."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

from sqlglot import exp, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, ParseError, TokenError, UnsupportedError
from sqlglot.tokenizer_core import Token, TokenType

from plmetrics.core.errors import WrongType, WrongValue, marked, phrase
from plmetrics.query.disguise import disguised, restore

Node = exp.Expr

MAX_LENGTH = 200_000
MAX_BRACKETS = 32
MAX_DEPTH = 300
TOO_DEEP = "the query is nested too deeply.", "Split it into steps with WITH."


class SQLError(WrongValue):
    """A query that cannot be run."""

    def __init__(self, cause: str, cure: str = "") -> None:
        # A copy is made from the whole text.
        super().__init__(f"sql: {marked(cause).removeprefix('sql: ')}", cure)


class SQLSyntaxError(SQLError):
    """Text that does not parse, at the `offset`-th character of its `line`. Both count from 1."""

    line: int
    offset: int


# sqlglot does not know these operators, or would write them as functions. They are passed on as they stand.
_OPERATORS = dict.fromkeys(
    ("~", "~*", "!~", "!~*", "!~~", "!~~*", "^@", "<=>", "->", "->>", "#>", "#>>"), TokenType.IRLIKE
)
# sqlglot would swap these for words that mean something else to Polars: REAL has 32 bits, and FLOAT has 64.
_PLAIN_WORDS = ("REAL", "FLOAT4", "UHUGEINT", "DIV")


class _Polars(Dialect):
    NULL_ORDERING = "nulls_are_large"

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        SINGLE_TOKENS = {**tokens.Tokenizer.SINGLE_TOKENS, "$": TokenType.PARAMETER, "~": TokenType.IRLIKE}  # noqa: RUF012
        HEX_STRINGS = [("x'", "'"), ("X'", "'"), ("0x", "")]  # noqa: RUF012
        BIT_STRINGS = [("b'", "'"), ("B'", "'")]  # noqa: RUF012
        KEYWORDS = {  # noqa: RUF012
            **{word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if word not in _PLAIN_WORDS},
            **_OPERATORS,
            "//": TokenType.DIV,
            "INT8": TokenType.BIGINT,
        }


_DIALECT = _Polars()


def parse(text: str, dialect: str | None = None) -> Node:
    """`dialect` is one of sqlglot's."""
    reader = Dialect.get_or_raise(dialect) if dialect else _DIALECT
    if not isinstance(text, str):
        raise WrongType(f"sql: the query must be text, not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise SQLError(f"the query has over {MAX_LENGTH:,} characters.", "Pass long lists as a table, and join it.")
    text = text.removeprefix("\ufeff")
    try:
        read = reader.tokenize(text)
        if "\\" in reader.tokenizer_class.STRING_ESCAPES:
            _refuse_rare_escapes(text, read)
        words = disguised(list(_normalised(read)), reader.parser_class)
        statements = reader.parser().parse(list(words), text)
    except TokenError:
        raise _unclosed(text, reader) from None
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise SQLError(*TOO_DEEP) from None
        found = error.errors[0] if error.errors else {}
        line, word = found.get("line") or 1, found.get("highlight") or ""
        cause = str(found.get("description", error)).split(" but got <")[0].split(" for <class")[0]
        raise _at(text, line, max((found.get("col") or 1) - len(word) + 1, 1), cause) from None
    except RecursionError:
        raise SQLError(*TOO_DEEP) from None
    queries = [statement for statement in statements if statement and not isinstance(statement, exp.Semicolon)]
    if len(queries) != 1:
        raise SQLError(f"give exactly one query, not {len(queries)} statements.")
    (query,) = queries
    writes = next(query.find_all(exp.DML, exp.DDL, exp.Into, exp.Command), None)
    if writes or not isinstance(query, exp.Query | exp.Values):
        refused = writes or query
        kind = (refused.name if isinstance(refused, exp.Command) else refused.key).upper()
        raise SQLError(f"only SELECT queries run, and nothing is written, so {kind} is refused.")
    holder = exp.Paren(this=query)
    if not restore(holder):
        raise SQLError("an operator follows a test with IS.", "Put the test in brackets, as in (x IS NULL)::INT.")
    if _depth(holder.this) > MAX_DEPTH:
        raise SQLError(f"the query is nested over {MAX_DEPTH} deep.", "Use IN for a long chain of OR, or split it.")
    restored: Node = holder.this.pop()
    return restored


def check_condition(text: str) -> None:
    """Refuse text that would not stay inside a pair of brackets."""
    try:
        kinds = [token.token_type for token in _DIALECT.tokenize(text[: MAX_LENGTH + 1])]
    except TokenError:
        raise _unclosed(text) from None
    depths = list(accumulate((kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN) for kind in kinds))
    if not depths or min(depths) < 0 or depths[-1]:
        raise SQLError("it is empty, or its brackets do not match.")


def _refuse_rare_escapes(text: str, words: list[Token]) -> None:
    """Engines, and versions of sqlglot, agree on only a few."""
    for token in words:
        if token.token_type == TokenType.STRING:
            for escape in re.findall(r"\\.", text[token.start : token.end + 1], re.DOTALL):
                if escape[1] not in ("\\", "n", "t", "r", text[token.end]):
                    raise SQLError(f"the escape {escape} is not supported.", "Pass the text as a parameter.")


def _normalised(words: list[Token]) -> Iterator[Token]:
    """Every placeholder as `:name`, and an option's name as a plain word even if it is a keyword."""
    depth = anonymous = 0
    if {TokenType.PLACEHOLDER, TokenType.PARAMETER} <= {token.token_type for token in words}:
        raise SQLError("the query mixes ? with $ placeholders.", "Use one style.")
    for before, token, after in zip([None, *words], words, [*words[1:], None], strict=False):
        kind = token.token_type
        depth += (kind in (TokenType.L_PAREN, TokenType.L_BRACKET)) - (kind in (TokenType.R_PAREN, TokenType.R_BRACKET))
        if depth > MAX_BRACKETS:
            raise SQLError(f"brackets are nested over {MAX_BRACKETS} deep.", "Split the query into steps with WITH.")
        place = token.line, token.col, token.start, token.end
        if kind == TokenType.PLACEHOLDER:
            anonymous += 1
            yield from (Token(TokenType.COLON, ":", *place), Token(TokenType.VAR, str(anonymous), *place))
        elif kind == TokenType.PARAMETER:
            yield Token(TokenType.COLON, ":", *place)
        elif kind == TokenType.COLON_EQ:
            yield Token(TokenType.FARROW, token.text, *place)
        elif kind == TokenType.PARTITION and after and after.token_type == TokenType.L_PAREN:
            raise SQLError("PARTITION is not supported after a table.", "Use WHERE.")
        elif (after and after.token_type in (TokenType.FARROW, TokenType.COLON_EQ)) or (
            before and before.token_type in (TokenType.PARAMETER, TokenType.COLON) and before.end + 1 == token.start
        ):
            yield Token(TokenType.VAR, token.text, *place)
        else:
            yield token


def _at(text: str, line: int, offset: int, cause: str) -> SQLSyntaxError:
    shown, start = "".join(re.split(r"\r\n?|\n", text)[line - 1 : line]).replace("\t", " "), max(offset - 60, 0)
    pointer = f":\n{shown[start : offset + 40]}\n{' ' * (offset - 1 - start)}^\n"
    place = phrase("pointer", pointer, rest=shown[offset - 1 : offset + 40])
    error = SQLSyntaxError(f"syntax error at line {line}, column {offset}{place}{cause}.")
    error.line, error.offset = line, offset
    return error


def _unclosed(text: str, reader: Dialect = _DIALECT) -> SQLSyntaxError:
    """Where the tokenizer stopped: just after the last whole token."""
    tokenizer: Any = reader.tokenizer()
    with suppress(TokenError):
        tokenizer.tokenize(text)
    done = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
    start = len(text) - len(text[done:].lstrip())
    return _at(text, text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start), "This is never closed")


def _depth(root: Node) -> int:
    depth, level = 0, [root]
    while level:
        depth, level = depth + 1, [child for node in level for child in node.iter_expressions()]
    return depth


def text_of(node: Node) -> str:
    holder = exp.Paren(this=node.copy())
    for inner in reversed(list(holder.bfs())):
        if (text := _for_polars(inner)) is not None:
            inner.replace(exp.Var(this=text))
    return _written(holder.this.pop())


def _written(node: Node | None) -> str:
    try:
        return _DIALECT.generate(node, copy=False, comments=False, unsupported_level=ErrorLevel.RAISE) if node else ""
    except UnsupportedError as error:
        raise SQLError(f"{error}") from None


def _for_polars(node: Node) -> str | None:
    """The text of a node that sqlglot spells in another way."""
    match node:
        case exp.Array() | exp.Bracket():
            items = f"[{', '.join(map(_written, node.expressions))}]"
            # Polars cannot index a qualified name.
            return f"({_written(node.this)}){items}" if isinstance(node, exp.Bracket) else items
        case exp.IntDiv() | exp.Operator():
            return f"{_written(node.left)} {node.text('operator') or '//'} {_written(node.right)}"
        case exp.StrPosition():
            return f"POSITION({_written(node.args.get('substr'))} IN {_written(node.this)})"
        case exp.Trim() if node.expression:
            return f"TRIM({node.text('position') or 'BOTH'} {_written(node.expression)} FROM {_written(node.this)})"
        case exp.Interval() if node.unit and node.this and node.this.is_string:
            return f"INTERVAL {_written(exp.Literal.string(f'{node.name} {_written(node.unit)}'))}"
        case exp.Star() if node.args.get("except_"):
            return _written(node).replace(" EXCEPT (", " EXCLUDE (", 1)
    return None


def meaning(node: Any) -> Hashable:
    """Equal for two spellings of one expression, whatever their brackets and the case of their functions."""
    if isinstance(node, list):
        return tuple(map(meaning, node))
    if not isinstance(node, Node):
        return str(node)
    if isinstance(node, exp.Paren):
        return meaning(node.this)
    if isinstance(node, exp.Anonymous):
        return node.name.upper(), meaning(node.expressions)
    return node.key, *((part, meaning(value)) for part, value in sorted(node.args.items()) if value)


def quoted(name: str) -> exp.Identifier:
    return exp.to_identifier(name, quoted=True)


def column(name: str) -> exp.Column:
    return exp.Column(this=quoted(name))


def own_nodes(root: Node) -> list[Node]:
    """The nodes of an expression or a SELECT in reading order. A subquery is listed, but not entered."""
    return list(root.dfs(prune=lambda node: node is not root and isinstance(node, exp.Query)))
