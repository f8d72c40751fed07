"""How column and relation names are matched, and the prefixes that creditsql reserves."""

from collections.abc import Iterable

HIDDEN_PREFIX = "creditsql_"  # marks internal relations and columns; history tables omit such columns
AUDIT_PREFIX = "audit_"


def normalize_name(name: str) -> str:
    """Return the form in which column names are compared, which ignores letter case and outer spaces."""
    return name.strip().casefold()


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Return the first of `names` that equals `name` once both are normalized, or None."""
    key = normalize_name(name)
    return next((other for other in names if normalize_name(other) == key), None)
