"""sqlglot's parser cannot be extended in its compiled build. What it would misread is disguised, and restored after."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

_MARK = "\ud800"
"""Half of a surrogate pair, which is in no valid text."""
_OWN_SYNTAX = {"CAST", "TRY_CAST", "SAFE_CAST", "EXTRACT", "SUBSTRING", "TRIM", "NORMALIZE", "POSITION"}
_OPERAND_ENDS = {"VAR", "IDENTIFIER", "NUMBER", "STRING", "R_PAREN", "R_BRACKET", "TRUE", "FALSE", "NULL", "END"}
_TYPED_THEN_CAST = ["STRING", "DCOLON"]
_TESTS: dict[str, Callable[[], exp.Expr]] = {
    "NULL": exp.Null,
    "UNKNOWN": exp.Null,
    "TRUE": exp.true,
    "FALSE": exp.false,
}


def disguised(words: list[Token], parser: type[Parser]) -> Iterator[Token]:
    """Calls keep their names and arguments, unknown operators pass, and IS binds as loosely as it does in Polars."""
    special = {*parser.FUNCTION_PARSERS, "IF"} - _OWN_SYNTAX
    words, skip = _values_as_selects(words), 0
    for i, token in enumerate(words):
        if skip:
            skip -= 1
            continue
        kind, before = token.token_type, words[i - 1].token_type.name if i else ""
        ahead = [one.text.upper() if _is_word(one) else "" for one in words[i + 1 : i + 4]]
        is_call = ahead[:1] == ["("] and _is_word(token)
        made = [(kind, token.text)]
        if kind == TokenType.R_PAREN:
            # The documented way to keep sqlglot from rewriting a call.
            token.comments.append(" sqlglot.anonymous ")
        elif kind == TokenType.IS and before != "DOT":
            negated = ahead[:1] == ["NOT"]
            if ahead[negated:][:2] == ["DISTINCT", "FROM"]:
                made = [(TokenType.EQ, "IS"), (TokenType.VAR, f"{_MARK}{'NOT ' * negated}DISTINCT")]
                made, skip = [*made, (TokenType.NEQ, "FROM")], 2 + negated
            elif (test := "".join(ahead[negated:][:1])) in _TESTS:
                made, skip = [(TokenType.EQ, "IS"), (TokenType.VAR, f"{_MARK}{'NOT ' * negated}{test}")], 1 + negated
        elif kind == TokenType.IRLIKE or (kind == TokenType.XOR and (before in _OPERAND_ENDS or not is_call)):
            made = [(TokenType.OPERATOR, token.text), (TokenType.L_PAREN, "("), (TokenType.VAR, token.text)]
            made.append((TokenType.R_PAREN, ")"))
        elif kind in parser.TYPE_TOKENS and [one.token_type.name for one in words[i + 1 : i + 3]] == _TYPED_THEN_CAST:
            # In TIMESTAMP '...'::DATE, sqlglot would apply the casts in the wrong order.
            made, skip = [(TokenType.STRING, words[i + 1].text), (TokenType.DCOLON, "::"), *made], 1
        elif is_call and token.text.upper() in special and before not in ("ALIAS", "DCOLON"):
            made = [(TokenType.VAR, token.text + _MARK)]
        if made == [(kind, token.text)]:
            yield token
        else:
            yield from (Token(*one, token.line, token.col, token.start, token.end) for one in made)


def _is_word(token: Token) -> bool:
    return token.token_type != TokenType.IDENTIFIER and not token.token_type.name.endswith("STRING")


def restore(root: exp.Expr) -> bool:
    """Take the disguises off. False if an IS is followed by an operator that took its operand."""
    for node in reversed(list(root.bfs())):
        if isinstance(name := node.args.get("this"), str) and name.endswith(_MARK):
            node.set("this", name.removesuffix(_MARK))
        elif isinstance(node, exp.EQ) and isinstance(node.right, exp.Column) and node.right.name.startswith(_MARK):
            *negated, test = node.right.name.removeprefix(_MARK).split()
            if test != "DISTINCT":
                found = exp.Is(this=node.this, expression=_TESTS[test]())
                _bracket(node.replace(exp.Not(this=found) if negated else found))
        elif isinstance(node, exp.NEQ) and isinstance(node.left, exp.EQ) and node.left.right.name.startswith(_MARK):
            kind = exp.NullSafeEQ if "NOT" in node.left.right.name else exp.NullSafeNEQ
            node.replace(kind(this=node.left.this, expression=node.expression))
        elif isinstance(node, exp.Not):
            _bracket(node)
        elif isinstance(node, exp.Intersect) and isinstance(node.this, exp.Union | exp.Except):
            _intersect_first(node)
    return not any(name.name.startswith(_MARK) for name in root.find_all(exp.Identifier))


def _intersect_first(node: exp.Intersect) -> None:
    """Older versions of sqlglot read a chain of set operations from left to right."""
    outer = node.this.pop()
    node.replace(outer)
    for clause in ("with_", "order", "limit", "offset"):
        outer.set(clause, node.args.pop(clause, None))
    node.set("this", outer.expression)
    outer.set("expression", node)


def _values_as_selects(words: list[Token]) -> list[Token]:
    """Older versions of sqlglot take no ORDER BY or LIMIT after the VALUES of a subquery."""
    words = list(words)
    for start in reversed([i for i, token in enumerate(words) if token.token_type == TokenType.VALUES]):
        depth, end = 0, start + 1
        while end < len(words) and (depth or words[end].token_type in (TokenType.L_PAREN, TokenType.COMMA)):
            depth += (words[end].token_type == TokenType.L_PAREN) - (words[end].token_type == TokenType.R_PAREN)
            end += 1
        if start + 1 < end < len(words) and words[end].token_type in (TokenType.ORDER_BY, TokenType.LIMIT):
            kinds = TokenType.SELECT, TokenType.STAR, TokenType.FROM, TokenType.L_PAREN, TokenType.R_PAREN
            *opening, closing = (Token(kind, kind.name, words[start].line, words[start].col) for kind in kinds)
            words[start:end] = [*opening, *words[start:end], closing]
    return words


def _bracket(node: exp.Expr) -> None:
    """A NOT that is moved to the front would cover other operands."""
    if isinstance(node, exp.Not) and isinstance(node.parent, exp.Predicate | exp.Operator):
        node.replace(brackets := exp.Paren())
        brackets.set("this", node)
