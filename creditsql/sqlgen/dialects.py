"""The description of a SQL dialect. Each backend defines its own in `creditsql/backends/<name>/dialect.py`.

Templates and users' expressions are written in DuckDB's dialect, and transpiled to the others.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from creditsql.config.backends import get_backend
from creditsql.errors import ProjectError

SOURCE_DIALECT = "duckdb"

Rewrite = Callable[[exp.Expr], None]  # modifies a tree in place
FunctionTemplate = str | Callable[..., str]  # a format string, or a function, over the SQL of each argument


@dataclass(frozen=True)
class RegexSyntax:
    """How an engine's regular expressions differ from DuckDB's.

    Attributes:
        end_anchor: The pattern that matches only at the end of the text, and not before a final newline.
        always_replaces_all: Whether REGEXP_REPLACE replaces every match even without the flag 'g'.
    """

    end_anchor: str = "$"
    always_replaces_all: bool = False


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Everything that differs between backends, apart from executing queries and storing results.

    Attributes:
        name: The backend's name.
        sqlglot_name: The sqlglot dialect that tokenizes and generates its SQL.
        functions: The SQL of each function in `creditsql.sqlgen.functions`.
        rewrites: Applied in order to every tree before its SQL is generated.
        execution_rewrites: Applied after `rewrites`, except to pretty-printed SQL, which people read.
        escape_literal: Applied to the SQL of each literal, if sqlglot's escaping is not sufficient.
        type_names: DuckDB's name for each type that the engine names differently.
        max_tree_splits: The maximum number of splits in a tree ensemble.
        reads_files: Whether the engine runs in this process and queries local files.
        supports_native_lookups: Whether it has the ENUM and list lookups of the "native" SQL style.
        supports_values: Whether VALUES can be a table. If not, constant rows are an array of structs.
        supports_double_modulo: Whether `%` accepts a DOUBLE.
        like_escapes_backslash: Whether a backslash is an escape character in a LIKE pattern.
        binary_collation: The collation that compares text by its bytes, if the default one does not.
        regex_syntax: None if users' regular expressions cannot be transpiled.
        dbt_file_format: The `file_format` of incremental dbt models, if the adapter needs one.
        dbt_table_pre_hook: SQL that dbt runs before it builds a table.
    """

    name: str
    sqlglot_name: str
    functions: Mapping[str, FunctionTemplate]
    rewrites: tuple[Rewrite, ...] = ()
    execution_rewrites: tuple[Rewrite, ...] = ()
    escape_literal: Callable[[str], str] | None = None
    type_names: Mapping[str, str] = field(default_factory=dict)
    max_tree_splits: int

    reads_files: bool = False
    supports_native_lookups: bool = False
    supports_values: bool = True
    supports_double_modulo: bool = False
    like_escapes_backslash: bool = True
    binary_collation: str | None = None
    regex_syntax: RegexSyntax | None = None

    dbt_file_format: str | None = None
    dbt_table_pre_hook: str | None = None


@cache
def get_dialect(name: str) -> Dialect:
    """Return the description of the dialect `name`, without loading its database driver.

    Raises:
        ProjectError: If no backend has that name.
    """
    dialect: Dialect = get_backend(name).load_module("dialect").DIALECT
    return dialect


def check_dialect(dialect: str) -> None:
    """Raise ProjectError if no backend is named `dialect`."""
    get_backend(dialect)


def parse_statements(text: str, dialect: str = SOURCE_DIALECT) -> list[exp.Expr]:
    """Parse `text` into one tree for each non-empty statement.

    Raises:
        SqlglotError: If `text` is not valid SQL in `dialect`.
    """
    nodes = sqlglot.parse(text, dialect=get_dialect(dialect).sqlglot_name)
    return [node for node in nodes if node and not isinstance(node, exp.Semicolon)]


def tokenize_sql(text: str, dialect: str, origin: str) -> list[Token]:
    """Split `text` into tokens. `origin` names its source in error messages.

    Raises:
        ProjectError: If a quote or a comment is not closed.
    """
    try:
        return sqlglot.tokenize(text, dialect=get_dialect(dialect).sqlglot_name)
    except SqlglotError:
        raise ProjectError(f"{origin} has a quote or a comment that is never closed.") from None
