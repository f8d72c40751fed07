"""Describes Parquet files, with the partition columns that their directories add."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list, format_read_parquet
from creditsql.readers.column_names import check_column_names
from creditsql.readers.files import InputFile
from creditsql.schema.names import find_name
from creditsql.sqlgen.nodes import quote_identifier, to_literal

_NULL_PARTITION_VALUES = ("__HIVE_DEFAULT_PARTITION__", "NULL")


@dataclass(frozen=True)
class ParquetFile:
    """A Parquet file of a source.

    Attributes:
        names: The columns that the file stores.
        partition: The other columns, from directories below the source's root. They are text, so that `branch=007`
            keeps its zeros, and are parsed like a text file's.
    """

    path: Path
    label: str
    names: list[str]
    partition: dict[str, str]

    def build_query(self) -> str:
        return build_parquet_query([self])


def describe_parquet_files(engine: DuckDBEngine, files: Sequence[InputFile]) -> list[ParquetFile]:
    """Read the schemas of `files`. Raises DataError if one is not Parquet, or has invalid column names."""
    fields = engine.run_query(
        f"SELECT file_name, name, num_children FROM PARQUET_SCHEMA({format_file_list([file.path for file in files])})"
    )
    names_by_path: dict[Path, list[str]] = {}
    pending_descendants = 0
    for file_name, name, child_count in fields:  # each schema is a tree in pre-order, starting with its root
        path = Path(file_name).absolute()
        if path not in names_by_path:
            names_by_path[path] = []
        elif pending_descendants:
            pending_descendants += (child_count or 0) - 1
        else:
            names_by_path[path].append(name)
            pending_descendants = child_count or 0
    parquet_files = []
    for file in files:
        names = names_by_path[file.path.absolute()]
        check_column_names(names, file.label)
        partition = {key: value for key, value in file.parse_partition().items() if not find_name(key, names)}
        parquet_files.append(ParquetFile(file.path, file.label, names, partition))
    return parquet_files


def build_parquet_query(files: Sequence[ParquetFile]) -> str:
    """Return a query for the rows of `files`. DuckDB's own partitioning would use every directory of the path."""
    queries = []
    for partition, group in groupby(files, lambda file: file.partition):
        columns = ["*"]
        for key, value in partition.items():
            literal = "NULL" if value in _NULL_PARTITION_VALUES else to_literal(value).to_text()
            columns.append(f"CAST({literal} AS VARCHAR) AS {quote_identifier(key).to_text()}")
        queries.append(f"SELECT {', '.join(columns)} FROM {format_read_parquet([file.path for file in group])}")
    return " UNION ALL BY NAME ".join(queries)
