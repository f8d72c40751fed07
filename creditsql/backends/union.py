"""UNION ALL with columns matched by name, for relations whose columns differ between runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from creditsql.schema.data_type import DataType, is_integer_sql_type, is_numeric, map_sql_type
from creditsql.schema.names import HIDDEN_PREFIX, normalize_name
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

TypedColumns = tuple[tuple[str, str], ...]  # the name and SQL type of each column


@dataclass(frozen=True)
class UnionBranch:
    """One input of a union. If `dates` is not empty, only the rows with those values of `as_of` are read."""

    relation: Sql
    columns: TypedColumns
    dates: Sequence[date] = ()


@dataclass(frozen=True)
class _UnionColumn:
    """One output column, as one branch selects it."""

    name: str
    value: Sql | None  # None if the branch does not have the column
    common_type: DataType | None  # the type to cast to, if the branches' types differ
    null_type: str | None  # the SQL type of the NULL that stands in for a missing column


def exclude_hidden_columns(types: Mapping[str, str]) -> TypedColumns:
    """Return the columns of `types`, a mapping from name to SQL type, that belong in a history."""
    return tuple((name, sql_type) for name, sql_type in types.items() if not name.startswith(HIDDEN_PREFIX))


def build_union_by_name(branches: Sequence[UnionBranch]) -> Sql:
    """Return the rows of all `branches`. A column is NULL in the rows of a branch that does not have it."""
    output_names: dict[str, str] = {}  # by normalized name; the first branch that has a column names it
    sql_types: defaultdict[str, set[str]] = defaultdict(set)
    for branch in branches:
        for name, sql_type in branch.columns:
            output_names.setdefault(normalize_name(name), name)
            sql_types[normalize_name(name)].add(sql_type)
    common_types = {key: _get_common_type(types) for key, types in sql_types.items()}
    null_types = {key: _get_null_type(types) for key, types in sql_types.items()}

    selects = []
    for branch in branches:
        values = {normalize_name(name): quote_identifier(name) for name, _ in branch.columns}
        columns = [
            _UnionColumn(name, values.get(key), common_types[key], null_types[key])
            for key, name in output_names.items()
        ]
        selects.append((branch, columns))
    return render_sql("backends/union_by_name.sql", selects=selects)


def _get_common_type(sql_types: set[str]) -> DataType | None:
    """Return None if no cast is needed: the engine itself widens integers."""
    if len(sql_types) == 1 or all(map(is_integer_sql_type, sql_types)):
        return None
    if all(is_numeric(map_sql_type(sql_type)) for sql_type in sql_types):
        return "number"
    return "text"


def _get_null_type(sql_types: set[str]) -> str | None:
    """PostgreSQL resolves the union of two untyped NULLs to text, so a NULL is typed where that is possible."""
    sql_type = min(sql_types)
    if map_sql_type(sql_type) is None or "ENUM" in sql_type:
        return None
    return sql_type
