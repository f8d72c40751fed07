"""The SQL models and audits that users add to a project: one query each, in the engine's own dialect."""

from collections.abc import Callable
from functools import partial

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from creditsql.errors import ProjectError
from creditsql.sqlgen.dialects import parse_statements, tokenize_sql
from creditsql.sqlgen.price_history import render_asset_volatility


def render_user_query(template: str, origin: str, dialect: str, ref: Callable[[str], str]) -> str:
    """Render a user's Jinja template to one query. The query is not transpiled, so it runs exactly as written.

    Args:
        template: The content of the user's file.
        origin: The file's name, for error messages.
        dialect: The dialect in which the query is written.
        ref: Implements `ref()`: returns the SQL that refers to the named relation.

    Raises:
        ProjectError: If the template fails, or does not render to exactly one statement.
    """
    functions = {"ref": ref, "asset_volatility": partial(render_asset_volatility, dialect=dialect)}
    try:
        text = SandboxedEnvironment(undefined=StrictUndefined).from_string(template).render(functions)
    except TemplateSyntaxError as error:
        raise ProjectError(f"{origin}, line {error.lineno}: {error.message}.") from None
    except Exception as error:  # a template can raise any exception
        raise ProjectError(f"{origin}: {error}. Read other tables with {{{{ ref('name') }}}}.") from None
    tokens = tokenize_sql(text, dialect, origin)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise ProjectError(f"{origin} must hold exactly one SELECT.")
    return text[: tokens[-1].end + 1].strip()


def is_one_query(text: str, dialect: str) -> bool:
    """Return whether `text` is exactly one query, with no clause that writes.

    Raises:
        ProjectError: If `text` is not valid SQL in `dialect`.
    """
    try:
        statements = parse_statements(text, dialect)
    except SqlglotError as error:
        raise ProjectError(f"The query is not valid SQL: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Values):
        return False
    return statements[0].find(exp.DML, exp.Into) is None
