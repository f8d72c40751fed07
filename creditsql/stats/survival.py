"""Hazards by month on book, from right-censored loans."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from creditsql.stats.arrays import Array

_MAX_INTERVALS = 8
_MIN_INTERVAL_DEFAULTS = 20  # gives the hazard a relative standard error of about a fifth


class FittedInterval(NamedTuple):
    last_month: int
    monthly_hazard: float


def estimate_kaplan_meier(at_risk: Array, defaults: Array) -> Array:
    """Return the cumulative default probability by month, net of censoring."""
    return 1 - np.cumprod(1 - defaults / at_risk)


def fit_piecewise_hazard(at_risk: Array, defaults: Array) -> list[FittedInterval]:
    """Fit a piecewise-constant hazard by maximum likelihood, with up to eight intervals selected by BIC.

    Args:
        at_risk: The loans at risk in each month, from month 1.
        defaults: The defaults in each month.
    """
    cumulative_exposure = np.concatenate([[0], np.cumsum(at_risk)])
    cumulative_defaults = np.concatenate([[0], np.cumsum(defaults)])
    total_defaults = cumulative_defaults[-1]
    # These matrices describe every interval, indexed by [first month - 1, last month].
    exposure = cumulative_exposure - cumulative_exposure[:, None]
    events = cumulative_defaults - cumulative_defaults[:, None]
    is_allowed = (events >= min(_MIN_INTERVAL_DEFAULTS, total_defaults)) & (exposure > events)
    hazards = np.divide(events, exposure, out=np.full_like(exposure, 0.5), where=is_allowed)
    likelihood = np.where(is_allowed, xlogy(events, hazards) + xlogy(exposure - events, 1 - hazards), -np.inf)

    best = likelihood[0]
    last_starts = [np.zeros(len(cumulative_exposure), int)]
    criteria = [best[-1]]
    for cut_count in range(1, _MAX_INTERVALS):
        totals = best[:, None] + likelihood
        best = totals.max(axis=0)
        last_starts.append(totals.argmax(axis=0))
        criteria.append(best[-1] - cut_count * np.log(max(total_defaults, 2)))  # two parameters: a cut and a hazard

    intervals: list[FittedInterval] = []
    end = len(at_risk)
    for start_by_end in reversed(last_starts[: int(np.argmax(criteria)) + 1]):
        start = int(start_by_end[end])
        intervals.insert(0, FittedInterval(end, float(hazards[start, end])))
        end = start
    return intervals
