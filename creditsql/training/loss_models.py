"""Fits the LGD and EAD regressions on the defaulted training loans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from creditsql.config.losses import EadSettings
from creditsql.config.pd import BinRules
from creditsql.datasets.sample import draw_sample
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import Target
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError
from creditsql.features.binning import NumericBinning
from creditsql.features.feature import Feature
from creditsql.models.loss import LossBin, LossFeature, LossRegression, RecoveryModel
from creditsql.schema.names import find_name
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts, count_by_sum
from creditsql.stats.calibration import solve_intercept, solve_monotone
from creditsql.stats.curves import GlmFamily
from creditsql.stats.elimination import WaldTest
from creditsql.stats.rare_values import MIN_SHARED_LOANS
from creditsql.stats.rounding import round_significant, to_count
from creditsql.training.additive_fit import prune_features
from creditsql.training.binned_dataset import BinnedDataset
from creditsql.training.coarse_binning import CoarseBinning, fill_empty_bins, merge_curve, merge_equal_bins
from creditsql.training.prebin_assignment import assign_prebins
from creditsql.training.prebinning import PrebinnedFeature, prebin_features

_MAX_P_VALUE = 0.01  # stricter than for PD: defaults are few, and losses are noisy
_MIN_BIN_LOANS = 20  # losses are skewed, so one outlier often dominates the mean of fewer loans
_MIN_BIN_SHARE = 0.02
_BIN_RULES = BinRules(max_bins=6, trend="auto")
_MAX_PREBIN_CUTS = 200
_MIN_RETAINED_VARIANCE = 0.9  # of a curve, for the scorecard's cuts to replace its own


class _TargetTotals(NamedTuple):
    """The row of `target_totals.sql`. All but `default_count` cover the loans that have a finite target."""

    default_count: int
    loan_count: int
    loan_weight: float
    target_weight: float
    target_sum: float
    target_range: float

    @property
    def mean(self) -> float:
        return self.target_sum / self.target_weight


@dataclass(frozen=True)
class LossFitter:
    """Fits the regressions of one model.

    Attributes:
        training: The loans.
        scorecard_features: The features of the scorecard, if there is one, whose cuts are reused where possible.
        population: The numeric columns that are already fetched for all training loans.
        diagnostics: Receives the size of each sample.
    """

    training: TrainingData
    scorecard_features: Sequence[Feature[Any]]
    population: Mapping[str, Array]
    diagnostics: DiagnosticLog

    def fit_recovery(self, recovered: str, ead: EadSettings, names: list[str]) -> RecoveryModel:
        """Fit the probability of a nonzero recovery, and the recovery rate given one.

        Args:
            recovered: The SQL for the amount recovered.
            ead: Gives the exposure at default.
            names: The candidate features.

        Raises:
            DataError: If no defaulted loan has both amounts.
        """
        expressions = {"recovered": recovered, "at_default": ead.at_default or ead.amount or ead.given or ""}
        probability_target, rate_target = Target("recovery_chance", expressions), Target("recovery_rate", expressions)
        totals = self._fetch_totals(probability_target)
        self._check_sample(totals, "LGD", "an unfinished workout, or no exposure at default")
        if totals.mean == 0:
            zero_rate = LossRegression(intercept=0, decimals=4, features=(), loans=totals.loan_count, mean=0)
            return RecoveryModel(rate=zero_rate)
        probability = None
        if totals.target_range:
            probability = self._fit_regression(probability_target, "logistic", names, totals)
        rate = self._fit_regression(rate_target, "linear", names, self._fetch_totals(rate_target), max_prediction=1)
        return RecoveryModel(chance=probability, rate=rate)

    def fit_ccf(self, ead: EadSettings, names: list[str]) -> LossRegression:
        """Fit the credit conversion factor on the candidate features `names`.

        Raises:
            DataError: If no defaulted loan has the amounts that define it.
        """
        expressions = {"at_default": ead.at_default, "drawn": ead.amount, "credit_limit": ead.limit}
        target = Target("ccf", {name: expression for name, expression in expressions.items() if expression})
        totals = self._fetch_totals(target)
        self._check_sample(totals, "EAD", f"a missing amount, or {'no undrawn limit' if ead.limit else 'nothing lent'}")
        target = replace(target, mean_undrawn=round_significant(totals.target_weight / totals.loan_weight))
        return self._fit_regression(target, "linear", names, totals)

    def _fetch_totals(self, target: Target) -> _TargetTotals:
        sql = self.training.create_query().render_template("training/target_totals.sql", target)
        return _TargetTotals(*self.training.engine.run_query(sql)[0])

    def _check_sample(self, totals: _TargetTotals, component: str, exclusion_reason: str) -> None:
        if not totals.loan_count:
            raise DataError(
                f"{component} cannot be fitted: each of the {totals.default_count:,} defaulted training loans has "
                f"{exclusion_reason}. Check the expressions, or set `given`."
            )
        message = f"{component} is fitted on {totals.loan_count:,} defaulted loans"
        if excluded_count := totals.default_count - totals.loan_count:
            message += f"; {excluded_count:,} left out for {exclusion_reason}"
        self.diagnostics.add_info("loss_sample", message)

    def _fit_regression(
        self, target: Target, family: GlmFamily, names: list[str], totals: _TargetTotals, max_prediction: float = np.inf
    ) -> LossRegression:
        is_logistic = family == "logistic"
        constant = LossRegression(
            intercept=round_significant(logit(totals.mean) if is_logistic else totals.mean),
            decimals=3 if is_logistic else 4,
            features=(),
            loans=to_count(totals.loan_weight),
            mean=round_significant(totals.mean),
        )
        if not names or totals.loan_count < 2 * _MIN_BIN_LOANS or totals.target_range < 1e-9:
            return constant
        dataset = self._prebin_loans(target, names, totals.loan_count)
        pruned = prune_features(dataset, family, _find_insignificant_feature)
        if pruned.curves is None:
            return constant

        scale = 10**constant.decimals  # coefficients are integer multiples of 1 / scale
        features, prebin_values = [], []
        curves = zip(pruned.kept_indexes, pruned.curves.values, pruned.curves.information, strict=True)
        for index, curve, information in curves:
            feature, counts = dataset.features[index], dataset.counts[index]
            coarse, values = self._merge_curve(feature, counts, curve, information)
            values = fill_empty_bins(np.rint(values * scale), coarse.counts)
            coarse, values = merge_equal_bins(feature, coarse, values, counts)
            if np.ptp(values) <= 1:  # the merged curve is flat
                values = np.zeros_like(values)
            else:
                row_counts = _count_rows(dataset, index, coarse)
                features.append(_build_loss_feature(coarse, row_counts, values / scale, pruned.tests[index]))
            prebin_values.append(coarse.expand_to_prebins(values))

        sums, sum_counts = count_by_sum(dataset.rows.select_features(pruned.kept_indexes), prebin_values)
        if is_logistic:
            intercept = solve_intercept(sums / scale, sum_counts.loans, totals.mean)
        else:
            intercept = _solve_clipped_intercept(sums / scale, sum_counts.loans, totals.mean, max_prediction)
        return constant.replace(intercept=round(intercept, 9), features=tuple(features))

    def _prebin_loans(self, target: Target, names: list[str], loan_count: int) -> BinnedDataset:
        sample = draw_sample(self.training, target, names, loan_count)
        pd_rules = self.training.settings.pd.bins
        min_share = _MIN_BIN_LOANS / loan_count
        default_rules = _BIN_RULES.replace(min_bin_share=max(min_share, _MIN_BIN_SHARE))
        rules = {}
        for name in names:
            match = find_name(name, pd_rules)
            rules[name] = default_rules.replace(special=pd_rules[match].special) if match else default_rules
        prebinned = prebin_features(self.training, target, sample, rules, self.population)
        features = list(map(self._add_scorecard_cuts, prebinned))
        rows, _ = assign_prebins(self.training, target, features, sample.hash_threshold)
        dataset = BinnedDataset.from_rows(features, rows)
        return replace(dataset, min_special_loans=min_share * dataset.total_weight)

    def _get_scorecard_cuts(self, name: str) -> tuple[float, ...] | None:
        for feature in self.scorecard_features:
            if feature.name == name and isinstance(feature.binning, NumericBinning):
                return feature.binning.cuts
        return None

    def _add_scorecard_cuts(self, feature: PrebinnedFeature) -> PrebinnedFeature:
        scorecard_cuts = self._get_scorecard_cuts(feature.name)
        if not scorecard_cuts or not isinstance(feature.binning, NumericBinning):
            return feature
        cuts = tuple(sorted({*feature.binning.cuts, *scorecard_cuts}))
        if len(cuts) >= _MAX_PREBIN_CUTS:
            return feature
        return replace(feature, binning=feature.binning.replace(cuts=cuts))

    def _merge_curve(
        self, feature: PrebinnedFeature, counts: EventCounts, curve: Array, information: Array
    ) -> tuple[CoarseBinning, Array]:
        """Use the scorecard's cuts if they fit nearly as well: there is less to review, and the CASE is shorter."""

        def compute_variance(coarse: CoarseBinning, values: Array) -> float:
            return float(information @ coarse.expand_to_prebins(values) ** 2)

        unrestricted = merge_curve(feature, counts, curve, information)
        scorecard_cuts = self._get_scorecard_cuts(feature.name)
        if scorecard_cuts is None:
            return unrestricted
        restricted = merge_curve(feature, counts, curve, information, allowed_cuts=scorecard_cuts)
        if compute_variance(*restricted) >= _MIN_RETAINED_VARIANCE * compute_variance(*unrestricted):
            return restricted
        return unrestricted


