"""Builds the features of an imported scorecard from their bins and points."""

from creditsql.features.binning import Binning
from creditsql.importers.points_table import PointsRow
from creditsql.models.scorecard.spec import ScorecardBin, ScorecardFeature
from creditsql.stats.rounding import to_count


def build_scorecard_feature(name: str, binning: Binning, rows: list[PointsRow]) -> ScorecardFeature:
    """Return a feature whose reference is its average points. `rows` has one entry for each bin of `binning`."""
    bins = [
        ScorecardBin(
            bin=label, points=normalize_points(row.points), loans=to_count(row.loans), defaults=to_count(row.defaults)
        )
        for label, row in zip(binning.labels, rows, strict=True)
    ]
    return with_average_reference(ScorecardFeature(name=name, binning=binning, bins=tuple(bins), reference=0))


def normalize_points(points: float) -> int | float:
    """Return `points` as an int if it has no fractional part."""
    return int(points) if float(points).is_integer() else float(points)


def with_average_reference(feature: ScorecardFeature) -> ScorecardFeature:
    """Return `feature` with its reference set to its mean points over the loans.

    If it has no loan counts, the mean is over its ordinary bins.
    """
    counted_bins = [entry for entry in feature.bins if entry.loans]
    if counted_bins:
        loan_count = sum(entry.loans for entry in counted_bins)
        mean_points = sum(entry.points * entry.loans for entry in counted_bins) / loan_count
    else:
        ordinary_bins = feature.bins[: feature.binning.ordinary_count or 1]
        mean_points = sum(entry.points for entry in ordinary_bins) / len(ordinary_bins)
    return feature.replace(reference=round(mean_points, 9))
