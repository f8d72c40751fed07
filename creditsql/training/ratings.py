"""Fits the rating scale."""

import numpy as np

from creditsql.config.scales import RatingScale
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.calibration import fit_score_bands
from creditsql.stats.prebins import find_roundest_number

_MIN_RATING_SHARE = 0.02


def fit_rating_scale(pds: Array, counts: EventCounts, rating_count: int) -> RatingScale:
    """Fit up to `rating_count` ratings whose observed default rates are monotone.

    Each cut lies well inside the gap between the PDs of two scores, so no engine's rounding moves a loan across it.

    Args:
        pds: The PD of each score, from the riskiest.
        counts: The counts by score.
        rating_count: The maximum number of ratings.
    """
    bands = fit_score_bands(counts, rating_count, min(_MIN_RATING_SHARE, 0.25 / rating_count))
    cuts = []
    for last_index in np.flatnonzero(np.diff(bands)):
        lower_pd = pds[last_index + 1]
        gap = pds[last_index] - lower_pd
        if gap > 1e-9 * lower_pd:
            cuts.append(find_roundest_number(lower_pd + gap / 20, lower_pd + gap * 0.95))
    return RatingScale(cuts=tuple(sorted(cuts)))
