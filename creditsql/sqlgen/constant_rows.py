"""Formats a large table of constants as text. As a tree, it would take seconds to copy and to transpile."""

from collections.abc import Iterable, Sequence
from functools import cache

from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.nodes import to_identifier, to_literal


def format_constant_rows(names: Sequence[str], rows: Iterable[Sequence[int | str | None]], dialect: str) -> str:
    """Return the SQL that follows FROM for a table with the columns `names`, with one row on each line."""

    @cache
    def format_value(value: int | str | None) -> str:
        return to_literal(value).to_text(dialect)

    columns = [to_identifier(name).to_text(dialect) for name in names]
    if get_dialect(dialect).supports_values:
        tuples = [f"({', '.join(map(format_value, row))})" for row in rows]
        return "(VALUES\n    " + ",\n    ".join(tuples) + f"\n  ) AS constants ({', '.join(columns)})"
    structs = []
    for row in rows:
        fields = [f"{format_value(value)} AS {column}" for value, column in zip(row, columns, strict=True)]
        structs.append(f"STRUCT({', '.join(fields)})")
    return "UNNEST([\n    " + ",\n    ".join(structs) + "\n  ])"
