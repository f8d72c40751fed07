"""Fits one coefficient for each prebin, for all features jointly, under the penalty of `smoothing_prior`.

Each Newton step takes the gradient and the Hessian's diagonal from every loan, and its off-diagonal from the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.lapack import dtrtri

from creditsql.errors import DataError
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows, FeaturePairs, sum_bin_values
from creditsql.stats.elimination import Elimination, Estimate, compute_block_slices
from creditsql.stats.smoothing_prior import INITIAL_STRENGTHS, BinLayout, build_prior, update_strengths

GlmFamily = Literal["logistic", "linear"]

_TOLERANCE = 0.05  # the reduction in deviance at which to stop
_NEGLIGIBLE_STEP = 0.01  # in log-odds: about half a point
_MAX_ITERATIONS = 200
_MAX_STEP_HALVINGS = 30
_MAX_DRIFT = 0.5  # the change in a typical loan's log-odds after which the cross products are recomputed


class WarmStart(NamedTuple):
    coefficients: Array
    strengths: Array
    cross_products: Array | None = None


@dataclass(frozen=True)
class Curves(Estimate):
    """The result of `fit_curves`.

    Attributes:
        strengths: The penalty strengths of each feature.
        information: The weight of each bin's value, under which squared errors are deviance.
        cross_products: The normalized Hessian of the sample, for a warm start.
    """

    strengths: Array
    information: list[Array]
    cross_products: Array

    def build_warm_start(self, elimination: Elimination, positions: list[int]) -> WarmStart:
        """Return the starting point of a refit of the features at `positions`, which `elimination` has left."""
        blocks = compute_block_slices([len(values) for values in self.values])
        indexes = np.r_[(0, *(blocks[position] for position in positions))]
        cross_products = self.cross_products[np.ix_(indexes, indexes)]
        return WarmStart(elimination.coefficients, self.strengths[positions], cross_products)


class _Derivatives(NamedTuple):
    deviance: float
    gradient: Array
    diagonal: Array  # of the Hessian


def fit_curves(
    rows: BinnedRows,
    layouts: Sequence[BinLayout],
    family: GlmFamily,
    start: WarmStart | None = None,
    tolerance: float = _TOLERANCE,
) -> Curves:
    """Fit a penalized generalized linear model by Newton's method.

    Args:
        rows: The loans.
        layouts: The prebins of each feature.
        family: The link and loss function.
        start: The result of an earlier fit. By default it is estimated from the sample.
        tolerance: The reduction in deviance at which to stop.

    Raises:
        DataError: If the fit does not converge.
    """
    is_logistic = family == "logistic"
    blocks = compute_block_slices(rows.sizes)
    coefficients, strengths, cross_products = start or _estimate_start(rows, layouts, family)
    variance = 1.0 if is_logistic else _compute_target_variance(rows.sample)
    priors = [build_prior(layout, variance) for layout in layouts]
    current = _compute_derivatives(rows, coefficients, family)
    drift = 0.0
    for _ in range(_MAX_ITERATIONS):
        dispersion = 1.0 if is_logistic else max(current.deviance / current.diagonal[0], 1e-6 * variance)
        penalties = [prior.compute_penalty(strength) for prior, strength in zip(priors, strengths, strict=True)]
        if cross_products is None or drift > _MAX_DRIFT:
            cross_products = _compute_cross_products(rows.sample, rows.sizes, coefficients, family)
            drift = 0.0

        hessian = _scale_cross_products(cross_products, current.diagonal)
        hessian /= dispersion
        for block, penalty in zip(blocks, penalties, strict=True):
            hessian[block, block] += penalty
        gradient = current.gradient / dispersion - _apply_penalties(coefficients, blocks, penalties)
        lower = cholesky(hessian, lower=True, overwrite_a=True, check_finite=False)
        step = cho_solve((lower, True), gradient, check_finite=False)
        root = dtrtri(lower, lower=True, overwrite_c=True)[0]  # covariance = root.T @ root

        is_negligible = rows.is_sampled and _is_negligible(step, gradient, current.diagonal[0] / dispersion)
        if step @ gradient < tolerance or is_negligible:
            final = np.round(coefficients + step, 9)
            information = [current.diagonal[block] / dispersion for block in blocks]
            values = [final[block] for block in blocks]
            return Curves(final[0], values, root.T @ root, penalties, strengths, information, cross_products)

        objective = current.deviance / dispersion + coefficients @ _apply_penalties(coefficients, blocks, penalties)
        for _ in range(_MAX_STEP_HALVINGS):
            trial = coefficients + step
            current = _compute_derivatives(rows, trial, family)
            if current.deviance / dispersion + trial @ _apply_penalties(trial, blocks, penalties) <= objective:
                break
            step /= 2
        coefficients = trial
        if is_logistic:
            drift += float(np.sqrt(step**2 @ current.diagonal / current.diagonal[0]))
        covariances = [root[block.start :, block].T @ root[block.start :, block] for block in blocks]
        strengths = update_strengths(strengths, priors, [trial[block] for block in blocks], covariances)
    raise DataError(
        f"The fit did not converge in {_MAX_ITERATIONS} iterations. "
        "Check for features that leak the outcome, and for extreme weights."
    )


def _estimate_start(rows: BinnedRows, layouts: Sequence[BinLayout], family: GlmFamily) -> WarmStart:
    if rows.is_sampled and np.ptp(rows.sample.target) > 0:  # a fit to the sample saves passes over all loans
        approximate = fit_curves(rows.select_sample(), layouts, family, tolerance=5.0 * len(layouts))
        coefficients = np.concatenate([[approximate.intercept], *approximate.values])
        return WarmStart(coefficients, approximate.strengths, approximate.cross_products)
    loans, events = float(layouts[0].counts.loans.sum()), float(layouts[0].counts.events.sum())
    coefficients = np.zeros(1 + sum(rows.sizes))
    coefficients[0] = np.log(events / (loans - events)) if family == "logistic" else events / loans
    return WarmStart(coefficients, np.tile(INITIAL_STRENGTHS, (len(layouts), 1)))


def _is_negligible(step: Array, gradient: Array, information: float) -> bool:
    """On a large dataset, a significant step may be too small to change the points. It is still applied."""
    return bool(step @ gradient < _NEGLIGIBLE_STEP**2 * information and np.abs(step).max() < 10 * _NEGLIGIBLE_STEP)


def _compute_target_variance(sample: Batch) -> float:
    mean = np.average(sample.target, weights=sample.weight)
    return max(float(np.average((sample.target - mean) ** 2, weights=sample.weight)), 1e-12)


def _apply_penalties(coefficients: Array, blocks: list[slice], penalties: list[Array]) -> Array:
    """Multiply `coefficients` by the block-diagonal penalty matrix. The intercept has no penalty."""
    products = [penalty @ coefficients[block] for block, penalty in zip(blocks, penalties, strict=True)]
    return np.concatenate([[0], *products])


def _evaluate_batch(batch: Batch, linear: Array, family: GlmFamily) -> tuple[float, Array, Array]:
    """Return the deviance, and each loan's weighted residual and information."""
    if family == "linear":
        error = batch.target - linear
        return float((batch.weight * error) @ error), batch.weight * error, batch.weight
    odds = np.exp(np.clip(linear, -40, 40, out=linear))
    probability = odds / (1 + odds)
    deviance = 2 * float(batch.weight @ (np.log(1 + odds) - batch.target * linear))
    return deviance, batch.weight * (batch.target - probability), batch.weight * probability / (1 + odds)


