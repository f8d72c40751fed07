"""Makes the comparisons in a user's expression exact.

As doubles, 0.1 + 0.7 is less than 0.8, and neighbouring 18-digit integers are equal. Such a comparison is evaluated on
decimal copies of its columns. A copy is NULL if a decimal cannot hold the value, and the doubles then decide. So no
value is rounded, and the result does not depend on how a number was stored.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

from sqlglot import exp

from creditsql.schema.data_type import MAX_EXACT_INTEGER
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.expressions import Expression
from creditsql.sqlgen.nodes import quote_identifier

DECIMAL_PREFIX = f"{HIDDEN_PREFIX}decimal:"  # before a column's name, it denotes the column's decimal copy

OperandKind = Literal[
    "decimal",  # always compared as a decimal
    "double",
    "native",  # an integer, or of a type that only the engine knows
    "other",  # not a number
]

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul)
_VALUE_WRAPPERS = (exp.Paren, exp.Neg, exp.Abs, exp.Coalesce, exp.Greatest, exp.Least)
_MAX_FACTOR_LENGTH = 7  # characters; the product of a longer literal and a decimal copy could exceed 38 digits
_MAX_LITERAL_LENGTH = 20


def add_exact_comparisons(expression: Expression, get_kind: Callable[[str], OperandKind]) -> Expression:
    """Return `expression` with each comparison that doubles could get wrong preceded by its decimal form.

    Args:
        expression: A user's expression.
        get_kind: Classifies a column by name.
    """
    root = exp.Paren(this=expression.node.copy())
    for comparison in list(root.find_all(*_EQUALITIES, *_ORDERINGS)):
        operands = list(comparison.iter_expressions())
        if not all(map(_has_decimal_form, operands)):
            continue
        kinds = [get_kind(column.name) for column in comparison.find_all(exp.Column)]
        if kinds and "other" not in kinds and _is_inexact_as_double(comparison, kinds):
            comparison.replace(exp.Coalesce(this=_use_decimal_copies(comparison), expressions=[comparison.copy()]))
    return replace(expression, node=root.this.pop())


def build_decimal_form(expression: Expression) -> Expression | None:
    """Return `expression` over the decimal copies of its columns, or None if decimals cannot compute it exactly."""
    if not expression.columns or not _has_decimal_form(expression.node):
        return None
    return replace(expression, node=_use_decimal_copies(expression.node))


def has_arithmetic(expression: Expression) -> bool:
    """Return whether `expression` contains a sum, a difference or a product."""
    return expression.node.find(*_ARITHMETIC) is not None


def list_identity_operands(expression: Expression) -> Iterator[str]:
    """Yield the columns that `expression` compares with a long integer, or tests for equality with another column."""
    for comparison in expression.node.find_all(*_EQUALITIES, *_ORDERINGS):
        if _compares_identity(comparison):
            yield from (column.name for column in comparison.find_all(exp.Column))


def list_numeric_operands(expression: Expression) -> Iterator[str]:
    """Yield the columns that cannot be text, because `expression` computes with them or orders them by a number."""
    for column in expression.node.find_all(exp.Column):
        parent = column.parent
        while isinstance(parent, _VALUE_WRAPPERS):
            parent = parent.parent
        is_computed = isinstance(parent, (*_ARITHMETIC, exp.Div)) and not parent.find(exp.Interval)
        is_ordered = isinstance(parent, _ORDERINGS) and any(operand.is_number for operand in parent.iter_expressions())
        if is_computed or is_ordered:
            yield column.name


def _is_inexact_as_double(comparison: exp.Expr, kinds: list[OperandKind]) -> bool:
    if comparison.find(*_ARITHMETIC) or "decimal" in kinds:
        return True
    return "double" in kinds and _compares_identity(comparison)


def _compares_identity(comparison: exp.Expr) -> bool:
    if isinstance(comparison, _EQUALITIES) and len(list(comparison.find_all(exp.Column))) > 1:
        return True
    literals = comparison.find_all(exp.Literal)
    return any(literal.is_int and int(literal.name) >= MAX_EXACT_INTEGER for literal in literals)


def _has_decimal_form(node: exp.Expr) -> bool:
    """Whether `node` is a sum of columns and literals, in which a term may be multiplied by one short literal."""
    if isinstance(node, exp.Column):
        return True
    if isinstance(node, exp.Literal):
        return node.is_number and "e" not in node.name.lower() and len(node.name) <= _MAX_LITERAL_LENGTH
    if isinstance(node, exp.Coalesce):
        defaults = node.expressions
        return isinstance(node.this, exp.Column) and all(map(_is_short_literal, defaults))
    if isinstance(node, exp.Mul):
        has_literal_factor = _is_short_literal(node.this) or _is_short_literal(node.expression)
        if not has_literal_factor or len(list(node.find_all(exp.Mul))) > 1:
            return False
    elif not isinstance(node, exp.Add | exp.Sub | exp.Paren | exp.Neg | exp.Abs):
        return False
    return all(map(_has_decimal_form, node.iter_expressions()))


def _is_short_literal(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal) and _has_decimal_form(node) and len(node.name) <= _MAX_FACTOR_LENGTH


def _use_decimal_copies(tree: exp.Expr) -> exp.Expr:
    def convert_node(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            return exp.Column(this=quote_identifier(DECIMAL_PREFIX + node.name).node)
        if isinstance(node, exp.Coalesce):  # the default replaces a missing value, not one that has no decimal copy
            is_missing = exp.Is(this=node.this.copy(), expression=exp.Null())
            branch = exp.If(this=is_missing, true=node.expressions[0].copy())
            return exp.Case(ifs=[branch], default=convert_node(node.this))
        return node

    return tree.transform(convert_node)
