"""Reads one sheet of a workbook as rows of text."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from creditsql.config.data import ReaderOptions
from creditsql.diagnostics import log
from creditsql.errors import DataError, suggest_closest
from creditsql.readers.raw_table import RawTable
from creditsql.readers.table_layout import RawRow
from creditsql.schema.names import find_name

type _Position = tuple[int, int]  # the indexes of a row and a column

_AMBIGUOUS_DECIMAL = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# Libraries that write workbooks do not calculate them. A formula of type "str" has a saved result, even if it is empty.
_UNCALCULATED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_MERGED_ODS_ROWS = re.compile(rb'number-rows-spanned="(?!1")')


def open_workbook(path: Path, label: str, settings: ReaderOptions) -> RawTable:
    """Open the sheet named by `settings.sheet`, or else the only visible sheet that holds a table.

    Raises:
        DataError: The file is not a readable workbook, or the sheet is absent or ambiguous, or a value is hidden.
    """
    is_ods = path.suffix.lower() == ".ods"  # calamine cannot list its merged cells
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=not is_ods)
            if settings.sheet is None:
                sheet = _detect_sheet([load_sheet(name) for name in _list_visible_sheets(workbook)], label)
            else:
                sheet = load_sheet(_find_sheet_name(workbook, label, settings.sheet))
    except CalamineError as error:
        raise DataError(
            f"{label} cannot be read as a workbook: {error}. Save it again without a password, "
            "or if it is a text file, give it the extension .csv."
        ) from None

    if is_ods and _MERGED_ODS_ROWS.search(_read_member(path, "content.xml")):
        raise DataError(f"{label} has cells merged over several rows, which an .ods file hides. Save it as .xlsx.")
    anchor_by_cell = {} if is_ods else _map_merged_cells(sheet)
    table = RawTable(label, partial(_iter_rows, sheet, anchor_by_cell), settings, "row")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _check_formulas(path, sheet.name, table)
    return table


def _iter_rows(sheet: CalamineSheet, anchor_by_cell: dict[_Position, _Position]) -> Iterator[RawRow]:
    """Yield the rows from the sheet's first used column. Each merged cell takes the text of its range's first cell."""
    text_by_anchor = dict.fromkeys(anchor_by_cell.values(), "")
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    for row_index, cells in enumerate(rows):
        texts = list(map(_format_cell, cells))
        for column_index, text in enumerate(texts if anchor_by_cell else ()):
            if anchor := anchor_by_cell.get((row_index, column_index)):
                texts[column_index] = text_by_anchor[anchor] = text_by_anchor[anchor] or text
        yield RawRow(row_index + 1, texts)


def _map_merged_cells(sheet: CalamineSheet) -> dict[_Position, _Position]:
    """Map merged cells to the first cell of their range, except where a range only widens a label or a column."""
    if not sheet.merged_cell_ranges or sheet.start is None:
        return {}
    used_columns, label_columns = set[int](), {}
    for row in _iter_rows(sheet, {}):
        used_columns.update(row.non_empty)
        label_columns[row.line - 1] = min(row.non_empty, default=0)  # where a title, note or total starts
    anchor_by_cell = {}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        first, last = left - sheet.start[1], right - sheet.start[1]
        columns = [first] if label_columns.get(top) == first else used_columns.intersection(range(first, last + 1))
        for cell in product(range(top, bottom + 1), columns):
            anchor_by_cell[cell] = (top, first)
    return anchor_by_cell


def _check_formulas(path: Path, sheet_name: str, table: RawTable) -> None:
    """Calamine reads a formula with no saved result as an empty cell, which is harmless only in a title or a total."""
    if not zipfile.is_zipfile(path):
        return
    sheets = ElementTree.fromstring(_read_member(path, "xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(_read_member(path, "xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relationships if item.get("Id") == relationship_id)
    content = _read_member(path, str(PurePosixPath("/xl", target)).lstrip("/"))
    column_by_row = {int(row): column.decode() for column, row in _UNCALCULATED_CELL.findall(content)}
    for row in table.iter_rows() if column_by_row else ():
        if row.line in column_by_row and row.line > table.layout.last_heading_line and not row.find_total_label():
            raise DataError(
                f"Cell {column_by_row[row.line]}{row.line} of {table.label} holds a formula with no saved result. "
                "Open the workbook in a spreadsheet program, and save it again."
            )


def _read_member(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def _find_sheet_name(workbook: CalamineWorkbook, label: str, name: str) -> str:
    if stored_name := find_name(name, workbook.sheet_names):
        return stored_name
    hint = suggest_closest(name, workbook.sheet_names) or f" Its sheets are: {', '.join(workbook.sheet_names)}."
    raise DataError(f"{label} has no sheet {name!r}.{hint} Correct `sheet` in [data].")


def _list_visible_sheets(workbook: CalamineWorkbook) -> list[str]:
    return [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    ]


def _detect_sheet(visible_sheets: list[CalamineSheet], label: str) -> CalamineSheet:
    non_empty_sheets = [sheet for sheet in visible_sheets if sheet.height]
    candidates = [sheet for sheet in non_empty_sheets if sheet.height > 1 and sheet.width > 1] or non_empty_sheets
    if not candidates:
        raise DataError(f"{label} is empty.")
    if len(candidates) > 1:
        longest = max(candidates, key=lambda sheet: sheet.height)
        raise DataError(
            f"{label} has tables on several sheets: {', '.join(sheet.name for sheet in candidates)}. "
            f'Name the one with the loans in [data], as in sheet = "{longest.name}".'
        )
    if len(non_empty_sheets) > 1:
        log.warning(f"{label}: read the sheet {candidates[0].name!r}, the only one with a table (`sheet`).")
    return candidates[0]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal shows that the point of a stored number is not a thousands separator.
        return text + "0" if _AMBIGUOUS_DECIMAL.fullmatch(text) else text
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, is not an empty cell
