"""The published risk-weighted assets (RWA) and capital."""

import pandas as pd

from creditsql.plots.style import format_money
from creditsql.report.content import Finding, KeyFigure, Section
from creditsql.report.context import ReportContext
from creditsql.report.sections.finance_checks import check_unscored_loans, create_unpublished_section
from creditsql.report.table import MAX_DISPLAYED_DATES, Table

_TITLE = "Capital"
_DISPLAYED_COLUMNS = ["loans", "exposure", "risk_weight", "rwa", "capital"]


def build_section(context: ReportContext) -> Section | None:
    settings = context.spec.settings.capital
    warehouse = context.warehouse
    if settings is None:
        return None
    if not warehouse.has_latest_rows("capital_summary"):
        return create_unpublished_section(_TITLE)
    totals = warehouse.read_latest_date("capital_summary").iloc[0]
    by_date = warehouse.read_all_dates("capital_summary").sort_values("as_of")
    by_class = warehouse.read_latest_date("capital_by_class").sort_values("asset_class")

    blocks = [
        Table(
            "RWA by asset class",
            by_class,
            excerpt=by_class[["asset_class", *_DISPLAYED_COLUMNS]],
            bar_columns=["risk_weight"],
        ),
        Table("RWA by date", by_date, excerpt=by_date[["as_of", *_DISPLAYED_COLUMNS]].tail(MAX_DISPLAYED_DATES)),
    ]
    summary = (
        "Risk-weighted assets (RWA) under the Basel internal ratings-based (IRB) approach, "
        f"{'with' if settings.floors else 'without'} floors on PD and LGD. "
        f"Capital is {settings.ratio * 100:g}% of RWA. Basis: {totals['rwa_basis']}."
    )
    findings = check_unscored_loans(_TITLE, totals, "RWA")
    if totals["rwa_basis"] == "indicative":
        text = "RWA is indicative: it uses the average LGD, not a downturn LGD. Set `downturn_lgd` in [capital]."
        findings.append(Finding("attention", _TITLE, text))
    key_figures = []
    if pd.notna(totals["rwa"]):
        key_figures.append(KeyFigure("RWA", format_money(totals["rwa"]), f"Basis: {totals['rwa_basis']}"))
    return Section(_TITLE, summary, blocks, findings, key_figures)
