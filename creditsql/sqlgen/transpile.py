"""Generates the SQL text of a tree in one dialect."""

from collections.abc import Callable
from functools import partial

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, UnsupportedError
from sqlglot.generator import Generator

from creditsql.errors import ProjectError
from creditsql.sqlgen.dialects import SOURCE_DIALECT, Dialect, get_dialect
from creditsql.sqlgen.portable import make_portable
from creditsql.sqlgen.sqlglot_adapter import NodeHandler, override_handlers

_MAX_LINE_WIDTH = 110
_MAX_INLINE_CASE_CLAUSES = 4  # CASE, two branches and END


def transpile_node(node: exp.Expr, dialect_name: str, *, pretty: bool) -> str:
    """Return the SQL of `node`, which is not modified.

    Args:
        node: A tree in DuckDB's dialect.
        dialect_name: The dialect to generate.
        pretty: Whether to indent the SQL and keep its comments and CTEs, for people to read.

    Raises:
        ProjectError: If the dialect is unknown, or cannot express `node`.
    """
    dialect = get_dialect(dialect_name)
    root = exp.Paren(this=node.copy())  # a parent, so that a rewrite can replace the top node
    if dialect.name != SOURCE_DIALECT:
        make_portable(root, dialect)
    for rewrite in dialect.rewrites:
        rewrite(root)
    if not pretty:
        for rewrite in dialect.execution_rewrites:
            rewrite(root)
    try:
        return _create_generator(dialect, pretty).generate(root.this.pop(), copy=False)
    except UnsupportedError as error:
        raise ProjectError(f"An expression cannot be written for {dialect.name}: {error}. Rewrite it.") from None


def _create_generator(dialect: Dialect, pretty: bool) -> Generator:
    generator = sqlglot.Dialect.get_or_raise(dialect.sqlglot_name).generator(
        pretty=pretty, comments=pretty, max_text_width=_MAX_LINE_WIDTH, unsupported_level=ErrorLevel.RAISE
    )
    handlers: dict[type[exp.Expr], NodeHandler] = {exp.Anonymous: partial(_format_call, dialect)}
    if pretty:
        handlers[exp.Paren] = _format_parentheses
        handlers[exp.Case] = _format_case
    if dialect.escape_literal:
        handlers[exp.Literal] = partial(_format_literal, dialect.escape_literal)
    override_handlers(generator, handlers)
    return generator


def _format_call(dialect: Dialect, generator: Generator, call: exp.Anonymous) -> str:
    template = dialect.functions.get(call.name.upper())
    if template is None:  # a function of the engine, not of creditsql
        return generator.anonymous_sql(call)
    arguments = [generator.sql(argument) for argument in call.expressions]
    if isinstance(template, str):
        return template.format(*arguments)
    return template(*arguments)


def _format_literal(escape: Callable[[str], str], generator: Generator, literal: exp.Literal) -> str:
    return escape(generator.literal_sql(literal))


def _format_parentheses(generator: Generator, parentheses: exp.Paren) -> str:
    """Keep a one-line expression on its line."""
    inner = generator.sql(parentheses, "this")
    if "\n" in inner:
        return f"(\n{generator.indent(inner)}\n)"
    return f"({inner})"


def _format_case(generator: Generator, case: exp.Case) -> str:
    """Put each branch on one line, like a bin of the printed scorecard."""
    clauses = [f"CASE {generator.sql(case, 'this')}".rstrip()]
    for branch in case.args["ifs"]:
        clauses.append(f"WHEN {generator.sql(branch, 'this')} THEN {generator.sql(branch, 'true')}")
    if case.args.get("default"):
        clauses.append(f"ELSE {generator.sql(case, 'default')}")
    clauses.append("END")
    if len(clauses) > _MAX_INLINE_CASE_CLAUSES or generator.too_wide(clauses):
        return generator.indent("\n".join(clauses), skip_first=True, skip_last=True)
    return " ".join(clauses)
