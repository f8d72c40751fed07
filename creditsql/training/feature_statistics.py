"""The univariate statistics of the candidates, and the correlations between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from creditsql.datasets.sample import TrainingSample
from creditsql.errors import ProjectError, suggest_closest
from creditsql.models.development import Candidate
from creditsql.schema.names import find_name
from creditsql.stats import discrimination
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import BinnedRows, EventCounts, split_batch
from creditsql.stats.logistic import LogisticFit, build_design_matrix, fit_logistic
from creditsql.stats.rounding import round_significant
from creditsql.training.binned_dataset import BinnedDataset
from creditsql.training.coarse_binning import CoarseBinning, merge_by_default_rate
from creditsql.training.prebinning import PrebinnedFeature

_MAX_VIF = 1e6


@dataclass(frozen=True)
class FeatureStatistics:
    """The univariate statistics of one candidate.

    Attributes:
        feature: Its prebins and bin rules.
        counts: The counts by prebin.
        univariate_binning: Its optimal bins, ignoring the other features.
        woe: The weight of evidence of those bins, by prebin.
        ranks: The centred rank of each range; 0 for categories, special codes and missing values.
        table_row: Its initial row of the selection table.
    """

    feature: PrebinnedFeature
    counts: EventCounts
    univariate_binning: CoarseBinning
    woe: Array
    ranks: Array
    table_row: Candidate

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def penalized_chi_squared(self) -> float:
        return round_significant((self.table_row.chi2 or 0) - self.bic_penalty, 8)

    @property
    def bic_penalty(self) -> float:
        """The penalty for each category beyond two: many small categories overfit the weights of evidence."""
        parameter_count = 0 if self.feature.is_numeric else max(self.feature.binning.ordinary_count - 2, 0)
        return float(parameter_count * np.log1p(self.counts.loans.sum()))

    @property
    def direction(self) -> str:
        """The trend of the default rate as the feature increases: "rising", "falling" or "flat"."""
        trend = self.compute_trend(self.counts.events / np.maximum(self.counts.loans, 1e-300))
        if trend == 0:
            return "flat"
        return "rising" if trend > 0 else "falling"

    def compute_trend(self, effect: Array) -> float:
        """Return the covariance of `effect`, given by prebin, with the feature's rank."""
        return round(float(np.average(effect * self.ranks, weights=self.counts.loans)), 12)

    def is_contradicted_by(self, effect: Array) -> bool:
        """Return whether the fitted log-odds `effect` opposes the feature's observed default rates."""
        centred = effect - np.average(effect, weights=self.counts.loans)
        return bool(np.average(centred * self.woe, weights=self.counts.loans) > 1e-12)

    def compute_target_correlation(self) -> float:
        """Return the correlation of the weight of evidence with default."""
        loans, defaults = self.counts
        rate = defaults.sum() / loans.sum()
        centred = self.woe - np.average(self.woe, weights=loans)
        norm = np.sqrt(loans @ centred**2 * loans.sum() * rate * (1 - rate))
        return round(float(defaults @ centred / norm), 12) if norm > 1e-9 else 0.0


