"""Decodes a delimited text file, and splits it into rows."""

import codecs
import csv
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode

from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list
from creditsql.config.data import ReaderOptions
from creditsql.diagnostics import log
from creditsql.errors import DataError
from creditsql.readers.files import InputFile
from creditsql.readers.table_layout import HEAD_ROWS, RawRow, is_number_or_date

MAX_ROW_BYTES = 2_000_000
UTF_8 = "utf-8"
# Given code pages too, the detector assigns arbitrary ones to tables that are mostly ASCII, even in valid UTF-8.
_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_32"]
_ENCODING_SAMPLE_BYTES = 128 * 1024
_MAX_BYTES_PER_CHARACTER = 4


@dataclass(frozen=True)
class TextFile:
    """A delimited text file in UTF-8, and how to parse it."""

    path: Path
    label: str
    delimiter: str = ","
    is_padded: bool = False  # spaces follow each delimiter

    def iter_rows(self, offset: int = 0, first_line: int = 1) -> Iterator[RawRow]:
        """Yield the rows from the byte `offset`, which starts `first_line`. Raises DataError at an unclosed quote."""
        lines = self.iter_lines(offset, first_line)
        if self.delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.is_padded, strict=True)
        line_number = first_line
        try:
            for cells in reader:
                yield RawRow(line_number, cells)
                line_number = first_line + reader.line_num
        except csv.Error:
            raise DataError(
                f"Line {line_number:,} of {self.label} has a quote that is not closed where its value ends, or within "
                f'the limit of {MAX_ROW_BYTES:,} bytes. Close it, and write a quote inside a value as "".'
            ) from None

    def iter_lines(self, offset: int = 0, first_line: int = 1) -> Iterator[str]:
        """Yield the lines from the byte `offset`. Raises DataError at one that is not UTF-8 or is too long."""
        with (
            self.path.open(encoding=UTF_8 if offset else "utf-8-sig", newline="") as file,
            _translate_decoding_errors(self.label),
        ):
            file.seek(offset)
            for line_number, line in enumerate(iter(partial(file.readline, MAX_ROW_BYTES), ""), start=first_line):
                if len(line) * _MAX_BYTES_PER_CHARACTER >= MAX_ROW_BYTES and len(line.encode()) >= MAX_ROW_BYTES:
                    raise DataError(
                        f"Line {line_number:,} of {self.label} exceeds the limit of {MAX_ROW_BYTES:,} bytes."
                    )
                yield line


def open_text_file(engine: DuckDBEngine, file: InputFile, settings: ReaderOptions) -> TextFile:
    """Detect the encoding and the delimiter of `file`, where `settings` does not give them.

    Raises:
        DataError: The file is binary, or is not in the encoding.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    path, encoding = file.path, codecs.lookup(settings.encoding or _detect_encoding(file)).name
    if encoding != UTF_8:
        path = engine.scratch_directory / engine.generate_name()
        with (
            file.path.open(encoding=encoding, newline="") as original,
            path.open("w", encoding=UTF_8, newline="") as copy,
            _translate_decoding_errors(file.label),
        ):
            shutil.copyfileobj(original, copy)
    header_index = (settings.header_row or 1) - 1
    head = islice(TextFile(path, file.label).iter_lines(), header_index, header_index + HEAD_ROWS)
    lines = [line.rstrip("\r\n") for line in head if line.strip()]
    if lines and "\0" in lines[0]:
        raise DataError(
            f'{file.label} is not text in {encoding}. Set `encoding` in [data], such as "utf-16-le"; '
            "or if it is not a text file, give it the extension of its format, such as .parquet or .xlsx."
        )
    delimiter = settings.delimiter or _sniff_delimiter(engine, lines)
    is_padded = delimiter == " " or set(re.findall(f"{re.escape(delimiter)}(.)", "\n".join(lines))) == {" "}
    return TextFile(path, file.label, delimiter, is_padded)


@contextmanager
def _translate_decoding_errors(label: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(f"{label} cannot be decoded: {error}. Set `encoding` in [data].") from None


def _detect_encoding(file: InputFile) -> str:
    """The sample is the first block that is not ASCII, extended so that it ends with a whole character."""
    with file.path.open("rb") as stream:
        blocks = iter(partial(stream.read, _ENCODING_SAMPLE_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
        while not sample[-1:].isascii() and (extension := stream.read(_MAX_BYTES_PER_CHARACTER)):
            sample += extension
    if not sample:
        return UTF_8
    from charset_normalizer import from_bytes

    if match := from_bytes(sample, cp_isolation=_UNICODE_ENCODINGS, threshold=math.inf).best():
        return match.encoding
    log.warning(f"{file.label} is not UTF-8, so it is read as Windows-1252. Set `encoding` if that is wrong.")
    return "cp1252"


def _sniff_delimiter(engine: DuckDBEngine, lines: list[str]) -> str:
    """DuckDB prefers the delimiter that gives the most columns, so the sample avoids commas within values."""
    unquoted_lines = re.sub(r'"[^"]*"', "x", "\n".join(lines)).split("\n")
    if len(unquoted_lines) > 2:
        unquoted_lines.pop()  # it may be a total
    sample = [line for line in unquoted_lines if re.search(r"[,;\t|]", line) and not re.search(r"\d,\d|, ", line)]
    sample_path = engine.scratch_directory / "delimiter_sample.csv"
    sample_path.write_text("\n".join(sample or unquoted_lines) + "\n", encoding=UTF_8, newline="")
    ((delimiter, column_count),) = engine.run_query(
        f"SELECT Delimiter, LEN(Columns) FROM SNIFF_CSV({format_file_list([sample_path])}[1], all_varchar = true, "
        "quote = '', comment = '', ignore_errors = true, null_padding = true)"
    )
    if column_count > 1:
        return str(delimiter)
    return " " if _is_space_delimited(lines) else ","


def _is_space_delimited(lines: list[str]) -> bool:
    """DuckDB does not try the space. One column of dates such as 5 Mar 2020 has no header of the same width."""
    rows = list(csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True))
    width = mode([len(cells) for cells in rows] or [1])
    have_numbers = {any(map(is_number_or_date, cells)) for cells in rows if len(cells) == width}
    return width > 1 and (have_numbers == {True, False} or (True in have_numbers and len(set(map(len, rows))) == 1))
