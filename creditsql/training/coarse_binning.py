"""Merges a feature's prebins into the coarse bins of the scorecard, under the feature's bin rules."""

from dataclasses import dataclass, replace

import numpy as np

from creditsql.features.binning import Binning, CategoricalBinning, NumericBinning
from creditsql.features.feature import CountedBin, Feature
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_chi_squared, compute_woe
from creditsql.stats.partition import PartitionCells, PartitionConstraints, find_best_partition
from creditsql.stats.rare_values import MIN_UNSEEN_WEIGHT
from creditsql.stats.rounding import to_count
from creditsql.training.prebinning import PrebinnedFeature

_MIN_BIN_GAIN = 0.05  # in deviance, on the smoothed curve
_MIN_PURE_BIN_GAIN = 20  # in chi-squared


@dataclass(frozen=True)
class CoarseBinning:
    """A feature's merged bins.

    Attributes:
        name: The feature's name.
        binning: The coarse bins.
        bin_of_prebin: The coarse bin of each prebin.
        counts: The counts by coarse bin.
    """

    name: str
    binning: Binning
    bin_of_prebin: Array
    counts: EventCounts

    @classmethod
    def from_prebins(cls, name: str, binning: Binning, bin_of_prebin: list[int], counts: EventCounts) -> CoarseBinning:
        return cls(name, binning, np.array(bin_of_prebin), counts.merge_bins(bin_of_prebin, binning.size))

    def to_feature(self) -> Feature[CountedBin]:
        bins = tuple(
            CountedBin(bin=label, loans=to_count(loans), defaults=to_count(defaults))
            for label, loans, defaults in zip(self.binning.labels, *self.counts, strict=True)
        )
        return Feature[CountedBin](name=self.name, binning=self.binning, bins=bins)

    def compute_woe(self) -> Array:
        """Return each bin's weight of evidence. That of Unseen is 0 if it has less than `MIN_UNSEEN_WEIGHT`."""
        woe = compute_woe(self.counts)
        if isinstance(self.binning, CategoricalBinning) and self.counts.loans[-1] < MIN_UNSEEN_WEIGHT:
            woe[self.binning.unseen_index] = 0
        return woe

    def expand_to_prebins(self, values: Array) -> Array:
        """Convert `values` by coarse bin to values by prebin."""
        return np.asarray(values[self.bin_of_prebin])


def merge_by_default_rate(feature: PrebinnedFeature, counts: EventCounts) -> CoarseBinning:
    """Return the bins of maximum univariate likelihood.

    Each bin has both classes, unless that loses most of the feature's chi-squared, as for a flag with no defaults.
    """
    mergeable = _list_mergeable_prebins(feature, counts.events / np.maximum(counts.loans, 1e-300))
    cell_counts = counts.select_bins(mergeable)
    cells = PartitionCells("likelihood", cell_counts, cell_counts.loans)
    constraints = _build_constraints(feature, counts)

    def find_binning(*, requires_both_classes: bool) -> CoarseBinning:
        class_constraints = replace(constraints, requires_both_classes=requires_both_classes)
        bins = _partition_cells(cells, class_constraints, _get_trend(feature))
        return _merge_prebins(feature, counts, mergeable, bins)

    mixed = find_binning(requires_both_classes=True)
    is_pure = (cell_counts.events == 0) | (cell_counts.events == cell_counts.loans)
    if cell_counts.loans[is_pure].sum() <= constraints.min_loans:
        return mixed
    unrestricted = find_binning(requires_both_classes=False)
    if compute_chi_squared(unrestricted.counts) > 2 * compute_chi_squared(mixed.counts) + _MIN_PURE_BIN_GAIN:
        return unrestricted
    return mixed


def merge_curve(
    feature: PrebinnedFeature,
    counts: EventCounts,
    curve: Array,
    information: Array,
    allowed_cuts: tuple[float, ...] | None = None,
) -> tuple[CoarseBinning, Array]:
    """Find the bins that approximate a fitted curve with the minimum weighted squared error.

    Args:
        feature: The prebins and bin rules.
        counts: The counts by prebin.
        curve: The fitted value of each prebin.
        information: The weight of each prebin's value.
        allowed_cuts: If given, the only cuts that a numeric feature without a monotone trend may keep.

    Returns:
        The bins, and the curve's weighted mean in each.
    """
    trend, mergeable = _get_trend(feature), _list_mergeable_prebins(feature, curve)
    observed = counts.select_bins(mergeable)
    cell_of_prebin = np.arange(len(mergeable))
    if allowed_cuts is not None and isinstance(feature.binning, NumericBinning):
        cell_of_prebin = np.cumsum([False, *(cut in allowed_cuts for cut in feature.binning.cuts)])
    if trend in ("rising", "falling"):  # the observed default rates must follow it too, not only the points
        constraints = PartitionConstraints(len(mergeable), bin_cost=1e-12)
        cell_of_prebin = _partition_cells(PartitionCells("squares", observed, observed.loans), constraints, trend)

    weighted_curve = EventCounts(information, information * curve)
    cell_count = int(cell_of_prebin[-1]) + 1 if len(mergeable) else 0
    cell_sums = weighted_curve.select_bins(mergeable).merge_bins(cell_of_prebin, cell_count)
    cells = PartitionCells("squares", cell_sums, np.bincount(cell_of_prebin, observed.loans))
    constraints = replace(_build_constraints(feature, counts), bin_cost=_MIN_BIN_GAIN)
    coarse = _merge_prebins(feature, counts, mergeable, _partition_cells(cells, constraints, trend)[cell_of_prebin])

    sums = weighted_curve.merge_bins(coarse.bin_of_prebin, coarse.binning.size)
    if feature.rules.cuts is not None and trend not in ("auto", "free"):
        _tie_trend_violations(sums, coarse.binning.ordinary_count, trend)
    return coarse, sums.events / np.maximum(sums.loans, 1e-300)


