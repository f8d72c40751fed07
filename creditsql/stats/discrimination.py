"""Measures of how well bins or scores separate good loans from bad."""

import numpy as np

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts

SUSPICIOUS_AUC = 0.85  # for a single feature


def compute_woe(counts: EventCounts) -> Array:
    """Return each bin's weight of evidence: ln(share of goods / share of bads).

    A bin with only one class is padded with half a loan of each. An empty bin gets 0.
    """
    goods, bads = _compute_class_shares(counts)
    return np.log(np.divide(goods, bads, out=np.ones_like(goods), where=bads > 0))


def compute_information_values(counts: EventCounts) -> Array:
    """Return each bin's contribution to the information value."""
    goods, bads = _compute_class_shares(counts)
    return np.asarray((goods - bads) * compute_woe(counts))


def _compute_class_shares(counts: EventCounts) -> tuple[Array, Array]:
    bads = np.asarray(counts.events, dtype=float)
    goods = counts.loans - bads
    padding = 0.5 * ((np.minimum(goods, bads) < 1e-9) & (counts.loans > 0))
    return (goods + padding) / goods.sum(), (bads + padding) / bads.sum()


def compute_chi_squared(counts: EventCounts) -> float:
    """Return Pearson's statistic for the contingency table of bins by outcome."""
    loans, events = counts.select_bins(counts.loans > 0)
    rate = events.sum() / loans.sum()
    return float(np.sum((events - loans * rate) ** 2 / loans) / (rate * (1 - rate)))


def compute_auc(counts: EventCounts) -> float:
    """Return the area under the ROC curve, for cells ordered from the riskiest. Ties count half."""
    goods = counts.loans - counts.events
    return float(goods @ (np.cumsum(counts.events) - counts.events / 2) / (goods.sum() * counts.events.sum()))


def count_by_value(values: Array, target: Array, weight: Array) -> EventCounts:
    """Return the counts of each distinct value, in increasing order."""
    _, value_indexes = np.unique(values, return_inverse=True)
    return EventCounts(np.bincount(value_indexes, weight), np.bincount(value_indexes, weight * target))


def compute_anova_f(values: Array, target: Array, weight: Array) -> float:
    """Return the F statistic for a difference in the mean of the finite `values` between good and bad loans."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values, target, weight = values[is_finite], target[is_finite], weight[is_finite]
    loans, bads = weight.sum(), weight @ target
    if not 0 < bads < loans or np.ptp(values) == 0:
        return 0.0
    centred = values / np.abs(values).max()  # so that squares cannot overflow
    centred -= centred @ weight / loans
    weighted = centred * weight
    between_classes = (weighted @ target) ** 2 * loans / (bads * (loans - bads))
    within_classes = max(weighted @ centred - between_classes, 1e-15 * between_classes, 1e-300)
    return float(between_classes / within_classes * max(loans - 2, 0))


def compute_correlations(matrix: Array, weight: Array) -> Array:
    """Return the weighted Pearson correlations between the rows of `matrix`. Those of a constant row are 0."""
    centred = matrix - (matrix @ weight / weight.sum())[:, None]
    centred *= np.sqrt(weight) / np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
    centred[np.ptp(matrix, axis=1) == 0] = 0
    return to_correlations(centred @ centred.T)


def to_correlations(covariance: Array) -> Array:
    std_deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    result = np.asarray(covariance / std_deviations / std_deviations[:, None])
    np.fill_diagonal(result, 1)
    return result


def compute_vif(correlation: Array) -> Array:
    """Return each feature's variance inflation factor."""
    return np.diag(np.linalg.inv(correlation + 1e-8 * np.eye(len(correlation))))
