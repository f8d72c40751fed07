"""Determines where dbt reads each source, and the SQL that casts its columns."""

import glob
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from creditsql.compiler.plan import LOANS
from creditsql.datasets.project_sources import ProjectSources
from creditsql.errors import CreditSQLError
from creditsql.readers.files import DELTA_LOG, find_files
from creditsql.readers.source import ReadSchema, Source
from creditsql.refresh.change_detector import compute_table_fingerprint
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.expressions import parse_table, split_table_name
from creditsql.sqlgen.nodes import Sql, to_identifier, to_literal, to_table_function

ATTACHED_DATABASE_ALIAS = "loan_database"
_LOAD_SCHEMA = "raw"  # for the sources that dbt cannot read in place
_SPARK_FILE_QUALIFIER = "parquet"  # Spark names a file parquet.`path`, which is not a table that dbt can declare
# Only the column names are detected. With full detection, DuckDB drops rows and rounds values.
_CSV_OPTIONS = (
    "header = true, skip = 0, all_varchar = true, quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
)


@dataclass(frozen=True)
class SourceTable:
    """One entry of sources.yml.

    Attributes:
        name: `loans`, or a key of [sources].
        qualified_name: The catalog and the schema, where known, and then the table.
        conversion: A query that casts the columns of a table named `name`. None keeps the table's types.
        external_location: The DuckDB table function that reads the source's files.
        load_from: The file or table that the user must first load into this table.
        columns: The columns that the loaded table must have.
    """

    name: str
    qualified_name: list[str]
    conversion: Sql | None = None
    external_location: str | None = None
    load_from: str | None = None
    columns: list[str] = field(default_factory=list)


def locate_source(
    sources: ProjectSources, name: str, source: Source | None, schema: ReadSchema | None, dialect: str
) -> SourceTable:
    """Return the table from which dbt reads a source: in place if it can, or else one that the user must load.

    Args:
        sources: The project's data sources.
        name: `loans`, or a key of [sources].
        source: The source as creditsql opens it, or None if it is unavailable.
        schema: The columns to read, or None if they are unknown.
        dialect: The SQL dialect of dbt's target.
    """
    data = sources.settings.data
    location = sources.get_source_name("portfolio") if name == LOANS else sources.settings.sources[name]
    path = sources.directory / Path(location).expanduser()
    is_table = bool(data.database or data.engine) and (name == LOANS or not path.is_file())
    if source and schema and dialect == sources.engine.dialect:
        if is_table:
            qualified_name = _qualify_attached_table(location) if data.database else split_table_name(source.relation)
            if qualified_name[0] != _SPARK_FILE_QUALIFIER:
                return SourceTable(name, qualified_name, source.build_conversion(schema, to_identifier(name)))
        elif get_dialect(dialect).reads_files:
            read_call = _find_equivalent_read_call(path, source, schema)
            if read_call:
                return SourceTable(name, [name], source.build_conversion(schema, to_identifier(name)), read_call)
    columns = list(schema.types) if schema else []
    return SourceTable(name, [_LOAD_SCHEMA, name], load_from=location, columns=columns)


def _qualify_attached_table(table: str) -> list[str]:
    schema_name, table_name = ["main", *split_table_name(parse_table(table))][-2:]
    return [ATTACHED_DATABASE_ALIAS, schema_name, table_name]


def _find_equivalent_read_call(path: Path, source: Source, schema: ReadSchema) -> str | None:
    """Return a call to a built-in DuckDB reader, if it returns the same values as creditsql's reader."""
    if (path / DELTA_LOG).is_dir():  # a glob would read the files that a later commit deletes
        return None
    engine = source.engine
    read_call = _format_read_call(_build_glob_pattern(path), source)
    engine.create_view(f"FROM {source.read_typed(schema).relation.to_text()}", "creditsql_expected_rows")
    expected_fingerprint = compute_table_fingerprint(engine, "creditsql_expected_rows")
    with suppress(CreditSQLError):
        engine.create_view(source.build_conversion(schema, to_table_function(read_call)), "creditsql_dbt_rows")
        if compute_table_fingerprint(engine, "creditsql_dbt_rows") == expected_fingerprint:
            return read_call
    return None


def _build_glob_pattern(path: Path) -> str:
    """Convert a file, directory or glob to a glob, escaping the leading components that exist."""
    if path.is_dir():
        suffix = find_files(os.fspath(path))[0].suffix
        return f"{glob.escape(os.fspath(path))}/**/*{suffix}"
    existing_path = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
    return os.fspath(glob.escape(os.fspath(existing_path)) / path.relative_to(existing_path))


def _format_read_call(pattern: str, source: Source) -> str:
    files = to_literal(pattern).to_text()
    if source.raw_tables:
        return f"READ_CSV({files}, delim = {to_literal(source.raw_tables[0].delimiter).to_text()}, {_CSV_OPTIONS})"
    partitioning = "hive_types_autocast = false" if source.partition_columns else "hive_partitioning = false"
    return f"READ_PARQUET({files}, union_by_name = true, {partitioning})"
