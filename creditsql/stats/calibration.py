"""The numerical steps of calibration: the intercept, the Platt slope and monotone knots."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows, EventCounts
from creditsql.stats.logistic import fit_logistic
from creditsql.stats.partition import PartitionCells, PartitionConstraints, find_best_partition

_BISECTION_STEPS = 64
_MAX_KNOTS = 10
_MIN_KNOT_SHARE = 0.04
_MAX_CELLS = 600


def solve_monotone(function: Callable[[float], float], target: float, low: float, high: float) -> float:
    """Return the minimum argument in [`low`, `high`] at which `function` reaches `target`.

    `function` must be non-decreasing, and may be discontinuous.
    """
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if function(middle) < target:
            low = middle
        else:
            high = middle
    return high


def solve_intercept(log_odds: Array, loans: Array, rate: float) -> float:
    """Return the constant to add to `log_odds` for the mean probability, weighted by `loans`, to equal `rate`."""

    def compute_mean_probability(shift: float) -> float:
        return float(np.average(expit(log_odds + shift), weights=loans))

    centre = float(logit(rate))
    return solve_monotone(compute_mean_probability, rate, centre - log_odds.max() - 1, centre - log_odds.min() + 1)


def fit_platt_slope(log_odds: Array, counts: EventCounts) -> float:
    """Return the slope of a logistic regression of the outcome on `log_odds`."""
    cells = np.arange(len(log_odds))
    batch = Batch(cells[None, :], counts.events / counts.loans, counts.loans, cells)
    regression = fit_logistic(BinnedRows.from_batch([len(cells)], batch), [log_odds.astype(float)])
    return float(regression.coefficients[1])


def fit_score_bands(
    counts: EventCounts, max_bands: int, min_share: float, *, requires_both_classes: bool = False
) -> Array:
    """Group scores into bands whose observed default rate decreases.

    Args:
        counts: The counts by score, from the riskiest.
        max_bands: The maximum number of bands.
        min_share: The minimum share of loans in a band.
        requires_both_classes: Whether each band needs a good and a bad loan.

    Returns:
        The band of each score. All are 0 if no partition satisfies the constraints.
    """
    score_count = len(counts.loans)
    cell_of_score = np.arange(score_count) * min(score_count, _MAX_CELLS) // score_count
    cells = counts.merge_bins(cell_of_score, int(cell_of_score[-1]) + 1)
    constraints = PartitionConstraints(
        max_bands, min_loans=min_share * counts.loans.sum(), requires_both_classes=requires_both_classes
    )
    partition = find_best_partition(PartitionCells("likelihood", cells, cells.loans), constraints, "falling")
    return partition.bin_of_cell[cell_of_score] if partition else np.zeros_like(cell_of_score)


def fit_monotone_knots(scores: Array, counts: EventCounts) -> tuple[Array, Array]:
    """Return the mean score and the observed log-odds of each of up to ten bands."""
    bands = fit_score_bands(counts, _MAX_KNOTS, _MIN_KNOT_SHARE, requires_both_classes=True)
    band_counts = counts.merge_bins(bands, bands[-1] + 1)
    mean_scores = np.bincount(bands, counts.loans * scores) / band_counts.loans
    return mean_scores, logit(band_counts.events / band_counts.loans)


def interpolate_knots(scores: Array, knots: Array, log_odds: Array, factor: float) -> Array:
    """Interpolate `log_odds` linearly between `knots`, and extrapolate at `factor` points to one unit."""
    extrapolation = (np.clip(scores, knots[0], knots[-1]) - scores) / factor
    return np.asarray(np.interp(scores, knots, log_odds) + extrapolation)
