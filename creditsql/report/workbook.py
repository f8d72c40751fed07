"""The report's tables as an Excel workbook. Numbers keep full precision, and text is never a formula or a link."""

import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from math import isfinite
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from creditsql.report.column_formats import EXCEL_FORMATS, get_number_format
from creditsql.report.content import Block, BulletList, HeatMap
from creditsql.report.table import Table
from creditsql.schema.output_column import NumberFormat

_MAX_ROWS = 20_000  # longer tables are available from the warehouse and from Python
_HEADER_ROW_INDEX = 3
_MAX_SHEET_NAME_LENGTH = 31  # Excel's limit
_NUMERIC_COLUMN_WIDTH = 11  # characters
_MAX_COLUMN_WIDTH = 90


def render_workbook(verdict: pd.DataFrame, verdict_note: str, blocks: Iterable[Block], horizon: str) -> bytes:
    """Return the content of an .xlsx file with one worksheet for the verdict and one for each block except charts.

    Args:
        verdict: The table on the first worksheet.
        verdict_note: The text above it.
        blocks: The blocks of all sections. An empty one gets no worksheet.
        horizon: The PD horizon, for the tables that do not state one, since a worksheet may be read on its own.
    """
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True, "remove_timezone": True}) as workbook:
        writer = _WorksheetWriter(workbook)
        writer.add_sheet("Verdict", verdict_note, verdict, {})
        for block in blocks:
            if isinstance(block, Table):
                caption = replace(block, horizon=block.horizon or horizon).caption
                writer.add_sheet(block.title, caption, block.frame, block.formats)
            elif isinstance(block, HeatMap):
                frame = block.frame.rename(columns=str).reset_index(allow_duplicates=True)
                formats = dict.fromkeys(frame.columns[1:], block.number_format)
                writer.add_sheet(block.title, block.caption, frame, formats)
            elif isinstance(block, BulletList):
                writer.add_sheet(block.title, block.caption, pd.DataFrame({"text": block.items}), {})
    return buffer.getvalue()


class _WorksheetWriter:
    def __init__(self, workbook: Workbook) -> None:
        self._workbook = workbook
        self._number_styles = {
            number_format: workbook.add_format({"num_format": pattern})
            for number_format, pattern in EXCEL_FORMATS.items()
        }
        self._title_style = workbook.add_format({"bold": True, "font_size": 13})
        self._header_style = workbook.add_format({"bold": True, "font_color": "white", "bg_color": "#14304f"})

    def add_sheet(self, title: str, caption: str, frame: pd.DataFrame, formats: Mapping[str, NumberFormat]) -> None:
        """Add a worksheet with `title`, `caption` and the first `_MAX_ROWS` rows of `frame`, unless it is empty."""
        if frame.empty:
            return
        if len(frame) > _MAX_ROWS:
            caption += f" These are the first {_MAX_ROWS:,} of {len(frame):,} rows."
            frame = frame.head(_MAX_ROWS)
        sheet = self._workbook.add_worksheet(_choose_sheet_name(title, self._workbook.sheetnames))
        sheet.write_string(0, 0, title, self._title_style)
        sheet.write_string(1, 0, caption)
        for column_index, (label, column) in enumerate(frame.items()):
            name = str(label)
            number_format = formats.get(name) or get_number_format(name, column)
            self._write_column(sheet, column_index, name, column.tolist(), number_format)
        sheet.freeze_panes(_HEADER_ROW_INDEX + 1, 0)
        sheet.autofilter(_HEADER_ROW_INDEX, 0, _HEADER_ROW_INDEX + len(frame), len(frame.columns) - 1)

    def _write_column(
        self, sheet: Worksheet, column_index: int, name: str, values: list[Any], number_format: NumberFormat
    ) -> None:
        text_lengths = [len(value) for value in values if isinstance(value, str)]
        width = max(max(text_lengths, default=_NUMERIC_COLUMN_WIDTH), len(name)) + 3
        sheet.set_column(column_index, column_index, min(width, _MAX_COLUMN_WIDTH))
        _write_cell(sheet, _HEADER_ROW_INDEX, column_index, name, self._header_style)
        style = self._number_styles.get(number_format)
        for row_index, value in enumerate(values, start=_HEADER_ROW_INDEX + 1):
            _write_cell(sheet, row_index, column_index, value, style)


def _write_cell(sheet: Worksheet, row_index: int, column_index: int, value: Any, style: Format | None) -> None:
    if isinstance(value, str):
        # XlsxWriter writes a string of the form <r>...</r> as unescaped XML, unless it is split into fragments.
        if value.startswith("<r>") and value.endswith("</r>"):
            sheet.write_rich_string(row_index, column_index, value[0], value[1], value[2:])
        else:
            sheet.write_string(row_index, column_index, value, style)
    elif isinstance(value, bool):
        sheet.write_boolean(row_index, column_index, value)
    elif pd.isna(value):
        return
    elif isinstance(value, date):
        sheet.write_datetime(row_index, column_index, value, style)
    elif isfinite(value):
        sheet.write_number(row_index, column_index, value, style)
    else:
        sheet.write_string(row_index, column_index, str(value))


def _choose_sheet_name(title: str, existing_names: Iterable[str]) -> str:
    """Convert `title` to a valid worksheet name that differs from `existing_names`, ignoring case."""
    name = re.sub(r"[\[\]:*?/\\']", " ", title)[:_MAX_SHEET_NAME_LENGTH].strip()
    lowercase_names = [existing_name.lower() for existing_name in existing_names]
    if name.lower() in lowercase_names:
        return f"{name[: _MAX_SHEET_NAME_LENGTH - 4]} {len(lowercase_names)}"
    return name
