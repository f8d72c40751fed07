"""The training loans as prebin indexes, with the counts of each prebin."""

from dataclasses import dataclass, replace

from creditsql.config.pd import BinRules
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.errors import DataError, ProjectError
from creditsql.schema.data_type import is_categorical
from creditsql.stats.binned_rows import BinnedRows, EventCounts, count_by_bin
from creditsql.training.candidates import SINGLE_CLASS_MESSAGE, CandidateSet
from creditsql.training.prebin_assignment import assign_prebins
from creditsql.training.prebinning import PrebinnedFeature, prebin_features

DEFAULT_MIN_BIN_SHARE = 0.05


@dataclass(frozen=True)
class BinnedDataset:
    """Prebinned loans.

    Attributes:
        features: The prebins and bin rules of each feature.
        rows: The loans.
        counts: The counts by prebin of each feature.
        min_special_loans: The loans that missing values or a special code need to get their own coefficient.
    """

    features: list[PrebinnedFeature]
    rows: BinnedRows
    counts: list[EventCounts]
    min_special_loans: float = 0

    @classmethod
    def from_rows(cls, features: list[PrebinnedFeature], rows: BinnedRows) -> BinnedDataset:
        return cls(features, rows, count_by_bin(rows))

    @property
    def total_weight(self) -> float:
        return float(self.counts[0].loans.sum())

    @property
    def event_rate(self) -> float:
        return self.counts[0].event_rate

    def select_features(self, indexes: list[int]) -> BinnedDataset:
        return replace(
            self,
            features=[self.features[index] for index in indexes],
            rows=self.rows.select_features(indexes),
            counts=[self.counts[index] for index in indexes],
        )

    def with_default_bin_share(self, min_bin_share: float) -> BinnedDataset:
        """Return a copy in which each feature without a `min_bin_share` has this one."""
        features = []
        for feature in self.features:
            if feature.rules.min_bin_share is None:
                features.append(replace(feature, rules=feature.rules.replace(min_bin_share=min_bin_share)))
            else:
                features.append(feature)
        return replace(self, features=features)


def prebin_candidates(training: TrainingData, candidates: CandidateSet) -> tuple[BinnedDataset, BinnedRows]:
    """Prebin the candidates of the PD under the rules in `[pd]`.

    Returns:
        The training loans and the holdout.

    Raises:
        DataError: If there is no candidate, or the training loans have only one class.
        ProjectError: If `[pd.bins]` does not match the candidates.
    """
    candidates.require_nonempty()
    rules = _resolve_bin_rules(training, candidates.names)
    features = prebin_features(training, DEFAULT_TARGET, candidates.sample, rules)
    rows, holdout = assign_prebins(training, DEFAULT_TARGET, features, candidates.sample.hash_threshold)
    dataset = BinnedDataset.from_rows(features, rows)
    if not (dataset.total_weight and 0 < dataset.event_rate < 1):
        raise DataError(SINGLE_CLASS_MESSAGE)
    return dataset, holdout


def _resolve_bin_rules(training: TrainingData, names: list[str]) -> dict[str, BinRules]:
    settings = training.settings.pd
    overrides = {training.resolve_column(name): rules for name, rules in settings.bins.items()}
    for name, rules in overrides.items():
        if name not in names:
            raise ProjectError(f"[pd.bins] has settings for {name!r}, which is not a candidate. Add it to `features`.")
        if rules.trend and is_categorical(training.columns.get_type(name)):
            raise ProjectError(f"{name!r} is categorical, so it has no `trend`. Set its `groups` instead.")
    defaults = BinRules(max_bins=settings.max_bins, min_bin_share=settings.min_bin_share, trend=settings.trend)
    return {name: defaults.replace(**overrides.get(name, BinRules()).model_dump(exclude_none=True)) for name in names}
