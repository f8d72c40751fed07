"""Calibrates a PD to observed defaults.

A calibration has up to three steps: the Platt slope, a monotone curve, and the intercept at which the mean PD equals a
target rate. A predictor stores the result as a `Calibration`, and a scorecard as a `ScoreLink`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from creditsql.config.pd import PdSettings
from creditsql.config.scales import ScoreLink
from creditsql.errors import DataError
from creditsql.models.calibration import Calibration
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.calibration import fit_monotone_knots, fit_platt_slope, interpolate_knots, solve_intercept
from creditsql.stats.rounding import round_significant
from creditsql.training.score_histogram import ScoreHistogram

_SLOPE_DIGITS = 8


class _Curve(NamedTuple):
    """Log-odds of default by score: linear between the knots, and `factor` points to one unit beyond them."""

    knots: Array
    log_odds: Array
    factor: float

    @classmethod
    def from_factor(cls, factor: float) -> _Curve:
        """Return the straight line through the origin."""
        return cls(np.zeros(1), np.zeros(1), factor)

    def solve_shift(self, scores: Array, loans: Array, target_rate: float) -> float:
        """Return the constant to add to the log-odds for the mean PD to equal `target_rate`."""
        return solve_intercept(interpolate_knots(scores, self.knots, self.log_odds, self.factor), loans, target_rate)


def fit_calibration(
    settings: PdSettings, out_of_sample: ScoreHistogram, in_sample: ScoreHistogram, floor: float = 1e-12
) -> Calibration | None:
    """Fit the calibration of a predictor.

    Args:
        settings: Its `calibration` and `long_run_rate` select the steps.
        out_of_sample: The PDs of loans outside the fit that predicted them.
        in_sample: The final model's PDs of its own training loans.
        floor: The minimum distance of a PD from 0 and 1.

    Returns:
        The calibration, or None if `settings` request none.

    Raises:
        DataError: If the loans have only one class, or the PD does not rank them.
    """
    if not (settings.calibration or settings.long_run_rate):
        return None
    counts = out_of_sample.counts
    if not 0 < counts.events.sum() < counts.loans.sum():
        raise DataError("The loans that have a PD are all good or all bad, so the PD cannot be calibrated on them.")

    log_odds = logit(np.clip(out_of_sample.pds, floor, 1 - floor))
    slope = round_significant(_fit_slope(log_odds, counts), _SLOPE_DIGITS) if settings.calibration else 1.0
    curve = _Curve.from_factor(1 / slope)
    if settings.calibration == "curve":
        knots, knot_log_odds = fit_monotone_knots(-log_odds, counts)
        curve = _Curve(np.round(knots, 6), np.round(knot_log_odds, 6), 1 / slope)

    # A long-run rate applies to the model as it will score. Otherwise the target is the out-of-sample rate.
    reference = in_sample if settings.long_run_rate else out_of_sample
    reference_scores = -logit(np.clip(reference.pds, floor, 1 - floor))
    target_rate = settings.long_run_rate or reference.counts.event_rate
    shift = curve.solve_shift(reference_scores, reference.counts.loans, target_rate)
    if settings.calibration != "curve":
        return Calibration(intercept=round_significant(shift, 9), slope=slope, floor=floor)
    inputs = (-curve.knots[::-1]).tolist()
    outputs = np.round(curve.log_odds[::-1] + shift, 8).tolist()
    return Calibration(slope=slope, knots=tuple(zip(inputs, outputs, strict=True)), floor=floor)


def fit_scorecard_slope(log_odds: Array, counts: EventCounts) -> float:
    """Return the Platt slope of a fitted scorecard, which is 1 if all loans have the same score.

    Raises:
        DataError: If the slope is not positive.
    """
    if len(log_odds) <= 1:
        return 1.0
    return round_significant(_fit_slope(log_odds, counts), _SLOPE_DIGITS)


def fit_linear_link(scores: Array, counts: EventCounts, factor: float, target_rate: float) -> ScoreLink:
    """Return the link with `factor` points to one unit of log-odds under which the mean PD is `target_rate`."""
    offset = factor * _Curve.from_factor(factor).solve_shift(scores, counts.loans, target_rate)
    return ScoreLink(offset=round_significant(offset), factor=round_significant(factor))


def fit_curved_link(link: ScoreLink, scores: Array, counts: EventCounts, target_rate: float) -> ScoreLink:
    """Return `link` with monotone knots at the observed default rates, shifted to a mean PD of `target_rate`."""
    knots, log_odds = fit_monotone_knots(scores, counts)
    curve = _Curve(np.round(knots, 2), log_odds, link.factor)
    shifted = np.round(log_odds + curve.solve_shift(scores, counts.loans, target_rate), 9)
    return link.replace(knots=tuple(zip(curve.knots.tolist(), shifted.tolist(), strict=True)))


def recalibrate_link(link: ScoreLink, histogram: ScoreHistogram, long_run_rate: float | None) -> ScoreLink:
    """Correct the slope and the intercept of a linear link.

    Args:
        link: The link to correct.
        histogram: The PDs that `link` gives the training loans.
        long_run_rate: The target for the mean PD. None means the observed default rate.

    Raises:
        DataError: If the scores do not rank the loans.
    """
    log_odds = np.asarray(logit(histogram.pds))
    slope = _fit_slope(log_odds, histogram.counts)
    factor = link.factor / slope
    shift = solve_intercept(slope * log_odds, histogram.counts.loans, long_run_rate or histogram.counts.event_rate)
    return ScoreLink(offset=round_significant(link.offset + factor * shift), factor=round_significant(factor))


def _fit_slope(log_odds: Array, counts: EventCounts) -> float:
    slope = fit_platt_slope(log_odds, counts) if len(log_odds) > 1 else 0.0
    if slope <= 0:
        raise DataError(
            f"The PD does not rank the training loans (the Platt slope is {slope:.3g}), so it cannot be calibrated. "
            "A higher score must be safer. Check the model's inputs."
        )
    return slope
