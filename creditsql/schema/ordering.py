"""The check that cuts, knots and rating bounds are in order."""

from collections.abc import Sequence
from itertools import pairwise


def check_strictly_increasing(values: Sequence[float], subject: str) -> None:
    """Check that each of `values` is greater than the previous one.

    Args:
        values: The numbers to check.
        subject: The start of the error message, such as "`cuts`".

    Raises:
        ValueError: If they are not, so that a pydantic validator can call this.
    """
    if any(low >= high for low, high in pairwise(values)):
        raise ValueError(f"{subject} must be strictly increasing, got {format_numbers(values)}")


def format_numbers(values: Sequence[float]) -> str:
    """Format `values` as a TOML list, such as [3, 1.5]."""
    return "[" + ", ".join(str(value).removesuffix(".0") for value in values) + "]"
