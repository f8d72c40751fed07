"""Exposes a `RawTable` to DuckDB as a view of text columns.

Arrow's CSV parser first checks a text file in blocks. If every block holds only loans, DuckDB reads the file in place.
Otherwise it reads a copy, in which the rows from the first other block onwards have been checked one by one.
"""

import csv
from codecs import BOM_UTF8
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list
from creditsql.readers.raw_table import RawTable
from creditsql.readers.text_blocks import count_bytes, holds_only_loans, iter_blocks
from creditsql.readers.text_files import MAX_ROW_BYTES, UTF_8, TextFile
from creditsql.schema.names import normalize_name
from creditsql.sqlgen.nodes import to_literal

_SAMPLE_BLOCK_COUNT = 200
_SAMPLE_BLOCK_BYTES = 8_192
_MIN_BYTES_TO_SAMPLE = 8 * _SAMPLE_BLOCK_COUNT * _SAMPLE_BLOCK_BYTES


class RawTableView:
    """Creates the view `relation` on `engine`. `text_file` is the file behind `table`, or None for a worksheet."""

    def __init__(self, engine: DuckDBEngine, table: RawTable, text_file: TextFile | None = None) -> None:
        self.table = table
        self._engine = engine
        self._path = engine.scratch_directory / f"{engine.generate_name()}.csv"
        self._has_header = False
        self.delimiter, self._newline = ",", "\r\n"
        has_plain_delimiter = text_file is not None and text_file.delimiter.isascii() and not text_file.is_padded
        if text_file and has_plain_delimiter and len(table.layout.names) > 1 and table.layout.first_body_line:
            self._check_blocks(text_file)
        else:
            with self._path.open("w", encoding=UTF_8, newline="") as copy:
                csv.writer(copy).writerows(table.iter_loans(table.iter_rows()))
        self.relation = engine.create_view(self.build_query())

    def build_query(self, number_columns: Collection[str] = ()) -> str:
        """Return the view's query, in which DuckDB's reader parses `number_columns`.

        That is faster than a cast, but fails on any value that is not a plain number.
        """
        options = f"header = {self._has_header}, new_line = '{self._newline.encode('unicode_escape').decode()}'"
        return self._build_read_query(self._path, options, set(map(normalize_name, number_columns)))

    def build_sample_query(self) -> str | None:
        """Return a query for the complete lines of evenly spaced blocks of the file, or None if the file is small."""
        file_size = self._path.stat().st_size
        if file_size < _MIN_BYTES_TO_SAMPLE:
            return None
        sample_path = self._engine.scratch_directory / f"{self._engine.generate_name()}.csv"
        with self._path.open("rb") as file, sample_path.open("wb") as sample:
            for block_index in range(_SAMPLE_BLOCK_COUNT):
                file.seek(block_index * file_size // _SAMPLE_BLOCK_COUNT)
                complete_lines = file.read(_SAMPLE_BLOCK_BYTES).splitlines()[1:-1]
                sample.writelines(line + b"\n" for line in complete_lines)
        return self._build_read_query(sample_path, "header = false, ignore_errors = true, parallel = false")

    def _check_blocks(self, text_file: TextFile) -> None:
        layout = self.table.layout
        self.delimiter = text_file.delimiter
        heading_line_count = layout.first_body_line - 1
        heading_bytes = sum(len(line.encode()) for line in islice(text_file.iter_lines(), heading_line_count))
        with text_file.path.open("rb") as file:
            first_line = file.readline(MAX_ROW_BYTES)
            self._newline = "\r\n" if first_line.endswith(b"\r\n") else "\n"
            start = file.seek(heading_bytes + (len(BOM_UTF8) if first_line.startswith(BOM_UTF8) else 0))
            plain_block_count = 0
            for block in iter_blocks(file):
                if not holds_only_loans(block, layout, self.delimiter, self._newline):
                    break
                plain_block_count += 1
            else:
                if heading_line_count == layout.header.line <= 1:
                    self._path, self._has_header = text_file.path, heading_line_count == 1
                    return
            file.seek(start)
            line_count = heading_line_count
            with self._path.open("w", encoding=UTF_8, newline="") as copy:
                for block in islice(iter_blocks(file), plain_block_count):
                    copy.buffer.write(block)
                    line_count += count_bytes(block, b"\n")
                loans = self.table.iter_loans(text_file.iter_rows(file.tell(), line_count + 1))
                csv.writer(copy, delimiter=self.delimiter, lineterminator=self._newline).writerows(loans)

    def _build_read_query(self, path: Path, options: str, number_keys: Collection[str] = ()) -> str:
        """The layout and the types are explicit: with auto-detection, DuckDB drops rows and rounds values."""
        columns = ", ".join(
            f"{to_literal(name).to_text()}: '{'DOUBLE' if normalize_name(name) in number_keys else 'VARCHAR'}'"
            for name in self.table.layout.names
        )
        return (
            f"SELECT * FROM READ_CSV({format_file_list([path])}, auto_detect = false, {options}, "
            f"columns = {{{columns}}}, delim = {to_literal(self.delimiter).to_text()}, quote = '\"', escape = '\"', "
            f"compression = 'none', hive_partitioning = false, max_line_size = {MAX_ROW_BYTES})"
        )
