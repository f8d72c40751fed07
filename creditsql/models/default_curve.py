"""The default curve: the timing of defaults over months on book."""

from itertools import pairwise
from math import log1p
from typing import NamedTuple

from creditsql.config.loan import Cumulative
from creditsql.features.feature import Count
from creditsql.schema.frozen_model import FrozenModel


class FittedCurve(FrozenModel):
    """A default curve fitted to the training loans.

    Attributes:
        cumulative: The fitted cumulative default rate, by month on book.
        observed: The Kaplan-Meier estimate for months 1, 2, and so on.
        loans: The number of loans in the fit.
        defaults: The number of them that defaulted.
    """

    cumulative: Cumulative
    observed: tuple[float, ...]
    loans: Count
    defaults: Count


class HazardInterval(NamedTuple):
    """A range of months on book with a constant hazard.

    Attributes:
        start: The month on book at which it starts.
        end: The month on book at which it ends. None for the last interval, which is unbounded.
        hazard: The hazard per month.
        cumulative_hazard: The cumulative hazard at `start`.
    """

    start: int
    end: int | None
    hazard: float
    cumulative_hazard: float


def build_hazard_intervals(cumulative: dict[int, float] | None) -> list[HazardInterval]:
    """Convert a default curve to a piecewise-constant hazard.

    Only the shape of the hazard matters, since each loan's PD sets its level.

    Args:
        cumulative: The cumulative default rate by month on book, in order of month. None for a constant hazard.
    """
    if cumulative is None:
        return [HazardInterval(0, None, 1.0, 0.0)]
    cumulative_hazards = {0: 0.0} | {month: -log1p(-rate) for month, rate in cumulative.items()}
    intervals = []
    for (start, hazard_at_start), (end, hazard_at_end) in pairwise(cumulative_hazards.items()):
        monthly_hazard = (hazard_at_end - hazard_at_start) / (end - start)
        intervals.append(HazardInterval(start, end, monthly_hazard, hazard_at_start))
    intervals[-1] = intervals[-1]._replace(end=None)
    return intervals
