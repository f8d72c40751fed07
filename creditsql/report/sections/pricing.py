"""The published break-even and target interest rates, against the rates charged."""

from functools import partial

import pandas as pd

from creditsql.plots.style import BLUE, GRAY, ORANGE, PERCENT_FORMATTER, Plot, create_canvas, label_ticks
from creditsql.report.content import Chart, Section, create_finding
from creditsql.report.context import ReportContext
from creditsql.report.sections.finance_checks import check_unscored_loans, create_unpublished_section
from creditsql.report.table import Table

_TITLE = "Pricing"
_LABEL_AND_COLOR_BY_RATE = {
    "break_even_rate": ("Break-even", GRAY),
    "target_rate": ("Target", BLUE),
    "interest_rate": ("Charged", ORANGE),
}
_DISPLAYED_COLUMNS = [
    "rating",
    "loans",
    "balance",
    *_LABEL_AND_COLOR_BY_RATE,
    "below_break_even",
    "below_target",
    "upfront_fee",
]


def build_section(context: ReportContext) -> Section | None:
    warehouse = context.warehouse
    if context.spec.settings.pricing is None:
        return None
    if not warehouse.has_latest_rows("pricing_summary"):
        return create_unpublished_section(_TITLE)
    totals = warehouse.read_latest_date("pricing_summary").iloc[0]
    findings = check_unscored_loans(_TITLE, totals, "price")
    if pd.isna(totals["target_rate"]):
        return Section(_TITLE, "No loan could be priced.", [], findings)

    if pd.notna(totals["interest_rate"]):
        text = (
            f"The portfolio's interest rate is {totals['interest_rate']:.2%} against a target of "
            f"{totals['target_rate']:.2%}. {totals['below_break_even'] / totals['loans']:.0%} of its loans are priced "
            "below break-even."
        )
        findings.append(create_finding(_TITLE, text, is_healthy=totals["interest_rate"] >= totals["target_rate"]))
    by_rating = warehouse.read_latest_date("pricing_by_rating").sort_values("rating")
    blocks = [
        Chart("Rates by rating", partial(_plot_rates, by_rating)),
        Table("Prices by rating", by_rating, excerpt=by_rating[_DISPLAYED_COLUMNS]),
    ]
    summary = (
        f"Over their remaining life, the performing loans break even at {totals['break_even_rate']:.2%} and earn the "
        f"target return on capital at {totals['target_rate']:.2%}. Rates are weighted by balance."
    )
    return Section(_TITLE, summary, blocks, findings)


def _plot_rates(by_rating: pd.DataFrame) -> Plot:
    ratings = by_rating[by_rating["rating"].notna()]
    with create_canvas("Rating", "Annual rate") as (plot, axes):
        for column, (label, color) in _LABEL_AND_COLOR_BY_RATE.items():
            if ratings[column].notna().any():
                axes.plot(range(len(ratings)), ratings[column], "o-", color=color, label=label)
        label_ticks(axes, ratings["rating"].astype(int).tolist(), max_labels=20)
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot
