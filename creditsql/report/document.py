"""Builds the report from its sections, and writes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd

from creditsql.diagnostics import log_step
from creditsql.errors import ProjectError, suggest_closest
from creditsql.files import write_atomically, write_text
from creditsql.report.content import Block, Finding, FindingStatus, KeyFigure, Section
from creditsql.report.context import ReportContext
from creditsql.report.page import render_html
from creditsql.report.rare_labels import omit_rare_labels
from creditsql.report.sections import SECTION_BUILDERS
from creditsql.report.workbook import render_workbook

_STATUS_ORDER = ("attention", "healthy", "untested")
_MAX_KEY_FIGURES = 6


@dataclass(frozen=True, repr=False)
class Report:
    """The model report. A notebook displays it as the verdict, and `report["ROC curve"]` as one chart or table.

    Attributes:
        name: The name of the project.
        fingerprint: The fingerprint of the model.
        horizon: The description of its PD horizon.
        portfolio_date: The latest published reporting date, if any.
        created_on: The date on which the report was built.
        sections: The sections that apply to the project, in order.
    """

    name: str
    fingerprint: str
    horizon: str
    portfolio_date: date | None
    created_on: date
    sections: Sequence[Section]

    @property
    def metadata(self) -> dict[str, str]:
        """The values that identify the model and the data, by label."""
        return {
            "Model": self.fingerprint,
            "Horizon": self.horizon,
            "Portfolio as of": str(self.portfolio_date or "not scored"),
            "Written": str(self.created_on),
        }

    @property
    def findings(self) -> list[tuple[Finding, Section]]:
        """Each finding with its section. Those that need attention come first."""
        findings = [(finding, section) for section in self.sections for finding in section.findings]
        return sorted(findings, key=lambda pair: _STATUS_ORDER.index(pair[0].status))

    @property
    def status_counts(self) -> Counter[FindingStatus]:
        return Counter(finding.status for finding, _ in self.findings)

    @property
    def key_figures(self) -> list[KeyFigure]:
        """The first key figures in section order, as many as fit on one row."""
        key_figures = [key_figure for section in self.sections for key_figure in section.key_figures]
        return key_figures[:_MAX_KEY_FIGURES]

    @property
    def blocks(self) -> dict[str, Block]:
        """The charts, tables and lists of all sections, by title."""
        return {block.title: block for block in self._list_blocks()}

    def verdict(self) -> pd.DataFrame:
        """Return one row for each finding, with the columns `status`, `topic` and `finding`."""
        rows = [(finding.status, finding.topic, finding.text) for finding, _ in self.findings]
        return pd.DataFrame(rows, columns=["status", "topic", "finding"])

    def __getitem__(self, title: str) -> Block:
        """Return the block with this `title`.

        Raises:
            ProjectError: If there is none.
        """
        if title not in self.blocks:
            hint = suggest_closest(title, self.blocks) or " `blocks` lists the titles."
            raise ProjectError(f"The report has no chart or table titled {title!r}.{hint}")
        return self.blocks[title]

    def write_page(self, path: str | Path) -> None:
        """Write the report as one self-contained HTML file."""
        write_text(Path(path), render_html("page.html", report=self))

    def write_workbook(self, path: str | Path) -> None:
        """Write the verdict and the tables as an Excel workbook."""
        metadata = ". ".join(f"{label}: {value}" for label, value in self.metadata.items())
        content = render_workbook(self.verdict(), f"{self.name}. {metadata}.", self._list_blocks(), self.horizon)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(content)

    def write_files(self, output_directory: Path) -> Path:
        """Write `report.html` and `report.xlsx` to `output_directory`, and return the path of the HTML file."""
        page_path = output_directory / "report.html"
        with log_step("Wrote the report"):
            self.write_page(page_path)
            self.write_workbook(output_directory / "report.xlsx")
        return page_path

    def __repr__(self) -> str:
        return "\n".join(f"{finding.status:<9}  {finding.topic}: {finding.text}" for finding, _ in self.findings)

    def _repr_html_(self) -> str:
        return render_html("fragment.html", report=self, block=None)

    def _list_blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]


def build_report(context: ReportContext) -> Report:
    """Build every section that applies to `context`. The result needs no open connection."""
    context = replace(context, validation=omit_rare_labels(context.validation))
    sections = []
    for build_section in SECTION_BUILDERS:
        section = build_section(context)
        if section is not None:
            sections.append(section)
    return Report(
        name=context.project_name,
        fingerprint=context.model.fingerprint,
        horizon=context.horizon,
        portfolio_date=context.warehouse.latest_date,
        created_on=date.today(),
        sections=sections,
    )
