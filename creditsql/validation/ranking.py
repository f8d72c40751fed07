"""The discriminatory power of the PD on one sample.

A `pd_histogram` is the result of `group_by_pd`: one row for each distinct PD, in descending order of PD.
"""

import numpy as np
import pandas as pd

from creditsql.stats import performance
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_auc

_RANKING_METRICS = ("auc", "auc_low", "auc_high", "gini", "ks", "average_precision")
_DECILE_COUNT = 10


def group_by_pd(histogram: pd.DataFrame) -> pd.DataFrame:
    """Return the `score`, `loans` and `defaults` of each distinct `pd` in `histogram`, highest PD first."""
    totals = histogram.groupby("pd").agg(score=("score", "max"), loans=("loans", "sum"), defaults=("defaults", "sum"))
    return totals.sort_index(ascending=False).reset_index()


def to_event_counts(table: pd.DataFrame) -> EventCounts:
    """Convert the columns `loans` and `defaults` of `table`."""
    loans = table["loans"].to_numpy(float)
    # Both are sums of weights, so rounding can make `defaults` exceed `loans` in the last bit.
    defaults = np.minimum(table["defaults"].to_numpy(float), loans)
    return EventCounts(loans, defaults)


def compute_ranking_metrics(counts: EventCounts) -> dict[str, float]:
    """Return AUC with its 95% interval, Gini, KS and average precision. All are NaN if there is only one class."""
    if not 0 < counts.events.sum() < counts.loans.sum():
        return dict.fromkeys(_RANKING_METRICS, np.nan)
    auc = compute_auc(counts)
    auc_low, auc_high = performance.compute_auc_interval(counts)
    return {
        "auc": auc,
        "auc_low": auc_low,
        "auc_high": auc_high,
        "gini": 2 * auc - 1,
        "ks": float(np.abs(performance.compute_separation(counts)).max()),
        "average_precision": performance.compute_average_precision(counts),
    }


def compute_metrics(pd_histogram: pd.DataFrame) -> dict[str, float]:
    """Return the counts, the default rate, the mean PD, the ranking metrics, the Brier score and the log loss."""
    counts = to_event_counts(pd_histogram)
    pds = pd_histogram["pd"].to_numpy()
    loan_count = counts.loans.sum()
    default_count = counts.events.sum()
    return {
        "loans": loan_count,
        "defaults": default_count,
        "default_rate": default_count / loan_count,
        "pd": pds @ counts.loans / loan_count,
        **compute_ranking_metrics(counts),
        "brier": performance.compute_brier_score(pds, counts),
        "log_loss": performance.compute_log_loss(pds, counts),
    }


def compute_curves(pd_histogram: pd.DataFrame) -> pd.DataFrame:
    """Return the points of the ROC, CAP, KS and precision-recall curves: cumulative shares at or above each PD."""
    counts = to_event_counts(pd_histogram)
    return pd_histogram[["pd", "score"]].assign(
        share_of_loans=performance.compute_cumulative_share(counts.loans),
        share_of_bads=performance.compute_cumulative_share(counts.events),
        share_of_goods=performance.compute_cumulative_share(counts.loans - counts.events),
        precision=np.cumsum(counts.events) / np.cumsum(counts.loans),
    )


def compute_gains(pd_histogram: pd.DataFrame) -> pd.DataFrame:
    """Return the gains table by decile, highest PD first. Ties across a boundary are split in proportion."""
    counts = to_event_counts(pd_histogram)
    loan_count = counts.loans.sum()
    cumulative_loans = np.append(0, np.cumsum(counts.loans))
    edges = np.linspace(0, loan_count, _DECILE_COUNT + 1)

    def sum_by_decile(values: np.ndarray) -> np.ndarray:
        cumulative_values = np.append(0, np.cumsum(values))
        return np.diff(np.asarray(np.interp(edges, cumulative_loans, cumulative_values)))

    loans = np.diff(edges)
    defaults = sum_by_decile(counts.events)
    share_of_bads = performance.compute_cumulative_share(defaults)
    scores = pd_histogram["score"].to_numpy()
    epsilon = loan_count * 1e-12  # moves each edge just inside its decile
    return pd.DataFrame(
        {
            "decile": range(1, _DECILE_COUNT + 1),
            "score_from": scores[np.searchsorted(cumulative_loans, edges[:-1] + epsilon) - 1],
            "score_to": scores[np.searchsorted(cumulative_loans, edges[1:] - epsilon) - 1],
            "loans": loans,
            "defaults": defaults,
            "pd": sum_by_decile(counts.loans * pd_histogram["pd"].to_numpy()) / loans,
            "default_rate": defaults / loans,
            "share_of_bads": share_of_bads,
            "lift": np.diff(share_of_bads, prepend=0) * _DECILE_COUNT,
            "ks": performance.compute_separation(EventCounts(loans, defaults)),
        }
    )


def build_confusion_matrix(
    counts: EventCounts, is_predicted_positive: np.ndarray, classes: tuple[str, str] = ("good", "bad")
) -> pd.DataFrame:
    """Count loans by actual and predicted class.

    Args:
        counts: Loans and events by bin. An event belongs to the positive class.
        is_predicted_positive: For each bin, whether its loans are predicted to be in the positive class.
        classes: The labels of the negative and the positive class.

    Returns:
        Four rows with the columns `actual`, `predicted`, `loans`, `share` and `share_of_actual`.
    """
    negative, positive = classes
    rows = []
    for actual, loans in ((negative, counts.loans - counts.events), (positive, counts.events)):
        rows.append((actual, negative, loans[~is_predicted_positive].sum()))
        rows.append((actual, positive, loans[is_predicted_positive].sum()))
    matrix = pd.DataFrame(rows, columns=["actual", "predicted", "loans"])
    return matrix.assign(
        share=matrix["loans"] / matrix["loans"].sum(),
        share_of_actual=matrix["loans"] / matrix.groupby("actual")["loans"].transform("sum"),
    )


def compute_classification_metrics(confusion_matrix: pd.DataFrame) -> pd.DataFrame:
    """Return one row of metrics for each class as the positive one. A ratio with a zero denominator is NaN."""
    counts = confusion_matrix["loans"].to_numpy().reshape(2, 2)
    correct_counts = pd.Series(counts.diagonal())
    actual_counts = counts.sum(axis=1)
    predicted_counts = counts.sum(axis=0)
    recall = correct_counts / actual_counts
    return pd.DataFrame(
        {
            "class": confusion_matrix["actual"].unique(),
            "loans": actual_counts,
            "precision": correct_counts / predicted_counts,
            "recall": recall,
            "f1": 2 * correct_counts / (actual_counts + predicted_counts),
            "specificity": recall.to_numpy()[::-1],  # the recall of the other class
            "accuracy": correct_counts.sum() / counts.sum(),
        }
    )
