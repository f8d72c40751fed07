"""The table block, and its layout on the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from creditsql.report.column_formats import format_value, get_heading, get_number_format
from creditsql.report.content import Block
from creditsql.schema.output_column import NumberFormat

MAX_DISPLAYED_DATES = 12
MAX_DISPLAYED_SEGMENT_VALUES = 12

_MAX_PANEL_ROWS = 300
_MILLIONS_THRESHOLD = 1e9  # a table with an amount this large is displayed in millions, so that it fits the page
_MAX_UNWRAPPED_LENGTH = 20  # characters
_SHARED_BAR_SCALES = (("share_of_goods", "share_of_bads"), ("pd", "default_rate"), ("share", "training_share"))


class Bar(NamedTuple):
    """A bar in a table cell, in percent of the available width."""

    offset: int
    length: int  # negative for a negative value


@dataclass(frozen=True)
class PanelColumn:
    """One formatted column of a panel. `bars` is empty unless the column is displayed with bars."""

    name: str
    heading: str
    is_numeric: bool
    texts: list[str]
    bars: list[Bar]

    @property
    def should_wrap(self) -> bool:
        return max(map(len, self.texts)) > _MAX_UNWRAPPED_LENGTH


@dataclass(frozen=True)
class TablePanel:
    """One HTML table: a whole `Table`, or its rows for one value of `split_by`."""

    title: str
    note: str
    columns: list[PanelColumn]
    row_highlights: list[bool]
    omitted_row_count: int


@dataclass(frozen=True, eq=False)
class Table(Block):
    """A table on the page, and a worksheet of the workbook.

    Attributes:
        frame: All rows and columns, as written to the workbook.
        excerpt: What the page displays, if not all of `frame`.
        bar_columns: The columns to display with bars.
        highlight: For each displayed row, whether to highlight it.
        formats: Number formats that override or extend those of `column_formats.py`.
        split_by: A column for each of whose values the page has a separate panel.
        panel_notes: The note on each panel, by value of `split_by`.
        is_collapsed: Whether the table is hidden, on screen and in print, until the reader expands it.
    """

    block_type = "table"
    frame: pd.DataFrame
    excerpt: pd.DataFrame | None = None
    bar_columns: Sequence[str] = ()
    highlight: pd.Series[bool] | None = None
    formats: Mapping[str, NumberFormat] = field(default_factory=dict)
    split_by: str | None = None
    panel_notes: Mapping[str, str] = field(default_factory=dict)
    is_collapsed: bool = False

    def build_panels(self) -> list[TablePanel]:
        """Format the displayed rows, without the columns that are entirely null. No rows give no panels."""
        frame = self.frame if self.excerpt is None else self.excerpt
        frame = frame.dropna(axis="columns", how="all")
        if frame.empty:
            return []
        formats = self._resolve_formats(frame)
        values = {name: frame[name].tolist() for name in formats}
        highlights = [False] * len(frame) if self.highlight is None else self.highlight.tolist()

        panels = []
        for title, row_indexes in self._group_rows(frame).items():
            displayed_indexes = row_indexes[:_MAX_PANEL_ROWS]
            panel_values = {name: _select_items(values[name], displayed_indexes) for name in formats}
            panel = TablePanel(
                title=title,
                note=self.panel_notes.get(title, ""),
                columns=[self._build_column(name, panel_values, formats[name]) for name in formats],
                row_highlights=_select_items(highlights, displayed_indexes),
                omitted_row_count=len(row_indexes) - len(displayed_indexes),
            )
            panels.append(panel)
        return panels

    def _resolve_formats(self, frame: pd.DataFrame) -> dict[str, NumberFormat]:
        """Return the number format of each displayed column, in order."""
        names = [name for name in frame.columns if name != self.split_by]
        formats = {name: self.formats.get(name) or get_number_format(name, frame[name]) for name in names}
        money_columns = [name for name in names if formats[name] == "money"]
        if money_columns and frame[money_columns].abs().to_numpy(float, na_value=0).max() >= _MILLIONS_THRESHOLD:
            formats.update(dict.fromkeys(money_columns, "millions"))
        return formats

    def _group_rows(self, frame: pd.DataFrame) -> dict[str, list[int]]:
        """Return the row indexes of each panel, by its title."""
        if self.split_by is None:
            return {"": list(range(len(frame)))}
        groups = frame.groupby(self.split_by, sort=False).indices
        return {str(value): list(row_indexes) for value, row_indexes in groups.items()}

    def _build_column(self, name: str, panel_values: dict[str, list[Any]], number_format: NumberFormat) -> PanelColumn:
        return PanelColumn(
            name=name,
            heading=get_heading(name),
            is_numeric=number_format not in ("text", "date"),
            texts=[format_value(value, number_format) for value in panel_values[name]],
            bars=_compute_bars(name, panel_values) if name in self.bar_columns else [],
        )


def create_workbook_only_table(title: str, frame: pd.DataFrame) -> Table:
    """Return a table that is written to the workbook but not displayed on the page."""
    return Table(title, frame, excerpt=frame.iloc[:0])


def _select_items[T](items: list[T], indexes: list[int]) -> list[T]:
    return [items[index] for index in indexes]


def _compute_bars(name: str, panel_values: dict[str, list[Any]]) -> list[Bar]:
    """Scale the column `name` to a range that includes zero and any column that shares its scale."""
    scale_columns = next((names for names in _SHARED_BAR_SCALES if name in names), (name,))
    scale_values = [0]
    for column in scale_columns:
        scale_values += [value for value in panel_values.get(column, ()) if pd.notna(value)]
    scale_range = (max(scale_values) - min(scale_values)) or 1
    zero_offset = round(-100 * min(scale_values) / scale_range)

    bars = []
    for value in panel_values[name]:
        length = round(100 * value / scale_range) if pd.notna(value) else 0
        bars.append(Bar(zero_offset + min(length, 0), length))
    return bars
