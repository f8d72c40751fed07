"""Unpenalized logistic regression on one value for each feature's bin, such as its weight of evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from creditsql.errors import DataError
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows
from creditsql.stats.elimination import Estimate

_TOLERANCE = 1e-9  # on the reduction in deviance; the final Newton step then squares the error
_MAX_ITERATIONS = 200


@dataclass(frozen=True)
class LogisticFit:
    coefficients: Array  # the intercept first
    covariance: Array
    deviance: float

    @property
    def std_errors(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(np.diag(self.covariance), 1e-300)))

    @property
    def estimate(self) -> Estimate:
        slopes = list(self.coefficients[1:, None])
        # Even if two features are identical.
        positive_definite = self.covariance + 1e-12 * np.diag(self.std_errors**2 + 1e-12)
        return Estimate(float(self.coefficients[0]), slopes, positive_definite, [np.zeros((1, 1))] * len(slopes))

    @property
    def z_values(self) -> Array:
        return np.asarray(self.coefficients / self.std_errors)

    @property
    def p_values(self) -> Array:
        return np.asarray(2 * ndtr(-np.abs(self.z_values)))

    @property
    def aic(self) -> float:
        return self.deviance + 2 * len(self.coefficients)


def build_design_matrix(batch: Batch, values: Sequence[Array]) -> Array:
    """Return a row of ones, followed by a row of `values[feature][bin]` for each feature."""
    matrix = np.ones((len(values) + 1, len(batch.target)))
    for row, table, codes in zip(matrix[1:], values, batch.codes, strict=True):
        table.take(codes, out=row, mode="clip")
    return matrix


def fit_logistic(rows: BinnedRows, values: Sequence[Array]) -> LogisticFit:
    """Regress the target on `values[feature][bin]` by Newton's method, with every loan in every step.

    Raises:
        DataError: If the fit does not converge.
    """
    coefficients = np.zeros(len(values) + 1)
    if rows.is_sampled:  # a warm start saves passes over all loans
        coefficients = fit_logistic(rows.select_sample(), values).coefficients
    step, min_deviance = np.zeros_like(coefficients), np.inf
    for _ in range(_MAX_ITERATIONS):
        deviance, gradient, hessian = 0.0, np.zeros_like(step), np.zeros((len(step), len(step)))
        for batch in rows:
            matrix = build_design_matrix(batch, values)
            linear = (coefficients + step) @ matrix
            probability = expit(linear)
            softplus = np.maximum(linear, 0) - np.log(np.maximum(probability, 1 - probability))
            deviance += 2 * float(batch.weight @ (softplus - batch.target * linear))
            gradient += matrix @ (batch.weight * (batch.target - probability))
            matrix *= np.sqrt(batch.weight * probability * (1 - probability))
            hessian += matrix @ matrix.T
        if deviance > min_deviance * (1 + 1e-9):
            step /= 2
            continue
        coefficients, min_deviance = coefficients + step, deviance
        covariance = np.linalg.pinv(hessian, hermitian=True)
        step = covariance @ gradient
        reduction = step @ gradient
        if (reduction < _TOLERANCE and np.abs(step).max() < 1e-7) or deviance < 1e-4 or reduction < 1e-13:
            return LogisticFit(coefficients + step, covariance, deviance)
    raise DataError(
        f"The regression did not converge in {_MAX_ITERATIONS} iterations. Check for features that leak the outcome."
    )
