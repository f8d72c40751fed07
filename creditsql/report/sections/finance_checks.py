"""The checks that the provision, capital and pricing sections share."""

import pandas as pd

from creditsql.report.content import Finding, Section, create_untested_section


def create_unpublished_section(title: str) -> Section:
    """Return the section for figures that the project configures but the warehouse does not have."""
    reason = "The warehouse does not have these figures for its latest reporting date. Run `creditsql refresh`."
    return create_untested_section(title, reason)


def check_unscored_loans(topic: str, totals: pd.Series[float], output_name: str) -> list[Finding]:
    """Return a finding if `totals`, a row of a summary table, counts loans for which `output_name` is NULL."""
    unscored_count = totals["unscored_loans"]
    if not unscored_count:
        return []
    text = f"{unscored_count:,.0f} loans have no {output_name} because an input is missing. The totals exclude them."
    return [Finding("attention", topic, text)]
