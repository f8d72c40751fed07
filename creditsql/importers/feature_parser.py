"""Parses one feature's rows of a points table into a binning, and checks that every value has exactly one bin."""

import re
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import NamedTuple

from creditsql.errors import DataError
from creditsql.features.binning import MISSING, UNSEEN, Binning, CategoricalBinning, NumericBinning, format_number
from creditsql.importers.bin_labels import Interval, describe_range, parse_categories, parse_interval
from creditsql.importers.points_table import SCORECARDPY_SEPARATOR, PointsRow, PointsTable
from creditsql.schema.data_type import DataType, is_categorical, is_numeric
from creditsql.schema.names import normalize_name

_FALLBACK_BY_LABEL = {"missing": MISSING, "unseen": UNSEEN, "else": UNSEEN, "all other": UNSEEN}
_SPECIAL_LABEL = re.compile(r"special:\s*(.+)", re.IGNORECASE | re.DOTALL)
_TRUNCATED_LABEL = re.compile(r" and [\d,]+ more$")
_PYTHON_LIST_LABEL = re.compile(r"\[('.*'|\".*\")\]", re.DOTALL)


@dataclass(frozen=True)
class ParsedFeature:
    """A feature's binning, and the row of each bin. None marks a Missing or Unseen bin that the table lacks."""

    binning: Binning
    rows: list[PointsRow | None]


class _LabelPart(NamedTuple):
    """The text of one interval, list of categories or special code, and the row that it comes from."""

    text: str
    row: PointsRow


class _IntervalBin(NamedTuple):
    interval: Interval
    row: PointsRow


class _CategoryBin(NamedTuple):
    categories: list[str]
    row: PointsRow


def parse_feature(
    table: PointsTable, name: str, data_type: DataType | None = None, previous_binning: Binning | None = None
) -> ParsedFeature:
    """Parse the rows of one feature.

    Args:
        table: The points table.
        name: A key of `table.features`.
        data_type: The type of the feature's column, if it is known.
        previous_binning: The feature's binning in the scorecard that `table` is an edit of, if any.

    Raises:
        DataError: If a label cannot be parsed, or the bins overlap or leave a gap.
    """
    return _FeatureParser(table, name, data_type, previous_binning).parse_rows()


