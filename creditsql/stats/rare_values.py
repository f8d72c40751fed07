"""Replaces numbers that could identify a borrower. A value is rare if fewer than `MIN_SHARED_LOANS` rows have it."""

import sys
from decimal import ROUND_FLOOR, Decimal
from math import inf, nextafter

import numpy as np

from creditsql.stats.arrays import Array
from creditsql.stats.prebins import find_roundest_number

MIN_SHARED_LOANS = 10  # counted in rows, regardless of weights
MIN_UNSEEN_WEIGHT = 20  # with less training weight, the Unseen bin is scored at the feature's average
_FLAG_VALUES = (0, 1)  # implied by the column's encoding, so never rare


class ObservedValues:
    """The finite values of one numeric column, with one entry for each loan."""

    def __init__(self, values: Array) -> None:
        self._sorted = np.sort(values[np.isfinite(values)])

    def is_rare(self, number: float) -> bool:
        """Return whether at least one loan, but fewer than `MIN_SHARED_LOANS`, has the value `number`."""
        row_count = np.searchsorted(self._sorted, number, "right") - np.searchsorted(self._sorted, number, "left")
        return number not in _FLAG_VALUES and 0 < int(row_count) < MIN_SHARED_LOANS

    def lower_if_rare(self, number: float) -> float:
        """Return `number`, or if it is rare a round number between it and the previous value.

        The condition `value < number` selects the same loans before and after.
        """
        if not self.is_rare(number):
            return number
        index = np.searchsorted(self._sorted, number, "left")
        previous = self._sorted[index - 1] if index else number - abs(number) / 10
        return _find_number_between(previous, number)

    def raise_if_rare(self, threshold: float) -> float:
        """Return `threshold`, or if it is a rare value a round number between it and the next value.

        The condition `value <= threshold` selects the same loans before and after. Values are compared at float32
        precision, which is that of a forest's thresholds.
        """
        index = np.searchsorted(self._sorted, threshold, "right")
        if not 0 < index < len(self._sorted):
            return threshold
        value = self._sorted[index - 1]
        if threshold - value > abs(value) * np.finfo(np.float32).eps or not self.is_rare(value):
            return threshold
        return 0.0 - _find_number_between(-self._sorted[index], -value)

    def compute_bounds(self) -> tuple[float, float]:
        """Return the minimum and the maximum, each rounded outwards if it is rare. There must be a value."""
        minimum, maximum = float(self._sorted[0]), float(self._sorted[-1])
        spread = maximum - minimum or inf
        lower = -_round_up(-minimum, spread) if self.is_rare(minimum) else minimum
        upper = _round_up(maximum, spread) if self.is_rare(maximum) else maximum
        return lower + 0.0, upper + 0.0  # turns -0.0 into 0.0


def _find_number_between(low: float, high: float) -> float:
    """Return the roundest number in the open interval (`low`, `high`), or `high` if it contains no double."""
    largest = nextafter(high, -inf)
    return find_roundest_number(low, largest) if low < largest else float(high)


def _round_up(number: float, spread: float) -> float:
    """Return the next multiple of 5 in the second significant digit of `number`, or of `spread` if that is smaller."""
    magnitude = Decimal(repr(min(abs(number), spread)))
    step = Decimal(5).scaleb(magnitude.adjusted() - 1)
    multiple = (Decimal(repr(number)) / step).to_integral_value(ROUND_FLOOR) + 1
    return min(float(multiple * step), sys.float_info.max)
