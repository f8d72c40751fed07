"""Checks a text file in large blocks with Arrow's CSV parser, which is many times faster than checking each row."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from creditsql.readers.table_layout import TOTAL_WORDS, TableLayout
from creditsql.readers.text_files import MAX_ROW_BYTES

if TYPE_CHECKING:
    import pyarrow as pa

_BLOCK_BYTES = 4 * 1024 * 1024
_ARROW_TASK_BYTES = 512 * 1024  # a row that spans three tasks fails the check, so none exceeds MAX_ROW_BYTES
_MAX_LABEL_COLUMNS = 8  # the leading columns, in which a note or a total may start


def iter_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield blocks of whole lines. A block that ends inside a quoted value is extended to the end of that value."""
    while block := file.read(_BLOCK_BYTES) + file.readline(MAX_ROW_BYTES):
        is_in_quotes = count_bytes(block, b'"') % 2
        extension = bytearray()
        while is_in_quotes and len(extension) < MAX_ROW_BYTES and (line := file.readline(MAX_ROW_BYTES)):
            extension += line
            is_in_quotes ^= line.count(b'"') % 2
        yield block + extension if extension else block


def count_bytes(block: bytes, byte: bytes) -> int:
    """Count the occurrences of one byte, ten times faster than `bytes.count`."""
    if byte not in block:
        return 0
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def holds_only_loans(block: bytes, layout: TableLayout, delimiter: str, newline: str) -> bool:
    """Return False if a row is malformed, does not end in `newline`, or may be blank, a note, a total or a header."""
    import pyarrow as pa
    from pyarrow import csv

    names = list(map(str, range(layout.field_count)))
    required_index = min(layout.never_empty_columns, default=0)
    label_names = names[: min([*layout.never_empty_columns, _MAX_LABEL_COLUMNS - 1]) + 1]
    surplus_names = names[len(layout.names) :]  # after a trailing delimiter
    types = dict.fromkeys([*label_names, names[required_index], *surplus_names], pa.string())
    quote_count = count_bytes(block, b'"')
    try:
        table = csv.read_csv(
            pa.py_buffer(block if block.isascii() else block.decode().encode()),
            csv.ReadOptions(column_names=names, block_size=_ARROW_TASK_BYTES),
            csv.ParseOptions(
                delimiter=delimiter, quote_char='"' if quote_count else False, newlines_in_values=quote_count > 0
            ),
            csv.ConvertOptions(column_types=types, include_columns=types, null_values=[""], strings_can_be_null=True),
        )
    except pa.ArrowInvalid, UnicodeError:
        return False
    crlf_count = table.num_rows - (not block.endswith(b"\n")) if newline == "\r\n" else 0
    if quote_count % 2 or count_bytes(block, b"\r") != crlf_count:
        return False
    if crlf_count and count_bytes(block, b"\n") < crlf_count:
        return False
    if table[names[required_index]].null_count or any(
        table[name].null_count < table.num_rows for name in surplus_names
    ):
        return False
    return not _may_hold_annotation(table.select(label_names), layout)


def _may_hold_annotation(leading_columns: pa.Table, layout: TableLayout) -> bool:
    import pyarrow.compute as pc

    first_texts = pc.coalesce(*leading_columns.columns)
    if pc.all(pc.ascii_is_decimal(first_texts)).as_py():  # faster to test than the pattern
        return False
    patterns = [r"^[\s\x1a\xa0]*$", rf"\b({TOTAL_WORDS})\b", rf"^\W*{re.escape(layout.names[0])}\s*$"]
    if 0 not in layout.text_columns:
        patterns.append(r"\pL:? \S|\d rows?\b|^\s*(#|```|[-=_*]{3})")  # a note
    return bool(pc.any(pc.match_substring_regex(first_texts, "|".join(patterns), ignore_case=True)).as_py())
