"""The optimal merge of adjacent cells into bins, by dynamic programming.

The scorecard's bins, the rating scale and `creditsql buckets` all use it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import xlogy

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts

Shape = tuple[int, ...]  # the directions in which the bins' levels may change, in order
_SHAPES_BY_TREND: dict[str, list[Shape]] = {
    "free": [()],
    "rising": [(1,)],
    "falling": [(-1,)],
    "monotone": [(1,), (-1,)],
    "one_turn": [(1, -1), (-1, 1)],
}
_MIN_TURN_GAIN = 2.0  # in deviance, for the trend "auto" to change direction
_EPSILON = 1e-9
_END_CHUNK_SIZE = 128  # bounds the memory of a search over many cells


@dataclass(frozen=True)
class PartitionCells:
    """The ordered cells to merge.

    Attributes:
        objective: The binomial likelihood, or the explained sum of squares.
        sums: Loans and defaults for "likelihood"; weights and weighted values for "squares".
        loans: The loans in each cell, to which `min_loans` applies.
        trend_counts: The ratio to which a trend applies, if not that of `sums`.
    """

    objective: Literal["likelihood", "squares"]
    sums: EventCounts
    loans: Array
    trend_counts: EventCounts | None = None


@dataclass(frozen=True)
class PartitionConstraints:
    """The constraints on a partition.

    Attributes:
        bin_count: The maximum number of bins, or the required number if `is_exact`.
        is_exact: Whether fewer than `bin_count` bins are disallowed.
        min_loans: The minimum loans in a bin.
        bin_cost: The minimum gain of each bin, unless `is_exact`.
        fixed_starts: The cells at which a bin must start.
        requires_both_classes: Whether each bin needs a good and a bad loan.
    """

    bin_count: int
    is_exact: bool = False
    min_loans: float = 0
    bin_cost: float = 1e-6
    fixed_starts: Sequence[int] = ()
    requires_both_classes: bool = False


@dataclass(frozen=True)
class BinPartition:
    edges: list[int]  # from 0 to the number of cells
    gain: float  # twice the log-likelihood, or the explained sum of squares, minus the cost of the bins

    @property
    def bin_of_cell(self) -> Array:
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))


def find_best_partition(
    cells: PartitionCells, constraints: PartitionConstraints, trend: str = "free"
) -> BinPartition | None:
    """Return the partition of maximum gain, or None if none satisfies the constraints.

    Args:
        cells: The cells to merge.
        constraints: The limits on the number and size of bins.
        trend: "free", "rising", "falling", "monotone", "one_turn", or "auto", which is monotone unless one turn is
            significantly better.
    """
    search = _PartitionSearch(cells, constraints)
    unconstrained = search.solve_unconstrained()
    if unconstrained is None:
        return None

    def solve_trend(name: str) -> BinPartition | None:
        shapes = _SHAPES_BY_TREND[name]
        if any(search.has_shape(unconstrained, shape) for shape in shapes):
            return unconstrained
        partitions = filter(None, map(search.solve_shape, shapes))
        return max(partitions, key=lambda partition: round(partition.gain, 6), default=None)

    if trend != "auto":
        return solve_trend(trend)
    monotone = solve_trend("monotone")
    if monotone and unconstrained.gain - monotone.gain < _MIN_TURN_GAIN:
        return monotone
    one_turn = solve_trend("one_turn")
    if monotone is None or (one_turn and one_turn.gain - monotone.gain >= _MIN_TURN_GAIN):
        return one_turn
    return monotone


def _find_first_maximum(gains: Array) -> Array:
    """Treat gains that differ by rounding error as tied, so that the result is independent of the row order."""
    best = gains.max(axis=-1, keepdims=True)
    return np.asarray(np.argmax(gains >= best - 1e-13 * np.abs(best) - _EPSILON, axis=-1))


def _compute_prefix_sums(values: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(values, dtype=float)])


class _PartitionSearch:
    """A bin is the half-open range of cells from `start` to `end`. Both may be arrays."""

    def __init__(self, cells: PartitionCells, constraints: PartitionConstraints) -> None:
        self._objective = cells.objective
        self._constraints = constraints
        self._cell_count = len(cells.loans)
        self._bin_count = constraints.bin_count
        if not constraints.is_exact:
            self._bin_count = min(self._bin_count, self._cell_count)
        self._weights, self._totals = map(_compute_prefix_sums, cells.sums)
        self._trend_weights, self._trend_totals = map(_compute_prefix_sums, cells.trend_counts or cells.sums)
        self._loans = _compute_prefix_sums(cells.loans)
        is_fixed_start = np.isin(np.arange(1, self._cell_count + 1), constraints.fixed_starts)
        self._fixed_starts = _compute_prefix_sums(is_fixed_start)

    def has_shape(self, partition: BinPartition, shape: Shape) -> bool:
        edges = np.array(partition.edges)
        signs = np.sign(np.diff(self._compute_levels(edges[:-1], edges[1:]))).astype(int).tolist()
        directions = tuple(signs[:1] + [after for before, after in pairwise(signs) if after != before])
        return not shape or directions in ((), shape, shape[:1], shape[1:])

    def solve_unconstrained(self) -> BinPartition | None:
        """Search without a trend. The state is the number of bins and the number of cells that they cover."""
        best = np.full((self._bin_count + 1, self._cell_count + 1), -np.inf)
        best[0, 0] = 0
        last_starts = np.zeros(best.shape, dtype=int)
        for first_end in range(1, self._cell_count + 1, _END_CHUNK_SIZE):
            ends = np.arange(first_end, min(first_end + _END_CHUNK_SIZE, self._cell_count + 1))
            gains = self._compute_gains(np.arange(ends[-1]), ends[:, None])
            for used in range(self._bin_count):
                totals = best[used, : ends[-1]] + gains
                best[used + 1, ends] = totals.max(axis=1)
                last_starts[used + 1, ends] = _find_first_maximum(totals)
        last_bin = self._choose_last_bin(best[1:, -1])
        if last_bin is None:
            return None
        edges = [self._cell_count]
        for used in range(last_bin + 1, 0, -1):
            edges.insert(0, int(last_starts[used, edges[0]]))
        return BinPartition(edges, float(best[last_bin + 1, -1]))

    def solve_shape(self, shape: Shape) -> BinPartition | None:
        """Search under `shape`. The state is its phase, and the last bin's index, start and end."""
        starts, ends = np.arange(self._cell_count)[:, None], np.arange(self._cell_count + 1)[None, :]
        gains, levels = self._compute_gains(starts, ends), self._compute_levels(starts, ends)
        best = np.full((len(shape), self._bin_count, self._cell_count, self._cell_count + 1), -np.inf)
        best[0, 0, 0] = gains[0]
        for start in range(1, self._cell_count):
            for phase, direction in enumerate(shape):
                previous_levels = direction * levels[:start, start]
                order = np.argsort(previous_levels)
                previous_gains = best[: phase + 1, :-1, :start, start].max(axis=0)
                running_best = np.full((self._bin_count - 1, start + 1), -np.inf)
                np.maximum.accumulate(previous_gains[:, order], axis=1, out=running_best[:, 1:])
                lower_counts = np.searchsorted(previous_levels[order], direction * levels[start, start + 1 :])
                best[phase, 1:, start, start + 1 :] = running_best[:, lower_counts] + gains[start, start + 1 :]
        last_bin = self._choose_last_bin(best[..., -1].max(axis=(0, 2)))
        if last_bin is None:
            return None

        choices = best[:, last_bin, :, -1]
        gain, edges = float(choices.max()), [self._cell_count]
        for bin_index in range(last_bin, -1, -1):
            phase, start = map(int, np.unravel_index(_find_first_maximum(choices.ravel()), choices.shape))
            edges.insert(0, start)
            if bin_index > 0:
                follows_trend = shape[phase] * levels[:start, start] < shape[phase] * levels[start, edges[1]]
                choices = np.where(follows_trend, best[: phase + 1, bin_index - 1, :start, start], -np.inf)
        return BinPartition(edges, gain)

    def _compute_gains(self, start: Array | int, end: Array | int) -> Array:
        """Return each bin's gain, or minus infinity if it violates a constraint."""
        constraints = self._constraints
        weight = self._weights[end] - self._weights[start]
        total = self._totals[end] - self._totals[start]
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._objective == "squares":
                gain = total**2 / weight
            else:
                goods = np.maximum(weight - total, 0)
                gain = 2 * (xlogy(total, total / weight) + xlogy(goods, goods / weight))
        is_allowed = (end > start) & (self._loans[end] - self._loans[start] >= constraints.min_loans - _EPSILON)
        if constraints.fixed_starts:
            is_allowed &= self._fixed_starts[end - 1] == self._fixed_starts[start]
        if constraints.requires_both_classes:
            is_allowed &= (total > _EPSILON) & (weight - total > _EPSILON)
        cost = 0 if constraints.is_exact else constraints.bin_cost
        return np.asarray(np.where(is_allowed, np.where(weight > 0, gain, 0) - cost, -np.inf))

    def _compute_levels(self, start: Array | int, end: Array | int) -> Array:
        weight = self._trend_weights[end] - self._trend_weights[start]
        total = self._trend_totals[end] - self._trend_totals[start]
        means: Array = np.divide(total, weight, out=np.zeros(np.shape(total)), where=weight > 0)
        return np.round(means, 12)

    def _choose_last_bin(self, gains_by_last_bin: Array) -> int | None:
        last_bin = self._bin_count - 1 if self._constraints.is_exact else int(np.argmax(gains_by_last_bin))
        return last_bin if np.isfinite(gains_by_last_bin[last_bin]) else None
