"""Calendar periods. A month index is `12 * year + month - 1`."""

from collections.abc import Iterable
from datetime import date

from creditsql.config.review import Period

MONTHS_PER_PERIOD: dict[Period, int] = {
    "month": 1,
    "quarter": 3,
    "year": 12,
}  # the length of each period, shortest first


def choose_period(month_indexes: Iterable[float], max_periods: int) -> Period:
    """Return the shortest period that divides `month_indexes` into at most `max_periods` groups, or else "year"."""
    distinct_indexes = set(month_indexes)
    for period, month_count in MONTHS_PER_PERIOD.items():
        period_indexes = {month_index // month_count for month_index in distinct_indexes}
        if len(period_indexes) <= max_periods:
            return period
    return "year"


def format_period(month_index: int, period: Period) -> str:
    """Return the label of the period that contains `month_index`: "2024", "2024 Q1" or "2024-01"."""
    year, month_offset = divmod(month_index, 12)
    labels = {
        "year": f"{year}",
        "quarter": f"{year} Q{month_offset // 3 + 1}",
        "month": f"{year}-{month_offset + 1:02}",
    }
    return labels[period]


def get_first_day(month_index: int) -> date:
    year, month_offset = divmod(month_index, 12)
    return date(year, month_offset + 1, 1)
