"""Rewrites a user's expression so that another engine computes DuckDB's value, or rejects it.

Each construct is either known to be equal on every engine, or rebuilt from constructs that are. The rules for
arithmetic, text and dates are in `portable_numbers.py`, `portable_text.py` and `portable_dates.py`.
"""

from sqlglot import exp

from creditsql.errors import ProjectError
from creditsql.schema.data_type import DATA_TYPES
from creditsql.sqlgen import portable_dates, portable_numbers, portable_text
from creditsql.sqlgen.dialects import SOURCE_DIALECT, Dialect
from creditsql.sqlgen.portable_rules import (
    ExpressionType,
    NotPortableError,
    Rule,
    annotate_type,
    build_from_pattern,
    check_size,
    create_identity_rule,
    get_type,
)

# Keys of `Expr.meta`.
SOURCE_TEXT_KEY = "source_text"  # on the root of a user's expression: the text that the user wrote
DATA_TYPE_KEY = "data_type"  # on each of its columns: the column's DataType, or None

# The type of a column, by the SQL type that its DataType is cast to.
_COLUMN_TYPES: dict[str, ExpressionType] = {
    "BIGINT": "integer",
    DATA_TYPES["decimal"].sql_type: "decimal",
    "DOUBLE": "double",
    "TEXT": "text",
    "BOOLEAN": "boolean",
    "DATE": "date",
}


def make_portable(tree: exp.Expr, dialect: Dialect) -> None:
    """Rewrite each user's expression in `tree`, in place, for `dialect`.

    Raises:
        ProjectError: If an expression cannot have DuckDB's value in `dialect`.
    """
    roots = [node for node in tree.walk(prune=_is_user_expression) if _is_user_expression(node)]
    for root in roots:
        try:
            rewritten = _rewrite_node(root.copy(), dialect)
        except NotPortableError as error:
            raise ProjectError(
                f"{root.meta[SOURCE_TEXT_KEY]!r:.200} cannot be used on {dialect.name}: {error} Rewrite it, or "
                "compute it in a `prepare` model, which is not transpiled."
            ) from None
        root.replace(rewritten)


def _is_user_expression(node: exp.Expr) -> bool:
    return node.meta_get(SOURCE_TEXT_KEY) is not None


