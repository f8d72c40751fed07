"""Cut-off analysis: the approval rate, bad rate, loss and profit that each cut-off would have given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from creditsql.errors import DataError, ProjectError
from creditsql.stats.performance import compute_separation
from creditsql.validation.ranking import to_event_counts
from creditsql.validation.totals import list_sum_columns

MIN_GROUP_LOANS = 30  # the approval rate of a smaller group is dominated by sampling error
_RATE_TOLERANCE = 1e-12  # allows for rounding error in sums of weights
_MAX_GROUPS_IN_MESSAGE = 30


@dataclass(frozen=True)
class Cutoff:
    """The rule of the `decision` column: approve a score of at least `score`, or a PD of at most `pd`.

    Raises:
        ProjectError: Unless exactly one of `score` and `pd` is set, or if `pd` is outside [0, 1].
    """

    score: float | None = None
    pd: float | None = None

    def __post_init__(self) -> None:
        if (self.score is None) == (self.pd is None):
            raise ProjectError("Specify the cut-off as either `score` or `pd`, not both.")
        if self.pd is not None and not 0 <= self.pd <= 1:
            raise ProjectError(f"The cut-off `pd` must be between 0 and 1, got {self.pd:g}.")

    def __str__(self) -> str:
        if self.pd is None:
            return f"a score of {self.score:g} or more"
        return f"a PD of {self.pd * 100:g}% or less"


def is_approved(histogram: pd.DataFrame, cutoff: Cutoff) -> np.ndarray:
    """Return a mask of the rows of `histogram` that `cutoff` approves."""
    if cutoff.pd is None:
        return (histogram["score"] >= cutoff.score).to_numpy()
    return (histogram["pd"] <= cutoff.pd).to_numpy()


def find_max_ks_cutoff(histogram: pd.DataFrame) -> Cutoff:
    """Return the score at which the KS statistic is attained, or the median score unless there are two classes."""
    totals = histogram.groupby("score")[["loans", "defaults"]].sum()
    separation = compute_separation(to_event_counts(totals))
    if np.isnan(separation).all():
        reaches_median = totals["loans"].cumsum() >= totals["loans"].sum() / 2
        return Cutoff(float(totals.index[reaches_median][0]))
    first_approved_index = min(int(np.argmax(separation)) + 1, len(totals) - 1)
    return Cutoff(float(totals.index[first_approved_index]))


def build_cutoff_table(histogram: pd.DataFrame) -> pd.DataFrame:
    """Evaluate each distinct score as the lowest approved score. The rows are in ascending order of `cutoff`."""
    sum_columns = list_sum_columns(histogram)
    by_score = histogram.groupby("score")
    approved_totals = by_score[sum_columns].sum().iloc[::-1].cumsum().iloc[::-1]
    approved_totals.loc[:, histogram[sum_columns].isna().all()] = np.nan
    return _summarize_approved(approved_totals, histogram["loans"].sum(), by_score["pd"].max())


def evaluate_cutoff(histogram: pd.DataFrame, cutoff: Cutoff) -> pd.Series[float]:
    """Return the columns of `build_cutoff_table` for one cut-off, which need not be a score that occurs."""
    sum_columns = list_sum_columns(histogram)
    approved = histogram[is_approved(histogram, cutoff)]
    approved_totals = approved[sum_columns].sum().where(histogram[sum_columns].notna().any()).to_frame().T
    cutoff_pd = cutoff.pd or approved["pd"].max()
    table = _summarize_approved(approved_totals, histogram["loans"].sum(), cutoff_pd)
    table["cutoff"] = approved["score"].min() if cutoff.score is None else cutoff.score
    return table.iloc[0]


def find_cutoff(
    table: pd.DataFrame, approval_rate: float | None = None, bad_rate: float | None = None, most_profit: bool = False
) -> pd.Series[float]:
    """Return the row of a `build_cutoff_table` result that meets one target. See `Validation.find_cutoff`."""
    has_target = [approval_rate is not None, bad_rate is not None, most_profit]
    if sum(has_target) != 1:
        raise ProjectError("Specify exactly one target: `approval_rate`, `bad_rate` or `most_profit=True`.")
    if approval_rate is not None:
        return _find_cutoff_for_approval_rate(table, approval_rate)
    if bad_rate is not None:
        return _find_cutoff_for_bad_rate(table, bad_rate)
    return _find_max_profit_cutoff(table)


def compute_adverse_impact(histogram: pd.DataFrame, cutoff: Cutoff, reference: str | None) -> pd.DataFrame:
    """Return each group's approval rate and its ratio to that of `reference`. See `Validation.adverse_impact`."""
    decisions = histogram.assign(approved=histogram["loans"].where(is_approved(histogram, cutoff), 0))
    groups = decisions.groupby("group")[["loans", "approved", "defaults", "expected_defaults"]].sum(min_count=1)
    approval_rates = groups["approved"] / groups["loans"]
    if reference is None:
        is_large_enough = groups["loans"] >= min(MIN_GROUP_LOANS, groups["loans"].max())
        reference = str(approval_rates[is_large_enough].idxmax())
    elif reference not in approval_rates:
        group_names = ", ".join(approval_rates.index[:_MAX_GROUPS_IN_MESSAGE])
        raise ProjectError(f"Unknown `reference` group {reference!r}. The groups are: {group_names}.")
    table = groups[["loans", "approved"]].assign(
        approval_rate=approval_rates,
        adverse_impact_ratio=approval_rates / (approval_rates[reference] or np.nan),
        pd=groups["expected_defaults"] / groups["loans"],
        default_rate=groups["defaults"] / groups["loans"],
    )
    return table.reset_index()


