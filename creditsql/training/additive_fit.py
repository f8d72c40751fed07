"""Fits additive models, which sum one value for each feature's bin: by smoothed curves, or by regression on WoE."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import BinnedRows, EventCounts
from creditsql.stats.curves import Curves, GlmFamily, WarmStart, fit_curves
from creditsql.stats.elimination import Elimination, WaldTest
from creditsql.stats.logistic import LogisticFit, fit_logistic
from creditsql.stats.smoothing_prior import BinLayout
from creditsql.training.binned_dataset import BinnedDataset
from creditsql.training.coarse_binning import CoarseBinning, merge_by_default_rate, merge_curve
from creditsql.training.prebinning import PrebinnedFeature

_MAX_UNSCREENED_FEATURES = 30  # the cost of the joint fit is cubic in the number of features

# Given the test of each remaining feature by index, returns the index to drop, or None to stop.
DropRule = Callable[[dict[int, WaldTest]], int | None]


@dataclass(frozen=True)
class AdditiveFit:
    """A fitted additive model.

    Attributes:
        binnings: The coarse bins of each feature.
        values: Each feature's contribution to the log-odds, by coarse bin.
        intercept: The constant term.
        regression: The regression on weights of evidence, if the values come from one.
    """

    binnings: list[CoarseBinning]
    values: list[Array]
    intercept: float
    regression: LogisticFit | None = None

    def expand_to_prebins(self, values: list[Array]) -> list[Array]:
        """Convert each feature's `values` by coarse bin to values by prebin."""
        return list(map(CoarseBinning.expand_to_prebins, self.binnings, values, strict=True))


@dataclass(frozen=True)
class PruningResult:
    kept_indexes: list[int]
    tests: dict[int, WaldTest]  # for a dropped feature, its last test
    curves: Curves | None  # None if no feature is kept


def fit_dataset_curves(dataset: BinnedDataset, family: GlmFamily, start: WarmStart | None = None) -> Curves:
    """Fit the smoothed curves of all features of `dataset`."""
    layouts = [
        BinLayout(counts, feature.binning.ordinary_count, feature.is_numeric, dataset.min_special_loans)
        for feature, counts in zip(dataset.features, dataset.counts, strict=True)
    ]
    return fit_curves(dataset.rows, layouts, family, start)


def prune_features(
    dataset: BinnedDataset, family: GlmFamily, drop_rule: DropRule, indexes: list[int] | None = None
) -> PruningResult:
    """Fit the curves, drop features by backward elimination, and refit until none is dropped.

    Args:
        dataset: The loans.
        family: The link and loss function.
        drop_rule: Selects the next feature to drop.
        indexes: The features to start from. By default, the strongest by a univariate test.
    """
    kept = _screen_features(dataset) if indexes is None else list(indexes)
    start = None
    tests: dict[int, WaldTest] = {}
    while kept:
        curves = fit_dataset_curves(dataset.select_features(kept), family, start)
        elimination = Elimination(curves, kept)
        while remaining_tests := elimination.compute_tests():
            tests |= remaining_tests
            dropped_index = drop_rule(remaining_tests)
            if dropped_index is None:
                break
            elimination.remove_feature(dropped_index)
        if len(remaining_tests) == len(kept):
            return PruningResult(kept, tests, curves)
        start = curves.build_warm_start(elimination, [kept.index(index) for index in remaining_tests])
        kept = list(remaining_tests)
    return PruningResult([], tests, None)


def simplify_curves(dataset: BinnedDataset, curves: Curves) -> AdditiveFit:
    """Approximate each curve by coarse bins."""
    merged = list(map(merge_curve, dataset.features, dataset.counts, curves.values, curves.information, strict=True))
    return AdditiveFit([binning for binning, _ in merged], [values for _, values in merged], curves.intercept)


def fit_woe_regression(dataset: BinnedDataset, rows: BinnedRows) -> AdditiveFit:
    """Take the bins and WoE from `dataset`, and fit the coefficients on `rows`, which may be rebalanced."""
    binnings = list(map(merge_by_default_rate, dataset.features, dataset.counts, strict=True))
    woe = [binning.expand_to_prebins(binning.compute_woe()) for binning in binnings]
    return apply_slopes(binnings, fit_logistic(rows, woe))


def apply_slopes(binnings: list[CoarseBinning], regression: LogisticFit) -> AdditiveFit:
    """Multiply each feature's weights of evidence by its coefficient in `regression`."""
    values = [
        round(slope, 9) * binning.compute_woe()
        for slope, binning in zip(regression.coefficients[1:], binnings, strict=True)
    ]
    return AdditiveFit(binnings, values, float(regression.coefficients[0]), regression)


def _screen_features(dataset: BinnedDataset) -> list[int]:
    sample, mean = dataset.rows.sample, dataset.event_rate
    variance = max(float(np.average((sample.target - mean) ** 2, weights=sample.weight)), 1e-12)
    strengths = [
        _compute_univariate_strength(feature, counts, mean, variance)
        for feature, counts in zip(dataset.features, dataset.counts, strict=True)
    ]
    strongest_first = np.argsort(-np.round(strengths, 6), kind="stable")
    return sorted(strongest_first[:_MAX_UNSCREENED_FEATURES].tolist())


def _compute_univariate_strength(feature: PrebinnedFeature, counts: EventCounts, mean: float, variance: float) -> float:
    """Return the greater of the chi-squared by bin and by trend, each minus its AIC penalty."""
    residuals, is_observed = counts.events - mean * counts.loans, counts.loans > 0
    by_bin = np.sum(residuals[is_observed] ** 2 / counts.loans[is_observed]) / variance - 2 * (is_observed.sum() - 1)
    loans = counts.loans[: feature.range_count]
    ranks = np.cumsum(loans) - loans / 2 - loans.sum() / 2
    by_trend = (residuals[: len(ranks)] @ ranks) ** 2 / max(loans @ ranks**2, 1e-300) / variance - 2
    return float(max(by_bin, by_trend))