def _compute_derivatives(rows: BinnedRows, coefficients: Array, family: GlmFamily) -> _Derivatives:
    pairs = FeaturePairs(rows.sizes)
    tables = pairs.build_tables([coefficients[block] for block in compute_block_slices(rows.sizes)])
    deviance, gradient, diagonal = 0.0, pairs.create_accumulators(), pairs.create_accumulators()
    for batch in rows:
        indexes = pairs.compute_indexes(batch)
        linear = pairs.sum_lookups(tables, indexes, np.full(len(batch.target), coefficients[0]))
        batch_deviance, residuals, information = _evaluate_batch(batch, linear, family)
        deviance += batch_deviance
        pairs.accumulate_amounts(gradient, indexes, residuals)
        pairs.accumulate_amounts(diagonal, indexes, information)

    def sum_by_coefficient(accumulators: list[Array]) -> Array:
        return np.concatenate([accumulators[0].sum(keepdims=True), *pairs.sum_by_feature(accumulators)])

    return _Derivatives(deviance, sum_by_coefficient(gradient), sum_by_coefficient(diagonal))


def _compute_cross_products(sample: Batch, sizes: Sequence[int], coefficients: Array, family: GlmFamily) -> Array:
    """Return the sample's information for each pair of bins, normalized to a unit diagonal."""
    blocks, max_size = compute_block_slices(sizes), max(sizes)
    linear = coefficients[0] + sum_bin_values(sample, [coefficients[block] for block in blocks])
    _, _, information = _evaluate_batch(sample, linear, family)
    products = np.zeros((len(coefficients), len(coefficients)), order="F")  # only the lower triangle is read
    products[0, 0] = information.sum()
    for row, block in enumerate(blocks):
        products[block, 0] = np.bincount(sample.codes[row], information, sizes[row])
        row_offsets = sample.codes[row] * np.uint16(max_size)
        for column in range(row):
            table = np.bincount(row_offsets + sample.codes[column], information, sizes[row] * max_size)
            products[block, blocks[column]] = table.reshape(-1, max_size)[:, : sizes[column]]
    scale = np.where(products[:, 0] > 0, products[:, 0], np.inf) ** -0.5
    products *= scale
    products *= scale[:, None]
    np.fill_diagonal(products, 1)
    return products


def _scale_cross_products(cross_products: Array, diagonal: Array) -> Array:
    """Return the Hessian with the sample's cross products and the whole dataset's `diagonal`."""
    hessian = cross_products * np.sqrt(diagonal)
    hessian *= np.sqrt(diagonal)[:, None]
    return np.asarray(hessian)
