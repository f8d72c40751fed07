"""Predicted against realised defaults and losses, by rating, vintage and segment."""

import numpy as np
import pandas as pd

from creditsql.config.review import Period
from creditsql.config.scales import RatingScale
from creditsql.stats import performance
from creditsql.validation.periods import choose_period, format_period
from creditsql.validation.ranking import to_event_counts
from creditsql.validation.totals import list_sum_columns

_MAX_VINTAGES = 24
_STRATEGY_ONLY_COLUMNS = ("priced_loans", "ead", "profit", "realised_profit")


def summarize_by_rating(histogram: pd.DataFrame, scale: RatingScale) -> pd.DataFrame:
    """Return the mean PD, the default rate and the p-values of each rating that has loans."""
    totals = histogram.groupby("rating")[["loans", "defaults", "expected_defaults"]].sum().reset_index()
    table = _add_rates(totals)
    if scale.labels:
        table.insert(1, "rating_label", [scale.labels[rating - 1] for rating in table["rating"]])
    return add_p_values(table)


def add_p_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the one-sided `jeffreys_p` and `binomial_p`, which are small where PD is underestimated.

    Args:
        table: Has the columns `loans`, `defaults` and `pd`.
    """
    counts = to_event_counts(table)
    pds = table["pd"].to_numpy(float)
    return table.assign(
        jeffreys_p=performance.compute_jeffreys_p(pds, counts),
        binomial_p=performance.compute_binomial_p(pds, counts),
    )


def summarize_calibration(ratings: pd.DataFrame, *, is_in_sample: bool) -> pd.DataFrame:
    """Return one row with the Jeffreys, binomial and Hosmer-Lemeshow tests of a whole sample.

    Args:
        ratings: The result of `summarize_by_rating`.
        is_in_sample: Whether the PD was fitted on these loans, which costs two degrees of freedom.
    """
    counts = to_event_counts(ratings)
    pds = ratings["pd"].to_numpy()
    degrees_of_freedom = max(len(ratings) - 2, 0) if is_in_sample else len(ratings)
    statistic, p_value = performance.compute_hosmer_lemeshow(pds, counts, degrees_of_freedom)
    totals = pd.DataFrame(
        {"loans": [counts.loans.sum()], "defaults": [counts.events.sum()], "expected_defaults": [pds @ counts.loans]}
    )
    return add_p_values(_add_rates(totals)).assign(
        hosmer_lemeshow=statistic, degrees_of_freedom=degrees_of_freedom, hosmer_lemeshow_p=p_value
    )


def summarize_by_vintage(vintages: pd.DataFrame, period: Period | None) -> pd.DataFrame:
    """Compare predicted with realised values by origination period.

    Args:
        vintages: Totals by origination month. Loans without an origination date are excluded.
        period: The length of a vintage. If None, the shortest that gives at most 24 vintages.
    """
    dated_vintages = vintages[vintages["vintage"].notna()]
    return _summarize_by_keys(dated_vintages.assign(vintage=label_vintages(dated_vintages, period)), ["vintage"])


def label_vintages(vintages: pd.DataFrame, period: Period | None) -> pd.Series[str]:
    """Return the period of each row that has an origination month. The arguments are as for `summarize_by_vintage`."""
    month_indexes = vintages["vintage"].dropna()
    period = period or choose_period(month_indexes, _MAX_VINTAGES)
    labels = [format_period(int(month_index), period) for month_index in month_indexes]
    return pd.Series(labels, index=month_indexes.index, dtype=str)


def summarize_by_segment(segments: pd.DataFrame) -> pd.DataFrame:
    """Compare predicted with realised values for each value of each segment."""
    return _summarize_by_keys(segments, ["segment", "value"])


def _summarize_by_keys(totals: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    sum_columns = [name for name in list_sum_columns(totals) if name not in _STRATEGY_ONLY_COLUMNS]
    table = totals.groupby(keys)[sum_columns].sum(min_count=1).reset_index()
    if "realised_loss" in table:
        # If one sample of a group has an EL but no realised loss, the two sums would cover different loans.
        flagged_totals = totals.assign(is_incomplete=totals["realised_loss"].isna() & totals["el"].notna())
        is_incomplete = flagged_totals.groupby(keys)["is_incomplete"].any().to_numpy()
        table.loc[is_incomplete, "realised_loss"] = np.nan
        table["realised_to_predicted"] = table["realised_loss"] / table["el"].where(table["el"] > 0)
    return _add_rates(table)


def _add_rates(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the column `expected_defaults` with `pd` and `default_rate`, in place."""
    column_index = list(table.columns).index("expected_defaults")
    table.insert(column_index, "pd", table.pop("expected_defaults") / table["loans"])
    table.insert(column_index + 1, "default_rate", table["defaults"] / table["loans"])
    return table
