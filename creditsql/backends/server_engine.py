"""The base class of the engines that run on a server, such as PostgreSQL and Spark."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from creditsql.errors import ProjectError
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.user_models import is_one_query

# The Arrow type of each SQL type, by DuckDB's name for it.
ARROW_TYPES = {
    "BOOLEAN": pa.bool_(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.string(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
}
_TYPE_ALIASES = {"TEXT": "VARCHAR", "INT": "INTEGER", "DOUBLE PRECISION": "DOUBLE"}


class ServerEngine(ABC):
    """An `Engine` that reads the loans from its own tables. `Engine` documents the methods that they share.

    Args:
        spill_directory: The parent of the scratch directory. None means the system's temporary directory.
    """

    dialect: str
    instant_type = "TIMESTAMP WITH TIME ZONE"  # the SQL type that stores a time in UTC, without its original zone

    def __init__(self, spill_directory: str | None) -> None:
        if spill_directory:
            Path(spill_directory).mkdir(parents=True, exist_ok=True)
        self._exit_stack = ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="creditsql-", dir=spill_directory)
        self.scratch_directory = Path(self._exit_stack.enter_context(scratch))
        self._name_counter = count(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @abstractmethod
    def run_query(self, query: Sql | str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def stream_query(self, query: str) -> pa.RecordBatchReader: ...

    @abstractmethod
    def describe_columns(self, query: Sql | str) -> dict[str, str]: ...

    @abstractmethod
    def create_view(self, query: Sql | str, name: str | None = None) -> Sql: ...

    @abstractmethod
    def stage_query(self, query: Sql | str) -> Sql: ...

    @abstractmethod
    def register_table(self, table: pa.Table) -> Sql: ...

    @abstractmethod
    def find_table(self, name: str) -> Sql:
        """Return the user's table `name`, fully qualified so that no view of this session can shadow it.

        Raises:
            DataError: If the table does not exist.
        """

    def fetch_arrow(self, query: Sql | str) -> pa.Table:
        return self.stream_query(self.format_query(query)).read_all()

    def iter_batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        yield from self.stream_query(self.format_query(query))

    def register_rows(self, types: Mapping[str, str], rows: Iterable[Sequence[object]]) -> Sql:
        fields = [(name, ARROW_TYPES[_TYPE_ALIASES.get(sql_type, sql_type)]) for name, sql_type in types.items()]
        records = [dict(zip(types, row, strict=True)) for row in rows]
        return self.register_table(pa.Table.from_pylist(records, pa.schema(fields)))

    def check_is_query(self, text: str) -> None:
        if not is_one_query(text, self.dialect):
            raise ProjectError("`query` takes one SELECT. Only a refresh changes the warehouse.")

    def generate_name(self) -> str:
        return f"creditsql_{next(self._name_counter)}"

    def format_query(self, query: Sql | str) -> str:
        """Return `query` as text in this engine's dialect, without a final semicolon."""
        if isinstance(query, str):
            return query.rstrip("; \n")
        return query.to_text(self.dialect)
