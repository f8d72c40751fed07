"""Converts log-odds to integer points."""

from collections.abc import Sequence

import numpy as np

from creditsql.stats.arrays import Array

_MAX_ROUNDING_BIAS = 0.25  # in points


def scale_points_to_range(curves: Sequence[Array], low: int, high: int) -> tuple[list[Array], float]:
    """Scale each feature's log-odds of default so that the total score ranges from `low` to `high` exactly.

    Returns:
        The integer points of each feature's bins, and the number of points to one unit of log-odds.
    """
    spans = np.round([np.ptp(curve) for curve in curves], 9)
    if spans.sum() < 1e-6:  # no feature separates the loans
        factor = 20 / np.log(2)
        low = (low + high) // 2
        widths = np.zeros(len(spans))
    else:
        factor = (high - low) / spans.sum()
        widths = np.floor(factor * spans)
        by_largest_remainder = np.argsort(widths - factor * spans, kind="stable")
        widths[by_largest_remainder[: high - low - int(widths.sum())]] += 1
    minimums = np.diff(np.arange(len(curves) + 1) * low // len(curves))
    points = []
    for curve, span, width, minimum in zip(curves, spans, widths, minimums, strict=True):
        below_riskiest = np.round(curve.max() - curve, 9)
        rounded = np.minimum(np.rint(factor * below_riskiest), width)
        points.append(minimum + np.where(below_riskiest >= span, width, rounded))
    return points, round(float(factor), 7)


def round_points(exact_points: Sequence[Array], weights: Sequence[Array]) -> list[Array]:
    """Round each feature's points to integers.

    If rounding would bias the mean score under `weights`, and so the mean PD, all points are first shifted by one
    offset of less than half a point.
    """

    def compute_bias(offset: float) -> float:
        errors = [
            np.average(np.rint(points + offset) - points, weights=bin_weights)
            for points, bin_weights in zip(exact_points, weights, strict=True)
        ]
        return round(abs(float(np.sum(errors))), 6)

    offset = 0.0
    if compute_bias(0) >= _MAX_ROUNDING_BIAS:
        offset = min(sorted(np.arange(-49, 50) / 100, key=abs), key=compute_bias)
    return [np.rint(points + offset) for points in exact_points]
