"""Finds the numeric columns that need the type "integer". Any other may hold a fraction later, and stays "number"."""

from collections.abc import Sequence

from creditsql.backends.engine import Engine
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql


def list_long_integers(engine: Engine, relation: Sql, names: Sequence[str]) -> list[str]:
    """Return those numeric columns in `names` that hold only whole numbers, of which a double would round several."""
    if not names:
        return []
    query = render_sql("datasets/long_integers.sql", source=relation, columns=list(map(quote_identifier, names)))
    (row,) = engine.run_query(query)
    return [name for name, is_long in zip(names, row, strict=True) if is_long]