class CandidateStatistics(list[FeatureStatistics]):
    """The statistics of all candidates, by index. None depends on the holdout.

    Attributes:
        rows: The training loans.
        woe_correlation: The correlations between the candidates' weights of evidence.
        rank_correlation: The correlations between their ranks.
        target_correlation: The correlation of each weight of evidence with default.
    """

    def __init__(self, dataset: BinnedDataset, sample: TrainingSample) -> None:
        super().__init__(_measure_feature(dataset, index, sample) for index in range(len(dataset.features)))
        self.rows = dataset.rows
        self.woe_correlation = self._compute_correlations([candidate.woe for candidate in self])
        self.rank_correlation = self._compute_correlations([candidate.ranks for candidate in self])
        self.target_correlation = np.array([candidate.compute_target_correlation() for candidate in self])

    def get_index(self, name: str) -> int:
        """Return the index of a candidate that `[pd]` names.

        Raises:
            ProjectError: If `name` is not a candidate.
        """
        names = [candidate.name for candidate in self]
        match = find_name(name, names)
        if match is None:
            hint = suggest_closest(name, names)
            raise ProjectError(f"[pd] has a setting for {name!r}, which is not a candidate.{hint}")
        return names.index(match)

    def fit_regression(self, indexes: Sequence[int], rows: BinnedRows | None = None) -> LogisticFit:
        """Regress default on the weights of evidence of `indexes`, over `rows` or else all training loans."""
        return fit_logistic((rows or self.rows).select_features(indexes), [self[index].woe for index in indexes])

    def compute_vifs(self, indexes: Sequence[int]) -> dict[int, float]:
        """Return the variance inflation factor of each weight of evidence among `indexes`."""
        vifs = discrimination.compute_vif(self.woe_correlation[np.ix_(indexes, indexes)])
        return {index: round_significant(min(vif, _MAX_VIF), 6) for index, vif in zip(indexes, vifs, strict=True)}

    def compute_marginal_gains(self, indexes: list[int]) -> dict[int, float]:
        """Return the chi-squared that each of `indexes` adds to the others in a linear model, minus its penalty."""
        inverse = np.linalg.inv(self.woe_correlation[np.ix_(indexes, indexes)] + 1e-6 * np.eye(len(indexes)))
        gains = self[0].counts.loans.sum() * (inverse @ self.target_correlation[indexes]) ** 2 / np.diag(inverse)
        return {index: round(gain - self[index].bic_penalty, 2) for index, gain in zip(indexes, gains, strict=True)}

    def _compute_correlations(self, values: list[Array]) -> Array:
        sample = self.rows.sample
        tables = []
        for codes, table in zip(sample.codes, values, strict=True):
            is_observed = np.bincount(codes, minlength=len(table)) > 0
            # A feature that is constant in the sample is zeroed, or rounding error would give it correlations.
            tables.append(table if np.ptp(table[is_observed]) > 0 else table * 0)
        total_weight = sample.weight.sum()
        moments = np.zeros((len(self) + 1, len(self) + 1))
        for batch in split_batch(sample):
            matrix = build_design_matrix(batch, tables)
            matrix *= np.sqrt(batch.weight / total_weight)
            moments += matrix @ matrix.T
        covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        return np.round(discrimination.to_correlations(covariance), 10)


def _measure_feature(dataset: BinnedDataset, index: int, sample: TrainingSample) -> FeatureStatistics:
    feature, prebin_counts = dataset.features[index], dataset.counts[index]
    coarse = merge_by_default_rate(feature, prebin_counts)
    counts = coarse.counts
    woe = coarse.compute_woe()
    prebin_woe = coarse.expand_to_prebins(woe)
    ranks = np.zeros(len(prebin_counts.loans))
    if feature.is_numeric:
        loans = prebin_counts.loans[: feature.range_count]
        ranks[: len(loans)] = (np.cumsum(loans) - loans / 2) / max(loans.sum(), 1e-300) - 0.5
        values = sample.numbers[feature.name]
        ordinary_values = np.where(np.isin(values, feature.binning.special), np.nan, values)
        f_statistic = discrimination.compute_anova_f(ordinary_values, sample.target, sample.weight)
    else:
        batch = dataset.rows.sample
        f_statistic = discrimination.compute_anova_f(prebin_woe[batch.codes[index]], batch.target, batch.weight)
    table_row = Candidate(
        name=feature.name,
        kept=True,
        reason="passed every test",
        iv=_round_statistic(discrimination.compute_information_values(counts).sum()),
        chi2=_round_statistic(discrimination.compute_chi_squared(counts)),
        f=_round_statistic(f_statistic),
        auc=_round_statistic(discrimination.compute_auc(counts.select_bins(np.argsort(woe)))),
        missing=_round_statistic(counts.loans[coarse.binning.missing_index] / counts.loans.sum()),
    )
    return FeatureStatistics(feature, prebin_counts, coarse, prebin_woe, ranks, table_row)


def _round_statistic(value: float) -> float:
    return round_significant(round(float(value), 11), 8)
