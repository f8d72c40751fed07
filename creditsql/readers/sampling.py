"""Samples rows from throughout a large source without a full scan.

Each function returns a view with the columns of `relation`, or None if the source is small.
"""

from collections.abc import Sequence
from math import ceil

from creditsql.backends.duckdb.engine import format_file_list
from creditsql.backends.engine import Engine
from creditsql.readers.parquet import ParquetFile
from creditsql.readers.raw_table_view import RawTableView
from creditsql.sqlgen.nodes import Sql

MIN_ROWS_TO_SAMPLE = 200_000
SAMPLE_ROWS = 50_000  # of a table
_BLOCK_COUNT = 9  # the blocks of Parquet rows, or the text files, in a sample
_ROWS_PER_BLOCK = 2_000


def sample_raw_tables(engine: Engine, relation: Sql, views: Sequence[RawTableView]) -> Sql | None:
    """Sample evenly spaced files. A small file among them is read in full."""
    stride = ceil(len(views) / _BLOCK_COUNT)
    sample_queries = {view: view.build_sample_query() for view in views[::stride]}
    if len(sample_queries) == len(views) and not any(sample_queries.values()):
        return None
    return _create_union(engine, relation, [query or view.build_query() for view, query in sample_queries.items()])


def sample_parquet(engine: Engine, relation: Sql, files: Sequence[ParquetFile]) -> Sql | None:
    """Sample blocks of rows, evenly spaced over all files. Selecting by position skips the other row groups."""
    file_list = format_file_list([file.path for file in files])
    row_counts = [count for (count,) in engine.run_query(f"SELECT num_rows FROM PARQUET_FILE_METADATA({file_list})")]
    total_rows = sum(row_counts)
    if total_rows < MIN_ROWS_TO_SAMPLE:
        return None
    block_starts = range(total_rows // (2 * _BLOCK_COUNT), total_rows, total_rows // _BLOCK_COUNT)
    queries = []
    file_start = 0
    for file, row_count in zip(files, row_counts, strict=True):
        offsets = [start - file_start for start in block_starts if file_start <= start < file_start + row_count]
        ranges = [f"file_row_number BETWEEN {offset} AND {offset + _ROWS_PER_BLOCK}" for offset in offsets]
        if ranges:
            queries.append(f"{file.build_query()} WHERE {' OR '.join(ranges)}")
        file_start += row_count
    return _create_union(engine, relation, queries)


def sample_table(engine: Engine, relation: Sql, row_count: int | None) -> Sql | None:
    """Sample about `SAMPLE_ROWS` rows of a DuckDB table or a data frame. A `row_count` of None is counted."""
    row_count = row_count or engine.run_query(f"SELECT COUNT(*) FROM {relation.to_text()}")[0][0]
    if row_count < MIN_ROWS_TO_SAMPLE:
        return None
    percentage = 100 * SAMPLE_ROWS / row_count
    return engine.create_view(f"FROM {relation.to_text()} USING SAMPLE {percentage:.6f}% (system, 1)")


def _create_union(engine: Engine, relation: Sql, queries: list[str]) -> Sql:
    all_columns = f"(SELECT * FROM {relation.to_text()} LIMIT 0)"
    return engine.create_view(" UNION ALL BY NAME ".join([all_columns, *queries]))
