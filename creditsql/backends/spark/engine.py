"""Spark's engine, which uses PySpark."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from creditsql.backends.server_engine import ServerEngine
from creditsql.backends.spark.dialect import DIALECT
from creditsql.backends.spark.errors import SparkAnalysisError, translate_errors
from creditsql.backends.spark.session import connect_session, start_session
from creditsql.errors import DataError
from creditsql.sqlgen.expressions import parse_table, split_table_name
from creditsql.sqlgen.nodes import Sql, to_table

_SESSION_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",  # a timestamp's date must not depend on the host's time zone
    "spark.sql.ansi.enabled": "true",  # or a value that cannot be parsed silently becomes NULL
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never JIT-compiles a longer method
    "spark.sql.constraintPropagation.enabled": "false",  # its cost doubles with each CTE
    "spark.sql.analyzer.maxIterations": "2000",  # a chain of CTEs, such as Merton's, takes one iteration for each
}
_CHUNK_BITS = 19  # about half a million rows are fetched at a time
_MAX_LOCAL_ROWS = 1_000
_PATH_PATTERN = re.compile(r".*/|.*\.parquet$")


class SparkEngine(ServerEngine):
    """One Spark session.

    Args:
        address: The value of `engine` in `[data]`.
        directory: The base of relative paths. It also holds Spark's tables and catalog, unless Spark's own settings
            locate them.
        spill_directory: The parent of the scratch directory.
    """

    dialect = DIALECT.name
    instant_type = "TIMESTAMP"  # a local time is TIMESTAMP_NTZ

    def __init__(self, address: str, directory: Path, spill_directory: str | None = None) -> None:
        self._directory = directory
        is_remote = address.startswith("sc://")
        self.session = connect_session(address) if is_remote else start_session(address, directory)
        super().__init__(spill_directory)
        if is_remote:  # stopping a local session would stop the whole application
            self._exit_stack.callback(self.session.stop)
        for name, value in _SESSION_SETTINGS.items():
            with suppress(PySparkException):  # a managed service may forbid the setting
                self.session.conf.set(name, value)

    def run_query(self, query: Sql | str) -> list[tuple[Any, ...]]:
        with translate_errors():
            return [tuple(row) for row in self._to_dataframe(query).collect()]

    def fetch_arrow(self, query: Sql | str) -> pa.Table:
        with translate_errors():
            return self._to_dataframe(query).toArrow()

    def stream_query(self, query: str) -> pa.RecordBatchReader:
        # The executors hold the result, and it is fetched a few chunks at a time.
        with translate_errors():
            frame = self._to_dataframe(query)
            schema = frame.limit(0).toArrow().schema
            unique_names = [f"column_{index}" for index in range(len(schema))]  # the query's column names may repeat
            chunk_column = f"SHIFTRIGHT(MONOTONICALLY_INCREASING_ID(), {_CHUNK_BITS}) AS chunk"
            checkpoint = frame.toDF(*unique_names).selectExpr("*", chunk_column).localCheckpoint()
            chunk_sizes = sorted(tuple(row) for row in checkpoint.groupBy("chunk").count().collect())
        return pa.RecordBatchReader.from_batches(schema, _iter_chunk_batches(checkpoint, chunk_sizes, schema))

    def describe_columns(self, query: Sql | str) -> dict[str, str]:
        with translate_errors():
            fields = self._to_dataframe(query).schema.fields
        return {field.name: _to_duckdb_type(field) for field in fields}

    def create_view(self, query: Sql | str, name: str | None = None) -> Sql:
        with translate_errors():
            return self._register_dataframe(self._to_dataframe(query), name)

    def stage_query(self, query: Sql | str) -> Sql:
        with translate_errors():
            return self._register_dataframe(self._to_dataframe(query).localCheckpoint())

    def register_table(self, table: pa.Table) -> Sql:
        fields = [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in table.schema]
        with translate_errors():
            frame = self.session.createDataFrame(table.cast(pa.schema(fields)))
            if table.num_rows > _MAX_LOCAL_ROWS:  # the optimizer itself evaluates queries on a local relation, slowly
                frame = frame.localCheckpoint()
            return self._register_dataframe(frame)

    def create_table(self, name: Sql, query: str) -> int:
        """Store the result of `query` in the new table `name`, and return its row count.

        The table is created empty and then filled, so that a crash leaves a table that can be dropped.
        """
        table_name = self.format_query(name)
        with translate_errors():
            frame = self._to_dataframe(query)
            self.session.catalog.createTable(table_name, schema=frame.schema)
            frame.write.insertInto(table_name)
            return self.session.table(table_name).count()

    def has_schema(self, name: str) -> bool:
        with translate_errors():
            return self.session.catalog.databaseExists(name)

    def find_table(self, name: str) -> Sql:
        """`name` may also be the path of Parquet files."""
        names = split_table_name(parse_table(name))
        if _PATH_PATTERN.match(name):
            path = name if "://" in name else os.fspath(self._directory / name)
            names = ["parquet", path]
        elif len(names) == 1:
            ((current_schema,),) = self.run_query("SELECT CURRENT_SCHEMA()")
            names.insert(0, current_schema)
        table = to_table(*names)
        try:
            self.describe_columns(f"SELECT * FROM {self.format_query(table)}")
        except SparkAnalysisError as error:
            if "NOT_FOUND" not in error.condition:  # the conditions for a missing table, schema, catalog or path
                raise
            raise DataError(f"Spark has no table {name!r}. Name it as schema.table, or give a Parquet path.") from None
        return table

    def _to_dataframe(self, query: Sql | str) -> DataFrame:
        return self.session.sql(self.format_query(query))

    def _register_dataframe(self, frame: DataFrame, name: str | None = None) -> Sql:
        relation = to_table(name or self.generate_name())
        frame.createOrReplaceTempView(self.format_query(relation))
        return relation


def _iter_chunk_batches(
    checkpoint: DataFrame, chunk_sizes: list[tuple[Any, ...]], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Fetch `checkpoint` in order. `chunk_sizes` holds the number and the row count of each chunk, ascending."""
    first_chunk = 0
    pending_row_count = 0
    for chunk, row_count in chunk_sizes:
        pending_row_count += row_count
        is_last_chunk = chunk == chunk_sizes[-1][0]
        if pending_row_count >= 2**_CHUNK_BITS or is_last_chunk:
            with translate_errors():
                table = checkpoint.where(f"chunk BETWEEN {first_chunk} AND {chunk}").drop("chunk").toArrow()
            yield from pa.table(table.columns, schema=schema).to_batches()
            first_chunk = chunk + 1
            pending_row_count = 0


def _to_duckdb_type(field: StructField) -> str:
    spark_type = field.dataType.simpleString().upper()
    if spark_type.startswith(("CHAR", "VARCHAR", "STRING")):  # with any length or collation
        spark_type = "STRING"
    return DIALECT.type_names.get(spark_type, spark_type)
