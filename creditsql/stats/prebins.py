"""Prebins: fine bins that are chosen without reference to the target."""

from collections.abc import Mapping
from decimal import ROUND_FLOOR, Decimal

import numpy as np

from creditsql.stats.arrays import Array

DEFAULT_QUANTILE_COUNT = 24
_TAIL_QUANTILES = (0.0025, 0.005, 0.01, 0.02)
_MAX_COMMON_CATEGORIES = 200


def find_roundest_number(low: float, high: float) -> float:
    """Return the number in (`low`, `high`] with the minimum number of digits. A final 5 counts as half a digit."""
    if low < 0 <= high:
        return 0.0
    exact = Decimal(repr(float(high)))
    for power in range(exact.adjusted() + 1, exact.adjusted() - 17, -1):
        for unit in (Decimal(10).scaleb(power - 1), Decimal(5).scaleb(power - 1)):
            candidate = float((exact / unit).to_integral_value(ROUND_FLOOR) * unit)
            if candidate > low:
                return candidate
    return float(high)


def compute_quantile_cuts(
    values: Array, weights: Array, quantile_count: int = DEFAULT_QUANTILE_COUNT
) -> tuple[float, ...]:
    """Return round cuts near the weighted quantiles, with extra cuts in the tails and on each side of a point mass."""
    is_finite = np.isfinite(values)
    mass: Array
    if weights.size and weights.min() == weights.max():  # sorting is much faster than ranking
        distinct, mass = np.unique(values[is_finite], return_counts=True)
    else:
        distinct, value_indexes = np.unique(values[is_finite], return_inverse=True)
        mass = np.bincount(value_indexes, weights[is_finite])
    if len(distinct) <= quantile_count:
        return tuple(map(_choose_cut, distinct[:-1], distinct[1:], strict=True))
    cumulative_share = np.round(np.cumsum(mass) / mass.sum(), 12)
    cuts, min_point_mass = set(), mass.sum() / quantile_count
    for share in (
        *_TAIL_QUANTILES,
        *(np.arange(1, quantile_count) / quantile_count),
        *(1 - tail for tail in _TAIL_QUANTILES),
    ):
        tolerance = min(
            share / 5, (1 - share) / 5, 0.2 / quantile_count
        )  # the range in value_indexes to find a round number
        low, high = np.searchsorted(cumulative_share, [share - tolerance, share + tolerance])
        is_point_mass = mass[low] >= min_point_mass
        if low < high and not is_point_mass:
            cuts.add(find_roundest_number(distinct[low], distinct[high]))
            continue
        if low > 0:  # one value spans the quantile
            cuts.add(_choose_cut(distinct[low - 1], distinct[low]))
        if low + 1 < len(distinct) and (low == 0 or is_point_mass):
            # The bin takes a few more loans, so that the cut after 10,000 is 11,000 and not 10,020.
            tolerance = min(mass[low] / mass.sum() / 4, 0.5 / quantile_count, (1 - cumulative_share[low]) / 10)
            upper_index = int(np.searchsorted(cumulative_share, round(cumulative_share[low] + tolerance, 12)))
            cuts.add(find_roundest_number(distinct[low], distinct[max(upper_index, low + 1)]))
    ordered = np.array(sorted(cuts))
    _, first_of_gap = np.unique(np.searchsorted(distinct, ordered), return_index=True)
    return tuple(ordered[first_of_gap].tolist())


def _choose_cut(previous: float, value: float) -> float:
    """Prefer `value` itself if it is round: between terms of 36 and 60 months, 60 is more informative than 50."""
    return float(value) if float(f"{value:.2g}") == value else find_roundest_number(previous, value)


def group_rare_categories(loans: Mapping[str, float], total: float) -> list[tuple[str, ...]]:
    """Return a group for each common category, then one for all rare ones. `total` is the weight of all loans."""
    min_loans = max(min(20, total / 50), total / 2000)
    by_size = sorted(loans, key=lambda name: (-round(loans[name], 6), name))
    common = [name for name in by_size[:_MAX_COMMON_CATEGORIES] if loans[name] >= min_loans]
    rare = tuple(sorted(by_size[len(common) :]))
    groups: list[tuple[str, ...]] = [(name,) for name in sorted(common)]
    if rare:
        groups.append(rare)
    return groups
