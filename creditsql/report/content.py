"""The elements of a report section, except for `table.py`. Their text is plain: the page and the workbook escape it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import pandas as pd
from markupsafe import Markup

from creditsql.plots.style import Plot
from creditsql.report.column_formats import format_value
from creditsql.report.page import render_html
from creditsql.schema.output_column import NumberFormat

FindingStatus = Literal["attention", "healthy", "untested"]
BlockWidth = Literal["full", "half", "third"]


@dataclass(frozen=True)
class Finding:
    """One row of the verdict."""

    status: FindingStatus
    topic: str
    text: str


@dataclass(frozen=True)
class KeyFigure:
    """A formatted number for the top of the report."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True, eq=False)
class Block:
    """A titled element of a section, which a notebook can display on its own.

    Attributes:
        block_type: Selects the macro of `templates/blocks.html` that renders the subclass.
        title: The key in `Report.blocks`, and the name of the worksheet.
        note: The text under the title.
        horizon: The PD horizon, which is required wherever a PD or an EL is displayed.
        width: The fraction of the page's width that it takes.
    """

    block_type: ClassVar[str]
    title: str
    note: str = field(default="", kw_only=True)
    horizon: str | None = field(default=None, kw_only=True)
    width: BlockWidth = field(default="full", kw_only=True)

    @property
    def caption(self) -> str:
        """The note, followed by the horizon."""
        if self.horizon is None:
            return self.note
        return f"{self.note} Horizon: {self.horizon}.".lstrip()

    def _repr_html_(self) -> str:
        return render_html("fragment.html", report=None, block=self)


@dataclass(frozen=True, eq=False)
class BulletList(Block):
    block_type = "bullet_list"
    items: Sequence[str]


@dataclass(frozen=True, eq=False)
class Chart(Block):
    """A chart that is not plotted until `draw` is called."""

    block_type = "chart"
    draw: Callable[[], Plot]
    width: BlockWidth = field(default="half", kw_only=True)

    def render_svg(self) -> Markup:
        # Matplotlib escapes the text. Its group ids would be duplicated between charts, and nothing refers to them.
        return Markup(re.sub(r'<g id="[^"]*"', "<g", self.draw().to_svg()))


class HeatMapCell(NamedTuple):
    text: str
    intensity: float  # from -1 (red) to 1 (blue)


@dataclass(frozen=True, eq=False)
class HeatMap(Block):
    """A matrix of numbers with a color scale.

    Attributes:
        frame: The values, labelled by its index and columns.
        number_format: The format of every value.
        color_limit: The absolute value at which the color saturates.
        is_high_adverse: Whether positive values are red instead of blue.
    """

    block_type = "heat_map"
    frame: pd.DataFrame
    number_format: NumberFormat = "share"
    color_limit: float = 1.0
    is_high_adverse: bool = False

    def iter_rows(self) -> Iterator[tuple[str, list[HeatMapCell]]]:
        """Yield the label and the cells of each row."""
        for label, values in zip(self.frame.index, self.frame.to_numpy(float).tolist(), strict=True):
            yield format_value(label, "text"), [self._build_cell(value) for value in values]

    def _build_cell(self, value: float) -> HeatMapCell:
        if pd.isna(value):
            return HeatMapCell("", 0)
        intensity = max(-1, min(1, value / self.color_limit))
        return HeatMapCell(format_value(value, self.number_format), -intensity if self.is_high_adverse else intensity)


@dataclass(frozen=True)
class Section:
    """A numbered section of the page. Its findings and key figures are displayed in the verdict."""

    title: str
    summary: str
    blocks: Sequence[Block]
    findings: Sequence[Finding] = ()
    key_figures: Sequence[KeyFigure] = ()

    @property
    def needs_attention(self) -> bool:
        return any(finding.status == "attention" for finding in self.findings)


def create_finding(topic: str, text: str, *, is_healthy: bool) -> Finding:
    """Return the result of a check that was run."""
    return Finding("healthy" if is_healthy else "attention", topic, text)


def create_untested_section(title: str, reason: str, topic: str | None = None) -> Section:
    """Return a section that only states why it has no content. The finding's `topic` defaults to `title`."""
    return Section(title, reason, [], [Finding("untested", topic or title, reason)])


def join_names(names: Sequence[object], max_count: int = 5) -> str:
    """Join the first `max_count` of `names` with commas, and append the count of the others."""
    text = ", ".join(map(str, names[:max_count]))
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def format_date(value: object) -> str:
    """Format a date or a timestamp as YYYY-MM-DD."""
    return str(value)[:10]
