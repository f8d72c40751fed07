"""Opens files, tables and data frames as a `Source`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.duckdb.query_errors import QueryError
from creditsql.backends.engine import Engine
from creditsql.config.data import ReaderOptions
from creditsql.errors import DataError, ProjectError
from creditsql.readers.column_formats import Origin
from creditsql.readers.column_names import check_column_names
from creditsql.readers.compression import decompress_file
from creditsql.readers.files import FileFormat, InputFile, detect_format, find_copies, find_files, find_root
from creditsql.readers.parquet import build_parquet_query, describe_parquet_files
from creditsql.readers.raw_table import RawTable
from creditsql.readers.raw_table_view import RawTableView
from creditsql.readers.source import ReadSchema, Source
from creditsql.readers.text_files import open_text_file
from creditsql.schema.names import normalize_name
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.expressions import parse_table
from creditsql.sqlgen.nodes import to_literal

if TYPE_CHECKING:
    from creditsql.backends.server_engine import ServerEngine

_ATTACHED_DATABASE = "loan_database"
_DATA_FRAME_LABEL = "The data frame"


def open_source(engine: Engine, data: Any, settings: ReaderOptions, database: str | None = None) -> Source:
    """Make `data` readable on `engine`.

    Args:
        engine: The engine that will run the queries.
        data: A path, a glob, a list of paths or a data frame. With `database`, or on a server, a table's name.
        settings: The options for parsing files and values.
        database: The path of a DuckDB file that holds the table.

    Raises:
        DataError: The data do not exist or cannot be read.
        ProjectError: `data` has an unsupported type.
    """
    if get_dialect(engine.dialect).reads_files:
        source = _open_local_data(cast("DuckDBEngine", engine), data, settings, database)
    else:
        source = _open_server_table(cast("ServerEngine", engine), data)
    return replace(source, settings=settings)


def upload_file(engine: Engine, path: Path, settings: ReaderOptions) -> Source:
    """Read a small file, such as exchange rates, locally and register it on a server for this session."""
    with DuckDBEngine() as local_engine:
        local_source = open_source(local_engine, path, settings)
        typed = local_source.read_typed(ReadSchema(dict.fromkeys(local_source.names)))
        relation = engine.register_table(local_engine.fetch_arrow(f"FROM {typed.relation.to_text()}"))
    sql_types = engine.describe_columns(f"SELECT * FROM {relation.to_text(engine.dialect)}")
    return Source(engine, local_source.label, relation, sql_types)


def _open_local_data(engine: DuckDBEngine, data: Any, settings: ReaderOptions, database: str | None) -> Source:
    if database is not None:
        return _open_database_table(engine, Path(database), str(data))
    if isinstance(data, str | os.PathLike):
        return _open_files(engine, [data], settings)
    if isinstance(data, list) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return _open_files(engine, data, settings)
    return _open_data_frame(engine, data, settings.time_zone)


def _open_server_table(engine: ServerEngine, name: object) -> Source:
    if not isinstance(name, str):
        raise ProjectError(f"With `engine`, give the name of a table, not {type(name).__name__}.")
    relation = engine.find_table(name)
    sql_types = engine.describe_columns(f"SELECT * FROM {engine.format_query(relation)}")
    check_column_names(list(sql_types), f"table {name}")
    return Source(engine, f"table {name}", relation, sql_types)


def _open_database_table(engine: DuckDBEngine, database: Path, name: str) -> Source:
    if not database.is_file():
        raise DataError(f"The database {database} does not exist.")
    engine.run_query(f"ATTACH IF NOT EXISTS {to_literal(str(database)).to_text()} AS {_ATTACHED_DATABASE} (READ_ONLY)")
    query = f"FROM {_ATTACHED_DATABASE}.{parse_table(name).to_text()}"
    try:
        sql_types = engine.describe_columns(query)
    except ProjectError as error:
        raise DataError(f"{database.name} has no table {name!r}. {error}") from None
    check_column_names(list(sql_types), f"table {name}")
    return Source(engine, f"table {name}", engine.create_view(query), sql_types)


def _open_data_frame(engine: DuckDBEngine, frame: Any, time_zone: str | None) -> Source:
    from creditsql.readers.data_frames import to_arrow_table

    table = to_arrow_table(frame, time_zone)
    check_column_names(table.column_names, _DATA_FRAME_LABEL)
    relation = engine.register_table(table)
    sql_types = engine.describe_columns(f"FROM {relation.to_text()}")
    return Source(engine, _DATA_FRAME_LABEL, relation, sql_types, row_count=table.num_rows)


def _open_files(engine: DuckDBEngine, patterns: Sequence[str | os.PathLike[str]], settings: ReaderOptions) -> Source:
    label = Path(patterns[0]).name + (f" and {len(patterns) - 1} more" if len(patterns) > 1 else "")
    try:
        root = os.path.commonpath([os.path.abspath(find_root(pattern)) for pattern in patterns])  # noqa: PTH100
        files = [
            InputFile(decompress_file(path, _generate_path(engine)), os.path.relpath(path, root))
            for pattern in patterns
            for path in find_files(os.fspath(pattern))
        ]
        label_by_format = {detect_format(file): file.label for file in files}
        if len(label_by_format) > 1:
            raise DataError(
                f"{label} mixes formats: {' and '.join(label_by_format.values())}. Use a glob that matches one."
            )
        (file_format,) = label_by_format
        _check_for_copies(engine, files, file_format, settings)
        return _open_in_format(engine, files, file_format, label, settings)
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or label}: {error.strerror or error}.") from None


def _check_for_copies(
    engine: DuckDBEngine, files: list[InputFile], file_format: FileFormat, settings: ReaderOptions
) -> None:
    """Files with the same bytes are harmless if they have no rows."""
    for original, copy in find_copies(files):
        source = _open_in_format(engine, [copy], file_format, copy.label, settings)
        if engine.run_query(f"SELECT 1 FROM {source.relation.to_text()} LIMIT 1"):
            raise DataError(
                f"{original.label} and {copy.label} have the same content, so each loan would count twice. Remove one."
            )


def _open_in_format(
    engine: DuckDBEngine, files: list[InputFile], file_format: FileFormat, label: str, settings: ReaderOptions
) -> Source:
    if file_format == "parquet":
        return _open_parquet_files(engine, files, label)
    if file_format == "text":
        text_files = [open_text_file(engine, file, settings) for file in files]
        views = [
            RawTableView(engine, RawTable(file.label, file.iter_rows, settings, "line"), file) for file in text_files
        ]
        is_comma_separated = all(file.delimiter == "," for file in text_files)
        return _combine_raw_tables(engine, views, label, "comma_separated" if is_comma_separated else "delimited")
    if file_format == "workbook":
        from creditsql.readers.excel import open_workbook

        views = [RawTableView(engine, open_workbook(*file, settings)) for file in files]
        return _combine_raw_tables(engine, views, label, "workbook")
    if file_format == "delta":  # one file for each table, in place of its commits
        directories = dict.fromkeys(file.path.parent.parent for file in files)
        files = [InputFile(directory, directory.name) for directory in directories]
    converted_files = [
        InputFile(path, file.label) for file in files for path in _convert_file(engine, file, file_format, settings)
    ]
    return _open_parquet_files(engine, converted_files, label)


def _convert_file(
    engine: DuckDBEngine, file: InputFile, file_format: FileFormat, settings: ReaderOptions
) -> list[Path]:
    """Return Parquet files with the rows of `file`."""
    from creditsql.readers import other_formats, sas

    output_path = _generate_path(engine)
    match file_format:
        case "arrow":
            other_formats.convert_arrow(file, output_path)
        case "json":
            other_formats.convert_json(engine, file, output_path)
        case "delta":
            other_formats.convert_delta(file.path, output_path)
        case _:
            return sas.convert_to_parquet(file, settings, output_path)
    return [output_path]


def _combine_raw_tables(engine: DuckDBEngine, views: list[RawTableView], label: str, origin: Origin) -> Source:
    query = " UNION ALL BY NAME ".join(f"SELECT * FROM {view.relation.to_text()}" for view in views)
    return Source(
        engine,
        label,
        engine.create_view(query),
        engine.describe_columns(query),
        raw_tables=tuple(views),
        origin=origin,
        missing_columns=_find_missing_columns({view.table.label: view.table.layout.names for view in views}),
    )


def _open_parquet_files(engine: DuckDBEngine, files: list[InputFile], label: str) -> Source:
    try:
        parquet_files = describe_parquet_files(engine, files)
    except QueryError as error:
        raise DataError(f"{label} cannot be read as Parquet: {error}. Copy or export it again.") from None
    query = build_parquet_query(parquet_files)
    return Source(
        engine,
        label,
        engine.create_view(query),
        engine.describe_columns(query),
        parquet_files=tuple(parquet_files),
        partition_columns=frozenset(key for file in parquet_files for key in file.partition),
        missing_columns=_find_missing_columns({file.label: [*file.names, *file.partition] for file in parquet_files}),
    )


def _find_missing_columns(names_by_label: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Map each normalised column name that only some files have to the label of a file without it."""
    keys_by_label = {label: set(map(normalize_name, names)) for label, names in names_by_label.items()}
    all_keys = set().union(*keys_by_label.values())
    return {key: label for label, keys in keys_by_label.items() for key in all_keys - keys}


def _generate_path(engine: DuckDBEngine) -> Path:
    return engine.scratch_directory / engine.generate_name()
