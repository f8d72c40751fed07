"""The values that denote a missing number or date: the built-in strings, and those of `missing` in `[data]`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

from creditsql.schema.data_type import DataType, is_numeric
from creditsql.schema.text_values import list_missing_markers

# Without leading zeros: the placeholder date 00000000 must not match the number 0.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def build_missing_pattern(user_markers: Sequence[str]) -> str:
    """Return one regular expression for all missing markers: a far shorter query than a list for each column."""
    alternatives = "|".join(map(re.escape, list_missing_markers(user_markers)))
    return rf"(?i)[ \t\xa0]*(?:{alternatives})[ \t\xa0]*"


def parse_missing_values(user_markers: Sequence[str], data_type: DataType | None) -> list[float | date]:
    """Return the markers that are plain numbers or ISO dates as values of `data_type`, to match any storage format."""
    values: list[float | date] = []
    for marker in map(str.strip, user_markers):
        if is_numeric(data_type) and _PLAIN_NUMBER.fullmatch(marker):
            values.append(float(marker))
        elif data_type == "date":
            with suppress(ValueError):
                values.append(datetime.fromisoformat(marker).date())
    return values
