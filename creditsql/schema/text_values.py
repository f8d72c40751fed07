"""How text is compared, and which text represents a missing value."""

import string
from collections.abc import Iterable

# Text that represents a missing value, as `normalize_category` returns it.
MISSING_MARKERS = ("", "#n/a", "n/a", "na", "nan", "null")
AMBIGUOUS_MARKERS = ("na",)  # also a code, for example of North America and of Namibia
UNAMBIGUOUS_MARKERS = tuple(marker for marker in MISSING_MARKERS if marker not in AMBIGUOUS_MARKERS)
_NON_TEXT_MISSING_MARKERS = (".", "none", "<na>", "nat", "\\n", "#na", "#null!", "n.a.", "(null)")

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def normalize_category(text: str) -> str:
    """Return `text` without outer spaces and in ASCII lower case, which every engine computes identically."""
    return text.strip(" ").translate(_ASCII_LOWER)


def list_missing_markers(user_markers: Iterable[str]) -> list[str]:
    """Return the lower-case text that is missing in a number, date or flag, including `user_markers`."""
    return [*MISSING_MARKERS, *_NON_TEXT_MISSING_MARKERS, *(marker.strip().lower() for marker in user_markers)]