def _find_cutoff_for_approval_rate(table: pd.DataFrame, approval_rate: float) -> pd.Series[float]:
    _check_fraction("approval_rate", approval_rate)
    return table[table["approval_rate"] >= approval_rate - _RATE_TOLERANCE].iloc[-1]


def _find_cutoff_for_bad_rate(table: pd.DataFrame, bad_rate: float) -> pd.Series[float]:
    _check_fraction("bad_rate", bad_rate)
    bad_rates = table["bad_rate"].fillna(table["expected_bad_rate"])
    meets_target = bad_rates <= bad_rate + _RATE_TOLERANCE
    if not meets_target.any():
        raise DataError(f"No cut-off gives a bad rate of {bad_rate:.2%} or less: the lowest is {bad_rates.min():.2%}.")
    return table[meets_target].iloc[0]


def _find_max_profit_cutoff(table: pd.DataFrame) -> pd.Series[float]:
    if "profit" not in table or table["profit"].isna().all():
        raise ProjectError("`most_profit` requires `interest_rate` in [strategy], and both [lgd] and [ead].")
    if table["profit"].max() <= 0:
        raise DataError("No cut-off is profitable: the expected loss exceeds the interest margin at every score.")
    return table.iloc[int(table["profit"].argmax())]


def _check_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ProjectError(f"`{name}` must be a fraction between 0 and 1, such as 0.8 for 80%, got {value:g}.")


def _summarize_approved(
    approved_totals: pd.DataFrame, loan_count: float, cutoff_pd: pd.Series[float] | float
) -> pd.DataFrame:
    """Convert totals over the approved loans to rates. The index of `approved_totals` becomes `cutoff`."""
    approved_loans = approved_totals["loans"]
    approval_rate = (approved_loans / loan_count).clip(upper=1)
    table = pd.DataFrame(
        {
            "cutoff_pd": cutoff_pd,
            "approved": approved_loans,
            "approval_rate": approval_rate,
            "rejection_rate": 1 - approval_rate,
            "bad_rate": approved_totals["defaults"] / approved_loans,
            "expected_bad_rate": approved_totals["expected_defaults"] / approved_loans,
        }
    )
    table = table.join(approved_totals.filter(["amount", "ead", "el"]))
    if "el" in approved_totals:
        amount = approved_totals["amount"]
        table["el_rate"] = approved_totals["el"] / amount.where(amount > 0)
    table = table.join(approved_totals.filter(["realised_loss", "profit", "realised_profit"]))
    return table.rename_axis("cutoff").reset_index()
