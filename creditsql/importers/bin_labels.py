"""Parses the bin labels of a points table."""

import re
from dataclasses import dataclass
from math import inf, nextafter
from typing import NamedTuple

from creditsql.features.binning import format_number

_NUMBER = r"[-+]?(?:inf(?:inity)?|∞|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_BRACKETED_INTERVAL = re.compile(rf"([\[(])\s*({_NUMBER})\s*[,;]\s*({_NUMBER})\s*([\])])", re.IGNORECASE)
_COMPARISON = re.compile(rf"([<>])(=?)\s*({_NUMBER})", re.IGNORECASE)
_INCLUSIVE_RANGE = re.compile(rf"({_NUMBER})\s*(?:-|\u2013|to)\s*({_NUMBER})", re.IGNORECASE)
_CATEGORY = re.compile(r'"(.*?)"(?:, |$)|(.+?)(?:, |$)', re.DOTALL)


@dataclass(frozen=True, order=True)
class Interval:
    """The half-open interval [low, high).

    Attributes:
        low: The inclusive lower bound.
        high: The exclusive upper bound.
        right_closed: Whether the label had an exclusive lower or an inclusive upper bound. Such a bound is stored as
            the next double.
    """

    low: float
    high: float
    right_closed: bool = False

    @property
    def is_point(self) -> bool:
        """Whether it contains exactly one double."""
        return self.high == nextafter(self.low, inf)


class ListedCategory(NamedTuple):
    """One category in a bin label."""

    name: str
    is_quoted: bool


def parse_interval(label: str) -> Interval | None:
    """Parse a label such as `[30, 40)`, `(30, 40]`, `< 30`, `>= 40`, `30 to 39` or `30`. Return None for any other."""
    text = label.strip().replace("≤", "<=").replace("≥", ">=").replace("\u2212", "-")
    if match := _BRACKETED_INTERVAL.fullmatch(text):
        opening, low, high, closing = match.groups()
        return _build_interval(low, high, includes_low=opening == "[", includes_high=closing == "]")
    if match := _COMPARISON.fullmatch(text):
        operator, equals_sign, bound = match.groups()
        low, high = ("-inf", bound) if operator == "<" else (bound, "inf")
        return _build_interval(low, high, includes_low=bool(equals_sign), includes_high=bool(equals_sign))
    if match := _INCLUSIVE_RANGE.fullmatch(text):
        return _build_interval(match[1], match[2], includes_low=True, includes_high=True)
    if re.fullmatch(_NUMBER, text, re.IGNORECASE) and abs(_parse_number(text)) < inf:
        return _build_interval(text, text, includes_low=True, includes_high=True)
    return None


def parse_categories(label: str) -> list[ListedCategory]:
    """Parse a label such as `RENT, "Own, outright"`."""
    categories = []
    for match in _CATEGORY.finditer(label):
        quoted_name, plain_name = match.groups()
        is_quoted = quoted_name is not None
        categories.append(ListedCategory(quoted_name if is_quoted else plain_name, is_quoted))
    return categories


def describe_range(low: float, high: float) -> str:
    """Describe the values in [low, high) for an error message."""
    if Interval(low, high).is_point:
        return f"the value {format_number(low)}"
    if low == -inf:
        return f"values below {_format_bound(high)}"
    if high == inf:
        return f"values above {_format_bound(low)}"
    return f"values from {_format_bound(low)} to {_format_bound(high)}"


def _build_interval(low_text: str, high_text: str, *, includes_low: bool, includes_high: bool) -> Interval:
    stated_low, stated_high = _parse_number(low_text), _parse_number(high_text)
    low = stated_low if includes_low or stated_low == -inf else nextafter(stated_low, inf)
    high = nextafter(stated_high, inf) if includes_high else stated_high
    return Interval(low, high, right_closed=(low, high) != (stated_low, stated_high))


def _parse_number(text: str) -> float:
    return float(text.replace("∞", "inf")) + 0.0  # the addition turns -0.0 into 0.0


def _format_bound(bound: float) -> str:
    """Format `bound` as the label stated it, which may be the previous double."""
    return min(format_number(bound), format_number(nextafter(bound, -inf)), key=len)