class _FeatureParser:
    def __init__(
        self, table: PointsTable, name: str, data_type: DataType | None, previous_binning: Binning | None
    ) -> None:
        self._table = table
        self._name = name
        self._data_type = data_type
        # The previous binning resolves labels that cannot be parsed alone, and decides whether matching is exact.
        self._previous = CategoricalBinning(groups=(), exact=True)
        if isinstance(previous_binning, CategoricalBinning):
            self._previous = previous_binning
        self._fallback_rows: dict[str, PointsRow] = {}
        self._special_parts: list[_LabelPart] = []
        self._ordinary_parts: list[_LabelPart] = []

    def parse_rows(self) -> ParsedFeature:
        for row in self._table.features[self._name]:
            for part in self._split_label(row):
                self._classify_part(part)
        if self._has_numeric_bins():
            return self._parse_numeric_bins()
        return self._parse_categorical_bins()

    def _split_label(self, row: PointsRow) -> list[_LabelPart]:
        """Split a scorecardpy label, which joins intervals, categories and `missing`. The first part has the counts."""
        if not self._table.is_scorecardpy:
            return [_LabelPart(row.label, row)]
        first_text, *other_texts = row.label.split(SCORECARDPY_SEPARATOR)
        return [_LabelPart(first_text, row), *(_LabelPart(text, _clear_counts(row)) for text in other_texts)]

    def _classify_part(self, part: _LabelPart) -> None:
        fallback = self._match_fallback(part.text)
        special_match = _SPECIAL_LABEL.fullmatch(part.text.strip())
        if fallback:
            self._add_fallback_row(fallback, part.row)
        elif special_match and not self._table.is_scorecardpy:
            self._special_parts.append(_LabelPart(special_match[1], part.row))
        elif normalize_name(part.text) == "special" and self._has_numeric_bins(ignored_text=part.text):
            raise self._build_error(
                f"the bin {part.text!r} does not list its codes. Write a row for each, such as 'Special: -1'"
            )
        else:
            self._ordinary_parts.append(part)

    def _match_fallback(self, text: str) -> str | None:
        """Return MISSING or UNSEEN if `text` names that bin."""
        if self._table.is_scorecardpy:
            return MISSING if text == "missing" else None
        category_labels = self._previous.labels[: self._previous.missing_index]
        if text in category_labels:
            return None
        return _FALLBACK_BY_LABEL.get(normalize_name(text))

    def _add_fallback_row(self, fallback: str, row: PointsRow) -> None:
        if fallback in self._fallback_rows:
            raise self._build_overlap_error(self._fallback_rows[fallback], row, f"{fallback.lower()} values")
        self._fallback_rows[fallback] = row

    def _has_numeric_bins(self, ignored_text: str = "") -> bool:
        """Return whether the ordinary labels are meant as intervals. Single numbers alone are categories."""
        if is_categorical(self._data_type):
            return False
        intervals = [parse_interval(part.text) for part in self._ordinary_parts if part.text != ignored_text]
        if any(interval is not None and not interval.is_point for interval in intervals):
            return True
        # For a column that is known to be numeric, any other text is a malformed interval.
        return self._data_type is not None and None in intervals

    def _parse_numeric_bins(self) -> ParsedFeature:
        if UNSEEN in self._fallback_rows:
            label = self._fallback_rows[UNSEEN].label
            raise self._build_error(f"a numeric feature cannot have the bin {label!r}. Write it as a range")
        ordinary_bins = [self._parse_interval_bin(part) for part in self._ordinary_parts]
        special_bins = [self._parse_interval_bin(part) for part in self._special_parts]
        if self._table.is_scorecardpy:  # which writes a special code as a single number
            special_bins = [entry for entry in ordinary_bins if entry.interval.is_point]
            ordinary_bins = [entry for entry in ordinary_bins if not entry.interval.is_point]
        special_intervals = [entry.interval for entry in special_bins]
        for interval, row in special_bins:
            if not interval.is_point or special_intervals.count(interval) > 1:
                raise self._build_error(f"the special code in {row.label!r} must be one number, and have one bin")
        ordinary_bins.sort()
        self._check_coverage(ordinary_bins)
        binning = NumericBinning(
            cuts=tuple(entry.interval.low for entry in ordinary_bins[1:]),
            special=tuple(interval.low for interval in special_intervals),
            right_closed=any(entry.interval.right_closed for entry in ordinary_bins) or None,
        )
        rows = [entry.row for entry in ordinary_bins + special_bins]
        return ParsedFeature(binning, [*rows, self._fallback_rows.get(MISSING)])

    def _parse_interval_bin(self, part: _LabelPart) -> _IntervalBin:
        interval = parse_interval(part.text)
        if interval is None:
            raise self._build_error(
                f"the bin {part.text!r} is not a range such as [30, 40), (30, 40] or >= 40. "
                'If the feature is categorical, give it the type "text" under `types` in [data]'
            )
        if interval.low >= interval.high:
            raise self._build_error(f"the bin {part.text!r} is empty. Write its lower bound first")
        return _IntervalBin(interval, part.row)

    def _check_coverage(self, bins: list[_IntervalBin]) -> None:
        """Check that the sorted `bins` partition the real line."""
        if not bins:
            raise self._build_error("there is no bin for ordinary values. Add one, such as [-inf, inf)")
        for (left, left_row), (right, right_row) in pairwise(bins):
            if left.high > right.low:
                values = describe_range(right.low, min(left.high, right.high))
                if right.is_point:
                    values += f". For a special code, write 'Special: {format_number(right.low)}'"
                raise self._build_overlap_error(left_row, right_row, values)
            if left.high < right.low:
                raise self._build_error(
                    f"the bins {left_row.label!r} and {right_row.label!r} leave a gap: "
                    f"neither contains {describe_range(left.high, right.low)}"
                )
        first, last = bins[0], bins[-1]
        if first.interval.low > -inf:
            raise self._build_error(
                f"there is a gap before the bin {first.row.label!r}. Start it at -inf, or add a bin"
            )
        if last.interval.high < inf:
            raise self._build_error(f"there is a gap after the bin {last.row.label!r}. End it at inf, or add a bin")

    def _parse_categorical_bins(self) -> ParsedFeature:
        ordinary_bins = self._merge_scorecardpy_parts() if self._table.is_scorecardpy else self._parse_category_lists()
        special_bins = [_CategoryBin([part.text], part.row) for part in self._special_parts]
        self._check_unique_categories(ordinary_bins + special_bins)
        document = {
            "groups": [entry.categories for entry in ordinary_bins],
            "special": [part.text for part in self._special_parts],
            "exact": self._previous.exact,
        }
        binning = CategoricalBinning.parse_document(document, self._name)
        rows = [entry.row for entry in ordinary_bins + special_bins]
        return ParsedFeature(binning, [*rows, self._fallback_rows.get(MISSING), self._fallback_rows.get(UNSEEN)])

    def _merge_scorecardpy_parts(self) -> list[_CategoryBin]:
        """Regroup the parts of each label, each of which is one category."""
        bins: dict[tuple[str, float], _CategoryBin] = {}
        for text, row in self._ordinary_parts:
            entry = bins.setdefault((row.label, row.points), _CategoryBin([], row))
            entry.categories.append(self._format_category(text))
        return list(bins.values())

    def _parse_category_lists(self) -> list[_CategoryBin]:
        previous_groups = dict(zip(self._previous.labels, self._previous.groups, strict=False))
        bins = []
        for part in self._ordinary_parts:
            categories = previous_groups.get(part.text) or self._parse_category_list(part)
            if categories:
                bins.append(_CategoryBin([self._format_category(name) for name in categories], part.row))
        return bins

    def _parse_category_list(self, part: _LabelPart) -> list[str]:
        """Return the categories in a label. An unquoted Missing or Unseen gives that bin the row's points instead."""
        if _TRUNCATED_LABEL.search(part.text):
            raise self._build_error(f"the bin {part.text!r:.60}... does not list all of its categories. List them all")
        if _PYTHON_LIST_LABEL.fullmatch(part.text.strip()):
            raise self._build_error(
                f"the bin {part.text!r:.60} is a Python list. Write it as RENT, OWN, or use creditsql.convert"
            )
        categories = []
        for name, is_quoted in parse_categories(part.text):
            if name in (MISSING, UNSEEN) and not is_quoted:
                self._add_fallback_row(name, _clear_counts(part.row))
            else:
                categories.append(name)
        return categories

    def _check_unique_categories(self, bins: list[_CategoryBin]) -> None:
        row_by_key: dict[str, PointsRow] = {}
        for categories, row in bins:
            for key in dict.fromkeys(map(self._previous.get_key, categories)):
                if key in row_by_key:
                    raise self._build_overlap_error(row_by_key[key], row, repr(key))
                row_by_key[key] = row

    def _format_category(self, name: str) -> str:
        """Return the text to which SQL casts the category of a boolean or numeric column."""
        if self._data_type == "boolean":
            return {"1": "true", "0": "false"}.get(name, name.lower())
        interval = parse_interval(name) if is_numeric(self._data_type) else None
        return format_number(interval.low) if interval else name

    def _build_overlap_error(self, first: PointsRow, second: PointsRow, values: str) -> DataError:
        return self._build_error(f"the bins {first.label!r} and {second.label!r} overlap: both contain {values}")

    def _build_error(self, message: str) -> DataError:
        return DataError(f"{self._table.name}, feature {self._name!r}: {message}.")


def _clear_counts(row: PointsRow) -> PointsRow:
    return row._replace(loans=0, defaults=0)
