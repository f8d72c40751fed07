"""The smoothing penalty on a feature's curve, and the choice of its strength.

The penalty is on differences between adjacent bins about a linear trend, and is a ridge on the trend and on categories.
Its strengths are chosen by empirical Bayes (the Fellner-Schall update), so there is no cross-validation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.rare_values import MIN_UNSEEN_WEIGHT

# Prior precisions, in log-odds or in standard deviations of a linear target.
INITIAL_STRENGTHS = np.array([20.0, 10.0])  # on a curve's roughness, and on its trend
_SPECIAL_BIN_PRECISION = 1.0
_SPARSE_BIN_PRECISION = 1e8
_POOLING = 2.0  # degrees of freedom that shrink each feature's strength towards the common one


@dataclass(frozen=True)
class BinLayout:
    """A feature's prebins: ranges or categories, followed by special codes, Missing and (for categories) Unseen.

    Attributes:
        counts: The counts of all prebins.
        ordinary_count: The number of ranges or categories.
        is_ordered: Whether they are ranges.
        min_special_loans: A special or missing bin with fewer loans is constrained to the average.
    """

    counts: EventCounts
    ordinary_count: int
    is_ordered: bool
    min_special_loans: float = 0


class SmoothingPrior(NamedTuple):
    """The penalty matrices of one feature."""

    scaled: Array  # on roughness and on trend; empirical Bayes chooses their strengths
    ranks: tuple[int, int]  # of those two matrices
    fixed: Array

    def compute_penalty(self, strengths: Array) -> Array:
        return np.asarray(np.tensordot(strengths, self.scaled, 1) + self.fixed)


def build_prior(layout: BinLayout, variance: float) -> SmoothingPrior:
    """Return the prior of one feature. `variance` is that of a linear target, or 1 for a logistic one."""
    loans, count = layout.counts.loans, layout.ordinary_count
    identity = np.eye(len(loans))
    shares = (loans[:count] + 0.5) / (loans[:count] + 0.5).sum()
    special_contrasts = identity[count:] - shares @ identity[:count]
    precisions = np.where(loans[count:] < layout.min_special_loans, _SPARSE_BIN_PRECISION, _SPECIAL_BIN_PRECISION)
    if not layout.is_ordered and 0 < loans[-1] < MIN_UNSEEN_WEIGHT:
        precisions[-1] = _SPARSE_BIN_PRECISION
    fixed = precisions * special_contrasts.T @ special_contrasts
    fixed += np.outer(loans, loans) / loans.sum()  # constrains the mean to zero, so the intercept sets the level
    if layout.is_ordered and count > 1:
        # Bins are spaced by their normal scores, so the trend is linear in rank whatever the feature's units.
        gaps = np.diff(ndtri(np.cumsum(shares) - shares / 2))
        differences = np.diff(identity[:count], axis=0)
        slope = differences.sum(axis=0) / gaps.sum()
        roughness = (differences - np.outer(gaps, slope)) / np.sqrt(gaps)[:, None]
        ranks = (count - 2, 1)
    else:
        slope = np.zeros(len(loans))
        roughness = identity[:count] - identity[:count].sum(axis=0) / max(count, 1)
        ranks = (max(count - 1, 0), 0)
    scaled = np.array([roughness.T @ roughness, np.outer(slope, slope)])
    return SmoothingPrior(scaled / variance, ranks, fixed / variance)


def update_strengths(
    strengths: Array, priors: list[SmoothingPrior], curves: list[Array], covariances: list[Array]
) -> Array:
    """Return each penalty's degrees of freedom over its value, shrunk towards that ratio over all features."""
    traces = [
        np.sum(prior.scaled * covariance, axis=(1, 2)) for prior, covariance in zip(priors, covariances, strict=True)
    ]
    effective_df = np.array([prior.ranks for prior in priors]) - strengths * traces
    penalty_values = np.array([prior.scaled @ curve @ curve for prior, curve in zip(priors, curves, strict=True)])
    common_strengths = (effective_df.sum(axis=0) + 0.5) / (penalty_values.sum(axis=0) + 0.5 / INITIAL_STRENGTHS)
    return np.asarray((effective_df + _POOLING) / (penalty_values + _POOLING / common_strengths))
