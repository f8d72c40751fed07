"""Measures of how well predictions match outcomes. Cells are ordered from the riskiest; weights are frequencies."""

import numpy as np
from scipy.special import betainc, chdtrc, ndtri, xlogy

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_auc

_EPSILON = float(np.finfo(float).eps)


def compute_auc_std_error(counts: EventCounts) -> float:
    """Return DeLong's standard error, from each loan's placement among the loans of the other class."""
    bads, goods = counts.events, counts.loans - counts.events
    if min(bads.sum(), goods.sum()) <= 1:
        return np.nan
    auc = compute_auc(counts)
    bad_placements = 1 - (np.cumsum(goods) - goods / 2) / goods.sum()
    good_placements = (np.cumsum(bads) - bads / 2) / bads.sum()
    variances = [
        loans @ (placement - auc) ** 2 / (loans.sum() - 1) / loans.sum()
        for loans, placement in ((bads, bad_placements), (goods, good_placements))
    ]
    return float(np.sqrt(sum(variances)))


def compute_auc_interval(counts: EventCounts, confidence: float = 0.95) -> tuple[float, float]:
    """Return the normal confidence interval of the AUC, clipped to [0, 1]."""
    half_width = ndtri(0.5 + confidence / 2) * compute_auc_std_error(counts)
    low, high = np.clip(compute_auc(counts) + np.array([-half_width, half_width]), 0, 1)
    return float(low), float(high)


def compute_cumulative_share(counts: Array) -> Array:
    total = counts.sum()
    return np.cumsum(counts) / total if total else np.full(len(counts), np.nan)


def compute_separation(counts: EventCounts) -> Array:
    """Return the cumulative share of bads minus that of goods. Its maximum magnitude is the KS statistic."""
    return np.asarray(compute_cumulative_share(counts.events) - compute_cumulative_share(counts.loans - counts.events))


def compute_average_precision(counts: EventCounts) -> float:
    return float(counts.events @ (np.cumsum(counts.events) / np.cumsum(counts.loans)) / counts.events.sum())


def compute_brier_score(pds: Array, counts: EventCounts) -> float:
    return float((counts.events @ (1 - pds) ** 2 + (counts.loans - counts.events) @ pds**2) / counts.loans.sum())


def compute_log_loss(pds: Array, counts: EventCounts) -> float:
    """Return the mean log loss. PDs are clipped by machine epsilon, so that a PD of 0 or 1 gives a finite loss."""
    pds = np.clip(pds, _EPSILON, 1 - _EPSILON)
    return float(-(xlogy(counts.events, pds) + xlogy(counts.loans - counts.events, 1 - pds)).sum() / counts.loans.sum())


def compute_jeffreys_p(pds: Array, counts: EventCounts) -> Array:
    """Return the p-value of the Jeffreys test for each cell. It is small where the PD is too low."""
    return np.asarray(betainc(counts.events + 0.5, counts.loans - counts.events + 0.5, pds))


def compute_binomial_p(pds: Array, counts: EventCounts) -> Array:
    """Return the probability of at least the observed defaults in each cell, given its PD."""
    return np.asarray(np.where(counts.events > 0, betainc(counts.events, counts.loans - counts.events + 1, pds), 1.0))


def compute_hosmer_lemeshow(pds: Array, counts: EventCounts, df: int) -> tuple[float, float]:
    """Return the statistic, and its p-value with `df` degrees of df (NaN unless `df` is positive)."""
    variance = counts.loans * np.maximum(pds * (1 - pds), _EPSILON)
    statistic = float(np.sum((counts.events - counts.loans * pds) ** 2 / variance))
    return statistic, float(chdtrc(df, statistic)) if df > 0 else np.nan


def compute_generalised_auc(counts: Array) -> float:
    """Return (Somers' D + 1) / 2 for a table with ordered estimates in rows and ordered outcomes in columns."""
    counts = np.asarray(counts, dtype=float)
    above = np.cumsum(counts, axis=0) - counts
    above_left = np.cumsum(above, axis=1) - above
    above_right = above.sum(axis=1, keepdims=True) - above_left - above
    pairs = float(counts.sum(axis=1) @ above.sum(axis=1))
    return float(np.sum(counts * (above_left - above_right)) / pairs + 1) / 2 if pairs else 0.5
