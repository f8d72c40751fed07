"""PostgreSQL's engine, which uses psycopg."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from pyarrow import csv

from creditsql.backends.engine import BATCH_ROWS
from creditsql.backends.postgres.dialect import DIALECT
from creditsql.backends.server_engine import ARROW_TYPES, ServerEngine
from creditsql.errors import CreditSQLError, DataError, ProjectError, suggest_closest
from creditsql.sqlgen.expressions import parse_table, split_table_name
from creditsql.sqlgen.nodes import Constant, Sql, quote_identifier, to_literal, to_table

_IN_USE_SQLSTATES = ("55P03", "2BP01", "40P01")  # lock not available, dependent objects exist, deadlock
_PROGRAM_LIMIT_SQLSTATE_CLASS = "54"
_INVALID_SQL_SQLSTATE_CLASS = "42"
_UNCONSTRAINED_NUMERIC = "DECIMAL(38,18)"
_SESSION_SETTINGS = {
    "TimeZone": "UTC",  # a timestamp's date must not depend on the host's time zone
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "client_encoding": "UTF8",
    "jit": "off",  # compiling a model's expressions takes longer than running them
}


class _NumericLoader(Loader):
    """Loads NUMERIC as int or float. PostgreSQL returns it where other engines return an integer or a double."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


