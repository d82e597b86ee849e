"""SQL text to a tree and back, changing nothing that Polars would read differently."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, ClassVar

from sqlglot import exp, generator, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, ParseError, TokenError, UnsupportedError
from sqlglot.tokenizer_core import Token, TokenType

Node = exp.Expr

MAX_LENGTH = 200_000
MAX_BRACKETS = 32
MAX_DEPTH = 300


class SQLError(ValueError):
    """A query that cannot be run."""


class _Polars(Dialect):
    NULL_ORDERING = "nulls_are_large"

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        SINGLE_TOKENS = {**tokens.Tokenizer.SINGLE_TOKENS, "$": TokenType.PARAMETER}  # noqa: RUF012
        KEYWORDS = {**tokens.Tokenizer.KEYWORDS, "INT8": TokenType.BIGINT}  # noqa: RUF012

    class Parser(parser.Parser):
        # sqlglot would rename the functions that it knows, and reorder their arguments.
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS = {  # noqa: RUF012
            name: parser.Parser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM")
        }

    class Generator(generator.Generator):
        SINGLE_STRING_INTERVAL = True
        STAR_EXCEPT = "EXCLUDE"
        TRANSFORMS = {  # noqa: RUF012
            **generator.Generator.TRANSFORMS,
            exp.Array: lambda self, array: f"[{self.expressions(array, flat=True)}]",
        }


_DIALECT = _Polars()


def parse(text: str) -> Node:
    if not isinstance(text, str):
        raise TypeError(f"sql: the query must be text, not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise SQLError(f"sql: the query has over {MAX_LENGTH:,} characters. Pass long lists as a table, and join it.")
    text = text.removeprefix("\ufeff")
    try:
        statements = _DIALECT.parser().parse(list(_normalised(_DIALECT.tokenize(text))), text)
    except TokenError:
        raise SQLError(f"sql: syntax error {_unclosed(text)}.") from None
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        line, word = found.get("line") or 1, found.get("highlight") or ""
        cause = str(found.get("description", error)).split(" but got <")[0].split(" for <class")[0]
        raise SQLError(
            f"sql: syntax error {_at(text, line, (found.get('col') or 1) - len(word) + 1)}{cause}."
        ) from None
    except RecursionError:
        raise SQLError("sql: the query is nested too deeply. Split it into steps with WITH.") from None
    queries = [statement for statement in statements if statement and not isinstance(statement, exp.Semicolon)]
    if len(queries) != 1:
        raise SQLError(f"sql: give exactly one query, not {len(queries)} statements.")
    (query,) = queries
    writes = next(query.find_all(exp.DML, exp.DDL, exp.Into, exp.Command), None)
    if writes or not isinstance(query, exp.Query):
        kind = (writes or query).key.upper()
        raise SQLError(f"sql: only SELECT queries run, and nothing is written, so {kind} is refused.")
    if _depth(query) > MAX_DEPTH:
        raise SQLError(f"sql: the query is nested over {MAX_DEPTH} deep. Use IN for a long chain of OR, or split it.")
    return query


def _normalised(words: list[Token]) -> Iterator[Token]:
    """Every placeholder as `:name`, and an option's name as a plain word even if it is a keyword."""
    depth = anonymous = 0
    for before, token, after in zip([None, *words], words, [*words[1:], None], strict=False):
        kind = token.token_type
        depth += (kind in (TokenType.L_PAREN, TokenType.L_BRACKET)) - (kind in (TokenType.R_PAREN, TokenType.R_BRACKET))
        if depth > MAX_BRACKETS:
            raise SQLError(f"sql: brackets are nested over {MAX_BRACKETS} deep. Split the query into steps with WITH.")
        place = token.line, token.col, token.start, token.end
        if kind == TokenType.PLACEHOLDER:
            anonymous += 1
            yield from (Token(TokenType.COLON, ":", *place), Token(TokenType.VAR, str(anonymous), *place))
        elif kind == TokenType.PARAMETER:
            yield Token(TokenType.COLON, ":", *place)
        elif (after and after.token_type == TokenType.FARROW) or (
            before and before.token_type in (TokenType.PARAMETER, TokenType.COLON) and before.end + 1 == token.start
        ):
            yield Token(TokenType.VAR, token.text, *place)
        else:
            yield token


def _at(text: str, line: int, column: int) -> str:
    column, shown = max(column, 1), "".join(text.splitlines()[line - 1 : line]).replace("\t", " ")
    start = max(column - 60, 0)
    return f"at line {line}, column {column}:\n{shown[start : column + 40]}\n{' ' * (column - 1 - start)}^\n"


def _unclosed(text: str) -> str:
    """Where the tokenizer stopped: just after the last whole token."""
    tokenizer: Any = _DIALECT.tokenizer()
    with suppress(TokenError):
        tokenizer.tokenize(text)
    done = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
    start = len(text) - len(text[done:].lstrip())
    return f"{_at(text, text.count(chr(10), 0, start) + 1, start - text.rfind(chr(10), 0, start))}This is never closed"


def _depth(root: Node) -> int:
    depth, level = 0, [root]
    while level:
        depth, level = depth + 1, [child for node in level for child in node.iter_expressions()]
    return depth


def text_of(node: Node) -> str:
    try:
        return _DIALECT.generate(node, comments=False, unsupported_level=ErrorLevel.RAISE)
    except UnsupportedError as error:
        raise SQLError(f"sql: {error}") from None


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


def column(name: str) -> exp.Column:
    return exp.Column(this=exp.to_identifier(name, quoted=True))


def own_nodes(root: Node) -> list[Node]:
    """The nodes of an expression or a SELECT in reading order. A subquery is listed, but not entered."""
    return list(root.dfs(prune=lambda node: node is not root and isinstance(node, exp.Query)))
