"""Converts fitted log-odds to a scorecard: integer points, the PD of each score, and the rating scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from creditsql.config.model_settings import ModelSettings
from creditsql.config.pd import DEFAULT_RANGE
from creditsql.config.scales import RatingScale, ScoreLink
from creditsql.errors import DataError
from creditsql.models.development import Performance
from creditsql.models.scorecard.spec import Scorecard, ScorecardBin, ScorecardFeature
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import BinnedRows, EventCounts, count_by_sum
from creditsql.stats.calibration import interpolate_knots, solve_intercept
from creditsql.stats.point_scaling import round_points, scale_points_to_range
from creditsql.stats.rounding import round_significant, to_count
from creditsql.training.additive_fit import AdditiveFit
from creditsql.training.binned_dataset import BinnedDataset
from creditsql.training.calibration import fit_curved_link, fit_linear_link, fit_scorecard_slope
from creditsql.training.coarse_binning import fill_empty_bins, merge_equal_bins
from creditsql.training.ratings import fit_rating_scale
from creditsql.training.score_histogram import ScoreHistogram

_CALIBRATION_RESOLUTION = 500  # cells to one unit of log-odds, for calibrating before the points are rounded
_TAIL_LOG_ODDS = 11.5  # a PD of 1 in 100,000
_MAX_LOG_ODDS = 13.8  # a PD of 1 in 1,000,000
_CUTOFF_BAND_SHARE = 0.05  # the share of applicants who count as just above the cut-off


@dataclass(frozen=True)
class ScaledScorecard:
    """A scorecard with its training distribution.

    Attributes:
        scorecard: The points and the link.
        ratings: The rating scale.
        prebin_points: Each feature's points by prebin.
        scores: The scores that occur in training, in increasing order.
        counts: The training counts by score.
    """

    scorecard: Scorecard
    ratings: RatingScale
    prebin_points: list[Array]
    scores: Array
    counts: EventCounts

    def count_by_score(self, rows: BinnedRows) -> tuple[Array, EventCounts]:
        return count_by_sum(rows, self.prebin_points)

    def measure_performance(self, scores: Array, counts: EventCounts) -> Performance:
        return ScoreHistogram(_compute_pds(self.scorecard.link, scores), counts).measure_performance(auc_digits=10)


def scale_scorecard(dataset: BinnedDataset, fit: AdditiveFit, settings: ModelSettings) -> ScaledScorecard:
    """Round `fit` to points on the scale in `[pd.scale]`, and calibrate the PD of each score on `dataset`.

    Raises:
        DataError: If the scores do not rank the loans, or reasons are measured from a cut-off that no loan passes.
    """
    pd_settings = settings.pd
    target_rate = pd_settings.long_run_rate or dataset.event_rate
    # Synthetic loans make the model overconfident, so its slope needs correcting as well as its intercept.
    fits_slope = pd_settings.calibration == "platt" or pd_settings.rebalance == "smote"
    link = pd_settings.scale.fixed_link
    if link:
        points = _scale_points_to_link(dataset, fit, link, target_rate, fits_slope=fits_slope)
        fit, points = _finalize_bins(dataset, fit, points)
        scores, counts = count_by_sum(dataset.rows, fit.expand_to_prebins(points))
    else:
        log_odds = _fill_all_empty_bins(fit, fit.values, decimals=9)
        points, factor = scale_points_to_range(log_odds, *(pd_settings.scale.range or DEFAULT_RANGE))
        fit, points = _finalize_bins(dataset, fit, points)
        scores, counts = count_by_sum(dataset.rows, fit.expand_to_prebins(points))
        if fits_slope:
            factor /= fit_scorecard_slope(-scores / factor, counts)
        link = fit_linear_link(scores, counts, factor, target_rate)
    if pd_settings.calibration == "curve":
        link = fit_curved_link(link, scores, counts, target_rate)
    link = _clamp_tails(link, sum(table.min() for table in points), sum(table.max() for table in points))

    pds = _compute_pds(link, scores)
    if pd_settings.reasons.reference == "cutoff":
        band = _find_cutoff_band(settings, scores, pds, counts)
        references = _compute_band_means(dataset.rows, fit.expand_to_prebins(points), *band)
    else:
        references = [
            float(np.average(table, weights=coarse.counts.loans))
            for table, coarse in zip(points, fit.binnings, strict=True)
        ]
    ratings = pd_settings.user_supplied_ratings or fit_rating_scale(pds, counts, pd_settings.ratings)
    scorecard = _build_scorecard(fit, points, references, link)
    return ScaledScorecard(scorecard, ratings, fit.expand_to_prebins(points), scores, counts)


def _scale_points_to_link(
    dataset: BinnedDataset, fit: AdditiveFit, link: ScoreLink, target_rate: float, *, fits_slope: bool
) -> list[Array]:
    """`link` fixes the PD of each score, so calibration changes the points instead."""
    quantized = [np.rint(values * _CALIBRATION_RESOLUTION) for values in fit.values]
    sums, counts = count_by_sum(dataset.rows, fit.expand_to_prebins(quantized))
    slope = fit_scorecard_slope(sums / _CALIBRATION_RESOLUTION, counts) if fits_slope else 1.0
    intercept = solve_intercept(slope * sums / _CALIBRATION_RESOLUTION, counts.loans, target_rate)
    base_points = (link.offset - link.factor * intercept) / len(fit.values)
    exact_points = [np.round(base_points - link.factor * slope * values, 7) for values in fit.values]
    return round_points(exact_points, [coarse.counts.events + 1e-9 for coarse in fit.binnings])


def _fill_all_empty_bins(fit: AdditiveFit, tables: list[Array], decimals: int = 0) -> list[Array]:
    return [fill_empty_bins(table, coarse.counts, decimals) for table, coarse in zip(tables, fit.binnings, strict=True)]


def _finalize_bins(dataset: BinnedDataset, fit: AdditiveFit, points: list[Array]) -> tuple[AdditiveFit, list[Array]]:
    """Give empty bins the average points, and merge adjacent bins with equal points."""
    points = _fill_all_empty_bins(fit, points)
    if fit.regression:  # the coefficients apply to the weights of evidence of exactly these bins
        return fit, points
    merged = list(map(merge_equal_bins, dataset.features, fit.binnings, points, dataset.counts, strict=True))
    return replace(fit, binnings=[coarse for coarse, _ in merged]), [table for _, table in merged]


def _clamp_tails(link: ScoreLink, min_score: float, max_score: float) -> ScoreLink:
    """No data support a PD within a millionth of 0 or 1, so a link that would reach one is flattened in its tails."""
    scores = np.arange(min_score, max_score + 1)
    log_odds = _compute_log_odds(link, scores)
    central_scores = scores[np.abs(log_odds) <= _TAIL_LOG_ODDS]
    if np.abs(log_odds).max() <= _MAX_LOG_ODDS or not len(central_scores):
        return link
    first = central_scores[0] if log_odds[0] > _MAX_LOG_ODDS else min_score
    last = central_scores[-1] if log_odds[-1] < -_MAX_LOG_ODDS else max_score
    inner_knots = [score for score, _ in link.knots if first < score < last]
    knots = np.unique([min_score, first, *inner_knots, last, max_score])
    clamped = np.round(np.clip(_compute_log_odds(link, knots), -_MAX_LOG_ODDS, _MAX_LOG_ODDS), 9)
    return link.replace(knots=tuple(zip(knots.tolist(), clamped.tolist(), strict=True)))


def _compute_log_odds(link: ScoreLink, scores: Array) -> Array:
    knots, log_odds = np.array(link.knots or [(link.offset, 0.0)]).T
    return interpolate_knots(scores, knots, log_odds, link.factor)


def _compute_pds(link: ScoreLink, scores: Array) -> Array:
    return np.asarray(expit(_compute_log_odds(link, scores)))


def _find_cutoff_band(settings: ModelSettings, scores: Array, pds: Array, counts: EventCounts) -> tuple[int, int]:
    """Return the minimum and maximum score of the applicants just above the cut-off."""
    strategy = settings.strategy
    is_approved = pds <= strategy.cutoff_pd if strategy.cutoff_pd else scores >= (strategy.cutoff or 0)
    if not is_approved.any():
        raise DataError(f"No training loan passes the cut-off: scores range from {scores[0]} to {scores[-1]}.")
    approved_scores = scores[is_approved]
    last_index = np.searchsorted(np.cumsum(counts.loans[is_approved]), _CUTOFF_BAND_SHARE * counts.loans.sum())
    return int(approved_scores[0]), int(approved_scores[min(int(last_index), len(approved_scores) - 1)])


def _compute_band_means(rows: BinnedRows, prebin_points: list[Array], min_score: int, max_score: int) -> list[float]:
    """Return each feature's mean points over the loans with a score in [`min_score`, `max_score`]."""
    point_sums, total_weight = np.zeros(len(prebin_points)), 0.0
    for batch in rows:
        points = np.array([table[codes] for table, codes in zip(prebin_points, batch.codes, strict=True)])
        scores = points.sum(axis=0)
        weight = np.where((scores >= min_score) & (scores <= max_score), batch.weight, 0.0)
        point_sums += points @ weight
        total_weight += weight.sum()
    return list(point_sums / total_weight)


