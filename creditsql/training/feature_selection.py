"""Selects the scorecard's features from the candidates, and records why each of the others was dropped."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from creditsql.config.pd import PdSettings
from creditsql.errors import DataError, ProjectError
from creditsql.models.development import Candidate, Correlations, FeatureCombination
from creditsql.stats.arrays import Array
from creditsql.stats.elimination import WaldTest
from creditsql.stats.logistic import LogisticFit
from creditsql.stats.rounding import round_significant
from creditsql.training import feature_search
from creditsql.training.feature_search import FeatureSet
from creditsql.training.feature_statistics import CandidateStatistics

_STATISTIC_LABELS = {"iv": "information value", "chi2": "chi-squared", "f": "ANOVA F", "auc": "AUC"}
_MAX_HEAT_MAP_FEATURES = 30
_MAX_REPORTED_COMBINATIONS = 10
_SHORTLIST_SIZE = 60  # the cost of the joint fit is cubic in the number of features
_DEFAULT_MAX_P_VALUE = 0.05
_MAX_CORRECTION_P_VALUE = 0.1
_MIN_GAIN_PER_DF = 1.5  # deviance per degree of freedom; noise gains at most 1 on average
_MIN_DF = 1.5  # so that even a heavily shrunk curve must exceed the AIC penalty of one coefficient
_NEAR_DUPLICATE_CORRELATION = 0.9  # of the ranks of two numeric features


class FeatureSelector:
    """Applies `[pd.selection]`: call `screen_candidates`, and then `drop_next_feature` with each joint fit.

    Args:
        settings: The `[pd]` section.
        statistics: The candidates.
        fits_woe: Whether the joint fit has one coefficient on each weight of evidence, and not a smoothed curve.

    Attributes:
        active_features: The indexes of the candidates that have not been dropped.
        combinations: The best feature sets of a search over groups.

    Raises:
        ProjectError: If the settings name an unknown candidate, or force more than `max_features`.
    """

    def __init__(self, settings: PdSettings, statistics: CandidateStatistics, *, fits_woe: bool) -> None:
        self.statistics = statistics
        self.active_features = list(range(len(statistics)))
        self.combinations: list[FeatureCombination] = []
        self._rules = settings.selection
        self._max_features = settings.max_features
        self._fits_woe = fits_woe
        self._table = [candidate.table_row for candidate in statistics]
        self._expected_directions = {
            statistics.get_index(name): direction for name, direction in self._rules.expected.items()
        }
        self._forced_features: set[int] = set()
        manually_binned = [index for index in self.active_features if statistics[index].feature.rules.is_manual]
        self._mark_forced([*map(statistics.get_index, self._rules.keep), *manually_binned], "kept by the modeller")
        if self._is_too_many(len(self._forced_features)):
            raise ProjectError(
                f"max_features is {self._max_features}, but {len(self._forced_features)} features are in `keep` or "
                "have manual bins. Increase it."
            )

    def screen_candidates(self) -> None:
        """Apply the filters and searches that precede the joint fit.

        Raises:
            DataError: If no feature or combination passes them.
        """
        self._filter_uninformative()
        self._filter_by_direction()
        self._filter_by_statistics()
        if self._rules.search == "groups":
            self._search_groups()
            return
        self._filter_by_correlation()
        self._filter_by_vif()
        statistics, active, forced = self.statistics, self.active_features, self._forced_features
        shortlist_size = max(_SHORTLIST_SIZE, self._max_features or 0)
        if self._rules.search == "stepwise":
            max_p_value = self._rules.max_p_value or _DEFAULT_MAX_P_VALUE
            selected = feature_search.search_stepwise(statistics, active, forced, max_p_value)
            self._drop_others(selected, f"the stepwise search did not keep it at p = {max_p_value:g}")
        elif len(active) > shortlist_size and (self._rules.drop_weak or self._max_features):
            selected = feature_search.select_shortlist(statistics, active, forced, shortlist_size)
            self._drop_others(selected, f"not among the first {shortlist_size} of forward selection")

    def drop_next_feature(self, tests: dict[int, WaldTest]) -> int | None:
        """Given the `tests` of a joint fit, drop the first feature that violates a rule and return its index."""
        for index, test in tests.items():
            self._update_row(index, p_value=round_significant(test.p_value, 6))
        violation = next(self._iter_violations(tests), None) if len(tests) > 1 else None
        if violation is None:
            return None
        index, reason = violation
        self._drop_feature(index, reason)
        return index

    def build_table(self) -> list[Candidate]:
        """Return the selection table, with one row for each candidate."""
        for index, vif in self.statistics.compute_vifs(self.active_features).items():
            self._update_row(index, vif=vif)
        return list(self._table)

    def build_heat_map(self) -> Correlations:
        """Return the correlations of the selected features and of the strongest other candidates."""
        indexes = self._sort_by_strength(range(len(self.statistics)), first=self.active_features)
        indexes = indexes[:_MAX_HEAT_MAP_FEATURES]
        rows = np.round(self.statistics.woe_correlation[np.ix_(indexes, indexes)], 3) + 0.0  # turns -0.0 into 0.0
        return Correlations(features=tuple(self.statistics[index].name for index in indexes), rows=rows.tolist())

    def _list_droppable(self) -> list[int]:
        """List later columns first, so that the earlier of two equivalent features is kept."""
        return [index for index in reversed(self.active_features) if index not in self._forced_features]

    def _is_too_many(self, feature_count: int) -> bool:
        return self._max_features is not None and feature_count > self._max_features

    def _sort_by_strength(self, indexes: Iterable[int], first: Iterable[int]) -> list[int]:
        priority = set(first)
        return sorted(indexes, key=lambda index: (index not in priority, -self.statistics[index].penalized_chi_squared))

    def _update_row(self, index: int, **fields: object) -> None:
        self._table[index] = self._table[index].replace(**fields)

    def _mark_forced(self, indexes: Iterable[int], reason: str) -> None:
        for index in set(indexes) - self._forced_features:
            self._forced_features.add(index)
            self._update_row(index, reason=reason)

    def _drop_feature(self, index: int, reason: str) -> None:
        if index not in self._forced_features and index in self.active_features:
            self.active_features.remove(index)
            self._update_row(index, kept=False, reason=reason)
        if not self.active_features:
            raise DataError(f"Selection left no feature. The last dropped was {self.statistics[index].name}: {reason}.")

    def _drop_others(self, selected: Iterable[int], reason: str) -> None:
        for index in set(self._list_droppable()).difference(selected):
            self._drop_feature(index, reason)

    def _filter_uninformative(self) -> None:
        max_missing = self._rules.max_missing
        for index in self._list_droppable():
            missing = self._table[index].missing or 0
            if max_missing is not None and missing > max_missing:
                self._drop_feature(index, f"missing for {missing:.1%} of loans, above {max_missing:.1%}")
            elif self._fits_woe and np.ptp(self.statistics[index].woe) < 1e-12 and len(self.active_features) > 1:
                self._drop_feature(index, "no split of it satisfies the bin constraints")

    def _filter_by_direction(self) -> None:
        for index, expected in self._expected_directions.items():
            candidate = self.statistics[index]
            if not candidate.feature.is_numeric:
                raise ProjectError(f"{candidate.name!r} is categorical, so it has no `expected` direction.")
            if candidate.direction != expected:
                reason = f"its default rate is {candidate.direction}, but was expected to be {expected}"
                self._drop_feature(index, reason)

    def _filter_by_statistics(self) -> None:
        for statistic, label in _STATISTIC_LABELS.items():
            minimum, max_rank = getattr(self._rules, f"min_{statistic}"), getattr(self._rules, f"top_{statistic}")
            values = {index: getattr(self._table[index], statistic) for index in self.active_features}
            for rank, index in enumerate(sorted(values, key=values.__getitem__, reverse=True), start=1):
                if minimum is not None and values[index] < minimum:
                    self._drop_feature(index, f"{label} {values[index]:.4g} is below {minimum:g}")
                elif max_rank is not None and rank > max_rank:
                    self._drop_feature(index, f"{label} {values[index]:.4g} is not in the top {max_rank}")

    def _filter_by_correlation(self) -> None:
        limit = self._rules.max_correlation
        if limit is None:
            return
        ranked = self._sort_by_strength(self.active_features, first=self._forced_features)
        for stronger, weaker in combinations(ranked, 2):
            correlation = self._get_correlation(stronger, weaker)
            if stronger in self.active_features and abs(correlation) > limit:
                stronger_name = self.statistics[stronger].name
                self._drop_feature(weaker, f"correlation {correlation:.2f} with {stronger_name} is above {limit:g}")

    def _filter_by_vif(self) -> None:
        statistics, limit = self.statistics, self._rules.max_vif
        if not limit:
            return
        while True:
            vifs = statistics.compute_vifs(self.active_features)
            inflated = [index for index in self._list_droppable() if vifs[index] > limit]
            if not inflated:
                return
            weakest = min(inflated, key=statistics.compute_marginal_gains(self.active_features).__getitem__)
            others = [index for index in self.active_features if index != weakest]
            closest = others[int(np.argmax(np.abs(statistics.woe_correlation[weakest, others])))]
            self._update_row(weakest, vif=vifs[weakest])
            reason = f"VIF {vifs[weakest]:.3g} is above {limit:g}; closest to {statistics[closest].name}"
            self._drop_feature(weakest, reason)

    def _get_correlation(self, first: int, second: int) -> float:
        """Return the stronger of the WoE and rank correlations, since the WoE of a weak feature is noisy."""
        matrices = self.statistics.woe_correlation, self.statistics.rank_correlation
        return max((float(matrix[first, second]) for matrix in matrices), key=abs)

    def _iter_violations(self, tests: dict[int, WaldTest]) -> Iterator[tuple[int, str]]:
        """Yield the index and reason of each violation: significance first, then signs, then `max_features`."""
        rules = self._rules
        net_gains = {
            index: test.statistic - _MIN_GAIN_PER_DF * max(test.effective_df, _MIN_DF) for index, test in tests.items()
        }
        weakest_first = sorted(self._list_droppable(), key=net_gains.__getitem__)
        max_p_value = rules.max_p_value or (_DEFAULT_MAX_P_VALUE if self._fits_woe and rules.drop_weak else 1)
        for index in weakest_first:
            if rules.drop_weak and not self._fits_woe and net_gains[index] <= 1e-3:
                yield index, "adds nothing given the other features"
            if tests[index].p_value > max_p_value:
                yield index, f"p-value {tests[index].p_value:.3g} is above {max_p_value:g}"

        effects = {index: test.coefficients for index, test in tests.items()}
        if self._fits_woe:
            effects = {index: slope * self.statistics[index].woe for index, slope in effects.items()}
        for index in weakest_first:
            if reason := self._find_sign_violation(index, effects, tests[index].p_value):
                yield index, reason

        if weakest_first and self._is_too_many(len(tests)):
            yield weakest_first[0], f"the weakest when max_features allows {self._max_features}"

    def _find_sign_violation(self, index: int, effects: dict[int, Array], p_value: float) -> str | None:
        candidate, rules = self.statistics[index], self._rules
        trend = candidate.compute_trend(effects[index])
        expected = self._expected_directions.get(index)
        if expected and (trend > 0) != (expected == "rising"):
            return f"given the other features, its risk is not {expected} as expected"
        checks_signs = rules.drop_weak if rules.signs is None else rules.signs
        if not checks_signs:
            return None
        # A smoothed curve may correct the other features, if the correction is significant.
        may_correct = rules.signs is None and not self._fits_woe and p_value <= _MAX_CORRECTION_P_VALUE
        if candidate.is_contradicted_by(effects[index]) and not may_correct:
            return "it has the wrong sign given the other features"
        for other_index, effect in effects.items():
            other, correlation = self.statistics[other_index], self.statistics.rank_correlation[index, other_index]
            if abs(correlation) > _NEAR_DUPLICATE_CORRELATION and correlation * trend * other.compute_trend(effect) < 0:
                return f"it offsets {other.name}, with which its rank correlation is {correlation:.2f}"
        return None

    def _search_groups(self) -> None:
        """Check the joint constraints on each combination, so that the best one needs no later change."""
        statistics = self.statistics
        grouped_features: set[int] = set()
        groups = []
        for names in self._rules.groups.values():
            members = dict.fromkeys(map(statistics.get_index, names))
            grouped_features.update(members)
            groups.append([index for index in members if index in self.active_features])
        feature_sets = feature_search.list_group_combinations(groups, self._forced_features, *self._rules.per_group)
        admissible = [indexes for indexes in feature_sets if self._is_admissible(indexes)]
        ranked = feature_search.rank_by_aic(statistics, admissible, self._has_valid_coefficients)
        if not ranked:
            raise DataError(
                "No combination of the groups satisfies the limits on VIF, correlation, p-values, signs and "
                "max_features. Relax them, or lower `per_group`."
            )
        for rank, indexes in enumerate(ranked[:_MAX_REPORTED_COMBINATIONS], start=1):
            self.combinations.append(feature_search.describe_combination(statistics, f"rank {rank}", indexes))
        all_features = range(len(statistics))
        self.combinations.append(feature_search.describe_combination(statistics, "all features", all_features))
        self._drop_others(grouped_features, "in none of the groups")
        self._drop_others(ranked[0], "not in the best combination")
        self._mark_forced(ranked[0], "in the best combination")

    def _is_admissible(self, indexes: FeatureSet) -> bool:
        """Check `max_features`, `max_correlation` and `max_vif`, which need no fit."""
        max_correlation, max_vif = self._rules.max_correlation, self._rules.max_vif
        if self._is_too_many(len(indexes)):
            return False
        if max_correlation is not None:
            for first, second in combinations(indexes, 2):
                if abs(self._get_correlation(first, second)) > max_correlation:
                    return False
        return not max_vif or max(self.statistics.compute_vifs(indexes).values()) <= max_vif

    def _has_valid_coefficients(self, indexes: FeatureSet, regression: LogisticFit) -> bool:
        for index, slope, p_value in zip(indexes, regression.coefficients[1:], regression.p_values[1:], strict=True):
            checks_sign = self._rules.signs or index in self._expected_directions
            is_valid = p_value <= (self._rules.max_p_value or 1) and (slope < 0 or not checks_sign)
            if not is_valid and index not in self._forced_features:
                return False
        return True
