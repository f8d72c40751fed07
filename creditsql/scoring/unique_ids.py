"""The audit `unique_ids`, for the workflows that publish nothing. A repeated loan would count twice in every total."""

from collections.abc import Sequence
from typing import Final

from creditsql.backends.engine import Engine
from creditsql.config.audits import Severity
from creditsql.diagnostics import log
from creditsql.errors import DataError
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

UNIQUE_IDS: Final = "unique_ids"


def has_increasing_ids(engine: Engine, loans: Sql, id_name: str) -> bool:
    """Return whether column `id_name` strictly increases, which proves it unique in constant memory. DuckDB only."""
    return not engine.run_query(render_sql("scoring/unordered_ids.sql", loans=loans, id=quote_identifier(id_name)))


def check_unique_ids(engine: Engine, loans: Sql, key_names: Sequence[str], label: str, severity: Severity) -> None:
    """Report the first id that is on several rows.

    Args:
        engine: The engine that holds `loans`.
        loans: The rows to check.
        key_names: The id column, followed by the as-of date column if `loans` can have several dates.
        label: The source's name in the message.
        severity: "block" raises the error, "warn" logs it, and "skip" runs no query.

    Raises:
        DataError: An id is repeated.
    """
    if severity == "skip":
        return
    query = render_sql("scoring/repeated_ids.sql", loans=loans, keys=[quote_identifier(name) for name in key_names])
    for row_count, loan_id, *dates in engine.run_query(query):
        location = f"{label} at {dates[0]}" if dates else label
        message = (
            f"The id {str(loan_id)!r} in {key_names[0]!r} is repeated on {row_count:,} rows of {location}, so that "
            "loan would count more than once. Remove the duplicate rows, or set `snapshot` in [data] if they are of "
            "different dates."
        )
        if severity == "block":
            raise DataError(message)
        log.warning(message)
