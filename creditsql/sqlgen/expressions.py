"""The SQL that users write in the project file: one scalar expression, a column name or a table name."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp, parse_one
from sqlglot.errors import ParseError, SqlglotError

from creditsql.errors import ProjectError
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.sqlgen.column_usage import KEY_FLAG, USAGE_KEY, ColumnReference, classify_usage
from creditsql.sqlgen.dialects import SOURCE_DIALECT, parse_statements
from creditsql.sqlgen.extrema import guard_extrema
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_table
from creditsql.sqlgen.portable import DATA_TYPE_KEY, SOURCE_TEXT_KEY
from creditsql.sqlgen.portable_rules import NotPortableError
from creditsql.sqlgen.text_comparisons import expand_list_membership, rewrite_text_comparisons

MAX_EXPRESSION_LENGTH = 100_000  # characters
MAX_EXPRESSION_DEPTH = 200  # each operator of a chain such as a + b + c is one level

# The constructs whose value is not a function of one loan's columns.
_FORBIDDEN_NODES = (
    exp.Query,
    exp.Window,
    exp.AggFunc,
    exp.Star,
    exp.Columns,
    exp.Explode,
    exp.Unnest,
    exp.Placeholder,
    exp.Parameter,
    exp.Rand,
    exp.Uuid,
)


@dataclass(frozen=True)
class Expression:
    """A user's scalar expression. `text` is its source, for error messages."""

    node: exp.Expr
    text: str = ""

    @property
    def columns(self) -> list[str]:
        """The distinct names of the columns that it reads, in order of appearance."""
        return list(dict.fromkeys(column.name for column in self.node.find_all(exp.Column, bfs=False)))

    @property
    def bare_column(self) -> str | None:
        """The column's name, if the expression is only a column."""
        return self.node.name if isinstance(self.node, exp.Column) else None

    @property
    def is_condition(self) -> bool:
        return isinstance(self.node.unnest(), exp.Predicate | exp.And | exp.Or | exp.Not | exp.Boolean)

    @property
    def strings(self) -> list[str]:
        """The values of its string literals."""
        return [literal.name for literal in self.node.find_all(exp.Literal) if literal.is_string]

    def substitute_columns(self, rename: Callable[[str], Sql], data_types: Mapping[str, DataType | None]) -> Sql:
        """Return the expression as SQL that has DuckDB's value in every dialect.

        Args:
            rename: Returns the identifier that replaces a column's name.
            data_types: The type of each column, by its original name, where that is known.
        """
        node = self.node.copy()
        if not self.bare_column:
            node.meta[SOURCE_TEXT_KEY] = self.text
        for column in list(node.find_all(exp.Column, bfs=False)):
            column.meta[DATA_TYPE_KEY] = data_types.get(column.name)
            column.set("this", rename(column.name).node.copy())
        return Sql(node)

    def bind_columns(
        self, bind: Callable[[ColumnReference], tuple[Sql, DataType | None]], data_types: Mapping[str, DataType | None]
    ) -> Sql:
        """Return the expression as a setting means it: text is compared by category key, and extrema propagate NULL.

        Args:
            bind: Returns the identifier that replaces one occurrence of a column, and its type.
            data_types: The type of each column, by its original name, where that is known.

        Raises:
            ProjectError: If the rewritten expression is too large, or it converts a time from an unnamed zone.
        """
        self._check_time_zone_conversions()
        root = exp.Paren(this=self.node.copy())  # a parent, so that the top node can be replaced
        expand_list_membership(root)
        columns = list(root.find_all(exp.Column))
        for column in columns:
            column.meta[DATA_TYPE_KEY] = data_types.get(column.name)
        for column in columns:
            column.meta[USAGE_KEY] = classify_usage(column)
        try:
            rewrite_text_comparisons(root)
            guard_extrema(root)
        except NotPortableError:
            raise _create_size_error(self.text, "nests LEAST, GREATEST or text comparisons too deeply") from None
        for column in list(root.find_all(exp.Column, bfs=False)):
            reference = ColumnReference(column.name, column.meta[USAGE_KEY], bool(column.meta_get(KEY_FLAG)))
            identifier, column.meta[DATA_TYPE_KEY] = bind(reference)
            column.set("this", identifier.node.copy())
        node = root.this.pop()
        if not self.bare_column:
            node.meta[SOURCE_TEXT_KEY] = self.text
        return Sql(node)

    def _check_time_zone_conversions(self) -> None:
        """Columns hold local times, so a conversion needs a pair of operators: the source zone and the target zone."""
        conversions = [node for node in self.node.find_all(exp.AtTimeZone) if node.find(exp.Column)]
        for conversion in conversions:
            if not (conversion.this.find(exp.AtTimeZone) or conversion.find_ancestor(exp.AtTimeZone)):
                raise ProjectError(
                    f"{self.text!r:.200} would shift a timestamp that is already local. Remove AT TIME ZONE and set "
                    "`time_zone` in [data], or name both zones: t AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'."
                )


