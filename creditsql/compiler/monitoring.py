"""The training bins against which the loans of each date are counted."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from math import floor
from typing import Any, Literal, NamedTuple

from creditsql.compiler.scoring_query import build_monitored_bins
from creditsql.features.binning import Binning, NumericBinning
from creditsql.features.feature import Feature
from creditsql.models.scoring_spec import ScoringSpec

_SCORE_BAND_COUNT = 10

BinCategory = Literal["ordinary", "missing", "unseen"]


class TrainingBin(NamedTuple):
    """The bin of one model that a stored bin number maps to. The fields are the columns of a table in SQL."""

    feature_number: int
    stored_bin: int
    model: str
    feature: str
    bin_number: int
    bin: str
    bin_kind: BinCategory
    training_loans: float


@dataclass(frozen=True)
class Monitoring:
    """What the drift queries count.

    Attributes:
        feature_count: The number of stored columns `bin_number_0`, `bin_number_1`... The score is the next feature.
        score_bands: The deciles of the training scores, if the model has any.
        bins: The training bins of the features and of the score.
    """

    feature_count: int
    score_bands: NumericBinning | None
    bins: list[TrainingBin]

    @property
    def monitored_count(self) -> int:
        """The number of features, including the score."""
        return self.feature_count + 1 if self.score_bands else self.feature_count


def build_monitoring(spec: ScoringSpec) -> Monitoring:
    stored_binnings = build_monitored_bins(spec)
    bins = []
    for feature in spec.pd_features:
        bins += _list_feature_bins("pd", feature, stored_binnings)
    for name, regression in spec.regressions.items():
        for feature in regression.features:
            # Of an LGD or EAD model, only the fallbacks are counted: the bins without training loans.
            feature_bins = _list_feature_bins(name, feature, stored_binnings)
            bins += [training_bin for training_bin in feature_bins if not training_bin.training_loans]
    score_bands = _build_score_bands(spec)
    if score_bands:
        bins += _list_score_bins(spec, score_bands, len(stored_binnings))
    return Monitoring(len(stored_binnings), score_bands, bins)


def _list_feature_bins(model: str, feature: Feature[Any], stored_binnings: dict[str, Binning]) -> list[TrainingBin]:
    feature_index = list(stored_binnings).index(feature.name)
    name = "input_score" if feature.name == "score" else feature.name
    bin_indexes = feature.binning.map_finer_bins(stored_binnings[feature.name])  # type: ignore[arg-type]
    bins = []
    for stored_bin, bin_index in enumerate(bin_indexes):
        label, loan_count = feature.bins[bin_index].bin, feature.bins[bin_index].loans
        category = _classify_bin(feature.binning, bin_index)
        bins.append(TrainingBin(feature_index, stored_bin, model, name, bin_index, label, category, loan_count))
    return bins


def _classify_bin(binning: Binning, bin_index: int) -> BinCategory:
    if bin_index < binning.missing_index:
        return "ordinary"
    return "missing" if bin_index == binning.missing_index else "unseen"


def _build_score_bands(spec: ScoringSpec) -> NumericBinning | None:
    """Return the deciles of the training scores, as nearly as integer scores allow."""
    score_counts = sorted(spec.score_counts)
    loan_counts = [loan_count for _, loan_count, _ in score_counts]
    total = sum(loan_counts)
    if not total:
        return None
    deciles = [floor(_SCORE_BAND_COUNT * count_below / total) for count_below in accumulate(loan_counts, initial=0)]
    cuts = []
    for index in range(1, len(score_counts)):
        if deciles[index - 1] < deciles[index] < _SCORE_BAND_COUNT:
            cuts.append(float(score_counts[index][0]))
    return NumericBinning(cuts=tuple(cuts))


def _list_score_bins(spec: ScoringSpec, bands: NumericBinning, feature_index: int) -> list[TrainingBin]:
    loan_counts = [0.0] * bands.size
    for score, loan_count, _ in spec.score_counts:
        loan_counts[bisect_right(bands.cuts, score)] += loan_count
    return [
        TrainingBin(feature_index, band, "score", "score", band, label, "ordinary", loan_counts[band])
        for band, label in enumerate(bands.labels)
    ]