def _rewrite_node(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    if isinstance(node, exp.Column):
        return annotate_type(node, _get_column_type(node))
    if isinstance(node, exp.DataType | exp.Var):
        return node
    rule = _get_rule(node)
    exp.replace_children(node, _rewrite_node, dialect)
    rewritten = rule(node, dialect)
    return rewritten if rewritten is node else check_size(rewritten)


def _get_column_type(column: exp.Column) -> ExpressionType:
    data_type = column.meta_get(DATA_TYPE_KEY)
    if data_type is None:
        return None
    return _COLUMN_TYPES.get(DATA_TYPES[data_type].sql_type)


def _get_rule(node: exp.Expr) -> Rule:
    is_anonymous = isinstance(node, exp.Anonymous)
    rule = _FUNCTION_RULES.get(node.name.upper()) if is_anonymous else _NODE_RULES.get(type(node))
    if rule is not None:
        return rule
    if node.find(exp.Array):
        construct = "a list"
    elif is_anonymous:
        construct = node.name.upper()
    else:
        construct = node.sql(SOURCE_DIALECT).partition("(")[0].upper()
    raise NotPortableError(f"{construct} is not known to give DuckDB's value there.")


def _rewrite_literal(node: exp.Expr, _: Dialect) -> exp.Expr:
    if node.is_string:
        return annotate_type(node, "text")
    if "e" in node.name.lower():  # a DOUBLE on DuckDB, but NUMERIC on PostgreSQL
        return build_from_pattern("CAST($x AS DOUBLE)", "double", x=exp.Literal.string(node.name))
    return annotate_type(node, "decimal" if "." in node.name else "integer")


def _annotate_common_type(node: exp.Expr, branches: list[exp.Expr | None]) -> exp.Expr:
    """Annotate a node whose value is that of one of `branches`."""
    values = [branch for branch in branches if branch is not None and not isinstance(branch, exp.Null)]
    types = {get_type(value) for value in values}
    if len(types) == 1:
        return annotate_type(node, types.pop())
    return annotate_type(node, portable_numbers.get_widest_type(*values))


def _annotate_from_first_argument(node: exp.Expr, _: Dialect) -> exp.Expr:
    return _annotate_common_type(node, [node.this])


def _annotate_from_all_arguments(node: exp.Expr, _: Dialect) -> exp.Expr:
    return _annotate_common_type(node, [node.this, *node.expressions])


def _annotate_if(node: exp.Expr, _: Dialect) -> exp.Expr:
    return _annotate_common_type(node, [node.args["true"], node.args.get("false")])


def _annotate_case(node: exp.Expr, _: Dialect) -> exp.Expr:
    results = [branch.args["true"] for branch in node.args["ifs"]]
    return _annotate_common_type(node, [*results, node.args.get("default")])


def _rewrite_extremum(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    portable_text.apply_binary_collation(node, dialect)
    return _annotate_from_all_arguments(node, dialect)


def _rewrite_comparison(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    portable_text.apply_binary_collation(node, dialect)
    return annotate_type(node, "boolean")


def _rewrite_try_cast(node: exp.Expr, _: Dialect) -> exp.Expr:
    if get_type(node.this) == "text" and node.args["to"].is_type("double"):
        return portable_text.parse_number_or_null(node.this)
    raise NotPortableError("engines differ in what TRY_CAST accepts. Use TRY_CAST(text AS DOUBLE).")


def _rewrite_cast(node: exp.Expr, _: Dialect) -> exp.Expr:
    value, target = node.this, node.args["to"]
    is_computed_text = get_type(value) == "text" and not value.is_string
    if target.is_type("text", "varchar"):
        return portable_text.cast_to_text(value)
    if target.is_type("double"):
        if get_type(value) == "boolean":
            return build_from_pattern("CAST(CAST($x AS INT) AS DOUBLE)", "double", x=value)
        return annotate_type(node, "double")
    if target.is_type("int", "bigint", "smallint"):
        node.set("this", portable_numbers.round_for_integer_cast(value))
        return annotate_type(node, "integer")
    if target.is_type("boolean"):
        return build_from_pattern("AS_FLAG($x)", "boolean", x=value)
    if target.is_type("date"):
        if is_computed_text:  # PostgreSQL would guess the field order of 01/02/2024
            pattern = "CAST(CASE WHEN $x LIKE '____-%' THEN $x ELSE 'not a date: ' || $x END AS DATE)"
            return build_from_pattern(pattern, "date", x=value)
        return annotate_type(node, "date")
    if target.is_type("timestamp", "timestampntz") and not is_computed_text:
        return build_from_pattern("CAST($x AS TIMESTAMP)", "timestamp", x=value)
    raise NotPortableError(
        f"engines differ in a cast to {target.sql(SOURCE_DIALECT)}. Cast to DOUBLE, BIGINT, TEXT, BOOLEAN or DATE."
    )


def _rewrite_sum_or_difference(node: exp.Expr, _: Dialect) -> exp.Expr:
    types = {get_type(node.this), get_type(node.expression)}
    if "interval" in types:
        return annotate_type(node, "timestamp")
    if isinstance(node, exp.Sub) and "date" in types and types <= {"date", None}:
        return build_from_pattern("DATE_DIFF('day', $b, $a)", "integer", a=node.this, b=node.expression)
    if "timestamp" in types:
        raise NotPortableError("engines differ in arithmetic on timestamps. Use DATE_DIFF.")
    if "date" in types:
        return annotate_type(node, "date")
    return annotate_type(node, portable_numbers.get_widest_type(node.this, node.expression))


_NODE_RULES: dict[type[exp.Expr], Rule] = {
    exp.Literal: _rewrite_literal,
    exp.Null: create_identity_rule(None),
    **dict.fromkeys((exp.Boolean, exp.And, exp.Or, exp.Not, exp.Is, exp.In), create_identity_rule("boolean")),
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ), create_identity_rule("boolean")),
    **dict.fromkeys((exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between), _rewrite_comparison),
    **dict.fromkeys((exp.Paren, exp.Neg, exp.Abs, exp.Nullif), _annotate_from_first_argument),
    **dict.fromkeys((exp.Greatest, exp.Least), _rewrite_extremum),
    **dict.fromkeys((exp.Add, exp.Sub), _rewrite_sum_or_difference),
    exp.Coalesce: _annotate_from_all_arguments,
    exp.If: _annotate_if,
    exp.Case: _annotate_case,
    exp.Cast: _rewrite_cast,
    exp.TryCast: _rewrite_try_cast,
    **portable_numbers.NODE_RULES,
    **portable_text.NODE_RULES,
    **portable_dates.NODE_RULES,
}
# The functions for which sqlglot has no node type, by name.
_FUNCTION_RULES: dict[str, Rule] = {
    **portable_numbers.FUNCTION_RULES,
    **portable_text.FUNCTION_RULES,
    **portable_dates.FUNCTION_RULES,
}
