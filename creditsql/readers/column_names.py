"""Validates the column names of a source."""

from collections.abc import Sequence

from creditsql.errors import DataError
from creditsql.schema.names import normalize_name

MAX_COLUMNS = 5_000


def check_column_names(names: Sequence[str], label: str) -> None:
    """Raise DataError if the source called `label` has no columns, too many, or two whose names match."""
    if not names:
        raise DataError(f"{label} has no columns.")
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{label} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Remove some.")
    name_by_key: dict[str, str] = {}
    for name in names:
        key = normalize_name(name)
        if key in name_by_key:
            raise DataError(f"{label} has two columns named {name_by_key[key]!r} and {name!r}. Rename one.")
        name_by_key[key] = name
