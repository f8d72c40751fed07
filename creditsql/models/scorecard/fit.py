"""Fits a scorecard: prebins, feature selection, coefficients, and then points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from creditsql.config.pd import PdSettings
from creditsql.datasets.training_data import TrainingData
from creditsql.diagnostics import DiagnosticLog, log_step
from creditsql.errors import DataError, ProjectError, suggest_closest
from creditsql.models.development import Candidate, Development
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scorecard.points import scale_scorecard
from creditsql.schema.names import find_name
from creditsql.stats.discrimination import SUSPICIOUS_AUC
from creditsql.stats.elimination import Elimination
from creditsql.stats.rounding import to_count
from creditsql.training.additive_fit import (
    AdditiveFit,
    apply_slopes,
    fit_dataset_curves,
    fit_woe_regression,
    prune_features,
    simplify_curves,
)
from creditsql.training.binned_dataset import DEFAULT_MIN_BIN_SHARE, BinnedDataset, prebin_candidates
from creditsql.training.feature_selection import FeatureSelector
from creditsql.training.feature_statistics import CandidateStatistics, FeatureStatistics
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.resampling import infer_rejects, rebalance_classes

_SMOOTHED_MIN_BIN_SHARE = 0.002  # smoothing regularizes a small bin
_MAX_LISTED_FEATURES = 20


@dataclass(frozen=True)
class _ScorecardMethod:
    """The steps in which the methods of this family differ.

    Attributes:
        fits_woe: Whether each feature has one coefficient on its weight of evidence.
        min_bin_share: The default of `min_bin_share`.
        select_and_fit: Runs backward elimination, and returns the fit of the remaining features.
        refit: Given a dataset and its rebalanced copy, fits the same features again.
    """

    fits_woe: bool
    min_bin_share: float
    select_and_fit: Callable[[BinnedDataset, FeatureSelector], AdditiveFit]
    refit: Callable[[BinnedDataset, BinnedDataset], AdditiveFit]


def fit_pd(model: FittedModel, context: PdFitContext) -> FittedModel:
    """Return `model` with a fitted `Scorecard`, its ratings, its training counts and the record of its fit.

    Raises:
        ProjectError: If a setting in `[pd]` does not match the columns.
        DataError: If selection leaves no feature, or the fit does not converge.
    """
    training, candidates, settings = context.training, context.candidates, context.settings
    method = _METHODS[settings.method]
    _check_reason_wording(training)
    with log_step("Binned the loans"):
        dataset, holdout = prebin_candidates(training, candidates)
    with log_step("Fitted PD"):
        statistics = CandidateStatistics(dataset.with_default_bin_share(DEFAULT_MIN_BIN_SHARE), candidates.sample)
        selector = FeatureSelector(settings, statistics, fits_woe=method.fits_woe)
        selector.screen_candidates()
        dataset = dataset.with_default_bin_share(method.min_bin_share)
        fit = method.select_and_fit(dataset, selector)
        selected = selector.active_features
        dataset, holdout = dataset.select_features(selected), holdout.select_features(selected)
        if context.rejects is not None:
            dataset = infer_rejects(dataset, fit, context.rejects, context)
        if context.rejects is not None or settings.rebalance:
            fit = _refit_resampled(dataset, method, settings)
        scaled = scale_scorecard(dataset, fit, training.settings)

    table = selector.build_table()
    _report_selection(table, context.diagnostics)
    _report_contrary_signs(fit, [statistics[index] for index in selected], context.diagnostics)
    dropped = [candidate for candidate, row in zip(statistics, table, strict=True) if not row.kept]
    development = Development(
        training=scaled.measure_performance(scaled.scores, scaled.counts),
        holdout=scaled.measure_performance(*scaled.count_by_score(holdout)) if training.roles.holdout else None,
        candidates=(*table, *candidates.build_excluded_rows()),
        binnings=tuple(candidate.univariate_binning.to_feature() for candidate in dropped),
        correlations=selector.build_heat_map(),
        combinations=tuple(selector.combinations),
    )
    score_counts = tuple(
        (int(score), to_count(loans), to_count(defaults))
        for score, loans, defaults in zip(scaled.scores, *scaled.counts, strict=True)
    )
    return model.replace(
        scorecard=scaled.scorecard, ratings=scaled.ratings, score_counts=score_counts, development=development
    )


def _check_reason_wording(training: TrainingData) -> None:
    column_names = [*training.columns.types, *training.settings.columns]
    for name in training.settings.pd.reasons.wording:
        if not find_name(name, column_names):
            hint = suggest_closest(name, column_names)
            raise ProjectError(f"[pd.reasons] has wording for {name!r}, which is not a column.{hint}")


def _select_by_curves(dataset: BinnedDataset, selector: FeatureSelector) -> AdditiveFit:
    curves = prune_features(dataset, "logistic", selector.drop_next_feature, selector.active_features).curves
    if curves is None:
        raise DataError("Selection left no feature.")
    return simplify_curves(dataset.select_features(selector.active_features), curves)


def _select_by_regression(_dataset: BinnedDataset, selector: FeatureSelector) -> AdditiveFit:
    """Refit after each drop. On a large dataset the deviance is nearly quadratic, so several drops share a refit."""
    statistics = selector.statistics
    while True:
        indexes = list(selector.active_features)
        regression = statistics.fit_regression(indexes)
        elimination = Elimination(regression.estimate, indexes)
        dropped_index = selector.drop_next_feature(elimination.compute_tests())
        while dropped_index is not None and statistics.rows.is_sampled:
            elimination.remove_feature(dropped_index)
            dropped_index = selector.drop_next_feature(elimination.compute_tests())
        if selector.active_features == indexes:
            return apply_slopes([statistics[index].univariate_binning for index in indexes], regression)


def _refit_curves(dataset: BinnedDataset, rebalanced: BinnedDataset) -> AdditiveFit:
    return simplify_curves(dataset, fit_dataset_curves(rebalanced, "logistic"))


def _refit_regression(dataset: BinnedDataset, rebalanced: BinnedDataset) -> AdditiveFit:
    return fit_woe_regression(dataset, rebalanced.rows)


_METHODS = {
    "scorecard": _ScorecardMethod(
        fits_woe=False, min_bin_share=_SMOOTHED_MIN_BIN_SHARE, select_and_fit=_select_by_curves, refit=_refit_curves
    ),
    "woe": _ScorecardMethod(
        fits_woe=True,
        min_bin_share=DEFAULT_MIN_BIN_SHARE,
        select_and_fit=_select_by_regression,
        refit=_refit_regression,
    ),
}


def _refit_resampled(dataset: BinnedDataset, method: _ScorecardMethod, settings: PdSettings) -> AdditiveFit:
    """Refit, and correct the intercept for any rebalancing."""
    rebalanced = rebalance_classes(dataset, settings.rebalance) if settings.rebalance else dataset
    fit = method.refit(dataset, rebalanced)
    return replace(fit, intercept=float(fit.intercept + logit(dataset.event_rate) - logit(rebalanced.event_rate)))


def _report_selection(table: list[Candidate], diagnostics: DiagnosticLog) -> None:
    dropped_names = [row.name for row in table if not row.kept]
    if dropped_names:
        listed_names = ", ".join(dropped_names[:_MAX_LISTED_FEATURES])
        if len(dropped_names) > _MAX_LISTED_FEATURES:
            listed_names += ", ..."
        diagnostics.add_info(
            "dropped_features",
            f"Kept {len(table) - len(dropped_names)} of {len(table)} candidates. "
            f"The selection table gives the reason for dropping {listed_names}",
        )
    for row in table:
        if (row.auc or 0) > SUSPICIOUS_AUC:
            diagnostics.add_warning(
                "suspicious_auc",
                f"{row.name} predicts suspiciously well (univariate AUC {row.auc:.3f}). "
                "Check that it is known at origination.",
            )


def _report_contrary_signs(fit: AdditiveFit, selected: list[FeatureStatistics], diagnostics: DiagnosticLog) -> None:
    effects = zip(selected, fit.expand_to_prebins(fit.values), strict=True)
    names = [feature.name for feature, effect in effects if feature.is_contradicted_by(np.round(effect, 9))]
    if names:
        diagnostics.add_warning(
            "contrary_signs",
            f"Given the other features, the points of {', '.join(names)} oppose the observed default rates. "
            "`signs = true` in [pd.selection] drops such features, unless they are in `keep` or have manual bins.",
        )
