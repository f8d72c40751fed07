"""Converts optbinning's `Scorecard`. The cuts come from its binning objects, because its table rounds them."""

from typing import Any

import numpy as np

from creditsql.config.pd import ScaleSettings
from creditsql.config.scales import ScoreLink
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import ProjectError
from creditsql.features.binning import Binning, CategoricalBinning, NumericBinning
from creditsql.importers import optbinning_adapter
from creditsql.importers.external_model import UNSEEN_CATEGORY, ExternalModel, format_category
from creditsql.importers.points_table import PointsRow
from creditsql.importers.scorecard_features import build_scorecard_feature, normalize_points
from creditsql.models.scorecard.spec import Scorecard
from creditsql.stats.arrays import Array
from creditsql.stats.rounding import round_significant

_LINE_FIT_ITERATIONS = 5


def read_optbinning_scorecard(external: ExternalModel, diagnostics: DiagnosticLog) -> Scorecard:
    """Convert an optbinning scorecard, keeping its points unless a higher score means a higher risk.

    Raises:
        ProjectError: If all loans have the same score, or a feature is not binned by `OptimalBinning`.
    """
    original = external.model
    slope, intercept = _fit_log_odds_line(original.score(external.loans), original.decision_function(external.loans))
    base_points = float(np.sum(original.intercept_))
    if slope < 0:
        link = ScoreLink(offset=round_significant(-intercept / slope, 14), factor=round_significant(-1 / slope, 14))
        points_multiplier = 1.0
    else:
        diagnostics.add_warning(
            "points_rescaled",
            "On this scorecard a higher score is riskier. Its points are rescaled to 600 at odds of 50:1, "
            "with 20 points to double the odds.",
        )
        link = ScaleSettings().default_link
        points_multiplier = -link.factor * slope
        base_points = link.offset - link.factor * intercept + points_multiplier * base_points

    features = []
    for name, table in original.table(style="summary").groupby("Variable", sort=False):
        optimal_binning = original.binning_process_.get_binned_variable(name)
        labels = table["Bin"].tolist()
        binning, points = _read_bins(optimal_binning, labels, table["Points"].tolist())
        if isinstance(binning, CategoricalBinning):
            # optbinning's score() gives an unseen category the points of Missing, but its PD does not. Match the PD.
            variants = external.build_variants(name, [labels[0][0], UNSEEN_CATEGORY])
            first_bin_log_odds, unseen_log_odds = original.decision_function(variants)
            points.append(points[0] + (unseen_log_odds - first_bin_log_odds) / slope)
        rows = [PointsRow("", points_multiplier * bin_points) for bin_points in points]
        features.append(build_scorecard_feature(name, binning, rows))
    return Scorecard(features=tuple(features), link=link, base=normalize_points(base_points) or None)


def _fit_log_odds_line(scores: Array, log_odds: Array) -> tuple[float, float]:
    """Return the slope and intercept of log-odds on score, excluding the outliers that unseen categories cause."""
    if np.ptp(scores) == 0:
        raise ProjectError(f"Every loan in `data` has the score {scores[0]:g}. Convert the scorecard with more loans.")
    is_inlier = np.ones(len(scores), dtype=bool)
    for _ in range(_LINE_FIT_ITERATIONS):
        slope, intercept = np.polyfit(scores[is_inlier], log_odds[is_inlier], 1)
        residuals = np.abs(log_odds - intercept - slope * scores)
        is_inlier = residuals <= max(10 * np.median(residuals), 1e-11)
    return float(slope), float(intercept)


def _read_bins(optimal_binning: Any, labels: list[Any], points: list[float]) -> tuple[Binning, list[float]]:
    """Return a feature's binning, and the points of its bins up to and including Missing.

    optbinning's table has a row for each ordinary bin, one for each set of special codes, and one for Missing.
    """
    if not optbinning_adapter.is_binary_binning(optimal_binning):
        raise ProjectError(
            f"{optimal_binning.name!r} is binned by {type(optimal_binning).__name__}. "
            "Only OptimalBinning can be converted."
        )
    code_sets = _list_special_code_sets(optimal_binning)
    ordinary_count = len(points) - len(code_sets) - 1
    points_by_code = {}
    for index, codes in enumerate(code_sets):
        for code in np.atleast_1d(np.array(codes, object)):
            points_by_code[code] = points[ordinary_count + index]

    binning: Binning
    if optimal_binning.dtype == "numerical":
        points_by_code = {float(code): value for code, value in points_by_code.items() if not isinstance(code, str)}
        binning = NumericBinning(cuts=tuple(map(float, optimal_binning.splits)), special=tuple(points_by_code))
    else:
        points_by_code = {format_category(code): value for code, value in points_by_code.items()}
        groups = [tuple(map(format_category, categories)) for categories in labels[:ordinary_count]]
        document = {"groups": groups, "special": list(points_by_code), "exact": True}
        binning = CategoricalBinning.parse_document(document, optimal_binning.name)
    return binning, [*points[:ordinary_count], *points_by_code.values(), points[-1]]


def _list_special_code_sets(optimal_binning: Any) -> list[Any]:
    """Return the codes of each special row. The table has one such row even if there are no codes."""
    codes = optimal_binning.special_codes
    if isinstance(codes, dict):
        return list(codes.values())
    return [[] if codes is None else codes]
