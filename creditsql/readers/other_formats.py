"""Converts Arrow IPC files, JSON Lines files and Delta tables to Parquet, in batches."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list
from creditsql.backends.duckdb.query_errors import QueryError
from creditsql.errors import DataError
from creditsql.readers.column_names import check_column_names
from creditsql.readers.files import InputFile
from creditsql.sqlgen.nodes import to_literal

_ARROW_FILE_MAGIC = b"ARROW1"  # an IPC stream has none
_EXACT_JSON_TYPES = ("BIGINT", "UBIGINT", "DOUBLE", "BOOLEAN")


def convert_arrow(file: InputFile, output_path: Path) -> None:
    """Convert a Feather file, or an Arrow IPC file or stream. Raises DataError if it is neither."""
    try:
        with pa.OSFile(str(file.path)) as stream:
            if stream.read_at(len(_ARROW_FILE_MAGIC), 0) == _ARROW_FILE_MAGIC:
                reader = pa.ipc.open_file(stream)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                stream.seek(0)
                batches = reader = pa.ipc.open_stream(stream)
            _write_batches(reader.schema, batches, output_path)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file.label} cannot be read as Arrow IPC or Feather 2: {error}. Export it again.") from None


def convert_json(engine: DuckDBEngine, file: InputFile, output_path: Path) -> None:
    """Convert a file with one JSON object for each loan. Raises DataError if it holds anything else."""
    files = f"{format_file_list([file.path])}, hive_partitioning = false"
    arguments = f"{files}, records = true"
    try:
        # DuckDB would rename one of two keys that differ in case, and read it as NULL.
        keys = engine.run_query(f"SELECT DISTINCT UNNEST(JSON_KEYS(json)) FROM READ_JSON_OBJECTS({files})")
        check_column_names(sorted(key for (key,) in keys), file.label)
        sql_types = engine.describe_columns(
            f"FROM READ_JSON({arguments}, sample_size = -1, maximum_depth = 2, map_inference_threshold = -1, "
            "field_appearance_threshold = 0)"
        )
        # Strings stay text, because DuckDB would guess a date's order and drop a timestamp's offset.
        columns = ", ".join(
            f"{to_literal(name).to_text()}: '{sql_type if sql_type in _EXACT_JSON_TYPES else 'VARCHAR'}'"
            for name, sql_type in sql_types.items()
        )
        engine.write_file(f"FROM READ_JSON({arguments}, columns = {{{columns}}})", output_path, "parquet")
    except QueryError as error:
        raise DataError(f"{file.label} cannot be read as JSON Lines, with one object for each loan: {error}") from None


def convert_delta(directory: Path, output_path: Path) -> None:
    """Convert the live rows of a Delta table. Raises DataError if it is corrupt, or `deltalake` is not installed."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(
            f"{directory.name} is a Delta table, which needs the package deltalake: pip install 'creditsql[delta]'."
        ) from None
    try:
        reader = pa.RecordBatchReader.from_stream(DeltaTable(directory.absolute()).scan())
        # Delta labels every instant as UTC, whatever zone it was written in, so that label is not stored.
        _write_batches(reader.schema, reader, output_path, store_schema=False)
    except (DeltaError, pa.ArrowException, OSError) as error:
        raise DataError(f"{directory.name} cannot be read as a Delta table: {error}") from None


def _write_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], output_path: Path, *, store_schema: bool = True
) -> None:
    with pq.ParquetWriter(output_path, schema, store_schema=store_schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
