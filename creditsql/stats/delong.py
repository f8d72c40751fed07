"""DeLong's test of the difference between two models' AUCs on the same loans."""

import numpy as np
from scipy.special import ndtr

from creditsql.stats.arrays import Array


def compare_aucs(pds: Array, reference_pds: Array, defaulted: Array, weight: Array) -> tuple[float, float]:
    """Test the difference between the AUCs of `pds` and `reference_pds`. `weight` holds frequency weights.

    Returns:
        The standard error of the difference and its two-sided p-value. Both are NaN if a class has at most one loan.
    """
    differences = _compute_placements(pds, defaulted, weight) - _compute_placements(reference_pds, defaulted, weight)
    is_bad, is_good = defaulted == 1, defaulted == 0
    if min(weight[is_bad].sum(), weight[is_good].sum()) <= 1:
        return np.nan, np.nan
    auc_difference = np.average(differences[is_bad], weights=weight[is_bad])
    variance = 0.0
    for in_class in (is_bad, is_good):
        loans = weight[in_class].sum()
        variance += weight[in_class] @ (differences[in_class] - auc_difference) ** 2 / (loans - 1) / loans
    std_error = float(np.sqrt(variance))
    if std_error == 0:
        return std_error, float(auc_difference == 0)
    return std_error, float(2 * ndtr(-abs(auc_difference) / std_error))


def _compute_placements(pds: Array, defaulted: Array, weight: Array) -> Array:
    """For each loan, return the share of the other class that is ranked correctly against it. Ties count half."""
    _, cells = np.unique(pds, return_inverse=True)
    bads, goods = np.bincount(cells, weight * defaulted), np.bincount(cells, weight * (1 - defaulted))
    goods_below = (np.cumsum(goods) - goods / 2) / goods.sum()
    bads_below = (np.cumsum(bads) - bads / 2) / bads.sum()
    return np.asarray(np.where(defaulted == 1, goods_below[cells], 1 - bads_below[cells]))
