"""Classifies how a user's expression uses each column, which determines what a missing-value marker means there."""

from typing import Literal, NamedTuple

from sqlglot import exp

from creditsql.sqlgen.portable import DATA_TYPE_KEY

Usage = Literal[
    "compared",  # it is compared as text, directly or through text functions
    "returned",  # it is the result, or a part of a concatenated result
    "nullable",  # it is tested for NULL, or cast to a type other than text
    "flag",  # it is a condition
    "other",
]


class ColumnReference(NamedTuple):
    """One occurrence of a column in an expression. `is_key` means that it reads the column's category key."""

    name: str
    usage: Usage
    is_key: bool


# Keys of `Expr.meta` on a column.
USAGE_KEY = "usage"
KEY_FLAG = "is_key"

VALUE_COMPARISONS = (
    *(exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In),
    *(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between),
)
PATTERN_MATCHES = (exp.Like, exp.ILike, exp.Contains, exp.StartsWith, exp.EndsWith)

_WHOLE_TEXT_FUNCTIONS = (exp.Upper, exp.Lower, exp.Trim, exp.Replace, exp.RegexpReplace, exp.DPipe, exp.Concat)
_SUBSTRING_FUNCTIONS = (exp.Left, exp.Right, exp.Substring, exp.SplitPart, exp.RegexpExtract)
_TEXT_FUNCTIONS = (*_WHOLE_TEXT_FUNCTIONS, *_SUBSTRING_FUNCTIONS)


def list_operands(comparison: exp.Expr) -> list[exp.Expr]:
    """Return the operands of `comparison` without their parentheses, starting with the left one."""
    others = [operand for operand in comparison.iter_expressions() if operand is not comparison.this]
    return [operand.unnest() for operand in (comparison.this, *others)]


def is_text(node: exp.Expr) -> bool | None:
    """Return whether the value of `node` is text, or None if only the engine knows."""
    if isinstance(node, exp.Column):
        data_type = node.meta_get(DATA_TYPE_KEY)
        return None if data_type is None else bool(data_type == "text")
    if node.is_string or isinstance(node, _TEXT_FUNCTIONS):
        return True
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.TEXT_TYPES)
    if branches := _list_branches(node):
        # A string literal takes the type of the other branches, as in COALESCE(closed_on, '9999-12-31').
        results = {is_text(branch) for branch in branches if not branch.is_string and not isinstance(branch, exp.Null)}
        return False if False in results else None if results == {None} else True
    return None if isinstance(node, exp.Func) and not isinstance(node, exp.Binary) else False


def classify_usage(column: exp.Column) -> Usage:
    """Return how the expression uses `column`, from the nearest construct that does not pass its text on."""
    if _is_condition(column):
        return "flag"
    node: exp.Expr = column
    is_substring = False
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.Coalesce) and node is not _list_branches(parent)[-1]:
            return "nullable"
        if isinstance(parent, exp.If) and isinstance(parent.parent, exp.Case) and node.arg_key == "true":
            parent = parent.parent
        elif not _passes_text_on(parent, node):
            return _classify_consumer(parent, node)
        is_substring = is_substring or isinstance(parent, _SUBSTRING_FUNCTIONS)
        node = parent
    return "other" if is_substring else "returned"


def _classify_consumer(consumer: exp.Expr, argument: exp.Expr) -> Usage:
    if isinstance(consumer, exp.Is | exp.Cast | exp.StrToTime):
        return "nullable"
    if isinstance(consumer, (*PATTERN_MATCHES, exp.RegexpLike, exp.RegexpFullMatch, exp.StrPosition)):
        return "compared"
    if isinstance(consumer, VALUE_COMPARISONS):
        operands = list_operands(consumer)
    elif isinstance(consumer, exp.Case):
        operands = [argument, *(branch.this for branch in consumer.args["ifs"])]
    else:
        return "other"
    results = {is_text(operand) for operand in operands if not isinstance(operand, exp.Null)}
    return "compared" if True in results and False not in results else "other"


def _is_condition(node: exp.Expr) -> bool:
    parent = node.parent
    if isinstance(parent, exp.Paren | exp.Coalesce):
        return _is_condition(parent) or any(isinstance(branch, exp.Boolean) for branch in parent.expressions)
    if isinstance(parent, exp.If) and node.arg_key == "this":
        return not (isinstance(parent.parent, exp.Case) and parent.parent.this)
    if isinstance(parent, exp.Is | exp.EQ | exp.NEQ):
        return isinstance(parent.expression, exp.Boolean)
    return isinstance(parent, exp.And | exp.Or | exp.Not) or (type(parent) is exp.Cast and parent.is_type("boolean"))


def _passes_text_on(parent: exp.Expr, argument: exp.Expr) -> bool:
    if isinstance(parent, (*_TEXT_FUNCTIONS, exp.Cast)):
        return bool(is_text(parent))
    return any(branch is argument for branch in _list_branches(parent))


def _list_branches(node: exp.Expr) -> list[exp.Expr]:
    """Return the arguments of which `node` returns one. The list is empty if it computes a new value."""
    if isinstance(node, exp.Paren | exp.Nullif | exp.Coalesce):
        branches = [node.this, *node.expressions]
    elif isinstance(node, exp.If):
        branches = [node.args["true"], node.args.get("false")]
    elif isinstance(node, exp.Case):
        branches = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    else:
        branches = []
    return [branch for branch in branches if branch is not None]
