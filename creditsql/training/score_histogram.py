"""Loan and default counts by PD, from which calibration, ratings and performance are computed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from creditsql.config.scales import RatingScale
from creditsql.models.development import Performance
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_auc
from creditsql.stats.rounding import round_significant, to_count
from creditsql.training.ratings import fit_rating_scale

CELLS_PER_LOG_ODDS = 5_000
_RATING_CELLS_PER_LOG_ODDS = 40  # coarser, which leaves room for round cuts


@dataclass(frozen=True)
class ScoreHistogram:
    """Loans grouped into cells of nearly equal PD, from the riskiest.

    Attributes:
        pds: The mean PD of each cell.
        counts: The loans and defaults of each cell.
    """

    pds: Array
    counts: EventCounts

    @classmethod
    def from_pds(cls, pds: Array, loans: Array, defaults: Array, resolution: int = CELLS_PER_LOG_ODDS) -> Self:
        """Group weighted PDs, with `resolution` cells to one unit of log-odds."""
        log_odds = logit(np.clip(pds, 1e-15, 1 - 1e-15))
        _, cell_indexes = np.unique(-np.floor(log_odds * resolution), return_inverse=True)
        counts = EventCounts(np.bincount(cell_indexes, loans), np.bincount(cell_indexes, defaults))
        return cls(np.bincount(cell_indexes, loans * pds) / counts.loans, counts)

    def measure_performance(self, auc_digits: int = 8) -> Performance:
        """Return the totals, the mean PD, and the AUC to `auc_digits` significant digits."""
        loans, defaults = self.counts.loans.sum(), self.counts.events.sum()
        return Performance(
            loans=to_count(loans),
            defaults=to_count(defaults),
            auc=round_significant(compute_auc(self.counts), auc_digits) if 0 < defaults < loans else None,
            mean_pd=round_significant(self.pds @ self.counts.loans / loans, 8) if loans else None,
        )

    def fit_ratings(self, rating_count: int) -> RatingScale:
        """Fit a scale of up to `rating_count` ratings."""
        coarse = ScoreHistogram.from_pds(self.pds, *self.counts, _RATING_CELLS_PER_LOG_ODDS)
        rounded_pds = np.array([round_significant(pd, 9) for pd in coarse.pds])
        return fit_rating_scale(rounded_pds, coarse.counts, rating_count)
