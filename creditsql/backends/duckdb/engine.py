"""The in-process DuckDB engine."""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import duckdb

from creditsql.backends.duckdb.query_errors import QueryExecutionError, translate_errors
from creditsql.backends.engine import BATCH_ROWS
from creditsql.config.settings import ResourceSettings
from creditsql.errors import ProjectError
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_literal, to_table

if TYPE_CHECKING:
    import pyarrow as pa


_COPY_OPTIONS = {
    "parquet": "FORMAT parquet",
    "csv": "FORMAT csv, HEADER",
    "csv.gz": "FORMAT csv, HEADER, COMPRESSION gzip",
}


class _ErrorHandler(NamedTuple):
    code: str
    callback: Callable[[], object]


class DuckDBEngine:
    """An `Engine` on a private in-memory database. Closing it deletes its scratch directory."""

    dialect = "duckdb"

    def __init__(self, resources: ResourceSettings | None = None) -> None:
        resources = resources or ResourceSettings()
        if resources.spill_folder:
            Path(resources.spill_folder).mkdir(parents=True, exist_ok=True)
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="creditsql-", dir=resources.spill_folder)
        self.scratch_directory = Path(self._temporary_directory.name)
        self._name_ids = count(1)
        self._error_handlers: list[_ErrorHandler] = []
        config: dict[str, Any] = {
            "temp_directory": str(self.scratch_directory / "spill"),
            "autoinstall_known_extensions": False,
            "threads": resources.threads,
            "memory_limit": resources.memory_limit,
        }
        self._connection = duckdb.connect(config={key: value for key, value in config.items() if value is not None})
        # A timestamp's date must not depend on where the job runs.
        self.run_query("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._temporary_directory.cleanup()

    def run_query(self, query: Sql | str) -> list[tuple[Any, ...]]:
        return self._run_with_retries(lambda: self._connection.execute(_format_query(query)).fetchall())

    def run_transaction(self, statements: Iterable[str]) -> None:
        """Run `statements` in one transaction, and roll it back on any error."""
        self.run_query("BEGIN")
        try:
            for statement in statements:
                self.run_query(statement)
        except BaseException:
            self.run_query("ROLLBACK")
            raise
        self.run_query("COMMIT")

    def fetch_arrow(self, query: Sql | str) -> pa.Table:
        return self._run_with_retries(lambda: self._connection.sql(_format_query(query)).to_arrow_table())

    def add_error_handler(self, code: str, callback: Callable[[], object]) -> None:
        """Register a one-time handler, after which the failed query is retried. Streamed queries are not retried.

        Args:
            code: The `QueryExecutionError.code` to handle. Of several handlers for one code, the latest runs first.
            callback: Redefines the view that caused the error, or raises a more precise error.
        """
        self._error_handlers.append(_ErrorHandler(code, callback))

    def iter_batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        """Stream a result in any row order."""
        self.run_query("SET preserve_insertion_order = false")
        with translate_errors():
            yield from self._connection.sql(query.to_text()).to_arrow_reader(BATCH_ROWS)
        self.run_query("RESET preserve_insertion_order")

    def describe_columns(self, query: Sql | str) -> dict[str, str]:
        """Return the name and SQL type of each column of a query."""
        return {name: sql_type for name, sql_type, *_ in self.run_query(f"DESCRIBE {_format_query(query)}")}

    def create_view(self, query: Sql | str, name: str | None = None) -> Sql:
        name = name or self.generate_name()
        self.run_query(f"CREATE OR REPLACE VIEW {quote_identifier(name).to_text()} AS {_format_query(query)}")
        return to_table(name)

    def register_table(self, loans: pa.Table) -> Sql:
        name = self.generate_name()
        with translate_errors():
            self._connection.register(name, loans)
        return to_table(name)

    def register_rows(self, types: Mapping[str, str], rows: Iterable[Sequence[object]]) -> Sql:
        """Create a view of `rows`, with the column names and SQL types in `types`."""
        # Passed as JSON, which avoids importing pandas.
        records = to_literal(json.dumps([dict(zip(types, row, strict=True)) for row in rows], default=str))
        schema = to_literal(json.dumps([dict(types)]))
        return self.create_view(
            f"SELECT UNNEST(FROM_JSON_STRICT({records.to_text()}, {schema.to_text()}), recursive := true)"
        )

    def stream_query(self, query: str) -> pa.RecordBatchReader:
        """Stream a result in its row order."""
        import pyarrow as pa

        with translate_errors():
            reader = self._connection.sql(query).to_arrow_reader(BATCH_ROWS)

        def read_batches() -> Iterator[pa.RecordBatch]:
            with translate_errors():
                yield from reader

        return pa.RecordBatchReader.from_batches(reader.schema, read_batches())

    def check_is_query(self, text: str) -> None:
        with translate_errors():
            statement_types = [statement.type for statement in self._connection.extract_statements(text)]
        ends_with_select = statement_types[-1:] == [duckdb.StatementType.SELECT]
        # A PIVOT with dynamic columns is parsed as a CREATE TYPE and a SELECT, so the count alone is not enough.
        has_several_statements = len(statement_types) > 1 and ";" in text.rstrip("; \n")
        if not ends_with_select or has_several_statements:
            raise ProjectError("`query` takes one SELECT. Only a refresh changes the warehouse.")

    def stage_query(self, query: Sql | str) -> Sql:
        """Materialise a result on disk, for work that reads it many times."""
        path = self.scratch_directory / f"{self.generate_name()}.parquet"
        self.write_file(query, path, "parquet")
        return self.create_view(f"FROM {format_read_parquet([path])}")

    def write_file(self, query: Sql | str, path: Path, file_format: str) -> int:
        """Write a result in its row order, as "parquet", "csv" or "csv.gz", and return its row count."""
        options = _COPY_OPTIONS[file_format]
        ((row_count,),) = self.run_query(
            f"COPY ({_format_query(query)}\n) TO {to_literal(str(path)).to_text()} ({options}, USE_TMP_FILE false)"
        )
        return int(row_count)

    def generate_name(self) -> str:
        return f"creditsql_{next(self._name_ids)}"

    def _run_with_retries[T](self, action: Callable[[], T]) -> T:
        while True:
            try:
                with translate_errors():
                    return action()
            except QueryExecutionError as error:
                handlers = [handler for handler in self._error_handlers if handler.code == error.code]
                if not handlers:
                    raise
            self._error_handlers.remove(handlers[-1])
            handlers[-1].callback()


def format_file_list(paths: list[Path]) -> str:
    """Return a SQL list of exactly these files."""
    return "[" + ", ".join(to_literal(escape_wildcards(path)).to_text() for path in paths) + "]"


def escape_wildcards(path: Path) -> str:
    """DuckDB treats every path as a glob. It splits a glob at backslashes, finds no match, and then opens it as is."""
    text = path.as_posix()
    return text if "\\" in text else re.sub(r"[\[*?]", r"[\g<0>]", text)


def format_read_parquet(paths: list[Path]) -> str:
    """Return a READ_PARQUET call that matches the columns of `paths` by name."""
    return f"READ_PARQUET({format_file_list(paths)}, union_by_name = true, hive_partitioning = false)"


def _format_query(query: Sql | str) -> str:
    return query if isinstance(query, str) else query.to_text()