def _find_insignificant_feature(tests: dict[int, WaldTest]) -> int | None:
    weakest = max(reversed(tests), key=lambda index: tests[index].p_value)
    return weakest if tests[weakest].p_value > _MAX_P_VALUE else None


def _solve_clipped_intercept(sums: Array, loans: Array, mean: float, max_prediction: float) -> float:
    """Return the intercept at which the mean prediction, clipped to [0, `max_prediction`], equals `mean`."""

    def compute_mean_prediction(intercept: float) -> float:
        return float(np.average(np.clip(sums + intercept, 0, max_prediction), weights=loans))

    bound = abs(mean) + np.abs(sums).max() + 1
    return solve_monotone(compute_mean_prediction, mean, -bound, bound)


def _count_rows(dataset: BinnedDataset, feature_index: int, coarse: CoarseBinning) -> Array:
    """Return the unweighted number of loans in each bin of `coarse`."""
    row_counts = np.zeros(coarse.binning.size, dtype=int)
    for batch in dataset.rows:
        row_counts += np.bincount(coarse.bin_of_prebin[batch.codes[feature_index]], minlength=len(row_counts))
    return row_counts


def _build_loss_feature(coarse: CoarseBinning, row_counts: Array, coefficients: Array, test: WaldTest) -> LossFeature:
    rows = zip(coarse.binning.labels, *coarse.counts, row_counts, coefficients, strict=True)
    bins = tuple(
        LossBin(
            bin=label,
            loans=to_count(round(loans, 6)),
            coefficient=float(coefficient) + 0.0,  # turns -0.0 into 0.0
            mean=round_significant(target_sum / loans, 6) if loans and row_count >= MIN_SHARED_LOANS else None,
        )
        for label, loans, target_sum, row_count, coefficient in rows
    )
    return LossFeature(name=coarse.name, binning=coarse.binning, bins=bins, p_value=round_significant(test.p_value, 3))
