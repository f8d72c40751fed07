"""Rows of text under a header, from a text file or a worksheet. This is the slow path, which checks every row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from typing import Literal

from creditsql.config.data import ReaderOptions
from creditsql.diagnostics import log
from creditsql.errors import DataError
from creditsql.readers.table_layout import HEAD_ROWS, RawRow, find_layout, is_sum_of_rows
from creditsql.schema.names import find_name

_MAX_LOGGED_ROWS = 4
_MAX_EXCERPT_LENGTH = 60
_MAX_TOTAL_ROWS = 5


class RawTable:
    """The table of loans in a file, without its titles, notes and totals.

    Args:
        label: The file's name in messages.
        iter_rows: Returns a new iterator over all rows of the file.
        settings: Gives `header_row` and `column_names`.
        row_noun: What messages call a position in the file.
    """

    def __init__(
        self,
        label: str,
        iter_rows: Callable[[], Iterator[RawRow]],
        settings: ReaderOptions,
        row_noun: Literal["line", "row"],
    ) -> None:
        self.label = label
        self.iter_rows = iter_rows
        self._row_noun = row_noun
        head = list(islice(iter_rows(), HEAD_ROWS + (settings.header_row or 0)))
        self.layout = find_layout(head, settings, label, is_delimited=row_noun == "line")
        reason = f"took {row_noun} {self.layout.header.line} as the header (`header_row`)"
        self._log_skipped_rows(self.layout.preamble, reason if self.layout.header.line else "found a header")

    def iter_loans(self, rows: Iterable[RawRow]) -> Iterator[list[str]]:
        """Yield the cells of the loans in `rows`, which run to the end of the file, and log the skipped rows.

        Raises:
            DataError: A row has more or fewer fields than the header, or is a subtotal that resembles a loan.
        """
        skipped_rows: list[RawRow] = []
        first_row_by_label: dict[str, RawRow] = {}
        last_rows: deque[RawRow] = deque()  # held back, because only trailing rows can be totals
        for row in self._iter_data_rows(rows, skipped_rows):
            if not row.cells[0].isdigit() and (total_label := row.find_total_label()):
                first_row_by_label.setdefault(total_label, row)
            last_rows.append(row)
            if len(last_rows) > _MAX_TOTAL_ROWS:
                yield last_rows.popleft().cells
        while last_rows and self._is_total_row(last_rows[-1], first_row_by_label):
            skipped_rows.append(last_rows.pop())
        yield from (row.cells for row in last_rows)
        subtotal = next(filter(self.layout.can_be_subtotal, first_row_by_label.values()), None)
        if subtotal and subtotal not in skipped_rows and self._is_sum_of_rows_above(subtotal):
            raise DataError(
                f"{self._row_noun.capitalize()} {subtotal.line:,} of {self.label} is a total of the rows above it: "
                f"{_format_excerpt(subtotal)}. Only trailing rows can be totals, so delete the others."
            )
        self._log_skipped_rows(skipped_rows, "found notes, totals or headers among the loans")

    def locate_value(self, column_name: str, value: str) -> str | None:
        """Return where `value` first occurs in a column, as in "line 7 of loans.csv", or None."""
        stored_name = find_name(column_name, self.layout.names)
        if stored_name is None:
            return None
        column_index = self.layout.names.index(stored_name)
        for row in self._iter_data_rows(self.iter_rows(), []):
            if row.cells[column_index] == value:
                return f"{self._row_noun} {row.line:,} of {self.label}"
        return None

    def _is_total_row(self, row: RawRow, first_row_by_label: dict[str, RawRow]) -> bool:
        """A label that an earlier row also has, such as the grade Average, is a value of its column."""
        if not self.layout.can_be_total(row):
            return False
        is_label_unique = first_row_by_label.get(row.find_total_label()) is row
        return (is_label_unique and self.layout.is_bare_total(row)) or self._is_sum_of_rows_above(row)

    def _is_sum_of_rows_above(self, total_row: RawRow) -> bool:
        rows = self._iter_data_rows(self.iter_rows(), [])
        return is_sum_of_rows(total_row, takewhile(lambda row: row.line < total_row.line, rows))

    def _iter_data_rows(self, rows: Iterable[RawRow], skipped_rows: list[RawRow]) -> Iterator[RawRow]:
        """Yield the rows that may be loans, and append notes, totals and repeated headers to `skipped_rows`."""
        layout = self.layout
        width, last_heading_line = len(layout.names), layout.last_heading_line
        blank_count = 0  # since the previous loan
        for row in rows:
            if row.line <= last_heading_line:
                continue
            cells = row.cells
            is_plain = len(cells) == width == layout.field_count and cells[0].isdigit()
            if is_plain and not blank_count and cells != layout.header.cells:
                yield row  # the common case, which skips the slower tests below
            elif not row.non_empty:
                blank_count += 1
            elif layout.is_annotation(row, follows_blank=blank_count > 0):
                skipped_rows.append(row)
            elif len(cells) != layout.field_count or max(row.non_empty) >= width:
                raise self._build_field_count_error(row)
            else:
                if width == 1:  # with one column, an empty line between loans is a missing value
                    yield from [RawRow(row.line, [""])] * blank_count
                blank_count = 0
                yield RawRow(row.line, cells[:width])

    def _build_field_count_error(self, row: RawRow) -> DataError:
        layout = self.layout
        field_count = max(len(row.cells) - layout.field_count + len(layout.names), max(row.non_empty) + 1)
        fields = "1 field" if field_count == 1 else f"{field_count} fields"
        header = f"the header on {self._row_noun} {layout.header.line}" if layout.header.line else "`column_names`"
        problem = f"has {fields}, but {header} names {len(layout.names)}"
        if field_count == len(layout.names):
            problem = "lacks the trailing delimiter of the other rows, so a field may be missing"
        return DataError(
            f"{self._row_noun.capitalize()} {row.line:,} of {self.label} {problem}: {_format_excerpt(row)}. Fix or "
            "delete it, quoting any value that contains the delimiter; or set `delimiter` or `header_row` in [data]."
        )

    def _log_skipped_rows(self, rows: list[RawRow], reason: str) -> None:
        if not rows:
            return
        rows = sorted(rows, key=lambda row: row.line)
        listing = ", ".join(
            f"{self._row_noun} {row.line:,} ({_format_excerpt(row)})" for row in rows[:_MAX_LOGGED_ROWS]
        )
        if len(rows) > _MAX_LOGGED_ROWS:
            listing += f" and {len(rows) - _MAX_LOGGED_ROWS:,} more"
        log.warning(f"{self.label}: {reason}, and skipped {listing}.")


def _format_excerpt(row: RawRow) -> str:
    text = ", ".join(row.non_empty.values())
    if len(text) > _MAX_EXCERPT_LENGTH:
        text = text[: _MAX_EXCERPT_LENGTH - 3] + "..."
    return repr(text)
