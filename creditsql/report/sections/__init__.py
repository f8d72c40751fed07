"""The sections of the report. Each module has a function that returns a `Section`, or None if it does not apply."""

from collections.abc import Callable

from creditsql.report.content import Section
from creditsql.report.context import ReportContext
from creditsql.report.sections import (
    audits,
    calibration,
    capital,
    comparison,
    features,
    losses,
    pd_model,
    portfolio,
    pricing,
    provision,
    ranking,
    record,
    refits,
    scorecard,
    selection,
    stability,
    strategy,
)

# In the order of the page.
SECTION_BUILDERS: tuple[Callable[[ReportContext], Section | None], ...] = (
    portfolio.build_section,
    provision.build_section,
    capital.build_section,
    pricing.build_section,
    pd_model.build_section,
    scorecard.build_section,
    features.build_section,
    selection.build_section,
    ranking.build_section,
    calibration.build_section,
    refits.build_section,
    comparison.build_section,
    losses.build_section,
    strategy.build_section,
    stability.build_section,
    audits.build_section,
    record.build_section,
)
