"""Makes LEAST and GREATEST in a user's expression return NULL for a missing argument, which every engine skips."""

from collections.abc import Iterator

from sqlglot import exp

from creditsql.sqlgen.portable_rules import check_size

_EXTREMA = (exp.Least, exp.Greatest)
# The constructs that return NULL if any argument is NULL, given that the outermost extremum is guarded.
_STRICT_NODES = (*_EXTREMA, exp.Paren, exp.Neg, exp.Abs, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round)


def guard_extrema(root: exp.Expr) -> None:
    """Wrap each LEAST and GREATEST below `root` in a CASE that tests its inputs, in place.

    Directly nested calls share one CASE, so the SQL does not double with each level.
    """
    extrema = [node for node in root.find_all(*_EXTREMA) if not _is_nested(node) and not _tests_any_argument(node)]
    for extremum in reversed(extrema):  # the innermost first
        conditions = list(dict.fromkeys(_iter_conditions(extremum)))
        if conditions:
            extremum.replace(check_size(exp.case().when(exp.and_(*conditions), extremum)))


def _is_nested(extremum: exp.Expr) -> bool:
    node = extremum.parent
    while isinstance(node, _STRICT_NODES):
        if isinstance(node, _EXTREMA) and not _tests_any_argument(node):
            return True
        node = node.parent
    return False


def _tests_any_argument(extremum: exp.Expr) -> bool:
    """`GREATEST(a, b) >= 90` means that any argument is at least 90, which a missing one cannot make false."""
    is_upper = isinstance(extremum, exp.Greatest) == (extremum.arg_key == "this")
    return isinstance(extremum.parent, (exp.GT, exp.GTE) if is_upper else (exp.LT, exp.LTE))


def _iter_conditions(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the conditions under which `node` is not missing."""
    if isinstance(node, _STRICT_NODES):
        for argument in node.iter_expressions():
            yield from _iter_conditions(argument)
        if isinstance(node, exp.Div) and not node.expression.is_number:  # 0 / 0 is NaN, the greatest number
            yield exp.not_(exp.IsNan(this=node.copy()))
    elif node.find(exp.Column, exp.Null):
        yield exp.not_(node.is_(exp.null()))