class PostgresEngine(ServerEngine):
    """One connection to the database at `url`.

    Raises:
        ProjectError: If `url` is invalid, or its role cannot create temporary views.
        DataError: If the connection fails.
    """

    dialect = DIALECT.name

    def __init__(self, url: str, spill_directory: str | None = None) -> None:
        self._connection = _open_connection(url)
        super().__init__(spill_directory)
        self._exit_stack.callback(self._connection.close)
        self._connection.adapters.register_loader("numeric", _NumericLoader)
        self._view_names: set[str] = set()
        self.run_query("; ".join(f"SET {name} = '{value}'" for name, value in _SESSION_SETTINGS.items()))
        # Without this, the query of a killed client runs to completion. A server on Windows rejects it.
        with suppress(CreditSQLError):
            self.run_query("SET client_connection_check_interval = 500")
        ((has_privilege,),) = self.run_query("SELECT has_database_privilege(current_database(), 'TEMPORARY')")
        if not has_privilege:
            self._exit_stack.close()
            raise ProjectError("creditsql creates temporary views. Grant its role TEMPORARY on the database.")

    def run_query(self, query: Sql | str) -> list[tuple[Any, ...]]:
        with _translate_errors():
            cursor = self._connection.execute(self.format_query(query))
            return cursor.fetchall() if cursor.description else []

    def create_table(self, name: Sql, query: Sql | str, *, temporary: bool = False) -> int:
        """Store the result of `query` in the new table `name`, and return its row count."""
        command = "CREATE TEMP TABLE" if temporary else "CREATE TABLE"
        with _translate_errors():
            cursor = self._connection.execute(f"{command} {self.format_query(name)} AS {self.format_query(query)}")
        self.run_query(f"ANALYZE {self.format_query(name)}")  # or the next query is planned without statistics
        return cursor.rowcount

    @contextmanager
    def start_transaction(self, lock_timeout_seconds: float = 0) -> Iterator[None]:
        """Run a block in one transaction. `lock_timeout_seconds` limits each wait for a lock; 0 means no limit."""
        with _translate_errors(), self._connection.transaction():
            self.run_query(f"SET LOCAL lock_timeout = {round(lock_timeout_seconds * 1000)}")
            yield

    def drop_temporary_relations(self) -> None:
        """Drop the session's views and tables. A view prevents the tables that it reads from being dropped."""
        self.run_query("DISCARD TEMP")
        self._view_names.clear()

    def stream_query(self, query: str) -> pa.RecordBatchReader:
        # COPY, because the server never runs a cursor's query in parallel.
        schema = pa.schema((name, _to_arrow_type(sql_type)) for name, sql_type in self._list_column_types(query))
        return pa.RecordBatchReader.from_batches(schema, self._iter_copied_batches(query, schema))

    def describe_columns(self, query: Sql | str) -> dict[str, str]:
        return dict(self._list_column_types(query))

    def create_view(self, query: Sql | str, name: str | None = None) -> Sql:
        name = name or self.generate_name()
        identifier = format_identifier(name)
        statement = f"CREATE TEMP VIEW {identifier} AS {self.format_query(query)}"
        if name in self._view_names:
            # A view cannot be replaced by one with different columns, or dropped while other views read it.
            statement = f"ALTER VIEW pg_temp.{identifier} RENAME TO {self.generate_name()}; {statement}"
        self.run_query(statement)
        self._view_names.add(name)
        return to_table(name)

    def stage_query(self, query: Sql | str) -> Sql:
        relation = to_table(self.generate_name())
        self.create_table(relation, query, temporary=True)
        return relation

    def register_table(self, table: pa.Table) -> Sql:
        relation = to_table(self.generate_name())
        name = self.format_query(relation)
        columns = ", ".join(
            f"{format_identifier(field.name)} {_to_postgres_type(field.type)}" for field in table.schema
        )
        self.run_query(f"CREATE TEMP TABLE {name} ({columns})")
        with _translate_errors(), self._connection.cursor().copy(f"COPY {name} FROM STDIN CSV") as copy:
            for batch in table.to_batches(BATCH_ROWS):
                buffer = io.BytesIO()
                csv.write_csv(batch, buffer, csv.WriteOptions(include_header=False))
                copy.write(buffer.getbuffer())
        self.run_query(f"ANALYZE {name}")
        return relation

    def find_table(self, name: str) -> Sql:
        *schemas, table_name = split_table_name(parse_table(name))[-2:]
        if not schemas:
            ((schemas,),) = self.run_query("SELECT CAST(current_schemas(false) AS TEXT[])")
        search_path = []
        for schema in schemas:
            search_path += [format_literal(schema.lower()), format_literal(schema)]
        tables = self.run_query(
            "SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            f"JOIN UNNEST(CAST(ARRAY[{', '.join(search_path)}] AS TEXT[])) WITH ORDINALITY AS path (name, priority) "
            "ON name = nspname WHERE relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY priority"
        )
        for candidate in (table_name, table_name.lower()):
            for schema, existing_name in tables:
                if existing_name == candidate:
                    return to_table(schema, existing_name)
        existing_names = [existing_name for _, existing_name in tables]
        hint = suggest_closest(table_name, existing_names) or " Name it as schema.table."
        raise DataError(f"The database {self._connection.info.dbname} has no table {name!r}.{hint}")

    def check_is_query(self, text: str) -> None:
        super().check_is_query(text)
        self.run_query("SET default_transaction_read_only = on")  # a function in a SELECT could also write

    def _iter_copied_batches(self, query: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        unique_names = [str(index) for index in range(len(schema))]  # the query's column names may repeat
        read_options = csv.ReadOptions(column_names=unique_names, block_size=2**28)
        parse_options = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        convert_options = csv.ConvertOptions(
            column_types=dict(zip(unique_names, schema.types, strict=True)),
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        statement = f"COPY ({self.format_query(query)}\n) TO STDOUT CSV"
        with _translate_errors(), self._connection.cursor().copy(statement) as copy:
            lines = iter(copy)
            while block := b"".join(islice(lines, BATCH_ROWS)):
                table = csv.read_csv(io.BytesIO(block), read_options, parse_options, convert_options)
                yield from table.rename_columns(schema.names).to_batches()

    def _list_column_types(self, query: Sql | str) -> list[tuple[str, str]]:
        with _translate_errors():
            cursor = self._connection.execute(f"SELECT * FROM ({self.format_query(query)}\n) AS q LIMIT 0")
        columns = cursor.description or []
        type_oids = ", ".join(str(column.type_code) for column in columns)
        rows = self.run_query(f"SELECT oid, typname, typcategory FROM pg_type WHERE oid IN ({type_oids or 0})")
        types_by_oid = {oid: (type_name, category) for oid, type_name, category in rows}
        return [(column.name, _to_duckdb_type(column, *types_by_oid[column.type_code])) for column in columns]


def is_in_use_error(error: CreditSQLError) -> bool:
    """Return whether `error`, raised by `PostgresEngine`, means that an object is locked or has dependents."""
    cause = error.__cause__
    return isinstance(cause, psycopg.Error) and cause.sqlstate in _IN_USE_SQLSTATES


def format_literal(value: Constant) -> str:
    return to_literal(value).to_text(DIALECT.name)


def format_identifier(name: str) -> str:
    return quote_identifier(name).to_text(DIALECT.name)


def _open_connection(url: str) -> psycopg.Connection[tuple[Any, ...]]:
    try:
        options: dict[str, Any] = {
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", 15),
            "fallback_application_name": "creditsql",
        }
        options.update(conninfo_to_dict(url))
        return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except psycopg.ProgrammingError:  # its message quotes the address, which may contain a password
        raise ProjectError(
            "`engine` is not a PostgreSQL address. Write postgresql://user@host:5432/database."
        ) from None
    except psycopg.Error as error:
        reason = str(error).splitlines()[0].removeprefix("connection failed: ").removeprefix("connection is bad: ")
        if "password" in reason:  # libpq reports no SQLSTATE for a failed connection
            fix = "Put the password in PGPASSWORD."
        else:
            fix = "Check `engine`, and that the server is running."
        raise DataError(f"Cannot connect to PostgreSQL: {' '.join(reason.split())}. {fix}") from None


def _to_duckdb_type(column: psycopg.Column, type_name: str, category: str) -> str:
    if type_name in DIALECT.type_names:
        return DIALECT.type_names[type_name]
    if type_name == "numeric":
        return f"DECIMAL({column.precision},{column.scale})" if column.precision else _UNCONSTRAINED_NUMERIC
    # A padded string or an enum has the data type "text", as DuckDB's enums do.
    if category == "S":
        return "VARCHAR"
    if category == "E":
        return f"ENUM({type_name})"
    return type_name.upper()


def _to_arrow_type(sql_type: str) -> pa.DataType:
    if sql_type.startswith("DECIMAL"):
        return pa.decimal128(38, 0) if sql_type.endswith(",0)") else pa.float64()
    return ARROW_TYPES.get(sql_type, pa.string())


def _to_postgres_type(arrow_type: pa.DataType) -> str:
    if pa.types.is_decimal(arrow_type):
        return f"NUMERIC({arrow_type.precision},{arrow_type.scale})"
    if pa.types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    for postgres_type, duckdb_type in DIALECT.type_names.items():
        if ARROW_TYPES[duckdb_type] == arrow_type:
            return postgres_type
    return "int8" if pa.types.is_integer(arrow_type) else "text"


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise psycopg's errors as creditsql's, with the server's message but without the generated SQL."""
    try:
        yield
    except psycopg.Error as error:
        message = error.diag.message_primary or " ".join(str(error).split())
        sqlstate = error.sqlstate or ""
        if sqlstate.startswith(_PROGRAM_LIMIT_SQLSTATE_CLASS):
            raise ProjectError(
                f"The query is too large for PostgreSQL: {message}. Use fewer features or trees, or another engine."
            ) from error
        if sqlstate.startswith(_INVALID_SQL_SQLSTATE_CLASS):
            raise ProjectError(f"PostgreSQL: {message}") from error
        raise DataError(f"PostgreSQL: {message}") from error
