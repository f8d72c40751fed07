"""Finds the table of loans among the titles, extra headers, notes and totals that people save with it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import mode

from creditsql.config.data import ReaderOptions
from creditsql.errors import DataError
from creditsql.readers.column_names import check_column_names
from creditsql.schema.names import normalize_name
from creditsql.schema.text_values import MISSING_MARKERS

HEAD_ROWS = 200  # the rows from which a file's delimiter and layout are detected
TOTAL_WORDS = r"(sub-?)?totals?|sum|summe|gesamt(summe)?|totale|totaal|average"
_TOTAL_LABEL = re.compile(rf"(\S+ )?({TOTAL_WORDS})( [a-z ]+)?( \(.*\))?:?", re.IGNORECASE)
_BARE_TOTAL_LABEL = re.compile(rf"(grand )?({TOTAL_WORDS}):?", re.IGNORECASE)  # unlike the borrower Total Gas Ltd
_SUBTOTAL_LABEL = re.compile(r"sub-?totals?\b", re.IGNORECASE)
_TOTAL_NOTE = re.compile(r"total .*: *\S*\d", re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(
    r"([A-Z]{3} )?[-+($€£\s]*[.,]?\d[-\d\s.,'/:+%)$€£ETZe]*( [A-Z]{3})?|(\d\d?[- ]?)?[A-Za-z]{3}[- ]\d{2,4}"
)
_PLACEHOLDER_NAME = re.compile(r"(x|v|f|var|col|column|field|unnamed:)[ _]?\d+", re.IGNORECASE)
_NOTE = re.compile(r"[^\W\d_](: \S| [^\W\d_])|\d rows?\b|^(#|```|[-=_*]{3}|Total )")
_HORIZONTAL_RULE = re.compile(r"[-=_+: ]{3,}")
_MISSING_WORDS = (*MISSING_MARKERS, ".", "-", "?", "none", "unknown", "missing")
_TYPE_DETECTION_ROWS = 40


@dataclass
class RawRow:
    line: int  # the 1-based line on which the row starts
    cells: list[str]

    @cached_property
    def non_empty(self) -> dict[int, str]:
        """The stripped text of each non-empty cell, by column index."""
        texts = {}
        for index, cell in enumerate(self.cells):
            text = cell.strip().strip("\x1a")  # Ctrl-Z ends the files of some mainframe transfers
            if text:
                texts[index] = text
        return texts

    def find_total_label(self) -> str:
        """Return the first text of the row if it resembles "Total", or else an empty string."""
        first_text = next(iter(self.non_empty.values()), "")
        return first_text if _TOTAL_LABEL.fullmatch(first_text) else ""


@dataclass(frozen=True)
class TableLayout:
    """The header of a table, and what its columns hold in the first rows. The sets hold column indexes."""

    header: RawRow  # on line 0, if `column_names` stands in for it
    names: list[str]
    preamble: list[RawRow]  # the other rows above the first loan
    first_body_line: int  # 0 if the first rows hold no loan
    field_count: int  # of each loan, including the empty field after a trailing delimiter
    numeric_columns: frozenset[int]  # numbers or dates
    text_columns: frozenset[int]
    never_empty_columns: frozenset[int]

    @property
    def last_heading_line(self) -> int:
        return max(row.line for row in (self.header, *self.preamble))

    def is_annotation(self, row: RawRow, follows_blank: bool) -> bool:
        """Return whether a non-empty row below the header is a note, a total or a repeated header, and not a loan."""
        if _normalize_cells(row.cells) == _normalize_cells(self.header.cells):
            return True
        (first_index, first_text), *other_cells = row.non_empty.items()
        width = len(self.names)
        is_text_unexpected = first_index not in self.text_columns or (len(row.cells) < width and follows_blank)
        if not other_cells and width > 1 and _NOTE.search(first_text):
            # A loan written with the wrong delimiter is also a single cell.
            if any(first_text.count(delimiter) >= max(width - 1, 2) for delimiter in ",;\t|"):
                return False
            return is_text_unexpected or _TOTAL_NOTE.match(first_text) is not None
        if not _TOTAL_LABEL.fullmatch(first_text):
            return False
        if len(row.cells) != width and is_text_unexpected:
            return True
        if not all(is_number_or_date(text) for _, text in other_cells):
            return False
        if first_index in self.numeric_columns:
            return True
        return self._has_gaps(row) and (is_text_unexpected or _SUBTOTAL_LABEL.match(first_text) is not None)

    def can_be_total(self, row: RawRow) -> bool:
        """Return whether a row has only numbers, after a label such as "Total" or in place of an id."""
        first_text, *other_texts = row.non_empty.values() or [""]
        is_id_missing = bool(self.never_empty_columns) and min(self.never_empty_columns) not in row.non_empty
        starts_like_total = bool(row.find_total_label()) or (is_id_missing and is_number_or_date(first_text))
        return starts_like_total and all(map(is_number_or_date, other_texts))

    def is_bare_total(self, row: RawRow) -> bool:
        return self._has_gaps(row) and _BARE_TOTAL_LABEL.fullmatch(row.find_total_label()) is not None

    def can_be_subtotal(self, row: RawRow) -> bool:
        return self._has_gaps(row) and self.can_be_total(row) and row.find_total_label().lower() != "average"

    def _has_gaps(self, row: RawRow) -> bool:
        return not self.never_empty_columns <= row.non_empty.keys()


def is_number_or_date(text: str) -> bool:
    return _NUMBER_OR_DATE.fullmatch(text) is not None


def is_sum_of_rows(total_row: RawRow, rows: Iterable[RawRow]) -> bool:
    """Return whether a cell of `total_row` is the sum of three or more amounts in `rows`, with either decimal mark."""
    indexes = [index for index, text in total_row.non_empty.items() if is_number_or_date(text)]
    sums = dict.fromkeys(product(indexes, ".,"), 0.0)
    term_counts: Counter[tuple[int, str]] = Counter()
    for row in rows:
        for index, decimal_mark in sums:
            if amount := _parse_amount(row.cells[index], decimal_mark):
                sums[index, decimal_mark] += amount
                term_counts[index, decimal_mark] += 1
    for (index, decimal_mark), column_sum in sums.items():
        stated_total = _parse_amount(total_row.cells[index], decimal_mark)
        if term_counts[index, decimal_mark] > 2 and math.isclose(column_sum, stated_total, abs_tol=0.005):
            return True
    return False


def find_layout(head: list[RawRow], settings: ReaderOptions, label: str, *, is_delimited: bool) -> TableLayout:
    """Detect the layout of a file from its first rows.

    Args:
        head: The first rows.
        settings: Gives `header_row` and `column_names`. With both, the names replace those on that line.
        label: The file's name in messages.
        is_delimited: Whether a stray delimiter can shift a row's values, unlike in a worksheet.

    Raises:
        DataError: The file or the line `header_row` is empty, there is no header, or the column names are invalid.
    """
    rows = [row for row in head if row.non_empty]
    if not rows:
        raise DataError(f"{label} is empty.")
    numeric_columns = _find_numeric_columns(rows, settings.header_row)
    if settings.column_names:
        header = RawRow(settings.header_row or 0, list(settings.column_names))
    elif settings.header_row:
        header = _get_header(rows, settings.header_row, label)
    else:
        header = _detect_header(rows, numeric_columns)
        if _count_numbers(header, numeric_columns) and not _count_words(header, numeric_columns):
            raise DataError(
                f"{label} has no header: line {header.line} holds values, not names. List the names of its "
                f"{len(header.cells)} columns as `column_names` in [data], or set `header_row` if it is a header."
            )
    preamble = [row for row in rows if row.line < header.line]
    body = [row for row in rows if row.line > header.line]
    while len(body) > 1 and _is_second_header(body, numeric_columns):
        preamble.append(body.pop(0))
    loans = [row for row in body if len(row.non_empty) > 1 and not row.find_total_label()]
    names = _extract_column_names(header, loans, is_delimited)
    check_column_names(names, label)
    filled_columns = frozenset().union(*(row.non_empty for row in body if len(row.non_empty) > 1))
    return TableLayout(
        header,
        names,
        preamble,
        first_body_line=body[0].line if body else 0,
        field_count=max(len(names), mode([len(row.cells) for row in loans] or [len(header.cells)])),
        numeric_columns=numeric_columns,
        text_columns=filled_columns - numeric_columns,
        never_empty_columns=_find_filled_columns([row for row in loans if row is not body[-1]], len(names)),
    )


def _get_header(rows: list[RawRow], header_row: int, label: str) -> RawRow:
    for row in rows:
        if row.line == header_row:
            return row
    raise DataError(f"`header_row` in [data] is {header_row}, but that line of {label} is empty.")


def _extract_column_names(header: RawRow, loans: list[RawRow], is_delimited: bool) -> list[str]:
    """A trailing column with no name must hold values: in a text file on every row, or they may have been shifted."""
    used_indexes = set(header.non_empty) | _find_filled_columns(loans, len(header.cells))
    if not is_delimited:
        used_indexes.update(*(row.non_empty for row in loans))
    cells = header.cells[: max(used_indexes) + 1]
    return [re.sub(r"\s*[\r\n]\s*", " ", cell.strip()) or f"column{index}" for index, cell in enumerate(cells)]


def _find_filled_columns(loans: list[RawRow], width: int) -> frozenset[int]:
    return frozenset(range(width) if loans else ()).intersection(*(row.non_empty for row in loans))


def _find_numeric_columns(rows: list[RawRow], header_row: int | None) -> frozenset[int]:
    """Only the second half of the full-width rows is used, since the first may hold headers."""
    row_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width = max(row_counts, key=lambda length: length * row_counts[length], default=1)
    full_rows = [row for row in rows if len(row.cells) >= width and row.line > (header_row or 0)]
    later_rows = [row for row in full_rows[len(full_rows) // 2 :] if not row.find_total_label()]
    number_counts, word_counts = Counter[int](), Counter[int]()
    for row in later_rows[-_TYPE_DETECTION_ROWS:]:
        cells = row.non_empty
        if len(cells) == 1 and any(map(_NOTE.search, cells.values())):
            continue
        number_counts.update(index for index, text in cells.items() if is_number_or_date(text))
        word_counts.update(index for index, text in cells.items() if _is_word(text))
    return frozenset(index for index in number_counts if number_counts[index] >= word_counts[index])


def _detect_header(rows: list[RawRow], numeric_columns: frozenset[int]) -> RawRow:
    """Of the mostly non-empty rows above the first loan, return the one with the most distinct names."""
    max_cell_count = max(len(row.non_empty) for row in rows)
    candidates = _list_header_candidates(rows, numeric_columns, max_cell_count)
    non_empty_lines = {row.line for row in rows}

    def rank_candidate(row: RawRow) -> tuple[int, int, bool]:
        texts = row.non_empty.values()
        names = {text for text in texts if not is_number_or_date(text) and not _PLACEHOLDER_NAME.fullmatch(text)}
        # Prefer names to descriptions, and a row that adjoins the table to one that a blank line follows.
        return len(names), -sum(" " in name for name in names), row.line + 1 in non_empty_lines

    best = max(candidates, key=rank_candidate)
    # The header precedes every loan, so a row of words below a loan is a corrupt loan.
    for row in rows:
        if not candidates[0].line < row.line < best.line:
            continue
        is_complete = len(row.cells) >= len(best.cells) and len(row.non_empty) == max_cell_count
        if is_complete and _count_numbers(row, numeric_columns) > len(numeric_columns) / 2:
            return candidates[0]
    return best


def _list_header_candidates(rows: list[RawRow], numeric_columns: frozenset[int], max_cell_count: int) -> list[RawRow]:
    candidates: list[RawRow] = []
    for row in rows:
        has_unnamed_index = max_cell_count == 2 and row.non_empty.keys() == {1}  # as pandas saves a Series
        if len(row.non_empty) <= max_cell_count / 2 and not has_unnamed_index:
            continue
        number_count = _count_numbers(row, numeric_columns)
        if not candidates or (_count_words(row, numeric_columns) and not number_count):
            candidates.append(row)
        is_loan = number_count > len(numeric_columns) / 2 and len(row.non_empty) > 2
        if is_loan:
            break
    return candidates


def _count_numbers(row: RawRow, numeric_columns: frozenset[int]) -> int:
    return sum(is_number_or_date(text) for index, text in row.non_empty.items() if index in numeric_columns)


def _count_words(row: RawRow, numeric_columns: frozenset[int]) -> int:
    return sum(_is_word(text) for index, text in row.non_empty.items() if index in numeric_columns)


def _is_second_header(body: list[RawRow], numeric_columns: frozenset[int]) -> bool:
    """Whether `body[0]` holds units or descriptions: words in numeric columns, and no value that a loan below has."""
    first_row, *later_rows = body
    cells = first_row.non_empty
    if all(map(_HORIZONTAL_RULE.fullmatch, cells.values())):
        return True
    word_count = sum(_is_word(text) or text == "-" for index, text in cells.items() if index in numeric_columns)
    has_gaps = len(cells) < len(later_rows[0].non_empty)
    min_word_count = 1 if has_gaps else 2
    has_id = 0 in cells and 0 not in numeric_columns and any(map(str.isdigit, cells[0]))
    if has_id or any(map(is_number_or_date, cells.values())) or word_count < min_word_count:
        return False
    for row in later_rows:
        if any(index < len(row.cells) and row.cells[index] == first_row.cells[index] for index in cells):
            return False
    return True


def _is_word(text: str) -> bool:
    return not is_number_or_date(text) and text.lower() not in _MISSING_WORDS


def _normalize_cells(cells: list[str]) -> list[str]:
    return [normalize_name(cell.lstrip("\ufeff")) for cell in cells]


def _parse_amount(text: str, decimal_mark: str) -> float:
    """Return 0 for text that is not a number."""
    digits = re.sub(rf"[^-\d{decimal_mark}]", "", text.replace("(", "-"))
    try:
        return float(digits.replace(decimal_mark, "."))
    except ValueError:
        return 0.0
