"""Query rewrites that a dialect can list in `Dialect.rewrites`. Each modifies a tree in place."""

import re
from collections import Counter

from sqlglot import exp

from creditsql.sqlgen.portable_rules import get_type

_MAX_NESTING_DEPTH = 16  # deeper queries overflow the stack, in Python or in Java


def add_optimization_fences(tree: exp.Expr) -> None:
    """Add OFFSET 0 to each CTE that computes a column with several references.

    PostgreSQL inlines a CTE's expression at each reference, which grows exponentially along a chain of CTEs.
    OFFSET 0 prevents that. Unlike MATERIALIZED, it stores nothing and keeps the query parallel.
    """
    reference_counts = Counter(column.name for column in tree.find_all(exp.Column))
    for raw_sql in tree.find_all(exp.Var):  # from `to_raw_sql`
        reference_counts.update(re.findall(r"[a-z]\w+", raw_sql.name))
    for cte in tree.find_all(exp.CTE):
        select = cte.this
        if not isinstance(select, exp.Select):
            continue
        if any(select.args.get(clause) for clause in ("group", "limit", "offset")):
            continue
        computed = [item for item in select.expressions if not isinstance(item.unalias(), exp.Column | exp.Star)]
        if any(reference_counts[item.alias] > 1 for item in computed):
            select.set("offset", exp.Offset(expression=exp.Literal.number(0)))


def nest_ctes(tree: exp.Expr) -> None:
    """Turn each CTE that only the next one reads into a subquery.

    Spark's planning time is quadratic in the length of a chain of CTEs, but not of subqueries.
    """
    for with_clause in list(tree.find_all(exp.With)):
        query = with_clause.parent or tree
        reference_counts = Counter(table.name for table in query.find_all(exp.Table))
        ctes = list(with_clause.expressions)
        next_queries = [cte.this for cte in ctes[1:]] + [query]
        depth = 0
        for cte, next_query in zip(ctes, next_queries, strict=True):
            from_clause = next_query.args.get("from_")
            source = from_clause.this if from_clause else None
            is_read_by_next = isinstance(source, exp.Table) and source.name == cte.alias and not source.db
            if source is None or not is_read_by_next or reference_counts[cte.alias] != 1 or depth >= _MAX_NESTING_DEPTH:
                depth = 0
                continue
            depth += 1
            if not cte.alias_column_names:
                cte.pop()
                source.replace(exp.Subquery(this=cte.this, alias=source.args.get("alias") or cte.args["alias"]))
        if not with_clause.expressions:
            with_clause.pop()


def cast_divisions(tree: exp.Expr) -> None:
    """Divide in DOUBLE. Engines other than DuckDB round a quotient of decimals to a few digits."""
    for division in list(tree.find_all(exp.Div)):
        if not _is_double(division.left) and not _is_double(division.right):
            division.set("this", exp.Cast(this=division.left.unnest(), to=exp.DataType(this=exp.DType.DOUBLE)))
        division.set("typed", True)


def order_row_numbers(tree: exp.Expr, order: str) -> None:
    """Add ORDER BY `order` to each ROW_NUMBER that has none, for engines that require one."""
    for window in tree.find_all(exp.Window):
        if isinstance(window.this, exp.RowNumber) and not window.args.get("order"):
            window.set("order", exp.Order(expressions=[exp.Var(this=order)]))


def normalize_identifier_case(tree: exp.Expr) -> None:
    """Convert plain quoted identifiers to upper case.

    Snowflake stores an identifier in upper case unless it was created in quotes, which a plain name seldom is.
    """
    for identifier in tree.find_all(exp.Identifier):
        if identifier.quoted and re.fullmatch(r"[A-Za-z_]\w*", identifier.name, re.ASCII):
            identifier.set("this", identifier.name.upper())


def _is_double(node: exp.Expr) -> bool:
    return get_type(node) == "double" or (isinstance(node, exp.Cast) and node.is_type("double"))