def merge_equal_bins(
    feature: PrebinnedFeature, coarse: CoarseBinning, values: Array, counts: EventCounts
) -> tuple[CoarseBinning, Array]:
    """Merge adjacent bins whose `values` are equal after rounding, and return the new bins and their values."""
    prebin_values = coarse.expand_to_prebins(values)
    mergeable = _list_mergeable_prebins(feature, prebin_values)
    starts_bin = np.diff(prebin_values[mergeable], prepend=prebin_values[mergeable[:1]]) != 0
    merged = _merge_prebins(feature, counts, mergeable, np.cumsum(starts_bin))
    merged_values = np.zeros(merged.binning.size)
    merged_values[merged.bin_of_prebin] = prebin_values
    return merged, merged_values


def fill_empty_bins(values: Array, counts: EventCounts, decimals: int = 0) -> Array:
    """Give each bin without loans the mean of `values` over all loans, rounded to `decimals`."""
    return np.where(counts.loans > 0, values, np.round(np.average(values, weights=counts.loans), decimals))


def _get_trend(feature: PrebinnedFeature) -> str:
    return (feature.rules.trend or "auto") if feature.is_numeric else "free"


def _build_constraints(feature: PrebinnedFeature, counts: EventCounts) -> PartitionConstraints:
    rules = feature.rules
    bin_count = max((rules.max_bins or 1) - len(rules.groups or ()), 1)
    return PartitionConstraints(bin_count, min_loans=(rules.min_bin_share or 0) * counts.loans.sum())


def _list_mergeable_prebins(feature: PrebinnedFeature, risk: Array) -> Array:
    """Return the indexes of the prebins that may merge: ranges in their order, categories by increasing `risk`."""
    ordinary_count = feature.binning.ordinary_count
    if feature.is_numeric:
        return np.arange(0 if feature.rules.is_manual else ordinary_count)
    manual_count = len(feature.rules.groups or ())
    return manual_count + np.argsort(np.round(risk[manual_count:ordinary_count], 9), kind="stable")


def _partition_cells(cells: PartitionCells, constraints: PartitionConstraints, trend: str) -> Array:
    """Return the bin of each cell, or a single bin if no partition satisfies the constraints."""
    partition = find_best_partition(cells, constraints, trend) if len(cells.loans) > 1 else None
    return partition.bin_of_cell if partition else np.zeros(len(cells.loans), dtype=int)


def _tie_trend_violations(sums: EventCounts, range_count: int, trend: str) -> None:
    """Pool `sums` in place over the ranges that violate `trend`. Manual bins cannot merge, so they share a value."""
    range_sums = sums.select_bins(slice(range_count))
    cells = PartitionCells("squares", range_sums, range_sums.loans)
    groups = _partition_cells(cells, PartitionConstraints(range_count), trend)
    pooled = range_sums.merge_bins(groups, range_count).select_bins(groups)
    sums.loans[:range_count], sums.events[:range_count] = pooled


def _merge_prebins(feature: PrebinnedFeature, counts: EventCounts, mergeable: Array, bins: Array) -> CoarseBinning:
    """Put each prebin of `mergeable` in the corresponding entry of `bins`."""
    prebins = feature.binning
    if isinstance(prebins, NumericBinning):
        cuts = [prebins.cuts[index] for index in np.flatnonzero(np.diff(bins))] if len(mergeable) else prebins.cuts
        ranges = NumericBinning(cuts=tuple(cuts), special=prebins.special)
        return CoarseBinning.from_prebins(feature.name, ranges, ranges.map_finer_bins(prebins), counts)
    groups = list(prebins.groups[: prebins.ordinary_count - len(mergeable)])
    for bin_index in np.unique(bins):
        members = [category for index in mergeable[bins == bin_index] for category in prebins.groups[index]]
        groups.append(tuple(sorted(members)))
    categories = CategoricalBinning(groups=tuple(groups), special=prebins.special)
    return CoarseBinning.from_prebins(feature.name, categories, categories.map_finer_bins(prebins), counts)