def parse_expression(text: str, known_columns: Iterable[str]) -> Expression:
    """Parse a column name, or one scalar expression in DuckDB's dialect.

    Args:
        text: The user's text.
        known_columns: If `text` matches one of these, it is that column, even if it would also parse as SQL.

    Raises:
        ProjectError: If `text` is invalid or too large, or its value is not a function of one loan's columns.
    """
    if name := find_name(text, known_columns):
        return Expression(_build_column(name))
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise _create_size_error(text, f"has more than {MAX_EXPRESSION_LENGTH:,} characters")
    may_be_column_name = re.fullmatch(r"[\w. ]+", text) is not None
    try:
        nodes = parse_statements(text)
    except SqlglotError as error:
        if isinstance(error.__cause__, RecursionError):
            raise _create_size_error(text, "has too many nested parentheses") from None
        if may_be_column_name:
            return Expression(_build_column(text.strip()))
        location = f" near {error.errors[0]['highlight']!r}" if isinstance(error, ParseError) and error.errors else ""
        raise ProjectError(f"{text!r:.200} is neither a column's name nor valid SQL{location}.") from None
    if len(nodes) != 1 or not isinstance(nodes[0], exp.Condition | exp.Interval | exp.AtTimeZone):
        if may_be_column_name:
            return Expression(_build_column(text.strip()))
        raise ProjectError(f"{text!r:.200} must be a column's name or one SQL expression, with no query or alias.")
    return Expression(_validate_tree(nodes[0], text), text)


def parse_table(text: str) -> Sql:
    """Parse a table name as it would follow FROM. Any other text is treated as one unqualified name."""
    try:
        node = parse_one(text, dialect=SOURCE_DIALECT, into=exp.Table)
    except SqlglotError:
        return to_table(text)
    has_only_identifiers = not text.startswith("'") and all(isinstance(name, exp.Identifier) for name in node.parts)
    has_other_clauses = any(value for key, value in node.args.items() if key not in ("this", "db", "catalog"))
    if has_only_identifiers and not has_other_clauses:
        return Sql(node)
    return to_table(text)


def split_table_name(relation: Sql) -> list[str]:
    """Return the name of the table `relation`, preceded by its catalog and schema if it has them."""
    assert isinstance(relation.node, exp.Table)
    return [identifier.name for identifier in relation.node.parts]


def _validate_tree(tree: exp.Expr, text: str) -> exp.Expr:
    """Check the depth and the constructs of `tree`. Return it without comments or qualified columns."""
    root = exp.Paren(this=tree)  # a parent, so that the top node can be replaced
    for node in list(root.walk()):
        node.comments = None
        if node.depth > MAX_EXPRESSION_DEPTH:
            raise _create_size_error(text, f"is more than {MAX_EXPRESSION_DEPTH} operations deep")
        if isinstance(node, _FORBIDDEN_NODES):
            raise ProjectError(
                f"{text!r:.200} must depend on one loan's columns alone: no query, aggregate, window or random number."
            )
        if isinstance(node, exp.Column) and node.table:  # a dot belongs to the column's name
            node.replace(_build_column(".".join(identifier.name for identifier in node.parts)))
    validated: exp.Expr = root.this.pop()
    return validated


def _create_size_error(text: str, reason: str) -> ProjectError:
    return ProjectError(f"The expression {text!r:.60}... {reason}, which is past the limit. Split it up in [columns].")


def _build_column(name: str) -> exp.Column:
    return exp.Column(this=quote_identifier(name).node)
