"""Adds features to a regression, or removes them, without another pass over the loans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from creditsql.stats.arrays import Array
from creditsql.stats.rounding import round_significant


@dataclass(frozen=True)
class Estimate:
    """The result of a regression.

    Attributes:
        intercept: The constant term.
        values: The coefficients of each feature.
        covariance: The covariance of all coefficients, the intercept first.
        penalties: The penalty matrix of each feature.
    """

    intercept: float
    values: list[Array]
    covariance: Array
    penalties: list[Array]


@dataclass(frozen=True)
class WaldTest:
    """A Wald test that a feature's coefficients are zero, given the other features."""

    statistic: float
    effective_df: float  # degrees of freedom, net of the penalty
    coefficients: Array

    @property
    def p_value(self) -> float:
        return float(chdtrc(max(self.effective_df, 1), self.statistic))


def compute_block_slices(sizes: Sequence[int]) -> list[slice]:
    """Return the slice of each feature's coefficients in a vector that starts with the intercept."""
    ends = 1 + np.cumsum(sizes)
    return [slice(int(end - size), int(end)) for end, size in zip(ends, sizes, strict=True)]


class Elimination:
    """Removes features one at a time, and updates the others as a refit would if the deviance were quadratic.

    Args:
        estimate: The joint fit.
        feature_indexes: The key by which to identify each feature of `estimate`.
    """

    def __init__(self, estimate: Estimate, feature_indexes: Sequence[int]) -> None:
        blocks = compute_block_slices([len(values) for values in estimate.values])
        self._blocks = dict(zip(feature_indexes, blocks, strict=True))
        self._penalties = dict(zip(feature_indexes, estimate.penalties, strict=True))
        self._mean = np.concatenate([[estimate.intercept], *estimate.values])
        self._initial_covariance = estimate.covariance
        self._covariances = {index: estimate.covariance[block, block].copy() for index, block in self._blocks.items()}
        self._downdate = np.empty((len(self._mean), 0))  # covariance = initial - downdate @ downdate.T

    @property
    def coefficients(self) -> Array:
        """The intercept, and the coefficients of the remaining features."""
        return np.concatenate([self._mean[:1], *(self._mean[block] for block in self._blocks.values())])

    def compute_tests(self) -> dict[int, WaldTest]:
        """Return the test of each remaining feature."""
        tests = {}
        for index, block in self._blocks.items():
            covariance, mean = self._covariances[index], self._mean[block].copy()
            statistic = float(mean @ np.linalg.solve(covariance, mean))
            effective_df = float(len(mean) - np.sum(covariance * self._penalties[index]))
            tests[index] = WaldTest(round_significant(statistic, 8), round(effective_df, 6), mean)
        return tests

    def remove_feature(self, index: int) -> None:
        block = self._blocks.pop(index)
        whitening = np.linalg.inv(np.linalg.cholesky(self._covariances[index]))
        loadings = (self._initial_covariance[:, block] - self._downdate @ self._downdate[block].T) @ whitening.T
        self._mean -= loadings @ (whitening @ self._mean[block])
        self._downdate = np.hstack([self._downdate, loadings])
        for other_index, other_block in self._blocks.items():
            self._covariances[other_index] -= loadings[other_block] @ loadings[other_block].T


def select_forward(correlation: Array, target_correlation: Array, forced: Sequence[int], count: int) -> list[int]:
    """Select features greedily by the residual variance of a linear target that each explains.

    Args:
        correlation: The correlation matrix of the features.
        target_correlation: The correlation of each feature with the target.
        forced: The indexes to select first, even if there are more than `count`.
        count: The number of features to select.
    """
    residual, target_residual = correlation.copy(), target_correlation.copy()
    selected: list[int] = []
    while len(selected) < max(count, len(forced)):
        gains = target_residual**2 / np.maximum(np.diag(residual), 1e-6)
        gains[selected] = -1
        best = forced[len(selected)] if len(selected) < len(forced) else int(np.argmax(np.round(gains, 12)))
        selected.append(best)
        projection = residual[best] / max(residual[best, best], 1e-6)
        target_residual -= projection * target_residual[best]
        residual -= np.outer(projection, residual[best])
    return selected
