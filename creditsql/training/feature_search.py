"""Searches for a set of features by logistic regression on weights of evidence. Features are identified by index."""

from collections.abc import Callable, Sequence
from itertools import combinations, product
from math import comb

import numpy as np
from scipy.special import expit

from creditsql.errors import ProjectError
from creditsql.models.development import FeatureCombination
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import sum_bin_values
from creditsql.stats.discrimination import compute_auc, count_by_value
from creditsql.stats.elimination import select_forward
from creditsql.stats.logistic import LogisticFit, build_design_matrix
from creditsql.stats.rounding import round_significant
from creditsql.training.feature_statistics import CandidateStatistics

_MAX_COMBINATIONS = 200_000
_MAX_FITTED_COMBINATIONS = 300  # beyond this, a linear approximation selects the ones to fit
FeatureSet = tuple[int, ...]


def select_shortlist(statistics: CandidateStatistics, active: list[int], forced: set[int], count: int) -> list[int]:
    """Select `count` of the `active` features by linear forward selection, starting with `forced`."""
    forced_positions = [active.index(index) for index in sorted(forced)]
    correlation = statistics.woe_correlation[np.ix_(active, active)]
    positions = select_forward(correlation, statistics.target_correlation[active], forced_positions, count)
    return [active[position] for position in positions]


def search_stepwise(
    statistics: CandidateStatistics, active: list[int], forced: set[int], max_p_value: float
) -> list[int]:
    """Select from the `active` features by stepwise regression, starting with `forced`.

    In each step the best candidate by score test enters, and the least significant feature leaves if its p-value
    exceeds `max_p_value`. The first feature enters whatever its p-value.
    """
    matrix = build_design_matrix(statistics.rows.sample, [candidate.woe for candidate in statistics])
    selected = sorted(forced)
    visited: set[frozenset[int]] = set()
    while frozenset(selected) not in visited:
        visited.add(frozenset(selected))
        remaining = [index for index in active if index not in selected]
        if not remaining:
            break
        scores = _compute_score_tests(statistics, matrix, selected, remaining)
        entering = remaining[int(np.argmax(np.round(scores, 6)))]
        enlarged = [*selected, entering]
        p_values = dict(zip(enlarged, statistics.fit_regression(enlarged).p_values[1:], strict=True))
        if selected and p_values[entering] > max_p_value:
            break
        weakest = max(sorted(set(enlarged) - forced), key=p_values.__getitem__)
        if selected and p_values[weakest] > max_p_value:
            enlarged.remove(weakest)
        selected = enlarged
    return selected


def list_group_combinations(
    groups: list[list[int]], forced: set[int], min_per_group: int, max_per_group: int
) -> list[FeatureSet]:
    """List the nonempty feature sets that consist of `forced` and a subset of each group.

    Raises:
        ProjectError: If there are too many to search.
    """
    subset_sizes = [range(min(min_per_group, len(group)), min(max_per_group, len(group)) + 1) for group in groups]
    count = 1
    for group, sizes in zip(groups, subset_sizes, strict=True):
        count *= sum(comb(len(group), size) for size in sizes)
    if count > _MAX_COMBINATIONS:
        raise ProjectError(
            f"The groups give {count:,} combinations, and the limit is {_MAX_COMBINATIONS:,}. "
            "Reduce `groups` or `per_group`."
        )
    subsets_by_group = []
    for group, sizes in zip(groups, subset_sizes, strict=True):
        subsets_by_group.append([subset for size in sizes for subset in combinations(group, size)])
    feature_sets = {tuple(sorted(forced.union(*subsets))) for subsets in product(*subsets_by_group)}
    return sorted(feature_sets - {()})


def rank_by_aic(
    statistics: CandidateStatistics,
    feature_sets: list[FeatureSet],
    is_acceptable: Callable[[FeatureSet, LogisticFit], bool],
) -> list[FeatureSet]:
    """Fit `feature_sets` on the sample, and return those for which `is_acceptable` holds, by increasing AIC."""
    rows = statistics.rows.select_sample()
    loans = rows.sample.weight.sum()

    def estimate_linear_aic(indexes: FeatureSet) -> float:
        correlation = statistics.woe_correlation[np.ix_(indexes, indexes)]
        target = statistics.target_correlation[list(indexes)]
        explained = target @ np.linalg.solve(correlation + 1e-9 * np.eye(len(indexes)), target)
        return round(float(2 * len(indexes) - loans * explained), 6)

    aics: dict[FeatureSet, float] = {}
    for fitted_count, indexes in enumerate(sorted(feature_sets, key=estimate_linear_aic)):
        if fitted_count >= _MAX_FITTED_COMBINATIONS and aics:
            break
        regression = statistics.fit_regression(indexes, rows)
        if is_acceptable(indexes, regression):
            aics[indexes] = round(regression.aic, 6)
    return sorted(aics, key=aics.__getitem__)


def describe_combination(statistics: CandidateStatistics, label: str, indexes: Sequence[int]) -> FeatureCombination:
    """Return the AIC and AUC on the sample of the regression on `indexes`."""
    rows = statistics.rows.select_sample()
    regression = statistics.fit_regression(indexes, rows)
    batch = rows.select_features(indexes).sample
    slopes = regression.coefficients[1:]
    points = [-slope * statistics[index].woe for slope, index in zip(slopes, indexes, strict=True)]
    scores = np.round(sum_bin_values(batch, points), 9)
    return FeatureCombination(
        label=label,
        features=tuple(statistics[index].name for index in indexes),
        aic=round_significant(regression.aic, 8),
        auc=round_significant(compute_auc(count_by_value(scores, batch.target, batch.weight)), 6),
    )


def _compute_score_tests(
    statistics: CandidateStatistics, matrix: Array, selected: list[int], remaining: list[int]
) -> Array:
    """Return Rao's statistic for adding each of `remaining` to the regression on `selected`."""
    sample = statistics.rows.sample
    included = matrix[[0, *(index + 1 for index in selected)]]
    excluded = matrix[[index + 1 for index in remaining]]
    probability = expit(statistics.fit_regression(selected, statistics.rows.select_sample()).coefficients @ included)
    information = sample.weight * probability * (1 - probability)
    cross_information = (excluded * information) @ included.T
    covariance = np.linalg.pinv((included * information) @ included.T)
    explained = np.sum(cross_information @ covariance * cross_information, axis=1)
    gradient = excluded @ (sample.weight * (sample.target - probability))
    return np.asarray(gradient**2 / (excluded**2 @ information - explained + 1e-6))
