"""A feature as the model's tables print it: its boundary values, and the printed bin that contains each.

Intervals are parsed from the bin labels, so that they are independent of the cuts that the compiler reads.
"""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from creditsql.features.binning import MISSING, CategoricalBinning
from creditsql.features.feature import Feature
from creditsql.schema.data_type import DataType
from creditsql.verification.cases import CaseValue, is_present

_INTERVAL_LABEL = re.compile(r"(?P<left>[\[(])(?P<low>\S+), (?P<high>\S+)(?P<right>[\])])")
_SPECIAL_LABEL_PREFIX = "Special: "
_MAX_AGE_MONTHS = 12_000  # in the past or the future


class BoundaryValue(NamedTuple):
    value: CaseValue
    description: str


class BinExample(NamedTuple):
    """A value, and the bin that contains it."""

    value: CaseValue
    bin: Any


class _PrintedInterval(NamedTuple):
    low: float
    high: float
    includes_low: bool
    includes_high: bool
    bin: Any

    def contains_value(self, value: float) -> bool:
        """An infinite value belongs to the interval that it bounds."""
        if value == self.low:
            return self.includes_low or math.isinf(value)
        if value == self.high:
            return self.includes_high or math.isinf(value)
        return self.low < value < self.high

    @property
    def interior_value(self) -> float:
        if math.isinf(self.low) and math.isinf(self.high):
            return 1.0
        if math.isinf(self.low):
            return self.high - max(1.0, abs(self.high) / 2)
        if math.isinf(self.high):
            return self.low + max(1.0, abs(self.low) / 2)
        return self.low / 2 + self.high / 2


class PrintedFeature:
    """Assigns values to the bins of `feature` by their labels, and lists the values that test those bins."""

    def __init__(self, feature: Feature[Any], data_type: DataType | None) -> None:
        self.name = feature.name
        self._bins = feature.bins
        self._binning = feature.binning
        self._data_type = data_type

    def find_bin(self, value: CaseValue) -> Any:
        """Return the bin that contains `value`. The precedence is missing, special, ordinary, unseen."""
        if not is_present(value):
            return self._bins[self._binning.missing_index]
        if isinstance(self._binning, CategoricalBinning):
            return self._bins[self._binning.find_bin(str(value))]
        number = float(value)
        if number in self._bin_by_special_code:
            return self._bin_by_special_code[number]
        return next(interval.bin for interval in self._intervals if interval.contains_value(number))

    @cached_property
    def boundary_values(self) -> list[BoundaryValue]:
        """The values that test every bin and every boundary between bins."""
        if self._data_type == "boolean":
            values = [BoundaryValue("true", "a category"), BoundaryValue("false", "a category")]
        elif isinstance(self._binning, CategoricalBinning):
            values = list(_iter_category_values(self._binning))
        elif self._data_type == "date":
            values = list(self._iter_age_values())
        else:
            values = list(self._iter_numeric_values())
        return [*values, BoundaryValue(None, MISSING.lower())]

    @cached_property
    def examples(self) -> list[BinExample]:
        """One example for each reachable bin."""
        example_by_bin_id: dict[int, BinExample] = {}
        for value, _ in self.boundary_values:
            feature_bin = self.find_bin(value)
            example_by_bin_id.setdefault(id(feature_bin), BinExample(value, feature_bin))
        return list(example_by_bin_id.values())

    @cached_property
    def _intervals(self) -> list[_PrintedInterval]:
        intervals = []
        for feature_bin in self._bins:
            match = _INTERVAL_LABEL.fullmatch(feature_bin.bin)
            if match:
                low, high = float(match["low"]), float(match["high"])
                intervals.append(_PrintedInterval(low, high, match["left"] == "[", match["right"] == "]", feature_bin))
        return intervals

    @cached_property
    def _bin_by_special_code(self) -> dict[float, Any]:
        return {
            float(feature_bin.bin.removeprefix(_SPECIAL_LABEL_PREFIX)): feature_bin
            for feature_bin in self._bins
            if feature_bin.bin.startswith(_SPECIAL_LABEL_PREFIX)
        }

    def _iter_boundaries(self) -> Iterator[tuple[float, str]]:
        for interval in self._intervals[1:]:
            yield interval.low, "cut"
        for code in self._bin_by_special_code:
            yield code, "special code"

    def _iter_numeric_values(self) -> Iterator[BoundaryValue]:
        for interval in self._intervals:
            yield BoundaryValue(interval.interior_value, "inside a bin")
        for boundary, boundary_type in self._iter_boundaries():
            yield BoundaryValue(boundary, f"on a {boundary_type}")
            yield BoundaryValue(math.nextafter(boundary, -math.inf), f"just below a {boundary_type}")
            yield BoundaryValue(math.nextafter(boundary, math.inf), f"just above a {boundary_type}")
        yield BoundaryValue(-math.inf, "lowest")
        yield BoundaryValue(math.inf, "highest")
        yield BoundaryValue(math.nan, "missing")

    def _iter_age_values(self) -> Iterator[BoundaryValue]:
        """An age is an integer number of months, so the neighbours of a cut are integers too."""
        ages = [(round(interval.interior_value), "inside a bin") for interval in self._intervals]
        for boundary, boundary_type in self._iter_boundaries():
            ages += [(round(boundary) + offset, f"around a {boundary_type}") for offset in (0, -1, 1)]
        for age, description in ages:
            if abs(age) <= _MAX_AGE_MONTHS:
                yield BoundaryValue(float(age), f"months, {description}")


def _iter_category_values(binning: CategoricalBinning) -> Iterator[BoundaryValue]:
    categories = [category for group in binning.members for category in group]
    for category in categories:
        yield BoundaryValue(category, "a category")
    for category in categories:
        ascii_swapped = "".join(letter.swapcase() if letter.isascii() else letter for letter in category)
        yield BoundaryValue(f" {ascii_swapped} ", "a category, in other case and with spaces")
        if ascii_swapped != category.swapcase():
            yield BoundaryValue(category.swapcase(), "a category, in other case beyond ASCII")
    for marker in binning.missing_keys:
        yield BoundaryValue(marker if binning.exact else marker.upper(), "a word for missing")
    unseen_category = "never seen"
    while unseen_category in binning.bin_by_key:
        unseen_category += "!"
    yield BoundaryValue(unseen_category, "unseen")
