"""Prints results to standard output as a table, CSV or JSON."""

import csv
import json
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from creditsql.errors import CONTROL_CHARACTER, escape_control_characters

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Row = tuple[Any, ...]

_MAX_TABLE_ROWS = 1_000
_COLUMN_GAP = 2


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[OutputFormat, typer.Option("--format", help="The output format.")]


def print_line(text: str, file: TextIO | None = None) -> None:
    """Print `text` with its control characters escaped, by default to standard output."""
    print(escape_control_characters(text), file=file)


def print_table(result: pa.Table | pa.RecordBatchReader, output_format: OutputFormat) -> None:
    """Print `result`. CSV and JSON stream every row and digit; a table rounds floats and has a row limit."""
    printers = {OutputFormat.table: _print_aligned, OutputFormat.csv: _print_csv, OutputFormat.json: _print_json_rows}
    printers[output_format](result.schema.names, _iter_rows(result))


def print_data_frame(frame: pd.DataFrame, output_format: OutputFormat) -> None:
    """Print `frame` without its index, as `print_table` does."""
    import pyarrow as pa

    print_table(pa.Table.from_pandas(frame, preserve_index=False), output_format)


def print_json(value: object) -> None:
    """Print `value` as indented JSON."""
    print(_format_json(value, indent=2))


def _iter_rows(result: pa.Table | pa.RecordBatchReader) -> Iterator[Row]:
    batches = result.to_batches() if hasattr(result, "to_batches") else result
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _print_csv(column_names: Sequence[str], rows: Iterator[Row]) -> None:
    from creditsql.scoring.csv_output import escape_formula

    is_terminal = sys.stdout.isatty()  # a file or a pipe receives control characters unchanged, as data

    def escape_text(text: str) -> str:
        return escape_control_characters(escape_formula(text)) if is_terminal else escape_formula(text)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(escape_text, column_names))
    for row in rows:
        writer.writerow([escape_text(value) if isinstance(value, str) else value for value in row])


def _print_json_rows(column_names: Sequence[str], rows: Iterator[Row]) -> None:
    print("[", end="")
    separator = ""
    for row in rows:
        record = dict(zip(column_names, row, strict=True))
        print(f"{separator}\n  {_format_json(record)}", end="")
        separator = ","
    print("\n]")


def _format_json(value: object, indent: int | None = None) -> str:
    """Return strict JSON, in which NaN and infinity are null.

    pydantic's `to_json` is unsuitable: it writes a Decimal as a string, and a timestamp unlike the CSV output.
    """
    text = json.dumps(value, ensure_ascii=False, default=_encode_scalar, indent=indent)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False, indent=indent)
    return CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)  # `dumps` escapes only the C0 codes


def _encode_scalar(value: object) -> int | float | str:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return str(value)


def _print_aligned(column_names: Sequence[str], rows: Iterator[Row]) -> None:
    for line in _render_table(column_names, list(islice(rows, _MAX_TABLE_ROWS))):
        print(line)
    if next(rows, None) is not None:
        print(f"These are the first {_MAX_TABLE_ROWS:,} rows. --format csv prints all rows.", file=sys.stderr)


def _render_table(column_names: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Lay out the table with no width limit, so that a narrow terminal cannot wrap a value or drop its digits."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, _COLUMN_GAP, 0, 0))
    cells = []
    for index, name in enumerate(column_names):
        values = [row[index] for row in rows]
        header = _format_value(name)
        lines = [_format_value(value) for value in values]
        width = max(map(cell_len, [header, *lines]))
        is_numeric = any(isinstance(value, int | float | Decimal) for value in values)
        table.add_column(width=width, no_wrap=True, justify="right" if is_numeric else "left")
        # Rich renders one cell for each column three times faster than one for each value. `Text` disables markup.
        cells.append(Text("\n".join([header, "-" * width, *lines])))
    table.add_row(*cells)

    console = Console()
    rendered_lines = console.render_lines(table, console.options.update_width(sys.maxsize), pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in rendered_lines]


def _format_value(value: object) -> str:
    """Format a value as one line of text, with control characters escaped."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.2f}" if 1_000 <= abs(value) < 1e18 else f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]
