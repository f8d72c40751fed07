"""The building blocks of the rules that make a user's expression portable."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from sqlglot import exp, parse_one

from creditsql.sqlgen.dialects import SOURCE_DIALECT, Dialect

# None is a type that only the engine knows, such as that of a column that no fit has read.
ExpressionType = Literal["integer", "decimal", "double", "text", "boolean", "date", "timestamp", "interval"] | None
# Takes a node whose arguments are already portable, and returns its replacement, annotated with its type.
Rule = Callable[[exp.Expr, Dialect], exp.Expr]

_MAX_NODES = 50_000
_TYPE_KEY = "result_type"  # in `Expr.meta`
_PATTERN_CONSTANTS = {"$INFINITY": "CAST('Infinity' AS DOUBLE)", "$NAN": "CAST('NaN' AS DOUBLE)"}


class NotPortableError(Exception):
    """An expression's value would differ from DuckDB's. The message is a sentence that gives the reason."""


def annotate_type(node: exp.Expr, result_type: ExpressionType) -> exp.Expr:
    """Record `result_type` on `node`, and return `node`."""
    node.meta[_TYPE_KEY] = result_type
    return node


def get_type(node: exp.Expr) -> ExpressionType:
    """Return the type that `annotate_type` recorded on `node`, or None."""
    result_type: ExpressionType = node.meta_get(_TYPE_KEY)
    return result_type


def create_identity_rule(result_type: ExpressionType) -> Rule:
    """Return the rule for a construct that is equal on every engine: it only records `result_type`."""
    return lambda node, _: annotate_type(node, result_type)


def build_from_pattern(pattern: str, result_type: ExpressionType, /, **arguments: exp.Expr) -> exp.Expr:
    """Build an expression of `result_type` from `pattern`: DuckDB SQL with `$name` for each of `arguments`."""
    root = exp.Paren(this=_parse_pattern(pattern).copy())
    for placeholder in list(root.find_all(exp.Placeholder)):
        placeholder.replace(_add_parentheses(arguments[placeholder.name].copy()))
    return annotate_type(_add_parentheses(root.this.pop()), result_type)


def check_size(node: exp.Expr) -> exp.Expr:
    """Return `node`, the result of a rewrite that repeats its arguments and so grows exponentially if it is nested.

    Raises:
        NotPortableError: If `node` has more than 50,000 nodes.
    """
    if sum(1 for _ in node.walk()) > _MAX_NODES:
        raise NotPortableError("it is too long. Split it up in [columns].")
    return node


def get_integer_literal(node: exp.Expr | None, default: int | None = None) -> int | None:
    """Return the value of an integer literal, `default` if `node` is None, and None for any other expression."""
    if node is None:
        return default
    return int(node.to_py()) if node.is_int else None


def _add_parentheses(node: exp.Expr) -> exp.Expr:
    is_operator = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg) and not isinstance(node, exp.Func)
    if is_operator:
        return annotate_type(exp.Paren(this=node), get_type(node))
    return node


@cache
def _parse_pattern(pattern: str) -> exp.Expr:
    for name, value in _PATTERN_CONSTANTS.items():
        pattern = pattern.replace(name, value)
    return parse_one(pattern, dialect=SOURCE_DIALECT)