def _build_scorecard(fit: AdditiveFit, points: list[Array], references: list[float], link: ScoreLink) -> Scorecard:
    features = tuple(_build_feature(fit, index, points[index], references[index]) for index in range(len(points)))
    scorecard = Scorecard(features=features, link=link)
    if fit.regression is None:
        return scorecard
    return scorecard.replace(
        intercept=round_significant(fit.intercept, 9),
        intercept_std_error=round_significant(fit.regression.std_errors[0], 8),
    )


def _build_feature(fit: AdditiveFit, index: int, points: Array, reference: float) -> ScorecardFeature:
    coarse, regression = fit.binnings[index], fit.regression
    bins = tuple(
        ScorecardBin(bin=label, loans=to_count(loans), defaults=to_count(defaults), points=int(bin_points))
        for label, loans, defaults, bin_points in zip(coarse.binning.labels, *coarse.counts, points, strict=True)
    )
    feature = ScorecardFeature(
        name=coarse.name, binning=coarse.binning, bins=bins, reference=round(float(reference), 9)
    )
    if regression is None:
        return feature
    return feature.replace(
        coefficient=round_significant(regression.coefficients[index + 1], 9),
        std_error=round_significant(regression.std_errors[index + 1], 8),
        p_value=round_significant(regression.p_values[index + 1], 7),
    )
