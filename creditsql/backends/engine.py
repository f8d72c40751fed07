"""The interface that executes SQL. Each backend that is not export-only implements it in its own `engine.py`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from creditsql.sqlgen.nodes import Sql

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 65_536


class Engine(Protocol):
    """One database session. Its views and tables are private, and are dropped when it closes.

    A query that is a `Sql` is transpiled to the engine's dialect, and a `str` runs unchanged. SQL types always have
    DuckDB's names. Invalid SQL raises `ProjectError`, and any other failure raises `DataError`.

    Attributes:
        dialect: The backend's name. `creditsql.sqlgen.dialects.get_dialect` returns its capability flags.
        scratch_directory: A local temporary directory, which is deleted when the session closes.
    """

    dialect: str
    scratch_directory: Path

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def run_query(self, query: Sql | str) -> list[tuple[Any, ...]]:
        """Execute a statement and return its rows."""

    def fetch_arrow(self, query: Sql | str) -> pa.Table:
        """Return the whole result of `query`."""

    def iter_batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        """Stream the result of `query` in any order."""

    def stream_query(self, query: str) -> pa.RecordBatchReader:
        """Stream the result of `query` in its order."""

    def describe_columns(self, query: Sql | str) -> dict[str, str]:
        """Return the SQL type of each column of `query`, by name."""

    def create_view(self, query: Sql | str, name: str | None = None) -> Sql:
        """Create or replace a view, and return a reference to it. The default `name` is a generated one.

        Views that already read `name` may keep reading its previous query.
        """

    def stage_query(self, query: Sql | str) -> Sql:
        """Materialize `query`, for work that reads it many times, and return a reference to the result."""

    def register_table(self, table: pa.Table, /) -> Sql:
        """Load Arrow data, and return a reference to it."""

    def register_rows(self, types: Mapping[str, str], rows: Iterable[Sequence[object]]) -> Sql:
        """Load `rows`, and return a reference to them. `types` maps each column's name to its SQL type."""

    def check_is_query(self, text: str) -> None:
        """Raise ProjectError unless `text` is exactly one SELECT."""

    def generate_name(self) -> str:
        """Return a relation name that is unique in this session."""
